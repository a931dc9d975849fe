"""Hidden checks of `attention`: random inputs against the reference, and its measurements."""

import itertools

import torch

from explainlab import load
from explainlab.checks import attention_cases as cases
from explainlab.checks import attention_judges as judges
from explainlab.checks import test_attention as public
from explainlab.checks.probing import gradients, spawn
from explainlab.judging import check, expect, expect_close, expect_keys, expect_tensor
from explainlab.questions import question
from explainlab_kit.attention_models import Prediction, Scorer, TokenMLP
from explainlab_kit.data.text import PAD


def oracle(function):
    """What `run` would give, had the student written the reference."""
    result = function(load("attention"))
    return vars(result) if hasattr(result, "probabilities") else result


def random_mask(rng, rows=6, width=9):
    """Holes anywhere, and at least one True in each row."""
    keys = torch.rand(rows, width, generator=rng)
    return (keys > 0.45) | (keys == keys.amax(1, keepdim=True))


def expect_like_reference(run, probe, problem, gradient_problem):
    """`probe` returns a value and a list of gradients."""
    (value, reach), (right, right_reach) = run(probe), oracle(probe)
    expect_close(value, right, problem)
    for got, expected in zip(reach, right_reach, strict=True):
        expect_close(got, expected, gradient_problem, judges.LEARNS, rtol=1e-3, atol=1e-4)


@check("additive_attention", weight=3)
def test_additive_values_and_gradients(run, rng):
    for rows, width in ((6, 9), (1, 4), (3, 1)):
        mask, scorer = random_mask(rng, rows, width), Scorer(5, 7)
        hidden = (2 * torch.randn(rows, width, 5, generator=rng)).requires_grad_()

        def probe(student, hidden=hidden, mask=mask, scorer=scorer):
            weights = student.additive_attention(hidden, mask, scorer)
            return weights, gradients(weights**2, [hidden, *scorer.parameters()])

        expect_like_reference(
            run, probe, "The weights are wrong on random states.", "A gradient is wrong."
        )


@check("additive_attention", tries=3)
def test_additive_attention_learns_held_out_needles(run, rng):
    judges.judge_learning(run, rng, oracle, "additive_attention", "needle")


@check("uniform_attention", weight=2)
def test_uniform_under_any_mask(run, rng):
    for rows, width in ((6, 9), (5, 5), (1, 3)):
        mask = random_mask(rng, rows, width)
        arguments = torch.randn(rows, width, 4, generator=rng), mask, Scorer(4, 3)

        def probe(student, arguments=arguments):
            return student.uniform_attention(*arguments)

        expect_close(run(probe), oracle(probe), "The weights are wrong under a random mask.")


@check("uniform_attention", tries=3)
def test_uniform_attention_learns_a_held_out_chorus(run, rng):
    judges.judge_learning(run, rng, oracle, "uniform_attention", "chorus")


def judge_distance(run, rng, name):
    for shape in ((4, 6), (2, 3, 5), (7,)):
        mask = random_mask(rng, torch.Size(shape[:-1]).numel(), shape[-1])
        wider = mask | random_mask(rng, *mask.shape)
        other = wider if name == "kl" else random_mask(rng, *mask.shape)
        p, q = (
            cases.draw_distributions(m, rng).view(shape).requires_grad_() for m in (mask, other)
        )

        def probe(student, p=p, q=q):
            value = getattr(student.Distance, name)(p, q)
            # At a zero, and at TVD's kink, a gradient need only be finite. NaN survives this.
            smooth = (p - q).abs() > 1e-4
            to_p, to_q = gradients(value, [p, q])
            return value, [to_p * (smooth & (p > 0)), to_q * (smooth & (q > 0))]

        (value, reach), (right, right_reach) = run(probe), oracle(probe)
        problem = f"The value of {name} is wrong with other shapes or with zeros."
        expect_close(value, right, problem, "Reduce over the last axis, dim=-1.")
        for got, expected, where in zip(reach, right_reach, (p, q), strict=True):
            # Formulas that agree on distributions may differ by a constant in their gradients.
            used = ((p - q).abs() > 1e-4) & (where > 0)
            error = got - expected
            centred = error - used * error.sum(-1, True) / used.sum(-1, True).clamp_min(1)
            expect(centred.abs().max() < 1e-3, f"The gradient of {name} is wrong.", judges.LEARNS)


@check("Distance")
def test_tvd_on_random_distributions(run, rng):
    judge_distance(run, rng, "tvd")


@check("Distance")
def test_kl_on_random_distributions(run, rng):
    judge_distance(run, rng, "kl")


@check("Distance")
def test_jsd_on_random_distributions(run, rng):
    judge_distance(run, rng, "jsd")


@check("seed_variance", weight=3)
def test_eight_random_seeds(run, rng):
    mask = random_mask(rng, rows=12)
    runs = [cases.draw_prediction(mask, rng, classes=3) for _ in range(8)]
    labels = torch.randperm(12, generator=rng) % 3

    def probe(student):
        return student.seed_variance(runs, labels)

    right = oracle(probe)
    got = expect_keys(run(probe), right)
    for label, gap in right.items():
        expect_close(got[label], vars(gap), "The distances are wrong for eight random runs.")


@check("permutation_test", weight=3)
def test_shuffles_on_a_random_model(run, rng):
    judges.judge_permutations(run, rng, oracle)


