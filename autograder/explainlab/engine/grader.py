"""Grades one submission: which trials to run, in what order, and which verdict counts."""

import ast
import atexit
import traceback
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Self

from explainlab.course import Assignment, Exercise, assignments
from explainlab.edition import full_edition
from explainlab.engine import feedback
from explainlab.engine.judge import Judge
from explainlab.engine.statements import split
from explainlab.engine.submission import (
    Submission,
    builds_on,
    file_of,
    is_unstarted,
    read_modules,
    read_template,
)
from explainlab.engine.trial import Trial, Verdict
from explainlab.report import ExerciseResult, Report, make_report

_REMEMBERED = 256


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    """Seeds the hidden checks."""
    public_seed: int = 0
    """Only the audit changes this: students must get at home what they get in grading."""
    public_only: bool = False
    """Work as the student edition does, without hidden checks or the reference."""
    for_class: bool = False
    """The report goes to someone who must not see hidden checks or the reference."""
    extra_checks: tuple[Path, ...] = ()
    """A course's own files of hidden checks."""
    private: tuple[Path, ...] = ()
    """Folders that student code must not read, wherever they lie."""


class Grader:
    """Grades one submission at a time. Keep it for the next, since starting takes seconds."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self._judge = Judge()
        self._passed: dict[Trial, Verdict] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._judge.close()

    def grade(
        self, assignment: Assignment, sources: Mapping[str, str], only: Iterable[str] | None = None
    ) -> Report:
        """Grade `sources`, which maps the dotted name of each module to its text."""
        grading = self.begin(assignment, sources)
        return grading.report(assignment.names if only is None else only)

    def begin(self, assignment: Assignment, sources: Mapping[str, str]) -> "Grading":
        """Like `grade`, for callers that want each exercise's result as it comes."""
        edition = None if self.settings.public_only else full_edition()
        reference = edition.reference if edition else None
        return Grading(self, Submission(assignment, sources, reference))

    def trial(
        self, submission: Submission, exercise: Exercise, borrowed: Iterable[str] = ()
    ) -> Trial:
        assignment, settings, edition = submission.assignment, self.settings, full_edition()
        hidden: list[Path] = []
        if edition and not settings.public_only:
            hidden = [edition.hidden_checks / assignment.public_checks.name]
            hidden = [file for file in hidden if file.exists()] + list(settings.extra_checks)
        return Trial(
            exercise=exercise.name,
            program=submission.program(exercise, borrowed),
            public=(assignment.public_checks,),
            hidden=tuple(hidden),
            seed=settings.seed,
            public_seed=settings.public_seed,
            seconds=exercise.seconds,
            megabytes=exercise.megabytes,
            preload=_libraries(assignment),
            private=(*settings.private, *settings.extra_checks),
            may_share=settings.for_class and not _trains(exercise),
        )

    def hear(self, trial: Trial, remember: bool = False) -> Verdict:
        """Run a trial. With `remember`, one that has passed is not run again."""
        if remember and trial in self._passed:
            return self._passed[trial]
        verdict = self._judge.hear(trial)
        if remember and not verdict.failures:
            self._passed[trial] = verdict
            if len(self._passed) > _REMEMBERED:
                del self._passed[next(iter(self._passed))]
        return verdict


