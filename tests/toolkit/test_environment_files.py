import json

import pytest

from podbay_toolkit.environment_files import plan
from tests.agent.sandbox.recipes import PYPROJECT, UV_LOCK

SAMPLES = {
    "environment.yml": "# für später\ndependencies:\n  - python=3.10\n  - pip:\n    - six\n",
    "Pipfile": '# für später\n[packages]\nsix = "*"\n[requires]\npython_version = "3.10"\n',
    "Pipfile.lock": json.dumps({"_meta": {}, "default": {"six": {"version": "==1.16.0"}}}, indent=2),
    "pyproject.toml": f'# für später\n{PYPROJECT}dependencies = ["six"]\n',
    "uv.lock": UV_LOCK,
    "runtime.txt": "# für später\npython-3.10\n",
    "apt.txt": "# für später\nffmpeg\n\nsox  # for sound\n",
    "postBuild": "#!/bin/bash\necho für\n",
    "start": '#!/bin/bash\nexport A=für\nexec "$@"\n',
}


@pytest.fixture
def read(tmp_path):
    def read(files, requirements_file=""):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return plan.read(tmp_path, requirements_file)

    return read


def used(found):
    return [found.name_of(file) for file in found.files]


def texts(lines):
    return [line.text for line in lines]


@pytest.mark.parametrize(
    ("present", "expected"),
    [
        ("environment.yml Pipfile requirements.txt setup.py runtime.txt", "environment.yml"),
        ("Pipfile Pipfile.lock requirements.txt", "Pipfile.lock"),
        ("Pipfile requirements.txt setup.py", "Pipfile"),
        ("requirements.txt setup.py runtime.txt", "requirements.txt setup.py runtime.txt"),
        ("pyproject.toml setup.py", "pyproject.toml"),
        ("binder/requirements.txt environment.yml setup.py apt.txt", "binder/requirements.txt"),
        (".binder/apt.txt .binder/start requirements.txt", ".binder/apt.txt .binder/start"),
        ("apt.txt environment.yml postBuild start", "apt.txt environment.yml postBuild start"),
    ],
)
def test_files_count_in_repo2dockers_order(read, present, expected):
    found = read({name: SAMPLES.get(name.rpartition("/")[2], "") for name in present.split()})
    assert used(found) == expected.split() and not found.warnings


def test_a_named_requirements_file_replaces_only_the_lists_for_python(read):
    files = {name: SAMPLES[name] for name in ("environment.yml", "apt.txt")} | {"docs/needs.txt": "alpha"}
    assert used(read(files, "docs/needs.txt")) == ["apt.txt", "docs/needs.txt"]


@pytest.mark.parametrize("name", ["Dockerfile", ".devcontainer/devcontainer.json", "install.R"])
def test_a_file_that_cannot_be_obeyed_is_named_and_the_others_count(read, name):
    found = read({name: "", "requirements.txt": "six"})
    [warning] = found.warnings
    assert f"cannot obey {name.split('/')[0]}. List" in warning and texts(found.pip) == ["six"]


@pytest.mark.parametrize("name", [name for name in SAMPLES if name != "uv.lock"])
@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r")]
)
def test_a_file_means_the_same_however_it_was_saved(read, name, encoding, newline):
    clean = read({name: SAMPLES[name]})
    assert used(clean) == [name]
    assert read({name: SAMPLES[name].rstrip().replace("\n", newline).encode(encoding)}) == clean


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("environment.yml", "dependencies:\n  - a\n\t- b\n", "line 3: found character '\\t'"),
        ("environment.yml", "name: x\ndependencies:\n  -numpy\n", "line 3: dependencies must be a list"),
        ("environment.yml", "dependencies:\n  - a\n  - numpy: 1\n", "line 3: only pip may have a colon"),
        ("environment.yml", "numpy\npandas\n", "line 1: the file must hold names"),
        ("environment.yml", "", "line 1: it has no dependencies"),
        ("environment.yml", 'dependencies: []\nvariables:\n  A: "\\0"', "line 3: it has a control character"),
        ("environment.yml", "dependencies: []\nvariables:\n  A=B: c", "line 3: a variable's name"),
        ("Pipfile", "[packages]\nsix = *\n", "line 2: Invalid value"),
        ("Pipfile", '[packages]\na = "*"\nsix = 1\n', "line 3: six must be a version"),
        ("Pipfile.lock", '{\n"_meta": {},\n<<<<<<< HEAD\n', "line 3: Expecting property name"),
        ("pyproject.toml", '[project]\ndependencies = "six"\n', "line 2: dependencies must be a list"),
        (
            "pyproject.toml",
            '[project]\nrequires-python = "3.10"\n',
            "line 2: requires-python must be a range",
        ),
        ("runtime.txt", "\nnewest\n", "line 2: it must name a version"),
        ("runtime.txt", "r-4.1-2022-01-01\n", "line 1: it asks for R"),
    ],
)
def test_a_broken_file_gets_its_name_line_and_cause_and_costs_no_other(read, name, text, said):
    found = read({name: text, "apt.txt": "sox"})
    [warning] = found.warnings
    assert warning.startswith(f"{name}, {said}") and used(found) == ["apt.txt"]


def test_a_file_past_a_limit_is_not_read(read):
    assert "nested too deeply" in read({"environment.yml": "[" * 2000}).warnings[0]
    assert "apt.txt: it is over 1 MiB" in read({"apt.txt": "a\n" * 2**20}).warnings[0]


def test_pips_part_of_an_environment_file_is_relative_to_that_file(read, tmp_path):
    text = "dependencies:\n- numpy >=1\n- pip:\n  - -r file:more.txt\n  - -e ..[all]\nvariables:\n  A: 1.10"
    found = read({"binder/environment.yml": text, "binder/more.txt": "six"})
    assert texts(found.pip) == ["six", f"-e {tmp_path.as_uri()}[all]"] and found.pip[1].is_local
    assert texts(found.conda.packages) == ["numpy >=1"] and found.conda.variables == {"A": "1.10"}


def test_a_pipfile_becomes_lines_for_pip(read, tmp_path):
    found = read(
        {
            "Pipfile": '[[source]]\nurl = "https://pypi.org/simple"\n[[source]]\nurl = "https://own.example"\n'
            '[packages]\na = {version = ">=1", extras = ["x"], sys_platform = "== \'linux\'"}\n'
            'b = {git = "https://git.example/b", ref = "v1"}\nc = {path = ".", editable = true}\n'
            '[dev-packages]\nd = "==2"\n'
        }
    )
    assert [(line.number, line.text) for line in found.pip] == [
        (4, "--extra-index-url https://own.example"),
        (6, "a[x]>=1 ; sys_platform == 'linux'"),
        (7, "b @ git+https://git.example/b@v1"),
        (8, f"-e {tmp_path.as_uri()}"),
        (10, "d==2"),
    ]


def test_a_pyproject_with_only_the_settings_of_tools_installs_nothing(read):
    found = read({"pyproject.toml": "[tool.ruff]\nline-length = 100\n"})
    assert not (found.files or found.pip or found.warnings)


@pytest.mark.parametrize(("versions", "chosen"), [(">=3.10", "3.12"), (">=3.13", "3.13"), ("<3.9", "3.8")])
def test_the_python_that_a_project_requires_is_chosen(read, versions, chosen):
    wish = read({"pyproject.toml": f'{PYPROJECT}requires-python = "{versions}"\n'}).python
    assert not wish.allows("3.9") and wish.choose() == chosen
