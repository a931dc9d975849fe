"""Public checks of `gef_text`."""

import math

import torch
from torch import nn
from torch.nn import functional as F

from explainlab.checks.gef_cases import (
    NO_GRADIENT,
    expect_gradients_reach,
    filled,
    pattern,
    with_gradients,
)
from explainlab.checks.gef_text_cases import SMALL
from explainlab.checks.gef_text_writing import *  # noqa: F403
from explainlab.checks.probing import gradients
from explainlab.judging import check, expect, expect_close, expect_items, expect_tensor
from explainlab.questions import answers_have_a_form
from explainlab_kit.cvae import Gaussian
from explainlab_kit.data.text import END, PAD, START

LN9 = math.log(9)


def _draws(run, shape, seeds, log_variance=LN9):
    """Draws around 3: for each seed two in a row, with their gradients."""

    def probe(student):
        draws = []
        for seed in seeds:
            rng = torch.Generator().manual_seed(seed)
            for _ in range(2):
                inputs = [torch.full(shape, x, requires_grad=True) for x in (3.0, log_variance)]
                draw = student.sample_latent(Gaussian(*inputs), rng)
                draws.append((draw, *gradients(draw, inputs)))
        return draws

    return [(expect_tensor(draw, shape), *slopes) for draw, *slopes in run(probe)]


@check("sample_latent", weight=2)
def test_draws_follow_the_gaussian(run, rng):
    draw = _draws(run, (30, 25, 20), [int(torch.randint(1000, (), generator=rng))])[0][0]
    expect(
        all(draw.diff(dim=dim).any() for dim in range(3)),
        "Entries share their noise, or have none. Each needs its own.",
    )
    expect_close(draw.mean(), 3.0, "The draws have the wrong mean.", "Use randn.", atol=0.6)
    expect_close(
        draw.std(),
        3.0,
        "The draws have the wrong spread.",
        advice="The standard deviation is the square root of the variance.",
        instead={
            "The noise is scaled by the variance, not the standard deviation.": 9.0,
            "The noise is scaled by the log-variance itself.": LN9,
        },
        rtol=0.05,
    )
    within = ((draw - 3).abs() < 3).float().mean()
    expect_close(within, 0.683, "The noise is not standard normal.", atol=0.03)
    for log_variance in (-14.0, 14.0):
        expect_close(
            _draws(run, (100, 20), [1], log_variance)[0][0].std(),
            math.exp(log_variance / 2),
            "The spread is wrong for a very small or a very large variance.",
            advice="Use the log-variance as it is, with no clamp and no epsilon.",
            rtol=0.15,
        )


@check("sample_latent")
def test_noise_comes_from_the_given_generator(run):
    first, second, again, _, other, _ = (draw for draw, *_ in _draws(run, (4, 2), [1, 1, 2]))
    expect_close(again, first, "The noise does not come from `rng`.", "Pass generator=rng.")
    expect(not (first.equal(second) or first.equal(other)), "Every call uses the same noise.")


@check("sample_latent", weight=2)
def test_gradients_reach_mean_and_variance(run):
    draw, to_mean, to_variance = _draws(run, (4, 2), [1])[0]
    advice = "Draw standard noise, and then shift and scale it. torch.normal() passes no gradient."
    expect_close(to_mean, torch.ones(4, 2), "The gradient for the mean is wrong.", advice)
    expect_close(to_variance, (draw - 3) / 2, "The gradient for the log-variance is wrong.", advice)


def _kl(run, q, p):
    def probe(student):
        inputs = [torch.tensor(values, requires_grad=True) for values in (*q, *p)]
        kl = student.gaussian_kl(Gaussian(*inputs[:2]), Gaussian(*inputs[2:]))
        return kl, gradients(kl, inputs)

    return run(probe)


LN2 = math.log(2)
# In the first dimension q = N(1, 8) and p = N(3, 2). In the second they are the same.
Q, P = ([[1.0, 5]], [[3 * LN2, -1]]), ([[3.0, 5]], [[LN2, -1]])


