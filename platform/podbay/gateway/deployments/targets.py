"""Who may call which deployment, and where its server is now, as the database has it."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from uuid import UUID

from django.db.models import Q
from django.utils import timezone

from podbay.accounts import gateway_tickets
from podbay.web import problems
from workspaces.access.tokens import digest
from workspaces.errors import NotFound, Refusal
from workspaces.models import Deployment, Endpoint, State

RETRY_SECONDS = 5
LONGEST_RETRY_SECONDS = 60  # a turn often comes well before its latest start


class NoKey(Refusal):
    status = 401

    def __init__(self) -> None:
        super().__init__(
            "unauthenticated",
            "The request does not have this deployment's key.",
            "Send `Authorization: Bearer KEY`. The deployment's page can make a new key.",
        )


class NotServing(problems.Unavailable):
    """No server can take the request now. With `retry_seconds`, one is expected to."""

    def __init__(self, code: str, detail: str, remedy: str, retry_seconds: int | None) -> None:
        super().__init__(code, detail, remedy)
        self.retry_seconds = retry_seconds


@dataclass(frozen=True)
class Caller:
    deployment_id: UUID | None  # over gRPC, the key alone selects it
    key: str = field(default="", repr=False)
    cookies: tuple[str, ...] = ()


@dataclass(frozen=True)
class Target:
    """A deployment that a caller may reach."""

    deployment_id: UUID
    version_id: int
    server: str
    endpoint: Endpoint | None
    is_asleep: bool
    # With no endpoint: why it is no use waiting for one, if that is so.
    has_failed: bool
    owner_is_suspended: bool
    must_queue: bool
    message: str
    retry_seconds: int

    def refusal(self) -> NotServing:
        """Say why a request cannot be served now."""
        if self.has_failed:
            return NotServing(
                "deployment_failed", f"The deployment has failed. {self.message}", "Tell its owner.", None
            )
        if self.owner_is_suspended:
            detail = "The account of the deployment's owner is suspended."
            return NotServing("owner_suspended", detail, "Ask an administrator to reinstate it.", None)
        detail = (
            f"The deployment is {'waiting for its turn' if self.must_queue else 'starting'}. {self.message}"
        )
        return NotServing("deployment_starting", detail, "Try again shortly.", self.retry_seconds)


def decide(callers: Collection[Caller]) -> dict[Caller, Target | Refusal]:
    """Give each caller their target, or a refusal. Without a key or a cookie, nobody learns what exists."""
    people = gateway_tickets.authenticate_all({cookie for caller in callers for cookie in caller.cookies})
    wanted = Q(key_digest__in={digest(caller.key) for caller in callers if caller.key})
    wanted |= Q(pk__in={place for _, place in people})
    found = list(
        Deployment.objects.kept()
        .filter(wanted)
        .with_details()
        .select_related("key_made_by")
        .prefetch_related("current__session__endpoints")
    )
    by_id = {each.id: each for each in found}
    # Whoever is suspended is shut out, and so is the key that they were shown.
    by_key = {each.key_digest: each for each in found if each.key_made_by and each.key_made_by.is_active}

    def target_of(caller: Caller) -> Target | Refusal:
        if not caller.cookies:
            deployment = by_key.get(digest(caller.key))
            return (
                _target(deployment)
                if deployment and caller.deployment_id in (None, deployment.id)
                else NoKey()
            )
        assert caller.deployment_id
        places = ((cookie, caller.deployment_id) for cookie in caller.cookies)
        if not (user := next((people[place] for place in places if place in people), None)):
            return problems.Unauthenticated()
        may_see = Deployment.objects.visible_to(user).filter(pk=caller.deployment_id).exists()
        return (
            _target(by_id[caller.deployment_id])
            if may_see and caller.deployment_id in by_id
            else NotFound("deployment")
        )

    return {caller: target_of(caller) for caller in callers}


def _target(deployment: Deployment) -> Target:
    version = deployment.version
    session, retry_seconds = version.session, RETRY_SECONDS
    if session and session.latest_start:
        seconds = math.ceil((session.latest_start - timezone.now()).total_seconds())
        retry_seconds = min(max(seconds, RETRY_SECONDS), LONGEST_RETRY_SECONDS)
    waits = deployment.awake and (session is None or (session.is_waiting and session.waited))
    # Having just gone to sleep, it may be waiting only for the IPUs that it is giving back.
    must_queue = waits and not version.volume.sessions.filter(state=State.STOPPING).exists()
    return Target(
        deployment_id=deployment.id,
        version_id=version.pk,
        server=version.server,
        endpoint=session.endpoint(Endpoint.SERVER) if session and version.is_serving else None,
        is_asleep=not deployment.awake,
        has_failed=version.has_failed,
        owner_is_suspended=not deployment.owner.is_active,
        must_queue=must_queue,
        message=version.progress,
        retry_seconds=retry_seconds,
    )
