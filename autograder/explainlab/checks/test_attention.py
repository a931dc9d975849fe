"""Public checks of `attention`."""

import math

import torch

from explainlab.checks import attention_cases as cases
from explainlab.checks import attention_judges as judges
from explainlab.checks.attention_cases import condition_of, using
from explainlab.checks.probing import gradients, spawn
from explainlab.judging import check, expect, expect_close, expect_keys, expect_tensor
from explainlab.questions import answers_have_a_form
from explainlab_kit.attention_models import Prediction, Scorer
from explainlab_kit.data.corpus import word_mask

LN2 = math.log(2)
CHANGED = "You changed an argument."
IN_PLACE = "Look for an assignment to a slice, for += and for methods that end in an underscore."


@check("additive_attention")
def test_weights_are_the_softmax_of_the_scores(run, rng):
    mask = torch.ones(4, 5, dtype=torch.bool)
    weights = cases.draw_distributions(mask, rng)
    hidden, scorer = cases.inputs_scoring(weights.log())
    expect_close(
        run(lambda student: student.additive_attention(hidden, mask, scorer)),
        weights,
        "The weights are wrong, even without a mask.",
        "Project, apply tanh, take the dot product with the query, and normalise over the tokens.",
        instead={
            "The tanh is missing.": (8 * (weights.log() / 8).atanh()).softmax(1),
            "The softmax runs over the batch.": weights / weights.sum(0),
            "These are scores, not weights.": weights.log(),
        },
    )


@check("additive_attention")
def test_only_words_share_the_attention(run, rng):
    mask = cases.ragged_mask(rng)
    weights = cases.draw_distributions(mask, rng)
    scores = torch.where(mask, weights.log(), 1.0)
    hidden, scorer = cases.inputs_scoring(scores)
    got, *after = run(
        lambda student: (student.additive_attention(hidden, mask, scorer), hidden, mask)
    )
    expect_close(
        got,
        weights,
        "The weights are wrong under a mask.",
        "Give masked positions the score -inf before the softmax. True means a word.",
        instead={
            "The mask is ignored.": scores.softmax(1),
            "The mask is applied after the softmax.": scores.softmax(1) * mask,
            "A masked score of 0 still earns weight.": (scores * mask).softmax(1),
        },
    )
    judges.expect_distributions(got, mask)
    expect_close(after, [hidden, mask], CHANGED, IN_PLACE)


@check("additive_attention")
def test_scores_in_the_hundreds(run):
    mask = torch.tensor([[False, True, True, False]] * 3)
    scores = torch.tensor([[0.0, 800, 700, 0], [0, -800, -700, 0], [800, 0, -100, 800]])
    hidden, scorer = cases.inputs_scoring(scores, scale=1000)
    expect_close(
        run(lambda student: student.additive_attention(hidden, mask, scorer)),
        torch.tensor([[0.0, 1, 0, 0], [0, 0, 1, 0], [0, 1, 0, 0]]),
        "Scores in the hundreds give wrong weights.",
        "exp() overflows and underflows there. Mask with -inf, and let softmax do the rest.",
    )


@check("additive_attention")
def test_padding_and_batch_order_change_nothing(run, rng):
    model, tokens = cases.opinionated_classifier(), cases.draw_tokens([3, 8, 1, 5], rng)

    def probe(student):
        batches = tokens, tokens.flip(0), tokens[:1, :5]
        return [using(student, model)(batch).attention for batch in batches]

    weights, flipped, alone = run(probe, on_error="Your attention fails inside the classifier.")
    weights = judges.expect_distributions(weights, word_mask(tokens))
    expect_close(flipped, weights.flip(0), "The order of the batch changes the weights.")
    expect_close(alone, weights[:1, :5], "A text gets other weights alone, without its padding.")


