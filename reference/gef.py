"""GEF: a classifier that learns to explain its rating of a review with five sub-scores.

The lesson is 07_gef.ipynb. Check your work with `explainlab check gef`.

A `GEFModel` has three parts, and a classifier C stands beside it:

    vector = model.encoder(tokens)             E: (batch, dim), with dropout while training
    model.predictor(vector)                    P: logits of the rating
    model.generator(vector)                    G: an explanation, as probabilities
    model.generator.loss(vector, gold, step)   G's loss for each review
    classifier(explanation)                    C: logits of the rating, from G's output or gold

`Reviews` holds `tokens`, `ratings` and the `gold` explanations. A row of `tokens` has at least
one word, and is filled up on the right with `PAD`. From `pretrain_classifier` to `train_gef`,
assume nothing about an explanation's shape: the next assignment uses the same code for text.
"""

from collections.abc import Sequence

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Optimizer

from explainlab_kit.data.reviews import Reviews
from explainlab_kit.data.text import PAD
from explainlab_kit.gef import Encoder, Explainer, GEFModel


class LSTMEncoder(Encoder):
    """E as a recurrent network."""

    def __init__(self, words: int, embedding_dim: int = 32, dim: int = 48) -> None:
        super().__init__(words, embedding_dim, dim)
        self.lstm = nn.LSTM(embedding_dim, dim, batch_first=True)

    def forward(self, tokens: Int[Tensor, "batch length"]) -> Float[Tensor, "batch dim"]:
        """Run `self.lstm` over `self.embedding(tokens)`, and average its outputs over the words.

        Positions that hold `PAD` count neither in the sum nor in the number of words, so more
        padding changes nothing. Gradients reach the embedding and the LSTM.
        """
        # BEGIN SOLUTION
        states, _ = self.lstm(self.embedding(tokens))
        real = (tokens != PAD).unsqueeze(2)
        return (states * real).sum(1) / real.sum(1)
        # END SOLUTION


class CNNEncoder(Encoder):
    """E as a convolutional network, whose filters each look at three words in a row."""

    def __init__(self, words: int, embedding_dim: int = 32, dim: int = 48) -> None:
        super().__init__(words, embedding_dim, dim)
        self.convolution = nn.Conv1d(embedding_dim, dim, kernel_size=3, padding=1)

    def forward(self, tokens: Int[Tensor, "batch length"]) -> Float[Tensor, "batch dim"]:
        """Slide `self.convolution` along `self.embedding(tokens)`, and apply tanh.

        Return each filter's largest value, which may be negative, over the positions that hold
        a word. The embedding of `PAD` is zero, so if no padded position can win, more padding
        changes nothing. Gradients reach the embedding and the filters.
        """
        # BEGIN SOLUTION
        features = self.convolution(self.embedding(tokens).transpose(1, 2))
        padding = (tokens == PAD).unsqueeze(1)
        return features.masked_fill(padding, -torch.inf).max(2).values.tanh()
        # END SOLUTION


class ScoreGenerator(Explainer):
    """G for sub-scores: one classification an aspect.

    `self.heads(vector)` holds the logits of all aspects in one row: first the `levels` logits
    of aspect 0, then those of aspect 1, and so on. Both methods let gradients through.
    """

    def __init__(self, dim: int, aspects: int, levels: int) -> None:
        super().__init__()
        self.aspects, self.levels = aspects, levels
        self.heads = nn.Linear(dim, aspects * levels)

    def forward(self, vector: Float[Tensor, "batch dim"]) -> Float[Tensor, "batch aspects levels"]:
        """For each aspect, the probabilities of its levels."""
        # BEGIN SOLUTION
        return self.heads(vector).unflatten(1, (self.aspects, self.levels)).softmax(2)
        # END SOLUTION

    def loss(
        self, vector: Float[Tensor, "batch dim"], gold: Int[Tensor, "batch aspects"], step: int
    ) -> Float[Tensor, " batch"]:
        """For each review, the cross-entropy of its gold levels, summed over the aspects.

        It stays exact and finite however unlikely a gold level is. `step` is not used here.
        """
        # BEGIN SOLUTION
        logits = self.heads(vector).unflatten(1, (self.aspects, self.levels))
        return F.cross_entropy(logits.transpose(1, 2), gold, reduction="none").sum(1)
        # END SOLUTION


def pretrain_classifier(
    classifier: nn.Module, batches: Sequence[Reviews], optimizer: Optimizer
) -> None:
    """Teach C to tell the rating from the gold explanation alone, and then freeze it.

    1. In training mode, take one step of `optimizer` for each batch, in order, on the mean
       cross-entropy between `classifier(batch.gold)` and `batch.ratings`.
    2. Leave C frozen: in evaluation mode, and with no parameter that requires a gradient.
    """
    # BEGIN SOLUTION
    classifier.train()
    for batch in batches:
        optimizer.zero_grad()
        F.cross_entropy(classifier(batch.gold), batch.ratings).backward()
        optimizer.step()
    classifier.eval().requires_grad_(False)
    # END SOLUTION


def explanation_factor(
    predicted: Float[Tensor, "batch ratings"],
    classified: Float[Tensor, "batch ratings"],
    gold: Float[Tensor, "batch ratings"],
    ratings: Int[Tensor, " batch"],
) -> Float[Tensor, " batch"]:
    """For each review, EF = |p_classified − p_gold| + |p_classified − p_predicted|.

    The first three arguments are logits: from P, from C on the generated explanation, and from
    C on the gold one. Each p is the probability that they give to the review's true class, which
    is in `ratings`. Gradients reach all three, and no argument is modified.
    """
    # BEGIN SOLUTION
    p_predicted, p_classified, p_gold = (
        logits.softmax(1).gather(1, ratings.unsqueeze(1)).squeeze(1)
        for logits in (predicted, classified, gold)
    )
    return (p_classified - p_gold).abs() + (p_classified - p_predicted).abs()
    # END SOLUTION


