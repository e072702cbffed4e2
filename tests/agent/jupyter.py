"""A client of a sandbox's Jupyter server, as the gateway would reach it."""

import json
import re
import ssl
from contextlib import closing
from uuid import uuid4

import httpx
import websocket


def receive(socket, pings=4):
    """The next message. The server's pings, every 30 seconds, would keep a plain `recv` from timing out."""
    for _ in range(pings):
        kind, data = socket.recv_data(control_frame=True)
        if kind != websocket.ABNF.OPCODE_PING:
            return json.loads(data)
    raise TimeoutError("the socket has fallen silent")


class Jupyter:
    tls = None

    def __init__(self, endpoint):
        if endpoint.certificate:
            self.tls = ssl.create_default_context(cadata=endpoint.certificate)
            self.tls.check_hostname = False
        self.url = (
            f"{'https' if self.tls else 'http'}://{endpoint.address}:{endpoint.port}/s/{endpoint.sandbox}/"
        )
        self.headers = {"Authorization": f"token {endpoint.token}"}
        self.http = httpx.Client(
            base_url=self.url, headers=self.headers, timeout=60, trust_env=False, verify=self.tls or False
        )

    def socket(self, path):
        address = self.url.replace("http", "ws", 1) + path
        return websocket.create_connection(
            address, header=self.headers, timeout=90, http_no_proxy=["*"], sslopt={"context": self.tls}
        )

    def kernel(self, notebook=None):
        return Kernel(self, notebook)

    def terminal(self):
        return Terminal(self)

    def run(self, code):
        """What a fresh kernel prints for `code`."""
        with closing(self.kernel()) as kernel:
            return kernel.run(code)

    def read(self, path):
        return self.http.get(f"api/contents/{path}").raise_for_status().json()["content"]

    def write(self, path, text):
        model = {"type": "file", "format": "text", "content": text}
        self.http.put(f"api/contents/{path}", json=model).raise_for_status()

    def save_notebook(self, path):
        """Save one with an output that only a trusted notebook may show, and say if it reads back trusted."""
        output = {"output_type": "display_data", "data": {"text/html": "<b>1</b>"}, "metadata": {}}
        cell = {"cell_type": "code", "source": "", "execution_count": 1, "outputs": [output]}
        cells = [cell | {"metadata": {"trusted": True}}]
        content = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
        self.http.put(
            f"api/contents/{path}", json={"type": "notebook", "content": content}
        ).raise_for_status()
        return self.trusts(path)

    def trusts(self, path):
        return self.read(path)["cells"][0]["metadata"]["trusted"]

    def status(self):
        return self.http.get("podbay/status").raise_for_status().json()


class Kernel:
    def __init__(self, jupyter, notebook):
        self.jupyter = jupyter
        if notebook:
            model = {"path": notebook, "name": notebook, "type": "notebook", "kernel": {}}
            self.id = jupyter.http.post("api/sessions", json=model).raise_for_status().json()["kernel"]["id"]
        else:
            self.id = jupyter.http.post("api/kernels", json={}).raise_for_status().json()["id"]
        self.connect()

    def connect(self):
        """Jupyter closes a socket that nobody reads, since its pings go unanswered."""
        self.socket = self.jupyter.socket(f"api/kernels/{self.id}/channels")

    def send(self, code, **metadata):
        header = {"msg_id": uuid4().hex, "msg_type": "execute_request", "session": "test", "version": "5.3"}
        content = {"code": code, "silent": False}
        message = {
            "header": header,
            "parent_header": {},
            "metadata": metadata,
            "content": content,
            "channel": "shell",
        }
        self.socket.send(json.dumps(message))
        return header["msg_id"]

    def run(self, code):
        request, printed = self.send(code), ""
        while True:
            message = receive(self.socket)
            content = message["content"]
            if content.get("execution_state") == "restarting":
                raise KernelDied
            if message["parent_header"].get("msg_id") != request:
                continue
            assert message["msg_type"] != "error", "\n".join(content["traceback"])
            printed += content["text"] if content.get("name") == "stdout" else ""
            if content.get("execution_state") == "idle":
                return printed.replace("\r\n", "\n").strip()

    def close(self):
        self.socket.close()
        self.jupyter.http.delete(f"api/kernels/{self.id}")


class KernelDied(Exception):
    pass


class Terminal:
    def __init__(self, jupyter):
        name = jupyter.http.post("api/terminals").raise_for_status().json()["name"]
        self.socket = jupyter.socket(f"terminals/websocket/{name}")

    def type(self, text):
        self.socket.send(json.dumps(["stdin", text]))

    def run(self, command, pings=4):
        self.type(f"echo BEG''IN; {command}; echo EN''D\n")
        screen = ""
        while not (found := re.search(r"BEGIN\r\n(.*)END\r\n", screen, re.DOTALL)):
            kind, text, *_ = receive(self.socket, pings)
            screen += text if kind == "stdout" else ""
        return found[1].replace("\r\n", "\n").strip()
