"""Environments from a repository's own files. conda's packages come from conda-forge."""

from uuid import uuid4

import pytest

from tests.agent.harness import BUBBLEWRAP
from tests.agent.sandbox.recipes import INSTALL_SECONDS, PYPROJECT, UV_LOCK, installed, recipe, repository
from tests.agent.services import git
from workspaces.protocol import Command

VERSION = "import sys; print('%d.%d' % sys.version_info[:2])"
ONE_STEP = """
import torch, poptorch
print(poptorch.inferenceModel(torch.nn.ReLU())(torch.tensor([-1.0, 2.0])).tolist())
"""


@pytest.fixture
def mode():
    return BUBBLEWRAP


def start(host, **spec):
    return host.order(**spec).ready(INSTALL_SECONDS)


def test_an_environment_file_installs_with_conda_and_pip_beside_the_sdk(host, services):
    services.publish("alpha")
    text = (
        "channels: [defaults]\ndependencies:\n  - jq\n  - no-such-package\n  - pytorch\n  - cudatoolkit=11\n"
        "  - toolz=0.12.1=py39hecd8cb5_0\n  - pip:\n    - alpha\nvariables:\n  COLOUR: blue\n"
    )
    spec = recipe(services, {"environment.yml": text, "requirements.txt": "ignored"})
    first = start(host, **spec)
    [warning] = first.report.warnings
    assert "could not install no-such-package (environment.yml, line 4)" in warning
    assert first.report.environment_files == ["environment.yml"]
    uses_all = (
        f"import toolz, alpha; print(toolz.__version__){ONE_STEP}!echo 7 | jq -M . && alpha && echo $COLOUR"
    )
    assert first.jupyter.run(uses_all).split("\n") == ["0.12.1", "[0.0, 2.0]", "7", "alpha", "blue"]
    first.stop()

    second = host.start(**spec, workspace_id=first.workspace_id)
    assert "Installing" not in second.log and second.report.warnings == [warning]
    assert second.jupyter.run(uses_all).endswith("blue")


@pytest.mark.full
def test_a_changed_environment_file_adds_packages_and_so_does_conda_in_a_cell(host, tmp_path):
    first = start(host, source=repository(tmp_path, {"environment.yml": "dependencies: [toolz]"}))
    assert first.jupyter.run("%conda install -q jq\n!echo 7 | jq -M .").endswith("7")
    first.jupyter.write("environment.yml", "dependencies:\n- toolz\n- cachetools\n- python=3.11\n")
    first.stop()
    second = start(host, workspace_id=first.workspace_id)
    [warning] = second.report.warnings
    assert "python=3.11 (environment.yml, line 4)" in warning and "reset the environment" in warning
    assert second.jupyter.run(f"import cachetools; {VERSION}\n!echo 7 | jq -M .") == "3.9\n7"


@pytest.mark.full
@pytest.mark.parametrize(
    ("dependencies", "version"),
    [("[python=3.11]", "3.11"), ("[numpy>=2]", "3.12"), ("[pip: [torch>=2.5]]", "3.12")],
)
def test_a_file_that_rules_out_the_sdk_wins_and_says_so(host, services, dependencies, version):
    session = start(host, **recipe(services, {"environment.yml": f"dependencies: {dependencies}"}))
    assert (
        "the simulated SDK, with poptorch, and the image's other packages were given up"
        in session.report.warnings[0]
    )
    assert session.jupyter.run(VERSION) == version


def dormant(folder, day, files):
    source = repository(folder, files)
    git(source.location, "commit", "--amend", "--no-edit", GIT_COMMITTER_DATE=f"{day}T12:00:00Z")
    return source


@pytest.mark.full
def test_a_dormant_repository_gets_the_versions_of_its_time_until_its_file_is_changed(host, tmp_path):
    source = dormant(tmp_path, "2017-06-01", {"environment.yml": "dependencies: [h5py]"})
    first = start(host, source=source)
    [warning] = first.report.warnings
    assert "environment.yml was installed with the versions of October 2020" in warning
    removed_in_h5py_3 = "import h5py; print(hasattr(h5py.Dataset, 'value'))"
    assert first.jupyter.run(f"{removed_in_h5py_3}; import matplotlib.pyplot{ONE_STEP}") == "True\n[0.0, 2.0]"
    first.jupyter.write("environment.yml", "dependencies: [h5py]  # the newest")
    first.stop()
    second = start(host, workspace_id=first.workspace_id, environment_epoch=1)
    assert not second.report.warnings and second.jupyter.run(removed_in_h5py_3) == "False"


@pytest.mark.full
def test_old_versions_stop_no_upgrade_and_are_not_copied_for_an_active_repository(host, tmp_path):
    files, project = {"environment.yml": "dependencies: [toolz]"}, uuid4()
    major = "import toolz; print(toolz.__version__[0])"
    old = start(host, source=dormant(tmp_path / "old", "2023-02-16", files), project_id=project)
    assert old.jupyter.run(major) == "0"
    assert old.jupyter.run(f"!conda install -q 'toolz>=1'\n{major}").endswith("1")
    active = start(host, source=repository(tmp_path / "active", files), project_id=project)
    assert not active.report.warnings and active.jupyter.run(major) != "0"


@pytest.mark.full
def test_a_dormant_repository_still_gets_what_only_later_versions_can_give(host, tmp_path):
    files = {"environment.yml": "dependencies: [python=3.12, toolz, pandas>=3]"}
    session = start(host, source=dormant(tmp_path, "2019-01-01", files))
    assert not any("could not" in warning for warning in session.report.warnings)
    assert session.jupyter.run("import toolz, pandas; print(int(pandas.__version__[0]) >= 3)") == "True"


