"""Git addresses and refs."""

import ipaddress
import re
import socket
from dataclasses import dataclass, field
from urllib.parse import SplitResult, unquote, urlsplit, urlunsplit

from workspaces.errors import Invalid
from workspaces.recipes.browser_links import read_page
from workspaces.recipes.text import read_line

MAX_ADDRESS_LENGTH = 1000
MAX_REF_LENGTH = 250
SHORTEST_TOKEN = 20
SHORTEST_AZURE_TOKEN = 52  # an organisation's name has at most 50 characters
TOKEN_USER = "oauth2"  # GitLab wants this name with a token, and GitHub takes any

_EXAMPLE = "Paste the address you would give to git clone, such as https://github.com/graphcore/examples."
_OWNER_AND_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9-]*/[\w.-]*\w[\w.-]*/?", re.ASCII)
_NO_SCHEME = re.compile(r"([^\s/:@]+:[^\s/@]+@)?[A-Za-z0-9][A-Za-z0-9-]*(\.[A-Za-z0-9-]+)+/.+")
_SSH = re.compile(r"(?:ssh://git@([\w.-]+)(?::\d+)?/|git@([\w.-]+):/?)(.+)", re.ASCII)
_AZURE_SSH = re.compile(
    r"(?:ssh://)?[\w.-]+@(?:ssh\.dev\.azure|vs-ssh\.visualstudio)\.com(?::22/|[:/])v3/([^/]+/[^/]+)/([^/]+)/?"
)
_ANY_SSH = re.compile(
    r"ssh://(?:\w[\w.-]*@)?(?P<host>\w[\w.-]*)(?::(?P<port>\d{1,5}))?/(?!-)[^\s\\@]+"
    r"|\w[\w.-]*@(?P<short_host>\w[\w.-]*):(?!-)[^\s\\@]+",
    re.ASCII,
)
_SSH_ONLY_NAME = re.compile(r"^(?:alt)?ssh\.(?=(?:github\.com|gitlab\.com|bitbucket\.org)$)")
_HOST_NAME = re.compile(r"[a-z0-9_]([a-z0-9_.-]*[a-z0-9])?")
# A password may hold a slash, and the scheme may have been left out.
_CREDENTIALS = re.compile(r"(?<=://)[^/]*@|(?:(?<=://)|(?<![^\s]))[^\s/:@]+:(?!//)\S*@")
_RAW_FILE = re.compile(r"https://raw\.githubusercontent\.com(/[^/]+/[^/]+)/(?:refs/(?:heads|tags)/)?")
# What git check-ref-format forbids, and a leading dash, which git would read as an option.
_BAD_REF = re.compile(r"^[-/.]|[ ~^:?*\[\\]|\.\.|@\{|//|/\.|\.lock(/|$)|[/.]$|^@$")


@dataclass(frozen=True)
class Credential:
    """A sign-in for a Git server."""

    username: str
    token: str = field(repr=False)


@dataclass(frozen=True)
class Repository:
    """A repository's address in its stored form, with what else was in the text that was pasted."""

    address: str = ""
    ref: str = ""
    link: str = ""  # a ref and then a path. Both may hold slashes, so only the remote can tell them apart.
    credential: Credential | None = None  # that was inside the address, and is no longer


@dataclass(frozen=True)
class Reach:
    """Sources on the server itself, which only an administrator of `podbay up` may name."""

    folders: bool = False
    loopback: bool = False


def read_repository(address: str, ref: str, reach: Reach, *, has_ssh_key: bool = False) -> Repository:
    """Read whatever was pasted as a repository, such as a clone address or a link, or raise `Invalid`.

    Without `has_ssh_key`, a hosting service's SSH address becomes its HTTPS one, which a token can open.
    """
    address = read_line(address, field="repository", limit=MAX_ADDRESS_LENGTH).removeprefix("git clone ")
    ref = _read_ref(ref)
    if not address:
        if ref:
            raise _bad_ref("A ref needs a repository.", "Give the repository too, or leave the ref empty.")
        return Repository()
    if address.startswith(("/", "file://")):
        return Repository(_read_folder(address, reach), ref)
    is_hosted = _SSH.fullmatch(address) or _AZURE_SSH.fullmatch(address)
    if (ssh := _ANY_SSH.fullmatch(address)) and (has_ssh_key or not is_hosted):
        _check_host((ssh["host"] or ssh["short_host"]).lower().rstrip("."), reach)
        if not 0 < int(ssh["port"] or 22) < 2**16:
            raise _bad("This is not a Git address.", _EXAMPLE)
        return Repository(address, ref)
    url = _read_url(address, reach)
    page = read_page(url)
    if page.is_unclear and not ref:
        raise _bad(
            "Podbay cannot tell from this link which branch, tag or commit it means.",
            "Give that as the ref, or paste the repository's own address for its default branch.",
        )
    ref, link = ref or _read_ref(page.ref), _read_link(page.link)
    if link and "/" not in link:
        ref, link = ref or _read_ref(link), ""
    path = (
        re.sub(r"(?<=\w)(\.git)+$", "", page.repository) if url.hostname == "github.com" else page.repository
    )
    return Repository(urlunsplit((url.scheme, _server(url), path, "", "")), ref, link, _credential(url))


def read_git_server(text: str) -> str:
    """Read where a stored token is good: a server, a group on it, or one repository."""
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
    """Say whether a stored address is a folder on the server."""
    return address.startswith("/")


def without_credentials(address: str) -> str:
    """Remove the user name and password from an address that was refused, so that it can be shown."""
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
    if ssh := _AZURE_SSH.fullmatch(address):
        address = f"https://dev.azure.com/{ssh[1]}/_git/{ssh[2]}"
    elif ssh := _SSH.fullmatch(address):
        address = f"https://{_SSH_ONLY_NAME.sub('', ssh[1] or ssh[2])}/{ssh[3]}"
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
    """Find the token in an address, which GitHub and Azure also take in the user's place."""
    user, password = (
        read_line(unquote(part or ""), field="repository", limit=MAX_ADDRESS_LENGTH)
        for part in (url.username, url.password)
    )
    if password and password != "x-oauth-basic":
        return Credential(user or TOKEN_USER, password)
    return Credential(TOKEN_USER, user) if password or _is_token(user, url) else None


def _is_token(user: str, url: SplitResult) -> bool:
    """Tell a token from a user name.

    Bitbucket and Azure put a name into the addresses that they show, and it is no secret.
    """
    top_folder = url.path.strip("/").partition("/")[0]
    is_bitbucket = url.hostname == "bitbucket.org" or "/scm/" in url.path
    if is_bitbucket or "@" in user or user.lower() == top_folder.lower():
        return False
    return len(user) >= (SHORTEST_AZURE_TOKEN if "/_git/" in url.path else SHORTEST_TOKEN)


def _read_link(text: str) -> str:
    link = read_line(text, field="repository", limit=MAX_ADDRESS_LENGTH)
    if link and {"", ".", ".."} & set(link.split("/")):
        raise _bad("The link's path is not one inside a repository.", _EXAMPLE)
    return link


def _bad(detail: str, remedy: str) -> Invalid:
    return Invalid("invalid_repository", detail, remedy, field="repository")


def _bad_ref(detail: str, remedy: str) -> Invalid:
    return Invalid("invalid_ref", detail, remedy, field="ref")
