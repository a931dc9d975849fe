"""Mixed batches on the task of iia_cases.py, and what the checks of `iit` share."""

from dataclasses import replace

import torch
from torch import nn

from explainlab.checks.iia_cases import CHAIN, digits, expect_step_gradients, logits_of, total
from explainlab.checks.probing import gradients
from explainlab.judging import expect, expect_close, expect_items, expect_keys, expect_tensor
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


def expect_labels(run, batch):
    base, sources, masks = arguments = [batch.base, batch.sources, batch.masks]
    got, after = run(
        lambda student: (student.counterfactual_labels(CHAIN, base, sources, masks), arguments)
    )
    expect_close(
        got,
        batch.labels,
        "The labels are wrong.",
        "Go through the equations in the model's order. Compute a variable from the values so "
        "far, then overwrite the rows of its mask with its value in a plain run on its source.",
        instead=misreadings(batch),
    )
    expect(got.dtype == torch.long, 'The labels should keep the dtype of the "output".')
    expect_close(after, arguments, "You changed an argument in place.", "A value may be a view.")


def masks_of(batch, names, count):
    """The masks of a batch that a worker sent, a row for each variable."""
    expect_keys(batch, ["base", "sources", "masks", "labels"], "The CounterfactualBatch")
    for field in ("sources", "masks"):
        keys = expect_keys(batch[field], names, f"`{field}`")
        expect(len(keys) == len(names), f"`{field}` should hold only the given variables.")
    masks = [expect_tensor(batch["masks"][name], (count,), "A mask") for name in names]
    expect(all(mask.dtype == torch.bool for mask in masks), "The masks should be boolean.")
    return torch.stack(masks)


def expect_rolled(got, inputs):
    """The sources of a batch for the variables C, A and B, in that order."""
    sources = {name: inputs[torch.arange(len(inputs)) - k] for k, name in enumerate("CAB", start=1)}
    expect_close(
        got,
        sources,
        "The sources are not the rolled inputs.",
        "Roll the rows, with dims=0: by 1 for the first variable, by 2 for the second...",
        instead={
            "All variables share one source.": dict.fromkeys(sources, sources["C"]),
            "The first variable's source is the base itself.": {
                "C": inputs,
                "A": sources["C"],
                "B": sources["A"],
            },
        },
    )
    return sources


def expect_paths(got, network):
    """The two results of `gradient_paths`, each with a tensor for every parameter."""
    for path in expect_items(got, 2, "The result, (through_base, through_source),"):
        expect_keys(path, dict(network.named_parameters()), "A path's dict of gradients")
        for name, parameter in network.named_parameters():
            advice = "Where a path does not reach a parameter, give zeros."
            expect(path[name] is not None, "A gradient is None.", advice, got=name)
            expect_tensor(path[name], parameter.shape, "A gradient")
    return got


def expect_split(paths, batch, first):
    """Each path's gradient for the layer "first" of `chain_network(first)`."""
    twin = first.detach().requires_grad_()
    via_base, via_source = gradients(chain_losses(batch, first, twin)[1], [first, twin])
    both = {"holds the whole gradient.": via_base + via_source}
    for name, path, expected, slips in [
        ("through_base", paths[0], via_base, both | {"is the source's path.": via_source}),
        ("through_source", paths[1], via_source, both | {"is all zeros.": 0 * via_source}),
    ]:
        expect_close(
            path["first.weight"],
            expected,
            f"`{name}` is wrong below the site.",
            "Cut the graph at the patch. The loss's gradient stops at the cut, and what arrives "
            "there is what goes on down the source's run.",
            instead={f"`{name}` {slip}": wrong for slip, wrong in slips.items()},
        )


def expect_iit_steps(steps, weight):
    """The losses and gradients that `watch_training` saw, when B alone is aligned."""
    expected = []
    for step in steps:
        base, first = step["inputs"], step["weights"][0].requires_grad_()
        source, masks = base[torch.arange(6) - 1], {"B": torch.ones(6).bool()}
        batch = CounterfactualBatch(base, {"B": source}, masks, total(base, b=source))
        task, swapped = chain_losses(batch, first, first)
        loss = task + weight * swapped
        expect_close(
            step["loss"],
            loss,
            "A recorded loss is not the `iit_loss` of its batch before the update.",
            instead={
                "You train on the task loss alone.": task,
                "You train on the counterfactual loss alone.": swapped,
                "`weight` is not passed on to the loss.": task + swapped,
            },
        )
        expected += gradients(loss, [first])
    expect_step_gradients([step["gradients"][0] for step in steps], expected)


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
