"""Finds out whether a queued session's source can be cloned, in a short-lived sandbox."""

import logging
import threading
import time

from workspaces.agent.background import in_background
from workspaces.agent.errors import SetupError, printable
from workspaces.agent.host import Host
from workspaces.agent.sessions import sandboxes
from workspaces.agent.sessions.variables import network_variables
from workspaces.protocol import CheckOrder, CheckReport
from workspaces.protocol.sandbox import CheckAssignment, GitSettings

logger = logging.getLogger(__name__)

CHECK_SECONDS = 45
AT_ONCE = 2


class SourceCheck:
    """One check. It holds one of `slots` while it runs, and has a `report` when it is done."""

    def __init__(self, host: Host, order: CheckOrder, slots: threading.Semaphore) -> None:
        self.sandbox_id = sandboxes.new_sandbox_id()
        self.cancelled = threading.Event()
        self.report: CheckReport | None = None
        self._host = host
        self._order = order
        self._slots = slots

    def start(self) -> None:
        """Run the check in the background."""
        in_background(self._run, self._host.request_sync)

    def _run(self) -> None:
        problem = ""
        with self._slots:
            try:
                if not self.cancelled.is_set():
                    problem = self._find_problem()
            except SetupError as error:
                problem = printable(error)
            except Exception as error:  # not the source's fault: the start itself will tell
                logger.warning(
                    "The source of session %s could not be checked: %s", self._order.session_id, error
                )
        self.report = CheckReport(session_id=self._order.session_id, problem=problem)

    def _find_problem(self) -> str:
        """Have a sandbox look at the source. That sandbox is left to the sweep for orphans."""
        host = self._host
        sandbox = sandboxes.bare_sandbox(host, self.sandbox_id, host.build_default_image().future.result())
        sandboxes.create_channel(host, sandbox, "setup.check", deadline=time.time(), has_setup=False)
        source = sandboxes.stage_source(host, sandbox, self._order.source)
        if source.kind in ("empty", "files"):
            return ""
        paths = host.runtime.paths(sandbox)
        host.channel.assign(
            sandbox.id,
            CheckAssignment(source=source, environment=network_variables(paths, host.config)),
            GitSettings(
                toolkit=paths.toolkit, credentials=self._order.git_credentials, keys=self._order.git_keys
            ),
        )
        host.channel.send_deadline(sandbox.id, time.time() + CHECK_SECONDS)  # only now, as staging takes time
        sandboxes.launch(host, sandbox)
        while host.runtime.observe(sandbox.id).is_running and not self.cancelled.wait(0.1):
            pass
        return host.channel.read_setup(sandbox.id).problem
