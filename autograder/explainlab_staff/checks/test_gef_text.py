"""Hidden checks of `gef_text`: random weights and comments, against the reference."""

from statistics import mean

import torch
from torch import nn
from torch.distributions import Normal, kl_divergence

from explainlab import load
from explainlab.checks import gef_text_cases as cases
from explainlab.checks import test_gef_text as public
from explainlab.checks.gef_cases import filled, with_gradients
from explainlab.checks.gef_text_cases import LATENT, WORDS, toy_cvae, toy_vector
from explainlab.checks.probing import gradients, spawn, weights_of
from explainlab.judging import check, expect, expect_close, expect_items, expect_tensor
from explainlab.questions import question
from explainlab_kit.cvae import CommentSizes, Gaussian, comment_sizes
from explainlab_kit.data.reviews_generated import generated_corpus
from explainlab_kit.data.text import END, PAD
from explainlab_kit.gef import GEFModel
from explainlab_staff.checks.gef_cases import (
    expect_gradients,
    expect_the_references,
    number,
    padded_ids,
    restored,
)

test_draws = public.test_draws_follow_the_gaussian


def gold_comments(rng, batch, kinds, time):
    ids = padded_ids(rng, (batch, kinds, time), WORDS)
    return ids.scatter(2, (ids != PAD).sum(2, keepdim=True) - 1, END)


def generated_comments(rng, ids):
    """Probabilities whose likeliest words are `ids`."""
    others = torch.randn(*ids.shape, WORDS, generator=rng).softmax(3)
    return 0.55 * nn.functional.one_hot(ids, WORDS) + 0.45 * others


@check("sample_latent", weight=2)
def test_each_entry_has_its_own_gaussian(run, rng):
    values, own = torch.randn(2, 3000, 4, generator=rng) * 2, spawn(rng)

    def probe(student):
        inputs = [each.clone().requires_grad_() + 0 for each in values]
        draw = student.sample_latent(Gaussian(*inputs), own)
        to_mean, to_variance = gradients(draw, inputs)
        return draw, {"mean": to_mean, "log_variance": to_variance}, inputs

    draw, slopes, after = run(probe)
    offset = expect_tensor(draw, (3000, 4)) - values[0]
    noise = offset / values[1].exp().sqrt()
    problem = "The draws do not follow each entry's own mean and variance."
    expect_close([noise.mean(), noise.std()], [0.0, 1.0], problem, atol=0.06)
    wanted = {"mean": torch.ones_like(offset), "log_variance": offset / 2}
    expect_gradients(slopes, wanted, atol=1e-4)
    expect_close(after, list(values), "The Gaussian was modified.")


@check("gaussian_kl", weight=3)
def test_kl_agrees_with_torch(run, rng):
    names = "q.mean", "q.log_variance", "p.mean", "p.log_variance"
    for shape in ((3, 3, 3), (2, number(rng, 4, 7))):
        inputs = [torch.randn(shape, generator=rng).requires_grad_() for _ in range(4)]

        def probe(student, inputs=inputs):
            kl = student.gaussian_kl(Gaussian(*inputs[:2]), Gaussian(*inputs[2:]))
            return with_gradients(kl, dict(zip(names, inputs, strict=True)))

        kl, slopes = run(probe)
        q, p = (Normal(centre, spread.exp().sqrt()) for centre, spread in (inputs[:2], inputs[2:]))
        wanted = with_gradients(kl_divergence(q, p).sum(-1), dict(zip(names, inputs, strict=True)))
        expect_close(kl, wanted[0], "The KL is wrong for other Gaussians.", atol=1e-4)
        expect_gradients(slopes, wanted[1], atol=1e-4)


@check("CommentDecoder", weight=3)
def test_decoder_of_other_sizes(run, rng):
    for batch, kinds in ((3, 3), (1, 1), (3, 2)):
        sizes, seed = CommentSizes(WORDS, kinds, 4, 3, 2, 5, 4), number(rng)
        vector, latent, state = (
            torch.randn(batch, *shape, generator=rng).requires_grad_()
            for shape in ((3,), (kinds, 4), (kinds, 5))
        )
        previous = torch.randint(WORDS, (batch, kinds, batch), generator=rng)

        def probe(student, sizes=sizes, seed=seed, inputs=(vector, latent, state), ids=previous):
            decoder = filled(student.CommentDecoder(sizes), seed)
            results = {"the first state": decoder.first_state(*inputs[:2])}
            results["the logits"], results["the last state"] = decoder(ids, inputs[2])
            named = dict(zip(("vector", "latent", "state"), inputs, strict=True))
            joined = torch.cat([result.flatten() for result in results.values()])
            return results, with_gradients(joined, named | dict(decoder.named_parameters()))[1]

        problem = (
            "The first state, the logits or the last state is wrong at other sizes. "
            "Does each comment keep its own review and kind when you flatten the batch?"
        )
        expect_the_references(run, "gef_text", probe, problem)


def random_cvae(rng, kinds, **options):
    table = 2 * torch.randn(WORDS, WORDS, generator=rng)
    cvae = toy_cvae(table, kinds, torch.randn(LATENT, WORDS, generator=rng), **options)
    cvae.decoder.reading = torch.randn(WORDS, generator=rng)
    return cvae


