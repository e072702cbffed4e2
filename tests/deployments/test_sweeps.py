"""Sweeps on a real `podbay up` on Docker: through the API, the client and a browser."""

import json
import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.deployments.sweeping import check_sweep
from tests.e2e.test_browser import IN_JUPYTER, click, photograph
from tests.e2e.test_jobs import cell

EVENTS = """
import os, sys
from torch.utils.tensorboard import SummaryWriter

with SummaryWriter(os.environ["PODBAY_OUTPUTS"] + "/runs") as writer:
    for step in range(1000):
        writer.add_scalar("train/loss", lr * (1000 - step), step)
"""


def test_a_sweep_from_its_snapshot_to_its_best_runs_endpoint(podbay):
    name = check_sweep(podbay.api)["name"]
    heading, best, *_ = podbay.run("job", "runs", name, "--sort", "loss").splitlines()
    assert heading.split() == ["NAME", "STATUS", "lr", "gain", "loss", "step"]
    assert best.split() == [f"{name}-worker-1", "Completed", "2", "NaN", "0", "2"]
    assert (
        podbay.run("job", "runs", name, "--csv", "--sort=-lr").splitlines()[1] == "3,Completed,4,nan,2.0,2.0"
    )
    assert "3,loss,1,4.0" in podbay.run("job", "curves", name).splitlines()
    assert "version.txt" in podbay.run("job", "files", f"{name}-worker-0")

    again = json.loads(podbay.run("job", "rerun", name, "--json"))["name"]
    podbay.run("job", "wait", again)
    assert podbay.run("job", "files", f"{again}-worker-0", "version.txt") == "1.0 before"


@pytest.mark.full
def test_a_notebook_that_writes_tensorboards_files(podbay):
    workspace = podbay.api.create(machine_type="IPUx1", pip_packages=["tensorboard==2.14.0"])
    notebook = {
        "cells": [cell("lr = 0", "parameters"), cell(EVENTS)],
        "metadata": {},
        "nbformat": 4,
        "nbformat_minor": 4,
    }
    podbay.api.jupyter(workspace).write("train.ipynb", json.dumps(notebook))
    podbay.run("job", "run", workspace["id"], "train.ipynb", "--sweep", "lr=0.5,2", "--name", "events")
    podbay.run("job", "wait", "events")
    runs = json.loads(podbay.run("job", "runs", "events", "--json"))["items"]
    assert [each["metrics"] for each in runs] == [{"train/loss": 0.5}, {"train/loss": 2}]
    assert "tensorboard==2.14.0" in json.loads(podbay.run("job", "describe", "events", "--json"))["packages"]


@pytest.mark.full
def test_a_browser_follows_the_template_from_a_sweep_to_an_endpoint(podbay, page, tmp_path):
    podbay.sign_in(page)
    page.get_by_role("link", name="From a sweep to an endpoint").click()
    click(page, "Create and start")
    page.wait_for_url(IN_JUPYTER, timeout=600_000)
    sweep = page.locator(".jp-RenderedMarkdown code", has_text=re.compile("^lr = ")).first.inner_text()
    page.goto(podbay.api("GET", "/workspaces")["items"][0]["console_url"])
    click(page, "Run as job", "link")
    page.get_by_label("Notebook or script").fill("finetune.py")
    page.get_by_label("Sweep").fill(sweep)
    photograph(page, "sweep-form")
    click(page, "Run")
    expect(page.get_by_label("Status")).to_contain_text("Completed", timeout=900_000)

    table = page.get_by_role("table", name="Runs")
    for order in ("ascending", "descending"):
        table.get_by_role("link", name="accuracy").click()
        expect(table.get_by_role("columnheader", name="accuracy")).to_have_attribute("aria-sort", order)
    column = table.get_by_role("columnheader").all_inner_texts().index("accuracy") + 1
    accuracies = [float(each) for each in table.locator(f"tbody td:nth-child({column})").all_inner_texts()]
    assert accuracies[0] > 0.8 and accuracies[0] > accuracies[1] >= accuracies[2]
    expect(page.locator(".curves path")).to_have_count(3)
    photograph(page, "sweep")
    job_page = page.url
    click(page, "Outputs", "link")
    click(page, "request.json", "link")
    with page.expect_download() as download:
        click(page, "Download this file", "link")
    download.value.save_as(tmp_path / "request.json")

    page.goto(job_page)
    click(page, "Deploy", "link")
    photograph(page, "deploy-form")
    click(page, "Deploy")
    expect(page.get_by_label("Status")).to_contain_text("Ready", timeout=240_000)
    call = page.locator("#call").inner_text().splitlines()[-1].replace("MODEL", "classifier")
    answer = json.loads(
        subprocess.run(call, shell=True, cwd=tmp_path, capture_output=True, check=True).stdout
    )
    scores = answer["outputs"][0]["data"]
    assert answer["id"] == f"digit-{scores.index(max(scores))}"
    expect(page.get_by_label("Requests in the last hour")).to_contain_text(re.compile(r"Requests\s*1\b"))
    expect(page.get_by_label("Log")).to_contain_text("The server is ready")
    photograph(page, "deployment")
    page.reload()
    assert "pbd_" not in page.content() and podbay.api("GET", "/deployments")["count"] == 1
