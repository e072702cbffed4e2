"""The `podbay` command's reading of the API's answers, against a web server in this process."""

import json
import os
import subprocess
import sys

import httpx
import pytest

from podbay.accounts import tokens
from podbay.api.schemas.sessions import LogText, SessionOut
from podbay.cli.client import Client
from podbay.cli.output import print_json
from workspaces.errors import Refusal


@pytest.fixture
def world(threaded_world):
    return threaded_world


@pytest.fixture
def podbay(world, live_server, tmp_path):
    variables = {
        **os.environ,
        "PODBAY_URL": live_server.url,
        "PODBAY_TOKEN": tokens.issue(world.user(), "test")[1],
        "PODBAY_DATA_DIR": str(tmp_path / "data"),
        "PYTHONPROFILEIMPORTTIME": "1",
    }

    def run(*words, **options):
        command = [sys.executable, "-P", "-m", "podbay", *words]
        return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=120, **options)

    return run


def answering(response):
    """A client of a server that this version of Podbay cannot be."""
    client = Client("http://127.0.0.1", "pbt_x")
    client._http = httpx.Client(transport=httpx.MockTransport(lambda request: response))
    return client


def test_the_client_prints_the_apis_own_json_with_no_django_and_no_data_folder(world, podbay, tmp_path):
    world.host()
    world.session()
    world.settle()
    done = podbay("list", "--json")
    assert json.loads(done.stdout) == world.api(world.user()).client.get("/api/v1/workspaces").json()
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "httpx" in imported and "django" not in imported
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["create", os.fsdecode(b"caf\xe9")], "not valid UTF-8"),
        (["secret", "set", "NAME"], "value: it holds a NUL character"),
    ],
)
def test_a_value_that_cannot_be_sent_gets_a_plain_error(podbay, words, said):
    done = podbay(*words, input="a\0b")
    assert done.returncode == 1 and said in done.stderr and "Traceback" not in done.stderr


def test_what_a_later_server_adds_is_accepted_and_kept(world, capsys):
    world.host()
    session = world.api(world.user()).client.get(f"/api/v1/sessions/{world.session().id}").json()
    session |= {"state": "hibernating", "added": {"later": [1]}}
    stream = (
        f'id: 2\nevent: log\ndata: {{"text": "a\u2028"}}\n\n:\n\nevent: new\ndata: 1\n\n'
        f"event: session\ndata: {json.dumps(session)}\n\n"
    )
    client = answering(httpx.Response(200, text=stream, headers={"Content-Type": "text/event-stream"}))
    log, followed = client.follow(session["id"])
    assert log == LogText(text="a\u2028")
    print_json(followed)
    assert json.loads(capsys.readouterr().out) == session


@pytest.mark.parametrize("status", [200, 404])
def test_another_sites_page_is_named_as_not_podbays(status):
    with pytest.raises(Refusal, match="console's address"):
        answering(httpx.Response(status, html="<p>Welcome")).get("/sessions/1", SessionOut)


def test_the_commands_for_a_class(world, podbay, monkeypatch):
    monkeypatch.setattr("workspaces.policy.policy.host_silence_seconds", 3600)

    def run(*words, **options):
        done = podbay(*words, **options)
        assert done.returncode == 0, [line for line in done.stderr.splitlines() if "import time" not in line]
        return done.stdout

    def as_json(*words):
        return json.loads(run(*words, "--json"))

    world.host()
    teacher = world.user()
    type(teacher).objects.filter(pk=teacher.pk).update(is_superuser=True)
    run("project", "create", "Course")
    assert "/join/" in run("project", "roster", "Course", "-", input="email\nada@example.org\n")
    run("project", "withdraw", "Course", as_json("project", "invite", "Course", "--days", "2")["id"])
    assert [each["email"] for each in as_json("project", "invitations", "Course")["items"]] == [
        "ada@example.org"
    ]
    run("variable", "set", "MODE", "fast", "--project", "Course")
    assert "MODE  fast" in run("variable", "list", "--project", "Course")
    run("secret", "set", "KEY", "--project", "Course", "--for-participants", input="value")
    run("secret", "set", "MINE", "--own", input="value")
    assert "MINE" in run("secret", "list", "--own")
    assert as_json("token", "create", "ci", "--days", "1", "--read-only", "--project", "Course")["read_only"]

    assert "Granted: 16 IPUs for Course" in run("reservation", "create", "Course", "16", "now", "2h")
    assert "fits is" in podbay("admin", "maintenance", "schedule", "now", "1h").stderr
    assert "within 1 h 5" in run("availability")
    world.workspace(world.user("ada"), project="Course", time_limit_seconds=60)
    world.settle()
    assert "Extended 1 session" in run("project", "extend-all", "Course", "5m")
    assert "4 are held and 0 in use" in run("admin", "overview")
    assert run("list", "--owner", "ada").split()[-1] == "ada"
    assert "Stopped 1 session" in run("project", "stop-all", "Course")
    run("reservation", "cancel", as_json("reservation", "list")["items"][0]["id"])

    run("admin", "users", "delete", "ada", "--yes")
    run("project", "delete", "Course", "--yes")
    assert "The project Course is deleted" in run("trash")
    assert "Restored Course" in run("project", "undelete", "Course")