@check("additive_attention")
def test_gradients_are_finite_under_a_mask(run, rng):
    mask, scorer = cases.ragged_mask(rng), Scorer(3, 4)
    hidden = torch.randn(*mask.shape, 3, generator=rng).requires_grad_()

    def probe(student):
        weights = student.additive_attention(hidden, mask, scorer)
        return gradients(weights * torch.arange(mask.shape[1]), [hidden, *scorer.parameters()])

    for gradient in run(probe):
        expect(gradient.isfinite().all(), "A gradient is NaN.", "Mask with masked_fill.")
        expect(gradient.any(), "No gradient reaches the states or the scorer.", judges.LEARNS)


@check("additive_attention", tries=3)
def test_learns_to_find_the_needle(run, rng):
    judges.judge_learning(run, rng, run, "additive_attention", "needle")


@check("uniform_attention", weight=2)
def test_words_get_equal_weights(run):
    mask = torch.tensor([[0, 1, 1, 1, 1, 0], [0, 1, 1, 0, 0, 0], [0, 1, 0, 0, 0, 0]]).bool()
    hidden, scorer = torch.randn(3, 6, 4) * (torch.arange(6) != 2).unsqueeze(1), Scorer(4, 2)
    expect_close(
        run(lambda student: student.uniform_attention(hidden, mask, scorer)),
        mask * torch.tensor([[0.25], [0.5], [1.0]]),
        "The weights are not equal shares of each text's words.",
        "Each row has its own number of words.",
        instead={
            "Padding gets weight too.": torch.full((3, 6), 1 / 6),
            "You divide by the padded length.": mask / 6,
            "You divide by the words of the whole batch.": mask / 7,
            "A masked score of 0 still earns weight.": mask.float().softmax(1),
        },
    )


@check("uniform_attention")
def test_uniform_weights_take_the_dtype_of_the_states(run, rng):
    mask, scorer = cases.ragged_mask(rng), Scorer(4, 2)
    hidden = torch.randn(*mask.shape, 4, generator=rng).double()
    got, *after = run(
        lambda student: (student.uniform_attention(hidden, mask, scorer), hidden, mask)
    )
    judges.expect_distributions(got, mask)
    expect(got.dtype == hidden.dtype, "The weights do not have the dtype of `hidden`.")
    expect_close(after, [hidden, mask], CHANGED, IN_PLACE)


@check("uniform_attention", tries=3)
def test_a_chorus_needs_no_attention(run, rng):
    judges.judge_learning(run, rng, run, "uniform_attention", "chorus")


P = torch.tensor([[0.5, 0.25, 0.25], [0.8, 0.1, 0.1]])
Q = torch.tensor([[0.1, 0.2, 0.7], [0.8, 0.1, 0.1]])


@check("Distance")
def test_tvd(run):
    expect_close(
        run(lambda student: student.Distance.tvd(P, Q)),
        torch.tensor([0.45, 0]),
        "The TVD is wrong.",
        "Sum the absolute differences over the last axis only, and halve the sum.",
        instead={"The TVD lacks its factor ½.": torch.tensor([0.9, 0])},
    )


@check("Distance")
def test_kl(run):
    expect_close(
        run(lambda student: student.Distance.kl(P, Q)),
        torch.tensor([0.603100, 0]),
        "The KL divergence is wrong.",
        "The first argument weights the sum, and the logarithms are natural.",
        instead={
            "KL is reversed: this is KL(q ‖ p).": torch.tensor([0.515161, 0]),
            "KL is in bits.": torch.tensor([0.603100 / LN2, 0]),
        },
    )
    even, rare = torch.tensor([0.5, 0.5]), torch.tensor([1 - 1e-7, 1e-7])
    got = run(lambda student: student.Distance.kl(even, rare))
    expect_close(got, 7.3659, "The constant in your logarithm is too large.", atol=0.06)


