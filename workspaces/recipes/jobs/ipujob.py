"""From an IPUJob file to a plan, with a warning for each thing that is not done as the file asks."""

import re
from dataclasses import dataclass

from workspaces.protocol import SHARED_MEMORY_BYTES, Command
from workspaces.recipes.jobs import document, pod_extras, schema
from workspaces.recipes.jobs.document import Path
from workspaces.recipes.jobs.names import NAME_RULE, generated, is_name
from workspaces.recipes.jobs.plan import Origin, Plan, Restarts
from workspaces.recipes.jobs.pod_extras import CONTAINER, POD, SCRATCH_FOLDERS
from workspaces.wording import counted, duration, size

LEAST_CORES = 0.1
LEAST_MEMORY_BYTES = 128 * 2**20
MAX_COMMAND_LENGTH = 100_000  # Linux takes no argument that is much longer

_REFERENCE = re.compile(r"\$\$|\$\((?P<name>[^)]*)(?P<end>\)?)")
# The host sets these from the partition, after the job's own.
_PARTITION_VARIABLES = (
    *("NUM_AVAILABLE_IPU", "GRAPHCORE_POD_TYPE", "IPUOF_VIPU_API_PARTITION_ID"),
    *("IPUSIM_IPUS", "IPUSIM_STATE_DIR", "IPUSIM_DEADLINE_FILE"),
)
_NO_EFFECT = (
    *("node_selector", "affinity", "tolerations", "dns_policy", "image_pull_secrets", "service_account_name"),
    *("termination_grace_period_seconds", "ports", "run_as_user", "run_as_group", "fs_group"),
    *("namespace", "strategy", "ephemeral_storage", "model_replicas_per_worker"),
    *("supplemental_groups", "se_linux_options", "read_only"),
)
_PRIVILEGES = ("host_ipc", "host_pid", "host_network", "allow_privilege_escalation")


@dataclass(frozen=True)
class Share:
    """The cores and memory of a host that go with one partition."""

    cores: float
    memory_bytes: int


