"""The operator's own settings that builds and sandboxes inherit. No Hugging Face token is among them."""

import configparser
import os
import re
import ssl
from collections.abc import Collection
from pathlib import Path

import certifi

from workspaces.agent.network.credentials import public_address

PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy")
SERVICES = (*PROXIES, "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PODBAY_CONDA_CHANNEL", "HF_ENDPOINT")
OPTIONS = (
    "NO_PROXY",
    "no_proxy",
    "PIP_DEFAULT_TIMEOUT",
    "PIP_RETRIES",
    "PIP_TRUSTED_HOST",
    "HF_HUB_DISABLE_TELEMETRY",
    "HF_HUB_DISABLE_XET",
    "HF_HUB_DOWNLOAD_TIMEOUT",
    "HF_HUB_ETAG_TIMEOUT",
    "HF_HUB_OFFLINE",
)
CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO")
_PRIVATE_KEY = re.compile(rb"-----BEGIN ([A-Z ]*PRIVATE KEY)-----.*?-----END \1-----", re.DOTALL)
_PIP_FILES = ("/etc/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf")


def build_variables() -> dict[str, str]:
    """Give the settings as the operator wrote them, credentials included.

    A proxy is given in both cases, since apt and curl read only `http_proxy`, and others only `HTTP_PROXY`.
    """
    settings = _settings()
    variables = {name: settings[name] for name in (*SERVICES, *OPTIONS) if settings.get(name)}
    for name in (*PROXIES, "NO_PROXY", "no_proxy"):
        if name in variables:
            variables.setdefault(name.swapcase(), variables[name])
    return variables


def sandbox_variables(shared: Collection[str]) -> dict[str, str]:
    """Give the settings for users' eyes: only the variables named in `shared` keep their credentials.

    The others keep their addresses, or pip would turn to PyPI for packages that are meant to be private.
    """
    return {
        name: value if name.upper() in shared else _public(name, value)
        for name, value in build_variables().items()
    }


def withheld_notices(shared: Collection[str]) -> list[str]:
    """Tell the operator which credentials sandboxes do not get."""
    given = sandbox_variables(shared)
    names = sorted({name.upper() for name, value in build_variables().items() if value != given[name]})
    return [
        f"{name} holds credentials, and sandboxes get it without them. "
        "If every user may read them, add its name to PODBAY_SANDBOX_CREDENTIALS."
        for name in names
    ]


def service_urls() -> list[str]:
    """List the addresses of the proxy, the package indexes and the model hub. Sandboxes must reach them."""
    variables = sandbox_variables(shared=())
    return list(dict.fromkeys(url for name in SERVICES for url in variables.get(name, "").split()))


def ca_bundle() -> bytes:
    """Give, as PEM, every authority that the operator named, or else those that this machine trusts."""
    settings = _settings()
    named = {Path(settings[name]) for name in CA_VARIABLES if settings.get(name)}
    bundles = [_PRIVATE_KEY.sub(b"", path.read_bytes()) for path in sorted(named) if path.is_file()]
    return b"\n".join(bundles) or Path(ssl.get_default_verify_paths().cafile or certifi.where()).read_bytes()


def ssl_context() -> ssl.SSLContext:
    """Make a context for the agent's own connections that trusts `ca_bundle`."""
    return ssl.create_default_context(cadata=ca_bundle().decode("ascii", "ignore"))


def _public(name: str, value: str) -> str:
    return " ".join(map(public_address, value.split())) if name in SERVICES else value


def _settings() -> dict[str, str]:
    """Read the environment, and below it pip's configuration files, spelt as pip's variables."""
    parser = configparser.RawConfigParser()
    try:
        parser.read(os.path.expanduser(path) for path in (*_PIP_FILES, os.environ.get("PIP_CONFIG_FILE", "")))
    except (configparser.Error, UnicodeError):
        return dict(os.environ)  # pip itself will say what is wrong with the file
    from_files = {
        f"PIP_{key.upper().replace('-', '_')}": " ".join(value.split())
        for section in ("global", "install")
        if parser.has_section(section)
        for key, value in parser.items(section)
    }
    return from_files | dict(os.environ)
