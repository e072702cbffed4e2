"""The command of a sandbox that only finds out whether a repository can be cloned."""

from podbay_toolkit import control
from podbay_toolkit.setup.repository import Repository
from podbay_toolkit.setup.steps import Failed, Progress

if __name__ == "__main__":
    request = control.check()
    progress = Progress()
    try:
        Repository(request["source"], request["environment"], progress).resolve()
    except Failed as failure:
        progress.update(problem=str(failure))
    else:
        progress.update(done=True)
