"""Clones a Git repository, and puts what went wrong into plain words."""

import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from podbay_toolkit import control
from podbay_toolkit.messages import StagedSource
from podbay_toolkit.setup import ssh_refusals
from podbay_toolkit.setup.routes import DEPLOY_KEY_FIRST, Route, is_ssh, routes_to
from podbay_toolkit.setup.steps import Failed, Outcome, Progress, duration
from podbay_toolkit.setup.submodules_and_lfs import fetch_large_files, fetch_submodules

ANSWER_SECONDS = 20
CLONE_SECONDS = 600
NETWORK_PROTOCOLS = "http:https:git:ssh"

_COMMIT = re.compile(r"[0-9a-fA-F]{7,64}")
_REFUSALS = re.compile(
    r"could not read (Username|Password)|Authentication failed|not found|returned error: 40[134]"
    r"|Permission denied|access denied|not exported|does not appear to be a git",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Refs:
    """What a remote offers."""

    branches: list[str]
    tags: list[str]
    others: list[str]  # in full, such as a pull request's; only the one that was asked for
    default: str  # blank if HEAD is detached, or names a branch that is not there
    has_head: bool


class Repository:
    """A source that is a Git remote or a bundle. A failure is raised as `Failed`."""

    def __init__(self, source: StagedSource, variables: dict[str, str], progress: Progress) -> None:
        self.source = source
        self.progress = progress
        self.is_bundle = source["kind"] == "bundle"
        self.linked_path = ""
        self._folder: Path | None = None
        self._route = Route(source["location"])
        self.name = re.sub(r"(?<!ssh://)(?<=://)[^/]*@", "", source["name"])  # never show a credential
        self.variables = {
            **os.environ,
            **variables,
            "GIT_ALLOW_PROTOCOL": "file" if self.is_bundle else NETWORK_PROTOCOLS,
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_LFS_SKIP_SMUDGE": "1",  # fetched afterwards, so that a failure costs only those files
            "LC_ALL": "C",
        }

    def resolve(self) -> str:
        """Ask the remote for the branch, tag, commit or full ref to check out. It is blank for HEAD."""
        refs, asked, link = self._list_refs(), self.source["ref"], self.source["link"]
        ref = _short_name(asked)
        if link:
            linked, self.linked_path = _split_link(link, [ref, *refs.branches, *refs.tags])
            asked = link if ref in ("", linked) and link.startswith("refs/") else asked
            ref = ref or linked
        if ref in ("", "HEAD"):
            return refs.default or ("" if refs.has_head else self._stand_in_for_default(refs))
        if ref in refs.branches and ref in refs.tags:
            if asked.startswith("refs/tags/"):
                return f"refs/tags/{ref}"
            if not asked.startswith("refs/heads/"):
                self.progress.warn(
                    f"{ref} is both a branch and a tag, and the branch was checked out. "
                    f"For the tag, run `git checkout refs/tags/{ref}` in a terminal."
                )
        if ref in (*refs.branches, *refs.tags, *refs.others) or (_COMMIT.fullmatch(ref) and refs.branches):
            return ref
        raise self._unknown(ref, refs)

    def clone(self, folder: Path) -> str:
        """Clone into a folder, and return the commit that was checked out: blank for an empty repository."""
        self.progress.log(f"Cloning {self.name}")
        self._folder = folder
        ref, until = self.resolve(), time.monotonic() + CLONE_SECONDS
        is_detached = ref and ref not in self._refs.branches + self._refs.tags
        choice = []
        if is_detached:
            choice = ["--no-checkout"]
        elif ref:
            choice = [f"--branch={ref}"]
        self._must("clone", "--progress", *choice, "--", self._route.address, str(folder), until=until)
        if self._route.deploy_key_first:
            self._must("-C", str(folder), "config", "core.sshCommand", f"ssh {DEPLOY_KEY_FIRST}", until=until)
        if ref in self._refs.others:  # a clone fetches only branches and tags
            self._must("-C", str(folder), "fetch", "--progress", "origin", f"{ref}:{ref}", until=until)
        if is_detached:
            self._check_out_commit(ref, folder, until)
        if self.is_bundle:
            self._must("-C", str(folder), "remote", "set-url", "origin", self.name, until=until)
        with (folder / ".git/info/exclude").open("a") as ignored:
            ignored.write(".ipynb_checkpoints/\n")
        self.variables["GIT_ALLOW_PROTOCOL"] = NETWORK_PROTOCOLS
        fetch_submodules(self._git, folder, until, self.progress)
        fetch_large_files(self._git, folder, until, self.progress)
        self._check_size()
        if self.source["link"]:
            self._report_link(folder, ref)
        head = self._git("-C", str(folder), "rev-parse", "-q", "--verify", "HEAD", until=until, quiet=True)
        return head.output.strip() if head.ok else ""

    def _check_size(self) -> None:
        limit = self.source["max_bytes"]
        if limit and self._folder and _bytes_in(self._folder) > limit:
            raise Failed(
                f"{self.name} is over the limit of {round(limit / 2**30, 3):g} GiB, with its history. "
                "Start with no repository, and run `git clone --depth 1` in a terminal."
            )

    def _report_link(self, folder: Path, ref: str) -> None:
        is_there = os.path.lexists(folder / self.linked_path)
        if not is_there:
            self.progress.warn(
                f"The repository has no {self.linked_path} at {ref}, so Jupyter opens at its top."
            )
        self.progress.update(ref=ref, path=self.linked_path if is_there else "")

    def _check_out_commit(self, commit: str, folder: Path, until: float) -> None:
        here = ("-C", str(folder))
        # A commit that is on no branch, such as a pull request's, can still be had by its full hash.
        if not (
            self._git(*here, "cat-file", "-e", f"{commit}^{{commit}}", until=until, quiet=True).ok
            or self._git(*here, "fetch", "origin", commit, until=until, quiet=True).ok
        ):
            raise self._unknown(commit, self._refs)
        self._must(*here, "checkout", "--detach", commit, "--", until=until)

    def _list_refs(self) -> Refs:
        patterns = ["HEAD", "refs/heads/*", "refs/tags/*"]
        if self.source["ref"].startswith("refs/"):
            patterns.append(self.source["ref"])
        listed = self._find_route(patterns)
        names = re.findall(r"^[0-9a-f]+\t(\S+)$", listed.output, re.MULTILINE)
        branches = [name.removeprefix("refs/heads/") for name in names if name.startswith("refs/heads/")]
        tags = [name.removeprefix("refs/tags/") for name in names if name.startswith("refs/tags/")]
        pointer = re.search(r"^ref: refs/heads/(\S+)\tHEAD$", listed.output, re.MULTILINE)
        default = pointer[1] if pointer else self.source["default_branch"]
        others = [name for name in names if name.startswith("refs/") and name == _short_name(name)]
        self._refs = Refs(branches, tags, others, default if default in branches else "", "HEAD" in names)
        return self._refs

    def _find_route(self, patterns: list[str]) -> Outcome:
        """List the refs by the first route that works, and keep to it. Or else raise the first failure."""
        failures: list[Failed] = []
        for route in routes_to(self.source["location"]):
            self._route = route
            command = ("ls-remote", "--symref", "--", self._route.address, *patterns)
            listed = self._git(*command, until=time.monotonic() + ANSWER_SECONDS, quiet=True)
            if listed.ok:
                if failures and not is_ssh(self._route.address):
                    self.progress.warn(f"SSH failed, so HTTPS was used. {failures[0]}")
                return listed
            self.progress.log(listed.output.rstrip())
            failures.append(self._explain(listed, ANSWER_SECONDS))
        raise failures[0]

    def _stand_in_for_default(self, refs: Refs) -> str:
        if not refs.branches:
            return ""
        branch = next((name for name in ("main", "master") if name in refs.branches), refs.branches[0])
        self.progress.warn(f"{self.name} has no default branch, so {branch} was checked out.")
        return branch

    def _unknown(self, ref: str, refs: Refs) -> Failed:
        hint = f"Its default branch is {refs.default}. " if refs.default else ""
        if request := re.fullmatch(r"refs/(pull|merge)[\w-]*/(\d+)/head", ref):
            return Failed(
                f"{self.name} has no {request[1]} request {request[2]}, or no longer keeps its commits. "
                "Check the link, or give its branch as the ref."
            )
        return Failed(
            f"{self.name} has no branch, tag or commit called {ref}. {hint}"
            "Correct the ref, or leave it blank."
        )

    def _explain(self, outcome: Outcome, limit: float) -> Failed:
        if outcome.timed_out:
            return Failed(
                f"Cloning {self.name} was given up after {duration(limit)}. Check the address; if the "
                "repository is very large, start with none and run `git clone --depth 1` in a terminal."
            )
        over_ssh = is_ssh(self._route.address)
        if over_ssh and (problem := ssh_refusals.host_key_problem(self._route.address, outcome.output)):
            return Failed(problem)
        if over_ssh and _REFUSALS.search(outcome.output):
            return Failed(ssh_refusals.key_problem(self.name))
        if _REFUSALS.search(outcome.output):
            return Failed(
                f"The repository {self.name} is private or does not exist. Check the address. For a private "
                "one, store a token as a secret; or make a Git key under Account, and paste its SSH address."
            )
        said = outcome.last_line("ssh: " if "ssh: " in outcome.output else "fatal: ")
        cause = re.sub(r"^unable to access '[^']*': ", "", said)
        return Failed(f"{self.name} could not be cloned: {cause}. Check the address, then start again.")

    def _must(self, *arguments: str, until: float) -> None:
        outcome = self._git(*arguments, until=until)
        if not outcome.ok:
            raise self._explain(outcome, CLONE_SECONDS)

    def _git(self, *arguments: str, until: float, quiet: bool = False) -> Outcome:
        git = control.path("toolkit") / "tools/git"
        variables = self.variables | {"GIT_SSH_COMMAND": self._route.ssh_command()}
        return self.progress.run(
            [git, *arguments], until=until, environment=variables, quiet=quiet, watch=self._check_size
        )


def _short_name(ref: str) -> str:
    return ref.removeprefix("refs/heads/").removeprefix("refs/tags/")


def _split_link(link: str, names: list[str]) -> tuple[str, str]:
    """Split a link into the longest ref that it begins with, or else its first part, and the rest."""
    link = _short_name(link)
    matching = (name for name in names if f"{link}/".startswith(f"{name}/"))
    ref = max(matching, key=len, default=link.partition("/")[0])
    return ref, link[len(ref) + 1 :]


def _bytes_in(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):  # git renames as it goes
                total += os.lstat(os.path.join(parent, name)).st_size
    return total
