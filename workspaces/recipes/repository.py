"""Git addresses and refs."""

import ipaddress
import re
import socket
from dataclasses import dataclass, field
from urllib.parse import SplitResult, unquote, urlsplit, urlunsplit

from workspaces.errors import Invalid
from workspaces.recipes.text import read_line

MAX_ADDRESS_LENGTH = 1000
MAX_REF_LENGTH = 250
SHORTEST_TOKEN = 20
TOKEN_USER = "oauth2"  # GitLab wants this name with a token, and GitHub takes any

_EXAMPLE = "Paste the address you would give to git clone, such as https://github.com/graphcore/examples."
_OWNER_AND_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9-]*/[\w.-]*\w[\w.-]*/?", re.ASCII)
_NO_SCHEME = re.compile(r"([^\s/:@]+:[^\s/@]+@)?[A-Za-z0-9][A-Za-z0-9-]*(\.[A-Za-z0-9-]+)+/.+")
_SSH = re.compile(r"(?:ssh://git@([\w.-]+)(?::\d+)?/|git@([\w.-]+):/?)(.+)", re.ASCII)
_HOST_NAME = re.compile(r"[a-z0-9_]([a-z0-9_.-]*[a-z0-9])?")
_GITLAB_PAGE = re.compile(r"(?P<repository>/.+?)/-/(?:(?:tree|blob|raw|commits?|tags)/(?P<rest>.+)|.*)")
# GitHub's, Gitea's and Bitbucket's, where a repository has exactly one owner.
_OWNERS_PAGE = re.compile(
    r"(?P<repository>/[^/]+/[^/]+)/(?:tree|blob|raw|commits?|releases/tag|src/(?:branch|tag|commit)|src)"
    r"/(?P<rest>.+)"
)
_ANY_GITHUB_PAGE = re.compile(r"(?P<repository>/[^/]+/[^/]+)/(?P<rest>).+")
# A password may hold a slash, and the scheme may have been left out.
_CREDENTIALS = re.compile(r"(?<=://)[^/]*@|(?:(?<=://)|(?<![^\s]))[^\s/:@]+:(?!//)\S*@")
_RAW_FILE = re.compile(r"https://raw\.githubusercontent\.com(/[^/]+/[^/]+)/(?:refs/(?:heads|tags)/)?")
# What git check-ref-format forbids, and a leading dash, which git would read as an option.
_BAD_REF = re.compile(r"^[-/.]|[ ~^:?*\[\\]|\.\.|@\{|//|/\.|\.lock(/|$)|[/.]$|^@$")


@dataclass(frozen=True)
class Credential:
    username: str
    token: str = field(repr=False)


@dataclass(frozen=True)
class Repository:
    address: str = ""
    ref: str = ""
    link: str = ""  # a ref and then a path. Both may hold slashes, so only the remote can tell them apart.
    credential: Credential | None = None  # that was inside the address, and is no longer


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
    path, link = _split_page(url)
    if link and "/" not in link:
        ref, link = ref or _read_ref(link), ""
    return Repository(urlunsplit((url.scheme, _server(url), path, "", "")), ref, link, _credential(url))


def read_git_server(text: str) -> str:
    """Where a stored token is good: a server, a group on it, or one repository."""
    text = read_line(text, field="git_url", limit=MAX_ADDRESS_LENGTH)
    try:
        url = urlsplit(text if "://" in text else f"https://{text}")
        usable = url.scheme in ("http", "https") and url.port != 0 and "@" not in url.netloc
        usable = usable and bool(_HOST_NAME.fullmatch(url.hostname or "")) and " " not in text
    except ValueError:
        usable = False
    if not usable:
        raise Invalid(
            "invalid_git_url",
            "This is not the address of a Git server.",
            "Write it like github.com, or gitlab.example.org/group, with no user name or token.",
            field="git_url",
        )
    return urlunsplit((url.scheme, _server(url), url.path.rstrip("/"), "", ""))


def is_folder(address: str) -> bool:
    return address.startswith("/")


def without_credentials(address: str) -> str:
    """What may be shown again of an address that was refused."""
    return _CREDENTIALS.sub("", address)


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
    address = _RAW_FILE.sub(
        r"https://github.com\1/blob/", address.replace("://www.github.com/", "://github.com/")
    )
    try:
        url = urlsplit(address)
        host, port = (url.hostname or "").rstrip("."), url.port
    except ValueError:
        raise _bad("This is not a Git address.", _EXAMPLE) from None
    if url.scheme not in ("https", "http", "git") or port == 0 or re.search(r"[\s\\]", address):
        raise _bad("This is not a Git address.", _EXAMPLE)
    if port and "@" in url.path:
        raise _bad("The address seems to hold a password with a slash in it.", "Write that slash as %2F.")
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


def _server(url: SplitResult) -> str:
    return url.netloc.rpartition("@")[2].lower()


def _credential(url: SplitResult) -> Credential | None:
    """GitHub takes a token in the user's place. Bitbucket and Azure show a name there that is no secret."""
    user, password = (
        read_line(unquote(part or ""), field="repository", limit=MAX_ADDRESS_LENGTH)
        for part in (url.username, url.password)
    )
    if password and password != "x-oauth-basic":
        return Credential(user or TOKEN_USER, password)
    return Credential(TOKEN_USER, user) if password or len(user) >= SHORTEST_TOKEN else None


def _split_page(url: SplitResult) -> tuple[str, str]:
    """The repository's path, and what follows it if the address is a browser's link into it."""
    path = url.path.rstrip("/")
    forms = [_GITLAB_PAGE]
    if "gitlab" not in (url.hostname or "") and not path.endswith(".git"):  # a subgroup may be called tree
        forms.append(_OWNERS_PAGE)
    if url.hostname == "github.com":
        forms.append(_ANY_GITHUB_PAGE)
    page = next(filter(None, (form.fullmatch(path) for form in forms)), None)
    link = read_line(
        unquote(page["rest"] or "") if page else "", field="repository", limit=MAX_ADDRESS_LENGTH
    )
    if {"", ".", ".."} & set(link.split("/")) and link:
        raise _bad("The link's path is not one inside a repository.", _EXAMPLE)
    path = page["repository"] if page else path
    return re.sub(r"(?<=\w)(\.git)+$", "", path) if url.hostname == "github.com" else path, link


def _bad(detail: str, remedy: str) -> Invalid:
    return Invalid("invalid_repository", detail, remedy, field="repository")


def _bad_ref(detail: str, remedy: str) -> Invalid:
    return Invalid("invalid_ref", detail, remedy, field="ref")
