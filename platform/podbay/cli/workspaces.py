"""The client's commands for a person's own workspaces."""

import os
import sys
import webbrowser
from pathlib import Path
from typing import Annotated, Literal

import typer

from podbay.cli.client import DEFAULT_URL, Client, Json, given
from podbay.cli.output import AsJson, errors, printable, show, table, time_until, warn
from workspaces.errors import Conflict, Refusal
from workspaces.recipes.durations import read_duration

app = typer.Typer()
PANEL = "Workspaces"

Which = Annotated[str, typer.Argument(metavar="WORKSPACE", help="Its name or id.")]
Repository = Annotated[str | None, typer.Option("--repository", "--repo", help="A Git address.")]
Ref = Annotated[str | None, typer.Option(help="A branch, tag or commit.")]
MachineType = Annotated[str | None, typer.Option(help="Such as CPU, IPUx1, IPUx4 or IPUx16.")]
Image = Annotated[
    str | None, typer.Option(help="Such as pytorch, tensorflow or poplar, or a registry's name.")
]
Requirements = Annotated[str | None, typer.Option(help="A path in the repository.")]
Packages = Annotated[list[str] | None, typer.Option("--pip", help="An extra package; may be repeated.")]
Interface = Annotated[Literal["lab", "notebook"] | None, typer.Option(help="JupyterLab or Jupyter Notebook.")]
TimeLimit = Annotated[str | None, typer.Option(help="Such as 6h or 90m.")]
Wait = Annotated[bool, typer.Option(help="Follow the session until it has got there.")]


