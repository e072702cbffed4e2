"""The pip guard with real pip, and the SDK's folder. Packages come from wheels made here."""

import http.server
import importlib.metadata
import subprocess
import sys
import threading
import zipfile

import pytest
from throwaway_image import SOURCE

TORCH = importlib.metadata.version("torch")
WHEELS = [
    ("torch", "1.13.0", []),
    ("torch", "2.5.0", []),
    ("torchvision", "0.14.0", ["torch==1.13.0"]),
    *(("numpy", version, []) for version in ("1.19.5", "1.22.4", "1.23.5", "2.1.0")),
    ("caps_numpy", "1.0", ["numpy"]),
    ("caps_numpy", "2.0", ["numpy<1.20"]),
    ("datasets", "2.99", []),
    ("datasets", "3.1", []),
    ("scikit_learn", "99.0", []),
    ("plain", "1.0", []),
    ("pins_torch", "1.0", ["torch==1.13.0", "sklearn"]),
    ("may_pin_torch", "1.0", ["torch==1.13.0; extra == 'old'"]),
    ("wildcard", "1.0", ["torch (>=1.9.*)", "plain (<2.*)"]),
    ("follows_torch", "1.0", ["torch>=1.0"]),
    ("follows_torch", "2.0", ["torch>=2.5"]),
]
GRAPHCORE_STYLE = """\
--find-links https://download.pytorch.org/whl/cpu/torch_stable.html
torch==1.13.0
torchvision==0.14.0+cpu  # as in the SDK
sklearn
datasets
plain
graphcore-cloud-tools[logger] @ git+https://github.com/graphcore/graphcore-cloud-tools
"""


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    for name, version, needs in WHEELS:
        info = f"{name}-{version}.dist-info"
        lines = [
            "Metadata-Version: 2.1",
            f"Name: {name}",
            f"Version: {version}",
            "Provides-Extra: old",
            *(f"Requires-Dist: {n}" for n in needs),
        ]
        with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{info}/METADATA", "\n".join(lines) + "\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", "")
    return folder


@pytest.fixture
def plan(image, wheels, tmp_path):
    """What `pip install ARGS` would install, and the guard's warnings."""

    def run(*args, **variables):
        command = ["python", "-m", "pip", "install", "--dry-run", "--no-index", "-f", wheels, *args]
        result = image.run(*command, cwd=tmp_path, HOME=str(tmp_path), **variables)
        planned = [
            line.split()[2:] for line in result.stdout.splitlines() if line.startswith("Would install")
        ]
        warnings = [line for line in result.stderr.splitlines() if line.startswith("WARNING: ipusim: ")]
        assert "download.pytorch.org" not in result.stdout + result.stderr
        return sorted(planned[0]) if planned else [], warnings

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_graphcores_requirements_install_and_the_framework_stays(plan, tmp_path, encoding):
    (tmp_path / "inner.txt").write_bytes(GRAPHCORE_STYLE.replace("\n", "\r\n").encode(encoding))
    (tmp_path / "outer.txt").write_text("-r inner.txt")
    installs, warnings = plan("-r", "outer.txt")
    assert installs == ["datasets-2.99", "plain-1.0"]  # the image has scikit-learn
    assert len(warnings) == 2
    assert "torch==1.13.0" in warnings[0]
    assert f"torch {TORCH} stays" in warnings[0]


@pytest.mark.parametrize(
    ("arguments", "expected", "warned"),
    [
        (["--upgrade", "torch", "numpy"], [], False),
        (["--force-reinstall", "follows_torch"], ["follows_torch-1.0"], False),
        (["pins_torch"], ["pins_torch-1.0"], True),
        (["--upgrade", "sklearn"], ["scikit_learn-99.0"], False),
        (["may_pin_torch"], ["may_pin_torch-1.0"], False),
        (["may_pin_torch[old]"], ["may_pin_torch-1.0"], True),
        (["horovod[pytorch]==0.24.0", "mpi4py==3.1.3", "plain"], ["plain-1.0"], True),
        (["numpy==2.1.0", "plain"], ["plain-1.0"], True),
        (["numpy==1.19.5"], ["numpy-1.23.5"], True),
        (["numpy>=1.18,<1.22"], ["numpy-1.23.5"], True),
        (["numpy==1.22.*"], ["numpy-1.22.4"], False),
        (["wildcard"], ["plain-1.0", "wildcard-1.0"], False),
        (["caps_numpy"], ["caps_numpy-1.0"], False),
        (["datasets>=3"], ["datasets-3.1"], False),
        (["torch==1.13.0; python_version < '3'", "plain"], ["plain-1.0"], False),
    ],
)
def test_other_ways_of_asking(plan, arguments, expected, warned):
    installs, warnings = plan(*arguments)
    assert (installs, bool(warnings)) == (expected, warned)


