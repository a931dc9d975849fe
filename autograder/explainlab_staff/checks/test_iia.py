"""Hidden checks of `iia`."""

from dataclasses import asdict

import torch

from explainlab import load
from explainlab.checks import test_iia as public
from explainlab.checks.iia_cases import CONV_SITES, THIRDS, conv_network, digits, expect_scores
from explainlab.judging import check, expect, expect_close
from explainlab.questions import question
from explainlab_kit.equality import EQUALITY
from explainlab_staff.checks.equality_targets import expect_targets

reference = load("iia")

test_accuracy = public.test_accuracy_is_the_share_of_right_predictions
test_steps = public.test_each_step_descends_its_own_cross_entropy
test_few_change = public.test_balances_when_few_labels_change
test_most_change = public.test_balances_when_most_labels_change
test_scores = public.test_scores_count_the_right_pairs
test_one_variable = public.test_iia_of_one_variable
test_windows = public.test_search_tries_every_window


@check("task_accuracy")
def test_accuracy_of_another_network(run, rng):
    network, inputs = conv_network(rng), digits(301, rng)
    got = run(lambda student: student.task_accuracy(network, THIRDS, inputs))
    expected = reference.task_accuracy(network, THIRDS, inputs)
    expect_close(got, expected, "The accuracy is wrong for another network and model.")


@check("train_on_task", weight=2, tries=3)
def test_target_on_unseen_inputs(run, rng):
    expect_targets(
        run, rng, lambda student, net, *rest: student.train_on_task(net, EQUALITY, *rest), {}
    )


@check("balanced_pairs")
def test_balances_another_variable_of_many_classes(run, rng):
    base, source = digits(300, rng), digits(300, rng)
    got = run(lambda student: student.balanced_pairs(THIRDS, "B", base, source))
    count = len(reference.balanced_pairs(THIRDS, "B", base, source)[0])
    kept = public.expect_pairs(got)
    changes = (kept[1] - kept[0])[:, :2].sum(dim=1) % 3 != 0
    counts = [int(changes.sum()), int((~changes).sum())]
    expect_close(counts, [count // 2] * 2, "The pairs are not balanced for a model of 3 classes.")


@check("interchange_accuracy", weight=2)
def test_iia_at_the_channels_of_a_convolution(run, rng):
    network, base = conv_network(rng), digits(301, rng)
    for names in ["CA", "BAC"]:
        arguments = (network, THIRDS, CONV_SITES, base, {name: digits(301, rng) for name in names})
        got = run(lambda student, arguments=arguments: student.interchange_accuracy(*arguments))
        expected = asdict(reference.interchange_accuracy(*arguments))
        expect_scores(got, expected, "The IIA is wrong for sites at the channels of a convolution.")


@check("count_alignments", weight=2)
def test_counts_for_other_layers(run, rng):
    cases = [
        (int(torch.randint(units, 2 * units, (), generator=rng)), widths.tolist())
        for units in (5, 20, 1500)
        for widths in torch.randint(1, 6, (2, 3), generator=rng)
    ]
    got = run(lambda student: [student.count_alignments(*case) for case in cases])
    expected = [reference.count_alignments(*case) for case in cases]
    exact = all(isinstance(count, int) for count in got) and got == expected
    expect(exact, "The count is wrong for other layers and widths.", "", expected, got)


test_concept_1 = question(
    1,
    "C",
    {
        "A": "The accuracy is on fresh inputs, and IIA at one site says nothing of memorising.",
        "B": "One alignment was tested. The network may hold V1 somewhere else.",
        "D": "A probe asks what a site holds, and IIA what it does. It can hold V1 unused.",
    },
)
test_concept_2 = question(
    2,
    "A",
    {
        "B": "The network keeps its answer for the base. On how many pairs is that right?",
        "C": "An ignored patch is right where the label should stay, not where it should change.",
        "D": "Where the label should change, the network still gives the base's label.",
    },
)
test_concept_3 = question(
    3,
    "D",
    {
        "A": "The patched run is scored, and it need not repeat the plain run's error.",
        "B": "Recall the sloppy network in the lesson, with sources in which a = b.",
        "C": "The lesson's sloppy network keeps its gap however many pairs you draw.",
    },
)
