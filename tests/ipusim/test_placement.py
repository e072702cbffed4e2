import copy
import pickle

import pytest
import torch
from models import Regression, batch, on_ipu, options
from torch import nn

import ipusim
import poptorch
from ipusim import devices


def held_by(wrapped, *inputs):
    wrapped(*inputs)
    return len(devices.holders())


@pytest.mark.parametrize(
    ("ipus", "least"), [((0, 1), 3), ((0, 1, 2, 3), 7), ((0, 1, 0), 5), ((0, 0, 1, 1), 3)]
)
def test_a_training_pipeline_needs_enough_accumulation(ipus, least):
    with pytest.raises(poptorch.Error, match=rf"gradientAccumulation.*number of pipeline stages \({least}\)"):
        poptorch.trainingModel(Regression(ipus), options(accumulation=least - 1))(*batch(least - 1))
    assert (
        held_by(poptorch.trainingModel(Regression(ipus), options(accumulation=least)), *batch(least))
        == max(ipus) + 1
    )


def test_an_inference_pipeline_needs_enough_iterations_and_sharding_none():
    model = Regression((0, 1, 2, 3))
    with pytest.raises(poptorch.Error, match=r"deviceIterations.*number of pipeline stages \(4\)"):
        poptorch.inferenceModel(model, options(3))(torch.ones(3, 4))
    assert held_by(poptorch.inferenceModel(model, options(4)), torch.ones(4, 4)) == 4
    sharded = options().setExecutionStrategy(poptorch.ShardedExecution())
    assert held_by(poptorch.inferenceModel(model, sharded), torch.ones(1, 4)) == 4


def test_the_count_of_ipus_is_a_power_of_two(capsys):
    model, x = Regression((0, 2)), torch.ones(4, 4)
    with pytest.raises(poptorch.Error, match=r"must reserve a minimum of 8.*autoRoundNumIPUs"):
        poptorch.inferenceModel(model, options(2, replicas=2))(x)
    assert held_by(poptorch.inferenceModel(model, options(2, replicas=2).autoRoundNumIPUs(True)), x) == 8
    assert "Reserving 8 IPUs" in capsys.readouterr().err
    assert held_by(poptorch.inferenceModel(model, options(2, replicas=2).useIpuModel(True)), x) == 0


def test_too_many_ipus():
    with pytest.raises(poptorch.Error, match=r"Too many IPUs requested \(128\)"):
        poptorch.inferenceModel(Regression(), options(replicas=128))(torch.ones(128, 4))
    with pytest.raises(
        poptorch.Error, match=r"Failed to acquire 32 IPU\(s\): there is no device of that size"
    ):
        poptorch.inferenceModel(Regression(), options(replicas=32))(torch.ones(32, 4))


def two_blocks(self, x):
    with poptorch.Block("a"):
        x = self.small(x)
    return poptorch.BlockFunction("b")(self.large)(x)


def weights_by_ipu(strategy):
    layers = {"small": nn.Linear(1, 1, bias=False), "large": nn.Linear(1, 2, bias=False)}
    wrapped = on_ipu(two_blocks, options(2).setExecutionStrategy(strategy), **layers)
    wrapped(torch.ones(2, 1))
    return [usage.weights for usage in ipusim.memory_estimate(wrapped).ipus]


def test_strategies_place_named_blocks():
    Stage = poptorch.Stage
    assert weights_by_ipu(poptorch.PipelinedExecution(poptorch.AutoStage.AutoIncrement)) == [4, 8]
    assert weights_by_ipu(poptorch.ShardedExecution(Stage("a").ipu(1), Stage("b").ipu(0))) == [8, 4]
    assert weights_by_ipu(poptorch.PipelinedExecution(Stage("a", "b"))) == [12]
    assert weights_by_ipu(poptorch.SerialPhasedExecution("a", "b")) == [8]
    phased = poptorch.ParallelPhasedExecution(poptorch.Phase("a", "b"))
    phased.phase(0).ipus(1, 0)
    assert weights_by_ipu(phased) == [8, 4]
    with pytest.raises(poptorch.Error, match="'b' is in no Stage"):
        weights_by_ipu(poptorch.PipelinedExecution(Stage("a")))
    with pytest.raises(poptorch.Error, match="'a' has no ipu_id"):
        weights_by_ipu(poptorch.PipelinedExecution())


