"""What an operator is told when an agent cannot start, or isolates weakly."""

import pytest

from workspaces.agent.config import HostConfig
from workspaces.agent.errors import HostError
from workspaces.agent.main import diagnose, run


def test_a_bad_setting_is_named(monkeypatch):
    monkeypatch.setenv("PODBAY_HOST_IPUS", "many")
    with pytest.raises(HostError, match="PODBAY_HOST_IPUS: Input should be a valid integer"):
        HostConfig()


def test_an_agent_without_a_token_says_how_to_get_one(tmp_path):
    with pytest.raises(HostError, match="PODBAY_HOST_TOKEN"):
        run(HostConfig(host_dir=tmp_path, host_token=""))


def test_the_doctor_says_why_isolation_is_weak(folder, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{folder}/absent")
    said = " ".join(
        finding.text for finding in diagnose(HostConfig(host_dir=folder, sandbox_user_namespaces=False))
    )
    assert (
        "no Docker engine" in said and "PODBAY_SANDBOX_USER_NAMESPACES" in said and "plain processes" in said
    )
    assert "error" in {finding.level for finding in diagnose(HostConfig(host_dir=folder, runtime="docker"))}
