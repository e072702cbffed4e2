"""A lesson in Chromium: from the roster to the teacher reading a participant's notebook."""

import re

from playwright.sync_api import expect

from tests.agent.harness import BUBBLEWRAP
from tests.lab.visit import NOTEBOOK, notebook_with
from tests.support.installation import PASSWORD, running_podbay

ROSTER = "Spring term;;\r\n\r\nName;E-Mail\r\nZoë Müller;zoe@example.org\r\nBen;ben@example.org\r\n".encode(
    "cp1252"
)
EXERCISE = """import os, IPython
print(6 * 7, os.environ["WANDB_MODE"], os.access(os.environ["PODBAY_STORAGE"], os.W_OK))
IPython.display.HTML("<b>Bold</b><script>window.ran = 1</script><img src=x onerror='window.ran = 1'>")"""
UPLOAD = """([address, content]) =>
    fetch(address, {method: "PUT", body: JSON.stringify({type: "file", format: "text", content})})"""


def press(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).first.click()


def test_a_lesson(browser, page):
    with running_podbay(BUBBLEWRAP) as podbay:
        podbay.sign_in(page)
        press(page, "Projects", "link")
        press(page, "Create a project", "link")
        page.get_by_label("Name").fill("Course")
        press(page, "Create")
        press(page, "Add a variable", "link")
        page.get_by_label("Name").fill("WANDB_MODE")
        page.get_by_label("Value").fill("disabled")
        press(page, "Store")
        home = page.url

        press(page, "Reserve IPUs", "link")
        page.get_by_label("IPUs").fill("8")
        page.get_by_label("Start").fill(
            page.evaluate("new Date().toLocaleString('sv').slice(0, 16).replace(' ', 'T')")
        )
        press(page, "Reserve")
        expect(page.get_by_text("Course: 8 IPUs, granted").first).to_be_visible()

        page.goto(home)
        press(page, "Send a roster", "link")
        page.get_by_label("Roster file").set_input_files(
            {"name": "a.csv", "mimeType": "text/csv", "buffer": ROSTER}
        )
        press(page, "Invite them")
        invitation = (
            page.get_by_role("listitem").filter(has_text="zoe@example.org").locator("pre").inner_text()
        )
        recipe = {"template": "using-ipus", "machine_type": "IPUx1", "project": "Course", "start": False}
        launch_link = podbay.api.create("Week 1", **recipe)["class_url"]

        with browser.new_context() as context:
            context.set_default_timeout(120_000)
            student = context.new_page()
            student.goto(invitation)
            press(student, "Join as zoe")
            for field in student.locator("[type=password]").all():
                field.fill(PASSWORD)
            press(student, "Set the password")
            expect(
                student.get_by_text("No workspaces yet.")
            ).to_be_visible()  # the teacher's is not theirs to see
            student.goto(launch_link)
            press(student, "Create and start")
            student.wait_for_url(re.compile("/s/.*/lab"))
            base = student.url.partition("/lab")[0]
            student.evaluate(UPLOAD, [f"{base}/api/contents/{NOTEBOOK}", notebook_with(EXERCISE)])
            student.goto(f"{base}/lab/tree/{NOTEBOOK}?reset")
            expect(student.get_by_text(re.compile(r"\| Idle"))).to_be_visible()
            student.locator(".jp-Notebook:visible .cm-content").click()
            student.keyboard.press("Control+Enter")
            expect(student.get_by_text("Bold", exact=True)).to_be_visible()

            page.goto(home)
            row = page.get_by_role("row").filter(has_text="Zoë Müller")
            expect(row).to_contain_text("Running")
            press(page, "Stop all participants", "link")
            press(page, "Stop them all")
            expect(row).to_contain_text("Stopped")
            student.goto(launch_link)
            expect(student.get_by_text("You have this already")).to_be_visible()

        row.get_by_role("link", name="Files").click()
        press(page, NOTEBOOK, "link")
        expect(page.get_by_text("42 disabled False")).to_be_visible()
        expect(page.locator("article b")).to_have_text("Bold")
        assert page.evaluate("window.ran") is None
        assert "42 disabled False" in podbay.run(
            "files", re.search("workspaces/([^/]+)", page.url)[1], NOTEBOOK
        )
