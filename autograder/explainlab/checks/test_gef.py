"""Public checks of `gef`."""

import torch
from torch.nn import functional as F

from explainlab.checks import gef_cases as cases
from explainlab.checks.gef_cases import NO_GRADIENT, Toy, peaked, rows_of, toy_model
from explainlab.checks.gef_training import *  # noqa: F403
from explainlab.checks.probing import gradients
from explainlab.judging import (
    check,
    expect,
    expect_close,
    expect_tensor,
)
from explainlab.questions import answers_have_a_form
from explainlab_kit.data.text import UNKNOWN

ONLY_PAD = "`UNKNOWN` (1) is a word like any other. Only `PAD` (0) is padding."


def _adding_lstm(student, tokens):
    """Its gates are wide open, so its cell adds up 0.2, 0.5 and -0.3 for the words 4, 5 and 6."""
    encoder = student.LSTMEncoder(7, 1, 1)
    with torch.no_grad():
        encoder.embedding.weight[4:, 0] = torch.tensor([0.2, 0.5, -0.3]).atanh()
        encoder.embedding.weight[UNKNOWN] = encoder.embedding.weight[5]
        for weight in encoder.lstm.parameters():
            weight.zero_()
        encoder.lstm.weight_ih_l0[2] = 1
        encoder.lstm.bias_ih_l0[[0, 1, 3]] = 30
    return encoder(torch.tensor(tokens))


@check("LSTMEncoder", weight=2)
def test_lstm_averages_its_outputs_over_the_words(run):
    outputs = torch.tensor([[0.2], [0.7], [0.4]]).tanh()
    total = outputs.sum().view(1, 1)
    expect_close(
        run(lambda student: _adding_lstm(student, [[4, 5, 6]])),
        total / 3,
        "The vector of a review without padding is wrong.",
        advice="The LSTM returns (outputs, (h, c)). Average the outputs along the words.",
        instead={
            "You returned the LSTM's last output, not the average.": outputs[2:],
            "You added the outputs up, but did not divide.": total,
        },
    )
    padded = total + 2 * outputs[2]
    expect_close(
        run(lambda student: _adding_lstm(student, [[4, 5, 6, 0, 0]])),
        total / 3,
        "Padding changes the vector.",
        advice="An LSTM's outputs at padded positions are not zero. `tokens != PAD` marks words.",
        instead={
            "Padding counts in the sum and in the number of words.": padded / 5,
            "Padding counts in the number of words.": total / 5,
            "Padding counts in the sum.": padded / 3,
        },
    )
    got = run(lambda student: _adding_lstm(student, [[4, UNKNOWN, 6]]))
    expect_close(got, total / 3, "An unknown word does not count as a word.", ONLY_PAD)


def _summing_cnn(student, tokens, scale=1, bias=0):
    """One filter, which adds up three words: 4, 5, 6 and 7 stand for 0.2, 0.5, -0.3 and -0.4."""
    encoder = student.CNNEncoder(8, 1, 1)
    with torch.no_grad():
        encoder.embedding.weight[4:, 0] = torch.tensor([0.2, 0.5, -0.3, -0.4])
        encoder.embedding.weight[UNKNOWN] = encoder.embedding.weight[5]
        encoder.convolution.weight.fill_(scale)
        encoder.convolution.bias.fill_(bias)
    return encoder(torch.tensor(tokens))


@check("CNNEncoder", weight=2)
def test_cnn_takes_each_filters_largest_value(run):
    sums = torch.tensor([[0.7], [0.4], [0.2]])
    expect_close(
        run(lambda student: _summing_cnn(student, [[4, 5, 6]])),
        sums[:1].tanh(),
        "The vector of a review without padding is wrong.",
        instead={
            "The tanh is missing.": sums[:1],
            "You averaged over the positions, and should take the largest.": sums.tanh().mean(
                0, True
            ),
        },
    )
    expect_close(
        run(lambda student: _summing_cnn(student, [[6, 7, 0, 0]])),
        torch.tensor([[-0.7]]).tanh(),
        "The vector of a padded review is wrong.",
        advice="Here the filter is negative at every word. Give padding a value that cannot win.",
        instead={"A padded position wins the maximum.": torch.zeros(1, 1)},
    )
    expect_close(
        run(lambda student: _summing_cnn(student, [[7, 7, 0, 0, 0]], scale=5, bias=1)),
        torch.tensor([[-3.0]]).tanh(),
        "A padded position wins the maximum when the filter is far below 0 at every word.",
        advice="Here it is -3 before the tanh. No word can lose to -inf.",
    )
    got = run(lambda student: _summing_cnn(student, [[6, 4, UNKNOWN]]))
    expect_close(got, sums[:1].tanh(), "An unknown word does not count as a word.", ONLY_PAD)