@check("Distance")
def test_jsd_is_symmetric_and_at_most_ln_2(run):
    for p, q in ((P, Q), (Q, P)):
        expect_close(
            run(lambda student, p=p, q=q: student.Distance.jsd(p, q)),
            torch.tensor([0.129654, 0]),
            "The JSD is wrong.",
            "Compare each of p and q with their mean m, and average the two.",
            instead={
                "JSD is in bits.": torch.tensor([0.129654 / LN2, 0]),
                "JSD lacks its factor ½.": torch.tensor([0.259308, 0]),
                "This averages the two KLs, without the mean m.": torch.tensor([0.559130, 0]),
            },
        )
    here, there = torch.eye(3)[:2], torch.eye(3)[1:]
    got = run(lambda student: student.Distance.jsd(here, there))
    expect_close(got, torch.full((2,), LN2), "Zeros break the JSD: without overlap it is ln 2.")


@check("Distance")
def test_zeros_leave_values_and_gradients_finite(run):
    p = torch.tensor([[0.0, 1, 0]], requires_grad=True)
    q = torch.tensor([[0.5, 0.5, 0]], requires_grad=True)
    for name, value in {"tvd": 0.5, "kl": LN2, "jsd": 0.215762}.items():

        def probe(student, name=name):
            result = getattr(student.Distance, name)(p, q)
            return result, gradients(result, [p, q]), [p, q]

        got, reach, after = run(probe)
        expect_close(got, torch.tensor([value]), f"Zeros break the value of {name}.")
        expect(
            all(gradient.isfinite().all() for gradient in reach),
            f"The gradient of {name} is not finite where there are zeros.",
            "where() and nan_to_num() hide log(0) in the value only. Keep 0 out of the logarithm.",
        )
        expect(all(each.any() for each in reach), f"No gradient of {name} reaches an argument.")
        expect_close(after, [p, q], CHANGED, IN_PLACE, atol=0)


def _run_with(positive, word):
    """Four texts' probabilities of class 1, and the one word of three that each attends to."""
    positive = torch.tensor(positive)
    return Prediction(torch.stack([1 - positive, positive], 1), torch.eye(3)[word])


RUNS = [
    _run_with([0.1, 0.2, 0.6, 0.9], [0, 0, 0, 0]),
    _run_with([0.2, 0.4, 0.9, 0.5], [0, 1, 1, 0]),
    _run_with([0.6, 0.2, 0.0, 0.8], [1, 1, 0, 0]),
]


@check("seed_variance", weight=2)
def test_compares_each_seed_with_the_first(run):
    labels = torch.tensor([1, 0, 1, 1])
    got = expect_keys(run(lambda student: student.seed_variance(RUNS, labels)), [])
    expect(
        all(isinstance(key, int) for key in got),
        "The classes are not plain ints.",
        "Looping over a tensor gives tensors: call .tolist() first.",
        got=list(got),
    )
    expect_keys(got, [0, 1])
    tvd = torch.tensor([[0.1, 0.2, 0.3, 0.4], [0.5, 0, 0.6, 0.1]])
    jsd = LN2 * torch.tensor([[0, 1, 1, 0], [1, 1, 0, 0]])
    chained = torch.tensor([[0.1, 0.2, 0.3, 0.4], [0.4, 0.2, 0.9, 0.3]])
    for label, texts, predicted in ((1, [0, 2, 3], [2, 3]), (0, [1], [0, 1])):
        gap = expect_keys(got[label], ["tvd", "jsd"], "Each class's Gap")
        expect_close(
            gap["tvd"],
            tvd[:, texts],
            "The TVD between the predictions is wrong.",
            "One row for each run after the first, one column for each text of the gold class.",
            instead={
                "The texts are grouped by predicted class.": tvd[:, predicted],
                "Each run is compared with the one before it.": chained[:, texts],
                "The base model is compared with itself.": torch.cat([0 * tvd[:1], tvd])[:, texts],
                "The seeds are averaged.": tvd[:, texts].mean(0),
            },
            what="A Gap's tvd",
        )
        expect_close(gap["jsd"], jsd[:, texts], "The JSD between the attention is wrong.")


