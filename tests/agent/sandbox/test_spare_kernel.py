"""A session's first kernel has its imports done ahead of time, and must not differ from a fresh one."""

import json

import pytest

from tests.agent.control_plane import eventually
from tests.agent.services import commit
from workspaces.protocol import Source

IS_SPARE = "print('spare.py' in open('/proc/self/cmdline').read())"
FACTS = """
import json, os, signal, site, sys, sysconfig
import jupyter_core.paths, multiprocessing.spawn
print(json.dumps({
    "path": sys.path, "argv": sys.argv[:2], "original argv": getattr(sys, "orig_argv", [])[:4],
    "prefixes": [sys.executable, sys.prefix, sys.exec_prefix, sys.base_prefix, site.PREFIXES],
    "base": os.path.realpath(sys._base_executable), "flags": [*sys.flags, site.ENABLE_USER_SITE],
    "schemes": sysconfig.get_paths(), "jupyter": jupyter_core.paths.jupyter_path(),
    "spawn": os.fsdecode(multiprocessing.spawn.get_executable()),
    "modules": sorted(set(sys.modules) - {"resource"}),
    "finders": [getattr(finder, "__name__", type(finder).__name__) for finder in sys.meta_path],
    "variables": dict(os.environ), "cwd": os.getcwd(), "names": sorted(get_ipython().user_ns),
    "signals": [line for line in open("/proc/self/status") if line[:4] in ("SigB", "SigI", "SigC", "Umas")],
    "limits": open("/proc/self/limits").read(), "oom": open("/proc/self/oom_score_adj").read(),
    "leads its group": os.getsid(0) == os.getpgid(0) == os.getpid(), "stdin": os.read(0, 1).decode(),
    "encodings": [sys.getfilesystemencoding(), sys.__stdout__.encoding],
}))
"""


@pytest.mark.parametrize("image", ["pytorch", pytest.param("poplar", marks=pytest.mark.full)])
def test_the_spare_equals_a_fresh_kernel(host, tmp_path, image):
    commit(tmp_path, {"sub/helper.py": "VALUE = 7"})
    source = Source(kind="folder", location=str(tmp_path))
    jupyter = host.order(image=image, source=source, environment={"SECRET": "mine"}).ready(900).jupyter
    found = []
    for is_spare in ("True", "False"):
        kernel = jupyter.kernel(notebook="sub/a.ipynb")
        found.append(json.loads(kernel.run(FACTS)))
        assert kernel.run(IS_SPARE) == is_spare and kernel.run("import helper; print(helper.VALUE)") == "7"
        kernel.close()
    for name in found[1]:
        assert found[0][name] == found[1][name], name


def test_the_spare_can_be_interrupted_and_restarted(host):
    jupyter = host.start().jupyter
    kernel = jupyter.kernel()
    assert kernel.run(f"kept = 1; {IS_SPARE}") == "True"
    kernel.send("import time; open('asleep', 'w')\nwhile True: time.sleep(0.1)")
    eventually(lambda: jupyter.http.get("api/contents/asleep").is_success, "the cell")
    jupyter.http.post(f"api/kernels/{kernel.id}/interrupt").raise_for_status()
    eventually(lambda: kernel.run("print(kept)") == "1", "the interrupt")  # one that is queued is dropped
    jupyter.http.post(f"api/kernels/{kernel.id}/restart").raise_for_status()
    kernel.socket = jupyter.socket(f"api/kernels/{kernel.id}/channels")
    assert kernel.run("print('kept' in dir())") == "False"


SITE = "$(python -c 'import site; print(site.getsitepackages()[0])')"
CHANGES = {
    "a package that it has not imported": (f"touch {SITE}/unrelated.py", {}, "True"),
    "another version of one that it has": (
        f"cp -r $(python -c 'import traitlets as t; print(*t.__path__)') {SITE}",
        {},
        "False",
    ),
    "a path file": (f"touch {SITE}/more.pth", {}, "False"),
    "a sitecustomize": (f"touch {SITE}/sitecustomize.py", {}, "False"),
    "the user's own site": ("mkdir -p $(python -m site --user-site)", {}, "False"),
    "a variable of Python's": ("true", {"PYTHONHASHSEED": "0"}, "False"),
    "a variable that an import reads": ("true", {"PYZMQ_BACKEND": "zmq.backend.cython"}, "False"),
}


@pytest.mark.full
def test_the_spare_gives_way_to_a_fresh_kernel_if_the_workspace_would_change_its_imports(host):
    sessions = {name: host.order(environment=variables) for name, (_, variables, _) in CHANGES.items()}
    for name, (command, _, is_spare) in CHANGES.items():
        jupyter = sessions[name].ready().jupyter
        assert jupyter.terminal().run(command) == ""
        assert jupyter.run(IS_SPARE) == is_spare, name
