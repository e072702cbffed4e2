"""This package knows a person only as Django's user; accounts belong to `podbay`."""

from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from django.contrib.auth.models import _User as User
else:
    User: TypeAlias = Any

__all__ = ["User"]
