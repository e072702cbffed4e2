"""From an order to a ready sandbox. After a crash the same code runs again, and skips what is done."""

import logging
import re
import time
from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from workspaces.agent.background import in_background
from workspaces.agent.devices.base import Allocation
from workspaces.agent.errors import HostError, RuntimeUnavailable
from workspaces.agent.images.build_queue import Build, BuildResult
from workspaces.agent.runtimes.base import Observation, Sandbox
from workspaces.agent.sessions import endings, sandboxes, team
from workspaces.agent.sessions.disk_monitor import DiskMonitor
from workspaces.agent.sessions.monitor import observe
from workspaces.agent.sessions.state import SessionEnded, SessionState
from workspaces.agent.sessions.warm_pool import WarmPool, WarmSandbox
from workspaces.agent.volumes import public_folders
from workspaces.agent.volumes.public_folders import PublicFolders
from workspaces.protocol import Endpoint, EndReason, Phase, Step
from workspaces.protocol.sandbox import SetupProgress
from workspaces.wording import duration

logger = logging.getLogger(__name__)

T = TypeVar("T")

# The clone and the packages have shorter limits of their own, inside the sandbox, with better messages.
STEP_SECONDS = {Step.IMAGE: 3600, Step.SANDBOX: 660, Step.CLONE: 660, Step.PACKAGES: 1320, Step.JUPYTER: 180}
SETUP_SECONDS = sum(STEP_SECONDS.values()) - STEP_SECONDS[Step.IMAGE]
SERVER_SECONDS = 660  # a deployment's last step, which loads a model
LAUNCH_ATTEMPTS = 3
POLL_SECONDS = 0.02
OBSERVE_SECONDS = 0.5
# A warm start is over within a second, and is polled more often meanwhile.
WARM_START_SECONDS = 1
WARM_POLL_SECONDS = 0.004
# Progress is reported a moment late, so that a quick start costs one report, and waits behind no other.
PROGRESS_DELAY_SECONDS = 0.3
MAX_CROWD_FACTOR = 10


