"""Stand-ins for engines that cannot be had here: the real one, behind a relay that changes requests."""

import json
import socketserver
import threading
from contextlib import contextmanager

import docker

from tests.support.handler import QuietHandler
from workspaces.agent.runtimes.docker.engine import Engine


class Refused(Exception):
    pass


class Ordinary:
    def info(self, facts):
        pass

    def container(self, request):
        pass

    def network(self, request):
        pass


class Snap(Ordinary):
    """Its AppArmor profile forbids what no-new-privileges needs, so the first program cannot start."""

    def info(self, facts):
        facts["DockerRootDir"] = "/var/snap/docker/common/var-lib-docker"

    def container(self, request):
        if "no-new-privileges" in request["HostConfig"]["SecurityOpt"]:
            request["Entrypoint"] = ["sh", "-c", "echo exec /bin/sh: operation not permitted; exit 255"]


class SquashedHome(Ordinary):
    """The engine is root, which an NFS server takes for nobody."""

    def container(self, request):
        for mount in request["HostConfig"].get("Mounts") or []:
            raise Refused(f'invalid mount config for type "bind": stat {mount["Source"]}: permission denied')


class SELinux(Ordinary):
    """A confined container gets nothing from a mount that was not labelled."""

    def info(self, facts):
        facts["SecurityOptions"].append("name=selinux")

    def container(self, request):
        options = request["HostConfig"]
        if "label=disable" not in options["SecurityOpt"]:
            options["Mounts"] = []
            options["Binds"] = [bind for bind in options.get("Binds") or [] if bind.endswith(",z")]


class Podman(Ordinary):
    def network(self, request):
        del request["Options"]["com.docker.network.bridge.enable_icc"]


class NoMemoryController(Ordinary):
    def container(self, request):
        request["HostConfig"] |= {"Memory": 0, "MemorySwap": 0}


class Relay(QuietHandler):
    def relay(self):
        kind, route = self.server.kind, self.path.partition("?")[0]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        edits = {"/containers/create": kind.container, "/networks/create": kind.network}
        try:
            for edit in (edit for suffix, edit in edits.items() if route.endswith(suffix)):
                edit(request := json.loads(body))
                body = json.dumps(request)
        except Refused as refusal:
            return self.answer(400, json.dumps({"message": str(refusal)}).encode())
        with docker.APIClient(self.server.real, version="1.41") as real:
            headers = {"Content-Type": "application/json"}
            answer = real.request(self.command, real.base_url + self.path, data=body, headers=headers)
        if route.endswith("/info"):
            kind.info(facts := answer.json())
            return self.answer(200, json.dumps(facts).encode())
        return self.answer(answer.status_code, answer.content)

    do_GET = do_POST = do_DELETE = relay


@contextmanager
def standing_in(kind, socket):
    """Gives the value for DOCKER_HOST."""
    with socketserver.ThreadingUnixStreamServer(str(socket), Relay) as server:
        server.kind, server.real, server.daemon_threads = kind(), Engine().address, True
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"unix://{socket}"
        server.shutdown()
