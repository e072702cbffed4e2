"""`podbay deployment`."""

import sys
import time
from typing import Annotated, Any

import typer

from podbay.api.schemas.deployments import (
    DeploymentChange,
    DeploymentOut,
    DeploymentWithKey,
    DeploymentWithVersions,
    NewDeployment,
    Rollback,
    Server,
    TrafficOut,
)
from podbay.cli.client import Client
from podbay.cli.jobs import Target
from podbay.cli.lookup import deployment_path, find_workspace
from podbay.cli.options import MachineType, Wait, Yes, seconds_in
from podbay.cli.output import AsJson, age, errors, printable, show, table, timestamp
from workspaces.wording import duration

app = typer.Typer(no_args_is_help=True, help="Serve a model or an app at a lasting address.")

POLL_SECONDS = 0.3

Name = Annotated[str, typer.Argument(metavar="DEPLOYMENT", help="Its name or id.")]
FromWorkspace = Annotated[str | None, typer.Option(help="The workspace to take a snapshot of.")]
FromRun = Annotated[
    str | None, typer.Option(help="Or a job's run, as in JOB-worker-2. Its /outputs are the folder outputs.")
]
PathOption = Annotated[str | None, typer.Option(help="The model's folder; or a command's script or folder.")]
Command = Annotated[
    str | None, typer.Option(help="For the server `command`. It must serve HTTP, best on $PORT.")
]
Idle = Annotated[str | None, typer.Option(help="After this long with no request it sleeps, as in 15m.")]


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="Its name.")],
    server: Annotated[Server, typer.Option(help="What serves it.")],
    workspace: FromWorkspace = None,
    run: FromRun = None,
    path: PathOption = None,
    command: Command = None,
    machine_type: MachineType = None,
    idle: Idle = None,
    wait: Wait = True,
    as_json: AsJson = False,
) -> None:
    """Serve a snapshot of a workspace or a run, and print its address and its key."""
    client = Client.signed_in()
    given = {"path": path, "command": command, "machine_type": machine_type, "idle_seconds": seconds_in(idle)}
    body = NewDeployment.model_validate(
        {"name": name, "server": server, **given, **_source(client, workspace, run)}
    )
    made = client.post("/deployments", DeploymentWithKey, body)
    if not as_json:  # before the wait, which may be interrupted
        print(f"Address: {made.url}\nKey:     {made.key}\nThe key is shown only this once.", flush=True)
    _finish(client, made, wait=wait, as_json=as_json, key=made.key)


@app.command()
def update(
    deployment: Name,
    workspace: FromWorkspace = None,
    run: FromRun = None,
    server: Annotated[Server | None, typer.Option(help="What serves it.")] = None,
    path: PathOption = None,
    command: Command = None,
    machine_type: MachineType = None,
    name: Annotated[str | None, typer.Option(help="A new name.")] = None,
    idle: Idle = None,
    wait: Wait = True,
    as_json: AsJson = False,
) -> None:
    """Change a deployment. A new version takes over only when it is ready."""
    client = Client.signed_in()
    given = {"server": server, "path": path, "command": command, "machine_type": machine_type, "name": name}
    body = DeploymentChange.model_validate(
        {**given, "idle_seconds": seconds_in(idle), **_source(client, workspace, run)}
    )
    _finish(
        client,
        client.call("PATCH", deployment_path(client, deployment), DeploymentOut, body),
        wait=wait,
        as_json=as_json,
    )


@app.command()
def rollback(
    deployment: Name,
    version: Annotated[
        int | None, typer.Option(help="By default, the last before this one that served.")
    ] = None,
    wait: Wait = True,
    as_json: AsJson = False,
) -> None:
    """Go back to an earlier version, or call an update off."""
    client = Client.signed_in()
    changed = client.post(
        f"{deployment_path(client, deployment)}/rollback", DeploymentOut, Rollback(version=version)
    )
    _finish(client, changed, wait=wait, as_json=as_json)


@app.command()
def start(deployment: Name, wait: Wait = True, as_json: AsJson = False) -> None:
    """Wake a deployment, or try one that has failed again."""
    client = Client.signed_in()
    _finish(
        client,
        client.post(f"{deployment_path(client, deployment)}/start", DeploymentOut),
        wait=wait,
        as_json=as_json,
    )


