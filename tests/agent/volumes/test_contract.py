"""What every `VolumeStore` must do. Files are written and read as users do it, from a sandbox."""

import io
import tarfile
from contextlib import nullcontext
from uuid import uuid4

import pytest

from tests.agent.runtime_parts import new_volume, open_parts
from tests.support.small_disk import small_disk
from workspaces.agent.errors import HostError
from workspaces.protocol import WORKING_FOLDERS, Home

MIB = 2**20
COLLEAGUE = Home(user=2, common_goes_to=1)


def write(parts, volumes, files):
    """`files` gives the text for each path, which begins with the name of one of the sandbox's places."""
    code = f"""
for path, text in {files!r}.items():
    place, _, name = path.partition("/")
    (control.path(place) / name).write_text(text)
"""
    parts.run(code, volumes=volumes)


def read(parts, volumes, *paths):
    """Give the text of each file, or "-" if there is none."""
    code = f"""
for path in {paths!r}:
    place, _, name = path.partition("/")
    file = control.path(place) / name
    control.log(file.read_text() if file.exists() else "-")
"""
    return parts.run(code, volumes=volumes).split()


def test_files_last_and_are_shared_by_a_person_a_workspace_or_a_project(parts):
    workspace = new_volume()
    files = {"home/a": "person", "notebooks/a": "work", "home/checkpoints/a": "model", "storage/a": "project"}
    write(parts, parts.session_volumes(workspace), files)
    pool = parts.volumes.pool_name()
    parts.reconnect()
    assert parts.volumes.pool_name() == pool

    def seen_from(volume, **options):
        return read(parts, parts.session_volumes(volume, **options), *files)

    assert seen_from(workspace) == ["person", "work", "model", "project"]
    assert seen_from(workspace, home=COLLEAGUE) == ["-", "work", "model", "project"]
    assert seen_from(new_volume(workspace.project)) == ["-", "-", "-", "project"]


def test_files_are_measured_cleared_and_purged(parts):
    store, workspace = parts.volumes, new_volume()
    volumes = parts.session_volumes(workspace, has_outputs=True)
    assert not store.is_filled(workspace) and not store.measure_project(workspace.project).has_files
    write(parts, volumes, {"state/filled": "", "outputs/b": "", "outputs/a": ""})
    parts.run(
        "for place in ('notebooks', 'home', 'storage'):\n"
        "    (control.path(place) / 'data').write_bytes(os.urandom(2**20))",
        volumes=volumes,
    )
    assert store.is_filled(workspace)
    assert store.measure(workspace).bytes // MIB == 2

    for _ in range(2):
        store.clear(workspace, WORKING_FOLDERS)
    assert not store.is_filled(workspace) and store.measure(workspace).bytes < MIB
    assert store.collect_outputs(workspace) == ["a", "b"]

    for _ in range(2):
        store.purge(workspace)
    assert store.measure(workspace) == (0, 0) and store.collect_outputs(workspace) == []
    project = store.measure_project(workspace.project)
    assert project.has_files and project.usage.bytes // MIB == 1


def test_free_space_falls_by_what_a_sandbox_writes(parts):
    volume = new_volume()
    if parts.cluster:
        parts.volumes.measure(volume)  # which makes the claim
        parts.reconnect()
    disk = parts.cluster.small_claim if parts.cluster else small_disk
    with disk(volume.project if parts.cluster else parts.config.storage_dir, mib=16):  # for this test alone
        volumes = parts.session_volumes(volume)
        before = parts.volumes.free_space(volume.project)
        write(parts, volumes, {"notebooks/a": "x" * 8192})
        after = parts.volumes.free_space(volume.project)
    assert after.disk == before.disk
    assert (before.bytes.free - after.bytes.free, before.inodes.free - after.inodes.free) == (8192, 1)


@pytest.mark.parametrize("in_one_project", [True, False])
def test_a_copy_has_one_persons_home_and_a_repeat_does_not_overwrite_it(parts, in_one_project):
    original = new_volume()
    copy = new_volume(original.project if in_one_project else None)
    write(parts, parts.session_volumes(original), {"notebooks/a": "work", "home/a": "owner"})
    write(parts, parts.session_volumes(original, home=COLLEAGUE), {"home/a": "colleague"})

    parts.volumes.copy(original, copy, WORKING_FOLDERS, COLLEAGUE)
    copied = parts.session_volumes(copy, home=COLLEAGUE)
    write(parts, copied, {"notebooks/b": "later"})
    parts.volumes.copy(original, copy, WORKING_FOLDERS, COLLEAGUE)
    assert read(parts, copied, "notebooks/a", "notebooks/b", "home/a") == ["work", "later", "colleague"]
    assert read(parts, parts.session_volumes(copy), "home/a") == ["-"]
    with pytest.raises(HostError):
        parts.volumes.copy(new_volume(original.project), new_volume(copy.project), WORKING_FOLDERS, COLLEAGUE)


def test_a_folder_is_packed_under_its_title_and_no_link_is_followed(parts):
    volumes, blocks = parts.session_volumes(workspace := new_volume()), []
    write(parts, volumes, {"notebooks/a": "work"})
    parts.run("(control.path('notebooks') / 'link').symlink_to('/etc/passwd')", volumes=volumes)
    parts.volumes.pack(workspace, "notebooks", "title", blocks.extend)
    with tarfile.open(fileobj=io.BytesIO(b"".join(blocks))) as archive:
        assert archive.getnames() == ["title", "title/a", "title/link"]
        assert archive.extractfile("title/a").read() == b"work" and archive.getmember("title/link").issym()
    with pytest.raises(HostError):
        parts.volumes.pack(new_volume(workspace.project), "notebooks", "title", blocks.extend)


def test_another_pool_takes_a_workspace_only_as_it_was_sent(parts):
    workspace, move, blocks = new_volume(), uuid4(), []
    write(parts, parts.session_volumes(workspace), {"notebooks/a": "precious"})
    digest = parts.volumes.send(workspace, move, blocks.extend)
    sent = b"".join(blocks)

    with open_parts(parts.mode, parts.cluster) as target:

        def receive(stream):
            target.volumes.receive(workspace, move, digest, lambda: nullcontext(io.BytesIO(stream)))

        assert target.volumes.pool_name() != parts.volumes.pool_name()
        for damaged in (sent.replace(b"precious", b"previous"), sent[:1000]):
            with pytest.raises((HostError, tarfile.TarError)):
                receive(damaged)
            assert target.volumes.measure(workspace) == (0, 0)
        for _ in range(2):
            receive(sent)
        assert read(target, target.session_volumes(workspace), "notebooks/a") == ["precious"]
    assert read(parts, parts.session_volumes(workspace), "notebooks/a") == ["precious"]
