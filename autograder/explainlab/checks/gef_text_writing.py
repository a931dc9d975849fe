"""The public checks of `gef_text` that run a whole CVAE: its loss, and the comments it writes."""

import math

import torch
from torch.nn import functional as F

from explainlab.checks import gef_text_cases as cases
from explainlab.checks.gef_cases import NO_GRADIENT, pattern, with_gradients
from explainlab.checks.gef_text_cases import LATENT, WORDS, toy_cvae, toy_vector
from explainlab.checks.probing import gradients, spawn
from explainlab.judging import check, expect, expect_close, expect_tensor
from explainlab_kit.data.reviews_generated import generated_corpus
from explainlab_kit.data.text import END, PAD, START, UNKNOWN

UNIFORM = torch.zeros(WORDS, WORDS)
FULL = torch.tensor([[[4, 5, END], [6, 7, END]]])
PADDED = torch.tensor([[[4, 5, END], [END, PAD, PAD]], [[6, END, PAD], [UNKNOWN, 4, END]]])


def _loss(run, cvae, vector, gold, step):
    def probe(student):
        inputs = vector.clone().requires_grad_()
        loss = student.cvae_loss(cvae, inputs, gold, step)
        return loss, gradients(loss, [inputs])[0], cvae.decoder.latents

    loss, slope, latents = run(probe)
    return (
        expect_tensor(loss, (len(gold),), "The loss, which has one entry a review,"),
        slope,
        latents,
    )


@check("cvae_loss", weight=2)
def test_reconstruction_predicts_each_next_token(run):
    guess = torch.tensor([math.log(WORDS)])
    expect_close(
        _loss(run, toy_cvae(UNIFORM, 2), toy_vector(1, 2), FULL, 0)[0],
        guess,
        "A decoder that guesses among 8 words should lose ln 8 a token.",
        instead={"The loss is not divided by the number of tokens.": 6 * guess},
    )
    # This decoder expects START -> 4 or 6, 4 -> 5, 6 -> 7, and 5 or 7 -> END.
    table = torch.full((WORDS, WORDS), 0.01)
    table[[4, 6, 5, 7], [5, 7, END, END]] = 0.93
    table[START, [4, 6]] = 0.47
    expect_close(
        _loss(run, toy_cvae(table.log(), 2), toy_vector(1, 2), FULL, 0)[0],
        -torch.tensor([0.47 * 0.93**2]).log() / 3,
        "The decoder should read START and the gold tokens, and predict each next one.",
        instead={
            "The decoder reads the very token that it should predict.": -torch.tensor(
                [0.01**2 / 8]
            ).log()
            / 3
        },
    )


@check("cvae_loss")
def test_loss_ignores_padding(run):
    chances = torch.tensor([0.01, 0.1, 0.09, 0.4, 0.1, 0.1, 0.1, 0.1])
    word, end, pad = -chances[[4, END, PAD]].log()
    sums, pads = torch.stack([2 * word + 2 * end, 3 * word + 2 * end]), torch.tensor([2, 1])
    expect_close(
        _loss(run, toy_cvae(chances.log().expand(WORDS, -1), 2), toy_vector(2, 2), PADDED, 0)[0],
        sums / (6 - pads),
        "The loss of padded comments is wrong.",
        advice="Count each review's own tokens, END among them, over all of its comments.",
        instead={
            "Padding is scored like a word.": (sums + pads * pad) / (6 - pads),
            "Padding is scored and counted like a word.": (sums + pads * pad) / 6,
            "Padding counts in the number of tokens.": sums / 6,
        },
    )


@check("cvae_loss", weight=2)
def test_kl_term_is_annealed(run):
    vector = toy_vector(1, 2, prior=(3.0, math.log(2)), recognition=(1.0, math.log(8)))
    guess, per_token = torch.tensor([math.log(WORDS)]), 2 * LATENT / 6
    kl, reverse = per_token * (2.5 - math.log(2)), per_token * (math.log(2) - 0.125)
    for step, weight in ((40, 1.0), (10, 0.25), (0, 0.0), (120, 1.0)):
        expect_close(
            _loss(run, toy_cvae(UNIFORM, 2, warm_up=40), vector, FULL, step)[0],
            guess + weight * kl,
            "The KL term, or its weight, is wrong.",
            advice="Sum KL(recognition ‖ prior) over the kinds, weight it by step / cvae.warm_up, "
            "and divide it by the tokens with the rest.",
            instead={
                "The KL term is missing.": guess,
                "The KL is reversed: yours is KL(prior ‖ recognition).": guess + weight * reverse,
                "The KL has its full weight from the start.": guess + kl,
                "The KL's weight goes on growing past 1.": guess + step / 40 * kl,
                "The KL is averaged over the kinds, not summed.": guess + weight * kl / 2,
            },
        )


@check("cvae_loss", weight=2)
def test_latent_is_drawn_from_the_recognition_network(run):
    cvae = toy_cvae(UNIFORM, 2, pattern((LATENT, WORDS), 1))
    vector = toy_vector(100, 2, prior=(-5.0, 0.0), recognition=(5.0, math.log(0.25)))
    _, slope, latents = _loss(run, cvae, vector, FULL.expand(100, -1, -1), 0)
    expect(latents, "The decoder does not start from its `first_state`.")
    drawn = torch.cat([latent.flatten() for latent in latents])
    expect(abs(drawn.mean() - 5) < 1, "The latent does not come from the recognition network.")
    expect(0.35 < drawn.std() < 0.65, "The latent is not a draw: use sample_latent, not the mean.")
    parts = slope.unflatten(1, (4, -1)).abs().sum((0, 2))
    problem = "No gradient reaches `vector` through z and the recognition network."
    expect(parts[2:].all(), problem, NO_GRADIENT)
    parts = _loss(run, cvae, vector[:1], FULL, 100)[1].unflatten(1, (4, -1)).abs().sum((0, 2))
    expect(parts[:2].all(), "No gradient reaches `vector` through the prior.", NO_GRADIENT)


