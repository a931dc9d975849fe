"""The public checks of `gef` that run a whole model: its loss, training and figures."""

from itertools import groupby

import torch

from explainlab.checks import gef_cases as cases
from explainlab.checks.gef_cases import LOSS, NO_GRADIENT, Toy, peaked, rows_of, toy, toy_model
from explainlab.checks.probing import gradients, spawn, weights_of
from explainlab.judging import (
    check,
    expect,
    expect_close,
    expect_items,
    expect_keys,
    expect_number,
    expect_tensor,
)
from explainlab_kit.data.reviews_generated import generated_corpus

PAIR = [toy(1, predicted=0.5, classified=0.1, loss=2.0), toy(3, 0.8, 0.9, loss=0.5)]
P_LOSS, G_LOSS = -torch.tensor([0.5, 0.8]).log(), torch.tensor([2.0, 0.5])
L, EF = P_LOSS + G_LOSS, torch.tensor([0.9, 0.4])


def _loss(run, classifier, step=0, text=False):
    model, batch = toy_model(PAIR, text)

    def probe(student):
        result = student.gef_loss(model, classifier, batch, step)
        total = result[0] if isinstance(result, tuple | list) and result else None
        encoder = model.encoder[0]
        return result, gradients(total, [encoder.vectors])[0], encoder.calls

    result, slope, calls = run(probe)
    return *expect_items(result, 2), slope, calls


@check("gef_loss")
def test_base_loss_adds_the_two_losses(run):
    total, prediction, *_ = _loss(run, None, step=10)
    expect_close(
        total,
        (P_LOSS + 2 * G_LOSS).mean(),
        "Without a classifier, the final loss should be the mean of L.",
        instead={
            "G's loss is not told the step.": L.mean(),
            "P's loss is missing from L.": 2 * G_LOSS.mean(),
            "G's loss is missing from L.": P_LOSS.mean(),
            "The loss is summed over the reviews.": (P_LOSS + 2 * G_LOSS).sum(),
        },
    )
    expect_close(prediction, P_LOSS.mean(), "The second result should be P's mean loss alone.")


@check("gef_loss", weight=2)
def test_each_review_is_weighted_by_its_own_factor(run):
    for text in (False, True):
        total, prediction, _, calls = _loss(run, cases.ToyClassifier(), text=text)
        expect_close(
            total,
            L.mean() + (L * EF).mean(),
            "The final loss is wrong.",
            advice="Keep one L and one EF a review, and take the mean last. C reads "
            "model.generator(vector) as it is, since that gives probabilities already.",
            instead={
                "L or EF is averaged before the product.": L.mean() * (1 + EF.mean()),
                "That is the minimum-risk loss alone, without L.": (L * EF).mean(),
                "The first term must be all of L, not only G's loss.": (G_LOSS + L * EF).mean(),
                "EF is added to L, and should multiply it.": (L + EF).mean(),
                "EF plays no part in the loss.": L.mean(),
                "C reads G's choice, and should read its probabilities.": (
                    L * torch.tensor([1.9, 1.2])
                ).mean(),
            },
        )
        expect_close(prediction, P_LOSS.mean(), "The second result should be P's mean loss alone.")
        expect(
            len(calls) == 1,
            "The batch is encoded more than once, so dropout gives P and G different vectors.",
            "Calling `model(tokens)` runs the encoder too.",
        )


@check("gef_loss", weight=2)
def test_gradients_flow_through_loss_and_factor(run):
    slope = _loss(run, cases.ToyClassifier())[2][0]
    expect_close(
        slope[LOSS],
        (1 + EF[0]) / 2,
        "The gradient through L is wrong.",
        NO_GRADIENT,
        {"No gradient flows through the L in L · EF.": 0.5},
    )
    expect_close(
        slope[cases.EXPLANATION][1],
        -L[0] * 0.1 * 0.9,
        "The gradient through C to G is wrong.",
        "C is frozen, but gradients must pass through it. " + NO_GRADIENT,
        {"No gradient flows from EF back through C and G to the review's vector.": 0.0},
    )
    direct = -0.5 * (1 + EF[0]) / 2
    expect_close(
        slope[cases.RATING][1],
        direct + L[0] * 0.25 / 2,
        "The gradient to P is wrong.",
        NO_GRADIENT,
        {"No gradient reaches P through EF.": direct},
    )


