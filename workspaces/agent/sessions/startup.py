"""From an order to a ready sandbox. After a crash the same code runs again, and skips what is done."""

import logging
import re
import time
from concurrent.futures import Future, wait
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from workspaces.agent.background import in_background
from workspaces.agent.channel.files import SetupNews
from workspaces.agent.errors import HostError, RuntimeUnavailable
from workspaces.agent.host import new_sandbox_id, new_token
from workspaces.agent.images.build_queue import Build, Built
from workspaces.agent.runtimes.base import Observation, Sandbox, Seen
from workspaces.agent.sessions.disk_monitor import DiskGuard
from workspaces.agent.sessions.monitor import look, why_it_exited
from workspaces.agent.sessions.state import NO_SPACE, Ended, SessionState
from workspaces.agent.sessions.warm_pool import Blank, WarmPool
from workspaces.agent.volumes import homes, public_folders
from workspaces.agent.volumes.public_folders import PublicFolders
from workspaces.protocol import Endpoint, EndReason, Phase, Step
from workspaces.wording import duration

logger = logging.getLogger(__name__)

T = TypeVar("T")

# The clone and pip have shorter limits of their own, inside the sandbox, with better messages.
STEP_SECONDS = {Step.IMAGE: 3600, Step.SANDBOX: 660, Step.CLONE: 660, Step.PACKAGES: 1320, Step.JUPYTER: 180}
SETUP_SECONDS = sum(STEP_SECONDS.values()) - STEP_SECONDS[Step.IMAGE]
LAUNCH_ATTEMPTS = 3
POLL_SECONDS = 0.02
LOOK_SECONDS = 0.5
EAGER_POLL_SECONDS = 0.004  # for a warm start's first second, within which it ends
# Progress is reported a moment late, so that a quick start costs one report, and waits behind no other.
PROGRESS_NEWS_SECONDS = 0.3


