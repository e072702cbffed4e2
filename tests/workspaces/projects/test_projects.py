"""Projects, secrets, forks and images, with hosts that start nothing."""

import pytest
from django.core import serializers

from tests.support.jobs import CLUSTER_STYLE, ipujob, submit
from tests.support.world import GIB, fresh
from workspaces.errors import Conflict, Forbidden, Invalid, OverQuota
from workspaces.jobs import actions as jobs
from workspaces.models import Event, Role, Secret, Workspace
from workspaces.policy import policy
from workspaces.projects import actions as projects
from workspaces.projects import members, secrets, workspaces
from workspaces.protocol import ProjectReading, Usage
from workspaces.quotas import allowances
from workspaces.quotas.actions import set_quota
from workspaces.recipes.repository import Reach
from workspaces.sessions import actions as sessions
from workspaces.storage import copies, downloads, trash


@pytest.fixture
def host(world):
    return world.host()


@pytest.fixture
def team(world, host):
    project = projects.create("Team", actor=world.user())
    for role in (Role.EDITOR, Role.VIEWER):
        members.set_member(project, world.user(role.value).username, role, actor=world.user())
    return project


def spec_of(host, workspace):
    return next(
        each.spec for each in host.sync().sessions if each.spec and each.spec.workspace_id == workspace.id
    )


def reading(gib, at=1):
    return ProjectReading(at=at, disk_bytes=gib * GIB, has_files=True)


def test_a_secret_is_stored_sealed_and_reaches_only_its_projects_sessions(world, host, team, settings):
    secrets.store(team, "HF_TOKEN", " hunter2-hunter2\r\n", actor=world.user("editor"))
    shared, own = world.workspace(project="Team"), world.workspace()
    assert (spec_of(host, shared).secrets, spec_of(host, own).secrets) == (
        {"HF_TOKEN": "hunter2-hunter2"},
        {},
    )
    assert "hunter2" not in serializers.serialize("json", [*Secret.objects.all(), *Event.objects.all()])
    assert "hunter2" not in repr(host.orders)
    for name, value in [("1A", "x"), ("PATH", "x"), ("PODBAY_CONTROL", "x"), ("A", " "), ("A", "x" * 20_000)]:
        with pytest.raises(Invalid):
            secrets.store(team, name, value, actor=world.user())

    settings.SECRET_KEY = "another"
    assert spec_of(host, shared).secrets == {} and not Secret.objects.get().is_readable


def test_a_pasted_token_becomes_a_secret_and_replaces_no_other_repositorys(world, host):
    for token, name in [("old-token", "a"), ("new-token", "a"), ("other-token", "b")]:
        workspace = world.workspace(repository=f"https://me:{token}@git.example.org/o/{name}")
    assert workspace.repository == "https://git.example.org/o/b"
    spec = spec_of(host, workspace)
    assert {each.url[-1]: each.token for each in spec.git_credentials} == {
        "a": "new-token",
        "b": "other-token",
    }
    assert sorted(spec.secrets) == ["GIT_TOKEN_GIT_EXAMPLE_ORG", "GIT_TOKEN_GIT_EXAMPLE_ORG_2"]
    with pytest.raises(Invalid):
        world.workspace(repository="https://me:lost@git.example.org/o/c", machine_type="none")
    assert Secret.objects.count() == 2

    waiting = world.workspace(repository="https://git.example.org/o/a", machine_type="IPUx16")
    [check] = host.sync().checks
    assert check.session_id == waiting.sessions.get().id and len(check.git_credentials) == 2