@check("cvae_loss", weight=3)
def test_loss_on_random_comments(run, rng):
    for kinds in (3, 1):
        cvae, gold = (
            random_cvae(rng, kinds, warm_up=number(rng, 50, 90)),
            gold_comments(rng, 3, kinds, 5),
        )
        prior, centre = (
            torch.randn(2, 3, kinds, LATENT, generator=rng),
            torch.randn(3, kinds, LATENT, generator=rng),
        )
        # So little variance that the order of the random draws cannot matter.
        vector = toy_vector(3, kinds, prior, (centre, -30.0)).requires_grad_()
        step = number(rng, 5, 45)

        def probe(student, cvae=cvae, gold=gold, vector=vector, step=step):
            own = gold.clone()
            loss = student.cvae_loss(cvae, vector, own, step)
            return *with_gradients(loss, cases.toy_inputs(cvae, vector)), {"gold": own}

        expect_the_references(run, "gef_text", probe, "The loss is wrong for other comments.")


@check("write_comments", weight=3)
def test_writing_with_a_random_decoder(run, rng):
    for batch, kinds in ((4, 3), (1, 1)):
        cvae = random_cvae(rng, kinds, length=number(rng, 5, 8))
        vector = torch.randn(batch, 4 * kinds * LATENT, generator=rng).requires_grad_()

        def probe(student, cvae=cvae, vector=vector):
            written = student.write_comments(cvae, vector)
            return with_gradients(written, cases.toy_inputs(cvae, vector))

        problem = (
            "The comments are wrong for another decoder. "
            "Is NEVER_WRITTEN barred before you choose the next step's input?"
        )
        expect_the_references(run, "gef_text", probe, problem)


@check("write_comments", tries=3)
def test_bleu_on_unseen_reviews(run, rng):
    corpus, own = generated_corpus(seed=number(rng), comments=True), spawn(rng)
    known = cases.training_only(corpus)
    weights = run(lambda student, gef: weights_of(cases.trained(student, gef, known, own)))
    reference, encoder = load("gef_text"), load("gef").CNNEncoder(len(corpus.vocabulary))
    generator = reference.CommentGenerator(comment_sizes(corpus, encoder.dim), own)
    model = restored(GEFModel(encoder, generator, len(corpus.ratings)), weights)
    written, gold = (
        corpus.spell(model(corpus.test.tokens)[1].argmax(3)),
        corpus.gold_comments("test"),
    )
    bleu, shuffled = (mean(reference.comment_bleu(w, gold)) for w in (written, written[::-1]))
    problem = "After training, the comments fit other reviews almost as well as their own."
    expect(bleu >= shuffled + 8, problem, "", f"a BLEU of {shuffled + 8:.1f} or more", bleu)


@check("embed_comments", weight=2)
def test_embedding_random_comments(run, rng):
    # As many steps as words, so that only the type or the rank can tell ids from probabilities.
    ids, embedding = (
        gold_comments(rng, 2, 3, WORDS),
        filled(nn.Embedding(WORDS, 3, PAD), number(rng)),
    )
    for comments in (ids, generated_comments(rng, ids).requires_grad_()):

        def probe(student, comments=comments):
            vectors, lengths = student.embed_comments(embedding, comments)
            named = {"comments": comments, "embedding.weight": embedding.weight}
            results = {"the vectors": vectors, "the lengths": lengths}
            return results, with_gradients(vectors, named)[1]

        expect_the_references(run, "gef_text", probe, "The vectors or the lengths are wrong.")


@check("CommentClassifier", weight=3)
def test_classifier_with_other_weights(run, rng):
    for kinds in (3, 1):
        ids, seed = nn.functional.pad(gold_comments(rng, 3, kinds, 5), (0, 1)), number(rng)
        for comments in (ids, generated_comments(rng, ids).requires_grad_()):

            def probe(student, comments=comments, kinds=kinds, seed=seed):
                classifier = filled(student.CommentClassifier(WORDS, kinds, 4, 3), seed)
                named = dict(classifier.named_parameters(), comments=comments)
                return with_gradients(classifier(comments), named)

            problem = (
                "The logits are wrong for padded comments, gold or generated. "
                "Is padding kept out of the skip connections too?"
            )
            expect_the_references(run, "gef_text", probe, problem)


@check("comment_bleu", weight=2)
def test_bleu_of_random_comments(run, rng):
    def comment():
        choices = torch.randint(4, (number(rng, 0, 9),), generator=rng)
        return " ".join(("good", "Good", "seat,", "food")[choice] for choice in choices)

    for kinds in (3, 1):
        generated, gold = ([[comment() for _ in range(kinds)] for _ in range(12)] for _ in range(2))
        got = run(lambda student, pair=(generated, gold): student.comment_bleu(*pair))
        wanted = load("gef_text").comment_bleu(generated, gold)
        expect_close(list(expect_items(got, kinds)), wanted, "BLEU is wrong for other comments.")


test_concept_1 = question(
    1,
    "D",
    {
        "A": "It is trained, by the reconstruction and by the KL term.",
        "B": "BLEU compares words, wherever they come from.",
        "C": "More noise would hardly raise BLEU. Look at what each network reads.",
    },
)
test_concept_2 = question(
    2,
    "B",
    {
        "A": "Gold comments are chosen words, so probabilities are further from them.",
        "C": "Freezing stops updates, and nothing else: C looks up the gold words.",
        "D": "That is the job of annealing.",
    },
)
test_concept_3 = question(
    3,
    "C",
    {
        "A": "BLEU compares the comments with gold ones, and never looks at P.",
        "B": "Two heads on one vector can agree without either reading the other.",
        "D": "P reads the review's vector, and an interchange there changes its rating.",
    },
)
