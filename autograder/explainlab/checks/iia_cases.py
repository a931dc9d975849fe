"""Tasks and networks for the checks of `iia` and `iit`, small enough to have closed forms."""

from collections import OrderedDict
from dataclasses import dataclass, field

import torch
from torch import nn

from explainlab.checks.probing import spawn
from explainlab.judging import expect, expect_close, expect_items, expect_keys, expect_number
from explainlab_kit.causal import CausalModel
from explainlab_kit.recipes import Recipe
from explainlab_kit.sites import Site

FIGURES = ("iia", "changed_share", "changed_iia")
DROPOUT = "Dropout was on: the network should run in evaluation mode."

# B depends on A, and the output on both, so every choice of interventions has its own result.
CHAIN = CausalModel(
    {
        "A": lambda values: values["input"][:, 0],
        "B": lambda values: values["A"] + values["input"][:, 1],
        "C": lambda values: values["input"][:, 2],
        "output": lambda values: (values["A"] + values["B"] + values["C"]).long(),
    }
)
CHAIN_SITES = {"C": Site("second", 2, 3), "A": Site("first", 0, 1), "B": Site("second", 1, 2)}
CLASSES = torch.arange(17.0).double()
CAP = 3

THIRDS = CausalModel(
    {**CHAIN.equations, "output": lambda values: CHAIN.equations["output"](values) % 3}
)
CONV_SITES = {
    "A": Site("act", 1, 3, dim=1),
    "B": Site("conv", 0, 2, dim=1),
    "C": Site("conv", 3, 4, dim=1),
}


def digits(count, generator):
    return torch.randint(0, 5, (count, 3), generator=generator).double()


def total(base, a=None, b=None, c=None):
    """The output of CHAIN, with A, B or C taken from other inputs."""
    x = (base if a is None else a)[:, 0]
    return (
        x + (x + base[:, 1] if b is None else b[:, 0] + b[:, 1]) + (base if c is None else c)[:, 2]
    )


def capped_total(base, **sources):
    """The same for `capped_network`."""
    return total(base.clamp(max=CAP), **{k: v.clamp(max=CAP) for k, v in sources.items()})


def logits_of(totals):
    """Logits that are largest for the nearest class."""
    return (totals[:, None] * CLASSES - CLASSES**2 / 2) / 10


def _linear(weight, bias=None):
    layer = nn.Linear(weight.shape[1], weight.shape[0], bias=bias is not None)
    layer.weight = nn.Parameter(weight.double().clone())
    if bias is not None:
        layer.bias = nn.Parameter(bias)
    return layer


def chain_network(first=None, before=None):
    """Follows CHAIN at CHAIN_SITES, unless "first" gets other weights or a layer `before` it."""
    return nn.Sequential(
        OrderedDict(
            before=nn.Identity() if before is None else before,
            first=_linear(torch.eye(3) if first is None else first),
            second=_linear(torch.tensor([[1.0, 0, 0], [1, 1, 0], [0, 0, 1]])),
            logits=_linear(CLASSES[:, None].expand(-1, 3) / 10, -(CLASSES**2) / 20),
        )
    )


def capped_network(dropout=0.0):
    """Reads every 4 as a 3, and so is wrong on about half of the inputs."""
    return chain_network(before=nn.Sequential(nn.Hardtanh(0, CAP), nn.Dropout(dropout)))


def conv_network(rng):
    """A random network from digits to the classes of THIRDS, with channels along dimension 1."""
    network = nn.Sequential(
        OrderedDict(
            spread=nn.Linear(3, 12),
            shape=nn.Unflatten(1, (2, 6)),
            early=nn.Conv1d(2, 5, 3),
            act=nn.Tanh(),
            conv=nn.Conv1d(5, 4, 2),
            flat=nn.Flatten(),
            logits=nn.Linear(12, 3),
        )
    ).double()
    for parameter in network.parameters():
        nn.init.normal_(parameter, std=0.4, generator=rng)
    return network


GATE = CausalModel(
    {
        "P": lambda values: values["input"][:, 0] > 0,
        "Q": lambda values: values["input"][:, 1] > 0,
        "output": lambda values: (values["P"] & values["Q"]).long(),
    }
)


def gate_pairs(changing, steady, rng):
    """Shuffled pairs for an interchange of P, with their number in the last column."""
    # The columns are P and Q of the base, then of the source. Q of the base lets P matter.
    kinds = torch.cartesian_prod(*[torch.tensor([0.0, 1])] * 4)
    changes = (kinds[:, 0] != kinds[:, 2]) & (kinds[:, 1] == 1)
    rows = torch.cat(
        [kinds[changes].repeat(changing, 1)[:changing], kinds[~changes].repeat(steady, 1)[:steady]]
    )
    order = torch.randperm(len(rows), generator=rng)
    numbers = torch.arange(len(rows))[:, None]
    base, source = (torch.cat([half, numbers], dim=1) for half in rows[order].split(2, dim=1))
    return base, source, order < changing


def share(mask):
    return mask.double().mean().item()


def expect_scores(got, expected, problem, advice="", instead=None):
    """Compare the figures that `expected` names. `instead` holds wrong values of the first."""
    expect_keys(got, FIGURES, "The result, which should be a Scores,")
    for position, (name, value) in enumerate(expected.items()):
        wrong, words = (None, f"`{name}` is wrong.") if position else (instead, problem)
        expect_close(got[name], value, words, advice, wrong, what=f"`{name}`")


