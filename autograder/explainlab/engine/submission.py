"""One student's modules, and the program that a worker gets for each of their exercises."""

import ast
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from explainlab.course import Assignment, Exercise, assignments
from explainlab.engine.slicing import imported_modules, needed
from explainlab.engine.statements import Statement, definitions, split
from explainlab.engine.trial import Module, Program, Step
from explainlab.files import decode_source


def file_of(module: str) -> str:
    return module.replace(".", "/") + ".py"


def read_template(assignment: Assignment) -> str:
    return assignment.template.read_text(encoding="utf-8")


def read_modules(folder: Path, assignment: Assignment) -> dict[str, str]:
    """The source of an assignment's module in `folder`, and of the modules that it imports."""

    def read(name: str) -> str | None:
        path = folder.joinpath(*name.split("."))
        for file in (path / "__init__.py", path.with_name(f"{path.name}.py")):
            if file.is_file():
                return decode_source(file.read_bytes())
        return None

    return follow_imports([assignment.name, *builds_on(assignment)], read)


def follow_imports(names: Iterable[str], read: Callable[[str], str | None]) -> dict[str, str]:
    """The modules that `read` can find, among `names` and whatever those import."""
    sources: dict[str, str] = {}
    pending = list(names)
    seen = set(pending)
    for name in pending:
        # A copy of the kit beside the solution is not the kit that it is graded with.
        is_ours = name.partition(".")[0] in ("explainlab", "explainlab_kit", "explainlab_staff")
        if not is_ours and (source := read(name)) is not None:
            sources[name] = source
            more = imported_modules(split(source, file_of(name)), name) - seen
            seen |= more
            pending.extend(sorted(more))
    return sources


def builds_on(assignment: Assignment) -> list[str]:
    """The earlier assignments that an assignment's template imports, directly or not."""
    course = assignments()
    found = follow_imports(
        [assignment.name], lambda name: read_template(course[name]) if name in course else None
    )
    return [name for name in course if name in found and name != assignment.name]


def is_unstarted(statement: Statement, assignment: Assignment) -> bool:
    """Whether the definition of an exercise is still a stub."""
    stub = definitions(read_template(assignment), file_of(assignment.name)).get(statement.name)
    return statement.is_stub or (
        stub is not None and not stub.is_stub and statement.outline == stub.outline
    )


