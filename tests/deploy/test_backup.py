"""Backups, made and restored by the commands themselves."""

import gzip
import io
import json
import os
import stat
import tarfile
import zlib
from contextlib import suppress
from pathlib import Path
from random import Random

import pytest

from podbay.operations import archive
from tests.agent.harness import PLAIN
from tests.deploy.commands import in_django, podbay
from tests.support.installation import running_podbay
from tests.support.postgres import running_postgres
from workspaces.errors import Refusal

NAME = "实验 'one' 🚀"

FILL = f"""
from django.contrib.auth.models import Group
from podbay.settings.config import config
from podbay.operations import migration
from workspaces.fleet import hosts
from workspaces.projects import workspaces
from workspaces.recipes.repository import Reach
admin = migration.migrate(config().data_dir / "admin-token")
admin.groups.add(Group.objects.create(name="a table of pairs"))
hosts.add("pod16", actor=admin)
workspaces.create({{"name": {NAME!r}, "pip_packages": ["six"]}}, actor=admin, reach=Reach(), start=False)
"""
ALL_ROWS = """
from pprint import pprint
from django.apps import apps
for model in apps.get_models(include_auto_created=True):
    rows = list(model._base_manager.order_by("pk").values())
    pprint([row | {"label": "its own"} for row in rows] if model.__name__ == "Installation" else rows)
"""
LABEL = "from workspaces.models import Installation; print(Installation.objects.get().label)"
GOES_ON = """
from podbay.accounts import tokens
from podbay.settings.config import config
from workspaces.models import Workspace
admin = tokens.authenticate((config().data_dir / "admin-token").read_text().strip())
tokens.issue(admin, "new rows get new ids")
print(Workspace.objects.visible_to(admin).get().name)
"""


def make_files(storage, outside):
    notebooks = storage / "a-workspace/notebooks"
    (notebooks / "empty").mkdir(parents=True)
    (storage / "pool-id").write_text("pool-1\n")
    (notebooks / "run.sh").write_bytes(Random(1).randbytes(100_000))
    (notebooks / "run.sh").chmod(0o751)
    (notebooks / os.fsdecode(b"not utf-8 \xff\n" + b"long" * 50)).write_text("odd")
    (notebooks / "to a folder").symlink_to(outside)
    (notebooks / "to a file").symlink_to(outside / "private")
    (notebooks / "to nothing").symlink_to("missing")
    if os.geteuid() == 0:
        for path in [notebooks, *notebooks.iterdir()]:
            os.lchown(path, 61000, 61001)


