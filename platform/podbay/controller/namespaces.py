"""Which project a namespace stands for, and whose quota its jobs count toward."""

import logging
from dataclasses import dataclass
from uuid import UUID

from lightkube import Client
from lightkube.resources.core_v1 import Namespace
from lightkube.types import PatchType

from podbay.accounts import people
from podbay.accounts.models import User
from workspaces.errors import Conflict, Refusal
from workspaces.models import Membership, Project, Role
from workspaces.projects import actions as projects
from workspaces.protocol import kubernetes as labels

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tenant:
    """A namespace that is labelled for some release of Podbay."""

    name: str
    uid: UUID
    release: str
    project_id: str  # blank until it has been adopted
    owner_name: str


def list_tenants(client: Client) -> dict[str, Tenant]:
    found = {}
    for namespace in client.list(Namespace, labels={labels.RELEASE: None}):
        metadata = namespace.metadata
        assert metadata and metadata.name and metadata.uid and metadata.labels
        found[metadata.name] = Tenant(
            name=metadata.name,
            uid=UUID(metadata.uid),
            release=metadata.labels[labels.RELEASE],
            project_id=metadata.labels.get(labels.PROJECT, ""),
            owner_name=(metadata.annotations or {}).get(labels.OWNER, ""),
        )
    return found


def adopt(client: Client, tenant: Tenant) -> None:
    """Make a project for a namespace that has none. It takes the namespace's uid, so a repeat finds it."""
    if not Project.objects.filter(pk=tenant.uid).exists():
        owner = _named_owner(tenant) or people.oldest_admin()
        if owner is None:
            raise _no_owner(tenant, "There is no administrator to own its project.")
        projects.create(tenant.name, actor=owner, id=tenant.uid)
    labelled = {"metadata": {"labels": {labels.PROJECT: str(tenant.uid)}}}
    client.patch(Namespace, tenant.name, labelled, patch_type=PatchType.MERGE)
    logger.info("The namespace %s stands for project %s", tenant.name, tenant.uid)


def job_owner(tenant: Tenant) -> User:
    """Choose who owns the namespace's jobs: the account that it names, or its project's first owner."""
    try:
        owners = Membership.objects.filter(
            project=UUID(tenant.project_id), role=Role.OWNER, user__is_active=True
        )
        first = owners.order_by("pk").first()
    except ValueError:  # the label is no id
        first = None
    if first is None:
        raise Conflict(
            "unknown_project",
            f"The namespace {tenant.name} stands for no project that has an owner.",
            f"Ask the operator to check its label {labels.PROJECT}.",
        )
    return _named_owner(tenant) or first.user


def _named_owner(tenant: Tenant) -> User | None:
    if not tenant.owner_name:
        return None
    if user := User.objects.filter(username=tenant.owner_name, is_active=True).first():
        return user
    raise _no_owner(tenant, f"Podbay has no active account called {tenant.owner_name}.")


def _no_owner(tenant: Tenant, detail: str) -> Refusal:
    remedy = f"Ask the operator to name one in the annotation {labels.OWNER} of the namespace {tenant.name}."
    return Conflict("no_owner", detail, remedy)
