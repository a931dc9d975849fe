"""Hidden checks of `gef`: random weights and reviews, against the reference."""

import torch

from explainlab import load
from explainlab.checks import gef_cases as cases
from explainlab.checks.gef_cases import Toy, filled, rows_of, toy_model, with_gradients
from explainlab.checks.probing import spawn, weights_of
from explainlab.judging import check, expect, expect_close, expect_items, expect_keys, expect_number
from explainlab.questions import question
from explainlab_kit.data.reviews_generated import generated_corpus
from explainlab_kit.gef import ScoreClassifier
from explainlab_staff.checks.gef_cases import expect_the_references, number, padded_ids, restored


def random_toys(rng, count):
    chances = (2 * torch.randn(count, 3, 5, generator=rng)).softmax(2).mul(0.95).add(0.01).tolist()
    return [
        Toy(
            number(rng, 0, 5),
            predicted,
            generated,
            (number(rng, 0, 5), number(rng, 0, 5)),
            number(rng) / 400,
        )
        for predicted, *generated in chances
    ]


def _encoder(run, rng, name):
    tokens, seed = padded_ids(rng, (5, number(rng, 6, 10)), 12), number(rng)
    tokens[1, 2] = 1  # an unknown word is a word

    def probe(student):
        encoder, own = filled(getattr(student, name)(12, 3, 4), seed), tokens.clone()
        return *with_gradients(encoder(own), dict(encoder.named_parameters())), {"tokens": own}

    rows = [f"row {index}, with the tokens {row}" for index, row in enumerate(tokens.tolist())]
    expect_the_references(run, "gef", probe, "A vector of a padded batch is wrong.", rows)


@check("LSTMEncoder", weight=2)
def test_lstm_with_other_weights(run, rng):
    _encoder(run, rng, "LSTMEncoder")


@check("CNNEncoder", weight=2)
def test_cnn_with_other_weights(run, rng):
    _encoder(run, rng, "CNNEncoder")


@check("ScoreGenerator", weight=2)
def test_generator_of_other_sizes(run, rng):
    aspects, levels, seed = number(rng, 3, 6), number(rng, 6, 8), number(rng)
    start = torch.randn(2, 4, generator=rng)
    gold = torch.randint(levels, (2, aspects), generator=rng)
    gold[0, 0] = 0  # "not rated" is a level, and no padding

    for what in ("probabilities", "losses"):

        def probe(student, what=what):
            generator = filled(student.ScoreGenerator(4, aspects, levels), seed)
            vector = start.clone().requires_grad_()
            result = generator.loss(vector, gold, seed) if what == "losses" else generator(vector)
            return with_gradients(result, dict(generator.named_parameters(), vector=vector))

        expect_the_references(run, "gef", probe, f"The {what} are wrong at other sizes.")


@check("pretrain_classifier")
def test_pretraining_with_another_optimiser(run, rng):
    reviews = toy_model(random_toys(rng, 12), text=True)[1]
    batches = [rows_of(reviews, rows) for rows in torch.arange(12).split(5)]

    def probe(student):
        classifier = cases.TableClassifier()
        optimizer = torch.optim.SGD(classifier.parameters(), 0.7, momentum=0.8)
        student.pretrain_classifier(classifier, batches, optimizer)
        return classifier.logits.weight

    problem = "C's weights are not those that the given optimiser leads to."
    expect_close(run(probe), probe(load("gef")), problem)


@check("pretrain_classifier", tries=3)
def test_oracle_on_unseen_reviews(run, rng):
    train, own = generated_corpus(seed=number(rng)).train, spawn(rng)
    weights = run(lambda student: weights_of(cases.pretrained(student, train, own)))
    unseen = generated_corpus(1_000, seed=1000 + number(rng)).train
    verdicts = restored(ScoreClassifier(5, 6, 10), weights)(unseen.gold).argmax(1)
    share = (verdicts == unseen.ratings).float().mean().item()
    expect(share >= 0.7, "The pretrained C is too often wrong.", "", "0.7 or more", share)


@check("explanation_factor", weight=2)
def test_factor_on_random_logits(run, rng):
    classes = number(rng, 3, 9)
    for count in (1, classes):
        logits = 2 * torch.randn(3, count, classes, generator=rng)
        ratings = torch.randint(classes, (count,), generator=rng)

        def probe(student, logits=logits, ratings=ratings):
            inputs = [each.clone().requires_grad_() for each in logits]
            named = dict(zip(("predicted", "classified", "gold"), inputs, strict=True))
            return with_gradients(student.explanation_factor(*inputs, ratings), named)

        expect_the_references(run, "gef", probe, "EF is wrong for other logits.")