class Startup:
    """The first half of a session's life. All its waits heed a stop, and the time limit of the step."""

    def __init__(
        self, state: SessionState, pool: WarmPool, disk: DiskMonitor, ipus: list[Allocation]
    ) -> None:
        self._state = state
        self._host = state.host
        self._spec = state.spec
        self._pool = pool
        self._disk = disk
        self._ipus, *self._team_ipus = ipus
        self._report_due: float | None = None
        self._warnings: list[str] = []

    def run(self) -> None:
        """Return once the session is reported ready, or raise why it cannot be."""
        if not self._state.record.launched:
            self._start_sandbox()
        volumes, volume, home = self._host.volumes, self._state.volume, self._spec.home
        if home_notice := self._call(lambda: volumes.home_notice(volume)):
            self._warnings.append(home_notice)
        self._become_ready(self._wait_for_setup())
        if home_notice and home.user == home.common_goes_to:
            volumes.dismiss_home_notice(volume)

    def _start_sandbox(self) -> None:
        self._give_up_claim()  # one that a crash cut short
        if not self._spec.home.user:  # as release 0.1.0 recorded it
            raise SessionEnded(EndReason.SETUP_FAILED, "Podbay was upgraded. Start again.", place_again=True)
        build = self._get_image()
        self._enter_step(Step.SANDBOX)
        self._probe_ipus()
        public = self._wait_for_datasets()
        if not self._claim_warm_sandbox(build, public):
            self._start_cold(self._sandbox(build, public))

    def _get_image(self) -> BuildResult:
        """Build or pull the image, and prefer the version that the workspace had before."""
        self._enter_step(Step.IMAGE)
        name, version, builds = self._spec.image, self._spec.image_version, self._host.builds
        is_from_registry = "/" in name
        chosen = newest = self._wait_for_build(
            builds.pull(name, version) if is_from_registry else builds.build(name)
        )
        if version not in ("", newest.image.version):
            if older := self._host.images.find(name, version):
                chosen = replace(newest, image=older)
            else:
                self._warnings.append(
                    f"This host no longer has the workspace's version of {name}, so it now has the newest."
                )
        self._state.update_report(
            image=name, image_version=chosen.image.version, newer_image=chosen is not newest
        )
        return chosen

    def _wait_for_build(self, build: Build) -> BuildResult:
        """Copy a build's log into the session's. One that was done already shows none."""
        shown = 0
        while not wait([build.future], POLL_SECONDS).done or 0 < shown < len(build.log_lines):
            lines = build.log_lines[shown:]
            shown += len(lines)
            self._log("".join(f"{line}\n" for line in lines))
            self._sleep(0)
        return build.future.result()

    def _probe_ipus(self) -> None:
        if failed := self._call(lambda: self._host.device_health.check(self._spec.partition.ipus)):
            message = f"IPU {', '.join(map(str, failed))} of the host failed its check, and was withdrawn."
            raise SessionEnded(
                EndReason.SETUP_FAILED, f"{message} Start again to get another.", place_again=True
            )

    def _wait_for_datasets(self) -> PublicFolders:
        logged = False
        while True:
            try:
                # In another thread, since a mount that is not yet there may hang whoever looks at it.
                return self._call(lambda: public_folders.find(self._host.config))
            except public_folders.DatasetsMissing as missing:
                if not logged:
                    self._log(f"{missing} yet. Waiting for them\n")
                    logged = True
                self._sleep(OBSERVE_SECONDS)

    def _sandbox(self, build: BuildResult, public: PublicFolders) -> Sandbox:
        return sandboxes.session_sandbox(
            self._host, self._state.sandbox_id, build, self._spec, public, self._ipus
        )

    def _claim_warm_sandbox(self, build: BuildResult, public: PublicFolders) -> bool:
        """Take a sandbox from the pool and give it the session, if one will do. Say whether that worked."""
        state = self._state

        def adopt(warm: WarmSandbox) -> None:
            state.update_record(sandbox=warm.sandbox.id, token=warm.token, claimed=True)

        # A warm sandbox runs Jupyter, and cannot be given devices.
        if state.record.prepared or state.runs_command or self._ipus.mounts:
            return False
        if not self._pool.take(build, public, adopt):
            return False
        self._host.channel.send_deadline(state.sandbox_id, time.time() + SETUP_SECONDS)
        try:
            self._assign(self._sandbox(build, public), is_warm=True)
        except HostError as error:
            logger.warning("Session %s starts cold: %s", state.record.order.id, error)
            self._give_up_claim()
            return False
        state.update_record(prepared=True, launched=True)
        self._log(f"Took a warm sandbox with the {self._spec.image} image\n")
        return True

    def _give_up_claim(self) -> None:
        """Stop a half-claimed sandbox.

        It may have the workspace by now, so it must go before another starts.
        """
        if self._state.record.claimed:
            self._host.runtime.stop(self._state.sandbox_id, 0)
            self._state.update_record(
                sandbox=sandboxes.new_sandbox_id(), token=sandboxes.new_token(), claimed=False
            )

    def _start_cold(self, sandbox: Sandbox) -> None:
        state = self._state
        workers = team.workers_of(state, sandbox, self._team_ipus)
        if not state.record.prepared:
            program = sandboxes.PROGRAMS[self._spec.workload.kind]
            deadline = time.time() + SETUP_SECONDS
            sandboxes.create_channel(
                self._host, sandbox, program, deadline=deadline, token=state.record.token
            )
            self._assign(sandbox, is_warm=False)
            team.prepare(state, workers, self._team_ipus, deadline)
            state.update_record(prepared=True)
        self._log(f"Starting a sandbox with the {self._spec.image} image\n")
        for each, ipus in zip([sandbox, *workers], [self._ipus, *self._team_ipus], strict=True):
            self._launch(each, ipus)
        state.update_record(launched=True)

    def _assign(self, sandbox: Sandbox, *, is_warm: bool) -> None:
        order = self._state.record.order
        self._call(
            lambda: sandboxes.assign_session(
                self._host, sandbox, order, self._spec, self._ipus, is_warm=is_warm
            )
        )

    def _launch(self, sandbox: Sandbox, ipus: Allocation) -> None:
        """Try a few times. A call that failed may have worked, and the next one then finds its sandbox."""
        for attempt in range(1, LAUNCH_ATTEMPTS + 1):
            self._sleep(0)
            try:
                sandboxes.launch(self._host, sandbox, sandboxes.exec_variables(self._host, sandbox, ipus))
                return
            except RuntimeUnavailable:
                if attempt == LAUNCH_ATTEMPTS:
                    raise
                self._sleep(1)

    def _wait_for_setup(self) -> Endpoint | None:
        """Follow the sandbox until it is ready, and return where its server is, unless this is a job."""
        state, began = self._state, time.monotonic()
        observation, team_addresses, next_observation = None, None, began
        while True:
            if time.monotonic() >= next_observation:
                observation, team_addresses = observe(state), team.addresses_once_up(state)
                next_observation = time.monotonic() + OBSERVE_SECONDS
                if observation:
                    self._follow_pull(observation)
            setup = self._read_setup()
            if setup.problem:
                raise endings.setup_failed(state.log.masked(setup.problem))
            if observation and not observation.is_running:
                raise endings.sandbox_exited(state, observation)
            if setup.done and state.is_job and team_addresses is not None:
                state.update_record(team_addresses=team_addresses)
                return None
            if setup.done and observation and (port := self._server_port(observation)):
                return self._endpoint(observation.address or self._host.config.host_address, port)
            self._disk.check()
            self._sleep(self._poll_seconds(time.monotonic() - began))

    def _follow_pull(self, observation: Observation) -> None:
        """Give an image that the runtime pulls the time that any other has."""
        if observation.is_pulling:
            self._enter_step(Step.IMAGE)
        elif self._step is Step.IMAGE:
            self._state.send_deadline(time.time() + SETUP_SECONDS)
            self._enter_step(Step.SANDBOX)

    def _server_port(self, observation: Observation) -> int | None:
        """Give the port for the gateway, once the server listens."""
        own_port = self._host.channel.read_server(self._state.sandbox_id).port
        if own_port and self._host.runtime.traits.maps_ports:
            return observation.port  # not the sandbox's word for it, which could name any port of the host
        return own_port

    def _poll_seconds(self, waited_seconds: float) -> float:
        if self._state.record.claimed and waited_seconds < WARM_START_SECONDS:
            return WARM_POLL_SECONDS
        return self._longer_in_a_crowd(POLL_SECONDS)

    def _longer_in_a_crowd(self, seconds: float) -> float:
        """Space out polls and reports, which would take the processor from the starting sandboxes."""
        return seconds * min(max(1, self._pool.starts_under_way), MAX_CROWD_FACTOR)

    def _read_setup(self) -> SetupProgress:
        """Read the set-up's progress and log, and pass them on in the report."""
        state = self._state
        setup = self._host.channel.read_setup(state.sandbox_id)  # before the log, so that the log is as far
        if state.collect_log():
            self._report_soon()
        steps = list(Step)
        if setup.step and steps.index(setup.step) > steps.index(self._step):
            self._enter_step(setup.step)
        commit = setup.commit if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", setup.commit) else ""
        warnings = self._disk.with_disk_warnings(
            [*self._warnings, *map(state.log.masked, setup.warnings[:40])]
        )
        if state.update_report(
            filled=setup.filled,
            commit=commit,
            ref=setup.ref,
            path=setup.path,
            warnings=warnings,
            environment_files=setup.environment_files and setup.environment_files[:20],
        ):
            self._report_soon()
        return setup

    def _become_ready(self, endpoint: Endpoint | None) -> None:
        state, now = self._state, datetime.now(UTC)
        deadline = now + timedelta(seconds=state.record.order.time_limit_seconds)
        state.send_deadline(deadline.timestamp())
        if endpoint:
            state.log.append("The server is ready\n" if state.runs_command else "Jupyter is ready\n")
        state.report_now(
            phase=Phase.READY,
            endpoint=endpoint,
            ready_at=now,
            deadline=deadline,
            output_offset=len(state.log),
        )

    def _endpoint(self, address: str, port: int) -> Endpoint:
        return Endpoint(
            sandbox=self._state.sandbox_id,
            address=address,
            port=port,
            token=self._state.record.token,
            certificate=self._host.channel.certificate(self._state.sandbox_id),
        )

    @property
    def _step(self) -> Step:
        return self._state.record.report.step or Step.IMAGE

    def _enter_step(self, step: Step) -> None:
        if step is not self._state.record.report.step:
            self._state.update_report(step=step, with_record={"step_began": time.time()})
            self._report_soon()

    def _log(self, text: str) -> None:
        if text:
            self._state.log.append(text)
            self._report_soon()

    def _report_soon(self) -> None:
        if self._report_due is None:
            self._report_due = time.monotonic() + self._longer_in_a_crowd(PROGRESS_DELAY_SECONDS)

    def _call(self, work: Callable[[], T]) -> T:
        """Do something that may hang, in another thread, and wait for its result."""
        future = in_background(work)
        while not wait([future], POLL_SECONDS).done:
            self._sleep(0)
        return future.result()

    def _sleep(self, seconds: float) -> None:
        """Send a report that is due, end a session that was stopped or is overdue, and otherwise wait."""
        if self._report_due is not None and time.monotonic() >= self._report_due:
            self._report_due = None
            self._host.request_sync()
        step, limit = str(self._step), STEP_SECONDS[self._step]
        if self._step is Step.JUPYTER and self._spec.workload.kind == "deployment":
            step, limit = "server", SERVER_SECONDS
        if time.time() > self._state.record.step_began + limit:
            raise SessionEnded(
                EndReason.SETUP_FAILED,
                f"The {step} step took over {duration(limit)}. See the log, then start again.",
            )
        self._state.sleep(seconds)
