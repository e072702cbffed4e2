"""Picks the strongest runtime that the settings and the machine allow."""

from workspaces.host.builds.cache import Log
from workspaces.host.config import HostConfig, Isolation
from workspaces.host.errors import HostError
from workspaces.host.programs import find_program
from workspaces.host.runtimes import bubblewrap
from workspaces.host.runtimes.base import Runtime
from workspaces.host.runtimes.containers import DockerRuntime
from workspaces.host.runtimes.engine import Engine
from workspaces.host.runtimes.privileges import sandbox_user
from workspaces.host.runtimes.process import ProcessRuntime


def choose_runtime(config: HostConfig, log: Log, in_use: Isolation | None = None) -> Runtime:
    """`in_use` is what live sandboxes run on. It wins: another runtime would take them for gone."""
    engine = Engine()
    if in_use == "docker":
        return DockerRuntime(config, engine)
    if in_use is None and config.runtime != "process":
        if not (problem := engine.why_unusable()):
            return DockerRuntime(config, engine)
        if config.runtime == "docker":
            raise HostError(
                f"The Docker runtime was asked for, but {problem}. Mend that, or use the process runtime."
            )
        log(f"Using the process runtime, because {problem}")
    return _process_runtime(config, log)


def _process_runtime(config: HostConfig, log: Log) -> ProcessRuntime:
    user = sandbox_user(config, log)
    bwrap = find_program("bwrap", log) if config.sandbox_user_namespaces else None
    problem = bubblewrap.why_unusable(bwrap, user) if bwrap else "PODBAY_SANDBOX_USER_NAMESPACES is false"
    if problem:
        log(f"Using plain processes, because {problem}")
    return ProcessRuntime(config, user, None if problem else bwrap, problem)
