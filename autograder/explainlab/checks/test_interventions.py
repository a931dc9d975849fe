"""Public checks of `interventions`."""

import torch
from torch import nn

from explainlab.checks.interventions_cases import (
    CHAIN,
    Failing,
    Skip,
    linear,
    normal,
    raises,
    spliced,
)
from explainlab.checks.probing import gradients, hook_count, weights_of
from explainlab.judging import check, expect, expect_close, expect_keys, expect_tensor
from explainlab.questions import answers_have_a_form
from explainlab_kit.addition import ADDITION, L1, L2, L3, addition_inputs, addition_network
from explainlab_kit.sites import Site

BASE = torch.tensor([[1.0, 3, 5], [2, 0, 1]])
SOURCE = torch.tensor([[4.0, 5, 6], [7, 1, 3]])
KEEP_GRADIENTS = "Look for .detach(), .data, torch.tensor(...) or torch.no_grad()."


def pair(first, second):
    return torch.tensor([float(first), float(second)])


def column(first, second):
    return pair(first, second).unsqueeze(1)


@check("run_causal_model")
def test_plain_run(run):
    got = run(
        lambda student: student.run_causal_model(ADDITION, BASE),
        on_error="A run without interventions raised an error.",
    )
    expect_keys(got, ["input", *ADDITION.equations])
    expect_close(got["input"], BASE, 'The entry "input" should be the inputs.')
    for name, values in {"S1": pair(4, 2), "w": pair(5, 1), "output": pair(9, 3)}.items():
        expect_close(got[name], values, f"Without interventions, {name} is wrong.")


@check("run_causal_model")
def test_intervention_reaches_effects(run):
    fixed = {"S1": pair(20, 0)}
    got = expect_keys(run(lambda s: s.run_causal_model(ADDITION, BASE, fixed)), ["S1", "output"])
    expect_close(
        got["S1"],
        pair(20, 0),
        "The intervened variable does not have the given value.",
        "Its equation must not be used at all.",
    )
    expect_close(
        got["output"],
        pair(25, 1),
        "With S1 held fixed, the output is wrong.",
        "Set the variable when its turn comes, so that later equations see the new value.",
        instead={"The intervention does not reach the variables that depend on it.": pair(9, 3)},
    )


@check("run_causal_model")
def test_intervention_leaves_no_trace(run):
    def probe(student):
        fixed = {"S1": pair(20, 0)}
        student.run_causal_model(ADDITION, BASE, fixed)
        return list(fixed), student.run_causal_model(ADDITION, BASE)

    names, later = run(probe)
    expect(names == ["S1"], "You changed the caller's dict of interventions.", got=names)
    expect_close(
        expect_keys(later, ["output"])["output"],
        pair(9, 3),
        "An intervention lasts into the next call.",
        "Do not write to model.equations, or keep values between calls.",
    )


@check("causal_interchange")
def test_one_variable(run):
    expect_close(
        run(lambda student: student.causal_interchange(ADDITION, BASE, {"S1": SOURCE})),
        pair(14, 9),
        "Interchanging S1 gives the wrong output.",
        "S1 comes from the source, and w from the base.",
        instead={
            "This is the base's own output: nothing was interchanged.": pair(9, 3),
            "This is the source's output: more than the named variable was taken.": pair(15, 11),
            "Base and source are swapped.": pair(10, 5),
        },
    )
    got = run(lambda student: student.causal_interchange(ADDITION, BASE, {}))
    expect_close(got, pair(9, 3), "With no sources, the output should be the base's own.")


@check("causal_interchange")
def test_a_source_for_each_variable(run, rng):
    base, one, other = (normal(rng, 4, 3) for _ in range(3))

    def output(total, double):
        return 2 * double.sum(1) + 10 * base[:, 0] + 100 * total.sum(1)

    expect_close(
        run(lambda s: s.causal_interchange(CHAIN, base, {"total": one, "double": other})),
        output(one, other),
        "Interchanging two variables gives the wrong output.",
        "Each variable takes its value from a plain run on its own source.",
        instead={
            "The first source decides both variables.": output(one, one),
            "The last source decides both variables.": output(other, other),
            "Only the last variable was interchanged.": output(base, other),
        },
        atol=1e-3,
    )


