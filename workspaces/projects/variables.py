"""A project's plain variables. Every member reads them, and no log masks them."""

from collections.abc import Collection

from workspaces.access import permissions
from workspaces.access.users import User
from workspaces.changes.audit import record
from workspaces.changes.locks import locked
from workspaces.errors import Conflict, Invalid
from workspaces.models import Project, Session, Variable
from workspaces.recipes.variables import read_variable_name, read_variable_value

MAX_VARIABLES = 100


def store(project: Project, name: str, value: str, *, actor: User) -> Variable:
    """Add or replace a variable, which sessions get from their next start."""
    with locked(projects=[project.id]):
        permissions.require(actor, project.id)
        name, value = read_variable_name(name), read_variable_value(value)
        if project.secrets.filter(name=name).exists():
            raise Conflict("name_taken", f"{name} is a secret.", "Delete the secret first.", field="name")
        if project.variables.exclude(name=name).count() >= MAX_VARIABLES:
            detail = f"The project has {MAX_VARIABLES} variables."
            raise Invalid("too_many_variables", detail, "Delete one first.")
        record("variable.stored", actor=actor, project=project.name, name=name)
        return Variable.objects.update_or_create({"value": value}, project=project, name=name)[0]


def delete(variable: Variable, *, actor: User) -> None:
    """Delete a variable. Sessions that are running still have it."""
    with locked(projects=[variable.project_id]):
        permissions.require(actor, variable.project_id)
        Variable.objects.filter(pk=variable.pk).delete()
        record("variable.deleted", actor=actor, project=variable.project.name, name=variable.name)


def for_session(session: Session, *, but_not: Collection[str]) -> dict[str, str]:
    """Give a session's variables, but for those whose names its starter's own secrets have."""
    found = Variable.objects.filter(project=session.volume.project_id).exclude(name__in=list(but_not))
    return dict(found.values_list("name", "value"))
