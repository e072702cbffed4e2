"""Restoring a backup into an installation that is still empty."""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

from django.db import DatabaseError, OperationalError
from django.db.migrations.loader import MigrationLoader

from podbay.operations import access, archive, tables
from podbay.services.private_files import write_private
from podbay.settings.config import Config
from workspaces import archives
from workspaces.errors import Conflict, Invalid
from workspaces.filesystem import make_folder, remove_tree


def restore(source: Path, config: Config, storage: Path) -> archive.Manifest:
    """Restore a backup into an empty installation.

    Every refusal comes before the first change, and a failure leaves things empty for another try.
    """
    manifest = archive.verify(source)
    access.setup_django_without_files()
    tables.refuse_later_release(manifest.migrations, MigrationLoader(None), str(source))
    with access.direct_connection(), ExitStack() as always, ExitStack() as on_failure:
        _refuse_to_overwrite(config, storage if manifest.has_storage else None)
        for folder in [config.data_dir, *([storage] if manifest.has_storage else [])]:
            if not folder.exists():
                make_folder(folder, 0o711)  # sandboxes have a uid of their own, which must pass through
        config.control_dir.mkdir(mode=0o700, exist_ok=True)
        # On the storage's own disk, so that putting the files in place is a rename.
        beside = storage if manifest.has_storage else config.control_dir
        aside = Path(tempfile.mkdtemp(dir=beside, prefix=".restoring-"))
        always.callback(remove_tree, aside)
        with archive.opened(source) as tar:
            archives.unpack(tar, aside)

        on_failure.callback(tables.drop_all)
        _load_tables(aside / archive.DATABASE, manifest)
        _place_secrets(aside / archive.SECRETS, config)
        on_failure.pop_all()
        if manifest.has_storage:
            for entry in (aside / archive.STORAGE).iterdir():
                if entry.name != "lost+found":
                    entry.rename(storage / entry.name)
    return manifest


def _refuse_to_overwrite(config: Config, storage: Path | None) -> None:
    if access.has_tables(config):
        where = "The database" if config.database_url else str(config.data_dir)
        raise Conflict(
            "not_empty",
            f"{where} already holds an installation, and a restore overwrites nothing.",
            "Restore into a new data folder or an empty database, before Podbay first starts there.",
        )
    if storage and storage.exists() and set(os.listdir(storage)) - {"lost+found"}:
        raise Conflict(
            "not_empty",
            f"{storage} already holds files, and a restore overwrites nothing.",
            "Move them aside, or set PODBAY_HOST_STORAGE_DIR to an empty folder.",
        )


def _load_tables(folder: Path, manifest: archive.Manifest) -> None:
    from workspaces.models import Installation  # only once Django is set up

    try:
        tables.load(folder, manifest.migrations)
        Installation.relabel()
    except OperationalError:
        raise
    except (DatabaseError, FileNotFoundError, KeyError, ValueError) as error:
        raise Invalid(
            "unusable_backup",
            f"The backup's rows do not fit the database ({error!r}).",
            f"It is empty again. Restore with release {manifest.release}, into the same kind of database.",
        ) from None


def _place_secrets(folder: Path, config: Config) -> None:
    """They go to the data folder's owner, since root may be restoring for a service's account."""
    owner = config.data_dir.stat()
    places = {"secret-key": config.control_dir, "admin-token": config.data_dir}
    written = [config.control_dir, *config.control_dir.glob(f"{access.sqlite_file(config).name}*")]
    for name, place in places.items():
        if (folder / name).exists():
            write_private(place / name, (folder / name).read_text())
            written.append(place / name)
    if os.geteuid() == 0:
        for path in written:
            os.chown(path, owner.st_uid, owner.st_gid)
