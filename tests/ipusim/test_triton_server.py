"""The triton server, called by tritonclient."""

import gzip
import json
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import torch
import tritonclient.grpc
import tritonclient.http
from model_servers import Server
from models import Function, Regression
from throwaway_image import ROOT
from triton_models import config, export, tensor
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from ipusim import devices

INFER = "/v2/models/net/infer"
# A run starts only when it is full, which makes the tests of batching certain.
WHEN_FULL = "dynamic_batching { max_queue_delay_microseconds: 60000000 }"
TAGGER = (
    "max_batch_size: 4\n"
    + tensor("input", "input_1", [1], "FP16")
    + tensor("input", "input_0", [-1], "INT32")
    + tensor("output", "scores", [2, 3], "FP16")
    + tensor("output", "best", [1], "INT32", "reshape { shape: [] }")
)


def tag(self, ids, scale):
    scores = self.embed(ids) * scale[:, None]
    return scores.half(), scores.flatten(1).argmax(1)


def with_total(self, ids):
    """Each sample's id, and the sum of those in its run, which shows what it was batched with."""
    values = self.embed(ids[:, 0])
    return torch.cat([values, values.sum(0).expand_as(values)], 1)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    torch.manual_seed(0)
    models = {version: Regression() for version in (1, 2, 10)}
    models["tagger"] = Function(tag, embed=torch.nn.Embedding(5, 3))
    numbers = torch.nn.Embedding.from_pretrained(torch.arange(100.0)[:, None])
    ids = torch.zeros(4, 2, dtype=torch.long)
    counted = "max_batch_size: 4" + tensor("\ninput", "input", [1], "INT32") + tensor("output", "output", [2])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPUSIM_STATE_DIR", str(tmp_path_factory.mktemp("devices")))
        for version in (1, 2, 10):
            text = config(more="version_policy { latest { num_versions: 2 } } dynamic_batching { }")
            export(root / "net", text, models[version], torch.ones(3, 4), version=version)
        export(root / "tagger", TAGGER, models["tagger"], ids, torch.ones(4, 1).half())
        export(root / "counted", counted + WHEN_FULL, Function(with_total, embed=numbers), ids[:, :1])
        whole = Function(lambda self, x: x.sum(0))
        export(root / "whole", config(0, (2, 3), (3,)), whole, torch.ones(4, 3), replicas=2)
    (root / ".ipynb_checkpoints").mkdir()
    return root, models


@pytest.fixture(scope="module")
def server(repository):
    with Server("triton", repository[0], ipus=2) as running:
        yield running


@pytest.fixture(scope="module")
def grpc_address(server):
    with server.bridge() as address:
        yield address


class Client:
    def __init__(self, module, address):
        self.module, self.real = module, module.InferenceServerClient(address)
        self.as_json = {"as_json": True} if module is tritonclient.grpc else {}

    def infer(self, model, arrays, outputs=(), **options):
        inputs = [
            self.module.InferInput(name, one.shape, np_to_triton_dtype(one.dtype)).set_data_from_numpy(one)
            for name, one in arrays.items()
        ]
        wanted = [self.module.InferRequestedOutput(name) for name in outputs]
        return self.real.infer(model, inputs, outputs=wanted or None, **options)


@pytest.fixture(params=["http", "grpc"])
def client(request, server, grpc_address):
    over_http = request.param == "http"
    made = Client(tritonclient.http, server.address) if over_http else Client(tritonclient.grpc, grpc_address)
    yield made
    made.real.close()


def rows(count):
    return torch.randn(count, 4).numpy()


def check(served, model, x):
    expected = model(torch.tensor(x)).detach().numpy()
    assert np.shape(served) == expected.shape
    np.testing.assert_allclose(served, expected, atol=1e-5)


def request(**changes):
    return {"inputs": [{"name": "input_0", "datatype": "FP32", "shape": [1, 4], "data": [1] * 4, **changes}]}


def count(server, *ids):
    entry = {"name": "input", "datatype": "INT32", "shape": [len(ids), 1], "data": ids}
    status, answer = server.json("/v2/models/counted/infer", {"inputs": [entry]})
    return answer["outputs"][0]["data"] if status == 200 else (status, answer["error"])