def test_a_pasted_token_reaches_only_its_persons_sessions_in_their_own_workspaces(world, host, team):
    owner, editor, address = world.user(), world.user("editor"), "git.example.org/o/a"

    def tokens_of(workspace, starter):
        sessions.start(workspace, actor=starter)
        spec = spec_of(host, workspace)
        sessions.stop_all(workspace.sessions.all(), "user", "", actor=starter)
        world.settle()
        tokens = [each.token for each in spec.git_credentials]
        assert sorted(tokens) == sorted(spec.secrets.values())
        return tokens

    secrets.store(team, "A_TEAM_TOKEN", "team-token", actor=owner, git_url=f"https://{address}")
    ours, theirs = (
        world.workspace(user, project="Team", repository=f"https://me:{token}@{address}", start=False)
        for user, token in [(owner, "owners-token"), (editor, "editors-token")]
    )
    assert tokens_of(ours, owner) == ["owners-token", "team-token"]
    assert tokens_of(theirs, editor) == ["editors-token", "team-token"]
    secrets.store(team, "GIT_TOKEN_GIT_EXAMPLE_ORG_2", "renewed", actor=editor, git_url=f"https://{address}")
    assert tokens_of(theirs, editor) == ["renewed", "team-token"]
    assert tokens_of(ours, editor) == tokens_of(theirs, owner) == ["team-token"]

    members.remove_member(team.memberships.get(user=editor), actor=owner)
    assert tokens_of(fresh(theirs), owner) == ["team-token"]  # it is theirs now, but its code is another's
    workspaces.set_consent(fresh(theirs), True, actor=owner)
    assert tokens_of(fresh(theirs), owner) == ["owners-token", "team-token"]
    assert team.secrets.count() == 2


def test_a_member_who_goes_takes_no_work_along_and_keeps_nothing_running(world, team):
    owner, editor = world.user(), world.user("editor")
    theirs, ours = world.workspace(editor, project="Team"), world.workspace(project=str(team.id))
    job = submit(ipujob(restartPolicy={"type": "Always"}), actor=editor, project="Team")
    world.settle()
    with pytest.raises(Forbidden):
        trash.delete(ours, actor=editor)
    with pytest.raises(Forbidden):
        members.set_member(team, "editor", Role.OWNER, actor=editor)
    with pytest.raises(Conflict, match="needs an owner"):
        members.remove_member(team.memberships.get(user=owner), actor=owner)
    with pytest.raises(Conflict, match="personal"):
        members.set_member(owner.personal_project, "editor", Role.EDITOR, actor=owner)

    members.remove_member(team.memberships.get(user=editor), actor=owner)
    world.settle()
    assert (fresh(theirs).session.state, fresh(theirs).owner, fresh(job).status) == (
        "stopped",
        owner,
        "Failed",
    )
    assert fresh(ours).session.state == "running" and not Workspace.objects.visible_to(editor).exists()


def test_nobody_is_handed_more_than_their_quota_holds(world, team):
    owner, editor = world.user(), world.user("editor")
    theirs = world.workspace(editor, project="Team", start=False)
    Workspace.objects.update(disk_bytes=2 * GIB)
    for quota in (allowances.Limits(workspaces=0), allowances.Limits(disk_bytes=GIB)):
        set_quota(owner, quota, actor=None)
        with pytest.raises(OverQuota, match="researcher's quota has no room"):
            members.remove_member(team.memberships.get(user=editor), actor=editor)
    members.remove_member(team.memberships.get(user=editor), actor=owner)  # their own choice
    assert fresh(theirs).owner == owner

    team.disk_bytes = 2 * GIB
    set_quota(editor, allowances.Limits(disk_bytes=GIB), actor=None)
    with pytest.raises(OverQuota, match="editor's quota has no room for 2 GiB"):
        members.set_member(team, "editor", Role.OWNER, actor=owner)


@pytest.mark.parametrize("who", ["editor", "researcher"])
def test_a_stop_is_told_by_name_whoever_started_the_session(world, team, who):
    session = world.session(project="Team")
    sessions.stop(session.workspace, actor=world.user(who))
    assert fresh(session).message == f"{who} stopped it."


