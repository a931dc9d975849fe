"""Public checks of `das`."""

import math

import torch

from explainlab.checks import das_judges as judges
from explainlab.checks.das_cases import (
    SIGNS,
    SITE,
    PlainSteps,
    fixed_search,
    frame,
    planted,
    sign_inputs,
    state_of,
    true_subspaces,
    unsettled,
)
from explainlab.checks.interventions_cases import normal, spliced
from explainlab.checks.probing import gradients, spawn, weights_of
from explainlab.judging import check, expect, expect_close, expect_keys, expect_tensor
from explainlab.questions import answers_have_a_form
from explainlab_kit.boolean import and_network
from explainlab_kit.recipes import Recipe
from explainlab_kit.subspaces import Annealing, random_subspaces


def sixteenths(*counts):
    return [count / 16 for count in counts]


@check("rotation_iia", weight=2)
def test_four_turns(run):
    network = and_network()
    expect_close(
        run(lambda student: [student.rotation_iia(network, turn) for turn in (0, 90, -20, 20)]),
        sixteenths(15, 11, 16, 13),
        "For turns of 0°, 90°, −20° and 20°, the IIA is wrong.",
        "Activations are rows: `h @ R.T` turns them, and `h @ R` turns them back.",
        instead={
            "You turn the wrong way: clockwise.": sixteenths(15, 11, 13, 16),
            "Nothing is patched.": sixteenths(12, 12, 12, 12),
            "The angle is read as radians, and it is in degrees.": sixteenths(15, 11, 11, 11),
            "The result is not turned back, or not the opposite way.": sixteenths(15, 12, 16, 13),
            "The wrong coordinate is swapped, the labels are V2's, or base and source are "
            "mixed up.": sixteenths(11, 15, 10, 11),
            "The labels are the base's own, not the counterfactual ones.": sixteenths(
                13, 11, 12, 15
            ),
            "You return a count, not a share.": [15, 11, 16, 13],
        },
    )


@check("rotation_iia")
def test_fractions_of_a_degree(run):
    network = and_network()
    got = run(lambda student: [student.rotation_iia(network, turn) for turn in (-23.6, -13.9)])
    cut = {"The angle is cut to a whole number of degrees.": sixteenths(16, 15)}
    expect_close(got, sixteenths(15, 16), "At −23.6° and −13.9°, the IIA is wrong.", instead=cut)


@check("rotation_iia")
def test_other_weights(run):
    # At a quarter turn h is (−q, p), so this readout is p + q again.
    turned, agreeable = and_network(90, (-1.0, 1.0), -1.5), and_network(bias=9.0)
    cases = [(turned, -90), (turned, 90), (turned, 0), (agreeable, -20)]
    got, after = run(lambda s: ([s.rotation_iia(*case) for case in cases], weights_of(turned)))
    expect_close(
        got,
        sixteenths(16, 16, 10, 4),
        "The IIA is wrong for a network with other weights.",
        "Take activations and logits from the network that you are given, and labels from AND.",
    )
    expect_close(after, weights_of(turned), "You changed the network's weights.")


@check("swap_subspace")
def test_swaps_known_coordinates(run, rng):
    axes, base, source = frame(rng, 5), normal(rng, 3, 5), normal(rng, 3, 5)
    swapped, rows = spliced(base, 0, source[:, :2]), torch.arange(5) < 2
    arguments = base @ axes.T, source @ axes.T, axes[:, :2]
    expect_close(
        run(lambda student: student.swap_subspace(*arguments)),
        swapped @ axes.T,
        "The result does not have the source's coordinates inside, and the base's outside.",
        "`x @ basis` gives coordinates, and `coordinates @ basis.T` turns them into a vector.",
        instead={
            "Base and source are swapped.": spliced(source, 0, base[:, :2]) @ axes.T,
            "The base's part outside the subspace is lost.": source * rows @ axes.T,
            "The source's part is added to the base's, and should replace it.": (
                (base + source * rows) @ axes.T
            ),
            "The first units were swapped, whatever the basis.": (
                spliced(arguments[0], 0, arguments[1][:, :2])
            ),
        },
    )


