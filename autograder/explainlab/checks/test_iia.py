"""Public checks of `iia`."""

import math

import torch
from torch import nn

from explainlab.checks.iia_cases import (
    CAP,
    CHAIN,
    CHAIN_SITES,
    DROPOUT,
    GATE,
    THIRDS,
    capped_network,
    capped_total,
    conv_network,
    digits,
    expect_agreement,
    expect_scores,
    expect_step_gradients,
    gate_pairs,
    in_both_modes,
    share,
    total,
    watch_training,
)
from explainlab.checks.probing import spawn
from explainlab.judging import (
    check,
    expect,
    expect_close,
    expect_items,
    expect_number,
    expect_tensor,
)
from explainlab.questions import answers_have_a_form
from explainlab_kit.counterfactuals import Scores
from explainlab_kit.equality import EQUALITY, RECIPE, equality_inputs, equality_network
from explainlab_kit.sites import Site


@check("task_accuracy", weight=2)
def test_accuracy_is_the_share_of_right_predictions(run, rng):
    inputs, network = torch.cat([digits(100, rng), digits(51, rng) % 4]), capped_network()
    right = share((inputs <= CAP).all(dim=1))
    expect_close(
        run(lambda student: student.task_accuracy(network, CHAIN, inputs)),
        right,
        "The accuracy is wrong.",
        'Compare the largest logit of each row, of however many classes, with the "output".',
        instead={
            "You returned the share of errors.": 1 - right,
            "You returned a percentage, not a share from 0 to 1.": 100 * right,
            "You returned the number of right predictions, not their share.": right * len(inputs),
        },
    )


@check("task_accuracy")
def test_accuracy_is_measured_in_evaluation_mode(run, rng):
    inputs = digits(200, rng)
    training, plain = in_both_modes(
        run, lambda student, net: student.task_accuracy(net, CHAIN, inputs)
    )
    expect_close(plain, share((inputs <= CAP).all(dim=1)), "The accuracy is wrong.")
    expect_close(training, plain, DROPOUT)


@check("train_on_task", weight=2)
def test_each_step_descends_its_own_cross_entropy(run, rng):
    network = nn.Linear(3, 3, bias=False).double()
    steps = watch_training(
        run, rng, network, lambda student, net, *rest: student.train_on_task(net, THIRDS, *rest)
    )
    gradients = []
    for step in steps:
        inputs, truth = step["inputs"], torch.eye(3)[total(step["inputs"]).long() % 3]
        chances = (inputs @ step["weights"][0].T).softmax(dim=1)
        surprise = -(truth * chances.log()).sum(dim=1)
        twice = -(truth * chances.log_softmax(dim=1)).sum(dim=1)
        expect_close(
            step["loss"],
            surprise.mean(),
            "A recorded loss is not the mean cross-entropy of its batch before the update.",
            "`cross_entropy(logits, labels)` takes raw logits, and averages over the batch.",
            instead={
                "The loss is summed over the batch, not averaged.": surprise.sum(),
                "The softmax is applied twice: cross_entropy has its own.": twice.mean(),
            },
        )
        gradients.append((chances - truth).T @ inputs / len(inputs))
    expect_step_gradients([step["gradients"][0] for step in steps], gradients)


@check("train_on_task", tries=3)
def test_training_reaches_the_target(run, rng):
    network, generator, held_out = equality_network(rng), spawn(rng), equality_inputs(5000, rng)

    def probe(student):
        student.train_on_task(network, EQUALITY, equality_inputs, RECIPE, generator)
        return student.task_accuracy(network, EQUALITY, held_out)

    accuracy = expect_number(run(probe), "The accuracy")
    expect(
        0.99 <= accuracy <= 1, "The trained network misses the target.", "", "0.99 to 1", accuracy
    )


