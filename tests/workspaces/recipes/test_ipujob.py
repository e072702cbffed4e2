"""Reading IPUJob files."""

import json
from uuid import uuid4

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.support.jobs import CLUSTER_STYLE, ipujob
from tests.support.team import team_job
from workspaces.errors import Invalid
from workspaces.recipes.jobs import document, runs
from workspaces.recipes.jobs.ipujob import JobFile, Share
from workspaces.recipes.jobs.plan import Origin

GIB = 2**30


def read(content):
    file = JobFile(content.encode() if isinstance(content, str) else content)
    return file.plan(image="pytorch", share=Share(8, 24 * GIB), longest_seconds=3600), file


def test_a_cluster_guides_file_is_fitted_to_its_share_with_a_warning_for_each_change():
    plan, file = read(CLUSTER_STYLE)
    assert (plan.ipus, plan.cores, plan.memory_bytes, plan.time_limit_seconds) == (2, 8, 24 * GIB, 3600)
    assert plan.command.args == ["echo größer\ngc-monitor\n"]
    assert file.name.startswith("training-") and len(file.name) == len("training-") + 5
    said = ["Line 25: the capability IPC_LOCK", "Line 30: hostIPC", "from 32 to 8", "from 200 GiB to 24 GiB"]
    assert [words in warning for words, warning in zip(said, file.warnings, strict=True)] == [True] * 4


@pytest.mark.parametrize(
    "saved",
    [
        CLUSTER_STYLE.encode("utf-8-sig"),
        CLUSTER_STYLE.encode(),
        CLUSTER_STYLE.encode("utf-16-le"),
        CLUSTER_STYLE.replace("\n", "\r\n").encode("utf-16"),
        CLUSTER_STYLE.replace("\n", "\r\n").encode("cp1252"),
        f"# mine\n---\n{CLUSTER_STYLE.rstrip()}\n---\n# nothing more\n",
        CLUSTER_STYLE.replace('"2"', "2"),
        json.dumps(yaml.safe_load(CLUSTER_STYLE), indent="\t").encode("utf-8-sig"),
    ],
)
def test_it_reads_the_same_however_it_was_saved(saved):
    assert read(saved)[0] == read(CLUSTER_STYLE)[0]


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("jobInstances", "jobinstance", "Line 6: spec has no field jobinstance. Did you mean jobInstances?"),
        (
            "resources",
            "resouces",
            r"Line 19: .*containers\[0\] has no field resouces. Did you mean resources?",
        ),
        ("hostIPC", "hostIpc", "Line 30: .* Did you mean hostIPC?"),
        (
            "spec:\n  job",
            "spec:\n  restartPolicy: Never\n  job",
            "Line 6: spec.restartPolicy is not a mapping.*type",
        ),
        ("spec:\n  job", "spec:\n  restartPolicy: {backoffLimit: 1}\n  job", "Did you mean backOffLimit?"),
        ("spec:\n  job", "spec:\n  restartPolicy: {type: onfailure}\n  job", "Did you mean OnFailure?"),
        ("spec:\n  job", "spec:\n  restartPolicy: {type: ExitCode}\n  job", "has no exitCodes"),
        ("spec:\n  job", "spec:\n  restartPolicy: {exitCodes: 3-1}\n  job", "such as 1-3,137"),
        (
            "spec:\n  job",
            "spec:\n  workersPerJobInstance: '2'\n  job",
            "Line 6: several workers need a launcher",
        ),
        ("  workers:\n", "  workers:\n    replicas: 2\n", "Line 9: replicas must be 1"),
        ("spec:\n  job", "spec:\n  jobInstances: 2\n  job", "Line 7: jobInstances is given twice"),
        ('"2"', '"3"', "Line 7: spec.ipusPerJobInstance should be '1', '2'"),
        ("200Gi", "200GB", "Line 22: .*such as 2, 500m or 16Gi"),
        ("kind: IPUJob", "kind: Deployment\nreplicas: 1", "Line 2: kind should be 'IPUJob'"),
        ("generateName: training-", "name: My_Job", "Line 4: that cannot be a job's name"),
        ("          image: graphcore/pytorch:3.3.0\n", "", r"Line 12: .*containers\[0\] has no image"),
        ("capabilities:", "privileged: true\n            capabilities:", "Line 24: .*privileged"),
        ("emptyDir:", "hostPath:", "Line 34: Podbay does not allow hostPath"),
        ("mountPath: /dev/shm", "mountPath: /data", "Line 28: .*only at /dev/shm"),
        ("  jobInstances", "\tjobInstances", "Line 6: this is neither YAML nor JSON"),
        ("name: main", "name: !Ref main", "Line 12: the tag !Ref is not understood"),
        ("kind: IPUJob", "kind: IPUJob\n---\nkind: IPUJob", "holds 2 documents"),
    ],
)
def test_a_mistake_is_refused_with_its_line(old, new, says):
    with pytest.raises(Invalid, match=says):
        read(CLUSTER_STYLE.replace(old, new, 1))


BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{name}: &{name} [{', '.join(['*' + before] * 9)}]\n"
    for before, name in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (b"#" * (document.MAX_BYTES + 1), "over 256 KiB"),
        (b"[" * 100_000, "nested more than 30"),
        (b"&a [*a]", "nested more than 30"),
        (BOMB, "aliases written out"),
        (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 99}]", "aliases written out"),
        (
            ipujob(container={"env": [{"name": "A", "value": "$(A)" * 9 + "x"} for _ in range(12)]}),
            "over 100,000",
        ),
        (b" \n# only this\n", "empty"),
        ("--- a\n" * 40_000, "over 250 documents"),
        (f"[{'a,' * 100_000}]", "over 10,000 values"),
        (r'a: "\UFFFFFFFF"', "neither YAML nor JSON"),
        (r'a: "\U00110000"', "neither YAML nor JSON"),
    ],
    ids=range(11),
)
def test_a_file_past_a_limit_is_refused(content, says):
    with pytest.raises(Invalid, match=says):
        read(content)


def test_units_variables_anchors_and_a_launcher_mean_what_they_do_in_kubernetes():
    variables = [{"name": "V", "value": "1.10"}, {"name": "W", "value": "v$(V) $(LATER) $$(V) 🚀"}]
    container = {
        "env": variables,
        "args": ["$(W)"],
        "resources": {"limits": {"cpu": "1500m", "memory": "0.5e9"}},
    }
    content = ipujob(container=container, pod={"activeDeadlineSeconds": 90}, activeDeadlineSeconds=9999)
    for saved in (content.replace(b"'1.10'", b"1.10"), json.dumps(yaml.safe_load(content))):
        plan, file = read(saved)
        assert (plan.cores, plan.memory_bytes, plan.time_limit_seconds, file.warnings) == (
            1.5,
            5 * 10**8,
            90,
            [],
        )
        assert plan.command.args == ["v1.10 $(LATER) $(V) 🚀"]

    merged = CLUSTER_STYLE.replace("limits:", "requests: &least {cpu: 2, memory: 1Gi}\n            limits:")
    assert read(merged.replace("cpu: 32", "<<: *least"))[0].cores == 2

    plan, file = read(ipujob(launcher={"command": ["poprun", "$(N)"], "env": [{"name": "N", "value": "2"}]}))
    assert plan.command.command == ["poprun", "2"] and "in place of its command" in file.warnings[0]


def test_each_document_of_a_file_keeps_its_line_numbers():
    first, second = document.split(
        f"{CLUSTER_STYLE}---\n\n---\n{CLUSTER_STYLE.replace('hostIPC', 'hostIpc')}"
    )
    assert read(first)[0].ipus == 2
    with pytest.raises(Invalid, match=f"Line {CLUSTER_STYLE.count(chr(10)) + 3 + 30}:"):
        read(second)


@given(
    st.integers(0, len(CLUSTER_STYLE)),
    st.integers(0, 30),
    st.text(st.sampled_from("\n\t\0 -:[]{}&*!<>|'\"~#?a1é")),
)
def test_any_damage_gives_a_plan_or_a_refusal(start, length, text):
    try:
        assert read(CLUSTER_STYLE[:start] + text + CLUSTER_STYLE[start + length :])[0].ipus
    except Invalid as refusal:
        assert refusal.detail and refusal.remedy


@pytest.mark.parametrize(
    ("word", "means"),
    [
        ("$(ps -p $$)", "$(ps -p $$)"),
        ("$(echo $(V)) $$ $(V)", "$(echo $(V)) $ 1"),
        ("$$(V) $$$(V) $() $V", "$(V) $1 $() $V"),
        ("$(V $$ $(", "$(V $ $("),
    ],
)
def test_an_unknown_reference_stays_whole(word, means):
    plan, _ = read(ipujob(container={"env": [{"name": "V", "value": "1"}], "args": [word]}))
    assert plan.command.args == [means]


def test_amounts_and_profiles_that_kubernetes_takes_are_taken():
    container = {
        "resources": {"requests": {"cpu": 0, "memory": 0}, "limits": {"cpu": 0, "memory": "1e10"}},
        "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
    }
    plan, file = read(ipujob(container=container, pod={"securityContext": container["securityContext"]}))
    assert (plan.cores, plan.memory_bytes, file.warnings) == (8, 10**10, [])
    plan, _ = read(ipujob(container={"resources": {"limits": {"cpu": "500000u", "memory": "1Ei"}}}))
    assert (plan.cores, plan.memory_bytes) == (0.5, 24 * GIB)


@pytest.mark.parametrize(
    ("asked", "says"),
    [
        ({"pod": {"securityContext": {"seccompProfile": {"type": "Unconfined"}}}}, "seccompProfile has no"),
        ({"container": {"env": [{"name": "NUM_AVAILABLE_IPU", "value": "8"}]}}, "NUM_AVAILABLE_IPU was left"),
        ({"restartPolicy": {"type": "OnFailure", "exitCodes": "3"}}, "exitCodes has no effect"),
        ({"restartPolicy": {"backOffLimit": 5}}, "backOffLimit has no effect with the policy Never"),
    ],
)
def test_what_is_not_done_as_asked_is_named(asked, says):
    [warning] = read(ipujob(**asked))[1].warnings
    assert says in warning


