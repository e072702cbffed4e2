"""The whole path, as a new user takes it in Chromium, on Docker."""

import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.agent.services import commit, wheel
from tests.support.installation import running_podbay

IN_JUPYTER = re.compile(r"http://[0-9a-f-]{36}\.localhost:\d+/s/\w+/(lab|tree|notebooks)")


@pytest.fixture(scope="module")
def podbay():
    with running_podbay("docker") as podbay:
        yield podbay


def photograph(page, name):
    """With PODBAY_TEST_SCREENSHOTS set to a folder, the walk leaves pictures there."""
    if folder := os.environ.get("PODBAY_TEST_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png", full_page=True)


def click(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).first.click()


def menu(page, *names):
    page.get_by_role("menuitem", name=names[0], exact=True).click()
    for name in names[1:]:
        page.locator(".lm-Menu-itemLabel").get_by_text(name, exact=True).last.click()


def in_terminal(page, command):
    """Typed into Lab's terminal. Its screen is a canvas, so the answer is read from its socket."""
    screen = []
    with page.expect_websocket(lambda socket: "terminals" in socket.url) as opened:
        menu(page, "File", "New", "Terminal")
    opened.value.on("framereceived", screen.append)
    page.locator(".jp-Terminal:visible").click()
    page.keyboard.type(f"{command}; echo EN''D\n")
    for _ in range(600):
        if "END" in "".join(screen):
            return "".join(screen)
        page.wait_for_timeout(150)
    raise AssertionError(screen)


def run_all_cells(page):
    """Of the template that ports a model."""
    expect(page.get_by_text(re.compile(r"\| Idle"))).to_be_visible()
    menu(page, "Run", "Run All Cells")
    expect(page.locator(".jp-OutputArea .widget-hprogress").first).to_be_attached(timeout=180_000)
    expect(page.locator(".jp-OutputArea .jp-RenderedImage img").first).to_be_attached(timeout=180_000)
    expect(page.locator(".jp-InputPrompt", has_text="*")).to_have_count(0, timeout=300_000)
    expect(page.locator(".jp-InputPrompt", has_text="[ ]")).to_have_count(0)  # none follows an error
    page.locator(".jp-OutputArea .jp-RenderedImage img").last.scroll_into_view_if_needed()


def test_a_new_user_trains_a_model_stops_and_finds_everything_again(podbay, page):
    page.goto(podbay.url)
    click(page, "sign up", "link")
    page.get_by_label("Username").fill("researcher")
    page.get_by_label("Password").fill("a long test password")
    photograph(page, "sign-up")
    click(page, "Sign Up")
    expect(page.get_by_text("must be approved")).to_be_visible()
    podbay.run("admin", "users", "approve", "researcher")
    click(page, "Back to sign-in", "link")
    page.get_by_label("Login").fill("researcher")
    page.get_by_label("Password").fill("a long test password")
    click(page, "Sign In")
    expect(page.get_by_text("No workspaces yet")).to_be_visible()
    photograph(page, "empty")

    page.get_by_role("link", name="Port a PyTorch model").click()
    click(page, "Create and start")
    expect(page.get_by_text("Start the sandbox")).to_be_visible()
    photograph(page, "starting")
    page.wait_for_url(IN_JUPYTER)
    lab_address = page.url
    run_all_cells(page)
    photograph(page, "notebook")
    menu(page, "File", "Save All")

    [files] = podbay.data.glob("host/storage/*/notebooks")
    (files / "tool-1.0-py3-none-any.whl").write_bytes(wheel("tool"))
    screen = in_terminal(page, "gc-monitor; pip install --no-index ./tool-*.whl; echo mine > work.txt")
    assert "reconfigurable IPUs" in screen
    assert "Successfully installed tool" in screen
    menu(page, "Settings", "Theme", "JupyterLab Dark")
    expect(page.locator("body")).to_have_attribute("data-jp-theme-name", "JupyterLab Dark")

    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(podbay.url)
    expect(page.get_by_text(re.compile(r"5 h 5\d min left"))).to_be_visible()
    photograph(page, "list")
    click(page, "Stop")
    expect(page.get_by_text("Stopped", exact=True)).to_be_visible()
    assert podbay.api.ipus_free() == 16

    page.goto(lab_address)  # a link to an ended session leads to its workspace
    expect(page.locator(".lead")).to_contain_text("researcher stopped it.")
    photograph(page, "stopped")
    click(page, "Start")
    page.wait_for_url(IN_JUPYTER)
    expect(page.locator("body")).to_have_attribute("data-jp-theme-name", "JupyterLab Dark")
    expect(page.locator(".jp-DirListing-itemText", has_text="work.txt")).to_be_visible()
    assert "TOOL" in in_terminal(page, "tool | tr a-z A-Z")

    page.goto(podbay.url)
    page.locator("td .title").click()
    click(page, "Edit", "link")
    page.get_by_label("Name").fill("<b>实验</b> 🚀")
    page.get_by_label("Time limit").fill("90 min")
    click(page, "Save")
    expect(page.get_by_role("heading", level=1)).to_have_text("<b>实验</b> 🚀")
    expect(page.get_by_text("1 h 30 min", exact=True)).to_be_visible()
    click(page, "Delete", "link")
    click(page, "Delete the workspace")
    expect(page.get_by_text("No workspaces yet")).to_be_visible()