def expect_pairs(got):
    bases, sources = expect_items(got, 2, "The result, (bases, sources),")
    expect_tensor(bases, (None, 3), "The batch of bases")
    return bases, expect_tensor(sources, bases.shape, "The batch of sources")


def _expect_balance(run, rng, changing, steady):
    base, source, changes = gate_pairs(changing, steady, rng)
    got, *after = run(
        lambda student: (student.balanced_pairs(GATE, "P", base, source), base, source)
    )
    expect_close(after, [base, source], "You changed `base` or `source` in place.")
    kept_base, kept_source = expect_pairs(got)
    kept = kept_base[:, 2].long().clamp(0, len(base) - 1)
    expect_close(
        [kept_base, kept_source],
        [base[kept], source[kept]],
        "The pairs that you return are not pairs that you were given.",
        "Index `base` and `source` with the same rows.",
        instead={"You returned the sources first.": [source[kept], base[kept]]},
    )
    expect(len(kept.unique()) == len(kept), "A pair is repeated.", "Drop pairs; do not copy any.")
    counts = [int(changes[kept].sum()), int((~changes[kept]).sum())]
    wanted = [min(changing, steady)] * 2
    expect(
        counts[0] == counts[1],
        "The interchange does not change the label of exactly half of your pairs.",
        "Compare the label under the interchange with the base's own. Neither the source's label "
        "nor the variable's value tells you that, and either kind may be the rarer one.",
        f"{wanted} changing and other pairs",
        counts,
    )
    expect(counts == wanted, "You dropped pairs of the rarer kind.", "", wanted, counts)


@check("balanced_pairs", weight=2)
def test_balances_when_few_labels_change(run, rng):
    _expect_balance(run, rng, int(torch.randint(17, 25, (), generator=rng)), 96)


@check("balanced_pairs")
def test_balances_when_most_labels_change(run, rng):
    _expect_balance(run, rng, 60, int(torch.randint(17, 25, (), generator=rng)))


@check("balanced_pairs")
def test_refuses_pairs_of_one_kind(run, rng):
    _expect_balance(run, rng, 1, 12)
    cases = [gate_pairs(*counts, rng)[:2] for counts in [(0, 12), (8, 0)]]

    def refused(student, base, source):
        try:
            student.balanced_pairs(GATE, "P", base, source)
        except ValueError:
            return True
        return False

    got = run(lambda student: [refused(student, *case) for case in cases])
    expect(all(got), "Pairs that are all of one kind should raise a ValueError.")


def _scored(run, predictions, counterfactual, plain):
    def probe(student):
        scores = student.score_interchanges(predictions, counterfactual, plain)
        return scores, isinstance(scores, Scores)

    got, is_scores = run(probe)
    expect(is_scores, "The result should be a Scores.", "Return `Scores(iia=..., ...)`.")
    return got


@check("score_interchanges", weight=2)
def test_scores_count_the_right_pairs(run, rng):
    # Prediction, counterfactual label and base label: two kinds of steady pair, three of changed.
    kinds = torch.tensor([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [2, 1, 0]])
    counts = torch.tensor([40, 1, 4, 19, 9]) + torch.randint(3, (5,), generator=rng)
    rows = kinds.repeat_interleave(counts, dim=0)
    rows = (rows + torch.randint(3, (len(rows), 1), generator=rng)) % 3
    got = _scored(run, *rows[torch.randperm(len(rows), generator=rng)].T)
    kept, strayed, followed, ignored, lost = (counts / counts.sum()).tolist()
    changed = followed + ignored + lost
    expect_scores(
        got,
        {"iia": kept + followed},
        "`iia` is wrong.",
        instead={"`iia` compares the predictions with the base labels.": kept + ignored},
    )
    expect_scores(
        got,
        {"changed_share": changed},
        "`changed_share` is wrong.",
        "It depends on the causal model alone, and not on the network.",
        instead={
            "`changed_share` counts changed predictions, not labels.": strayed + followed + lost,
            "`changed_share` counts the labels that stay the same.": 1 - changed,
        },
    )
    expect_scores(
        got,
        {"changed_iia": followed / changed},
        "`changed_iia` is wrong.",
        "Select the pairs whose label should change, and take the IIA among them.",
        instead={"`changed_iia` is divided by all pairs, not by the changed ones.": followed},
    )


