"""`podbay doctor`, on installations that are well and on those that are not."""

import json

import pytest

from tests.agent.control_plane import eventually
from tests.agent.harness import PLAIN
from tests.deploy.commands import podbay
from tests.faults.fleet import HOST, running_fleet
from tests.support.installation import free_ports, running_podbay


def doctor(*subjects, status=0, **settings):
    """What it found at each level, as `subject: text remedy` lines."""
    report = json.loads(podbay("doctor", "--json", *subjects, status=status, **settings))
    assert report["healthy"] == (status == 0)
    found = dict.fromkeys(["ok", "warning", "error"], "")
    for each in report["findings"]:
        found[each["level"]] += "{subject}: {text} {remedy}\n".format(**each)
    return found


def test_it_works_before_the_first_start_and_leaves_no_trace(tmp_path):
    said = podbay("doctor", "--data-dir", tmp_path / "data")
    assert "podbay up makes one" in said and "16 simulated IPUs" in said
    assert "Docker  bubblewrap  Plain processes" in said
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"signup": "sometimes"}, "PODBAY_SIGNUP"),
        ({"sync_seconds": "soon"}, "PODBAY_SYNC_SECONDS"),
        ({"host_ipus": "65"}, "PODBAY_HOST_IPUS"),
        ({"console_url": "https://podbay.example.org"}, "PODBAY_WORKSPACE_DOMAIN"),
    ],
)
def test_it_names_a_wrong_setting(tmp_path, settings, words):
    assert words in doctor("settings", status=1, data_dir=tmp_path, **settings)["error"]


def test_it_names_each_part_that_does_not_answer_and_shows_no_password(tmp_path):
    nowhere = f"127.0.0.1:{free_ports()}"
    urls = {
        "database_url": f"postgresql://podbay:hunter2@{nowhere}/podbay",
        "redis_url": f"redis://:hunter2@{nowhere}",
        **dict.fromkeys(["console_url", "gateway_url", "url"], f"http://{nowhere}"),
    }
    found = doctor(status=1, data_dir=tmp_path, host_token="a token", **urls)
    subjects = {line.partition(":")[0] for line in found["error"].splitlines()}
    assert subjects == {"database", "redis", "web", "gateway", "agent"}
    assert "hunter2" not in str(found)


@pytest.mark.full
def test_it_finds_a_podbay_up_by_its_data_folder():
    with running_podbay(PLAIN) as up:
        arguments = ["doctor", "--data-dir", up.data]
        said = eventually(
            lambda: (done := up.podbay(*arguments)).returncode == 0 and done.stdout, "good health", 300
        )
        assert f"127.0.0.1:{up.port + 1} answers" in said and "local is ready" in said


@pytest.mark.full
def test_it_finds_what_is_wrong_with_a_fleet():
    with running_fleet() as fleet:
        variables = fleet.control_variables.items()
        settings = {
            key.removeprefix("PODBAY_"): value for key, value in variables if key.startswith("PODBAY_")
        }
        settings["HOST_SILENCE_SECONDS"] = 600
        eventually(lambda: fleet.ask("SELECT swept_at FROM workspaces_installation")[0].swept_at, "a sweep")
        found = doctor(**settings)
        assert not found["warning"] and f"{HOST} is ready; 2 of 2 simulated IPUs" in found["ok"]

        fleet.kill("worker", "agent", "web")
        fleet.ask("UPDATE workspaces_installation SET swept_at = now() - interval '1 hour' RETURNING id")
        fleet.ask("UPDATE workspaces_host SET clock_skew_seconds = -90 RETURNING id")
        fleet.redis.config_set("maxmemory-policy", "allkeys-lru")
        found = doctor(status=1, **settings | {"HOST_REDIS_URL": fleet.redis_url})
        assert "1 min 30 s behind" in found["warning"]
        for words in ("sweep was 1 h", "noeviction", "control plane's tasks", "web: "):
            assert words in found["error"]

        newest = "SELECT max(id) FROM django_migrations WHERE app = 'workspaces'"
        fleet.ask(f"DELETE FROM django_migrations WHERE id = ({newest}) RETURNING id")
        assert "Run podbay migrate" in doctor("database", status=1, **settings)["error"]
