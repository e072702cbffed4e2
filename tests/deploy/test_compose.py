"""docker-compose.yml itself: started by docker-compose 1.29, then restored and started by Compose v2."""

import json
import os
import re
import shutil
import subprocess
import time
from types import SimpleNamespace

import httpx
import pytest

from deploy import stand_ins
from deploy.images import CHECKOUT, service_image
from podbay.settings.config import Config
from tests.agent.control_plane import eventually
from tests.agent.harness import require
from tests.deploy.compose import deployment, docker, find_compose
from tests.ssh.laptop import WAYS, Laptop
from tests.support.installation import Client
from tests.support.needs import need
from workspaces.policy import Policy

DOUBLED = ["web", "gateway", "worker"]
COUNT_IPUS = "import os; print(os.environ['NUM_AVAILABLE_IPU'])"


@pytest.mark.parametrize("generation", [1, 2])
def test_the_file_is_valid_and_publishes_on_loopback_alone(generation, tmp_path):
    (tmp_path / "env").touch()
    command = [*find_compose(generation), "--env-file", tmp_path / "env", "config"]
    variables = {"PATH": os.environ["PATH"]}
    text = subprocess.check_output(command, cwd=CHECKOUT, env=variables, text=True)
    assert len(re.findall(r"published: |- [\d.:]+/tcp", text)) == 4
    assert len(re.findall(r"host_ip: 127\.0\.0\.1|- 127\.0\.0\.1:[\d:]+/tcp", text)) == 4


def test_the_proxys_tag_follows_its_branch_from_one_debian_release_to_the_next():
    assert re.search(
        r"PODBAY_PROXY_IMAGE:-haproxy:\d+\.[02468]}", (CHECKOUT / "docker-compose.yml").read_text()
    )


def test_every_setting_of_the_control_plane_is_passed_on():
    named = set(re.findall(r"^ +PODBAY_(\w+):", (CHECKOUT / "docker-compose.yml").read_text(), re.MULTILINE))
    generated = {"data_dir", "secret_key", "database_url", "redis_url", "host_redis_url", "under_up"}
    wanted = {name.upper() for name in {*Config.model_fields, *Policy.model_fields} - generated}
    assert not wanted - named, "add these to x-control-settings in docker-compose.yml"


@pytest.fixture(scope="module")
def images():
    require("docker")
    need("the docker command", shutil.which("docker"), "install Docker's client")
    built = stand_ins.build()
    return {
        "PODBAY_IMAGE": service_image(f"{stand_ins.PREFIX}/service", built.python),
        **{f"PODBAY_{name}_IMAGE": built.services for name in ("POSTGRES", "REDIS", "PROXY")},
    }


@pytest.fixture(scope="module")
def fleet(images):
    with deployment(1, images) as fleet:
        fleet.up(*(f"--scale={service}=2" for service in DOUBLED))
        yield fleet


@pytest.mark.full
def test_both_hosts_run_sessions_and_outlive_one_of_each_service(fleet):
    api = fleet.api
    large, small = api.create("Large", machine_type="IPUx16"), api.create("Small", machine_type="IPUx4")
    assert [api.jupyter(each).run(COUNT_IPUS) for each in (large, small)] == ["16", "4"]
    assert [api.session_in(each, "running")["host"] for each in (large, small)] == ["pod16", "pod4"]
    waiting = api.create("Waiting", machine_type="IPUx4")
    assert waiting["session"]["queue_position"] == 1

    kernel = api.jupyter(small).kernel()
    kernel.run("kept = 42")
    for which in (0, 1):
        pairs = [sorted(each["Name"] for each in fleet.containers(service)) for service in DOUBLED]
        assert [len(pair) for pair in pairs] == [2, 2, 2]
        docker("kill", *(pair[which] for pair in pairs))
        eventually(lambda: _reconnects(kernel), "the other gateway")
        assert kernel.run("print(kept)") == "42"
        eventually(fleet.host_states, "the other web server")
        docker("start", *(pair[which] for pair in pairs))
        _await_health(fleet, "web", "gateway")

    api.stop(large)
    assert api.jupyter(waiting).run(COUNT_IPUS) == "4"
    for each in (small, waiting):
        api.stop(each)
    assert api.ipus_free() == 20


@pytest.mark.full
@pytest.mark.parametrize("way", WAYS)
def test_ssh_works_by_both_ways_in(fleet, way, tmp_path):
    workspace = fleet.api.create(machine_type="IPUx4", start=False)
    address = SimpleNamespace(url=fleet.api.url, port=httpx.URL(fleet.api.url).port)
    with Laptop(address, fleet.api, tmp_path, way) as laptop:
        assert laptop.run("ssh", f"{workspace['id']}.podbay", "echo $NUM_AVAILABLE_IPU") == "4"
    fleet.api.stop(workspace)


def _reconnects(kernel):
    try:
        kernel.socket = kernel.jupyter.socket(f"api/kernels/{kernel.id}/channels")
    except Exception:
        return time.sleep(0.5)
    return True


def _await_health(fleet, *services):
    def unwell():
        found = [each for service in services or [None] for each in fleet.containers(service)]
        return [each["Name"] for each in found if each["State"]["Health"]["Status"] != "healthy"]

    eventually(lambda: not unwell() or time.sleep(1), unwell, seconds=300)