@check("gaussian_kl", weight=2)
def test_kl_of_two_gaussians(run):
    wanted = torch.tensor([2.5 - LN2])
    got = _kl(run, Q, P)[0]
    expect(not torch.is_tensor(got) or got.ndim, "The KL is summed over the batch too.")
    expect_close(
        got,
        wanted,
        "The KL is wrong.",
        instead={
            "That is KL(p ‖ q): the arguments are reversed.": torch.tensor([LN2 - 0.125]),
            "The KL is averaged over the dimensions, or halved twice.": wanted / 2,
            "The factor ½ is missing.": wanted * 2,
            "That is the KL to N(0, 1), but here p is a learned prior.": torch.tensor(
                [(33 + math.exp(-1) - 3 * LN2) / 2]
            ),
        },
    )
    same = [[[0.5, -2]] * 3] * 2, [[[1.0, -3]] * 3] * 2
    expect_close(_kl(run, same, same)[0], torch.zeros(2, 3), "KL(q ‖ q) is not 0 for each comment.")


@check("gaussian_kl")
def test_kl_moves_both_gaussians(run):
    slopes = torch.stack(_kl(run, Q, P)[1])[:, 0, 0]
    expect_close(
        slopes,
        torch.tensor([-1, 1.5, 1, -2.5]),
        "The gradients are wrong.",
        NO_GRADIENT,
        {"No gradient reaches p, so the prior cannot learn.": torch.tensor([-1, 1.5, 0, 0])},
    )


def _first_state(run, vector, latent):
    def probe(student):
        decoder, inputs = filled(student.CommentDecoder(SMALL)), [vector.clone(), latent.clone()]
        state = decoder.first_state(*(each.requires_grad_() for each in inputs))
        named = dict(decoder.named_parameters(), vector=inputs[0], latent=inputs[1])
        return with_gradients(state, named)

    state, slopes = run(probe)
    return expect_tensor(state, (2, 3, 4), "The first state"), slopes


@check("CommentDecoder")
def test_first_state_knows_review_latent_and_kind(run):
    state = _first_state(run, pattern((2, 5), 1), torch.ones(2, 3, 2))[0]
    expect(state.diff(dim=1).abs().max() > 1e-4, "The first state is the same for every kind.")
    state, slopes = _first_state(run, pattern((2, 5), 1), pattern((2, 3, 2), 2))
    wanted = torch.tensor([0.0582, -0.4223, -0.4144, 0.3494])
    expect_close(
        state[1, 2],
        wanted,
        "The first state is wrong.",
        advice="Join vector, latent and kind in this order. Each review's kinds share its vector.",
        instead={"The first state lacks its tanh.": wanted.atanh()},
        atol=3e-4,
    )
    expect_gradients_reach(slopes, ["vector", "latent", "kinds.weight", "start.weight"])


def _decode(run, previous, state):
    """The logits and the last state, and the logits when decoding goes one step at a time."""

    def probe(student):
        decoder = filled(student.CommentDecoder(SMALL))
        result = decoder(previous, state.clone())
        if not isinstance(result, tuple | list) or len(result) != 2:
            return result, None
        return result, decoder(previous[:, :, 1:], decoder(previous[:, :, :1], state.clone())[1])[0]

    result, resumed = run(probe)
    logits, last = expect_items(result, 2)
    expect_tensor(last, (2, 3, 4), "The last state")
    return expect_tensor(logits, (2, 3, 2, 8), "The tensor of logits"), resumed


@check("CommentDecoder", weight=2)
def test_decoder_steps(run):
    logits, _ = _decode(run, torch.full((2, 3, 2), START), torch.zeros(2, 3, 4))
    expect(logits.diff(dim=1).abs().max() > 1e-4, "The GRU is not told which kind it is writing.")
    previous = torch.tensor([[[2, 4], [2, 5], [2, 6]], [[2, 7], [2, 0], [2, 4]]])
    logits, resumed = _decode(run, previous, pattern((2, 3, 4), 3))
    expect(
        not logits.equal(_decode(run, previous, torch.zeros(2, 3, 4))[0]),
        "The GRU does not start from `state`.",
    )
    expect_close(
        logits[1, 2, 1],
        torch.tensor([-0.1734, 0.4323, -0.6494, 0.1971, 0.4660, 0.1164, -0.7141, 0.6007]),
        "The logits are wrong.",
        advice="Join word and kind in this order. Merge batch and kinds alike in both inputs.",
        atol=3e-4,
    )
    expect_close(resumed, logits[:, :, 1:], "Going on from the returned state gives other logits.")


