import pytest
from hypothesis import given
from hypothesis import strategies as st

from workspaces.errors import Invalid
from workspaces.recipes.durations import read_duration, write_duration
from workspaces.recipes.packages import read_packages, read_requirements_path, split_packages
from workspaces.recipes.repository import Reach, Repository, read_repository
from workspaces.recipes.text import read_name

ANYONE = Reach()


@pytest.mark.parametrize(
    ("typed", "address", "ref"),
    [
        ("", "", ""),
        (" o/r ", "https://github.com/o/r", ""),
        ("o/r/", "https://github.com/o/r", ""),
        ("o/o.github.io", "https://github.com/o/o.github.io", ""),
        ("github.com/o/r.git", "https://github.com/o/r.git", ""),
        ("git clone https://GitHub.com/o/r.git\n", "https://github.com/o/r.git", ""),
        ("git@gitlab.com:g/sub/r.git", "https://gitlab.com/g/sub/r.git", ""),
        ("https://github.com/o/r?tab=readme#top", "https://github.com/o/r", ""),
        ("https://github.com/o/r/tree/v1.0", "https://github.com/o/r", "v1.0"),
        ("https://github.com/o/tree", "https://github.com/o/tree", ""),
        ("https://git.example.org:8443/g/sub/r/-/tree/main", "https://git.example.org:8443/g/sub/r", "main"),
    ],
)
def test_addresses_as_people_paste_them(typed, address, ref):
    assert read_repository(typed, "", ANYONE) == Repository(address, ref)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("not an address", "not a Git address"),
        ("--upload-pack=touch", "not a Git address"),
        ("ext::sh -c id", "not a Git address"),
        ("ftp://example.org/r", "not a Git address"),
        ("https://example.org:99999/r", "not a Git address"),
        ("https://-oProxyCommand/r", "no valid server name"),
        ("https://example.org", "no repository"),
        ("https://me:hunter2@example.org/r", "password"),
        ("https://github.com/o/r/tree/feature/x", "branch's name"),
        ("/etc", "only by an administrator"),
        ("file:///etc", "only by an administrator"),
        ("http://169.254.0.1/r", "cannot reach"),
        ("https://example.org/" + "r" * 1000, "characters long"),
        *(
            (f"http://{host}/r", "server itself")
            for host in [
                "localhost",
                "a.localhost.",
                "127.1",
                "0x7f000001",
                "[::1]",
                "[::ffff:127.0.0.1]",
                "0",
            ]
        ),
    ],
)
def test_a_bad_address_is_refused_with_its_cause(typed, cause):
    with pytest.raises(Invalid, match=cause) as refused:
        read_repository(typed, "", ANYONE)
    assert refused.value.field == "repository"
    assert "hunter2" not in str(refused.value)


def test_an_administrator_of_podbay_up_may_name_local_sources():
    assert read_repository("file:///srv/my%20work/", "", Reach(folders=True)).address == "/srv/my work"
    assert read_repository("http://127.0.0.1:9/r", "", Reach(loopback=True)).address == "http://127.0.0.1:9/r"


@pytest.mark.parametrize("ref", ["--upload-pack=x", "a b", "a..b", "a.lock", "a/", "HEAD^", "a\nb"])
def test_what_git_would_not_take_as_a_ref_is_refused(ref):
    with pytest.raises(Invalid) as refused:
        read_repository("o/r", ref, ANYONE)
    assert refused.value.field == "ref"


@given(st.sampled_from(["", "https://", "git@", "https://github.com/o/r/tree/", "file://"]), st.text())
def test_any_text_is_refused_or_read_to_an_address_that_reads_the_same_again(start, rest):
    try:
        read = read_repository(start + rest, "", ANYONE)
    except Invalid:
        return
    assert read.address == "" or read.address.startswith(("https://", "http://", "git://"))
    assert read_repository(read.address, read.ref, ANYONE) == read


@pytest.mark.parametrize("name", ["my test/2", "实验 🚀", "👩‍🔬", "<b>&", "=1+1"])
def test_a_name_is_kept_as_typed(name):
    assert read_name(f" {name}\n") == name


@pytest.mark.parametrize("name", ["", " \u200b", "two\nlines", "a\u2028b", "nul\0", "\ud800", "x" * 101])
def test_a_name_that_is_empty_long_or_not_one_line_is_refused(name):
    with pytest.raises(Invalid):
        read_name(name)


@pytest.mark.parametrize(
    "typed",
    [
        "tqdm\npandas[excel,xml]>=2,<3",
        "\ufefftqdm\r\n\r\npandas[excel,xml]>=2,<3  # tables\r\n",
        "tqdm pandas[excel,xml]>=2,<3",
        "tqdm, pandas[excel,xml]>=2,<3",
        "%pip install tqdm 'pandas[excel,xml]>=2,<3' tqdm",
    ],
)
def test_packages_as_people_type_them(typed):
    assert read_packages(split_packages(typed)) == ["tqdm", "pandas[excel,xml]>=2,<3"]


@pytest.mark.parametrize(
    "packages", [["--index-url=x"], ["a=1"], ["a\nb"], ["git+https://t@example.org/r"], ["a"] * 101]
)
def test_what_is_not_a_package_is_refused(packages):
    with pytest.raises(Invalid):
        read_packages(packages)


def test_a_requirements_file_is_inside_the_repository():
    assert read_requirements_path(r".\docs\requirements.txt") == "docs/requirements.txt"
    for outside in ["/etc/passwd", "a/../../b", ".", "https://example.org/r.txt"]:
        with pytest.raises(Invalid, match="inside the repository"):
            read_requirements_path(outside)


@pytest.mark.parametrize("typed", ["90m", "90 min", "1.5h", "1,5 hours", "1 h 30 min", "1H30M", "5400 s"])
def test_durations_as_people_type_them(typed):
    assert read_duration(typed, field="limit") == 5400


@pytest.mark.parametrize("typed", ["6", "soon", "-1h", "1 month", "1h 30"])
def test_a_duration_that_is_unclear_is_refused(typed):
    with pytest.raises(Invalid, match="Give a unit"):
        read_duration(typed, field="limit")


@given(st.integers(0, 10**7))
def test_a_written_duration_reads_back(seconds):
    assert read_duration(write_duration(seconds), field="limit") == seconds
