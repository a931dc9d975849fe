"""Sorts a class's files by student, as Canvas, Moodle, Gradescope or a person laid them out."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

import yaml

from explainlab.course import assignments
from explainlab.errors import ExplainlabError
from explainlab_staff.intake.listing import Item, list_folder, list_zip
from explainlab_staff.intake.unpacking import is_readable

_CANVAS = re.compile(
    r"(?:(?P<name>[^/]*?)_)??(?P<late>LATE_|late_(?=\d))?(?P<id>\d+|anon_[A-Za-z0-9]+)_"
    r"(?:(?P<upload>\d+)_(?P<file>[^/]+)|(?P<entry>(?:text|link)\.html))",
    re.DOTALL,
)
_MOODLE = re.compile(
    r"(?P<name>[^/]*?)_(?P<id>\d+)_assignsubmission_(?:file|onlinetext|comments)_?/?(?P<file>.*)",
    re.DOTALL,
)
_METADATA = "submission_metadata.yml"
_STAFF_FILE = re.compile(r"\.(csv|tsv|xlsx|toml|ya?ml|json|md|txt|html|log)$|^[^.]*$", re.I)


@dataclass
class Student:
    id: str
    name: str = ""
    items: list[Item] = field(default_factory=list)
    late: bool = False
    handed_in: datetime | None = None
    aliases: tuple[str, ...] = ()
    """Other ids of the same person: a login, an email address."""
    gradebook_id: str = ""
    """Their id in the gradebook to fill in, if they are in one."""
    doubts: tuple[str, ...] = ()
    missing: bool = False
    """On the roster, and handed in nothing."""
    unlisted: bool = False
    """Handed something in, and is not on the roster."""


@dataclass(frozen=True)
class Export:
    kind: str
    students: list[Student]
    strays: list[str]
    """The files that match nobody."""


@contextmanager
def open_export(path: Path, skip: Collection[Path] = ()) -> Iterator[Export]:
    """A class's folder or zip, whose items can be read until the block ends."""
    if path.is_dir():
        yield sort_out(list(list_folder(path, skip)), path.resolve().name)
        return
    if not path.is_file():
        raise ExplainlabError(f"There is no folder or zip {path}.")
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError, UnicodeError):
        raise ExplainlabError(
            f"{path} is not a folder or a whole zip. If it is a download, fetch it again."
        ) from None
    with archive:
        yield sort_out(list(list_zip(archive)), path.stem, zipped=True)


def sort_out(items: list[Item], own_name: str = "", zipped: bool = False) -> Export:
    """`own_name` is that of the folder or zip, which a folder around the class may repeat."""
    plain, unwrapping = items, True
    while (reader := _reader(items)) is None:
        tops = list(_by_top(items))
        if len(tops) != 1 or not tops[0].endswith("/"):
            return _plain(plain)
        items = _below(tops[0], items)
        # A lone folder may also be the only student of the class.
        names = _by_top(items)
        is_class = zipped and len(names) > 1 and not any(map(_is_course_file, names))
        unwrapping &= is_class or tops[0][:-1] in (own_name, "submissions")
        plain = items if unwrapping else plain
    return reader(items)


def _reader(items: list[Item]) -> Callable[[list[Item]], Export] | None:
    tops = [top for top in _by_top(items) if _CANVAS.fullmatch(top) or not _is_staff_file(top)]
    if any(item.path == _METADATA for item in items):
        return _gradescope
    if any(map(_MOODLE.fullmatch, tops)):
        return _moodle
    canvas = sum(bool(_CANVAS.fullmatch(top)) for top in tops)
    return _canvas if canvas and 2 * canvas >= len(tops) else None


def _canvas(items: list[Item]) -> Export:
    return Export("Canvas", *_by_pattern(_CANVAS, items))


def _moodle(items: list[Item]) -> Export:
    return Export("Moodle", *_by_pattern(_MOODLE, items))


