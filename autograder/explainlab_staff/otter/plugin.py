"""The Otter plugin. It keeps the submission out of Otter's kernel, and hands in our results."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

import nbformat
from otter.plugins import AbstractOtterPlugin

from explainlab_staff.otter.bundle import RESULTS, grade_with_bundle

__all__ = ["Explainlab"]


class Explainlab(AbstractOtterPlugin):
    def before_grading(self, config: Any) -> None:
        autograder = Path(config.autograder_dir).resolve()
        if not (autograder / RESULTS).exists():
            _remove_what_otter_added(autograder)
            grade_with_bundle(autograder, autograder / RESULTS)
        self._results = json.loads((autograder / RESULTS).read_bytes())
        if self._results["format"] != 1:
            raise SystemExit("This zip was built by a newer explainlab. Upgrade to run it.")
        # Otter is about to unpickle the working folder's .OTTER_LOG, read the file that it chose,
        # and start a kernel that imports from there. So it gets a folder with nothing of theirs.
        stage = autograder / "stage"
        shutil.copytree(autograder / "source" / "tests", stage / "tests")
        self._stand_in = stage / Path(self.submission_path).name
        nbformat.write(nbformat.v4.new_notebook(), self._stand_in)
        os.chdir(stage)

    def before_execution(self, submission: Any) -> Any:
        self._stand_in.unlink()
        cell = nbformat.v4.new_code_cell(f"report = {self._results['exercises']!r}")
        return nbformat.v4.new_notebook(cells=[cell])

    def after_grading(self, results: Any) -> None:
        exercises = self._results["exercises"]
        if results.has_catastrophic_failure() or set(results.test_files) != set(exercises):
            raise SystemExit("Otter's kernel failed, so there is no score. That is not a zero.")
        for name, exercise in exercises.items():
            # Otter's test cases pass or fail as a whole, and ours give partial credit.
            results.update_score(name, exercise["score"])
            for case in results.get_result(name).test_case_results:
                if not case.passed:
                    case.message = exercise["hidden" if case.test_case.hidden else "public"]
        if self._results["notes"]:
            results.set_output(self._results["notes"])


def _remove_what_otter_added(autograder: Path) -> None:
    """The bundle holds the reference, and must never pass for the student's work."""
    submission = autograder / "submission"
    shutil.rmtree(submission / "tests")
    for file in (autograder / "source" / "files").iterdir():
        (submission / file.name).unlink(missing_ok=True)
    if not (submission / "__init__.py").stat().st_size:
        (submission / "__init__.py").unlink()
