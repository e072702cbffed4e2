"""Adding keys in the console and through the API."""

from datetime import timedelta

from django.utils import timezone

from podbay.accounts import tokens
from podbay.accounts.models import SshKey
from tests.ssh.laptop import make_key
from tests.support.world import Api
from workspaces.models import Event, GitKey


def test_a_pasted_key_is_listed_by_its_comment_until_it_is_removed(world, tmp_path, configure):
    configure(jump_host="ssh.example.org:2222")
    console, public = (
        world.console(world.user()),
        make_key(tmp_path / "id", "-t", "ed25519", "-C", "<b>laptop"),
    )
    page = console.post("/account/ssh-key/", {"key": public}, follow=True).text
    assert "&lt;b&gt;laptop" in page
    assert "[ssh.example.org]:2222 ssh-ed25519 " in page
    assert "added that key already" in console.post("/account/ssh-key/", {"key": public}).text
    world.api(world.user("other"))("POST", "/me/ssh-keys", {"key": public}, expect=201)

    workspace = world.workspace(name="My model", start=False)
    page = console.get(f"/workspaces/{workspace.id}/").text
    assert f"ssh -J researcher@ssh.example.org:2222 podbay@{workspace.id}.podbay" in page
    assert "vscode://vscode-remote/ssh-remote+podbay@my-model.podbay/notebooks" in page
    console.post(f"/account/ssh-keys/{world.user().ssh_keys.get().id}/delete/")
    assert not world.user().ssh_keys.exists()


def test_a_private_key_is_neither_stored_nor_shown(world, tmp_path):
    make_key(tmp_path / "id")
    private, console = (tmp_path / "id").read_text(), world.console(world.user())
    for path, field in (("/account/ssh-key/", "key"), ("/account/git-key/known-hosts/", "known_hosts")):
        page = console.post(path, {field: private}).text
        assert "That is a private key" in page
        assert private.splitlines()[2] not in page
    assert (
        world.api(world.user())("POST", "/me/ssh-keys", {"key": private}, expect=422)["code"] == "private_key"
    )
    assert not (
        SshKey.objects.exists() or GitKey.objects.exists() or Event.objects.filter(kind__contains="key")
    )


def test_a_token_that_expires_adds_no_key(world, tmp_path):
    _, secret = tokens.issue(world.user(), "brief", expires_at=timezone.now() + timedelta(days=1))
    Api(secret)("POST", "/me/ssh-keys", {"key": make_key(tmp_path / "id")}, expect=403)


def test_a_deploy_key_is_made_shown_and_deleted(world, course):
    console, project = world.console(course.assistant), f"/projects/{course.project.id}/"
    page = console.post(f"{project}deploy-key/", follow=True).text
    assert GitKey.objects.get(project=course.project).public_key in page
    console.post(f"{project}deploy-key/delete/")
    assert not GitKey.objects.exists()
