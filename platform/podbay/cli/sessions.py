"""Commands that start, stop and look into a workspace's sessions."""

import os
import sys
import webbrowser
from collections.abc import Iterable
from typing import Annotated

import typer

from podbay.api.schemas.sessions import Extension, LogText, ReadingOut, SessionOut
from podbay.api.schemas.workspaces import StartOptions, WorkspaceOut
from podbay.cli.client import Client, page_of
from podbay.cli.lookup import find_workspace, latest_session_id, workspace_path
from podbay.cli.options import WORKSPACES_PANEL, MachineType, TimeLimit, Wait, WorkspaceName, Yes, seconds_in
from podbay.cli.output import AsJson, age, errors, print_json, printable, show, table, time_until, timestamp
from podbay.cli.progress import report_start, state_of
from workspaces.recipes.durations import read_duration
from workspaces.wording import WHAT_SHARING_EXPOSES, size

app = typer.Typer()


@app.command("open", rich_help_panel=WORKSPACES_PANEL)
def open_workspace(
    workspace: WorkspaceName,
    without_ipus: Annotated[bool, typer.Option("--without-ipus", help="Just to reach the files.")] = False,
    as_json: AsJson = False,
) -> None:
    """Open a workspace in the browser, starting it if need be."""
    client = Client.signed_in()
    action = "open-files" if without_ipus else "start"
    opened = client.post(f"{workspace_path(client, workspace)}/{action}", WorkspaceOut)
    link = f"{opened.console_url}?open"
    show(opened, link, as_json)
    if _has_desktop() and not as_json:
        webbrowser.open(link)


@app.command(rich_help_panel=WORKSPACES_PANEL)
def start(
    workspace: WorkspaceName,
    machine_type: MachineType = None,
    time_limit: TimeLimit = None,
    wait: Wait = True,
    as_json: AsJson = False,
) -> None:
    """Start a workspace, or take up its turn. The options hold for this session only."""
    client = Client.signed_in()
    path = workspace_path(client, workspace)
    options = StartOptions(machine_type=machine_type, time_limit_seconds=seconds_in(time_limit))
    started = client.post(f"{path}/start", WorkspaceOut, options)
    if started.session and started.session.turn_offered and started.files_session:
        started = client.post(f"{path}/switch", WorkspaceOut)
    report_start(client, started, wait=wait, as_json=as_json)


@app.command(rich_help_panel=WORKSPACES_PANEL)
def stop(workspace: WorkspaceName, wait: Wait = True, as_json: AsJson = False) -> None:
    """Stop a workspace and free its IPUs. Its files are kept."""
    client = Client.signed_in()
    path = workspace_path(client, workspace)
    stopped = client.post(f"{path}/stop", WorkspaceOut)
    if wait and stopped.session:
        for _ in client.follow(stopped.session.id):  # the stream closes when the session has ended
            pass
        stopped = client.get(path, WorkspaceOut)
    show(stopped, f"{stopped.name} is {state_of(stopped)}.", as_json)


@app.command(rich_help_panel=WORKSPACES_PANEL)
def extend(
    workspace: WorkspaceName,
    time: Annotated[str, typer.Argument(help="Such as 1h.")] = "1h",
    as_json: AsJson = False,
) -> None:
    """Give a running workspace more time."""
    client = Client.signed_in()
    path = f"/sessions/{latest_session_id(client, workspace)}/extend"
    session = client.post(path, SessionOut, Extension(seconds=read_duration(time, field="seconds")))
    show(session, f"{time_until(session.deadline)} left.", as_json)


@app.command(rich_help_panel=WORKSPACES_PANEL)
def logs(
    workspace: WorkspaceName,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on until the session has ended.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print the log of a workspace's latest session."""
    client = Client.signed_in()
    session_id = latest_session_id(client, workspace)
    parts: Iterable[str]
    if follow:
        parts = (event.text for event in client.follow(session_id) if isinstance(event, LogText))
    else:
        parts = [client.get_text(f"/sessions/{session_id}/logs")]
    if as_json:
        print_json({"session": session_id, "text": "".join(parts)})
        return
    for text in parts:
        print(printable(text), end="", flush=True)


@app.command(rich_help_panel=WORKSPACES_PANEL)
def share_session(
    workspace: WorkspaceName,
    stop: Annotated[bool, typer.Option("--stop", help="Shut the others out again.")] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Let the project's editors into a session that you started."""
    client = Client.signed_in()
    path = f"/sessions/{latest_session_id(client, workspace)}/share"
    if stop:
        show(client.call("DELETE", path, SessionOut), "Only you can enter the session now.", as_json)
        return
    errors.print(WHAT_SHARING_EXPOSES)
    if not yes:
        typer.confirm("Share the session?", abort=True, err=True)
    show(client.post(path, SessionOut), "The project's editors can enter the session now.", as_json)


@app.command(rich_help_panel=WORKSPACES_PANEL)
def sessions(workspace: WorkspaceName, as_json: AsJson = False) -> None:
    """List a workspace's sessions, with why each ended."""
    client = Client.signed_in()
    page = client.list_all(f"{workspace_path(client, workspace)}/sessions", SessionOut)
    rows = ((age(each.created_at), each.state, each.machine_type, each.message) for each in page.items)
    show(page, table(["AGE", "STATE", "MACHINE", "MESSAGE"], rows), as_json)


@app.command(rich_help_panel=WORKSPACES_PANEL)
def usage(workspace: WorkspaceName, as_json: AsJson = False) -> None:
    """Print what a workspace's latest session used, over time."""
    client = Client.signed_in()
    session = find_workspace(client, workspace).session
    readings = client.list_all(f"/sessions/{session.id}/usage", ReadingOut).items if session else []
    rows = (
        (timestamp(each.at), each.cores, size(each.memory_bytes), size(each.disk_bytes), each.ipus_attached)
        for each in readings
    )
    show(page_of(readings), table(["AT", "CORES", "MEMORY", "DISK", "IPUS"], rows), as_json)


def _has_desktop() -> bool:
    """Whether there is a browser to open. Without a display, `webbrowser` would run one in the terminal."""
    return sys.platform != "linux" or any(
        name in os.environ for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    )
