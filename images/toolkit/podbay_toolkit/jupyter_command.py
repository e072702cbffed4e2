"""Runs one of the toolkit's Jupyter commands for a user, such as `jupyter nbconvert`.

Usage: python -m podbay_toolkit.jupyter_command NAME [ARGUMENT...]
"""

import shutil
import sys
from importlib.metadata import entry_points

if __name__ == "__main__":
    del sys.argv[0]
    # Jupyter starts a kernel on the Python that it takes for its own.
    sys.executable = shutil.which("python") or sys.executable
    sys.exit(entry_points(group="console_scripts")[sys.argv[0]].load()())
