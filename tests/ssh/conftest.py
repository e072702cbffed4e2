import pytest

from tests.ssh.laptop import WAYS, Laptop


@pytest.fixture
def laptop_of(podbay, tmp_path_factory):
    """Makes a person's laptop, for one of the ways in."""
    made = []

    def laptop_of(api, way="token"):
        made.append(Laptop(podbay, api, tmp_path_factory.mktemp("home"), way))
        return made[-1]

    yield laptop_of
    for laptop in made:
        laptop.close()


@pytest.fixture(params=WAYS)
def way(request):
    return request.param


@pytest.fixture
def laptop(podbay, laptop_of, way):
    """The administrator's, once for each way in."""
    return laptop_of(podbay.api, way)