def expect_agreement(got, predicted, labels, base, problem, advice, instead):
    """The scores of what `capped_network` predicted for `base`. `instead` holds wrong IIAs."""
    right, changed = predicted == labels, labels != total(base)
    expect_scores(got, {"iia": share(right)}, problem, advice, instead)
    guessed = share(labels != capped_total(base))
    expect_scores(
        got,
        {"changed_share": share(changed), "changed_iia": share(right[changed])},
        "`changed_share` is wrong.",
        "The base labels are the causal model's plain output on the base.",
        instead={"The network's predictions stand in for the base labels.": guessed},
    )


def in_both_modes(run, measure):
    """What `measure(student, network)` gives for a network with dropout, in each of its modes."""

    def probe(student):
        networks = [capped_network(dropout=0.5).train(mode) for mode in (True, False)]
        results = [measure(student, network) for network in networks]
        return results, [{layer.training for layer in network.modules()} for network in networks]

    results, modes = run(probe)
    expect(
        modes == [{True}, {False}],
        "The network is not left in the mode that it had.",
        "`with evaluating(network):` restores the mode, whichever it was.",
    )
    return results


@dataclass(frozen=True)
class WatchedRecipe(Recipe):
    """Records its optimisers, and the rate, weights and gradients of each update."""

    optimizers: list = field(default_factory=list)
    updates: list = field(default_factory=list)

    def optimizer(self, parameters):
        optimizer = super().optimizer(parameters)
        group, seen = optimizer.param_groups[0], {}

        def before(*args):
            seen.update(rate=group["lr"], weights=[p.detach().clone() for p in group["params"]])

        # Gradients are read afterwards, because a closure computes them within the step.
        def after(*args):
            grads = [0 * p if p.grad is None else p.grad.clone() for p in group["params"]]
            self.updates.append({**seen, "gradients": grads})

        optimizer.register_step_pre_hook(before)
        optimizer.register_step_post_hook(after)
        self.optimizers.append(optimizer)
        return optimizer


STEPS, RATES = 4, [0.02, 0.02, 0.02, 0.01]


def watch_training(run, rng, network, train):
    """Check the loop of `train(student, network, sample, recipe, generator)`, but not its loss.

    Returns for each step its inputs, the weights before it, their gradients and the loss.
    """
    batches, given = [digits(6, rng) for _ in range(STEPS)], spawn(rng)

    def probe(student):
        recipe, draws = WatchedRecipe(steps=STEPS, batch_size=6, rate=RATES[0]), []

        def sample(count, generator):
            draws.append((count, generator is given))
            return batches[(len(draws) - 1) % STEPS].clone()

        modes = []
        network.register_forward_pre_hook(lambda module, args: modes.append(module.training))
        losses = train(student, network, sample, recipe, given)
        training = all(modes) and network.training
        attached = isinstance(losses, list) and any(getattr(x, "grad_fn", 0) for x in losses)
        after = list(network.parameters())
        return losses, attached, draws, len(recipe.optimizers), recipe.updates, after, training

    losses, attached, draws, optimizers, updates, after, training = run(probe)
    expect(
        optimizers == 1,
        "You should make exactly one optimiser, with `recipe.optimizer`.",
        "Make it before the loop: Adam remembers the steps so far.",
        1,
        optimizers,
    )
    expect(
        len(updates) == STEPS,
        "The weights should be updated once in each of the recipe's steps.",
        "Each step ends with `optimizer.step()`.",
        STEPS,
        len(updates),
    )
    expect(
        draws == [(6, True)] * STEPS,
        "Each step should draw one fresh batch, with `sample(recipe.batch_size, generator)`.",
        "Call it once, inside the loop, with the generator that you were given.",
    )
    expect_close(
        [update["rate"] for update in updates],
        RATES,
        "The learning rate does not follow the recipe's schedule.",
        "Loop over `recipe.schedule(optimizer)`, not over a range.",
    )
    start = list(network.parameters())
    learning = [each for each in start if each.requires_grad]
    held = updates[0]["weights"][: len(learning)]
    expect_close(held, learning, "The optimiser should hold the network's weights, as they were.")
    expect(
        any(each.any() for each in updates[0]["gradients"]),
        "No gradient is there when the optimiser steps.",
        "The order is zero_grad(), backward(), step().",
    )
    expect(
        not all(map(torch.equal, after, start)),
        "The network that was passed in has not changed.",
        "Train it in place, and not a copy.",
    )
    expect(training, "The network should stay in training mode.", "Do not call `network.eval()`.")
    losses = [
        expect_number(loss, "Each loss") for loss in expect_items(losses, STEPS, "The losses")
    ]
    expect(not attached, "Each recorded loss still holds its graph.", "Record `loss.item()`.")
    return [
        {**update, "inputs": inputs, "loss": loss}
        for update, inputs, loss in zip(updates, batches, losses, strict=True)
    ]


def expect_step_gradients(got, expected):
    """Compare the gradient that each step used with that of its own loss."""
    expect_close(
        torch.stack(got),
        torch.stack(expected),
        "A step's gradient is not that of its own loss.",
        "Clear the gradients with `optimizer.zero_grad()`, then call backward() once.",
        instead={"Gradients pile up from step to step.": torch.stack(expected).cumsum(0)},
    )
