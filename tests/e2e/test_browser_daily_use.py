"""Projects, private repositories, sharing and jobs, as a researcher takes them in Chromium."""

import re
import tarfile

import pytest
from playwright.sync_api import expect

from tests.agent.harness import BUBBLEWRAP
from tests.agent.services import Services, commit, git, wheel
from tests.e2e.test_browser import IN_JUPYTER, click, in_terminal, menu, photograph
from tests.lab.visit import notebook_with, sign_in
from tests.support.installation import running_podbay
from tests.support.jobs import CLUSTER_STYLE

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    services = Services(tmp_path_factory.mktemp("services"))
    yield services
    services.close()


@pytest.fixture(scope="module")
def running():
    with running_podbay(BUBBLEWRAP) as podbay:
        yield podbay


@pytest.fixture
def podbay(running, page):
    page.on("dialog", lambda dialog: dialog.accept())
    sign_in(running, page)
    page.goto(running.url)
    yield running
    running.api.clear()


def downloaded(page, name):
    with page.expect_download() as download:
        click(page, name, "link")
    with tarfile.open(download.value.path()) as archive:
        return {
            each.name.partition("/")[2]: archive.extractfile(each).read() for each in archive if each.isfile()
        }


def test_a_team_opens_a_link_into_a_private_repository_and_commits_from_lab(podbay, page, services):
    podbay.sign_up("colleague")
    click(page, "Projects", "link")
    click(page, "Create a project", "link")
    page.get_by_label("Name").fill("<i>Vision</i>")
    click(page, "Create")
    click(page, "Add a member", "link")
    page.get_by_label("Username").fill("colleague")
    click(page, "Save")
    expect(page.get_by_text("colleague is now an editor.")).to_be_visible()
    click(page, "<i>Vision</i>", "link")
    click(page, "Add a secret", "link")
    page.get_by_label("Name", exact=True).fill("HF TOKEN")
    page.get_by_label("Value").fill("hunter2")
    click(page, "Store")
    expect(page.get_by_text("cannot be a variable's name")).to_be_visible()
    assert "hunter2" not in page.content()
    page.get_by_label("Name", exact=True).fill("HF_TOKEN")
    page.get_by_label("Value").fill("hunter2")
    click(page, "Store")
    project_page = page.url

    commit(origin := services.root / "private/project", {"README.md": ""})
    git(origin, "checkout", "-b", "feature/x")
    commit(origin, {"a b/x.ipynb": notebook_with("'from the branch'"), "requirements.txt": "numpy=1\n"})
    git(origin, "checkout", "trunk")
    page.goto(f"{podbay.url}/workspaces/new/")
    page.get_by_label("Name").fill("Linked")
    address = services.url.replace("://", f"://me:{services.password}@")
    page.get_by_label("Git repository").fill(
        f"{address}/private/project/blob/feature/x/a%20b/x.ipynb?plain=1#L3"
    )
    page.get_by_label("Project", exact=True).select_option(label="<i>Vision</i>")
    page.get_by_role("radio", name="Other").check()
    page.get_by_label("Other image").fill("graphcore/pytorch:3.3.0")
    photograph(page, "form-project")
    click(page, "Create and start")
    page.wait_for_url(IN_JUPYTER)
    expect(page.get_by_text("from the branch")).to_be_visible()
    expect(page.get_by_text(re.compile(r"numpy=1 \(requirements.txt, line 1\)"))).to_be_visible()
    assert "HUNTER2" in in_terminal(page, "echo $HF_TOKEN | tr a-z A-Z; echo more >> /notebooks/README.md")

    page.locator(".lm-TabBar-tab[title='Git']").click()
    edited = notebook_with("'changed in the workspace'")
    podbay.api.jupyter(podbay.api("GET", "/workspaces")["items"][0]).write("a b/x.ipynb", edited)
    page.locator("#jp-git-sessions").get_by_text("x.ipynb").last.hover()
    page.get_by_title("Diff this file").locator("visible=true").click()
    expect(page.locator(".jp-git-diff-root")).to_contain_text("changed in the workspace")
    page.get_by_text("README.md").last.hover()
    page.get_by_title("Stage this change").locator("visible=true").click()
    page.get_by_placeholder("Summary").fill("From Lab")
    page.get_by_role("button", name="Commit", exact=True).click()
    expect(page.get_by_text("Committed changes.")).to_be_visible()
    photograph(page, "lab-git")
    menu(page, "Git", "Push to Remote")
    expect(page.get_by_text("Successfully pushed")).to_be_visible()
    assert git(origin, "log", "-1", "--format=%s by %an", "feature/x") == "From Lab by admin"

    [workspace] = podbay.api("GET", "/workspaces")["items"]
    for address in (workspace["console_url"], project_page):
        page.goto(address)
        assert services.password not in page.content() + podbay.logs()
    expect(page.get_by_text("GIT_TOKEN_127_0_0_1")).to_be_visible()
    photograph(page, "project")
    page.goto(workspace["console_url"])
    expect(page.get_by_text("graphcore/pytorch:3.3.0 means Podbay's own")).to_be_visible()
    expect(page.get_by_text("at feature/x")).to_be_visible()


