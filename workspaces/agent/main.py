"""What the `podbay` command calls."""

import logging
import re
import signal
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from workspaces.agent.config import HostConfig, Isolation
from workspaces.agent.doctor import diagnose
from workspaces.agent.errors import Finding, HostError, SetupError
from workspaces.agent.host_folder import HostFolder
from workspaces.agent.images.cache import Log
from workspaces.agent.images.environments import image_folder, toolkit_folder
from workspaces.agent.reconciler import Agent
from workspaces.agent.runtimes.base import Runtime
from workspaces.agent.runtimes.selection import choose_runtime
from workspaces.agent.sessions.session import STOP_SECONDS
from workspaces.filesystem import remove_tree
from workspaces.protocol import Phase

if TYPE_CHECKING:
    from rich.progress import Progress

__all__ = ["Finding", "diagnose", "image_python", "prepare", "remove_sandboxes", "run"]

logger = logging.getLogger(__name__)

T = TypeVar("T")


def run(config: HostConfig) -> None:
    """The agent, until SIGTERM or SIGINT. Its sandboxes run on, for the next agent to adopt."""
    if not config.host_token:
        raise HostError(
            "This host has no token. Have an administrator add the host, and set PODBAY_HOST_TOKEN."
        )
    logging.getLogger("httpx").setLevel(logging.WARNING)  # a line for every sync
    for each in (signal.SIGTERM, signal.SIGINT):
        signal.signal(each, signal.default_int_handler)
    with suppress(KeyboardInterrupt), HostFolder(config.host_dir).locked():
        runtime, _ = _runtime(config, logger.info)  # its findings come back as the host's notices
        logger.info("Offering %d simulated IPUs; isolation: %s", config.host_ipus, runtime.isolation)
        Agent(config, runtime).run()


def prepare(config: HostConfig, progress: "Progress") -> Isolation:
    """Build the toolkit and the default image. What is cached shows no bar."""
    HostFolder(config.host_dir).create()
    runtime, findings = _with_bar(progress, "The sandboxes' runtime", partial(_runtime, config))
    for finding in findings:
        progress.console.print(str(finding), style="yellow", markup=False)
    image = config.default_image
    _with_bar(progress, "Jupyter", toolkit_folder)
    try:
        _with_bar(progress, f"The {image} image", partial(runtime.build_image, image))
    except SetupError as error:
        raise HostError(f"PODBAY_DEFAULT_IMAGE is wrong. {error}") from error
    return runtime.isolation


def remove_sandboxes(config: HostConfig) -> None:
    """Remove all that this host still runs. The next agent reports those sessions as gone."""
    folder = HostFolder(config.host_dir)
    if (identity := folder.identity()) is None:
        return
    with folder.locked():
        runtime, _ = _runtime(config, logger.info)
        sandboxes = runtime.sandboxes(identity) | {each.name for each in folder.sandboxes.iterdir()}
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda sandbox: runtime.stop(sandbox, STOP_SECONDS), sandboxes))
        for sandbox in sandboxes:
            remove_tree(folder.sandboxes / sandbox)
        for record in folder.records():
            folder.forget(record.order.id)
        runtime.release(identity)


def image_python(config: HostConfig, image: str) -> Path:
    """The Python of an image as the process runtime has it, built if need be."""
    try:
        return image_folder(image, logger.info) / "bin/python"
    except SetupError as error:
        raise HostError(str(error)) from error


def _runtime(config: HostConfig, log: Log) -> tuple[Runtime, list[Finding]]:
    live = (each for each in HostFolder(config.host_dir).records() if each.report.phase is not Phase.GONE)
    return choose_runtime(config, log, in_use=next((record.isolation for record in live), None))


def _with_bar(progress: "Progress", title: str, build: Callable[[Log], T]) -> T:
    from rich.markup import escape

    task = None

    def show(line: str) -> None:
        nonlocal task
        task = progress.add_task(title, total=None) if task is None else task
        if counted := re.match(r"(?:\[|Step )(\d+)/(\d+)(?:\] | : )(.*)", line):
            # One short of the total, as work follows the last count.
            progress.update(task, completed=int(counted[1]), total=int(counted[2]) + 1)
            line = counted[3]
        progress.update(task, description=f"{title}: {escape(line[:40]):40}")

    result = build(show)
    if task is not None:
        progress.update(task, description=title, total=1, completed=1)
    return result
