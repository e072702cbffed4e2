import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
import torch
from models import Function, Regression, batch, on_ipu, options

import model_runtime
import popef
import poptorch
from ipusim import devices
from model_runtime import DeviceWaitConfig, DeviceWaitStrategy, ModelRunner, ModelRunnerConfig

RELEASED = Path(__file__).with_name("released")


@pytest.fixture
def export(tmp_path):
    def write(wrapped, *inputs):
        wrapped.compileAndExport(tmp_path / "executable.popef", *inputs, export_model=False)
        wrapped.destroy()
        return tmp_path / "executable.popef"

    return write


@pytest.fixture
def doubler(export):
    return export(on_ipu(lambda self, x: x * 2), torch.ones(2, 3))


def ones(*shape):
    return np.ones(shape, np.float32)


def arrays(runner, result):
    return [
        np.frombuffer(result[one.name], popef.popefTypeToNumpyDType(one.data_type)).reshape(
            -1, *one.shape[1:]
        )
        for one in runner.getExecuteOutputs()
    ]


def test_an_export_without_the_model_serves_its_trained_weights_in_another_process(export):
    model, (x, target) = Regression((0, 1)), batch(12)
    inference = poptorch.inferenceModel(model, options(3, replicas=2))
    inference.compile(x)
    training = poptorch.trainingModel(model, options(accumulation=3))
    training(x, target)
    program = """
import sys, model_runtime, numpy
from ipusim import devices
runner = model_runtime.ModelRunner(sys.argv[1])
assert (runner.getExecuteInputs()[0].shape, len(devices.holders())) == ([2, 4], 4)
view = model_runtime.InputMemoryView()
view["input"] = numpy.frombuffer(sys.stdin.buffer.read(), "float32").reshape(-1, 4)
sys.stdout.buffer.write(runner.execute(view)["output"])
"""
    path = export(inference, x)
    training.destroy()
    served = subprocess.check_output([sys.executable, "-c", program, path], input=x.numpy().tobytes())
    np.testing.assert_allclose(np.frombuffer(served, "float32").reshape(12, 4), model(x).detach(), atol=1e-5)


def test_popef_and_the_runner_describe_the_same_tensors(export):
    def forward(self, ids, more):
        scores = self.embed(ids) * more["scale"]
        return {"scores": scores, "best": scores.argmax(-1)}

    model, ids, scale = (
        Function(forward, embed=torch.nn.Embedding(5, 3).half()),
        torch.tensor([4, 1]),
        torch.ones(2, 1),
    )
    path = export(poptorch.inferenceModel(model, options().modelName("tagger")), ids, {"scale": scale.half()})
    reader, runner = popef.Reader(), ModelRunner(model_runtime.PopefPaths(path))
    reader.parseFile(path)
    (metadata,) = reader.metadata()
    described = [
        (one.name(), one.tensorInfo().shape(), one.tensorInfo().dataType()) for one in metadata.anchors()
    ]
    kinds = popef.DataType
    assert described == [
        ("input", [2], kinds.S32),
        ("input/1", [2, 1], kinds.F16),
        ("output", [2, 3], kinds.F16),
        ("output/1", [2], kinds.S32),
    ]
    assert described == [
        (one.name, one.shape, one.data_type) for one in runner.getExecuteInputs() + runner.getExecuteOutputs()
    ]
    assert (
        reader.executables()[0].name
        == reader.opaqueBlobs()[0].executable
        == metadata.executable()
        == "tagger"
    )
    scores, best = arrays(
        runner, runner.execute({"input": ids.int().numpy(), "input/1": scale.half().numpy()})
    )
    np.testing.assert_array_equal(scores, model.embed.weight[ids].detach())
    np.testing.assert_array_equal(best, scores.argmax(-1))


@pytest.mark.parametrize(("axis", "size"), [(0, 1), (0, 4), (0, 7), (1, 2), (1, 5)])
def test_with_a_batching_dimension_any_batch_is_padded(export, axis, size):
    runner = ModelRunner(
        export(on_ipu(lambda self, x: x * 2), torch.ones(4, 4)), ModelRunnerConfig(batching_dim=axis)
    )
    x = np.moveaxis(np.arange(size * 4, dtype=np.float32).reshape(size, 4), 0, axis)
    assert bytes(runner.execute({"input": x})["output"]) == (x * 2).tobytes()