@check("read_activation")
def test_reads_a_slice(run, rng):
    network, inputs = Skip(rng), normal(rng, 3, 4)
    low = network.body.low(inputs)
    expect_close(
        run(lambda student: student.read_activation(network, inputs, Site("body.act", 1, 4))),
        low.tanh()[:, 1:4],
        "These are not the site's values.",
        "Index the layer's output with site.index(activation).",
        instead={
            "You read the layer's input, not its output.": low[:, 1:4],
            "You returned the whole layer, not the site's units.": low.tanh(),
        },
    )


@check("read_activation")
def test_reading_survives_an_in_place_layer(run, rng):
    network, inputs = nn.Sequential(linear(rng, 4, 6), nn.ReLU(inplace=True)), normal(rng, 8, 4)
    overwritten = "The next layer, which works in place, overwrote what you read."
    for site in (Site("0", 2, 6), Site("0", 0, 6)):
        values = network[0](inputs)[:, site.start :]
        expect_close(
            run(lambda student, site=site: student.read_activation(network, inputs, site)),
            values,
            "These are not the values that the layer returned.",
            "A slice shares memory with the layer's output. Clone it inside the hook.",
            instead={overwritten: values.relu()},
        )


@check("read_activation")
def test_reading_keeps_gradients(run, rng):
    network, inputs = nn.Sequential(linear(rng, 4, 6), nn.Tanh()), normal(rng, 1, 4)

    def probe(student):
        read = student.read_activation(network, inputs.requires_grad_(), Site("0", 2, 3))
        return gradients(read, [inputs, network[0].bias])

    expect_close(
        run(probe),
        [network[0].weight[2:3], torch.eye(6)[2]],
        "The gradient does not flow from the values back to the inputs and the weights.",
        KEEP_GRADIENTS,
    )


def expect_hooks_removed(run, rng, call, shape):
    """`call(student, network, inputs)` must leave the hooks as they were, whatever happens."""
    inputs = normal(rng, 3, 4)
    working, failing = (nn.Sequential(linear(rng, 4, 6), last) for last in (nn.Tanh(), Failing()))

    def probe(student):
        calls = []
        working[0].register_forward_hook(lambda *_: calls.append(1))
        result = call(student, working, inputs)
        calls.clear()
        working(inputs)
        left = hook_count(working)
        raised = raises(lambda: call(student, failing, inputs))
        return result, len(calls), left, raised, hook_count(failing)

    result, calls, left, raised, left_after_error = run(probe)
    expect_tensor(result, shape)
    expect(calls == 1, "You removed a hook that was not yours.", "Use your hook's own handle.")
    expect(left == 1, "A hook stays on the network.", "Call remove() on each hook's handle.")
    expect(raised, "An error in the forward pass was swallowed.", "Use `finally`, not `except`.")
    expect(
        left_after_error == 0,
        "A hook stays on the network when the forward pass raises an error.",
        "Remove it in a `finally` block.",
    )


@check("read_activation")
def test_reading_removes_its_hook(run, rng):
    expect_hooks_removed(run, rng, lambda s, n, x: s.read_activation(n, x, Site("0", 0, 2)), (3, 2))


@check("run_with_patches")
def test_patches_one_site(run):
    network, patch = addition_network(), column(100, 200)
    expect_close(
        run(lambda student: student.run_with_patches(network, BASE, {L3: patch})),
        column(105, 201),
        "With L3 overwritten, the addition network's output is wrong.",
        "The hook must return the changed output, with only the site's units replaced.",
        instead={
            "The patch has no effect.": column(9, 3),
            "The patch was added to the activation, and should replace it.": column(109, 203),
        },
    )
    got = run(lambda student: student.run_with_patches(network, BASE, {}))
    expect_close(got, column(9, 3), "With no patches, the output should be the plain one.")