@check("swap_subspace")
def test_only_the_subspace_counts(run, rng):
    base, source = normal(rng, 2, 3, 5), normal(rng, 2, 3, 5)
    neurons = torch.eye(5)[:, 1:4]
    bases = [neurons, neurons @ frame(rng, 3)]
    plain, turned = run(
        lambda student: [student.swap_subspace(base, source, basis) for basis in bases],
        on_error="Your code raised an error with several dimensions before the units.",
    )
    wanted = torch.cat([base[..., :1], source[..., 1:4], base[..., 4:]], dim=-1)
    expect_close(plain, wanted, "Columns of the identity matrix should give a swap of neurons.")
    expect_close(turned, wanted, "Another basis of the same subspace should give the same result.")


@check("swap_subspace")
def test_swap_keeps_gradients_and_arguments(run):
    base, source, basis = (torch.tensor(x) for x in ([[1.0, 2]], [[4.0, 7]], [[1.0], [0]]))
    got, after = run(lambda s: (s.swap_subspace(base, source, basis), [base, source, basis]))
    expect_close(got, torch.tensor([[4.0, 2]]), "A swap of the first of two units is wrong.")
    expect_close(after, [base, source, basis], "You changed one of the arguments in place.")

    def probe(student):
        leaves = [tensor.clone().requires_grad_() for tensor in (base, source, basis)]
        at_base, at_source, at_basis = gradients(student.swap_subspace(*leaves), leaves)
        return {"base": at_base[0], "source": at_source[0], "basis": at_basis[1]}

    got = run(probe)
    for name, wanted in {"base": [0.0, 1], "source": [1.0, 0], "basis": [8.0]}.items():
        problem = f"The gradient that reaches the {name} is wrong or missing."
        expect_close(got[name], torch.tensor(wanted), problem, judges.KEEP_GRADIENTS)


@check("orthonormalize", weight=2)
def test_undoes_a_triangular_mix(run, rng):
    # Gram–Schmidt undoes exactly this: each column is stretched, and mixed with those before it.
    axes = frame(rng, 6)[:, :4]
    for truth in (axes, -axes):
        mixed = truth @ (normal(rng, 4, 4).triu(1) + torch.diag(torch.tensor([2.0, 1, 3, 0.5])))
        matrices = {"b": mixed[:, :3].clone(), "a": mixed[:, 3:].clone()}
        got, after = run(lambda s, matrices=matrices: (s.orthonormalize(matrices), matrices))
        columns = torch.cat(list(judges.expect_subspaces(got, {"b": 3, "a": 1}, 6).values()), 1)
        expect_close(
            (columns.float().T @ truth).abs(),
            torch.eye(4),
            "The columns are orthonormal, but they are not those of Gram–Schmidt.",
            "Go from left to right, in the dict's own order.",
            atol=1e-3,
        )
        advice = "The signs of the diagonal of QR's R tell which columns it flipped."
        expect_close(columns, truth, "Some columns have the wrong sign.", advice, atol=1e-3)
        expect_close(after, matrices, "You changed the matrices in place.")


@check("orthonormalize")
def test_orthonormalize_keeps_gradients(run):
    matrices = {"a": torch.tensor([[2.0], [0], [0]]), "b": torch.tensor([[0.0], [4], [0]])}

    def probe(student):
        leaves = [matrix.requires_grad_() for matrix in matrices.values()]
        got = student.orthonormalize(matrices)
        return gradients(got["a"] + 3 * got["b"], leaves)

    expect_close(
        run(probe, on_error="Your code raised an error on matrices that require gradients."),
        [torch.tensor([[0.0], [-1], [0.5]]), torch.tensor([[0.0], [0], [0.75]])],
        "The gradient that reaches the matrices is wrong or missing.",
        judges.KEEP_GRADIENTS,
    )


