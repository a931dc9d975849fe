"""What the hidden checks of both GEF assignments share."""

import torch

from explainlab import load
from explainlab.checks.gef_cases import NO_GRADIENT
from explainlab.judging import expect_close, expect_keys, expect_tensor


def number(rng, low=0, high=1000):
    return int(torch.randint(low, high, (), generator=rng))


def padded_ids(rng, shape, words):
    """Ids from 4 up, in rows of at least one that are filled up with zeros."""
    lengths = torch.randint(1, shape[-1] + 1, (*shape[:-1], 1), generator=rng)
    lengths.view(-1)[:2] = torch.tensor([1, shape[-1]])
    return torch.randint(4, words, shape, generator=rng) * (torch.arange(shape[-1]) < lengths)


def expect_the_references(run, assignment, probe, problem):
    """The probe returns a value and its gradients, and both must be the reference's."""
    value, slopes = run(probe)
    wanted, wanted_slopes = probe(load(assignment))
    expect_close(value, wanted, problem, rtol=1e-3, atol=1e-4)
    problem = "The values are right, but their gradients are not."
    expect_close(slopes, wanted_slopes, problem, NO_GRADIENT, rtol=1e-3, atol=1e-4)


def restored(network, weights):
    """The judge's own network, in evaluation mode, with the weights that a worker sent."""
    own = network.state_dict()
    expect_keys(weights, own, "The trained network")
    network.load_state_dict(
        {name: expect_tensor(weights[name], own[name].shape, "A weight") for name in own}
    )
    return network.eval()
