"""The children of `podbay up`. They are forked, and so share the memory of the code that it has loaded.

The parent must therefore have no threads and no open database.
"""

import ctypes
import multiprocessing
import signal
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Generic, TypeVar

from workspaces.errors import ExplainedError

T = TypeVar("T")

TIDYING_SECONDS = 10

_PR_SET_PDEATHSIG, _PR_SET_NAME = 1, 15
_libc = ctypes.CDLL(None)


def fork(name: str, work: Callable[[], object]) -> BaseProcess:
    """Do `work` in a child that ends with this process, and that `top` shows as podbay-NAME."""

    def begin() -> None:
        _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        _libc.prctl(_PR_SET_NAME, f"podbay-{name}".encode())
        for each in (signal.SIGINT, signal.SIGTERM):
            signal.signal(each, signal.SIG_DFL)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup's wish stands
            signal.signal(signal.SIGHUP, signal.SIG_DFL)
        work()

    child = multiprocessing.get_context("fork").Process(target=begin, name=name)
    child.start()
    return child


class Errand(Generic[T]):
    """Work in a child that ends, and takes its memory, its threads and its connections along."""

    def __init__(self, name: str, work: Callable[[], T]) -> None:
        self._answer, to_parent = multiprocessing.Pipe(duplex=False)
        with to_parent:
            self._child = fork(name, lambda: _answer(work, to_parent))

    def is_done(self) -> bool:
        return self._answer.poll() or self._child.exitcode is not None

    def result(self) -> T:
        """Wait for the work's result, or raise its error."""
        try:
            outcome: T | Exception = self._answer.recv()
        except EOFError:
            outcome = ExplainedError(f"The step `{self._child.name}` ended early. Start again.")
        self._child.kill()
        self._child.join()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def end(self) -> None:
        """End the work, if it is still under way. It gets a moment to remove what it has started."""
        self._child.terminate()
        self._child.join(TIDYING_SECONDS)
        self._child.kill()
        self._child.join()


def _answer(work: Callable[[], object], to_parent: Connection) -> None:
    signal.signal(signal.SIGINT, lambda *_: None)  # the parent gets Ctrl-C too, and calls `end`
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        to_parent.send(work())
    except ExplainedError as error:
        to_parent.send(ExplainedError(str(error)))  # a subclass may not survive pickling
    except OSError as error:
        to_parent.send(error)
