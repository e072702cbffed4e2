"""Servers that tests start for sandboxes to talk to: Git over HTTP with LFS, and a package index."""

import base64
import hashlib
import io
import json
import os
import subprocess
import threading
import zipfile
from http.server import ThreadingHTTPServer

from tests.support.handler import QuietHandler

GIT_VARIABLES = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}


def git(folder, *arguments, **variables):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    command = ["git", *identity, "-C", folder, *arguments]
    return subprocess.run(
        command, env=GIT_VARIABLES | variables, check=True, capture_output=True, text=True, errors="replace"
    ).stdout.strip()


def commit(folder, files, *, branch="trunk"):
    if not (folder / ".git").exists():
        folder.mkdir(parents=True, exist_ok=True)
        git(folder, "init", f"--initial-branch={branch}")
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    git(folder, "add", "-A")
    git(folder, "commit", "-m", "Change")
    return git(folder, "rev-parse", "HEAD")


def wheel(name, *, requires=()):
    """A package whose module has `NAME`, and whose command of the same name prints it."""
    info = f"{name}-1.0.dist-info"
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    files = {
        f"{name}.py": f"NAME = {name!r}\ndef main(): print(NAME)\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return content.getvalue()


class Services:
    """Repositories are the folders below `root`. Clearing `flowing` stalls clones and downloads midway."""

    def __init__(self, root, address="127.0.0.1"):
        self.root = root
        self.packages = {}
        self.large_files = {}
        self.password = "a-token-for-git"  # with the user `me`, it opens what is below /private
        self.requests = []
        self.flowing, self.stalled = threading.Event(), threading.Event()
        self.flowing.set()
        self._server = ThreadingHTTPServer((address, 0), Handler)
        self._server.services = self
        self._server.handle_error = lambda *args: None  # clients that a test killed
        self.url = f"http://{address}:{self._server.server_port}"
        self.index = {"PIP_INDEX_URL": f"{self.url}/simple", "PIP_TRUSTED_HOST": address}
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def publish(self, *names):
        self.packages |= {name: wheel(name) for name in names}

    def large_file(self, content, *, served=True):
        """The pointer that Git LFS commits in its place."""
        digest = hashlib.sha256(content).hexdigest()
        self.large_files |= {digest: content} if served else {}
        return f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {len(content)}\n"

    def close(self):
        self.flowing.set()
        self._server.shutdown()
        self._server.server_close()


class Handler(QuietHandler):
    def do_GET(self):
        services = self.server.services
        services.requests.append(self.path)
        name = self.path.strip("/").split("/")[-1].split("-")[0]
        if self.turned_away():
            return
        if self.path.startswith("/lfs/"):
            self.answer(200, services.large_files[name])
        elif not self.path.startswith("/simple/"):
            self.serve_git(b"")
        elif name not in services.packages:
            self.answer(404)
        elif self.path.endswith(".whl"):
            self.wait_to_flow()
            self.answer(200, services.packages[name])
        else:
            link = f'<a href="{name}-1.0-py3-none-any.whl">{name}</a>'
            self.answer(200, link.encode(), {"Content-Type": "text/html"})

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.turned_away():
            return
        if self.path.endswith("/objects/batch"):
            self.list_large_files(json.loads(body)["objects"])
            return
        if b"want " in body:
            self.wait_to_flow()
        self.serve_git(body)

    def turned_away(self):
        signed_in = "Basic " + base64.b64encode(f"me:{self.server.services.password}".encode()).decode()
        if refused := self.path.startswith("/private") and self.headers["Authorization"] != signed_in:
            self.answer(401, headers={"WWW-Authenticate": 'Basic realm="test"'})
        return refused

    def list_large_files(self, wanted):
        services = self.server.services
        for each in wanted:
            if each["oid"] in services.large_files:
                each["actions"] = {"download": {"href": f"{services.url}/lfs/{each['oid']}"}}
            else:
                each["error"] = {"code": 404, "message": "Not here"}
        self.answer(
            200, json.dumps({"objects": wanted}).encode(), {"Content-Type": "application/vnd.git-lfs+json"}
        )

    def wait_to_flow(self):
        if not self.server.services.flowing.is_set():
            self.server.services.stalled.set()
            self.server.services.flowing.wait()

    def serve_git(self, body):
        path, _, query = self.path.partition("?")
        variables = {
            **GIT_VARIABLES,
            "GIT_PROJECT_ROOT": str(self.server.services.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "REMOTE_USER": "me",  # which lets a push in
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        reply = subprocess.run(["git", "http-backend"], input=body, env=variables, capture_output=True).stdout
        head, _, content = reply.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.answer(int(headers.pop("Status", "200")[:3]), content, headers)
