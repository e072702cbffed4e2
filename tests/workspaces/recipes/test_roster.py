import pytest

from workspaces.errors import Invalid
from workspaces.recipes.roster import read_roster, refuse_bad_rows

CLEAN = "email,name,role\nzoe@example.org,Zoë Müller,\nli@example.org,Li Na,editor\n"
PEOPLE = [("zoe@example.org", "Zoë Müller", "participant"), ("li@example.org", "Li Na", "editor")]


def people(content):
    roster = read_roster(content.encode() if isinstance(content, str) else content)
    refuse_bad_rows(roster.problems)
    return [(each.email, each.name, each.role) for each in roster.entries]


@pytest.mark.parametrize(
    "saved",
    [
        *(
            CLEAN.replace("\n", "\r\n").encode(each)
            for each in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")
        ),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", ", ")),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        f"Course list, spring term\nSend changes by email to the office\n,,\n\n{CLEAN},,\n\n",
        CLEAN.replace("email,name,role", " E-Mail Address ,Full_Name,ROLE*"),
        CLEAN.replace("email,name,role", "E-Mail-Adresse,Name,Rolle"),
        CLEAN.replace("zoe@example.org", "\u00a0mailto:Zoe@Example.org\u200b").replace(",\n", ",Student\n"),
        f"{CLEAN}{CLEAN}",
        f"Email,teacher@example.org\n{CLEAN}",
        CLEAN.replace("email,", "University email,"),
        "No.,Surname,First name,Email (school),Role\n"
        '1,Müller,Zoë,zoe@example.org\n2,Na,Li,"li@example.org",Editor',
        "email;role\nZoë Müller <zoe@example.org>;\nLi Na <li@example.org>;editor\n",
    ],
)
def test_however_it_was_saved_it_gives_the_same_people(saved):
    assert people(saved) == PEOPLE


@pytest.mark.parametrize(
    "saved", ["a@example.org\n\nb@example.org", "Email;\na@example.org;\nb@example.org;"]
)
def test_addresses_alone_need_no_more(saved):
    assert [email for email, _, _ in people(saved)] == ["a@example.org", "b@example.org"]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("Łukasz Żółć", "cp1250"),
        ("Иван Петров", "cp1251"),
        ("José Müller", "mac_roman"),
        ("山田 太郎", "cp932"),
    ],
)
def test_a_name_in_another_code_page_is_refused_and_not_garbled(name, encoding):
    text = f"email,name\na@example.org,{name}\n"
    assert people(text)[0][1] == name
    with pytest.raises(Invalid, match=r"Row 2: .* save it as CSV UTF-8"):
        people(text.encode(encoding))


def test_western_names_are_read_from_windows_1252():
    names = ["Jóðís Þórðardóttir", "Mª Ángeles O’Brien", "FRANÇOIS MÜLLER", "Šárka", "Conceição d´Ávila"]
    text = "email,name\n" + "".join(f"a{n}@example.org,{name}\n" for n, name in enumerate(names))
    assert [name for _, name, _ in people(text.encode("cp1252"))] == names


def test_every_bad_row_is_named_by_its_number_in_the_spreadsheet():
    rows = [
        "Title",
        "email,name,role",
        'a@example.org,"Two\nlines"',
        "b@example,B",
        ",C",
        "d@example.org,D,boss",
    ]
    with pytest.raises(Invalid) as refused:
        people("\n".join([*rows, "a@example.org,A,owner"]))
    assert refused.value.detail == (
        "Row 4: “b@example” is not an email address. Row 5: it has no email address. "
        "Row 6: the role “boss” is none of participant, viewer, editor and owner. "
        "Row 7: row 3 has a@example.org with another username or role."
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "No column"),
        (b"Ada,a@example.org\n", "No column"),
        (b"email\n", "nobody in it"),
        (b"PK\3\4\x14\0", "a workbook"),
        (b"x" * (2**20 + 1), "over 1 MiB"),
        (b'email\n"' + b"x" * 200_000, "never ends"),
        (b'email,name\na@example.org,"Ada\nb@example.org,Ben\n', "Row 2: a quote in it is never closed"),
        (b"email\n" + b"".join(b"a%d@example.org\n" % n for n in range(1001)), "over 1,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_roster_is_refused_with_its_cause(content, cause):
    with pytest.raises(Invalid, match=cause):
        people(content)
