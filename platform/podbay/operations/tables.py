"""A database's rows as JSON lines, which SQLite and PostgreSQL can both take.

Rows are read and written through the models as they were at the database's own migrations, never today's.
That is what lets a later release restore them, and then migrate them like any other old database.
"""

import base64
import json
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from django.core.management import call_command
from django.core.management.color import no_style
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.db.models import DateField, Model

from workspaces.changes.snapshots import database_snapshot
from workspaces.errors import Conflict

Migration = tuple[str, str]  # an app and a name
_BATCH = 500


def refuse_later_release(migrations: Iterable[Migration], loader: MigrationLoader, subject: str) -> None:
    """Refuse a database or a backup that has migrations which this release does not know."""
    squashed = {replaced for each in loader.disk_migrations.values() for replaced in each.replaces}
    if unknown := sorted(set(migrations) - set(loader.disk_migrations) - squashed):
        raise Conflict(
            "later_release",
            f"{subject} is from a later release of Podbay: it has the migration {'.'.join(unknown[0])}.",
            "Install that release or a later one.",
        )


def dump(folder: Path) -> list[Migration]:
    """Write a file for each table, as all were at one moment. Gives the migrations that they had then."""
    with database_snapshot():
        loader = MigrationLoader(connection)
        refuse_later_release(loader.applied_migrations, loader, "The database")
        migrations = sorted(set(loader.applied_migrations) & set(loader.graph.nodes))
        for model in _models(loader, migrations):
            with _file(folder, model).open("w") as file:
                for row in model._base_manager.order_by("pk").values().iterator(_BATCH):
                    print(json.dumps(row, default=_as_text), file=file)
    return migrations


def load(folder: Path, migrations: list[Migration]) -> None:
    """Fill an empty database from `dump`'s files, and migrate it to this release."""
    executor = MigrationExecutor(connection)
    graph = executor.loader.graph
    in_order = dict.fromkeys(step for each in migrations for step in graph.forwards_plan(each))
    executor.migrate(migrations, plan=[(graph.nodes[step], False) for step in in_order])
    models = _models(executor.loader, migrations)
    with transaction.atomic(), connection.cursor() as cursor:  # foreign keys are checked at its end
        for model in models:  # migrations have put some rows there
            cursor.execute(f"DELETE FROM {connection.ops.quote_name(model._meta.db_table)}")
        for model in models:
            rows = _rows(_file(folder, model), model)
            while batch := list(islice(rows, _BATCH)):
                model._base_manager.bulk_create(batch)
        for statement in connection.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)
    call_command("migrate", verbosity=0)


def drop_all() -> None:
    """Undo a `load` that failed."""
    with connection.schema_editor() as editor:
        for table in connection.introspection.table_names():
            editor.execute(editor.sql_delete_table % {"table": editor.quote_name(table)})


def _models(loader: MigrationLoader, migrations: list[Migration]) -> list[type[Model]]:
    found = loader.project_state(migrations).apps.get_models(include_auto_created=True)
    return [model for model in found if model._meta.managed and not model._meta.proxy]


def _file(folder: Path, model: type[Model]) -> Path:
    return folder / f"{model._meta.db_table}.jsonl"


def _as_text(value: object) -> str:
    """In the form that the field's `to_python` reads. Django's own encoder would drop microseconds."""
    return base64.b64encode(value).decode() if isinstance(value, bytes | memoryview) else str(value)


def _rows(file: Path, model: type[Model]) -> Iterator[Model]:
    fields = {field.attname: field for field in model._meta.fields}
    for field in fields.values():
        if isinstance(field, DateField):  # or saving would stamp them with the present
            field.auto_now = field.auto_now_add = False
    with file.open() as lines:
        for row in map(json.loads, lines):
            yield model(**{name: fields[name].to_python(value) for name, value in row.items()})
