"""Write a data folder and its backup, for test_upgrades.py. Run it as root, once for each release:

python -m tests.deploy.write_release_data tests/deploy/releases/VERSION
"""

import json
import sys
import tarfile
from pathlib import Path

from tests.agent.control_plane import eventually
from tests.agent.services import wheel
from tests.support.installation import running_podbay
from tests.support.jobs import ipujob

AS_OWNER = (
    "pip install -q --no-index /tmp/*.whl; echo work > work.txt; echo team > /storage/shared; "
    "mkdir -p ~/checkpoints ~/datasets; echo epoch > ~/checkpoints/c; echo rows > ~/datasets/d; "
    "echo dotfile > ~/.vimrc"
)
SIGN_IN = "echo https://me:token@git.example.org > ~/.git-credentials"


def fill(podbay):
    """Returns the people's API tokens."""
    owner, editor = podbay.sign_up("owner"), podbay.sign_up("editor")
    as_owner = {"env": podbay.variables | {"PODBAY_URL": podbay.url, "PODBAY_TOKEN": owner.token}}
    podbay.run("project", "create", "Team", **as_owner)
    podbay.run("project", "add-member", "Team", "editor", "--role", "editor", **as_owner)
    podbay.run("secret", "set", "TOKEN", "--project", "Team", input="hunter2", **as_owner)
    (package := podbay.root / "tool-1.0-py3-none-any.whl").write_bytes(wheel("tool"))

    for name, project in [("Shared", "Team"), ("Alone", "")]:
        workspace = owner.create(name, project=project)
        jupyter = owner.jupyter(workspace)
        podbay.run("cp", package, f"{name}:/tmp", **as_owner)
        jupyter.terminal().run(AS_OWNER)
        if project:
            owner.stop(workspace)
            jupyter = editor.start(workspace)
        jupyter.terminal().run(SIGN_IN)
        owner.stop(workspace)

    deleted = owner.create("Deleted")
    owner.jupyter(deleted).write("work.txt", "work\n")
    owner.stop(deleted)
    owner("DELETE", f"/workspaces/{deleted['id']}")

    job = owner.submit(ipujob("echo logged; echo result > /outputs/result", name="finished"))
    eventually(lambda: owner("GET", f"/jobs/{job['id']}")["status"] == "Completed", "the job")
    return {"owner": owner.token, "editor": editor.token}


def main(target):
    target.mkdir(parents=True)
    with running_podbay("docker", PODBAY_TRASH_DAYS="3650") as podbay:
        (target / "tokens.json").write_text(json.dumps(fill(podbay), indent=2) + "\n")
        podbay.stop()
        podbay.run("backup", target.resolve() / "backup.tar.gz", "--data-dir", podbay.data)
        with tarfile.open(target / "data.tar.gz", "w:gz") as tar:
            tar.add(podbay.data, "data", filter=lambda each: None if each.name == "data/logs" else each)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