@check("CommentDecoder")
def test_decoder_steps_pass_gradients_on(run):
    def probe(student):
        decoder, state = filled(student.CommentDecoder(SMALL)), pattern((2, 3, 4), 3)
        result = decoder(torch.full((2, 3, 2), START), state.requires_grad_() + 0)
        named = dict(decoder.named_parameters(), state=state)
        results = result if isinstance(result, tuple | list) else ()
        return result, [with_gradients(each, named)[1] for each in results]

    result, slopes = run(probe)
    expect_items(result, 2)
    read = ["words.weight", "kinds.weight", "gru.weight_ih_l0", "state"]
    expect_gradients_reach(slopes[0], [*read, "output.weight"])
    expect(slopes[1]["state"].any(), "The last state passes no gradient back.", NO_GRADIENT)


COMMENTS = torch.tensor([[[4, 1, END], [END, PAD, PAD]]])
VECTORS = torch.tensor([[0.0, 0], [1, 2], [3, 4], [5, 6], [-7, 8]])


def _embed(run, comments):
    def probe(student):
        embedding = nn.Embedding.from_pretrained(VECTORS, padding_idx=PAD)
        inputs = comments.clone().requires_grad_(comments.is_floating_point())
        result = student.embed_comments(embedding, inputs)
        first = result[0] if isinstance(result, tuple | list) and result else None
        return result, gradients(first, [inputs])[0]

    result, slope = run(probe)
    vectors, lengths = expect_items(result, 2)
    expect_tensor(lengths, (1, 2), "The tensor of lengths")
    expect(not lengths.is_floating_point(), "The lengths should be integers.")
    return vectors, lengths, slope


@check("embed_comments")
def test_gold_comments_are_looked_up(run):
    vectors, lengths, _ = _embed(run, COMMENTS)
    wanted = torch.tensor([[[[-7.0, 8], [1, 2], [5, 6]], [[5, 6], [0, 0], [0, 0]]]])
    expect_close(vectors, wanted, "The vectors of gold comments are wrong.")
    expect_close(
        lengths,
        torch.tensor([[3, 1]]),
        "The lengths of gold comments are wrong.",
        instead={"`END` must count towards the length.": torch.tensor([[2, 0]])},
    )


@check("embed_comments", weight=2)
def test_generated_comments_are_mixed(run):
    chances = 0.75 * F.one_hot(COMMENTS, 5) + torch.tensor([0, 0, 0.25, 0, 0])
    vectors, lengths, slope = _embed(run, chances)
    expect_close(
        vectors,
        0.75 * VECTORS[COMMENTS] + 0.25 * VECTORS[2],
        "The vectors of generated comments are wrong.",
        advice="They are probabilities already, and need no softmax.",
        instead={"You looked up the likeliest word, which has no gradient.": VECTORS[COMMENTS]},
    )
    expect_close(lengths, torch.tensor([[3, 1]]), "The lengths of generated comments are wrong.")
    wanted = VECTORS.sum(1).expand_as(chances)
    expect_close(slope, wanted, "The gradient for the probabilities is wrong.", NO_GRADIENT)
    unsure = 0.25 * F.one_hot(COMMENTS, 5) + 0.15
    expect_close(
        _embed(run, unsure)[1],
        torch.tensor([[3, 1]]),
        "The lengths are wrong when the likeliest word has a probability below one half.",
        advice="A position is padding if `PAD` is likelier than each other word: use argmax.",
    )


REVIEW = torch.tensor([[[4, 5, END], [7, 6, END]]])


def _classify(run, comments, silence=None):
    """`silence` cuts one of the two paths from the words to the logits: "gru" or "skip"."""

    def probe(student):
        classifier = filled(student.CommentClassifier(8, 2, 3, 4))
        with torch.no_grad():
            for weight in classifier.gru.parameters() if silence == "gru" else ():
                weight.zero_()
            if silence == "skip":
                classifier.output.weight.view(3, 2, 12)[:, :, 8:] = 0
        inputs = comments.clone().requires_grad_(comments.is_floating_point())
        named = dict(classifier.named_parameters(), comments=inputs)
        return with_gradients(classifier(inputs), named)

    logits, slopes = run(probe)
    return expect_tensor(logits, (len(comments), 3)), slopes


