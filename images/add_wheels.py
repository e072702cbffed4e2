"""Install a wheels.lock into the Python that runs this.

Usage: PREFIX/bin/python images/add_wheels.py LOCK
"""

import re
import subprocess
import sys
import sysconfig
from pathlib import Path

# The second form is pip's for a path that is long or has spaces.
SHEBANG = re.compile(rb"#!/bin/sh\n'''exec'.*\n' '''\n|#!.*python[\d.]*\n")


def main(lock: str) -> None:
    scripts = Path(sysconfig.get_path("scripts"))
    before = set(scripts.iterdir())
    python = [sys.executable, "-I", "-W", "ignore", "-m"]
    flags = ["--require-hashes", "--no-deps", "--only-binary=:all:", "--no-compile", "--no-cache-dir"]
    quiet = ["--progress-bar=off", "--root-user-action=ignore", "--no-warn-script-location", "--no-input"]
    if subprocess.run([*python, "pip", "install", "--no-user", *flags, *quiet, "-r", lock]).returncode:
        sys.exit(1)
    for script in set(scripts.iterdir()) - before:
        # Commands such as `tensorboard` run on the workspace's Python, so that they see its packages.
        if found := SHEBANG.match(text := script.read_bytes()):
            script.write_bytes(b"#!/usr/bin/env python\n" + text[found.end() :])
    print("Compiling Python modules", flush=True)
    subprocess.run([*python, "compileall", "-qq", "-j0", "-x", "/tests?/", sysconfig.get_path("purelib")])


if __name__ == "__main__":
    main(sys.argv[1])
