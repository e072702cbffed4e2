import copy
import pickle

import pytest
import torch
from models import Function, Regression, batch, linear_loss, on_ipu, options, scalar_model
from torch import nn

import poptorch
from ipusim import devices

ONE = torch.ones(1)


def counting_down(opts=None):
    """Each update takes 1 from w. A call returns w as it was before."""
    model = scalar_model(linear_loss, weight=10.0)
    return model, poptorch.trainingModel(
        model, opts or options(), poptorch.optim.SGD(model.parameters(), lr=1)
    )


def test_the_private_executable_says_whether_the_model_is_compiled():
    _, wrapped = counting_down()
    assert not wrapped._executable
    wrapped(ONE)
    wrapped.detachFromDevice()
    assert wrapped._executable
    wrapped.destroy()
    assert not wrapped._executable


def test_host_edits_are_not_seen_until_they_are_sent():
    model, wrapped = counting_down()
    wrapped(ONE)
    assert model.w.item() == 9
    model.w.data.fill_(100)
    assert wrapped(ONE) == 9
    assert model.state_dict()["w"] == 8

    model.w.data.fill_(100)
    wrapped.copyWeightsToDevice()
    assert wrapped(ONE) == 100
    wrapped.load_state_dict({"w": ONE * 200})
    assert wrapped(ONE) == 200
    wrapped.detachFromDevice()
    model.w.data.fill_(300)
    assert wrapped(ONE) == 300


def test_an_inference_wrapper_picks_up_training_but_not_edits():
    model = Regression()
    training, inference = (
        poptorch.trainingModel(model, options()),
        poptorch.inferenceModel(model.layers, options()),
    )
    x, target = batch(2)
    before = inference(x)
    training(x, target)
    trained = inference(x)
    assert torch.equal(trained, model(x))
    assert not torch.equal(trained, before)
    model.layers[0][0].bias.data += 1
    assert torch.equal(inference(x), trained)
    assert len(devices.holders()) == 2


def accumulate(self, x):
    self.total += x
    return self.total


def test_buffers_of_an_inference_model_stay_on_the_device_until_fetched():
    wrapped = on_ipu(accumulate, options(2), total=torch.zeros(1))
    assert wrapped(torch.ones(2)).tolist() == [1, 2]
    assert wrapped.total == 0
    wrapped.copyWeightsToHost()
    assert wrapped.total == 2


def test_replicas_may_update_buffers_only_without_broadcasting():
    with pytest.raises(poptorch.Error, match=r"broadcastBuffers\(False\)"):
        on_ipu(accumulate, options(replicas=2), total=torch.zeros(1))(torch.ones(2))
    wrapped = on_ipu(accumulate, options(2, replicas=2).broadcastBuffers(False), total=torch.zeros(1))
    assert wrapped(torch.tensor([1.0, 10, 2, 20])).tolist() == [1, 10, 3, 30]


def test_batch_norm_statistics_are_per_micro_batch_and_per_replica():
    model = Function(
        lambda self, x: poptorch.identity_loss(self.norm(x), "sum"), norm=nn.BatchNorm1d(1, momentum=1)
    )
    poptorch.trainingModel(model, options(replicas=2))(torch.tensor([[1.0], [3], [10], [30]]))
    assert (model.norm.running_mean, model.norm.num_batches_tracked) == (2, 1)


def test_named_buffers_can_be_sent_alone():
    wrapped = on_ipu(
        lambda self, x: self.a + self.b, options().updatableNamedBuffers(["a"]), a=ONE * 1, b=ONE * 1
    )
    wrapped(ONE)
    wrapped.a.fill_(10)
    wrapped.b.fill_(100)
    wrapped.copyNamedBuffersToDevice()
    assert wrapped(ONE) == 11


def test_the_life_cycle():
    model, wrapped = counting_down()
    assert isinstance(wrapped, poptorch.PoplarExecutor)
    assert (wrapped.model, wrapped.isCompiled()) == (model, False)
    with pytest.raises(poptorch.Error, match="has not been compiled or has been destroyed"):
        wrapped.detachFromDevice()
    wrapped.compile(ONE)
    assert (wrapped.isAttachedToDevice(), model.w.item()) == (True, 10)
    assert wrapped.compilationTime().total_seconds() > 0
    with pytest.raises(poptorch.Error, match="Device is already attached"):
        wrapped.attachToDevice()
    wrapped.detachFromDevice()
    assert wrapped.isCompiled()
    assert not devices.holders()
    with pytest.raises(poptorch.Error, match="Device is not attached"):
        wrapped.detachFromDevice()
    wrapped(ONE)
    with pytest.raises(RuntimeError, match="already been wrapped"):
        poptorch.trainingModel(model)
    wrapped.destroy()
    assert not devices.holders()
    assert poptorch.trainingModel(model, options())(torch.ones(3)) == 27


