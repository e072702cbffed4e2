"""The command of a sandbox that only finds out whether a repository can be cloned."""

import json
import sys

from podbay_toolkit import control
from podbay_toolkit.setup.repository import Repository
from podbay_toolkit.setup.steps import Failed, Progress

if __name__ == "__main__":
    request = json.loads((control.control_dir() / sys.argv[1]).read_bytes())
    progress = Progress()
    try:
        Repository(request["source"], request["environment"], progress).resolve()
    except Failed as failure:
        progress.update(problem=str(failure))
    else:
        progress.update(done=True)
