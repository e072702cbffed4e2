"""Making a backup, also while Podbay runs."""

import json
import os
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from podbay.operations import access, archive, tables
from podbay.settings.config import Config
from workspaces import archives
from workspaces.errors import Conflict, Invalid


@dataclass(frozen=True)
class BackupSummary:
    """What a backup holds, and what it lacks."""

    has_storage: bool
    left_out: list[str]
    changed: list[str]
    pools_elsewhere: list[str]


def back_up(target: Path, config: Config, storage: Path) -> BackupSummary:
    """Write a backup. The file appears whole or not at all, and only its owner can read it."""
    if os.path.lexists(target):
        raise Conflict("file_exists", f"{target} already exists.", "Choose another name.")
    if target.resolve().is_relative_to(storage):
        raise Invalid("inside_storage", f"{target} lies in the folder to be saved.", "Choose another place.")
    access.setup_django_without_files()
    with access.direct_connection():
        if not access.has_tables(config):
            raise access.no_installation(config)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".podbay-backup-") as scratch:
            return _write(Path(scratch), target, config, storage)


def _write(scratch: Path, target: Path, config: Config, storage: Path) -> BackupSummary:
    _gather_secrets(config, scratch / archive.SECRETS)
    (scratch / archive.DATABASE).mkdir(mode=0o700)
    manifest = archive.Manifest(
        format=archive.FORMAT,
        release=version("podbay"),
        created_at=datetime.now(UTC),
        migrations=tables.dump(scratch / archive.DATABASE),
        has_storage=storage.exists(),
    )
    (scratch / archive.MANIFEST).write_text(manifest.model_dump_json(indent=2))
    (scratch / archive.END).touch()
    draft = scratch / "draft"
    draft.touch(mode=0o600)
    with draft.open("wb") as file:
        with archives.create(file, compress=True) as packer:
            for name in (archive.MANIFEST, archive.DATABASE, archive.SECRETS):
                packer.add(scratch / name, name)
            if manifest.has_storage:
                packer.add(storage, archive.STORAGE)
            packer.add(scratch / archive.END, archive.END)
        file.flush()
        os.fsync(file.fileno())
    draft.rename(target)
    return BackupSummary(
        manifest.has_storage, packer.left_out, packer.changed, _pools_elsewhere(scratch, storage)
    )


def _pools_elsewhere(scratch: Path, storage: Path) -> list[str]:
    """List the storage pools that hold volumes, of which this machine has none."""
    volumes = scratch / archive.DATABASE / "workspaces_volume.jsonl"
    if not volumes.exists():  # a backup before an upgrade, of a database from release 0.1.0
        volumes = volumes.with_stem("workspaces_workspace")
    with volumes.open() as lines:
        kept = [row for row in map(json.loads, lines) if row["storage_pool"] and not row["deleted_at"]]
    here = {row["storage_pool"] for row in kept if (storage / row["id"]).exists()}
    return sorted({row["storage_pool"] for row in kept} - here)


def _gather_secrets(config: Config, folder: Path) -> None:
    folder.mkdir(mode=0o700)
    key_file, admin_token = config.control_dir / "secret-key", config.data_dir / "admin-token"
    if not config.secret_key and not key_file.exists():
        raise Conflict(
            "no_secret_key",
            f"There is no secret key in {config.control_dir}.",
            "Run this with the web server's PODBAY_DATA_DIR or PODBAY_SECRET_KEY.",
        )
    (folder / "secret-key").write_text(config.secret_key or key_file.read_text())
    if admin_token.exists():
        (folder / "admin-token").write_text(admin_token.read_text())
