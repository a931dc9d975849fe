"""Two generated corpora whose decisive words are known. They are bags of words, not English."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from explainlab_kit.data import DataError
from explainlab_kit.data.corpus import Corpus, build_corpus
from explainlab_kit.data.labelled import Example, Labelled

_FILLER = """
    the a an and of to in on at with from by for as it this that they we he she was is were had
    has then when while after before during about into over under through between again later
    film story plot scene actor actress director camera score script cast role hero villain
    sequel trailer screen cinema ticket seat audience critic studio editor writer costume set
    opening ending middle hour minute night morning summer winter city village house room road
    train ship island river forest family mother father sister brother friend stranger doctor
    teacher soldier king dog horse letter phone song dance dinner wedding war chase journey
    secret plan dream memory voice face light colour sound begins ends follows shows tells meets
    finds leaves returns plays takes gives sees hears walks runs waits asks says knows first
    second last next other same two three many some each
"""
_OPINIONS = (
    "awful dull boring clumsy tedious dreadful bland messy lifeless painful shallow tiresome",
    "superb moving brilliant charming gripping delightful witty elegant vivid tender clever joyful",
)


@dataclass(frozen=True)
class _Task:
    lengths: tuple[int, int]
    opinions: float
    """The share of a text's words that are opinions. There is always at least one."""


TASKS = {"needle": _Task((40, 90), 0.0), "chorus": _Task((8, 20), 0.35)}


def generated_corpus(task: str, seed: int = 0, sizes: Sequence[int] = (600, 100, 300)) -> Corpus:
    """Mock film reviews, of which only the opinion words tell the class.

    In "needle", one word of 40 to 90 is an opinion, and a model learns far sooner with attention.
    In "chorus" a third of the words are, and their plain average will do. `sizes` counts the
    train, dev and test texts.
    """
    if task not in TASKS:
        raise DataError(f"There is no generated task {task!r}. Choose from: {', '.join(TASKS)}.")
    draw, filler = random.Random(seed), _FILLER.split()
    opinions = [words.split() for words in _OPINIONS]
    examples = []
    for split, size in zip(("train", "dev", "test"), sizes, strict=True):
        for label in (index % 2 for index in range(size)):
            length = draw.randint(*TASKS[task].lengths)
            words = draw.choices(filler, k=length)
            count = max(1, round(TASKS[task].opinions * length))
            for position in draw.sample(range(length), count):
                words[position] = draw.choice(opinions[label])
            examples.append(Example(" ".join(words), label, split))
    corpus = build_corpus(Labelled(f"{task} (generated)", examples, ("negative", "positive")))
    decisive = [word in opinions[0] + opinions[1] for word in corpus.vocabulary.words]
    return replace(corpus, decisive=torch.tensor(decisive))
