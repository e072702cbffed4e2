import pytest

from podbay.settings.config import config


@pytest.fixture
def admin(world):
    """The API below /admin, as an administrator."""
    api = world.api(world.admin())
    return lambda method, path, body=None, **options: api(method, f"/admin{path}", body, **options)


@pytest.fixture
def console(world):
    return world.console(world.admin())


@pytest.fixture
def configure(monkeypatch):
    def configure(**values):
        for name, value in values.items():
            monkeypatch.setattr(config(), name, value)

    return configure
