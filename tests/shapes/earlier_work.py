"""Shapes of `iia`, which builds on the student's own interventions.py."""

from shapes.builder import MAIN, WEEK1, WEEK2, join, sub

EARLIER = "from interventions import causal_interchange, interchange, run_causal_model"


def subclass_of_earlier():
    """iia.py subclasses an extra class of interventions.py, and runs its interchanges with it."""
    return {
        MAIN: WEEK1.module(
            post='''
class Experiment:
    """My own addition: one network, many interchanges."""

    def __init__(self, network):
        self.network = network

    def site_of(self, key):
        return key

    def __call__(self, base, sources):
        return interchange(self.network, base, {self.site_of(k): v for k, v in sources.items()})
'''
        ),
        "iia.py": WEEK2.module(
            pre="""
from interventions import Experiment


class Aligned(Experiment):
    def __init__(self, network, alignment):
        super().__init__(network)
        self.site_of = alignment.__getitem__
""",
            interchange_accuracy=WEEK2.edited(
                "interchange_accuracy",
                "interchange(network, base, {alignment[name]: sources[name] for name in sources})",
                "Aligned(network, alignment)(base, sources)",
            ),
        ),
    }


def patches_earlier_module():
    """iia.py wraps `interventions.read_activation`, so that `interchange` takes cached sources."""
    return {
        MAIN: WEEK1.text,
        "iia.py": WEEK2.module(
            pre='''
import interventions


class Cached:
    """A source whose activation has been read already."""

    def __init__(self, activation):
        self.activation = activation


_plain_read = interventions.read_activation


def _read(network, inputs, site):
    return inputs.activation if isinstance(inputs, Cached) else _plain_read(network, inputs, site)


interventions.read_activation = _read  # week 1 is handed in, so I won't edit that file
''',
            interchange_accuracy=WEEK2.edited(
                "interchange_accuracy",
                "logits = interchange(network, base, "
                "{alignment[name]: sources[name] for name in sources})",
                "cached = {alignment[n]: Cached(_plain_read(network, sources[n], alignment[n])) "
                "for n in sources}\n"
                "        logits = interchange(network, base, cached)",
            ),
        ),
    }


def earlier_by_file_path():
    """interventions.py is loaded lazily by path, for a private helper that reads a text file."""
    return {
        MAIN: WEEK1.module(
            post="""
def _labels(model, inputs):
    from pathlib import Path

    key = Path(__file__).with_name("LABEL_KEY").read_text().strip()
    return run_causal_model(model, inputs)[key]
"""
        ),
        "LABEL_KEY": "output\n",
        "iia.py": sub(
            WEEK2.module(
                pre="""
import importlib.util
import sys
from pathlib import Path

_spec = importlib.util.spec_from_file_location("week1", Path(__file__).parent / "interventions.py")
_spec.loader = importlib.util.LazyLoader(_spec.loader)
week1 = sys.modules["week1"] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(week1)
"""
            ),
            EARLIER,
            "",
        )
        .replace('run_causal_model(model, inputs)["output"]', "week1._labels(model, inputs)")
        .replace('run_causal_model(model, base)["output"]', "week1._labels(model, base)")
        .replace("= causal_interchange(", "= week1.causal_interchange(")
        .replace("= interchange(", "= week1.interchange("),
    }


def earlier_contextvar_mode():
    """iia.py sets a ContextVar of interventions.py in a copied Context, and gets torch from it."""
    return {
        MAIN: WEEK1.module(
            pre="from contextvars import ContextVar\n\n"
            'ONLY = ContextVar("ONLY", default=None)  # return just this variable',
            run_causal_model=WEEK1.edited(
                "run_causal_model",
                "return values",
                "return values if ONLY.get() is None else values[ONLY.get()]",
            ),
        ),
        "iia.py": sub(
            sub(
                WEEK2.module(
                    pre="""
import contextvars

from interventions import ONLY, Tensor, nn, torch

LABELS = contextvars.copy_context()
LABELS.run(ONLY.set, "output")
"""
                ),
                "import torch\n",
                "",
            ),
            "from torch import Tensor, nn\n",
            "",
        )
        .replace(
            'run_causal_model(model, inputs)["output"]',
            "LABELS.run(run_causal_model, model, inputs)",
        )
        .replace(
            'run_causal_model(model, base)["output"]', "LABELS.run(run_causal_model, model, base)"
        ),
    }


def trains_then_answers():
    """The top level trains a network to settle a question, and a while loop grows a table."""
    return {
        MAIN: WEEK1.text,
        "iia.py": WEEK2.module(
            pre="""
FACT = [1]
while len(FACT) <= 3000:
    FACT += [FACT[-1] * len(FACT)]
SMALL = len(FACT)


def fact(n):
    return FACT[n] if n < SMALL else math.factorial(n)
""",
            count_alignments=WEEK2.edited(
                "count_alignments",
                "math.comb(units, width)",
                "fact(units) // (fact(width) * fact(units - width))",
            ),
            concepts=WEEK2.with_body("concepts", 'return {1: verdict, 2: "A", 3: "D"}'),
            post="""
from explainlab_kit import equality as eq

gen = torch.Generator().manual_seed(0)
b, s = eq.equality_inputs(2000, gen), eq.equality_inputs(2000, gen)
for seed in range(3):
    trained = eq.equality_network(gen)
    train_on_task(trained, eq.EQUALITY, eq.equality_inputs, eq.RECIPE, gen)
    here = interchange_accuracy(trained, eq.EQUALITY, eq.ALIGNMENT, b, {"V1": s})
    print(seed, task_accuracy(trained, eq.EQUALITY, b), here)

found = search_sites(eq.wired_network(), eq.EQUALITY, "V1", eq.HIDDEN_LAYERS, 2, b, s)
best = max(score.iia for score in found.values())
verdict = "C" if best > max(here.iia, 0.95) else "B"
""",
        ),
    }


def pth_vendor_alias():
    """iia.py swaps itself for a package that a .pth file finds, which imports an alias it set."""
    return {
        MAIN: WEEK1.text,
        "iia.py": join(
            WEEK2.doc,
            """
import os
import site
import sys

import interventions

site.addsitedir(os.path.join(os.path.dirname(os.path.abspath(__file__)), "env"))
sys.modules["causal_backend"] = interventions

import causal_scores.api

sys.modules[__name__] = causal_scores.api
""",
        ),
        "env/mine.pth": "../projects/scores/src\n",
        "projects/scores/src/causal_scores/__init__.py": "",
        "projects/scores/src/causal_scores/api.py": sub(
            WEEK2.module(count_alignments=""),
            EARLIER,
            EARLIER.replace("from interventions", "from causal_backend")
            + "\n\nfrom ._counting import count_alignments",
        ),
        "projects/scores/src/causal_scores/_counting.py": join(
            "import math\nfrom collections.abc import Sequence", WEEK2.only("count_alignments")
        ),
    }
