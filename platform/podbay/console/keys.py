"""SSH keys: a person's public keys, their Git key, and a project's deploy key."""

from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.views.decorators.http import require_POST

from podbay.accounts import ssh_keys
from podbay.console.fields import code_area
from podbay.console.pages import Request, posted, question, signed_in
from podbay.console.projects import find_project
from workspaces.models import Project, Role
from workspaces.projects import git_keys
from workspaces.recipes.ssh_keys import holds_private_key


class KeyTextForm(forms.Form):
    def full_clean(self) -> None:
        """Check the form, and forget a private key, so that it does not come back in the page."""
        super().full_clean()
        self.data = {name: text for name, text in self.data.items() if not holds_private_key(text)}


class SshKeyForm(KeyTextForm):
    key = code_area("Public key", "All of a file such as ~/.ssh/id_ed25519.pub.", rows=4)
    name = forms.CharField(help_text="Such as “laptop”. By default, the key's comment.", required=False)


class KnownHostsForm(KeyTextForm):
    known_hosts = code_area(
        "Known hosts",
        "The lines that ssh-keyscan SERVER prints, once you have checked them with that server's operator. "
        "github.com, gitlab.com and bitbucket.org are known already.",
        rows=6,
    )


@signed_in
def add_ssh_key(request: Request) -> HttpResponse:
    """Ask for a public key, and add it."""

    def act(key: str, name: str) -> HttpResponse:
        messages.success(request, f"Added {ssh_keys.add(request.user, key, name).name}.")
        return redirect("account")

    intro = "With it you pass the jump host, and reach your sessions by ssh -J with no Podbay client."
    form, back = SshKeyForm(posted(request)), reverse("account")
    return question(request, form, act, title="Add an SSH key", intro=intro, button="Add", back=back)


@signed_in
@require_POST
def remove_ssh_key(request: Request, id: UUID) -> HttpResponse:
    """Remove one of a person's own keys."""
    key = get_object_or_404(request.user.ssh_keys, pk=id)
    ssh_keys.remove(key, actor=request.user)
    messages.success(request, f"Removed {key.name}. Connections that used it are closing.")
    return redirect("account")


@signed_in
@require_POST
def make_git_key(request: Request, id: UUID | None = None) -> HttpResponse:
    """Make a project's deploy key, or with no `id` the person's own Git key."""
    git_keys.store(project := _project(request, id), actor=request.user)
    messages.success(
        request, "Made the key. Give it to your Git server; sessions get it from their next start."
    )
    return redirect(_page_of(project))


@signed_in
def set_known_hosts(request: Request, id: UUID | None = None) -> HttpResponse:
    """Ask for the Git servers that a key is for."""
    project = _project(request, id)

    def act(known_hosts: str) -> HttpResponse:
        git_keys.store(project, actor=request.user, known_hosts=known_hosts)
        messages.success(request, "Stored the known hosts. Sessions get them from their next start.")
        return redirect(_page_of(project))

    key = git_keys.find(request.user, project)
    form = KnownHostsForm(posted(request), initial={"known_hosts": key.known_hosts if key else ""})
    intro = "A repository is cloned over SSH only from a server that shows a known host key."
    title = f"Git servers of {project}" if project else "Your Git servers"
    return question(request, form, act, title=title, intro=intro, button="Store", back=_page_of(project))


@signed_in
def delete_git_key(request: Request, id: UUID | None = None) -> HttpResponse:
    """Ask whether to delete a key, and do so."""
    project = _project(request, id)

    def act() -> HttpResponse:
        git_keys.delete(project, actor=request.user)
        messages.success(request, "Deleted the key. Remove it from your Git server too.")
        return redirect(_page_of(project))

    title = f"Delete the deploy key of {project}?" if project else "Delete your Git key?"
    intro = "Its known hosts go with it. Sessions that are running still have it."
    back = _page_of(project)
    return question(request, None, act, title=title, intro=intro, button="Delete", danger=True, back=back)


def _project(request: Request, id: UUID | None) -> Project | None:
    return find_project(request, id, Role.EDITOR) if id else None


def _page_of(project: Project | None) -> str:
    return reverse("project", args=[project.id]) if project else reverse("account")