@check("subspace_interchange")
def test_interchanges_one_variable(run, rng):
    network, axes = planted(rng)
    subspaces, base, source = {"V": axes[:, :2]}, normal(rng, 4, 8), normal(rng, 4, 8)
    expect_close(
        run(lambda s: s.subspace_interchange(network, SITE, subspaces, base, {"V": source})),
        network(spliced(base, 0, source[:, :2])),
        "With one variable, the output is wrong.",
        "Read the site for the base and the source, swap, and patch the result into the base.",
        instead={
            "Nothing is patched.": network(base),
            "The whole site was swapped, not the subspace.": network(source),
            "Base and source are swapped.": network(spliced(source, 0, base[:, :2])),
        },
        atol=1e-4,
    )


@check("subspace_interchange")
def test_interchanges_several_variables(run, rng):
    judges.expect_several_variables(run, rng, judges.hard_swap)


@check("subspace_interchange")
def test_interchanges_channels(run, rng):
    judges.expect_channels(run, rng, judges.hard_swap)


@check("subspace_interchange")
def test_interchange_keeps_gradients(run, rng):
    judges.expect_gradients_and_no_trace(run, rng, judges.hard_swap)


@check("subspace_accuracy", weight=2)
def test_scores_known_pairs(run, rng):
    network, axes = planted(rng, solves_signs=True)
    # This subspace misses the second sign of the pair: rows 1, 2 and 3 change that one.
    subspaces = {"pair": axes[:, :1], "one": axes[:, 2:3]}
    base, pair, one = torch.ones(3, 10, 8)
    pair[0, 0] = pair[1:4, 1] = one[4, 2] = -1
    sources = {"pair": pair, "one": one}
    got = run(lambda s: s.subspace_accuracy(network, SIGNS, SITE, subspaces, base, sources))
    fields = ["iia", "changed_share", "changed_iia"]
    expect_keys(got, fields)
    expect_close(
        [got[name] for name in fields],
        [0.7, 0.5, 0.4],
        "The IIA, the share that should change and the IIA on those are not all right.",
        "score_interchanges takes the predictions, the counterfactual labels and the base labels.",
        instead={
            "Predictions are scored against the base's own labels.": [0.8, 0.5, 0.6],
            "The counterfactual labels serve as the base labels too.": [0.7, 0.0, math.nan],
            "Nothing is patched.": [0.5, 0.5, 0.0],
            "The whole site was swapped, not the subspace.": [0.9, 0.5, 0.8],
        },
    )


@check("subspace_accuracy")
def test_scores_in_evaluation_mode(run, rng):
    network, axes = planted(rng, solves_signs=True)
    network, sources = unsettled(network), {"pair": sign_inputs(60, rng)}
    arguments = network, SIGNS, SITE, true_subspaces(axes), sign_inputs(60, rng), sources
    got, after = run(lambda s: (s.subspace_accuracy(*arguments), state_of(network)))
    advice = "Use `with evaluating(network):`."
    iia = expect_keys(got, ["iia"])["iia"]
    for key, before in state_of(network).items():
        expect_close(after[key], before, judges.CHANGES[key], advice)
    expect_close(iia, 1.0, "With dropout off, the true subspace has an IIA of 1.", advice)
    network.eval()
    _, after = run(lambda s: (s.subspace_accuracy(*arguments), state_of(network)))
    expect(not any(after["modes"]), judges.CHANGES["modes"], "It came in evaluation mode.")


@check("train_das")
def test_search_loop(run, rng):
    judges.expect_a_tidy_loop(run, rng, judges.plain_search)


@check("train_das")
def test_search_freezes_the_network(run, rng):
    judges.expect_frozen(run, rng, judges.plain_search)


@check("train_das")
def test_search_forgets_old_gradients(run, rng):
    judges.expect_fresh_gradients(run, rng, judges.plain_search)


