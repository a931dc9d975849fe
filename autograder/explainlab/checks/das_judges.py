"""What the checks of `das` ask of both kinds of interchange, and of both kinds of search."""

import torch

from explainlab.checks.das_cases import (
    SIGNS,
    SITE,
    Batches,
    PlainSteps,
    frame,
    planted,
    sign_inputs,
    state_of,
    true_subspaces,
    unsettled,
)
from explainlab.checks.interventions_cases import normal
from explainlab.checks.probing import gradients, hook_count, spawn
from explainlab.judging import expect, expect_close, expect_keys, expect_tensor
from explainlab_kit.sites import Site
from explainlab_kit.subspaces import Annealing

KEEP_GRADIENTS = "Look for .detach(), .data, .item(), torch.tensor(...) or torch.no_grad()."
CHANGES = {
    "weights": "The network's weights changed.",
    "statistics": "The network ran in training mode, which moved its batch statistics.",
    "gradients": "Gradients were left in the `.grad` of the network's weights.",
    "flags": "The `.requires_grad` of the network's weights is not as it was.",
    "modes": "The network's layers are not left in the modes that they had.",
}


def hard_swap(student, network, site, subspaces, base, sources):
    return student.subspace_interchange(network, site, subspaces, base, sources)


def wide_soft_swap(student, network, site, subspaces, base, sources):
    """A soft interchange so wide that it is a hard one."""
    widths = {name: torch.tensor(99.0).to(basis) for name, basis in subspaces.items()}
    return student.soft_interchange(network, site, subspaces, widths, 1.0, base, sources)


def plain_search(student, *arguments, generator):
    return student.train_das(*arguments, generator)


def free_search(student, *arguments, generator):
    """Boundless DAS with no penalty, and so cold that the widths feel no gradient."""
    return student.train_boundless_das(*arguments, Annealing(0.0, 0.01, 0.01), generator)


def expect_several_variables(run, rng, swap):
    network, axes = planted(rng)
    subspaces = true_subspaces(axes)
    base, first, second = (normal(rng, 4, 8) for _ in range(3))

    def output(pair, one):
        return network(torch.cat([pair[:, :2], one[:, 2:3], base[:, 3:]], dim=1))

    expect_close(
        run(lambda s: swap(s, network, SITE, subspaces, base, {"one": second, "pair": first})),
        output(first, second),
        "With two variables, each from its own source, the output is wrong.",
        "Make the swaps one after another on the same activation, each in its variable's basis.",
        instead={
            "Only the last variable was interchanged.": output(first, base),
            "Only the first variable was interchanged.": output(base, second),
            "The first source serves both variables.": output(second, second),
            "The last source serves both variables.": output(first, first),
            "Sources were paired with subspaces by order, not by name.": output(second, first),
        },
        atol=1e-4,
    )
    expect_close(
        run(
            lambda s: [swap(s, network, SITE, subspaces, base, x) for x in ({"one": first}, {})],
            on_error="Your code raised an error when a variable has a subspace but no source.",
        ),
        [output(base, first), network(base)],
        "A variable with no source should stay as it is in the base.",
        atol=1e-4,
    )


def expect_channels(run, rng, swap):
    axes, base, source = frame(rng, 3), normal(rng, 2, 3, 4, 3), normal(rng, 2, 3, 4, 3)
    network = torch.nn.Sequential(torch.nn.Conv2d(3, 3, 1, bias=False), torch.nn.Tanh())
    network[0].weight.data = axes[..., None, None]
    site, subspaces = Site("0", 0, 3, dim=1), {"V": axes[:, :1]}
    expect_close(
        run(
            lambda student: swap(student, network, site, subspaces, base, {"V": source}),
            on_error="Your code raised an error for units along another dimension than the last.",
        ),
        network(torch.cat([source[:, :1], base[:, 1:]], dim=1)),
        "The output is wrong for units along another dimension than the last.",
        "Move site.dim to the end, swap, and move it back.",
    )


def expect_gradients_and_no_trace(run, rng, swap):
    network, axes = planted(rng)
    base, source, basis = normal(rng, 1, 8), normal(rng, 1, 8), axes[:, :1].clone()

    def probe(student):
        leaves = [tensor.requires_grad_() for tensor in (base, source, basis)]
        output = swap(student, network, SITE, {"V": basis}, base, {"V": source})
        return output, gradients(output, leaves), leaves, hook_count(network)

    output, (at_base, at_source, at_basis), after, hooks = run(probe)
    expect_tensor(output, (1, 8))
    # The network is linear: this is the slope of its summed output along each column of the frame.
    slope = network.output.weight.sum(dim=0)[1:9] @ axes
    gap, first = (source - base)[0], torch.eye(8)[:1]
    for name, got, wanted in [
        ("source", at_source, slope * first),
        ("base", at_base, slope * (1 - first)),
        # Only turning the basis counts, towards the other columns: its length is fixed.
        ("subspace", (at_basis.T @ axes)[0, 1:], (gap[0] * slope + slope[0] * gap)[1:]),
    ]:
        problem = f"The gradient that reaches the {name} is wrong or missing."
        expect_close(got, wanted, problem, KEEP_GRADIENTS, atol=1e-3)
    expect_close(after, [base, source, basis], "You changed one of the arguments.")
    expect(hooks == 0, "A hook stays on the network.")


