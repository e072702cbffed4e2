"""The fields of an IPUJob, and what is said of one that is wrong."""

import re
from decimal import Decimal
from difflib import get_close_matches
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from workspaces.errors import Invalid
from workspaces.recipes.jobs.document import Document, Path, dotted

MAX_INSTANCES = 64
MAX_RESTARTS = 100

_QUANTITY = re.compile(
    r"\+?(\d{1,18}\.?\d{0,18}|\.\d{1,18})(?:[eE]([+-]?\d{1,2})|([numk]|Ki|[MGTPE]i?))?", re.ASCII
)
_UNITS = {letter: Decimal(1000) ** power for power, letter in enumerate("num kMGTPE", start=-3)}
_UNITS |= {f"{letter}i": Decimal(1024) ** power for power, letter in enumerate("KMGTPE", start=1)}
_CODES = re.compile(r"(\d{1,3})(?:-(\d{1,3}))?", re.ASCII)

_FOLDERS = "Use /storage, which the project shares, /datasets, /outputs or /tmp."
_SECRETS = "Store it as a secret of the project; every worker has those as variables."
# Fields that name things of a namespace, which only a job from kubectl has, each with what to do instead.
ONLY_THROUGH_KUBECTL = {
    **dict.fromkeys(("persistentVolumeClaim", "configMap", "subPath"), _FOLDERS),
    **dict.fromkeys(("secret", "valueFrom", "envFrom"), _SECRETS),
}
# Fields that Kubernetes has and Podbay refuses, likewise.
REFUSED = {
    **dict.fromkeys(("hostPath", "nfs"), _FOLDERS),
    "initContainers": "Put their steps at the start of the command.",
    "interactive": "Create a workspace instead, and use its terminal or podbay exec.",
    **dict.fromkeys(("lifecycle", "livenessProbe", "readinessProbe", "startupProbe"), "Remove it."),
}


def _quantity(text: object) -> float:
    if not isinstance(text, str) or not (found := _QUANTITY.fullmatch(text)):
        raise ValueError("should be an amount as Kubernetes writes it, such as 2, 500m or 16Gi")
    return float(Decimal(found[1]).scaleb(int(found[2] or 0)) * _UNITS.get(found[3], 1))


def _exit_codes(text: object) -> list[int]:
    ranges = [_CODES.fullmatch(part.strip()) for part in text.split(",")] if isinstance(text, str) else []
    spans = [range(int(each[1]), int(each[2] or each[1]) + 1) for each in ranges if each]
    if not spans or len(spans) < len(ranges) or not all(span and span[-1] <= 255 for span in spans):
        raise ValueError("should be codes and ranges from 0 to 255, such as 1-3,137")
    return sorted({code for span in spans for code in span})


Quantity = Annotated[float, BeforeValidator(_quantity)]
Seconds = Annotated[int, Field(ge=1)]
Anything = Any  # accepted as it is, and without effect


class Part(BaseModel):
    """A mapping in an IPUJob. Those below have Kubernetes' fields, under Kubernetes' names."""

    model_config = ConfigDict(alias_generator=to_camel, extra="forbid")


class Metadata(Part):
    name: str = ""
    generate_name: str = ""
    namespace: Anything = None
    labels: Anything = None
    annotations: Anything = None


class Reference(Part):
    name: str
    optional: bool | None = None


class KeyReference(Reference):
    key: str


class FieldReference(Part):
    field_path: str
    api_version: str | None = None


class VariableSource(Part):
    secret_key_ref: KeyReference | None = None
    config_map_key_ref: KeyReference | None = None
    field_ref: FieldReference | None = None


class Variable(Part):
    name: str = Field(pattern=r"^[A-Za-z_][\w.-]*$")
    value: str = ""
    value_from: VariableSource | None = None


class Variables(Part):
    prefix: str | None = None
    secret_ref: Reference | None = None
    config_map_ref: Reference | None = None


class Amounts(Part):
    cpu: Quantity | None = None
    memory: Quantity | None = None
    ephemeral_storage: Anything = Field(None, alias="ephemeral-storage")


class Resources(Part):
    limits: Amounts = Amounts()
    requests: Amounts = Amounts()


class Capabilities(Part):
    add: list[str] = []
    drop: Anything = None


class Profile(Part):
    type: Literal["RuntimeDefault", "Unconfined", "Localhost"]
    localhost_profile: str = ""


class SecurityContext(Part):
    privileged: bool = False
    capabilities: Capabilities = Capabilities()
    allow_privilege_escalation: bool = False
    run_as_user: Anything = None
    run_as_group: Anything = None
    fs_group: Anything = None
    supplemental_groups: Anything = None
    se_linux_options: Anything = None
    seccomp_profile: Profile | None = None
    app_armor_profile: Profile | None = None
    run_as_non_root: Anything = None
    read_only_root_filesystem: Anything = None


class VolumeMount(Part):
    name: str
    mount_path: str
    read_only: bool = False
    sub_path: str = ""


class Container(Part):
    name: str = ""
    image: str
    command: list[str] = []
    args: list[str] = []
    env: list[Variable] = []
    env_from: list[Variables] = []
    working_dir: str = ""
    resources: Resources = Resources()
    security_context: SecurityContext = SecurityContext()
    volume_mounts: list[VolumeMount] = []
    image_pull_policy: Anything = None
    ports: Anything = None


class EmptyDir(Part):
    medium: Literal["", "Memory"] = ""
    size_limit: Quantity | None = None


