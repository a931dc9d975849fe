"""Networks and causal models for the checks of `interventions`, with values in closed form."""

from collections import OrderedDict

import torch
from torch import nn

from explainlab_kit.causal import CausalModel

CHAIN = CausalModel(
    {
        # Not in alphabetical order, and with a variable downstream of another.
        "total": lambda values: values["input"].sum(dim=1),
        "double": lambda values: 2 * values["total"],
        "first": lambda values: values["input"][:, 0],
        "output": lambda values: values["double"] + 10 * values["first"] + 100 * values["total"],
        "after": lambda values: -values["output"],
    }
)


def normal(rng, *shape):
    return torch.randn(shape, generator=rng)


def linear(rng, inputs, outputs):
    layer = nn.Linear(inputs, outputs)
    layer.weight = nn.Parameter(normal(rng, outputs, inputs))
    layer.bias = nn.Parameter(normal(rng, outputs))
    return layer


class Skip(nn.Module):
    """Nested layers, registered out of order, with a path around them."""

    def __init__(self, rng):
        super().__init__()
        self.head = linear(rng, 5, 2)
        self.body = nn.Sequential(
            OrderedDict(low=linear(rng, 4, 6), act=nn.Tanh(), high=linear(rng, 6, 5))
        )

    def forward(self, inputs):
        return self.head(self.body(inputs)) + inputs[:, :2]


class Recurrent(nn.Module):
    """Its layer "lstm" returns a tuple, and both parts are used."""

    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 4, batch_first=True)

    def forward(self, inputs):
        states, (last, _) = self.lstm(inputs)
        return states.sum(dim=1) + last[0]


class Failing(nn.Module):
    def forward(self, inputs):
        raise ZeroDivisionError("This layer always fails, on purpose.")


def raises(call):
    """Whether `call` lets the error of a `Failing` layer through."""
    try:
        call()
    except ZeroDivisionError:
        return True
    return False


def spliced(activation, start, patch):
    return torch.cat([activation[:, :start], patch, activation[:, start + patch.shape[1] :]], dim=1)
