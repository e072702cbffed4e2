"""Bringing a database up to this release, and making the first credentials."""

from pathlib import Path

from django.core.management import call_command
from django.db import connection
from django.db.migrations.loader import MigrationLoader

from podbay.accounts import people, tokens
from podbay.accounts.models import User
from podbay.operations.tables import refuse_later_release
from podbay.services.private_files import write_private
from workspaces.fleet import hosts
from workspaces.models import Host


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