def first_column(found):
    return judges.expect_subspaces(found, {"pair": None, "one": None}, 4)["pair"][:, 0].tolist()


@check("train_das", weight=2)
def test_four_recorded_steps(run):
    arguments = fixed_search()
    expect_close(
        first_column(run(lambda student: student.train_das(*arguments, torch.Generator()))),
        [0.9221, -0.0321, -0.3102, -0.2289],
        "After four steps, the first column is not where the docstring's steps take it.",
        "Go through the steps again: the rolls, the labels, the mean, and the recipe's schedule.",
        instead={
            "You train on the base's own labels.": [0.9549, 0.1425, 0.2399, 0.1016],
            "All variables have the same source.": [1.0, 0.0, 0.0, 0.0],
            "The loss is a sum, and should be a mean.": [0.8568, 0.1036, -0.4634, 0.201],
            "The learning rate does not follow recipe.schedule.": [
                0.7689,
                -0.0429,
                -0.5371,
                -0.344,
            ],
            "The matrices are not orthonormalized inside the loop.": [
                0.9607,
                0.1524,
                -0.1959,
                0.1241,
            ],
        },
        atol=1e-3,
    )


def planted_search(rng, widths):
    network, axes = planted(rng, solves_signs=True)
    start = random_subspaces(SITE, widths, rng)
    return (network, SIGNS, SITE, start, sign_inputs, Recipe(100, 64, 0.1)), axes


@check("train_das", tries=3)
def test_finds_planted_subspaces(run, rng):
    widths, generator = {"pair": 2, "one": 1}, spawn(rng)
    arguments, axes = planted_search(rng, widths)
    found = run(lambda student: student.train_das(*arguments, generator))
    judges.expect_planted_subspaces(judges.expect_subspaces(found, widths), axes)


@check("soft_interchange", weight=2)
def test_recorded_shares(run, rng):
    network, axes = planted(rng)
    base, source, width = normal(rng, 4, 8), normal(rng, 4, 8), torch.tensor(1.5)
    arguments = network, SITE, {"V": axes[:, :3]}, {"V": width}, 0.5, base, {"V": source}

    def output(*shares):
        return network(torch.lerp(base, source, torch.tensor([*shares, 0, 0, 0, 0, 0])))

    expect_close(
        run(lambda student: student.soft_interchange(*arguments)),
        output(0.880797, 0.5, 0.119203),
        "With width 1.5 and temperature 0.5, the three shares should be 0.88, 0.5 and 0.12.",
        "Scale the gap between the source's and the base's coordinates by the shares, once.",
        instead={
            "The 0.5 is missing from i + 0.5.": output(0.952574, 0.731059, 0.268941),
            "The temperature is not used.": output(0.731059, 0.5, 0.268941),
            "You multiply by the temperature, and should divide.": output(0.622459, 0.5, 0.377541),
            "The shares rise along the columns, and should fall.": output(0.119203, 0.5, 0.880797),
            "The shares are applied twice.": output(0.775803, 0.25, 0.014209),
        },
        atol=1e-3,
    )


@check("soft_interchange")
def test_gradient_reaches_the_width(run, rng):
    network, axes = planted(rng)
    base, source, width = normal(rng, 1, 8), normal(rng, 1, 8), torch.tensor(0.5)
    arguments = network, SITE, {"V": axes[:, :1]}, {"V": width}, 0.25, base, {"V": source}

    def probe(student):
        width.requires_grad_()
        return gradients(student.soft_interchange(*arguments), [width])[0]

    # At its middle the sigmoid's slope is 1/4, which this temperature makes 1.
    whole = (network(spliced(base, 0, source[:, :1])) - network(base)).sum()
    problem = "The gradient that reaches the width is wrong or missing."
    expect_close(run(probe), whole, problem, judges.KEEP_GRADIENTS, atol=1e-3)


