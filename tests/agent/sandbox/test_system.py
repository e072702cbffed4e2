"""apt, sudo and a writable root. The packages come from Debian."""

from uuid import uuid4

import pytest

from tests.agent.harness import BUBBLEWRAP
from tests.agent.sandbox.recipes import INSTALL_SECONDS, repository
from workspaces.protocol import WORKING_FOLDERS, Command, EndReason, Home

BUILD = "mkdir -p /root/b /work && echo 'int main(){}' > a.c && cc a.c -o /root/b/a && cp /root/b/a /work"
OVERSTEP = """
for folder in /opt/podbay/toolkit /opt/podbay/control /opt/gc/poplar /opt/python; do
    touch $folder/x 2> /dev/null && echo wrote in $folder
done
for folder in /opt /opt/podbay /opt/gc /opt/python; do
    perl -e 'exit !rename $ARGV[0], "$ARGV[0]-aside"' $folder && echo renamed $folder
done
grep -E '^(Uid|CapEff)' /proc/self/status
"""


@pytest.fixture
def mode():
    return "docker"


def last_line(session, code):
    return session.jupyter.run(code).splitlines()[-1]


def test_what_apt_and_sudo_install_is_there_at_the_next_start_and_in_a_fork_until_a_reset(host):
    first = host.start()
    assert last_line(first, "!apt install jq\n!echo 7 | jq -M .") == "7"
    first.jupyter.run("!sudo sh -c 'echo kept > /usr/local/share/note; rm /usr/bin/nano'")
    first.stop()

    fork = uuid4()
    host.run_storage_task(
        "copy", fork, source_id=first.workspace_id, folders=WORKING_FOLDERS, home=Home(user=1)
    )
    check = "!echo 7 | jq -M .; cat /usr/local/share/note; which nano; dpkg -s jq | grep Status; whoami"
    for workspace_id in (first.workspace_id, fork):
        later = host.start(workspace_id=workspace_id)
        assert later.jupyter.run(check) == "7\nkept\nStatus: install ok installed\npodbay"
        later.stop()
    assert host.start(workspace_id=fork, environment_epoch=1).jupyter.run("!which jq nano") == "/usr/bin/nano"


def test_sudo_gives_no_privilege_over_the_toolkit_the_sdk_or_the_control_folder(host):
    session = host.start()
    session.jupyter.write("try.sh", OVERSTEP)
    uids, capabilities = session.jupyter.run("!sudo sh try.sh").splitlines()
    assert "0" not in uids.split() and set(capabilities.split()[1]) == {"0"}


@pytest.mark.full
def test_the_ways_in_which_notebooks_call_apt_all_go_on(host):
    session = host.start()
    cell = "%%bash\nset -e\nsudo apt-get update\nsudo -E DEBIAN_FRONTEND=noninteractive apt-get -y upgrade\n"
    session.jupyter.run(
        f"{cell}apt install git-lfs\napt-get install --reinstall libc6 less\napt install dbus"
    )
    session.jupyter.run("%%bash\napt-get remove tree")
    session.stop()
    later = host.start(workspace_id=session.workspace_id)
    check = "!ls /usr/bin/git-lfs; id -un messagebus; which tree; dpkg --audit; less --version | head -c4"
    assert later.jupyter.run(check) == "/usr/bin/git-lfs\nmessagebus\nless"
    later.jupyter.run("%%bash\napt-get purge git-lfs && apt-get install tree")
    later.stop()
    last = host.start(workspace_id=session.workspace_id)
    assert last.jupyter.terminal().run("ls /usr/bin/git-lfs 2> /dev/null; which tree") == "/usr/bin/tree"


