"""Folders into an archive and out again."""

import io
import os
import shutil
import subprocess
import tarfile
from random import Random

import pytest

from workspaces import archives
from workspaces.archives import tree_digest

MIB, GIB = 2**20, 2**30


def packed(root):
    with archives.create(stream := io.BytesIO()) as packer:
        packer.add_contents(root)
    return stream.getvalue()


def unpack(content, root):
    with archives.open_stream(io.BytesIO(content)) as tar:
        archives.unpack(tar, root)


def unpack_with_gnu_tar(content, root):
    subprocess.run(["tar", "-xpC", root], input=content, check=True)


@pytest.mark.parametrize("unpack", [unpack, unpack_with_gnu_tar])
def test_holes_stay_holes_and_twins_stay_twins(tmp_path, unpack):
    original, copy, random = tmp_path / "original", tmp_path / "copy", Random(1)
    original.mkdir()
    copy.mkdir()
    layouts = {
        "fresh memmap": (9 * GIB, []),
        "data at both ends": (9 * GIB, [0, 9 * GIB - 5000]),
        "深い" * 40: (40 * MIB + 1, random.sample(range(40 * MIB - 5000), 100)),
    }
    for name, (length, offsets) in layouts.items():
        with (original / name).open("wb") as file:
            file.truncate(length)
            for offset in offsets:
                os.pwrite(file.fileno(), random.randbytes(5000), offset)
    (original / "twin").hardlink_to(original / "data at both ends")

    content = packed(original)
    assert len(content) < 2 * MIB
    unpack(content, copy)
    assert tree_digest(copy) == tree_digest(original)
    assert sum(512 * each.stat().st_blocks for each in copy.iterdir()) < 2 * MIB
    assert (copy / "twin").samefile(copy / "data at both ends")
    assert (copy / ("深い" * 40)).read_bytes() == (original / ("深い" * 40)).read_bytes()


def test_a_digest_sees_where_the_data_is_and_not_how_zeros_are_stored(tmp_path):
    def digest(name, content, *, hole=0):
        (tmp_path / name).mkdir()
        with (tmp_path / name / "file").open("wb") as file:
            file.seek(hole)
            file.write(content)
        return tree_digest(tmp_path / name)

    with_hole = digest("a", b"data", hole=MIB)
    assert digest("b", bytes(MIB) + b"data") == with_hole != digest("c", b"data" + bytes(MIB))


@pytest.mark.parametrize(
    "entries",
    [
        [("../escaped", tarfile.REGTYPE, "")],
        [("{outside}/escaped", tarfile.REGTYPE, "")],
        [("folder", tarfile.DIRTYPE, ""), ("folder/../../escaped", tarfile.REGTYPE, "")],
        [("no-such-folder/file", tarfile.REGTYPE, "")],
        [("link", tarfile.SYMTYPE, "{outside}"), ("link/escaped", tarfile.REGTYPE, "")],
        [("link", tarfile.SYMTYPE, "{outside}/escaped"), ("link", tarfile.REGTYPE, "")],
        [("link", tarfile.SYMTYPE, "{outside}"), ("link", tarfile.DIRTYPE, "")],
        [("twin", tarfile.LNKTYPE, "../existing")],
        [("twin", tarfile.LNKTYPE, "{outside}/existing")],
        [("link", tarfile.SYMTYPE, "{outside}"), ("twin", tarfile.LNKTYPE, "link/existing")],
        [("device", tarfile.CHRTYPE, "")],
    ],
)
def test_an_archive_cannot_reach_outside_its_folder(tmp_path, entries):
    (tmp_path / "existing").touch()
    (tmp_path / "unpacked").mkdir()
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w") as tar:
        for name, kind, link in entries:
            member = tarfile.TarInfo(name.format(outside=tmp_path))
            member.type, member.linkname = kind, link.format(outside=tmp_path)
            tar.addfile(member)
    with pytest.raises(tarfile.TarError, match="not belong"):
        unpack(stream.getvalue(), tmp_path / "unpacked")
    assert sorted(os.listdir(tmp_path)) == ["existing", "unpacked"]
    assert (tmp_path / "existing").stat().st_nlink == 1


def test_one_workspace_cannot_spoil_the_backup(tmp_path):
    tmp_path.joinpath(*["d"] * (archives.packing.MAX_DEPTH + 5)).mkdir(parents=True)
    os.mkfifo(tmp_path / "pipe")
    with (tmp_path / "sparse").open("wb") as file:
        file.truncate(2**40)
    (tmp_path / "z").write_text("kept")
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as tar:
        packer = archives.Packer(tar)
        packer.add(tmp_path, "storage")
    assert [each.rpartition(": ")[2] for each in packer.left_out] == ["it lies too deep"]
    assert stream.tell() < 2**20
    stream.seek(0)
    assert tarfile.TarFile(fileobj=stream).extractfile("storage/z").read() == b"kept"


def test_files_that_change_under_the_backup_are_named_and_no_link_is_followed(tmp_path):
    storage, outside = tmp_path / "storage", tmp_path / "outside"
    for folder, text in ((storage / "folder", "mine"), (outside, "private")):
        folder.mkdir(parents=True)
        for name in ("1", "2"):
            (folder / name).write_text(text)
    (storage / "gone").touch()

    class Meddled(tarfile.TarFile):
        def addfile(self, member, content=None):
            if member.name == "storage/folder/1":
                os.truncate(storage / "folder/1", 1)
                os.utime(storage / "folder/1", (1, 1))
                shutil.move(storage / "folder", tmp_path / "moved")
                (storage / "folder").symlink_to(outside)
                (storage / "gone").unlink()
            super().addfile(member, content)

    stream = io.BytesIO()
    with Meddled(fileobj=stream, mode="w") as tar:
        packer = archives.Packer(tar)
        packer.add(storage, "storage")
    assert packer.changed == ["storage/folder/1", "storage/gone"]
    stream.seek(0)
    assert tarfile.TarFile(fileobj=stream).extractfile("storage/folder/2").read() == b"mine"
