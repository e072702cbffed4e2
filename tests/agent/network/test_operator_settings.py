"""The operator's proxy and indexes reach sandboxes, and their credentials only if they are named."""

import pytest

from tests.agent.harness import BUBBLEWRAP, running_host
from workspaces.agent.network import operator_settings
from workspaces.agent.network.credentials import public_address
from workspaces.protocol import Command


@pytest.mark.parametrize(
    ("address", "public"),
    [
        ("https://me:pass@index.example.org/simple", "https://index.example.org/simple"),
        ("https://token@index.example.org/simple", "https://index.example.org/simple"),
        ("http://me:p@s/s?@proxy.example.org:3128", "http://proxy.example.org:3128"),
        ("me:pass@proxy.example.org:3128", "proxy.example.org:3128"),
        ("https://index.example.org/simple?token=pass", "https://index.example.org/simple"),
        ("https://conda.example.org/t/token/conda-forge", "https://conda.example.org/conda-forge"),
    ],
)
def test_an_address_loses_its_credentials_however_they_are_written(address, public):
    assert public_address(address) == public


def test_a_private_key_in_the_certificate_file_is_left_out(tmp_path, monkeypatch):
    key = "-----BEGIN EC PRIVATE KEY-----\nsecret\n-----END EC PRIVATE KEY-----"
    (tmp_path / "both.pem").write_text(f"{key}\nthe certificate")
    monkeypatch.setenv("PIP_CERT", str(tmp_path / "both.pem"))
    assert (
        b"the certificate" in operator_settings.ca_bundle()
        and b"\nsecret\n" not in operator_settings.ca_bundle()
    )


@pytest.mark.parametrize("mode", [BUBBLEWRAP, pytest.param("docker", marks=pytest.mark.full)])
def test_a_sandbox_gets_only_the_credentials_that_are_named_for_it(mode, host, tmp_path):
    """`host` has built the images, so that the second agent needs no index."""
    (tmp_path / "pip.conf").write_text("[global]\nextra-index-url = https://me:withheld@127.0.0.1:1/simple\n")
    settings = {
        "PIP_CONFIG_FILE": str(tmp_path / "pip.conf"),
        "ALL_PROXY": "http://me:withheld@127.0.0.1:2",
        "NO_PROXY": "127.0.0.1",
        "HF_ENDPOINT": "https://me:shared@127.0.0.1:3",
        "PODBAY_SANDBOX_CREDENTIALS": "HF_ENDPOINT",
    }
    look = "env; cat /proc/*/environ /opt/podbay/control/*.json; ls /etc/pip.conf"
    with running_host(mode, **settings) as own:
        job = own.order(command=Command(command=["sh", "-c", f"({look}) 2>/dev/null; true"])).ready()
        job.gone()
        assert "withheld" not in job.log + str(own.facts.notices) + own.log
        assert "\n/etc/pip.conf" not in job.log
        for given in ("all_proxy=http://127.0.0.1:2", "=https://127.0.0.1:1/simple", "=https://me:shared@"):
            assert given in job.log
        told = [notice.split()[0] for notice in own.facts.notices if "PODBAY_SANDBOX_CREDENTIALS" in notice]
        assert told == ["ALL_PROXY", "PIP_EXTRA_INDEX_URL"]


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
