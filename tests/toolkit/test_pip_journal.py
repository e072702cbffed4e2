"""The real pip of each image, cut off at each change that it makes to the disk."""

import io
import itertools
import os
import subprocess
import zipfile

import pytest

from podbay_toolkit.setup import environment, half_installed
from workspaces.agent.images.environments import image_folder

# Sends its own process a signal just before the nth change below a folder.
CUTTER = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job inherits it ignored
left, folder = int(os.environ.pop("CUT_AT", 0)), os.environ["HOME"]
def count(event, args):
    global left
    writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
    if (writes or event in ("os.rename", "os.remove", "os.rmdir")) and str(args[0]).startswith(folder):
        if os.environ.get("CUT_NAME", "") in str(args[0]):
            left -= 1
            if not left:
                open(folder + "/cut", "w").close()
                os.kill(os.getpid(), int(os.environ["CUT_SIGNAL"]))
if left:
    sys.addaudithook(count)
"""
LOOK = """
import importlib.metadata as metadata, importlib.util, pkgutil
if importlib.util.find_spec("alpha"):
    import alpha, alpha.last
    modules = (module.name for module in pkgutil.iter_modules(alpha.__path__))
    print(alpha.V, alpha.last.V, metadata.version("alpha"), *modules)
else:
    print("absent", len([each for each in metadata.distributions() if each.metadata["Name"] == "alpha"]))
"""
OLD, NEW, ABSENT = "1 1 1 last only1", "2 2 2 last only2", "absent 0"
KILL, CTRL_C = 9, 2


def release(version):
    """As in SciPy's wheels, the metadata comes first, so pip takes half of it for the whole."""
    info = f"alpha-{version}.dist-info"
    files = {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: alpha\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
        **{f"alpha/{name}.py": f"V = {version}" for name in ("__init__", f"only{version}", "last")},
    }
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return content.getvalue()


class Environment:
    def __init__(self, root, image):
        self.home, self.wheels = root / "home", root / "wheels"
        self.venv = self.home / "venv"
        environment.prepare(self.venv, image_folder(image, print) / "bin/python")
        half_installed.keep_pip_journal(self.venv)
        self.site = environment.site_packages(self.venv)
        (self.site / "cutter.py").write_text(CUTTER)
        (self.site / "0-cutter.pth").write_text("import cutter")
        self.wheels.mkdir()
        for version in (1, 2):
            (self.wheels / f"alpha-{version}-py3-none-any.whl").write_bytes(release(version))

    def python(self, *arguments, **variables):
        variables |= {"HOME": str(self.home), "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(self.wheels)}
        command = [self.venv / "bin/python", *arguments]
        return subprocess.run(command, env=variables, capture_output=True, text=True, input="n\n")

    def pip(self, *arguments):
        done = self.python("-m", "pip", *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    def cut(self, *arguments, at, signal=KILL, name=""):
        """Run a command, and say whether it got as far as the cut."""
        self.python(*arguments, CUT_AT=str(at), CUT_SIGNAL=str(signal), CUT_NAME=name)
        if was_cut := (self.home / "cut").exists():
            (self.home / "cut").unlink()
        return was_cut

    def finish(self):
        done = self.python("-I", "-m", half_installed.MODULE)
        assert done.returncode == 0, done.stderr

    @property
    def state(self):
        done = self.python("-c", LOOK)
        return done.stdout.strip() or done.stderr.splitlines()[-1]


@pytest.fixture(params=["pytorch", pytest.param("poplar", marks=pytest.mark.full)])
def env(request, tmp_path):
    return Environment(tmp_path, request.param)


def test_the_next_pip_finishes_an_upgrade_that_was_killed_though_its_wheel_has_gone(env):
    env.pip("install", "alpha==1")
    assert env.cut("-m", "pip", "install", "alpha==2", at=1, name="only2.py")
    assert "alpha.last" in env.state
    for wheel in env.wheels.iterdir():
        wheel.unlink()
    assert "Finishing an install that was cut off: alpha==2" in env.pip("install", "alpha")
    assert env.state == NEW and sorted(path.name for path in env.site.glob("[a~]*")) == [
        "alpha",
        "alpha-2.dist-info",
    ]
    assert sorted(os.listdir(env.site.parent)) == ["podbay-pip-journal.lock", "site-packages"]


@pytest.mark.full
def test_ctrl_c_puts_the_old_version_back_and_an_uninstall_still_asks(env):
    env.pip("install", "alpha==1")
    assert env.cut("-m", "pip", "install", "alpha==2", at=1, name="only2.py", signal=CTRL_C)
    assert env.state == OLD
    assert env.pip("uninstall", "alpha").count("Proceed (Y/n)?") == 1
    env.finish()
    assert env.state == OLD


@pytest.mark.full
@pytest.mark.parametrize("options", [[], ["--user"]])
def test_finishing_can_itself_be_cut_off(env, options):
    assert env.cut("-m", "pip", "install", *options, "alpha==2", at=1, name="last.py")
    assert env.cut("-m", "pip", "install", "alpha", at=1, name="draft")
    env.finish()
    assert env.state == NEW
    assert (env.site / "alpha").exists() != bool(options)


@pytest.mark.full
@pytest.mark.parametrize("env", ["pytorch"], indirect=True)
@pytest.mark.parametrize(("command", "after"), [("install alpha==2", NEW), ("uninstall -y alpha", ABSENT)])
def test_a_kill_at_any_change_leaves_the_old_state_or_the_new(env, command, after):
    seen = set()
    for change in itertools.count(1):
        if env.state != OLD:
            env.pip("install", "alpha==1")
        if not env.cut("-m", "pip", *command.split(), at=change):
            break
        env.finish()
        seen.add(env.state)
        assert seen <= {OLD, after}, change
    assert seen == {OLD, after}