def test_somebody_elses_fork_gets_neither_secrets_nor_the_home_folder(world, host, team):
    secrets.store(team, "TOKEN", "hunter2", actor=world.user())
    source = world.workspace(project="Team", pip_packages=["tqdm"], machine_type="IPUx1")
    world.settle()
    own, other = (copies.fork(source, actor=world.user(name)) for name in ("researcher", "viewer"))
    assert not [order for order in host.sync().sessions if order.spec]
    homes = {order.workspace_id: order.home.user for order in world.finish_storage_tasks()}
    assert homes == {own.id: world.user().pk, other.id: world.user("viewer").pk}
    assert (spec_of(host, own).secrets, spec_of(host, other).secrets) == ({"TOKEN": "hunter2"}, {})
    assert (other.name, other.pip_packages, other.project.personal_for.username) == (
        "Test (fork)",
        ["tqdm"],
        "viewer",
    )


def test_a_fork_needs_room_and_its_original_is_not_purged_before_it_is_copied(world, host):
    source = world.workspace()
    world.settle()
    host.see(source.sessions.get().id, usage=Usage(disk_bytes=2 * GIB))
    world.settle()
    set_quota(world.user(), allowances.Limits(disk_bytes=3 * GIB), actor=None)
    with pytest.raises(OverQuota, match="a copy needs 2 GiB"):
        copies.fork(source, actor=world.user())
    set_quota(world.user(), allowances.Limits(), actor=None)
    copies.fork(source, actor=world.user(), start=False)
    trash.delete(source, actor=world.user())
    trash.purge(source, actor=world.user())
    world.settle()
    assert [order.kind for order in world.finish_storage_tasks()] == ["copy"]
    assert [order.kind for order in world.finish_storage_tasks()] == ["purge"]


