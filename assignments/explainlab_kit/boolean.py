"""The AND task: a causal model, and a network that holds its two variables at an angle."""

import math
from collections import OrderedDict

import torch
from jaxtyping import Float
from torch import Tensor, nn

from explainlab_kit.causal import CausalModel
from explainlab_kit.sites import Site

AND = CausalModel(
    {
        "V1": lambda values: values["input"][:, 0].long(),
        "V2": lambda values: values["input"][:, 1].long(),
        "output": lambda values: values["V1"] & values["V2"],
    }
)

HIDDEN = Site("hidden", 0, 2)


def and_network(
    degrees: float = 20.0, readout: tuple[float, float] = (1.0, 1.0), bias: float = -1.8
) -> nn.Sequential:
    """A network from (p, q) to the logits of false and true: 0, and readout · h + bias.

    Its layer "hidden" gives h: the point (p, q), turned anticlockwise by `degrees`. The default
    network computes AND. With other arguments it may not.
    """
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    hidden, output = nn.Linear(2, 2, bias=False), nn.Linear(2, 2)
    hidden.weight = nn.Parameter(torch.tensor([[cos, -sin], [sin, cos]]))
    output.weight = nn.Parameter(torch.tensor([(0.0, 0.0), readout]))
    output.bias = nn.Parameter(torch.tensor([0.0, bias]))
    return nn.Sequential(OrderedDict(hidden=hidden, output=output))


def boolean_inputs() -> Float[Tensor, "4 2"]:
    return torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]])


def boolean_pairs() -> tuple[Float[Tensor, "16 2"], Float[Tensor, "16 2"]]:
    """The bases and the sources of all 16 pairs of inputs."""
    return boolean_inputs().repeat_interleave(4, dim=0), boolean_inputs().repeat(4, 1)
