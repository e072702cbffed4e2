"""The environment variables of a sandbox's server, and of the user's kernels and terminals."""

import math
import os
from pathlib import Path

from workspaces.agent.channel.files import USER
from workspaces.agent.config import HostConfig
from workspaces.agent.network import operator_settings
from workspaces.agent.runtimes.base import Image, Layout

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
CHECKPOINTS = ("CHECKPOINT_DIR", "PERSISTENT_CHECKPOINT_DIR")
THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
)


def server_variables(sandbox_id: str, layout: Layout) -> dict[str, str]:
    """Fixed when the sandbox is made, so they say nothing of a session."""
    return {
        "HOME": str(layout.home),
        "USER": USER,
        "LOGNAME": USER,
        "SHELL": "/bin/bash",
        "LANG": "C.UTF-8",
        "PATH": f"{layout.toolkit / 'server-tools'}:{SYSTEM_PATH}",
        "TMPDIR": str(layout.tmp),
        "PODBAY_SANDBOX": sandbox_id,
        "PODBAY_CONTROL": str(layout.control),
        "JUPYTER_CONFIG_DIR": str(layout.run / "jupyter-config"),
        "JUPYTER_PREFER_ENV_PATH": "1",
        "JUPYTER_RUNTIME_DIR": str(layout.run / "jupyter"),
        "JUPYTERLAB_SETTINGS_DIR": str(layout.home / ".jupyter/lab/user-settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(layout.home / ".jupyter/lab/workspaces"),
    }


def network_variables(layout: Layout, config: HostConfig) -> dict[str, str]:
    bundle = str(layout.control / "ca-bundle.crt")
    return {
        **operator_settings.sandbox_variables(config.sandbox_credentials),
        **dict.fromkeys(operator_settings.CA_VARIABLES, bundle),
        "PODBAY_GIT_SETTINGS": str(layout.control / "git"),
    }


def lasting_folders(layout: Layout) -> dict[str, Path]:
    """The variables that IPU notebooks expect to name a folder."""
    executables, hub = layout.executables, layout.home / ".cache/huggingface"
    return {
        **dict.fromkeys(
            ("POPLAR_EXECUTABLE_CACHE_DIR", "POPTORCH_CACHE_DIR", "POPART_CACHE_DIR"), executables
        ),
        **dict.fromkeys(("DATASETS_DIR", "DATASET_DIR"), layout.home / "datasets"),
        "PUBLIC_DATASETS_DIR": layout.datasets or layout.home / "datasets",
        **dict.fromkeys(CHECKPOINTS, layout.home / "checkpoints"),
        **dict.fromkeys(("HUGGINGFACE_HUB_CACHE", "TRANSFORMERS_CACHE"), hub / "hub"),
        "HF_DATASETS_CACHE": hub / "datasets",
        "CACHE_DIR": layout.home / ".cache",
    }


def user_variables(layout: Layout, image: Image, config: HostConfig) -> dict[str, str]:
    folders = lasting_folders(layout)
    programs = [
        layout.venv / "bin",
        layout.home / ".local/bin",
        layout.toolkit / "tools",
        image.prefix / "bin",
    ]
    sdk = (
        {"IPUSIM_SDK_DIR": str(image.sdk), "POPLAR_SDK_ENABLED": str(image.sdk / "poplar")}
        if image.sdk
        else {}
    )
    return {
        **network_variables(layout, config),
        **{name: str(folder) for name, folder in folders.items()},
        "PATH": ":".join([*map(str, programs), image.custom.search_path if image.custom else SYSTEM_PATH]),
        "VIRTUAL_ENV": str(layout.venv),
        "PIP_CACHE_DIR": str(layout.tmp / "pip-cache"),
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PODBAY_NOTEBOOKS": str(layout.notebooks),
        "PODBAY_STORAGE": str(layout.storage),
        **sdk,
        "POPTORCH_LOG_LEVEL": "ERR",
        "OMP_WAIT_POLICY": "PASSIVE",  # sessions share cores, and threads that spin starve each other
        "RDMAV_FORK_SAFE": "1",
        "TF_POPLAR_FLAGS": f"--executable_cache_path={folders['POPLAR_EXECUTABLE_CACHE_DIR']}",
    }


def job_variables(layout: Layout) -> dict[str, str]:
    return {
        "PODBAY_OUTPUTS": str(layout.outputs),
        **dict.fromkeys(CHECKPOINTS, str(layout.outputs / "checkpoints")),
        "PYTHONUNBUFFERED": "1",  # so that the log is live
    }


def jupyter_variables(sandbox_id: str) -> dict[str, str]:
    return {"TENSORBOARD_PROXY_URL": f"/s/{sandbox_id}/proxy/%PORT%/"}  # for the %tensorboard magic


def thread_counts(cores: float) -> dict[str, str]:
    """A host may offer more cores than it has, and threads beyond those only get in each other's way."""
    return dict.fromkeys(THREAD_COUNTS, str(max(1, min(math.ceil(cores), len(os.sched_getaffinity(0))))))
