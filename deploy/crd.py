"""Print the chart's definition of IPUJob, from the schema by which Podbay reads any IPUJob file.

Usage: python -m deploy.crd > deploy/helm/podbay/files/ipujobs.yaml
"""

from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import yaml
from pydantic.fields import FieldInfo

from workspaces.protocol import kubernetes as labels
from workspaces.recipes.jobs import names, schema

Schema = dict[str, Any]

MAX_ITEMS = 256  # Kubernetes takes no rule about the items of an unbounded list
_SCALARS = {str: "string", int: "integer", bool: "boolean"}
_BOUNDS = {"ge": "minimum", "le": "maximum", "min_length": "minItems", "pattern": "pattern"}
_ANYTHING: Schema = {"x-kubernetes-preserve-unknown-fields": True}
_ANY_MAPPING: Schema = {"type": "object", **_ANYTHING}
_NUMBER_OR_TEXT: Schema = {"x-kubernetes-int-or-string": True}
_PROBES = ("lifecycle", "livenessProbe", "readinessProbe", "startupProbe")
_REFUSED: dict[type, dict[str, Schema]] = {
    schema.Volume: dict.fromkeys(("hostPath", "nfs"), _ANY_MAPPING),
    schema.Container: dict.fromkeys(_PROBES, _ANY_MAPPING),
    schema.Pod: {"initContainers": {"type": "array", "items": _ANY_MAPPING}},
    schema.Spec: {"interactive": _ANY_MAPPING},
}


def _rule(rule: str, message: str) -> Schema:
    return {"x-kubernetes-validations": [{"rule": rule, "message": message}]}


_POWER_OF_TWO = _NUMBER_OR_TEXT | _rule(
    "string(self) in ['1', '2', '4', '8', '16', '32', '64']", "must be a power of two, from 1 to 64"
)
_BY_NAME: dict[str, Schema] = {
    **dict.fromkeys(("cpu", "memory", "sizeLimit", "modelReplicasPerWorker"), _NUMBER_OR_TEXT),
    **dict.fromkeys(("ipusPerJobInstance", "workersPerJobInstance"), _POWER_OF_TWO),
    "exitCodes": {**_NUMBER_OR_TEXT, "pattern": r"^\d+(-\d+)?( *, *\d+(-\d+)?)*$"},
    "privileged": {"type": "boolean", **_rule("!self", "Podbay does not allow privileged containers")},
}
_COUNT, _TEXT, _TIME = {"type": "integer"}, {"type": "string"}, {"type": "string", "format": "date-time"}
_STATUS = {
    **dict.fromkeys(("launcherStatus", "lastMessage", "consoleUrl"), _TEXT),
    **dict.fromkeys(("currentReplicas", "desiredReplicas", "restartCount"), _COUNT),
    **dict.fromkeys(("startTime", "completionTime"), _TIME),
    "iPUPartitionCreated": {"type": "boolean"},
    "warnings": {"type": "array", "items": _TEXT},
    "workersStatus": {
        "type": "object",
        "properties": dict.fromkeys(("active", "succeeded", "failed"), _COUNT),
    },
}
_COLUMNS = (
    ("Status", "string", ".status.launcherStatus"),
    ("Current", "integer", ".status.currentReplicas"),
    ("Desired", "integer", ".status.desiredReplicas"),
    ("LastMessage", "string", ".status.lastMessage"),
    ("Age", "date", ".metadata.creationTimestamp"),
)


def definition() -> Schema:
    group, version = labels.IPUJOB_VERSION.split("/")
    pending = {"launcherStatus": "Pending", "currentReplicas": 0}
    whole = {
        "type": "object",
        "required": ["spec"],
        "properties": {
            "spec": _of_part(schema.Spec),
            "status": {"type": "object", "properties": _STATUS, "default": pending},
        },
        **_rule(
            f"size(self.metadata.name) <= {names.MAX_LENGTH}",
            f"the name has over {names.MAX_LENGTH} characters",
        ),
    }
    scale = {"specReplicasPath": ".spec.jobInstances", "statusReplicasPath": ".status.currentReplicas"}
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "subresources": {"status": {}, "scale": scale},
        "additionalPrinterColumns": [
            {"name": name, "type": kind, "jsonPath": path} for name, kind, path in _COLUMNS
        ],
        "schema": {"openAPIV3Schema": whole},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        # Deleting this would delete every IPUJob, and so put their outputs in the trash.
        "metadata": {"name": f"ipujobs.{group}", "annotations": {"helm.sh/resource-policy": "keep"}},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": labels.IPUJOB_KIND, "plural": "ipujobs", "singular": "ipujob"},
            "versions": [served],
        },
    }


def _of_part(part: type[schema.Part]) -> Schema:
    fields = {field.alias or name: field for name, field in part.model_fields.items()}
    refused = _REFUSED.get(part, {})
    found: Schema = {
        "type": "object",
        "properties": {name: _BY_NAME.get(name) or _of_field(field) for name, field in fields.items()}
        | refused,
    }
    if required := [name for name, field in fields.items() if field.is_required()]:
        found["required"] = required
    if refused:
        found["x-kubernetes-validations"] = [
            {"rule": f"!has(self.{name})", "message": f"Podbay does not allow {name}. {schema.REFUSED[name]}"}
            for name in refused
        ]
    return found


def _of_field(field: FieldInfo) -> Schema:
    bounds = {
        key: getattr(limit, name)
        for limit in field.metadata
        for name, key in _BOUNDS.items()
        if hasattr(limit, name)
    }
    return _of_type(field.annotation) | bounds


def _of_type(hint: Any) -> Schema:
    if hint is Any:
        return _ANYTHING
    if get_origin(hint) in (Union, UnionType, Annotated):  # beside None, or with its bounds
        return _of_type(get_args(hint)[0])
    if get_origin(hint) is Literal:
        return {"type": "string", "enum": list(get_args(hint))}
    if get_origin(hint) is list:
        [item] = get_args(hint)
        most = {} if item is str else {"maxItems": 1 if item is schema.Container else MAX_ITEMS}
        return {"type": "array", "items": _of_type(item), **most}
    return {"type": _SCALARS[hint]} if hint in _SCALARS else _of_part(hint)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def text() -> str:
    body = yaml.dump(definition(), Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=110)
    return f"# Made by deploy/crd.py.\n{body}"


if __name__ == "__main__":
    print(text(), end="")
