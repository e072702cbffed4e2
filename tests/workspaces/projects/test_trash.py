"""Deleting a project, and deleting an account."""

from tests.support.classroom import reserve
from tests.support.jobs import ipujob, submit
from tests.support.world import fresh
from workspaces.models import Project, Reservation, Secret, StorageTask, Volume
from workspaces.projects import secrets
from workspaces.storage import trash


def fill(world, course):
    made = [world.workspace(user, project="Course") for user in (course.teacher, course.ada)]
    job = submit(ipujob(), actor=course.ada, project="Course")
    world.settle()
    return made, job


def test_a_deleted_project_stops_and_hides_everything_and_comes_back_whole(world, course):
    (_, theirs), job = fill(world, course)
    trash.delete(binned := world.workspace(course.ada, project="Course", start=False), actor=course.ada)
    reserve(world, course.project, 4)
    teacher, ada, id = world.api(course.teacher), world.api(course.ada), course.project.id
    teacher("DELETE", f"/projects/{id}")
    world.settle()
    assert fresh(theirs).session.message == "Its project was deleted." and not Reservation.objects.exists()
    assert [ada("GET", path)["count"] for path in ("/workspaces", "/jobs", "/trash", "/trash/projects")] == [
        0
    ] * 4
    ada("POST", "/workspaces", {"name": "x", "project": str(id)}, expect=422)
    ada("DELETE", "/trash")

    teacher("POST", f"/trash/projects/{id}/restore")
    assert [each["id"] for each in ada("GET", "/workspaces")["items"]] == [str(theirs.id)]
    assert [each["id"] for each in ada("GET", "/trash")["items"]] == [str(binned.id)]
    assert ada("GET", f"/jobs/{job.id}")["status"] == "Failed"
    assert not world.finish_storage_tasks()
    teacher("DELETE", f"/projects/{course.teacher.personal_project.id}", expect=409)


def test_after_its_time_in_the_trash_its_files_and_secrets_are_removed(world, course, clock):
    fill(world, course)
    secrets.store(course.project, "KEY", "value", actor=course.teacher)
    world.api(course.teacher)("DELETE", f"/projects/{course.project.id}")
    world.pass_time(clock, days=6)
    assert not StorageTask.objects.exists()
    world.pass_time(clock, days=2)
    done = world.finish_storage_tasks()
    assert sorted(order.kind for order in done) == ["purge"] * 3 + ["purge_project"]
    assert {order.project_id for order in done} == {course.project.id}
    assert not Secret.objects.exists() and not Volume.objects.stored().exists()
    assert world.api(course.teacher)("GET", "/trash/projects")["count"] == 0


def test_the_only_owner_leaves_and_their_work_is_handed_over(world, course):
    (solutions, _), _ = fill(world, course)
    private, token = world.workspace(course.teacher), world.api(course.teacher)
    secrets.store_own("MINE", "value", actor=course.teacher)
    world.settle()
    admin, path = world.api(world.admin()), f"/admin/users/{course.teacher.pk}"
    assert "Course has other members" in admin("DELETE", path, expect=409)["detail"]
    admin("DELETE", f"{path}?hand_over_to=assistant")
    world.settle()

    heir = world.api(course.assistant)
    assert {each["name"]: each["role"] for each in heir("GET", "/projects")["items"]} == dict.fromkeys(
        ("Course", "assistant", "teacher's work"), "owner"
    )
    assert {(fresh(each).owner, fresh(each).session.state) for each in (solutions, private)} == {
        (course.assistant, "stopped")
    }
    removed = {(order.kind, order.workspace_id, order.home.user) for order in world.finish_storage_tasks()}
    assert removed == {("remove_home", each.id, course.teacher.pk) for each in (solutions, private)}
    token("GET", "/me", expect=401)
    admin("GET", path, expect=404)
    assert not Secret.objects.exists()
    assert admin("POST", "/admin/users", {"username": "teacher"})["id"] != course.teacher.pk


def test_with_no_heir_their_own_work_goes_to_the_trash_from_which_it_can_be_saved(world, course):
    in_course, private = (world.workspace(course.ada, project=name) for name in ("Course", ""))
    admin = world.api(world.admin())
    admin("DELETE", f"/admin/users/{course.ada.pk}")
    assert fresh(in_course).owner == course.teacher and fresh(private).deleted_at

    project = Project.objects.get(name="ada's work")
    admin("PUT", f"/admin/projects/{course.project.id}/owner", {"username": "admin"}, expect=409)
    assert admin("PUT", f"/admin/projects/{project.id}/owner", {"username": "ben"})["has_owner"]
    world.api(course.ben)("POST", f"/trash/projects/{project.id}/restore")
    assert (fresh(private).owner, fresh(private).deleted_at) == (course.ben, None)
    admin("DELETE", f"/admin/users/{world.admin().pk}", expect=409)


def test_a_mere_member_who_leaves_gives_nobody_the_project_of_a_suspended_owner(world, course):
    (_, theirs), _ = fill(world, course)
    admin = world.api(world.admin())
    admin("POST", f"/admin/users/{course.teacher.pk}/suspend", {})
    admin("DELETE", f"/admin/users/{course.ada.pk}?hand_over_to=ben")
    admin("DELETE", f"/admin/users/{course.auditor.pk}")
    assert fresh(theirs).owner == course.teacher
    assert [each.user for each in course.project.memberships.filter(role="owner")] == [course.teacher]