class Claim(Part):
    claim_name: str
    read_only: bool | None = None


class Item(Part):
    key: str
    path: str
    mode: int | None = None


class Files(Part):
    items: list[Item] | None = None
    default_mode: int | None = None
    optional: bool | None = None


class ConfigMapFiles(Files):
    name: str


class SecretFiles(Files):
    secret_name: str


class Volume(Part):
    name: str
    empty_dir: EmptyDir = EmptyDir()
    persistent_volume_claim: Claim | None = None
    config_map: ConfigMapFiles | None = None
    secret: SecretFiles | None = None


class Pod(Part):
    containers: list[Container] = Field(min_length=1)
    volumes: list[Volume] = []
    restart_policy: Literal["Always", "OnFailure", "Never"] | None = None
    active_deadline_seconds: Seconds | None = None
    security_context: SecurityContext = SecurityContext()
    host_ipc: bool = Field(False, alias="hostIPC")
    host_pid: bool = Field(False, alias="hostPID")
    host_network: bool = False
    node_selector: Anything = None
    affinity: Anything = None
    tolerations: Anything = None
    dns_policy: Anything = None
    image_pull_secrets: Anything = None
    service_account_name: Anything = None
    termination_grace_period_seconds: Anything = None


class Template(Part):
    metadata: Anything = None
    spec: Pod


class Workers(Part):
    template: Template
    replicas: int = Field(1, ge=1)
    strategy: Anything = None


class Launcher(Part):
    command: list[str] = Field(min_length=1)
    env: list[Variable] = []


class RestartPolicy(Part):
    type: Literal["Always", "OnFailure", "Never", "ExitCode"] = "Never"
    back_off_limit: int = Field(3, ge=0, le=MAX_RESTARTS)
    exit_codes: Annotated[list[int], BeforeValidator(_exit_codes)] = []


class Spec(Part):
    job_instances: int = Field(ge=1, le=MAX_INSTANCES)
    ipus_per_job_instance: Literal["1", "2", "4", "8", "16", "32", "64"]
    workers: Workers
    workers_per_job_instance: int = Field(1, ge=1, le=64)
    model_replicas_per_worker: int | None = Field(None, ge=1)
    launcher: Launcher | None = None
    restart_policy: RestartPolicy = RestartPolicy()
    clean_pod_policy: Literal["None", "Workers", "All"] = "None"
    active_deadline_seconds: Seconds | None = None


class IpuJob(Part):
    api_version: Literal["graphcore.ai/v1alpha1"]
    kind: Literal["IPUJob"]
    metadata: Metadata
    spec: Spec


def refuse_what_needs_a_namespace(document: Document) -> None:
    """Raise `Invalid` for the first field that only a job from kubectl may have."""
    for path in document.lines:
        if path and path[-1] in ONLY_THROUGH_KUBECTL and not {"metadata", "nodeSelector"} & set(path):
            problem = f"Podbay does not allow {path[-1]}, unless the job comes through kubectl."
            raise document.refusal(path, problem, ONLY_THROUGH_KUBECTL[str(path[-1])], "refused_field")


def validate(document: Document) -> IpuJob:
    """Check a document against the schema, or raise `Invalid` for the mistake that best explains the rest."""
    try:
        return IpuJob.model_validate(document.data)
    except ValidationError as invalid:
        # Another kind of file is wrong throughout, and a misspelt field also leaves the right one missing.
        error = min(
            invalid.errors(),
            key=lambda each: (
                each["loc"] != ("kind",) or each["type"] == "missing",
                each["type"] != "extra_forbidden",
                document.line_of(each["loc"]),
            ),
        )
    raise _explain(document, error["loc"], error["type"], error["msg"], error["input"])


def _explain(document: Document, path: Path, kind: str, message: str, given: object) -> Invalid:
    name, around = str(path[-1]) if path else "", dotted(path[:-1]) or "an IPUJob"
    fields = _fields_at(path[:-1])
    if kind == "extra_forbidden" and name in REFUSED:
        return document.refusal(path, f"Podbay does not allow {name}.", REFUSED[name], "refused_field")
    if kind == "extra_forbidden":
        remedy = _nearest(name, fields) or f"It takes: {', '.join(fields)}."
        return document.refusal(path, f"{around} has no field {name[:100]}.", remedy, "unknown_field")
    if kind == "missing":
        return document.refusal(path, f"{around} has no {name}.", "Add it.")
    if kind == "model_type":
        inner = ", ".join(_fields_at(path))
        return document.refusal(
            path, f"{dotted(path) or 'the file'} is not a mapping.", f"It takes: {inner}."
        )
    rule = re.sub(r"^(Value error,|Input|String|List) ", "", message).partition(", unable")[0]
    near = _nearest(str(given), re.findall(r"'(\D[^']*)'", rule)) if kind == "literal_error" else ""
    return document.refusal(path, f"{dotted(path)} {rule}.", near or "Correct it.")


def _nearest(word: str, known: list[str]) -> str:
    by_lower_case = {each.lower(): each for each in known}
    near = get_close_matches(word[:100].lower(), by_lower_case, n=1)
    return f"Did you mean {by_lower_case[near[0]]}?" if near else ""


def _fields_at(path: Path) -> list[str]:
    part: Any = IpuJob
    for name in (each for each in path if isinstance(each, str)):
        hint = next(field.annotation for field in part.model_fields.values() if field.alias == name)
        part = next(iter(get_args(hint)), hint)  # within a list, or beside None
    return [field.alias for field in getattr(part, "model_fields", {}).values()]
