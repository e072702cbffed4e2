"""A person in JupyterLab or Notebook, on a real `podbay up`."""

import json
import os
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.agent.control_plane import eventually
from tests.support.installation import SessionJupyter

NOTEBOOK = "work.ipynb"
PAGES = {"lab": f"lab/tree/{NOTEBOOK}", "notebook": f"notebooks/{NOTEBOOK}"}
BOTH = ["lab", pytest.param("notebook", marks=pytest.mark.full)]


def notebook_with(source):
    cell = {"id": "only", "cell_type": "code", "source": source, "metadata": {}, "outputs": []}
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    cells = [cell | {"execution_count": None}]
    return json.dumps({"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5})


def sign_in(podbay, page):
    """The link works once, so later browsers are given the cookies of the first."""
    if hasattr(podbay, "cookies"):
        page.context.add_cookies(podbay.cookies)
    else:
        podbay.sign_in(page)
        podbay.cookies = page.context.cookies()


class Visit:
    def __init__(self, podbay, page):
        self.podbay, self.page = podbay, page
        self.bar = page.get_by_role("navigation", name="Podbay session")
        self.dialog = page.locator(".jp-Dialog")
        sign_in(podbay, page)

    def create(self, name="Test", **recipe):
        self.workspace = self.podbay.api.create(
            name, **{"image": "poplar", "machine_type": "IPUx4", **recipe}
        )
        return self

    def open(self, interface, source="", content=None):
        """Opens a notebook, by default of one cell, in whichever of the workspace's sessions is running."""
        current = self.podbay.api("GET", f"/workspaces/{self.workspace['id']}")
        self.session = current["files_session"] or self.podbay.api.session_in(
            current, "running", seconds=1100
        )
        self.jupyter = SessionJupyter(self.session["url"], self.podbay.api.token)
        self.jupyter.write(NOTEBOOK, content or notebook_with(source))
        self.page.goto(self.session["url"] + PAGES[interface])
        expect(self.bar.get_by_role("timer")).to_contain_text("left")
        eventually(self._has_kernel, "the notebook's kernel", seconds=120)
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def _has_kernel(self):
        kernels = self.jupyter.http.get("api/kernels").raise_for_status().json()
        return any(kernel["connections"] for kernel in kernels)

    def notice(self, text):
        return self.page.locator(".Toastify__toast", has_text=text)

    def type(self, text):
        self.page.locator(".jp-Notebook .cm-content").first.click()
        self.page.keyboard.type(text)

    def run_cell(self):
        self.type("")
        self.page.keyboard.press("Control+Enter")

    def files(self):
        [folder] = (
            path
            for path in self.podbay.data.glob("host/storage/*/notebooks")
            if path.parent.name.replace("-", "") == self.workspace["id"].replace("-", "")
        )
        return folder

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.podbay.data / "control/podbay.sqlite3", timeout=20)) as database:
            database.execute(statement, values)
            database.commit()

    def leave_only(self, seconds):
        """Moves the deadline closer, so that no test has to wait for it or to race the page's loading."""
        used = datetime.now(UTC) - datetime.fromisoformat(self.session["ready_at"])
        limit = int(used.total_seconds() + seconds)
        session_id = self.session["id"].replace("-", "")
        self.sql("UPDATE workspaces_session SET time_limit_seconds = ? WHERE id = ?", limit, session_id)

    def photograph(self, name):
        """With PODBAY_TEST_SCREENSHOTS set to a folder, the tests leave pictures there."""
        if folder := os.environ.get("PODBAY_TEST_SCREENSHOTS"):
            self.page.wait_for_timeout(800)  # for what slides in
            self.page.screenshot(path=Path(folder) / f"{name}.png")
