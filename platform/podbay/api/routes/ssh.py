"""Routes for SSH: the caller's hosts and public keys, and the keys that Podbay makes for Git."""

from django.db.models import QuerySet
from ninja import Router, Status
from ninja.pagination import paginate

from podbay.accounts import host_keys, ssh_keys
from podbay.accounts.models import SshKey
from podbay.api.auth import Request
from podbay.api.conventions import Pages, find
from podbay.api.routes.projects import find_project
from podbay.api.schemas.ssh import GitKeyChange, GitKeyOut, NewSshKey, SshKeyOut, SshOut
from podbay.settings.config import config
from workspaces.errors import NotFound
from workspaces.models import GitKey, Project
from workspaces.projects import git_keys
from workspaces.sessions import ssh

router = Router(tags=["SSH"])


@router.get("/ssh", response=SshOut)
def get_ssh_hosts(request: Request) -> dict[str, object]:
    """Say how to connect, and name your own workspaces as SSH hosts."""
    return {
        "gateway_url": config().gateway_url,
        "jump_host": config().jump_host or None,
        "jump_host_key": host_keys.jump_host_line() or None,
        "hosts": [{"workspace": id, "name": name} for id, name in ssh.host_names(request.auth).items()],
    }


@router.get("/me/ssh-keys", response=list[SshKeyOut])
@paginate(Pages)
def list_ssh_keys(request: Request) -> QuerySet[SshKey]:
    return request.auth.ssh_keys.all()


@router.post("/me/ssh-keys", response={201: SshKeyOut})
def add_ssh_key(request: Request, body: NewSshKey) -> Status[SshKey]:
    """Add a public key for the jump host. A private key is refused."""
    return Status(201, ssh_keys.add(request.auth, **body.given()))


@router.delete("/me/ssh-keys/{id}", response={204: None})
def remove_ssh_key(request: Request, id: str) -> Status[None]:
    """Remove a key. Connections that were opened with it close within seconds."""
    ssh_keys.remove(find(request.auth.ssh_keys.all(), id, "key"), actor=request.auth)
    return Status(204, None)


@router.get("/me/git-key", response=GitKeyOut)
def get_git_key(request: Request) -> GitKey:
    return _existing(request, None)


@router.put("/me/git-key", response=GitKeyOut)
def store_git_key(request: Request, body: GitKeyChange | None = None) -> GitKey:
    """Make your key for Git over SSH unless it exists. It goes where your own secrets do."""
    return git_keys.store(None, actor=request.auth, **(body.given() if body else {}))


@router.delete("/me/git-key", response={204: None})
def delete_git_key(request: Request) -> Status[None]:
    git_keys.delete(None, actor=request.auth)
    return Status(204, None)


@router.get("/projects/{id}/deploy-key", response=GitKeyOut)
def get_deploy_key(request: Request, id: str) -> GitKey:
    return _existing(request, find_project(request, id))


@router.put("/projects/{id}/deploy-key", response=GitKeyOut)
def store_deploy_key(request: Request, id: str, body: GitKeyChange | None = None) -> GitKey:
    """Make a project's key for Git over SSH unless it exists. All its sessions get it, but participants'."""
    return git_keys.store(find_project(request, id), actor=request.auth, **(body.given() if body else {}))


@router.delete("/projects/{id}/deploy-key", response={204: None})
def delete_deploy_key(request: Request, id: str) -> Status[None]:
    git_keys.delete(find_project(request, id), actor=request.auth)
    return Status(204, None)


def _existing(request: Request, project: Project | None) -> GitKey:
    if key := git_keys.find(request.auth, project):
        return key
    raise NotFound("key")
