"""Serves a model repository over the KServe v2 protocol, as Triton's Poplar backend does."""

from __future__ import annotations

from pathlib import Path

from ipusim_serving import server
from ipusim_serving.triton import rest, rpc
from ipusim_serving.triton.repository import Repository


def load(folder: Path) -> server.Routes:
    repository = Repository(folder)
    return [
        (server.GrpcCall.PATH, server.GrpcCall, {"methods": rpc.Service(repository).methods()}),
        *rest.routes(repository),
    ]
