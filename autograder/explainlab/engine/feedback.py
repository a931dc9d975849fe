"""Turns a verdict into an exercise's score, and into the words that its student reads."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from textwrap import indent

from explainlab.course import Exercise
from explainlab.engine.submission import file_of
from explainlab.engine.trial import Failure, Outcome, Verdict
from explainlab.report import CheckResult, ExerciseResult, Status

_FAULT = "The grader itself failed here. That is our fault and not yours, so there is no score yet."


@dataclass(frozen=True)
class Disclosure:
    """What may be shown of values, errors and output, through which a worker could leak."""

    public: bool
    hidden: bool


def unrun(exercise: Exercise, status: Status, message: str, cause: str = "") -> ExerciseResult:
    return ExerciseResult(
        name=exercise.name,
        score=0,
        max_score=exercise.points,
        status=status,
        message=message,
        cause=cause,
    )


def faulted(exercise: Exercise, detail: str, show_detail: bool) -> ExerciseResult:
    return ExerciseResult(
        name=exercise.name,
        score=None,
        max_score=exercise.points,
        status="grader fault",
        message=f"{_FAULT}\n{detail.strip()}" if show_detail else _FAULT,
        needs_review=True,
        staff_detail=detail,
    )


def scored(
    exercise: Exercise,
    verdict: Verdict,
    sources: Mapping[str, str],
    disclosure: Disclosure,
    borrowed: Sequence[str] = (),
) -> ExerciseResult:
    def told(outcome: Outcome) -> str:
        if outcome.failure is None:
            return ""
        shown = disclosure.hidden if outcome.hidden else disclosure.public
        return describe(outcome.failure, sources if shown else None)

    failed = [outcome for outcome in verdict.outcomes if outcome.failure]
    problems = list(dict.fromkeys(failure.problem for failure in verdict.failures))
    lines = [told(failed[0])] if failed else []
    if exercise.kind == "questions":
        lines += problems[1:]
        if not failed and not any(outcome.hidden for outcome in verdict.outcomes):
            lines.append("Your answers have the right form. They are marked when you hand in.")
    elif len(failed) > 1:
        lines.append(f"{len(failed)} of its {len(verdict.outcomes)} checks failed.")
    if borrowed:
        lines.append(
            f"Checked with the reference's {', '.join(borrowed)} in place of yours, "
            "so that a mistake or slow code there costs nothing here."
        )
    total = sum(outcome.weight for outcome in verdict.outcomes) or 1
    # Rounded down, so that a failure never shows as full marks.
    score = math.floor(exercise.points * verdict.share * 100 + 1e-6) / 100
    first = verdict.failures[0] if failed else None
    return ExerciseResult(
        name=exercise.name,
        score=score if failed else exercise.points,
        max_score=exercise.points,
        status="timeout" if verdict.has("timeout") else "failed" if failed else "passed",
        message="\n".join(lines + _timeout_line(verdict, first)),
        cause=first.problem if first else "",
        borrowed=tuple(borrowed),
        checks=tuple(
            CheckResult(
                name=outcome.check,
                hidden=outcome.hidden,
                passed=outcome.failure is None,
                max_score=exercise.points * outcome.weight / total,
                message=told(outcome),
            )
            for outcome in verdict.outcomes
        ),
        needs_review=verdict.has("unusable"),
        staff_detail="\n\n".join(
            f"{outcome.check}\n{describe(outcome.failure, sources)}"
            for outcome in failed
            if outcome.failure and not (disclosure.public and disclosure.hidden)
        ),
    )


def describe(failure: Failure, sources: Mapping[str, str] | None) -> str:
    """A failure in words. Without `sources`, nothing that a worker said or was given appears."""
    files = {file_of(name): source.split("\n") for name, source in (sources or {}).items()}
    if sources is None:
        failure = replace(failure, expected="", got="", error="", output="")
    lines = [failure.problem]
    for label, value in (("expected", failure.expected), ("got", failure.got)):
        if value:
            lines.append(f"  {label:9} {indent(value, ' ' * 12).lstrip()}")
    for file, line in failure.frames:
        lines.append(f"  {file}, line {line}")
        if 0 < line <= len(files.get(file, ())):
            lines.append(f"    {files[file][line - 1].strip()[:200]}")
    lines += [indent(failure.error.strip(), "  "), failure.advice]
    if failure.output.strip():
        printed = failure.output.strip().split("\n")
        shown = printed if len(printed) <= 12 else [*printed[:11], "[cut short]"]
        lines += ["Your code printed:", indent("\n".join(shown), "  ")]
    return "\n".join(line for line in lines if line)


def _timeout_line(verdict: Verdict, first: Failure | None) -> list[str]:
    """A timeout that came after another failure still explains the status."""
    later = [f for f in verdict.failures if f.kind == "timeout" and first and first.kind != f.kind]
    return [describe(failure, None) for failure in later[:1]]
