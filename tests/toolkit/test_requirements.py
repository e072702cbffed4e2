import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podbay_toolkit.environment_files import requirements, text

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
LINES = st.lists(st.from_regex(r"[a-z]{1,8}(==1\.[0-9])?(  # für später)?", fullmatch=True), min_size=1)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(LINES, st.sampled_from(ENCODINGS), st.sampled_from(["\n", "\r\n", "\r"]), st.booleans())
def test_a_file_reads_the_same_however_it_was_saved(lines, encoding, newline, ends_in_newline):
    content = (newline.join(lines) + newline * ends_in_newline).encode(encoding)
    assert text.decode(content) == "".join(f"{line}\n" for line in lines)


def test_included_files_count_and_may_include_each_other(tmp_path):
    (tmp_path / "a.txt").write_text("-r b.txt\n--constraint=c.txt\n-r absent.txt\n-r c.txt\n")
    (tmp_path / "b.txt").write_text("-ra.txt\nbeta\n")
    (tmp_path / "c.txt").write_text("gamma<2\n")
    lines = requirements.read(tmp_path / "a.txt")
    assert [(line.file.name, line.number, line.text, line.is_constraint) for line in lines] == [
        ("b.txt", 2, "beta", False),
        ("c.txt", 1, "gamma<2", True),
        ("a.txt", 3, "-r absent.txt", False),
        ("c.txt", 1, "gamma<2", False),
    ]


NOISE = st.sampled_from(["", "   ", "# a comment \\", "\t# -r other.txt"])
REQUIREMENT = st.from_regex(r"[a-z]{1,8}(\[x\])?(==1\.[0-9])?( --hash=sha256:[0-9a-f]{4})?", fullmatch=True)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.tuples(NOISE, REQUIREMENT, st.booleans(), st.sampled_from(["", " # why", "\u00a0"]))))
def test_comments_and_continuations_change_no_line_and_no_line_number(tmp_path_factory, entries):
    written, expected = [], []
    for noise, requirement, continued, after in entries:
        written.append(noise)
        expected.append((len(written) + 1, requirement))
        written += (requirement.replace(" ", " \\\n") if continued else requirement).split("\n")
        written[-1] += after
    (file := tmp_path_factory.getbasetemp() / "requirements.txt").write_text("\n".join(written))
    assert [(line.number, line.text) for line in requirements.read(file)] == expected


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.sampled_from([b"", b"-r ", b"-f ", b"a @ file:///"]), st.binary())
def test_any_bytes_give_lines_that_can_be_judged(tmp_path_factory, start, rest):
    (file := tmp_path_factory.getbasetemp() / "anything.txt").write_bytes(start + rest)
    for line in requirements.read(file):
        assert line.text == line.text.strip() != "" and "\n" not in line.text
        assert not line.is_for_another_machine or "file://" in line.text


@pytest.mark.parametrize(
    ("encoding", "comment"),
    [("gbk", "用于计算"), ("shift_jis", "必要、です"), ("euc_kr", "필요한 패키지"), ("cp1251", "Привет")],
)
def test_a_comment_in_a_national_encoding_hides_no_package(tmp_path, encoding, comment):
    for ending in ("", "\n"):  # a file of an even length also fits UTF-16
        (file := tmp_path / "requirements.txt").write_bytes(
            f"alpha  # {comment}\nbeta{ending}".encode(encoding)
        )
        assert [line.text for line in requirements.read(file)] == ["alpha", "beta"]
