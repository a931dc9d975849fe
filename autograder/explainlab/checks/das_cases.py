"""Networks for the checks of `das`. Each hides known coordinates behind a known rotation."""

from collections import OrderedDict
from itertools import product

import torch
from torch import nn

from explainlab.checks.interventions_cases import linear, normal
from explainlab_kit.causal import CausalModel
from explainlab_kit.recipes import Recipe
from explainlab_kit.sites import Site

SITE = Site("hidden", 1, 9)
"""All but the first and the last unit of a planted network's hidden layer."""

SIGNS = CausalModel(
    {
        # Not in alphabetical order, and of two sizes.
        "pair": lambda values: 2 * (values["input"][:, 0] > 0) + (values["input"][:, 1] > 0),
        "one": lambda values: (values["input"][:, 2] > 0).long(),
        "output": lambda values: 2 * values["pair"] + values["one"],
    }
)


def frame(rng, size):
    """A random orthogonal matrix."""
    return nn.init.orthogonal_(torch.empty(size, size), generator=rng)


def sign_inputs(count, generator):
    """Three signs, and five numbers that do not matter."""
    inputs = normal(generator, count, 8)
    return torch.cat([inputs[:, :3].sign(), inputs[:, 3:]], dim=1)


def planted(rng, solves_signs=False):
    """A network that holds its input i along column i of a frame, at `SITE`; and that frame."""
    axes = frame(rng, 8)
    hidden, output = linear(rng, 8, 10), linear(rng, 10, 8)
    hidden.weight.data = nn.functional.pad(axes, (0, 0, 1, 1))
    hidden.bias.data[1:9] = 0
    if solves_signs:
        corners = torch.tensor(list(product([-2.0, 2.0], repeat=3)))
        output.weight.data, output.bias.data = corners @ hidden.weight.data.T[:3], torch.zeros(8)
    return nn.Sequential(OrderedDict(hidden=hidden, output=output)), axes


def true_subspaces(axes):
    return {"pair": axes[:, :2].clone(), "one": axes[:, 2:3].clone()}


def unsettled(network):
    """`network` with layers that act otherwise in training, and with some state to preserve."""
    network.output = nn.Sequential(nn.BatchNorm1d(10), nn.Dropout(), network.output)
    network.hidden.bias.requires_grad_(False)
    return network


def state_of(network):
    """All that a frozen network keeps, as plain data."""
    weights = list(network.parameters())
    return {
        "weights": [weight.detach().clone() for weight in weights],
        "statistics": [buffer.clone() for buffer in network.buffers()],
        "gradients": [weight.grad is not None for weight in weights],
        "flags": [weight.requires_grad for weight in weights],
        "modes": [module.training for module in network.modules()],
    }


class PlainSteps(Recipe):
    """Gradient descent without Adam's scaling, under which every gradient shows in the result."""

    def optimizer(self, parameters):
        return torch.optim.SGD(parameters, self.rate)


class Batches:
    """A sampler that hands out the given batches in turn, and notes how it was called."""

    def __init__(self, *batches):
        self.batches, self.calls = batches, []

    def __call__(self, count, generator):
        self.calls.append((count, generator))
        return self.batches[(len(self.calls) - 1) % len(self.batches)].clone()


def fixed_search():
    """The arguments of a short search with no random number in it, up to the recipe."""
    waves = torch.arange(120.0).square().sin()
    network = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 8))
    nn.utils.vector_to_parameters(waves[:56].clone(), network.parameters())
    start = {"pair": torch.eye(4)[:, :2], "one": torch.eye(4)[:, 2:]}
    sample = Batches(*waves[56:116].view(4, 5, 3))
    return network, SIGNS, Site("1", 0, 4), start, sample, PlainSteps(4, 5, 0.5)
