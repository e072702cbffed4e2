"""The project's own docker-compose.yml, run under a name, ports and folders of a test's own."""

import json
import os
import secrets
import shutil
import subprocess
from contextlib import contextmanager, suppress

import httpx

from deploy.images import CHECKOUT
from tests.agent.control_plane import eventually
from tests.agent.harness import open_folder
from tests.support.installation import Client, free_ports
from tests.support.needs import need
from workspaces import paths
from workspaces.agent.config import HostConfig
from workspaces.agent.images.debian_mirror import own_debian_mirror
from workspaces.agent.images.environments import conda_environment
from workspaces.agent.main import remove_sandboxes
from workspaces.filesystem import remove_tree


def find_compose(generation):
    """The machine's docker-compose 1, or conda-forge's locked build of its successor."""
    if generation == 2:
        need("Docker's client", shutil.which("docker"), "install Docker")
        return [conda_environment(CHECKOUT / "tests/deploy/compose-v2", print) / "bin/docker-compose"]
    said = shutil.which("docker-compose") and subprocess.getoutput("docker-compose version")
    need("docker-compose 1.29", said and "docker-compose version 1." in said, "apt install docker-compose")
    return ["docker-compose"]


def docker(*arguments):
    return subprocess.check_output(["docker", *arguments], text=True)


class Deployment:
    def __init__(self, generation, images):
        self.project, self.root, port = f"podbaytest{secrets.token_hex(4)}", open_folder(), free_ports()
        self.url = f"http://127.0.0.1:{port}"
        self.command = [*find_compose(generation), "--env-file", self.root / "env", "-p", self.project]
        settings = {
            **images,
            "PODBAY_CONSOLE_PORT": port,
            "PODBAY_GATEWAY_PORT": port + 1,
            "PODBAY_GRPC_PORT": port + 3,
            "PODBAY_GRPC_ADDRESS": f"127.0.0.1:{port + 3}",
            "PODBAY_JUMP_HOST_PORT": port + 2,
            "PODBAY_JUMP_HOST": f"127.0.0.1:{port + 2}",
            "PODBAY_CONSOLE_URL": self.url,
            "PODBAY_GATEWAY_URL": f"http://127.0.0.1:{port + 1}",
            "PODBAY_COMPOSE_DIR": self.root / "hosts",
            "PODBAY_BACKUP_DIR": self.root / "backups",
            "PODBAY_CACHE_DIR": paths.cache_dir(),
            "PODBAY_DEBIAN_MIRROR": HostConfig().debian_mirror or own_debian_mirror(),
            "PODBAY_HOST_ADDRESS": json.loads(docker("network", "inspect", "bridge"))[0]["IPAM"]["Config"][
                0
            ].get("Gateway", "172.17.0.1"),
            "PODBAY_HOST_WARM_SANDBOXES": 0,
        }
        (self.root / "env").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))

    def __call__(self, *arguments, check=True):
        variables = {name: value for name, value in os.environ.items() if not name.startswith("PODBAY_")}
        done = subprocess.run(
            [*self.command, *arguments],
            cwd=CHECKOUT,
            env={**variables, "COMPOSE_HTTP_TIMEOUT": "600"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def up(self, *options):
        self("up", "--detach", "--no-build", *options)
        token = self("exec", "-T", "web", "cat", "/var/lib/podbay/admin-token").stdout.strip()
        self.api = Client(self.url, token)
        eventually(lambda: self.host_states() == {"pod16": "ready", "pod4": "ready"}, self.host_states, 1100)

    def host_states(self):
        with suppress(httpx.HTTPError):
            hosts = self.api.http.get("/admin/hosts").raise_for_status().json()["items"]
            return {host["name"]: host["state"] for host in hosts}

    def containers(self, service=None):
        """As `docker inspect` has them. Compose's labels are the same in both generations; names are not."""
        labels = [f"project={self.project}", *([f"service={service}"] if service else [])]
        ids = docker("ps", "-q", *(f"--filter=label=com.docker.compose.{each}" for each in labels)).split()
        return json.loads(docker("inspect", *ids)) if ids else []

    def remove(self):
        print(self("logs", "--no-color", "--tail=30", check=False).stdout)
        self("--profile", "tools", "down", "--volumes", "--remove-orphans", "--timeout", "2")
        for folder in self.root.glob("hosts/pod*"):
            remove_sandboxes(HostConfig(host_dir=folder, runtime="docker"))
        remove_tree(self.root)


@contextmanager
def deployment(generation, images):
    made = Deployment(generation, images)
    try:
        yield made
    finally:
        made.remove()
