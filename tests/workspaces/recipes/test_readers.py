from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workspaces.errors import Invalid
from workspaces.recipes.durations import read_duration, write_duration
from workspaces.recipes.images import is_allowed, read_image
from workspaces.recipes.packages import read_packages, read_requirements_path, split_packages
from workspaces.recipes.repository import Credential, Reach, Repository, read_repository, without_credentials
from workspaces.recipes.text import read_name

ANYONE = Reach()


@pytest.mark.parametrize(
    ("typed", "address", "ref"),
    [
        ("", "", ""),
        (" o/r ", "https://github.com/o/r", ""),
        ("o/r/", "https://github.com/o/r", ""),
        ("o/o.github.io", "https://github.com/o/o.github.io", ""),
        ("o/r.git", "https://github.com/o/r", ""),
        ("www.github.com/o/r.git", "https://github.com/o/r", ""),
        ("git clone https://GitHub.com/o/r.git\n", "https://github.com/o/r", ""),
        ("ssh://git@git.example.org:2222/o/r.git", "https://git.example.org/o/r.git", ""),
        ("https://me@bitbucket.org/o/r.git", "https://bitbucket.org/o/r.git", ""),
        ("https://github.com/o/r/pulls", "https://github.com/o/r", ""),
        ("https://github.com/o/r/pull/12/files#diff-1", "https://github.com/o/r", "refs/pull/12/head"),
        ("https://codeberg.org/o/r/pulls/3", "https://codeberg.org/o/r", "refs/pull/3/head"),
        (
            "https://gitlab.com/g/s/r/-/merge_requests/7/diffs",
            "https://gitlab.com/g/s/r",
            "refs/merge-requests/7/head",
        ),
        ("https://gitlab.com/g/r/-/merge_requests", "https://gitlab.com/g/r", ""),
        ("https://github.com/o/r/archive/refs/heads/a/b.zip", "https://github.com/o/r", "a/b"),
        ("https://a-rather-long-user-name@bitbucket.org/o/r.git", "https://bitbucket.org/o/r.git", ""),
        ("https://first.last%40example.org@git.example.org/o/r", "https://git.example.org/o/r", ""),
        ("https://a-long-organisation-name@dev.azure.com/o/p/_git/r", "https://dev.azure.com/o/p/_git/r", ""),
        ("git@ssh.dev.azure.com:v3/o/My%20Project/r", "https://dev.azure.com/o/My%20Project/_git/r", ""),
        ("o@vs-ssh.visualstudio.com:v3/o/p/r", "https://dev.azure.com/o/p/_git/r", ""),
        ("https://dev.azure.com/o/p/_git/r?version=GBa%2Fb", "https://dev.azure.com/o/p/_git/r", "a/b"),
        ("ssh://git@ssh.github.com:443/o/r.git", "https://github.com/o/r", ""),
        ("https://github.com/o/r/commit/0123abc", "https://github.com/o/r", "0123abc"),
        ("https://github.com/o/tree/tree/main", "https://github.com/o/tree", "main"),
        ("https://gitlab.com/g/sub/tree/r", "https://gitlab.com/g/sub/tree/r", ""),
        ("https://git.example.org/g/sub/tree/r.git", "https://git.example.org/g/sub/tree/r.git", ""),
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
    ("typed", "address", "link"),
    [
        ("https://github.com/o/r/tree/feature/add-reqs/nb", "https://github.com/o/r", "feature/add-reqs/nb"),
        (
            "https://github.com/o/r/blob/main/a%20b/x.ipynb?plain=1#L3",
            "https://github.com/o/r",
            "main/a b/x.ipynb",
        ),
        (
            "https://raw.githubusercontent.com/o/r/refs/heads/main/x.ipynb",
            "https://github.com/o/r",
            "main/x.ipynb",
        ),
        (
            "https://gitlab.com/g/sub/r/-/blob/main/x.ipynb?ref_type=heads",
            "https://gitlab.com/g/sub/r",
            "main/x.ipynb",
        ),
        ("https://git.example.org/o/r/tree/main/nb/", "https://git.example.org/o/r", "main/nb"),
        ("https://codeberg.org/o/r/src/branch/main/nb", "https://codeberg.org/o/r", "main/nb"),
        ("https://bitbucket.org/o/r/src/main/nb", "https://bitbucket.org/o/r", "main/nb"),
        ("https://dev.azure.com/o/p/_git/r?path=/nb", "https://dev.azure.com/o/p/_git/r", "HEAD/nb"),
    ],
)
def test_a_link_into_a_repository_leaves_ref_and_path_to_the_remote(typed, address, link):
    assert read_repository(typed, "", ANYONE) == Repository(address, "", link)


@pytest.mark.parametrize(
    ("address", "page", "tag"),
    [
        ("https://github.com/o/r", "/releases/tag/v2", "v2"),
        ("https://github.com/o/r", "/releases/download/v2/model.pt", "v2"),
        ("https://github.com/o/r", "/archive/refs/tags/v2.tar.gz", "v2"),
        ("https://gitlab.com/g/s/r", "/-/releases/app%2Fv2", "app/v2"),
        ("https://dev.azure.com/o/p/_git/r", "?version=GTv2", "v2"),
    ],
)
def test_a_releases_link_names_its_tag(address, page, tag):
    assert read_repository(address + page, "", ANYONE) == Repository(address, tag, f"refs/tags/{tag}")


@pytest.mark.parametrize(
    ("address", "page"),
    [
        ("https://github.com/o/r", "/releases/latest"),
        ("https://github.com/o/r", "/compare/main...fix"),
        ("https://gitlab.com/g/r", "/-/releases/permalink/latest"),
        ("https://bitbucket.org/o/r", "/pull-requests/4"),
        ("https://dev.azure.com/o/p/_git/r", "/pullrequest/4"),
        ("https://git.example.org/r.git", "#dev"),
    ],
)
def test_a_link_that_hides_its_version_needs_a_ref(address, page):
    with pytest.raises(Invalid, match="Give that as the ref"):
        read_repository(address + page, "", ANYONE)
    assert read_repository(address + page, "fix", ANYONE) == Repository(address, "fix")


def test_an_azure_token_in_the_users_place_is_still_a_token():
    read = read_repository(f"https://{'a' * 52}@dev.azure.com/o/p/_git/r", "", ANYONE)
    assert read.credential == Credential("oauth2", "a" * 52)


SEGMENT = st.text("ab é#?%+-", min_size=1, max_size=6).map(lambda text: f"x{text}x")


@given(
    st.sampled_from(
        ["https://github.com/o/r/tree", "http://h.example:81/o/r/blob", "https://h.example/a/b/c/-/tree"]
    ),
    st.lists(SEGMENT, min_size=2, max_size=4).map("/".join),
    st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1),
)
def test_a_link_and_a_token_come_out_whole_and_apart(page, link, token):
    typed = page.replace("://", f"://me:{quote(token, safe='')}@") + f"/{quote(link)}?plain=1#L3"
    read = read_repository(typed, "", ANYONE)
    assert (read.link, read.credential) == (link, Credential("me", token))
    assert page.startswith(read.address) and "@" not in without_credentials(typed)


