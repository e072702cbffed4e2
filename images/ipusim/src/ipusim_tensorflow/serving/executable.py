"""The executable of an export: the frozen graph of the part that runs on the IPU."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Any

import tensorflow.compat.v2 as tf

from ipusim import hardware, serving
from ipusim.executables import Archive
from ipusim.memory import Estimate, Usage
from ipusim.profiles.counts import Profile


def archive(frozen: Any, profile: Profile, input_names: list[str], output_names: list[str]) -> Archive:
    def described(names: list[str], tensors: list[tf.Tensor]) -> list[list[Any]]:
        return [[one.name, name, one.shape.as_list(), one.dtype.name] for name, one in zip(names, tensors)]

    document = {
        "name": profile.model,
        "inputs": described(input_names, frozen.inputs),
        "outputs": described(output_names, frozen.outputs),
        "memory": [asdict(usage) for usage in profile.memory.ipus],
    }
    return Archive({"tensorflow": document}, [frozen.graph.as_graph_def().SerializeToString()])


def servable(path: Path, source: Archive) -> serving.Servable:
    document = source.document["tensorflow"]

    def load() -> serving.Run:
        definition = tf.compat.v1.GraphDef.FromString(source.arrays[0])
        graph = tf.Graph()
        with graph.as_default():
            tf.import_graph_def(definition, name="")
        feeds, fetches = ([entry[0] for entry in document[key]] for key in ("inputs", "outputs"))
        call = tf.compat.v1.Session(graph=graph).make_callable(fetches, feeds)
        return lambda arrays: call(*arrays)

    return serving.Servable(
        name=document["name"],
        inputs=[serving.Tensor(*entry[1:]) for entry in document["inputs"]],
        outputs=[serving.Tensor(*entry[1:]) for entry in document["outputs"]],
        ipus=hardware.next_power_of_two(len(document["memory"])),
        replicas=1,
        memory=Estimate([Usage(**usage) for usage in document["memory"]]),
        load=load,
    )
