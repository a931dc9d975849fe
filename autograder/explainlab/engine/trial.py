"""What the grader asks of a judge, and what it hears back."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Step:
    """One top-level statement, compiled."""

    file: str
    line: int
    code: bytes
    imports: bool
    protects: frozenset[str]
    """The functions, classes and imports that it binds, which later statements cannot spoil."""


@dataclass(frozen=True)
class Module:
    name: str
    steps: tuple[Step, ...]
    borrowed: frozenset[str] = frozenset()
    """Names that come from the reference's module of the same name."""
    source: str = field(default="", compare=False)


@dataclass(frozen=True)
class Program:
    """All the code that a worker is given for one exercise."""

    main: str
    own: tuple[Module, ...]
    reference: tuple[Module, ...] = ()
    submission: str = field(default="", compare=False)
    """Tells submissions apart, so that they never share a worker."""


@dataclass(frozen=True)
class Trial:
    """One exercise's checks, on one program."""

    exercise: str
    program: Program
    public: tuple[Path, ...]
    hidden: tuple[Path, ...]
    seed: int
    public_seed: int
    seconds: float
    megabytes: int
    preload: tuple[str, ...]
    private: tuple[Path, ...] = ()
    """Folders that a worker must not read, even if they lie among the libraries."""
    skip: frozenset[tuple[str, int]] = field(default=frozenset(), compare=False)
    """Top-level statements, by file and line, that have already stalled or killed a worker."""
    may_share: bool = False
    """Whether a pass counts in a worker that has served the submission's other exercises."""
    stop_early: bool = False


Kind = Literal["passed", "wrong", "raised", "timeout", "crashed", "unusable", "fault"]


@dataclass(frozen=True)
class Failure:
    kind: Kind
    problem: str = ""
    advice: str = ""
    expected: str = ""
    frames: tuple[tuple[str, int], ...] = ()
    """Files and lines of the student's own code, the innermost last."""
    killed: bool = False
    """The worker was killed, perhaps by a system that was short of memory."""
    # Student code can choose what the rest say.
    got: str = ""
    error: str = ""
    output: str = ""


@dataclass(frozen=True)
class Outcome:
    check: str
    hidden: bool
    weight: float
    failure: Failure | None


@dataclass(frozen=True)
class Verdict:
    outcomes: tuple[Outcome, ...]
    notes: tuple[str, ...] = ()
    skip: frozenset[tuple[str, int]] = frozenset()

    @property
    def failures(self) -> list[Failure]:
        return [outcome.failure for outcome in self.outcomes if outcome.failure]

    @property
    def share(self) -> float:
        total = sum(outcome.weight for outcome in self.outcomes)
        earned = sum(outcome.weight for outcome in self.outcomes if not outcome.failure)
        return earned / total if total else float(not self.failures)

    def has(self, kind: Kind) -> bool:
        return any(failure.kind == kind for failure in self.failures)


def fault(detail: str) -> Verdict:
    return Verdict((Outcome("grader", False, 1, Failure("fault", error=detail)),))
