"""The cluster that `scripts/cluster up` starts, as its researcher and its administrator see it."""

import json
import os
import secrets
import subprocess
from contextlib import contextmanager
from functools import cached_property

import httpx

from deploy.cluster import release
from deploy.cluster.nodes import NAMESPACE, NODES, Cluster, docker
from deploy.images import CHECKOUT
from tests.agent.control_plane import eventually
from tests.agent.harness import require
from tests.support.installation import Client, free_ports


class LocalCluster(Cluster):
    def script(self, *arguments, **options):
        command = [CHECKOUT / "scripts/cluster", *arguments]
        variables = {**os.environ, "PODBAY_TEST_CLUSTER": self.name}
        return subprocess.run(command, env=variables, capture_output=True, text=True, **options)

    def attempt(self, *arguments, given="", **options):
        """kubectl, as the researcher."""
        command = self.kubectl_command(self.researcher_kubeconfig, *map(str, arguments))
        text = given.decode() if isinstance(given, bytes) else given
        return subprocess.run(command, input=text, capture_output=True, text=True, timeout=300, **options)

    def run(self, *arguments, **options):
        done = self.attempt(*arguments, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def refusal(self, *arguments, **options):
        done = self.attempt(*arguments, **options)
        assert done.returncode != 0, done.stdout
        return done.stderr

    def get(self, *arguments):
        """As the administrator."""
        return json.loads(self.kubectl("get", *arguments, "--output=json"))

    def create(self, content):
        """Create an IPUJob, and return its name."""
        return self.run("create", "-f", "-", "-o", "jsonpath={.metadata.name}", given=content)

    def status(self, job):
        return json.loads(self.run("get", "ipujob", job, "-o", "json"))["status"]

    def job_in(self, job, *states, message="", seconds=240):
        def arrived():
            status = self.status(job)
            found = status["launcherStatus"] in states and message in status.get("lastMessage", "")
            assert found or status["launcherStatus"] not in ("Completed", "Failed"), status
            return found and status

        return eventually(arrived, lambda: f"{states} {message}: {self.status(job)}", seconds)

    def pods_of(self, job):
        listed = self.get("pods", "-n", NAMESPACE)["items"]
        return {
            pod["metadata"]["name"]: pod for pod in listed if pod["metadata"]["name"].startswith(f"{job}-")
        }

    def pod_of(self, session):
        sandbox = session["url"].rstrip("/").rpartition("/")[2]
        [pod] = self.get("pods", "-A", "-l", f"podbay/sandbox={sandbox}")["items"]
        return pod

    def on_node(self, node, script):
        return docker("exec", self.container(node), "bash", "-ec", script)

    @contextmanager
    def small_claim(self, project, mib):
        """Put a small, empty disk behind a project's claim, for the pods that start in the block."""
        [namespace] = self.get("namespaces", f"--selector=podbay/project={project}")["items"]
        claim = self.get("pvc", "podbay-files", "-n", namespace["metadata"]["name"])
        folder = f"/cluster/volumes/{claim['spec']['volumeName']}"
        self.on_node(NODES[0], f"mount -t tmpfs -o size={mib}m,mode=777 none {folder}")
        self.kubectl("cordon", NODES[1])  # which would not see it
        try:
            yield
        finally:
            self.kubectl("uncordon", NODES[1])

    @cached_property
    def values(self):
        return json.loads(self.helm("get", "values", release.RELEASE, "-n", release.RELEASE, "-o", "json"))

    @cached_property
    def url(self):
        return self.values["consoleUrl"]

    @cached_property
    def port(self):
        return httpx.URL(self.url).port

    @cached_property
    def api(self):
        return Client(self.url, (self.folder / "admin-token").read_text().strip())

    @cached_property
    def machine_address(self):
        """At which pods reach this machine."""
        [network] = json.loads(docker("network", "inspect", self.name))
        return network["IPAM"]["Config"][0]["Gateway"]

    def clear(self):
        self.run("delete", "ipujobs", "--all")
        eventually(lambda: not self.api("GET", "/jobs?project=lab")["items"], "the controller")
        self.api.clear()
        eventually(lambda: self.api.ipus_free() == 16, "all IPUs to be free", 180)


@contextmanager
def running_cluster(more_images=()):
    """PODBAY_TEST_CLUSTER names one that is up already, and stays."""
    require("docker")
    if name := os.environ.get("PODBAY_TEST_CLUSTER"):
        yield LocalCluster(name)
        return
    cluster = LocalCluster(f"podbay-test-{secrets.token_hex(4)}")
    try:
        done = cluster.script(
            "up", "--port", str(free_ports(5)), *(f"--image={name}" for name in more_images)
        )
        assert done.returncode == 0, done.stderr[-5000:]
        yield cluster
    finally:
        assert cluster.script("down").returncode == 0
    listings = (("ps", "--all"), ("network", "ls"), ("volume", "ls"))
    assert not any(cluster.name in docker(*each) for each in listings) and not cluster.folder.exists()
