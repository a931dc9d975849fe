"""Shapes whose exercises come from other files, by anything but a plain import."""

import json
import zipfile

from shapes.builder import CAUSAL, HOOKS, MAIN, MEASURE, WEEK1, binary, join, sub


def pkgutil_plugins():
    """A loop finds a package's modules with pkgutil, and copies their `__all__` into globals()."""
    return {
        MAIN: join(
            WEEK1.doc,
            """
import importlib
import pkgutil

import exercises

for _info in pkgutil.iter_modules(exercises.__path__):
    _module = importlib.import_module(f"exercises.{_info.name}")
    globals().update({name: getattr(_module, name) for name in _module.__all__})
""",
        ),
        "exercises/__init__.py": "",
        "exercises/causal.py": join(
            WEEK1.imports, f"__all__ = {list(CAUSAL)}", WEEK1.only(*CAUSAL)
        ),
        "exercises/hooks.py": join(WEEK1.imports, f"__all__ = {list(HOOKS)}", WEEK1.only(*HOOKS)),
        "exercises/measure.py": join(
            WEEK1.imports + "\n\nfrom .hooks import read_activation, run_with_patches",
            f"__all__ = {list(MEASURE)}",
            WEEK1.only(*MEASURE),
        ),
        "exercises/quiz.py": join('__all__ = ["concepts"]', WEEK1.only("concepts")),
    }


def _cell(source, *tags):
    return {
        "cell_type": "code",
        "execution_count": None,
        "outputs": [],
        "metadata": {"tags": list(tags)},
        "source": source.splitlines(True),
    }


def notebook_cells():
    """The stubs stay, and the notebook's cells that are tagged `export` are run over them."""
    return {
        MAIN: WEEK1.module(
            post="""
# I work in the notebook, and I kept forgetting to copy things over.
import json

with open("my_work.ipynb", encoding="utf-8") as f:
    for cell in json.load(f)["cells"]:
        if "export" in cell["metadata"].get("tags", []):
            exec("".join(cell["source"]))
""",
            **{n: WEEK1.with_body(n, "raise NotImplementedError") for n in WEEK1.names},
        ),
        "my_work.ipynb": json.dumps(
            {
                "nbformat": 4,
                "nbformat_minor": 4,
                "metadata": {},
                "cells": [
                    _cell("%matplotlib inline"),
                    _cell(WEEK1.imports),
                    *(_cell(f, "export") for f in WEEK1.functions.values()),
                    _cell("concepts()"),
                ],
            },
            indent=1,
        ),
    }


def lazy_getattr():
    """A module-level `__getattr__` imports three exercises from helpers on first use."""
    return {
        MAIN: WEEK1.module(
            probe_r2="",
            largest_effect="",
            concepts="",
            post="""
_LAZY = {"probe_r2": "lazy_measures", "largest_effect": "lazy_measures", "concepts": "lazy_quiz"}


def __getattr__(name):
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import importlib

    value = globals()[name] = getattr(importlib.import_module(_LAZY[name]), name)
    return value


def __dir__():
    return sorted({*globals(), *_LAZY})
""",
        ).replace("from sklearn.linear_model import LinearRegression\n", ""),
        "lazy_measures.py": join(
            WEEK1.imports + "\nfrom interventions import read_activation, run_with_patches",
            WEEK1.only(*MEASURE),
        ),
        "lazy_quiz.py": WEEK1.only("concepts"),
    }


def zip_toolbox():
    """Exercises come from a package in a zip, which is on sys.path only within a try/finally."""

    def toolbox(buffer):
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(zipfile.ZipInfo("hookbox/__init__.py"), "")
            archive.writestr(
                zipfile.ZipInfo("hookbox/core.py"), join(WEEK1.imports, WEEK1.only(*HOOKS))
            )

    return {
        MAIN: WEEK1.module(
            pre="""
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("hookbox-0.2.zip")))
try:
    from hookbox.core import interchange, read_activation, run_with_patches
finally:
    sys.path.pop(0)
""",
            **dict.fromkeys(HOOKS, ""),
        ),
        "hookbox-0.2.zip": binary(toolbox),
    }


