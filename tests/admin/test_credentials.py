"""Where the operator's and people's credentials may go: the network, logs and the process list."""

import datetime
import json
import logging
import os
import socket
import subprocess
import sys

import psutil
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from kombu.exceptions import OperationalError
from pydantic import ValidationError

from podbay.accounts.sign_in_link import link_for
from podbay.cli.client import Client
from podbay.services import logs
from podbay.settings import backends, names
from podbay.settings.config import Config
from tests.agent.control_plane import eventually
from tests.support.installation import free_ports
from workspaces.agent.config import HostConfig
from workspaces.agent.errors import HostError
from workspaces.agent.images.programs import find_program
from workspaces.agent.network.control_plane import ControlPlaneClient
from workspaces.agent.network.wake_listener import WakeListener
from workspaces.errors import Refusal
from workspaces.wake import wake_app

PODBAY = [sys.executable, "-P", "-m", "podbay"]


@pytest.mark.parametrize(
    ("setting", "plain", "secure"),
    [
        ("database_url", "postgresql://me:hunter2@{}/podbay", "postgresql://me:x@{}/p?sslmode=verify-full"),
        ("database_url", "postgresql://me:hunter2@/podbay?host={}", "postgresql://me:x@/p?host=/run/{}"),
        ("redis_url", "redis://:hunter2@{}", "rediss://:hunter2@{}"),
        ("email_url", "smtp://{}", "smtp+tls://me:hunter2@{}"),
    ],
)
def test_a_service_on_another_machine_needs_tls_or_the_operators_word(monkeypatch, setting, plain, secure):
    with pytest.raises(ValidationError, match=r"add far\.example to PODBAY_PLAINTEXT_HOSTS") as refused:
        Config(**{setting: plain.format("far.example")})
    assert "hunter2" not in str(refused.value)
    monkeypatch.setenv("PODBAY_PLAINTEXT_HOSTS", "other, Near.example")
    for url in (secure.format("far.example"), plain.format("near.example"), plain.format("127.0.0.1")):
        assert getattr(Config(**{setting: url}), setting) == url


@pytest.mark.parametrize(
    ("setting", "url"),
    [
        ("database_url", "postgresql://me:hunter2/x@localhost/podbay"),
        ("redis_url", "redis://localhost:1#hunter2@localhost"),
        ("redis_url", "rediss://:hunter2@localhost?ssl_cert_reqs=yes"),
        ("email_url", "smtp://me:hunter2@localhost?tls=true"),
        ("email_url", "imap://me:hunter2@localhost"),
    ],
)
def test_a_url_that_would_be_misread_is_refused_without_its_password(setting, url):
    with pytest.raises(ValidationError, match=setting) as refused:
        Config(**{setting: url})
    assert "hunter2" not in str(refused.value)


def test_neither_agent_nor_client_sends_its_token_in_the_clear(monkeypatch, tmp_path, caplog):
    url = "http://far.example:8000"
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    with pytest.raises(HostError, match="PODBAY_PLAINTEXT_HOSTS"):
        ControlPlaneClient(HostConfig(url=url))
    with pytest.raises(Refusal, match="PODBAY_PLAINTEXT_HOSTS"):
        Client(url, "pbt_x")
    WakeListener(print).listen("redis://host:hunter2@far.example", "pod")
    assert "Redis is not used" in caplog.text

    monkeypatch.setenv("PODBAY_PLAINTEXT_HOSTS", "far.example")
    ControlPlaneClient(HostConfig(url=url))
    Client(url, "pbt_x").remember()
    monkeypatch.delenv("PODBAY_PLAINTEXT_HOSTS")
    assert Client.signed_in().url == url


def test_a_proxy_does_not_see_the_token_of_a_plain_request(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        with pytest.raises(Refusal, match="refused"):
            Client(f"http://127.0.0.1:{free_ports()}", "pbt_x").get_text("/me")


def certify_localhost(folder):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=redis")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "tls.pem").write_bytes(certificate.public_bytes(pem) + private)
    return folder / "tls.pem"


def test_celery_verifies_the_certificate_and_name_of_a_redis_with_tls(tmp_path):
    pem, port = certify_localhost(tmp_path), free_ports()
    options = f"--port 0 --tls-port {port} --bind 127.0.0.1 --tls-auth-clients no"
    command = [find_program("redis-server", print), *options.split()]

    def connect(url):
        with wake_app(backends.celery_broker(url)) as app, app.connection_for_write() as connection:
            return connection.ensure_connection(max_retries=0).default_channel.client.ping()

    with subprocess.Popen([*command, "--tls-cert-file", pem, "--tls-key-file", pem], cwd=tmp_path) as server:
        try:
            eventually(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0, "Redis")
            assert connect(f"rediss://localhost:{port}?ssl_ca_certs={pem}")
            with pytest.raises(OperationalError, match=r"self.signed"):
                connect(f"rediss://localhost:{port}")
            with pytest.raises(OperationalError, match="mismatch"):
                connect(f"rediss://127.0.0.1:{port}?ssl_ca_certs={pem}")
        finally:
            server.kill()


@pytest.mark.parametrize("formatter", [logs.TextFormatter(), logs.JsonFormatter()], ids=["text", "json"])
def test_logs_hold_no_credential(world, formatter):
    link, token = link_for(world.admin()), world.host().token
    text = f'{link} "{token}" redis://host:hunter2@redis /enter?ticket=hunter2&page=lab'
    try:
        raise OSError(text)
    except OSError:
        line = formatter.format(logging.makeLogRecord({"msg": text, "exc_info": sys.exc_info()}))
    assert not any(secret in line for secret in (link.rpartition("/")[2], token, "hunter2"))
    assert "@redis" in line and "&page=lab" in line
    assert isinstance(formatter, logs.TextFormatter) or json.loads(line)


def test_a_token_given_as_an_option_leaves_the_process_list(tmp_path):
    variables = {**os.environ, "PODBAY_HOST_DIR": str(tmp_path), "PODBAY_RUNTIME": "process"}
    command = [*PODBAY, "host", "--token", "pbh_secret", "--url", f"http://127.0.0.1:{free_ports()}"]
    with subprocess.Popen(command, env=variables) as agent:
        try:
            eventually((tmp_path / "agent.lock").exists, "the agent to start")
            assert psutil.Process(agent.pid).cmdline() == [*PODBAY, "host", *command[-2:]]
        finally:
            agent.kill()


def test_a_misspelt_setting_is_refused_and_an_unknown_one_named(monkeypatch):
    monkeypatch.setenv("PODBAY_SERVICE_PORT", "80")
    assert names.check() == ["PODBAY_SERVICE_PORT is not a setting, and has no effect."]
    variables = {**os.environ, "PODBAY_SINGUP": "closed"}
    done = subprocess.run(
        [*PODBAY, "serve", "beat"], env=variables, capture_output=True, text=True, timeout=99
    )
    assert (done.returncode, "Did you mean PODBAY_SIGNUP?" in done.stderr) == (1, True)
