"""The console's addresses."""

from django.urls import include, path, re_path

from podbay.console import account, entering, jobs, projects, recipe, trash, workspace_actions, workspaces
from workspaces.sessions import actions as sessions

_workspace = [
    path("", workspaces.detail, name="workspace"),
    path("history/", workspaces.history, name="history"),
    path("start/", workspaces.begin, {"how": sessions.start}, name="start"),
    path("open-files/", workspaces.begin, {"how": sessions.open_files}, name="open_files"),
    path("switch/", workspaces.begin, {"how": sessions.switch}, name="switch"),
    path("stop/", workspaces.stop, name="stop"),
    path("open/", entering.open_jupyter, name="open"),
    path("edit/", recipe.edit, name="edit"),
    path("fork/", workspace_actions.fork, name="fork"),
    path("download/", workspace_actions.download, name="download"),
    path("reset-environment/", workspace_actions.reset_environment, name="reset_environment"),
    path("upgrade-image/", workspace_actions.upgrade_image, name="upgrade_image"),
    path("delete/", workspace_actions.delete, name="delete"),
    path("run/", jobs.run, name="run_as_job"),
]
_job = [
    path("", jobs.detail, name="job"),
    path("log/", jobs.log, name="job_log"),
    path("delete/", jobs.delete, name="delete_job"),
    path("workers/<int:n>/outputs/", jobs.download, {"folder": "outputs"}, name="worker_outputs"),
    path("workers/<int:n>/files/", jobs.download, {"folder": "notebooks"}, name="worker_files"),
    path("workers/<int:n>/delete/", jobs.delete_worker, name="delete_worker"),
]
_project = [
    path("", projects.detail, name="project"),
    path("rename/", projects.rename, name="rename_project"),
    path("member/", projects.set_member, name="set_member"),
    path("members/<int:member_id>/remove/", projects.remove_member, name="remove_member"),
    path("secret/", projects.store_secret, name="store_secret"),
    path("secrets/<int:secret_id>/delete/", projects.delete_secret, name="delete_secret"),
]

urlpatterns = [
    path("", workspaces.index, name="workspaces"),
    path("launch", recipe.create),
    path("workspaces/new/", recipe.create, name="create"),
    path("workspaces/<uuid:id>/", include(_workspace)),
    path("trash/", trash.index, name="trash"),
    path("trash/<uuid:id>/restore/", trash.restore, name="restore"),
    path("trash/<uuid:id>/purge/", trash.purge, name="purge"),
    path("trash/empty/", trash.empty, name="empty_trash"),
    path("trash/empty-jobs/", trash.empty, {"only_jobs": True}, name="purge_jobs"),
    path("sessions/<uuid:id>/share/", entering.share, name="share_session"),
    path("sessions/<uuid:id>/stop-sharing/", entering.stop_sharing, name="stop_sharing"),
    path("sessions/<uuid:id>/events/", workspaces.events, name="events"),
    path("sessions/<uuid:id>/log/", workspaces.log, name="log"),
    path("sessions/<uuid:id>/extend/", workspaces.extend, name="extend"),
    re_path(r"^enter/(?P<sandbox>[0-9a-f]{32})/$", entering.enter, name="enter"),
    path("jobs/", jobs.index, name="jobs"),
    path("jobs/new/", jobs.create, name="create_job"),
    path("jobs/<uuid:id>/", include(_job)),
    path("projects/", projects.index, name="projects"),
    path("projects/new/", projects.create, name="create_project"),
    path("projects/<uuid:id>/", include(_project)),
    path("account/", account.account, name="account"),
    path("account/tokens/<uuid:id>/revoke/", account.revoke_token, name="revoke_token"),
    path("admin/", include("podbay.console.admin.urls")),
]