@check("score_interchanges")
def test_scores_without_a_changed_pair(run):
    labels = torch.tensor([0, 1, 2, 1])
    got = _scored(run, torch.tensor([0, 1, 2, 0]), labels, labels.clone())
    problem = "With no changed pair, `changed_iia` should be NaN."
    expect_scores(got, {"changed_iia": math.nan, "iia": 0.75, "changed_share": 0}, problem)


@check("interchange_accuracy", weight=2)
def test_iia_of_one_variable(run, rng):
    base, source, network = digits(500, rng) % 4, digits(500, rng), capped_network()
    base[:150] = digits(150, rng)
    alignment = {"B": CHAIN_SITES["B"]}
    got = run(
        lambda student: student.interchange_accuracy(network, CHAIN, alignment, base, {"B": source})
    )
    predicted, labels = capped_total(base, b=source), total(base, b=source)
    expect_agreement(
        got,
        predicted,
        labels,
        base,
        "The IIA of one variable is wrong.",
        "Run both the network and the model on the base, with the variable from the source.",
        instead={
            "Nothing was patched in the network.": share(capped_total(base) == labels),
            "The predictions are scored against the base's labels.": share(
                predicted == total(base)
            ),
            "They are scored against the source's labels.": share(predicted == total(source)),
            "The network's errors are not counted. Did you leave out some pairs?": 1.0,
        },
    )


@check("interchange_accuracy", weight=2)
def test_each_variable_has_its_own_source(run, rng):
    base, a, c, network = digits(400, rng), digits(400, rng), digits(400, rng) % 4, capped_network()
    got = run(
        lambda student: student.interchange_accuracy(
            network, CHAIN, CHAIN_SITES, base, {"A": a, "C": c}
        ),
        on_error="Your code fails when only two of the alignment's three variables have a source.",
    )
    labels = total(base, a=a, c=c)
    frozen = share(capped_total(base, a=a, b=base, c=c) == labels)
    expect_scores(
        got,
        {
            "iia": share(capped_total(base, a=a, c=c) == labels),
            "changed_share": share(labels != total(base)),
        },
        "The IIA is wrong when two variables are swapped at once.",
        "Each has its own source, and its site is `alignment[name]`, whatever the dicts' order. "
        "Variables without a source are left alone, so that they feel the swaps of their causes.",
        instead={"A variable without a source is patched with its value on the base.": frozen},
    )


@check("interchange_accuracy")
def test_iia_is_batched_and_in_evaluation_mode(run, rng):
    base, source = digits(64, rng) % 4, digits(64, rng) % 4

    def measure(student, network):
        passes = []
        network.logits.register_forward_hook(lambda *args: passes.append(1))
        student.interchange_accuracy(network, CHAIN, CHAIN_SITES, base[:8], {"A": source[:8]})
        few = len(passes)
        scores = student.interchange_accuracy(network, CHAIN, CHAIN_SITES, base, {"A": source})
        return scores, few, len(passes) - few

    (training, *_), (plain, few, many) = in_both_modes(run, measure)
    expect_scores(plain, {"iia": 1.0}, "A network that follows the model should have an IIA of 1.")
    expect_scores(training, {"iia": 1.0}, DROPOUT)
    advice = "`interchange` takes whole batches."
    expect(many <= few, "The network runs more often for more pairs.", advice, few, many)


WINDOWS = "Windows start at each unit of the region, and the last ends where the region ends."


