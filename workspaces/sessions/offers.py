"""What a person could start now: which machine types, for how long, and after what wait."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from uuid import uuid4

from django.utils import timezone

from workspaces import scheduling
from workspaces.access.users import User
from workspaces.catalog.choices import choose_machine_type
from workspaces.errors import Refusal
from workspaces.models import Host, IpuHold, MachineType, Project
from workspaces.policy import MIN_TIME_LIMIT_SECONDS, policy
from workspaces.quotas import allowances
from workspaces.sessions.snapshot import SHORTEST_CUT, FleetState, span_of, time_limit_within, windows_ahead


@dataclass(frozen=True)
class Offer:
    """One machine type, as it stands for one person in one project."""

    machine_type: MachineType
    most_seconds: int  # that the type and the quotas allow
    refusal: Refusal | None = None
    wait_seconds: int | None = None  # at most, for a session that long; None if that cannot be known
    cut_to_seconds: int | None = None  # if a window would shorten it


@dataclass(frozen=True)
class HostNow:
    """A host's IPUs at this moment. Each is "free", "held", "reserved" or "closed"."""

    name: str
    ipus: list[str]


def offers(user: User, project: Project, storage_pool: str = "") -> list[Offer]:
    """List every machine type, with what the quotas leave of it and how long its wait is."""
    fleet, pool = FleetState(now := timezone.now()), storage_pool or project.storage_pool
    allowed = [
        allowed_of(each, user, project, storage_pool) for each in MachineType.objects.filter(enabled=True)
    ]
    requests = [
        scheduling.Request(
            session_id=uuid4(),
            user=user.pk,
            needs=replace(offer.machine_type.needs(pool), project=fleet.reserving(project.id)),
            span=span_of(timedelta(seconds=offer.most_seconds)),
            created_at=now,
            shortest=span_of(SHORTEST_CUT),
        )
        for offer in allowed
    ]
    starts = scheduling.foresee(fleet.snapshot(), requests, now)
    return [_with_wait(offer, start, now) for offer, start in zip(allowed, starts, strict=True)]


def best(among: list[Offer], wanted: str = "") -> Offer | None:
    """Choose the wanted machine type if it can be had, or else the largest smaller one, or else any."""
    wanted = (wanted or policy.default_machine_type).lower()
    asked = next((each for each in among if each.machine_type.name.lower() == wanted), None)
    possible = [each for each in among if not each.refusal]
    if asked in possible:
        return asked
    smaller = [each for each in possible if asked and each.machine_type.ipus <= asked.machine_type.ipus]
    return smaller[-1] if smaller else next(iter(possible), asked)


def ipus_now(user: User) -> list[HostNow]:
    """Say of every IPU whether this person could have it. Those reserved for their projects count as free."""
    now, held = timezone.now(), set(IpuHold.objects.values_list("host", "ipu"))
    theirs = set(Project.objects.visible_to(user).values_list("pk", flat=True))
    barriers = [each for each in windows_ahead(now) if each.start <= now and each.project not in theirs]

    def describe(host: Host) -> HostNow:
        here = [window for window in barriers if window.host == host.name]
        is_closed = host.state_at(now) != "ready" or any(window.closes_host for window in here)

        def status(ipu: int) -> str:
            if (host.id, ipu) in held:
                return "held"
            if is_closed or ipu in host.faulty_ipus:
                return "closed"
            return "reserved" if any(window.mask >> ipu & 1 for window in here) else "free"

        return HostNow(host.name, [status(ipu) for ipu in range(host.ipus)])

    return [describe(host) for host in Host.objects.joined()]


def allowed_of(machine_type: MachineType, user: User, project: Project, pool: str = "") -> Offer:
    """Say what the quotas and the fleet allow of a machine type, and nothing of its wait."""
    now = timezone.now()
    left = allowances.seconds_left(user, project, machine_type.ipus, now)
    seconds = machine_type.time_limit_seconds
    if left is not None and left < seconds:  # in whole minutes, as running sessions go on using it up
        seconds = max(MIN_TIME_LIMIT_SECONDS, int(left) // 60 * 60)
    try:
        choose_machine_type(machine_type.name, pool)
        allowances.check_ipus(user, project, ipus=machine_type.ipus, seconds=seconds, now=now)
    except Refusal as refusal:
        return Offer(machine_type, seconds, refusal)
    return Offer(machine_type, seconds)


def _with_wait(offer: Offer, start: scheduling.Start | None, now: datetime) -> Offer:
    if offer.refusal or not start:
        return offer
    return replace(
        offer,
        wait_seconds=int((start.slot.start - now).total_seconds()),
        cut_to_seconds=time_limit_within(start.cut.span) if start.cut else None,
    )
