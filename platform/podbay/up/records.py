"""What `podbay up` does to its database before its services start, and as they stop."""

import signal
import time
from pathlib import Path

from django.core.management import call_command

from podbay.accounts import people, tokens
from podbay.accounts.sign_in_link import link_for
from podbay.services.private_files import write_private
from podbay.settings.config import UP_HOST
from podbay.up.terminal import console
from workspaces.fleet import hosts
from workspaces.models import Host, Session
from workspaces.protocol import EndReason
from workspaces.sessions import actions as sessions

STOP_SESSIONS_SECONDS = 25
_SHUT_DOWN = "Podbay was shut down."


def prepare_database(admin_token: Path) -> tuple[str, str | None]:
    """Ready the database for `podbay up`.

    Give the host's token, and a link that signs the administrator in.
    """
    call_command("migrate", verbosity=0)
    admin, is_new = people.first_admin()
    if admin and (is_new or not admin_token.exists()):
        write_private(admin_token, tokens.issue(admin, "admin-token")[1] + "\n")
    host = Host.objects.in_fleet().filter(name=UP_HOST).first()
    if host:
        hosts.expect_restart(host)
    token = hosts.replace_token(host, actor=None) if host else hosts.add(UP_HOST, actor=None)[1]
    return token, link_for(admin) if admin else None


def stop_sessions() -> None:
    """Ask every session to stop, and wait a while for that."""
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, signal.SIG_IGN)  # a second Ctrl-C must not cost anybody's edits
    sessions.stop_all(Session.objects.all(), EndReason.ADMIN, _SHUT_DOWN, actor=None)
    if Session.objects.live().exists() and console.file.isatty():
        console.print("\nStopping the sessions; their files are kept.")
    give_up = time.monotonic() + STOP_SESSIONS_SECONDS
    while Session.objects.live().exists() and time.monotonic() < give_up:
        time.sleep(0.05)


def note_sandboxes_removed() -> None:
    for host in Host.objects.in_fleet().filter(name=UP_HOST):
        hosts.confirm_empty(host, _SHUT_DOWN)