class Submission:
    """Modules by dotted name, as they are graded for one assignment.

    With a `reference` folder, the exercises of earlier assignments come from there.
    """

    def __init__(
        self, assignment: Assignment, sources: Mapping[str, str], reference: Path | None
    ) -> None:
        self.assignment = assignment
        self.reference = reference
        self.has_module = assignment.name in sources
        course = assignments()
        self._earlier = {name: a for name, a in course.items() if a.stem < assignment.stem}

        def read(name: str) -> str | None:
            if name in sources or name not in self._earlier:
                return sources.get(name)
            return read_template(self._earlier[name])

        self.sources = follow_imports([assignment.name, *builds_on(assignment)], read)
        self.sources.setdefault(assignment.name, "")
        self._statements = {
            name: split(source, file_of(name)) for name, source in self.sources.items()
        }

    def definition(self, exercise: str) -> Statement | None:
        """The statement that has the last word on an exercise's name, if any."""
        binding = [s for s in self._main if exercise in s.binds or self._star_imports(s, exercise)]
        if not binding:
            return None
        last = binding[-1]
        return next((s for s in reversed(binding) if s.name and exercise in last.uses), last)

    def prerequisites(self, exercise: Exercise) -> list[str]:
        """The exercises above this one that the manifest or the student's own code leads to."""
        above = self.assignment.names[: self.assignment.names.index(exercise.name)]
        reached = self._reach(exercise)
        return [name for name in above if name in reached]

    def unstarted_elsewhere(self, exercise: Exercise) -> list[str]:
        """Stubs of earlier assignments that an exercise leads to, when no reference stands in."""
        reached = set() if self.reference else self._reach(exercise) - {*self.assignment.names}
        return [
            f"{name}.{statement.name}"
            for name, earlier in self._earlier.items()
            for statement in definitions(self.sources.get(name, ""), file_of(name)).values()
            if statement.name in reached and statement.name in earlier.names
            if is_unstarted(statement, earlier)
        ]

    def program(self, exercise: Exercise, borrowed: Iterable[str] = ()) -> Program:
        main, lent = self.assignment.name, frozenset(borrowed)
        roots = {*self._declared(exercise), *self._given}
        own = [*self._other_modules, self._module(main, roots, lent)]
        reference = list(self._earlier_reference)
        if lent:
            statements = needed(self._read_reference(main), lent)
            if any(statement.name == exercise.name for statement in statements):
                raise RuntimeError(f"A prerequisite of {exercise.name} calls it in the reference.")
            reference.append(Module(main, _steps(statements, f"<reference {main}>")))
        return Program(main, tuple(own), tuple(reference), self._fingerprint)

    def notes(self) -> Iterator[str]:
        """What is wrong or left out at the top level of the assignment's module and its helpers."""
        for name, statements in self._statements.items():
            if name in self._earlier:
                continue
            exercises = self.assignment.names if name == self.assignment.name else []
            for statement in statements:
                if statement.error and statement.name not in exercises:
                    yield f"Syntax error in {statement.error}. The statement was left out."
            run = {s.line for s in needed(statements, {*exercises, *self._wanted_from(name)})}
            left_out = [
                str(statement.line)
                for statement in statements
                if statement.kind == "other" and statement.line not in run
                if "__name__" not in statement.uses
                if any(isinstance(node, ast.Call | ast.While) for node in statement.nodes)
            ]
            if left_out:
                yield (
                    f"{file_of(name)}, line {', '.join(left_out[:12])}"
                    f"{' and more' * (len(left_out) > 12)}: top-level code that no exercise needs "
                    "was not run."
                )
            for exercise in exercises:
                lines = [str(s.line) for s in statements if s.name == exercise]
                if len(lines) > 1:
                    yield (
                        f"{file_of(name)} defines {exercise} on lines {' and '.join(lines[-4:])}. "
                        "The last one counts."
                    )

    @property
    def _main(self) -> tuple[Statement, ...]:
        return self._statements[self.assignment.name]

    def _star_imports(self, statement: Statement, name: str) -> bool:
        """Whether a statement is `from helper import *`, and that helper has `name`."""
        node = statement.node
        if not isinstance(node, ast.ImportFrom) or node.names[0].name != "*":
            return False
        helper = () if node.module in self._earlier else self._statements.get(node.module or "", ())
        return any(name in other.binds for other in helper)

    def _declared(self, exercise: Exercise) -> set[str]:
        needs = map(self.assignment.exercise, exercise.needs)
        return {exercise.name}.union(*map(self._declared, needs))

    def _reach(self, exercise: Exercise) -> set[str]:
        reached = self._declared(exercise)
        pending = [s for statements in self._statements.values() for s in statements]
        while found := [s for s in pending if s.binds & reached and s.kind != "import"]:
            reached.update(*(statement.mentions for statement in found))
            done = set(map(id, found))
            pending = [statement for statement in pending if id(statement) not in done]
        return reached

    @cached_property
    def _fingerprint(self) -> str:
        return hashlib.sha256(repr(sorted(self.sources.items())).encode()).hexdigest()

    @cached_property
    def _given(self) -> set[str]:
        """What the template defines for students, which probes may call."""
        template = split(read_template(self.assignment), file_of(self.assignment.name))
        names = {name for s in template if s.kind != "import" for name in s.binds}
        return names.difference(self.assignment.names)

    @cached_property
    def _imports(self) -> dict[str, set[str]]:
        return {name: imported_modules(found, name) for name, found in self._statements.items()}

    def _wanted_from(self, module: str) -> set[str]:
        """What the modules that import `module` mention."""
        importers = [name for name, imports in self._imports.items() if module in imports]
        wanted = {n for name in importers for s in self._statements[name] for n in s.mentions}
        # An exercise may arrive by `from helper import *`, and be mentioned nowhere.
        return wanted | set(self.assignment.names) if module != self.assignment.name else wanted

    @cached_property
    def _other_modules(self) -> list[Module]:
        modules = []
        for name in sorted(self.sources.keys() - {self.assignment.name}):
            exercises = frozenset(self._earlier[name].names if name in self._earlier else ())
            if exercises and self.reference:
                modules.append(self._module(name, (), exercises))
            else:
                modules.append(self._module(name, exercises, frozenset()))
        return modules

    @cached_property
    def _earlier_reference(self) -> list[Module]:
        if self.reference is None:
            return []
        reference = self.reference
        sources = follow_imports(
            [name for name in self.sources if name in self._earlier],
            lambda name: _read(reference, name) if name in self._earlier else None,
        )
        return [
            Module(name, _steps(self._read_reference(name), f"<reference {name}>"))
            for name in sources
        ]

    def _read_reference(self, name: str) -> tuple[Statement, ...]:
        assert self.reference is not None
        return split(_read(self.reference, name), f"<reference {name}>")

    def _module(self, name: str, roots: Iterable[str], borrowed: frozenset[str]) -> Module:
        statements = [s for s in self._statements[name] if s.name not in borrowed]
        chosen = needed(statements, {*roots, *self._wanted_from(name)})
        return Module(name, _steps(chosen, file_of(name)), borrowed, self.sources[name])


def _read(folder: Path, name: str) -> str:
    return (folder / file_of(name)).read_text(encoding="utf-8")


def _steps(statements: Iterable[Statement], file: str) -> tuple[Step, ...]:
    return tuple(
        Step(
            file,
            statement.line,
            statement.code,
            imports=not statement.name and any(isinstance(n, ast.alias) for n in statement.nodes),
            protects=frozenset() if statement.kind == "other" else statement.binds,
        )
        for statement in statements
    )
