"""What a job's workers printed, as one stream of plain text."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from uuid import UUID

from django.db.models import Count, Sum
from django.http import StreamingHttpResponse

from podbay.streams.watching import Viewer, Watcher
from podbay.web.database import poll
from workspaces.jobs.models import UNFINISHED
from workspaces.models import Job, Session, Worker


def respond(job: Job, workers: list[Worker], viewer: Viewer, *, follow: bool) -> StreamingHttpResponse:
    """Stream these workers' logs. With `follow`, go on until they have ended."""
    reader = _Reader(workers)

    async def texts() -> AsyncIterator[str]:
        async with aclosing(_watcher.follow(job.id, viewer)) as updates:
            async for changed in updates:
                if not changed:
                    continue
                ended = await poll(reader.has_ended)  # first, so that nothing comes after the last read
                for session in await poll(reader.unread):
                    yield await poll(reader.read, session)
                if ended or not follow:
                    return

    headers = {"X-Accel-Buffering": "no"}
    return StreamingHttpResponse(texts(), content_type="text/plain; charset=utf-8", headers=headers)


def _fingerprints(job_ids: set[UUID]) -> dict[UUID, object]:
    rows = (
        Job.objects.filter(pk__in=job_ids)
        .order_by()
        .values_list("id")
        .annotate(
            Count("workers__ended_at"),
            Count("workers__sessions__ready_at"),
            Count("workers__sessions__ended_at"),
            Sum("workers__sessions__log_length"),
        )
    )
    return {row[0]: row for row in rows}


_watcher = Watcher(_fingerprints, lambda job_ids: dict.fromkeys(job_ids, True), seconds=0.5)


class _Reader:
    def __init__(self, workers: list[Worker]) -> None:
        self._names: dict[int | None, str] = {worker.pk: worker.name for worker in workers}
        self._workers = Worker.objects.filter(pk__in=[worker.pk for worker in workers])
        self._sessions = Session.objects.filter(worker__in=workers).order_by("worker__number", "created_at")
        self._offsets: dict[UUID, int] = {}
        self._last: UUID | None = None

    def has_ended(self) -> bool:
        unfinished = self._workers.filter(status__in=UNFINISHED)
        return not unfinished.exists() and not self._sessions.all().live().exists()

    def unread(self) -> list[Session]:
        """List the sessions with new text. A set-up's log is shown only if the command never began."""
        begun = (each for each in self._sessions.all() if each.ready_at or each.has_ended)
        return [each for each in begun if each.log_length > self._offsets.get(each.id, each.output_offset)]

    def read(self, session: Session) -> str:
        start = self._offsets.get(session.id, session.output_offset)
        text = session.log_text(start)
        self._offsets[session.id] = start + len(text)
        heading = "" if session.id == self._last else self._heading(session)
        self._last = session.id
        return heading + text

    def _heading(self, session: Session) -> str:
        restart = self._sessions.filter(worker=session.worker_id, created_at__lt=session.created_at).count()
        if not restart and len(self._names) == 1:
            return ""
        return f"==> {self._names[session.worker_id]}{f', restart {restart}' if restart else ''} <==\n"
