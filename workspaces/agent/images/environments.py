"""Folders built on the host itself: the toolkit, and each image's Python.

Each is a large conda environment, rebuilt only when its lock changes, and a thin layer of Podbay's own code.
"""

import os
import platform
import re
import sys
import tempfile
import tomllib
from pathlib import Path

from workspaces import archives
from workspaces.agent.errors import HostError, SetupError
from workspaces.agent.images.base import PYTHON_MOUNT
from workspaces.agent.images.cache import (
    Log,
    built_folder,
    copy_source,
    downloads_dir,
    fingerprint,
    link_tree,
    run_logged,
)
from workspaces.agent.network import operator_settings
from workspaces.agent.network.credentials import without_credentials
from workspaces.paths import bundled

SDK_DIR = "opt/gc/poplar"
_ARCHIVES = Path(archives.__file__).parent  # the sandbox's end of `podbay cp` uses the client's own code


def image_names() -> list[str]:
    """List Podbay's own images."""
    return sorted({lock.parent.name for lock in bundled("images").glob("*/conda.lock")} - {"toolkit"})


def image_definition(name: str) -> Path:
    """Find the folder that defines one of Podbay's own images, or raise `SetupError`."""
    if name not in image_names():
        raise SetupError(f"This host has no image called {name}. Choose one of: {', '.join(image_names())}.")
    return bundled("images") / name


def conda_environment(definition: Path, log: Log, *, is_mounted: bool = False) -> Path:
    """Install the packages of a definition's conda.lock, and return their folder.

    With `is_mounted`, they are made to work at `PYTHON_MOUNT` instead.
    """
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise HostError(
            f"A host must be Linux on x86-64, and this is {sys.platform} on {platform.machine()}. "
            "Run Podbay on such a machine, or in such a virtual machine."
        )
    installer, lock = bundled("images") / "install.py", definition / "conda.lock"

    def build(prefix: Path) -> None:
        downloads = downloads_dir()
        seen_at = [PYTHON_MOUNT] if is_mounted else []
        _run_installer([sys.executable, installer, lock, prefix, downloads, *seen_at], definition, log)
        for record in prefix.glob("conda-meta/*.json"):  # each names the channel, and sandboxes can read it
            record.write_text(without_credentials(record.read_text()))

    name = mounted_name(definition.name) if is_mounted else definition.name
    return built_folder(f"{name}-conda", fingerprint(installer, lock), build, log)


def _with_wheels(name: str, definition: Path, environment: Path, log: Log) -> Path:
    """Add to a conda environment the wheels from PyPI that its definition locks, if any."""
    installer, lock = bundled("images") / "add_wheels.py", definition / "wheels.lock"
    if not lock.exists():
        return environment

    def build(prefix: Path) -> None:
        link_tree(environment, prefix)
        _run_installer([prefix / "bin/python", "-I", installer, lock], definition, log)

    version = fingerprint(environment.name, installer, lock)
    return built_folder(f"{name}-wheels", version, build, log, [environment])