def _search(run, rng, regions, width, sites, missing="A window is missing.", advice=WINDOWS):
    base, source, network = digits(100, rng), digits(100, rng), conv_network(rng)

    def probe(student):
        found = student.search_sites(network, THIRDS, "B", regions, width, base, source)
        return found, [
            student.interchange_accuracy(network, THIRDS, {"B": site}, base, {"B": source})
            for site in sites
        ]

    found, one_by_one = run(probe)
    expect(isinstance(found, dict), "The result should be a dict from Site to Scores.")
    keys = [(site.layer, site.start, site.end, site.dim) for site in sites]
    expect(
        set(found) <= set(keys), "You tried a site that is no window.", advice, keys, list(found)
    )
    expect(set(found) == set(keys), missing, advice, keys, list(found))
    for key, scores in zip(keys, one_by_one, strict=True):
        expect_scores(found[key], {}, "")
        expect_close(
            found[key],
            scores,
            "A site's scores are not its `interchange_accuracy`.",
            "Align the variable with that site alone, and keep base and source in their places.",
        )


@check("search_sites", weight=2)
def test_search_tries_every_window(run, rng):
    start = int(torch.randint(1, 6, (), generator=rng))
    regions = [Site("spread", start, start + 5), Site("flat", 9, 12)]
    windows = [Site("spread", start + k, start + k + 3) for k in range(3)]
    _search(run, rng, regions, 3, [*windows, regions[1]])


@check("search_sites")
def test_search_goes_on_after_a_narrow_region(run, rng):
    regions = [Site("spread", 0, 3), Site("logits", 0, 2), Site("flat", 9, 12)]
    missing = "A window is missing when one region is too narrow."
    advice = "A region narrower than the window is skipped, and later ones still count."
    _search(run, rng, regions, 3, regions[::2], missing, advice)


@check("search_sites")
def test_search_keeps_the_dimension(run, rng):
    region = Site("conv", 0, 3, dim=1)
    base, network = digits(4, rng), conv_network(rng)
    found = run(lambda student: student.search_sites(network, THIRDS, "B", [region], 1, base, base))
    lost = isinstance(found, dict) and ("conv", 0, 1, -1) in found
    expect(not lost, "The windows have lost the region's `dim`.", "Pass it on to each Site.")
    _search(run, rng, [region], 1, [Site("conv", k, k + 1, dim=1) for k in range(3)])


@check("count_alignments", weight=2)
def test_counts_for_small_layers(run):
    got = run(
        lambda student: [
            student.count_alignments(*case) for case in [(5, [2]), (16, [4, 4]), (6, [1, 2, 3])]
        ]
    )
    expect_close(
        got[0],
        10,
        "One variable of width 2 has 10 places among 5 units.",
        instead={"You counted adjacent units only.": 4, "The order within a set was counted.": 20},
    )
    expect_close(
        got[1],
        900_900,
        "The count for two variables of width 4 among 16 units is wrong.",
        "The second variable chooses among the units that the first has left.",
        instead={
            "Two variables may share a unit in your count.": 1820**2,
            "The choices of the variables were added, not multiplied.": 1820 + 495,
            "Exchanging two variables' units should give another alignment.": 450_450,
        },
        rtol=0,
    )
    expect_close(got[2], 60, "The count is wrong when three variables fill the layer.")


@check("count_alignments")
def test_counts_are_exact_and_zero_without_room(run):
    got = run(
        lambda student: student.count_alignments(4096, [8, 1]),
        on_error="Your code fails on a layer of 4,096 units.",
    )
    exact = isinstance(got, int) and got == 7_978_097_212_030_803_619_635_793_920
    expect(exact, "The count for a large layer is not an exact int.", "`/` gives a float.", got=got)
    problem = "Variables that do not fit should give 0."
    cases = [(3, [4]), (3, [2, 2]), (3, [2, 2, 1])]
    got = run(lambda student: [student.count_alignments(*case) for case in cases], problem)
    expect_close(got, [0, 0, 0], problem)


test_concepts = answers_have_a_form(count=3)
