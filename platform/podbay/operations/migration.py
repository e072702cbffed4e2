"""Bringing a database up to this release, and making the first credentials."""

import logging
import time
from pathlib import Path

from django.core.management import call_command
from django.db import OperationalError, connection
from django.db.migrations.loader import MigrationLoader

from podbay.accounts import people, tokens
from podbay.accounts.models import User
from podbay.operations.tables import refuse_later_release
from podbay.services.private_files import write_private
from workspaces.fleet import hosts
from workspaces.models import Host

logger = logging.getLogger(__name__)


def wait_for_database(*, migrated: bool) -> None:
    """Wait until the database answers, and with `migrated`, until it has all of this release's migrations."""
    last_said = ""
    while True:
        try:
            loader = MigrationLoader(connection)
            if not migrated or loader.graph.nodes.keys() <= loader.applied_migrations.keys():
                return
            cause = "podbay migrate has not run yet"
        except OperationalError as error:
            cause = " ".join(str(error).splitlines()[:1])
        finally:
            connection.close()
        if cause != last_said:
            logger.warning("Waiting for the database: %s", last_said := cause)
        time.sleep(1)


def migrate(admin_token: Path) -> User | None:
    """Migrate the database, and give the oldest administrator.

    One is made if there is nobody, and their API token is written to the file.
    """
    loader = MigrationLoader(connection)
    refuse_later_release(loader.applied_migrations, loader, "The database")
    call_command("migrate", verbosity=0)
    admin, is_new = people.first_admin()
    if admin and (is_new or not admin_token.exists()):
        write_private(admin_token, tokens.issue(admin, "admin-token")[1] + "\n")
    return admin


def add_host_once(name: str, token_file: Path) -> bool:
    """Nothing happens while the file exists, so a host that was revoked or removed stays so."""
    if token_file.exists():
        return False
    host = Host.objects.in_fleet().filter(name=name).first()
    token = hosts.replace_token(host, actor=None) if host else hosts.add(name, actor=None)[1]
    write_private(token_file, token + "\n")
    return True


def add_host_with_token(name: str, token_file: Path) -> bool:
    """Nothing happens if there ever was a host of that name, so one that was revoked or removed stays so."""
    if Host.objects.filter(name=name).exists():
        return False
    hosts.add(name, actor=None, token=token_file.read_text().strip())
    return True
