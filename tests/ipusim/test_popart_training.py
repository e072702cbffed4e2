"""PopART's training, against plain PyTorch loops; and its operators, against onnxruntime."""

import io
import json

import numpy as np
import onnx
import pytest
import torch
from test_popart import prepared, run
from throwaway_image import ROOT
from torch import nn
from torch.nn import functional

import ipusim
import popart
from ipusim import devices
from ipusim.memory import Usage
from popart import ReductionType
from popart._torch.operators import OPERATORS

MANUAL = {"virtualGraphMode": popart.VirtualGraphMode.Manual}


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


WEIGHTS = {"first": normal(4, 5), "bias": normal(5), "second": normal(5, 3)}


def classifier(dtype="float32", **nll):
    """Two layers on two IPUs, with the tensors "x", "labels" and "loss:0"."""
    builder = popart.Builder()
    x, labels = builder.addInputTensor(dtype, [2, 4], "x"), builder.addInputTensor("INT32", [2], "labels")
    first, bias, second = (
        builder.addInitializedInputTensor(one.astype(dtype), name) for name, one in WEIGHTS.items()
    )
    with builder.virtualGraph(0):
        hidden = builder.aiOnnx.tanh([builder.aiOnnx.gemm([x, first, bias])])
    with builder.virtualGraph(1):
        probabilities = builder.aiOnnx.softmax([builder.aiOnnx.matmul([hidden, second])])
    builder.virtualGraph(builder.aiGraphcore.nllloss([probabilities, labels], debugContext="loss", **nll), 1)
    return builder.getModelProto()


def plain_loss(weights, x, labels):
    scores = (torch.as_tensor(x) @ weights["first"] + weights["bias"]).tanh() @ weights["second"]
    return functional.cross_entropy(scores, torch.tensor(labels).long())


def plain_weights():
    return {name: torch.tensor(one, requires_grad=True) for name, one in WEIGHTS.items()}


def samples(*leading):
    return {
        "x": normal(*leading, 2, 4),
        "labels": np.random.default_rng(0).integers(3, size=(*leading, 2), dtype=np.int32),
    }


def training(model, optimizer, batches=1, anchors=("loss:0",), ipus=1, loss="loss:0", **settings):
    options = popart.SessionOptions()
    for name, value in settings.items():
        setattr(options, name, value)
    device = popart.DeviceManager().acquireAvailableDevice(ipus)
    session = popart.TrainingSession(
        model, popart.DataFlow(batches, anchors), loss, optimizer, device, userOptions=options
    )
    session.prepareDevice()
    session.weightsFromHost()
    return session


def read(session, like=WEIGHTS):
    arrays = {name: np.empty_like(one) for name, one in like.items()}
    session.weightsToHost()
    session.readWeights(popart.PyWeightsIO(arrays))
    return arrays


def assert_weights(session, expected):
    expected = {name: torch.as_tensor(one).detach().numpy() for name, one in expected.items()}
    for name, array in read(session, expected).items():
        np.testing.assert_allclose(array, expected[name], atol=1e-5, rtol=0, err_msg=name)


def values(constant=True, **numbers):
    return {f"default{name}": (number, constant) for name, number in numbers.items()}