@check("gef_loss", weight=3)
def test_loss_on_random_reviews(run, rng):
    model, batch = toy_model(random_toys(rng, 5), text=True)
    step = number(rng, 1, 20)
    for classifier in (cases.ToyClassifier(), None):

        def probe(student, classifier=classifier):
            total, prediction = student.gef_loss(model, classifier, batch, step)
            named = dict(
                model.predictor.named_parameters("model.predictor"),
                vector=model.encoder[0].vectors,
            ) | {"model.generator": model.generator.offset}
            losses = {"the final loss": total, "P's loss": prediction}
            return losses, with_gradients(total, named)[1]

        expect_the_references(run, "gef", probe, "The losses are wrong for other reviews.")


@check("train_gef", weight=3)
def test_training_follows_the_reference_step_by_step(run, rng):
    toys, classifier = random_toys(rng, 9), cases.ToyClassifier()
    plan = [torch.randperm(9, generator=rng).split(4) for _ in range(3)]
    for threshold in (0.0, 50.0):

        def probe(student, threshold=threshold):
            model, reviews = toy_model(toys)
            epochs = [[rows_of(reviews, rows) for rows in epoch] for epoch in plan]
            optimizer = torch.optim.SGD(model.parameters(), 0.003, momentum=0.8, weight_decay=0.1)
            history = student.train_gef(model, classifier, epochs, optimizer, threshold)
            return history, weights_of(model)

        (history, weights), wanted = run(probe), probe(load("gef"))
        expect_close(weights, wanted[1], "The weights are wrong after three epochs.", atol=1e-4)
        history = [expect_number(loss, "An epoch's loss") for loss in expect_items(history, 3)]
        expect_close(history, wanted[0], "P's losses are wrong.", atol=1e-3)


@check("train_gef", tries=3)
def test_trained_model_on_unseen_reviews(run, rng):
    corpus, own, gef = generated_corpus(seed=number(rng)), spawn(rng), load("gef")
    train, words = corpus.train, len(corpus.vocabulary)
    weights = run(lambda student: weights_of(cases.trained(student, train, words, own)))
    model = restored(cases.untrained(gef, words), weights)
    figures = gef.evaluate(model, ScoreClassifier(5, 6, 10), corpus.test)
    for name, target in {"sub_score": 0.7, "top1": 0.4, "top3": 0.85}.items():
        problem = f'The trained model\'s "{name}" is too low on unseen reviews.'
        expect(figures[name] >= target, problem, "", f"{target} or more", figures[name])


@check("evaluate", weight=3)
def test_figures_on_random_reviews(run, rng):
    # More than a usual batch, so that a mean of unequal batches' means shows.
    model, reviews = toy_model(random_toys(rng, 150), dropout=0.5)
    before, classifier = weights_of(model), cases.ToyClassifier()
    got, after = run(
        lambda student: (student.evaluate(model, classifier, reviews), weights_of(model))
    )
    wanted = load("gef").evaluate(model, classifier, reviews)
    for name, value in wanted.items():
        advice = "If you work in batches, weight them by their sizes."
        problem = f'"{name}" is wrong for other reviews.'
        expect_close(expect_keys(got, wanted)[name], value, problem, advice)
    expect_close(after, before, "The model's weights changed.")


test_concept_1 = question(
    1,
    "C",
    {
        "A": "That is the minimum-risk loss alone. The final loss has one more term.",
        "B": "EF has two distances, and that uses only the one to the gold explanation.",
        "D": "Both of EF's distances start from C's probability on the generated explanation.",
    },
)
test_concept_2 = question(
    2,
    "A",
    {
        "B": "Gradients pass through a network whether or not its own weights are trained.",
        "C": "C never reads the review, only an explanation.",
        "D": "Freezing makes C no better: the oracle's accuracy is below 1.",
    },
)
test_concept_3 = question(
    3,
    "D",
    {
        "A": "Look at what P reads. Training changes weights, and adds no new connection.",
        "B": "C's verdict changes with them, so they do hold such information.",
        "C": "The intervention says nothing about whether they match the gold sub-scores.",
    },
)
