"""Template filters, available in every template."""

from datetime import datetime

from django import template
from django.utils import timezone
from django.utils.html import format_html

from podbay.accounts.models import User
from workspaces import wording
from workspaces.models import Session

register = template.Library()
register.filter(wording.duration)
register.filter(wording.size)
register.filter(wording.counted)


@register.filter
def countdown(moment: datetime) -> str:
    """Show the time left, which the page keeps counting down without trusting the browser's clock."""
    left = max(0, (moment - timezone.now()).total_seconds())
    return format_html(
        '<time datetime="{}" data-left="{}">{}</time>',
        moment.isoformat(),
        round(left),
        wording.duration(left),
    )


@register.filter
def moment(value: datetime | None) -> str:
    """Show a time in UTC, which the page rewrites in the reader's own zone."""
    if value is None:
        return ""
    return format_html(
        '<time datetime="{}" data-local>{}</time>', value.isoformat(), f"{value:%d %b %Y, %H:%M} UTC"
    )


@register.filter
def short_address(address: str) -> str:
    return address.partition("://")[2].removesuffix(".git") or address


@register.filter
def lets_in(session: Session, user: User) -> bool:
    return session.lets_in(user)
