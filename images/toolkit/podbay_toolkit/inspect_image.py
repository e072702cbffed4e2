"""Run once in a custom image. Prints, as JSON, where its Python is, or why it cannot serve a session."""

import json
import os
import shutil
import subprocess

OLDEST_PYTHON = [3, 8]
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
    return facts | {"search_path": os.environ["PATH"]}


if __name__ == "__main__":
    print(json.dumps(inspect()))
