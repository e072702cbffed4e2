"""Addresses that lead between the console and the gateway."""

from urllib.parse import quote, urlsplit
from uuid import UUID

from podbay.config import config
from workspaces.models import Session, State, Workspace
from workspaces.recipes.templates import all_templates

GATEWAY_ROUTES = "podbay-gateway"


def workspace_page(workspace_id: UUID) -> str:
    return f"{config().console_url}/workspaces/{workspace_id}/"


def base_path(session: Session) -> str:
    return f"/s/{session.sandbox}/"


def client_url(session: Session) -> str | None:
    return config().gateway_url + base_path(session) if session.state == State.RUNNING else None


def browser_origin(workspace_id: UUID) -> str:
    if not config().origin_per_workspace:
        return config().gateway_url
    gateway = urlsplit(config().gateway_url)
    port = f":{gateway.port}" if gateway.port else ""
    return f"{gateway.scheme}://{workspace_id}.{config().workspace_domain}{port}"


def first_page(workspace: Workspace) -> str:
    """Where Jupyter opens, below its base path. Lab reopens what was open, so a template is named once."""
    template = all_templates().get(workspace.template)
    opened_before = workspace.sessions.filter(claimed_at__isnull=False, ended_at__isnull=False).exists()
    notebook = quote(template.notebook) if template and not opened_before else ""
    if workspace.interface == Workspace.Interface.LAB:
        return f"lab/tree/{notebook}" if notebook else "lab"
    return f"notebooks/{notebook}" if notebook else "tree"
