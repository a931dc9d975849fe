"""`explainlab check`: once, or again at each save."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console

from explainlab.course import Assignment, find_target
from explainlab.engine.grader import Grader
from explainlab.engine.statements import definitions
from explainlab.engine.submission import file_of, read_modules
from explainlab.progress import record
from explainlab.report import Report
from explainlab.terminal import show_result, show_total
from explainlab.workspace import module_path, present

Selection = tuple[Assignment, Sequence[str]]


def select(folder: Path, target: str | None) -> list[Selection]:
    """The exercises that ASSIGNMENT[.EXERCISE] names, or else all that the folder holds."""
    if target is None:
        return [(assignment, assignment.names) for assignment in present(folder)]
    assignment, exercise = find_target(target)
    module_path(folder, assignment)
    return [(assignment, [exercise.name] if exercise else assignment.names)]


@dataclass(frozen=True)
class Checker:
    folder: Path
    grader: Grader
    console: Console | None
    """Where results are shown as they come. Without one, reports are printed as JSON."""

    def check(self, selections: Sequence[Selection]) -> list[Report]:
        reports = [self._check(*each, brief=len(selections) > 1) for each in selections]
        if self.console is None:
            print(json.dumps([report.model_dump(mode="json") for report in reports]), flush=True)
        return reports

    def watch(self, selections: Sequence[Selection]) -> None:
        """Check, and check again whatever a save changes, until interrupted."""
        seen: dict[str, Mapping[str, str]] = {}
        for _ in self._saves():
            changed: list[Selection] = []
            for assignment, names in selections:
                sources, before = read_modules(self.folder, assignment), seen.get(assignment.name)
                seen[assignment.name] = sources
                if before != sources:
                    changed.append((assignment, _changed_first(assignment, names, before, sources)))
            if changed:
                if self.console:
                    self.console.rule(characters="-")
                self.check(changed)
                if self.console:
                    self.console.print("Watching for saves. Ctrl-C stops.", style="dim")

    def _saves(self) -> Iterator[object]:
        import watchfiles

        # Ticking as well gives the first round, with the watcher already in place.
        return watchfiles.watch(
            self.folder,
            watch_filter=watchfiles.PythonFilter(),
            step=20,
            rust_timeout=500,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )

    def _check(self, assignment: Assignment, names: Sequence[str], brief: bool) -> Report:
        sources = read_modules(self.folder, assignment)
        grading = self.grader.begin(assignment, sources)
        if self.console and not (brief and grading.is_untouched()):
            for name in names:
                with self.console.status(f"{assignment.name}.{name}", spinner="line"):
                    result = grading.result(name)
                show_result(self.console, assignment.name, result)
        report = grading.report(name for name in assignment.names if name in names)
        if self.console:
            show_total(self.console, report)
        if not self.grader.settings.public_only:
            record(self.folder, report, sources)
        return report


def _changed_first(
    assignment: Assignment,
    names: Sequence[str],
    before: Mapping[str, str] | None,
    after: Mapping[str, str],
) -> list[str]:
    """`names`, turned so that they begin with the first exercise whose code differs."""
    old, new = (
        {
            name: (statement.outline, bool(statement.error))
            for name, statement in definitions(
                sources.get(assignment.name, ""), file_of(assignment.name)
            ).items()
        }
        for sources in (before or after, after)
    )
    first = next((index for index, name in enumerate(names) if old.get(name) != new.get(name)), 0)
    return [*names[first:], *names[:first]]
