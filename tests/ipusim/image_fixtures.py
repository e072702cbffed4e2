"""What the tests of both images share."""

import json
import os
import shutil

import nbclient
import nbformat
import pytest
from throwaway_image import ROOT, SOURCE, Image

from ipusim import pace

try:
    import tomllib
except ImportError:
    import tomli as tomllib

# Once a test has used gRPC, its handlers for fork would run in every child, and can abort one before exec.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

TEMPLATES = {
    path.parent.name: tomllib.loads(path.read_text()) for path in (ROOT / "notebooks").glob("*/template.toml")
}


@pytest.fixture
def execute(monkeypatch, image, image_with, tmp_path):
    def run(slug, **variables):
        template, source = TEMPLATES[slug], ROOT / "notebooks" / slug
        requirements = source / "requirements.txt"
        chosen = image_with(*requirements.read_text().split()) if requirements.exists() else image
        kernel = tmp_path / "jupyter" / "kernels" / "python3"
        kernel.mkdir(parents=True)
        argv = [str(chosen.prefix / "bin" / "python"), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        (kernel / "kernel.json").write_text(
            json.dumps({"argv": argv, "display_name": slug, "language": "python"})
        )
        monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))

        folder = shutil.copytree(source, tmp_path / slug)
        notebook = nbformat.read(folder / template["notebook"], as_version=4)
        ipus = template["machine_type"].removeprefix("IPUx")
        environment = chosen.environment(
            IPUSIM_IPUS=ipus, NUM_AVAILABLE_IPU=ipus, HF_HOME=str(tmp_path / "hf"), **variables
        )
        nbclient.NotebookClient(notebook, timeout=900).execute(cwd=folder, env=environment)
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
        # A kernel may send one line in several pieces.
        return "".join(
            output.get("text") or f"{list(output.data)} {output.data['text/plain']}\n" for output in outputs
        )

    return run


@pytest.fixture(autouse=True)
def partition(monkeypatch, tmp_path):
    """Each test has 16 IPUs of its own."""
    ours = ("IPUSIM_", "POPTORCH_", "POPLAR_", "TF_POPLAR_", "JPY_")
    for name in [name for name in os.environ if name.startswith(ours)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("IPUSIM_IPUS", "16")
    monkeypatch.setenv("IPUSIM_STATE_DIR", str(tmp_path / "devices"))
    monkeypatch.setenv("PYTHONPATH", str(SOURCE / "src"), prepend=os.pathsep)
    monkeypatch.setattr(pace.Epoch, "warned", False)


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
