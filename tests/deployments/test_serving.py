"""Deployments on a real `podbay up` on Docker, through its gateway."""

import json
import re
import subprocess
import time
from contextlib import suppress

import grpc
import httpx
import pytest
from playwright.sync_api import expect

from tests.agent.control_plane import eventually
from tests.deployments.calling import HERE, Served, check_tensorflow, check_triton, steady_load
from tests.support.installation import running_podbay


def workspace_with_app(api):
    workspace = api.create(machine_type="IPUx1")
    jupyter = api.jupyter(workspace)
    jupyter.write("app.py", (HERE / "app.py").read_text())
    jupyter.write("version.txt", "one")
    return workspace, jupyter


def is_refused(http):
    with suppress(httpx.TransportError):  # a request that is under way as its key ends is cut off
        return http.get("").status_code == 401


def test_tritons_clients_get_pytorchs_outputs_also_during_an_update(podbay):
    served = check_triton(podbay.api)
    with grpc.insecure_channel(served["grpc_address"]) as channel, pytest.raises(grpc.RpcError) as refusal:
        call = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
        call(bytes(65 * 2**20), metadata=list(served.headers.items()))
    assert refusal.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED

    served.update(path="nowhere")
    assert re.match("Version 3 did not take over. .*nowhere", served["message"])
    assert (served["state"], served["version"]) == ("ready", 2)


@pytest.mark.full
def test_tensorflow_servings_client_gets_tensorflows_outputs(podbay):
    check_tensorflow(podbay.api)


def test_a_command_from_the_client_behind_its_key(podbay):
    workspace, jupyter = workspace_with_app(podbay.api)
    jupyter.run("!echo token > ~/.netrc")
    options = ["--workspace", workspace["id"], "--server", "command", "--path", "app.py", "--json"]
    made = json.loads(podbay.run("deployment", "create", "demo", *options))
    jupyter.write("version.txt", "two")
    with httpx.Client(
        base_url=made["url"], headers={"Authorization": f"Bearer {made['key']}"}, trust_env=False
    ) as http:
        assert made["state"] == "ready" and http.get("").text == "one"
        answer = http.get("echo/a%2Fb?c=d", headers={"Cookie": "theirs=1"})
        assert answer.json()["path"] == "/echo/a%2Fb?c=d" and ".netrc" not in answer.json()["home"]
        assert made["key"] not in answer.text and "theirs" not in answer.text
        assert answer.headers["Content-Security-Policy"] == "sandbox" and "Set-Cookie" not in answer.headers
        assert http.get("moved", follow_redirects=True).text == "one"
        assert http.post("", content=bytes(5 * 2**20)).text == str(5 * 2**20)
        assert http.post("", content=bytes(65 * 2**20)).status_code == 413
        assert http.post("", content=(bytes(2**20) for _ in range(65))).status_code == 413

        assert http.get("crash").status_code == 502
        assert http.get("").text == "one"
        eventually(
            lambda: "status 3, and is started again" in podbay.run("deployment", "logs", "demo"), "the log"
        )

        assert "at version 2" in podbay.run("deployment", "update", "demo", "--workspace", workspace["id"])
        eventually(lambda: http.get("").text == "two", "the update")
        podbay.run("deployment", "rollback", "demo")
        eventually(lambda: http.get("").text == "one", "the rollback")
        key = podbay.run("deployment", "rotate-key", "demo").strip()
        eventually(lambda: is_refused(http), "the old key to end")
        assert http.get("", headers={"Authorization": f"Bearer {key}"}).text == "one"
    assert int(podbay.run("deployment", "traffic", "demo").splitlines()[1].split()[1]) > 0
    assert re.search(r"demo +ready +command +1 ", podbay.run("deployment", "list"))
    assert made["url"] in podbay.run("deployment", "describe", "demo")
    failed = podbay.podbay("deployment", "update", "demo", "--command", "python -c 'import nothing'")
    assert failed.returncode == 1 and "No module named 'nothing'" in failed.stdout
    podbay.run("deployment", "delete", "demo", "--yes")
    eventually(lambda: podbay.api.ipus_free() == 15, "its IPUs to be free")