@pytest.mark.full
def test_an_apt_file_is_installed_once_and_again_for_an_image_with_other_packages(host, tmp_path):
    source = repository(tmp_path, {"apt.txt": "ffmpeg\nno-such-package\n--force-yes\n"})
    first = host.order(source=source).ready(INSTALL_SECONDS)
    assert [warning.split(":")[0] for warning in sorted(first.report.warnings)] == [
        "apt could not install --force-yes (apt.txt, line 3)",
        "apt could not install no-such-package (apt.txt, line 2)",
    ]
    convert = "!ffmpeg -v error -y -f lavfi -i sine=d=1 /tmp/a.mp3 && cat /usr/local/share/note"
    first.jupyter.run("!echo kept | sudo tee /usr/local/share/note")
    first.stop()
    second = host.start(workspace_id=first.workspace_id)
    assert "Installing" not in second.log and second.jupyter.run(convert) == "kept"
    second.stop()

    (first.files.parent / "state/system/image").write_text("another")
    third = host.order(workspace_id=first.workspace_id).ready(INSTALL_SECONDS)
    assert "Setting up ffmpeg" in third.log and third.jupyter.run(convert) == "kept"


@pytest.mark.parametrize("mode", ["docker", pytest.param(BUBBLEWRAP, marks=pytest.mark.full)])
def test_a_job_works_and_builds_in_any_folder(host):
    job = host.start(command=Command(command=["sh", "-c", BUILD], working_dir="/opt/tutorials/x"))
    assert job.gone().exit_code == 0, job.log


@pytest.mark.full
@pytest.mark.parametrize("mode", ["docker", BUBBLEWRAP])
def test_what_is_written_to_the_root_counts_in_the_quota(host):
    fill = "mkdir /data && head -c 80M /dev/urandom > /data/big && sleep 300"
    job = host.start(command=Command(command=["sh", "-c", fill]), disk_quota=40 * 2**20)
    assert job.gone(200).end_reason is EndReason.DISK_QUOTA


@pytest.mark.parametrize("mode", [BUBBLEWRAP])
def test_a_runtime_without_apt_says_so_in_the_cell_and_on_the_page(host, tmp_path):
    session = host.start(source=repository(tmp_path, {"apt.txt": "jq"}))
    assert session.report.warnings[0].startswith("Nothing in apt.txt was installed. apt is not available")
    assert session.jupyter.run("!sudo apt-get install jq").startswith("apt is not available in this session")
    assert session.jupyter.run("!sudo echo plain") == "plain"


@pytest.mark.full
def test_what_popular_wheels_and_first_cells_take_for_granted_is_there(host):
    wheels = ["opencv-python<4.11", "soundfile", "graphviz", "lightgbm"]
    session = host.order(pip_packages=wheels).ready(INSTALL_SECONDS)
    code = """
import cv2, soundfile, graphviz, lightgbm, pandas, seaborn, sklearn, locale, os, zoneinfo, socket
locale.setlocale(locale.LC_ALL, "en_US.UTF-8"), zoneinfo.ZoneInfo("Asia/Tokyo"), socket.getservbyname("http")
print(graphviz.Source("digraph { a -> b }").pipe("png")[1:4].decode(), os.path.realpath("/content"))
!for it in wget curl git zip unzip bzip2 file tree rsync pandoc; do which $it > /dev/null || echo $it; done
"""
    assert session.jupyter.run(code) == "PNG /notebooks"


@pytest.mark.full
@pytest.mark.parametrize("image", ["pytorch", "tensorflow"])
def test_what_colabs_notebooks_import_without_asking_works(host, image):
    code = """
import bs4, cv2, h5py, imageio.v3, networkx, pandas, skimage.color, sympy, yaml
imageio.v3.imwrite("a.png", skimage.color.gray2rgb(pandas.DataFrame([[7]]).to_numpy("uint8")))
pandas.DataFrame(cv2.imread("a.png")[0]).to_excel("a.xlsx", index=False)
print(pandas.read_excel("a.xlsx").values.tolist(), bs4.BeautifulSoup("<p>text", "lxml").p.string)
"""
    assert host.order(image=image).ready(INSTALL_SECONDS).jupyter.run(code) == "[[7, 7, 7]] text"