@pytest.mark.full
def test_a_repository_by_keyboard_on_a_phone_with_mistakes_on_the_way(podbay, page):
    commit(podbay.root / "project", {"analysis.py": "print(1)\n"})
    page.set_viewport_size({"width": 375, "height": 740})
    page.emulate_media(color_scheme="dark")
    podbay.sign_in(page)
    click(page, "Create New Workspace", "link")
    expect(page.get_by_label("Name")).to_be_focused()
    page.keyboard.type("Project")
    page.keyboard.press("Tab")
    page.keyboard.type("not an address\n")

    repository = page.get_by_label("Git repository")
    expect(repository).to_be_focused()
    expect(repository).to_have_accessible_description(re.compile("This is not a Git address"))
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    photograph(page, "phone-form")
    repository.fill(str(podbay.root / "project"))
    page.get_by_label("Ref", exact=True).fill("master")
    page.get_by_label("Jupyter Notebook").check()
    page.keyboard.press("Enter")

    expect(page.locator(".lead")).to_contain_text("trunk")
    expect(page.locator("#log")).to_contain_text("master")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    photograph(page, "phone-failed")
    click(page, "Edit", "link")
    page.get_by_label("Ref", exact=True).fill("")
    page.keyboard.press("Enter")
    click(page, "Start")
    page.wait_for_url(re.compile(r"/s/\w+/tree"))
    expect(page.get_by_text("analysis.py")).to_be_visible()

    notebook_address = page.url
    page.goto(podbay.url)
    click(page, "Sign out")
    expect(page.get_by_role("heading", name="Sign In")).to_be_visible()
    page.wait_for_timeout(2500)  # the gateway looks again every two seconds
    page.goto(notebook_address)
    expect(page.get_by_role("heading", name="Sign In")).to_be_visible()
    podbay.api.clear()


@pytest.mark.full
def test_a_waiting_person_sees_their_place_and_gets_in_when_it_is_their_turn(podbay, page):
    holder = podbay.api.create("BERT fine-tuning", machine_type="IPUx16", time_limit_seconds=3600)
    podbay.api.session_in(holder, "running")
    podbay.sign_up("student")
    page.goto(podbay.url)
    page.get_by_label("Login").fill("student")
    page.get_by_label("Password").fill("a long test password")
    click(page, "Sign In")
    click(page, "Create New Workspace", "link")
    photograph(page, "form")
    page.get_by_label("Name").fill("First steps")
    click(page, "Create and start")

    expect(page.get_by_text("You are number 1 in the queue")).to_be_visible()
    expect(
        page.get_by_text(re.compile("Waiting for 4 IPUs to come free.*at the latest", re.S))
    ).to_be_visible()
    photograph(page, "queued")
    podbay.api.stop(holder)
    page.wait_for_url(IN_JUPYTER)
    expect(page.locator(".jp-Launcher")).to_be_visible()