@app.command(rich_help_panel=PANEL)
def login(
    url: Annotated[str, typer.Argument(envvar="PODBAY_URL", help="The console's address.")] = DEFAULT_URL,
    token: Annotated[
        str | None, typer.Option(envvar="PODBAY_TOKEN", help="Asked for, or read from a pipe, if left out.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Remember a server and a personal token."""
    if token is None:
        prompt = f"Token (make one at {url.rstrip('/')}/account/)"
        token = typer.prompt(prompt, hide_input=True) if sys.stdin.isatty() else sys.stdin.readline()
    client = Client(url, token)
    me = client.call("GET", "/me")
    client.remember()
    show(me, f"Signed in to {client.url} as {me['username']}.", as_json)


@app.command(rich_help_panel=PANEL)
def create(
    name: str,
    repository: Repository = None,
    ref: Ref = None,
    template: Annotated[str | None, typer.Option(help="A quickstart, instead of a repository.")] = None,
    machine_type: MachineType = None,
    image: Image = None,
    requirements_file: Requirements = None,
    pip_packages: Packages = None,
    interface: Interface = None,
    time_limit: TimeLimit = None,
    project: Annotated[str | None, typer.Option(help="Its name or id.")] = None,
    start: Annotated[bool, typer.Option(help="Start it too.")] = True,
    wait: Wait = True,
    as_json: AsJson = False,
) -> None:
    """Create a workspace and start it."""
    client = Client.signed_in()
    recipe = _recipe(
        repository, ref, machine_type, image, requirements_file, pip_packages, interface, time_limit
    )
    body = given(name=name, template=template, project=project, start=start) | recipe
    report_start(client, client.call("POST", "/workspaces", body), wait, as_json)


@app.command(rich_help_panel=PANEL)
def edit(
    workspace: Which,
    name: Annotated[str | None, typer.Option(help="A new name.")] = None,
    repository: Repository = None,
    ref: Ref = None,
    machine_type: MachineType = None,
    image: Image = None,
    requirements_file: Requirements = None,
    pip_packages: Packages = None,
    interface: Interface = None,
    time_limit: TimeLimit = None,
    as_json: AsJson = False,
) -> None:
    """Rename a workspace, or change its recipe for the next start."""
    recipe = _recipe(
        repository, ref, machine_type, image, requirements_file, pip_packages, interface, time_limit
    )
    client = Client.signed_in()
    changed = client.call("PATCH", path_of(client, workspace), given(name=name) | recipe)
    show(changed, f"Saved {changed['name']}.", as_json)


@app.command("list", rich_help_panel=PANEL)
def list_workspaces(as_json: AsJson = False) -> None:
    """List your workspaces."""
    page = Client.signed_in().list_all("/workspaces")
    rows = (
        (each["name"], _state(each), _time_left(each), each["machine_type"], each["image"], each["id"])
        for each in page["items"]
    )
    listing = table(["NAME", "STATE", "TIME LEFT", "MACHINE", "IMAGE", "ID"], rows)
    show(
        page,
        listing if page["items"] else "You have no workspaces. Make one with podbay create NAME.",
        as_json,
    )


@app.command("open", rich_help_panel=PANEL)
def open_workspace(
    workspace: Which,
    without_ipus: Annotated[bool, typer.Option("--without-ipus", help="Just to reach the files.")] = False,
    as_json: AsJson = False,
) -> None:
    """Open a workspace in the browser, starting it if need be."""
    client = Client.signed_in()
    found = client.call("POST", f"{path_of(client, workspace)}/{'open-files' if without_ipus else 'start'}")
    link = f"{found['console_url']}?open"
    show(found, link, as_json)
    has_desktop = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & set(os.environ)
    if has_desktop and not as_json:
        webbrowser.open(link)


@app.command(rich_help_panel=PANEL)
def start(
    workspace: Which,
    machine_type: MachineType = None,
    time_limit: TimeLimit = None,
    wait: Wait = True,
    as_json: AsJson = False,
) -> None:
    """Start a workspace, or take up its turn. The options hold for this session only."""
    client = Client.signed_in()
    path, body = (
        path_of(client, workspace),
        given(machine_type=machine_type, time_limit_seconds=seconds_in(time_limit)),
    )
    started = client.call("POST", f"{path}/start", body)
    if started["session"]["turn_offered"] and started["files_session"]:
        started = client.call("POST", f"{path}/switch")
    report_start(client, started, wait, as_json)


@app.command(rich_help_panel=PANEL)
def stop(workspace: Which, wait: Wait = True, as_json: AsJson = False) -> None:
    """Stop a workspace and free its IPUs. Its files are kept."""
    client = Client.signed_in()
    path = path_of(client, workspace)
    stopped = client.call("POST", f"{path}/stop")
    if wait and stopped["session"]:
        for _ in client.events(stopped["session"]["id"]):
            pass
        stopped = client.call("GET", path)
    show(stopped, f"{stopped['name']} is {_state(stopped)}.", as_json)


@app.command(rich_help_panel=PANEL)
def extend(
    workspace: Which, time: Annotated[str, typer.Argument(help="Such as 1h.")] = "1h", as_json: AsJson = False
) -> None:
    """Give a running workspace more time."""
    client = Client.signed_in()
    session = client.call(
        "POST", f"/sessions/{session_id_of(client, workspace)}/extend", {"seconds": seconds_in(time)}
    )
    show(session, f"{time_until(session['deadline'])} left.", as_json)


@app.command(rich_help_panel=PANEL)
def logs(
    workspace: Which,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on until the session has ended.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print the log of a workspace's latest session."""
    client = Client.signed_in()
    session_id = session_id_of(client, workspace)
    if follow:
        parts = (data["text"] for name, data in client.events(session_id) if name == "log")
    else:
        parts = (text for text in [client.call("GET", f"/sessions/{session_id}/logs")])
    if as_json:
        return show({"session": session_id, "text": "".join(parts)}, "", as_json)
    for text in parts:
        print(printable(text), end="", flush=True)
    return None


@app.command(rich_help_panel=PANEL)
def delete(
    workspace: Which,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    as_json: AsJson = False,
) -> None:
    """Stop a workspace and put its files in the trash."""
    client = Client.signed_in()
    found = client.workspace(workspace)
    if not yes:
        typer.confirm(f"Delete {found['name']} and its files?", abort=True, err=True)
    client.call("DELETE", f"/workspaces/{found['id']}")
    show({"id": found["id"], "deleted": True}, f"Deleted {found['name']}.", as_json)


def _recipe(
    repository: str | None,
    ref: str | None,
    machine_type: str | None,
    image: str | None,
    requirements_file: str | None,
    pip_packages: list[str] | None,
    interface: str | None,
    time_limit: str | None,
) -> Json:
    if repository and repository.startswith((".", "~")):
        repository = str(Path(repository).expanduser().resolve())
    return given(
        repository=repository,
        ref=ref,
        machine_type=machine_type,
        image=image,
        requirements_file=requirements_file,
        pip_packages=pip_packages,
        interface=interface,
        time_limit_seconds=seconds_in(time_limit),
    )


def report_start(client: Client, workspace: Json, wait: bool, as_json: bool) -> None:
    if wait and workspace["session"]:
        _follow_start(client, workspace["session"]["id"])
        workspace = client.call("GET", f"/workspaces/{workspace['id']}")
    warn(workspace["warnings"])
    left = f", with {left} left" if (left := _time_left(workspace)) else ""
    show(workspace, f"{workspace['name']} is {_state(workspace)}{left}: {workspace['console_url']}", as_json)
    if _state(workspace) == "failed":
        raise Refusal("start_failed", printable(workspace["session"]["message"]), "")


def _follow_start(client: Client, session_id: str) -> None:
    said = ""
    for name, data in client.events(session_id):
        if name == "log":
            errors.print(printable(data["text"]), end="", style="dim")
        elif data["state"] not in ("queued", "starting", "stopping"):  # a start that fails is stopped first
            return
        elif (
            data["state"] == "queued"
            and data["queue_position"]
            and said != (line := f"Number {data['queue_position']} in the queue. {data['message']}")
        ):
            latest = f" It starts within {time_until(data['latest_start'])}." if data["latest_start"] else ""
            errors.print((said := line) + latest)


def path_of(client: Client, workspace: str) -> str:
    return f"/workspaces/{client.workspace(workspace)['id']}"


def session_id_of(client: Client, workspace: str) -> str:
    if session := client.workspace(workspace)["session"]:
        return session["id"]
    raise Conflict("never_started", "That workspace has never been started.", "Start it with podbay start.")


def seconds_in(text: str | None) -> int | None:
    return None if text is None else read_duration(text, field="time_limit_seconds")


def _state(workspace: Json) -> str:
    return workspace["session"]["state"] if workspace["session"] else "not started"


def _time_left(workspace: Json) -> str:
    return time_until(workspace["session"]["deadline"]) if _state(workspace) == "running" else ""
