"""The environment variables of a sandbox's server, and of the user's kernels and terminals."""

import math
import os
from pathlib import Path

from workspaces.agent.config import HostConfig
from workspaces.agent.devices.base import Allocation
from workspaces.agent.images.base import Image
from workspaces.agent.network import operator_settings
from workspaces.agent.runtimes.base import Sandbox
from workspaces.protocol import SessionSpec
from workspaces.protocol.sandbox import USER, SandboxPaths

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
CHECKPOINTS = ("CHECKPOINT_DIR", "PERSISTENT_CHECKPOINT_DIR")
THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
)


def server_variables(sandbox_id: str, paths: SandboxPaths) -> dict[str, str]:
    """Give the variables of a sandbox's first process.

    They are fixed at its start, so they name no session.
    """
    return {
        "HOME": str(paths.home),
        "USER": USER,
        "LOGNAME": USER,
        "SHELL": "/bin/bash",
        "LANG": "C.UTF-8",
        "PATH": f"{paths.toolkit / 'server-tools'}:{SYSTEM_PATH}",
        "TMPDIR": str(paths.tmp),
        "PODBAY_SANDBOX": sandbox_id,
        "PODBAY_CONTROL": str(paths.control),
        "PODBAY_EXPORTS": str(paths.run / "exports.json"),
        "JUPYTER_CONFIG_DIR": str(paths.run / "jupyter-config"),
        "JUPYTER_PREFER_ENV_PATH": "1",
        "JUPYTER_RUNTIME_DIR": str(paths.run / "jupyter"),
        "JUPYTERLAB_SETTINGS_DIR": str(paths.home / ".jupyter/lab/user-settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(paths.home / ".jupyter/lab/workspaces"),
    }


def network_variables(paths: SandboxPaths, config: HostConfig) -> dict[str, str]:
    """Give the variables with which programs find the operator's proxy, indexes and certificates."""
    bundle = str(paths.control / "ca-bundle.crt")
    return {
        **operator_settings.sandbox_variables(config.sandbox_credentials),
        **dict.fromkeys(operator_settings.CA_VARIABLES, bundle),
        "PODBAY_GIT_SETTINGS": str(paths.control / "git"),
    }


def lasting_folders(paths: SandboxPaths) -> dict[str, Path]:
    """Give the variables that IPU notebooks expect to name a folder."""
    executables, hub = paths.executables, paths.home / ".cache/huggingface"
    return {
        **dict.fromkeys(
            ("POPLAR_EXECUTABLE_CACHE_DIR", "POPTORCH_CACHE_DIR", "POPART_CACHE_DIR"), executables
        ),
        **dict.fromkeys(("DATASETS_DIR", "DATASET_DIR"), paths.home / "datasets"),
        "PUBLIC_DATASETS_DIR": paths.datasets or paths.home / "datasets",
        **dict.fromkeys(CHECKPOINTS, paths.home / "checkpoints"),
        **dict.fromkeys(("HUGGINGFACE_HUB_CACHE", "TRANSFORMERS_CACHE"), hub / "hub"),
        "HF_DATASETS_CACHE": hub / "datasets",
        "CACHE_DIR": paths.home / ".cache",
    }


def user_variables(paths: SandboxPaths, image: Image, config: HostConfig) -> dict[str, str]:
    """Give the variables of users' processes that do not depend on the session."""
    folders = lasting_folders(paths)
    programs = [
        paths.venv / "bin",
        paths.home / ".local/bin",
        paths.toolkit / "tools",
        image.prefix / "bin",
    ]
    sdk = (
        {"IPUSIM_SDK_DIR": str(image.sdk), "POPLAR_SDK_ENABLED": str(image.sdk / "poplar")}
        if image.sdk
        else {}
    )
    return {
        **network_variables(paths, config),
        **{name: str(folder) for name, folder in folders.items()},
        "PATH": ":".join([*map(str, programs), image.custom.search_path if image.custom else SYSTEM_PATH]),
        "VIRTUAL_ENV": str(paths.venv),
        "PIP_CACHE_DIR": str(paths.tmp / "pip-cache"),
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PODBAY_NOTEBOOKS": str(paths.notebooks),
        "PODBAY_STORAGE": str(paths.storage),
        **sdk,
        "POPTORCH_LOG_LEVEL": "ERR",
        "OMP_WAIT_POLICY": "PASSIVE",  # sessions share cores, and threads that spin starve each other
        "RDMAV_FORK_SAFE": "1",
        "BOKEH_ALLOW_WS_ORIGIN": "*",  # the gateway checks the origin, which Bokeh expects to be localhost
        "TF_POPLAR_FLAGS": f"--executable_cache_path={folders['POPLAR_EXECUTABLE_CACHE_DIR']}",
    }


def session_variables(
    sandbox: Sandbox, paths: SandboxPaths, spec: SessionSpec, ipus: Allocation, config: HostConfig
) -> dict[str, str]:
    """Give all the variables of a session's kernels, terminals or job.

    Of two with one name, the later wins.
    """
    variables = user_variables(paths, sandbox.image, config) | _thread_counts(sandbox.cores)
    if spec.workload.kind == "job":
        variables |= _job_variables(paths)
    elif spec.workload.kind == "deployment":
        variables["PYTHONUNBUFFERED"] = "1"  # so that the log is live
    else:
        variables["TENSORBOARD_PROXY_URL"] = f"/s/{sandbox.id}/proxy/%PORT%/"  # for the %tensorboard magic
    variables |= spec.secrets
    variables |= spec.environment
    if spec.workload.kind == "job":
        variables |= spec.workload.command.environment
    for referenced in sandbox.job_pod.extras.env if sandbox.job_pod else []:
        if not referenced["name"].startswith("PODBAY_"):  # Kubernetes gives the pod its value
            variables.pop(referenced["name"], None)
    # Last, so that nobody's own variable can replace them.
    variables |= ipus.variables
    variables["IPUSIM_STATE_DIR"] = str(simulator_folder(paths))
    variables["IPUSIM_DEADLINE_FILE"] = str(paths.control / "deadline")
    variables["PODBAY_SECRET_NAMES"] = " ".join(spec.secrets)
    return variables


def public_variables(
    paths: SandboxPaths, image: Image, ipus: Allocation, config: HostConfig
) -> dict[str, str]:
    """Give those of a job's variables that find its Python and its IPUs, and hold no credential."""
    private = {*operator_settings.SERVICES, "IPUSIM_POPRUN_KEY"}
    variables = user_variables(paths, image, config) | _job_variables(paths) | ipus.variables
    variables["IPUSIM_STATE_DIR"] = str(simulator_folder(paths))
    return {name: value for name, value in variables.items() if name not in private}


def simulator_folder(paths: SandboxPaths) -> Path:
    """Name the folder in which the simulator notes who holds which IPU."""
    return paths.run / "ipusim"


def _job_variables(paths: SandboxPaths) -> dict[str, str]:
    return {
        "PODBAY_OUTPUTS": str(paths.outputs),
        **dict.fromkeys(CHECKPOINTS, str(paths.outputs / "checkpoints")),
        "PYTHONUNBUFFERED": "1",  # so that the log is live
    }


def _thread_counts(cores: float) -> dict[str, str]:
    # A host may offer more cores than it has, and threads beyond those only get in each other's way.
    threads = min(math.ceil(cores), len(os.sched_getaffinity(0)))
    return dict.fromkeys(THREAD_COUNTS, str(max(1, threads)))
