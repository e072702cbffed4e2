"""A real sweep, from its script to the deployment of its best run."""

from tests.agent.control_plane import eventually
from tests.deployments.calling import HERE, Served

TRAIN = """
import json, os, pathlib, shutil, sys, time

lr, outputs = float(sys.argv[1].removeprefix("--lr=")), pathlib.Path(os.environ["PODBAY_OUTPUTS"])
(outputs / "metrics.jsonl").write_text(f'{{"step": 1, "loss": {lr}}}\\nnot JSON\\n')
while not os.path.exists("/storage/go"):
    time.sleep(0.1)
if lr == 3 and not os.path.exists("/storage/mended"):
    sys.exit("It diverged.")
with open(outputs / "metrics.jsonl", "a") as file:
    print(json.dumps({"step": 2, "loss": abs(lr - 2), "gain": float("nan")}), end="", file=file)
(outputs / "version.txt").write_text(f"{lr} {open('data.txt').read()}")
shutil.copy("app.py", outputs)
"""


def check_sweep(api):
    """Gives the job, of whose four runs the second is the best."""
    workspace = api.create(machine_type="IPUx4")
    jupyter = api.jupyter(workspace)
    for name, text in {
        "train.py": TRAIN,
        "data.txt": "before",
        "app.py": (HERE / "app.py").read_text(),
    }.items():
        jupyter.write(name, text)
    commit = jupyter.run(
        "!rm -f /storage/*; git init -q . 2>/dev/null; git add .; git commit -qm x; git rev-parse HEAD"
    )
    job = api(
        "POST", f"/workspaces/{workspace['id']}/jobs", {"path": "train.py", "sweep": {"lr": [1, 2, 3, 4]}}
    )
    path = f"/jobs/{job['id']}"

    def runs(field):
        return [each[field] for each in api("GET", path)["workers"]]

    def until(field, values):
        eventually(lambda: runs(field) == values, lambda: api("GET", path)["workers"], seconds=240)

    eventually(
        lambda: sum(map(bool, runs("metrics"))) == 3, "as many runs as there are IPUs for", seconds=240
    )
    assert all(each in ({}, {"step": 1, "loss": lr}) for lr, each in enumerate(runs("metrics"), 1))
    jupyter.write("data.txt", "after")
    jupyter.run("!touch /storage/go")
    until("status", ["Completed", "Completed", "Failed", "Completed"])
    jupyter.run("!touch /storage/mended")
    api("POST", f"{path}/retry")
    until("status", ["Completed"] * 4)
    assert runs("metrics") == [{"step": 2, "loss": loss, "gain": None} for loss in (1, 0, 1, 2)]
    assert "Skipped 1 line" in runs("warnings")[0][0]
    assert [api("GET", f"{path}/workers/{n}/files/version.txt") for n in (2, 3)] == [
        "3.0 before",
        "4.0 before",
    ]
    job = api("GET", path)
    assert (job["commit"], job["has_changes"]) == (commit, False) and job["image_version"]
    assert any(package.startswith("torch==2.0") for package in job["packages"])

    source = {"job": job["id"], "worker": api("GET", f"{path}/workers?sort=loss")["items"][0]["number"]}
    served = Served(api, {"id": None}, server="command", path="/outputs/app.py", **source)
    assert served.until(state="ready").http.get("").text == "2.0 before"
    return job
