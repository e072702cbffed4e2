"""The addresses of the administrators' pages."""

from functools import partial

from django.urls import path

from podbay.console import trash
from podbay.console.admin import (
    catalog,
    hosts,
    overview,
    quotas,
    reports,
    reservations,
    sessions,
    storage,
    users,
)
from podbay.console.admin.pages import View, admin_only
from workspaces.reservations.actions import decline, grant

_ROUTES: list[tuple[str, View, str]] = [
    ("", overview.index, "overview"),
    ("hosts/", hosts.index, "hosts"),
    ("new-host/", hosts.add, "add_host"),  # not under hosts/, where it could be a host's name
    ("hosts/<str:name>/", hosts.detail, "host"),
    ("hosts/<str:name>/cordon/", hosts.cordon, "cordon"),
    ("hosts/<str:name>/uncordon/", hosts.uncordon, "uncordon"),
    ("hosts/<str:name>/drain/", hosts.drain, "drain"),
    ("hosts/<str:name>/replace-token/", hosts.replace_token, "replace_token"),
    ("hosts/<str:name>/revoke-token/", hosts.revoke_token, "revoke_token"),
    ("hosts/<str:name>/remove/", hosts.remove, "remove_host"),
    ("new-maintenance/", reservations.schedule_maintenance, "schedule_maintenance"),
    ("maintenance/<uuid:id>/cancel/", reservations.cancel_maintenance, "cancel_maintenance"),
    ("reservations/<uuid:id>/grant/", partial(reservations.decide, how=grant), "grant"),
    ("reservations/<uuid:id>/decline/", partial(reservations.decide, how=decline), "decline"),
    ("sessions/", sessions.index, "sessions"),
    ("sessions/<uuid:id>/stop/", sessions.stop, "stop"),
    ("users/", users.index, "users"),
    ("new-user/", users.create, "add_user"),
    ("users/<int:id>/", users.detail, "user"),
    ("users/<int:id>/approve/", users.approve, "approve"),
    ("users/<int:id>/suspend/", users.suspend, "suspend"),
    ("users/<int:id>/delete/", users.delete, "delete_user"),
    ("users/<int:id>/reinstate/", users.reinstate, "reinstate"),
    ("users/<int:id>/promote/", users.promote, "promote"),
    ("users/<int:id>/demote/", users.demote, "demote"),
    ("users/<int:id>/sign-in-link/", users.sign_in_link, "sign_in_link"),
    ("users/<int:id>/quota/", quotas.of_user, "user_quota"),
    ("projects/", quotas.index, "projects"),
    ("projects/<uuid:id>/quota/", quotas.of_project, "project_quota"),
    ("projects/<uuid:id>/owner/", quotas.appoint_owner, "appoint_owner"),
    ("storage/", storage.index, "storage"),
    ("workspaces/<uuid:id>/move/", storage.move, "move"),
    ("trash/<uuid:id>/purge/", partial(trash.purge, back_to="admin:storage"), "purge"),
    ("catalog/", catalog.index, "catalog"),
    ("new-machine-type/", catalog.create_machine_type, "add_machine_type"),
    ("machine-types/<str:name>/", catalog.change_machine_type, "machine_type"),
    ("images/<str:name>/", catalog.change_image, "image"),
    ("new-gallery-entry/", catalog.add_to_gallery, "add_to_gallery"),
    ("gallery/<str:slug>/remove/", catalog.remove_from_gallery, "remove_from_gallery"),
    ("usage/", reports.usage, "usage"),
    ("events/", reports.events, "events"),
]

app_name = "admin"
urlpatterns = [path(route, admin_only(view), name=name) for route, view, name in _ROUTES]
