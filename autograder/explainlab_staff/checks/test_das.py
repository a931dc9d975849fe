"""Hidden checks of `das`: other angles, readouts, networks and subspaces, from the seed."""

import math
from copy import deepcopy

import torch
from torch import nn

from explainlab import load
from explainlab.checks import das_judges as judges
from explainlab.checks import test_das as public
from explainlab.checks.das_cases import SIGNS, Batches, PlainSteps, frame, planted, sign_inputs
from explainlab.checks.interventions_cases import Skip, linear, normal
from explainlab.checks.probing import gradients, spawn
from explainlab.judging import check, expect, expect_close
from explainlab.questions import question
from explainlab_kit.boolean import and_network, boolean_pairs
from explainlab_kit.recipes import Recipe
from explainlab_kit.sites import Site
from explainlab_kit.subspaces import Annealing, random_subspaces

das = load("das")

DOUBLE = "Your code raised an error in double precision. New tensors should follow their inputs."


def clear_turns(network, turns):
    """The IIA at each turn where no pair lies so near the boundary that rounding could decide."""
    base, source = boolean_pairs()
    labels = (source[:, 0] * base[:, 1]).bool()
    hidden, gap = network.hidden(base), network.hidden(source - base)
    found = {}
    for turn in turns:
        along = torch.tensor([math.cos(math.radians(turn)), -math.sin(math.radians(turn))])
        scores = network.output(hidden + torch.outer(gap @ along, along))[:, 1]
        if scores.abs().min() > 1e-3:
            found[turn] = ((scores > 0) == labels).float().mean().item()
    return found


@check("rotation_iia", weight=3)
def test_other_angles_and_readouts(run, rng):
    angle, p, q, slack = torch.rand(4, generator=rng).tolist()
    degrees, weights = 360 * angle - 180, torch.tensor([1 + p, 1 + q])
    # Turned with the hidden layer, this readout still computes AND.
    readout = tuple(and_network(degrees).hidden(weights).tolist())
    network = and_network(degrees, readout, 0.2 + 0.6 * slack - weights.sum().item())
    wanted = clear_turns(network, [-degrees, *(720 * torch.rand(24, generator=rng) - 360).tolist()])
    turns = list(wanted)
    expect_close(
        run(lambda student: [student.rotation_iia(network, turn) for turn in turns]),
        list(wanted.values()),
        "The IIA is wrong for a network with another angle and another readout.",
    )


def expect_like_the_reference(run, probe, problem):
    """`probe` works in double precision, and must give what it gives on the reference."""
    got = run(probe, on_error=DOUBLE)
    expect_close(got, probe(das), problem, rtol=1e-4, atol=1e-5)


@check("swap_subspace", weight=2)
def test_swaps_of_every_size(run, rng):
    axes, (base, source) = frame(rng, 6).double(), normal(rng, 2, 6, 6).double()
    cases = [(base, source, axes[:, :k]) for k in (1, 4, 6)] + [(base[0], source[0], axes[:, :2])]
    problem = "The swap is wrong for another size of subspace or of batch."
    expect_like_the_reference(run, lambda s: [s.swap_subspace(*case) for case in cases], problem)


test_swap_invariance = public.test_only_the_subspace_counts
test_gram_schmidt = public.test_undoes_a_triangular_mix


@check("orthonormalize")
def test_orthonormalize_three_variables(run, rng):
    columns, weights = normal(rng, 2, 6, 6).double()
    matrices = dict(zip("cab", columns.split([1, 3, 2], dim=1), strict=True))

    def probe(student):
        leaves = {name: matrix.clone().requires_grad_() for name, matrix in matrices.items()}
        got = student.orthonormalize(leaves)
        joined = torch.cat([got[name] for name in leaves], dim=1)
        return joined, gradients(joined * weights, leaves.values())

    problem = "For three variables that fill the space, the bases or their gradients are wrong."
    expect_like_the_reference(run, probe, problem)


def three_variables(rng):
    """A network with a path around its site, and three subspaces with two sources."""
    site = Site("body.act", 1, 6)
    subspaces = random_subspaces(site, {"c": 2, "a": 1, "b": 2}, rng, torch.float64)
    base, one, other = normal(rng, 3, 5, 4).double()
    return Skip(rng).double(), site, subspaces, base, {"b": one, "c": other}


@check("subspace_interchange", weight=2)
def test_interchange_in_another_network(run, rng):
    arguments = three_variables(rng)
    problem = "The output is wrong in a network with a path around the site."
    expect_like_the_reference(run, lambda s: s.subspace_interchange(*arguments), problem)


test_several_variables = public.test_interchanges_several_variables
test_channels = public.test_interchanges_channels
test_interchange_gradients = public.test_interchange_keeps_gradients


