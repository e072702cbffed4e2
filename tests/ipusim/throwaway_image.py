"""A throwaway image: this Python's packages, with the simulator installed as an image's build does it."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SOURCE = ROOT / "images" / "ipusim"
FRAMEWORK = "pytorch" if importlib.util.find_spec("torch") else "tensorflow"


class Image:
    def __init__(self, folder):
        self.folder = folder
        self.prefix = folder / "python"
        self.sdk = folder / "opt" / "gc" / "poplar"
        subprocess.run(
            [sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", self.prefix], check=True
        )
        source = shutil.copytree(
            SOURCE, folder / "source", ignore=shutil.ignore_patterns("build", "*.egg-info")
        )
        self.run(
            "python", "-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation", "-I", source
        )
        self.run("python", "-m", "ipusim.sdk", "install", self.sdk, "--framework", FRAMEWORK)

    def environment(self, **extra):
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return {**inherited, "PATH": f"{self.prefix / 'bin'}{os.pathsep}{os.environ['PATH']}", **extra}

    def run(self, *command, check=True, cwd=None, **variables):
        result = subprocess.run(
            [str(part) for part in command],
            env=self.environment(**variables),
            cwd=cwd or self.folder,
            capture_output=True,
            text=True,
        )
        assert not check or result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
        return result
