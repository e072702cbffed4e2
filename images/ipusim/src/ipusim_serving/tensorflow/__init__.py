"""Serves a SavedModel over TensorFlow Serving's REST and gRPC APIs."""

from __future__ import annotations

from pathlib import Path

from ipusim_serving import server
from ipusim_serving.tensorflow import rest, rpc
from ipusim_serving.tensorflow.model import Model


def load(folder: Path, name: str | None) -> server.Routes:
    service = rpc.Service(Model(folder, name))
    return [(server.GrpcCall.PATH, server.GrpcCall, {"methods": service.methods()}), *rest.routes(service)]