def test_deleting_a_wrapper_frees_its_ipus_at_once():
    _, wrapped = counting_down()
    wrapped(ONE)
    assert devices.holders()
    del wrapped
    assert not devices.holders()


def test_a_wrapped_model_still_copies_and_pickles():
    model = Regression((0, 0))
    wrapped = poptorch.trainingModel(model, options())
    x, target = batch(2)
    wrapped(x, target)
    for clone in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert torch.equal(clone(x), model(x))


def test_always_attaches_when_compiling_and_on_demand_when_running(monkeypatch):
    monkeypatch.setenv("IPUSIM_IPUS", "1")
    held = devices.acquire(1, model="another model")
    always = counting_down()[1]
    with pytest.raises(poptorch.Error, match=r"'poptorch_cpp_error': Failed to acquire 1 IPU\(s\)"):
        always.compile(ONE)
    on_demand = counting_down(options().connectionType(poptorch.ConnectionType.OnDemand))[1]
    on_demand.compile(ONE)
    with pytest.raises(poptorch.Error, match="held by another model"):
        on_demand(ONE)
    held.release()
    assert on_demand(ONE) == 10


def test_an_offline_target_compiles_with_no_ipu_and_cannot_run(monkeypatch):
    monkeypatch.setenv("IPUSIM_IPUS", "0")
    wrapped = counting_down(options().useOfflineIpuTarget())[1]
    wrapped.compile(ONE)
    with pytest.raises(poptorch.Error, match="offline target"):
        wrapped(ONE)


def test_use_ipu_id_picks_the_device():
    wrapped = counting_down(options(replicas=2).useIpuId(17))[1]
    wrapped(torch.ones(2))
    assert list(devices.holders()) == [2, 3]


def test_hardware_detection(monkeypatch):
    held = devices.acquire(16, model="busy")
    assert [poptorch.ipuHardwareIsAvailable(n) for n in (1, 3, 16, 32)] == [True, False, True, False]
    assert poptorch.ipuHardwareVersion() == 2
    monkeypatch.setenv("POPTORCH_IPU_MODEL", "1")
    assert not poptorch.ipuHardwareIsAvailable()
    with pytest.raises(AssertionError):
        poptorch.ipuHardwareVersion()
    assert counting_down()[1](ONE) == 10
    with pytest.raises(poptorch.Error, match="Failed to acquire"):
        counting_down(options().useIpuModel(False))[1](ONE)
    held.release()


def test_inference_refuses_accumulation_when_wrapped():
    with pytest.raises(poptorch.Error, match="gradientAccumulation must be 1"):
        poptorch.inferenceModel(Regression(), options(accumulation=2))


def test_anchors():
    opts = options(accumulation=2)
    opts.anchorTensor("gradient", "Gradient___w", poptorch.OutputMode.All)
    opts.anchorTensor("updated", "UpdatedVar___w")
    opts.anchorTensor("product", "mul:0", poptorch.OutputMode.Sum)
    _, wrapped = counting_down(opts)
    wrapped(torch.tensor([2.0, 4.0]))
    assert {"w", "Gradient___w", "UpdatedVar___w", "mul:0"} <= set(wrapped.getTensorNames())
    anchored = [wrapped.getAnchoredTensor(name).tolist() for name in ("gradient", "updated", "product")]
    assert anchored == [[2, 4], [7], [60]]


@pytest.mark.parametrize(
    ("name", "expected"), [("Gradient___model.w", 1), ("UpdatedVar___model.w", 9), ("model.w", 10)]
)
def test_anchors_may_have_the_names_of_sdk_2(name, expected):
    opts = options()
    opts.anchorTensor("old", name)
    _, wrapped = counting_down(opts)
    wrapped(ONE)
    assert wrapped.getAnchoredTensor("old") == expected


def test_an_unknown_anchor_suggests_names():
    opts = options()
    opts.anchorTensor("typo", "Gradient__w")
    with pytest.raises(poptorch.Error, match="nearest names are Gradient___w"):
        counting_down(opts)[1](ONE)


def test_a_replaced_layer_gets_the_trained_weights_by_name():
    model, wrapped = counting_down()
    wrapped(ONE)
    model.w = nn.Parameter(torch.zeros(1))
    wrapped(ONE)
    assert model.w == 8


def test_an_inference_model_sees_weights_loaded_into_the_training_model():
    model, training = counting_down()
    inference = poptorch.inferenceModel(model, options())
    assert inference(ONE) == 10
    training.load_state_dict({"w": ONE * 3})
    assert inference(ONE) == 3
