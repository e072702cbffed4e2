"""A job as Podbay runs it. It is stored as JSON, so a new field needs a default."""

import shlex
from typing import Literal
from uuid import UUID

from pydantic import BaseModel

from workspaces.protocol import Command, JobPod, JobWorkload, PodExtras
from workspaces.recipes.jobs.grids import Grid

KILLED = 137  # what a worker that was lost or deleted counts as having exited with


class Restarts(BaseModel, frozen=True):
    """When a worker that has ended is started again."""

    policy: Literal["Always", "OnFailure", "Never", "ExitCode"] = "Never"
    limit: int = 3
    exit_codes: list[int] = []

    def wanted_after(self, exit_code: int | None) -> bool:
        """Say whether the policy restarts a worker after this code. None is a failure before the command."""
        if self.policy == "ExitCode":
            return exit_code in self.exit_codes
        return self.policy == "Always" or (self.policy == "OnFailure" and exit_code != 0)


class Origin(BaseModel, frozen=True):
    """The IPUJob in Kubernetes that a job stands for."""

    uid: UUID  # which is the job's id too
    namespace: str
    storage_pool: str  # of that cluster's hosts


class Plan(BaseModel, frozen=True):
    """What each worker of a job runs, and on what."""

    instances: int = 1
    ipus: int
    cores: float
    memory_bytes: int
    time_limit_seconds: int  # for each worker, its restarts included
    image: str
    image_alias: str = ""  # Graphcore's name, if that was given
    command: Command  # of a sweep, without the values that are swept
    grid: Grid | None = None  # if it runs a workspace's file
    has_launcher: bool = False
    restarts: Restarts = Restarts()
    clean_up: Literal["None", "Workers", "All"] = "None"
    team: int = 0  # the workers that each instance's launcher has, if they are several
    origin: Origin | None = None
    pod_extras: PodExtras | None = None  # with an origin

    @property
    def command_line(self) -> str:
        """The command, for people to read. A script of several lines stands below the rest, unquoted."""
        words = [*self.command.command, *self.command.args]
        return " ".join(f"\n{word.rstrip()}" if "\n" in word else shlex.quote(word) for word in words)

    def name_of(self, job: str, instance: int) -> str:
        """Name the sandbox that runs an instance's command."""
        if not self.team:
            return f"{job}-worker-{instance}"
        return f"{job}-launcher-{instance}" if instance else f"{job}-launcher"

    def workload(self, job: str, instance: int) -> JobWorkload:
        """Say what a host is to run for one instance."""
        pods = []
        if self.origin and self.pod_extras:
            first = instance * self.team
            parts = {self.name_of(job, instance): "launcher" if self.has_launcher else "worker"}
            parts |= {f"{job}-worker-{first + number}": "worker" for number in range(self.team)}
            common = {
                "job_name": job,
                "job_uid": self.origin.uid,
                "instance": instance,
                "extras": self.pod_extras,
            }
            pods = [
                JobPod.model_validate({"name": name, "part": part, **common}) for name, part in parts.items()
            ]
        command = self.grid.command(instance) if self.grid else self.command
        return JobWorkload(command=command, team=self.team, pods=pods)

    @property
    def removes_workers(self) -> bool:
        """Whether the workers are removed when the job ends.

        A launcher runs in its worker's sandbox, so `Workers`, which keeps launchers, keeps that worker.
        """
        return self.clean_up == "All" or (self.clean_up == "Workers" and not self.has_launcher)
