"""Addresses that lead between the console and the gateway."""

import re
import shlex
from typing import NamedTuple
from urllib.parse import quote, urlencode, urlsplit
from uuid import UUID

from podbay.settings.config import config
from workspaces.models import Deployment, Session, State, Workspace
from workspaces.recipes.templates import all_templates
from workspaces.sessions.ssh import DOMAIN

GATEWAY_ROUTES = "podbay-gateway"
APP_ENTRANCE = "/.podbay/enter"  # the one path of an app's origin that is not the app's
DEPLOYMENTS = "/d/"
UUID_PATTERN = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"

_APP_HOST = re.compile(rf"(?P<port>[0-9]{{1,5}})[.-](?P<workspace>{UUID_PATTERN})\.")
_DEPLOYMENT_HOST = re.compile(rf"app-({UUID_PATTERN})\.")


def workspace_page(workspace_id: UUID) -> str:
    return f"{config().console_url}/workspaces/{workspace_id}/"


def base_path(session: Session) -> str:
    return f"/s/{session.sandbox}/"


def client_url(session: Session) -> str | None:
    return config().gateway_url + base_path(session) if session.state == State.RUNNING else None


def browser_origin(workspace_id: UUID) -> str:
    """Give the origin at which a browser reaches a workspace's Jupyter."""
    if not config().origin_per_workspace:
        return config().gateway_url
    return _below_workspace_domain(str(workspace_id))


class App(NamedTuple):
    """The web app on one port of a workspace, in whichever of its sessions is running."""

    workspace_id: UUID
    port: int

    @property
    def origin(self) -> str:
        """Give its own origin, which must be of one site with Jupyter's for a frame to keep its cookies.

        Each name directly below localhost is a site of its own; a fleet's certificate covers no deeper name.
        """
        separator = "." if config().workspace_domain == "localhost" else "-"
        return _below_workspace_domain(f"{self.port}{separator}{self.workspace_id}")

    @classmethod
    def at(cls, host: str) -> "App | None":
        """Find the app that a Host header names, if it does."""
        if not (found := _APP_HOST.match(host := host.lower())) or not config().origin_per_workspace:
            return None
        app = cls(UUID(found["workspace"]), int(found["port"]))
        return app if urlsplit(app.origin).netloc == host else None


def _below_workspace_domain(name: str) -> str:
    gateway = urlsplit(config().gateway_url)
    port = f":{gateway.port}" if gateway.port else ""
    return f"{gateway.scheme}://{name}.{config().workspace_domain}{port}"


def first_page(workspace: Workspace) -> str:
    """Say where Jupyter opens, below its base path.

    Lab reopens what was open, so a file is named only once.
    """
    template = all_templates().get(workspace.template)
    opened_before = workspace.sessions.filter(claimed_at__isnull=False, ended_at__isnull=False).exists()
    path = "" if opened_before else quote(workspace.open_path or (template.notebook if template else ""))
    if workspace.interface == Workspace.Interface.LAB:
        return f"lab/tree/{path}" if path else "lab"
    return f"tree/{path}" if path else "tree"  # Notebook leads on from there to a file's own page


def jump_command(username: str, workspace_id: UUID) -> str:
    """Write the command that reaches a workspace through the jump host. It is blank if there is none.

    It has the id, since ssh remembers a host's key by its name, and a name may pass to another workspace.
    """
    jump_host, host = config().jump_host, f"{workspace_id}{DOMAIN}"
    return shlex.join(["ssh", "-J", f"{username}@{jump_host}", f"podbay@{host}"]) if jump_host else ""


def job_page(job_id: UUID) -> str:
    return f"{config().console_url}/jobs/{job_id}/"


def deployment_page(deployment_id: UUID) -> str:
    return f"{config().console_url}/deployments/{deployment_id}/"


def deployment_url(deployment_id: UUID) -> str:
    """Give the address that takes a deployment's key."""
    return f"{config().gateway_url}{DEPLOYMENTS}{deployment_id}/"


def deployment_origin(deployment_id: UUID) -> str:
    """Give the origin of a deployment's own pages, which are behind the console's sign-in."""
    return _below_workspace_domain(f"app-{deployment_id}")


def deployment_at(host: str) -> UUID | None:
    """Find the deployment whose pages a Host header names, if it does."""
    if not (found := _DEPLOYMENT_HOST.match(host := host.lower())) or not config().origin_per_workspace:
        return None
    return UUID(found[1]) if urlsplit(deployment_origin(UUID(found[1]))).netloc == host else None


def page_url(deployment: Deployment) -> str | None:
    has_pages = deployment.version.server == "command" and config().origin_per_workspace
    return f"{deployment_origin(deployment.id)}/" if has_pages else None


def grpc_address(deployment: Deployment) -> str | None:
    return (config().grpc_address or None) if deployment.version.server != "command" else None


def calendar_page() -> str:
    return f"{config().console_url}/calendar/"


def class_url(workspace: Workspace) -> str:
    """Make a launch link that also has the workspace's name, project and time limit."""
    more = {"name": workspace.name, "project": workspace.project_id}
    return f"{launch_url(workspace)}&{urlencode(more)}&time_limit_seconds={workspace.time_limit_seconds}"


def launch_url(workspace: Workspace) -> str:
    """Make a link to the form for a new workspace, filled in with this one's recipe."""
    source = {"repository": workspace.repository, "ref": workspace.ref}
    recipe = {
        **({"template": workspace.template} if workspace.template in all_templates() else source),
        "machine_type": workspace.machine_type_id,
        "image": workspace.recipe_image,
        "requirements_file": workspace.requirements_file,
        "pip_packages": "\n".join(workspace.pip_packages),
        "interface": "" if workspace.interface == Workspace.Interface.LAB else workspace.interface,
    }
    return f"{config().console_url}/launch?{urlencode({name: text for name, text in recipe.items() if text})}"


def launch_badge(workspace: Workspace) -> str:
    return f"[![Open in Podbay]({config().console_url}/static/podbay/badge.svg)]({launch_url(workspace)})"