@pytest.mark.full
def test_all_are_healthy_and_the_administrator_gets_in(fleet):
    _await_health(fleet)
    assert len(fleet.containers()) == 12
    report = json.loads(fleet("exec", "-T", "web", "podbay", "doctor", "--json").stdout)
    subjects = {each["subject"] for each in report["findings"] if each["level"] == "ok"}
    assert subjects == {"settings", "database", "redis", "web", "gateway", "worker", "hosts"}

    link = fleet("exec", "-T", "web", "podbay", "sign-in-link").stdout.strip()
    with httpx.Client(follow_redirects=True, trust_env=False, timeout=60) as browser:
        assert "Sign in as admin" in browser.get(link).raise_for_status().text


@pytest.mark.full
def test_the_image_serves_the_manual(fleet):
    with httpx.Client(base_url=f"{fleet.api.url}/help/", trust_env=False, timeout=120) as manual:
        assert "PODBAY_SIGNUP" in manual.get("reference/settings.html").raise_for_status().text
        assert manual.get("pictures/trained.png").headers["Content-Type"] == "image/png"


@pytest.mark.full
def test_a_host_is_given_no_secret_but_its_token(fleet):
    urls = fleet(
        "exec", "-T", "web", "sh", "-c", "cat /run/podbay/PODBAY_DATABASE_URL /run/podbay/PODBAY_REDIS_URL"
    )
    passwords = re.findall(r":([\w-]{40,})@", urls.stdout)
    assert len(passwords) == 2
    assert not any(password in json.dumps(fleet.containers()) for password in passwords)
    [host], [database] = fleet.containers("pod4"), fleet.containers("postgres")
    volumes = [mount["Name"] for mount in host["Mounts"] if mount["Type"] == "volume"]
    assert volumes == [f"{fleet.project}_pod4-secrets"]
    assert fleet("exec", "-T", "pod4", "ls", "-A", "/run/podbay").stdout.split() == ["PODBAY_HOST_TOKEN"]
    assert not host["NetworkSettings"]["Networks"].keys() & database["NetworkSettings"]["Networks"].keys()


@pytest.mark.full
def test_another_host_joins_with_one_command_until_its_token_is_revoked(fleet):
    token = fleet.api("POST", "/admin/hosts", {"name": "pod1"})["token"]
    folder = fleet.root / "hosts/pod1"
    own = ["-e", f"PODBAY_HOST_DIR={folder}", "-e", f"PODBAY_HOST_STORAGE_DIR={folder}/storage"]
    join = ["host", "--url", "http://proxy:8000", "--token", token, "--ipus", "1"]
    agent = fleet("run", "--detach", "--no-deps", *own, "pod4", *join).stdout.split()[-1]
    try:
        eventually(lambda: fleet.host_states()["pod1"] == "ready", fleet.host_states, seconds=300)
        workspace = fleet.api.create("Joined", machine_type="IPUx1")
        assert fleet.api.jupyter(workspace).run(COUNT_IPUS) == "1"
        assert fleet.api.stop(workspace)["host"] == "pod1"

        fleet.api("DELETE", "/admin/hosts/pod1/token")
        logs = ["docker", "logs", agent]
        eventually(
            lambda: b"refuses this host's token" in subprocess.check_output(logs, stderr=subprocess.STDOUT),
            "the agent to be refused",
        )
    finally:
        docker("rm", "--force", agent)
        fleet.api("DELETE", "/admin/hosts/pod1")


@pytest.mark.full
def test_a_kernel_runs_on_through_the_steps_of_an_upgrade(fleet):
    workspace = fleet.api.create("Upgraded", machine_type="IPUx1")
    kernel = fleet.api.jupyter(workspace).kernel()
    kernel.run("kept = 42")
    fleet("down")
    fleet.up()
    eventually(lambda: _reconnects(kernel), "the new gateway")
    assert kernel.run("print(kept)") == "42"
    assert fleet.api.stop(workspace)["end_reason"] == "user"


@pytest.mark.full
def test_a_backup_of_a_running_fleet_comes_up_under_compose_v2(fleet, images):
    workspace = fleet.api.create("Kept", machine_type="IPUx4")
    fleet.api.jupyter(workspace).write("result.txt", "three days of work")
    fleet("run", "--rm", "-T", "tools", "backup", "all.tar.gz")
    refusal = fleet("run", "--rm", "-T", "tools", "restore", "all.tar.gz", check=False)
    assert refusal.returncode == 1 and "overwrites nothing" in refusal.stdout + refusal.stderr
    fleet.api.stop(workspace)
    fleet("stop", "--timeout", "2")

    with deployment(2, images) as copy:
        shutil.copytree(fleet.root / "backups", copy.root / "backups")
        copy("run", "--rm", "-T", "tools", "restore", "all.tar.gz")
        copy.up()
        api = Client(copy.url, fleet.api.token)
        assert "no longer on its host" in api.session_in(workspace, "stopped")["message"]
        jupyter = api.start(workspace)
        assert jupyter.read("result.txt") == "three days of work"
        jupyter.write("result.txt", "and a fourth")
        large = api.create("Large again", machine_type="IPUx16")
        assert api.jupyter(large).run(COUNT_IPUS) == "16"
        assert [api.stop(each)["host"] for each in (workspace, large)] == ["pod4", "pod16"]
