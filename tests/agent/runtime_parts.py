"""The four parts of a runtime with no agent around them, for the contract test of each part."""

import os
import time
from contextlib import contextmanager
from functools import cached_property
from unittest import mock
from uuid import uuid4

import pytest

from tests.agent.control_plane import eventually
from tests.agent.harness import BUBBLEWRAP, PLAIN, open_folder, require
from tests.support.installation import free_ports
from workspaces.agent.config import ClusterConfig, HostConfig
from workspaces.agent.host_folder import HostFolder, HostIdentity
from workspaces.agent.runtimes.base import Sandbox
from workspaces.agent.runtimes.docker.engine import Engine
from workspaces.agent.runtimes.selection import docker_parts, kubernetes_parts, process_parts
from workspaces.agent.sessions.sandboxes import new_sandbox_id
from workspaces.agent.sessions.variables import server_variables
from workspaces.agent.volumes.base import VolumeId
from workspaces.filesystem import remove_tree
from workspaces.protocol import Home
from workspaces.protocol.sandbox import SandboxSpec

KUBERNETES = pytest.param("kubernetes", marks=[pytest.mark.cluster, pytest.mark.full])
IMPLEMENTATIONS = ["docker", KUBERNETES, BUBBLEWRAP, PLAIN]
HOME = Home(user=1, common_goes_to=1)
PRELUDE = "import json, os, signal, sys, time; from podbay_toolkit import control\n"


def new_volume(project=None):
    return VolumeId(uuid4(), project or uuid4())


def _settings_for(cluster):
    """Those of an agent that runs on this machine, beside the release that the cluster has."""
    images = cluster.values["images"]
    kubernetes = ClusterConfig(
        release=f"test{uuid4().hex[:8]}",
        namespace="podbay",
        service_image=images["service"],
        images=images["sandboxes"],
        link_port=free_ports(),
    )
    return {"kubernetes": kubernetes, "host_address": cluster.machine_address}


class Parts:
    def __init__(self, mode, root, cluster):
        self.mode, self.cluster, self.runtime = mode, cluster, None
        settings = _settings_for(cluster) if cluster else {"sandbox_user_namespaces": mode != PLAIN}
        self.config = HostConfig(host_dir=root / "host", **settings)
        self.identity = HostIdentity(installation=f"test-{uuid4().hex[:12]}", host="pod")
        HostFolder(self.config.host_dir).create()
        self.reconnect()
        self.volumes.pool_name()

    def reconnect(self):
        """Forget all that is only in memory, as when the agent is restarted."""
        if self.cluster:
            if self.runtime:
                self.runtime.tear_down(self.identity)  # which frees its port, as its end would
            with mock.patch.dict(os.environ, KUBECONFIG=str(self.cluster.admin_kubeconfig)):
                parts = kubernetes_parts(self.config)
            parts.channel.invitation("any")  # which has it listen again
        elif self.mode == "docker":
            parts = docker_parts(self.config, Engine())
        else:
            parts = process_parts(self.config, print)
        self.runtime, self.images = parts.runtime, parts.images
        self.volumes, self.channel = parts.volumes, parts.channel

    @cached_property
    def image(self):
        return self.images.build("pytorch", print)

    def session_volumes(self, volume, *, home=HOME, has_outputs=False):
        volumes = self.volumes.locate(volume, home, has_outputs=has_outputs)
        self.volumes.prepare(volumes, home, can_mount=self.runtime.traits.can_mount)
        return volumes

    def sandbox(self, *, id=None, volumes=None):
        toolkit = self.images.toolkit(print)
        return Sandbox(id or new_sandbox_id(), self.identity, self.image, toolkit, 1, 2**29, volumes)

    def create(self, sandbox, code, *, tls=False, **changes):
        """Open the channel of a sandbox whose command is the Python `code`."""
        paths, traits = self.runtime.paths(sandbox), self.runtime.traits
        spec = SandboxSpec(
            id=sandbox.id,
            token="a-token",
            command=[str(paths.toolkit / "bin/python"), "-I", "-c", PRELUDE + code],
            setup_command=None,
            image_python=sandbox.image.python,
            custom_site_packages=None,
            image_variables={},
            listen_address=traits.listen_address,
            listen_port=traits.listen_port,
            has_cgroup=traits.has_cgroup,
            paths=paths,
        )
        self.channel.create(spec.model_copy(update=changes), deadline=time.time() + 300, tls=tls)

    def start(self, sandbox):
        self.runtime.start(sandbox, server_variables(sandbox.id, self.runtime.paths(sandbox)))

    def launch(self, code, *, volumes=None, **options):
        self.create(sandbox := self.sandbox(volumes=volumes), code, **options)
        self.start(sandbox)
        return sandbox

    def run(self, code, *, volumes=None):
        """Run `code` to its end, and return what it has logged."""
        sandbox = self.launch(code, volumes=volumes)
        output = self.wait_for_exit(sandbox).output
        assert self.channel.read_exit(sandbox.id).code == 0, output
        logged = self.log(sandbox)
        self.runtime.stop(sandbox.id, 0)
        return logged

    def log(self, sandbox):
        return self.channel.read_log(sandbox.id, 0).decode()

    def wait_for_log(self, sandbox, text):
        eventually(lambda: text in self.log(sandbox), lambda: f"{text!r}: {self.runtime.observe(sandbox.id)}")

    def wait_for_exit(self, sandbox):
        eventually(lambda: not self.runtime.observe(sandbox.id).is_running, "the sandbox to exit")
        return self.runtime.observe(sandbox.id)

    def close(self):
        for sandbox_id in self.runtime.sandbox_ids(self.identity) | self.channel.sandbox_ids():
            self.runtime.stop(sandbox_id, 0)
        self.runtime.tear_down(self.identity)
        if self.cluster:
            ours = f"--selector=podbay/release={self.config.kubernetes.release}"
            self.cluster.kubectl("delete", "namespaces", ours, "--wait=false")


@contextmanager
def open_parts(mode, cluster=None):
    require(mode)
    root = open_folder()
    parts = Parts(mode, root, cluster)
    try:
        # As an agent does. Without it, another would take this one's Docker network for abandoned.
        with HostFolder(parts.config.host_dir).locked():
            yield parts
    finally:
        parts.close()
        remove_tree(root)
