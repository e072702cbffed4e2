"""Commands that create, change, list and delete workspaces."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from podbay.api.schemas.catalog import TemplateOut
from podbay.api.schemas.workspaces import NewWorkspace, WorkspaceChange, WorkspaceOut
from podbay.cli.client import Client
from podbay.cli.lookup import find_workspace, workspace_path
from podbay.cli.options import (
    WORKSPACES_PANEL,
    Image,
    InProject,
    MachineType,
    Ref,
    Start,
    TimeLimit,
    Wait,
    WorkspaceName,
    Yes,
    seconds_in,
)
from podbay.cli.output import AsJson, show, table
from podbay.cli.progress import report_start, state_of, time_left

app = typer.Typer()

Repository = Annotated[str | None, typer.Option("--repository", "--repo", help="A Git address.")]
Requirements = Annotated[str | None, typer.Option(help="A path in the repository.")]
Packages = Annotated[list[str] | None, typer.Option("--pip", help="An extra package; may be repeated.")]
Interface = Annotated[Literal["lab", "notebook"] | None, typer.Option(help="JupyterLab or Jupyter Notebook.")]


@app.command(rich_help_panel=WORKSPACES_PANEL)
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
    project: InProject = None,
    start: Start = True,
    wait: Wait = True,
    as_json: AsJson = False,
) -> None:
    """Create a workspace and start it. A start that fails exits with 1 and the reason."""
    client = Client.signed_in()
    body = NewWorkspace(
        name=name,
        template=template,
        project=project,
        start=start,
        repository=_resolve_local_path(repository),
        ref=ref,
        machine_type=machine_type,
        image=image,
        requirements_file=requirements_file,
        pip_packages=pip_packages,
        interface=interface,
        time_limit_seconds=seconds_in(time_limit),
    )
    report_start(client, client.post("/workspaces", WorkspaceOut, body), wait=wait, as_json=as_json)


@app.command(rich_help_panel=WORKSPACES_PANEL)
def edit(
    workspace: WorkspaceName,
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
    body = WorkspaceChange(
        name=name,
        repository=_resolve_local_path(repository),
        ref=ref,
        machine_type=machine_type,
        image=image,
        requirements_file=requirements_file,
        pip_packages=pip_packages,
        interface=interface,
        time_limit_seconds=seconds_in(time_limit),
    )
    client = Client.signed_in()
    changed = client.call("PATCH", workspace_path(client, workspace), WorkspaceOut, body)
    show(changed, f"Saved {changed.name}.", as_json)


@app.command("list", rich_help_panel=WORKSPACES_PANEL)
def list_workspaces(
    project: Annotated[str | None, typer.Option(help="Only this project's.")] = None,
    owner: Annotated[str | None, typer.Option(help="Only this person's.")] = None,
    search: Annotated[str | None, typer.Option(help="Part of its name, or of its owner's.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the workspaces of your projects."""
    page = Client.signed_in().list_all(
        "/workspaces", WorkspaceOut, project=project, owner=owner, search=search
    )
    if not page.items:
        none = "You have no workspaces. Make one with podbay create NAME."
        show(page, "No workspace matches." if project or owner or search else none, as_json)
        return
    rows = (
        (each.name, state_of(each), time_left(each), each.machine_type, each.image, each.id, each.owner)
        for each in page.items
    )
    show(page, table(["NAME", "STATE", "TIME LEFT", "MACHINE", "IMAGE", "ID", "OWNER"], rows), as_json)


@app.command(rich_help_panel=WORKSPACES_PANEL)
def templates(as_json: AsJson = False) -> None:
    """List the gallery, from which podbay create --template starts."""
    page = Client.signed_in().list_all("/templates", TemplateOut)
    rows = ((each.slug, each.machine_type, each.image, each.title) for each in page.items)
    show(page, table(["TEMPLATE", "MACHINE", "IMAGE", "TITLE"], rows), as_json)


@app.command(rich_help_panel=WORKSPACES_PANEL)
def reset_environment(workspace: WorkspaceName, as_json: AsJson = False) -> None:
    """Have the next start remove a workspace's packages and install its recipe's afresh."""
    client = Client.signed_in()
    found = client.post(f"{workspace_path(client, workspace)}/reset-environment", WorkspaceOut)
    show(found, f"The next start of {found.name} resets its packages. Its files stay.", as_json)


@app.command(rich_help_panel=WORKSPACES_PANEL)
def upgrade_image(workspace: WorkspaceName, as_json: AsJson = False) -> None:
    """Have the next start take the newest version of a workspace's image."""
    client = Client.signed_in()
    found = client.post(f"{workspace_path(client, workspace)}/upgrade-image", WorkspaceOut)
    show(found, f"The next start of {found.name} takes the newest {found.image}.", as_json)


@app.command(rich_help_panel=WORKSPACES_PANEL)
def delete(workspace: WorkspaceName, yes: Yes = False, as_json: AsJson = False) -> None:
    """Stop a workspace and put its files in the trash."""
    client = Client.signed_in()
    found = find_workspace(client, workspace)
    if not yes:
        typer.confirm(f"Delete {found.name} and its files?", abort=True, err=True)
    client.delete(f"/workspaces/{found.id}")
    show({"id": found.id, "deleted": True}, f"Deleted {found.name}.", as_json)


def _resolve_local_path(repository: str | None) -> str | None:
    """Make a folder's path absolute, since the server has another working folder and home."""
    if repository and repository.startswith((".", "~")):
        return str(Path(repository).expanduser().resolve())
    return repository
