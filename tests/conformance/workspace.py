"""A Podbay workspace, driven through the public API and a Jupyter kernel."""

from __future__ import annotations

import base64
import contextlib
import json
import time
import uuid
from collections.abc import Iterator

import httpx
import websocket

START_SECONDS = 1800
COMMAND_SECONDS = 1800

RUN_IN_KERNEL = """\
import json, subprocess
done = subprocess.run({command!r}, shell=True, stdout=subprocess.PIPE,
                      stderr=subprocess.STDOUT, timeout={limit})
print(json.dumps([done.returncode, done.stdout.decode(errors="replace")[-200_000:]]))
"""


class WorkspaceError(Exception):
    pass


def _answer(response: httpx.Response) -> dict:
    if response.is_error:
        raise WorkspaceError(f"{response.request.url} answered {response.status_code}: {response.text[:500]}")
    return response.json()


class Workspace:
    def __init__(self, client: httpx.Client, url: str) -> None:
        self._client = client
        self._url = url
        self._kernel = _answer(client.post(f"{url}api/kernels", json={}))["id"]

    def upload(self, name: str, content: bytes) -> None:
        model = {"type": "file", "format": "base64", "content": base64.b64encode(content).decode()}
        _answer(self._client.put(f"{self._url}api/contents/{name}", json=model))

    def shell(self, command: str) -> tuple[int, str]:
        """A command's exit status and output."""
        request = uuid.uuid4().hex
        message = {
            "header": {
                "msg_id": request,
                "msg_type": "execute_request",
                "session": request,
                "version": "5.3",
            },
            "parent_header": {},
            "metadata": {},
            "content": {
                "code": RUN_IN_KERNEL.format(command=command, limit=COMMAND_SECONDS),
                "silent": False,
            },
            "channel": "shell",
        }
        address = f"{self._url.replace('http', 'ws', 1)}api/kernels/{self._kernel}/channels"
        header = {"Authorization": self._client.headers["Authorization"]}
        printed = ""
        with contextlib.closing(
            websocket.create_connection(address, COMMAND_SECONDS, header=header)
        ) as socket:
            socket.send(json.dumps(message))
            while text := socket.recv():
                reply = json.loads(text)
                content = reply["content"]
                if content.get("execution_state") in ("restarting", "dead"):
                    break
                if reply["parent_header"].get("msg_id") != request:
                    continue
                if reply["msg_type"] == "error":
                    raise WorkspaceError(f"{content['ename']}: {content['evalue']}")
                printed += content["text"] if content.get("name") == "stdout" else ""
                if content.get("execution_state") == "idle":
                    status, output = json.loads(printed)
                    return status, output
        raise WorkspaceError(f"The kernel ended while it ran {command}")


@contextlib.contextmanager
def new_workspace(server: str, token: str, name: str, image: str, ipus: int) -> Iterator[Workspace]:
    api = f"{server.rstrip('/')}/api/v1"
    with httpx.Client(headers={"Authorization": f"Bearer {token}"}, timeout=120) as client:
        recipe = {"name": name, "image": image, "machine_type": f"IPUx{ipus}"}
        made = _answer(client.post(f"{api}/workspaces", json=recipe))
        try:
            session, give_up = made["session"], time.monotonic() + START_SECONDS
            while session["state"] != "running":
                if session["state"] not in ("queued", "starting") or time.monotonic() > give_up:
                    raise WorkspaceError(f"The workspace is {session['state']}: {session['message']}")
                time.sleep(0.5)
                session = _answer(client.get(f"{api}/sessions/{session['id']}"))
            yield Workspace(client, session["url"])
        finally:
            client.delete(f"{api}/workspaces/{made['id']}")
            client.delete(f"{api}/trash/{made['id']}")
