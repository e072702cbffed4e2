"""`podbay admin`, against a web server in this process."""

import json
import shlex

import pytest
import typer

from podbay.accounts import tokens
from podbay.cli.main import commands
from tests.support.world import GIB
from workspaces.errors import Refusal


@pytest.fixture
def world(threaded_world):
    return threaded_world


@pytest.fixture
def run(world, live_server, monkeypatch, capsys):
    monkeypatch.setenv("PODBAY_URL", live_server.url)
    monkeypatch.setenv("PODBAY_TOKEN", tokens.issue(world.admin(), "test")[1])
    monkeypatch.setenv("no_proxy", "*")
    podbay = typer.main.get_command(commands())

    def run(command):
        podbay.main(["admin", *shlex.split(command)], standalone_mode=False)
        output = capsys.readouterr().out
        return json.loads(output) if "--json" in command else output

    return run


def test_hosts_and_sessions(world, run):
    world.host(notices=["No network rules."])
    session = world.session()
    world.settle()
    assert run("hosts add spare").startswith("PODBAY_HOST_TOKEN=pbh_")
    assert "12/16 simulated" in run("hosts list")
    assert "No network rules." in run("hosts show pod16")
    assert run("hosts show pod16").count("researcher") == 4
    assert run("hosts cordon pod16 --json")["state"] == "cordoned"
    assert run("hosts uncordon pod16") == "pod16 is ready.\n"
    assert str(session.id) in run("sessions list --state live --user researcher")
    assert run(f"sessions stop {session.id} --reason 'a class' --json")["message"].endswith("a class")
    assert "1 session left" in run("hosts drain pod16")
    assert run("hosts revoke-token spare --json")["has_token"] is False
    assert run("hosts replace-token spare --json")["has_token"] is True
    assert run("hosts remove spare --yes") == "Removed spare.\n"
    assert "host.removed" in run("events --host spare --limit 1")
    assert run("usage --csv").splitlines()[1].startswith("researcher,")
    assert "simulated" in run("usage --by day_and_user")
    assert "pod16" in run("workspaces list --user researcher")
    assert run("workspaces moves --json") == {"items": [], "count": 0}


def test_users_and_quotas(run):
    assert "/accounts/link/" in run("users create student --email student@example.org")
    assert run("users promote student") == "The administrator student is active.\n"
    assert run("users demote student --json")["is_admin"] is False
    run("users suspend student")
    assert "student@example.org" in run("users list --status suspended")
    assert run("users reinstate student --json")["status"] == run("users approve student --json")["status"]
    assert "/accounts/link/" in run("users sign-in-link student")
    run("users quota student --ipus 4 --disk-gib 0.5")
    quota = run("users quota student --ipus default --ipu-hours 10 --json")["quota"]
    assert quota == {"ipus": None, "ipu_hours": 10, "workspaces": None, "disk_bytes": GIB // 2}
    assert "2 GiB" in run("projects quota student --disk-gib 2")
    assert "2 GiB" in run("projects list")


def test_the_catalogue(run):
    run("machine-types create IPUx2.big --ipus 2 --cores 4 --memory-gib 12")
    assert run("machine-types change IPUx2.big --time-limit 90m --json")["time_limit_seconds"] == 5400
    run("machine-types disable IPUx2.big")
    assert "disabled" in run("machine-types list")
    assert run("machine-types enable IPUx2.big --json")["enabled"]
    run("images describe poplar 'Plain Python'")
    assert run("images disable poplar") == "Saved poplar, which is disabled.\n"
    assert run("images enable poplar --json")["enabled"]
    assert "Plain Python" in run("images list")


def test_mistakes_are_named(run):
    for command, code in {
        "hosts show ..": "not_found",
        "hosts cordon 'a/b?c'": "not_found",
        "users suspend ''": "not_found",
        "users demote admin": "last_administrator",
        "users quota admin --ipus many": "invalid_amount",
        "users quota admin --disk-gib inf": "invalid_amount",
        "workspaces move nothing somewhere": "not_found",
        "usage --since yesterday": "invalid_request",
    }.items():
        with pytest.raises(Refusal) as refused:
            run(command)
        assert refused.value.code == code, command
