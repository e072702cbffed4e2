"""Reads a browser's link into a repository: which repository it is, and which version and path it shows."""

import re
from dataclasses import dataclass
from urllib.parse import SplitResult, parse_qs, unquote


@dataclass(frozen=True)
class Page:
    """What a link shows."""

    repository: str  # its path on the server
    ref: str = ""
    link: str = ""  # a ref and then a path. Both may hold slashes, so only the remote can tell them apart.
    is_unclear: bool = False  # it may show some version, but the link does not say which


_AZURE = re.compile(r"(?P<repository>.*/_git/[^/]+)(?:/(?P<page>.+))?")
_GITLAB = re.compile(r"(?P<repository>/.+?)/(?:-/|(?=merge_requests/\d+))(?P<page>.*)")
# GitHub's, Gitea's and Bitbucket's, where a repository has exactly one owner.
_ONE_OWNER = re.compile(r"(?P<repository>/[^/]+/[^/]+)/(?P<page>.+)")
_ONLY_PAGES = ("github.com", "bitbucket.org")  # where no repository has a longer path

_NO_VERSION = re.compile(
    r"(?:issues|actions|discussions|projects|security|settings|pulse|graphs|network|labels|milestones)(?:/.*)?"
    r"|pulls|pull-requests|pullrequests|merge_requests|releases|tags|branches(?:/.*)?|commits|src"
    r"|stargazers|watchers|forks|activity|pipelines|"
)
_FILES = r"(?:tree|blob|blame|raw|edit|commits?)/(?P<link>.+)"
# A page, and the ref that it shows. A group called `link` or `tag` stands for itself.
_GITLAB_PAGES = {
    _FILES: "",
    r"merge_requests/(\d+)(?:[/.].*)?": r"refs/merge-requests/\1/head",
    r"tags/(?P<tag>.+)": "",
    r"releases/(?!permalink/|new$)(?P<tag>[^/]+)(?:/.*)?": "",
    r"archive/(.+)/[^/]+": r"\1",
}
_ONE_OWNER_PAGES = {
    r"pulls?/\d+/commits/([0-9a-f]{40,64})": r"\1",
    r"pulls?/(\d+)(?:[/.].*)?": r"refs/pull/\1/head",
    r"(?:releases/tag|src/tag)/(?P<tag>[^/]+)": "",
    r"releases/download/(?P<tag>.+)/[^/]+": "",
    r"archive/refs/tags/(?P<tag>.+)\.(?:zip|tar\.gz)": "",
    r"archive/(?:refs/heads/)?(.+)\.(?:zip|tar\.gz)": r"\1",
    r"(?:releases/tag|(?:src|raw)/(?:branch|tag|commit)|src|branch)/(?P<link>.+)": "",
    _FILES: "",
}


def read_page(url: SplitResult) -> Page:
    """Find the repository and the version in a link.

    An address that is no page of a known kind is the repository's own.
    """
    host, path = url.hostname or "", url.path.rstrip("/")
    if found := _AZURE.fullmatch(path):
        return _azure_page(found["repository"], found["page"] or "", parse_qs(url.query))
    if found := _GITLAB.fullmatch(path):
        return _first_match(found, _GITLAB_PAGES) or _other_page(found)
    # On GitLab, a subgroup may be called tree.
    if (found := _ONE_OWNER.fullmatch(path)) and "gitlab" not in host:
        if host in _ONLY_PAGES:
            return _first_match(found, _ONE_OWNER_PAGES) or _other_page(found)
        if not path.endswith(".git") and (page := _first_match(found, _ONE_OWNER_PAGES)):
            return page
    # Some tools write a ref as `name.git#dev` or `name.git?ref=dev`.
    return Page(path, is_unclear=path.endswith(".git") and bool(url.query or url.fragment))


def _first_match(address: re.Match[str], pages: dict[str, str]) -> Page | None:
    for pattern, ref in pages.items():
        if found := re.fullmatch(pattern, address["page"]):
            if tag := unquote(found.groupdict().get("tag", "")):
                return Page(address["repository"], tag, f"refs/tags/{tag}")  # a branch may have its name
            link = unquote(found.groupdict().get("link", ""))
            return Page(address["repository"], unquote(found.expand(ref)), link)
    return None


def _other_page(address: re.Match[str]) -> Page:
    return Page(address["repository"], is_unclear=not _NO_VERSION.fullmatch(address["page"]))


def _azure_page(repository: str, page: str, query: dict[str, list[str]]) -> Page:
    """Read a link into Azure DevOps.

    Azure writes the version as GB, GT or GC, and then a branch, a tag or a commit.
    """
    if commit := re.fullmatch(r"commit/([0-9a-f]+)", page):
        return Page(repository, commit[1])
    version, path = query.get("version", ["GB"])[0], query.get("path", [""])[0].strip("/")
    kind, ref = version[:2], version[2:]
    if kind not in ("GB", "GT", "GC") or not _NO_VERSION.fullmatch(page):
        return Page(repository, is_unclear=True)
    if kind == "GT":
        return Page(repository, ref, f"refs/tags/{ref}/{path}".rstrip("/"))
    return Page(repository, ref, f"{ref or 'HEAD'}/{path}" if path else "")