def expect_subspaces(got, widths, units=8):
    """`got`, which must hold bases of these widths that are orthonormal all together."""
    expect_keys(got, widths)
    bases = [expect_tensor(got[name], (units, widths[name]), "A basis") for name in widths]
    columns = torch.cat(bases, dim=1).double()
    identity = torch.eye(columns.shape[1])
    for basis in bases:
        expect_close(
            basis.double().T @ basis.double(),
            torch.eye(basis.shape[1]),
            "A basis is not orthonormal.",
            "Its columns need length 1, and dot products of 0 with each other.",
            atol=1e-3,
        )
    problem = "The subspaces of two variables overlap."
    advice = "Orthonormalize all the variables' columns together."
    expect_close(columns.T @ columns, identity, problem, advice, atol=1e-3)
    return dict(zip(widths, bases, strict=True))


def search_arguments(rng, *batches):
    """A planted network and all else up to the recipe, which takes one step for each batch."""
    network, _ = planted(rng)
    start, recipe = true_subspaces(frame(rng, 8)), PlainSteps(len(batches), 6, 0.05)
    return network, SIGNS, SITE, start, Batches(*batches), recipe


def expect_a_tidy_loop(run, rng, search):
    arguments = search_arguments(rng, *(sign_inputs(6, rng) for _ in range(3)))
    start, sample, generator = arguments[3], arguments[4], spawn(rng)

    def probe(student):
        found = search(student, *arguments, generator=generator)
        attached = isinstance(found, dict) and any(
            getattr(basis, "requires_grad", False) for basis in found.values()
        )
        touched = any(basis.requires_grad for basis in start.values())
        calls = [(count, given is generator) for count, given in sample.calls]
        return found, attached, start, touched, calls

    found, attached, after, touched, calls = run(probe)
    found = expect_subspaces(found, {"pair": 2, "one": 1})
    expect(
        calls == [(6, True)] * 3,
        "Each step should call sample(recipe.batch_size, generator) once.",
        expected="3 calls for 6 rows, with the given generator",
        got=f"{len(calls)} calls: {calls[:4]}",
    )
    problem, advice = (
        "You changed `start`.",
        "nn.Parameter shares memory with its tensor: clone it.",
    )
    expect_close(after, start, problem, advice)
    expect(not touched, problem, "Set requires_grad on a copy.")
    expect(
        not torch.allclose(found["pair"].float(), start["pair"], atol=1e-5),
        "The subspaces did not move from the start.",
        "Orthonormalize inside the loop, and call backward() and then step().",
    )
    expect(not attached, "The result still requires gradients.", "Detach each basis.")


def expect_fresh_gradients(run, rng, search):
    # In a batch of equal rows every source is its base, so that step has no gradient of its own.
    batch, null = sign_inputs(6, rng), sign_inputs(1, rng).repeat(6, 1)
    *shared, sample, recipe = search_arguments(rng, batch)
    generator = spawn(rng)
    once, twice = run(
        lambda student: [
            search(student, *shared, *rest, generator=generator)
            for rest in [(sample, recipe), (Batches(batch, null), PlainSteps(2, 6, recipe.rate))]
        ]
    )
    expect_close(
        twice,
        expect_subspaces(once, {"pair": 2, "one": 1}),
        "An earlier step's gradient acts again in the next.",
        "Call zero_grad() in each step, and take the optimiser from the recipe.",
        atol=1e-4,
    )


def expect_frozen(run, rng, search):
    network, *rest = search_arguments(rng, sign_inputs(6, rng))
    network, generator = unsettled(network), spawn(rng)

    def probe(student):
        found = search(student, network, *rest, generator=generator)
        after = state_of(network)
        in_evaluation = search(student, network.eval(), *rest, generator=generator)
        return found, after, in_evaluation, state_of(network)["modes"]

    found, after, in_evaluation, modes = run(probe)
    expect_subspaces(found, {"pair": 2, "one": 1})
    advice = "Train inside `with frozen(network):`, and give the optimiser none of its weights."
    for key, before in state_of(network).items():
        expect_close(after[key], before, CHANGES[key], advice)
    expect(not any(modes), CHANGES["modes"], "It came in evaluation mode.")
    expect_close(in_evaluation, found, "The network ran in training mode, with dropout.", advice)


def expect_planted_subspaces(found, axes):
    for name, truth in true_subspaces(axes).items():
        captured = (found[name].float().T @ truth).square().sum().item() / truth.shape[1]
        expect(
            captured > 0.9,
            "The search did not find the planted subspaces.",
            "Train on the counterfactual labels, with a source of its own for each variable.",
            expected="over 0.9 of the planted subspace inside yours",
            got=captured,
        )