def test_only_a_request_with_the_key_wakes_it_or_is_told_to_wait(podbay):
    api = podbay.api
    workspace, _ = workspace_with_app(api)
    served = Served(api, workspace, server="command", command="python app.py 5000", idle_seconds=10)
    assert served.until(state="ready").http.get("").text == "one"
    api.stop(workspace)
    served.until(state="asleep")
    eventually(lambda: api.ipus_free() == 16, "its IPUs to be free")
    for key in ("", "pbd_wrong", api.token):
        assert served.http.get("", headers={"authorization": f"Bearer {key}".strip()}).status_code == 401
    assert served.http.post("", content=bytes(65 * 2**20)).status_code == 413
    assert served["state"] == "asleep"

    holder = api.create(machine_type="IPUx16")
    answer = served.http.get("")
    assert (answer.status_code, answer.headers["Retry-After"]) == (503, "60") and "turn" in answer.json()[
        "error"
    ]
    api.stop(holder)
    served.until(state="ready")
    api("POST", f"{served.path}/sleep")
    assert served.http.get("").text == "one"


def test_its_pages_have_their_own_origin_behind_the_sign_in(podbay, page):
    served = Served(podbay.api, workspace_with_app(podbay.api)[0], server="command", path="app.py")
    address = served.until(state="ready")["page_url"]
    page.goto(address)
    assert "/accounts/login/" in page.url
    podbay.sign_in(page)
    page.goto(f"{address}echo?a=b")
    assert page.url == f"{address}echo?a=b" and "podbay_" not in page.content()
    assert page.evaluate("document.cookie") == "mine=1"
    podbay.api("POST", f"{served.path}/sleep")
    page.goto(served["console_url"])
    page.get_by_role("link", name="Open the app").click()
    expect(page.locator("body")).to_have_text("one")


BINDS_AND_THEN_FAILS = """
import os, socket, time
listener = socket.create_server(("", int(os.environ["PORT"])))
time.sleep(3)
raise SystemExit("no weights")
"""
METRICS_FIRST = "python -m http.server 9100 & sleep 2; exec python app.py"


@pytest.mark.full
def test_neither_a_bare_socket_nor_a_second_port_passes_for_the_server(podbay):
    workspace, jupyter = workspace_with_app(podbay.api)
    jupyter.write("broken.py", BINDS_AND_THEN_FAILS)
    jupyter.write("both.sh", METRICS_FIRST)
    served = Served(podbay.api, workspace, server="command", command="sh both.sh").until(state="ready")
    eventually(lambda: served.http.get("").text == "one", "the server on its own port")
    served.update(command="python broken.py")
    assert re.match("Version 2 did not take over. .*no weights", served["message"])
    assert served.http.get("").text == "one"


@pytest.mark.full
def test_a_full_log_still_shows_the_lines_before_a_crash(podbay):
    workspace, jupyter = workspace_with_app(podbay.api)
    jupyter.write("noisy.sh", "yes request | head -n 150000; echo the cause; python app.py")
    served = Served(podbay.api, workspace, server="command", command="sh noisy.sh").until(state="ready")
    served.http.get("crash")
    eventually(lambda: "is started again" in served.log, "the crash")
    assert "the cause" in served.log


@pytest.mark.full
def test_a_long_request_outlasts_an_update_and_a_killed_sandbox_comes_back(podbay):
    workspace, jupyter = workspace_with_app(podbay.api)
    served = Served(podbay.api, workspace, server="command", path="app.py").until(state="ready")
    jupyter.write("version.txt", "two")
    with steady_load(lambda: served.http.get("?seconds=20").text) as answers:
        served.update()
    assert answers == {"one": 1}

    podbay.api.stop(workspace)
    eventually(lambda: len(podbay.sandboxes()) == 1, "the first version to stop")
    subprocess.run(["docker", "kill", f"podbay-{next(iter(podbay.sandboxes()))}"], check=True)
    eventually(lambda: served.http.get("").text == "two", "the restart")


@pytest.mark.full
@pytest.mark.parametrize("mode", ["bubblewrap", "plain"])
def test_a_lease_is_renewed_without_a_break_and_ends_for_somebody_who_waits(mode):
    with running_podbay(mode, PODBAY_DEPLOYMENT_LEASE_SECONDS="20") as podbay:
        workspace, _ = workspace_with_app(podbay.api)
        podbay.api.stop(workspace)
        served = Served(podbay.api, workspace, server="command", path="app.py", machine_type="IPUx16")
        served.until(state="ready")
        with steady_load(lambda: served.http.get("").text) as answers:
            time.sleep(45)
        assert set(answers) == {"one"} and served.log.count("Listening") == 1
        with steady_load(lambda: served.http.get("").text):
            podbay.api.start(workspace)
        assert served.http.get("").status_code == 503
