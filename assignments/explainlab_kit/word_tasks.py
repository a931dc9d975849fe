"""Prompts in which one word decides between two next words, with some words held out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from jaxtyping import Int
from torch import Tensor

from explainlab_kit.causal import CausalModel
from explainlab_kit.language_models import Prompts, answer_ids, encode
from explainlab_kit.recipes import Recipe

VARIABLE = "class"
"""The one variable of a task's causal model: the class of the deciding word."""

LM_RECIPE = Recipe(steps=20, batch_size=8, rate=0.05)
"""Suits one direction in a model of GPT-2's width."""


@dataclass(frozen=True)
class WordTask:
    """A text is one phrase from each slot, with spaces between them."""

    slots: Mapping[str, Sequence[str]]
    """The phrases that each slot may hold. The deciding slot has none here."""
    deciding: str
    words: tuple[Sequence[str], Sequence[str]]
    """The deciding words of class 0 and of class 1. Every third is held out."""
    answers: tuple[str, str]
    """The next word for class 0 and for class 1."""


_MEN = (
    "John James David Michael Robert William Thomas Paul Mark George Peter Daniel Richard "
    "Joseph Henry Brian Kevin Edward Steven Andrew Jacob Simon Frank Eric"
)
_WOMEN = (
    "Mary Sarah Emma Linda Susan Laura Anna Karen Lisa Nancy Helen Emily Rachel Julia "
    "Alice Maria Jessica Hannah Rebecca Amy Sophie Diana Claire Margaret"
)
_NOUNS = (
    "dog teacher doctor farmer driver student lawyer pilot singer writer painter soldier "
    "neighbor bird worker player officer visitor horse dancer cat guard artist nurse"
)

PRONOUN = WordTask(
    {
        "opening": ["Yesterday,", "Last night,", "On Monday morning,", "In the end,"],
        "name": [],
        "verb": ["left", "smiled", "went home", "was late", "got up early", "cried"],
        "last": ["because"],
    },
    "name",
    (_MEN.split(), _WOMEN.split()),
    ("he", "she"),
)

AGREEMENT = WordTask(
    {
        "opening": ["The", "I think the", "We know that the", "Today the"],
        "subject": [],
        "preposition": ["near the", "behind the", "in front of the", "next to the"],
        "last": ["house", "car", "table", "window", "tree", "station"],
    },
    "subject",
    (_NOUNS.split(), [f"{noun}s" for noun in _NOUNS.split()]),
    ("is", "are"),
)

TASKS = {"pronoun": PRONOUN, "agreement": AGREEMENT}


@dataclass(frozen=True)
class Examples:
    """Prompts of a task, in numbered rows."""

    texts: Sequence[str]
    prompts: Prompts
    spans: Mapping[str, Int[Tensor, "rows 2"]]
    """For each slot, its phrase's first character in each text, and the one after its last."""
    labels: Int[Tensor, " rows"]
    answers: Sequence[int]
    """The token that should come next, for each class."""
    train: Int[Tensor, " _"]
    test: Int[Tensor, " _"]
    """The rows to train on, and those whose deciding word is held out."""

    @property
    def model(self) -> CausalModel:
        """The causal model, whose input is a batch of row numbers."""
        return CausalModel(
            {
                VARIABLE: lambda values: self.labels[values["input"]],
                "output": lambda values: values[VARIABLE],
            }
        )

    def span(self, slot: str) -> Int[Tensor, "rows 2"]:
        """`spans[slot]`, or a ValueError that says which slots there are."""
        if slot not in self.spans:
            raise ValueError(f"There is no slot {slot!r}. The slots are: {', '.join(self.spans)}.")
        return self.spans[slot]

    def flipping_pairs(self) -> tuple[Int[Tensor, " pairs"], Int[Tensor, " pairs"]]:
        """Rows of bases and sources: each held-out row, with one of the other class."""
        first, second = (self.test[self.labels[self.test] == label] for label in (0, 1))
        count = min(len(first), len(second))
        first, second = first[:count], second[:count]
        # Rolled, so that a source differs from its base by more than a plural's "s".
        return torch.cat([first, second]), torch.cat([second.roll(3), first.roll(5)])


def make_examples(
    task: WordTask,
    tokenizer: Any,
    generator: torch.Generator,
    per_word: int = 2,
    padding_side: str = "right",
) -> Examples:
    """`per_word` texts for each deciding word, with random phrases in the other slots."""
    if task.deciding not in task.slots or min(map(len, task.words)) < 3 or per_word < 1:
        raise ValueError(
            "A task needs its deciding slot among its slots and 3 words of each class, "
            "and `per_word` must be 1 or more."
        )
    rows = [
        (label, word, place % 3 == 2)
        for label, words in enumerate(task.words)
        for place, word in enumerate(words)
        for _ in range(per_word)
    ]
    phrases = [_fill_slots(task, word, generator) for _, word, _ in rows]
    lengths = torch.tensor([[len(phrase) for phrase in text] for text in phrases])
    ends = (lengths + 1).cumsum(dim=1) - 1
    spans = torch.stack([ends - lengths, ends], dim=2).unbind(dim=1)
    texts = [" ".join(text) for text in phrases]
    held_out = torch.tensor([held for _, _, held in rows])
    return Examples(
        texts,
        encode(tokenizer, texts, padding_side),
        dict(zip(task.slots, spans, strict=True)),
        torch.tensor([label for label, _, _ in rows]),
        answer_ids(tokenizer, task.answers),
        train=(~held_out).nonzero().flatten(),
        test=held_out.nonzero().flatten(),
    )


def _fill_slots(task: WordTask, word: str, generator: torch.Generator) -> list[str]:
    slots = {**task.slots, task.deciding: [word]}.values()
    return [each[int(torch.randint(len(each), (), generator=generator))] for each in slots]
