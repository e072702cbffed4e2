"""A running JupyterHub, behind the same verbs as `tests.benchmarks.podbay_up`."""

import json
import os
import secrets
import subprocess
from contextlib import ExitStack, contextmanager
from itertools import count

import docker
import httpx
import psutil

from tests.agent.control_plane import eventually
from tests.agent.harness import open_folder
from tests.benchmarks.machine import running, wait_until_quiet
from tests.benchmarks.peer import install
from tests.lab.visit import NOTEBOOK, notebook_with
from tests.support.installation import SessionJupyter, free_ports
from workspaces.agent.config import HostConfig
from workspaces.agent.runtimes.docker.engine import Engine
from workspaces.agent.runtimes.docker.images import DockerImageStore
from workspaces.filesystem import remove_tree

UID = 61000


def settings(name, root, port, bridge_address, image, token):
    """As DockerSpawner's docs advise: a network of its own, containers removed, a folder per user."""
    programs = install.hub_programs()
    return {
        "JupyterHub": {
            "bind_url": f"http://127.0.0.1:{port}",
            "hub_bind_url": f"http://{bridge_address}:{port + 1}",
            "authenticator_class": "dummy",
            "spawner_class": "docker",
            "log_level": "WARN",
            "services": [{"name": "benchmark", "api_token": token}],
            "load_roles": [
                {
                    "name": "benchmark",
                    "services": ["benchmark"],
                    "scopes": ["admin:users", "admin:servers", "access:servers"],
                }
            ],
        },
        "Authenticator": {"allow_all": True},
        "ConfigurableHTTPProxy": {"api_url": f"http://127.0.0.1:{free_ports()}"},
        "DockerSpawner": {
            "image": image.reference,
            "pull_policy": "never",
            "prefix": name,
            "network_name": name,
            "use_internal_ip": True,
            "remove": True,
            "cmd": [str(programs / "jupyterhub-singleuser")],
            "default_url": "/lab",
            "notebook_dir": "/home/user",
            "volumes": {f"{root}/homes/{{username}}": "/home/user"},
            "read_only_volumes": {
                str(programs.parent): str(programs.parent),
                str(image.folder): str(image.prefix),
            },
            "environment": {
                "HOME": "/home/user",
                "USER": "user",
                "JUPYTER_RUNTIME_DIR": "/tmp/jupyter",
                "PATH": f"{image.prefix}/bin:{os.defpath}",
            },
            "extra_create_kwargs": {"user": f"{UID}:{UID}"},
            "cpu_limit": 2,  # an IPUx1's
            "mem_limit": "8G",
            "http_timeout": 120,
            # Podbay's toolkit does not look for news or updates either.
            "args": ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"],
        },
    }


class Hub:
    def __init__(self, root, url, token, process):
        self.root, self.url, self.token, self.process = root, url, token, process
        headers = {"Authorization": f"Bearer {token}"}
        self.http = httpx.Client(base_url=f"{url}/hub/api", headers=headers, timeout=180, trust_env=False)
        self.numbers = count()

    def prepare(self):
        """A user whose folder already has the files, since the peer does not clone."""
        user = f"user{next(self.numbers)}"
        self.http.post(f"/users/{user}").raise_for_status()
        (home := self.root / "homes" / user).mkdir(parents=True)
        (home / NOTEBOOK).write_text(notebook_with("1 + 1"))
        for path in (home, home / NOTEBOOK):
            os.chown(path, UID, UID)
        return user

    def start(self, user):
        if self.http.post(f"/users/{user}/server").raise_for_status().status_code == 202:
            with self.http.stream("GET", f"/users/{user}/server/progress") as events:
                assert any('"ready": true' in line for line in events.iter_lines()), "the server failed"
        return SessionJupyter(f"{self.url}/user/{user}/", self.token)

    def stop(self, user):
        if self.http.delete(f"/users/{user}/server").raise_for_status().status_code == 202:
            eventually(lambda: not self.http.get(f"/users/{user}").json()["pending"], "a stop")

    def settle(self):
        wait_until_quiet()

    def sign_in(self, page, user):
        page.goto(f"{self.url}/hub/login?next=/hub/home")
        page.get_by_label("Username").fill(user)
        page.get_by_label("Password").fill("any")
        page.keyboard.press("Enter")
        page.wait_for_url("**/hub/home")

    def start_button(self, page, user):
        page.goto(f"{self.url}/hub/home")
        return page.locator("#start")

    def processes(self):
        hub = psutil.Process(self.process.pid)
        return [hub, *hub.children(recursive=True)]


@contextmanager
def running_hub():
    name, token, port = f"podbay-peer-{secrets.token_hex(4)}", secrets.token_hex(16), free_ports()
    engine = docker.APIClient(version="auto")
    image = DockerImageStore(HostConfig(), Engine()).build("pytorch", install.log)
    path = os.pathsep.join(map(str, [install.hub_programs(), install.proxy_programs(), os.defpath]))
    with ExitStack() as stack:
        stack.callback(remove_tree, root := open_folder())
        network = engine.create_network(name)["Id"]
        stack.callback(_remove_network, engine, network)
        bridge_address = engine.inspect_network(network)["IPAM"]["Config"][0]["Gateway"]
        (root / "config.json").write_text(
            json.dumps(settings(name, root, port, bridge_address, image, token))
        )
        log = stack.enter_context((root / "hub.log").open("w"))
        options = {"cwd": root, "env": {"PATH": path}, "stdout": log, "stderr": subprocess.STDOUT}
        process = stack.enter_context(running(["jupyterhub", "-f", "config.json"], **options))
        hub = Hub(root, f"http://127.0.0.1:{port}", token, process)
        try:
            eventually(lambda: _answers(hub), "JupyterHub", seconds=120)
            yield hub
        except Exception:
            install.log((root / "hub.log").read_text()[-4000:])
            raise


def _answers(hub):
    assert hub.process.poll() is None, "JupyterHub exited"
    try:
        return hub.http.get("/users").is_success
    except httpx.TransportError:
        return False


def _remove_network(engine, network):
    for container in engine.containers(all=True, filters={"network": network}):
        engine.remove_container(container["Id"], force=True)
    engine.remove_network(network)