@app.command()
def sleep(deployment: Name, as_json: AsJson = False) -> None:
    """Free a deployment's machine, until its next request."""
    client = Client.signed_in()
    _finish(
        client,
        client.post(f"{deployment_path(client, deployment)}/sleep", DeploymentOut),
        wait=False,
        as_json=as_json,
    )


@app.command("rotate-key")
def rotate_key(deployment: Name, as_json: AsJson = False) -> None:
    """Print a new key. The old one stops working."""
    client = Client.signed_in()
    changed = client.post(f"{deployment_path(client, deployment)}/key", DeploymentWithKey)
    show(changed, changed.key, as_json)


@app.command("list")
def list_deployments(as_json: AsJson = False) -> None:
    """List your projects' deployments."""
    page = Client.signed_in().list_all("/deployments", DeploymentOut)
    rows = (
        (each.name, each.state, each.server, each.version, age(each.created_at), each.url)
        for each in page.items
    )
    show(page, table(["NAME", "STATE", "SERVER", "VERSION", "AGE", "ADDRESS"], rows), as_json)


@app.command()
def describe(deployment: Name, as_json: AsJson = False) -> None:
    """Show all about a deployment, and its versions."""
    client = Client.signed_in()
    found = client.get(deployment_path(client, deployment), DeploymentWithVersions)
    facts = {
        "Name": found.name,
        "State": found.state,
        "Message": found.message,
        "Version": found.version,
        "Address": found.url,
        "gRPC": found.grpc_address,
        "App": found.page_url,
        "Sleeps after": duration(found.idle_seconds) if found.idle_seconds else "",
        "Page": found.console_url,
    }
    rows = (
        (
            each.number,
            each.source,
            each.server,
            each.command or each.path,
            each.machine_type,
            age(each.created_at),
        )
        for each in found.versions
    )
    lines = [f"{title + ':':15}{value}" for title, value in facts.items() if value]
    show(
        found,
        "\n".join([*lines, "", table(["VERSION", "FROM", "SERVER", "SERVES", "MACHINE", "AGE"], rows)]),
        as_json,
    )


@app.command()
def logs(deployment: Name, as_json: AsJson = False) -> None:
    """Print the logs of a deployment's last starts."""
    client = Client.signed_in()
    text = client.get_text(f"{deployment_path(client, deployment)}/logs")
    show({"name": deployment, "text": text}, text.rstrip("\n"), as_json)


@app.command()
def traffic(deployment: Name, as_json: AsJson = False) -> None:
    """List the last day's requests and their latency, by the minute."""
    client = Client.signed_in()
    page = client.list_all(f"{deployment_path(client, deployment)}/traffic", TrafficOut)
    rows = (
        (
            timestamp(each.minute),
            each.requests,
            each.errors,
            round(1000 * each.mean_seconds),
            round(1000 * each.slowest_seconds),
        )
        for each in page.items
    )
    show(page, table(["MINUTE", "REQUESTS", "ERRORS", "MEAN_MS", "SLOWEST_MS"], rows), as_json)


@app.command()
def delete(deployment: Name, yes: Yes = False, as_json: AsJson = False) -> None:
    """Stop a deployment for good. Its address and its key end with it."""
    client = Client.signed_in()
    path = deployment_path(client, deployment)
    if not yes:
        typer.confirm(f"Delete {printable(deployment)}, whose address then ends?", abort=True, err=True)
    client.delete(path)
    show({"name": deployment, "deleted": True}, f"Deleted {deployment}.", as_json)


def _source(client: Client, workspace: str | None, run: str | None) -> dict[str, Any]:
    fields: dict[str, Any] = {"workspace": str(find_workspace(client, workspace).id)} if workspace else {}
    if run:
        target = Target.find(client, run)
        fields |= {"job": str(target.job.id), "worker": target.worker}
    return fields


def _finish(client: Client, changed: DeploymentOut, *, wait: bool, as_json: bool, **more: str) -> None:
    """Wait for a change to take effect, and show the outcome. It exits with 1 if that failed."""
    wanted, now, said = changed.next_version or changed.version, changed, ""
    while wait and (now.state == "starting" or now.next_version):
        if now.message != said and not as_json:
            errors.print(printable(said := now.message))
        time.sleep(POLL_SECONDS)
        now = client.get(f"/deployments/{changed.id}", DeploymentOut)
    show(
        dict(now) | more,
        f"{now.name} is {now.state}, at version {now.version}. {now.message}".strip(),
        as_json,
    )
    if wait and (now.state == "failed" or now.version != wanted):
        sys.exit(1)
