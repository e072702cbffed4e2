"""Builds from the operator's mirrors. A relay of Debian's archive stands in for a country's, or a cache."""

import base64
import functools
import hashlib
import io
import json
import lzma
import os
import re
import subprocess
import sys
import tarfile
import threading
from contextlib import closing
from http.server import ThreadingHTTPServer
from uuid import uuid4

import pytest

from tests.agent.harness import CHECKOUT, engine, require
from tests.agent.services import Services
from tests.support.handler import QuietHandler
from workspaces.agent.config import HostConfig
from workspaces.agent.errors import HostError
from workspaces.agent.images import debian, debian_archive, dockerfiles, environments
from workspaces.agent.images.debian_mirror import mirror_in, own_debian_mirror
from workspaces.agent.network import operator_settings
from workspaces.agent.runtimes.docker.engine import Engine

PASSWORD = "hunter2-of-the-mirror"
PACKAGES, IN_RELEASE = f"/debian/dists/bookworm/{debian_archive.INDEX}", "/debian/dists/bookworm/InRelease"


@functools.cache
def from_debian(path):
    with debian_archive.connect(HostConfig().debian_mirror or own_debian_mirror()) as client:
        answer = client.get(path.removeprefix("/debian/"))
        return answer.status_code, answer.content


class Relay(QuietHandler):
    def do_GET(self):
        signed_in = (
            self.headers["Authorization"] == f"Basic {base64.b64encode(f'me:{PASSWORD}'.encode()).decode()}"
        )
        status, body = from_debian(self.path) if signed_in else (401, b"")
        self.answer(status, self.server.replaced.get(self.path, body))


