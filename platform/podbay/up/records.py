"""What `podbay up` does to its database before its services start, and as they stop."""

from pathlib import Path

from django.core.management import call_command

from podbay.accounts import people, tokens
from podbay.accounts.sign_in_link import link_for
from podbay.services.private_files import write_private
from workspaces.fleet import hosts
from workspaces.models import Host, Session
from workspaces.protocol import EndReason
from workspaces.sessions import actions as sessions

HOST_NAME = "local"
_SHUT_DOWN = "Podbay was shut down."


def prepare_database(admin_token: Path) -> tuple[str, str | None]:
    """Ready the database for `podbay up`.

    Give the host's token, and a link that signs the administrator in.
    """
    call_command("migrate", verbosity=0)
    admin, is_new = people.first_admin()
    if admin and (is_new or not admin_token.exists()):
        write_private(admin_token, tokens.issue(admin, "admin-token")[1] + "\n")
    host = Host.objects.in_fleet().filter(name=HOST_NAME).first()
    if host:
        hosts.expect_restart(host)
    token = hosts.replace_token(host, actor=None) if host else hosts.add(HOST_NAME, actor=None)[1]
    return token, link_for(admin) if admin else None


def ask_sessions_to_stop() -> None:
    sessions.stop_all(Session.objects.all(), EndReason.ADMIN, _SHUT_DOWN, actor=None)


def sessions_have_stopped() -> bool:
    return not Session.objects.live().exists()


def note_sandboxes_removed() -> None:
    for host in Host.objects.in_fleet().filter(name=HOST_NAME):
        hosts.confirm_empty(host, _SHUT_DOWN)