def test_a_no_break_space_is_named_on_its_own_line_unless_it_is_text():
    for number, line in enumerate(lines := CLUSTER_STYLE.splitlines()):
        changes = {line.replace(old, new, 1) for old, new in [(": ", ":\u00a0"), ("- ", "-\u00a0")]}
        changes |= {f"\u00a0{line[1:]}" if line.startswith(" ") else line}
        changes |= {f"{line}\u00a0" if line.endswith(":") else line}
        for changed in changes - {line}:
            with pytest.raises(Invalid, match=f"Line {number + 1}: there is a no-break space"):
                read("\n".join([*lines[:number], changed, *lines[number + 1 :]]))
    as_text = CLUSTER_STYLE.replace("echo größer", "\u00a0a:\u00a0b").replace(
        "--]", '"c, d:\u00a0"] # e:\u00a0'
    )
    command = read(as_text)[0].command
    assert (command.command[-1], command.args) == ("c, d:\u00a0", ["\u00a0a:\u00a0b\ngc-monitor\n"])


def test_parameters_reach_a_script_as_typed_and_a_notebook_as_values():
    typed = [
        "epochs = 3",
        "",
        "fast=True",
        "note=a; rm -r ~",
        "id=007",
        "v=1.10",
        "rate=.5",
        "of=['a', None]",
    ]
    script, notebook = (
        runs.command_for(path, runs.read_parameters(typed, path)) for path in ("a b/-x.py", "a b/-x.ipynb")
    )
    assert script.command == ["python", "./-x.py", "--epochs=3", *(f"--{each}" for each in typed[2:])]
    assert notebook.working_dir == "a b" and json.loads(notebook.command[-1]) == {
        "epochs": 3,
        "fast": True,
        "note": "a; rm -r ~",
        "id": "007",
        "v": 1.1,
        "rate": 0.5,
        "of": ["a", None],
    }
    with pytest.raises(Invalid, match="given twice"):
        runs.read_parameters(["a=1", "a=2"], "x.py")
    for path, parameters in [("../x.py", {}), ("x.txt", {}), ("x.ipynb", {"import os;a": 1})]:
        with pytest.raises(Invalid):
            runs.command_for(path, parameters)


def through_kubectl(content):
    file = JobFile(content, Origin(uid=uuid4(), namespace="lab", storage_pool="podbay"))
    return file.plan(image="pytorch", share=Share(12, 12 * 2**30), longest_seconds=3600), file.warnings


def mounting(path, **source):
    mounts = {"volumeMounts": [{"name": "a", "mountPath": path}]}
    return ipujob(container=mounts, pod={"volumes": [{"name": "a", **source}]})


def test_a_team_divides_its_share_and_names_its_pods_as_the_operator_does():
    plan, warnings = through_kubectl(
        team_job(jobInstances=2, container={"resources": {"limits": {"cpu": 32}}})
    )
    assert (plan.team, plan.cores, plan.memory_bytes) == (2, 12, 12 * 2**30)
    assert any("from 32 to 4" in each and "the launcher and 2 workers" in each for each in warnings)
    names = [[pod.name for pod in plan.workload("a", instance).pods] for instance in (0, 1)]
    assert names == [["a-launcher", "a-worker-0", "a-worker-1"], ["a-launcher-1", "a-worker-2", "a-worker-3"]]
    with pytest.raises(Invalid, match="3 workers cannot share 4 IPUs"):
        JobFile(team_job(workersPerJobInstance="3"))


def test_only_a_job_from_kubectl_has_its_namespaces_volumes():
    content = mounting("/data/", secret={"secretName": "keys", "defaultMode": 0o400})
    extras = through_kubectl(content)[0].pod_extras
    assert extras.volumes == [{"name": "a", "secret": {"secretName": "keys", "defaultMode": 0o400}}]
    assert extras.volume_mounts == [{"name": "a", "mountPath": "/data"}]
    with pytest.raises(Invalid, match="does not allow secret, unless the job comes through kubectl"):
        JobFile(content)


LOOKED_UP = {"name": "A", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "a"}}}


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (
            mounting("/data", persistentVolumeClaim={"claimName": "podbay-files"}),
            "claimName: names that begin",
        ),
        (mounting("/data", secret={"secretName": "podbay-link-1"}), "Podbay's own"),
        (ipujob(container={"envFrom": [{"secretRef": {"name": "podbay-registry"}}]}), "Podbay's own"),
        (mounting("/data", secret={"secretName": "a", "namespace": "other"}), "has no field namespace"),
        (mounting("/data", hostPath={"path": "/"}), "does not allow hostPath"),
        (mounting("/opt"), "Podbay needs that folder"),
        (mounting("/data/../run/podbay"), "Podbay needs that folder"),
        (ipujob("echo $(A)", container={"env": [LOOKED_UP]}), r"Let a shell do it, with \$A"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_job_from_kubectl_reaches_nothing_of_podbays(content, says):
    with pytest.raises(Invalid, match=says):
        through_kubectl(content)