@check("seed_variance")
def test_lists_the_classes_that_occur(run):
    labels, runs = torch.tensor([2, 2, 0, 2]), RUNS[:2]
    got, after = run(lambda student: (student.seed_variance(runs, labels), len(runs)))
    keys = set(expect_keys(got, []))
    expect(keys == {0, 2}, "The keys are not the classes that occur in the labels.", got=str(keys))
    expect_tensor(expect_keys(got[2], ["jsd"], "Each class's Gap")["jsd"], (1, 3), "A Gap's jsd")
    expect(after == 2, CHANGED, "Do not pop from the list of runs.")


def _twice(run, rng, name, argument, shape):
    """Call a test of attention on one generator's seed twice, and see what it leaves behind."""
    model, tokens = cases.opinionated_classifier(), cases.draw_tokens([6, 9, 5], rng)
    generators = [torch.Generator().manual_seed(seed) for seed in [cases.draw_seed(rng)] * 2]

    def probe(student):
        test, studied = getattr(student, name), using(student, cases.used(model))
        results = [test(studied, tokens, argument, each) for each in generators]
        return results, getattr(results[0], "requires_grad", False), condition_of(model), tokens

    (first, second), attached, after, tokens_after = run(probe)
    expect(expect_tensor(first, shape).any(), "The result is all zeros.")
    judges.expect_untouched(condition_of(cases.used(model)), after, "model")
    expect_close(tokens_after, tokens, CHANGED, IN_PLACE)
    expect_close(second, first, "The random numbers do not come from `generator`.")
    expect(not attached, "The result still carries a gradient.", "Use no_grad() or detach().")


@check("permutation_test", weight=3)
def test_shuffles_each_texts_own_weights(run, rng):
    judges.judge_permutations(run, rng, run)


@check("permutation_test")
def test_shuffling_repeats_and_leaves_the_model_alone(run, rng):
    _twice(run, rng, "permutation_test", 4, (4, 3))
    model, tokens = cases.opinionated_classifier(), cases.draw_tokens([8, 9], rng)
    generators = spawn(rng), spawn(rng)
    first, second = run(
        lambda student: [
            student.permutation_test(using(student, model), tokens, 3, each) for each in generators
        ]
    )
    differ = (expect_tensor(first, (3, 2)) != expect_tensor(second, (3, 2))).any()
    expect(differ, "The random numbers do not come from `generator`.")


@check("instance_adversary", weight=2, tries=3)
def test_finds_distant_attention_within_the_limit(run, rng):
    judges.judge_instance_adversary(run, rng, run, 0.03, range(12, 24), least_jsd=0.3)


@check("instance_adversary")
def test_the_search_repeats_and_leaves_the_model_alone(run, rng):
    _twice(run, rng, "instance_adversary", 0.05, (3, 11))


@check("instance_adversary")
def test_a_tight_limit_holds_for_short_texts_too(run, rng):
    judges.judge_instance_adversary(run, rng, run, 0.004, [1, 2, 2, 2, 3, 3, 9, 12, 15, 18, 20])


def _rivals():
    """Two texts. TVD is 0.3 and 0.1; KL is 0.6031 (reversed, 0.5152) and 0."""
    adversary = [torch.tensor([[0.9, 0.1], [0.4, 0.6]]), torch.nn.functional.pad(P, (1, 1))]
    base = [torch.tensor([[0.6, 0.4], [0.5, 0.5]]), torch.nn.functional.pad(Q, (1, 1))]
    return [Prediction(*(each.requires_grad_() for each in side)) for side in (adversary, base)]


