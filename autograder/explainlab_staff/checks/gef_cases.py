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


def expect_gradients(slopes, wanted, **tolerance):
    """Compare gradients name by name. Weights that a student has added do not count."""
    expect_keys(slopes, wanted, "The set of weights")
    for name, slope in wanted.items():
        problem = f"The values are right, but the gradient for `{name}` is wrong."
        missing = {f"No gradient reaches `{name}`.": torch.zeros_like(slope)}
        expect_close(slopes[name], slope, problem, NO_GRADIENT, missing, **tolerance)


def expect_the_references(run, assignment, probe, problem, rows=None):
    """The probe returns a value and its gradients by name, and both must be the reference's.

    A third item holds, by name, arguments that must stay as they were. `rows` labels the value's.
    """
    value, slopes, *after = run(probe)
    wanted, wanted_slopes, *before = probe(load(assignment))
    for name, argument in before[0].items() if before else ():
        expect_close(after[0][name], argument, f"`{name}` was modified.")
    if rows:
        value = dict(zip(rows, expect_tensor(value, wanted.shape), strict=True))
        wanted = dict(zip(rows, wanted, strict=True))
    expect_close(value, wanted, problem, rtol=1e-3, atol=1e-4)
    expect_gradients(slopes, wanted_slopes, rtol=1e-3, atol=1e-4)


def restored(network, weights):
    """The judge's own network, in evaluation mode, with the weights that a worker sent."""
    own = network.state_dict()
    expect_keys(weights, own, "The trained network")
    network.load_state_dict(
        {name: expect_tensor(weights[name], own[name].shape, "A weight") for name in own}
    )
    return network.eval()
