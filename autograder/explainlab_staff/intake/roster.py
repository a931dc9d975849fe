"""Reads a roster or a course site's gradebook, and matches students to its rows."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, TypeVar

from explainlab.errors import ExplainlabError
from explainlab_kit.data.tables import Table, name_key, read_table
from explainlab_staff.intake.exports import Student

ID_COLUMNS = ("student_id", "id", "sid", "identifier", "user id", "student number")
_OTHER_IDS = ("sis user id", "sis login id", "id number", "username", "login", "netid")
_OTHER_IDS += ("email", "email address")
_NAMES = ("name", "full name", "student", "student name")
# "Participant 12", in any language.
_PARTICIPANT = re.compile(r"[^\W\d_][^\d@]*?(\d+)")

T = TypeVar("T")


@dataclass(frozen=True)
class Member:
    ids: tuple[str, ...]
    """The main one first."""
    name: str
    row: int
    late: bool = False


@dataclass(frozen=True)
class Roster:
    table: Table
    members: list[Member]
    is_moodle: bool


def id_key(text: str) -> str:
    """An id, without what a spreadsheet does to one: 007 becomes 7, 7.0 or '007."""
    key = text.strip().lstrip("'").casefold()
    if re.fullmatch(r"\d{1,3}([,. '\u00a0\u202f]\d{3})+", key):
        key = re.sub(r"\D", "", key)
    number = re.fullmatch(r"0*(\d+)(?:[.,]0{1,2})?", key)
    return number[1] if number else key


class Directory(Generic[T]):
    """Finds people by any of their ids. A main id outranks another's alias."""

    def __init__(self, people: Iterable[tuple[Sequence[str], T]]) -> None:
        self._tiers: list[dict[str, list[T]]] = [{}, {}, {}]
        for ids, person in people:
            self._tiers[0].setdefault(ids[0], []).append(person)
            self._tiers[1].setdefault(id_key(ids[0]), []).append(person)
            for key in set(map(id_key, ids[1:])):
                self._tiers[2].setdefault(key, []).append(person)

    def find(self, *ids: str) -> T | None:
        for each in ids:
            for tier, key in zip(self._tiers, (each, id_key(each), id_key(each)), strict=True):
                if key in tier:
                    return tier[key][0] if len(tier[key]) == 1 else None
        return None


def read_roster(path: Path) -> Roster:
    table = read_table(path, [*ID_COLUMNS, *_OTHER_IDS, *_NAMES])
    if worksheet := _as_worksheet(table):
        return worksheet
    usual = [*ID_COLUMNS, *_OTHER_IDS]
    columns = [c for name in usual if (c := table.find([name])) is not None]
    if not columns:
        first = table.header if table.has_header else table.rows[0]
        raise ExplainlabError(
            f"{table.name} has no column of ids. Name one of its columns student_id. "
            f"It starts with: {', '.join(first)[:200]}"
        )
    names = [table.find(_NAMES)]
    if names == [None]:
        names = [table.find(["first name"]), table.find(["last name", "surname"])]
    members = []
    for row, cells in enumerate(table.rows):
        ids = tuple(cells[column].lstrip("'") for column in columns if cells[column])
        name = " ".join(cells[column] for column in names if column is not None)
        if ids and re.fullmatch(r"\d[.,]\d+E\+\d+", ids[0]):
            raise ExplainlabError(
                f"{table.name}, line {table.lines[row]}: a spreadsheet has rounded the id to "
                f"{ids[0]}. Export the file again, and keep that column as text."
            )
        if ids:
            members.append(Member(ids, name, row))
    return Roster(table, members, is_moodle=False)


def enrol(students: list[Student], roster: Roster) -> list[Student]:
    """The students with what the roster knows of them, and those who handed in nothing."""
    members = list({member.ids[0]: member for member in reversed(roster.members)}.values())
    directory = Directory((member.ids, member) for member in members)
    found: dict[Member, Student] = {}
    unlisted = []
    for student in students:
        member = directory.find(student.id, *student.aliases)
        if member is None:
            unlisted.append(replace(student, unlisted=True))
            continue
        if other := found.get(member):
            apart = [replace(item, path=f"{student.id}/{item.path}") for item in student.items]
            student = replace(other, items=other.items + apart, late=other.late or student.late)
        # The submission's spelling still has the zeros that a spreadsheet drops.
        same = id_key(student.id) == id_key(member.ids[0])
        found[member] = replace(
            student,
            id=max(student.id, member.ids[0], key=len) if same else member.ids[0],
            name=member.name or student.name,
            late=student.late or member.late,
            aliases=(*member.ids, student.id, *student.aliases),
        )
    if students and not found:
        raise ExplainlabError(
            f"No submission matches {roster.table.name}. The submissions have ids such as "
            f"{students[0].id!r}, and that file has {members[0].ids[0] if members else ''!r}."
        )
    absent = [member for member in members if member not in found]
    missing = [Student(m.ids[0], m.name, aliases=m.ids[1:], missing=True) for m in absent]
    return [*found.values(), *unlisted, *missing]


def _as_worksheet(table: Table) -> Roster | None:
    """Moodle's grading worksheet. Its headers are translated, so its shape gives it away."""
    matches = [_PARTICIPANT.fullmatch(cells[0]) for cells in table.rows]
    start = next((row for row, match in enumerate(matches) if match), 0)
    labels = {match[0].removesuffix(match[1]) if match else "" for match in matches[start:]}
    header = table.header if table.has_header else table.rows[start - 1]
    is_ours = name_key(header[0]) in map(name_key, [*ID_COLUMNS[:3], *_OTHER_IDS, *_NAMES])
    is_wordy = len(labels) == 1 and len(min(labels)) > 2
    if not is_wordy or len(header) < 2 or not (table.has_header or start):
        return None
    # "ID" heads the worksheet in some languages, and "user12" is an id in its own right.
    if is_ours and not (name_key(header[0]) == "id" and len(header) > 5):
        return None
    table = replace(table, header=header, rows=table.rows[start:], lines=table.lines[start:])
    members = []
    for row, (cells, match) in enumerate(zip(table.rows, matches[start:], strict=True)):
        assert match
        emails = [cell for cell in cells if re.fullmatch(r"\S+@\S+", cell)]
        late = any(re.match(r"Submitted .* late\b", cell) for cell in cells[2:])
        members.append(Member((match[1], cells[0], *emails), cells[1], row, late))
    return Roster(table, members, is_moodle=True)