@check("run_with_patches")
def test_patches_several_sites(run, rng):
    network, inputs = Skip(rng), normal(rng, 3, 4)
    one, two, three = (normal(rng, 3, 2) for _ in range(3))
    patches = {Site("body.high", 1, 3): one, Site("body.act", 0, 2): two}
    patches[Site("body.act", 3, 5)] = three
    act = network.body[:2](inputs)

    def output(low):
        return network.head(spliced(network.body.high(low), 1, one)) + inputs[:, :2]

    expect_close(
        run(lambda student: student.run_with_patches(network, inputs, patches)),
        output(spliced(spliced(act, 0, two), 3, three)),
        "With several sites, the output is wrong.",
        "A hook defined in a loop sees the loop's last site, unless you bind it: site=site.",
        instead={
            "Of two sites in one layer, only one was patched.": output(spliced(act, 3, three))
        },
    )


@check("run_with_patches")
def test_patching_writes_to_no_input(run, rng):
    network, inputs = nn.Sequential(nn.Identity(), linear(rng, 4, 2)), normal(rng, 3, 4)
    patch = normal(rng, 3, 2)
    got, after = run(
        lambda s: (s.run_with_patches(network, inputs, {Site("0", 1, 3): patch}), [inputs, patch])
    )
    expect_close(got, network(spliced(inputs, 1, patch)), "The patched output is wrong.")
    expect_close(
        after,
        [inputs, patch],
        "The patch was made in place, and changed the caller's tensor.",
        "Clone the activation, and write into the clone.",
    )


@check("run_with_patches")
def test_patching_keeps_gradients(run):
    network = addition_network()

    def probe(student):
        inputs, patch = BASE.clone().requires_grad_(), column(1, 2).requires_grad_()
        return gradients(student.run_with_patches(network, inputs, {L3: patch}), [patch, inputs])

    to_patch, to_inputs = run(probe)
    expect_close(to_patch, column(1, 1), "No gradient reaches the patch.", KEEP_GRADIENTS)
    expect_close(
        to_inputs,
        torch.tensor([[0.0, 0, 1], [0, 0, 1]]),
        "The gradient through the units that were not patched is wrong.",
        KEEP_GRADIENTS,
    )


@check("run_with_patches")
def test_patching_removes_its_hooks(run, rng):
    patches = {Site("0", 0, 2): normal(rng, 3, 2), Site("0", 4, 5): normal(rng, 3, 1)}
    expect_hooks_removed(run, rng, lambda s, n, x: s.run_with_patches(n, x, patches), (3, 6))


@check("interchange")
def test_the_addition_network(run):
    network = addition_network()
    at_l3, at_l1, nowhere = run(
        lambda s: [s.interchange(network, BASE, each) for each in ({L3: SOURCE}, {L1: SOURCE}, {})]
    )
    expect_close(
        at_l3,
        column(14, 9),
        "Interchanging L3 gives the wrong output.",
        "Read the site on the source, and patch it into a run on the base.",
        instead={
            "This is the base's own output: nothing was interchanged.": column(9, 3),
            "This is the source's own output: the base was not used.": column(15, 11),
            "Base and source are swapped.": column(10, 5),
        },
    )
    expect_close(at_l1, column(10, 5), "Interchanging L1 gives the wrong output.")
    expect_close(nowhere, column(9, 3), "With no sources, the output should be the base's own.")


@check("interchange")
def test_l2_changes_nothing(run, rng):
    network, base, source = addition_network(), addition_inputs(8, rng), 1e3 * normal(rng, 8, 3)
    expect_close(
        run(lambda student: student.interchange(network, base, {L2: source})),
        base.sum(1, keepdim=True),
        "Interchanging L2 changes the output, though its weight is 0.",
        "Only the site's own units may come from the source.",
    )


@check("interchange")
def test_a_source_for_each_site(run, rng):
    network = Skip(rng)
    base, one, other = (normal(rng, 3, 4) for _ in range(3))
    sources = {Site("body.act", 0, 3): one, Site("body.high", 2, 4): other}
    lower, high = network.body[:2], network.body.high

    def output(low_source, high_values):
        mixed = high(spliced(lower(base), 0, lower(low_source)[:, :3]))
        return network.head(spliced(mixed, 2, high_values[:, 2:4])) + base[:, :2]

    leaked = high(spliced(lower(other), 0, lower(one)[:, :3]))
    expect_close(
        run(lambda student: student.interchange(network, base, sources)),
        output(one, network.body(other)),
        "With two sites, the output is wrong.",
        "Read each site in a plain run on its own source. Then patch them all in one run.",
        instead={
            "One source was used for both sites.": output(one, network.body(one)),
            "Only the last site was interchanged.": output(base, network.body(other)),
            "One site's patch was active while another source was read.": output(one, leaked),
        },
    )


