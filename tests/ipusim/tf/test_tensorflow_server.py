"""The tensorflow server, called over REST and by tensorflow-serving-api's stubs."""

import base64
import json
import shutil
import signal

import grpc
import numpy as np
import pytest
import tensorflow as tf
from keras_models import on_ipus, regression
from model_servers import Server
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow.python import ipu
from tensorflow_serving.apis import (
    classification_pb2,
    get_model_metadata_pb2,
    get_model_status_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
)
from throwaway_image import ROOT

from ipusim import devices

PREDICT = "/v1/models/net:predict"
WEIGHTS = np.arange(12, dtype=np.float32).reshape(4, 3) / 10
KERAS, SMALL, PREPROCESSED, SOFTMAX, PLAIN = 1, 20, 3, 4, 5


def save_plain(folder):
    """A SavedModel made without ipu.serving, with a variable and several signatures."""
    module, strings = tf.Module(), tf.TensorSpec([None], tf.string)
    module.table = tf.Variable([10, 20, 30], dtype=tf.int64)
    look_up = tf.function(lambda ids, scale: {"found": tf.gather(module.table, ids), "twice": scale * 2})
    echo = tf.function(lambda text: {"text": text + "!", "raw_bytes": text})
    total = tf.function(lambda x: {"total": tf.reduce_sum(x)})
    signatures = {
        "serving_default": look_up.get_concrete_function(
            tf.TensorSpec([None], tf.int32), tf.TensorSpec([None], tf.float16)
        ),
        "echo": echo.get_concrete_function(strings),
        "total": total.get_concrete_function(tf.TensorSpec([2], tf.float32)),
    }
    tf.saved_model.save(module, str(folder), signatures)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A folder of versions that are all different models, so that one server can show each."""
    root, export = tmp_path_factory.mktemp("models") / "folder", ipu.serving.export_single_step
    four = (tf.TensorSpec([4], tf.float32),)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPUSIM_STATE_DIR", str(tmp_path_factory.mktemp("devices")))
        with on_ipus(2):
            model = regression([0, 1], steps_per_execution=4)
            model.set_pipelining_options(4)
            model.export_for_ipu_serving(root / str(KERAS), batch_size=2)
            export(lambda x: tf.tanh(x @ WEIGHTS), root / str(SMALL), 1, (tf.TensorSpec([8, 4]),))
            export(lambda x: tf.nn.softmax(x), root / str(SOFTMAX), 1, four)
            export(
                lambda x: x * 2,
                root / str(PREPROCESSED),
                1,
                four,
                preprocessing_step=lambda text: tf.strings.to_number(text),
                preprocessing_step_signature=(tf.TensorSpec([4], tf.string),),
            )
        ipu.config.reset_ipu_configuration()
    save_plain(root / str(PLAIN))
    return root, model


@pytest.fixture(scope="module")
def server(exported):
    with Server("tensorflow", exported[0], "--name", "net", ipus=2) as running:
        yield running


@pytest.fixture(scope="module")
def channel(server):
    with server.bridge() as address, grpc.insecure_channel(address) as opened:
        yield opened


def rows(count):
    return tf.random.normal([count, 4]).numpy()


def check(served, x):
    expected = tf.tanh(tf.matmul(x, WEIGHTS)).numpy()
    assert np.shape(served) == expected.shape
    np.testing.assert_allclose(served, expected, atol=1e-5)


def rest(server, version, **request):
    status, answer = server.json(f"/v1/models/net/versions/{version}:predict", request)
    return answer if status == 200 else (status, answer["error"])


def predict(channel, inputs, output_filter=(), **spec):
    tensors = {
        name: tf.make_tensor_proto(one) if isinstance(one, np.ndarray) else one
        for name, one in inputs.items()
    }
    request = predict_pb2.PredictRequest(
        model_spec={"name": "net", **spec}, inputs=tensors, output_filter=output_filter
    )
    return prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(request)


@pytest.mark.parametrize("size", [1, 3, 8, 9, 20])
def test_any_batch_gives_tensorflows_outputs(server, channel, size):
    x = rows(size)
    check(server.json(PREDICT, {"instances": x.tolist()})[1]["predictions"], x)
    check(server.json(PREDICT, {"instances": [{"x": row} for row in x.tolist()]})[1]["predictions"], x)
    check(server.json("/v1/models/folder:predict", {"inputs": x.tolist()})[1]["outputs"], x)
    check(server.json(PREDICT, {"inputs": {"x": x.tolist()}})[1]["outputs"], x)
    response = predict(channel, {"x": x})
    check(tf.make_ndarray(response.outputs["output_0"]), x)
    check(np.reshape(response.outputs["output_0"].float_val, [size, 3]), x)
    assert (response.model_spec.version.value, response.model_spec.signature_name) == (20, "serving_default")


def test_a_keras_pipeline_is_served_on_its_ipus(server, exported, monkeypatch):
    x = rows(5)
    served = rest(server, KERAS, instances=x.tolist())["predictions"]
    np.testing.assert_allclose(served, exported[1](x), atol=1e-5)
    monkeypatch.setenv("IPUSIM_STATE_DIR", str(server.state))
    assert [holder.pid for holder in devices.holders().values()] == [server.process.pid] * 2


def test_a_step_on_the_cpu_gets_padded_strings(server):
    instances = ["1.5", {"b64": base64.b64encode(b"2").decode()}]
    assert rest(server, PREPROCESSED, instances=instances) == {"predictions": [3, 4]}


def test_a_model_whose_samples_depend_on_each_other_is_not_padded(server):
    assert rest(server, SOFTMAX, inputs=[1, 1, 1, 1]) == {"outputs": [0.25] * 4}
    status, error = rest(server, SOFTMAX, inputs=[1, 1])
    assert status == 400
    assert "takes [4]. It is not padded" in error


def test_several_tensors_in_rows_and_in_columns(server, channel):
    instances = [{"ids": 2, "scale": 0.5}, {"scale": 3, "ids": 0}]
    assert rest(server, PLAIN, instances=instances) == {
        "predictions": [{"found": 30, "twice": 1}, {"found": 10, "twice": 6}]
    }
    assert rest(server, PLAIN, inputs={"ids": [1, 1], "scale": [2]}) == {
        "outputs": {"found": [20, 20], "twice": [4]}
    }
    inputs = {"ids": np.array([2], np.int32), "scale": np.array([0.5, 3], np.float16)}
    outputs = predict(channel, inputs, ["twice"], version={"value": PLAIN}).outputs
    assert {name: tf.make_ndarray(one).tolist() for name, one in outputs.items()} == {"twice": [1, 6]}


def test_signatures_with_strings_and_scalars(server, channel):
    answer = rest(server, PLAIN, signature_name="echo", inputs=["é", {"b64": "/w\nA="}])["outputs"]
    assert answer == {"text": ["é!", {"b64": "/wAh"}], "raw_bytes": [{"b64": "w6k="}, {"b64": "/wA="}]}
    assert rest(server, PLAIN, signature_name="total", inputs=[1, 2]) == {"outputs": 3}
    text = {"text": np.array([b"\xff\0"], object)}
    response = predict(channel, text, version={"value": PLAIN}, signature_name="echo")
    assert response.outputs["raw_bytes"].string_val == [b"\xff\0"]


def test_status(server, channel):
    ready = {"version": "3", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    assert server.json("/v1/models/net/versions/3") == (200, {"model_version_status": [ready]})
    request = get_model_status_pb2.GetModelStatusRequest(model_spec={"name": "folder"})
    statuses = model_service_pb2_grpc.ModelServiceStub(channel).GetModelStatus(request).model_version_status
    assert [one.version for one in statuses if one.state == one.AVAILABLE] == [20, 5, 4, 3, 1]


def test_metadata(server, channel):
    _, answer = server.json("/v1/models/net/metadata")
    assert answer["model_spec"] == {"name": "net", "signature_name": "", "version": "20"}
    x = answer["metadata"]["signature_def"]["signature_def"]["serving_default"]["inputs"]["x"]
    assert (x["dtype"], [one["size"] for one in x["tensor_shape"]["dim"]]) == ("DT_FLOAT", ["8", "4"])
    request = get_model_metadata_pb2.GetModelMetadataRequest(
        model_spec={"name": "net", "version": {"value": PLAIN}}, metadata_field=["signature_def"]
    )
    response = prediction_service_pb2_grpc.PredictionServiceStub(channel).GetModelMetadata(request)
    assert response.metadata["signature_def"].Unpack(signatures := get_model_metadata_pb2.SignatureDefMap())
    assert set(signatures.signature_def) == {"serving_default", "echo", "total"}


@pytest.mark.parametrize(
    ("version", "body", "cause"),
    [
        (SMALL, {}, "either 'instances' or 'inputs'"),
        (SMALL, {"instances": [], "inputs": []}, "either 'instances' or 'inputs'"),
        (SMALL, {"instances": []}, "at least one"),
        (SMALL, {"instances": [[1, 2, 3]]}, "shape [1, 3], and the model takes [-1, 4]."),
        (SMALL, {"instances": [1, 2, 3, 4]}, "shape [4], and the model takes [-1, 4]."),
        (SMALL, {"inputs": 1}, "shape [], and"),
        (SMALL, {"instances": [[1, 2, 3, 4], [1]]}, "differ in length"),
        (SMALL, {"instances": [["1", 2, 3, 4]]}, "takes numbers"),
        (SMALL, {"instances": [{"y": [1, 2, 3, 4]}]}, "takes the inputs ['x']"),
        (SMALL, {"instances": [[1, 2, 3, 4]], "signature_name": "other"}, "one of ['serving_default']"),
        (PREPROCESSED, {"instances": [1]}, "takes strings"),
        (PREPROCESSED, {"instances": [{"b64": "?"}]}, "cannot be read"),
        (PREPROCESSED, {"instances": ["one"]}, "The model refused the request"),
        (PLAIN, {"inputs": [1]}, "Give each by its name"),
        (PLAIN, {"inputs": {"ids": [0.5], "scale": [1]}}, "takes whole numbers"),
        (PLAIN, {"inputs": {"ids": [3], "scale": [1]}}, "is not in [0, 3)"),
        (PLAIN, {"instances": [1, 2], "signature_name": "total"}, "Use 'inputs'"),
        (PLAIN, {"inputs": [1], "signature_name": "total"}, "not padded"),
    ],
)
def test_a_wrong_rest_request_gets_the_cause(server, version, body, cause):
    status, error = rest(server, version, **body)
    assert status == 400
    assert cause in error


def test_what_rest_does_not_have(server):
    paths = ["other:predict", "net/versions/2:predict", "net:regress", "net/labels/stable:predict", "net/x"]
    assert [server.json(f"/v1/models/{path}", {})[0] for path in paths] == [404, 404, 501, 400, 404]


def floats(shape, **fields):
    dimensions = [{"size": one} for one in shape]
    return {"x": TensorProto(dtype="DT_FLOAT", tensor_shape={"dim": dimensions}, **fields)}


@pytest.mark.parametrize(
    ("inputs", "options", "code", "cause"),
    [
        (floats([1, 4], float_val=[1]), {"name": "other"}, "NOT_FOUND", "Servable not found"),
        (floats([1, 4], float_val=[1]), {"version": {"value": 0}}, "NOT_FOUND", "no version 0"),
        (floats([1, 4], float_val=[1]), {"version_label": "stable"}, "INVALID_ARGUMENT", "no labels"),
        (floats([1, 4], float_val=[1]), {"output_filter": ["y"]}, "INVALID_ARGUMENT", "no output 'y'"),
        ({}, {}, "INVALID_ARGUMENT", "takes the inputs"),
        ({"x": np.ones([1, 4])}, {}, "INVALID_ARGUMENT", "takes float32"),
        (floats([0, 4]), {}, "INVALID_ARGUMENT", "from 1"),
        (floats([1, 4], float_val=[1, 2]), {}, "INVALID_ARGUMENT", "does not fit"),
        (floats([1, 4], tensor_content=bytes(15)), {}, "INVALID_ARGUMENT", "does not fit"),
        (floats([-1, 4], tensor_content=bytes(16)), {}, "INVALID_ARGUMENT", "does not fit"),
        (floats([2**40, 4], float_val=[1]), {}, "RESOURCE_EXHAUSTED", "64 MiB"),
    ],
)
def test_a_wrong_grpc_request_gets_its_code(channel, inputs, options, code, cause):
    with pytest.raises(grpc.RpcError, match=cause) as caught:
        predict(channel, inputs, **options)
    assert caught.value.code().name == code


def test_classify_is_unimplemented(channel):
    stub = prediction_service_pb2_grpc.PredictionServiceStub(channel)
    with pytest.raises(grpc.RpcError) as caught:
        stub.Classify(classification_pb2.ClassificationRequest())
    assert caught.value.code() == grpc.StatusCode.UNIMPLEMENTED


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "saved_model.pb").write_text("text"), "TensorFlow cannot load"),
        (lambda folder: (folder / "saved_model.pb").unlink(), "neither saved_model.pb nor numbered"),
        (lambda folder: (folder / "assets/application.popef").write_text("text"), "is damaged"),
        (shutil.rmtree, "does not exist"),
        (lambda folder: None, "needs 2 IPU(s), and this machine has 1"),
    ],
)
def test_a_model_that_cannot_load_ends_the_server_with_the_cause(exported, tmp_path, damage, cause):
    damage(folder := shutil.copytree(exported[0] / str(KERAS), tmp_path / "model"))
    assert cause in Server("tensorflow", folder, "--name", "net").refusal()


def test_an_image_serves_the_end_to_end_tests_model(image, tmp_path):
    image.run("python", ROOT / "tests/deployments/export_tensorflow.py", cwd=tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    with Server("tensorflow", tmp_path / "saved", "--name", "net", image=image) as server:
        served = rest(server, 1, instances=expected["input"])["predictions"]
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(30) == 0
    np.testing.assert_allclose(served, expected["output"], atol=1e-5)
