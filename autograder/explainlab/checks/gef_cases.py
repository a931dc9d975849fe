"""Toy models for the checks of `gef`, whose every probability is known beforehand."""

import zlib
from dataclasses import dataclass
from itertools import chain

import torch
from torch import nn

from explainlab.checks.probing import gradients
from explainlab.judging import expect, expect_keys
from explainlab_kit.data.reviews import Reviews
from explainlab_kit.data.text import PAD
from explainlab_kit.gef import Encoder, Explainer, GEFModel, ScoreClassifier, fading_adam

NO_GRADIENT = "Look for .detach(), .item(), torch.tensor(...) or torch.no_grad()."

CLASSES, PARTS = 5, 2
# The columns of a toy review's vector.
RATING, EXPLANATION, LOSS = slice(0, 5), slice(5, 15), 15
TRUST = 0.6
"""The probability that the toy C gives to the class that a gold explanation names first."""


def pattern(shape, seed):
    """Irregular numbers in [-1, 1] that are the same with every version of torch."""
    steps = torch.arange(1, torch.Size(shape).numel() + 1, dtype=torch.float64)
    return torch.sin(0.7 * steps**2 + (seed % 1009) * steps).reshape(shape).float()


def filled(network, seed=0):
    """The network, with weights that depend only on their names and the seed."""
    with torch.no_grad():
        for name, weight in network.named_parameters():
            weight.copy_(0.5 * pattern(weight.shape, seed + zlib.crc32(name.encode())))
        for layer in network.modules():
            if getattr(layer, "padding_idx", None) is not None:
                layer.weight[PAD] = 0
    return network


def with_gradients(output, inputs):
    """A result, and the gradients of a fixed mixture of its entries, by the inputs' names."""
    mixture = output * pattern(output.shape, 1) if torch.is_tensor(output) else None
    slopes = dict(zip(inputs, gradients(mixture, inputs.values()), strict=True))
    for name in slopes.keys() & {"embedding.weight", "words.weight"}:
        # Correct answers differ in whether the vector of PAD gets a gradient.
        slopes[name] = slopes[name].index_fill(0, torch.tensor(PAD), 0)
    return output, slopes


def expect_gradients_reach(slopes, names):
    for name in names:
        arrives = expect_keys(slopes, names, "The set of weights")[name].any()
        expect(arrives, f"No gradient reaches `{name}`.", NO_GRADIENT)


def peaked(probability, place):
    """Probabilities of the classes, with `probability` at `place` and the rest shared out."""
    rest = (1 - probability) / (CLASSES - 1)
    return [probability if index == place else rest for index in range(CLASSES)]


@dataclass(frozen=True)
class Toy:
    """A review, and what the toy model says about it."""

    rating: int
    predicted: list
    generated: list
    """G's probabilities for each part. C takes those of the first part as its own."""
    gold: tuple = (0, 0)
    loss: float = 1.0
    """G's loss at step 0. It grows by a tenth with each step."""


def toy(rating, predicted, classified=0.3, loss=1.0):
    """A review whose true class gets these probabilities, and `TRUST` from its gold explanation."""
    generated = [peaked(classified, rating)] * PARTS
    return Toy(rating, peaked(predicted, rating), generated, (rating, 0), loss)


class ToyEncoder(Encoder):
    """Looks the vector up by the review's only token, and keeps a log of its calls."""

    def __init__(self, vectors):
        super().__init__(1, 1, vectors.shape[1])
        self.vectors = nn.Parameter(vectors)
        self.calls, self.watched = [], []

    def forward(self, tokens):
        rows = tokens[:, 0] - 1
        weights = [torch.cat([w.detach().flatten() for w in part]) for part in self.watched]
        self.calls.append({"rows": rows.tolist(), "training": self.training, "weights": weights})
        return self.vectors[rows]


class ToyGenerator(Explainer):
    def __init__(self, text):
        super().__init__()
        self.aspects, self.levels, self.text = PARTS, CLASSES, text
        self.offset = nn.Parameter(torch.zeros(()))
        self.steps = []

    def forward(self, vector):
        explanation = vector[:, EXPLANATION].unflatten(1, (PARTS, CLASSES)).softmax(2)
        return explanation.unsqueeze(2) if self.text else explanation

    def loss(self, vector, gold, step):
        self.steps.append(step)
        return vector[:, LOSS] * (1 + step / 10) + self.offset


class ToyClassifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(CLASSES), requires_grad=False)
        self.register_buffer("trust", torch.tensor([peaked(TRUST, c) for c in range(CLASSES)]))
        self.eval()

    def forward(self, explanation):
        first = explanation.flatten(1)
        chances = first[:, :CLASSES] if first.is_floating_point() else self.trust[first[:, 0]]
        return chances.clamp_min(1e-9).log() + self.bias


def toy_model(toys, text=False, dropout=0.0):
    """A model and its reviews. With `text`, explanations have one dimension more."""
    chances = torch.tensor([[*one.predicted, *chain(*one.generated)] for one in toys])
    vectors = torch.cat([chances.log(), torch.tensor([[one.loss] for one in toys])], dim=1)
    model = GEFModel(ToyEncoder(vectors), ToyGenerator(text), CLASSES, dropout)
    model.predictor.load_state_dict(
        {"weight": torch.eye(CLASSES, LOSS + 1), "bias": torch.zeros(CLASSES)}
    )
    gold = torch.tensor([one.gold for one in toys])
    reviews = Reviews(
        torch.arange(1, len(toys) + 1).unsqueeze(1),
        torch.tensor([one.rating for one in toys]),
        gold.unsqueeze(2) if text else gold,
    )
    return model, reviews


def rows_of(reviews, rows):
    """Like `reviews[rows]`, which would take a toy's gold class 0 for padding."""
    return Reviews(reviews.tokens[rows], reviews.ratings[rows], reviews.gold[rows])


class TableClassifier(nn.Module):
    """A C to pretrain: one row of logits for each first gold entry, and a log of its calls."""

    def __init__(self):
        super().__init__()
        self.logits = nn.Embedding.from_pretrained(torch.zeros(CLASSES, CLASSES), freeze=False)
        self.spare = nn.Parameter(torch.zeros(1))
        self.calls = []
        self.eval()

    def forward(self, gold):
        self.calls.append((gold.flatten(1)[:, 0].tolist(), self.training))
        return self.logits(gold.flatten(1)[:, 0])


def pretrained(student, train, rng):
    classifier = ScoreClassifier(5, 6, 10)
    batches = list(chain(*train.epochs(8, rng, 64)))
    student.pretrain_classifier(classifier, batches, fading_adam(classifier, len(batches), 0.03))
    return classifier


def untrained(student, words):
    return GEFModel(student.CNNEncoder(words, 32, 48), student.ScoreGenerator(48, 5, 6), 10)


def trained(student, train, words, rng):
    classifier, model = pretrained(student, train, rng), untrained(student, words)
    epochs = train.epochs(6, rng, 64)
    student.train_gef(model, classifier, epochs, fading_adam(model, sum(map(len, epochs)), 0.02))
    return model.eval()
