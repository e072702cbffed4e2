"""Check a machine type, image and time limit against the catalogue and the fleet."""

from django.utils import timezone

from workspaces.access.users import User
from workspaces.errors import Forbidden, Invalid
from workspaces.fleet.models import HostQuerySet
from workspaces.models import Host, Image, MachineType
from workspaces.policy import MIN_TIME_LIMIT_SECONDS, policy
from workspaces.recipes.images import is_allowed, read_image
from workspaces.wording import counted, duration, size


def choose_image(text: str) -> tuple[Image, str]:
    """Find the image that a person named. Also give Graphcore's name for it, if that is what they used."""
    listed = {image.name: image for image in Image.objects.listed()}
    offered = {name: image for name, image in listed.items() if image.enabled}
    named = read_image(text, list(listed))
    if named.is_custom and is_allowed(named.name, policy.allowed_images):
        return Image.objects.get_or_create({"custom": True}, name=named.name)[0], ""
    if named.name not in offered:
        patterns = ", ".join(policy.allowed_images.replace(",", " ").split())
        others = (
            f"Registries' images must match: {patterns}." if patterns else "The operator allows no others."
        )
        raise Invalid(
            "unknown_image", "That image is not offered here.", f"{_one_of(offered)} {others}", field="image"
        )
    return offered[named.name], named.alias


def choose_machine_type(name: str, storage_pool: str = "") -> MachineType:
    """Find an offered machine type by name, and refuse one that no host of the pool could hold."""
    offered = {each.name: each for each in MachineType.objects.filter(enabled=True)}
    chosen = next((each for each in offered.values() if each.name.lower() == name.lower()), None)
    if chosen is None:
        raise Invalid(
            "unknown_machine_type",
            "That machine type is not offered here.",
            _one_of(offered),
            field="machine_type",
        )
    _check_some_host_could_hold(chosen, storage_pool)
    return chosen


def choose_time_limit(seconds: int, machine_type: MachineType) -> int:
    """Refuse a time limit that the machine type does not allow."""
    if not MIN_TIME_LIMIT_SECONDS <= seconds <= machine_type.time_limit_seconds:
        raise Invalid(
            "invalid_time_limit",
            f"That time limit is outside what {machine_type} allows.",
            f"Choose from {duration(MIN_TIME_LIMIT_SECONDS)} to {duration(machine_type.time_limit_seconds)}.",
            field="time_limit_seconds",
        )
    return seconds


def check_some_host_admits(user: User, storage_pool: str = "") -> None:
    """Refuse somebody who is no administrator if every host that could serve them would not isolate them."""
    if user.is_superuser or policy.unisolated_sessions == "everyone":
        return
    if set(_hosts_of(storage_pool).order_by().values_list("isolation", flat=True).distinct()) == {"none"}:
        raise Forbidden(
            "no_isolation",
            "Sessions here are plain processes that can read everybody's files, "
            "so only administrators start them.",
            "Ask the operator to install Docker, or to set PODBAY_UNISOLATED_SESSIONS=everyone.",
        )


def _check_some_host_could_hold(machine_type: MachineType, storage_pool: str) -> None:
    """Refuse what could never start. A busy or offline host counts, and with no host yet, one may join."""
    large_enough = _hosts_of(storage_pool).filter(
        ipus__gte=machine_type.ipus,
        cores__gte=machine_type.cores,
        memory_bytes__gte=machine_type.memory_bytes,
    )
    if large_enough.exists():
        return
    now = timezone.now()
    hosts = [host.capacity(now) for host in Host.objects.joined()]
    if hosts and not any(host.could_hold(machine_type.needs()) for host in hosts):
        raise Invalid(
            "impossible_machine_type",
            f"No host can offer {machine_type}: it needs {counted(machine_type.ipus, 'IPU')}, "
            f"{counted(machine_type.cores, 'core')} and {size(machine_type.memory_bytes)}, and the largest "
            f"host has {counted(max(host.ipus for host in hosts), 'IPU')}.",
            "Choose a smaller machine type.",
            field="machine_type",
        )
    holders = [host for host in hosts if host.storage_pool == storage_pool]
    if holders and not any(host.could_hold(machine_type.needs()) for host in holders):
        raise Invalid(
            "impossible_machine_type",
            f"No host that holds this workspace's files can offer {machine_type}.",
            "Choose a smaller machine type, or ask an administrator to move the workspace.",
            field="machine_type",
        )


def _hosts_of(storage_pool: str) -> HostQuerySet:
    """Select the hosts of a pool, or all of them for a volume that has none yet."""
    return Host.objects.joined().filter(storage_pool=storage_pool) if storage_pool else Host.objects.joined()


def _one_of(names: dict[str, Image] | dict[str, MachineType]) -> str:
    return f"Choose one of: {', '.join(names)}." if names else "Ask an administrator to enable one."
