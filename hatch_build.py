"""Puts the course's data into the wheel. An editable install reads it from the checkout."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CourseData(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return
        root = Path(self.root)
        for pattern, package in [
            ("assignments/[0-9]*/assignment.toml", "explainlab"),
            ("assignments/[0-9]*/*.ipynb", "explainlab"),
            ("student_templates/*.py", "explainlab"),
            ("reference/*.py", "explainlab_staff"),
            ("docs/students.md", "explainlab_staff"),
            ("Dockerfile", "explainlab_staff"),
        ]:
            for file in root.glob(pattern):
                target = f"{package}/_data/{file.relative_to(root).as_posix()}"
                build_data["force_include"][str(file)] = target
