"""Whatever part of the cluster fails, no file is lost and no IPU leaks. Each test's end checks the IPUs."""

import time
from contextlib import contextmanager, suppress

import httpx
import pytest
from websocket import WebSocketException

from deploy.cluster import release
from deploy.cluster.nodes import NODES, ClusterError, docker, wait_until
from tests.agent.control_plane import eventually
from tests.support.jobs import ipujob

pytestmark = [pytest.mark.cluster, pytest.mark.full]
UNTIL_TOLD = "until [ -e /tmp/go ]; do sleep 0.2; done; echo finished | tee /outputs/result"


class Work:
    """A session with a file and a kernel that remembers something."""

    def __init__(self, cluster):
        self.api = cluster.api
        self.workspace = self.api.create()
        jupyter = self.api.jupyter(self.workspace)
        jupyter.write("notes.txt", "precious")
        self.kernel = jupyter.kernel()
        self.kernel.run("kept = 42")
        self.pod = cluster.pod_of(self.api.session_in(self.workspace, "running"))

    def assert_kernel_runs_on(self):
        def reconnects():
            with suppress(WebSocketException, OSError):
                self.kernel.connect()
                return True

        eventually(reconnects, "the gateway")
        assert self.kernel.run("print(kept, open('notes.txt').read())") == "42 precious"

    def assert_starts_again_with_its_file(self):
        assert self.api.start(self.workspace).read("notes.txt") == "precious"


@contextmanager
def scaled_to_nothing(cluster, workload, component):
    cluster.kubectl("-n", "podbay", "scale", workload, "--replicas=0")
    selector = f"app.kubernetes.io/component={component}"
    cluster.kubectl("-n", "podbay", "delete", "pod", "-l", selector, "--grace-period=0", "--force")
    try:
        yield
    finally:
        cluster.kubectl("-n", "podbay", "scale", workload, "--replicas=1")


def test_a_deleted_pod(cluster):
    work = Work(cluster)
    cluster.kubectl("delete", "pod", "-n", work.pod["metadata"]["namespace"], "--all")  # the keeper too
    assert "files are safe" in work.api.session_in(work.workspace, "stopped")["message"]
    assert work.api.ipus_free() == 16
    work.assert_starts_again_with_its_file()


def test_a_job_that_ends_while_its_agent_is_away_keeps_its_result(cluster):
    work, job = Work(cluster), cluster.create(ipujob(UNTIL_TOLD))
    cluster.job_in(job, "Running")
    with scaled_to_nothing(cluster, "statefulset/podbay-host-pod16", "agent"):
        cluster.run("exec", f"{job}-worker-0", "--", "touch", "/tmp/go")
        eventually(lambda: cluster.run("logs", f"{job}-worker-0") == "finished\n", "the job's output")
        work.assert_kernel_runs_on()
    cluster.job_in(job, "Completed")
    [found] = work.api("GET", f"/jobs?name={job}")["items"]
    assert found["workers"][0]["outputs"] == ["result"]
    assert "finished" in work.api("GET", f"/jobs/{found['id']}/logs")
    work.assert_kernel_runs_on()


def test_what_happens_while_the_controller_is_away_is_caught_up_with(cluster):
    old = cluster.create(ipujob("sleep 600", name="again", ipusPerJobInstance="16"))
    cluster.job_in(old, "Running")
    with scaled_to_nothing(cluster, "deployment/podbay-controller", "controller"):
        cluster.run("delete", "ipujob", old)
        new = cluster.create(ipujob("echo the second", name="again", ipusPerJobInstance="16"))
    cluster.job_in(new, "Completed")
    assert cluster.run("logs", "again-worker-0") == "the second\n"


def test_the_api_server_away_for_a_minute(cluster):
    work, stopped, job = Work(cluster), Work(cluster), cluster.create(ipujob("sleep 30; echo finished"))
    cluster.job_in(job, "Running")
    cluster.on_node(NODES[0], "touch /run/held/kube-apiserver; kill -9 $(cat /run/kube-apiserver.pid)")
    try:
        work.api("POST", f"/workspaces/{stopped.workspace['id']}/stop")
        late = work.api.create("Late")
        time.sleep(60)
        work.assert_kernel_runs_on()
    finally:
        cluster.on_node(NODES[0], "rm /run/held/kube-apiserver")
        wait_until(lambda: bool(cluster.kubectl("get", "--raw=/readyz")), "The API server is not back.")
    cluster.job_in(job, "Completed")
    work.api.session_in(stopped.workspace, "stopped")
    assert work.api.jupyter(late).run("print(6 * 7)") == "42"
    stopped.assert_starts_again_with_its_file()
    work.assert_kernel_runs_on()


def test_a_lost_node_keeps_its_ipus_only_until_it_is_known_to_be_gone(cluster):
    cluster.kubectl("delete", "pods", "-A", "-l", "podbay/role=files")
    cluster.kubectl("cordon", NODES[0])
    try:
        work = Work(cluster)
    finally:
        cluster.kubectl("uncordon", NODES[0])
    assert work.pod["spec"]["nodeName"] == NODES[1]
    docker("kill", cluster.container(NODES[1]))
    try:
        cluster.kubectl("wait", "--for=condition=Ready=Unknown", "--timeout=180s", "node", NODES[1])
        work.api("POST", f"/workspaces/{work.workspace['id']}/stop")
        path = f"/workspaces/{work.workspace['id']}/files/notes.txt"
        while (answer := work.api.http.get(path)).status_code == 202:  # its keeper was on that node too
            assert work.api.ipus_free() < 16
        assert answer.text == "precious"
        assert work.api.session_in(work.workspace, "stopping") and work.api.ipus_free() < 16
        cluster.kubectl("delete", "node", NODES[1])
        work.api.session_in(work.workspace, "stopped", seconds=300)
        assert work.api.ipus_free() == 16
        work.assert_starts_again_with_its_file()
    finally:
        docker("start", cluster.container(NODES[1]))
        wait_until(cluster.nodes_are_ready, "The node is not back.")


def test_an_upgrade_under_a_running_kernel_keeps_the_secrets_and_the_kernel(cluster):
    work, secret = Work(cluster), ("-n", "podbay", "secret", "podbay-secrets")
    before = cluster.get(*secret)["data"]

    def services():
        listed = cluster.get(
            "-n", "podbay", "pods", "-l", "app.kubernetes.io/component in (web,gateway,agent)"
        )
        return {pod["metadata"]["uid"] for pod in listed["items"]}

    old = services()
    try:
        release.install(
            cluster,
            {**cluster.values, "settings": cluster.values["settings"] | {"PODBAY_LOG_FORMAT": "json"}},
        )
        eventually(lambda: services().isdisjoint(old), "the old pods to go")
        assert cluster.get(*secret)["data"] == before
        work.assert_kernel_runs_on()
    finally:
        release.install(cluster, cluster.values)


def test_uninstalling_deletes_nobodys_files(cluster):
    work, job = Work(cluster), cluster.create(ipujob("echo kept > /outputs/result"))
    cluster.job_in(job, "Completed")
    work.api.stop(work.workspace)
    values = cluster.values
    try:
        cluster.helm("uninstall", "podbay", "-n", "podbay", "--wait", "--cascade=foreground")
        with pytest.raises((httpx.TransportError, ClusterError)):
            work.api("GET", "/me")
    finally:
        release.install(cluster, values)
    work.assert_starts_again_with_its_file()
    assert work.api("GET", f"/jobs?name={job}")["items"][0]["workers"][0]["outputs"] == ["result"]
    assert cluster.status(job)["launcherStatus"] == "Completed"
