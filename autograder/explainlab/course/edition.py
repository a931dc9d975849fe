"""Finds the staff's half of the product, which the student edition lacks."""

from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path

from explainlab.errors import ExplainlabError


@dataclass(frozen=True)
class FullEdition:
    package: Path
    reference: Path
    hidden_checks: Path
    commands: str
    """The module whose `register(app)` adds the staff's commands."""
    course_file: str
    """The module whose `read_course(path, assignment)` reads a course's own settings."""
    library: str
    """The module whose `extend(assignment, module)` adds to the reference for `load`."""
    venues: str
    """The module whose `report_on(work, course, settings, private)` may use a container."""
    oracle: str
    """The module whose `suite(assignment, generators, seed)` compares with the reference."""

    def hidden_file(self, assignment: str) -> Path:
        return self.hidden_checks / assignment / "hidden.py"


def data_root(package: Path) -> Path:
    """The folder that holds a package's share of the course: in the wheel, or the checkout."""
    packaged = package / "_data"
    return packaged if packaged.is_dir() else package.parents[1]


@cache
def full_edition() -> FullEdition | None:
    for entry in entry_points(group="explainlab.staff"):
        return entry.load()
    return None


def require_full_edition(purpose: str) -> FullEdition:
    edition = full_edition()
    if edition is None:
        raise ExplainlabError(
            f"{purpose} needs the full edition of explainlab. This is the student edition, "
            "which holds no solutions."
        )
    return edition