def describe(root):
    def facts(path):
        status = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        return stat.filemode(status.st_mode), status.st_uid, status.st_gid, int(status.st_mtime), content

    paths = (Path(folder, name) for folder, folders, files in os.walk(root) for name in folders + files)
    return {path.relative_to(root): facts(path) for path in paths}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A data folder, with its backup beside it."""
    root = tmp_path_factory.mktemp("original")
    (root / "outside").mkdir()
    (root / "outside/private").write_text("not the workspace's")
    in_django(FILL, data_dir=root / "data")
    make_files(root / "data/host/storage", root / "outside")
    podbay("backup", root / "backup.tar.gz", "--data-dir", root / "data")
    return root


def assert_same(copy, original, **database):
    assert in_django(ALL_ROWS, data_dir=copy, **database) == in_django(ALL_ROWS, data_dir=original)
    assert describe(copy / "host/storage") == describe(original / "host/storage")
    for secret in ("control/secret-key", "admin-token"):
        assert (copy / secret).read_text() == (original / secret).read_text()
        assert stat.S_IMODE((copy / secret).stat().st_mode) == 0o600


def test_a_round_trip_on_sqlite(original, tmp_path):
    backup = original / "backup.tar.gz"
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    with tarfile.open(backup) as tar:
        assert not any(name.endswith("private") for name in tar.getnames())
    podbay("restore", backup, data_dir=tmp_path / "data")
    assert_same(tmp_path / "data", original / "data")
    assert in_django(LABEL, data_dir=tmp_path / "data") != in_django(LABEL, data_dir=original / "data")

    before = describe(tmp_path / "data/host")
    assert "overwrites nothing" in podbay("restore", backup, data_dir=tmp_path / "data", status=1)
    assert "already exists" in podbay("backup", backup, data_dir=tmp_path / "data", status=1)
    assert describe(tmp_path / "data/host") == before


@pytest.mark.full
def test_a_restored_copy_leaves_the_originals_sessions_alone(tmp_path):
    def restore(copy):
        podbay("restore", tmp_path / "backup.tar.gz", data_dir=copy.data)

    with running_podbay(PLAIN) as first:
        workspace = first.api.create()
        kernel = first.api.jupyter(workspace).kernel()
        kernel.run("kept = 42")
        podbay("backup", tmp_path / "backup.tar.gz", data_dir=first.data)
        with running_podbay(PLAIN, before=restore) as copy:
            assert "no longer on its host" in copy.api.session_in(workspace, "stopped", "failed")["message"]
        kernel.connect()
        assert kernel.run("print(kept)") == "42"


@pytest.mark.full
def test_a_backup_names_the_storage_pools_that_it_lacks(original, tmp_path):
    data = tmp_path / "data"
    podbay("restore", original / "backup.tar.gz", data_dir=data)
    place = "from workspaces.models import Workspace as W; W.objects.update(storage_pool='pool-2')"
    workspace = in_django(f"{place}; print(W.objects.get().id)", data_dir=data).strip()
    assert "pool-2 is not here" in podbay("backup", tmp_path / "partial", data_dir=data)
    (data / "host/storage" / workspace).mkdir()
    assert "pool-2" not in podbay("backup", tmp_path / "whole", data_dir=data)


@pytest.mark.full
def test_a_round_trip_through_postgresql(original, tmp_path):
    with running_postgres() as postgres:
        there = {"data_dir": tmp_path / "there", "database_url": postgres.url}
        broken = rewrite(original / "backup.tar.gz", tmp_path / "broken", "database/accounts_user.jsonl", b"")
        assert "do not fit" in podbay("restore", broken, status=1, **there)

        podbay("restore", original / "backup.tar.gz", **there)
        assert_same(tmp_path / "there", original / "data", database_url=postgres.url)
        podbay("backup", tmp_path / "second.tar.gz", **there)
        assert in_django(GOES_ON, **there).strip() == NAME
    podbay("restore", tmp_path / "second.tar.gz", data_dir=tmp_path / "back")
    assert_same(tmp_path / "back", original / "data")


def rewrite(source, target, name, content):
    """A copy whose checksum is right, with another content for one member."""
    with tarfile.open(source) as old, tarfile.open(target, "w:gz") as new:
        for member in old:
            file = old.extractfile(member) if member.isreg() else None
            if member.name == name:
                member.size, file = len(content), io.BytesIO(content)
            new.addfile(member, file)
    return target


def unpacked(content):
    with suppress(OSError, EOFError, zlib.error):
        return gzip.decompress(content)


def test_every_cut_and_every_flipped_bit_is_noticed(original, tmp_path):
    whole, random = (original / "backup.tar.gz").read_bytes(), Random(1)
    header = 10 + whole[10:].index(b"\0") + 1  # gzip's own, with a name and a time that mean nothing
    places = [*random.sample(range(header, len(whole)), 40), len(whole) - 1, len(whole) - 5]
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places]
    # One may only make gzip copy the same bytes from elsewhere, such as a tar's zeros, which is no damage.
    flipped = [each for each in flipped if unpacked(each) != unpacked(whole)]
    assert len(flipped) > 30
    for damaged in [b"", b"not an archive", *(whole[:at] for at in places), *flipped]:
        (tmp_path / "damaged").write_bytes(damaged)
        with pytest.raises(Refusal, match="is damaged"):
            archive.verify(tmp_path / "damaged")


@pytest.mark.full
def test_a_refusal_changes_nothing(original, tmp_path):
    backup, data = original / "backup.tar.gz", tmp_path / "data"
    manifest = archive.verify(backup).model_dump(mode="json")
    (tmp_path / "cut").write_bytes(backup.read_bytes()[:-3])
    later = {
        "format": {"format": archive.FORMAT + 1},
        "rows": {**manifest, "migrations": [["workspaces", "9999_later"]]},
    }
    for name, content in later.items():
        rewrite(backup, tmp_path / name, archive.MANIFEST, json.dumps(content).encode())
    for name, words in {
        "cut": "damaged",
        "format": "later release",
        "rows": "later release",
        "absent": "No such",
    }.items():
        assert words in podbay("restore", tmp_path / name, data_dir=data, status=1)
    assert "no database" in podbay("backup", tmp_path / "new", data_dir=data, status=1)
    assert "no database" in podbay("sign-in-link", data_dir=data, status=1)
    assert "holds files" in podbay("restore", backup, data_dir=data, host_storage_dir=tmp_path, status=1)
    assert not data.exists()
