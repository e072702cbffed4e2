"""Workspaces whose sessions are pods."""

import re

import pytest

from deploy.cluster import release
from deploy.cluster.nodes import NODES
from tests.agent.control_plane import eventually
from tests.agent.services import Services, commit, wheel
from tests.e2e.test_browser import IN_JUPYTER, click, photograph, run_all_cells
from tests.ssh.laptop import WAYS, Laptop
from tests.support.registry import running_registry

pytestmark = pytest.mark.cluster
SERVE = """
import http.server, threading
server = http.server.ThreadingHTTPServer(("127.0.0.1", 8050), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
"""


@pytest.fixture
def repository(cluster, tmp_path):
    """Gives the address of a new repository with these files, on this machine."""
    services = Services(tmp_path, cluster.machine_address)

    def publish(files):
        commit(tmp_path / "work", files)
        return f"{services.url}/work"

    yield publish
    services.close()


def test_a_repositorys_workspace_keeps_its_files_and_packages_and_can_be_browsed_and_forked(
    cluster, repository
):
    api, package = cluster.api, "alpha-1.0-py3-none-any.whl"
    address = repository({"requirements.txt": f"./{package}", package: wheel("alpha")})
    workspace = api.create(repository=address, machine_type="IPUx4")
    jupyter = api.jupyter(workspace)
    look = "import alpha, os; print(alpha.NAME, os.environ['NUM_AVAILABLE_IPU'], os.getuid())"
    assert jupyter.run(look) == "alpha 4 61000"
    assert jupyter.run(
        "import os; print(os.path.exists('/var/run/secrets'), 'PODBAY_LINK' in os.environ)"
    ) == ("False False")
    jupyter.write("notes.txt", "precious")
    api.stop(workspace)
    assert api.ipus_free() == 16 and not cluster.get("pods", "-A", "-l", "podbay/sandbox")["items"]
    assert api("GET", f"/workspaces/{workspace['id']}/files/notes.txt") == "precious"

    fork = api("POST", f"/workspaces/{workspace['id']}/fork", {"project": "lab"})
    assert api.jupyter(fork).run(f"{look}; print(open('notes.txt').read())") == "alpha 4 61000\nprecious"
    assert cluster.pod_of(api.session_in(fork, "running"))["metadata"]["namespace"] == "lab"


def test_a_cluster_that_does_not_enforce_policies_is_not_called_isolated(shared_cluster):
    def host():
        return shared_cluster.api("GET", "/admin/hosts")["items"][0]

    eventually(lambda: "does not enforce network policies" in str(host()["notices"]), lambda: host())
    assert host()["isolation"] == "kubernetes-unfenced"


@pytest.mark.full
@pytest.mark.parametrize("way", WAYS)
def test_ssh_and_a_web_app_are_reached_through_the_gateway(cluster, way, tmp_path):
    workspace = cluster.api.create(machine_type="IPUx4", start=False)
    with Laptop(cluster, cluster.api, tmp_path, way) as laptop:
        script = "echo served > /notebooks/page.txt; echo $NUM_AVAILABLE_IPU"
        assert laptop.run("ssh", f"{workspace['id']}.podbay", script) == "4"
    jupyter = cluster.api.jupyter(workspace)
    jupyter.kernel().run(SERVE)
    assert jupyter.http.get("proxy/8050/page.txt").text == "served\n"


@pytest.mark.full
def test_what_apt_installs_lasts(cluster, repository):
    workspace = cluster.api.create(repository=repository({"apt.txt": "hello"}))
    assert cluster.api.jupyter(workspace).run("!hello") == "Hello, world!"
    cluster.api.stop(workspace)
    assert cluster.api.start(workspace).run("!hello") == "Hello, world!"


@pytest.mark.full
def test_a_session_ends_at_its_deadline_with_no_agent_whatever_its_user_writes(cluster):
    workspace = cluster.api.create(time_limit_seconds=60)
    cluster.api.jupyter(workspace).run("open('/opt/podbay/control/deadline', 'w').write('9999999999')")
    session = cluster.api.session_in(workspace, "running")
    agent = ("-n", "podbay", "statefulset/podbay-host-pod16")
    cluster.kubectl("scale", *agent, "--replicas=0")
    try:
        eventually(lambda: cluster.pod_of(session)["status"]["phase"] != "Running", "the pod to end", 120)
    finally:
        cluster.kubectl("scale", *agent, "--replicas=1")
    assert cluster.api.session_in(workspace, "stopped")["end_reason"] == "time_limit"


@pytest.mark.full
def test_a_pod_that_no_node_takes_says_why_and_gives_its_ipus_back(cluster):
    workspace = cluster.api.create()
    cluster.api.jupyter(workspace)
    cluster.api.stop(workspace)
    cluster.kubectl("cordon", *NODES)
    try:
        cluster.api("POST", f"/workspaces/{workspace['id']}/start", {})
        session = cluster.api.session_in(workspace, "failed")
    finally:
        cluster.kubectl("uncordon", *NODES)
    assert "cannot be scheduled: 0/2 nodes are available: 2 node(s) were unschedulable" in session["message"]
    assert cluster.api.ipus_free() == 16


@pytest.mark.full
def test_an_image_from_a_registry_runs_and_one_that_cannot_be_pulled_says_why(cluster, tmp_path):
    with running_registry(tmp_path, on_every_address=True) as registry:
        registry.publish("own:1", "RUN echo mine > /etc/greeting")
        address = registry.address.replace("127.0.0.1", cluster.machine_address)
        for node in NODES:
            folder = f"/etc/containerd/certs.d/{address}"
            settings = f'server = "http://{address}"\n[host."http://{address}"]'
            cluster.on_node(node, f"mkdir -p {folder}; echo '{settings}' > {folder}/hosts.toml")
        absent = cluster.api.create("Absent", image=f"{address}/absent:1")
        message = cluster.api.session_in(absent, "failed", seconds=400)["message"]
        assert re.search("cannot pull its image.*not found", message)
        assert cluster.api.ipus_free() == 16
        jupyter = cluster.api.jupyter(cluster.api.create("Own", image=f"{address}/own:1"))
        assert jupyter.run("!cat /etc/greeting; whoami").split() == ["mine", "podbay"]


@pytest.mark.full
def test_a_browser_goes_from_the_create_form_to_a_trained_model(cluster, page):
    page.goto(re.search(r"http\S+", release.in_web(cluster, "podbay", "sign-in-link"))[0])
    page.get_by_role("button", name="Sign in as").click()
    page.goto(f"{cluster.url}/")
    page.get_by_role("link", name="Port a PyTorch model").click()
    click(page, "Create and start")
    page.wait_for_url(IN_JUPYTER)
    run_all_cells(page)
    photograph(page, "trained-on-kubernetes")