@pytest.mark.full
def test_a_channel_that_does_not_answer_and_a_spec_that_is_none_cost_no_other(host, services):
    text = f"channels: [{services.url}/simple/none]\ndependencies:\n- toolz\n- numpy=>>1\n"
    session = start(host, **recipe(services, {"environment.yml": text}))
    channel, spec = session.report.warnings
    assert "/simple/none, which did not answer" in channel and "(environment.yml, line 4)" in spec
    assert session.jupyter.run("import toolz; print(toolz.__name__)") == "toolz"


@pytest.mark.full
def test_a_runtime_file_gives_the_python_that_the_pins_need_until_a_reset(host, tmp_path):
    files = {"runtime.txt": "python-3.10", "requirements.txt": "contourpy==1.3.2"}
    first = start(host, source=repository(tmp_path, files))
    assert (
        len(first.report.warnings) == 1 and "has Python 3.10 as runtime.txt asks" in first.report.warnings[0]
    )
    assert first.jupyter.run(f"import contourpy; {VERSION}") == "3.10"
    first.jupyter.write("runtime.txt", "python-3.9")
    first.stop()
    second = host.start(workspace_id=first.workspace_id)
    assert "asks for Python 3.9, and this is 3.10. Choose Reset" in second.report.warnings[1]
    second.stop()
    third = start(host, workspace_id=first.workspace_id, environment_epoch=1)
    [warning] = third.report.warnings
    assert "contourpy==1.3.2 (requirements.txt, line 1): it needs a newer Python" in warning
    assert third.jupyter.run(ONE_STEP) == "[0.0, 2.0]"


@pytest.mark.full
@pytest.mark.parametrize(
    "files",
    [
        {"setup.py": "import setuptools; setuptools.setup(name='own', package_dir={'': 'src'})"},
        {"pyproject.toml": PYPROJECT},
    ],
)
def test_a_repository_that_is_a_package_is_installed_editable(host, tmp_path, files):
    session = start(host, source=repository(tmp_path, files | {"src/own/__init__.py": "WORD = 'old'"}))
    session.jupyter.write("src/own/__init__.py", "WORD = 'edited'")
    assert session.jupyter.run("import own; print(own.WORD)") == "edited" and not session.report.warnings


@pytest.mark.parametrize(
    "files",
    [
        {"uv.lock": UV_LOCK.replace("six", "alpha").replace("1.16.0", "1.0").encode("utf-16")}
        | {"pyproject.toml": '[project]\nname = "own"\nversion = "1"\ndependencies = ["alpha"]\n'},
        pytest.param({"Pipfile": '[dev-packages]\nalpha = "*"'}, marks=pytest.mark.full),
        pytest.param({"binder/requirements.txt": "alpha"}, marks=pytest.mark.full),
    ],
)
def test_other_lists_are_installed(host, services, files):
    services.publish("alpha")
    session = host.start(**recipe(services, files))
    assert (session.report.warnings, session.report.environment_files) == ([], list(files)[:1])
    assert installed(session) == ["alpha"]


def test_post_build_runs_once_and_start_every_time_for_cells_and_jobs(host, tmp_path):
    files = {
        "binder/postBuild": b'\xef\xbb\xbf#!/bin/bash\r\ncat "$(dirname "$0")/word" >> "$REPO_DIR/built"\r\n',
        "binder/word": "once ",
        "binder/start": 'export GREETING="hello there"\necho again >> built\nsleep 300 &\nexec "$@"',
    }
    first = host.start(source=repository(tmp_path, files | {"binder/runtime.txt": "python-3.9"}))
    assert first.jupyter.run("!echo $GREETING; pgrep -cx sleep") == "hello there\n1"
    first.stop()
    job = host.start(workspace_id=first.workspace_id, command=Command(command=["sh", "-c", "echo $GREETING"]))
    assert job.gone().exit_code == 0 and "hello there" in job.log
    assert (first.files / "built").read_text() == "once again\nagain\n"
    assert not list(first.files.glob("binder/.*"))


@pytest.mark.full
def test_scripts_that_fail_are_warnings(host, tmp_path):
    session = host.start(
        source=repository(tmp_path, {"postBuild": "echo no luck; exit 3", "start": "exit 4"})
    )
    post_build, start_script = session.report.warnings
    assert "postBuild exited with status 3: no luck" in post_build
    assert "start exited with status 4" in start_script and session.jupyter.run("print(1)") == "1"


def test_an_environment_that_only_read_requirements_stays_until_a_reset(host, services):
    services.publish("alpha", "beta")
    spec = recipe(services, {"requirements.txt": "alpha"})
    first = host.start(**spec)
    first.jupyter.run("!rm $VIRTUAL_ENV/podbay-foundation")  # as release 0.1.0 left it
    first.jupyter.write("Pipfile", '[packages]\nbeta = "*"')
    first.stop()
    second = host.start(**spec, workspace_id=first.workspace_id)
    [warning] = second.report.warnings
    assert "more to install" in warning and "Pipfile" in warning and installed(second) == ["alpha"]
    second.stop()
    assert installed(host.start(**spec, workspace_id=first.workspace_id, environment_epoch=1)) == ["beta"]


def test_a_projects_next_workspace_copies_the_packages_and_no_other_project_does(host, services):
    services.publish("alpha", "beta")
    spec = recipe(services, {"requirements.txt": "alpha"}, project_id=uuid4())
    host.start(**spec).jupyter.run("!pip install beta")
    services.requests.clear()
    second = host.start(**spec)
    assert (
        not services.requests and installed(second) == ["alpha"] and second.jupyter.run("!alpha") == "alpha"
    )
    assert "Copying the packages" not in host.start(**spec | {"project_id": uuid4()}).log
    assert services.requests
