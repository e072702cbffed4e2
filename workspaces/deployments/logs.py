"""What a deployment's servers have printed."""

from workspaces.models import Deployment, LogChunk, Session

KEPT_SESSIONS = 10


def text_of(deployment: Deployment, most_characters: int | None = None) -> str:
    """Join the logs of its latest starts, the oldest first; or give only their end."""
    parts: list[str] = []
    room = most_characters
    for session in deployment.sessions.filter(log_length__gt=0).select_related("volume__version")[
        :KEPT_SESSIONS
    ]:
        number, started = session.volume.version.number, f"{session.created_at:%Y-%m-%d %H:%M:%S} UTC"
        heading = f"==> Version {number}, started {started} <==\n"
        parts.append(heading + session.log_text(0 if room is None else max(0, session.log_length - room)))
        if room is not None and (room := room - session.log_length) <= 0:
            break
    return "".join(reversed(parts))


def forget_old(deployment: Deployment, keep: int = KEPT_SESSIONS - 1) -> None:
    """Remove the logs of all but its latest starts, as a deployment may wake thousands of times."""
    with_logs = deployment.sessions.filter(log_length__gt=0, ended_at__isnull=False)
    if old := list(with_logs.values_list("pk", flat=True)[keep:]):
        LogChunk.objects.filter(session__in=old).delete()
        Session.objects.filter(pk__in=old).update(log_length=0, output_offset=0)
