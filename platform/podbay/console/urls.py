from django.urls import include, path, re_path

from podbay.console import account, entering, recipe, workspaces

urlpatterns = [
    path("", workspaces.index, name="workspaces"),
    path("workspaces/new/", recipe.create, name="create"),
    path("workspaces/<uuid:id>/", workspaces.detail, name="workspace"),
    path("workspaces/<uuid:id>/edit/", recipe.edit, name="edit"),
    path("workspaces/<uuid:id>/delete/", workspaces.delete, name="delete"),
    path("workspaces/<uuid:id>/start/", workspaces.start, name="start"),
    path("workspaces/<uuid:id>/stop/", workspaces.stop, name="stop"),
    path("workspaces/<uuid:id>/open-files/", workspaces.open_files, name="open_files"),
    path("workspaces/<uuid:id>/switch/", workspaces.switch, name="switch"),
    path("workspaces/<uuid:id>/open/", entering.open_jupyter, name="open"),
    path("sessions/<uuid:id>/events/", workspaces.events, name="events"),
    path("sessions/<uuid:id>/log/", workspaces.log, name="log"),
    path("sessions/<uuid:id>/extend/", workspaces.extend, name="extend"),
    re_path(r"^enter/(?P<sandbox>[0-9a-f]{32})/$", entering.enter, name="enter"),
    path("account/", account.account, name="account"),
    path("account/tokens/<uuid:id>/revoke/", account.revoke_token, name="revoke_token"),
    path("admin/", include("podbay.console.admin.urls")),
]
