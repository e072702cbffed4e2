import pytest


@pytest.fixture
def admin(world):
    """The API below /admin, as an administrator."""
    api = world.api(world.admin())
    return lambda method, path, body=None, **options: api(method, f"/admin{path}", body, **options)


@pytest.fixture
def console(world):
    return world.console(world.admin())
