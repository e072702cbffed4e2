"""Reservations, maintenance and what is free, as the API gives and takes them."""

from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from pydantic import AwareDatetime, Field, StrictInt

from podbay.api.schemas.base import Answer, Body


class ReservationOut(Answer):
    id: UUID
    project: UUID
    project_name: str
    requested_by: str
    ipus: int
    starts_at: datetime
    ends_at: datetime
    state: str = Field(description="requested, granted, declined, or released if nobody claimed any of it.")
    ipus_kept: int = Field(description="Fewer than `ipus` once unclaimed ones have gone back.")
    claim_by: datetime | None = Field(description="When IPUs that its project does not hold go back.")


class MaintenanceOut(Answer):
    id: UUID
    hosts: list[str]
    starts_at: datetime
    ends_at: datetime
    reason: str


class OfferOut(Answer):
    machine_type: str
    most_seconds: int = Field(description="The longest time limit that the type and your quotas allow.")
    wait_seconds: int | None = Field(description="At most, for a session that long. Null if it is not known.")
    cut_to_seconds: int | None = Field(description="Set if a reservation or maintenance would shorten it.")
    problem: str = Field(description="Why it would be refused, if it would.")


class Availability(Answer):
    ipus_total: int
    ipus_free: int = Field(description="Without those that are reserved for others, or closed.")
    machine_types: Sequence[OfferOut]


class Period(Body):
    starts_at: AwareDatetime
    ends_at: AwareDatetime


class NewReservation(Period):
    project: str = Field(description="Its id or name.")
    ipus: StrictInt


class NewMaintenance(Period):
    hosts: list[str] | None = Field(None, description="Their names; by default all.")
    reason: str | None = Field(None, description="One line, which everybody sees.")