def runpy_spaced_files():
    """The parts are scripts with spaces and brackets in their names, run by `runpy.run_path`."""
    return {
        MAIN: """# python would not let me import files with spaces in the name
import runpy
from operator import itemgetter

part1 = runpy.run_path("week 1/part 1 - causal.py")
part2 = runpy.run_path("week 1/part 2 - hooks (final).py")
part3 = runpy.run_path("week 1/part 3.py", init_globals=part2)

run_causal_model, causal_interchange = part1["run_causal_model"], part1["causal_interchange"]
read_activation, run_with_patches, interchange = itemgetter(
    "read_activation", "run_with_patches", "interchange"
)(part2)
probe_r2, largest_effect, concepts = itemgetter("probe_r2", "largest_effect", "concepts")(part3)
""",
        "week 1/part 1 - causal.py": join(WEEK1.imports, WEEK1.only(*CAUSAL)),
        "week 1/part 2 - hooks (final).py": join(WEEK1.imports, WEEK1.only(*HOOKS)),
        "week 1/part 2 - hooks.py": "def read_activation(network, inputs, site)\n    # TODO\n",
        "week 1/part 3.py": WEEK1.only(*MEASURE, "concepts"),
    }


def circular_writeback():
    """A helper imports the half-loaded module back, and assigns two exercises onto it."""
    return {
        MAIN: WEEK1.module(
            **{
                n: WEEK1.with_body(n, "raise NotImplementedError  # see second_half.py")
                for n in MEASURE
            },
            post="import second_half  # has to be last!!",
        ),
        "second_half.py": join(
            WEEK1.imports + "\n\nimport interventions\n"
            "from interventions import read_activation, run_with_patches",
            WEEK1.only(*MEASURE),
            "interventions.probe_r2 = probe_r2\ninterventions.largest_effect = largest_effect",
        ),
    }


def markdown_import_hook():
    """A hook on `sys.meta_path` makes the code fences of a Markdown write-up importable."""
    return {
        MAIN: join(
            WEEK1.doc,
            "import sys\n\nfrom literate import MarkdownFinder\n\n"
            "sys.meta_path.append(MarkdownFinder())\n\n"
            "from writeup import (\n" + "".join(f"    {n},\n" for n in WEEK1.names) + ")",
        ),
        "literate.py": '''"""Import NAME.md as a module."""

import importlib.util
import re
from pathlib import Path


class MarkdownFinder:
    def find_spec(self, name, path=None, target=None):
        file = Path(__file__).with_name(name + ".md")
        if path is None and file.is_file():
            return importlib.util.spec_from_loader(name, self, origin=str(file))

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        text = Path(module.__spec__.origin).read_text(encoding="utf-8")
        for block in re.findall(r"```python\\n(.*?)```", text, re.S):
            exec(compile(block, module.__spec__.origin, "exec"), vars(module))
''',
        "writeup.md": f"# My write-up\n\n```python\n{WEEK1.imports}\n```\n"
        + "".join(f"\n## {n}\n\n```python\n{f}\n```\n" for n, f in WEEK1.functions.items()),
    }


def generated_on_import():
    """A template is rendered to a .py file in the working directory, which is then imported."""
    return {
        MAIN: WEEK1.module(
            pre="""
import importlib
from pathlib import Path
from string import Template

_code = Template(Path("causal.py.in").read_text()).substitute(first='"input"', last='"output"')
Path("_causal_generated.py").write_text(_code)
importlib.invalidate_caches()

from _causal_generated import causal_interchange, run_causal_model
""",
            **dict.fromkeys(CAUSAL, ""),
        ),
        "causal.py.in": join(
            WEEK1.imports,
            sub(
                sub(WEEK1.only(*CAUSAL), 'values = {"input"', "values = {$first"),
                '["output"]',
                "[$last]",
            ),
        ),
    }


def toml_entry_points():
    """A TOML resource in a namespace package maps each exercise to a `module:attr` string."""
    return {
        MAIN: join(
            WEEK1.doc,
            """
import sys
import tomllib
from importlib.resources import files
from pkgutil import resolve_name

_wiring = tomllib.loads(files("mylab").joinpath("wiring.toml").read_text())
[setattr(sys.modules[__name__], name, resolve_name(target)) for name, target in _wiring["bind"].items()]
""",  # noqa: E501
        ),
        "mylab/wiring.toml": "[bind]\n"
        + "".join(f'{n} = "mylab.backends.eager:{n}"\n' for n in WEEK1.names[:-1])
        + 'concepts = "mylab.quiz:Quiz.answers"\n',
        "mylab/backends/eager.py": join(WEEK1.imports, WEEK1.only(*WEEK1.names[:-1])),
        "mylab/quiz.py": "class Quiz:\n    @classmethod\n"
        "    def answers(cls):\n"
        '        return {1: "B", 2: "D", 3: "C"}\n',
    }
