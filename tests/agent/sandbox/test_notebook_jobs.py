"""Notebooks that run as jobs: their parameters, and the executed copy."""

import json

import pytest

from tests.agent.control_plane import eventually
from tests.agent.services import commit
from workspaces.protocol import Source
from workspaces.recipes.jobs.runs import command_for

SECRET = "hf_a-long-secret"


def run(host, folder, sources, parameters):
    """The first cell is tagged, if there are several."""
    cells = [
        {"cell_type": "code", "source": source, "metadata": {}, "outputs": [], "execution_count": None}
        for source in sources
    ]
    if cells[1:]:
        cells[0]["metadata"]["tags"] = ["parameters"]
    notebook = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    commit(folder, {"a.ipynb": json.dumps(notebook)})
    return host.order(
        source=Source(kind="folder", location=str(folder)),
        command=command_for("a.ipynb", parameters),
        secrets={"TOKEN": SECRET, "SHORT": "stream"},
    ).ready()


def executed(job):
    file = job.files.parent / "outputs/a.ipynb"
    return file.read_text() if file.exists() else ""


def test_the_executed_notebook_is_masked_like_the_log(host, tmp_path):
    leak = (
        "import os, IPython.display as d\nsecret = os.environ['TOKEN']\n"
        "print('rounds', rounds, secret[:5], end='', flush=True); print(secret[5:])\n"
        "d.display({'text/html': secret, 'application/json': {secret: [secret]}}, raw=True)\n"
        "raise KeyError(secret)"
    )
    job = run(host, tmp_path, ["rounds, key = 3, ''", leak], {"rounds": 10, "key": SECRET})
    assert job.gone().exit_code == 1 and "rounds 10 ***" in job.log
    notebook = json.loads(executed(job))
    assert SECRET not in executed(job) + job.log and notebook["metadata"]["kernelspec"]["name"] == "python3"
    printed, shown, error = notebook["cells"][-1]["outputs"]
    assert (printed["output_type"], printed["text"]) == ("stream", ["rounds 10 ***\n"])
    assert shown["data"]["application/json"] == {"***": ["***"]} and error["evalue"] == "'***'"


@pytest.mark.full
def test_it_is_masked_too_if_the_job_is_cut_off(host, tmp_path):
    job = run(host, tmp_path, ["import os, time; print('it is', os.environ['TOKEN'])", "time.sleep(999)"], {})
    eventually(lambda: "it is ***" in executed(job), "the first cell's output", seconds=90)
    host.first_process(*host.sandboxes()).terminate()
    job.gone()
    assert SECRET not in executed(job)
    assert json.loads(executed(job))["cells"][0]["outputs"][0]["text"] == ["it is ***\n"]


def test_a_parameter_that_the_notebook_would_overwrite_is_refused(host, tmp_path):
    job = run(host, tmp_path, ["rounds = 3\nprint(rounds)"], {"rounds": 10})
    assert job.gone().exit_code == 1 and not executed(job)
    assert "Cell 1 sets rounds, so your value would not be used." in job.log and "Add Tag" in job.log
