"""The ORM from asynchronous code."""

import asyncio
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from django.db import connection

P = ParamSpec("P")
T = TypeVar("T")


async def query(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run in a thread, and give the connection back at once: a stream may stay open for hours."""

    def run() -> T:
        try:
            return function(*args, **kwargs)
        finally:
            connection.close()

    return await asyncio.to_thread(run)


def before_a_long_wait() -> None:
    """Give back this request's connection, or enough waiting requests would drain the pool."""
    if not connection.in_atomic_block:
        connection.close()
