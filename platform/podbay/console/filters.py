"""Template filters and tags, available in every template."""

from datetime import datetime
from typing import Any

from django import template
from django.templatetags.static import static
from django.utils import timezone
from django.utils.html import format_html

from podbay.services import preparation
from workspaces import wording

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
def since(moment: datetime) -> str:
    """Write the time that has passed, in whole minutes so that a page need not change every second."""
    seconds = (timezone.now() - moment).total_seconds()
    return wording.duration(seconds // 60 * 60) if seconds >= 60 else "under a minute"


@register.simple_tag
def icon(name: str) -> str:
    """Draw one of the console's icons, which only ever stands beside words."""
    return format_html(
        '<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', static("podbay/icons.svg"), name
    )


@register.inclusion_tag("console/parts/column.html", takes_context=True)
def column(context: template.Context, key: str, title: str, classes: str = "") -> dict[str, Any]:
    """Draw the heading of one of `table`'s columns, as a link that sorts by it."""
    sort, query = context["table"].sort, context["request"].GET.copy()
    query["sort"] = f"-{key}" if sort == key else key
    query.pop("page", None)
    order = {key: "ascending", f"-{key}": "descending"}.get(sort)
    return {"key": key, "title": title, "classes": classes, "order": order, "query": query.urlencode()}


@register.inclusion_tag("console/parts/preparation.html")
def first_builds() -> dict[str, Any]:
    """Show the builds that `podbay up` makes before its first session, if any are under way."""
    return {"builds": preparation.builds()}


@register.simple_tag(takes_context=True)
def section(context: template.Context) -> str:
    """Name the part of the console that this page is in, for the navigation."""
    if "deployment" in context:  # a new one's page is the answer to a job's or a workspace's form
        return "deployments"
    first = context["request"].path.split("/")[1] if "request" in context else ""
    return {"": "workspaces", "launch": "workspaces", "reservations": "calendar", "accounts": "account"}.get(
        first, first
    )
