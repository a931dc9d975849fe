"""Shapes that bind their names by anything but one plain `def` or assignment."""

import re

from shapes.builder import HOOKS, MAIN, WEEK1, indent, join, sub


def _as_method(name):
    text = WEEK1.functions[name]
    text = (
        text.replace("(\n", "(\n    self,\n", 1)
        if text.splitlines()[0].endswith("(")
        else text.replace("()", "(self)", 1)
    )
    for other in WEEK1.names:
        text = re.sub(rf"(?<![\w.`])(?<!def ){other}\(", f"self.{other}(", text)
    return indent(text)


def module_class_swap():
    """The exercises are methods of a ModuleType subclass, which becomes the module's class."""
    return {
        MAIN: join(
            WEEK1.doc,
            "import sys\nimport types\n" + WEEK1.imports,
            "class _Lab(types.ModuleType):\n" + "\n\n".join(map(_as_method, WEEK1.names)),
            "sys.modules[__name__].__class__ = _Lab",
        ),
    }


def metaclass_questions():
    """Each answer is a class that nothing names again: a metaclass records it."""
    return {
        MAIN: WEEK1.module(
            pre="""
class QuestionType(type):
    sheet = {}

    def __new__(meta, name, bases, namespace, number=None):
        cls = super().__new__(meta, name, bases, namespace)
        if number is not None:
            meta.sheet[number] = cls
        return cls


class Question(metaclass=QuestionType):
    choice = None
""",
            concepts=WEEK1.with_body(
                "concepts",
                "return {number: question.choice "
                "for number, question in QuestionType.sheet.items()}",
            ),
            post='''
class Probing(Question, number=1):
    """Holding is not using."""

    choice = "B"


class ThreeSources(Question, number=2):
    """7 + 6."""

    choice = "D"


class OnePair(Question, number=3):
    """One pair proves little."""

    choice = "C"
''',
        ),
    }


def singledispatch_underscores():
    """The cases of `singledispatch` helpers are all named `_`, or are registered by bare calls."""
    return {
        MAIN: WEEK1.module(
            pre="""
from functools import singledispatch


@singledispatch
def unwrap(output):
    raise TypeError(type(output))


@unwrap.register
def _(output: Tensor):
    return output


@unwrap.register
def _(output: tuple):
    return unwrap(output[0])


@singledispatch
def rewrap(output, activation):
    raise TypeError(type(output))


rewrap.register(Tensor, lambda output, activation: activation)
rewrap.register(tuple, lambda output, activation: (activation,) + output[1:])
""",
            **{
                n: WEEK1.functions[n]
                .replace("activation_of(", "unwrap(")
                .replace("with_activation(", "rewrap(")
                for n in HOOKS
            },
        ),
    }


def selftest_picks_version():
    """A for/try/else tests two attempts at `read_activation`, and binds the first that passes."""
    return {
        MAIN: WEEK1.module(
            read_activation=join(
                sub(
                    WEEK1.edited("read_activation", "def read_activation", "def attempt_1"),
                    ".clone()",
                    "",
                ),
                WEEK1.edited("read_activation", "def read_activation", "def attempt_2"),
                """
# not sure which one is right so use whichever passes my test
net = nn.Sequential(nn.Identity(), nn.ReLU(inplace=True))
for read_activation in [attempt_1, attempt_2]:
    try:
        got = read_activation(net, -torch.ones(1, 2), Site("0", 0, 2))
        if got.sum() != -2:
            raise ValueError("got overwritten")
    except ValueError as e:
        print(read_activation.__name__, "is broken:", e)
    else:
        break
del net, got
""",
            )
        ),
    }


def match_walrus_bindings():
    """Names are bound only by a `match` capture, a walrus in an `if`, and star unpacking."""
    return {
        MAIN: WEEK1.module(
            pre="""
PROFILE = {"probe": ("ols", LinearRegression), "keys": "input S1 w output"}

match PROFILE:
    case {"probe": ("ols", Probe), **others}:
        INPUT, *_, OUTPUT = others["keys"].split()
    case _:
        raise SystemExit("bad profile")

if (inference := getattr(torch, "no_grad", None)) is None:
    raise SystemExit("this torch is too old")
""",
            run_causal_model=WEEK1.edited(
                "run_causal_model", 'values = {"input": inputs}', "values = {INPUT: inputs}"
            ),
            causal_interchange=WEEK1.edited("causal_interchange", '["output"]', "[OUTPUT]"),
            probe_r2=WEEK1.edited("probe_r2", "LinearRegression().fit", "Probe().fit"),
            largest_effect=WEEK1.edited("largest_effect", "torch.no_grad()", "inference()"),
        ),
    }


def redefine_and_wrap():
    """Buggy first versions are wrapped under the same name, or mended in `__kwdefaults__`."""
    return {
        MAIN: WEEK1.module(
            largest_effect=WEEK1.edited("largest_effect", ".abs().max().item()", ""),
            probe_r2=sub(
                WEEK1.edited(
                    "probe_r2", "\n) -> float", "\n    *,\n    intercept=False,\n) -> float"
                ),
                "LinearRegression()",
                "LinearRegression(fit_intercept=intercept)",
            ),
            concepts=WEEK1.with_body("concepts", 'return {1: "B", 2: "C", 3: "C"}'),
            post="""
# In[41]: forgot abs
old = largest_effect


def largest_effect(network, inputs, site, values, _before=old):
    return _before(network, inputs, site, values).abs()


# In[42]: and it has to be one number
old = largest_effect
largest_effect = (lambda f: lambda *a, **k: f(*a, **k).max().item())(old)

# In[47]:
probe_r2.__kwdefaults__["intercept"] = True

# In[52]: changed my mind
old = concepts


def concepts():
    return old() | {2: "D"}
""",
        ),
    }


def main_defines_globals():
    """Everything is inside `main()`, which the `else` of the `__main__` guard calls."""
    return {
        MAIN: join(
            WEEK1.doc,
            "def main(demo):\n    global "
            + ", ".join(WEEK1.names)
            + "\n\n"
            + indent(
                join(WEEK1.imports, WEEK1.only(*WEEK1.names), "if demo:\n    print(concepts())")
            ),
            'if __name__ == "__main__":\n    main(demo=True)\nelse:\n    main(demo=False)',
        ),
    }
