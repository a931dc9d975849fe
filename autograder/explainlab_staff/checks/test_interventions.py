"""Hidden checks of `interventions`: other networks, other sites, and values from the seed."""

import torch
from torch import nn

from explainlab.checks import test_interventions as public
from explainlab.checks.interventions_cases import CHAIN, Recurrent, Skip, linear, normal, spliced
from explainlab.checks.probing import gradients, hook_count, weights_of
from explainlab.judging import check, expect, expect_close, expect_keys
from explainlab.questions import question
from explainlab_kit.addition import L1, L3, addition_network
from explainlab_kit.sites import Site

TUPLES = "Use activation_of(output), and with_activation(output, ...) to put a tensor back."
OTHER_DIMENSIONS = "site.index(activation) works for any number of dimensions, and any site.dim."


def network_with_a_dead_unit(rng):
    """A network, a unit of its layer "1" that nothing reads, and one that something does."""
    network = nn.Sequential(linear(rng, 4, 6), nn.Tanh(), linear(rng, 6, 3))
    dead, live = torch.randperm(6, generator=rng)[:2].tolist()
    network[2].weight.data[:, dead] = 0
    return network, Site("1", dead, dead + 1), Site("1", live, live + 1)


def convolutional():
    return nn.Sequential(nn.Conv2d(2, 4, 2), nn.Tanh(), nn.Flatten(), nn.Linear(4 * 3 * 4, 2))


@check("run_causal_model", weight=2)
def test_interventions_on_another_model(run, rng):
    inputs, total, first = normal(rng, 5, 3), normal(rng, 5), normal(rng, 5)
    got = run(lambda s: s.run_causal_model(CHAIN, inputs, {"first": first, "total": total}))
    output = 102 * total + 10 * first
    expected = {"total": total, "double": 2 * total, "output": output, "after": -output}
    expect_keys(got, expected)
    for name, values in expected.items():
        problem = "With two interventions on another causal model, a variable is wrong."
        expect_close(got[name], values, problem, atol=1e-3)


@check("run_causal_model")
def test_intervention_on_the_output(run, rng):
    inputs, output = normal(rng, 5, 3), normal(rng, 5)
    got = run(lambda student: student.run_causal_model(CHAIN, inputs, {"output": output}))
    problem = 'An intervention on "output" is ignored. It is a variable like any other.'
    expect_close(expect_keys(got, ["after"])["after"], -output, problem)


@check("run_causal_model")
def test_intervention_spares_its_causes(run, rng):
    inputs, double = normal(rng, 5, 3), normal(rng, 5)
    got = expect_keys(
        run(lambda s: s.run_causal_model(CHAIN, inputs, {"double": double})), ["total"]
    )
    expect_close(got["total"], inputs.sum(1), "An intervention changed one of its own causes.")


test_sources_of_variables = public.test_a_source_for_each_variable


@check("causal_interchange")
def test_interchange_on_another_model(run, rng):
    base, source = normal(rng, 5, 3), normal(rng, 5, 3)
    expect_close(
        run(lambda student: student.causal_interchange(CHAIN, base, {"total": source})),
        102 * source.sum(1) + 10 * base[:, 0],
        "On another causal model, the output is wrong.",
        'Return the variable "output", with everything that depends on the change recomputed.',
        atol=1e-3,
    )


test_reading_in_place = public.test_reading_survives_an_in_place_layer


@check("read_activation")
def test_reads_channels(run, rng):
    network, inputs = convolutional(), normal(rng, 3, 2, 4, 5)
    got = run(
        lambda student: student.read_activation(network, inputs, Site("0", 1, 3, dim=1)),
        on_error="Reading the channels of a convolution raised an error.",
    )
    problem = "The channels of a convolution are read wrongly."
    expect(getattr(got, "shape", None) == (3, 2, 3, 4), problem, OTHER_DIMENSIONS)
    expect_close(got, network[0](inputs)[:, 1:3], problem, OTHER_DIMENSIONS)


@check("read_activation")
def test_reads_from_a_tuple(run, rng):
    network, inputs = Recurrent(), normal(rng, 2, 5, 3)
    got = run(
        lambda student: student.read_activation(network, inputs, Site("lstm", 1, 3)),
        on_error="Reading a layer that returns a tuple raised an error.",
    )
    problem = "A layer that returns a tuple of sequences is read wrongly."
    expect(getattr(got, "shape", None) == (2, 5, 2), problem, f"{TUPLES} {OTHER_DIMENSIONS}")
    expect_close(got, network.lstm(inputs)[0][..., 1:3], problem, TUPLES)


