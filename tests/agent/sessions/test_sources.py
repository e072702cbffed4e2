"""Filling a workspace from a repository, a local folder or a template."""

import os
import socket
from uuid import uuid4

import pytest

from tests.agent.control_plane import eventually
from tests.agent.harness import PLAIN, running_host
from tests.agent.services import commit, git
from workspaces.archives import tree_digest
from workspaces.paths import bundled
from workspaces.protocol import CheckOrder, EndReason, FilesWorkload, Source

NOT_UTF_8 = os.fsdecode(b"caf\xe9")


@pytest.fixture
def commits(services):
    """A repository whose file `which` says what is checked out."""
    folder = services.root / "project"
    commits = {"old": commit(folder, {"which": "old", "sub/inner.txt": "old"})}
    git(folder, "tag", "-a", "v1", "-m", "One")
    git(folder, "checkout", "-b", "feature/add-reqs")
    commits["feature"] = commit(folder, {"which": "feature"})
    git(folder, "checkout", "trunk")
    commits["trunk"] = commit(folder, {"which": "trunk", "sub/inner.txt": "new"})
    return commits


def fill(host, **source):
    """As far as the end of the fill: Jupyter is not waited for."""
    session = host.order(source=Source(**source))
    report = session.until(lambda report: report.filled or report.end_reason)
    assert report.filled, report.message
    session.stop()
    return session


def refusal(host, **source):
    session = host.order(source=Source(**source))
    report = session.gone()
    assert report.end_reason is EndReason.SETUP_FAILED and not report.filled and not report.place_again
    assert not list(session.files.iterdir()) and not host.sandboxes()
    return report.message


@pytest.mark.parametrize("kind", ["git", "folder"])
def test_a_ref_may_be_absent_a_branch_a_tag_or_a_commit(host, services, commits, kind):
    location = f"{services.url}/project" if kind == "git" else str(services.root / "project")
    before = tree_digest(services.root)
    refs = {"": "trunk", "feature/add-reqs": "feature", "v1": "old", commits["feature"][:9]: "feature"}
    for ref, which in refs.items():
        session = fill(host, kind=kind, location=location, ref=ref)
        assert (session.files / "which").read_text() == which
        assert session.report.commit == commits[which]
        assert sorted(os.listdir(session.files)) == [".git", "sub", "which"]
        assert f"url = {location}\n" in (session.files / ".git/config").read_text()
        if not ref:
            assert (session.files / ".git/HEAD").read_text() == "ref: refs/heads/trunk\n"
    for ref in ("master", "0123456789abcdef", "--upload-pack=true"):
        message = refusal(host, kind=kind, location=location, ref=ref)
        assert f"called {ref}." in message and "default branch is trunk" in message
    assert tree_digest(services.root) == before


def test_a_repository_that_cannot_be_had_says_why(host, services, commits):
    for path in ("private/project", "absent"):
        assert "is private or does not exist" in refusal(host, kind="git", location=f"{services.url}/{path}")
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"http://me:hunter2@127.0.0.1:{unanswered.getsockname()[1]}/project"
        message = refusal(host, kind="git", location=address)
    assert "connect" in message and "hunter2" not in message + str(host.plane.logs)
    assert "not allowed" in refusal(host, kind="git", location=f"file://{services.root}/project")


def test_an_empty_repository_gives_an_empty_folder(host, services):
    git(services.root, "init", "--bare", "empty")
    for source in (
        {"kind": "git", "location": f"{services.url}/empty"},
        {"kind": "folder", "location": str(services.root / "empty")},
        {"kind": "empty"},
    ):
        session = fill(host, **source)
        assert set(os.listdir(session.files)) <= {".git"} and session.report.commit == ""


def test_a_remote_whose_default_branch_is_missing_still_gives_files(host, services, commits):
    git(services.root / "project", "branch", "main")
    git(services.root / "project", "symbolic-ref", "HEAD", "refs/heads/master")
    session = fill(host, kind="git", location=f"{services.url}/project")
    assert (session.files / "which").read_text() == "trunk"
    assert "main was checked out" in session.report.warnings[0]


def test_a_killed_clone_is_tried_again_and_a_finished_one_never(host, services, commits):
    source = Source(kind="git", location=f"{services.url}/project")
    services.flowing.clear()
    killed = host.order(source=source)
    eventually(services.stalled.is_set, "the clone to begin")
    host.first_process(*host.sandboxes()).kill()
    assert not killed.gone().filled
    assert not [name for name in os.listdir(killed.files) if not name.startswith(".")]

    services.flowing.set()
    second = host.start(source=source, workspace_id=killed.workspace_id)
    assert sorted(os.listdir(second.files)) == [".git", "sub", "which"]
    second.jupyter.write("which", "mine")
    second.stop()

    services.requests.clear()
    third = host.start(source=source, workspace_id=killed.workspace_id)
    assert third.jupyter.read("which") == "mine" and not services.requests
    assert third.report.filled and third.report.commit == commits["trunk"]


