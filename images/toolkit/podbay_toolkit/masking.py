"""Hides secrets in the notebooks that Podbay writes, by the rule that the agent applies to logs."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

SHORTEST_HIDDEN = 8
_OUTPUT_TEXTS = ("text", "ename", "evalue", "traceback")
_WRITTEN = ("papermill", "widgets")

Json = dict[str, Any]


class Mask:
    """Replaces the secrets among a session's variables with stars."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        secrets = (variables.get(name, "") for name in variables.get("PODBAY_SECRET_NAMES", "").split())
        lines = {line.strip() for secret in secrets for line in secret.splitlines()}
        self._secrets = sorted(
            (line for line in lines if len(line) >= SHORTEST_HIDDEN), key=len, reverse=True
        )

    def value(self, value: Any) -> Any:
        """Copy any JSON value, with each secret replaced."""
        if isinstance(value, str):
            for secret in self._secrets:
                value = value.replace(secret, "***")
        elif isinstance(value, list):
            return [self.value(each) for each in value]
        elif isinstance(value, dict):
            return {self.value(name): self.value(each) for name, each in value.items()}
        return value

    def notebook(self, notebook: Json) -> Json:
        """Mask a whole notebook. Its metadata holds a job's parameters and the state of its widgets."""
        cells = [
            dict(cell)
            | {"source": self.value(cell["source"])}
            | ({"outputs": self.outputs(cell["outputs"])} if "outputs" in cell else {})
            for cell in notebook["cells"]
        ]
        written = {name: self.value(each) for name, each in notebook["metadata"].items() if name in _WRITTEN}
        return {**notebook, "cells": cells, "metadata": {**notebook["metadata"], **written}}

    def outputs(self, outputs: list[Json]) -> list[Json]:
        """Mask a cell's outputs. The format's own words stay, even if a secret happens to be one."""
        masked = _with_streams_joined(outputs)
        for output in masked:
            output |= {name: self.value(output[name]) for name in _OUTPUT_TEXTS if name in output}
            if "metadata" in output:
                output["metadata"] = self.value(output["metadata"])
            if "data" in output:
                output["data"] = {kind: self.value(each) for kind, each in output["data"].items()}
        return masked


def _with_streams_joined(outputs: list[Json]) -> list[Json]:
    """Join neighbouring pieces of a stream, since a kernel may send a secret in several."""
    joined = []
    for name, group in groupby(outputs, key=lambda output: output.get("name")):
        if name:
            text = "".join(output["text"] for output in group)
            joined.append({"output_type": "stream", "name": name, "text": text})
        else:
            joined += map(dict, group)
    return joined
