"""A deployment's throughput against the same model called in its process, and how soon one wakes."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tritonclient.grpc
import tritonclient.http

from tests.agent.control_plane import eventually
from tests.benchmarks.machine import in_turn, timed, wait_until_quiet
from tests.benchmarks.podbay_up import podbay_up
from tests.benchmarks.report import Row
from tests.deployments.calling import Served, export, infer

BATCH, BATCHES, CALLERS = 8, 20, 2
PICTURES = np.random.default_rng(0).random((BATCH, 3, 224, 224), np.float32)


def pictures_a_second(served, protocol):
    address = served["grpc_address"] if protocol is tritonclient.grpc else served.url.removeprefix("http://")

    def call_in_turn(_):
        with protocol.InferenceServerClient(address) as client:
            for _ in range(BATCHES // CALLERS):
                tensor = protocol.InferInput("input_0", list(PICTURES.shape), "FP32")
                tensor.set_data_from_numpy(PICTURES)
                answer = client.infer("resnet", [tensor], headers=dict(served.headers))
                assert answer.as_numpy("output_0").shape == (BATCH, 1000)

    with ThreadPoolExecutor(CALLERS) as callers:
        return BATCH * BATCHES / timed(lambda: list(callers.map(call_in_turn, range(CALLERS))))


def measure(runs):
    with podbay_up(pool=0) as podbay:
        api = podbay.api
        workspace = api.create(machine_type="IPUx1")
        jupyter = api.jupyter(workspace)
        rows, expected = export(jupyter, "export_triton.py")
        kernel = jupyter.kernel()
        kernel.run(Path(__file__).with_name("simulator_resnet.py").read_text())
        kernel.run(f"model = export('resnets', {BATCH})")
        resnet = Served(api, workspace, server="triton", path="resnets").until(state="ready")
        sides = {
            "here": lambda: json.loads(kernel.run(f"print(pictures_a_second(model, {BATCH}, {BATCHES}))")),
            "HTTP": lambda: pictures_a_second(resnet, tritonclient.http),
            "gRPC": lambda: pictures_a_second(resnet, tritonclient.grpc),
        }
        rates = {name: [] for name in sides}
        for run in range(runs + 1):
            for name in in_turn(list(sides), run):
                wait_until_quiet()
                rates[name].append(sides[name]())
        api("DELETE", resnet.path)

        tiny, wakes = Served(api, workspace, server="triton", path="models").until(state="ready"), []
        api.stop(workspace)
        for _ in range(runs):
            api("POST", f"{tiny.path}/sleep")
            eventually(lambda: api.ipus_free() == 16, "its IPUs to be free")
            wait_until_quiet()
            began = time.monotonic()
            np.testing.assert_allclose(infer(tiny, tritonclient.http, rows), expected, atol=1e-5)
            wakes.append(time.monotonic() - began)
    return [
        *(
            Row(
                f"ResNet-18 over {name}, against in-process",
                "pictures/s",
                rates[name][1:],
                rates["here"][1:],
                at_least=0.7,
            )
            for name in ("HTTP", "gRPC")
        ),
        Row("A request to a small model that sleeps → its answer", "s", wakes, limit=5),
    ]
