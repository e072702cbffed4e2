"""Run once in a custom image. Prints, as JSON, where its Python is, or why it cannot serve a session."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress

OLDEST_PYTHON = [3, 8]
MOST_FOLDERS = 500  # each is opened at every start
LOCAL_FOLDERS = (
    "/usr/src",
    "/usr/local",
    *(f"/usr/local/{name}" for name in ("bin", "include", "lib", "src")),
)
SYSTEM_FOLDERS = (
    *(
        "/bin",
        "/boot",
        "/dev",
        "/etc",
        "/lib",
        "/lib32",
        "/lib64",
        "/proc",
        "/run",
        "/sbin",
        "/sys",
        "/usr",
        "/var",
    ),
    *("/datasets", "/home/podbay", "/localdata", "/notebooks", "/opt/podbay", "/outputs", "/storage", "/tmp"),
)
QUESTION = """
import importlib.util, json, os, site, sys
print(json.dumps({
    "version": sys.version_info[:2],
    "python": sys.executable,
    "site_packages": [folder for folder in site.getsitepackages() if os.path.isdir(folder)],
    "has_pip": any(importlib.util.find_spec(name) for name in ("pip", "ensurepip")),
}))
"""


def inspect() -> dict[str, object]:
    """Give the facts of the image's Python, or only a "problem"."""
    if not shutil.which("bash") or not os.path.exists("/bin/sh"):
        return {"problem": "it has no bash, which terminals need"}
    if not (python := shutil.which("python3") or shutil.which("python")):
        return {"problem": "it has no python3 on its PATH that a user other than root may run"}
    answer = subprocess.run([python, "-c", QUESTION], capture_output=True, text=True, errors="replace")
    if answer.returncode:
        return {"problem": f"its {python} does not work ({' '.join(answer.stderr.split())[-200:]})"}
    facts = json.loads(answer.stdout.splitlines()[-1])
    if facts["version"] < OLDEST_PYTHON:
        return {
            "problem": "its Python is {}.{}, and kernels need {}.{} or later".format(
                *facts["version"], *OLDEST_PYTHON
            )
        }
    if not facts["has_pip"]:
        return {"problem": "its Python has no pip"}
    folders = [] if "--no-folders" in sys.argv else working_folders(facts["site_packages"])
    return facts | {"search_path": os.environ["PATH"], "folders": folders}


def working_folders(site_packages: list[str]) -> list[str]:
    """List the folders that a job may want to write in, top down, but for the system's and Python's."""
    prefixes = {folder.partition("/lib/python")[0] for folder in site_packages}
    found, level = [each for each in LOCAL_FOLDERS if os.path.isdir(each) and not os.path.islink(each)], ["/"]
    while level and len(found) < MOST_FOLDERS:
        below = [path for folder in level for path in _folders_in(folder)]
        level = [path for path in below if path not in (*SYSTEM_FOLDERS, *prefixes)]
        found += level
    return found[:MOST_FOLDERS]


def _folders_in(folder: str) -> list[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        return sorted(
            each.path for each in entries if each.is_dir(follow_symlinks=False) and each.name.isprintable()
        )
    return []


if __name__ == "__main__":
    print(json.dumps(inspect()))
