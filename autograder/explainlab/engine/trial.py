"""What the grader asks of a judge, and what it hears back."""

import marshal
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType
from typing import TYPE_CHECKING, Any, Literal

from explainlab.engine.confinement import Confinement

if TYPE_CHECKING:
    from explainlab.engine.leftovers import Promises

Place = tuple[str, int]
"""One of the student's files, and a line in it."""


@dataclass(frozen=True)
class Step:
    """One top-level statement, compiled."""

    line: int
    code: CodeType
    imports: bool
    defines: str
    """The name of its function or class, if it is a definition."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _step, (self.line, marshal.dumps(self.code), self.imports, self.defines)


def _step(line: int, code: bytes, imports: bool, defines: str) -> Step:
    return Step(line, marshal.loads(code), imports, defines)


@dataclass(frozen=True)
class Module:
    name: str
    file: str
    steps: tuple[Step, ...] = field(compare=False)
    lender: str = ""
    """The reference's module that `borrowed` come from."""
    borrowed: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Program:
    """All that a worker is given for one exercise, but for the probes."""

    main: str
    own: tuple[Module, ...]
    reference: tuple[Module, ...]
    imports: tuple[str, ...]
    """The modules to import, in order."""
    files: Mapping[str, bytes] = field(compare=False)
    submission: str
    """A digest of the files."""


@dataclass(frozen=True)
class Trial:
    """One exercise's checks, on one program."""

    exercise: str
    """Empty for a trial that only imports the program."""
    program: Program
    promises: "Promises"
    public: Path
    hidden: Path | None
    oracle: str
    """The module that compares the public file's examples with the reference, if there is one."""
    extra: tuple[Path, ...]
    """A course's own files of checks."""
    seed: int
    public_seed: int
    seconds: float
    megabytes: int
    preload: tuple[str, ...]
    statement_seconds: float
    confinement: Confinement
    skip: frozenset[Place] = field(default=frozenset(), compare=False)
    """Top-level statements that have already stalled or ended a worker."""
    may_share: bool = False
    """Whether a pass counts in a worker that has served the submission's other exercises."""
    stop_early: bool = False
    explains: bool = True
    """False if it only matters whether the checks pass."""
    looks_for: tuple[str, ...] = ()
    """The names that a trial which only imports asks the module for."""


@dataclass(frozen=True)
class Survey:
    """Asks which exercises a course's file has checks for. The answer is a set, or an error."""

    file: Path
    preload: tuple[str, ...]


@dataclass(frozen=True)
class Call:
    """One call of an exercise, as the worker put it into words."""

    number: int
    """Its place among the calls of its probe."""
    text: str
    arguments: tuple[tuple[str, str], ...]
    results: tuple[str, ...] = ()
    """What it returned, and then each part of that. Empty if it did not return."""
    output: str = ""


@dataclass(frozen=True)
class Probe:
    pickled: bytes
    modules: tuple[str, ...]
    """The earlier assignments that it takes after the student's module."""
    seed: int


@dataclass(frozen=True)
class Evidence:
    """What it takes to make a failing call again. All of it is pickled by the judge."""

    probes: tuple[Probe, ...]
    """Those of the check, as far as the one that makes the call."""
    values: bytes
    """The pair of what the check expected and what it got, or None if it compared nothing."""


Kind = Literal["passed", "wrong", "raised", "timeout", "crashed", "unusable", "fault"]


Severity = Literal["slip", "misconception"]


@dataclass(frozen=True)
class Mistake:
    """One from an exercise's catalogue, or a kind that any exercise may have."""

    name: str
    severity: Severity


@dataclass(frozen=True)
class Failure:
    kind: Kind
    problem: str = ""
    advice: str = ""
    expected: str = ""
    frames: tuple[Place, ...] = ()
    """In the student's own code, the innermost last."""
    library: str = ""
    """One that the code imports, and that is not installed."""
    tag: Literal["", "leftover", "idle", "value", "effect"] = ""
    """For what the guard has found, an answer that computes nothing, a wrong result on an example,
    and such a result from a training loop that was seen to go wrong."""
    mistakes: tuple[Mistake, ...] = ()
    """What it was recognised as. Several known mistakes may look alike."""
    evidence: Evidence | None = field(default=None, compare=False, repr=False)
    # Student code can choose what the rest say.
    got: str = ""
    error: str = ""
    calls: tuple[Call, ...] = ()
    """The call that it is about, or several if the check does not say which."""


@dataclass(frozen=True)
class Mishap:
    """A top-level statement that was stepped over."""

    place: Place
    reason: Literal["raised", "timeout", "memory", "disk", "ended", "unreached"]
    library: str = ""
    error: str = ""
    """Student code can choose what this says."""


Role = Literal["test", "examples", "trivial", "contract"]
"""A pass earns nothing if it only keeps a contract, or if a plainer example has failed."""


@dataclass(frozen=True)
class Outcome:
    check: str
    hidden: bool
    weight: float
    failure: Failure | None
    role: Role = "test"


@dataclass(frozen=True)
class Verdict:
    outcomes: tuple[Outcome, ...]
    mishaps: tuple[Mishap, ...] = ()
    names: Mapping[str, Place | None] = field(default_factory=dict)
    """After a trial that only imports: the module's names, and where functions were defined."""
    reads: Mapping[str, str] = field(default_factory=dict)
    """A digest of each file that the course's own checks have read, by its path."""

    @property
    def failures(self) -> list[Failure]:
        return [outcome.failure for outcome in self.outcomes if outcome.failure]

    @property
    def stalls(self) -> frozenset[Place]:
        return frozenset(mishap.place for mishap in self.mishaps if mishap.reason != "raised")

    def has(self, kind: Kind) -> bool:
        return any(failure.kind == kind for failure in self.failures)


def fault(detail: str) -> Verdict:
    return Verdict((Outcome("grader", False, 1, Failure("fault", error=detail)),))
