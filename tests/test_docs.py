"""The manual's links lead somewhere, and its example exercise works without touching the engine."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from drafts import explainlab

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.slow
def test_the_guides_exercise_can_be_added_as_it_says(tmp_path):
    for folder in ("assignments", "autograder", "reference", "student_templates"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    guide = (ROOT / "docs/exercises.md").read_text(encoding="utf-8")
    solution, examples, checks, _ = re.findall(r"```python\n(.*?)```", guide, re.DOTALL)
    manifest, catalogue, survivors, questions = re.findall(r"```toml\n(.*?)```", guide, re.DOTALL)
    for path, text in {
        "reference/flips.py": f"from torch import Tensor\n\n\n{solution}",
        "assignments/99_flips/assignment.toml": f"{manifest}\n{questions}",
        "autograder/explainlab/checks/flips/public.py": f"{examples}\n\n{checks}",
        "autograder/explainlab_staff/checks/flips/catalogue.toml": f"{catalogue}\n{survivors}",
    }.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(text, encoding="utf-8")
    paths = os.pathsep.join(str(tmp_path / folder) for folder in ("autograder", "assignments"))
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": paths}}

    assert explainlab("templates", "flips", **options).returncode == 0
    assert "raise NotImplementedError" in (tmp_path / "student_templates/flips.py").read_text()
    assert explainlab("record", "flips", "--check", **options).returncode == 1
    assert explainlab("record", "flips", **options).returncode == 0
    done = explainlab("audit", "flips.flip_rate", "--json", **options)
    ones = dict.fromkeys(
        ["mistakes", "caught", "diagnosed", "credited", "variants", "accepted", "runs"], 1
    )
    for_free = {"lazy_answers": 10, "earn_nothing": 10, "side_effects": 1, "cost_alone": 1}
    assert json.loads(done.stdout) == ones | for_free | {"false_failures": 0}, done.stderr
