"""Turning disk quotas into a limit for each running session, which its host enforces."""

from collections import Counter
from uuid import UUID

from django.db.models import Q, Sum

from workspaces.models import Membership, Quota, Role, Volume
from workspaces.quotas.allowances import default_user_limits

Holder = int | UUID | None  # a user's id, or a project's


def disk_shares(volume_ids: list[UUID]) -> dict[UUID, int]:
    """Find how large each volume and its project's /storage may grow together, given what others take.

    A volume that no quota limits is left out.
    """
    default = default_user_limits().disk_bytes
    volumes = list(Volume.objects.filter(pk__in=volume_ids).select_related("project"))
    projects = {volume.project_id for volume in volumes}
    project_owners = list(
        Membership.objects.filter(project__in=projects, role=Role.OWNER).values_list("project", "user")
    )
    people = {volume.owner_id for volume in volumes} | {user for _, user in project_owners}
    quotas = Quota.objects.filter(Q(user__in=people) | Q(project__in=projects), disk_bytes__isnull=False)
    limits = {quota.user_id or quota.project_id: quota.disk_bytes for quota in quotas}
    used = _bytes_used(volumes)

    shares = {}
    for volume in volumes:
        project = volume.project
        limits_and_use = [
            (limits.get(volume.owner_id, default), used[volume.owner_id]),
            (limits.get(project.id), used[project.id]),
            # An editor is not charged for /storage, and must not grow it past what an owner may have in all.
            *(
                (limits.get(user, default), project.disk_bytes)
                for id, user in project_owners
                if id == project.id
            ),
        ]
        if room := [limit - taken for limit, taken in limits_and_use if limit is not None]:
            shares[volume.id] = max(0, min(room) + volume.disk_bytes + project.bytes_in(volume.storage_pool))
    return shares


def _bytes_used(volumes: list[Volume]) -> Counter[Holder]:
    """Add up what counts against the owners and the projects of these volumes."""
    owners, projects = {each.owner_id for each in volumes}, {each.project_id for each in volumes}
    stored = Volume.objects.stored().order_by()
    owned_projects = Membership.objects.filter(user__in=owners, role=Role.OWNER).order_by()
    used: Counter[Holder] = Counter({each.project_id: each.project.disk_bytes for each in volumes})
    used.update(dict(stored.filter(owner__in=owners).values_list("owner").annotate(Sum("disk_bytes"))))
    used.update(dict(stored.filter(project__in=projects).values_list("project").annotate(Sum("disk_bytes"))))
    used.update(dict(owned_projects.values_list("user").annotate(Sum("project__disk_bytes"))))
    return used
