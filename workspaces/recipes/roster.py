"""A class's roster, as spreadsheets and course systems save it."""

import csv
import io
import math
import re
import unicodedata
from dataclasses import dataclass

import charset_normalizer

from workspaces.errors import Invalid

MAX_BYTES = 2**20
MAX_PEOPLE = 1000
MOST_NAMED = 20
# The last one fits any bytes, and leaves ASCII as it is.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
SEPARATORS = ",;\t|"

# Headers are compared in lower case, without accents, spaces and punctuation.
_HEADERS = {
    "email": r"(student|primary|user|school|university|institution(al)?|campus|contact|personal|work|your"
    r"|adresse|direccionde)?"
    r"(e?mail|courriel|correo(electronico)?)(address?e?s?|adres(se)?)?",
    "username": r"user(name|id)?|login(id|name)?|account(name)?|benutzername|identifiant|usuario",
    "name": r"(full|display|student|participant)?name|student|participant|nom|nombre",
    "first": r"(first|given|fore)(name)?|vorname|prenom",
    "last": r"(last|family)(name)?|surname|nachname|nomdefamille|apellidos?",
    "role": r"roles?|rolle|rol",
}
_ROLES = {
    **dict.fromkeys(("", "student", "participant"), "participant"),
    **{role: role for role in ("viewer", "editor", "owner")},
}
_ADDRESS = re.compile(r"[^\s@<>,;:()\"]{1,64}@[^\s@<>,;:()\".]+(\.[^\s@<>,;:()\".]+)+")
_NAMED_ADDRESS = re.compile(r"(?P<name>[^<>]*)<(?P<address>[^<>]*)>")
# What another code page's letters become in Windows-1252: signs, long runs, or capitals inside a word.
_GARBLED = re.compile("[\x80-\x9f¡-©«-³µ¶¸¹»-¿×÷]|[À-ÿ]{4}|[a-z][À-ÞŠŒŽŸ]|[A-Z][ŽŸ][a-z]")
_INVISIBLE = re.compile("[\0\ufeff\u200b-\u200f\u202a-\u202e\u2066-\u2069]")

Rows = list[tuple[int, list[str]]]  # each with its number, as a spreadsheet shows it


@dataclass(frozen=True)
class Entry:
    """One person."""

    row: int
    email: str
    username: str
    name: str
    role: str


@dataclass(frozen=True)
class Roster:
    entries: list[Entry]
    problems: dict[int, str]  # by row


def read_roster(content: bytes) -> Roster:
    """Read a roster. Raise `Invalid` if it is none at all, and else list its bad rows beside the good."""
    columns, rows = _find_table(_decode(content))
    entries: dict[str, Entry] = {}
    problems = {}
    for number, cells in rows:
        if not any(cells) or _columns(cells) == columns:  # some exports repeat the header on each page
            continue
        if any(_ADDRESS.search(cell.partition("\n")[2]) for cell in cells):
            problems[number] = "a quote in it is never closed, so it swallows the next rows"
            continue
        values = {
            name: " ".join(cells[index].split()) for name, index in columns.items() if index < len(cells)
        }
        try:
            entry = _entry(number, values)
        except ValueError as error:
            problems[number] = str(error)
            continue
        if _GARBLED.search(entry.name) and entry.name.encode("cp1252", "replace") in content:
            problems[number] = (
                f"“{entry.name[:60]}” is in an encoding that cannot be told; save it as CSV UTF-8"
            )
        first = entries.setdefault(entry.email, entry)
        if (first.username, first.role) != (entry.username, entry.role):
            problems[number] = f"row {first.row} has {entry.email} with another username or role"
        if len(entries) > MAX_PEOPLE:
            raise _unusable(f"The roster has over {MAX_PEOPLE:,} people.", "Send it in parts.")
    if not entries and not problems:
        raise _unusable("The roster has nobody in it.", "Put one person in each row below the header.")
    return Roster(list(entries.values()), problems)