def _encoder_in_a_batch(run, name, weights):
    tokens = torch.tensor([[4, 8, 1, 6, 5], [7, 0, 0, 0, 0], [5, 4, 9, 0, 0]])

    def probe(student):
        encoder = cases.filled(getattr(student, name)(10, 4, 6))
        alone = [encoder(row[row > 0].unsqueeze(0)) for row in tokens]
        return alone, *cases.with_gradients(encoder(tokens), dict(encoder.named_parameters()))

    alone, together, slopes = run(probe)
    expect_close(
        expect_tensor(together, (3, 6)),
        torch.cat([expect_tensor(row, (1, 6), "The result for one review") for row in alone]),
        "A review's vector depends on its padding, or on the other reviews of the batch.",
        advice="Count words row by row. Swap dimensions with transpose: reshape mixes words up.",
    )
    cases.expect_gradients_reach(slopes, ["embedding.weight", *weights])


@check("LSTMEncoder")
def test_lstm_treats_each_review_by_itself(run):
    _encoder_in_a_batch(run, "LSTMEncoder", ["lstm.weight_ih_l0", "lstm.weight_hh_l0"])


@check("CNNEncoder")
def test_cnn_treats_each_review_by_itself(run):
    _encoder_in_a_batch(run, "CNNEncoder", ["convolution.weight", "convolution.bias"])


CHANCES = torch.tensor([[[0.5, 0.3, 0.2], [0.1, 0.1, 0.8]], [[0.25, 0.7, 0.05], [0.6, 0.3, 0.1]]])
LOGITS = CHANCES.log() + torch.tensor([[1.0], [-2.0]])


def _scores(run, logits, gold=None):
    """What a generator whose heads give these logits returns, and the gradient of its first row."""

    def probe(student):
        generator = student.ScoreGenerator(6, 2, 3)
        generator.heads.load_state_dict({"weight": torch.eye(6), "bias": torch.zeros(6)})
        vector = logits.flatten(1).clone().requires_grad_()
        result = generator(vector) if gold is None else generator.loss(vector, gold, 7)
        first = result.flatten()[0] if torch.is_tensor(result) else None
        return result, gradients(first, [vector])[0][0]

    return run(probe)


@check("ScoreGenerator")
def test_generator_gives_each_aspect_a_distribution(run):
    got, slope = _scores(run, LOGITS)
    interleaved = LOGITS.reshape(2, 3, 2).transpose(1, 2)
    expect_close(
        got,
        CHANCES,
        "The probabilities are wrong.",
        instead={
            "You returned logits, not probabilities.": LOGITS,
            "The softmax runs over the aspects, not over the levels.": LOGITS.softmax(1),
            "The logits are dealt to the wrong aspects.": interleaved.softmax(2),
        },
    )
    wanted = torch.tensor([0.25, -0.15, -0.1, 0, 0, 0])
    expect_close(slope, wanted, "The gradient of the probabilities is wrong.", NO_GRADIENT)


@check("ScoreGenerator")
def test_generator_has_one_loss_a_review(run):
    gold = torch.tensor([[0, 2], [1, 2]])
    got, slope = _scores(run, LOGITS, gold)
    wanted = -torch.tensor([0.5 * 0.8, 0.7 * 0.1]).log()
    twice = -(CHANCES.log_softmax(2) * F.one_hot(gold)).sum((1, 2))
    expect_close(
        got,
        wanted,
        "The loss is wrong.",
        advice='Sum the cross-entropies of all aspects. Level 0, "not rated", counts too.',
        instead={
            "The loss is averaged over the aspects, and should be summed.": wanted / 2,
            "There is one loss for the whole batch, and each review needs its own.": wanted.mean()
            / 2,
            "The softmax is applied twice: cross_entropy takes logits.": twice,
        },
        what="The loss",
    )
    wanted = torch.tensor([-0.5, 0.3, 0.2, 0.1, 0.1, -0.2])
    expect_close(slope, wanted, "The gradient of the loss is wrong.", NO_GRADIENT)
    expect_close(
        _scores(run, torch.tensor([[[-100.0, 100, 0], [0, 0, 100]]]), gold[:1])[0],
        torch.tensor([200.0]),
        "The loss is not exact for a very unlikely gold level.",
        advice="The probability rounds to 0 before its logarithm is taken. Work from the logits.",
    )


