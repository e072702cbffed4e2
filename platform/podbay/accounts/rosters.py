"""Inviting everybody on a roster. An administrator's also makes their accounts."""

import re
from collections.abc import Collection
from datetime import timedelta
from itertools import count

from allauth.account.models import EmailAddress
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db.models.functions import Lower
from django.utils import timezone

from podbay.accounts import invitations, mail, management
from podbay.accounts.models import Invitation, User
from workspaces.access import permissions
from workspaces.changes.audit import record
from workspaces.changes.locks import installation_locked, locked
from workspaces.errors import Refusal
from workspaces.models import Project, Role
from workspaces.projects import members
from workspaces.recipes.roster import Entry, read_roster, refuse_bad_rows

LASTS = timedelta(days=30)


def take(project: Project, content: bytes, *, actor: User) -> list[Invitation]:
    """Invite a roster's people, and give their invitations in its order. A repeat only renews them.

    Anybody else's roster looks no account up, so it tells nothing of who has one.
    """
    permissions.require(actor, project.id, Role.OWNER)
    roster = read_roster(content)
    entries = roster.entries
    problems = roster.problems | {each.row: cause for each in entries if (cause := _why_no_address(each))}
    if not actor.is_admin:
        refuse_bad_rows(problems)
        with locked(projects=[project.id]):
            return _invite(project, entries, {}, actor)

    with installation_locked():
        accounts = _accounts_of([each.email for each in entries])
        refuse_bad_rows(_username_problems(entries, accounts) | problems)
        newcomers = [each for each in entries if each.email not in accounts]
        for entry in sorted(
            newcomers, key=lambda each: not each.username
        ):  # no made-up name takes a given one
            accounts[entry.email] = _create_account(entry, actor)
        with locked(users=[each.pk for each in accounts.values()], projects=[project.id]):
            invited = _invite(project, entries, accounts, actor)
            for entry in entries:
                _add(project, accounts[entry.email], Role(entry.role) if entry in newcomers else None, actor)
            return invited


def _why_no_address(entry: Entry) -> str:
    try:
        validate_email(entry.email)
    except ValidationError:
        return f"“{entry.email[:60]}” is not an email address"
    return ""


def _accounts_of(emails: Collection[str]) -> dict[str, User]:
    """Find the accounts that have these addresses: as their main one, or else as a further one."""
    further = EmailAddress.objects.filter(email__in=emails).select_related("user")
    main = User.objects.alias(address=Lower("email")).filter(address__in=emails)
    return {each.email: each.user for each in further} | {user.email.lower(): user for user in main}


def _username_problems(entries: list[Entry], accounts: dict[str, User]) -> dict[int, str]:
    problems, first_rows = {}, dict[str, int]()
    for entry in (each for each in entries if each.username):
        account, wanted = accounts.get(entry.email), entry.username.lower()
        if (first := first_rows.setdefault(wanted, entry.row)) != entry.row:
            problems[entry.row] = f"row {first} has the same username"
        elif account and account.username.lower() != wanted:
            problems[entry.row] = (
                f"{entry.email} has the account {account.username}, not {entry.username[:60]}"
            )
        elif not account:
            try:
                management.free_username(entry.username)
            except Refusal as refusal:
                problems[entry.row] = f"the username “{entry.username[:60]}” is {_verdict(refusal)}"
    return problems


def _verdict(refusal: Refusal) -> str:
    if refusal.code == "name_taken":
        return "in use, with another address"
    return "not up to 150 letters, digits and @ . + - _ characters"


def _create_account(entry: Entry, actor: User) -> User:
    stem = re.sub(r"[^a-z0-9.+_-]", "", entry.email.partition("@")[0]) or "user"
    made_up = (stem if number == 1 else f"{stem}{number}" for number in count(1))
    username = entry.username or next(
        each for each in made_up if not User.objects.filter(username__iexact=each).exists()
    )
    user = management.create(username, entry.email, actor=actor)
    User.objects.filter(pk=user.pk).update(first_name=entry.name)
    return user


def _add(project: Project, user: User, role: Role | None, actor: User) -> None:
    """Make an account a member. One that existed is only a participant until it accepts its invitation.

    Its address may never have been verified, so it need not be the person who was meant.
    """
    if user.is_active and permissions.role_in(user, project.id) is None:
        members.give_role(project, user, role or Role.PARTICIPANT, actor=actor)


def _invite(
    project: Project, entries: list[Entry], accounts: dict[str, User], actor: User
) -> list[Invitation]:
    alike = project.invitations.filter(by_administrator=actor.is_admin)
    for role in {each.role for each in entries}:  # a link that was used cannot give another role
        wanting = [each.email for each in entries if each.role == role]
        alike.filter(email__in=wanting).exclude(accepted_at=None).exclude(role=role).delete()
    known = {each.email: each for each in alike}
    invitations.require_may_invite(project, actor, sum(each.email not in known for each in entries))
    invited = []
    for entry in entries:
        invitation = known.get(entry.email) or Invitation(
            project=project, email=entry.email, by_administrator=actor.is_admin
        )
        invitation.role, invitation.issued_by = entry.role, actor
        invitation.account = accounts.get(entry.email, invitation.account)
        invitation.expires_at = timezone.now() + LASTS
        invitation.save()
        if actor.is_admin and entry.email not in known:  # or any owner could have Podbay mail any address
            _mail(invitation)
        invited.append(invitation)
    record("project.roster_taken", actor=actor, project=project.name, people=len(entries))
    return invited


def _mail(invitation: Invitation) -> None:
    mail.queue(
        invitation.email,
        f"[Podbay] You are invited to {invitation.project}",
        f"{invitation.issued_by} has added you to {invitation.project}. This link is for you alone:\n\n"
        f"{invitations.url_of(invitation)}\n",
    )
