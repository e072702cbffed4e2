"""What `podbay up` prints."""

import os
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn

from podbay.services.preparation import Build
from workspaces.agent.config import Isolation

_SANDBOXES: dict[Isolation, str] = {
    "docker": "Docker containers",
    "bubblewrap": "processes under bubblewrap, which share this machine's network",
    "none": "plain processes",
}
_NO_ISOLATION = (
    "Neither Docker nor user namespaces are in use, so a workspace can reach others and this machine. "
    "So only administrators start sessions, unless you set PODBAY_UNISOLATED_SESSIONS=everyone."
)

console = Console(highlight=False, markup=False, soft_wrap=True)


def warn(text: str) -> None:
    console.print(text, style="yellow")


class Bars(Progress):
    """A bar for each build. It has no thread, and leaves the streams alone, as services are forked."""

    def __init__(self) -> None:
        columns = (
            SpinnerColumn(finished_text="✓"),
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TimeElapsedColumn(),
        )
        super().__init__(
            *columns, console=console, auto_refresh=False, redirect_stdout=False, redirect_stderr=False
        )
        self._task_of: dict[str, TaskID] = {}

    def show(self, builds: list[Build]) -> None:
        """Draw the bars afresh."""
        for build in builds:
            if build.title not in self._task_of:
                self._task_of[build.title] = self.add_task(build.title, total=None)
            text = f"{build.title}: {build.doing[:40]:40}" if build.doing else build.title
            self.update(self._task_of[build.title], description=text, completed=build.done, total=build.total)
        self.refresh()


def invite(sign_in_link: str | None) -> None:
    """Say that the console can be used during the builds."""
    console.print(f"\nThe console is open at {os.environ['PODBAY_CONSOLE_URL']}", style="bold green")
    _show_link(sign_in_link)
    console.print("Sessions start once Jupyter and the default image are built, in a few minutes.\n")


def greet(sign_in_link: str | None, ipus: int, isolation: Isolation, data_dir: Path) -> None:
    """Say that sessions can start, and on what."""
    console.print(f"\nPodbay is ready at {os.environ['PODBAY_CONSOLE_URL']}", style="bold green")
    _show_link(sign_in_link)
    console.print(f"Host       {ipus} simulated IPUs")
    console.print(f"Sandboxes  {_SANDBOXES[isolation]}")
    console.print(f"Data       {data_dir} (an API token is in admin-token)")
    if isolation == "none":
        warn(_NO_ISOLATION)
    console.print("Press Ctrl-C to stop.")


def _show_link(link: str | None) -> None:
    if link:
        console.print(f"Sign in as the administrator (the link works once):\n\n  {link}\n")