def test_an_operation_after_the_last_block_is_refused():
    def forward(self, x):
        with poptorch.Block(ipu_id=0):
            x = x + 1
        return x * 2

    with pytest.raises(poptorch.Error, match="No active Block"):
        on_ipu(forward)(torch.ones(1))


def test_begin_block_keeps_the_module_and_can_be_removed():
    model = Regression((0, 1))
    with pytest.raises(poptorch.Error, match="already been assigned"):
        poptorch.BeginBlock(model.layers[1], ipu_id=1)
    poptorch.removeBlocks(model)
    assert held_by(poptorch.inferenceModel(model, options()), torch.ones(1, 4)) == 1
    assert poptorch.BeginBlock(model.layers[1], ipu_id=1) is model.layers[1]


def test_unnamed_blocks_are_numbered():
    def forward(self, x):
        for restart in (False, False, True):
            if restart:
                poptorch.Block.useAutoId()
            poptorch.Block.start()
            x = x + 1
        return x

    strategy = poptorch.PipelinedExecution("0", "1")
    strategy.stage("1").ipu(3)
    with pytest.raises(poptorch.Error, match=r"number of pipeline stages \(3\)"):
        on_ipu(forward, options().setExecutionStrategy(strategy))(torch.ones(1))
    assert held_by(on_ipu(forward, options(3).setExecutionStrategy(strategy)), torch.ones(3)) == 4


def test_a_block_on_a_module_that_cannot_be_called_is_pointed_out(capsys):
    poptorch.BeginBlock(nn.Sequential(nn.ReLU()), ipu_id=1)
    assert not capsys.readouterr().err
    poptorch.BeginBlock(nn.ModuleList([nn.ReLU()]), ipu_id=1)
    assert "ModuleList places nothing" in capsys.readouterr().err


def test_the_names_in_a_phase_are_one_stage_and_phases_may_come_in_a_list():
    assert weights_by_ipu(poptorch.SerialPhasedExecution(poptorch.Phase("a", "b"))) == [12]
    assert weights_by_ipu(poptorch.SerialPhasedExecution([poptorch.Phase("a"), poptorch.Phase("b")])) == [8]


def test_a_parallel_phase_on_an_ipu_of_the_other_parity_warns(capsys):
    first, second = poptorch.Stage("a").ipu(0), poptorch.Stage("b").ipu(1)
    weights_by_ipu(poptorch.ParallelPhasedExecution([first], [second]))
    assert not capsys.readouterr().err
    weights_by_ipu(poptorch.ParallelPhasedExecution([first], [second.ipu(0)]))
    assert "even phases on even IPUs" in capsys.readouterr().err


def test_a_model_with_blocks_can_be_copied_and_printed():
    model = Regression((0, 1))
    for same in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert "(1): BeginBlock(user_id=None, ipu_id=1) Sequential(" in poptorch.module_repr(same)
        poptorch.removeBlocks(same)
        assert poptorch.module_repr(same) == repr(model)
    assert held_by(poptorch.inferenceModel(model, options(2)), torch.ones(2, 4)) == 2


@pytest.mark.parametrize(("hook_first", "ipu"), [(True, 0), (False, 1)])
def test_an_operation_in_a_hook_is_placed_by_the_order_of_the_hooks(hook_first, ipu):
    model = nn.Sequential(nn.ReLU(), nn.ReLU())
    model.register_buffer("shift", torch.ones(1))
    steps = [
        lambda: model[1].register_forward_pre_hook(lambda _, inputs: inputs[0] + model.shift),
        lambda: poptorch.BeginBlock(model[1], ipu_id=1),
    ]
    for step in steps if hook_first else reversed(steps):
        step()
    wrapped = poptorch.inferenceModel(model, options(2))
    wrapped.compile(torch.ones(2))
    assert ipusim.memory_estimate(wrapped).ipus[ipu].weights == 4
