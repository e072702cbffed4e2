"""Brings a source that is on the host within a sandbox's reach: a template as files, a folder as a bundle."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from workspaces.agent.errors import SetupError
from workspaces.agent.images.cache import copy_source
from workspaces.paths import bundled
from workspaces.protocol import Source
from workspaces.protocol.sandbox import StagedSource
from workspaces.wording import size

MAX_SNAPSHOT_BYTES = 2 * 2**30
GIT_SECONDS = 600


def stage(source: Source, *, toolkit: Path, on_host: Path, inside: Path, allow_folders: bool) -> StagedSource:
    """Describe a source for a sandbox, and write it at `on_host` if the sandbox cannot fetch it itself.

    `inside` is that path as the sandbox sees it.
    """
    if source.kind == "template":
        copy_source(_template(source.location), on_host)
        (on_host / "template.toml").unlink(missing_ok=True)
        return StagedSource(kind="files", location=str(inside), name=f"the template {source.location}")
    if source.kind == "folder":
        if not allow_folders:
            raise SetupError("This host does not take local folders as repositories. Give a Git address.")
        with tempfile.TemporaryDirectory(dir=on_host.parent) as scratch:
            bundled_as = LocalRepository(source, toolkit / "tools/git", Path(scratch)).bundle(on_host)
        if bundled_as is None:
            return StagedSource()
        on_host.chmod(0o644)
        ref, default_branch = bundled_as
        return StagedSource(
            kind="bundle",
            location=str(inside),
            name=source.location,
            ref=ref,
            default_branch=default_branch,
            max_bytes=source.max_bytes,
        )
    if source.kind == "git" and source.location:
        return StagedSource(
            kind="git",
            location=source.location,
            name=source.location,
            ref=source.ref,
            link=source.link,
            max_bytes=source.max_bytes,
        )
    return StagedSource()


def _template(slug: str) -> Path:
    folder = bundled("notebooks") / slug
    if not re.fullmatch(r"\w[\w.-]*", slug) or not folder.is_dir():
        raise SetupError(f"This host has no template called {slug}. Choose another, or upgrade the host.")
    return folder


class LocalRepository:
    """A folder of the host as a source. It is only ever read: a snapshot is made in `scratch`."""

    def __init__(self, source: Source, git: Path, scratch: Path) -> None:
        self.folder = Path(source.location)
        self.ref = source.ref
        self.program = git
        self.scratch = scratch

    def bundle(self, target: Path) -> tuple[str, str] | None:
        """Write a Git bundle, and return the ref to check out and the default branch, or None if empty."""
        if not self.folder.is_absolute() or not os.path.isdir(self.folder):
            raise SetupError(f"{self.folder} is not a folder on the host. Give the full path of one that is.")
        prefix = self._try_git("rev-parse", "--show-prefix")
        default = self._try_git("symbolic-ref", "--short", "HEAD") or ""
        if prefix == "" and self._try_git("rev-parse", "--is-shallow-repository") == "false":
            if not self._try_git("for-each-ref", "--count=1", "refs/heads", "refs/tags") and not self.ref:
                return None
            head = ["HEAD"] if self._try_git("rev-parse", "--verify", "HEAD") else []
            self._git(self.folder, "bundle", "create", "-q", str(target), *head, "--branches", "--tags")
            return self.ref, default
        self._git(self.scratch, "init", "-q", "--bare", "--initial-branch=main")
        # A shallow repository has no history to bundle.
        tree = self._tree_at_ref(prefix, default) if self.ref or prefix == "" else self._tree_of_files()
        commit = self._git(self.scratch, "commit-tree", "-m", f"Copy {self.folder.name}", tree)
        self._git(self.scratch, "update-ref", "refs/heads/main", commit)
        self._git(self.scratch, "bundle", "create", "-q", str(target), "HEAD", "main")
        return "", "main"

    def _tree_at_ref(self, prefix: str | None, default: str) -> str:
        if prefix is None:
            raise SetupError(
                f"{self.folder} is not in a Git repository, so it has no {self.ref}. Leave the ref blank."
            )
        tree = self._try_git("rev-parse", "--verify", "--end-of-options", f"{self.ref or 'HEAD'}:{prefix}")
        if not tree:
            hint = f"Its default branch is {default}. " if default else ""
            raise SetupError(
                f"{self.folder} is in no branch, tag or commit called {self.ref}. {hint}"
                "Correct the ref, or leave it blank."
            )
        objects = self._git(self.folder, "rev-parse", "--path-format=absolute", "--git-path", "objects")
        (self.scratch / "objects/info/alternates").write_text(f"{objects}\n")
        return tree

    def _tree_of_files(self) -> str:
        (self.scratch / "info").mkdir(exist_ok=True)
        (self.scratch / "info/attributes").write_text("* -text -filter -ident -working-tree-encoding\n")
        here = (f"--git-dir={self.scratch}", f"--work-tree={self.folder}")
        self._git(
            self.folder, *here, "update-index", "--add", "-z", "--stdin", given=b"\0".join(self._files())
        )
        return self._git(self.scratch, "write-tree")

    def _files(self) -> list[bytes]:
        files, total, pending = [], 0, [self.folder]
        while pending:
            try:
                entries = [entry for entry in os.scandir(pending.pop()) if entry.name != ".git"]
            except OSError as error:
                raise SetupError(f"{error.filename} cannot be read. Let Podbay's user read it.") from error
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(Path(entry.path))
                elif entry.is_symlink() or entry.is_file():
                    files.append(bytes(Path(entry.path).relative_to(self.folder)))
                    total += entry.stat(follow_symlinks=False).st_size
            if total > MAX_SNAPSHOT_BYTES:
                raise SetupError(
                    f"{self.folder} holds over {size(MAX_SNAPSHOT_BYTES)}. Name a smaller folder."
                )
        return files

    def _try_git(self, *arguments: str) -> str | None:
        try:
            return self._git(self.folder, *arguments)
        except SetupError:
            return None

    def _git(self, folder: Path, *arguments: str, given: bytes = b"") -> str:
        settings = ("safe.directory=*", "user.name=Podbay", "user.email=podbay@localhost")
        try:
            done = subprocess.run(
                [
                    self.program,
                    *(word for setting in settings for word in ("-c", setting)),
                    "-C",
                    folder,
                    *arguments,
                ],
                input=given + b"\0" if given else b"",
                capture_output=True,
                env={"PATH": os.defpath, "LC_ALL": "C", "GIT_NO_LAZY_FETCH": "1"},
                timeout=GIT_SECONDS,
            )
        except subprocess.TimeoutExpired as error:
            raise SetupError(f"Reading {self.folder} took over 10 minutes. Name a smaller folder.") from error
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip().removeprefix("fatal: ").rstrip(".")[:300]
            raise SetupError(f"{self.folder} could not be read: {cause}. Check the folder and the ref.")
        return os.fsdecode(done.stdout).removesuffix("\n")