def test_every_batch_up_to_the_limit_gives_pytorchs_outputs(client, repository):
    for size in range(1, 9):
        x = rows(size)
        check(client.infer("net", {"input_0": x}).as_numpy("output_0"), repository[1][10], x)


def test_a_request_chooses_its_version_and_gets_its_id_back(client, repository):
    result = client.infer("net", {"input_0": (x := rows(2))}, model_version="2", request_id="né")
    check(result.as_numpy("output_0"), repository[1][2], x)
    response = result.get_response(**client.as_json)
    assert (response["id"], response["model_name"], response["model_version"]) == ("né", "net", "2")


def test_health_and_metadata(client):
    real, as_json = client.real, client.as_json
    assert real.is_server_live() and real.is_server_ready()
    assert real.get_server_metadata(**as_json)["name"] == "podbay"
    asked = [("net", ""), ("net", "2"), ("net", "1"), ("other", "")]
    assert [real.is_model_ready(*one) for one in asked] == [True, True, False, False]
    index = real.get_model_repository_index(**as_json)
    assert [(one["name"], one["version"]) for one in (index["models"] if as_json else index)] == [
        *[("counted", "1"), ("net", "2"), ("net", "10"), ("tagger", "1"), ("whole", "1")]
    ]
    assert real.get_model_metadata("net", **as_json)["versions"] == ["2", "10"]
    inputs = real.get_model_metadata("tagger", **as_json)["inputs"]
    assert [(one["name"], one["datatype"], list(map(int, one["shape"]))) for one in inputs] == [
        ("input_1", "FP16", [-1, 1]),
        ("input_0", "INT32", [-1, 2]),
    ]
    found = real.get_model_config("net", **as_json)
    assert found.get("config", found)["max_batch_size"] == 8
    assert found.get("config", found)["input"][0]["dims"] == (["4"] if as_json else [4])
    with pytest.raises(InferenceServerException, match=r"not served|only at the start"):
        real.unload_model("net")


def test_several_tensors_are_matched_by_number_or_order_and_reshaped(client, repository):
    ids, scale = np.array([[4, 1], [0, 2], [3, 3]], np.int32), np.array([[1], [-2], [0.5]], np.float16)
    scores, best = repository[1]["tagger"](torch.tensor(ids), torch.tensor(scale))
    result = client.infer("tagger", {"input_0": ids, "input_1": scale})
    np.testing.assert_allclose(result.as_numpy("scores"), scores.detach(), atol=1e-5)
    result = client.infer("tagger", {"input_0": ids, "input_1": scale}, ["best"])
    assert (result.as_numpy("best").tolist(), result.as_numpy("scores")) == (best[:, None].tolist(), None)
    with pytest.raises(InferenceServerException, match="differ in batch size"):
        client.infer("tagger", {"input_0": ids, "input_1": scale[:2]})


def test_a_model_without_batching_takes_its_own_shape_alone(client):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    assert client.infer("whole", {"input_0": x}).as_numpy("output_0").tolist() == [3, 5, 7]
    with pytest.raises(InferenceServerException, match=r"takes \[2, 3\]"):
        client.infer("whole", {"input_0": x[:1]})


def test_the_models_share_the_ipus_of_the_largest(server, monkeypatch):
    monkeypatch.setenv("IPUSIM_STATE_DIR", str(server.state))
    assert [holder.pid for holder in devices.holders().values()] == [server.process.pid] * 2


@pytest.mark.parametrize("algorithm", [None, "gzip", "deflate"])
@pytest.mark.parametrize("binary", [False, True])
def test_json_and_binary_tensors_plain_or_compressed(server, repository, algorithm, binary):
    x, http = rows(5), tritonclient.http
    with http.InferenceServerClient(server.address) as real:
        result = real.infer(
            "net",
            [http.InferInput("input_0", x.shape, "FP32").set_data_from_numpy(x, binary)],
            outputs=[http.InferRequestedOutput("output_0", binary)],
            request_compression_algorithm=algorithm,
            response_compression_algorithm=algorithm,
        )
    assert ("data" in result.get_output("output_0")) != binary
    check(result.as_numpy("output_0"), repository[1][10], x)


def test_nested_json_from_a_file_with_a_byte_order_mark(server, repository):
    x = rows(2)
    _, answer = server.json(INFER, json.dumps(request(shape=[2, 4], data=x.tolist())).encode("utf-8-sig"))
    check(np.reshape(answer["outputs"][0]["data"], answer["outputs"][0]["shape"]), repository[1][10], x)


