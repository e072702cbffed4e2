"""Picks the strongest runtime that the settings and the machine allow."""

from collections.abc import Sequence

from workspaces.agent.config import HostConfig, Isolation
from workspaces.agent.errors import Finding, HostError
from workspaces.agent.images.cache import Log
from workspaces.agent.images.programs import find_program
from workspaces.agent.runtimes.base import Runtime
from workspaces.agent.runtimes.docker import trial
from workspaces.agent.runtimes.docker.engine import Engine
from workspaces.agent.runtimes.docker.runtime import DockerRuntime
from workspaces.agent.runtimes.folder_checks import check_folders
from workspaces.agent.runtimes.process import bubblewrap
from workspaces.agent.runtimes.process.runtime import ProcessRuntime
from workspaces.agent.runtimes.process.sandbox_user import sandbox_user


def choose_runtime(
    config: HostConfig, log: Log, in_use: Isolation | None = None, *, afresh: bool = False
) -> tuple[Runtime, list[Finding]]:
    """The runtime to use, and what Docker's trial found wanting.

    `in_use` is what live sandboxes run on. It wins: another runtime would take them for gone.
    """
    if in_use == "docker":
        return DockerRuntime(config, Engine()), []
    if not in_use:
        check_folders(config)
    if in_use or config.runtime == "process":
        return _process_runtime(config, log), []
    engine, findings = Engine(), []
    problem, remedy = engine.why_unusable(), "Mend that, or use the process runtime."
    if not problem:
        verdict = trial.verdict(config, engine, log, afresh=afresh)
        if not verdict.obstacle:
            return DockerRuntime(config, engine), verdict.shortfalls
        problem, remedy = verdict.obstacle.text, verdict.obstacle.remedy
        findings = [Finding("warning", f"Docker is not used, because {problem}.", remedy)]
    if config.runtime == "docker":
        raise HostError(f"The Docker runtime was asked for, but {problem}. {remedy}")
    if not findings:
        log(f"Using the process runtime, because {problem}")
    return _process_runtime(config, log, findings), findings


def _process_runtime(config: HostConfig, log: Log, findings: Sequence[Finding] = ()) -> ProcessRuntime:
    user = sandbox_user(config, log)
    bwrap = find_program("bwrap", log) if config.sandbox_user_namespaces else None
    problem = bubblewrap.why_unusable(bwrap, user) if bwrap else "PODBAY_SANDBOX_USER_NAMESPACES is false"
    notices = list(map(str, findings))
    if problem:
        log(f"Using plain processes, because {problem}")
        notices.append(
            f"Sessions are plain processes, because {problem}. They can read each other's files, so by "
            "default only administrators start them here. Docker, or user namespaces, would keep users apart."
        )
    return ProcessRuntime(config, user, None if problem else bwrap, notices)