def test_padding_never_reaches_an_output_that_covers_the_whole_batch(export):
    runner = ModelRunner(
        export(on_ipu(lambda self, x: x.sum()), torch.ones(2)), ModelRunnerConfig(batching_dim=0)
    )
    assert np.frombuffer(runner.execute({"input": ones(4)})["output"], "float32").tolist() == [2, 2]
    with pytest.raises(RuntimeError, match="cannot be padded"):
        runner.execute({"input": ones(3)})


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"x": ones(2, 3)}, r"inputs are \['input'\]"),
        ({"input": np.ones((2, 3))}, "is float64, and the model takes float32"),
        ({"input": ones(2, 4)}, r"compiled for \[2, 3\]"),
        ({"input": ones(0, 3)}, r"compiled for \[2, 3\]"),
        ({"input": ones(3, 3)}, "multiple of 2.*batching_dim"),
    ],
)
def test_a_wrong_request_is_refused_at_once(doubler, request_, message):
    with pytest.raises(RuntimeError, match=message):
        ModelRunner(doubler).executeAsync(request_)


def test_frozen_inputs_and_arrays_to_fill(export):
    path = export(on_ipu(lambda self, x, y: x.add_(y)), torch.ones(2), torch.ones(2))
    runner = ModelRunner(path, ModelRunnerConfig(frozen_inputs={"input": ones(2) * 10}))
    filled = model_runtime.OutputMemoryView(output=ones(4))
    runner.executeAsync({"input/1": np.arange(4, dtype=np.float32)}, filled).wait()
    assert ([one.name for one in runner.getExecuteInputs()], filled["output"].tolist()) == (
        ["input/1"],
        [10, 11, 12, 13],
    )


def test_requests_from_many_threads_get_their_own_answers(doubler):
    runner = ModelRunner(doubler, ModelRunnerConfig(replication_factor=2, thread_safe=True))

    def ask(number):
        call = runner.execute if number % 3 else runner.executeAsync
        return arrays(runner, call({"input": ones(2, 3) * number}, number % 2))[0].max()

    assert list(ThreadPoolExecutor(4).map(ask, range(40))) == list(range(0, 80, 2))


def test_a_runner_holds_its_ipus_until_it_is_deleted_and_another_can_wait(doubler, monkeypatch):
    monkeypatch.setenv("IPUSIM_IPUS", "2")
    held = [ModelRunner(doubler)]
    assert devices.holders()[0].model == "the served model executable"
    brief = DeviceWaitConfig(
        DeviceWaitStrategy.WAIT_WITH_TIMEOUT, timeout=timedelta(0), sleepTime=timedelta(0)
    )
    with pytest.raises(RuntimeError, match="Failed to acquire 1 IPU") as failure:
        ModelRunner(doubler, ModelRunnerConfig(replication_factor=2, device_wait_config=brief))
    assert failure.traceback and list(devices.holders()) == [0]
    threading.Timer(0.2, held.clear).start()
    patient = DeviceWaitConfig(DeviceWaitStrategy.WAIT_FOREVER, sleepTime=timedelta(0))
    runner = ModelRunner(doubler, ModelRunnerConfig(replication_factor=2, device_wait_config=patient))
    for holder in devices.holders().values():
        assert devices.reset(holder, patience=60)
    assert (arrays(runner, runner.execute({"input": ones(2, 3)}))[0].max(), len(devices.holders())) == (2, 1)


def test_what_cannot_be_served_says_why(export, tmp_path):
    with pytest.raises(RuntimeError, match="Export an inferenceModel"):
        ModelRunner(export(poptorch.trainingModel(Regression(), options()), *batch(2)))
    with pytest.raises(RuntimeError, match=r"OutputMode\.All"):
        ModelRunner(
            export(
                on_ipu(lambda self, x: x * 2, options(2).outputMode(poptorch.OutputMode.Sum)), torch.ones(2)
            )
        )
    on_ipu(lambda self, x: x * 2, options().enableExecutableCaching(tmp_path / "cache"))(torch.ones(1))
    with pytest.raises(RuntimeError, match="entry of the executable cache"):
        popef.Reader().parseFile(next((tmp_path / "cache").iterdir()))
    with pytest.raises(AttributeError, match="auto_reset is not simulated"):
        ModelRunnerConfig().auto_reset = True


def test_exports_of_the_first_release_are_served_or_ask_for_their_weights():
    (x,), (expected, _) = torch.load(RELEASED / "inference.pt")
    runner = ModelRunner(RELEASED / "inference.popef")
    for served, wanted in zip(arrays(runner, runner.execute({"input": x.numpy()})), expected.values()):
        np.testing.assert_array_equal(served, wanted)

    with pytest.raises(RuntimeError, match=r"has no weights.*Export it again"):
        ModelRunner(RELEASED / "without_model.popef")
    layer = torch.nn.Linear(2, 1)
    wrapped = poptorch.inferenceModel(layer)
    wrapped.loadExecutable(RELEASED / "without_model.popef")
    torch.testing.assert_close(wrapped(torch.ones(1, 2)), layer(torch.ones(1, 2)))
