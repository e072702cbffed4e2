"""Follows a workspace's start, and says how it went."""

from uuid import UUID

from podbay.api.schemas.sessions import LogText
from podbay.api.schemas.workspaces import WorkspaceOut
from podbay.cli.client import Client
from podbay.cli.output import errors, printable, show, time_until, warn
from workspaces.errors import Refusal


def report_start(client: Client, workspace: WorkspaceOut, *, wait: bool, as_json: bool) -> None:
    """Print the state of a workspace that was asked to start, and raise if the start failed."""
    if wait and workspace.session:
        _follow_start(client, workspace.session.id)
        workspace = client.get(f"/workspaces/{workspace.id}", WorkspaceOut)
    warn(workspace.warnings)
    state = state_of(workspace)
    if left := time_left(workspace):
        state += f", with {left} left"
    show(workspace, f"{workspace.name} is {state}: {workspace.console_url}", as_json)
    if workspace.session and workspace.session.state == "running" and workspace.session.message:
        warn([workspace.session.message])
    if workspace.session and workspace.session.state == "failed":
        raise Refusal("start_failed", printable(workspace.session.message), "")


def state_of(workspace: WorkspaceOut) -> str:
    """Name the state of a workspace's session, for people."""
    return workspace.session.state if workspace.session else "not started"


def time_left(workspace: WorkspaceOut) -> str:
    """Write the time until a running workspace's deadline, or an empty string."""
    session = workspace.session
    return time_until(session.deadline) if session and session.state == "running" else ""


def _follow_start(client: Client, session_id: UUID) -> None:
    """Print a session's log and its place in the queue, until it runs or has ended."""
    last_place = ""
    for event in client.follow(session_id):
        if isinstance(event, LogText):
            errors.print(printable(event.text), end="", style="dim")
        elif event.state not in ("queued", "starting", "stopping"):  # a start that fails is stopped first
            return
        elif event.state == "queued" and event.queue_position:
            place = f"Number {event.queue_position} in the queue. {event.message}"
            if place != last_place:
                promise = f" It starts within {time_until(event.latest_start)}." if event.latest_start else ""
                errors.print(place + promise)
                last_place = place
