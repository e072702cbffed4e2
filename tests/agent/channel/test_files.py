"""The channel that is made of files, in a folder that a sandbox can tamper with."""

import os

from workspaces.filesystem import read_untrusted


def test_only_regular_files_are_read_from_a_sandbox(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real/file").write_text("text")
    (tmp_path / "real/link").symlink_to("file")
    (tmp_path / "link").symlink_to("real")
    os.mkfifo(tmp_path / "real/pipe")
    paths = ["real/file", "real/link", "link/file", "real/pipe", "real", "real/pipe/file"]
    assert [read_untrusted(tmp_path, path) for path in paths] == [b"text", *[b""] * 5]
