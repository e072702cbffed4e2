"""`podbay up` as an operator meets it, and the client on top of it."""

import json
import re
import signal
import socket
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil
import pytest
import redis
from filelock import FileLock

from tests.agent.control_plane import eventually
from tests.agent.harness import PLAIN, open_folder
from tests.support.installation import Client, Console, Installation, free_ports, running_podbay
from workspaces.agent.images.cache import DONE, builds_dir
from workspaces.agent.images.environments import image_folder, toolkit_folder
from workspaces.filesystem import remove_tree

NAME = "my test/2 [red]实验"


@pytest.fixture(scope="module")
def podbay():
    # With so slow a timer, nothing here would finish unless the agent is woken through its queue.
    with running_podbay(PLAIN, PODBAY_SYNC_SECONDS="600", PODBAY_HOST_SILENCE_SECONDS="3600") as podbay:
        yield podbay


def refusal(podbay, *arguments, **variables):
    done = podbay.podbay(*arguments, env=podbay.variables | variables)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    return done.stderr


def test_the_first_run_makes_an_administrator_and_says_what_it_cannot_isolate(podbay):
    assert stat.S_IMODE((podbay.data / "admin-token").stat().st_mode) == 0o600
    assert httpx.get(f"{podbay.url}/readyz").status_code == 200
    host = {"state": "ready", "ipus_total": 16, "ipus_free": 16, "simulated": True}
    assert podbay.api("GET", "/admin/hosts")["items"][0].items() >= host.items()
    assert "only administrators start sessions" in podbay.output


def test_a_second_up_a_taken_port_and_a_wrong_setting_get_clear_messages(podbay, tmp_path):
    port = str(free_ports())
    assert "already running" in refusal(podbay, "up", "--data-dir", podbay.data, "--port", port)
    assert "PODBAY_SIGNUP" in refusal(
        podbay, "up", "--data-dir", tmp_path, "--port", port, PODBAY_SIGNUP="maybe"
    )
    with socket.create_server(("127.0.0.1", int(port) + 1)):
        assert "for the gateway, is already in use" in refusal(
            podbay, "up", "--data-dir", tmp_path, "--port", port
        )


def test_of_two_that_start_together_on_one_port_one_says_that_it_is_taken():
    rivals = [Installation(PLAIN), Installation(PLAIN)]
    rivals[1].port, rivals[1].url = rivals[0].port, rivals[0].url
    try:
        with ThreadPoolExecutor(2) as pool:
            starts = [pool.submit(each.start) for each in rivals]
        [winner] = [each for each, start in zip(rivals, starts, strict=True) if not start.exception()]
        [loser] = set(rivals) - {winner}
        assert f"Port {loser.port}, for the console, is already in use" in loser.output
        assert winner.api("GET", "/me")["username"] == "admin"
    finally:
        for each in rivals:
            each.stop()
            remove_tree(each.root)


def test_the_console_is_open_during_the_builds_and_a_workspace_waits_for_them():
    podbay = Installation(PLAIN, PODBAY_CACHE_DIR=str(cache := open_folder()))
    (cache / "builds").mkdir()
    toolkit, image = toolkit_folder(print), image_folder("pytorch", print)
    for name in [image.name, *(image / DONE).read_text().split(), *(toolkit / DONE).read_text().split()]:
        (cache / "builds" / name).symlink_to(builds_dir() / name)
    try:
        with ThreadPoolExecutor(1) as pool:
            with FileLock(cache / "builds" / f"{toolkit.name}.lock"):  # as if that build took long
                start = pool.submit(podbay.start)
                eventually(lambda: (podbay.root / "up.log").exists() and "/link/" in podbay.output, "a link")
                api = Client(podbay.url, (podbay.data / "admin-token").read_text().strip())
                workspace = api.create(machine_type="IPUx1")
                with Console(podbay.url) as console:
                    assert "Waiting for another build of toolkit" in console.submit(podbay.sign_in_link)
                assert api.session_in(workspace, "queued") and not start.done()
            start.result()
        assert api.jupyter(workspace).run("print(6 * 7)") == "42"
        assert not (podbay.data / "control/preparation.json").exists()
    finally:
        podbay.stop()
        remove_tree(podbay.root)
        remove_tree(cache)


def test_a_build_that_cannot_be_made_ends_the_run_and_its_services(podbay):
    port, folder = free_ports(), open_folder()
    arguments = ("up", "--data-dir", folder, "--port", str(port), "--runtime", "process")
    assert "PODBAY_DEFAULT_IMAGE is wrong" in refusal(podbay, *arguments, PODBAY_DEFAULT_IMAGE="absent")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
    remove_tree(folder)


