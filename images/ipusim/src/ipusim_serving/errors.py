"""Why a server cannot start, and why a request is refused."""

from __future__ import annotations

from ipusim.errors import SimulatorError


class LoadError(SimulatorError):
    """The server cannot start. The text gives the cause and the remedy."""


class RequestError(Exception):
    """The answer to a request that failed. Each kind has its status in both protocols."""

    http_status, grpc_status = 500, 13


class InvalidArgument(RequestError):
    http_status, grpc_status = 400, 3


class NotFound(RequestError):
    http_status, grpc_status = 404, 5


class TooLarge(RequestError):
    http_status, grpc_status = 413, 8


class Unimplemented(RequestError):
    http_status, grpc_status = 501, 12
