"""Holds a session to its disk quota, and keeps it from filling its host's disks."""

import time
from collections.abc import Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass

from workspaces.agent.background import in_background
from workspaces.agent.errors import RuntimeUnavailable
from workspaces.agent.sessions.disk_rules import Footprint, check_floor
from workspaces.agent.sessions.state import SessionEnded, SessionState
from workspaces.agent.volumes.free_space import DiskResource
from workspaces.filesystem import DiskUsage
from workspaces.protocol import EndReason, ProjectReading
from workspaces.wording import duration, size

QUOTA_WARNING = "The workspace is over its disk quota"
FLOOR_WARNING = "The host's disk is full, so this session will be stopped if its files grow. Delete some."
SHORTEST_PAUSE_SECONDS = 2
LONGEST_PAUSE_SECONDS = 60
PAUSE_PER_SECOND_SPENT = 30
LAST_MEASUREMENT_SECONDS = 3  # the session's IPUs wait for it


@dataclass(frozen=True)
class Measurement:
    used_bytes: int  # all that counts against the quota
    footprints: dict[DiskResource, Footprint]


class DiskMonitor:
    """Measures in the background: less often the longer that takes, and at once when a disk runs out."""

    def __init__(self, state: SessionState) -> None:
        self._state = state
        self._host = state.host
        self._project_meter = state.host.project_meters.of(state.spec.project_id)
        self._measuring: Future[Measurement] | None = None
        self._next_due = 0.0  # monotonic
        self._last_ended_at = 0.0  # Unix seconds
        self._root = DiskUsage(0, 0)
        self._baselines: dict[DiskResource, Footprint] = {}
        self._warnings = [each for each in state.record.report.warnings if _is_about_disk(each)]

    def with_disk_warnings(self, warnings: list[str]) -> list[str]:
        """Replace the warnings about disks in a list with those that hold now."""
        return [*(each for each in warnings if not _is_about_disk(each)), *self._warnings]

    def check(self) -> None:
        """Judge a finished measurement and begin the next if it is due.

        Raises `SessionEnded` past a limit.
        """
        if self._measuring and self._measuring.done():
            finished, self._measuring = self._measuring, None
            self._judge(finished.result())
        alarmed = self._state.disk_alarm.is_set()
        if self._measuring is None and (alarmed or time.monotonic() >= self._next_due):
            self._state.disk_alarm.clear()
            # Other sessions' reading of the project will do if it is newer than this one's last.
            since = time.time() if alarmed else self._last_ended_at
            self._measuring = in_background(lambda: self._measure(since), self._wake_session_if_low)

    def measure_what_is_left(self) -> None:
        """Measure once more after the sandbox has gone, or its last writes would count against nobody."""
        earlier, since = self._measuring, time.time()

        def measure() -> None:
            if earlier:
                wait([earlier])  # or its older figures could come last
            self._measure_volumes(since)

        wait([in_background(measure)], LAST_MEASUREMENT_SECONDS)

    def _wake_session_if_low(self) -> None:
        if self._host.free_space.is_low:
            self._state.wake_up.set()

    def _measure_volumes(self, since: float) -> tuple[DiskUsage, DiskUsage]:
        """Measure the workspace and its project."""
        workspace = self._host.volumes.measure(self._state.volume)
        project = self._project_meter.measured_since(since)
        reading = ProjectReading(
            at=project.began, disk_bytes=project.usage.bytes, has_files=project.has_files
        )
        self._state.volume_bytes = workspace.bytes
        self._state.live_usage |= {"project": reading}
        return workspace, project.usage

    def _measure(self, since: float) -> Measurement:
        host, sandbox_id, began = self._host, self._state.sandbox_id, time.monotonic()
        workspace, project = self._measure_volumes(since)
        scratch = _total(map(host.channel.measure_scratch, self._state.sandbox_ids))
        # A look at its root or its processes would slow a warm start, before which it has written nothing.
        is_first = not self._baselines
        if not is_first:
            with suppress(RuntimeUnavailable):  # the last reading stands
                self._root = _total(map(host.runtime.measure_root, self._state.sandbox_ids))
        # After the folders, or a baseline could hold what then filled the disk.
        disks = host.free_space.measure(self._state.volume.project)
        writes = None if is_first else host.runtime.measure_writes(sandbox_id)

        footprints = {}
        for resource, room in disks.rooms().items():
            own, shared, written = 0, 0, None
            if resource.disk == disks.storage.disk:
                own, shared = getattr(workspace, resource.unit), getattr(project, resource.unit)
            if resource.disk == disks.scratch.disk:
                own += getattr(scratch, resource.unit)
            if resource.disk == disks.roots.disk:
                own += getattr(self._root, resource.unit)
            if writes and resource.unit == "bytes":
                own += writes.unlinked_on(resource.disk.device)
                written = writes.total_bytes
            footprints[resource] = Footprint(own, shared, written, room)
        own_bytes = sum(each.own for resource, each in footprints.items() if resource.unit == "bytes")
        self._state.live_usage |= {"disk_bytes": own_bytes}

        pause = (time.monotonic() - began) * PAUSE_PER_SECOND_SPENT
        self._next_due = time.monotonic() + min(LONGEST_PAUSE_SECONDS, max(SHORTEST_PAUSE_SECONDS, pause))
        self._last_ended_at = time.time()
        return Measurement(own_bytes + project.bytes, footprints)

    def _judge(self, measurement: Measurement) -> None:
        warnings = [self._check_floors(measurement.footprints), self._check_quota(measurement.used_bytes)]
        self._warnings = [warning for warning in warnings if warning]
        self._state.report_now(warnings=self.with_disk_warnings(self._state.record.report.warnings))

    def _check_floors(self, footprints: dict[DiskResource, Footprint]) -> str:
        """Return a warning if a disk is below its floor, and end a session that is filling it."""
        for resource, now in footprints.items():
            self._baselines[resource], is_filling = check_floor(self._baselines.get(resource, now), now)
            if is_filling:
                what = "space" if resource.unit == "bytes" else "room for more files"
                raise SessionEnded(
                    EndReason.DISK_FULL,
                    f"Disk full: its host was running out of {what}, and this session was taking it. "
                    + self._remedy(),
                )
        return FLOOR_WARNING if any(each.room.is_low for each in footprints.values()) else ""

    def _check_quota(self, used: int) -> str:
        """Return a warning if the session is over its quota, and end one whose grace has run out."""
        record = self._state.record
        quota, grace = record.order.disk_quota_bytes, self._host.config.host_disk_grace_seconds
        if quota is None:
            return ""
        quota_state, verdict = record.disk.check(used, quota, now=time.time(), grace=grace)
        self._state.update_record(disk=quota_state)
        if verdict == "stop":
            raise SessionEnded(
                EndReason.DISK_QUOTA,
                f"It used {size(used)} of disk, /storage included, and its quota is {size(quota)}. "
                + self._remedy(),
            )
        if verdict == "fine":
            return ""
        when = f"within {duration(grace)}" if verdict == "growing" else "if it grows"
        return f"{QUOTA_WARNING} of {size(quota)}, and will be stopped {when}. Delete some files."

    def _remedy(self) -> str:
        how = "Delete some" if self._state.runs_command else "Open it without IPUs and delete some"
        return f"Its files are safe. {how}, or empty the trash."


def _total(usages: Iterable[DiskUsage]) -> DiskUsage:
    return DiskUsage(*map(sum, zip(*usages, strict=True)))


def _is_about_disk(warning: str) -> bool:
    return warning.startswith((QUOTA_WARNING, FLOOR_WARNING))