def _pretrain(run):
    reviews = toy_model(
        [Toy(r, [0.2] * 5, [[0.2] * 5] * 2, (g, 0)) for g, r in enumerate((2, 0, 4))]
    )[1]
    batches = [rows_of(reviews, [0, 1]), rows_of(reviews, [2])]

    def probe(student):
        classifier = cases.TableClassifier()
        student.pretrain_classifier(
            classifier, batches, torch.optim.SGD(classifier.parameters(), 1)
        )
        modes = [layer.training for layer in classifier.modules()]
        thawed = [weight.requires_grad for weight in classifier.parameters()]
        return classifier.logits.weight[:3], classifier.calls, any(modes), any(thawed)

    weights, calls, training, thawed = run(probe)
    expect(weights.any(), "C has not learned anything.", "Call backward(), and then step().")
    return weights, calls, training, thawed


@check("pretrain_classifier")
def test_pretraining_takes_one_step_a_batch(run):
    weights, calls, *_ = _pretrain(run)
    seen = [rows for rows, _ in calls]
    expect(seen[:1] == [[0, 1]] and [2] in seen, "C does not read each batch's gold explanations.")
    pulls = torch.eye(5)[[2, 0, 4]] - 0.2
    expect_close(
        weights,
        pulls * torch.tensor([[0.5], [0.5], [1]]),
        "C's weights are wrong after two batches.",
        advice="Take one step for each batch, on the mean cross-entropy of C's logits.",
        instead={"Gradients pile up from batch to batch, or the loss is a sum.": pulls},
    )
    expect(calls[0][1], "C is not in training mode while it learns.", "It arrived in eval mode.")


@check("pretrain_classifier")
def test_pretraining_leaves_the_classifier_frozen(run):
    *_, training, thawed = _pretrain(run)
    expect(
        not thawed,
        "C is not frozen: some parameters still require a gradient.",
        "`classifier.requires_grad = False` only sets an attribute that nothing reads.",
    )
    expect(not training, "C is left in training mode, so its dropout would go on.")


def _logits(*chances):
    """Rows whose true classes, 1, 3, 0 and so on, get these probabilities."""
    rows = [
        peaked(chance, rating) for chance, rating in zip(chances, RATINGS.tolist(), strict=True)
    ]
    return torch.tensor(rows).log() + 1.5


RATINGS = torch.tensor([1, 3, 0])


@check("explanation_factor", weight=2)
def test_factor_compares_the_probabilities_of_the_true_class(run):
    logits = _logits(0.5, 0.1, 0.9), _logits(0.3, 0.8, 0.6), _logits(0.9, 0.7, 0.05)
    wanted = torch.tensor([0.8, 0.8, 0.85])
    expect_close(
        run(lambda student: student.explanation_factor(*logits, RATINGS)),
        wanted,
        "EF is wrong.",
        advice="Turn logits into probabilities, and pick each row's entry by `ratings`.",
        instead={
            "You averaged over the batch. Each review has its own EF.": wanted.mean(),
            "The absolute values are missing.": torch.tensor([-0.8, 0.8, 0.25]),
            "The differences cancel: each needs its own abs.": torch.tensor([0.8, 0.8, 0.25]),
            "You used each network's likeliest class, not the true one.": torch.tensor(
                [0.8, 0.675, 0.6625]
            ),
            "You used the class that P predicts, not the true one.": torch.tensor([0.8, 0.2, 0.85]),
            "Both differences must start from p_classified.": torch.tensor([1.0, 0.7, 1.4]),
        },
    )
    same = _logits(0.5, 0.1, 0.9)
    got = run(lambda student: student.explanation_factor(same, same + 1, same - 1, RATINGS))
    expect_close(got, torch.zeros(3), "EF is not 0 when the three probabilities agree.")


@check("explanation_factor")
def test_factor_passes_gradients_to_all_three(run):
    logits = [_logits(chance, chance, chance) for chance in (0.5, 0.2, 0.9)]

    def probe(student):
        inputs = [each.clone().requires_grad_() + 0 for each in logits]
        slopes = gradients(student.explanation_factor(*inputs, RATINGS), inputs)
        return [slope[0, 1] for slope in slopes], inputs

    slopes, after = run(probe)
    names = "predicted", "classified", "gold"
    for name, slope, wanted in zip(names, slopes, (0.25, -0.32, 0.09), strict=True):
        missing = {f"No gradient reaches `{name}`.": 0.0}
        expect_close(slope, wanted, f"The gradient for `{name}` is wrong.", NO_GRADIENT, missing)
    expect_close(after, logits, "An argument was modified.")


test_concepts = answers_have_a_form(count=3)
