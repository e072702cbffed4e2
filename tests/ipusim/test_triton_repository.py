"""How the triton server reads a model repository, and what it says of one that it cannot serve."""

import asyncio
import shutil
import threading

import pytest
import torch
from models import Function, Regression, batch
from triton_models import config, export, tensor

import poptorch
from ipusim.errors import SimulatorError
from ipusim_serving.device import Device
from ipusim_serving.triton.model import Input
from ipusim_serving.triton.repository import Repository

# With the fields and the layout that Graphcore's examples use.
EXAMPLE = """\
# Modèle à doubler
name: "net"
backend: "poplar"
max_batch_size: 11520
input [
\t{
\t\tname: "input"
\t\tdata_type: TYPE_FP32
\t\tdims: [ 4 ]\x20
\t}
]
output [{ name: "output", data_type: TYPE_FP32, dims: [ 4 ] }]
parameters [
\t{ key: "synchronous_execution" value:{string_value: "1"} },
\t{ key: "timeout_ns" value:{string_value: "500000"} }
]
instance_group [{ kind: KIND_CPU }]"""


@pytest.fixture
def net(tmp_path):
    export(tmp_path / "models/net", config(), Function(lambda self, x: x * 2), torch.ones(2, 4))
    return tmp_path / "models/net"


def infer(root, name):
    given = [Input(name, "FP32", [1, 4], [1, 2, 3, 4])]
    ((_, array),) = asyncio.run(Repository(root).find("net", None).infer(given, []))
    return array.tolist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_config_as_people_save_it(net, encoding, line_end):
    (net / "config.pbtxt").write_bytes(EXAMPLE.replace("\n", line_end).encode(encoding))
    assert infer(net.parent, "input") == [[2, 4, 6, 8]]


def test_a_config_may_leave_out_outputs_that_have_no_batch(tmp_path):
    text = "max_batch_size: 8\n" + tensor("input", "x", [4]) + tensor("output", "output_1", [4])
    export(tmp_path / "net", text, Function(lambda self, x: (x.sum(), -x)), torch.ones(2, 4))
    assert infer(tmp_path / "net", "x") == [[-1, -2, -3, -4]]


@pytest.mark.parametrize(
    ("policy", "served"),
    [("", ["10"]), ("all {}", ["1", "2", "10"]), ("specific { versions: [2, 1] }", ["1", "2"])],
)
def test_version_policy(net, policy, served):
    for name in ("2", "10", "draft"):
        shutil.copytree(net / "1", net / name)
    (net / "config.pbtxt").write_text(config(more=f"version_policy {{ {policy} }}"))
    assert Repository(net.parent).metadata("net", None)["versions"] == served


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (config(more="max_batch: 3"), r'config.pbtxt:5:1 .* no field named "max_batch"'),
        (config().replace('"poplar"', "“poplar”"), "config.pbtxt:1:10 "),
        (config().replace("poplar", "onnxruntime"), "runs only PopEF"),
        (config(more='name: "other"'), "its folder's name"),
        (config(more="sequence_batching {}"), "has sequence_batching"),
        (config(more="version_policy { specific { versions: 3 } }"), r"those that exist: \[1\]"),
        (config(-1), "negative"),
        (config(takes=(2, 4)), r"Write dims: \[4\], which leaves out the batch"),
        (config(0), r"Write dims: \[2, 4\]"),
        (config().replace("FP32", "INT64"), "Write data_type: TYPE_FP32"),
        (config().replace("dims: [4]", "dims: [5] reshape { shape: [4] }"), "cannot reshape"),
        (config(more=tensor("input", "input_1", [4])), "declares 2 input"),
        ("", r"the executable has 1: float32 \[2, 4\]"),
    ],
    ids=range(13),
)
def test_a_wrong_config_is_refused_with_the_remedy(net, text, cause):
    (net / "config.pbtxt").write_text(text)
    with pytest.raises(SimulatorError, match=cause):
        Repository(net.parent)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda net: (net / "config.pbtxt").unlink(), "config.pbtxt is missing"),
        (lambda net: (net / "1/executable.popef").unlink(), "executable.popef is missing"),
        (lambda net: (net / "1/executable.popef").write_text("PopEF"), "is damaged"),
        (lambda net: (net / "1").rename(net / "v1"), "no numbered version"),
        (lambda net: (net / "01").mkdir(), "both version 1"),
        (lambda net: shutil.rmtree(net), "holds no model. A model is"),
        (lambda net: shutil.move(net, net.parent / "deeper/net"), "Serve its folder deeper"),
    ],
)
def test_a_wrong_layout_is_refused_with_the_remedy(net, damage, cause):
    damage(net)
    with pytest.raises(SimulatorError, match=cause):
        Repository(net.parent)


def test_batching_is_refused_for_an_output_without_the_batch(tmp_path):
    export(tmp_path / "net", config(gives=()), Function(lambda self, x: x.sum(0)), torch.ones(2, 4))
    with pytest.raises(SimulatorError, match="Write max_batch_size: 0"):
        Repository(tmp_path)


def test_a_training_model_is_refused_whatever_its_config_says(net):
    training = poptorch.trainingModel(Regression())
    training.compileAndExport(net / "1/executable.popef", *batch(2), export_model=False)
    with pytest.raises(SimulatorError, match="Export an inferenceModel"):
        Repository(net.parent)


def test_the_event_loop_goes_on_while_a_model_runs():
    async def main():
        loop_ran = threading.Event()
        asyncio.get_running_loop().call_later(0.01, loop_ran.set)
        return await Device().run(loop_ran.wait, 10)

    assert asyncio.run(main())
