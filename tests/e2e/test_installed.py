"""Podbay works when it is installed, far from any checkout."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import httpx
import pytest

from tests.agent.harness import CHECKOUT, PLAIN
from tests.support.installation import running_podbay
from tests.support.needs import need


def run(*command):
    subprocess.run(command, check=True)


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.full)])
def test_an_installed_podbay_runs_a_template(source, tmp_path):
    environment = tmp_path / "environment"
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    install = [sys.executable, "-m", "pip", "--python", environment / "bin/python", "install", "--quiet"]
    if source == "git":
        need("a Git checkout", (CHECKOUT / ".git").exists(), "run the tests in a clone")
        run(*install, f"git+file://{CHECKOUT}")
    else:
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, CHECKOUT)
        run(*install, "--no-deps", *tmp_path.glob("*.whl"))
        # Borrow the dependencies. A folder named in a .pth file does not bring its own .pth files along.
        [packages] = environment.glob("lib/*/site-packages")
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    where = subprocess.check_output(
        [environment / "bin/python", "-P", "-c", "import workspaces; print(workspaces.__file__)"], text=True
    )
    assert Path(where).is_relative_to(environment)
    with running_podbay(PLAIN, command=[environment / "bin/podbay"]) as podbay:
        assert "Sign In" in httpx.get(podbay.url, follow_redirects=True).text
        assert httpx.get(f"{podbay.url}/static/podbay/podbay.css").is_success
        assert "PODBAY_SIGNUP" in httpx.get(f"{podbay.url}/help/reference/settings.html", timeout=120).text
        jupyter = podbay.api.jupyter(podbay.api.create(template="using-ipus"))
        assert any(entry["type"] == "notebook" for entry in jupyter.read(""))
        assert jupyter.run("import poptorch; print(poptorch.ipuHardwareIsAvailable(4))") == "True"
