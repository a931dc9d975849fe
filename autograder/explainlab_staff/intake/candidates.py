"""Finds the files that could be a student's work on an assignment, by what they define."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

from explainlab.course import Assignment, assignments
from explainlab.engine.statements import Statement, split, text_of
from explainlab.engine.submission import builds_on, file_of, follow_imports, is_unstarted
from explainlab_staff.intake.notebooks import (
    as_module,
    defined_names,
    looks_like_notebook,
    read_cells,
    written_files,
)
from explainlab_staff.intake.unpacking import MOST_CODE, Contents, File, RefusedError

MOST_CANDIDATES = 20
_COPY_MARK = re.compile(r"(?: ?\(\d+\)|-\d+| \d+|(?: -)? copy|-copy\d+)$")


def original_name(name: str) -> str:
    """A file's name, without its suffix and what browsers and course sites add to a copy."""
    stem = name.lower().partition(".")[0]
    while (shorter := _COPY_MARK.sub("", stem)) != stem:
        stem = shorter
    return stem


@dataclass(frozen=True)
class Candidate:
    assignment: Assignment
    file: File
    """Holds the text of the assignment's module."""
    modules: tuple[File, ...]
    """What it might import. The first match counts."""
    is_notebook: bool = False

    @property
    def is_named(self) -> bool:
        return not self.is_notebook and original_name(self.file.name) == self.assignment.name

    @cached_property
    def started(self) -> frozenset[str]:
        """The exercises that it holds work on."""
        names, statements = self.assignment.names, self._statements(self.assignment.name)
        stubs = [s for s in statements if s.name in names and is_unstarted(s, self.assignment)]
        work = [s for s in statements if s.name not in names or s not in stubs]
        bound = {name for s in work if s.name or self.is_named for name in s.binds}
        if self.is_named:
            # It may be a front for a helper, through `from helper import *`.
            helpers = self.sources.keys() - assignments().keys()
            bound |= {s.name for name in helpers for s in self._statements(name) if not s.is_stub}
        return frozenset(bound.intersection(names))

    @cached_property
    def sources(self) -> dict[str, str]:
        def read(name: str) -> str | None:
            return self.file.text if name == self.assignment.name else self._find(name)

        return follow_imports([self.assignment.name, *_builds_on(self.assignment.name)], read)

    @cached_property
    def work(self) -> frozenset[tuple[str, str]]:
        """Its code without stubs, comments and layout, for comparing candidates."""
        parts = {}
        for module, source in self.sources.items():
            for statement in self._statements(module):
                is_exercise = statement.name in self.assignment.names
                if statement.binds and (statement.name in self.started or not is_exercise):
                    code = statement.outline if statement.node else text_of(statement, source)
                    parts[f"{module}:{statement.name or code}"] = code
        return frozenset(parts.items())

    def imports(self, other: "Candidate") -> bool:
        helpers = self.sources.keys() - {self.assignment.name}
        return other.file.text != self.file.text and any(
            self.sources[name] == other.file.text for name in helpers
        )

    def _statements(self, module: str) -> tuple[Statement, ...]:
        text = self.file.text if module == self.assignment.name else self.sources[module]
        return split(text, file_of(module))

    def _find(self, module: str) -> str | None:
        path = f"{self.file.folder}/{module.replace('.', '/')}".lstrip("/")
        for wanted in (f"{path}/__init__.py", f"{path}.py"):
            if exact := [file for file in self.modules if file.path == wanted]:
                break
        if exact and not exact[0].upload:
            return exact[0].text
        # A helper may have been renamed on its way, or uploaded beside the zip.
        near = [
            file
            for file in self.modules
            if file.folder in (self.file.folder, "") and original_name(file.name) == module.lower()
            if file.path != self.file.path
        ]
        found = max([*exact, *near], key=lambda file: file.upload, default=None)
        return found.text if found else None


def find_candidates(contents: Contents, assignment: Assignment) -> list[Candidate]:
    """The candidates among `contents`. Files that cannot be read are added to its `damaged`."""
    modules, notebooks = [], []
    for file in contents.files:
        if looks_like_notebook(file.text):
            notebooks.append(file)
        elif len(file.text) > MOST_CODE:
            contents.damaged.append(f"{file.path} holds more than {MOST_CODE >> 20} MB of code.")
        else:
            modules.append(file)
    found = [
        Candidate(assignment, file, tuple(modules))
        for file in modules
        if file.text.strip() and _belongs(file.name, file.text, assignment)
    ]
    for file in notebooks:
        if len(found) <= MOST_CANDIDATES:
            found += _in_notebook(file, modules, assignment, contents)
    if len(found) > MOST_CANDIDATES:
        raise RefusedError(f"More than {MOST_CANDIDATES} of its files define the exercises.")
    return found


def _in_notebook(
    file: File, modules: list[File], assignment: Assignment, contents: Contents
) -> Iterator[Candidate]:
    try:
        cells = read_cells(file.text)
    except ValueError:
        contents.damaged.append(f"{file.path} is damaged or cut short: it is not a whole notebook.")
        return
    code = "\n".join(cell.code for cell in cells)
    if len(code) > MOST_CODE:
        contents.damaged.append(f"{file.path} holds more than {MOST_CODE >> 20} MB of code.")
        return
    written = written_files(cells)
    own = {name for name, text in written.items() if _belongs(name, text, assignment)}
    own = {name for name in own if original_name(name) == assignment.name} or own
    is_lesson = original_name(file.name) == assignment.stem
    saves = any(cell.saves == assignment.name for cell in cells)
    if own or saves or is_lesson or _belongs(file.name, code, assignment):
        helpers = [
            File(f"{file.folder}/{name}".lstrip("/"), text) for name, text in written.items()
        ]
        module = File(file.path, as_module(cells, assignment, own), file.upload)
        yield Candidate(assignment, module, (*modules, *helpers), is_notebook=True)


def _belongs(name: str, code: str, assignment: Assignment) -> bool:
    """Whether a file bears the assignment's name, or defines an exercise that no other has."""
    if original_name(name) == assignment.name:
        return True
    defined = defined_names(code)
    others = [other for other in assignments().values() if other.name != assignment.name]
    own = defined.intersection(assignment.names).difference(*(other.names for other in others))
    # Another assignment's file may hold a pasted copy of an exercise or two.
    return bool(own) and not any(
        original_name(name) in (other.name, other.stem)
        and len(defined.intersection(other.names)) > len(own)
        for other in others
    )


@cache
def _builds_on(name: str) -> list[str]:
    return builds_on(assignments()[name])
