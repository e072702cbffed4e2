"""A cell's output outlasts the tab that ran it."""

import json

import pytest
from playwright.sync_api import expect

from tests.agent.control_plane import eventually
from tests.lab.visit import BOTH, NOTEBOOK, PAGES, notebook_with

COUNT = """import itertools, os, time
for n in itertools.takewhile(lambda _: not os.path.exists("enough"), itertools.count()):
    print("tick", n); time.sleep(0.2)
'all done'"""


def saved_cells(visit):
    return json.loads((visit.files() / NOTEBOOK).read_text())["cells"]


def ticks(text):
    return [int(word) for word in text.split() if word.isdigit()]


def saved_ticks(visit):
    return ticks("".join("".join(output.get("text", "")) for output in saved_cells(visit)[0]["outputs"]))


@pytest.mark.parametrize("interface", BOTH)
def test_output_reaches_the_file_with_no_tab_and_goes_on_in_the_next(visit, interface):
    page, output = visit.page, visit.page.locator(".jp-OutputArea")
    page.on("dialog", lambda dialog: dialog.accept())
    visit.create().open(interface, COUNT)
    visit.type("")
    page.keyboard.press("Control+End")
    page.keyboard.type("  # edited, and not saved")
    page.keyboard.press("Control+Enter")
    expect(output).to_contain_text("tick 2")
    shown = ticks(output.inner_text())[-1]
    page.goto("about:blank")

    eventually(lambda: len(saved_ticks(visit)) > shown + 15, "output in the file")
    assert "not saved" in "".join(saved_cells(visit)[0]["source"])
    page.goto(visit.session["url"] + PAGES[interface])
    expect(output).to_contain_text(f"tick {shown + 15}")
    expect(output).to_contain_text(f"tick {saved_ticks(visit)[-1] + 15}")
    expect(page.locator(".jp-InputPrompt").first).to_contain_text("*")
    (visit.files() / "enough").touch()
    expect(output).to_contain_text("all done")
    expect(page.locator(".jp-InputPrompt").first).to_contain_text("[1]")
    everything = ticks(page.locator(".jp-OutputArea-output").first.inner_text())
    assert everything == list(range(len(everything)))

    visit.type("")
    page.keyboard.press("Control+End")
    page.keyboard.type(", and then saved")
    page.keyboard.press("Control+s")
    eventually(lambda: "then saved" in "".join(saved_cells(visit)[0]["source"]), "a save with no question")
    assert saved_ticks(visit) == everything and visit.dialog.all_inner_texts() == []


def test_cells_of_an_old_notebook_that_were_queued_or_never_saved_are_kept_through_a_stop(visit):
    jupyter = visit.podbay.api.jupyter(visit.create().workspace)
    sources = [
        "import os, time\nwhile not os.path.exists('go'): time.sleep(0.05)\nprint('10%\\r100%')",
        "from IPython.display import *\nprint('gone'); clear_output(wait=True)\n"
        "display(HTML('<i>old</i>'), display_id=True).update(HTML('<b>new</b>'))",
        "print('unsaved', flush=True); open('reached', 'w'); time.sleep(999)",
    ]
    cells = [
        {"cell_type": "code", "source": each, "metadata": {}, "outputs": [], "execution_count": None}
        for each in sources[:2]
    ]
    jupyter.write(NOTEBOOK, json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 2}))
    kernel = jupyter.kernel(NOTEBOOK)
    kernel.run("pass")
    for number, source in enumerate(sources):
        kernel.send(source, cellId=f"made-up-{number}")
    kernel.socket.close()
    eventually(lambda: not jupyter.http.get(f"api/kernels/{kernel.id}").json()["connections"], "no client")
    (visit.files() / "go").touch()
    eventually((visit.files() / "reached").exists, "the last cell")
    visit.podbay.api.stop(visit.workspace)

    shown = [
        [each.get("text") or each["data"]["text/html"] for each in cell["outputs"]]
        for cell in saved_cells(visit)
    ]
    assert shown == [[["100%\n"]], [["<b>new</b>"]], [["unsaved\n"]]]
    assert not any("id" in cell for cell in saved_cells(visit))


def test_in_an_old_notebook_output_reaches_its_own_twin_in_the_file_and_in_the_next_tab(visit):
    page, saved = visit.page, {"output_type": "stream", "name": "stdout", "text": "saved"}
    page.on("dialog", lambda dialog: dialog.accept())
    cells = [
        {"cell_type": "code", "source": source, "metadata": {}, "outputs": [saved], "execution_count": 1}
        for source in (COUNT, "train = 1", COUNT)
    ]
    notebook = json.loads(notebook_with("")) | {"cells": cells, "nbformat_minor": 4}
    visit.create().open("lab", content=json.dumps(notebook))
    outputs = page.locator(".jp-OutputArea")
    page.locator(".jp-Notebook .cm-content").nth(2).click()
    page.keyboard.press("Control+Enter")
    expect(outputs.nth(2)).to_contain_text("tick 2")
    page.goto("about:blank")

    def in_the_file():
        return ["".join(cell["outputs"][0]["text"]) for cell in saved_cells(visit)]

    eventually(lambda: "tick" in "".join(in_the_file()), "output in the file")
    page.goto(visit.session["url"] + PAGES["lab"])
    expect(outputs.nth(2)).to_contain_text("tick")
    (visit.files() / "enough").touch()
    expect(outputs.nth(2)).to_contain_text("all done")
    expect(outputs.first).to_have_text("saved")
    assert [text[:5] for text in in_the_file()] == ["saved", "saved", "tick "]