ADAM = values(LearningRate=0.05, WeightDecay=0.1)
OPTIMIZERS = {
    "const": (popart.ConstSGD(0.1, 0.01, 128), torch.optim.SGD, {"lr": 0.1, "weight_decay": 0.01}),
    "momentum": (
        popart.SGD(values(LearningRate=0.05, Momentum=0.9)),
        torch.optim.SGD,
        {"lr": 0.05, "momentum": 0.9},
    ),
    "nesterov": (
        popart.SGD({**values(LearningRate=0.05, Momentum=0.5), "nesterov": (1, True)}),
        torch.optim.SGD,
        {"lr": 0.05, "momentum": 0.5, "nesterov": True},
    ),
    "adamw": (popart.Adam(ADAM), torch.optim.AdamW, {"lr": 0.05, "weight_decay": 0.1, "eps": 1e-6}),
    "adam": (
        popart.Adam(ADAM, weight_decay_mode=popart.WeightDecayMode.L2Regularization),
        torch.optim.Adam,
        {"lr": 0.05, "weight_decay": 0.1, "eps": 1e-6},
    ),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize(
    ("accumulation", "replicas", "reduction", "pipelined"),
    [(1, 1, ReductionType.Sum, False), (2, 4, ReductionType.Sum, False), (3, 2, ReductionType.Mean, True)],
)
def test_training_gives_a_plain_loops_losses_and_weights(name, accumulation, replicas, reduction, pipelined):
    optimizer, plain_kind, arguments = OPTIMIZERS[name]
    session = training(
        classifier(),
        optimizer,
        batches=4,
        ipus=2 * replicas,
        enableGradientAccumulation=accumulation > 1,
        accumulationFactor=accumulation,
        enableReplicatedGraphs=True,
        replicatedGraphCount=replicas,
        accumulationAndReplicationReductionType=reduction,
        enablePipelining=pipelined,
        **MANUAL,
    )
    data, weights, losses = samples(4, accumulation * replicas), plain_weights(), []
    plain = plain_kind(weights.values(), **arguments)
    for update in zip(*data.values()):
        plain.zero_grad()
        losses.append(torch.stack([plain_loss(weights, *one) for one in zip(*update)]))
        (losses[-1].mean() if reduction == ReductionType.Mean else losses[-1].sum()).backward()
        plain.step()
    anchored = run(session, data)["loss:0"]
    assert anchored.shape == ((4,) if replicas == 1 else (4, accumulation, replicas))
    np.testing.assert_allclose(anchored.reshape(4, -1), torch.stack(losses).detach(), atol=1e-5)
    assert_weights(session, weights)


def test_dampening_clipping_and_a_weights_own_rate():
    optimizer = popart.SGD(
        values(LearningRate=1, Momentum=0.5, Dampening=0.75), [popart.ClipNormSettings.clipAllWeights(0.1)]
    )
    optimizer.insertSpecific("bias", {"learningRate": (0, True)})
    session, data, weights = training(classifier(), optimizer), samples(), plain_weights()
    run(session, data)
    plain_loss(weights, *data.values()).backward()
    assert nn.utils.clip_grad_norm_(weights.values(), 0.1) > 0.1
    assert_weights(session, {name: one - (name != "bias") * 0.25 * one.grad for name, one in weights.items()})


def test_lamb_moves_each_weight_in_proportion_to_its_norm():
    session = training(classifier(), popart.Adam(values(LearningRate=0.01), popart.AdamMode.LambNoBias))
    run(session, samples())
    for name, array in read(session).items():
        assert np.linalg.norm(array - WEIGHTS[name]) == pytest.approx(
            0.01 * np.linalg.norm(WEIGHTS[name]), rel=1e-3
        )


def test_without_accumulation_a_pipelines_first_stage_updates_two_batches_late():
    session = training(classifier(), popart.ConstSGD(0.1), 5, ipus=2, enablePipelining=True, **MANUAL)
    data, weights, late = samples(5), plain_weights(), []
    run(session, data)
    for batch in zip(*data.values()):
        first, bias, second = torch.autograd.grad(plain_loss(weights, *batch), list(weights.values()))
        weights["second"].data -= 0.1 * second
        late.append({"first": first, "bias": bias})
        for name, gradient in late.pop(0).items() if len(late) > 2 else ():
            weights[name].data -= 0.1 * gradient
    assert_weights(
        session,
        {name: one - 0.1 * sum(update.get(name, 0) for update in late) for name, one in weights.items()},
    )


def test_anchors_of_gradients_and_each_return_type():
    kinds = {
        "Gradient___x": ["All"],
        "Gradient___bias": ["Sum"],
        "loss:0": ["EveryN", 2],
        "Tanh:0": ["Final"],
    }
    anchors = {name: popart.AnchorReturnType(*kind) for name, kind in kinds.items()}
    session = training(
        classifier(), popart.ConstSGD(0), 4, anchors, enableGradientAccumulation=True, accumulationFactor=3
    )
    data, weights = samples(4, 3), plain_weights()
    x = torch.tensor(data["x"], requires_grad=True)
    losses = torch.stack(
        [plain_loss(weights, *one) for one in zip(x.reshape(12, 2, 4), data["labels"].reshape(12, 2))]
    )
    losses.sum().backward()
    hidden = (x[-1, -1] @ weights["first"] + weights["bias"]).tanh()
    expected = [x.grad, weights["bias"].grad, losses.reshape(4, 3)[1::2], hidden]
    torch.testing.assert_close([torch.tensor(one) for one in run(session, data).values()], expected)


def test_only_values_that_are_not_constant_can_change():
    session, data = training(classifier(), popart.SGD(values(False, LearningRate=0.1))), samples()
    run(session, data)
    before = read(session)
    session.updateOptimizerFromHost(popart.SGD(values(False, LearningRate=0)))
    run(session, data)
    assert_weights(session, before)
    for other, message in [(popart.ConstSGD(0), "cannot become"), (popart.Adam({}), "its kind")]:
        with pytest.raises(popart.popart_exception, match=message):
            session.updateOptimizerFromHost(other)


def test_a_checkpoint_resumes_training_and_feeds_inference(tmp_path):
    path, data = tmp_path / "model.onnx", samples()
    first = training(classifier(), popart.Adam(ADAM), ipus=2, **MANUAL)
    run(first, data)
    first.modelToHost(path)
    loss = run(first, data)["loss:0"]
    resumed, reset = (
        training(model, popart.Adam(ADAM), ipus=2, **MANUAL) for model in (str(path), classifier())
    )
    reset.resetHostWeights(path)
    reset.weightsFromHost()
    for session in (resumed, reset):
        run(session, data)
        assert_weights(session, read(first))

    inference = prepared(classifier(), popart.DataFlow(1, ["loss:0"]), constantWeights=False)
    with pytest.raises(popart.popart_exception, match="ignoreWeightsInModel"):
        inference.resetHostWeights(path)
    inference.resetHostWeights(path, True)
    assert run(inference, data)["loss:0"] != pytest.approx(loss, abs=1e-3)
    inference.weightsFromHost()
    assert run(inference, data)["loss:0"] == pytest.approx(loss, abs=1e-5)
    with pytest.raises(popart.popart_exception, match="constantWeights"):
        prepared(classifier(), popart.DataFlow(1, ["loss:0"])).resetHostWeights(path)


def test_written_weights_count_once_they_are_sent():
    session, zeros = training(classifier(), popart.ConstSGD(0)), {"second": np.zeros((5, 3), np.float32)}
    session.writeWeights(popart.PyWeightsIO(zeros))
    assert run(session, samples())["loss:0"] != pytest.approx(np.log(3))
    session.weightsFromHost()
    assert run(session, samples())["loss:0"] == pytest.approx(np.log(3))


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::torch.jit.TracerWarning")
def test_an_exported_pytorch_network_trains_as_it_does_there():
    layers = [
        nn.Conv2d(1, 4, 3, padding=1, bias=False),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
    ]
    model = nn.Sequential(*layers, nn.Linear(16, 6), nn.LayerNorm(6), nn.GELU(), nn.Linear(6, 3))
    images, labels, exported = torch.randn(3, 8, 1, 4, 4), torch.randint(3, (3, 8)), io.BytesIO()
    names = {"input_names": ["x"], "output_names": ["y"], "do_constant_folding": False, "opset_version": 11}
    torch.onnx.export(model, images[0], exported, training=torch.onnx.TrainingMode.TRAINING, **names)
    builder = popart.Builder(exported.getvalue())
    inputs = [builder.aiOnnx.softmax(["y"]), builder.addInputTensor("INT32", [8], "labels")]
    builder.aiGraphcore.nllloss(inputs, debugContext="loss")
    session = training(
        builder.getModelProto(),
        popart.ConstSGD(0.1),
        3,
        ipus=2,
        virtualGraphMode=popart.VirtualGraphMode.Auto,
    )
    run(session, {"x": images.numpy(), "labels": labels.int().numpy()})
    plain = torch.optim.SGD(model.parameters(), 0.1)
    for x, target in zip(images, labels):
        plain.zero_grad()
        functional.cross_entropy(model(x), target).backward()
        plain.step()
    assert_weights(session, {**dict(model.named_parameters()), "1.running_mean": model[1].running_mean})
    assert [usage.weights > 0 for usage in ipusim.memory_estimate(session).ipus] == [True, True]


def test_half_weights_stay_half_and_need_loss_scaling_for_tiny_gradients():
    def trained(scaling):
        builder = popart.Builder()
        weight = builder.addInitializedInputTensor(np.ones(2, np.float16), "w")
        builder.aiGraphcore.l1loss(
            [builder.aiGraphcore.scale([weight], 2**-13)], 2**-13, ReductionType.Sum, "loss"
        )
        session = training(builder.getModelProto(), popart.ConstSGD(2**25, loss_scaling=scaling))
        run(session, {})
        return read(session, {"w": np.ones(2, np.float16)})["w"].tolist()

    assert (trained(1), trained(1024)) == ([1, 1], [0.5, 0.5])


def test_dropout_follows_the_seed_and_detach_stops_gradients():
    builder = popart.Builder()
    weight, frozen = (
        builder.addInitializedInputTensor(np.ones(200, np.float32), name) for name in ("w", "frozen")
    )
    (dropped,) = builder.aiOnnx.dropout(
        [builder.aiOnnx.mul([weight, builder.aiGraphcore.detach([frozen])])], 1, 0.5
    )
    builder.aiGraphcore.identityloss([dropped], ReductionType.Sum, "loss")
    results = []
    for seed in (1, 1, 2):
        session = training(builder.getModelProto(), popart.ConstSGD(0.25, weight_decay=1))
        session.setRandomSeed(seed)
        run(session, {})
        results.append(
            {
                name: one.tolist()
                for name, one in read(session, dict.fromkeys(("w", "frozen"), normal(200))).items()
            }
        )
    assert results[0] == results[1] != results[2]
    assert (set(results[0]["w"]), set(results[0]["frozen"])) == ({0.75, 0.25}, {1})


@pytest.mark.parametrize("reduction", list(ReductionType))
@pytest.mark.parametrize("ignored", [None, 1, -100])
def test_nllloss_is_pytorchs(reduction, ignored):
    builder, scores = popart.Builder(), torch.tensor(normal(2, 3, 4)).softmax(-1)
    labels = torch.tensor([[0, 1, 3], [2, 1, ignored or 0]], dtype=torch.int32)
    inputs = [builder.addInputTensor(popart.TensorInfo(one.numpy())) for one in (scores, labels)]
    loss = builder.aiGraphcore.nllloss(inputs, reduction, ignored)
    session = prepared(builder.getModelProto(), popart.DataFlow(1, [loss]))
    kind = {"Sum": "sum", "Mean": "mean", "NoReduction": "none"}[reduction.name]
    expected = functional.nll_loss(
        scores.log().transpose(1, 2), labels.long(), ignore_index=ignored or -1, reduction=kind
    )
    np.testing.assert_allclose(
        run(session, dict(zip(inputs, (scores.numpy(), labels.numpy()))))[loss], expected, rtol=1e-4
    )


def test_a_label_out_of_range_is_an_error():
    with pytest.raises(popart.popart_exception, match="out of bounds"):
        run(training(classifier(), popart.ConstSGD(0.1)), {**samples(), "labels": np.array([3, 0], np.int32)})


def test_memory_the_monitor_and_the_profile(tmp_path, monkeypatch):
    monkeypatch.setenv(
        "POPLAR_ENGINE_OPTIONS", json.dumps({"autoReport.all": "true", "autoReport.directory": str(tmp_path)})
    )
    session = training(classifier(), popart.Adam({}), 3, ipus=2, enablePipelining=True, **MANUAL)
    # Three batches are in flight, each with its input and its tanh.
    first = Usage(100, 100, 200, stashed_activations=3 * (32 + 40), temporaries=40 + 40)
    assert ipusim.memory_estimate(session).ipus[0] == first
    assert (devices.holders()[0].memory_bytes, devices.holders()[0].model) == (
        first.total,
        "the PopART session training",
    )
    assert "Gemm" in (tmp_path / "training/profile.html").read_text()


IMAGE, MATRIX, ROW = normal(2, 4, 5, 5), normal(3, 4), normal(4)
POOL = {"kernel_shape": [3, 2], "strides": [2, 1]}
ints = np.array


def each(names, arrays, **attributes):
    return [(name, arrays, attributes) for name in names.split()]


CASES = [
    *each("Abs Ceil Cos Elu Erf Exp Floor HardSigmoid Identity LeakyRelu Neg", [MATRIX]),
    *each("Reciprocal Relu Shape Sigmoid Sign Sin Softplus Tanh Transpose", [MATRIX]),
    *each("Log Sqrt", [abs(MATRIX)]),
    *each("Add Div Greater Less MatMul Max Mean Min Mul PRelu Sub Sum", [MATRIX, ROW]),
    *each("And Equal Or", [MATRIX > 0, ROW > 0]),
    *each("Flatten GlobalAveragePool GlobalMaxPool LogSoftmax Softmax", [IMAGE]),
    *each("ReduceMax ReduceMean ReduceMin ReduceSum ReduceSumSquare", [IMAGE], axes=[1, -1], keepdims=0),
    ("ArgMax", [MATRIX], {"axis": 1}),
    ("AveragePool", [IMAGE], {**POOL, "pads": [1, 1, 1, 1]}),
    ("AveragePool", [IMAGE], {**POOL, "pads": [0, 1, 2, 0], "count_include_pad": 1}),
    ("BatchNormalization", [IMAGE, ROW, -ROW, ROW, abs(ROW)], {}),
    ("Cast", [MATRIX * 3], {"to": onnx.TensorProto.INT32}),
    ("Clip", [MATRIX, np.float32(-0.5), np.float32(0.25)], {}),
    ("Concat", [MATRIX, MATRIX], {"axis": -1}),
    ("Constant", [], {"value": onnx.numpy_helper.from_array(ROW)}),
    ("ConstantOfShape", [ints([2, 3])], {"value": onnx.numpy_helper.from_array(ints([7]))}),
    (
        "Conv",
        [IMAGE, normal(4, 2, 3, 2), ROW],
        {"group": 2, "pads": [0, 1, 2, 0], "dilations": [1, 2], "strides": [2, 1]},
    ),
    (
        "ConvTranspose",
        [IMAGE, normal(4, 3, 3, 3)],
        {"pads": [1, 0, 1, 1], "strides": [2, 2], "output_padding": [1, 0]},
    ),
    ("Div", [ints([7, -7]), ints([2, 2])], {}),
    ("Dropout", [MATRIX], {"ratio": 0.0}),
    ("Expand", [MATRIX, ints([2, 1, 1])], {}),
    ("Gather", [IMAGE, ints([[0, -1], [2, 2]])], {"axis": 1}),
    ("Gemm", [MATRIX.T, MATRIX, normal(3)], {"transA": 1, "transB": 1, "alpha": 0.5, "beta": 2.0}),
    ("InstanceNormalization", [IMAGE, ROW, -ROW], {}),
    ("MaxPool", [IMAGE], {**POOL, "pads": [0, 1, 2, 0]}),
    ("MaxPool", [IMAGE], {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1}),
    ("Not", [ROW > 0], {}),
    ("Pad", [MATRIX, ints([1, 0, 2, 3]), np.float32(9)], {}),
    ("Pow", [abs(MATRIX), ROW], {}),
    ("Reshape", [IMAGE, ints([0, -1, 5])], {}),
    ("Slice", [IMAGE, ints([1, -1]), ints([99, -99]), ints([1, -1]), ints([2, -2])], {}),
    ("Split", [MATRIX], {"axis": 1, "split": [1, 3]}),
    ("Squeeze", [normal(1, 3, 1)], {"axes": [-1]}),
    ("Tile", [MATRIX, ints([2, 3])], {}),
    ("Unsqueeze", [MATRIX], {"axes": [-1, 1]}),
    ("Where", [ROW > 0, MATRIX, ROW], {}),
]


def one_operator(kind, arrays, attributes, opset=11):
    builder = popart.Builder(opsets={"ai.onnx": opset})
    inputs = [builder.aiOnnx.constant(np.asarray(array)) for array in arrays]
    builder._add_node(kind, inputs, 2 if kind == "Split" else 1, "y", attributes)
    builder.aiGraphcore.identityloss([builder.addInitializedInputTensor(ROW)], debugContext="loss")
    return builder.getModelProto()


@pytest.mark.parametrize(
    ("kind", "arrays", "attributes", "opset"),
    [
        *((*case, 11) for case in CASES),
        ("Softmax", [IMAGE], {}, 13),
        ("ReduceSum", [IMAGE, ints([2])], {}, 13),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_operator_computes_what_onnxruntime_does(kind, arrays, attributes, opset):
    model = one_operator(kind, arrays, attributes, opset)
    expected = run(prepared(model, popart.DataFlow(1, ["y:0"])), {})["y:0"]
    result = run(training(model, popart.ConstSGD(0), anchors=["y:0"]), {})["y:0"]
    np.testing.assert_allclose(result.astype(float), expected.astype(float), atol=1e-5, rtol=1e-5)


def test_every_operator_has_a_case_and_is_in_the_manual():
    table = (ROOT / "docs/simulator/popart.md").read_text().split("| Kind | Operators |")[1]
    listed = {name for row in table.strip().splitlines()[1:] for name in row.split("|")[2].split()}
    assert {kind for kind, _, _ in CASES} == set(OPERATORS) == listed


def test_gelu_is_the_approximation_by_tanh():
    builder = popart.Builder()
    y = builder.aiGraphcore.gelu([builder.addInputTensor("FLOAT", [3, 4], "x")])
    result = run(prepared(builder.getModelProto(), popart.DataFlow(1, [y])), {"x": MATRIX})[y]
    np.testing.assert_allclose(result, functional.gelu(torch.tensor(MATRIX), approximate="tanh"), atol=1e-6)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        (
            "training(one_operator('Hardmax', [MATRIX], {}), sgd)",
            "Training the operator Hardmax is not simulated",
        ),
        (
            "training(one_operator('MaxPool', [IMAGE], {**POOL, 'auto_pad': 'SAME_UPPER'}), sgd)",
            "with auto_pad",
        ),
        ("training(classifier(reduction=ReductionType.NoReduction), sgd)", "must be a scalar"),
        ("training(classifier(), sgd, loss='nothing')", "no tensor 'nothing'"),
        ("training(classifier(), sgd, 2, ipus=2, enablePipelining=True, **MANUAL)", "need at least 3"),
        ("training(classifier(), sgd, 4, enablePipelining=True)", "more than one IPU"),
        ("training(classifier(), sgd, accumulationFactor=2)", "needs enableGradientAccumulation"),
        ("popart.SGD({'learningRate': (0.1, True)})", "Use one of defaultLearningRate"),
        ("popart.SGD({'defaultLearningRate': 0.1})", "Give a pair"),
        ("popart.Adam({}, scaled_optimizer_state=True)", "is not simulated"),
        ("training(classifier(), sgd).writeWeights(popart.PyWeightsIO({'bias': ROW}))", r"shape \[5\]"),
        ("training(classifier(), sgd).modelToHost('/no/such/folder/model.onnx')", "Cannot write"),
    ],
)
def test_what_cannot_work_says_why(statement, message):
    with pytest.raises(popart.popart_exception, match=message):
        exec(statement, {**globals(), "sgd": popart.ConstSGD(0.1)})
