"""Slow work, apart from whoever waits for it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def in_background(work: Callable[[], T], then: Callable[[], object] = lambda: None) -> Future[T]:
    """Do `work` in a new thread, and call `then` when it has ended.

    Unlike an executor's thread, this one does not keep the agent from exiting if the work hangs.
    """
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)
        then()

    threading.Thread(target=run, daemon=True).start()
    return future
