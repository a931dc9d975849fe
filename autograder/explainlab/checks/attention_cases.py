"""Inputs and networks for the checks of `attention`, whose right answers are known by design."""

import torch

from explainlab_kit.attention_models import Classifier, Prediction, Scorer, TokenMLP
from explainlab_kit.data.corpus import Corpus, Texts, word_mask
from explainlab_kit.data.text import END, SPECIALS, START, Vocabulary, pad

WORDS = 30


def draw_seed(rng):
    return int(torch.randint(2**31, (), generator=rng))


def draw_tokens(lengths, rng):
    """Texts with these numbers of words. No word stands twice in a text."""
    first = len(SPECIALS)
    words = [first + torch.randperm(WORDS - first, generator=rng)[:count] for count in lengths]
    return pad([[START, *row.tolist(), END] for row in words])


def draw_distributions(mask, rng):
    """Uneven distributions over the True positions of each row."""
    rows = torch.zeros(mask.shape)
    for row, where in zip(rows.view(-1, mask.shape[-1]), mask.flatten(0, -2), strict=True):
        mass = 0.05 + torch.rand(int(where.sum()), generator=rng) ** 2
        row[where] = mass / mass.sum()
    return rows


def draw_prediction(mask, rng, classes=2):
    everywhere = torch.ones(len(mask), classes, dtype=torch.bool)
    return Prediction(draw_distributions(everywhere, rng), draw_distributions(mask, rng))


def inputs_scoring(scores, scale=8.0):
    """Hidden states and a scorer under which the tokens have these scores, of size < `scale`."""
    scorer, inner = Scorer(3, 2), (scores / scale).atanh()
    scorer.load_state_dict(
        {
            "project.weight": torch.tensor([[2.0, 0, 0], [0, -0.5, 0]]),
            "project.bias": torch.tensor([0.3, -0.2]),
            "query": scale * torch.tensor([0.75, 0.25]),
        }
    )
    return torch.stack([(inner - 0.3) / 2, (inner + 0.2) / -0.5, 0 * inner + 1], -1), scorer


def mlp_with_states(states):
    """An MLP in which word i has the state `states[i]`, of three numbers in (−1, 1).

    Its log-odds for class 1 are 3 s − 1, if s is the first number of the pooled state.
    """
    mlp = TokenMLP(len(states), width=3)
    with torch.no_grad():
        mlp.embedding.weight.copy_((states.atanh() - 0.5) / 2)
        mlp.hidden.weight.copy_(2 * torch.eye(3))
        mlp.hidden.bias.fill_(0.5)
        mlp.output.weight.copy_(torch.tensor([[-1.0, 1, 0], [2, 1, 0]]))
        mlp.output.bias.copy_(torch.tensor([0.5, -0.5]))
        mlp.scorer.query.mul_(5)
    return mlp


def opinionated_classifier(dropout=0.0):
    """An untrained model whose attention is peaked and matters. `using` gives it its attention."""
    model = Classifier(WORDS, attend=None, width=6, dropout=dropout).eval()
    with torch.no_grad():
        model.embedding.weight.mul_(20)
        model.scorer.project.weight.mul_(4)
        model.scorer.query.mul_(8)
        model.output.weight.mul_(8)
    return model


def using(module, model):
    """`model`, with the additive attention of the student's module or of the reference."""
    model.attend = module.additive_attention
    return model


def tiny_corpus(rng):
    """Random texts: six to train on, three for dev and four, shorter ones, to test."""
    tokens = draw_tokens([4, 7, 3, 9, 5, 6, 3, 8, 4, 5, 2, 6, 4], rng)
    rows = torch.arange(len(tokens))
    vocabulary = Vocabulary((*SPECIALS, *map(str, range(len(SPECIALS), WORDS))))
    parts = torch.tensor([0] * 6 + [1] * 3 + [2] * 4)
    return Corpus("tiny", ("0", "1"), vocabulary, Texts(tokens, rows % 2, rows), parts)


def ragged_mask(rng):
    return word_mask(draw_tokens([5, 2, 1, 4], rng))


def used(model):
    """`model`, with a frozen layer and a stored gradient. A probe must call it itself."""
    model.embedding.requires_grad_(False)
    model.output.bias.grad = torch.ones_like(model.output.bias)
    return model


def condition_of(model):
    """All about a model that an exercise must leave alone, as plain data."""
    parameters = list(model.parameters())
    return {
        "weights": torch.cat([each.detach().flatten() for each in parameters]),
        "requires_grad": [each.requires_grad for each in parameters],
        ".grad": [-1.0 if each.grad is None else each.grad.norm().item() for each in parameters],
        "mode": [module.training for module in model.modules()],
    }
