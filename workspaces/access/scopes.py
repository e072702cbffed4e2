"""What a request may reach. Authentication marks the user object if their token is for one project."""

from uuid import UUID

from django.db.models import Q

from workspaces.access.users import User


def limit_to(user: User, project_id: UUID | None) -> None:
    """Confine whatever is done through this object to one project."""
    vars(user)["_only_project"] = project_id


def only_project(user: User) -> UUID | None:
    return vars(user).get("_only_project")


def administers(user: User) -> bool:
    """Say whether this is an administrator, whom no token confines."""
    return user.is_active and user.is_superuser and not only_project(user)


def member_of(user: User, project: str = "") -> Q:
    """Match the person's projects, or rows that lead to one by a path such as `project__`."""
    condition = Q(**{f"{project}memberships__user": user, f"{project}deleted_at": None})
    return condition & Q(**{f"{project}id": only}) if (only := only_project(user)) else condition


def sees(user: User, work: str = "") -> Q:
    """Match the volumes or jobs that a person sees, or rows that lead to one by a path such as `volume__`.

    It must be given to `filter` whole, so that all of it speaks of the same membership.
    """
    sees_all = Q(**{f"{work}project__memberships__role__in": ["viewer", "editor", "owner"]})
    return member_of(user, f"{work}project__") & (sees_all | Q(**{f"{work}owner": user}))