@check("cvae_loss")
def test_loss_takes_its_noise_from_the_cvae(run):
    cvae, vector = toy_cvae(UNIFORM, 2, pattern((LATENT, WORDS), 1)), toy_vector(1, 2)

    def probe(student):
        losses = []
        for seed in (1, 1, 2):
            cvae.rng.manual_seed(seed)
            losses.append(student.cvae_loss(cvae, vector, FULL, 0))
        return losses

    first, again, other = (expect_tensor(loss, (1,), "The loss") for loss in run(probe))
    expect(first.equal(again) and not first.equal(other), "The noise does not come from cvae.rng.")


def _script():
    """After START: 4, 6, END. After 5: END. A decoder that goes on past END says 7."""
    table = torch.full((WORDS, WORDS), -30.0)
    table[:, END:] = math.log(0.1)
    table[[START, 4, 6, 5, END, PAD, 7], [4, 6, END, END, 7, 7, 7]] = math.log(0.6)
    return table


def _write(run, cvae, vector):
    def probe(student):
        inputs = vector.clone().requires_grad_()
        written = student.write_comments(cvae, inputs)
        return *with_gradients(written, cases.toy_inputs(cvae, inputs)), cvae.decoder.latents

    written, slopes, latents = run(probe)
    return expect_tensor(written, (len(vector), 2, cvae.length, WORDS)), slopes, latents


@check("write_comments", weight=2)
def test_writing_follows_the_likeliest_word(run):
    written = _write(run, toy_cvae(_script(), 2, length=3), toy_vector(1, 2))[0]
    words = torch.tensor([[[4, 6, END]] * 2])
    expect_close(
        written.argmax(3),
        words,
        "The likeliest words are wrong.",
        advice="Start from START, and feed each step's likeliest word to the next step.",
    )
    wanted = 0.5 * F.one_hot(words, WORDS) + 0.1 * (torch.arange(WORDS) >= END)
    expect_close(
        written,
        wanted,
        "The words are right, but the result should hold their probabilities.",
        instead={"You returned the choices, not the probabilities.": F.one_hot(words, WORDS)},
    )


@check("write_comments")
def test_special_tokens_are_never_written(run):
    table = torch.zeros(WORDS, WORDS)
    table[:, [PAD, UNKNOWN, START]] = 2.0
    table[:, 7] = math.log(6)
    first = _write(run, toy_cvae(table, 2, length=1), toy_vector(1, 2))[0][0, 0, 0]
    expect(first[:END].max() < 1e-6, "The words in NEVER_WRITTEN must get probability 0.")
    wanted = torch.tensor([0, 0, 0, 0.1, 0.1, 0.1, 0.1, 0.6])
    expect_close(first, wanted, "The softmax should run over the other words alone.")


@check("write_comments", weight=2)
def test_each_comment_is_padded_after_its_own_end(run):
    # The second kind's latent favours the word 5, by 3 at first and then half as much each step.
    mixing = torch.zeros(LATENT, WORDS)
    mixing[0, 5] = 1
    vector = toy_vector(1, 2, prior=(torch.tensor([[0.0], [3.0]]), 2.0), recognition=(-9.0, 0.0))
    written, slopes, latents = _write(run, toy_cvae(_script(), 2, mixing, length=5), vector)
    expect(
        latents and set(torch.cat([z.flatten() for z in latents]).tolist()) == {0.0, 3.0},
        "The latent should be the mean of the prior, with no noise.",
    )
    expect(
        written[0, 1, 1].argmax() == END, "The decoder's state is not carried from step to step."
    )
    expect_close(
        written.argmax(3),
        torch.tensor([[[4, 6, END, PAD, PAD], [5, END, PAD, PAD, PAD]]]),
        "After its own END, and not before, each comment should hold only PAD.",
    )
    expect_close(written[0, 1, 2:, PAD], torch.ones(3), "After END, PAD should have probability 1.")
    expect(
        all(slope.isfinite().all() for slope in slopes.values()),
        "The probabilities pass on a gradient that is not finite.",
        "Look for log(0), or for an infinity that is multiplied by 0.",
    )
    expect(slopes["cvae.decoder"].any(), "No gradient reaches the decoder's weights.", NO_GRADIENT)
    problem = "No gradient reaches `vector` through the mean of the prior."
    expect(slopes["vector"].any(), problem, NO_GRADIENT)


@check("write_comments", tries=3)
def test_trained_generator_writes_comments_that_fit(run, rng):
    corpus = generated_corpus(seed=int(torch.randint(1000, (), generator=rng)), comments=True)
    known, tokens, own = cases.training_only(corpus), corpus.test.tokens, spawn(rng)
    _, written = run(lambda student, gef: cases.trained(student, gef, known, own)(tokens))
    words = expect_tensor(written, (len(tokens), 3, None, len(corpus.symbols))).argmax(3)
    share = cases.same_endings(words, corpus.test.gold)
    problem = "After training, too few comments end as the gold ones do."
    expect(share >= 0.18, problem, "Comments of other reviews get 0.08.", "0.18 or more", share)