def gef_loss(
    model: GEFModel, classifier: nn.Module | None, batch: Reviews, step: int
) -> tuple[Float[Tensor, ""], Float[Tensor, ""]]:
    """The final loss of a batch, and P's loss alone, each as a mean over the reviews.

    1. Encode the batch once. P and G read that same vector.
    2. For each review, L is P's cross-entropy plus G's loss at this `step`.
    3. C reads G's probabilities, and the gold explanation. That gives each review its EF.
    4. A review's minimum-risk loss is L · EF, and its final loss is L + L · EF.

    Nothing is detached: gradients flow through L and through EF. If `classifier` is None, this
    is the base model, whose final loss is just L.
    """
    # BEGIN SOLUTION
    vector = model.encoder(batch.tokens)
    predicted = model.predictor(vector)
    prediction_loss = F.cross_entropy(predicted, batch.ratings, reduction="none")
    loss = prediction_loss + model.generator.loss(vector, batch.gold, step)
    if classifier is not None:
        classified, gold = classifier(model.generator(vector)), classifier(batch.gold)
        loss = loss + loss * explanation_factor(predicted, classified, gold, batch.ratings)
    return loss.mean(), prediction_loss.mean()
    # END SOLUTION


def train_gef(
    model: GEFModel,
    classifier: nn.Module | None,
    epochs: Sequence[Sequence[Reviews]],
    optimizer: Optimizer,
    threshold: float = 0.0,
) -> list[float]:
    """Train `model` on the final loss of `gef_loss`, and return P's loss for each epoch.

    1. In training mode, take one step of `optimizer` for each batch of each epoch, in order.
       `step` is the number of steps taken so far: it starts at 0 and runs on across epochs.
    2. P's loss for an epoch is the plain mean, over its batches, of what `gef_loss` reported.
    3. After the first epoch in which that is below `threshold`, P's weights never move again,
       even if the optimiser has momentum. E and G go on learning, from the same final loss.

    Leave the model in evaluation mode. C arrives frozen, and stays exactly as it is.
    """
    # BEGIN SOLUTION
    model.train()
    history: list[float] = []
    step = 0
    for batches in epochs:
        losses = []
        for batch in batches:
            loss, prediction_loss = gef_loss(model, classifier, batch, step)
            optimizer.zero_grad()
            loss.backward()
            if any(earlier < threshold for earlier in history):
                # An optimiser skips a weight whose gradient is None. With zeros, it would coast.
                model.predictor.zero_grad(set_to_none=True)
            optimizer.step()
            losses.append(prediction_loss.item())
            step += 1
        history.append(sum(losses) / len(losses))
    model.eval()
    return history
    # END SOLUTION


def evaluate(model: GEFModel, classifier: nn.Module, reviews: Reviews) -> dict[str, float]:
    """Measure a model with sub-scores, in evaluation mode. Returns five floats:

    "top1"       the share of reviews whose true rating is P's first choice
    "top3"       the share whose true rating is among P's first three choices (of 3 or more)
    "sub_score"  the share of all sub-scores for which G's likeliest level is the gold one
    "oracle"     the top-1 accuracy of C on the gold explanations
    "ef"         the mean explanation factor, with C reading G's probabilities

    The model may arrive in training mode, and may be left in either. C arrives frozen, so it is
    in evaluation mode already. No weight changes.
    """
    # BEGIN SOLUTION
    model.eval()
    with torch.no_grad():
        predicted, explanation = model(reviews.tokens)
        classified, gold = classifier(explanation), classifier(reviews.gold)
    values = {
        "top1": predicted.argmax(1) == reviews.ratings,
        "top3": (predicted.topk(3).indices == reviews.ratings.unsqueeze(1)).any(1),
        "sub_score": explanation.argmax(2) == reviews.gold,
        "oracle": gold.argmax(1) == reviews.ratings,
        "ef": explanation_factor(predicted, classified, gold, reviews.ratings),
    }
    return {name: value.float().mean().item() for name, value in values.items()}
    # END SOLUTION


def concepts() -> dict[int, str]:
    """Answer three questions, in the form `{1: "A", 2: "A", 3: "A"}`.

    1. The true rating gets the probability 0.5 from P, 0.2 from C on the generated explanation
       and 0.9 from C on the gold one. The review's L is 2. What is its final loss?
       A. 2.0     B. 3.4     C. 4.0     D. 4.2

    2. Why is C frozen while the model trains?
       A. Otherwise C could lower EF by itself, with no better explanation.
       B. Otherwise no gradient could pass from EF through C to the generator.
       C. Because C reads the review, and would leak the rating to the generator.
       D. Because a frozen C is always right when it reads a gold explanation.

    3. You give a review the generated sub-scores of another review, by an interchange at G's
       output. C's verdict changes, and P's rating never does. What follows?
       A. Training was too short: with EF near 0, P's rating would change too.
       B. The sub-scores may look right, but hold no information about the rating.
       C. The sub-scores must be wrong, since right ones would move P's rating too.
       D. The sub-scores may be plausible, but they are no cause of P's rating.
    """
    # BEGIN SOLUTION
    return {1: "C", 2: "A", 3: "D"}
    # END SOLUTION
