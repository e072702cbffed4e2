"""The operator's own settings that builds and sandboxes inherit. No Hugging Face token is among them."""

import configparser
import os
import ssl
from pathlib import Path

import certifi

PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy")
SERVICES = (*PROXIES, "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "HF_ENDPOINT")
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
_PIP_FILES = ("/etc/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf")


def inherited_variables() -> dict[str, str]:
    settings = _settings()
    return {name: settings[name] for name in (*SERVICES, *OPTIONS) if settings.get(name)}


def service_urls() -> list[str]:
    """Where the proxy, the package indexes and the model hub are. Sandboxes must reach them."""
    settings = _settings()
    return [url for name in SERVICES for url in settings.get(name, "").split()]


def ca_bundle() -> bytes:
    """Every authority that the operator named, or else those that this machine trusts."""
    settings = _settings()
    named = {Path(settings[name]) for name in CA_VARIABLES if settings.get(name)}
    bundles = [path.read_bytes() for path in sorted(named) if path.is_file()]
    return b"\n".join(bundles) or Path(ssl.get_default_verify_paths().cafile or certifi.where()).read_bytes()


def _settings() -> dict[str, str]:
    """The environment, over pip's configuration files spelt as pip's variables."""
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