test_several_sites = public.test_patches_several_sites


@check("run_with_patches")
def test_any_value_at_a_dead_unit(run, rng):
    network, dead, live = network_with_a_dead_unit(rng)
    inputs, patch = normal(rng, 6, 4), 1e3 * normal(rng, 6, 1)

    def probe(student):
        output = student.run_with_patches(network, inputs.requires_grad_(), {dead: patch})
        return (
            output,
            gradients(output, [inputs]),
            student.run_with_patches(network, inputs, {live: patch}),
        )

    at_dead, to_inputs, at_live = run(
        probe, on_error="Patching, or the backward pass after it, raised an error."
    )
    plain = network(inputs.requires_grad_())
    expect_close(at_dead, plain, "A patch at a unit with zero weights changed the output.")
    expect_close(to_inputs, gradients(plain, [inputs]), "The gradient at the inputs is wrong.")
    expected = network[2](spliced(network[:2](inputs), live.start, patch))
    expect_close(at_live, expected, "A patch at a unit that is used is wrong.", atol=1e-2)


@check("run_with_patches")
def test_patches_channels_and_tuples(run, rng):
    network, inputs, patch = convolutional(), normal(rng, 3, 2, 4, 5), normal(rng, 3, 2, 3, 4)
    got = run(
        lambda student: student.run_with_patches(network, inputs, {Site("0", 1, 3, dim=1): patch}),
        on_error="Patching the channels of a convolution raised an error.",
    )
    expected = network[1:](spliced(network[0](inputs), 1, patch))
    expect_close(
        got, expected, "The channels of a convolution are patched wrongly.", OTHER_DIMENSIONS
    )

    recurrent, tokens, values = Recurrent(), normal(rng, 3, 5, 3), normal(rng, 3, 5, 2)
    got = run(
        lambda student: student.run_with_patches(recurrent, tokens, {Site("lstm", 2, 4): values}),
        on_error="Patching a layer that returns a tuple raised an error.",
    )
    states, (last, _) = recurrent.lstm(tokens)
    expected = torch.cat([states[..., :2], values], dim=-1).sum(1) + last[0]
    expect_close(got, expected, "A layer that returns a tuple is patched wrongly.", TUPLES)


test_sources_of_sites = public.test_a_source_for_each_site


@check("interchange")
def test_interchange_at_a_dead_unit(run, rng):
    network, dead, live = network_with_a_dead_unit(rng)
    base, one, other = (normal(rng, 6, 4) for _ in range(3))
    at_dead, at_both = run(
        lambda s: [
            s.interchange(network, base, at) for at in ({dead: one}, {live: other, dead: one})
        ]
    )
    expect_close(at_dead, network(base), "Interchanging a unit with zero weights has an effect.")
    taken = network[:2](other)[:, live.start : live.end]
    expected = network[2](spliced(network[:2](base), live.start, taken))
    expect_close(at_both, expected, "With two sites in one layer, the output is wrong.")


@check("interchange")
def test_interchange_of_a_whole_layer(run, rng):
    network, base, source = convolutional(), normal(rng, 3, 2, 4, 5), normal(rng, 3, 2, 4, 5)
    expect_close(
        run(lambda student: student.interchange(network, base, {Site("1", 0, 4, dim=1): source})),
        network(source),
        "Interchanging a whole layer should give the source's output.",
    )


@check("probe_r2", weight=2)
def test_probe_on_another_network(run, rng):
    network, train, test = Skip(rng), normal(rng, 24, 4), normal(rng, 15, 4)
    targets, test_targets = (inputs[:, 0] + inputs[:, 1] ** 2 + 3 for inputs in (train, test))
    site = Site("body.act", 1, 4)
    got, hooks, weights = run(
        lambda student: (
            student.probe_r2(network, site, train, targets, test, test_targets),
            hook_count(network),
            weights_of(network),
        )
    )
    fit, held_out = (
        nn.functional.pad(network.body[:2](inputs)[:, 1:4].double(), (0, 1), value=1)
        for inputs in (train, test)
    )
    errors = held_out @ fit.pinverse() @ targets.double() - test_targets
    r2 = 1 - errors.square().mean() / test_targets.var(correction=0)
    problem = "R² is wrong on a site of several units."
    advice = "Fit with an intercept, and compare the errors with the test targets' own spread."
    against_train = 1 - errors.square().mean() / (test_targets - targets.mean()).square().mean()
    instead = {"R² was measured against the mean of the training targets.": against_train}
    expect_close(got, r2, problem, advice, instead, rtol=2e-3, atol=2e-3)
    expect(hooks == 0, "A hook stays on the network.")
    expect_close(weights, weights_of(network), "The network's weights were changed.")


