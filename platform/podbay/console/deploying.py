"""The forms that make a deployment from a workspace or a job's run, and that change one."""

from typing import Any, cast
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from podbay.console import fields
from podbay.console.deployments import find_deployment, with_key
from podbay.console.fields import Card, Cards, code_field
from podbay.console.jobs import find_worker
from podbay.console.pages import Request, posted, question, signed_in
from podbay.console.workspaces import find_usable
from workspaces.access import permissions
from workspaces.deployments import actions as deployments
from workspaces.deployments.versions import Serving, Source
from workspaces.models import Deployment

_SERVERS = [
    ("triton", Card("Triton", "A model repository, over KServe v2")),
    ("tensorflow", Card("TensorFlow", "A SavedModel, over TensorFlow Serving's APIs")),
    ("command", Card("Command", "Your own server, or a demo app")),
]
_TAKES_OVER = "The new version takes over only when it is ready, with the same address and key."


def _idle_field() -> fields.Duration:
    return fields.Duration(
        label="Sleep after",
        help_text="With no request for this long, it frees its IPUs. The next one wakes it.",
        required=False,
        widget=forms.TextInput({"placeholder": "the longest allowed", "autocapitalize": "off"}),
    )


class DeployForm(forms.Form):
    replaces = forms.ChoiceField(label="Deploy as", required=False, help_text=_TAKES_OVER)
    name = forms.CharField(required=False)
    server = forms.ChoiceField(widget=Cards, choices=_SERVERS)
    path = code_field("Path", "The model's folder; or a command's script or folder.", "models")
    command = code_field("Command", "It must serve HTTP, best on $PORT.", "uvicorn app:app")
    machine_type = fields.machine_type_field()
    idle_seconds = _idle_field()


class SettingsForm(forms.Form):
    name = forms.CharField()
    idle_seconds = _idle_field()


@signed_in
def from_workspace(request: Request, id: UUID) -> HttpResponse:
    source = Source.of_workspace(find_usable(request, id), request.user)
    intro = (
        f"It serves {source.name} as it is saved now, without your home folder. Later edits change nothing."
    )
    return _deploy(request, source, "", intro, reverse("workspace", args=[id]))


@signed_in
def from_run(request: Request, id: UUID, n: int) -> HttpResponse:
    worker = find_worker(request, id, n)
    intro = f"It serves the files that {worker} ran with. Its /outputs are the folder “outputs” among them."
    path = "outputs/models" if "models" in worker.outputs else "outputs"
    return _deploy(request, Source.of_run(worker, request.user), path, intro, reverse("job", args=[id]))


@signed_in
def edit(request: Request, id: UUID) -> HttpResponse:
    """Ask for a deployment's name and idle time."""
    permissions.require_use(request.user, deployment := find_deployment(request, id))

    def act(name: str, idle_seconds: int | None) -> HttpResponse:
        deployments.change(
            deployment,
            None,
            {},
            actor=request.user,
            name=name,
            idle_seconds="longest" if idle_seconds is None else idle_seconds,
        )
        return redirect("deployment", id)

    form = SettingsForm(
        posted(request), initial={"name": deployment.name, "idle_seconds": deployment.idle_seconds}
    )
    intro = (
        "To serve something else, choose Deploy on a workspace or a run, and there choose this deployment."
    )
    back = reverse("deployment", args=[id])
    return question(request, form, act, title=f"Edit {deployment}", intro=intro, button="Save", back=back)


def _deploy(request: Request, source: Source, path: str, intro: str, back: str) -> HttpResponse:
    role = permissions.role_in(request.user, source.project.id)
    found = Deployment.objects.visible_to(request.user).filter(project=source.project)
    existing = {str(each.id): each for each in found if permissions.may_use(role, request.user, each)}
    initial: dict[str, Any] = {
        "name": source.name,
        "server": "triton",
        "path": path,
        "machine_type": source.machine_type,
    }
    if earlier := existing.get(request.GET.get("replaces", "")):
        version = earlier.version
        initial |= {name: getattr(version, name) for name in ("server", "path", "command")}
        initial |= {"replaces": str(earlier.id), "machine_type": version.machine_type_id}
    form = DeployForm(posted(request), initial=initial)
    if existing:
        updates = [(id, f"A new version of {each}") for id, each in existing.items()]
        cast(forms.ChoiceField, form.fields["replaces"]).choices = [("", "A new deployment"), *updates]
    else:
        del form.fields["replaces"]

    def act(name: str, idle_seconds: int | None, replaces: str = "", **given: str) -> HttpResponse:
        serving = cast(Serving, given | {"command": given["command"] if given["server"] == "command" else ""})
        if replaces:
            deployments.change(
                existing[replaces], source, serving, actor=request.user, idle_seconds=idle_seconds
            )
            return redirect("deployment", replaces)
        made, key = deployments.create(name, source, serving, actor=request.user, idle_seconds=idle_seconds)
        return with_key(request, made.id, key)

    return question(request, form, act, title="Deploy", intro=intro, button="Deploy", back=back)