def test_grpc_takes_typed_contents_and_checks_them(grpc_address, repository):
    def infer(raw=(), **contents):
        entry = {"name": "input_0", "datatype": "FP32", "shape": [1, 4], "contents": contents}
        message = service_pb2.ModelInferRequest(model_name="net", inputs=[entry], raw_input_contents=raw)
        return service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(message)

    x = rows(1)
    with grpc.insecure_channel(grpc_address) as channel:
        served = infer(fp32_contents=x[0]).raw_output_contents[0]
        check(np.frombuffer(served, "float32")[None], repository[1][10], x)
        for call, cause in [
            (lambda: infer(fp32_contents=[1]), "needs 4 values"),
            (lambda: infer(int_contents=[1] * 4), "in fp32_contents"),
            (lambda: infer([bytes(15)]), "needs 16 bytes"),
            (lambda: infer([bytes(16)], fp32_contents=x[0]), "either"),
            (lambda: channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")(b"\xff"), "is not a"),
        ]:
            with pytest.raises(grpc.RpcError, match=cause) as caught:
                call()
            assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT
        with pytest.raises(grpc.RpcError) as caught:
            channel.unary_unary("/other.Service/Method")(b"")
        assert caught.value.code() == grpc.StatusCode.UNIMPLEMENTED


@pytest.mark.parametrize(
    ("model", "arrays", "options", "status", "cause"),
    [
        ("né%", {"input_0": rows(1)}, {}, "404 NOT_FOUND", "unknown model 'né%'"),
        ("net", {"input_0": rows(1)}, {"model_version": "1"}, "404 NOT_FOUND", "served: 2, 10"),
        ("net", {"x": rows(1)}, {}, "400 INVALID_ARGUMENT", r"takes the inputs \['input_0'\]"),
        ("net", {"input_0": rows(1).astype(float)}, {}, "400 INVALID_ARGUMENT", "takes FP32"),
        ("net", {"input_0": rows(1)[0]}, {}, "400 INVALID_ARGUMENT", r"takes \[-1, 4\]"),
        ("net", {"input_0": rows(9)}, {}, "400 INVALID_ARGUMENT", "from 1 to 8"),
        ("net", {"input_0": rows(0)}, {}, "400 INVALID_ARGUMENT", "from 1 to 8"),
        ("net", {"input_0": rows(1)}, {"outputs": ["y"]}, "400 INVALID_ARGUMENT", "no output 'y'"),
    ],
)
def test_a_wrong_request_gets_the_protocols_error(client, model, arrays, options, status, cause):
    with pytest.raises(InferenceServerException, match=cause) as caught:
        client.infer(model, arrays, **options)
    assert caught.value.status().removeprefix("StatusCode.") in status.split()


@pytest.mark.parametrize(
    ("body", "headers", "cause"),
    [
        (b"{", {}, "not valid JSON"),
        (b"[" * 5000, {}, "not valid JSON"),
        ([], {}, "JSON object"),
        ({}, {}, "a list as 'inputs'"),
        ({"inputs": [1]}, {}, "must be an object"),
        ({"inputs": request()["inputs"] * 2}, {}, "takes the inputs"),
        (request(shape=[1.0, 4]), {}, "whole numbers"),
        (request(data=[1, 2, 3]), {}, "needs 4 values"),
        (request(data=[[1, 2, 3], [4]]), {}, "differ in length"),
        (request(data=[1, 2, 3, "4"]), {}, "takes numbers"),
        (request(data=[1, 2, 3, None]), {}, "takes numbers"),
        (request(data=[1, 2, 3, 1e39]), {}, "outside the range"),
        (request(parameters={"binary_data_size": 16}), {}, "0 bytes are left"),
        (request(parameters={"shared_memory_region": "a"}), {}, "shared memory"),
        (
            {**request(), "outputs": [{"name": "output_0", "parameters": {"classification": 2}}]},
            {},
            "classes",
        ),
        (request(), {"Inference-Header-Content-Length": "999"}, "length of its JSON"),
        (b'{"inputs": []}1', {"Inference-Header-Content-Length": "14"}, "1 bytes that no"),
        (request(), {"Content-Encoding": "gzip"}, "not compressed"),
        (gzip.compress(b"{}")[:-4], {"Content-Encoding": "gzip"}, "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_body_is_refused_with_the_cause(server, body, headers, cause):
    status, answer = server.json(INFER, body, headers)
    assert status == 400
    assert cause in answer["error"]


def test_integers_are_neither_rounded_nor_wrapped(server):
    assert count(server, 1.5) == (400, "The input 'input' takes whole numbers, and has 1.5.")
    assert count(server, 2**32 + 1) == (400, "The input 'input' has a value outside the range of int32.")


def test_a_body_may_have_64_mib_before_and_after_decompression(server):
    largest = json.dumps(request()).encode().ljust(64 * 2**20)
    assert server.json(INFER, largest)[0] == 200
    assert server.json(INFER, b"", {"Content-Length": str(len(largest) + 1)})[0] == 413
    assert server.json(INFER, gzip.compress(largest + b" ", 1), {"Content-Encoding": "gzip"})[0] == 413


def test_a_connection_serves_chunked_requests_and_outlasts_errors(server):
    body, answers = json.dumps(request()).encode(), []
    with server.connect() as abandoned:
        abandoned.request("POST", INFER, body[:10], {"Content-Length": len(body)})
    with server.connect() as connection:
        for path in (INFER, "/v2/models/other/infer", "/nothing", "/v2/health/live", INFER):
            connection.request("POST", path, iter([body[:10], body[10:]]))
            response = connection.getresponse()
            answers.append((response.status, "error" in json.load(response), connection.sock))
    sock = answers[0][2]
    assert answers == [(status, status != 200, sock) for status in (200, 404, 404, 405, 200)]


def test_waiting_requests_run_as_one_batch(server):
    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(lambda ids: count(server, *ids), [[1], [2, 4], [8]]))
    assert answers == [[1, 15], [2, 15, 4, 15], [8, 15]]


def test_a_value_that_fails_the_model_fails_no_other_request_of_its_batch(server):
    with ThreadPoolExecutor(2) as pool:
        good, bad = pool.map(lambda ids: count(server, *ids), [[1, 2], [3, 100]])
    assert good[::2] == [1, 2]
    assert bad[0] == 500
    assert "The model failed" in bad[1]


def test_many_callers_each_get_their_own_outputs(grpc_address, repository):
    client, batches = Client(tritonclient.grpc, grpc_address), [rows(1 + at % 8) for at in range(64)]
    with client.real, ThreadPoolExecutor(8) as pool:
        for x, result in zip(batches, pool.map(lambda x: client.infer("net", {"input_0": x}), batches)):
            check(result.as_numpy("output_0"), repository[1][10], x)


def test_sigterm_lets_a_request_finish_and_waits_for_no_idle_connection(repository, tmp_path):
    folder, body = shutil.copytree(repository[0] / "net", tmp_path / "copy"), json.dumps(request()).encode()
    (folder / "config.pbtxt").write_text(config(more='name: "net"'))
    with Server("triton", folder) as server, server.connect() as busy, server.connect() as idle:
        busy.request("POST", INFER, body[:10], {"Content-Length": len(body)})
        idle.request("GET", "/v2/health/ready")
        idle.getresponse().read()
        server.process.send_signal(signal.SIGTERM)
        while server.listens():
            time.sleep(0.02)
        time.sleep(0.3)
        busy.send(body[10:])
        assert json.load(busy.getresponse())["outputs"][0]["shape"] == [1, 4]
        assert server.process.wait(30) == 0


def test_a_server_that_cannot_load_ends_with_one_line(repository):
    refusal = Server("triton", repository[0], ipus=1).refusal()
    assert refusal.startswith("whole version 1 needs 2 IPU(s), and this machine has 1. Choose a larger")


@pytest.mark.full
def test_an_image_serves_the_end_to_end_tests_model(image, tmp_path):
    image.run("python", ROOT / "tests/deployments/export_triton.py", cwd=tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    with Server("triton", tmp_path / "models", image=image) as server:
        _, answer = server.json("/v2/models/tiny/infer", request(shape=[3, 4], data=expected["input"]))
    np.testing.assert_allclose(answer["outputs"][0]["data"], np.ravel(expected["output"]), atol=1e-5)
    assert Server("tensorflow", tmp_path, image=image).refusal().endswith("Use the `tensorflow` image.")
