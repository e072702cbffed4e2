"""Parts of the agent that need no sandbox."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workspaces.agent.channel.files import ServerNews
from workspaces.agent.config import HostConfig
from workspaces.agent.errors import HostError
from workspaces.agent.images import cache
from workspaces.agent.images.programs import find_program
from workspaces.agent.main import diagnose, run
from workspaces.agent.network import operator_settings
from workspaces.agent.sessions.disk_rules import SLACK_BYTES, DiskWatch, idle_seconds
from workspaces.agent.sessions.log import SessionLog
from workspaces.agent.volumes.folders import StoragePool
from workspaces.filesystem import read_untrusted
from workspaces.paths import bundled
from workspaces.protocol import MAX_LOG


def test_a_bad_setting_is_named(monkeypatch):
    monkeypatch.setenv("PODBAY_HOST_IPUS", "many")
    with pytest.raises(HostError, match="PODBAY_HOST_IPUS: Input should be a valid integer"):
        HostConfig()


def test_an_agent_without_a_token_says_how_to_get_one(tmp_path):
    with pytest.raises(HostError, match="PODBAY_HOST_TOKEN"):
        run(HostConfig(host_dir=tmp_path, host_token=""))


def test_hosts_that_share_a_folder_share_a_pool(tmp_path):
    def pool(host, storage):
        return StoragePool(
            HostConfig(host_dir=tmp_path / str(host), host_storage_dir=tmp_path / storage)
        ).name

    with ThreadPoolExecutor(8) as threads:
        shared = set(threads.map(pool, range(8), ["shared"] * 8))
    assert len(shared) == 1 and pool(9, "other") not in shared


def test_the_doctor_says_why_isolation_is_weak(folder, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{folder}/absent")
    said = " ".join(
        finding.text for finding in diagnose(HostConfig(host_dir=folder, sandbox_user_namespaces=False))
    )
    assert (
        "no Docker engine" in said and "PODBAY_SANDBOX_USER_NAMESPACES" in said and "plain processes" in said
    )
    assert "error" in {finding.level for finding in diagnose(HostConfig(host_dir=folder, runtime="docker"))}


def test_a_program_on_path_is_used_only_if_it_is_recent_enough(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    for version, used in (("6.2.0", True), ("6.0.16", False)):
        (on_path := tmp_path / "redis-server").write_text(f"#!/bin/sh\necho Redis server v={version} sha=0\n")
        on_path.chmod(0o755)
        found = find_program("redis-server", print)
        assert (found == on_path) is used
        assert subprocess.check_output([found, "--version"]).startswith(b"Redis server v=")


def test_a_folder_is_built_once_by_many_and_again_after_a_failure(tmp_path, monkeypatch):
    monkeypatch.setenv("PODBAY_CACHE_DIR", str(tmp_path))
    attempts = []

    def build(folder):
        folder.mkdir()
        attempts.append(folder)
        time.sleep(0.1)
        if len(attempts) == 1:
            cache.run_logged(["sh", "-c", "echo no route; exit 1"], print, what="It")

    with pytest.raises(HostError, match="It could not be built: no route"):
        cache.built_folder("thing", "1", build, print)
    with ThreadPoolExecutor(4) as threads:
        folders = set(threads.map(lambda _: cache.built_folder("thing", "1", build, print), range(4)))
    assert len(attempts) == 2 and folders == {attempts[1]}


def test_a_build_that_is_killed_says_so():
    with pytest.raises(HostError, match=r"built: halfway \(ended by a signal: Killed\)"):
        cache.run_logged(["sh", "-c", "echo halfway; kill -KILL $$"], print, what="It")


@pytest.mark.full
def test_the_installer_ends_cleanly_on_a_busy_machine(tmp_path):
    """An environment with no Python to compile ends while rattler's threads still run."""
    installer = [sys.executable, bundled("images/install.py"), bundled("images/programs/bwrap/conda.lock")]

    def install(number):
        command = [*installer, tmp_path / str(number), tmp_path / f"downloads-{number % 4}"]
        return subprocess.run(command, stdout=subprocess.DEVNULL).returncode

    with ThreadPoolExecutor(2 * os.cpu_count()) as threads:
        assert set(threads.map(install, range(100))) == {0}


def test_pips_own_configuration_is_inherited_but_no_token(tmp_path, monkeypatch):
    (tmp_path / "pip.conf").write_text("[global]\nindex-url = https://index.example.org/%20/simple\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.delenv("PIP_INDEX_URL", raising=False)
    monkeypatch.setenv("HF_TOKEN", "secret")
    monkeypatch.setenv("HF_ENDPOINT", "https://hub.example.org")
    assert {"https://index.example.org/%20/simple", "https://hub.example.org"} <= set(
        operator_settings.service_urls()
    )
    assert "secret" not in operator_settings.build_variables().values()


def test_only_regular_files_are_read_from_a_sandbox(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real/file").write_text("text")
    (tmp_path / "real/link").symlink_to("file")
    (tmp_path / "link").symlink_to("real")
    os.mkfifo(tmp_path / "real/pipe")
    paths = ["real/file", "real/link", "link/file", "real/pipe", "real", "real/pipe/file"]
    assert [read_untrusted(tmp_path, path) for path in paths] == [b"text", *[b""] * 5]


def test_a_log_arrives_whole_and_is_cut_at_its_limit(tmp_path):
    def drain(log):
        text = ""
        while chunk := log.next_chunk()[0]:
            assert chunk.offset == len(text)
            text += chunk.text
            log.delivered(chunk)
        return text

    log = SessionLog(tmp_path / "log")
    for _ in range(30):
        log.append("实验\r\n" * 10_000)
    text = drain(log)
    assert len(text) == MAX_LOG and text.endswith("reached its limit.]\n")
    assert drain(SessionLog(tmp_path / "log")) == text


@settings(derandomize=True, max_examples=200, deadline=None)
@given(quota=st.integers(0, 2**32), readings=st.lists(st.integers(0, 2**32), min_size=1, max_size=8))
def test_disk_stops_a_session_only_above_its_quota_and_above_where_it_began(quota, readings):
    watch = DiskWatch()
    for minute, used in enumerate(readings):
        watch, verdict = watch.after(used, quota, now=60.0 * minute, grace=30)
        assert (verdict == "fine") == (used <= quota)
        if verdict in ("growing", "stop"):
            lowest = min(readings[: minute + 1])
            assert lowest <= quota or used > lowest + SLACK_BYTES
    for later, verdicts in ((10**4, ("growing", "stop")), (10**4 + 30, ("stop",))):
        watch, verdict = watch.after(max(quota, *readings) + SLACK_BYTES + 1, quota, now=later, grace=30)
        assert verdict in verdicts


def test_disk_warns_first_however_far_over_and_then_stops_a_runaway_at_once():
    watch, verdicts = DiskWatch(), []
    for second, (used, quota) in enumerate([(0, 100), (2, 3), (2, 0.5), (2.9, 0.5), (3.1, 0.5)]):
        watch, verdict = watch.after(int(used * 2**30), int(quota * 2**30), now=second, grace=60)
        verdicts.append(verdict)
    assert verdicts == ["fine", "fine", "growing", "growing", "stop"]


def test_a_server_that_stopped_reporting_is_not_taken_for_idle():
    assert idle_seconds(ServerNews(last_active=100, sampled_at=102), ready_at=90, now=5000) == 2
    assert idle_seconds(ServerNews(), ready_at=90, now=5000) < 0
