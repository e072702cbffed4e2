"""Requirements, and the environment that keeps them."""

import codecs
import hashlib
import os
import re
import shutil
from uuid import uuid4

import pytest

from tests.agent.control_plane import eventually
from tests.agent.harness import BUBBLEWRAP, PLAIN, running_host
from tests.agent.sandbox.recipes import INSTALL_SECONDS, installed, recipe, repository
from tests.agent.services import commit, wheel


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


@pytest.mark.full
def test_a_pin_too_old_to_be_built_is_explained(host, tmp_path):
    source = repository(tmp_path, {"requirements.txt": "MarkupSafe==1.0"})
    [warning] = host.order(source=source).ready(INSTALL_SECONDS).report.warnings
    assert (
        "MarkupSafe==1.0 (requirements.txt, line 1): it, or a package that it needs, could not be" in warning
    )


def test_a_bad_line_costs_no_other_and_is_tried_again(host, services):
    services.publish("beta", "gamma")
    frozen = "# frozen\nalpha\nconda @ file:///croot/conda/work\nbeta\npkg-resources==0.0.0\n"
    spec = recipe(services, {"requirements.txt": frozen}, pip_packages=["gamma"])
    first = host.start(**spec)
    skipped, failed = first.report.warnings
    assert "requirements.txt, lines 3, 5" in skipped
    assert "could not install alpha (requirements.txt, line 2)" in failed and "ERROR" in first.log
    assert installed(first) == ["beta", "gamma"]
    assert first.jupyter.status()["warnings"] == [skipped, failed]
    first.stop()

    services.publish("alpha")
    second = host.start(**spec, workspace_id=first.workspace_id)
    assert second.report.warnings == [skipped] and installed(second) == ["alpha", "beta", "gamma"]


@pytest.mark.full
def test_whatever_pip_allows_works_beside_lines_that_it_does_not(host, services):
    services.publish("alpha", "beta", "delta")
    digest = hashlib.sha256(services.packages["delta"]).hexdigest()
    files = {
        "env/requirements.txt": "--use-mirrors\n-f wheels\n-c limits.txt\n-r more.txt\n${WANTED}\n"
        "numpy=1\nwindows ; os_name == 'nt'\nbeta\n",
        "env/more.txt": "local \\\r\n  ==1.0\r\n".encode("utf-16"),
        "env/limits.txt": "beta<1\n",
        "env/wheels/local-1.0-py3-none-any.whl": wheel("local"),
        "locked.txt": f"absent==1 --hash=sha256:{digest}\ndelta==1.0 \\\n  --hash=sha256:{digest}\n",
    }
    spec = recipe(services, files, secrets={"WANTED": "alpha"})
    loose, locked = (
        host.order(**spec, requirements_file=name) for name in ("env/requirements.txt", "locked.txt")
    )
    places = [re.search(r"\((\S+, line \d)\)", warning)[1] for warning in loose.ready().report.warnings]
    assert places == [f"env/requirements.txt, line {number}" for number in (1, 6, 8)]
    assert installed(loose) == ["alpha", "local"] and installed(locked.ready()) == ["delta"]


@pytest.mark.full
def test_a_secret_in_a_requirement_stays_out_of_warnings_and_of_what_a_fork_copies(host, services):
    package = {
        "setup.py": "import setuptools; setuptools.setup(name='own', py_modules=['own'])",
        "own.py": "",
    }
    commit(services.root / "private/own", package)
    signed_in = services.url.replace("://", "://me:${TOKEN}@")
    absent = f"{services.url}/simple/${{TOKEN}}/absent-1-py3-none-any.whl"
    lines = f"-e git+{signed_in}/private/own#egg=own\nabsent @ {absent}\n"
    spec = recipe(services, {"requirements.txt": lines}, secrets={"TOKEN": services.password})
    session = host.start(**spec | {"environment": {"PIP_NO_BUILD_ISOLATION": "0", **services.index}})
    [warning], [settings] = (
        session.report.warnings,
        session.files.parent.glob("state/*/*/src/own/.git/config"),
    )
    assert "/***/" in warning and services.password not in warning + session.log + settings.read_text()


@pytest.mark.full
def test_a_reset_clears_packages_once_and_keeps_files(host, services):
    services.publish("alpha", "beta")
    spec = recipe(services, {"requirements.txt": "alpha\n"})
    by_hand = "pip install -q beta; echo mine >> notes; echo mine >> ~/notes"
    workspace_id = uuid4()
    for epoch, expected in [(0, ["alpha"]), (1, ["alpha"]), (1, ["alpha", "beta"])]:
        session = host.start(**spec, workspace_id=workspace_id, environment_epoch=epoch)
        assert installed(session) == expected
        kept = session.jupyter.terminal().run(f"{by_hand}; cat notes ~/notes | wc -l")
        session.stop()
    assert kept == "6"


