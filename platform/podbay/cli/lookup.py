"""Finds a workspace, a project, a job or a deployment by the name or id that somebody typed."""

from collections.abc import Sequence
from typing import TypeVar
from uuid import UUID

from podbay.api.schemas.deployments import DeploymentOut
from podbay.api.schemas.jobs import JobOut
from podbay.api.schemas.projects import ProjectOut
from podbay.api.schemas.workspaces import WorkspaceOut
from podbay.cli.client import Client
from workspaces.errors import Conflict, Refusal

Named = TypeVar("Named", WorkspaceOut, ProjectOut, JobOut, DeploymentOut)


def find_workspace(client: Client, name_or_id: str) -> WorkspaceOut:
    return _find(client, "workspace", WorkspaceOut, name_or_id, listed_by="podbay list")


def find_project(client: Client, name_or_id: str) -> ProjectOut:
    return _find(client, "project", ProjectOut, name_or_id, listed_by="podbay project list")


def find_job(client: Client, name_or_id: str) -> JobOut:
    return _find(client, "job", JobOut, name_or_id, listed_by="podbay job list")


def deployment_path(client: Client, name_or_id: str) -> str:
    """Look a deployment up, and give its path in the API."""
    found = _find(client, "deployment", DeploymentOut, name_or_id, listed_by="podbay deployment list")
    return f"/deployments/{found.id}"


def workspace_path(client: Client, name_or_id: str) -> str:
    """Look a workspace up, and give its path in the API."""
    return f"/workspaces/{find_workspace(client, name_or_id).id}"


def project_path(client: Client, project: str | None) -> str:
    """Give the API's path for the named project; or else for the caller's own, or their token's only one."""
    if project is not None:
        return f"/projects/{find_project(client, project).id}"
    projects = client.list_all("/projects", ProjectOut).items
    if not projects:
        raise Refusal("not_found", "This token's project is no longer yours.", "Use another token.")
    return f"/projects/{next((each for each in projects if each.personal), projects[0]).id}"


def latest_session_id(client: Client, workspace: str) -> UUID:
    """Find the id of a workspace's live session, or else of its latest."""
    if session := find_workspace(client, workspace).session:
        return session.id
    raise Conflict("never_started", "That workspace has never been started.", "Start it with podbay start.")


def find_by_name(client: Client, path: str, kind: str, schema: type[Named], name: str) -> Named | None:
    """Find the one item of the list at `path` that has this name, if any has."""
    matches = client.list_page(path, schema, name=name).items
    refuse_ambiguous_name(kind, [each.id for each in matches])
    return matches[0] if matches else None


def refuse_ambiguous_name(kind: str, ids: Sequence[UUID]) -> None:
    """Ask for an id if a name has matched more than one."""
    if len(ids) > 1:
        detail = f"Several {kind}s have that name: {', '.join(map(str, ids))}."
        raise Conflict("ambiguous_name", detail, "Give the id instead.")


def _find(client: Client, kind: str, schema: type[Named], name_or_id: str, *, listed_by: str) -> Named:
    if named := find_by_name(client, f"/{kind}s", kind, schema, name_or_id):
        return named
    try:
        id = UUID(name_or_id)
    except ValueError:
        raise Refusal("not_found", f"You have no {kind} called {name_or_id}.", f"See {listed_by}.") from None
    return client.get(f"/{kind}s/{id}", schema)
