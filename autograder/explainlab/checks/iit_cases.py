"""Mixed batches for the checks of `iit`, on the task of iia_cases.py."""

from dataclasses import replace

import torch
from torch import nn

from explainlab.checks.iia_cases import digits, logits_of, total
from explainlab_kit.counterfactuals import CounterfactualBatch


def mixed_total(base, sources, masks):
    """The output of CHAIN, with A, B and C taken from their sources in the masked rows."""
    off = torch.zeros(len(base), dtype=torch.bool)
    a, b, c = (sources.get(name, base) for name in "ABC")
    x = a[:, 0].where(masks.get("A", off), base[:, 0])
    y = (b[:, 0] + b[:, 1]).where(masks.get("B", off), x + base[:, 1])
    return x + y + c[:, 2].where(masks.get("C", off), base[:, 2])


def chain_batch(names, rng):
    """A batch in which every choice among `names`, even none, has a dozen rows or more."""
    choices = torch.randperm(96, generator=rng)
    masks = {name: choices // 2**k % 2 == 1 for k, name in enumerate(names)}
    base, sources = digits(96, rng), {name: digits(96, rng) for name in names}
    return CounterfactualBatch(base, sources, masks, mixed_total(base, sources, masks).long())


def with_gradients(batch):
    """A copy of the batch whose inputs collect gradients, and those inputs."""
    base, *sources = (x.clone().requires_grad_() for x in [batch.base, *batch.sources.values()])
    copy = replace(batch, base=base, sources=dict(zip(batch.sources, sources, strict=True)))
    return copy, [base, *sources]


def misreadings(batch):
    """What CHAIN would give under each wrong reading of a batch, by its diagnosis."""
    base, sources, masks = batch.base, batch.sources, batch.masks
    everywhere = {name: torch.ones_like(mask) for name, mask in masks.items()}
    first_row = {name: mask[:1].expand_as(mask) for name, mask in masks.items()}
    or_base = {name: sources[name].where(masks[name][:, None], base) for name in sources}
    one_source = dict.fromkeys(sources, next(iter(sources.values())))
    readings = {
        "Nothing was swapped.": ({}, {}),
        "The masks are ignored: every row was swapped.": (sources, everywhere),
        "The masks are inverted.": (sources, {name: ~mask for name, mask in masks.items()}),
        "The first row's choice was used for the whole batch.": (sources, first_row),
        "One source was used for every variable.": (one_source, masks),
        "Where a mask is False you restore the plain value, which undoes a swap further up the "
        "chain of causes.": (or_base, everywhere),
    }
    return {diagnosis: mixed_total(base, *reading) for diagnosis, reading in readings.items()}


def near_identity(rng):
    """Weights for the layer "first" that make the network imperfect, with a loss to lower."""
    return (torch.eye(3) + 0.2 * torch.randn(3, 3, generator=rng)).double().requires_grad_()


def surprise(totals, labels):
    """For each row, minus the log of the probability that `logits_of` gives its label."""
    return -logits_of(totals).log_softmax(dim=1)[range(len(labels)), labels.long()]


def chain_losses(batch, on_base, on_sources):
    """The plain and the patched run's mean surprise, by the weights of "first" in each pass."""
    base = batch.base @ on_base.T
    sources = {name: source @ on_sources.T for name, source in batch.sources.items()}
    patched = mixed_total(base, sources, batch.masks)
    return surprise(total(base), total(batch.base)).mean(), surprise(patched, batch.labels).mean()


class Paired(nn.Module):
    """Returns a tuple whose first item is its very input."""

    def forward(self, inputs):
        return inputs, 1.0


class TupleNetwork(nn.Module):
    def __init__(self, chain):
        super().__init__()
        self.paired, self.chain = Paired(), chain

    def forward(self, inputs):
        values, scale = self.paired(inputs)
        return self.chain(values * scale)


class Tripwire(nn.Module):
    def forward(self, inputs):
        if (inputs < 0).any():
            raise FloatingPointError("This network refuses negative inputs.")
        return inputs