def test_a_projects_storage_counts_against_quota_and_draws_new_workspaces_to_its_pool(world, host, team):
    first = world.workspace(project="Team", machine_type="IPUx1")
    world.settle()
    small = world.host("small", ipus=4)
    apart = world.workspace(project="Team", machine_type="IPUx4")
    assert fresh(apart).session.host.name == "small" and not fresh(apart).storage_note

    set_quota(team, allowances.Limits(disk_bytes=10 * GIB), actor=None)
    host.see(first.sessions.get().id, usage=Usage(disk_bytes=GIB, project=reading(3)))
    world.settle()
    sessions.stop(apart, actor=world.user())
    small.settle()
    assert fresh(world.workspace(project="Team", machine_type="IPUx4")).session.host.name == "pod16"
    assert "another storage pool" in fresh(apart).storage_note
    assert allowances.user_allowance(world.user()).disk_in_use() == 4 * GIB
    assert sorted(order.disk_quota_bytes // GIB for order in host.sync().sessions) == [9, 10]


def test_of_two_sessions_readings_of_the_storage_the_latest_counts(world, host, team):
    first, second = (world.session(project="Team", machine_type="IPUx1") for _ in range(2))
    world.settle()
    for newer, older in [(first, second), (second, first)]:
        latest = fresh(team).disk_bytes // GIB + 5
        host.see(newer.id, usage=Usage(project=reading(latest, at=latest)))
        host.see(older.id, usage=Usage(project=reading(1, at=latest - 1)))
        for _ in range(2):
            host.sync()
            assert fresh(team).disk_bytes == latest * GIB


def test_an_editor_cannot_grow_the_storage_past_an_owners_quota(world, host, team, monkeypatch):
    monkeypatch.setattr(policy, "quota_disk_gib", 10)
    session = world.session(world.user("editor"), project="Team")
    world.settle()
    host.see(session.id, usage=Usage(project=reading(11)))
    assert [order.disk_quota_bytes for order in host.sync().sessions] == [10 * GIB]


def test_a_workspace_that_is_being_set_up_is_forked_as_a_recipe_or_not_at_all(world, host):
    user, source = world.user(), world.workspace(machine_type="IPUx1")
    assert not copies.fork(source, actor=user, start=False).storage_tasks.exists()
    world.settle()
    sessions.stop(source, actor=user)
    world.settle()
    sessions.start(source, actor=user)
    with pytest.raises(Conflict, match="being set up"):
        copies.fork(source, actor=user)


def test_a_download_passes_to_a_host_that_answers_and_is_not_served_stale(world, host, clock):
    user, workspace = world.user(), world.workspace()
    world.settle()
    first = downloads.request(workspace, "notebooks", "x", actor=user)
    assert [order.id for order in host.sync().storage_tasks] == [first.id]
    host.silent, twin = True, world.host("twin", storage_pool="pod16")
    world.hosts.remove(host)
    world.pass_time(clock, minutes=1)
    assert downloads.request(workspace, "notebooks", "x", actor=user) == first
    assert (
        [order.id for order in twin.sync().storage_tasks]
        == [order.id for order in world.finish_storage_tasks()]
        == [first.id]
    )
    world.pass_time(clock, minutes=1)
    assert downloads.request(workspace, "notebooks", "x", actor=user).id != first.id


@pytest.mark.parametrize(
    ("image", "first_version"),
    [
        ("graphcore/tensorflow:1", True),
        ("docker.io/graphcore/tensorflow-jupyter:1-amd-2.4.0-ubuntu-18.04", True),
        ("graphcore/tensorflow:2-amd-3.1.0", False),
        (f"graphcore/tensorflow@sha256:1a{'0' * 62}", False),
        ("graphcore/pytorch:1", False),
    ],
)
def test_only_tensorflow_1s_image_asks_for_that_version(world, host, image, first_version):
    world.workspace(image=image)
    submit(CLUSTER_STYLE.replace("graphcore/pytorch:3.3.0", image).encode(), actor=world.user())
    variables = [order.spec.environment for order in host.sync().sessions if order.spec]
    assert variables == [{"IPUSIM_TENSORFLOW_VERSION": "1"} if first_version else {}] * 2


def test_a_file_run_from_a_tensorflow_1_workspace_gets_that_version(world, host):
    jobs.run(world.workspace(image="graphcore/tensorflow:1", start=False), "train.py", actor=world.user())
    (order,) = host.sync().sessions
    assert order.spec.environment == {"IPUSIM_TENSORFLOW_VERSION": "1"}


def test_tensorflow_1_stays_in_a_recipe_until_another_image_is_chosen(world, host):
    user, workspace = world.user(), world.workspace(image="graphcore/tensorflow:1-intel", start=False)
    shown = world.api(user)("GET", f"/workspaces/{workspace.id}")
    assert shown["image"] == "graphcore/tensorflow:1" and "tensorflow%3A1" in shown["launch_url"]
    for image in (shown["image"], "tensorflow"):
        workspaces.change(workspace, {"image": image}, actor=user, reach=Reach())
        assert fresh(workspace).recipe_image == image


def test_a_workspace_keeps_its_image_until_it_is_upgraded_or_changed(world, host, monkeypatch):
    def next_start(**seen):
        sessions.stop(workspace, actor=user)
        world.settle()
        session = sessions.start(workspace, actor=user)
        version = spec_of(host, workspace).image_version
        host.see(session.id, **seen)
        world.settle()
        return version

    user, workspace = world.user(), world.workspace(image="graphcore/pytorch:3.3.0", start=False)
    assert workspace.image_id == "pytorch" and "graphcore/pytorch:3.3.0 means" in workspace.image_note
    assert next_start(image="pytorch", image_version="one") == ""
    assert next_start(image="pytorch", image_version="one", newer_image=True) == "one"
    assert fresh(workspace).newer_image
    workspaces.upgrade_image(workspace, actor=user)
    assert next_start(image="pytorch", image_version="two") == ""

    with pytest.raises(Invalid, match="allows no others"):
        workspaces.change(workspace, {"image": "python:3"}, actor=user, reach=Reach())
    monkeypatch.setattr(policy, "allowed_images", "docker.io/library/*")
    workspaces.change(workspace, {"image": "python:3"}, actor=user, reach=Reach())
    assert (next_start(), fresh(workspace).image_note) == ("", "")
    assert len(world.api(user)("GET", "/images")["items"]) == 3