@check("subspace_accuracy", weight=2)
def test_scores_of_a_network_that_errs(run, rng):
    network, _ = planted(rng)
    site = Site("hidden", 2, 8)
    subspaces = random_subspaces(site, {"one": 2, "pair": 3}, rng, torch.float64)
    base, one, pair = sign_inputs(600, rng).double().chunk(3)
    arguments = network.double(), SIGNS, site, subspaces, base

    def probe(student):
        choices = [{"pair": pair, "one": one}, {"one": one}]
        return [vars(student.subspace_accuracy(*arguments, sources)) for sources in choices]

    problem = "The scores are wrong for a network that makes mistakes on plain inputs too."
    expect_like_the_reference(run, probe, problem)


test_evaluation_mode = public.test_scores_in_evaluation_mode


def search_in_channels(rng):
    """A short search in the channels of a layer, with the variables in another order."""
    body = [
        linear(rng, 8, 42),
        nn.Unflatten(1, (7, 2, 3)),
        nn.Tanh(),
        nn.Flatten(),
        linear(rng, 42, 8),
    ]
    site = Site("2", 1, 7, dim=1)
    start = random_subspaces(site, {"one": 2, "pair": 3}, rng, torch.float64)
    sample = Batches(*sign_inputs(42, rng).double().chunk(6))
    return nn.Sequential(*body).double(), SIGNS, site, start, sample, PlainSteps(6, 7, 0.02)


@check("train_das", weight=3)
def test_steps_in_another_network(run, rng):
    arguments, generator = search_in_channels(rng), spawn(rng)
    expect_like_the_reference(
        run,
        lambda student: student.train_das(*deepcopy(arguments), generator),
        "In another network, six steps do not end where the docstring's steps do.",
    )


test_frozen = public.test_search_freezes_the_network


def expect_high_iia(found, arguments, rng):
    network, model, site, *_ = arguments
    subspaces = {name: basis.float() for name, basis in found.items()}
    base, pair, one = sign_inputs(3000, rng).chunk(3)
    for sources in ({"pair": pair}, {"one": one}, {"pair": pair, "one": one}):
        iia = das.subspace_accuracy(network, model, site, subspaces, base, sources).iia
        expect(iia >= 0.99, "On fresh pairs, the IIA is under 0.99.", got=iia)


@check("train_das", tries=3)
def test_reaches_the_target(run, rng):
    widths, generator = {"pair": 3, "one": 2}, spawn(rng)
    arguments, _ = public.planted_search(rng, widths)
    found = run(lambda student: student.train_das(*arguments, generator))
    expect_high_iia(judges.expect_subspaces(found, widths), arguments, rng)


@check("soft_interchange", weight=3)
def test_soft_interchange_in_another_network(run, rng):
    network, site, subspaces, base, sources = three_variables(rng)
    values, temperature = 2 * torch.rand(3, generator=rng).double(), 0.7

    def probe(student):
        widths = {name: values[k].clone().requires_grad_() for k, name in enumerate("abc")}
        got = student.soft_interchange(network, site, subspaces, widths, temperature, base, sources)
        return got, gradients(got, widths.values())

    problem = "With a width of its own for each variable, the output or its gradient is wrong."
    expect_like_the_reference(run, probe, problem)


test_wide_soft_interchange = public.test_a_wide_soft_interchange_is_a_hard_one


@check("train_boundless_das", weight=3)
def test_boundless_steps_in_another_network(run, rng):
    arguments, generator = (*search_in_channels(rng), Annealing(10.0, 1.5, 0.3)), spawn(rng)
    expect_like_the_reference(
        run,
        lambda student: student.train_boundless_das(*deepcopy(arguments), generator),
        "In another network, six steps do not end where the docstring's steps do.",
    )


test_boundless_loop = public.test_boundless_loop


@check("train_boundless_das", tries=3)
def test_boundless_reaches_the_target(run, rng):
    (*arguments, _), _ = public.planted_search(rng, {"pair": 4, "one": 4})
    rest = Recipe(150, 64, 0.1), Annealing(0.05), spawn(rng)
    found = run(lambda student: student.train_boundless_das(*arguments, *rest))
    found = judges.expect_subspaces(found, {"pair": None, "one": None})
    total = sum(basis.shape[1] for basis in found.values())
    expect(total < 8, "All 8 columns are kept, where 3 are enough.", got=total)
    expect_high_iia(found, arguments, rng)


test_concept_1 = question(
    1,
    "D",
    {
        "A": "No weight is touched: the activation is turned, and then turned back.",
        "B": "With no swap, turning there and back changes nothing.",
        "C": "The same model, V1 AND V2, gives the labels at every angle.",
    },
)
test_concept_2 = question(
    2,
    "A",
    {
        "B": "The swap uses only basis @ basis.T, which any turn inside the subspace leaves alone.",
        "C": "No data enters basis @ basis.T, so there is no pair on which they could differ.",
        "D": "Neurons are one basis among many, with no special part in a swap.",
    },
)
test_concept_3 = question(
    3,
    "C",
    {
        "A": "Eight neurons reach 1.00, so a set of neurons does hold it.",
        "B": "The untrained network is the control for that, and DAS failed there.",
        "D": "Four are enough. Fewer might be too, as Boundless DAS would tell.",
    },
)