@pytest.mark.parametrize("userinfo", ["{}", "{}:x-oauth-basic", ":{}", "oauth2:{}"])
def test_a_token_is_found_wherever_git_would_take_it(userinfo):
    token = "ghp_" + "x" * 36
    read = read_repository(f"https://{userinfo.format(token)}@github.com/o/r", "", ANYONE)
    assert read == Repository("https://github.com/o/r", credential=Credential("oauth2", token))
    assert token not in repr(read)


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("graphcore/pytorch", "pytorch"),
        ("docker.io/graphcore/pytorch-jupyter:3.3.0-ubuntu-20.04-20230703", "pytorch"),
        ("graphcore/tensorflow:2-amd-3.1.0-ubuntu-20.04-20230224", "tensorflow"),
        ("graphcore/popart:latest", "poplar"),
        ("docker pull python:3.12-slim", "docker.io/library/python:3.12-slim"),
        ("localhost:5000/lab/base", "localhost:5000/lab/base:latest"),
        ("registry.example.org/graphcore/pytorch", "registry.example.org/graphcore/pytorch:latest"),
    ],
)
def test_image_names_resolve(typed, name):
    assert read_image(typed, ["pytorch"]).name == name == read_image(name, [name]).name


def test_the_allow_list_matches_whole_names():
    patterns = "docker.io/library/python, registry.example.org/lab/*"
    allowed = {"python:3", "registry.example.org/lab/a/b:1"}
    for name in [
        *allowed,
        "pythons",
        "x/python",
        "registry.example.org.evil.example/lab/a",
        "registry.example.org/a",
    ]:
        assert is_allowed(read_image(name, []).name, patterns) == (name in allowed)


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
        ("https://me:hunter2@example.org", "no repository"),
        ("https://me:hunter2/x@example.org/r", "not a Git address"),
        ("https://me:123/hunter2@example.org/r", "slash"),
        ("me:hunter2@example.org", "not a Git address"),
        ("https://github.com/o/r/tree/main/%2E%2E/x", "not one inside"),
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
    assert "hunter2" not in str(refused.value) + without_credentials(typed)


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
    assert read_repository(read.address, read.ref, ANYONE) == Repository(read.address, read.ref)


@pytest.mark.parametrize("name", ["my test/2", "实验 🚀", "👩‍🔬", "<b>&", "=1+1", "שלום\u200f 1"])
def test_a_name_is_kept_as_typed(name):
    assert read_name(f" {name}\n") == name


@pytest.mark.parametrize("name", ["", " \u200b", "two\nlines", "a\u2028b", "nul\0", "\ud800", "x" * 101])
def test_a_name_that_is_empty_long_or_not_one_line_is_refused(name):
    with pytest.raises(Invalid):
        read_name(name)


@pytest.mark.parametrize("control", "\u202a\u202d\u202e\u2066\u2069")
def test_a_name_that_would_reorder_the_text_around_it_is_refused(control):
    with pytest.raises(Invalid, match=f"U\\+{ord(control):04X}, an invisible character"):
        read_name(f"report{control}fdp.exe")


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


def test_a_comma_that_may_mark_thousands_is_refused():
    with pytest.raises(Invalid, match="thousands or a fraction"):
        read_duration("1,440 min", field="limit")


@given(st.integers(0, 10**7))
def test_a_written_duration_reads_back(seconds):
    assert read_duration(write_duration(seconds), field="limit") == seconds
