"""The peer's programs, installed into Podbay's cache folder."""

import json
import shutil
import sys
from pathlib import Path

from workspaces.agent.images.base import PYTHON_MOUNT
from workspaces.agent.images.cache import built_folder, fingerprint, link_tree, run_logged
from workspaces.agent.images.environments import conda_environment
from workspaces.paths import bundled

HERE = Path(__file__).parent
SERVER_EXTENSIONS = ["jupyterlab", "jupyter_server_terminals", "notebook_shim"]
KERNEL = {
    "argv": [f"{PYTHON_MOUNT}/bin/python", "-m", "ipykernel_launcher", "-f", "{connection_file}"],
    "display_name": "Python 3",
    "language": "python",
    "metadata": {"debugger": True},
}


def log(line):
    print(line, file=sys.stderr)


def proxy_programs():
    """The folder that has configurable-http-proxy and its Node."""
    return conda_environment(HERE, log) / "bin"


def hub_programs():
    """The toolkit's very Python and JupyterLab, with JupyterHub on top, and no extension but widgets."""
    jupyter, requirements = conda_environment(bundled("images") / "toolkit", log), HERE / "requirements.txt"

    def build(prefix):
        link_tree(jupyter, prefix)
        for settings in prefix.glob("etc/jupyter/*.d/*.json"):
            if settings.stem not in SERVER_EXTENSIONS:
                settings.unlink()
        for extension in (prefix / "share/jupyter/labextensions").iterdir():
            if extension.name != "@jupyter-widgets":
                shutil.rmtree(extension)
        pip = [sys.executable, "-m", "pip", "--python", prefix / "bin/python", "install", "-q", "--no-deps"]
        run_logged([*pip, "--root-user-action=ignore", "-r", requirements], log, what="JupyterHub")
        (kernel := prefix / "share/jupyter/kernels/python3").mkdir(parents=True)
        (kernel / "kernel.json").write_text(json.dumps(KERNEL))

    return (
        built_folder("peer-hub", fingerprint(jupyter.name, requirements, Path(__file__)), build, log) / "bin"
    )
