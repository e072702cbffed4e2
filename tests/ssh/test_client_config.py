"""`podbay ssh-config`, judged by what OpenSSH makes of it."""

import json
import shlex
import subprocess
import sys
from uuid import uuid4

import pytest

from podbay.api.schemas.ssh import SshHost, SshOut
from podbay.cli import ssh_config
from tests.support.installation import free_ports

SSH = SshOut(
    gateway_url="https://gateway.example.org",
    jump_host=None,
    jump_host_key=None,
    hosts=[SshHost(workspace=uuid4(), name="mnist.podbay")],
)
OWN_CONFIGS = {
    "none": None,
    "no last line end": b"Host lab\n    User me",
    "for every host": b"Port 2200\nHost *\n    User me\n    ProxyJump lab\n    ControlPersist 10m\n",
    "from Windows": b"# caf\xe9\r\nHost lab\r\n    User me\r\n",
}


@pytest.fixture
def home(tmp_path, monkeypatch):
    (home := tmp_path / "100% o'mine").mkdir()
    monkeypatch.setenv("HOME", str(home))
    return home


def settings_for(host, config):
    listed = subprocess.run(["ssh", "-G", "-F", config, host], capture_output=True, text=True, check=True)
    return dict(line.split(" ", 1) for line in listed.stdout.splitlines())


@pytest.mark.parametrize("before", OWN_CONFIGS.values(), ids=OWN_CONFIGS)
def test_writing_adds_one_include_and_changes_no_other_host(home, tmp_path, before):
    (original := tmp_path / "original").write_bytes(before or b"")
    config = home / ".ssh/config"
    if before:
        config.parent.mkdir()
        (kept := tmp_path / "dotfiles").write_bytes(before)
        kept.chmod(0o640)
        config.symlink_to(kept)
    for _ in range(2):
        ssh_config.install(ssh_config.text("https://podbay.example.org", SSH, home / "login.json"))

    assert config.read_bytes().count(b"Include") == 1
    assert config.read_bytes().endswith(before or b"\n")
    assert (config.is_symlink(), config.stat().st_mode & 0o777) == (
        (True, 0o640) if before else (False, 0o600)
    )
    for other in ("lab", "example.org"):
        assert settings_for(other, config) == settings_for(other, original)
    ours = settings_for("mnist.podbay", config)
    assert (ours["user"], ours["controlpersist"]) == ("podbay", "no")
    assert str(home / "login.json") in shlex.split(ours["proxycommand"].replace("%%", "%"))


@pytest.mark.parametrize(
    ("saved_for", "said"),
    [("http://127.0.0.1:1", "cannot be reached"), ("https://other.test", "no longer signed in")],
)
def test_the_proxy_says_what_is_wrong_and_sends_a_token_only_to_its_server(home, saved_for, said):
    (login := home / "login.json").write_text(json.dumps({"url": saved_for, "token": "pbt_x"}))
    nobody = SSH.model_copy(update={"gateway_url": f"http://127.0.0.1:{free_ports()}"})
    (config := home / "config").write_text(ssh_config.text("http://127.0.0.1:1", nobody, login))
    assert (
        said in subprocess.run(["ssh", "-F", config, "mnist.podbay"], capture_output=True, text=True).stderr
    )


def test_the_proxy_imports_nothing_slow():
    listing = "import sys, podbay.cli.ssh_proxy; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", listing], capture_output=True, text=True, check=True
    ).stdout
    assert not {"django", "httpx", "pydantic", "rich", "typer"} & set(loaded.split())
