"""The autograder that a course would write with Otter alone, as a rival.

It runs the same public and hidden checks, on the student's definitions in Otter's own kernel:
with no worker, no confinement, no limits and no second try on the reference's prerequisites.
"""

from importlib import import_module
from pathlib import Path

from explainlab.course import Assignment
from measuring import OTTER, measure

_HEAD = """import inspect
from importlib import import_module
from types import SimpleNamespace

import cloudpickle
import torch
from otter.test_files import test_case

OK_FORMAT = False
name = "{name}"


def run_check(env, module, check):
    def run(probe, on_error=""):
        # Checks count on a probe changing only its own copy of what it mentions.
        return cloudpickle.loads(cloudpickle.dumps(probe))(SimpleNamespace(**env))

    test = getattr(import_module(module), check)
    fixtures = dict(run=run, rng=torch.Generator().manual_seed(0))
    test(*(fixtures[parameter] for parameter in inspect.signature(test).parameters))
"""
_CASE = """

@test_case(points={points}, hidden={hidden})
def test_{number}(env):
    run_check(env, "{module}", "{check}")
"""


def plain_autograder(folder: Path, assignment: Assignment) -> Path:
    """Build its zip in `folder`, with one test case for each of our checks."""
    found = [
        (module, name, spec)
        for package in ("explainlab", "explainlab_staff")
        for module in [f"{package}.checks.test_{assignment.name}"]
        for name, test in vars(import_module(module)).items()
        if name.startswith("test") and (spec := getattr(test, "explainlab_check", None))
    ]
    (folder / "tests").mkdir(parents=True)
    for exercise in assignment.exercises:
        own = [each for each in found if each[2].exercise == exercise.name]
        total = sum(spec.weight for _, _, spec in own)
        cases = [
            _CASE.format(
                points=exercise.points * spec.weight / total,
                hidden=module.startswith("explainlab_staff"),
                number=number,
                module=module,
                check=name,
            )
            for number, (module, name, spec) in enumerate(own)
        ]
        text = _HEAD.format(name=exercise.name) + "".join(cases)
        (folder / "tests" / f"{exercise.name}.py").write_text(text)
    measure([*OTTER, "generate"], folder)
    return folder / "autograder.zip"
