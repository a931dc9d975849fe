"""From texts to padded batches of token ids."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from jaxtyping import Int
from torch import Tensor

PAD, UNKNOWN, START, END = range(4)
SPECIALS = ("<pad>", "<unk>", "<s>", "</s>")


def tokenize(text: str) -> list[str]:
    """Lower-case words and numbers, without punctuation or HTML line breaks."""
    text = unicodedata.normalize("NFKC", text).lower().replace("’", "'")
    return re.findall(r"[^\W_]+(?:'[^\W_]+)?", re.sub(r"<br\s*/?>", " ", text))


@dataclass(frozen=True)
class Vocabulary:
    words: tuple[str, ...]
    """By id, beginning with `SPECIALS`."""

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    def encode(self, tokens: Iterable[str]) -> list[int]:
        return [self.ids.get(token, UNKNOWN) for token in tokens]

    def decode(self, ids: Iterable[int] | Tensor) -> list[str]:
        """The words of `ids`, without padding and the start and end tokens."""
        return [self.words[index] for index in map(int, ids) if index not in (PAD, START, END)]


def build_vocabulary(
    texts: Iterable[Sequence[str]], min_count: int = 1, max_size: int | None = None
) -> Vocabulary:
    """The specials and then up to `max_size` words of tokenised texts, commonest first."""
    counts = Counter(token for tokens in texts for token in tokens if token not in SPECIALS)
    common = [word for word, count in counts.most_common(max_size) if count >= min_count]
    return Vocabulary((*SPECIALS, *common))


def pad(rows: Sequence[Sequence[int]]) -> Int[Tensor, "batch length"]:
    """Rows of ids, filled up on the right with `PAD`."""
    width = max(map(len, rows), default=0)
    filled = [[*row, *[PAD] * (width - len(row))] for row in rows]
    return torch.tensor(filled, dtype=torch.long).reshape(len(rows), width)


def trim(tokens: Int[Tensor, "batch length"]) -> Int[Tensor, "batch shorter"]:
    """Drop the columns on the right that hold only padding."""
    return tokens[:, : int((tokens != PAD).sum(1).max())]


def batch_rows(
    tokens: Int[Tensor, "examples length"], size: int, generator: torch.Generator | None = None
) -> list[Int[Tensor, " batch"]]:
    """One epoch: the row numbers of batches whose texts are of about the same length.

    Little of such a batch is padding, once it is trimmed. A generator shuffles the epoch.
    """
    lengths = (tokens != PAD).sum(1).cpu()
    if generator is None:
        return list(lengths.argsort(stable=True).split(size))
    batches = (lengths + torch.rand(len(lengths), generator=generator)).argsort().split(size)
    return [batches[index] for index in torch.randperm(len(batches), generator=generator)]
