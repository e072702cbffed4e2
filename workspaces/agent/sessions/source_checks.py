"""Finds out whether a queued session's source can be cloned, in a short-lived sandbox."""

import logging
import threading
import time
from dataclasses import asdict

from workspaces.agent.background import in_background
from workspaces.agent.errors import SetupError, printable
from workspaces.agent.host import Machine, new_sandbox_id
from workspaces.agent.runtimes.base import Seen
from workspaces.agent.sessions.variables import network_variables
from workspaces.protocol import Author, CheckOrder, CheckReport

logger = logging.getLogger(__name__)

CHECK_SECONDS = 45
AT_ONCE = 2


class Check:
    def __init__(self, machine: Machine, order: CheckOrder, turns: threading.Semaphore) -> None:
        self.sandbox = new_sandbox_id()
        self.cancelled = threading.Event()
        self.report: CheckReport | None = None
        self._machine = machine
        self._order = order
        self._turns = turns

    def begin(self) -> None:
        in_background(self._run, self._machine.news)

    def _run(self) -> None:
        problem = ""
        with self._turns:
            try:
                problem = "" if self.cancelled.is_set() else self._look()
            except SetupError as error:
                problem = printable(error)
            except Exception as error:  # not the source's fault: the start itself will tell
                logger.warning(
                    "The source of session %s could not be checked: %s", self._order.session_id, error
                )
        self.report = CheckReport(session_id=self._order.session_id, problem=problem)

    def _look(self) -> str:
        """The sandbox is left to the sweep for orphans."""
        machine = self._machine
        sandbox = machine.bare_sandbox(
            self.sandbox, machine.builder.build(machine.config.default_image).future.result()
        )
        machine.furnish(sandbox, deadline=time.time(), only_run="setup.check")
        source = machine.stage(sandbox, self._order.source)
        if source.kind in ("empty", "files"):
            return ""
        layout = machine.runtime.layout(sandbox)
        environment = network_variables(layout, machine.config)
        sandbox.mailbox.set_up_git(layout.toolkit, Author(), self._order.git_credentials)
        sandbox.mailbox.assign("check", {"source": asdict(source), "environment": environment})
        sandbox.mailbox.set_deadline(time.time() + CHECK_SECONDS)
        machine.launch(sandbox)
        while machine.runtime.observe(sandbox.id).seen is Seen.RUNNING and not self.cancelled.wait(0.1):
            pass
        return sandbox.mailbox.setup().problem