def refuse_bad_rows(problems: dict[int, str]) -> None:
    """Raise `Invalid` with the rows and their causes, if there are any."""
    if problems:
        named = [f"Row {row}: {cause}." for row, cause in sorted(problems.items())[:MOST_NAMED]]
        more = f" {len(problems) - MOST_NAMED} more rows are bad." if len(problems) > MOST_NAMED else ""
        raise _unusable(
            " ".join(named) + more, "Nothing was made. Correct or remove them, and send it again."
        )


def _decode(content: bytes) -> str:
    if len(content) > MAX_BYTES:
        raise _unusable("The roster is over 1 MiB.", "Keep only the columns email, username, name and role.")
    if content.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise _unusable("That is a workbook, not text.", "Save it as CSV, or paste its cells.")
    # Names are no prose. With next to no sample to judge, the first encoding that fits them wins.
    found = charset_normalizer.from_bytes(
        content, cp_isolation=ENCODINGS, steps=1, chunk_size=1, threshold=math.inf
    )
    return _INVISIBLE.sub("", str(found.best() or ""))


def _find_table(text: str) -> tuple[dict[str, int], Rows]:
    """Find the header, under whichever separator gives it the most columns, and the rows below it."""
    readings = [_rows(text, separator) for separator in SEPARATORS]
    tables = []
    for rows in readings:
        # A title row may name the teacher's address.
        headers = (
            (at, _columns(cells)) for at, (_, cells) in enumerate(rows) if not any(map(_is_address, cells))
        )
        if found := next(((at, columns) for at, columns in headers if "email" in columns), None):
            tables.append((found[1], rows[found[0] + 1 :]))
    if tables:
        return max(tables, key=lambda table: len(table[0]))
    for rows in readings:  # addresses alone need no header
        filled = [(number, [cell for cell in cells if cell]) for number, cells in rows if any(cells)]
        if filled and all(len(cells) == 1 for _, cells in filled) and _is_address(filled[0][1][0]):
            return {"email": 0}, filled
    raise _unusable("No column of the roster is headed email.", "Add a header row, such as email,name.")


def _rows(text: str, separator: str) -> Rows:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    try:
        return [(number, [cell.strip() for cell in cells]) for number, cells in enumerate(reader, 1)]
    except csv.Error:
        raise _unusable(
            f"Line {reader.line_num} is in a cell that never ends.", "Close its quotes."
        ) from None


def _columns(cells: list[str]) -> dict[str, int]:
    columns: dict[str, int] = {}
    for index, cell in enumerate(cells):
        if len(cell) <= 60 and "@" not in cell:
            word = re.sub(r"\(.*\)|[^a-z]", "", unicodedata.normalize("NFKD", cell).lower())
            if name := next(
                (name for name, pattern in _HEADERS.items() if re.fullmatch(pattern, word)), None
            ):
                columns.setdefault(name, index)
    return columns


def _entry(row: int, values: dict[str, str]) -> Entry:
    name_beside, email = _split_address(values.get("email", ""))
    if not email:
        raise ValueError("it has no email address")
    if not _is_address(email):
        raise ValueError(f"“{email[:60]}” is not an email address")
    if (role := values.get("role", "").lower()) not in _ROLES:
        raise ValueError(f"the role “{role[:30]}” is none of participant, viewer, editor and owner")
    name = values.get("name", "")
    if first := values.get("first"):
        name = name if first in name else f"{first} {values.get('last') or name}".strip()
    name = unicodedata.normalize("NFC", name or values.get("last") or name_beside)
    return Entry(row, email, values.get("username", ""), name[:150], _ROLES[role])


def _split_address(cell: str) -> tuple[str, str]:
    """Give the name, if a cell has one as mail programs write it, and the address."""
    named = _NAMED_ADDRESS.fullmatch(cell)
    name, address = (named["name"].strip(' "'), named["address"]) if named else ("", cell)
    return name, address.lower().strip(" ',;").removeprefix("mailto:")


def _is_address(cell: str) -> bool:
    address = _split_address(cell)[1]
    return len(address) <= 254 and address.isprintable() and bool(_ADDRESS.fullmatch(address))


def _unusable(detail: str, remedy: str) -> Invalid:
    return Invalid("invalid_roster", detail, remedy)
