"""Hidden checks of `iit`."""

from dataclasses import asdict, replace

from explainlab import load
from explainlab.checks import test_iit as public
from explainlab.checks.iia_cases import CONV_SITES, THIRDS, conv_network, digits, expect_scores
from explainlab.checks.iit_cases import chain_batch, expect_paths
from explainlab.checks.probing import gradients
from explainlab.judging import check, expect_close
from explainlab.questions import question
from explainlab_kit.equality import ALIGNMENT, EQUALITY
from explainlab_staff.checks.equality_targets import expect_targets

reference = load("iit")

test_causes = public.test_labels_when_one_variable_causes_another
test_sources = public.test_batch_has_rolled_sources_and_their_labels
test_choices = public.test_every_non_empty_choice_is_equally_likely
test_rows = public.test_each_row_is_patched_at_its_own_sites
test_steps = public.test_each_step_descends_its_own_iit_loss


def _thirds_batch(rng):
    batch = chain_batch("CAB", rng)
    return replace(batch, labels=batch.labels % 3)


def _expect_value_and_gradients(run, network, compute, what):
    """`compute(module)` must give what it gives for the reference, with the same gradients."""

    def probe(module):
        value = compute(module)
        return value, gradients(value, network.parameters())

    (value, slopes), (expected, expected_slopes) = run(probe), probe(reference)
    expect_close(value, expected, f"{what} is wrong for sites at the channels of a convolution.")
    expect_close(slopes, expected_slopes, f"{what} does not send every weight its gradient.")


@check("counterfactual_labels")
def test_labels_of_another_model(run, rng):
    batch = _thirds_batch(rng)
    arguments = (THIRDS, batch.base, batch.sources, batch.masks)
    got = run(lambda student: student.counterfactual_labels(*arguments))
    expect_close(got, batch.labels, "The labels are wrong for another causal model.")


@check("mixed_interchange", weight=3)
def test_interchange_in_a_convolution(run, rng):
    network, batch = conv_network(rng), _thirds_batch(rng)
    _expect_value_and_gradients(
        run, network, lambda m: m.mixed_interchange(network, CONV_SITES, batch), "The result"
    )


@check("iit_loss", weight=3)
def test_loss_of_a_convolution(run, rng):
    network, batch = conv_network(rng), _thirds_batch(rng)
    _expect_value_and_gradients(
        run, network, lambda m: m.iit_loss(network, THIRDS, CONV_SITES, batch, 1.7), "The loss"
    )


@check("gradient_paths", weight=3)
def test_paths_in_a_convolution(run, rng):
    network, batch = conv_network(rng), _thirds_batch(rng)
    arguments = (network, CONV_SITES["A"], batch.base, batch.sources["A"], batch.labels)
    got = expect_paths(run(lambda student: student.gradient_paths(*arguments)), network)
    expected = reference.gradient_paths(*arguments)
    expect_close(got, expected, "The paths are wrong for a site at the channels of a convolution.")


@check("train_iit", weight=3, tries=3)
def test_targets_on_unseen_inputs(run, rng):
    expect_targets(
        run,
        rng,
        lambda student, net, *rest: student.train_iit(net, EQUALITY, ALIGNMENT, *rest),
        ALIGNMENT,
    )


@check("patch_nothing", weight=2)
def test_control_of_another_network(run, rng):
    sources = {name: digits(301, rng) for name in "BC"}
    arguments = (conv_network(rng), THIRDS, digits(301, rng), sources)
    got = run(lambda student: student.patch_nothing(*arguments))
    expected = asdict(reference.patch_nothing(*arguments))
    expect_scores(got, expected, "The control is wrong for another network and model.")


test_concept_1 = question(
    1,
    "D",
    {
        "A": "The patch overwrites all that the base's run had computed up to that layer.",
        "B": "Both paths are open only if some units of the layer are left unpatched.",
        "C": "The patch is computed by those weights, and it is not detached.",
    },
)
test_concept_2 = question(
    2,
    "A",
    {
        "B": "Its task accuracy is 1.00, like yours.",
        "C": "With V1 alone in the alignment, no batch intervenes on V2.",
        "D": "On 10,000 pairs, sampling noise is about 0.005.",
    },
)
test_concept_3 = question(
    3,
    "B",
    {
        "A": "IIT changed the weights. The plain network's IIA at these sites was near chance.",
        "C": "The addition network held x + y in a unit that it did not use. So may this one.",
        "D": "IIA speaks only for the inputs that were tried. Recall the nearly equal objects.",
    },
)