def test_the_guard_can_be_switched_off(plan, image, tmp_path):
    assert plan("torch==1.13.0", IPUSIM_PIP_GUARD="off") == (["torch-1.13.0"], [])
    for state, expected in [("off", ["torch-1.13.0"]), ("on", [])]:
        image.run("python", "-m", "ipusim.sdk", "guard", state, HOME=str(tmp_path))
        assert plan("torch==1.13.0")[0] == expected


def test_pytorchs_index_gives_way_to_the_configured_one(image, wheels, tmp_path):
    class Index(http.server.SimpleHTTPRequestHandler):
        def translate_path(self, path):
            return str(wheels / path.rpartition("/")[2])

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Index) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        (tmp_path / "r.txt").write_text("--index-url https://download.pytorch.org/whl/cpu\nplain\n")
        index = f"http://127.0.0.1:{server.server_port}/simple"
        result = image.run(
            "python", "-m", "pip", "install", "--dry-run", "-r", tmp_path / "r.txt", PIP_INDEX_URL=index
        )
        server.shutdown()
    assert "Would install plain-1.0" in result.stdout


def test_the_sequence_of_cluster_guides(image, wheels, tmp_path):
    script = f"""
        set -e
        source {image.sdk}/*/poplar-*/enable.sh
        source {image.sdk}/*/popart-*/enable.sh
        test -f "$POPLAR_SDK_ENABLED/enable.sh"
        python -m venv own && source own/bin/activate
        pip install --no-index {image.sdk}/*/poptorch-*.whl
        pip install --no-index -f {wheels} torch==1.13.0 plain
        python -c 'import poptorch, torch
print(poptorch.inferenceModel(torch.nn.ReLU())(torch.tensor([-1., 2.])))'
        popc --version
    """
    result = image.run("bash", "-c", script, cwd=tmp_path)
    assert "tensor([0., 2.])" in result.stdout
    assert "Successfully installed plain-1.0" in result.stdout
    assert "POPLAR version 3.3.0" in result.stdout


def test_with_the_sdk_enabled_a_custom_operations_makefile_gives_a_library_that_loads(image, tmp_path):
    (tmp_path / "op.cpp").write_text("#include <popart/op.hpp>\n")
    (tmp_path / "plain.cpp").write_text("int main() { return 7; }\n")
    script = f"""
        source {image.sdk}/enable.sh
        g++ op.cpp -shared -lpopart -o op.so
        python -c 'import ctypes; ctypes.CDLL("./op.so"); print("loads")'
        g++ plain.cpp -o plain; ./plain; echo "plain gave $?"
        g++ op.cpp -lpopart -o program; echo "program gave $?"
        python -m examples_utils load_lib_build op.cpp
    """
    result = image.run("bash", "-c", script, cwd=tmp_path)
    assert result.stdout.splitlines() == ["loads", "plain gave 7", "program gave 1"]
    for said in ("op.so is built empty", "C++ APIs are not simulated", "op.cpp is not compiled"):
        assert said in result.stderr


def test_the_usage_loggers_stand_ins_load_in_ipython():
    from IPython.core.interactiveshell import InteractiveShell

    extensions = InteractiveShell().extension_manager
    importlib.import_module("examples_utils.notebook_logging")
    for name in ("gc_logger", "graphcore_cloud_tools.notebook_logging.gc_logger"):
        assert (extensions.load_extension(name), extensions.unload_extension(name)) == (None, None)


def without_site_packages(program):
    command = [sys.executable, "-S", "-c", program]
    return subprocess.run(command, env={"PYTHONPATH": str(SOURCE / "src")}, capture_output=True, text=True)


def test_without_pytorch_the_core_works_and_poptorch_names_the_image():
    assert (
        without_site_packages("import ipusim.tools.monitor, ipusim.memory, ipusim.executables").returncode
        == 0
    )
    assert "choose the `pytorch` image" in without_site_packages("import poptorch").stderr


def test_poptorch_has_a_version_where_only_ipusim_is_installed():
    program = (
        "import importlib.metadata, ipusim.sdk.metadata; ipusim.sdk.metadata.announce('poptorch');"
        "print(importlib.metadata.version('poptorch'))"
    )
    assert without_site_packages(program).stdout == "3.3.0\n"


def test_a_missing_part_of_the_sdk_says_so(image):
    program = """
for statement in ("import poprt", "import popxl", "from popdist import popart"):
    try:
        exec(statement)
    except ImportError as error:
        print(error)
"""
    said = image.run("python", "-c", program).stdout
    assert all(f"{name} is not simulated." in said for name in ("poprt", "popxl", "popdist.popart"))


def test_pip_finds_nothing_broken_in_the_image():
    check = subprocess.run([f"{sys.base_prefix}/bin/python", "-m", "pip", "check"], capture_output=True)
    assert check.stdout == b"No broken requirements found.\n"
