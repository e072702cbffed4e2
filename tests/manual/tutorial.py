"""Follows docs/tutorial.md in Chromium and a shell, running its commands as they stand in the page."""

import os
import re
import shlex
import subprocess

from playwright.sync_api import expect

from tests.agent.harness import CHECKOUT
from tests.support.installation import running_podbay

PAGE = (CHECKOUT / "docs/tutorial.md").read_text()


def code_blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def start_podbay(mode):
    """Step 1. The port and the data folder are the test's own, so that it can run beside other servers."""

    def use_the_pages_command(podbay):
        program, *arguments = shlex.split(code_blocks("sh")[0])
        podbay.arguments = lambda: [CHECKOUT / program, *arguments, "--port", str(podbay.port)]
        runtime = "docker" if mode == "docker" else "process"
        podbay.variables |= {"PODBAY_DATA_DIR": str(podbay.data), "PODBAY_RUNTIME": runtime}

    return running_podbay(mode, before=use_the_pages_command)


def named(label):
    """A label that the page tells its reader to look for."""
    assert f"**{label}**" in " ".join(PAGE.split()), f"the tutorial does not mention {label}"
    return label


def run_cell(page, number, source):
    """Paste code into a cell and run it. Returns what it printed."""
    cell = page.locator(".jp-Notebook .jp-CodeCell").nth(number - 1)
    cell.locator(".cm-content").click()
    page.keyboard.insert_text(source.strip())
    page.keyboard.press("Shift+Enter")
    expect(cell.locator(".jp-InputPrompt")).to_have_text(f"[{number}]:", timeout=300_000)
    expect(cell.locator(".jp-OutputArea-output").first).to_be_visible()
    return "\n".join(cell.locator(".jp-OutputArea-output").all_inner_texts())


def follow(podbay, page, home, photograph=lambda name: None):
    """Every step after the first. `home` is the reader's home folder."""
    training, testing = code_blocks("python")
    _, fetching = code_blocks("sh")

    page.goto(podbay.sign_in_link)
    page.get_by_role("button", name=named("Sign in as admin")).click()
    expect(page.get_by_text("No workspaces yet")).to_be_visible()
    photograph("console")

    page.get_by_role("link", name=named("Create New Workspace")).click()
    page.get_by_label("Name", exact=True).fill("first-model")
    page.get_by_text(named("IPUx1"), exact=True).click()
    photograph("new-workspace")
    page.get_by_role("button", name=named("Create and start")).click()

    launcher = page.locator(f".jp-LauncherCard[data-category={named('Notebook')}]")
    launcher.filter(has_text=named("Python 3")).click()
    expect(page.get_by_text(re.compile(r"\| Idle"))).to_be_visible()
    output = run_cell(page, 1, training)
    losses = [float(loss) for loss in re.findall(r"Epoch \d: loss ([\d.]+)", output)]
    assert len(losses) == 5 and losses[-1] < losses[0], output
    page.get_by_role("button", name=named("IPUx1 (simulated)")).click()
    expect(page.get_by_role("region", name="IPUs")).to_contain_text("Classifier")
    photograph("trained")

    output = run_cell(page, 2, testing)
    accuracy = re.search(r"Accuracy on new points: (\d+)%", output)
    assert accuracy and int(accuracy[1]) > int(re.search(r"above (\d+)%", PAGE)[1]), output
    assert "Error" not in output

    console = page.context.new_page()
    console.goto(podbay.url)
    console.get_by_role("link", name=named("Account")).click()
    console.get_by_role("textbox").last.fill("tutorial")
    console.get_by_role("button", name=named("Make a token")).click()
    token = console.get_by_text(re.compile(r"^pbt_")).inner_text()
    variables = {"PATH": os.environ["PATH"], "HOME": str(home), "PODBAY_URL": podbay.url}
    return subprocess.run(
        ["bash", "-e", "-c", fetching],
        input=token,
        cwd=CHECKOUT,
        env=variables,
        capture_output=True,
        text=True,
        timeout=300,
    )
