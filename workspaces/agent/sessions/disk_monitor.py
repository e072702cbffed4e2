"""Holds a session to its disk quota, and keeps it from filling its host's disks."""

import time
from concurrent.futures import Future, wait
from dataclasses import dataclass

from workspaces.agent.background import in_background
from workspaces.agent.runtimes.write_meter import Writers
from workspaces.agent.sessions.disk_rules import Footprint, judge_floor
from workspaces.agent.sessions.state import Ended, SessionState
from workspaces.agent.volumes.free_space import Resource
from workspaces.filesystem import Taken, disk_usage
from workspaces.protocol import EndReason, ProjectReading
from workspaces.wording import duration, size

QUOTA_WARNING = "The workspace is over its disk quota"
FLOOR_WARNING = "The host's disk is full, so this session will be stopped if its files grow. Delete some."
PAUSE_SECONDS = (2, 60)
PAUSE_PER_SECOND_SPENT = 30
LAST_LOOK_SECONDS = 3  # the session's IPUs wait for it


@dataclass(frozen=True)
class Measurement:
    used_bytes: int  # all that counts against the quota
    footprints: dict[Resource, Footprint]


class DiskGuard:
    """Measures in the background: less often the longer that takes, and at once when a disk runs out."""

    def __init__(self, state: SessionState) -> None:
        spec = state.record.order.spec
        assert spec
        self.state = state
        self._disks = state.machine.disks
        self._workspace = state.machine.storage.workspace(spec.workspace_id)
        self._project = self._disks.meter(state.machine.storage.project(spec.project_id))
        self._writers: Writers | None = None
        self._measuring: Future[Measurement] | None = None
        self._due = self._ended_at = 0.0
        self._baselines: dict[Resource, Footprint] = {}
        self._warnings = [each for each in state.record.report.warnings if _is_about_disk(each)]

    def with_warning(self, warnings: list[str]) -> list[str]:
        return [*(each for each in warnings if not _is_about_disk(each)), *self._warnings]

    def check(self) -> None:
        """Raises `Ended` if the session must stop."""
        if self._measuring and self._measuring.done():
            measured, self._measuring = self._measuring, None
            self._judge(measured.result())
        alarmed = self.state.disk_alarm.is_set()
        if self._measuring is None and (alarmed or time.monotonic() >= self._due):
            self.state.disk_alarm.clear()
            # Other sessions' reading of the project will do if it is newer than this one's last.
            since = time.time() if alarmed else self._ended_at
            self._measuring = in_background(lambda: self._measure(since), self._prompt_if_low)

    def measure_what_is_left(self) -> None:
        """Once the sandbox has gone, or what it wrote in its last moments would count against nobody."""
        earlier, since = self._measuring, time.time()

        def measure() -> None:
            wait([earlier] if earlier else [])  # or its older figures could come last
            self._measure_lasting(since)

        wait([in_background(measure)], LAST_LOOK_SECONDS)

    def _prompt_if_low(self) -> None:
        if self._disks.is_low:
            self.state.prompted.set()

    def _measure_lasting(self, since: float) -> tuple[Taken, Taken]:
        """What the workspace takes, and what its project does."""
        own, project = disk_usage(self._workspace.root), self._project.since(since)
        reading = ProjectReading(
            at=project.began, disk_bytes=project.taken.bytes, has_files=project.has_files
        )
        self.state.lasting_bytes = own.bytes
        self.state.measured |= {"project": reading}
        return own, project.taken

    def _measure(self, since: float) -> Measurement:
        state, began = self.state, time.monotonic()
        storage, scratch_disk = state.machine.storage.root, self._disks.scratch_disk()
        lasting, shared = self._measure_lasting(since)
        scratch = disk_usage(state.mailbox.run, state.mailbox.tmp, state.mailbox.localdata)
        rooms = self._disks.look()  # after the folders, or a baseline could hold what then filled the disk
        # Looking for its processes would slow a warm start, before which they have written nothing.
        if self._writers is None and self._baselines:
            self._writers = Writers(state.record.sandbox)
        writes = self._writers.look() if self._writers else None

        footprints = {}
        for (disk, unit), room in rooms.items():
            parts = [taken for taken, place in ((lasting, storage), (scratch, scratch_disk)) if place == disk]
            own, written = sum(getattr(taken, unit) for taken in parts), None
            if writes and unit == "bytes":
                own, written = own + writes.unlinked_on(disk), writes.total_bytes
            footprints[disk, unit] = Footprint(
                own, getattr(shared, unit) if disk == storage else 0, written, room
            )
        own_bytes = sum(each.own for (_, unit), each in footprints.items() if unit == "bytes")
        state.measured |= {"disk_bytes": own_bytes}

        shortest, longest = PAUSE_SECONDS
        pause = (time.monotonic() - began) * PAUSE_PER_SECOND_SPENT
        self._due, self._ended_at = time.monotonic() + min(longest, max(shortest, pause)), time.time()
        return Measurement(own_bytes + shared.bytes, footprints)

    def _judge(self, measured: Measurement) -> None:
        warnings = [self._judge_floor(measured.footprints), self._judge_quota(measured.used_bytes)]
        self._warnings = list(filter(None, warnings))
        self.state.announce(warnings=self.with_warning(self.state.record.report.warnings))

    def _judge_floor(self, footprints: dict[Resource, Footprint]) -> str:
        for resource, now in footprints.items():
            self._baselines[resource], is_filling = judge_floor(self._baselines.get(resource, now), now)
            if is_filling:
                what = "space" if resource[1] == "bytes" else "room for more files"
                raise Ended(
                    EndReason.DISK_FULL,
                    f"Disk full: its host was running out of {what}, and this session was taking it. "
                    + self._remedy(),
                )
        return FLOOR_WARNING if any(each.room.is_low for each in footprints.values()) else ""

    def _judge_quota(self, used: int) -> str:
        state, quota = self.state, self.state.record.order.disk_quota_bytes
        if quota is None:
            return ""
        grace = state.machine.config.host_disk_grace_seconds
        watch, verdict = state.record.disk.after(used, quota, now=time.time(), grace=grace)
        state.remember(disk=watch)
        if verdict == "stop":
            raise Ended(
                EndReason.DISK_QUOTA,
                f"It used {size(used)} of disk, /storage included, and its quota is {size(quota)}. "
                + self._remedy(),
            )
        if verdict == "fine":
            return ""
        threat = f"within {duration(grace)}" if verdict == "growing" else "if it grows"
        return f"{QUOTA_WARNING} of {size(quota)}, and will be stopped {threat}. Delete some files."

    def _remedy(self) -> str:
        how = "Delete some" if self.state.is_job else "Open it without IPUs and delete some"
        return f"Its files are safe. {how}, or empty the trash."


def _is_about_disk(warning: str) -> bool:
    return warning.startswith((QUOTA_WARNING, FLOOR_WARNING))
