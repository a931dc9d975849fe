"""The course's assignments, as their manifests describe them."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from explainlab.course.edition import data_root
from explainlab.errors import ExplainlabError, unknown_name

PACKAGE = Path(__file__).resolve().parents[1]
ROOT = data_root(PACKAGE)
TEMPLATES = ROOT / "student_templates"
RECORDINGS = "recordings.json"
"""Beside an assignment's public checks: the results that they compare with."""


class _Entry(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Exercise(_Entry):
    name: str
    points: float = Field(ge=0)
    minutes: int = Field(gt=0)
    hints: tuple[str, ...] = Field(max_length=3)
    """Three, unless a course hands out fewer."""
    kind: Literal["code", "questions"] = "code"
    needs: tuple[str, ...] = ()
    seconds: float = Field(default=10, gt=0)
    megabytes: int = Field(default=1024, gt=0)
    trains: bool = False
    """Whether its checks run a training loop, which calls its prerequisites many times."""
    changes: tuple[str, ...] = ()
    """What its docstring lets it leave changed, such as "network" or "model.mode"."""
    skip: bool = False
    """Set by a course: the exercise is not asked for, checked or counted."""
    credit: tuple[tuple[str, float], ...] = ()
    """Set by a course: the share that a mistake earns, by its name."""


class RubricItem(_Entry):
    name: str
    points: float
    """Its weight. Those above 0 share the question's points, and the others are deductions."""
    text: str


class Question(_Entry):
    """A question that is answered in prose, and marked by a person."""

    name: str
    prompt: str
    points: float = Field(default=0, ge=0)
    rubric: tuple[RubricItem, ...] = ()
    answer: str = ""
    """A model answer. The student edition has neither this nor the rubric."""


class Assignment(_Entry):
    name: str
    stem: str
    """The name of its folder and of its notebook, which sets its place in the course."""
    title: str
    exercises: tuple[Exercise, ...]
    written: tuple[Question, ...] = ()
    preload: tuple[str, ...] = ()
    extra: str = ""
    """The extra that its lesson needs. Checks need none."""

    @model_validator(mode="after")
    def _needs_come_first(self) -> Self:
        above: list[str] = []
        for exercise in self.exercises:
            if exercise.name in above:
                raise ValueError(f"{exercise.name} is listed twice")
            if late := [need for need in exercise.needs if need not in above]:
                raise ValueError(f"{exercise.name} needs {late[0]}, which is not listed above it")
            above.append(exercise.name)
        return self

    @property
    def names(self) -> list[str]:
        return [exercise.name for exercise in self.exercises]

    @property
    def asked(self) -> list[Exercise]:
        """The exercises that the course does not skip."""
        return [exercise for exercise in self.exercises if not exercise.skip]

    @property
    def points(self) -> dict[str, float]:
        """Those of each exercise that is asked for, and of each written question that has any."""
        questions = {each.name: each.points for each in self.written if each.points}
        return {each.name: each.points for each in self.asked} | questions

    @property
    def total(self) -> float:
        return round(sum(self.points.values()), 2)

    @property
    def folder(self) -> Path:
        return ROOT / "assignments" / self.stem

    @property
    def lesson(self) -> Path:
        return self.folder / f"{self.stem}.ipynb"

    @property
    def template(self) -> Path:
        return TEMPLATES / f"{self.name}.py"

    @property
    def public_checks(self) -> Path:
        return PACKAGE / "checks" / self.name / "public.py"

    def exercise(self, name: str) -> Exercise:
        if name not in self.names:
            known = [f"{self.name}.{other}" for other in self.names]
            raise unknown_name("exercise", f"{self.name}.{name}", known)
        return self.exercises[self.names.index(name)]


@cache
def assignments() -> dict[str, Assignment]:
    """Every assignment by name, in the order of the course."""
    found = map(_read, sorted(ROOT.glob("assignments/[0-9]*_*/assignment.toml")))
    return {assignment.name: assignment for assignment in found}


def find_assignment(name: str) -> Assignment:
    if name not in assignments():
        raise unknown_name("assignment", name, assignments())
    return assignments()[name]


def find_target(target: str) -> tuple[Assignment, Exercise | None]:
    """Resolve ASSIGNMENT or ASSIGNMENT.EXERCISE."""
    name, _, exercise = target.removesuffix(".py").partition(".")
    if find_question(target):
        raise ExplainlabError(f"{target} is a written question. Answer it in {name}.md.")
    if name not in assignments() and not exercise:
        owners = [f"{a.name}.{name}" for a in assignments().values() if name in a.names]
        if owners:
            raise ExplainlabError(f"{name} is an exercise. Did you mean {' or '.join(owners)}?")
    assignment = find_assignment(name)
    return assignment, assignment.exercise(exercise) if exercise else None


def find_question(target: str) -> Question | None:
    """The written question that ASSIGNMENT.QUESTION names, if it names one."""
    every = {f"{a.name}.{q.name}": q for a in assignments().values() for q in a.written}
    return every.get(target)


def find_exercise(target: str) -> tuple[Assignment, Exercise]:
    assignment, exercise = find_target(target)
    if exercise is None:
        known = ", ".join(f"{assignment.name}.{name}" for name in assignment.names)
        raise ExplainlabError(f"Name one exercise: {known}.")
    return assignment, exercise


def _read(manifest: Path) -> Assignment:
    stem = manifest.parent.name
    try:
        fields = tomllib.loads(manifest.read_text(encoding="utf-8"))
        return Assignment(name=stem.partition("_")[2], stem=stem, **fields)
    except (tomllib.TOMLDecodeError, ValidationError) as error:
        raise ExplainlabError(f"{manifest} is not a valid manifest: {error}") from None
