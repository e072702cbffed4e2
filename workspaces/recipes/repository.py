"""Git addresses and refs."""

import ipaddress
import re
import socket
from dataclasses import dataclass
from urllib.parse import SplitResult, unquote, urlsplit, urlunsplit

from workspaces.errors import Invalid
from workspaces.recipes.text import read_line

MAX_ADDRESS_LENGTH = 1000
MAX_REF_LENGTH = 250

_EXAMPLE = "Paste the address you would give to git clone, such as https://github.com/graphcore/examples."
_OWNER_AND_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9-]*/[\w.-]*\w[\w.-]*/?", re.ASCII)
_NO_SCHEME = re.compile(r"[A-Za-z0-9][A-Za-z0-9-]*(\.[A-Za-z0-9-]+)+/.+")
_SSH = re.compile(r"(?:ssh://git@([\w.-]+)(?::\d+)?/|git@([\w.-]+):/?)(.+)", re.ASCII)
_HOST_NAME = re.compile(r"[a-z0-9_]([a-z0-9_.-]*[a-z0-9])?")
_GITLAB_PAGE = re.compile(r"(?P<repository>/.+?)/-/(?:tree|blob|commit|tags)/(?P<rest>.+)")
_GITHUB_PAGE = re.compile(r"(?P<repository>/[^/]+/[^/]+)/(?:tree|blob|commit|releases/tag)/(?P<rest>.+)")
# What git check-ref-format forbids, and a leading dash, which git would read as an option.
_BAD_REF = re.compile(r"^[-/.]|[ ~^:?*\[\\]|\.\.|@\{|//|/\.|\.lock(/|$)|[/.]$|^@$")


@dataclass(frozen=True)
class Repository:
    address: str = ""
    ref: str = ""


@dataclass(frozen=True)
class Reach:
    """Sources on the server itself, which only an administrator of `podbay up` may name."""

    folders: bool = False
    loopback: bool = False


def read_repository(address: str, ref: str, reach: Reach) -> Repository:
    address = read_line(address, field="repository", limit=MAX_ADDRESS_LENGTH).removeprefix("git clone ")
    ref = _read_ref(ref)
    if not address:
        if ref:
            raise _bad_ref("A ref needs a repository.", "Give the repository too, or leave the ref empty.")
        return Repository()
    if address.startswith(("/", "file://")):
        return Repository(_read_folder(address, reach), ref)
    url = _read_url(address, reach)
    path, linked_ref = _split_page(url, ref)
    return Repository(urlunsplit((url.scheme, url.netloc.lower(), path, "", "")), linked_ref or ref)


def is_folder(address: str) -> bool:
    return address.startswith("/")


def without_credentials(address: str) -> str:
    """What may be shown again of an address that was refused."""
    return re.sub(r"(?<=://)[^/]*@", "", address)


def _read_ref(text: str) -> str:
    ref = read_line(text, field="ref", limit=MAX_REF_LENGTH)
    if _BAD_REF.search(ref):
        raise _bad_ref(
            f"“{ref}” cannot be the name of a branch, tag or commit.",
            "Check its spelling, or leave it empty for the default branch.",
        )
    return ref


def _read_folder(address: str, reach: Reach) -> str:
    if not reach.folders:
        raise _bad(
            "A folder on the server can be used only by an administrator, under podbay up.",
            "Push it to a Git server and paste that address.",
        )
    path = unquote(address.removeprefix("file://")) if address.startswith("file://") else address
    if not path.startswith("/"):
        raise _bad("The folder's path is not absolute.", "Write it from the root, as in /home/me/project.")
    return read_line(path, field="repository", limit=MAX_ADDRESS_LENGTH).rstrip("/") or "/"


def _read_url(address: str, reach: Reach) -> SplitResult:
    if ssh := _SSH.fullmatch(address):  # a sandbox has no SSH key, and a public repository needs none
        address = f"https://{ssh[1] or ssh[2]}/{ssh[3]}"
    elif _OWNER_AND_NAME.fullmatch(address):
        address = f"https://github.com/{address}"
    elif _NO_SCHEME.fullmatch(address):
        address = f"https://{address}"
    try:
        url = urlsplit(address)
        host, port = (url.hostname or "").rstrip("."), url.port
    except ValueError:
        raise _bad("This is not a Git address.", _EXAMPLE) from None
    if url.scheme not in ("https", "http", "git") or port == 0 or re.search(r"[\s\\]", address):
        raise _bad("This is not a Git address.", _EXAMPLE)
    if "@" in url.netloc:
        raise _bad(
            "The address holds a user name or password, which Podbay does not store.",
            "Leave it out. For a private repository, create an empty workspace and clone in its terminal.",
        )
    _check_host(host, reach)
    if not url.path.strip("/"):
        raise _bad("The address names a server but no repository.", _EXAMPLE)
    return url


def _check_host(host: str, reach: Reach) -> None:
    ip = _as_ip(host)
    if ip is None and not _HOST_NAME.fullmatch(host):
        raise _bad("The address has no valid server name.", _EXAMPLE)
    if ip and (ip.is_link_local or ip.is_multicast):
        raise _bad("Workspaces cannot reach that address.", _EXAMPLE)
    loopback = (ip.is_loopback or ip.is_unspecified) if ip else host.split(".")[-1] == "localhost"
    if loopback and not reach.loopback:
        raise _bad(
            "The address points at the server itself, which workspaces may not use.",
            "Use an address that other machines can reach.",
        )


def _as_ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        if ":" in host:
            ip = ipaddress.IPv6Address(host)
            return ip.ipv4_mapped or ip
        return ipaddress.IPv4Address(socket.inet_aton(host))  # also reads 127.1 and 0x7f000001, as git would
    except (OSError, ValueError):
        return None


def _split_page(url: SplitResult, ref: str) -> tuple[str, str]:
    """The repository's path, and the ref if the address is a browser's link to one."""
    path = url.path.rstrip("/")
    page = _GITLAB_PAGE.fullmatch(path) or (url.hostname == "github.com" and _GITHUB_PAGE.fullmatch(path))
    if not page:
        return path, ""
    rest = unquote(page["rest"])
    if ref:
        return page["repository"], ""
    if "/" in rest:
        raise _bad(
            "This link leads inside a repository, and does not show where the branch's name ends.",
            f"Give the branch as the ref, or use {url.scheme}://{url.netloc}{page['repository']}.",
        )
    return page["repository"], _read_ref(rest)


def _bad(detail: str, remedy: str) -> Invalid:
    return Invalid("invalid_repository", detail, remedy, field="repository")


def _bad_ref(detail: str, remedy: str) -> Invalid:
    return Invalid("invalid_ref", detail, remedy, field="ref")
