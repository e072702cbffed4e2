"""`podbay project`."""

from typing import Annotated, Literal
from uuid import UUID

import typer

from podbay.api.schemas.projects import (
    ClassOutcome,
    InvitationOut,
    IssuedLink,
    MemberOut,
    MemberRole,
    NewLink,
    ProjectName,
    ProjectOut,
    RoleName,
    RosterOut,
)
from podbay.api.schemas.sessions import Extension
from podbay.cli.client import Client, path_segment
from podbay.cli.lookup import find_project, project_path, refuse_ambiguous_name
from podbay.cli.options import Project, Yes
from podbay.cli.output import AsJson, show, table, timestamp, warn
from workspaces.errors import Refusal
from workspaces.recipes.durations import read_duration
from workspaces.wording import counted, size

projects = typer.Typer(no_args_is_help=True, help="Share workspaces, jobs, secrets and /storage with others.")

MAX_ROSTER_BYTES = 2**20


@projects.command("list")
def list_projects(as_json: AsJson = False) -> None:
    """List your projects."""
    page = Client.signed_in().list_all("/projects", ProjectOut)
    rows = ((each.name, each.role, size(each.disk_bytes), each.id) for each in page.items)
    show(page, table(["NAME", "ROLE", "STORAGE", "ID"], rows), as_json)


@projects.command()
def create(name: str, as_json: AsJson = False) -> None:
    """Create a project, with you as its owner."""
    project = Client.signed_in().post("/projects", ProjectOut, ProjectName(name=name))
    show(project, f"Created {project.name}.", as_json)


@projects.command()
def rename(project: Project, name: str, as_json: AsJson = False) -> None:
    """Rename a project."""
    client = Client.signed_in()
    renamed = client.call("PATCH", project_path(client, project), ProjectOut, ProjectName(name=name))
    show(renamed, f"Saved {renamed.name}.", as_json)


@projects.command()
def members(project: Project, as_json: AsJson = False) -> None:
    """List a project's members."""
    client = Client.signed_in()
    page = client.list_all(f"{project_path(client, project)}/members", MemberOut)
    rows = ((each.username, each.role, each.name) for each in page.items)
    show(page, table(["USERNAME", "ROLE", "NAME"], rows), as_json)


@projects.command()
def add_member(
    project: Project,
    username: str,
    role: Annotated[
        RoleName, typer.Option(help="A participant has only their own work, and a viewer opens no session.")
    ] = "editor",
    as_json: AsJson = False,
) -> None:
    """Add a member, or change their role."""
    client = Client.signed_in()
    path = f"{project_path(client, project)}/members/{path_segment(username)}"
    member = client.call("PUT", path, MemberOut, MemberRole(role=role))
    show(member, f"{member.username} has the role {role}.", as_json)


@projects.command()
def remove_member(project: Project, username: str, as_json: AsJson = False) -> None:
    """Remove a member, or leave. Their sessions there stop."""
    client = Client.signed_in()
    client.delete(f"{project_path(client, project)}/members/{path_segment(username)}")
    show({"username": username, "removed": True}, f"Removed {username}.", as_json)


@projects.command()
def roster(
    project: Project,
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="CSV with a column email, or - for a pipe.")],
    as_json: AsJson = False,
) -> None:
    """Invite everybody on a roster, and print their links. An administrator's also makes their accounts."""
    client = Client.signed_in()
    path, content = f"{project_path(client, project)}/roster", file.read(MAX_ROSTER_BYTES + 1)
    invited = client.post_file(path, RosterOut, content, "text/csv")
    rows = ((each.email, each.username, each.role, each.url) for each in invited.items)
    show(invited, table(["EMAIL", "USERNAME", "ROLE", "LINK"], rows), as_json)


@projects.command()
def invite(
    project: Project,
    role: Literal["participant", "viewer", "editor"] = "participant",
    days: Annotated[int | None, typer.Option(help="How long it lasts; by default 14.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print one link with which anybody can join. An administrator's also makes accounts."""
    client = Client.signed_in()
    link = client.post(
        f"{project_path(client, project)}/invitations", IssuedLink, NewLink(role=role, days=days)
    )
    show(link, link.url, as_json)


@projects.command()
def invitations(project: Project, as_json: AsJson = False) -> None:
    """List a project's open invitations."""
    client = Client.signed_in()
    page = client.list_all(f"{project_path(client, project)}/invitations", InvitationOut)
    rows = ((each.email or "anybody", each.role, timestamp(each.expires_at), each.id) for each in page.items)
    show(page, table(["FOR", "ROLE", "EXPIRES", "ID"], rows), as_json)


@projects.command()
def withdraw(project: Project, invitation: UUID, as_json: AsJson = False) -> None:
    """End an invitation. Those who have joined stay."""
    client = Client.signed_in()
    client.delete(f"{project_path(client, project)}/invitations/{invitation}")
    show({"id": invitation, "withdrawn": True}, "Withdrew the invitation.", as_json)


@projects.command()
def extend_all(
    project: Project, by: Annotated[str, typer.Argument(help="Such as 15m.")], as_json: AsJson = False
) -> None:
    """Give every participant's running session more time."""
    client, more = Client.signed_in(), Extension(seconds=read_duration(by, field="seconds"))
    outcome = client.post(f"{project_path(client, project)}/participants/extend", ClassOutcome, more)
    warn(outcome.refused)
    show(outcome, f"Extended {counted(outcome.done, 'session')}.", as_json)


@projects.command()
def stop_all(project: Project, as_json: AsJson = False) -> None:
    """Stop every participant's workspace."""
    client = Client.signed_in()
    outcome = client.post(f"{project_path(client, project)}/participants/stop", ClassOutcome)
    show(outcome, f"Stopped {counted(outcome.done, 'session')}.", as_json)


@projects.command()
def delete(project: Project, yes: Yes = False, as_json: AsJson = False) -> None:
    """Stop all that runs in a project, and put it in the trash with everything in it."""
    client = Client.signed_in()
    found = find_project(client, project)
    if not yes:
        typer.confirm(f"Delete {found.name}, with every member's work in it?", abort=True, err=True)
    client.delete(f"/projects/{found.id}")
    show({"id": found.id, "deleted": True}, f"Deleted {found.name}.", as_json)


@projects.command()
def undelete(project: Project, as_json: AsJson = False) -> None:
    """Restore a project from the trash."""
    client = Client.signed_in()
    restored = client.post(f"/trash/projects/{_find_deleted(client, project).id}/restore", ProjectOut)
    show(restored, f"Restored {restored.name}.", as_json)


@projects.command()
def purge(project: Project, yes: Yes = False, as_json: AsJson = False) -> None:
    """Remove a deleted project for good, and free its space."""
    client = Client.signed_in()
    found = _find_deleted(client, project)
    if not yes:
        typer.confirm(f"Remove {found.name} for good?", abort=True, err=True)
    client.delete(f"/trash/projects/{found.id}")
    show({"purged": True}, f"Removed {found.name} for good.", as_json)


def _find_deleted(client: Client, name_or_id: str) -> ProjectOut:
    deleted = client.list_all("/trash/projects", ProjectOut).items
    matches = [each for each in deleted if name_or_id in (each.name, str(each.id))]
    refuse_ambiguous_name("project", [each.id for each in matches])
    if not matches:
        raise Refusal("not_found", f"The trash has no project called {name_or_id}.", "See podbay trash.")
    return matches[0]
