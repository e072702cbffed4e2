"""A project's copies of freshly installed environments, so that its next workspace need not install."""

import os
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from podbay_toolkit import control
from podbay_toolkit.environment_files.plan import Plan
from podbay_toolkit.setup.conda_dates import dormant_since
from podbay_toolkit.setup.receipts import digest_of
from podbay_toolkit.setup.steps import Progress

MOST_COPIES = 3
FRESH_SECONDS = 14 * 24 * 3600  # a package that is not pinned has newer releases by then
ROOM_NEEDED = 10  # times a copy's size, in the quota and on the disk


class EnvironmentCache:
    """The copy for one plan. Only the sessions of one project can reach its folder."""

    def __init__(self, plan: Plan, folders: dict[str, Path], progress: Progress) -> None:
        session = control.session()
        self._folders, self._progress = folders, progress
        self._root = control.path("environment_cache")
        conda: object = plan.conda and [plan.conda.channels, [line.text for line in plan.conda.packages]]
        if plan.conda and (committed := dormant_since(plan.conda.file)):
            conda = [conda, str(committed.date())]
        lists = [[(line.text, line.is_constraint) for line in lines] for lines in (plan.apt, plan.pip)]
        facts = [conda, plan.python and str(plan.python.versions), lists, session["pip_packages"]]
        # An environment holds its own path, which differs from one workspace to the next without mounts.
        self._copy = self._root / digest_of([facts, session["image_version"], str(folders["venv"])])[:32]

    def fetch(self) -> bool:
        """Put the copy's folders in place of the workspace's, and say whether there was one."""
        if not self._copy.is_dir() or self._copy.stat().st_mtime < time.time() - FRESH_SECONDS:
            return False
        self._progress.log("Copying the packages that another workspace of this project installed")
        draft = control.path("state") / "incoming-environment"
        shutil.rmtree(draft, ignore_errors=True)
        if is_whole := _copy_tree(self._copy, draft) and self._copy.is_dir():  # it may have been dropped
            for name, folder in self._folders.items():
                if (draft / name).exists():
                    shutil.rmtree(folder, ignore_errors=True)
                    (draft / name).rename(folder)
        shutil.rmtree(draft, ignore_errors=True)
        return is_whole

    def save(self) -> None:
        """Keep a copy if there is room to spare. Call it before a person or a postBuild has had them."""
        folders = {name: folder for name, folder in self._folders.items() if folder.exists()}
        if not self._has_room_for(list(folders.values())):
            return
        self._progress.log("Keeping a copy of the packages for this project's next workspace")
        draft = self._root / f"draft-{os.urandom(6).hex()}"
        draft.mkdir()
        if all(_copy_tree(folder, draft / name) for name, folder in folders.items()):
            self._drop(self._copy)
            with suppress(OSError):  # another workspace has just done the same
                draft.rename(self._copy)
        shutil.rmtree(draft, ignore_errors=True)
        with suppress(OSError):  # likewise
            for old in sorted(self._root.iterdir(), key=lambda each: each.stat().st_mtime)[:-MOST_COPIES]:
                self._drop(old)

    def _has_room_for(self, folders: list[Path]) -> bool:
        total = subprocess.run(["du", "-scB1", "--", *folders], capture_output=True, text=True).stdout
        room = min(shutil.disk_usage(self._root).free, control.session()["disk_quota_bytes"] or 2**62)
        return int(total.splitlines()[-1].split()[0]) * ROOM_NEEDED <= room

    def _drop(self, copy: Path) -> None:
        """Rename it first, so that a workspace that is fetching it does not take half for the whole."""
        with suppress(OSError):
            shutil.rmtree(copy.rename(self._root / f"dropped-{os.urandom(6).hex()}"))


def _copy_tree(source: Path, target: Path) -> bool:
    command: list[str | Path] = ["cp", "--archive", "--reflink=auto", "--", source, target]
    return subprocess.run(command, capture_output=True).returncode == 0