@dataclass
class Grading:
    """One submission's results, each worked out when it is first asked for."""

    grader: Grader
    submission: Submission
    _results: dict[str, ExerciseResult] = field(default_factory=dict)
    _notes: list[str] = field(default_factory=list)
    _skip: frozenset[tuple[str, int]] = frozenset()

    def report(self, names: Iterable[str]) -> Report:
        results = [self.result(name) for name in names]
        return make_report(self.submission.assignment.name, results, self.notes())

    def is_untouched(self) -> bool:
        unrun = map(self._without_running, self.submission.assignment.exercises)
        return all(result and result.status == "not started" for result in unrun)

    def notes(self) -> Iterator[str]:
        yield from dict.fromkeys([*self.submission.notes(), *self._notes])

    def result(self, name: str) -> ExerciseResult:
        if name not in self._results:
            exercise = self.submission.assignment.exercise(name)
            try:
                self._results[name] = self._without_running(exercise) or self._by_running(exercise)
            except Exception:
                self._results[name] = self._fault(exercise, traceback.format_exc())
        return self._results[name]

    def _without_running(self, exercise: Exercise) -> ExerciseResult | None:
        submission = self.submission
        file, statement = file_of(submission.assignment.name), submission.definition(exercise.name)
        if not submission.has_module:
            return feedback.unrun(exercise, "not started", f"There is no {file}.")
        if statement is None:
            return feedback.unrun(exercise, "not started", f"{file} does not define it.")
        if statement.error:
            cause = "Your code has a syntax error."
            return feedback.unrun(exercise, "failed", f"{cause}\n  {statement.error}", cause)
        if statement.name and is_unstarted(statement, submission.assignment):
            return feedback.unrun(exercise, "not started", f"Write it in {file}.")
        return None

    def _by_running(self, exercise: Exercise) -> ExerciseResult:
        submission = self.submission
        prerequisites = submission.prerequisites(exercise)
        # Waiting once for an endless loop is enough.
        stalls = any(
            self._results[name].status == "timeout" for name in self._results.keys() & prerequisites
        )
        own = None if stalls and submission.reference else self._hear(exercise, [])
        if own and not own.failures:
            return self._score(exercise, own, [])
        failed = [name for name in prerequisites if self.result(name).status != "passed"]
        if submission.reference and own and own.has("timeout") and _trains(exercise):
            # A prerequisite that is right but slow has kept its promise, and must cost nothing.
            failed = prerequisites
        if failed and submission.reference:
            again = self._hear(exercise, failed)
            if own is None and again.failures:
                own = self._hear(exercise, []) if not again.has("timeout") else None
            if own is None or again.has("fault") or again.share >= own.share:
                return self._score(exercise, again, failed)
        assert own is not None
        result = self._score(exercise, own, [])
        blockers = [] if submission.reference else failed + submission.unstarted_elsewhere(exercise)
        if blockers and result.status != "grader fault":
            message = f"Blocked by {', '.join(blockers)}. Get that right first."
            return result.model_copy(update={"status": "blocked", "message": message, "cause": ""})
        return result

    def _hear(self, exercise: Exercise, borrowed: list[str]) -> Verdict:
        trial = replace(self.grader.trial(self.submission, exercise, borrowed), skip=self._skip)
        verdict = self.grader.hear(trial, remember=not self.grader.settings.for_class)
        self._skip |= verdict.skip
        self._notes += verdict.notes
        return verdict

    def _score(self, exercise: Exercise, verdict: Verdict, borrowed: list[str]) -> ExerciseResult:
        faults = [failure.error for failure in verdict.failures if failure.kind == "fault"]
        if detail := "\n".join(faults[:1]) or self._control(exercise, verdict):
            return self._fault(exercise, detail)
        at_home = not self.grader.settings.for_class
        saw_reference = bool(self.submission.program(exercise, borrowed).reference)
        disclosure = feedback.Disclosure(public=at_home or not saw_reference, hidden=at_home)
        return feedback.scored(exercise, verdict, self.submission.sources, disclosure, borrowed)

    def _control(self, exercise: Exercise, verdict: Verdict) -> str:
        """What went wrong, if the reference also fails a check that the student failed."""
        folder, assignment = self.submission.reference, self.submission.assignment
        doubtful = [
            outcome.check
            for outcome in verdict.outcomes
            if outcome.failure
            if self.grader.settings.for_class or outcome.failure.kind == "unusable"
        ]
        if folder is None or not doubtful:
            return ""
        trial = self.grader.trial(_reference(assignment, folder), exercise)
        control = self.grader.hear(trial, remember=True)
        for outcome in control.outcomes:
            if outcome.failure and (outcome.check in doubtful or outcome.failure.kind == "fault"):
                detail = feedback.describe(outcome.failure, {})
                return f"The reference fails {outcome.check} too.\n{detail}"
        return ""

    def _fault(self, exercise: Exercise, detail: str) -> ExerciseResult:
        return feedback.faulted(exercise, detail, show_detail=not self.grader.settings.for_class)


def _trains(exercise: Exercise) -> bool:
    """Whether an exercise has more than the default time."""
    return exercise.seconds > Exercise.model_fields["seconds"].default


@cache
def warm_grader() -> Grader:
    """One grader for the life of this process, so that only its first check waits for torch."""
    grader = Grader()
    atexit.register(grader.close)
    return grader


@cache
def _reference(assignment: Assignment, folder: Path) -> Submission:
    return Submission(assignment, read_modules(folder, assignment), folder)


@cache
def _libraries(assignment: Assignment) -> tuple[str, ...]:
    """What workers import ahead of time: the manifest's list, and what the templates import."""
    course, names = assignments(), ["explainlab_kit"]
    for each in [*(course[name] for name in builds_on(assignment)), assignment]:
        for statement in split(read_template(each), file_of(each.name)):
            if isinstance(statement.node, ast.Import):
                names += [alias.name for alias in statement.node.names]
            elif isinstance(statement.node, ast.ImportFrom):
                names.append(statement.node.module or "")
    return tuple(
        name for name in dict.fromkeys([*names, *assignment.preload]) if name not in course
    )
