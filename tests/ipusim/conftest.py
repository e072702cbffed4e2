import os

import pytest
import torch
from hypothesis import HealthCheck, settings
from throwaway_image import SOURCE, Image

from ipusim import pace

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def partition(monkeypatch, tmp_path):
    """Each test has 16 IPUs of its own."""
    for name in [name for name in os.environ if name.startswith(("IPUSIM_", "POPTORCH_", "POPLAR_", "JPY_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("IPUSIM_IPUS", "16")
    monkeypatch.setenv("IPUSIM_STATE_DIR", str(tmp_path / "devices"))
    monkeypatch.setenv("PYTHONPATH", str(SOURCE / "src"), prepend=os.pathsep)
    monkeypatch.setattr(pace.Epoch, "warned", False)
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    return Image(tmp_path_factory.mktemp("image"))


@pytest.fixture(scope="session")
def image_with(tmp_path_factory):
    """An image with some requirements installed from the package index, made once for each list."""
    made = {}

    def get(*requirements):
        if requirements not in made:
            made[requirements] = Image(tmp_path_factory.mktemp("image"))
            made[requirements].run("python", "-m", "pip", "install", "--no-compile", *requirements)
        return made[requirements]

    return get