@check("soft_interchange")
def test_a_wide_soft_interchange_is_a_hard_one(run, rng):
    judges.expect_several_variables(run, rng, judges.wide_soft_swap)
    judges.expect_channels(run, rng, judges.wide_soft_swap)
    judges.expect_gradients_and_no_trace(run, rng, judges.wide_soft_swap)


@check("soft_interchange")
def test_each_variable_counts_its_own_columns(run, rng):
    (network, axes), (base, source) = planted(rng), normal(rng, 2, 4, 8)
    subspaces, widths = {"a": axes[:, :3], "b": axes[:, 3:6]}, torch.tensor([1.0, 2])
    arguments = network, SITE, subspaces, dict(zip("ab", widths, strict=True)), 0.01, base
    expect_close(
        run(lambda student: student.soft_interchange(*arguments, dict.fromkeys("ab", source))),
        network(torch.lerp(base, source, torch.tensor([1.0, 0, 0, 1, 1, 0, 0, 0]))),
        "With two variables of widths 1 and 2, the wrong columns are swapped.",
        "Each variable has its own width, and i counts from 0 in each variable's own basis.",
        atol=1e-3,
    )


@check("train_boundless_das")
def test_boundless_loop(run, rng):
    judges.expect_a_tidy_loop(run, rng, judges.free_search)
    judges.expect_frozen(run, rng, judges.free_search)
    judges.expect_fresh_gradients(run, rng, judges.free_search)


@check("train_boundless_das", weight=2)
def test_the_penalty_alone_sets_the_widths(run, rng):
    # With equal rows the swap does nothing, and one step at rate 1 takes the penalty off a width.
    network, model, site, _, sample, _ = judges.search_arguments(rng, torch.ones(6, 8))
    start = random_subspaces(SITE, {"pair": 5, "one": 3}, rng)
    arguments, generator = (network, model, site, start, sample, PlainSteps(1, 6, 1.0)), spawn(rng)
    found = run(
        lambda student: [
            student.train_boundless_das(*arguments, Annealing(penalty), generator)
            for penalty in (1.3, 1.7, 3.4)
        ]
    )
    bases = [expect_keys(each, start)[name] for each in found for name in start]
    expect_close(
        [expect_tensor(basis, (8, None), "A basis").shape[1] for basis in bases],
        [4, 2, 3, 1, 2, 1],
        "The widths (5, 3), less a penalty of 1.3, 1.7 or 3.4, keep the wrong numbers of columns.",
        "Add the penalty times the sum of the widths to the loss, and round at the end.",
        instead={
            "No column is dropped: the widths do not fall, or are not used.": [5, 3] * 3,
            "The widths are rounded down, not to the nearest.": [3, 1, 3, 1, 1, 1],
            "The penalty is on the mean of the widths, not their sum.": [4, 2, 4, 2, 3, 1],
            "A variable is left with no column.": [4, 2, 3, 1, 2, 0],
        },
    )
    kept = {"pair": start["pair"][:, :4], "one": start["one"][:, :2]}
    expect_close(found[0], kept, "You keep other columns than the first ones.", atol=1e-4)


@check("train_boundless_das", weight=2)
def test_four_recorded_boundless_steps(run):
    arguments = *fixed_search(), Annealing(0.3, 1.0, 0.2)
    expect_close(
        first_column(run(lambda s: s.train_boundless_das(*arguments, torch.Generator()))),
        [0.9317, 0.0176, -0.321, -0.1693],
        "After four steps, the first column is not where the docstring's steps take it.",
        "Go through the steps again: the temperature, the rolls, the labels and the schedule.",
        instead={
            "The temperature does not fall.": [0.9451, 0.0037, -0.2874, -0.1555],
            "You train on the base's own labels.": [0.9619, 0.0204, 0.2486, 0.1116],
            "The interchange is hard, and should be soft.": [0.9221, -0.0321, -0.3102, -0.2289],
        },
        atol=1e-3,
    )


test_concepts = answers_have_a_form(count=3)
