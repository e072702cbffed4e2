from hypothesis import given, settings
from hypothesis import strategies as st

from podbay_toolkit.setup import requirements

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
LINES = st.lists(st.from_regex(r"[a-z]{1,8}(==1\.[0-9])?(  # für später)?", fullmatch=True), min_size=1)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(LINES, st.sampled_from(ENCODINGS), st.sampled_from(["\n", "\r\n", "\r"]), st.booleans())
def test_a_file_reads_the_same_however_it_was_saved(lines, encoding, newline, ends_in_newline):
    content = (newline.join(lines) + newline * ends_in_newline).encode(encoding)
    assert requirements.decode(content) == "".join(f"{line}\n" for line in lines)


def test_included_files_count_and_may_include_each_other(tmp_path):
    (tmp_path / "a.txt").write_text("-r b.txt\n--constraint=c.txt\n-r absent.txt\n")
    (tmp_path / "b.txt").write_text("-ra.txt\nbeta\n")
    (tmp_path / "c.txt").write_text("gamma<2\n")
    text = requirements.full_text(tmp_path / "a.txt")
    assert text.count("beta") == text.count("gamma<2") == 1
