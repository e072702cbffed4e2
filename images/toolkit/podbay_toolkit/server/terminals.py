"""The sandbox's terminals, whoever opened them: Jupyter, sshd, tmux or an editor."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import psutil

SHELLS = {"bash", "dash", "sh", "zsh", "fish"}
# In a terminal or over SSH, these wait for a person, or only watch. Anything else there is a job.
NOT_JOBS = SHELLS | {
    *("tmux", "tmux: client", "screen", "sftp-server"),
    *("htop", "less", "man", "nano", "tail", "top", "vi", "vim", "watch"),
}
_PSEUDO_TERMINAL_MAJOR = 136


@dataclass(frozen=True)
class Terminal:
    """A pseudo-terminal, with the process that it was opened for, which is usually a shell."""

    leader: psutil.Process
    device: Path
    foreground_group: int

    def runs_job(self) -> bool:
        """Say whether something in its foreground is at work, however quietly."""
        try:
            first = psutil.Process(self.foreground_group)
            return is_job(first, is_subshell=first != self.leader)
        except (ValueError, psutil.Error):
            return False

    def is_remote(self) -> bool:
        """Say whether it was opened over SSH, or by something that was."""
        try:
            return "SSH_CONNECTION" in self.leader.environ()
        except psutil.Error:
            return False

    def last_typed(self) -> float:
        """Give the time of its last input. Linux keeps that to within eight seconds."""
        try:
            return self.device.stat().st_atime
        except OSError:
            return 0

    def show(self, line: str) -> None:
        """Put a line on its screen, as `wall` does. A terminal that is stalled goes without."""
        with suppress(OSError):
            screen = os.open(self.device, os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)
            try:
                os.write(screen, f"\r\n\a{line}\r\n".encode())
            finally:
                os.close(screen)


def is_job(process: psutil.Process, *, is_subshell: bool = False) -> bool:
    """Say whether a process is at work, or is a script that has started something which is."""
    if process.name() not in NOT_JOBS:
        return True
    if process.name() not in SHELLS or not (is_subshell or _has_script(process.cmdline())):
        return False
    return any(child.name() not in NOT_JOBS for child in process.children(recursive=True))


def _has_script(command: list[str]) -> bool:
    """Say whether a shell was given a file or a line to run, where others read their input."""
    return any(
        not word.startswith("-") and before not in ("--rcfile", "--init-file")
        for before, word in pairwise(command)
    )


def terminals_of(processes: Iterable[psutil.Process]) -> list[Terminal]:
    """Find the terminals that these processes lead. psutil knows only those that were open at its start."""
    found = []
    for process in processes:
        with suppress(OSError):
            if os.getsid(process.pid) == process.pid:
                fields = Path(f"/proc/{process.pid}/stat").read_bytes().rpartition(b")")[2].split()
                device, foreground_group = int(fields[4]), int(fields[5])
                if os.major(device) == _PSEUDO_TERMINAL_MAJOR:
                    found.append(Terminal(process, Path(f"/dev/pts/{os.minor(device)}"), foreground_group))
    return found