@pytest.fixture
def mirror():
    """It speaks only HTTP, and wants a password."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        server.replaced, server.url = {}, f"http://me:{PASSWORD}@127.0.0.1:{server.server_port}/debian"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def build(tmp_path):
    """Builds Dockerfile lines on the base image as the agent does, and gives the tag and the log."""
    require("docker")
    tag = f"localhost/podbay-test-build:{uuid4().hex}"
    base = dockerfiles.base_image(engine(), HostConfig().debian_mirror, print)

    def build(*lines, mirror=None):
        steps = ["ARG BASE", "FROM $BASE", *lines]
        (tmp_path / "Dockerfile").write_text("\n".join(steps))
        with Engine().api() as api:
            dockerfiles.run_build(api, tmp_path, "Dockerfile", tag, base, mirror, (log := []).append)
        return tag, "\n".join(log)

    yield build
    if engine().images(tag):
        engine().remove_image(tag)


@pytest.mark.parametrize(
    ("sources", "found"),
    [
        ("# deb http://z/debian x\ndeb [arch=amd64] http://a:3142/debian/ x main", "http://a:3142/debian"),
        ("deb http://a/debian-security x main\ndeb\thttps://b/debian x main\n", "https://b/debian"),
        ("Types: deb\n# http://a/debian\nURIs: http://c/debian\nSuites: x\n", "http://c/debian"),
        ("deb cdrom:[Debian]/ x main\nURIs: mirror+file:///etc/apt/mirrors/debian.list", None),
    ],
)
def test_the_machines_own_mirror_is_taken_as_apt_has_it(sources, found):
    assert mirror_in(sources) == found


def test_a_mirror_that_changes_what_debian_signed_is_refused(mirror):
    listing = lzma.decompress(from_debian(PACKAGES)[1])
    only_keys = re.search(rb"(?ms)^Package: debian-archive-keyring$.*?\n\n", listing)[0]
    mirror.replaced[PACKAGES] = lzma.compress(only_keys)
    with pytest.raises(HostError, match="not the one that Debian signed"):
        debian.write_root(mirror.url, io.BytesIO(), print)
    mirror.replaced[IN_RELEASE] = from_debian(IN_RELEASE)[1].replace(b"Origin: Debian", b"Origin: Mirror")
    with pytest.raises(HostError, match="does not bear Debian's signature"):
        debian.write_root(mirror.url, io.BytesIO(), print)


@pytest.mark.full
def test_debians_file_system_is_made_from_a_mirror_without_https(mirror):
    debian.write_root(mirror.url, archive := io.BytesIO(), print)
    archive.seek(0)
    with tarfile.open(fileobj=archive) as root:
        assert {"./usr/bin/apt-get", "./usr/bin/bash", "bootstrap/libc6.deb"} <= set(root.getnames())
        sources = root.extractfile("etc/apt/sources.list").read().decode()
    assert sources == f"deb http://127.0.0.1:{mirror.server_port}/debian bookworm main\n"


@pytest.mark.full
def test_apt_signs_in_to_the_mirror_in_a_build(mirror, build):
    sources = f"deb http://127.0.0.1:{mirror.server_port}/debian bookworm main"
    update = f"RUN echo {sources} > /etc/apt/sources.list && apt-get update --error-on=any"
    assert "Fetched" in build(update, mirror=mirror.url)[1]


@pytest.mark.parametrize("helper", [{"credsStore": "gone"}, {"credHelpers": {"registry.invalid": "gone"}}])
def test_a_build_does_not_ask_a_credential_helper(build, helper, tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text(json.dumps(helper))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    assert "Successfully tagged" in build()[1]


@pytest.mark.full
def test_a_build_has_the_operators_proxy_and_keeps_no_password(build, mirror, monkeypatch):
    monkeypatch.delenv("http_proxy", raising=False)
    monkeypatch.setenv("HTTP_PROXY", f"http://me:{PASSWORD}@proxy.invalid:3128")
    tag, log = build(
        f"RUN for each in $http_proxy {uuid4()}; do echo $each; echo $each | rev; done", mirror=mirror.url
    )
    assert os.environ["HTTP_PROXY"][::-1] in log
    layers = [each["Id"] for each in engine().history(tag) if each["Id"] != "<missing>"]
    assert PASSWORD not in f"{log} {engine().history(tag)} {list(map(engine().inspect_image, layers))}"


@pytest.mark.full
def test_the_python_that_sandboxes_mount_keeps_no_password_of_the_index(tmp_path, monkeypatch):
    conda = environments.conda_environment(environments.image_definition("pytorch"), print, is_mounted=True)
    monkeypatch.setenv("PODBAY_CACHE_DIR", str(tmp_path / "cache"))
    with closing(Services(tmp_path)) as index:
        index.publish("private")
        digest = hashlib.sha256(index.packages["private"]).hexdigest()
        (tmp_path / "wheels.lock").write_text(f"private==1.0 --hash=sha256:{digest}\n")
        monkeypatch.setenv("PIP_INDEX_URL", f"{index.url}/simple".replace("//", f"//me:{PASSWORD}@"))
        folder = environments._with_wheels("mine", tmp_path, conda, (log := []).append)
    assert (folder / "bin/private").exists()
    assert subprocess.run(["grep", "-rl", PASSWORD, folder], capture_output=True).returncode == 1
    assert PASSWORD not in str(log)


def test_an_installer_trusts_an_authority_whichever_variable_names_it(tmp_path, monkeypatch):
    (authority := tmp_path / "authority.crt").write_text("the operator's authority")
    for name in operator_settings.CA_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("CURL_CA_BUNDLE", str(authority))
    look = 'grep -l "operator.s authority" $PIP_CERT $SSL_CERT_FILE | wc -l'
    environments._run_installer(["sh", "-c", look], tmp_path, (log := []).append)
    assert log == ["2"]


def test_an_installer_gets_pips_index_but_no_setting_that_would_break_a_build(tmp_path, monkeypatch):
    (settings := tmp_path / "pip.conf").write_text("[global]\nindex-url = http://index.invalid\ntarget = /x")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(settings))
    monkeypatch.setenv("PIP_REQUIRE_VIRTUALENV", "1")
    monkeypatch.delenv("PIP_INDEX_URL", raising=False)
    environments._run_installer([sys.executable, "-m", "pip", "config", "list"], tmp_path, (log := []).append)
    assert ":env:.index-url='http://index.invalid'" in log
    assert not re.search("target|virtualenv", str(log))


NFS_LOCKS = """
import errno, fcntl, os, runpy, sys
def flock(file, operation):
    if fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
        raise OSError(errno.EBADF, "Bad file descriptor")
fcntl.flock = flock
runpy.run_path("scripts/setup", run_name="__main__")
"""


def test_setup_runs_where_only_a_file_open_for_writing_can_be_locked():
    """As on NFS, by flock(2)."""
    subprocess.run(["python3", "-c", NFS_LOCKS], cwd=CHECKOUT, check=True)
