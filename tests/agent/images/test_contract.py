"""What every `ImageStore` must do. test_pruning.py has the rules for pruning, on a cache of its own."""

from dataclasses import replace

import pytest

from tests.support.installation import free_ports
from workspaces.agent.errors import SetupError


def test_a_build_is_made_once_and_found_again_by_its_version(parts):
    image = parts.image
    parts.reconnect()
    assert parts.images.build(image.name, (log := []).append) == image and log == []
    assert parts.images.find(image.name, image.version) == image
    assert parts.images.find(image.name, "0" * 12) is None
    assert parts.images.contains(image)
    assert not parts.images.contains(replace(image, digest="of an earlier build"))


def test_its_runtime_starts_the_image_beside_the_toolkit(parts):
    look = [
        str(parts.image.python),
        "-c",
        "import importlib.util; print(importlib.util.find_spec('poptorch'))",
    ]
    found = parts.run(f"import subprocess; control.log(subprocess.check_output({look}, text=True))")
    assert "ModuleSpec(name='poptorch'" in found


def test_the_toolkit_is_built_once_and_has_jupyter(parts):
    toolkit = parts.images.toolkit(print)
    assert parts.images.toolkit((log := []).append) == toolkit and log == []
    assert parts.run("import jupyter_server; control.log('imported')") == "imported\n"


def test_an_image_that_cannot_be_had_is_the_workspaces_mistake(parts):
    with pytest.raises(SetupError, match=r"no image called absent.*pytorch"):
        parts.images.build("absent", print)
    with pytest.raises(SetupError, match="absent:1"):
        parts.images.pull(f"127.0.0.1:{free_ports()}/absent:1", "", print)
