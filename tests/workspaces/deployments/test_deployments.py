"""The life of a deployment, on hosts that start nothing."""

from datetime import timedelta

import pytest

from podbay.accounts import management
from podbay.accounts.models import User
from podbay.gateway.deployments.targets import Caller, decide
from tests.support.deployments import deploy
from tests.support.world import fresh
from workspaces.deployments import lifecycle, traffic
from workspaces.deployments.traffic import Tally
from workspaces.errors import Refusal
from workspaces.models import Deployment, Project, Quota, Role, Session, Volume
from workspaces.policy import policy
from workspaces.projects import actions as projects
from workspaces.projects import members, secrets
from workspaces.projects import trash as project_trash
from workspaces.protocol import EndReason, Phase

LEASE = policy.deployment_lease_seconds


class Served:
    def __init__(self, world, host, clock, user=None, project="", **serving):
        self.world, self.host, self.clock, user = world, host, clock, user or world.user()
        self.api, self.workspace = world.api(user), world.workspace(user, project=project)
        world.settle()
        self.api("POST", f"/workspaces/{self.workspace.id}/stop")
        world.settle()
        made, self.key = deploy(fresh(self.workspace), **serving)
        self.id, self.path = made.id, f"/deployments/{made.id}"
        [self.copy] = world.finish_storage_tasks()
        [self.order] = host.sync().sessions

    @property
    def row(self):
        return Deployment.objects.with_details().get(pk=self.id)

    def __getitem__(self, field):
        return self.api("GET", self.path)[field]

    def target(self, key=None):
        caller = Caller(self.id, key or self.key)
        return decide([caller])[caller]

    def update(self, **changes):
        self.api("PATCH", self.path, {"workspace": str(self.workspace.id), **changes})
        self.world.finish_storage_tasks()

    def in_use_for(self, seconds):
        for _ in range(seconds // 30):
            traffic.store({}, [self.row.current_id])
            self.world.pass_time(self.clock, seconds=30)

    def fail(self, version, reason, message):
        self.host.see(version.session_id, phase=Phase.GONE, end_reason=reason, message=message)
        self.host.sync()


@pytest.fixture
def served(world, host, clock):
    served = Served(world, host, clock)
    world.settle()
    return served


def test_it_serves_a_snapshot_with_no_home_and_no_personal_secret(world, host, clock):
    secrets.store_own("MINE", "personal", actor=world.user())
    secrets.store(Project.objects.get(), "OURS", "shared", actor=world.user())
    served = Served(world, host, clock, server="tensorflow", path="/notebooks/saved/")
    spec = served.order.spec
    assert served.copy.source_id == served.workspace.id and "home" not in served.copy.folders
    assert spec.secrets == {"OURS": "shared"} and spec.workspace_id != served.workspace.id
    assert spec.workload.command.command[-3:] == ["tensorflow", "./saved", "--name=Model"]
    assert served["state"] == "starting" and not served.target().endpoint
    world.settle()
    assert (served["state"], served["message"]) == ("ready", "") and served.target().endpoint


def test_a_key_is_stored_hashed_and_opens_one_deployment_until_it_is_rotated(world, served):
    other, other_key = deploy(served.workspace)
    assert served.key not in str(list(Deployment.objects.values())) + str(served.api("GET", served.path))
    assert served.target(other_key).status == 401
    assert decide([by_key := Caller(None, other_key)])[by_key].deployment_id == other.id
    new_key = served.api("POST", f"{served.path}/key")["key"]
    assert served.target().status == 401 and served.target(new_key).endpoint
    served.api("DELETE", served.path)
    assert served.target(new_key).status == 401


def test_an_update_takes_over_when_ready_and_the_old_version_ends_its_requests(world, clock, served):
    old = served.row.version
    served.update(path="other")
    assert (served["state"], served["path"], served["next_version"]) == ("ready", "models", 2)
    world.settle()
    assert (served["path"], served["next_version"]) == (
        "other",
        None,
    ) and served.target().version_id != old.pk
    clock.advance(seconds=20)
    traffic.store({}, [old.pk])
    world.pass_time(clock, seconds=3)
    assert fresh(old.session).state == "running"
    world.pass_time(clock, seconds=3)
    assert fresh(old.session).state == "stopped"

    served.api("POST", f"{served.path}/rollback")
    world.settle()
    assert (served["version"], served["path"]) == (1, "models")
    assert served.api("POST", f"{served.path}/rollback", expect=409)["code"] == "no_such_version"


def test_a_rollback_passes_over_a_version_that_was_rolled_back_from(world, clock, served):
    def roll_back():
        served.api("POST", f"{served.path}/rollback")

    for step in (served.update, roll_back, served.update, roll_back):
        step()
        world.settle()
        world.pass_time(clock, seconds=10)
    assert served["version"] == 1


def test_the_key_of_somebody_who_is_suspended_is_refused(world, served):
    for is_active in (False, True):
        User.objects.filter(pk=world.user().pk).update(is_active=is_active)
        assert isinstance(served.target(), Refusal) != is_active


def test_callers_are_not_told_to_retry_while_the_owner_is_suspended(world, host, clock):
    project, colleague = projects.create("Shared", actor=world.user()), world.user("colleague")
    members.give_role(project, colleague, Role.OWNER, actor=world.user())
    served = Served(world, host, clock, project=str(project.id))
    world.settle()
    key = world.api(colleague)("POST", f"{served.path}/key")["key"]
    management.suspend(world.user(), actor=world.admin())
    world.settle()
    lifecycle.wake(served.id)
    world.settle()
    refusal = served.target(key).refusal()
    assert (refusal.code, refusal.retry_seconds) == ("owner_suspended", None)
    management.reinstate(world.user(), actor=world.admin())
    world.pass_time(clock, seconds=10)
    assert served.target(key).endpoint


def test_a_blank_idle_time_means_the_longest(world, served):
    for given, stored in (("5 min", 300), ("", None)):
        world.console(world.user()).post(f"{served.path}/edit/", {"name": "x", "idle_seconds": given})
        assert served.row.idle_seconds == stored


def test_an_update_that_fails_or_is_called_off_changes_nothing(world, served):
    endpoint = served.target().endpoint
    served.update(path="broken")
    served.fail(served.row.next, EndReason.SETUP_FAILED, "There is no model.")
    assert served["message"] == "Version 2 did not take over. There is no model."
    served.update(path="slow")
    served.api("POST", f"{served.path}/rollback")
    world.settle()
    assert (served["state"], served["version"], served["message"]) == ("ready", 1, "")
    assert served.target().endpoint == endpoint and Session.objects.live().count() == 1


@pytest.mark.parametrize("limit", ["host", "quota"])
def test_with_no_ipus_to_spare_an_update_takes_over_at_the_end_of_the_lease(world, host, clock, limit):
    served = Served(world, host, clock, machine_type="IPUx16" if limit == "host" else "IPUx4")
    Quota.objects.create(user=world.user(), ipus=32 if limit == "host" else 4)
    world.settle()
    served.update()
    served.in_use_for(LEASE - 30)
    assert (served["state"], served["version"]) == ("ready", 1) and "Version 2 is on its way" in served[
        "message"
    ]
    served.in_use_for(90)
    assert (served["state"], served["version"]) == ("ready", 2)


def test_only_the_last_versions_keep_their_files(world, clock, served):
    for _ in range(8):
        served.update()
        world.settle()
        world.pass_time(clock, seconds=10)
    assert [each["number"] for each in served["versions"]] == [9, 8, 7, 6, 5, 4, 3]
    assert Volume.objects.in_trash().count() == 2


def test_a_lease_is_renewed_for_ever_but_never_past_a_promised_start(world, host, clock, monkeypatch):
    monkeypatch.setattr(policy, "max_session_seconds", 3600)
    served = Served(world, host, clock, machine_type="IPUx16")
    world.settle()
    session = served.row.version.session
    served.in_use_for(3900)
    assert fresh(session).state == "running"

    waiter = world.session(world.user("waiter"), time_limit_seconds=600)
    promised = waiter.latest_start
    assert promised <= clock.now + timedelta(seconds=LEASE + 15)
    served.in_use_for(LEASE + 30)
    assert fresh(waiter).placed_at <= promised + timedelta(seconds=30)
    assert (served["state"], served["message"]) == (
        "asleep",
        "Its lease on its machine was not renewed. A request wakes it.",
    )
    lifecycle.wake(served.id)
    assert served.target().must_queue and served.target().refusal().retry_seconds == 60


def test_it_sleeps_when_idle_and_a_request_wakes_it(world, host, clock):
    served = Served(world, host, clock, idle_seconds=120)
    world.settle()
    served.in_use_for(300)
    assert served["state"] == "ready"
    world.pass_time(clock, seconds=120)
    assert served["state"] == "asleep" and fresh(host.row).ipus_free == 16 and served.target().is_asleep
    lifecycle.wake(served.id)
    assert not served.target().must_queue
    world.settle()
    assert served["state"] == "ready"


def test_one_that_cannot_load_fails_with_the_cause_until_a_person_acts(world, host, clock):
    served = Served(world, host, clock)
    served.fail(served.row.version, EndReason.SETUP_FAILED, "There is no model.")
    lifecycle.wake(served.id)
    world.pass_time(clock, minutes=1)
    assert (served["state"], served["message"]) == ("failed", "There is no model.")
    assert served.target().refusal().retry_seconds is None and fresh(host.row).ipus_free == 16
    served.update(path="mended")
    world.settle()
    assert (served["state"], served["version"]) == ("ready", 2)


def test_one_that_has_served_is_restarted_until_it_keeps_failing(world, clock, served):
    for state in ("ready", "ready", "failed"):
        served.fail(served.row.version, EndReason.EXITED, "Its sandbox was killed.")
        world.pass_time(clock, seconds=10)
        assert served["state"] == state
    served.api("POST", f"{served.path}/start")
    world.settle()
    assert served["state"] == "ready"


def test_files_that_cannot_be_copied_fail_it(world, served):
    made, _ = deploy(served.workspace)
    world.finish_storage_tasks("The copy failed: the host's disk is full.")
    found = served.api("POST", f"/deployments/{made.id}/start")
    assert (found["state"], found["message"]) == ("failed", "The copy failed: the host's disk is full.")


def test_a_leaver_loses_their_key_and_the_project_keeps_the_deployment(world, host, clock):
    project, editor = projects.create("Shared", actor=world.user()), world.user("editor")
    member = members.set_member(project, "editor", Role.EDITOR, actor=world.user())
    served = Served(world, host, clock, editor, "Shared")
    world.settle()
    members.remove_member(member, actor=world.user())
    world.pass_time(clock, seconds=3)
    served.api = world.api(world.user())
    assert served.target().status == 401 and served["owner"] == "researcher" and "no key" in served["message"]

    served.key = served.api("POST", f"{served.path}/key")["key"]
    project_trash.delete(project, actor=world.user())
    world.pass_time(clock, seconds=3)
    assert served.target().status == 401 and not Session.objects.live().exists()
    project_trash.restore(project, actor=world.user())
    world.pass_time(clock, seconds=3)
    lifecycle.wake(served.id)
    world.settle()
    assert served.target().endpoint


def test_a_participants_deployment_never_gets_the_projects_secrets(world, clock, course):
    secrets.store(Project.objects.get(name="Course"), "ANSWERS", "x", actor=course.teacher)
    served = Served(world, world.hosts[0], clock, course.ada, "Course")
    teachers = world.workspace(course.teacher, project="Course", start=False)
    world.api(course.teacher)("PATCH", served.path, {"workspace": str(teachers.id)})
    served.api(
        "PATCH", served.path, {"workspace": str(served.workspace.id), "server": "command", "command": "env"}
    )
    assert {each.volume.of_participant for each in served.row.versions.all()} == {True}


def test_several_gateways_add_to_one_minute(served):
    for tally in (Tally(3, 1, 0.3, 0.2), Tally(1, 0, 0.5, 0.5), Tally(1, 0, 0.2, 0.2)):
        traffic.store({served.id: tally}, [])
    [minute] = served.api("GET", f"{served.path}/traffic")["items"]
    assert (minute["requests"], minute["errors"], minute["slowest_seconds"]) == (5, 1, 0.5)
    assert minute["mean_seconds"] == pytest.approx(0.2)


@pytest.mark.parametrize(
    "fields, field",
    [
        ({"server": "onnx"}, "server"),
        ({"path": "../x"}, "path"),
        ({"path": "/storage/models"}, "path"),
        ({"command": "ls"}, "command"),
        ({"server": "command"}, "command"),
        ({"machine_type": "IPUx3"}, "machine_type"),
        ({"idle_seconds": 10**9}, "idle_seconds"),
        ({"name": " "}, "name"),
        ({"workspace": None}, "workspace"),
        ({"worker": 0}, "job"),
    ],
)
def test_a_bad_request_names_its_field_and_leaves_nothing(world, host, fields, field):
    body = {
        "name": "x",
        "workspace": str(world.workspace(start=False).id),
        "server": "triton",
        "path": "models",
    }
    assert world.api(world.user())("POST", "/deployments", body | fields, expect=422)["field"] == field
    assert not Deployment.objects.exists() and Volume.objects.count() == 1