@check("adversary_loss")
def test_the_loss_trades_tvd_against_kl(run):
    adversary, base = _rivals()
    for lam in (0.5, 2.0):
        expect_close(
            run(lambda student, lam=lam: student.adversary_loss(adversary, base, lam)),
            0.2 - lam * 0.301550,
            "The loss is wrong.",
            "For each text take TVD − lam · KL(adversary ‖ base), and then the mean.",
            instead={
                "The KL term has the wrong sign.": 0.2 + lam * 0.301550,
                "KL is reversed.": 0.2 - lam * 0.257580,
                "The loss uses JSD where KL belongs.": 0.2 - lam * 0.064827,
                "The loss sums over the texts.": 0.4 - lam * 0.603100,
            },
        )


@check("adversary_loss")
def test_only_the_adversary_gets_gradients(run):
    adversary, base = _rivals()
    tensors = [*vars(adversary).values(), *vars(base).values()]
    reach = run(lambda student: gradients(student.adversary_loss(adversary, base, 0.5), tensors))
    expect(all(each.isfinite().all() for each in reach), "A gradient is NaN at masked positions.")
    expect(reach[0].any(), "No gradient reaches the adversary's probabilities.", judges.LEARNS)
    expect(reach[1].any(), "No gradient reaches the adversary's attention.", judges.LEARNS)
    frozen = not (reach[2].any() or reach[3].any())
    expect(frozen, "A gradient reaches the base model.", "Detach both of its tensors.")


@check("adversary_sweep")
def test_each_lambda_trains_its_own_model(run, rng):
    judges.judge_sweep_loss(run, rng, run)


@check("adversary_sweep")
def test_distances_are_measured_on_the_test_set(run, rng):
    judges.judge_sweep_distances(run, rng, run)


@check("adversary_sweep")
def test_the_base_model_may_come_in_training_mode(run, rng):
    judges.judge_sweep_loss(run, rng, run, base_trains=True)


@check("adversary_sweep", tries=3)
def test_an_adversary_agrees_with_other_attention(run, rng):
    judges.judge_trained_adversary(run, rng, run)


@check("guided_mlp", weight=2)
def test_pools_the_states_under_each_guide(run, rng):
    judges.judge_guides(run, rng, run)


@check("guided_mlp")
def test_the_mlp_learns_and_its_guide_does_not(run, rng):
    tokens = cases.draw_tokens([4, 6, 2], rng)
    mlp = cases.mlp_with_states(torch.rand(cases.WORDS, 3, generator=rng) - 0.5)
    guide = cases.draw_distributions(word_mask(tokens), rng).requires_grad_()

    def probe(student):
        given, own = (student.guided_mlp(mlp, tokens, each) for each in (guide, "own"))
        layers = [mlp.embedding.weight, mlp.hidden.weight, mlp.output.weight]
        reach = gradients(given.probabilities[:, 1], [guide, *layers])
        return *reach, *gradients(own.probabilities[:, 1], [mlp.scorer.query]), guide.requires_grad

    to_guide, *to_layers, to_scorer, still_asks = run(probe)
    expect(all(each.any() for each in to_layers), "No gradient reaches a layer.", judges.LEARNS)
    expect(to_scorer.any(), "The MLP cannot learn its own weights.", judges.LEARNS)
    expect(not to_guide.any(), "A gradient reaches the guide.", "Detach a tensor that guides.")
    expect(still_asks, "You changed the guide's requires_grad.", "detach() leaves it as it was.")


@check("guided_mlp")
def test_an_unknown_guide_is_an_error(run, rng):
    tokens, mlp = cases.draw_tokens([3], rng), cases.mlp_with_states(torch.zeros(cases.WORDS, 3))
    judges.as_prediction(run(lambda student: student.guided_mlp(mlp, tokens, "uniform")), tokens)

    def probe(student):
        try:
            student.guided_mlp(mlp, tokens, "base")
        except ValueError:
            return True
        return False

    problem = "An unknown guide does not raise ValueError."
    expect(run(probe, on_error=problem), problem)


@check("guided_mlp", tries=3)
def test_the_truth_is_a_good_guide(run, rng):
    judges.judge_guided_learning(run, rng, run)


test_concepts = answers_have_a_form(count=3)
