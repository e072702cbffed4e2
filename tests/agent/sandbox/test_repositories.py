"""Repositories as people have them: linked into, private, with submodules and large files."""

import os
from uuid import uuid4

import pytest

from tests.agent.control_plane import eventually
from tests.agent.harness import BUBBLEWRAP
from tests.agent.services import commit, git
from tests.agent.sessions.test_sources import fill, refusal
from workspaces.protocol import Author, CheckOrder, GitCredential, Source
from workspaces.recipes.repository import Reach, read_repository


def test_a_link_is_split_by_the_remotes_own_refs(host, services):
    folder = services.root / "project"
    first = commit(folder, {"a b/x.ipynb": "trunk", "add-reqs/nb/file": "a decoy"})
    git(folder, "tag", "feature")
    git(folder, "checkout", "-b", "feature/add-reqs")
    commit(folder, {"nb/file": "feature"})
    git(folder, "checkout", "trunk")
    location = f"{services.url}/project"
    for link, ref, path in [
        ("feature/add-reqs/nb", "feature/add-reqs", "nb"),
        ("feature/add-reqs", "feature/add-reqs", ""),
        ("trunk/a b/x.ipynb", "trunk", "a b/x.ipynb"),
        (f"{first}/a b", first, "a b"),
    ]:
        report = fill(host, kind="git", location=location, link=link).report
        assert (report.ref, report.path, report.warnings) == (ref, path, [])
    report = fill(host, kind="git", location=location, link="trunk/absent").report
    assert report.path == "" and "has no absent at trunk" in report.warnings[0]
    assert "default branch is trunk" in refusal(host, kind="git", location=location, link="master/nb")


def test_the_link_of_a_request_gives_its_head_and_that_of_a_release_its_tag(host, services):
    folder = services.root / "project"
    released = commit(folder, {"which": "released"})
    git(folder, "tag", "v2")
    git(folder, "checkout", "--detach")
    proposed = commit(folder, {"which": "proposed"})
    git(folder, "update-ref", "refs/merge-requests/7/head", proposed)
    git(folder, "checkout", "-b", "v2", "trunk")
    on_branch = commit(folder, {"which": "a branch with the tag's name"})

    def source(page):
        read = read_repository(f"{services.url}/project/-/{page}", "", Reach(loopback=True))
        return {"kind": "git", "location": read.address, "ref": read.ref, "link": read.link}

    for page, expected in [("merge_requests/7/diffs", proposed), ("releases/v2", released)]:
        report = fill(host, **source(page)).report
        assert (report.commit, report.warnings) == (expected, [])
    report = fill(host, **source("tree/v2")).report
    assert report.commit == on_branch and "both a branch and a tag" in report.warnings[0]
    assert "has no merge request 8" in refusal(host, **source("merge_requests/8"))


def test_submodules_and_large_files_arrive_or_are_named(host, services):
    attributes = {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"}
    inner = commit(services.root / "library", {**attributes, "inner.bin": services.large_file(b"inner")})
    pointers = {
        "real.bin": services.large_file(b"weights"),
        "lost.bin": services.large_file(b"x", served=False),
    }
    modules = "".join(
        f'[submodule "{name}"]\npath = {name}\nurl = ../{name}\n' for name in ("absent", "library")
    )
    commit(folder := services.root / "project", {**attributes, **pointers, ".gitmodules": modules})
    for name in ("absent", "library"):
        git(folder, "update-index", "--add", "--cacheinfo", f"160000,{inner},{name}")
    git(folder, "commit", "-m", "Add submodules")

    session = fill(host, kind="git", location=f"{services.url}/project")
    assert [(session.files / name).read_text() for name in ("real.bin", "library/inner.bin")] == [
        "weights",
        "inner",
    ]
    submodule, large = session.report.warnings
    assert "submodule absent" in submodule and "only pointers: lost.bin." in large


def test_a_repository_past_the_size_limit_is_refused(host, services):
    commit(services.root / "project", {"data": os.urandom(2**20)})
    assert "over the limit" in refusal(host, kind="git", location=f"{services.url}/project", max_bytes=2**20)


@pytest.mark.parametrize("mode", [BUBBLEWRAP])
def test_a_token_serves_the_clone_the_terminal_and_labs_git_and_is_written_nowhere(host, services):
    commit(origin := services.root / "private/project", {"file": "secret work"})
    git(origin, "config", "receive.denyCurrentBranch", "ignore")
    source = Source(kind="git", location=f"{services.url}/private/project")
    right = GitCredential(url=f"{services.url}/private", username="me", token=services.password)
    wrong = [
        right.model_copy(update={"url": url, "token": "wrong"})
        for url in (services.url, f"{source.location}2")
    ]
    checks = {uuid4(): tokens for tokens in ([right], wrong)}
    host.plane.checks |= {
        id: CheckOrder(session_id=id, source=source, git_credentials=checks[id]) for id in checks
    }
    eventually(lambda: len(host.plane.report.checks) == 2, "the checks")
    problems = {each.session_id: each.problem for each in host.plane.report.checks}
    assert [bool(problems[id]) for id in checks] == [False, True]

    author = Author(name="a.b+c", email="abc@example.org")
    session = host.start(source=source, git_credentials=[*wrong, right], author=author)
    session.jupyter.terminal().run("echo one >> file; git commit -qam 'From the terminal' && git push -q")
    assert git(origin, "log", "-1", "--format=%s by %an %ae") == "From the terminal by a.b+c abc@example.org"

    session.jupyter.write("file", "two")
    for action, body in [("add", {"add_all": True}), ("commit", {"commit_msg": "From Lab"}), ("push", {})]:
        session.jupyter.http.post(f"git/{action}", json=body).raise_for_status()
    assert git(origin, "log", "-1", "--format=%s") == "From Lab"

    kept = [
        path.read_bytes()
        for path in session.files.parent.rglob("*")
        if path.is_file() and not path.is_symlink()
    ]
    assert services.password.encode() not in b"".join([*kept, session.log.encode(), host.log.encode()])
