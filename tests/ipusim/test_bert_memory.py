"""Graphcore's published BERT configurations fit, and two that could not on hardware do not."""

import pytest
import torch
import transformers
from models import options

import ipusim
import popart
import poptorch

BASE = {"hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12, "num_attention_heads": 12}
LARGE = {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24, "num_attention_heads": 16}
MASKED_TOKENS = 20


class QuestionAnswering(transformers.BertForQuestionAnswering):
    def forward(self, tokens, mask):
        positions = tokens[:, 0] if self.training else None
        output = super().forward(tokens, mask, mask, start_positions=positions, end_positions=positions)
        return poptorch.identity_loss(output.loss, "none") if self.training else output.start_logits


class Pretraining(transformers.BertForPreTraining):
    """Its heads go back to IPU 0, which has the embedding that they share."""

    def forward(self, tokens, mask):
        sequence, pooled = self.bert(tokens, mask, mask, return_dict=False)
        poptorch.Block.start("heads", ipu_id=0)
        words, order = self.cls(sequence[:, :MASKED_TOKENS], pooled)
        loss = torch.nn.functional.cross_entropy(words.transpose(1, 2), tokens[:, :MASKED_TOKENS])
        return poptorch.identity_loss(loss + torch.nn.functional.cross_entropy(order, mask[:, 0]), "none")


def placed(kind, size, layers_per_ipu, device="meta"):
    with torch.device(device):
        model = kind(transformers.BertConfig(**size)).half()
    poptorch.BeginBlock(model.bert.embeddings, "embeddings", ipu_id=0)
    ipus = [ipu for ipu, count in enumerate(layers_per_ipu) for _ in range(count)]
    for index, layer in enumerate(model.bert.encoder.layer):
        poptorch.BeginBlock(layer, f"layer {index}", ipu_id=ipus[index])
        layer.register_forward_hook(
            lambda layer, inputs, outputs: (poptorch.recomputationCheckpoint(outputs[0]),)
        )
    return model


def estimate(model, opts, optimizer, micro_batch, length):
    opts.connectionType(poptorch.ConnectionType.OnDemand)
    wrapped = (
        poptorch.trainingModel(model, opts, optimizer)
        if optimizer
        else poptorch.inferenceModel(model.eval(), opts)
    )
    pieces = opts.device_iterations * opts.Training.gradient_accumulation * opts.replication_factor
    tokens = torch.zeros(1, length, dtype=torch.int64).expand(pieces * micro_batch, -1)
    wrapped.compile(tokens, tokens)
    return ipusim.memory_estimate(wrapped)


def training_options(accumulation, replicas, on_chip, sharded=False):
    opts = options(accumulation=accumulation, replicas=replicas)
    location = (
        poptorch.TensorLocationSettings().useOnChipStorage(on_chip).useReplicatedTensorSharding(sharded)
    )
    opts.TensorLocations.setOptimizerLocation(location)
    return opts


def pretraining(kind, size, layers_per_ipu, micro_batch, on_chip):
    model = placed(kind, size, layers_per_ipu)
    optimizer = poptorch.optim.LAMB(model.parameters(), accum_type=torch.half)
    return estimate(model, training_options(16, 1, on_chip), optimizer, micro_batch, 128)


@pytest.mark.parametrize("kind", [Pretraining, QuestionAnswering])
@pytest.mark.parametrize("on_chip", [True, False])
def test_bert_base_fits_at_32_and_not_at_128(kind, on_chip):
    assert pretraining(kind, BASE, [0, 4, 4, 4], 32, on_chip).fits
    with pytest.raises(poptorch.Error, match=r"(?s)Out of memory.*a micro-batch of (32|64) instead of 128"):
        pretraining(kind, BASE, [0, 4, 4, 4], 128, on_chip)


@pytest.mark.parametrize("kind", [Pretraining, QuestionAnswering])
def test_bert_large_fits_on_four_ipus_with_off_chip_state(kind):
    assert pretraining(kind, LARGE, [3, 7, 7, 7], 8, on_chip=False).fits
    with pytest.raises(poptorch.Error, match=r"(?s)Out of memory.*off-chip optimizer state"):
        pretraining(kind, LARGE, [3, 7, 7, 7], 8, on_chip=True)


def test_bert_large_cannot_train_on_one_ipu():
    with pytest.raises(poptorch.Error, match=r"(?s)Out of memory.*more IPUs"):
        pretraining(QuestionAnswering, LARGE, [24], 1, on_chip=False)


@pytest.mark.parametrize("device", ["meta", pytest.param("cpu", marks=pytest.mark.full, id="random weights")])
@pytest.mark.parametrize(
    ("layers_per_ipu", "micro_batch", "replicas"), [([2, 3, 3, 3, 3, 3, 3, 4], 2, 2), ([3, 7, 7, 7], 1, 1)]
)
def test_bert_large_compiles_under_the_tutorials_options(layers_per_ipu, micro_batch, replicas, device):
    model = placed(QuestionAnswering, LARGE, layers_per_ipu, device)
    opts = training_options(
        256 // micro_batch // replicas, replicas, on_chip=replicas > 1, sharded=replicas > 1
    )
    opts.randomSeed(12345).outputMode(poptorch.OutputMode.Final)
    opts.setExecutionStrategy(poptorch.PipelinedExecution(poptorch.AutoStage.AutoIncrement))
    opts.setAvailableMemoryProportion({f"IPU{ipu}": 0.2 for ipu in range(len(layers_per_ipu))})
    opts.Precision.enableStochasticRounding(True).setPartialsType(torch.half)
    for key, value in {
        "disableGradAccumulationTensorStreams": True,
        "subgraphCopyingStrategy": int(popart.SubgraphCopyingStrategy.JustInTime),
        "accumulateOuterFragmentSettings.schedule": int(
            popart.AccumulateOuterFragmentSchedule.OverlapMemoryOptimized
        ),
        "accumulateOuterFragmentSettings.excludedVirtualGraphs": ["0"],
        "outlineThreshold": 10.0,
    }.items():
        opts._Popart.set(key, value)
    optimizer = poptorch.optim.AdamW(
        model.parameters(), loss_scaling=64, accum_type=torch.half, first_order_momentum_accum_type=torch.half
    )
    found = estimate(model, opts, optimizer, micro_batch, 384)
    assert (found.fits, len(found.ipus)) == (True, len(layers_per_ipu))


def test_the_tutorials_validation_fits():
    assert estimate(placed(QuestionAnswering, LARGE, [11, 13]), options(2, replicas=4), None, 4, 384).fits