def _run_installer(command: list[str | Path], definition: Path, log: Log) -> None:
    """Run a command that downloads, with the operator's network settings and none of pip's others."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
    variables |= operator_settings.build_variables() | {"PIP_CONFIG_FILE": os.devnull}
    with tempfile.NamedTemporaryFile() as bundle:
        bundle.write(operator_settings.ca_bundle())
        bundle.flush()
        variables |= dict.fromkeys(operator_settings.CA_VARIABLES, bundle.name)
        run_logged(command, log, what=definition.name, environment=variables)


def toolkit_folder(log: Log) -> Path:
    """Build Jupyter, git and Podbay's code for sandboxes. It works at whatever path it is mounted."""
    definition = bundled("images") / "toolkit"
    environment = conda_environment(definition, log)

    def build(prefix: Path) -> None:
        log("Adding Podbay's extension")
        link_tree(environment, prefix)
        site_packages = next(prefix.glob("lib/python3.*/site-packages"))
        copy_source(definition / "podbay_toolkit", site_packages / "podbay_toolkit")
        copy_source(_ARCHIVES, site_packages / "workspaces/archives")
        copy_source(definition / "overlay", prefix)
        _choose_exporters(site_packages)
        (prefix / "etc/podbay/name").write_text(prefix.name)  # by which a gateway knows its own copy
        (prefix / "etc/podbay/name").chmod(0o644)
        for manifest in definition.glob("labextension/*/package.json"):
            copy_source(manifest.parent, prefix / "share/jupyter/labextensions" / manifest.parent.name)
        own_code = [site_packages / "podbay_toolkit", site_packages / "workspaces"]
        python: list[str | Path] = [prefix / "bin/python", "-I", "-m"]
        run_logged([*python, "compileall", "-q", *own_code], log, what="The toolkit")
        run_logged([*python, "podbay_toolkit.server.export_formats"], log, what="The toolkit")

    version = fingerprint(environment.name, definition, _ARCHIVES)
    return built_folder("toolkit", version, build, log, [environment])


def _choose_exporters(site_packages: Path) -> None:
    """Give nbconvert Podbay's PDF exporter, and take off its list those that need a browser or a template."""
    [listing] = site_packages.glob("nbconvert-*.dist-info/entry_points.txt")
    text = re.sub(r"(?m)^(custom|qtpdf|qtpng|webpdf) = .*\n", "", listing.read_text())
    listing.unlink()  # it is a hard link into the layer below
    listing.write_text(re.sub(r"(?m)^pdf = .*", "pdf = podbay_toolkit.pdf:PdfExporter", text))
    listing.chmod(0o644)


def image_folder(name: str, log: Log, *, base: str = "") -> Path:
    """Build an image's Python, as a folder with bin/python and the SDK in `SDK_DIR`.

    It works where it is, unless it is for the Docker image `base`, which mounts it at `PYTHON_MOUNT`.
    """
    definition, simulator = image_definition(name), bundled("images") / "ipusim"
    is_mounted = bool(base)
    build_name = mounted_name(name) if is_mounted else name
    conda = conda_environment(definition, log, is_mounted=is_mounted)
    environment = _with_wheels(build_name, definition, conda, log)
    framework = tomllib.loads((definition / "environment.toml").read_text()).get("framework", "")

    def build(prefix: Path) -> None:
        log("Adding the simulated SDK")
        link_tree(environment, prefix)
        _install_simulator(simulator, prefix, framework, log)
        if is_mounted:  # pip has written the path of this Python into the simulator's commands
            for script in set(os.listdir(prefix / "bin")) - set(os.listdir(environment / "bin")):
                text = (prefix / "bin" / script).read_bytes()
                (prefix / "bin" / script).write_bytes(text.replace(bytes(prefix), bytes(PYTHON_MOUNT)))

    version = fingerprint(environment.name, simulator, framework, base)
    return built_folder(build_name, version, build, log, [conda, environment])


def mounted_name(name: str) -> str:
    """Name the builds of an image that work only where Docker mounts them."""
    return f"{name}-mounted"


def _install_simulator(simulator: Path, prefix: Path, framework: str, log: Log) -> None:
    def python(*arguments: str | Path) -> None:
        variables = {"PATH": os.defpath, "PIP_CONFIG_FILE": os.devnull, "PYTHONNOUSERSITE": "1"}
        variables["HOME"] = str(prefix)  # setuptools looks for one, and this uid may have no account
        command = [prefix / "bin/python", "-I", "-m", *arguments]
        run_logged(command, log, what="The simulated SDK", environment=variables)

    with tempfile.TemporaryDirectory() as copy:  # pip leaves its work in the folder that it builds
        copy_source(simulator, Path(copy))
        offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]
        python(
            "pip", "install", "-q", "--root-user-action=ignore", "--no-warn-script-location", *offline, copy
        )
    python("ipusim.sdk", "install", prefix / SDK_DIR, *(["--framework", framework] if framework else []))
