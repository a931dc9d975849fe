"""The report of one run. The terminal, notebooks, gradebooks and Otter all render it."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, ConfigDict

Status = Literal["passed", "failed", "timeout", "blocked", "not started", "grader fault"]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class CheckResult(_Record):
    name: str
    hidden: bool
    passed: bool
    max_score: float
    """Its part of the exercise's points, where those go by the checks that pass."""
    message: str = ""


class ExerciseResult(_Record):
    name: str
    score: float | None
    """None after a grader fault, which must never read as a zero."""
    max_score: float
    status: Status
    message: str
    """What the student is told. It may quote their own code, and so is never trusted as markup."""
    cause: str = ""
    """The first failure's diagnosis, in the checks' own words."""
    mistake: str = ""
    """The name of the recognised mistake whose credit the score is."""
    is_memorised: bool = False
    """Whether it is right on the public inputs alone."""
    call: str = ""
    """The call that the first failure is about, with its arguments, if the student may see it."""
    missing_library: str = ""
    """One that the exercise needs, and that is not installed."""
    borrowed: tuple[str, ...] = ()
    """Prerequisites that came from the reference."""
    checks: tuple[CheckResult, ...] = ()
    """Empty if the exercise was not run."""
    needs_review: bool = False
    staff_detail: str = ""
    """For staff only: it may reveal hidden checks."""

    @property
    def is_unmarked(self) -> bool:
        """Whether only the form of its answers was checked, as in the student edition."""
        is_free = not any(check.max_score for check in self.checks)
        return self.status == "passed" and is_free and self.max_score > 0


class Report(_Record):
    format: Literal[1] = 1
    assignment: str
    score: float | None
    max_score: float
    exercises: tuple[ExerciseResult, ...]
    notes: tuple[str, ...] = ()
    """What the student should know about how their files were read."""
    missing_libraries: tuple[str, ...] = ()
    """Those that the work imports, and that are not installed."""

    @property
    def is_final(self) -> bool:
        """Whether a better machine would give the same. Only then may it be kept as a result."""
        return self.score is not None and not self.missing_libraries

    @property
    def is_estimate(self) -> bool:
        """Whether no hidden check was run, though the points of a grade come from those."""
        checks = [check for exercise in self.exercises for check in exercise.checks]
        return bool(checks) and not any(check.hidden for check in checks)

    @property
    def passed(self) -> bool:
        return all(exercise.status == "passed" for exercise in self.exercises)


def make_report(
    assignment: str,
    exercises: Iterable[ExerciseResult],
    notes: Iterable[str] = (),
    missing_libraries: Iterable[str] = (),
) -> Report:
    results = tuple(exercises)
    scores = [result.score for result in results if result.score is not None]
    return Report(
        assignment=assignment,
        score=round(sum(scores), 2) if len(scores) == len(results) else None,
        max_score=round(sum(result.max_score for result in results), 2),
        exercises=results,
        notes=tuple(dict.fromkeys(notes)),
        missing_libraries=tuple(
            sorted({*missing_libraries, *(result.missing_library for result in results)} - {""})
        ),
    )


def format_total(report: Report) -> str:
    """Answers that nothing has marked count neither for nor against."""
    unmarked = sum(result.max_score for result in report.exercises if result.is_unmarked)
    score = None if report.score is None else round(report.score - unmarked, 2)
    later = f", and {unmarked:g} more points to be marked in grading" * bool(unmarked)
    estimate = " (an estimate, from the public checks)" if report.is_estimate and score else ""
    return format_score(score, round(report.max_score - unmarked, 2)) + estimate + later


def format_score(score: float | None, max_score: float) -> str:
    return f"{'?' if score is None else format(score, 'g')} / {max_score:g}"