class JobFile:
    """An IPUJob file that has been checked. Making one raises `Invalid` if the file cannot be run."""

    def __init__(self, content: bytes, origin: Origin | None = None) -> None:
        self.document = document.load(content)
        self.document.has_lines = origin is None
        self.origin = origin
        if origin is None:
            schema.refuse_what_needs_a_namespace(self.document)
        self._job = schema.validate(self.document)
        self._spec = self._job.spec
        self._pod = self._spec.workers.template.spec
        self._container = self._pod.containers[0]
        self._length = 0
        self.warnings: list[str] = []
        self.ipus = int(self._spec.ipus_per_job_instance)
        self.image = self._container.image
        self._team = workers if (workers := self._spec.workers_per_job_instance) > 1 else 0
        self.name = self._read_name()
        self._refuse_what_cannot_be()
        self._extras = pod_extras.read(self.document, self._spec) if origin else None
        self._warn_of_what_is_left_out(self._job, ())

    def plan(self, *, image: str, share: Share, longest_seconds: int) -> Plan:
        """Fit the job to its share of a host and to the time limit, and add a warning for each change."""
        sandboxes = 1 + self._team  # the file's amounts are those of each, and the plan's of them all
        share = Share(share.cores / sandboxes, share.memory_bytes // sandboxes)
        limits, requests = self._container.resources.limits, self._container.resources.requests
        cores = limits.cpu or max(requests.cpu or 0, share.cores)
        memory = limits.memory or max(requests.memory or 0, share.memory_bytes)
        asked_seconds = (self._spec.active_deadline_seconds, self._pod.active_deadline_seconds)
        seconds = min(filter(None, asked_seconds), default=longest_seconds)
        whose = f"which is the share of its host that goes with {counted(self.ipus, 'IPU')}"
        if self._team:
            whose += f", divided among the launcher and {self._team} workers"
        if cores > share.cores:
            self.warnings.append(f"cpu was lowered from {cores:g} to {share.cores:g}, {whose}.")
        if memory > share.memory_bytes:
            self.warnings.append(
                f"memory was lowered from {size(memory)} to {size(share.memory_bytes)}, {whose}."
            )
        if memory < LEAST_MEMORY_BYTES:
            self.warnings.append(
                f"memory was raised from {size(memory)} to {size(LEAST_MEMORY_BYTES)}, the least that works."
            )
        if seconds > longest_seconds:
            self.warnings.append(
                f"activeDeadlineSeconds was lowered to the operator's limit, {duration(longest_seconds)}."
            )
        policy = self._spec.restart_policy
        return Plan(
            instances=self._spec.job_instances,
            ipus=self.ipus,
            cores=sandboxes * min(max(cores, LEAST_CORES), share.cores),
            memory_bytes=sandboxes * int(min(max(memory, LEAST_MEMORY_BYTES), share.memory_bytes)),
            time_limit_seconds=min(seconds, longest_seconds),
            image=image,
            command=self._command(),
            has_launcher=self._spec.launcher is not None,
            restarts=Restarts(policy=policy.type, limit=policy.back_off_limit, exit_codes=policy.exit_codes),
            clean_up=self._spec.clean_pod_policy,
            team=self._team,
            origin=self.origin,
            pod_extras=self._extras,
        )

    def _read_name(self) -> str:
        metadata = self._job.metadata
        if not metadata.name and not metadata.generate_name:
            raise self.document.refusal(("metadata",), "the job has no name.", "Add name or generateName.")
        name = metadata.name or generated(metadata.generate_name)
        if not is_name(name):
            path = ("metadata", "name" if metadata.name else "generateName")
            raise self.document.refusal(path, "that cannot be a job's name.", NAME_RULE)
        return name

    def _refuse_what_cannot_be(self) -> None:
        spec, pod, container = self._spec, self._pod, self._container
        no_privilege = (
            "Podbay does not allow privileged containers.",
            "Remove it: a simulated IPU needs no privilege.",
        )
        checks: list[tuple[object, Path, str, str]] = [
            (
                spec.workers.replicas > 1,
                ("spec", "workers", "replicas"),
                "replicas must be 1.",
                "Use jobInstances for independent copies, or workersPerJobInstance with a launcher.",
            ),
            (
                self._team and not spec.launcher,
                ("spec", "workersPerJobInstance"),
                "several workers need a launcher.",
                "Add launcher, with a command that runs poprun.",
            ),
            (
                self._team and self.ipus % self._team,
                ("spec", "workersPerJobInstance"),
                f"{self._team} workers cannot share {counted(self.ipus, 'IPU')} equally.",
                "Choose a power of two, up to ipusPerJobInstance.",
            ),
            (
                pod.containers[1:],
                (*POD, "containers", 1),
                "a worker has one container.",
                "Join their commands.",
            ),
            (pod.security_context.privileged, (*POD, "securityContext", "privileged"), *no_privilege),
            (
                container.security_context.privileged,
                (*CONTAINER, "securityContext", "privileged"),
                *no_privilege,
            ),
            (
                spec.restart_policy.type == "ExitCode" and not spec.restart_policy.exit_codes,
                ("spec", "restartPolicy"),
                "the policy ExitCode has no exitCodes.",
                'List those that restart a worker, as in exitCodes: "1-3,137".',
            ),
        ]
        volumes = {volume.name for volume in pod.volumes}
        for index, mount in enumerate(container.volume_mounts):
            path = (*CONTAINER, "volumeMounts", index)
            checks += [
                (
                    mount.name not in volumes,
                    (*path, "name"),
                    "no volume has that name.",
                    "Add it to volumes.",
                ),
                (
                    not self.origin and mount.mount_path.rstrip("/") not in SCRATCH_FOLDERS,
                    (*path, "mountPath"),
                    "a volume can be mounted only at /dev/shm or /tmp.",
                    "Write scratch to /tmp, results to /outputs, and what the project shares to /storage.",
                ),
            ]
        for wrong, path, problem, remedy in checks:
            if wrong:
                raise self.document.refusal(path, problem, remedy, "refused_field")

    def _warn_of_what_is_left_out(self, part: schema.Part, path: Path) -> None:
        for name, field in type(part).model_fields.items():
            value, here = getattr(part, name), (*path, field.alias or name)
            if problem := self._left_out(part, name, value, str(here[-1])):
                self.warnings.append(self.document.remark(here, problem))
            children = enumerate(value) if isinstance(value, list) else [(None, value)]
            for index, child in children:
                if isinstance(child, schema.Part):
                    self._warn_of_what_is_left_out(child, here if index is None else (*here, index))

    def _left_out(self, part: schema.Part, name: str, value: object, shown: str) -> str:
        if not value:
            return ""
        if name in _PRIVILEGES or name == "add":
            what = f"the capability {', '.join(value)[:200]}" if isinstance(value, list) else shown
            return f"{what} was left out, since a simulated IPU does not need it."
        if self.origin and name == "read_only":
            return ""
        if (
            name == "size_limit"
            and isinstance(value, float)
            and value > SHARED_MEMORY_BYTES
            and self._is_scratch(part)
        ):
            return f"sizeLimit was lowered to {size(SHARED_MEMORY_BYTES)}, the size of every /dev/shm here."
        if part is self._pod and name == "restart_policy" and value != self._spec.restart_policy.type:
            return f"the job's own restartPolicy, {self._spec.restart_policy.type}, overrides this one."
        if part is self._container and name in ("command", "args") and self._spec.launcher:
            if self._team:
                return f"the workers only serve the launcher's poprun, in place of their {name}."
            return f"the launcher's command runs in this worker, in place of its {name}."
        if isinstance(value, schema.Profile) and value.type != "RuntimeDefault":
            return f"{shown} has no effect here: every worker has the runtime's default."
        if isinstance(part, schema.Variable) and name == "name" and value in _PARTITION_VARIABLES:
            return f"{value} was left out, since Podbay sets it from the worker's IPUs."
        if isinstance(part, schema.RestartPolicy) and name in part.model_fields_set:
            is_unused = {"exit_codes": part.type != "ExitCode", "back_off_limit": part.type == "Never"}
            if is_unused.get(name):
                return f"{shown} has no effect with the policy {part.type}."
        return f"{shown} has no effect here." if name in _NO_EFFECT else ""

    def _is_scratch(self, source: schema.Part) -> bool:
        """Say whether a volume's source gives way to the /dev/shm or /tmp that every worker has."""
        kept = {each["name"] for each in self._extras.volumes} if self._extras else set()
        return any(each.empty_dir is source and each.name not in kept for each in self._pod.volumes)

    def _command(self) -> Command:
        container, launcher = self._container, self._spec.launcher
        variables: dict[str, str] = {}
        for variable in [*container.env, *(launcher.env if launcher else [])]:
            if not variable.value_from:
                variables[variable.name] = self._expand(variable.value, variables)
        command, args = (launcher.command, []) if launcher else (container.command, container.args)
        return Command(
            command=[self._expand(word, variables) for word in command],
            args=[self._expand(word, variables) for word in args],
            working_dir=container.working_dir,
            environment=variables,
            fresh=True,
        )

    def _expand(self, text: str, variables: dict[str, str]) -> str:
        """Fill in variables as Kubernetes does: `$(NAME)` is one given above it, and `$$` is one dollar.

        Any other `$(…)` stays whole, up to its first closing bracket.
        """

        def meaning(found: re.Match[str]) -> str:
            return variables.get(found["name"], found[0]) if found["end"] else found[0].replace("$$", "$")

        looked_up = {each["name"] for each in self._extras.env} if self._extras else set()
        for name in looked_up.intersection(name for name, _ in _REFERENCE.findall(text)):
            problem = f"$({name}) cannot be filled in, as only the pod knows its value."
            raise self.document.refusal(CONTAINER, problem, f"Let a shell do it, with ${name}.")
        self._length += len(text) + sum(len(variables.get(name, "")) for name, _ in _REFERENCE.findall(text))
        if self._length > MAX_COMMAND_LENGTH:
            problem = f"the command and its variables come to over {MAX_COMMAND_LENGTH:,} characters."
            raise self.document.refusal(
                CONTAINER, problem, "Keep long scripts in a repository.", "job_too_large"
            )
        return _REFERENCE.sub(meaning, text)
