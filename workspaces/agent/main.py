"""What the `podbay` command calls."""

import logging
import signal
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from workspaces.agent.background import in_background
from workspaces.agent.config import HostConfig, Isolation
from workspaces.agent.doctor import diagnose
from workspaces.agent.errors import Finding, HostError, SetupError
from workspaces.agent.host_folder import HostFolder
from workspaces.agent.images.cache import Log
from workspaces.agent.images.environments import image_folder
from workspaces.agent.reconciler import Reconciler
from workspaces.agent.runtimes.selection import RuntimeParts, choose_runtime
from workspaces.agent.sessions.records import RecordStore
from workspaces.agent.sessions.session import STOP_SECONDS
from workspaces.protocol import Phase

__all__ = ["Finding", "diagnose", "image_python", "prepare", "remove_sandboxes", "run"]

logger = logging.getLogger(__name__)

T = TypeVar("T")
Watch = Callable[
    [str, str | None], None
]  # takes a build's title with each line of its log, and then with None


def run(config: HostConfig) -> None:
    """Run the agent, until SIGTERM or SIGINT. Its sandboxes run on, for the next agent to adopt."""
    if not config.host_token:
        raise HostError(
            "This host has no token. Have an administrator add the host, and set PODBAY_HOST_TOKEN."
        )
    for client in ("httpx", "httpx2"):
        logging.getLogger(client).setLevel(logging.WARNING)  # a line for every request
    for each in (signal.SIGTERM, signal.SIGINT):
        signal.signal(each, signal.default_int_handler)
    with suppress(KeyboardInterrupt), HostFolder(config.host_dir).locked():
        parts, _ = _runtime_parts(config, logger.info)  # its findings come back as the host's notices
        isolation = parts.runtime.traits.isolation
        logger.info("Offering %d simulated IPUs; isolation: %s", config.host_ipus, isolation)
        Reconciler(config, parts).run()


def prepare(config: HostConfig, watch: Watch) -> tuple[Isolation, list[Finding]]:
    """Choose the runtime, and build the toolkit and the default image side by side."""

    def watched(title: str, build: Callable[[Log], T]) -> T:
        result = build(partial(watch, title))
        watch(title, None)
        return result

    HostFolder(config.host_dir).create()
    parts, findings = watched("The sandboxes' runtime", partial(_runtime_parts, config))
    toolkit = in_background(lambda: watched("Jupyter", parts.images.toolkit))
    try:
        watched(f"The {config.default_image} image", partial(parts.images.build, config.default_image))
    except SetupError as error:
        raise HostError(f"PODBAY_DEFAULT_IMAGE is wrong. {error}") from error
    toolkit.result()
    return parts.runtime.traits.isolation, findings


def remove_sandboxes(config: HostConfig) -> None:
    """Remove all that this host still runs. The next agent reports those sessions as gone."""
    folder = HostFolder(config.host_dir)
    if (identity := folder.identity()) is None:
        return
    with folder.locked():
        parts, _ = _runtime_parts(config, logger.info)
        sandboxes = parts.runtime.sandbox_ids(identity) | parts.channel.sandbox_ids()
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda sandbox: parts.runtime.stop(sandbox, STOP_SECONDS), sandboxes))
        for sandbox in sandboxes:
            parts.channel.remove(sandbox)
        records = RecordStore(folder)
        for record in records.all():
            records.remove(record.order.id)
        parts.runtime.tear_down(identity)


def image_python(config: HostConfig, image: str) -> Path:
    """Build an image as the process runtime has it, and return its Python."""
    try:
        return image_folder(image, logger.info) / "bin/python"
    except SetupError as error:
        raise HostError(str(error)) from error


def _runtime_parts(config: HostConfig, log: Log) -> tuple[RuntimeParts, list[Finding]]:
    records = RecordStore(HostFolder(config.host_dir)).all()
    live = [record for record in records if record.report.phase is not Phase.GONE]
    return choose_runtime(config, log, in_use=live[0].isolation if live else None)