def _by_pattern(pattern: re.Pattern[str], items: list[Item]) -> tuple[list[Student], list[str]]:
    students: dict[str, Student] = {}
    strays = []
    for item in items:
        if match := pattern.fullmatch(item.path):
            parts = match.groupdict("")
            student = students.setdefault(parts["id"], Student(parts["id"], parts["name"]))
            student.late |= bool(parts.get("late"))
            path = parts["file"] or parts.get("entry") or "/"
            student.items.append(replace(item, path=path, upload=int(parts.get("upload") or 0)))
        elif not (item.path.endswith("/") or item.is_hidden):
            strays.append(item.path)
    return list(students.values()), strays


def _gradescope(items: list[Item]) -> Export:
    tops = _by_top(items)
    students: dict[str, Student] = {}
    for name, entry in _read_metadata(tops.pop(_METADATA)[0]).items():
        own = _below(f"{name}/", tops.pop(f"{name}/", []))
        own += tops.pop(f"{name}.zip", []) + tops.pop(name, [])
        for student in _submitters(name, entry, own):
            if earlier := students.get(student.id):
                never = datetime.min.replace(tzinfo=UTC)
                student = max(student, earlier, key=lambda each: each.handed_in or never)
                student.doubts = ("They are named in several submissions. The last one counts.",)
            students[student.id] = student
    return Export("Gradescope", list(students.values()), list(tops))


def _read_metadata(item: Item) -> dict[str, dict]:
    try:
        with item.open() as stream:
            # The base loader builds only text, so that the id 0123 stays as it is.
            entries = yaml.load(stream, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except (yaml.YAMLError, zipfile.BadZipFile) as error:
        raise ExplainlabError(f"{_METADATA} cannot be read: {error}") from None
    if not isinstance(entries, dict) or not all(isinstance(e, dict) for e in entries.values()):
        raise ExplainlabError(f"{_METADATA} is not Gradescope's list of submissions.")
    return entries


def _submitters(name: str, entry: dict, items: list[Item]) -> Iterator[Student]:
    handed_in = None
    with suppress(ValueError):
        text = re.sub(r" (?=Z$|[+-]\d)", "", str(entry.get(":created_at")))
        handed_in = datetime.fromisoformat(text)
        handed_in = handed_in.replace(tzinfo=handed_in.tzinfo or UTC)
    people = [person for person in entry.get(":submitters") or () if isinstance(person, dict)]
    for number, person in enumerate(people or [{}]):
        ids = [str(person.get(key, "")).strip() for key in (":sid", ":email")]
        ids = [each for each in ids if each not in ("", "~", "null")]
        ids = ids or [f"{name}-{number + 1}" if number else name]
        full_name = str(person.get(":name", ""))
        yield Student(ids[0], full_name, list(items), handed_in=handed_in, aliases=tuple(ids[1:]))


def _plain(items: list[Item]) -> Export:
    students: dict[str, Student] = {}
    strays = []
    for top, own in _by_top(items).items():
        is_folder = top.endswith("/")
        if top in ("/", "../") or _is_course_file(top) or _is_staff_file(top, own[0]):
            strays += [item.path for item in own]
            continue
        name = top[:-1] if is_folder else re.sub(r"(\.(tar|py|ipynb))?\.[^.]*$", "", top) or top
        student = students.setdefault(name, Student(name))
        student.items += _below(top, own) if is_folder else own
    return Export("folder", list(students.values()), strays)


def _is_course_file(name: str) -> bool:
    return any(name in (a.template.name, a.lesson.name) for a in assignments().values())


def _is_staff_file(name: str, item: Item | None = None) -> bool:
    if name.endswith("/") or is_readable(name) or (item and item.hazard):
        return False
    return bool(_STAFF_FILE.search(name))


def _by_top(items: list[Item]) -> dict[str, list[Item]]:
    """The items by the first part of their path, which ends in a slash if it is a folder."""
    groups = defaultdict(list)
    for item in items:
        if item.is_hidden and "/" not in item.path:
            continue
        groups["".join(item.path.partition("/")[:2])].append(item)
    return dict(groups)


def _below(top: str, items: list[Item]) -> list[Item]:
    return [
        replace(item, path=item.path.removeprefix(top) or top.rstrip("/"))
        for item in items
        if item.path != top or item.hazard
    ]