def test_the_hosts_redis_user_cannot_reach_the_control_planes_tasks(podbay):
    folder = Path(podbay.service("redis").cwd())
    password = re.search(r"user host on >(\w+)", (folder / "redis.conf").read_text())[1]
    client = redis.Redis.from_url(f"unix://host:{password}@{folder}/redis.sock")
    assert client.llen("hosts:host.other") == 0
    for forbidden in (["LPUSH", "control:celery", "x"], ["PUBLISH", "podbay:sessions", "x"], ["FLUSHALL"]):
        with pytest.raises(redis.exceptions.NoPermissionError):
            client.execute_command(*forbidden)


def test_a_body_past_the_limit_is_refused(podbay):
    for content in (bytes(9 * 2**20), iter([bytes(2**20)] * 9)):
        assert podbay.api.http.post("/workspaces", content=content).json()["code"] == "too_large"


def test_the_client(podbay, tmp_path):
    variables = {**podbay.variables, "XDG_CONFIG_HOME": str(tmp_path)}

    def run(*arguments, **options):
        done = podbay.podbay(*arguments, env=variables, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert "podbay login" in refusal(podbay, "list", XDG_CONFIG_HOME=str(tmp_path))
    assert "as admin" in run("login", podbay.url, input=podbay.api.token)
    created = json.loads(run("create", NAME, "--machine-type", "IPUx1", "--time-limit", "10m", "--json"))
    assert created["session"]["state"] == "running"
    assert f"{NAME}  running  9 min" in run("list")
    assert run("extend", NAME, "1h").startswith("1 h 9 min")
    assert run("open", created["id"]).strip() == f"{created['console_url']}?open"
    assert "Jupyter is ready" in run("logs", NAME)
    assert "is stopped" in run("stop", NAME)
    run("edit", NAME, "--name", "Renamed")
    assert "is running" in run("start", "Renamed")
    run("delete", "Renamed", "--yes")
    assert json.loads(run("list", "--json")) == {"items": [], "count": 0}
    assert "is not a folder" in refusal(
        podbay, "create", "x", "--repo", "/no/such", PODBAY_URL=podbay.url, PODBAY_TOKEN=podbay.api.token
    )


def test_a_service_that_dies_is_restarted_and_the_kernel_lives_on(podbay):
    workspace = podbay.api.create(NAME)
    jupyter = podbay.api.jupyter(workspace)
    kernel = jupyter.kernel()
    kernel.run("answer = 42")
    killed = {name: podbay.service(name) for name in ("redis", "web", "gateway", "host")}
    for process in killed.values():
        process.kill()
    for name, process in killed.items():
        eventually(lambda: podbay.service(name) not in (None, process), name)  # noqa: B023
        assert f"The {name} service was killed by signal 9" in podbay.output

    def back():
        try:
            return jupyter.http.get("api/status").is_success and httpx.get(f"{podbay.url}/readyz").is_success
        except httpx.TransportError:
            return False

    eventually(back, "the gateway and the web server")
    kernel.socket = jupyter.socket(f"api/kernels/{kernel.id}/channels")
    assert kernel.run("print(answer)") == "42"
    assert podbay.api.stop(workspace)["end_reason"] == "user"


def test_ctrl_c_stops_sessions_and_services_and_the_next_run_has_the_files(podbay):
    workspace, token = podbay.api.create(), podbay.api.token
    podbay.api.jupyter(workspace).write("work.txt", "mine")
    services = psutil.Process(podbay.process.pid).children()
    assert podbay.stop(signal.SIGINT) == 0
    assert not podbay.sandboxes()
    assert not any(service.is_running() for service in services)

    podbay.start()
    assert podbay.api.token == token
    assert podbay.api.session_in(workspace, "stopped")["message"] == "Podbay was shut down."
    assert podbay.api.start(workspace).read("work.txt") == "mine"


@pytest.mark.full
def test_after_up_itself_is_killed_the_next_run_adopts_its_sessions(podbay):
    workspace = podbay.api.create()
    podbay.api.jupyter(workspace).write("work.txt", "mine")
    services = psutil.Process(podbay.process.pid).children()
    podbay.stop(signal.SIGKILL)
    psutil.wait_procs(services, 5)
    podbay.start()
    assert podbay.api.jupyter(workspace).read("work.txt") == "mine"
