"""What a job's workers printed, as one stream of plain text."""

import asyncio
from collections.abc import AsyncIterator, Callable
from uuid import UUID

from django.http import StreamingHttpResponse

from podbay.web.database import before_a_long_wait, poll
from workspaces.jobs.models import UNFINISHED
from workspaces.models import Session, Worker

LOOK_SECONDS = 0.5


def respond(
    workers: list[Worker], *, follow: bool, still_allowed: Callable[[], bool]
) -> StreamingHttpResponse:
    """With `follow`, it goes on until these workers have ended."""
    reader = _Reader(workers)

    async def texts() -> AsyncIterator[str]:
        while await poll(still_allowed):
            ended = await poll(reader.has_ended)  # first, so that nothing comes after the last read
            for session in await poll(reader.unread):
                yield await poll(reader.read, session)
            if ended or not follow:
                return
            await asyncio.sleep(LOOK_SECONDS)

    before_a_long_wait()
    headers = {"X-Accel-Buffering": "no"}
    return StreamingHttpResponse(texts(), content_type="text/plain; charset=utf-8", headers=headers)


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
        """The set-up's log is shown only if the command never began."""
        begun = (each for each in self._sessions.all() if each.ready_at or each.has_ended)
        return [each for each in begun if each.log_length > self._offsets.get(each.id, each.output_offset)]

    def read(self, session: Session) -> str:
        start = self._offsets.get(session.id, session.output_offset)
        text = session.log_text(start)
        self._offsets[session.id] = start + len(text)
        heading, self._last = "" if session.id == self._last else self._heading(session), session.id
        return heading + text

    def _heading(self, session: Session) -> str:
        restart = self._sessions.filter(worker=session.worker_id, created_at__lt=session.created_at).count()
        if not restart and len(self._names) == 1:
            return ""
        return f"==> {self._names[session.worker_id]}{f', restart {restart}' if restart else ''} <==\n"