@check("permutation_test")
def test_no_order_is_favoured(run, rng):
    """Swapping each word with any gives orders 4/27 or 5/27: it takes many draws to see."""
    model, text = cases.opinionated_classifier(), cases.draw_tokens([3], rng)
    tokens, generator = text.repeat(100, 1), spawn(rng)
    got = run(
        lambda student: student.permutation_test(cases.using(student, model), tokens, 80, generator)
    )
    got = expect_tensor(got, (80, 100)).float().reshape(-1, 1)
    own = judges.answers_of(oracle, model, text)
    orders = [own.attention[:, [0, *order, 4]] for order in itertools.permutations([1, 2, 3])]
    possible = judges.shift(model, text, torch.stack(orders), own).flatten().sort().values
    # Orders whose results are too close to tell apart count as one.
    group = (possible.diff(prepend=possible[:1]) > 1e-4).cumsum(0)
    expected = group.bincount() * len(got) / 6
    seen = group[(got - possible).abs().argmin(1)].bincount(minlength=len(expected))
    expect(
        ((seen - expected) ** 2 / expected).sum() < 45,  # χ²: a fair shuffle fails once in 10^7
        "The orders are not equally likely.",
        "Shuffles that are written by hand are often biased. Use torch.randperm.",
    )


test_shuffling_repeats = public.test_shuffling_repeats_and_leaves_the_model_alone


@check("instance_adversary", weight=3, tries=3)
def test_distant_attention_on_a_random_model(run, rng):
    judges.judge_instance_adversary(run, rng, oracle, 0.02, range(12, 24), least_jsd=0.3)


@check("adversary_loss", weight=2)
def test_loss_on_random_predictions(run, rng):
    mask, lam = random_mask(rng), 0.1 + torch.rand((), generator=rng).item()
    adversary, base = (cases.draw_prediction(mask, rng, classes=3) for _ in range(2))
    logits = [
        each.clamp_min(1e-9).log().requires_grad_()
        for side in (adversary, base)
        for each in vars(side).values()
    ]

    def probe(student):
        # Through a softmax, as in training: there, all right formulas have the same gradient.
        sides = [
            Prediction(classes.softmax(1), scores.masked_fill(~mask, -torch.inf).softmax(1))
            for classes, scores in (logits[:2], logits[2:])
        ]
        loss = student.adversary_loss(*sides, lam)
        return loss, gradients(loss, logits)

    expect_like_reference(
        run, probe, "The loss is wrong on random predictions.", "A gradient of the loss is wrong."
    )


@check("adversary_loss")
def test_a_word_that_the_base_model_all_but_ignores(run):
    even = torch.full((1, 2), 0.5)
    adversary = Prediction(even, torch.tensor([[1.0, 0]]))
    base = Prediction(even, torch.tensor([[2e-6, 1 - 2e-6]]))
    got = run(lambda student: student.adversary_loss(adversary, base, 1.0))
    expect_close(got, -13.122, "A large KL is cut off.", "The loss has no clamp.", atol=0.01)


@check("adversary_sweep")
def test_losses_of_a_random_sweep(run, rng):
    judges.judge_sweep_loss(run, rng, oracle)


@check("adversary_sweep")
def test_distances_of_a_random_sweep(run, rng):
    judges.judge_sweep_distances(run, rng, oracle)


@check("adversary_sweep", tries=3)
def test_the_adversary_on_held_out_texts(run, rng):
    judges.judge_trained_adversary(run, rng, oracle)


@check("guided_mlp", weight=3)
def test_a_random_mlp_under_each_guide(run, rng):
    tokens = cases.draw_tokens([5, 1, 8, 3], rng)
    mlp = TokenMLP(torch.randn(cases.WORDS, 5, generator=rng), width=7).requires_grad_()
    given = cases.draw_distributions(tokens != PAD, rng)  # also on the start and end tokens
    for guide in (given, "uniform", "own"):

        def probe(student, guide=guide):
            got = student.guided_mlp(mlp, tokens, guide)
            reach = gradients(got.probabilities[:, 1], mlp.parameters())
            return [got.probabilities, got.attention, tokens, given], reach

        problem = "The prediction of a random MLP is wrong."
        if guide is given:
            problem += " A guide is used as it is, even where it weights the start or end token."
        expect_like_reference(run, probe, problem, "A layer's gradient is wrong.")


@check("guided_mlp", tries=3)
def test_the_guided_mlp_on_held_out_needles(run, rng):
    judges.judge_guided_learning(run, rng, oracle)


test_concept_1 = question(
    1,
    "C",
    {
        "A": "On the chorus, learned attention is far from uniform and gains nothing by it.",
        "B": "If other weights do as well, accuracy is no evidence for these weights.",
        "D": "It is accurate, so it reads its input. It only has no need to weight it.",
    },
)
test_concept_2 = question(
    2,
    "A",
    {
        "B": "They are a softmax, and sum to 1 like any attention.",
        "C": "JSD is at most ln 2.",
        "D": "The model stays frozen. Only the weights of one text are searched.",
    },
)
test_concept_3 = question(
    3,
    "D",
    {
        "A": "That is interpretability, a stronger claim than a useful guide can support.",
        "B": "It predicts like the base model. Its BiLSTM carries the evidence to other positions.",
        "C": "They lead to the same predictions, but the MLP tells them apart.",
    },
)
