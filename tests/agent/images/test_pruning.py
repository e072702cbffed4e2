"""Old builds are removed, unless a workspace needs them."""

import io
import os
import shutil
import tarfile
import time
from contextlib import closing
from uuid import uuid4

import docker
import pytest

from tests.agent.control_plane import eventually
from tests.agent.harness import PLAIN, Host, engine, require
from workspaces.agent.config import HostConfig
from workspaces.agent.images import cache, pruning
from workspaces.agent.images.dockerfiles import debian_image
from workspaces.agent.images.environments import image_folder, toolkit_folder
from workspaces.agent.runtimes.docker.engine import Engine
from workspaces.agent.runtimes.docker.images import DockerImageStore

DAY = 86400


def old_build(name, number, days_unused, *layers):
    folder = cache.built_folder(name, f"{number:012}", os.mkdir, print, layers)
    os.utime(folder / cache.DONE, (time.time() - days_unused * DAY,) * 2)
    return folder


def is_fresh(marker):
    return marker.stat().st_mtime > time.time() - DAY


@pytest.fixture
def build(tmp_path, monkeypatch):
    monkeypatch.setenv("PODBAY_CACHE_DIR", str(tmp_path / "cache"))
    return old_build


def test_a_pinned_image_and_the_folders_under_it_outlast_an_upgrade(build):
    def image(number, days_unused):
        layers = [build(f"pytorch-{kind}", number, days_unused) for kind in ("conda", "wheels")]
        return [build("pytorch", number, days_unused, *layers), *layers]

    pinned, unused, recent, newest = image(1, 90), image(2, 60), image(3, 29), image(4, 0)
    only_one = build("tensorflow", 1, 90)
    pruning.prune_folders({"pytorch:000000000001"})
    assert all(folder.exists() for folder in [*pinned, *recent, *newest, only_one])
    assert not any(folder.exists() for folder in unused)


def test_an_image_that_the_first_release_built_keeps_every_folder_that_it_may_need(build):
    conda, _ = build("pytorch-conda", 1, 90), build("pytorch", 1, 90)
    build("pytorch", 2, 0, build("pytorch-conda", 2, 0))
    pruning.prune_folders({"pytorch:000000000001"})
    assert conda.exists()
    pruning.prune_folders(set())
    assert not conda.exists()


def test_a_downloaded_package_goes_with_the_last_build_that_has_it(build):
    for number, packages in [(1, ["shared", "replaced"]), (2, ["shared"])]:
        (records := build("pytorch-conda", number, 90 - number) / "conda-meta").mkdir()
        for package in packages:
            (records / f"{package}.json").touch()
    for package, days in [("shared", 90), ("replaced", 90), ("being-installed", 0)]:
        (folder := cache.downloads_dir() / package).mkdir(parents=True)
        os.utime(folder, (time.time() - days * DAY,) * 2)
    pruning.prune_folders(set())
    assert sorted(os.listdir(cache.downloads_dir())) == ["being-installed", "shared"]


def test_the_pins_of_a_host_that_is_switched_off_hold_until_its_folder_is_deleted(build, tmp_path):
    build("pytorch", 1, 0)
    (other := tmp_path / "other").mkdir()
    pruning.share_pins(other, ["pytorch:theirs"])
    assert pruning.share_pins(tmp_path, ["pytorch:ours"]) == {"pytorch:ours", "pytorch:theirs"}
    shutil.rmtree(other)
    assert pruning.share_pins(tmp_path, []) == set()


def test_an_agent_prunes_only_once_it_knows_what_is_pinned(folder, monkeypatch):
    """Its cache has links to today's builds, beside two old ones."""
    today = [toolkit_folder(print), image_folder("pytorch", print)]
    today += [marker.parent for marker in cache.builds_dir().glob(f"*/{cache.DONE}") if is_fresh(marker)]
    monkeypatch.setenv("PODBAY_CACHE_DIR", str(folder))
    for real in set(today):
        (cache.builds_dir() / real.name).symlink_to(real)
    pinned, unused = (old_build("pytorch", number, 90) for number in (1, 2))
    with closing(Host(PLAIN)) as host:
        host.start_agent()
        eventually(lambda: host.plane.report.wants_pinned_images, "the question")
        assert unused.exists()
        host.plane.pinned_images = ["pytorch:000000000001"]
        eventually(lambda: not unused.exists() and not host.plane.report.wants_pinned_images, "the pruning")
    assert pinned.exists()


def test_on_docker_a_folder_stays_while_it_is_pinned_or_mounted(build, tmp_path, monkeypatch):
    require("docker")
    monkeypatch.setattr(pruning, "prune_images", lambda *_: None)  # this cache lacks the real images' pins
    pinned, mounted, unused, _ = (build("pytorch-mounted", number, 90 - number) for number in range(4))
    debian = debian_image(engine(), HostConfig().debian_mirror, print)
    access = engine().create_host_config(binds=[f"{mounted}:/opt/python:ro"], network_mode="none")
    container = engine().create_container(debian, "sleep 60", host_config=access)
    try:
        engine().start(container)
        DockerImageStore(HostConfig(host_dir=tmp_path), Engine()).prune(["pytorch:000000000000"])
    finally:
        engine().remove_container(container, force=True)
    assert [each.exists() for each in (pinned, mounted, unused)] == [True, True, False]


def test_a_pinned_docker_image_outlasts_an_upgrade():
    require("docker")
    name = f"test-{uuid4().hex}"
    tarfile.open(fileobj=(empty := io.BytesIO()), mode="w").close()

    class MonthsLater(docker.APIClient):
        """Sees only this test's images, built a month apart."""

        def images(self, pattern):
            found = [each for each in super().images(pattern) if name in str(each["RepoTags"])]
            return [each | {"Created": int(each["RepoTags"][0][-1]) * 30 * DAY} for each in found]

    with MonthsLater(Engine().address) as api:
        try:
            for number in (1, 2, 3):
                api.import_image_from_data(empty.getvalue(), f"podbay/{name}", f"{number:012}")
            pruning.prune_images(api, {f"{name}:000000000001"})
            assert sorted(each["RepoTags"][0][-1] for each in api.images("podbay/*")) == ["1", "3"]
        finally:
            for each in api.images("podbay/*"):
                api.remove_image(each["Id"])
