import json

import numpy as np
import pytest
import torch

import ipusim
import popart
from ipusim import devices
from ipusim.memory import Usage

WEIGHT = np.arange(12, dtype=np.float32).reshape(4, 3) - 6


def dense(ipus=(0, 0)):
    builder = popart.Builder()
    x = builder.addInputTensor(popart.TensorInfo("FLOAT", [2, 4]))
    with builder.virtualGraph(ipus[0]), builder.nameScope("dense"):
        product = builder.aiOnnx.matmul([x, builder.addInitializedInputTensor(WEIGHT)])
    with builder.virtualGraph(ipus[1]):
        y = builder.aiOnnx.leakyrelu([product], 0.5)
    builder.addOutputTensor(y)
    assert (builder.getTensorShape(y), builder.getOutputTensorIds()) == ([2, 3], [y])
    return builder.getModelProto(), x, y


def expected(x):
    return np.maximum(x @ WEIGHT, x @ WEIGHT / 2)


def prepared(model, flow, ipus=1, shapes=None, **settings):
    options = popart.SessionOptions()
    for name, value in settings.items():
        setattr(options, name, value)
    device = popart.DeviceManager().acquireAvailableDevice(ipus)
    session = popart.InferenceSession(model, flow, device, shapes, userOptions=options)
    session.prepareDevice()
    session.weightsFromHost()
    return session


def run(session, inputs):
    anchors = session.initAnchorArrays()
    session.run(popart.PyStepIO(inputs, anchors))
    return anchors


@pytest.mark.parametrize(
    ("kind", "pick"),
    [
        (["All"], lambda results: results),
        (["Final"], lambda results: results[-1]),
        (["Sum"], lambda results: results.sum(0)),
        (["EveryN", 2], lambda results: results[1::2]),
    ],
)
def test_batches_replicas_and_return_types(kind, pick):
    model, x, y = dense()
    flow = popart.DataFlow(4, {y: popart.AnchorReturnType(*kind)})
    session = prepared(model, flow, 2, enableReplicatedGraphs=True, replicatedGraphCount=2)
    data = np.random.default_rng(0).normal(size=(4, 2, 2, 4)).astype(np.float32)
    result = run(session, {x: data})[y]
    assert result.shape == pick(expected(data)).shape
    np.testing.assert_allclose(result, pick(expected(data)), atol=1e-5)


def test_callbacks_are_asked_for_one_batch_at_a_time():
    model, x, y = dense()
    data, buffer, events = iter(np.ones((2, 2, 4), np.float32)), np.zeros((2, 3), np.float32), []
    stepio = popart.PyStepIOCallback(
        lambda name, prefetch: next(data), events.append, lambda name: buffer, events.append
    )
    prepared(model, popart.DataFlow(2, [y])).run(stepio)
    assert events == [x, y, x, y]
    np.testing.assert_array_equal(buffer, expected(np.ones((2, 4))))


def test_an_exported_pytorch_model_with_an_open_batch_size(tmp_path, monkeypatch):
    engine = {"autoReport.all": "true", "autoReport.directory": str(tmp_path)}
    monkeypatch.setenv("POPLAR_ENGINE_OPTIONS", json.dumps(engine))
    model = torch.nn.Sequential(torch.nn.Conv2d(1, 2, 3), torch.nn.Flatten(), torch.nn.Linear(18, 5))
    images, path = torch.randn(3, 1, 5, 5), str(tmp_path / "model.onnx")
    torch.onnx.export(
        model, images, path, input_names=["x"], output_names=["y"], dynamic_axes={"x": {0: "n"}}
    )
    with pytest.raises(popart.popart_exception, match="Give it in InputShapeInfo"):
        prepared(path, popart.DataFlow(1, ["y"]))
    shapes = popart.InputShapeInfo()
    shapes.add("x", popart.TensorInfo(images.numpy()))
    session = prepared(path, popart.DataFlow(1, ["y"]), shapes=shapes)
    np.testing.assert_allclose(run(session, {"x": images.numpy()})["y"], model(images).detach(), atol=1e-5)
    assert f">{3 * 18 * 9 + 3 * 18 * 5:,}<" in (tmp_path / "inference/profile.html").read_text()


def test_attributes_several_results_and_narrowed_integers():
    builder = popart.Builder(opsets={"ai.onnx": 11})
    x = builder.addInputTensor("FLOAT16", [1, 1, 4, 4], "image")
    (pooled,) = builder.aiOnnx.maxpool([x], 1, [2, 2], strides=[2, 2])
    flat = builder.aiOnnx.reshape([pooled, builder.aiOnnx.constant(np.array([4]))])
    _, half = builder.aiOnnx.split([builder.aiOnnx.cast([flat], "INT64")], 2, 0)
    session = prepared(builder.getModelProto(), popart.DataFlow(1, [half]))
    result = run(session, {"image": np.arange(16, dtype=np.float16)})[half]
    assert (result.tolist(), result.dtype) == ([13, 15], np.int32)


def test_a_session_holds_its_ipus_and_shows_its_memory():
    model, x, y = dense(ipus=(0, 1))
    flow, manual = popart.DataFlow(1, [y]), popart.VirtualGraphMode.Manual
    with pytest.raises(popart.popart_exception, match="needs 2 IPUs, and the device has 1"):
        prepared(model, flow, virtualGraphMode=manual)
    session = prepared(model, flow, 16, virtualGraphMode=manual)
    assert ipusim.memory_estimate(session).ipus == [
        Usage(48, temporaries=32 + 24),
        Usage(temporaries=24 + 24),
    ]
    assert devices.holders()[0].memory_bytes == 104
    assert popart.DeviceManager().tryAcquireAvailableDevice() is None
    with pytest.raises(popart.popart_exception, match="held by the PopART session inference"):
        popart.DeviceManager().acquireDeviceById(3)
    inputs = {x: np.ones((2, 4), np.float32)}
    run(session, inputs)
    session._last_ran = float("inf")  # as in a loop, however slow this machine is
    devices.reset(devices.holders()[0], patience=30)
    with pytest.raises(popart.popart_exception, match="gc-reset"):
        run(session, inputs)
    run(session, inputs)
    assert len(devices.holders()) == 16


def test_a_model_that_does_not_fit():
    builder = popart.Builder()
    y = builder.aiOnnx.relu([builder.addInputTensor("FLOAT", [2**14, 2**14])])
    with pytest.raises(popart.OutOfMemoryException, match="Out of memory on tile"):
        prepared(builder.getModelProto(), popart.DataFlow(1, [y]))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.ones((2, 4)), "Type discrepancy"),
        (np.ones((3, 4), np.float32), r"1 × \[2, 4\]"),
        (None, "NumPy array"),
    ],
)
def test_a_wrong_input(data, message):
    model, x, y = dense()
    with pytest.raises(popart.popart_exception, match=message):
        run(prepared(model, popart.DataFlow(1, [y])), {x: data})


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("popart.Adaptive", "is not simulated"),
        ("popart.Builder().aiGraphcore.multiconv", "is not simulated"),
        ("popart.SessionOptions().enableStochasticRounding = True", "is not simulated"),
        ("popart.Builder(b'not a model')", "not an ONNX model"),
        ("popart.Builder('missing.onnx')", "Check its path"),
        ("popart.Builder().aiOnnx.add(['a', 'b'])", "no tensor 'a'"),
        ("prepared(dense()[0], popart.DataFlow(1, ['z']))", "no tensor 'z'"),
    ],
)
def test_what_is_missing_or_wrong_says_so(statement, message):
    with pytest.raises(Exception, match=message):
        exec(statement)
