"""Puts back what apt and sudo installed in earlier sessions, and installs an apt.txt."""

import re
from pathlib import Path

from podbay_toolkit import control
from podbay_toolkit.environment_files.requirements import Line
from podbay_toolkit.setup import failures
from podbay_toolkit.setup.failures import GivenUp, name_of
from podbay_toolkit.setup.receipts import Receipt
from podbay_toolkit.setup.steps import Outcome, Progress
from podbay_toolkit.system.account import add_account
from podbay_toolkit.system.commands import NO_APT
from podbay_toolkit.system.store import DPKG, Store

_PACKAGE = re.compile(r"[a-z0-9][a-z0-9+.-]+(:\w+)?(=\S+)?")
_FROM_BEFORE = Path("the packages from before the image changed")


class SystemPackages:
    """Debian's packages in one session. A failure is a warning."""

    def __init__(self, progress: Progress, until: float) -> None:
        self.store = Store(control.path("state") / "system")
        self._progress, self._until = progress, until
        self._is_offered = control.sandbox()["has_apt"]
        self._to_reinstall = self.store.folder / "to-reinstall"

    def restore(self) -> None:
        """Put the store's files back. On an image with other packages of its own, install them again."""
        if not self._is_offered:
            if self.store.folder.exists():
                self._progress.warn(f"What apt and sudo installed is kept, but cannot be used now. {NO_APT}")
            return
        if self.store.is_for_another_image():
            self._note_packages()
            self.store.drop_packages()
        self.store.restore()
        if self.store.folder.exists():
            add_account()  # the uid may differ from that of the host that kept /etc/passwd
        if self._to_reinstall.exists():
            lines = [Line(_FROM_BEFORE, 0, name) for name in self._to_reinstall.read_text().split()]
            if (
                warnings := self._install("apt's packages again, for this version of the image", lines)
            ) is not None:
                self._progress.warn(*warnings)
                self._to_reinstall.unlink()

    def finish(self) -> None:
        """Put back the files that could wait until the session was ready."""
        if Store.in_use():
            self.store.restore_the_rest()

    def install(self, lines: list[Line]) -> bool:
        """Install the lines of an apt.txt, and say whether all are there."""
        if not lines:
            return True
        name = name_of(lines[0].file)
        if not self._is_offered:
            self._progress.warn(f"Nothing in {name} was installed. {NO_APT}")
            return False
        receipt = Receipt(self.store.folder / "apt.json", [line.text for line in lines])
        if noted := receipt.read():
            self._progress.log(f"No change in {name}")
            warnings = noted["warnings"]
        elif (warnings := self._install(name, lines)) is None:
            return False
        else:
            receipt.write(warnings=warnings)
        self._progress.warn(*warnings)
        return not warnings

    def _install(self, what: str, lines: list[Line]) -> list[str] | None:
        """Install what can be, and give the warnings for the rest. None means that it must be tried again."""

        def attempt(part: list[Line]) -> str | None:
            outcome = self._apt_get("install", "--simulate", *map(_debian_name, part), quiet=True)
            return None if outcome.ok else outcome.last_line("E: ")

        def require(outcome: Outcome) -> None:
            if not outcome.ok:
                raise GivenUp("it took too long" if outcome.timed_out else outcome.last_line("E: "))

        self._progress.log(f"Installing {what}")
        failed = {line: "that is not a package's name" for line in lines if not _PACKAGE.fullmatch(line.text)}
        good: list[Line] = []
        try:
            require(self._apt_get("update", "--error-on=any"))
            if named := [line for line in lines if line not in failed]:
                failed |= failures.bisect(named, attempt, good)
            require(self._apt_get("install", *map(_debian_name, good)))
        except GivenUp as cause:
            self._progress.warn(f"apt could not install {what}: {cause}. See the log, then start again.")
            return None
        return failures.warnings_for(failed, "apt", "look for its name in Debian with `apt search`")

    def _apt_get(self, *arguments: str, quiet: bool = False) -> Outcome:
        command = [str(control.path("toolkit") / "tools/apt-get"), "-q", *arguments]
        return self._progress.run(command, until=self._until, quiet=quiet)

    def _note_packages(self) -> None:
        """List the packages that were asked for by name, unless a start that was cut off has done so."""
        if not self._to_reinstall.exists() and (status := self.store.path_of(f"{DPKG}/status")).exists():
            states = self.store.path_of("/var/lib/apt/extended_states")
            options = [f"-oDir::State::status={status}", f"-oDir::State::extended_states={states}"]
            outcome = self._progress.run(
                ["/usr/bin/apt-mark", *options, "showmanual"], until=self._until, quiet=True
            )
            if not outcome.ok:
                raise OSError(f"apt's packages could not be listed: {outcome.last_line('E: ')}")
            self._to_reinstall.write_text(outcome.output)


def _debian_name(line: Line) -> str:
    """Binder runs Ubuntu, whose newer libraries have a suffix that Debian 12's lack."""
    return line.text.removesuffix("t64")
