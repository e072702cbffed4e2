"""Runs a model server as a deployment does, with a bridge from gRPC like the gateway's."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import unquote

import grpc
from throwaway_image import SOURCE

CODES = {code.value[0]: code for code in grpc.StatusCode}


class Server:
    """With `image`, it runs the simulator that is installed there, and else the checkout's."""

    def __init__(self, *arguments, ipus=1, image=None):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self._scratch = tempfile.TemporaryDirectory()
        self.state, self._log = Path(self._scratch.name, "devices"), Path(self._scratch.name, "log")
        variables = {"PORT": self.port, "IPUSIM_IPUS": ipus, "IPUSIM_STATE_DIR": self.state}
        variables["PYTHONPATH"] = SOURCE / "src"
        python = [image.prefix / "bin/python", "-I"] if image else [sys.executable]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*python, "-u", "-m", "ipusim_serving", *arguments],
                env={**os.environ, **{name: str(value) for name, value in variables.items()}},
                stdout=log,
                stderr=log,
            )

    @property
    def log(self):
        return self._log.read_text()

    def listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def __enter__(self):
        give_up = time.monotonic() + 120
        while not self.listens():
            if self.process.poll() is not None or time.monotonic() > give_up:
                self.process.kill()
                raise AssertionError(self.log)
            time.sleep(0.02)
        return self

    def __exit__(self, *details):
        self.process.kill()
        self.process.wait()
        log = self.log
        self._scratch.cleanup()
        assert "Traceback" not in log, log

    def refusal(self):
        """The last line of a server that could not start."""
        try:
            assert self.process.wait(120) == 1, self.log
            return self.log.splitlines()[-1]
        finally:
            self.__exit__()

    def connect(self):
        return contextlib.closing(http.client.HTTPConnection(self.address, timeout=60))

    def send(self, path, body=None, headers=None):
        with self.connect() as connection:
            connection.request("GET" if body is None else "POST", path, body, headers or {})
            response = connection.getresponse()
            return response, response.read()

    def json(self, path, body=None, headers=None):
        """The status and the JSON of the answer. The request's type is the one that `curl -d` gives."""
        content = body if body is None or isinstance(body, bytes) else json.dumps(body)
        headers = {"Content-Type": "application/x-www-form-urlencoded", **(headers or {})}
        response, answer = self.send(path, content, headers)
        return response.status, json.loads(answer)

    @contextlib.contextmanager
    def bridge(self):
        """Yield an address that gRPC's clients can call."""
        bridge = grpc.server(ThreadPoolExecutor(8), handlers=[_Bridge(self)])
        port = bridge.add_insecure_port("127.0.0.1:0")
        bridge.start()
        try:
            yield f"127.0.0.1:{port}"
        finally:
            bridge.stop(None).wait()


class _Bridge(grpc.GenericRpcHandler):
    def __init__(self, server):
        self._server = server

    def service(self, details):
        def call(message, context):
            response, body = self._server.send(f"/grpc{details.method}", message)
            assert response.status == 200
            if status := int(response.headers["Grpc-Status"]):
                context.abort(CODES[status], unquote(response.headers["Grpc-Message"]))
            return body

        return grpc.unary_unary_rpc_method_handler(call)
