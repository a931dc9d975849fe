"""Shapes whose exercises depend on what a top-level statement did, and not on a name it bound."""

import re

from shapes.builder import MAIN, WEEK1


def kit_monkeypatch():
    """A helper, imported only for its side effect, adds methods to the kit's `Site`."""
    return {
        MAIN: WEEK1.module(
            pre="import site_sugar  # noqa: F401",
            read_activation=WEEK1.edited(
                "read_activation",
                "activation[site.index(activation)].clone()",
                "site.take(activation)",
            ),
            run_with_patches=WEEK1.edited(
                "run_with_patches",
                "activation_of(output).clone()\n"
                "        activation[site.index(activation)] = patches[site]",
                "site.put(activation_of(output), patches[site])",
            ),
        ),
        "site_sugar.py": '''"""Two methods that Site should have had."""

from explainlab_kit.sites import Site


def take(self, activation):
    return activation[self.index(activation)].clone()


def put(self, activation, patch):
    activation = activation.clone()
    activation[self.index(activation)] = patch
    return activation


for method in (take, put):
    setattr(Site, method.__name__, method)
''',
    }


def builtins_prelude():
    """A call puts helpers into `builtins`, so the exercises use names that the file never binds."""
    return {
        MAIN: WEEK1.module(
            pre="import prelude\n\nprelude.install()",
            probe_r2=re.sub(
                r"(read_activation\(.*?\)|\w+_targets)\.numpy\(force=True\)",
                r"to_np(\1)",
                WEEK1.functions["probe_r2"],
            ),
            largest_effect=WEEK1.edited(
                "largest_effect", "torch.stack(changes).abs().max().item()", "max_abs(changes)"
            ),
        ),
        "prelude.py": '''"""Things that I want everywhere, like icecream's install()."""

import builtins

import torch


def install():
    builtins.to_np = lambda tensor: tensor.numpy(force=True)
    builtins.max_abs = lambda tensors: torch.stack(tensors).abs().max().item()
''',
    }


def answers_by_experiment():
    """The answers come from a printing experiment of a few seconds on the student's exercises."""
    return {
        MAIN: WEEK1.module(
            concepts=WEEK1.with_body("concepts", "return dict(answers)"),
            post="""
# ---- let the computer do the quiz ----
from explainlab_kit.addition import L1, L2, L3, addition_inputs, addition_network

answers = {}
net = addition_network()
g = torch.Generator().manual_seed(0)
scores, effects = [], []
for trial in range(150):
    x, x2 = addition_inputs(500, g), addition_inputs(500, g)
    scores.append(probe_r2(net, L2, x, x[:, 0] + x[:, 1], x2, x2[:, 0] + x2[:, 1]))
    effects.append(largest_effect(net, x, L2, torch.randn(100, 1, generator=g)))
print("worst R2", min(scores), "largest effect", max(effects))
if min(scores) > 0.99 and max(effects) == 0:
    answers[1] = "B"
else:
    answers[1] = "A"

row = lambda *digits: torch.tensor([digits]).float()
out = interchange(net, row(2, 1, 4), {L1: row(0, 0, 7), L2: row(9, 9, 9), L3: row(3, 3, 0)})
answers[2] = "ABCD"[[7, 31, 25, 13].index(round(out.item()))]

moved = interchange(net, x, {L1: x2}) != net(x)
answers[3] = "C" if moved.any() and not moved.all() else "A"
""",
        ),
    }


def background_thread_import():
    """A thread imports scikit-learn and sets a global, while `probe_r2` waits on an Event."""
    return {
        MAIN: WEEK1.module(
            pre='''
import threading

_ready = threading.Event()
LinearRegression = None


def _warm_up():
    """sklearn takes seconds to import, so do it while the rest gets on."""
    global LinearRegression
    try:
        from sklearn.linear_model import LinearRegression
    finally:
        _ready.set()


threading.Thread(target=_warm_up).start()
''',
            probe_r2=WEEK1.edited("probe_r2", "    probe = ", "    _ready.wait()\n    probe = "),
        ).replace("from sklearn.linear_model import LinearRegression\nfrom torch", "from torch"),
    }


def primed_coroutine():
    """`largest_effect` sends to a module-level generator, which a bare `next` has primed."""
    return {
        MAIN: WEEK1.module(
            pre='''
def running_peak():
    """Send a tensor to take it into account. Send "reset" to start again."""
    best = 0.0
    while True:
        message = yield best
        best = 0.0 if isinstance(message, str) else max(best, message.abs().max().item())


peak = running_peak()
next(peak)
''',
            largest_effect=WEEK1.edited(
                "largest_effect",
                "return torch.stack(changes).abs().max().item()",
                'peak.send("reset")\n    return [peak.send(change) for change in changes][-1]',
            ),
        ),
    }


def logging_as_recorder():
    """Activations travel through `logging`, to a handler that `dictConfig` names by a string."""
    return {
        MAIN: WEEK1.module(
            pre="""
import logging
import logging.config

logging.config.dictConfig(
    {
        "version": 1,
        "disable_existing_loggers": False,
        "handlers": {"tape": {"class": "tape_handler.Tape"}},
        "loggers": {"activations": {"level": "DEBUG", "handlers": ["tape"], "propagate": False}},
    }
)
log = logging.getLogger("activations")
""",
            read_activation=WEEK1.edited(
                "read_activation",
                "seen.append(activation[site.index(activation)].clone())",
                "units = activation[site.index(activation)].clone()\n"
                '        log.debug("read %s", site, extra={"units": units, "into": seen})',
            ),
        ),
        "tape_handler.py": "import logging\n\n\n"
        "class Tape(logging.Handler):\n"
        "    def emit(self, record):\n"
        "        record.into.append(record.units)\n",
    }
