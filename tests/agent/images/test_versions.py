"""Images from a registry, and keeping an image until it is upgraded."""

import io
from contextlib import ExitStack
from uuid import uuid4

import pytest

from tests.agent.harness import engine, require
from tests.support.registry import running_registry
from workspaces.agent.config import HostConfig
from workspaces.agent.errors import SetupError
from workspaces.agent.images.dockerfiles import debian_image
from workspaces.agent.runtimes.docker.engine import Engine
from workspaces.agent.runtimes.docker.images import DockerImageStore
from workspaces.protocol import Command, EndReason


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as registry:
        yield registry


def refusal(host, image, **spec):
    report = host.order(image=image, **spec).gone()
    assert report.end_reason is EndReason.SETUP_FAILED and not report.place_again
    return report.message


@pytest.mark.parametrize("mode", ["docker"])
def test_an_image_that_cannot_be_had_or_cannot_work_says_why(host, registry):
    assert "manifest unknown" in refusal(host, f"{registry.address}/absent:1")
    assert "Upgrade image" in refusal(
        host, f"{registry.address}/absent:1", image_version="sha256:" + "0" * 64
    )
    assert "needs glibc" in refusal(host, registry.publish("bare:1", on_base=False))
    assert not host.sandboxes()


def test_a_pull_goes_on_without_a_credential_helper_that_is_gone(registry, tmp_path, monkeypatch):
    image = registry.publish("public:1", on_base=False)
    (tmp_path / "config.json").write_text('{"credsStore": "gone"}')
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    images, log = DockerImageStore(HostConfig(), Engine()), []
    with pytest.raises(SetupError, match="needs glibc"):  # which only a look into the pulled image can tell
        images.pull(image, "", log.append)
    assert "pulled without signing in" in str(log)


def test_a_custom_image_needs_docker(host):
    assert "needs Docker" in refusal(host, "docker.io/library/python:3")


@pytest.mark.full
@pytest.mark.parametrize("mode", ["docker"])
def test_an_image_with_no_jupyter_serves_a_session_and_is_kept_until_it_is_upgraded(host, registry):
    own_packages = "RUN python3 -m venv /venv && echo 'N = 1' > $(echo /venv/lib/*/site-packages)/inside.py"
    image = registry.publish(
        "lab:1", own_packages, "ENV PATH=/venv/bin:$PATH EDITION=first", 'CMD ["echo", "own"]'
    )
    first = host.order(image=image).ready(seconds=600)
    assert "Pulled " in first.log and first.report.warnings == []
    assert first.jupyter.run("import inside, os; print(inside.N, os.environ['EDITION'])") == "1 first"
    assert "has 1 reconfigurable IPU" in first.jupyter.terminal().run("gc-monitor")
    first.stop()
    job = host.order(image=image, command=Command()).ready()
    assert job.gone().exit_code == 0 and job.log.endswith("own\n")

    build = Command(command=["sh", "-c", "touch made && ! apt-get install jq"], working_dir="/code/src")
    job = host.order(image=registry.publish("code:1", "RUN mkdir -p /code/src"), command=build).ready()
    assert job.gone().exit_code == 0 and "apt is not available" in job.log

    registry.publish("lab:1", "ENV EDITION=second")
    for version, edition in [(first.report.image_version, "first"), ("", "second")]:
        session = host.start(image=image, image_version=version, workspace_id=first.workspace_id)
        assert session.jupyter.run("import os; print(os.environ['EDITION'])") == edition
        session.stop()
    assert "no python3" in refusal(host, registry.publish("lab:2", "RUN rm /usr/bin/python3"))


def job_on(host, version):
    return host.order(image_version=version, command=Command(command=["true"])).ready().gone()


@pytest.mark.parametrize("mode", ["docker"])
def test_an_earlier_build_of_one_of_podbays_own_is_used_while_the_host_has_both_its_parts(host):
    newest, earlier = DockerImageStore(HostConfig(), Engine()).build("pytorch", print), uuid4().hex
    with ExitStack() as while_tagged:
        engine().tag(newest.reference, "podbay/pytorch", earlier)
        while_tagged.callback(engine().remove_image, f"podbay/pytorch:{earlier}")
        with ExitStack() as while_built:
            (folder := newest.folder.with_name(f"pytorch-mounted-{earlier}")).symlink_to(newest.folder)
            while_built.callback(folder.unlink)
            report = job_on(host, earlier)
        assert (report.image_version, report.newer_image, report.warnings) == (earlier, True, [])
        without_folder = job_on(host, earlier)
    for report in (without_folder, job_on(host, earlier)):
        assert (report.image_version, report.newer_image) == (newest.version, False)
        assert "no longer" in report.warnings[0]


@pytest.mark.parametrize("mode", ["docker"])
def test_an_image_that_the_first_release_built_runs_on_the_python_inside_it(host):
    earlier = uuid4().hex
    dockerfile = f"""
        FROM {debian_image(engine(), HostConfig().debian_mirror, print)}
        RUN mkdir -p /opt/python/bin && ln -s /opt/podbay/toolkit/bin/python /opt/python/bin/python
    """
    list(engine().build(fileobj=io.BytesIO(dockerfile.encode()), tag=f"podbay/pytorch:{earlier}", rm=True))
    try:
        command = Command(command=["sh", "-c", "ls /opt/python/bin; python -c 'print(6 * 7)'"])
        job = host.order(image_version=earlier, command=command).ready()
        assert job.gone().image_version == earlier and job.log.endswith("\npython\n42\n"), job.log
    finally:
        engine().remove_image(f"podbay/pytorch:{earlier}")


@pytest.mark.parametrize("name", ["pytorch", pytest.param("tensorflow", marks=pytest.mark.full)])
def test_no_command_of_a_mounted_python_names_its_folder_on_the_host(name):
    require("docker")
    folder = DockerImageStore(HostConfig(), Engine()).build(name, print).folder
    commands = [each for each in (folder / "bin").iterdir() if each.is_file()]
    assert "poprun" in [each.name for each in commands]
    assert [each.name for each in commands if bytes(folder.parent) in each.read_bytes()] == []
