"""Requirements, and the environment that keeps them."""

import codecs
import os
import shutil

import pytest

from tests.host.harness import BUBBLEWRAP, PLAIN, running_host
from tests.host.services import commit, wheel
from workspaces.protocol import Source


def recipe(services, files, **more):
    commit(services.root / "project", files)
    source = Source(kind="folder", location=str(services.root / "project"))
    return {"source": source, "environment": services.index, **more}


def installed(session):
    site = session.files.parent.glob("state/environments/*/lib/*/site-packages/*.dist-info")
    return sorted(folder.name.split("-")[0] for folder in site)


def test_requirements_install_once_and_again_when_they_change(host, services):
    services.publish("alpha", "beta", "gamma", "delta")
    files = {
        "env/needs.txt": "alpha\n-r more.txt\n",
        "env/more.txt": "beta\n",
        "pip.py": "raise SystemExit(1)",
    }
    spec = recipe(services, files, requirements_file="env/needs.txt", pip_packages=["gamma"])
    first = host.start(**spec)
    assert first.report.warnings == [] and "Successfully installed alpha-1.0 beta-1.0" in first.log
    assert (
        first.jupyter.run("import alpha, beta; print(alpha.NAME, beta.NAME)\n!gamma") == "alpha beta\ngamma"
    )
    first.stop()

    services.requests.clear()
    second = host.start(**spec, workspace_id=first.workspace_id)
    assert "Installing" not in second.log and not services.requests
    second.jupyter.write("env/more.txt", "beta\ndelta\n")
    second.stop()

    assert installed(host.start(**spec, workspace_id=first.workspace_id)) == [
        "alpha",
        "beta",
        "delta",
        "gamma",
    ]


def test_a_failed_install_is_a_warning_and_is_tried_again(host, services):
    services.publish("gamma")
    spec = recipe(services, {"requirements.txt": "alpha\n"}, pip_packages=["gamma"])
    first = host.start(**spec)
    [warning] = first.report.warnings
    assert "could not install requirements.txt" in warning and "alpha" in warning and "ERROR" in first.log
    assert installed(first) == ["gamma"]
    assert first.jupyter.status()["warnings"] == [warning]
    first.stop()

    services.publish("alpha")
    second = host.start(**spec, workspace_id=first.workspace_id)
    assert second.report.warnings == [] and installed(second) == ["alpha", "gamma"]


def test_a_named_file_that_is_missing_warns_and_options_are_not_packages(host, services):
    report = host.start(
        requirements_file="absent.txt", pip_packages=["--help"], environment=services.index
    ).report
    assert "absent.txt is not in the workspace" in report.warnings[0]
    assert "could not install the extra packages" in report.warnings[1]


@pytest.mark.full
def test_every_ordinary_encoding_gives_the_same_packages(host, services):
    services.publish("alpha", "beta")
    text = "alpha  # für später\r\nbeta"
    files = {
        "utf-16.txt": codecs.BOM_UTF16_LE + text.encode("utf-16-le"),
        "unmarked-utf-16.txt": text.encode("utf-16-le"),
        "marked-utf-8.txt": text.encode("utf-8-sig"),
        "windows.txt": text.encode("cp1252"),
        "crlf.txt": text.encode(),
    }
    spec = recipe(services, files)
    for session in [host.order(**spec, requirements_file=name) for name in files]:
        assert session.ready().report.warnings == [] and installed(session) == ["alpha", "beta"]
        assert set(os.listdir(session.files)) == {".git", *files}


@pytest.mark.full
def test_the_simulators_word_on_a_pinned_package_is_a_warning_at_every_start(host, services):
    spec = recipe(services, {"requirements.txt": "torch==1.13.0\n"})
    first = host.start(**spec)
    [warning] = first.report.warnings
    assert "1.13.0" in warning and "2.0" in warning and not warning.startswith("WARNING")
    assert first.jupyter.run("import poptorch, torch; print(torch.__version__[:3])") == "2.0"
    first.stop()
    assert host.start(**spec, workspace_id=first.workspace_id).report.warnings == [warning]


@pytest.mark.full
@pytest.mark.parametrize("mode", [BUBBLEWRAP])
def test_what_pip_installs_by_hand_follows_the_workspace_to_another_host(host, services):
    first = host.start(**recipe(services, {"alpha-1.0-py3-none-any.whl": wheel("alpha")}))
    assert "Successfully installed" in first.jupyter.run("%pip install alpha-1.0-py3-none-any.whl")
    first.stop()
    with running_host(PLAIN) as other:
        shutil.copytree(first.files.parent, other.storage / str(first.workspace_id), symlinks=True)
        assert other.start(workspace_id=first.workspace_id).jupyter.terminal().run("alpha") == "alpha"


@pytest.mark.full
def test_another_image_is_built_at_first_use_and_has_packages_of_its_own(host, services):
    services.publish("alpha")
    first = host.start(pip_packages=["alpha"], environment=services.index)
    first.stop()
    second = host.order(image="poplar", workspace_id=first.workspace_id).ready(seconds=900)
    code = "from importlib.util import *; print([bool(find_spec(n)) for n in ('alpha', 'torch', 'ipusim')])"
    assert second.jupyter.run(code) == "[False, False, True]"