def _train(run, toys, plan, optimizer, classifier=None, threshold=()):
    """Train a toy model on batches of the rows in `plan`, and report what it went through."""
    model, reviews = toy_model(toys, text=True)
    epochs = [[rows_of(reviews, rows) for rows in epoch] for epoch in plan]

    def probe(student):
        encoder = model.eval().encoder[0]
        encoder.watched = [list(model.predictor.parameters()), [model.generator.offset]]
        start = encoder.vectors.detach().clone()
        history = student.train_gef(model, classifier, epochs, optimizer(model), *threshold)
        encoder(reviews.tokens[:1])  # logs the final weights and mode
        return {
            "history": history,
            "calls": encoder.calls,
            "steps": model.generator.steps,
            "moved": encoder.vectors - start,
            "classifier": classifier and (weights_of(classifier), classifier.training),
        }

    return run(probe)


def _sgd(rate, momentum=0.0):
    return lambda model: torch.optim.SGD(model.parameters(), rate, momentum)


@check("train_gef", weight=2)
def test_training_takes_one_step_a_batch(run):
    seen = _train(run, PAIR, [[[0], [1]], [[1], [0, 1]]], _sgd(0.01))
    *calls, last = seen["calls"]
    rows = [call["rows"] for call in calls]
    expect(
        rows == [[0], [1], [1], [0, 1]],
        "The model does not see each batch once, in order.",
        expected=[[0], [1], [1], [0, 1]],
        got=rows,
    )
    expect_close(
        last["weights"][1],
        -0.04,
        "G's weights are wrong after four batches.",
        advice="For each batch: clear the gradients, call backward() on the final loss, and step.",
        instead={
            "Gradients pile up from batch to batch.": -0.1,
            "G does not learn: no step is taken on the final loss.": 0.0,
        },
    )
    expect_close(
        [step for step, _ in groupby(seen["steps"])],  # gef_loss may ask G review by review
        [0, 1, 2, 3],
        "`step` should count the steps taken so far, from 0.",
        instead={"`step` starts again in each epoch.": [0, 1, 0, 1]},
    )
    expect(
        all(call["training"] for call in calls), "The model is not in training mode as it learns."
    )
    expect(not last["training"], "The model is left in training mode.")


@check("train_gef")
def test_training_reports_the_predictors_loss(run):
    history = _train(run, PAIR, [[[0], [0, 1]], [[1]]], _sgd(0.0))["history"]
    first, second = P_LOSS.tolist()
    expect_close(
        [expect_number(loss, "An epoch's loss") for loss in expect_items(history, 2)],
        [0.75 * first + 0.25 * second, second],
        "An epoch's entry should be the mean of P's loss over that epoch's batches.",
        instead={"Only an epoch's last batch is reported.": [(first + second) / 2, second]},
    )


@check("train_gef")
def test_training_uses_the_classifier_and_leaves_it_alone(run):
    classifier = cases.ToyClassifier()
    seen = _train(run, PAIR, [[[0, 1]]], _sgd(1.0), classifier)
    expect_close(
        seen["moved"][0, cases.EXPLANATION][1],
        L[0] * 0.1 * 0.9,
        "The model is not trained on the loss with EF.",
        advice="Pass the classifier on to gef_loss, and take the step on its first result.",
    )
    weights, training = seen["classifier"]
    expect_close(weights, weights_of(classifier), "C's weights moved.")
    expect(not training, "C was put in training mode.")