def test_an_owner_gets_to_their_files_whatever_the_source(host, services, commits):
    broken = Source(kind="git", location=f"{services.url}/absent")
    visit = host.start(source=broken, workload=FilesWorkload(), pip_packages=["absent"])
    assert ["does not exist" in warning for warning in visit.report.warnings] == [True]
    visit.jupyter.write("which", "mine")
    visit.stop()
    (visit.files / NOT_UTF_8).touch()
    commit(services.root / "project", {NOT_UTF_8: ""})

    mended = host.start(
        source=Source(kind="git", location=f"{services.url}/project"), workspace_id=visit.workspace_id
    )
    assert (mended.jupyter.read("which"), mended.jupyter.read("sub/inner.txt")) == ("mine", "new")
    assert "already had caf?, which" in mended.report.warnings[0]


def test_subfolders_plain_folders_and_shallow_clones_are_snapshots(host, services, commits, tmp_path):
    plain = tmp_path / "plain folder 实验"
    commit(plain / "nested", {"a b.txt": b"one\r\ntwo\r\n"})
    (plain / "link").symlink_to("/etc/hostname")
    (services.root / "project/sub/inner.txt").write_text("not committed")
    git(tmp_path, "clone", "--depth=1", f"file://{services.root}/project", "shallow")
    before = tree_digest(tmp_path)

    files = fill(host, kind="folder", location=str(plain)).files
    assert (files / "nested/a b.txt").read_bytes() == b"one\r\ntwo\r\n"
    assert os.readlink(files / "link") == "/etc/hostname"
    subfolder = str(services.root / "project/sub")
    assert (fill(host, kind="folder", location=subfolder).files / "inner.txt").read_text() == "not committed"
    assert (fill(host, kind="folder", location=subfolder, ref="v1").files / "inner.txt").read_text() == "old"
    assert (
        fill(host, kind="folder", location=str(tmp_path / "shallow")).files / "which"
    ).read_text() == "trunk"

    assert "Leave the ref blank" in refusal(host, kind="folder", location=str(plain), ref="v1")
    assert "default branch is trunk" in refusal(host, kind="folder", location=subfolder, ref="master")
    assert "is not a folder" in refusal(host, kind="folder", location=str(tmp_path / "absent"))
    assert tree_digest(tmp_path) == before


def test_local_folders_are_refused_unless_the_operator_allows_them(tmp_path):
    with running_host(PLAIN, PODBAY_HOST_LOCAL_REPOSITORIES="") as host:
        assert "does not take local folders" in refusal(host, kind="folder", location=str(tmp_path))


def test_a_template_is_copied_without_its_manifest(host):
    template = min(bundled("notebooks").glob("*/template.toml")).parent
    session = fill(host, kind="template", location=template.name)
    assert set(os.listdir(session.files)) == set(os.listdir(template)) - {"template.toml", "__pycache__"}
    for slug in ("absent", "../images", ""):
        assert "no template" in refusal(host, kind="template", location=slug)


def test_an_unknown_image_names_the_known_ones(host):
    report = host.order(image="../toolkit").gone()
    assert report.end_reason is EndReason.SETUP_FAILED and "poplar, pytorch" in report.message


def test_queued_sources_are_checked_without_a_workspace(host, services, commits):
    expected = {
        Source(kind="git", location=f"{services.url}/project", ref="v1"): "",
        Source(kind="git", location=f"{services.url}/project", ref="master"): "default branch is trunk",
        Source(kind="git", location=f"{services.url}/private"): "private or does not exist",
        Source(
            kind="folder", location=str(services.root / "project"), ref="master"
        ): "default branch is trunk",
        Source(kind="template", location="absent"): "no template",
        Source(): "",
    }
    workspaces = set(os.listdir(host.storage))
    orders = [CheckOrder(session_id=uuid4(), source=source) for source in expected]
    host.plane.checks |= {order.session_id: order for order in orders}
    eventually(lambda: len(host.plane.report.checks) == len(orders), "the checks")
    for report in host.plane.report.checks:
        words = expected[host.plane.checks[report.session_id].source]
        assert words in report.problem and bool(words) == bool(report.problem)
    assert set(os.listdir(host.storage)) == workspaces
    host.plane.checks.clear()
    eventually(lambda: not host.plane.report.checks and not os.listdir(host.folder / "sandboxes"), "tidying")