def test_a_named_file_that_is_missing_warns_and_options_are_not_packages(host, services):
    report = host.start(
        requirements_file="absent.txt", pip_packages=["--help"], environment=services.index
    ).report
    assert "absent.txt is not in the workspace" in report.warnings[0]
    assert "could not install --help (the extra packages)" in report.warnings[1]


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
@pytest.mark.parametrize("mode", ["docker", PLAIN])
def test_ipusim_check_sees_the_workspaces_packages(host, services):
    program = "import alpha, poptorch, torch\npoptorch.inferenceModel(torch.nn.ReLU())(torch.ones(1))\n"
    files = {"alpha-1.0-py3-none-any.whl": wheel("alpha"), "program.py": program}
    session = host.start(**recipe(services, files), pip_packages=["./alpha-1.0-py3-none-any.whl"])
    assert session.jupyter.run("!ipusim check program.py; echo status $?").endswith("status 0")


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


# Holds pip for good once it has begun to unpack beta, if the workspace has a file called hold.
HOLDER = """
import os, sys, time
def hold(event, args):
    if event == "open" and str(args[0]).endswith("beta-1.0.dist-info/WHEEL") and os.path.exists("hold"):
        os.rename("hold", "held")
        time.sleep(999)
sys.addaudithook(hold)
"""


def prepare_to_hold_pip(session):
    [site] = session.files.parent.glob("state/environments/*/lib/*/site-packages")
    (site / "holder.py").write_text(HOLDER)
    (site / "holder.pth").write_text("import holder")
    session.jupyter.write("hold", "")
    return site


def test_requirements_that_a_stop_cut_off_are_installed_at_the_next_start(host, services):
    services.publish("beta")
    first = host.start(environment=services.index)
    prepare_to_hold_pip(first)
    first.jupyter.write("requirements.txt", "beta\n")
    first.stop()
    spec = {"environment": services.index, "workspace_id": first.workspace_id}
    second = host.order(**spec)
    eventually((first.files / "held").exists, "pip to unpack", seconds=90)
    second.stop()

    third = host.start(**spec)
    assert third.report.warnings == [] and third.jupyter.terminal().run("beta") == "beta"


@pytest.mark.full
@pytest.mark.parametrize("mode", ["docker", BUBBLEWRAP])
def test_a_users_own_install_that_a_kill_cut_off_is_finished_with_no_index(host, services):
    first = host.start(**recipe(services, {"beta-1.0-py3-none-any.whl": wheel("beta")}) | {"environment": {}})
    prepare_to_hold_pip(first)
    first.jupyter.kernel().send("%pip install --no-index ./beta-1.0-py3-none-any.whl")
    eventually((first.files / "held").exists, "pip to unpack", seconds=90)
    (first.files / "beta-1.0-py3-none-any.whl").unlink()
    host.first_process(first.endpoint.sandbox).kill()
    first.gone()

    second = host.start(workspace_id=first.workspace_id)
    assert "Finishing an install that was cut off: beta==1.0" in second.log
    assert second.report.warnings == [] and second.jupyter.terminal().run("beta") == "beta"


@pytest.mark.full
def test_what_another_installer_left_half_done_is_installed_again_or_named(host, services):
    services.publish("alpha", "beta")
    spec = recipe(services, {"requirements.txt": "alpha\n"})
    first = host.start(**spec)
    first.jupyter.terminal().run("pip install -q beta")
    first.stop()
    [site] = first.files.parent.glob("state/environments/*/lib/*/site-packages")
    for name in ("alpha", "beta"):
        (site / f"{name}-1.0.dist-info/INSTALLER").unlink()
        (site / f"{name}.py").write_text("NAME =")
    (site / "by_hand-1.dist-info").mkdir()
    (site / "by_hand-1.dist-info/RECORD").write_text("by_hand.py,,5\n")
    (site / "by_hand-1.dist-info/METADATA").write_text("Name: by_hand\nVersion: 1\n")
    (site / "by_hand.py").write_text("A = 1")

    second = host.start(**spec, workspace_id=first.workspace_id)
    assert second.report.warnings == ["beta was half installed, so it was removed. Install it again."]
    assert installed(second) == ["alpha", "by_hand"] and second.jupyter.terminal().run("alpha") == "alpha"
