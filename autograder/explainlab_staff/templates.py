"""Cuts the solutions out of the reference."""

import re
from typing import Annotated

import typer

from explainlab.course import Assignment, assignments, find_assignment
from explainlab.errors import ExplainlabError
from explainlab.files import write_atomically
from explainlab_staff import EDITION

SOLUTION = re.compile(r"^( *)# BEGIN SOLUTION\n(.*?)^ *# END SOLUTION\n", re.MULTILINE | re.DOTALL)


def read_reference(assignment: Assignment) -> str:
    return (EDITION.reference / assignment.template.name).read_text(encoding="utf-8")


def make_template(assignment: Assignment) -> str:
    source = read_reference(assignment)
    template, blocks = SOLUTION.subn(r"\1raise NotImplementedError\n", source)
    if not blocks == source.count("BEGIN SOLUTION") == source.count("END SOLUTION"):
        raise ExplainlabError(
            f"In reference/{assignment.template.name}, each `# BEGIN SOLUTION` needs its own "
            "`# END SOLUTION`, and each of them a line to itself."
        )
    return template


def templates(
    name: Annotated[str | None, typer.Argument(metavar="[ASSIGNMENT]")] = None,
) -> None:
    """Write student_templates/ from the reference. For the course's authors."""
    for assignment in [find_assignment(name)] if name else assignments().values():
        write_atomically(assignment.template, make_template(assignment))
        print(f"Wrote {assignment.template}")