@check("largest_effect", weight=2)
def test_effect_with_the_dead_unit_elsewhere(run, rng):
    network, dead, live = network_with_a_dead_unit(rng)
    inputs, values = normal(rng, 5, 4), 30 * normal(rng, 3, 1)
    at_dead, at_live = run(
        lambda s: [s.largest_effect(network, inputs, site, values) for site in (dead, live)]
    )
    expect_close(at_dead, 0.0, "A unit whose outgoing weights are 0 has no effect.", atol=1e-4)
    moves = values - network[:2](inputs)[:, live.start]
    expected = moves.abs().max() * network[2].weight[:, live.start].abs().max()
    problem = "With several output units, the largest effect is wrong."
    expect_close(at_live, expected, problem, "Take absolute values first, then the maximum of all.")


@check("largest_effect")
def test_effect_of_a_wide_site(run, rng):
    network, inputs, values = Skip(rng), normal(rng, 4, 4), 3 * normal(rng, 6, 3)
    # The largest effect comes from neither the first value nor the last.
    values[2] *= 20
    got, hooks = run(
        lambda student: (
            student.largest_effect(network, inputs, Site("body.high", 1, 4), values),
            hook_count(network),
        )
    )
    moves = values[:, None] - network.body(inputs)[:, 1:4]
    expected = (moves @ network.head.weight[:, 1:4].T).abs().max()
    expect_close(got, expected, "On a site of several units, the largest effect is wrong.")
    expect(hooks == 0, "A hook stays on the network.")


def leaves_the_mode(exercise, call, answer):
    """`call(student, network, x)` must give `answer(x)`, in the mode that the network is in."""

    @check(exercise)
    def test(run, rng):
        network, inputs = addition_network(), normal(rng, 8, 3)

        def probe(student):
            return [
                (call(student, network.train(mode), inputs), network.training)
                for mode in (True, False)
            ]

        results, modes = zip(*run(probe), strict=True)
        problem = "The result is wrong for other inputs."
        expect_close(results[0], answer(inputs), problem, rtol=2e-3, atol=1e-3)
        expect(
            modes == (True, False),
            "The network was left in another mode than it came in.",
            "Do not call train() or eval() on it.",
        )

    return test


test_reading_mode = leaves_the_mode(
    "read_activation", lambda s, network, x: s.read_activation(network, x, L1), lambda x: x[:, 2:]
)
test_patching_mode = leaves_the_mode(
    "run_with_patches",
    lambda student, network, x: student.run_with_patches(network, x, {L3: x[:, 2:]}),
    lambda x: 2 * x[:, 2:],
)
test_interchange_mode = leaves_the_mode(
    "interchange",
    lambda student, network, x: student.interchange(network, x, {L3: 0 * x}),
    lambda x: x[:, 2:],
)
test_probe_mode = leaves_the_mode(
    "probe_r2",
    lambda student, network, x: student.probe_r2(network, L1, x, x[:, 2], x, x[:, 2] + 1),
    lambda x: 1 - 1 / x[:, 2].var(correction=0),
)
test_effect_mode = leaves_the_mode(
    "largest_effect",
    lambda student, network, x: student.largest_effect(network, x, L1, x[:, 2:]),
    lambda x: x[:, 2].max() - x[:, 2].min(),
)

test_concept_1 = question(
    1,
    "B",
    {
        "A": "A probe reads L2 perfectly, and L2's weight on the output is 0.",
        "C": "L2 and L3 both hold x + y. A probe on one unit says nothing of the others.",
        "D": "A probe never runs the layers above the unit, so it cannot know what they ignore.",
    },
)
test_concept_2 = question(
    2,
    "D",
    {
        "A": "That is the base's own output, but L1 and L3 are overwritten and both are used.",
        "B": "That adds all three units. Look at L2's weight on the output.",
        "C": "That is L1 + L2. Look at which unit's weight on the output is 0.",
    },
)
test_concept_3 = question(
    3,
    "C",
    {
        "A": "L3 is used, yet the sources (1, 3, 5) and (2, 2, 0) give it the same value.",
        "B": "No interchange at L2 changes the output, and L2 holds x + y.",
        "D": "Zero weights would explain it, but so would a source that gives the same value.",
    },
)
