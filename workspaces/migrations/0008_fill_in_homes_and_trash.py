"""Say whose each existing home folder is, and which deleted workspaces still have files."""

from collections import defaultdict
from typing import Any

from django.db import migrations
from django.db.models import F, Q
from django.utils import timezone


def give_homes_to_owners(apps: Any, schema_editor: Any) -> None:
    """Note who gets each home, and whether others used it. A host moves it at the workspace's next start.

    Entering somebody's session left no lasting record, so all who were ever allowed to count as users.
    """
    workspaces = apps.get_model("workspaces", "Workspace").objects
    events = apps.get_model("workspaces", "Event").objects.order_by("id")
    workspaces.update(common_home_owner=F("owner"))

    editors = _editors_ever(apps)
    shared = {
        str(each.id)
        for each in workspaces.select_related("owner")
        if editors[each.project_id] - {each.owner.username}
    }
    for fork in events.filter(kind="workspace.forked").select_related("workspace"):
        # Only its owner's fork took the home along.
        if fork.data["source"] in shared and workspaces.filter(pk=fork.data["source"], owner=fork.actor_id):
            shared.add(str(fork.workspace_id))
    for id in shared:
        workspaces.filter(pk=id).update(common_home_shared=True)


def _editors_ever(apps: Any) -> dict[Any, set[str]]:
    """Usernames by project. The audit log has only a project's name, so namesakes' editors count too."""
    by_name = defaultdict(set)
    for event in apps.get_model("workspaces", "Event").objects.filter(kind__startswith="project.").order_by("id"):
        if event.kind == "project.member_set" and event.data["role"] != "viewer":
            by_name[event.data["project"]].add(event.data["user"])
        elif event.kind == "project.renamed":
            by_name[event.data["project"]] |= by_name[event.data["was"]]

    editors = defaultdict(set)
    for project in apps.get_model("workspaces", "Project").objects.filter(personal_for=None):
        members = project.memberships.exclude(role="viewer").values_list("user__username", flat=True)
        starters = project.workspaces.exclude(sessions=None).values_list("sessions__user__username", flat=True)
        editors[project.id] = {*members, *starters, *by_name[project.name]}
    return editors


def find_what_is_in_the_trash(apps: Any, schema_editor: Any) -> None:
    """A purge used to be booked at deletion. Now it is ordered when the workspace leaves the trash."""
    workspaces = apps.get_model("workspaces", "Workspace").objects
    purges = apps.get_model("workspaces", "Chore").objects.filter(kind="purge", move=None)
    now = timezone.now()
    purges.filter(host=None, not_before__gt=now).delete()
    is_gone = Q(pk__in=purges.values("workspace")) | Q(events__kind="workspace.purged")
    workspaces.filter(is_gone, deleted_at__isnull=False).update(purged_at=now)
    for name in ("LogChunk", "Sample"):
        apps.get_model("workspaces", name).objects.filter(session__workspace__purged_at=now).delete()


def keep_project_sizes(apps: Any, schema_editor: Any) -> None:
    for project in apps.get_model("workspaces", "Project").objects.exclude(storage_pool=""):
        project.readings = {project.storage_pool: {"at": 0, "disk_bytes": project.disk_bytes, "has_files": True}}
        project.save(update_fields=["readings"])


def widen_waiting_chores(apps: Any, schema_editor: Any) -> None:
    """Checkpoints and data sets were part of "home"."""
    chores = apps.get_model("workspaces", "Chore").objects.filter(kind__in=["copy", "trim"])
    chores.update(folders=["notebooks", "checkpoints", "datasets", "home", "state"])


class Migration(migrations.Migration):
    dependencies = [("workspaces", "0007_personal_homes_and_counted_trash")]

    operations = [
        migrations.RunPython(give_homes_to_owners),
        migrations.RunPython(find_what_is_in_the_trash),
        migrations.RunPython(keep_project_sizes),
        migrations.RunPython(widen_waiting_chores),
    ]
