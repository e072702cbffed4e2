"""Refuses a service's URL that is malformed, or that would send credentials without TLS."""

from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from workspaces import plaintext


def check_database(url: str) -> str:
    """Refuse a remote database with no `sslmode`: libpq would verify no server, and might skip TLS."""
    parts = _split(url)
    options = dict(parse_qsl(parts.query))
    host = options.get("host") or unquote(parts.hostname or "")
    if host and not host.startswith("/") and "sslmode" not in options:
        _require_allowed(host, "add ?sslmode=verify-full&sslrootcert=FILE")
    return url


def check_redis(url: str) -> str:
    """Refuse a Redis address whose password would cross the network unencrypted."""
    parts = _split(check_hosts_redis(url))
    if parts.scheme == "redis" and parts.password:
        _require_allowed(parts.hostname or "localhost", "use rediss://")
    return url


def check_hosts_redis(url: str) -> str:
    """Check a Redis address's form. Each host decides for itself whether to go without TLS."""
    asked = dict(parse_qsl(_split(url).query)).get("ssl_cert_reqs", "required")
    if asked not in ("required", "optional", "none"):  # kombu would take anything else for none
        raise ValueError("ssl_cert_reqs must be required, optional or none")
    return url


def check_email(url: str) -> str:
    """Refuse a mail server's address that is malformed, or is remote and has no TLS."""
    parts = _split(url)
    if url and (not parts.hostname or parts.query or parts.path.strip("/")):
        raise ValueError("write smtp+tls://USER:PASSWORD@HOST:PORT, with no path and no options")
    if parts.scheme == "smtp":  # even with no password, the mail holds links that reset people's
        _require_allowed(parts.hostname or "", "use smtp+tls:// or smtps://")
    return url


def _split(url: str) -> SplitResult:
    """Split a URL, with an error of our own: the library's would quote a piece of the password."""
    try:
        parts = urlsplit(url)
        is_whole = (
            parts.port != 0 and not parts.fragment and (parts.scheme == "unix" or "@" not in parts.path)
        )
    except ValueError:
        is_whole = False
    if not is_whole:
        raise ValueError("it is not a URL; check its port, and write / ? # in a password as %2F %3F %23")
    return parts


def _require_allowed(host: str, secure_way: str) -> None:
    if not plaintext.is_allowed(host):
        raise ValueError(
            f"credentials could cross the network unencrypted; {plaintext.remedy(host, secure_way)}"
        )
