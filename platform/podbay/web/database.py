"""The ORM from asynchronous code."""

import asyncio
from collections.abc import Callable
from contextlib import nullcontext
from typing import ParamSpec, TypeVar

from django.db import connection

from podbay.web.fair_shares import current_turn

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


async def poll(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run `query` for a request that keeps looking. One caller's take turns, however many they have open."""
    turn = current_turn.get()
    async with turn.share.polling if turn else nullcontext():
        return await query(function, *args, **kwargs)


def before_a_long_wait() -> None:
    """Give back this request's connection and its turn, or enough waiting requests would take them all."""
    if turn := current_turn.get():
        turn.give_back_from_thread()
    if not connection.in_atomic_block:
        connection.close()
