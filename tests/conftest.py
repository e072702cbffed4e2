import importlib

import hypothesis
import pytest
from django.apps import apps

from tests.support import chromium
from tests.support.needs import need

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def _refill_catalogue():
    """A test with real transactions empties every table afterwards, even those that migrations filled."""
    if not apps.get_model("workspaces", "MachineType").objects.exists():
        apps.get_model("workspaces", "Installation").objects.all().delete()
        for name in ("0002_catalogue", "0003_tensorflow_image"):
            importlib.import_module(f"workspaces.migrations.{name}").fill(apps, None)


def _new_world(monkeypatch):
    from tests.support import lock_order
    from tests.support.world import World

    lock_order.enforce(monkeypatch)
    _refill_catalogue()
    return World()


@pytest.fixture
def world(db, monkeypatch):
    """The control plane in this process, with hosts that start nothing."""
    return _new_world(monkeypatch)


@pytest.fixture
def threaded_world(transactional_db, monkeypatch):
    """The same, where other threads must see what a test commits."""
    return _new_world(monkeypatch)


@pytest.fixture
def clock(monkeypatch):
    from tests.support.world import Clock

    clock = Clock()
    monkeypatch.setattr("django.utils.timezone.datetime", clock.datetime)
    return clock


@pytest.fixture(scope="module")
def browser():
    """For one module only: while Playwright's event loop runs, Django refuses to use its ORM."""
    from playwright.sync_api import sync_playwright

    need("Chromium", chromium.installed(), "install it, for example with apt install chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(**chromium.launch_options())
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    context = browser.new_context(viewport={"width": 1280, "height": 800})
    context.set_default_timeout(90_000)
    yield context.new_page()
    context.close()


@pytest.fixture
def course(world):
    """A host, and a project with people in every role."""
    from tests.support import classroom

    world.host()
    return classroom.course(world)


@pytest.fixture
def configure(monkeypatch):
    from podbay.settings.config import config

    def configure(**values):
        for name, value in values.items():
            monkeypatch.setattr(config(), name, value)

    return configure


@pytest.fixture(scope="session")
def shared_cluster(request):
    from tests.support.cluster import running_cluster

    needs_tensorflow = any(
        "cluster" in each.keywords and "tensorflow" in each.name for each in request.session.items
    )
    with running_cluster(["tensorflow"] if needs_tensorflow else []) as cluster:
        yield cluster