@check("train_gef", weight=2)
def test_predictor_stops_for_good_below_the_threshold(run):
    # P's loss is about 2.3 for a hard review and 0.1 for an easy one.
    toys = [toy(1, chance) for chance in (0.9, 0.1, 0.9, 0.9, 0.1, 0.1, 0.1)]
    plan = [[[0], [1]], [[2], [3]], [[4], [5]], [[6]]]
    seen = _train(run, toys, plan, _sgd(0.002, momentum=0.9), threshold=[0.5])
    expect(len(seen["calls"]) == 8, "Training must go on through all epochs after P has stopped.")
    predictor, generator = (
        torch.stack([call["weights"][part] for call in seen["calls"]]).diff(dim=0).any(1).tolist()
        for part in (0, 1)
    )
    expect(
        all(predictor[:4]),
        "P stops too early.",
        "Compare the mean of P's loss with the threshold, once an epoch is over.",
    )
    expect(
        not predictor[4],
        "P still moves after an epoch below the threshold.",
        "With a gradient of zeros, momentum goes on moving a weight. A gradient of None stops it.",
    )
    expect(not any(predictor[5:]), "P starts to move again when its loss rises.")
    expect(all(generator), "G stops learning too.")
    expect(seen["moved"][6, cases.RATING].any(), "E no longer learns from P's loss once P stops.")

    # P is so sure of the first review that its loss is exactly 0, like the threshold.
    seen = _train(run, [toy(1, 1 - 1e-12), toys[1]], [[[0]], [[1]]], _sgd(0.01), threshold=[0.0])
    first = expect_number(expect_items(seen["history"], 2)[0], "An epoch's loss")
    before, after = (call["weights"][0] for call in seen["calls"][-2:])
    expect(
        first < 0 or not before.equal(after),
        "P stops at a loss that equals the threshold.",
        "It stops only below it, so that a threshold of 0 never stops it.",
    )


RANKED = [0.4, 0.25, 0.2, 0.1, 0.05]
GRADED = [
    Toy(0, RANKED, [peaked(0.8, 0), peaked(0.8, 1)], gold=(0, 1)),
    Toy(1, RANKED, [peaked(0.8, 0), peaked(0.8, 1)], gold=(1, 1)),
    Toy(2, RANKED, [peaked(0.8, 2), peaked(0.8, 3)], gold=(2, 1)),
    Toy(3, RANKED, [peaked(0.8, 0), peaked(0.8, 1)], gold=(3, 0)),
    Toy(4, RANKED, [peaked(0.8, 0), peaked(0.8, 2)], gold=(0, 4)),
]
FIGURES = {
    "top1": (0.2, {}),
    "top3": (0.6, {"Only P's third choice counts, not its first three.": 0.2}),
    "sub_score": (0.5, {"A review counts only if all its sub-scores are right.": 0.2}),
    "oracle": (0.8, {"The oracle must read the gold explanations, not G's.": 0.4}),
    "ef": (0.56, {}),
}


def _evaluate(run, dropout, toys=GRADED):
    model, reviews = toy_model(toys, dropout=dropout)
    got = run(lambda student: student.evaluate(model, cases.ToyClassifier(), reviews))
    return expect_keys(got, FIGURES)


@check("evaluate", weight=3)
def test_figures_on_five_reviews(run):
    got = _evaluate(run, dropout=0.0)
    for name, (wanted, instead) in FIGURES.items():
        advice = "C reads G's probabilities, not its choices." if name == "ef" else ""
        expect_close(got[name], wanted, f'"{name}" is wrong.', advice, instead, f'"{name}"')

    # 521 is prime, so batches of any smaller size end in a short one.
    got = _evaluate(run, 0.0, GRADED[:1] * 516 + GRADED)
    of_first = dict.fromkeys(FIGURES, 1.0) | {"ef": 0.6}
    for name, (wanted, _) in FIGURES.items():
        expect_close(
            got[name],
            (516 * of_first[name] + 5 * wanted) / 521,
            f'"{name}" is right for five reviews, but wrong for many.',
            "Each review counts once. If you work in batches, weight them by their sizes.",
        )


@check("evaluate")
def test_dropout_is_off_while_measuring(run):
    plain = expect_number(_evaluate(run, dropout=0.0)["ef"], '"ef"')
    got = _evaluate(run, dropout=0.5)["ef"]
    expect_close(got, plain, "The model is measured in training mode, with its dropout on.")


@check("train_gef", tries=3)
def test_training_learns_the_generated_reviews(run, rng):
    corpus, own = generated_corpus(seed=int(torch.randint(1000, (), generator=rng))), spawn(rng)
    train, tokens, words = corpus.train, corpus.test.tokens, len(corpus.vocabulary)
    _, explanation = run(lambda student: cases.trained(student, train, words, own)(tokens))
    right = expect_tensor(explanation, (len(tokens), 5, 6)).argmax(2) == corpus.test.gold
    share = right.float().mean().item()
    expect(
        share >= 0.7, "The trained model gets too few sub-scores right.", "", "0.7 or more", share
    )
