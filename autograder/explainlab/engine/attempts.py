"""The programs that an exercise is tried on, and which attempt counts.

1. The shortcut, with the reference's earlier assignments.
2. What `import` would run in the student's folder, with their own earlier assignments.
3. The same, with the reference's, so that a mistake in an earlier assignment costs nothing.

Each is tried only if those before it have failed, and it could give another result.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from explainlab.course import Exercise
from explainlab.engine.submission import Submission
from explainlab.engine.trial import Failure, Program, Slip, Trial, Verdict


@dataclass(frozen=True)
class Attempt:
    trial: Trial
    verdict: Verdict
    borrowed: tuple[str, ...]
    """Prerequisites that came from the reference."""

    @property
    def is_last(self) -> bool:
        return not self.verdict.failures or self.verdict.has("fault")


def best_attempt(
    submission: Submission,
    exercise: Exercise,
    borrowed: Sequence[str],
    hear: Callable[[Program], tuple[Trial, Verdict]],
) -> Attempt:
    def attempt(program: Program) -> Attempt:
        trial, verdict = hear(program)
        return Attempt(trial, _with_causes(submission, exercise, verdict), tuple(borrowed))

    best = attempt(submission.shortcut(exercise, borrowed))
    if best.is_last:
        return best
    own = None
    if submission.reference and submission.earlier_files:
        own = attempt(submission.whole(borrowed))
        if own.is_last:
            return own
    if best.verdict.slips or submission.shortcut_can_differ(exercise):
        whole = attempt(submission.whole(borrowed, lends_earlier=True))
        if whole.is_last or _rank(whole) >= _rank(best):
            best = whole
    if own is None or best.is_last or _rank(own) < _rank(best):
        return best
    return own if _rank(own) > _rank(best) or _is_as_true(own, best, submission) else best


def _rank(attempt: Attempt) -> tuple[float, bool]:
    """Of equal scores, a wrong value says more about the exercise than a crash on the way to it."""
    return attempt.verdict.share, attempt.verdict.failures[0].kind == "wrong"


def _is_as_true(own: Attempt, lent: Attempt, submission: Submission) -> bool:
    """Whether the failure with the student's own earlier modules is this exercise's doing."""
    mine, other = own.verdict.failures[0], lent.verdict.failures[0]
    if mine.kind == "wrong":
        return mine.problem == other.problem
    return not any(file in submission.earlier_files for file, _ in mine.frames)


def _with_causes(submission: Submission, exercise: Exercise, verdict: Verdict) -> Verdict:
    """Traces an error back to a missing library, or to a statement that was stepped over."""
    if not verdict.has("raised"):
        return verdict
    reached = submission.reach(exercise)

    def matters(slip: Slip) -> bool:
        statement = submission.statement_at(slip.place)
        if statement is None:
            return False
        return statement.imports_everything or not reached.isdisjoint(statement.binds)

    slips = [slip for slip in verdict.slips if matters(slip)]
    outcomes = (
        replace(each, failure=_traced(each.failure, slips)) if each.failure else each
        for each in verdict.outcomes
    )
    return replace(verdict, outcomes=tuple(outcomes))


def _traced(failure: Failure, slips: Sequence[Slip]) -> Failure:
    # A statement that was stepped over shows as a name that is missing.
    if not failure.error.startswith(("NameError", "AttributeError: module")):
        slips = ()
    if library := failure.library or next((slip.library for slip in slips if slip.library), ""):
        return replace(
            failure,
            problem=f"Your code needs {library}, which is not installed, nor among your files.",
            advice="Hand in your own modules too. Ask your TA before you use another library.",
            library=library,
        )
    if slips:
        file, line = slips[0].place
        advice = f"The statement at {file}, line {line}, did not finish. See the note on it."
        return replace(failure, advice=advice)
    return failure
