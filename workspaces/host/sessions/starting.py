"""From an order to a ready Jupyter. After a crash the same code runs again, and skips what is done."""

import re
import time
from concurrent.futures import Future, wait
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from workspaces.host.background import in_background
from workspaces.host.builds.builder import Built
from workspaces.host.errors import RuntimeUnavailable
from workspaces.host.limits import duration
from workspaces.host.mailbox import SetupNews
from workspaces.host.runtimes.base import Observation, Sandbox, Seen
from workspaces.host.sessions.guard import DiskGuard, look, why_it_exited
from workspaces.host.sessions.state import Ended, SessionState
from workspaces.protocol import Endpoint, EndReason, Phase, Step

T = TypeVar("T")

# The clone and pip have shorter limits of their own, inside the sandbox, with better messages.
STEP_SECONDS = {Step.IMAGE: 3600, Step.SANDBOX: 660, Step.CLONE: 660, Step.PACKAGES: 1320, Step.JUPYTER: 180}
LAUNCH_ATTEMPTS = 3
POLL_SECONDS = 0.02
LOOK_SECONDS = 0.5
LOG_NEWS_SECONDS = 0.3


class Start:
    def __init__(self, state: SessionState, disk: DiskGuard) -> None:
        assert state.record.order.spec
        self.state = state
        self.machine = state.machine
        self.spec = state.record.order.spec
        self.disk = disk
        self._log_news_due: float | None = None

    def run(self) -> None:
        if not self.state.record.launched:
            built = self._build()
            self._begin(Step.SANDBOX)
            self._probe()
            sandbox = self.machine.session_sandbox(self.state.record.sandbox, built, self.spec)
            self._prepare(sandbox)
            self._launch(sandbox)
        self._become_ready(self._follow_setup())

    def _build(self) -> Built:
        self._begin(Step.IMAGE)
        build = self.machine.builder.build(self.spec.image)
        shown = 0
        while not wait([build.future], POLL_SECONDS).done or 0 < shown < len(build.lines):
            lines = build.lines[shown:]
            shown += len(lines)
            self._log("".join(f"{line}\n" for line in lines))
            self._pause(0)
        return build.future.result()

    def _probe(self) -> None:
        first, count = self.spec.partition.first, self.spec.partition.count
        if failed := self._await(
            in_background(lambda: self.machine.devices.check([*range(first, first + count)]))
        ):
            message = f"IPU {', '.join(map(str, failed))} of the host failed its check, and was withdrawn."
            raise Ended(EndReason.SETUP_FAILED, f"{message} Start again to get another.", place_again=True)

    def _prepare(self, sandbox: Sandbox) -> None:
        record = self.state.record
        if not record.prepared:
            limit = time.time() + sum(STEP_SECONDS.values()) - STEP_SECONDS[Step.IMAGE]
            self.machine.furnish(sandbox, "server", token=record.token, deadline=limit)
            self._await(in_background(lambda: self.machine.assign(sandbox, str(record.order.id), self.spec)))
            self.state.remember(prepared=True)

    def _launch(self, sandbox: Sandbox) -> None:
        """A call that failed may have worked, and the next one then finds its sandbox."""
        self._log(f"Starting a sandbox with the {self.spec.image} image\n")
        for attempts_left in reversed(range(LAUNCH_ATTEMPTS)):
            self._pause(0)
            try:
                self.machine.launch(sandbox)
                break
            except RuntimeUnavailable:
                if not attempts_left:
                    raise
                self._pause(1)
        self.state.remember(launched=True)

    def _follow_setup(self) -> int:
        """Returns the port at which Jupyter answers."""
        seen: Observation | None = None
        next_look = 0.0
        while True:
            if time.monotonic() >= next_look:
                seen, next_look = look(self.state), time.monotonic() + LOOK_SECONDS
            setup, server = self._read_setup(), self.state.mailbox.server()
            if setup.problem:
                raise Ended(EndReason.SETUP_FAILED, setup.problem)
            if seen and seen.seen is not Seen.RUNNING:
                raise why_it_exited(self.state, seen)
            # In a container the sandbox's word is not taken for the port: it could name any on the host.
            port = seen and (seen.port if self.machine.runtime.listen[1] else server.port)
            if setup.done and server.port and port:
                return port
            self.disk.check()
            self._pause(POLL_SECONDS)

    def _read_setup(self) -> SetupNews:
        setup = self.state.mailbox.setup()  # before the log, so that the log is at least as far
        position = self.state.record.setup_log_read
        if text := self.state.mailbox.setup_log(position):
            self._log(text.decode(errors="replace"))
            self.state.remember(setup_log_read=position + len(text))
        steps, current = list(Step), self.state.record.report.step or Step.IMAGE
        if setup.step and steps.index(setup.step) > steps.index(current):
            self._begin(setup.step)
        commit = setup.commit if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", setup.commit) else ""
        self.state.announce(
            filled=setup.filled,
            commit=commit,
            warnings=self.disk.with_warning(setup.warnings[:40]),
        )
        return setup

    def _become_ready(self, port: int) -> None:
        record, now = self.state.record, datetime.now(UTC)
        deadline = now + timedelta(seconds=record.order.time_limit_seconds)
        address = self.machine.config.host_address
        endpoint = Endpoint(sandbox=record.sandbox, address=address, port=port, token=record.token)
        self.state.mailbox.set_deadline(deadline.timestamp())
        self.state.log.append("Jupyter is ready\n")
        self.state.announce(phase=Phase.READY, endpoint=endpoint, ready_at=now, deadline=deadline)

    def _begin(self, step: Step) -> None:
        if step is not self.state.record.report.step:
            self.state.announce(step=step, also={"step_began": time.time()})

    def _log(self, text: str) -> None:
        if text:
            self.state.log.append(text)
            self._log_news_due = self._log_news_due or time.monotonic() + LOG_NEWS_SECONDS

    def _await(self, future: Future[T]) -> T:
        while not wait([future], POLL_SECONDS).done:
            self._pause(0)
        return future.result()

    def _pause(self, seconds: float) -> None:
        if self._log_news_due and time.monotonic() >= self._log_news_due:
            self._log_news_due = None
            self.machine.news()
        step = self.state.record.report.step or Step.IMAGE
        if time.time() > self.state.record.step_began + STEP_SECONDS[step]:
            raise Ended(
                EndReason.SETUP_FAILED,
                f"The {step} step took over {duration(STEP_SECONDS[step])}. See the log, then start again.",
            )
        self.state.pause(seconds)