@check("interchange")
def test_interchange_keeps_gradients(run):
    network = addition_network()

    def probe(student):
        base, source = BASE.clone().requires_grad_(), SOURCE.clone().requires_grad_()
        output = student.interchange(network, base, {L3: source})
        found = gradients(output, [source, base, network.hidden.weight])
        return *found, hook_count(network), weights_of(network)

    to_source, to_base, to_weights, hooks, weights = run(probe)
    for got, expected, name in [
        (to_source, torch.tensor([[1.0, 1, 0]] * 2), "source"),
        (to_base, torch.tensor([[0.0, 0, 1]] * 2), "base"),
        (to_weights, torch.stack([BASE.sum(0), torch.zeros(3), SOURCE.sum(0)]), "weights"),
    ]:
        expect_close(got, expected, f"The gradient does not reach the {name}.", KEEP_GRADIENTS)
    expect(hooks == 0, "A hook stays on the network.")
    expect_close(weights, weights_of(network), "The network's weights were changed.")


@check("probe_r2")
def test_probe_reads_l2(run, rng):
    network, train, test = addition_network(), addition_inputs(30, rng), addition_inputs(20, rng)
    targets = [3 * inputs[:, :2].sum(1) + 50 for inputs in (train, test)]
    expect_close(
        run(lambda s: s.probe_r2(network, L2, train, targets[0], test, targets[1])),
        1.0,
        "L2 holds x + y, so a probe with an intercept and no penalty reads 3(x + y) + 50 exactly.",
        atol=1e-4,
    )


@check("probe_r2")
def test_probe_is_scored_on_held_out_inputs(run):
    # On the training rows the target is 2z, and the test rows break that rule.
    network, targets = addition_network(), torch.tensor([0.0, 2, 4, 6])
    train = torch.tensor([[0.0, 0, 0], [2, 0, 1], [4, 0, 2], [6, 0, 3]])
    test, test_targets = (
        torch.tensor([[1.0, 0, 3], [2, 0, 1], [6, 0, 2]]),
        torch.tensor([1.0, 2, 6]),
    )
    expect_close(
        run(lambda student: student.probe_r2(network, L1, train, targets, test, test_targets)),
        1 - 29 / 14,
        "R² is wrong for a probe that fails on the test inputs.",
        "Fit on the training activations. R² = 1 - Σ(target - guess)² / Σ(target - mean target)².",
        instead={
            "The probe was scored on the inputs that it was fitted on.": 1.0,
            "The probe was fitted on the test inputs.": 1 / 28,
            "Targets and guesses are swapped in the score.": 1 - 29 / 8,
            "R² was cut off at 0, and can be negative.": 0.0,
        },
        atol=1e-3,
    )


@check("largest_effect")
def test_effect_of_a_used_unit(run):
    network, values = addition_network(), torch.tensor([[-7.0], [12.0]])
    expect_close(
        run(lambda student: student.largest_effect(network, BASE.flip(0), L3, values)),
        11.0,
        "The largest effect at L3 is wrong.",
        "L3 is 2 and 4 for these inputs, and the values are -7 and 12.",
        instead={
            "Row i of the values was tried on row i of the inputs only.": 9.0,
            "The sign was kept: a fall counts as much as a rise.": 10.0,
            "This is the mean effect, not the largest.": 9.5,
            "The values were added to the activation, and should replace it.": 12.0,
            "This is the size of the patched output, not of its change.": 17.0,
        },
    )


@check("largest_effect")
def test_no_value_at_l2_has_an_effect(run, rng):
    network, inputs, values = addition_network(), addition_inputs(5, rng), 1e4 * normal(rng, 7, 1)
    at_l2, at_l1 = run(lambda s: [s.largest_effect(network, inputs, at, values) for at in (L2, L1)])
    expect_close(at_l2, 0.0, "L2 has the weight 0, so no value there has an effect.")
    expect_close(
        at_l1, (values - inputs[:, 2]).abs().max(), "The largest effect at L1 is wrong.", atol=0.1
    )


test_concepts = answers_have_a_form(count=3)
