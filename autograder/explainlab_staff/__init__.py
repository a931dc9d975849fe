"""The staff's half: hidden checks, known mistakes, class grading, release, Otter and audit."""

from pathlib import Path

from explainlab.course.edition import FullEdition, data_root

_PACKAGE = Path(__file__).resolve().parent

EDITION = FullEdition(
    package=_PACKAGE,
    reference=data_root(_PACKAGE) / "reference",
    hidden_checks=_PACKAGE / "checks",
    commands="explainlab_staff.cli",
    course_file="explainlab_staff.course_file",
    library="explainlab_staff.library",
    venues="explainlab_staff.grading.venues",
    oracle="explainlab_staff.checks.oracle",
)
