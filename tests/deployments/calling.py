"""Real deployments, as their callers see them."""

import json
import subprocess
import threading
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import InferenceServerException

from tests.agent.control_plane import eventually
from workspaces.agent.config import HostConfig
from workspaces.agent.main import image_python

HERE = Path(__file__).parent


class Served:
    def __init__(self, api, workspace, **fields):
        made = api("POST", "/deployments", {"name": "tiny", "workspace": workspace["id"], **fields})
        self.api, self.workspace, self.key, self.url = api, workspace, made["key"], made["url"]
        self.path, self.headers = f"/deployments/{made['id']}", {"authorization": f"Bearer {self.key}"}
        self.http = httpx.Client(base_url=self.url, headers=self.headers, timeout=60, trust_env=False)

    def __getitem__(self, field):
        return self.api("GET", self.path)[field]

    @property
    def log(self):
        return self.api("GET", f"{self.path}/logs")

    def until(self, **wanted):
        def has_arrived():
            found = self.api("GET", self.path)
            assert found["state"] != "failed" or wanted.get("state") == "failed", found["message"] + self.log
            return all(found[field] == value for field, value in wanted.items())

        eventually(has_arrived, lambda: f"{wanted}: {self.api('GET', self.path)} {self.log}", seconds=240)
        return self

    def update(self, **fields):
        self.api("PATCH", self.path, {"workspace": self.workspace["id"], **fields})
        return self.until(next_version=None)


def export(jupyter, script, seed=0):
    """Run one of the export scripts in a workspace, and give the framework's own input and output."""
    jupyter.write(script, (HERE / script).read_text())
    assert jupyter.run(f"!python {script} {seed} >log 2>&1 && echo done || cat log") == "done"
    expected = json.loads(jupyter.read("expected.json"))
    return np.array(expected["input"], np.float32), np.array(expected["output"], np.float32)


def infer(served, protocol, rows, *, model="tiny", headers=None):
    """Call with NVIDIA's client, where `protocol` is its module for HTTP or for gRPC."""
    address = served["grpc_address"] if protocol is tritonclient.grpc else served.url.removeprefix("http://")
    tensor = protocol.InferInput("input_0", list(rows.shape), "FP32")
    tensor.set_data_from_numpy(rows)
    with protocol.InferenceServerClient(address) as client:
        return client.infer(
            model, [tensor], headers=dict(served.headers) if headers is None else headers
        ).as_numpy("output_0")


def check_triton(api):
    """Serve PyTorch's model, call it both ways, and then update it while it is being called."""
    workspace = api.create(machine_type="IPUx1")
    jupyter = api.jupyter(workspace)
    rows, first = export(jupyter, "export_triton.py")
    served = Served(api, workspace, server="triton", path="models").until(state="ready")
    _, second = export(jupyter, "export_triton.py", seed=1)
    for protocol in (tritonclient.http, tritonclient.grpc):
        np.testing.assert_allclose(infer(served, protocol, rows), first, atol=1e-5)
        for wrong, words in [
            ({"rows": rows[:, :3]}, "shape"),
            ({"rows": rows, "model": "other"}, "other"),
            ({"rows": rows, "headers": {}}, "key"),
        ]:
            with pytest.raises(InferenceServerException, match=words):
                infer(served, protocol, **wrong)

    def which_model(protocol):
        answer = infer(served, protocol, rows)
        return next(
            name
            for name, each in (("first", first), ("second", second))
            if np.allclose(answer, each, atol=1e-5)
        )

    with steady_load(
        lambda: which_model(tritonclient.http), lambda: which_model(tritonclient.grpc)
    ) as answers:
        served.update()
        eventually(lambda: api.ipus_free() == 14, "the first version to stop")
    assert set(answers) == {"first", "second"}, answers
    return served


@contextmanager
def steady_load(*calls):
    """Repeat each call in a thread while the block runs, and count what they give or raise."""
    answers, done = Counter(), threading.Event()

    def keep_calling(call):
        while not done.wait(0.01):
            try:
                answers[call()] += 1
            except Exception as error:
                answers[repr(error)] += 1

    threads = [threading.Thread(target=keep_calling, args=[call]) for call in calls]
    for thread in threads:
        thread.start()
    try:
        yield answers
    finally:
        done.set()
        for thread in threads:
            thread.join()


def check_tensorflow(api):
    """Serve TensorFlow's model, and call it over REST, and with Google's client on the image's Python."""
    workspace = api.create(machine_type="IPUx1", image="tensorflow")
    rows, expected = export(api.jupyter(workspace), "export_tensorflow.py")
    served = Served(api, workspace, server="tensorflow", path="saved").until(state="ready")
    answer = served.http.post("v1/models/tiny:predict", json={"instances": rows.tolist()})
    np.testing.assert_allclose(answer.json()["predictions"], expected, atol=1e-5)
    wrong = served.http.post("v1/models/tiny:predict", json={"instances": [[1, 2]]})
    assert wrong.status_code == 400 and "shape" in wrong.json()["error"]

    call = json.dumps({"address": served["grpc_address"], "key": served.key, "rows": rows.tolist()})
    command = [image_python(HostConfig(), "tensorflow"), HERE / "call_tensorflow.py"]
    printed = subprocess.run(command, input=call, stdout=subprocess.PIPE, text=True, check=True).stdout
    np.testing.assert_allclose(json.loads(printed), expected, atol=1e-5)