def test_a_workspace_is_plotted_reset_forked_shared_downloaded_and_restored(podbay, page, services):
    commit(
        services.root / "public",
        {"tensorboard-1.0-py3-none-any.whl": wheel("tensorboard"), "notes.txt": "mine"},
    )
    workspace = podbay.api.create("Daily", repository=f"{services.url}/public", machine_type="IPUx1")
    page.goto(f"{workspace['console_url']}?open")
    page.wait_for_url(IN_JUPYTER)
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)
    page.locator(".jp-LauncherCard", has_text="TensorBoard").click()
    expect(page.frame_locator("iframe").get_by_text("This workspace has no TensorBoard")).to_be_visible()
    assert "Successfully installed" in in_terminal(page, "pip install --no-index ./*.whl")

    page.goto(workspace["console_url"])
    expect(page.get_by_role("img", name="Memory over time")).to_be_visible()
    page.get_by_text("Use it as a remote Jupyter server").click()
    expect(page.locator("#server-url")).to_contain_text(podbay.api.jupyter(workspace).url)
    page.get_by_text("Share a launch link").click()
    launch_url = page.locator("#launch-url").inner_text()
    photograph(page, "workspace")
    click(page, "Fork", "link")
    click(page, "Fork and start")
    page.wait_for_url(IN_JUPYTER)
    assert podbay.run("exec", "Daily (fork)", "sh", "-c", "tensorboard; cat notes.txt") == "tensorboard\nmine"

    page.goto(workspace["console_url"])
    click(page, "Reset environment", "link")
    click(page, "Reset environment and restart")
    page.wait_for_url(IN_JUPYTER)
    assert podbay.run("exec", "Daily", "sh", "-c", "command -v tensorboard; cat notes.txt") == "mine"
    page.goto(workspace["console_url"])
    expect(page.get_by_role("row", name="admin stopped it.")).to_be_visible()
    assert downloaded(page, "Download")["notes.txt"] == b"mine"
    click(page, "Delete", "link")
    click(page, "Delete the workspace")
    click(page, "Trash", "link")
    photograph(page, "trash")
    page.get_by_role("listitem").filter(has=page.get_by_text("Daily", exact=True)).get_by_role(
        "button"
    ).click()
    expect(page.get_by_text("Restored Daily.")).to_be_visible()

    page.goto(launch_url)
    expect(page.get_by_label("Git repository")).to_have_value(f"{services.url}/public")
    expect(page.get_by_role("radio", name="IPUx1 1 IPU")).to_be_checked()
    expect(page.get_by_text("nothing has started")).to_be_visible()
    assert podbay.api("GET", "/workspaces")["count"] == 2

    page.goto(f"{podbay.url}/admin/catalog/")
    click(page, "Add a repository", "link")
    page.get_by_label("Title").fill("Our course")
    page.get_by_label("Git repository").fill("https://git.example.org/course/notebooks")
    click(page, "Add")
    page.goto(podbay.url)
    page.get_by_role("link", name="Our course").click()
    expect(page.get_by_label("Name")).to_have_value("Our course")


def test_tensorboard_opens_from_a_tensorflow_workspace(podbay, page):
    workspace = podbay.api.create(image="graphcore/tensorflow:2", machine_type="IPUx1")
    podbay.api.jupyter(workspace).run(
        "import tensorflow as tf\n"
        "with tf.summary.create_file_writer('runs/first').as_default():\n"
        "    for step in range(9): tf.summary.scalar('my_loss', 1 / (step + 1), step); tf.summary.flush()"
    )
    page.goto(f"{workspace['console_url']}?open")
    page.wait_for_url(IN_JUPYTER)
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)
    page.locator(".jp-LauncherCard", has_text="TensorBoard").click()
    expect(page.frame_locator("iframe").get_by_text("my_loss").locator("visible=true").first).to_be_visible()
    photograph(page, "tensorboard")


def test_a_job_from_a_file_shows_its_log_live_and_one_from_lab_keeps_its_notebook(podbay, page):
    click(page, "Jobs", "link")
    click(page, "Create a job", "link")
    script = "printf '10%%\\r100%% <b>\\n'; while [ ! -e /storage/go ]; do sleep 0.1; done; echo last"
    page.get_by_label("Or paste it").fill(CLUSTER_STYLE.replace("hostIPC", "hostIpc"))
    click(page, "Create")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean hostIPC?")
    content = CLUSTER_STYLE.replace("gc-monitor", script).encode("utf-8-sig")
    page.get_by_label("IPUJob file").set_input_files(
        {"name": "j.yaml", "mimeType": "text/yaml", "buffer": content}
    )
    click(page, "Create")
    expect(page.locator("#log")).to_have_text("größer\n100% <b>\n")
    expect(page.get_by_text("All instances running")).to_be_visible()
    photograph(page, "job")
    for storage in podbay.data.glob("host/storage/project-*/storage"):
        (storage / "go").touch()
    expect(page.locator("#log")).to_contain_text("last")
    expect(page.get_by_text("All instances done")).to_be_visible()

    jupyter = podbay.api.jupyter(podbay.api.create(machine_type="IPUx1"))
    jupyter.write("train.ipynb", notebook_with("print(epochs * 7)"))
    page.goto(f"{jupyter.url}lab/tree/train.ipynb")
    expect(page.get_by_role("link", name="Podbay: Test")).to_be_visible()
    page.locator(".jp-Notebook .jp-InputPrompt").click(button="right")
    with page.expect_popup() as opened:
        page.get_by_text("Run as Job…").click()
    form = opened.value
    expect(form.get_by_label("Notebook or script")).to_have_value("train.ipynb")
    form.get_by_label("Parameters").fill("epochs=6")
    photograph(form, "run-as-job")
    click(form, "Run")
    expect(form.get_by_text("All instances done")).to_be_visible()
    assert b'"42\\n"' in downloaded(form, "Download outputs")["train.ipynb"]
    click(form, "Jobs", "link")
    expect(form.get_by_text("Completed")).to_have_count(2)
    photograph(form, "jobs")
