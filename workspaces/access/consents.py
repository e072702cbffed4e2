"""Which volumes a person's own secrets enter. A volume's packages and scripts may be somebody else's code."""

from collections.abc import Iterable
from uuid import UUID

from workspaces.access.users import User
from workspaces.models import Consent, Volume


def is_given(volume: Volume, user_id: int) -> bool:
    """Say whether they enter this one: as the person has chosen, or else if it is theirs."""
    chosen = Consent.objects.filter(volume=volume.pk, user=user_id).values_list("given", flat=True).first()
    return volume.owner_id == user_id if chosen is None else chosen


def withhold(volume_ids: Iterable[UUID], user: User) -> None:
    """Keep them out of volumes that become this person's with another's code, unless they have agreed."""
    refusals = [Consent(volume_id=id, user=user, given=False) for id in volume_ids]
    Consent.objects.bulk_create(refusals, ignore_conflicts=True)
