"""The addition task: a causal model and a hand-weighted network that both compute x + y + z."""

from collections import OrderedDict

import torch
from jaxtyping import Float
from torch import Tensor, nn

from explainlab_kit.causal import CausalModel
from explainlab_kit.sites import Site

ADDITION = CausalModel(
    {
        "x": lambda values: values["input"][:, 0],
        "y": lambda values: values["input"][:, 1],
        "z": lambda values: values["input"][:, 2],
        "S1": lambda values: values["x"] + values["y"],
        "w": lambda values: values["z"],
        "output": lambda values: values["S1"] + values["w"],
    }
)

L1 = Site("hidden", 0, 1)
L2 = Site("hidden", 1, 2)
L3 = Site("hidden", 2, 3)


def addition_network() -> nn.Sequential:
    """A network from (batch, 3) to (batch, 1), whose layer "hidden" has the units L1, L2, L3."""
    hidden, output = nn.Linear(3, 3, bias=False), nn.Linear(3, 1, bias=False)
    hidden.weight = nn.Parameter(torch.tensor([[0.0, 0, 1], [1, 1, 0], [1, 1, 0]]))
    output.weight = nn.Parameter(torch.tensor([[1.0, 0, 1]]))
    return nn.Sequential(OrderedDict(hidden=hidden, output=output))


def addition_inputs(count: int, generator: torch.Generator) -> Float[Tensor, "count 3"]:
    """Random triples of digits."""
    return torch.randint(0, 10, (count, 3), generator=generator).float()