@check("CommentClassifier", weight=2)
def test_classifier_on_gold_comments(run):
    silent = _classify(run, torch.cat([REVIEW, REVIEW.flip(1)]), silence="gru")[0]
    expect(silent.diff(dim=0).abs().max() > 1e-4, "The words' vectors do not skip the GRU.")
    expect_close(
        _classify(run, REVIEW)[0],
        torch.tensor([[-0.5162, 0.7512, -0.7940]]),
        "The logits are wrong for comments without padding.",
        advice="Join the GRU's output and the word's vector in this order, and average over time.",
        atol=3e-4,
    )


@check("CommentClassifier", weight=2)
def test_classifier_ignores_padding(run):
    longer = torch.tensor([[[6, END, PAD, PAD, PAD], [4, 4, 5, 7, END]]])
    expect_close(
        _classify(run, torch.cat([F.pad(REVIEW, (0, 2)), longer]))[0][:1],
        _classify(run, REVIEW)[0],
        "Padding, or another review in the batch, changes the logits.",
        advice="The backward direction must start at a comment's last word: pack the sequences.",
    )


@check("CommentClassifier")
def test_classifier_reads_probabilities(run):
    certain = F.one_hot(REVIEW, 8).float()
    logits, slopes = _classify(run, certain)
    expect_close(
        logits, _classify(run, REVIEW)[0], "Certain words give other logits than their ids."
    )
    expect(slopes["comments"].any(), "No gradient reaches the generated comments.", NO_GRADIENT)
    for silence, path in (("gru", "the skip connection"), ("skip", "the GRU")):
        slope = _classify(run, certain, silence)[1]["comments"]
        expect(slope.any(), f"No gradient reaches the words through {path}.", NO_GRADIENT)
    weights = ["embedding.weight", "gru.weight_ih_l0", "gru.weight_ih_l0_reverse", "output.weight"]
    expect_gradients_reach(_classify(run, REVIEW)[1], weights)


def _bleu(run, generated, gold):
    return list(
        expect_items(run(lambda student: student.comment_bleu(generated, gold)), len(gold[0]))
    )


@check("comment_bleu", weight=2)
def test_bleu_of_each_kind(run):
    gold = [["a b c d e f", "g h i j"], ["k l m n", "o p q r"], ["s t u v w", "w x y z"]]
    expect_close(
        _bleu(run, gold, gold),
        [100.0, 100.0],
        "Comments that equal the gold ones should score 100.",
        advice="corpus_score takes the hypotheses, and a list that holds one list of references.",
        instead={"The scores should run from 0 to 100, not to 1.": [1.0, 1.0]},
    )
    expect_close(_bleu(run, gold[:1], gold[:1]), [100.0, 100.0], "A single review scores wrongly.")
    expect_close(
        _bleu(run, [["a b c", "A B C D"]], [["a b c", "a b c d"]]),
        [0.0, 0.0],
        "These are not sacrebleu's default settings.",
        advice="By default, letter case counts, and BLEU is 0 where there is no run of four words.",
    )
    shorter = [["a b c d", "g h i j"], *gold[1:]]
    expect_close(
        _bleu(run, shorter, gold),
        [100 * math.exp(1 - 15 / 13), 100.0],
        "The score of a comment that stops short is wrong.",
        instead={
            "Only the first review is scored. Pass [references], not a list for each.": [100, 100],
            "You averaged sentence scores. Corpus BLEU pools the counts first.": [
                100 * (math.exp(-0.5) + 2) / 3,
                100.0,
            ],
            "Generated and gold comments are swapped.": [
                100 * (13 / 15 * 10 / 12 * 7 / 9 * 4 / 6) ** 0.25,
                100.0,
            ],
        },
    )


@check("comment_bleu")
def test_bleu_with_empty_comments(run):
    gold = [["a b c d", "e f g h", ""], ["", "i j k l", ""]]
    generated = [["a b c d", "e f g h", "m n"], ["o p q r", "", "s t"]]
    got = _bleu(run, generated, gold)
    expect_close(got[0], 100.0, "A review whose gold comment is empty must be left out.")
    expect_close(got[1], 100 / math.e, "An empty generated comment must still count.")
    expect_close(got[2], 0.0, "A kind without any gold comment should score 0.")


test_concepts = answers_have_a_form(count=3)
