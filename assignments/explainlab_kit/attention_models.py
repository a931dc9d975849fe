"""The networks of the attention assignment, without their attention."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from explainlab_kit.data.corpus import Texts, word_mask
from explainlab_kit.data.text import PAD


@dataclass(frozen=True)
class Prediction:
    probabilities: Float[Tensor, "batch classes"]
    attention: Float[Tensor, "batch length"]

    def of(self, texts: Texts) -> "Prediction":
        """Of a prediction for `corpus.all`, the part for `texts`, as wide as their tokens."""
        width = texts.tokens.shape[1]
        return Prediction(self.probabilities[texts.rows], self.attention[texts.rows, :width])


@dataclass(frozen=True)
class Gap:
    """How far models are apart: TVD between their predictions, JSD between their attention."""

    tvd: Tensor
    jsd: Tensor


@dataclass(frozen=True)
class Adversary:
    """A model trained with the weight `lam`, and its mean distances from the base model."""

    lam: float
    model: nn.Module
    tvd: float
    jsd: float


class Scorer(nn.Module):
    """The parameters of additive attention: W and b in `project`, and the vector v in `query`."""

    def __init__(self, dim: int, inner: int) -> None:
        super().__init__()
        self.project = nn.Linear(dim, inner)
        self.query = nn.Parameter(torch.empty(inner).uniform_(-(inner**-0.5), inner**-0.5))


Attend = Callable[[Tensor, Tensor, Scorer], Tensor]


class Classifier(nn.Module):
    """Embeddings, a one-layer BiLSTM, the attention `attend`, and a linear layer for two classes.

    `words` is the size of the vocabulary, or a matrix of pretrained vectors, which stay frozen.
    """

    def __init__(
        self, words: int | Tensor, attend: Attend, width: int = 32, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.attend = attend
        self.embedding = _embedding(words, width)
        self.dropout = nn.Dropout(dropout)
        # Two LSTMs on padded rows are several times faster on a CPU than one on packed rows.
        self.rightward = nn.LSTM(self.embedding.embedding_dim, width, batch_first=True)
        self.leftward = nn.LSTM(self.embedding.embedding_dim, width, batch_first=True)
        self.scorer = Scorer(2 * width, width)
        self.output = nn.Linear(2 * width, 2)

    def encode(self, tokens: Int[Tensor, "batch length"]) -> Float[Tensor, "batch length dim"]:
        """Each token's hidden state, which has seen the whole text and none of the padding."""
        vectors = self.dropout(self.embedding(tokens))
        lengths = (tokens != PAD).sum(1, keepdim=True)
        positions = torch.arange(tokens.shape[1], device=tokens.device)
        mirror = torch.where(positions < lengths, lengths - 1 - positions, positions).unsqueeze(2)
        leftward = self.leftward(_reorder(vectors, mirror))[0]
        return torch.cat([self.rightward(vectors)[0], _reorder(leftward, mirror)], dim=2)

    def decode(
        self, hidden: Float[Tensor, "batch length dim"], attention: Float[Tensor, "batch length"]
    ) -> Float[Tensor, "batch classes"]:
        """The class probabilities that these attention weights lead to."""
        return self.output((attention.unsqueeze(-2) @ hidden).squeeze(-2)).softmax(-1)

    def forward(self, tokens: Int[Tensor, "batch length"]) -> Prediction:
        hidden = self.encode(tokens)
        attention = self.attend(hidden, word_mask(tokens), self.scorer)
        return Prediction(self.decode(hidden, attention), attention)


class TokenMLP(nn.Module):
    """The layers of a model that sees each token alone. `guided_mlp` is its forward pass."""

    def __init__(self, words: int | Tensor, width: int = 32) -> None:
        super().__init__()
        self.embedding = _embedding(words, width)
        self.hidden = nn.Linear(self.embedding.embedding_dim, width)
        self.scorer = Scorer(width, width)
        self.output = nn.Linear(width, 2)


def predict(model: nn.Module, texts: Texts) -> Prediction:
    """A model's answers in eval mode and without gradients. The model is left as it was."""
    training = model.training
    model.eval()
    try:
        return gather(lambda batch: model(batch.tokens), texts)
    finally:
        model.train(training)


@torch.no_grad()
def gather(forward: Callable[[Texts], Prediction], texts: Texts) -> Prediction:
    """Run `forward` batch by batch, so that memory stays small, and join what it returns."""
    order = (texts.tokens != PAD).sum(1).argsort()
    parts = [forward(texts[rows]) for rows in order.split(256)]
    width, back = texts.tokens.shape[1], order.argsort()
    widened = [nn.functional.pad(p.attention, (0, width - p.attention.shape[1])) for p in parts]
    return Prediction(torch.cat([p.probabilities for p in parts])[back], torch.cat(widened)[back])


def _embedding(words: int | Tensor, width: int) -> nn.Embedding:
    if isinstance(words, int):
        return nn.Embedding.from_pretrained(0.1 * torch.randn(words, width), freeze=False)
    return nn.Embedding.from_pretrained(words, freeze=True)


def _reorder(values: Tensor, positions: Tensor) -> Tensor:
    return values.gather(1, positions.expand_as(values))