class Start:
    def __init__(self, state: SessionState, pool: WarmPool, disk: DiskGuard) -> None:
        assert state.record.order.spec
        self.state = state
        self.machine = state.machine
        self.spec = state.record.order.spec
        self.pool = pool
        self.disk = disk
        self._news_due: float | None = None
        self._public = PublicFolders()
        self._warnings: list[str] = []

    def run(self) -> None:
        if not self.state.record.launched:
            self._give_up_claim()  # one that a crash cut short
            if not self.spec.home.user:  # as release 0.1.0 recorded it
                raise Ended(EndReason.SETUP_FAILED, "Podbay was upgraded. Start again.", place_again=True)
            built = self._image()
            self._begin(Step.SANDBOX)
            self._probe()
            self._public = self._wait_for_datasets()
            if self.state.record.prepared or self.state.is_job or not self._claim(built):
                self._prepare(self._sandbox(built))
                self._launch(self._sandbox(built))
        workspace = self.machine.storage.workspace(self.spec.workspace_id)
        if notice := self._await(in_background(lambda: homes.set_aside_notice(workspace))):
            self._warnings.append(notice)
        self._become_ready(self._follow_setup())
        if notice:
            homes.note_owner_told(workspace, self.spec.home)

    def _image(self) -> Built:
        """The version that the workspace had before, if it had one."""
        self._begin(Step.IMAGE)
        name, version, builder = self.spec.image, self.spec.image_version, self.machine.builder
        built = newest = self._follow(builder.pull(name, version) if "/" in name else builder.build(name))
        if version not in ("", newest.image.version):
            if older := self.machine.runtime.older_image(name, version):
                built = replace(newest, image=older)
            else:
                self._warnings = [
                    f"This host no longer has the workspace's version of {name}, so it now has the newest."
                ]
        self.state.amend(image=name, image_version=built.image.version, newer_image=built is not newest)
        return built

    def _follow(self, build: Build) -> Built:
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

    def _wait_for_datasets(self) -> PublicFolders:
        config, told = self.machine.config, False
        while True:
            try:
                # Apart, since a mount that is not yet there may hang whoever looks at it.
                return self._await(in_background(lambda: public_folders.find(config)))
            except public_folders.NotThere as absent:
                self._log("" if told else f"{absent} yet. Waiting for them\n")
                told = True
                self._pause(LOOK_SECONDS)

    def _sandbox(self, built: Built) -> Sandbox:
        return self.machine.session_sandbox(self.state.record.sandbox, built, self.spec, self._public)

    def _claim(self, built: Built) -> bool:
        def adopt(blank: Blank) -> None:
            self.state.remember(sandbox=blank.sandbox.id, token=blank.token, claimed=True)

        if self._sandbox(built).device_mounts or not self.pool.take(built, self._public, adopt):
            return False
        self.state.mailbox.set_deadline(time.time() + SETUP_SECONDS)
        try:
            self._assign(self._sandbox(built), running=True)
        except HostError as error:
            logger.warning("Session %s starts cold: %s", self.state.record.order.id, error)
            self._give_up_claim()
            return False
        self.state.remember(prepared=True, launched=True)
        self._log(f"Took a warm sandbox with the {self.spec.image} image\n")
        return True

    def _give_up_claim(self) -> None:
        """The sandbox may have the workspace by now, so it must be gone before another gets it."""
        if self.state.record.claimed:
            self.machine.runtime.stop(self.state.record.sandbox, 0)
            self.state.remember(sandbox=new_sandbox_id(), token=new_token(), claimed=False)

    def _prepare(self, sandbox: Sandbox) -> None:
        if not self.state.record.prepared:
            self.machine.furnish(sandbox, token=self.state.record.token, deadline=time.time() + SETUP_SECONDS)
            self._assign(sandbox, running=False)
            self.state.remember(prepared=True)

    def _assign(self, sandbox: Sandbox, *, running: bool) -> None:
        session_id = str(self.state.record.order.id)
        self._await(
            in_background(lambda: self.machine.assign(sandbox, session_id, self.spec, running=running))
        )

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

    def _follow_setup(self) -> int | None:
        """Returns the port at which Jupyter answers, unless this is a job."""
        seen: Observation | None = None
        next_look, eager_until = 0.0, time.monotonic() + self.state.record.claimed
        while True:
            if time.monotonic() >= next_look:
                seen, next_look = look(self.state), time.monotonic() + LOOK_SECONDS
            setup, server = self._read_setup(), self.state.mailbox.server()
            if setup.problem:
                reason = EndReason.DISK_FULL if NO_SPACE in setup.problem else EndReason.SETUP_FAILED
                raise Ended(reason, self.state.log.masked(setup.problem))
            if seen and seen.seen is not Seen.RUNNING:
                raise why_it_exited(self.state, seen)
            # In a container the sandbox's word is not taken for the port: it could name any on the host.
            port = seen and (seen.port if self.machine.runtime.listen[1] else server.port)
            if setup.done and (self.state.is_job or (server.port and port)):
                return None if self.state.is_job else port or None
            self.disk.check()
            self._pause(EAGER_POLL_SECONDS if time.monotonic() < eager_until else self._poll_seconds())

    def _poll_seconds(self) -> float:
        """Longer in a crowd, where looking would take the processor from the sandboxes that are looked at."""
        return POLL_SECONDS * min(max(1, self.pool.starts_under_way), 10)

    def _read_setup(self) -> SetupNews:
        setup = self.state.mailbox.setup()  # before the log, so that the log is at least as far
        if self.state.take_log():
            self._report_soon()
        steps, current = list(Step), self.state.record.report.step or Step.IMAGE
        if setup.step and steps.index(setup.step) > steps.index(current):
            self._begin(setup.step)
        commit = setup.commit if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", setup.commit) else ""
        warnings = self.disk.with_warning([*self._warnings, *map(self.state.log.masked, setup.warnings[:40])])
        if self.state.amend(
            filled=setup.filled, commit=commit, ref=setup.ref, path=setup.path, warnings=warnings
        ):
            self._report_soon()
        return setup

    def _become_ready(self, port: int | None) -> None:
        record, now = self.state.record, datetime.now(UTC)
        deadline = now + timedelta(seconds=record.order.time_limit_seconds)
        self.state.mailbox.set_deadline(deadline.timestamp())
        self.state.log.append("Jupyter is ready\n" if port else "")
        self.state.announce(
            phase=Phase.READY,
            endpoint=self._endpoint(port) if port else None,
            ready_at=now,
            deadline=deadline,
            output_offset=len(self.state.log),
        )

    def _endpoint(self, port: int) -> Endpoint:
        return Endpoint(
            sandbox=self.state.record.sandbox,
            address=self.machine.config.host_address,
            port=port,
            token=self.state.record.token,
            certificate=self.state.mailbox.certificate(),
        )

    def _begin(self, step: Step) -> None:
        if step is not self.state.record.report.step:
            self.state.amend(step=step, also={"step_began": time.time()})
            self._report_soon()

    def _log(self, text: str) -> None:
        if text:
            self.state.log.append(text)
            self._report_soon()

    def _report_soon(self) -> None:
        self._news_due = self._news_due or time.monotonic() + PROGRESS_NEWS_SECONDS

    def _await(self, future: Future[T]) -> T:
        while not wait([future], POLL_SECONDS).done:
            self._pause(0)
        return future.result()

    def _pause(self, seconds: float) -> None:
        if self._news_due and time.monotonic() >= self._news_due:
            self._news_due = None
            self.machine.news()
        step = self.state.record.report.step or Step.IMAGE
        if time.time() > self.state.record.step_began + STEP_SECONDS[step]:
            raise Ended(
                EndReason.SETUP_FAILED,
                f"The {step} step took over {duration(STEP_SECONDS[step])}. See the log, then start again.",
            )
        self.state.pause(seconds)
