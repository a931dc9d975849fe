"""Attention: do the weights explain the prediction? Both sides of the debate.

The lesson is 06_attention.ipynb. Check your work with `explainlab check attention`.

A row of `tokens` is a start token, at least one word, an end token and then padding. The kit
gives you:

    word_mask(tokens)                True at words; only they may get attention
    model(tokens)                    a `Prediction`, with `.probabilities` and `.attention`
    model.encode(tokens)             the BiLSTM's hidden states
    model.decode(hidden, attention)  the probabilities that any attention weights lead to
    predict(model, texts)            a `Prediction` for many `Texts`, in eval mode, no gradients

Logarithms are natural. No function here changes its arguments.
"""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from explainlab_kit.attention_models import (
    Adversary,
    Classifier,
    Gap,
    Prediction,
    Scorer,
    TokenMLP,
    predict,
)
from explainlab_kit.attention_training import Train
from explainlab_kit.data.corpus import Corpus, Texts, word_mask


def additive_attention(
    hidden: Float[Tensor, "batch length dim"],
    mask: Bool[Tensor, "batch length"],
    scorer: Scorer,
) -> Float[Tensor, "batch length"]:
    """Each token's share of the attention.

    1. A token with the hidden state h has the score v · tanh(W h + b). `scorer.project` is the
       linear layer W h + b, and `scorer.query` is the vector v.
    2. The weights are the softmax of the scores over the positions where `mask` is True. Every
       row has at least one. All other positions get exactly 0.

    Scores may be in the hundreds, of either sign. Gradients reach `hidden` and the scorer's
    parameters, and are finite. With this attention, the kit's `Classifier` learns the generated
    task "needle" to an F1 of at least 0.9.
    """
    # BEGIN SOLUTION
    scores = scorer.project(hidden).tanh() @ scorer.query
    return scores.masked_fill(~mask, -torch.inf).softmax(dim=-1)
    # END SOLUTION


def uniform_attention(
    hidden: Float[Tensor, "batch length dim"],
    mask: Bool[Tensor, "batch length"],
    scorer: Scorer,
) -> Float[Tensor, "batch length"]:
    """The baseline: equal weights on the positions where `mask` is True, and 0 elsewhere.

    Each row sums to 1. This stands in for `additive_attention`, in training too, so it has the
    same arguments. It takes its dtype from `hidden`, and otherwise depends on `mask` alone.
    With it, the kit's `Classifier` learns the generated task "chorus" to an F1 of at least 0.9.
    """
    # BEGIN SOLUTION
    words = mask.to(hidden.dtype)
    return words / words.sum(dim=-1, keepdim=True)
    # END SOLUTION


class Distance:
    """Three measures of how far two distributions are apart. Call them as `Distance.tvd(p, q)`.

    `p` and `q` have the same shape, with a distribution along the last axis, and the result has
    that shape without the last axis. Gradients reach both arguments. Attention is exactly 0 at
    masked positions, so values and gradients must be finite where there are zeros. A small
    constant inside a logarithm is fine, if it is at most 1e-8.
    """

    @staticmethod
    def tvd(p: Float[Tensor, "*batch n"], q: Float[Tensor, "*batch n"]) -> Float[Tensor, "*batch"]:
        """Total variation distance: ½ Σ |p − q|. It lies between 0 and 1."""
        # BEGIN SOLUTION
        return (p - q).abs().sum(dim=-1) / 2
        # END SOLUTION

    @staticmethod
    def kl(p: Float[Tensor, "*batch n"], q: Float[Tensor, "*batch n"]) -> Float[Tensor, "*batch"]:
        """KL(p ‖ q) = Σ p · (log p − log q), where a term with p = 0 counts as 0.

        You may assume that q is positive wherever p is.
        """
        # BEGIN SOLUTION
        # Masking the product afterwards would mend the value, but leave NaN in the gradient.
        tiny = torch.finfo(p.dtype).tiny
        return (p * (p.clamp_min(tiny).log() - q.clamp_min(tiny).log())).sum(dim=-1)
        # END SOLUTION

    @staticmethod
    def jsd(p: Float[Tensor, "*batch n"], q: Float[Tensor, "*batch n"]) -> Float[Tensor, "*batch"]:
        """Jensen–Shannon divergence: ½ KL(p ‖ m) + ½ KL(q ‖ m), with m = ½ (p + q).

        It is symmetric and lies between 0 and ln 2. Either argument may be 0 anywhere.
        """
        # BEGIN SOLUTION
        middle = (p + q) / 2
        return (Distance.kl(p, middle) + Distance.kl(q, middle)) / 2
        # END SOLUTION


def seed_variance(runs: Sequence[Prediction], labels: Int[Tensor, " texts"]) -> dict[int, Gap]:
    """How far models differ that differ only in their seed: the yardstick for "different".

    `runs` holds the predictions of two or more models (the paper has eight) for the same texts.
    `runs[0]` is the base model, and each of the others is compared with it, text by text.

    Returns a `Gap` for each class that occurs in the gold `labels`, under a plain int. Its `tvd`
    compares the probabilities and its `jsd` the attention. Both have the shape
    (len(runs) − 1, texts of that class), with runs and texts in their given order.
    """
    # BEGIN SOLUTION
    base, *others = runs
    tvd = torch.stack([Distance.tvd(run.probabilities, base.probabilities) for run in others])
    jsd = torch.stack([Distance.jsd(run.attention, base.attention) for run in others])
    return {
        label: Gap(tvd[:, labels == label], jsd[:, labels == label])
        for label in labels.unique().tolist()
    }
    # END SOLUTION


def permutation_test(
    model: Classifier,
    tokens: Int[Tensor, "batch length"],
    rounds: int,
    generator: torch.Generator,
) -> Float[Tensor, "rounds batch"]:
    """Jain & Wallace's first test: how far does the prediction move if attention is shuffled?

    In each round:
    1. Shuffle each text's attention weights among its own words. Every order is equally likely,
       the original one too, and each text and each round has its own draw from `generator`.
    2. Decode the original hidden states with the shuffled weights.
    3. Record the TVD between these probabilities and the model's own.

    The model comes in eval mode. The result carries no gradient.
    """
    # BEGIN SOLUTION
    with torch.no_grad():
        hidden, original, mask = model.encode(tokens), model(tokens), word_mask(tokens)
        moves = []
        for _ in range(rounds):
            keys = torch.rand(mask.shape, generator=generator, device=generator.device)
            # Sorting random keys shuffles a whole row. The words' weights are picked out in
            # their new order, and dealt back to the words' places.
            order = keys.to(mask.device).argsort(dim=-1)
            drawn = original.attention.gather(-1, order)[mask.gather(-1, order)]
            shuffled = original.attention.masked_scatter(mask, drawn)
            moves.append(Distance.tvd(model.decode(hidden, shuffled), original.probabilities))
        return torch.stack(moves)
    # END SOLUTION


def instance_adversary(
    model: Classifier,
    tokens: Int[Tensor, "batch length"],
    epsilon: float,
    generator: torch.Generator,
) -> Float[Tensor, "batch length"]:
    """Jain & Wallace's second test: for each text, other attention with the same prediction.

    Each row of the result is a distribution over that text's words. Decoding the original hidden
    states with it moves the probabilities by a TVD of at most `epsilon`: in every row, not on
    average. Within that limit, make its JSD from the model's own attention large. The checks ask
    for a mean JSD of at least 0.3, on texts where the search below reaches about 0.6.

    Any search will do, if its random numbers come from `generator`. This one works:
    1. Start from standard normal scores. Their masked softmax is the candidate.
    2. Take 100 steps of Adam at the rate 0.2 on the sum over the texts of
       10 · relu(TVD − epsilon) − JSD.
    3. A penalty is no guarantee. So keep, for each text, the candidate with the highest JSD so
       far among those within the limit. The model's own attention is the first.

    The model comes in eval mode, and keeps its weights, their `requires_grad` and their `.grad`:
    `loss.backward(inputs=[scores])` leaves it alone. The result carries no gradient.
    """
    # BEGIN SOLUTION
    with torch.no_grad():
        hidden, original, mask = model.encode(tokens), model(tokens), word_mask(tokens)
    best, best_jsd = original.attention, hidden.new_zeros(len(tokens))
    scores = torch.randn(mask.shape, generator=generator, device=generator.device).to(hidden)
    optimizer = torch.optim.Adam([scores.requires_grad_()], lr=0.2)
    for _ in range(100):
        candidate = scores.masked_fill(~mask, -torch.inf).softmax(dim=-1)
        tvd = Distance.tvd(model.decode(hidden, candidate), original.probabilities)
        jsd = Distance.jsd(candidate, original.attention)
        better = (tvd <= epsilon) & (jsd > best_jsd)
        best = torch.where(better.unsqueeze(-1), candidate.detach(), best)
        best_jsd = torch.where(better, jsd.detach(), best_jsd)
        optimizer.zero_grad()
        (10 * (tvd - epsilon).relu() - jsd).sum().backward(inputs=[scores])
        optimizer.step()
    return best
    # END SOLUTION


def adversary_loss(adversary: Prediction, base: Prediction, lam: float) -> Float[Tensor, ""]:
    """Wiegreffe & Pinter's objective: predict like the base model, and attend unlike it.

    For each text, with ŷ the probabilities and α the attention, it is

        TVD(ŷ_adversary, ŷ_base) − lam · KL(α_adversary ‖ α_base).

    Returns the mean over the texts. Gradients reach both of the adversary's tensors. The base
    model is frozen: none reaches its tensors, even if they ask for one.
    """
    # BEGIN SOLUTION
    tvd = Distance.tvd(adversary.probabilities, base.probabilities.detach())
    kl = Distance.kl(adversary.attention, base.attention.detach())
    return (tvd - lam * kl).mean()
    # END SOLUTION


def adversary_sweep(
    base: nn.Module,
    corpus: Corpus,
    lambdas: Sequence[float],
    new_model: Callable[[], nn.Module],
    train: Train,
) -> list[Adversary]:
    """Train one adversary for each λ, in the given order, and measure how far it gets.

    For each λ:
    1. Make a model of its own with `new_model()`.
    2. Call `train(model, loss)` once, which trains the model in place. Your function
       `loss(batch)` takes some `Texts` of the corpus, runs the model on `batch.tokens` in
       whatever mode `train` has put it, and returns its `adversary_loss` against the base model.
    3. Record an `Adversary(lam, model, tvd, jsd)`. `tvd` and `jsd` are floats: the trained
       model's mean distances from the base model on `corpus.test`, in probabilities and in
       attention.

    The base model's answers, and both sides of step 3, are those of eval mode, as `predict` gives
    them. The base model may come in either mode. It keeps that mode, its weights, their
    `requires_grad` and their `.grad`. To run it only once, use
    `answers = predict(base, corpus.all)`, and then `answers.of(batch)`.

    On "chorus", with the kit's training and λ = 0.02, it reaches JSD ≥ 0.4 at TVD ≤ 0.1.
    """
    # BEGIN SOLUTION
    answers = predict(base, corpus.all)
    target = answers.of(corpus.test)

    def loss(model: nn.Module, lam: float, batch: Texts) -> Tensor:
        return adversary_loss(model(batch.tokens), answers.of(batch), lam)

    adversaries = []
    for lam in lambdas:
        model = new_model()
        train(model, partial(loss, model, lam))
        found = predict(model, corpus.test)
        tvd = Distance.tvd(found.probabilities, target.probabilities).mean().item()
        jsd = Distance.jsd(found.attention, target.attention).mean().item()
        adversaries.append(Adversary(lam, model, tvd, jsd))
    return adversaries
    # END SOLUTION


def guided_mlp(
    mlp: TokenMLP,
    tokens: Int[Tensor, "batch length"],
    guide: str | Float[Tensor, "batch length"],
) -> Prediction:
    """The forward pass of a model without context, which must trust the weights that guide it.

    1. Each token's state is tanh(mlp.hidden(mlp.embedding(token))).
    2. The weights depend on `guide`:
       - "uniform": equal weights on the words;
       - "own": additive attention over the words' states, with `mlp.scorer`, which is learned;
       - a tensor: the base model's or an adversary's attention. It is used as it is, and is
         frozen: no gradient reaches it, even if it asks for one.
       Any other string is a ValueError.
    3. The probabilities are the softmax of `mlp.output` on the weighted sum of the states.

    Returns the probabilities and the weights. Gradients reach every layer that was used. Guided
    to the decisive words of "needle", the MLP learns the task to an F1 of at least 0.9.
    """
    # BEGIN SOLUTION
    states = mlp.hidden(mlp.embedding(tokens)).tanh()
    if isinstance(guide, Tensor):
        weights = guide.detach()
    elif guide == "uniform":
        weights = uniform_attention(states, word_mask(tokens), mlp.scorer)
    elif guide == "own":
        weights = additive_attention(states, word_mask(tokens), mlp.scorer)
    else:
        raise ValueError(f'The guide is "uniform", "own" or a tensor, and not {guide!r}.')
    pooled = torch.einsum("bl,bld->bd", weights, states)
    return Prediction(mlp.output(pooled).softmax(dim=-1), weights)
    # END SOLUTION


def concepts() -> dict[int, str]:
    """Answer three questions, as in `return {1: "A", 2: "A", 3: "A"}`.

    1. On some task, a BiLSTM that is trained with uniform attention is as accurate as one with
       learned attention. What follows?
       A. The learned attention must itself be very close to uniform on this task.
       B. The learned attention is faithful, since the result does not depend on luck.
       C. The task is a poor test of whether attention explains anything.
       D. The BiLSTM makes its predictions without reading the words of the text.

    2. For each text, a search finds very different weights that leave the prediction almost
       unchanged. Why does that not show that the model could have learned other attention?
       A. No one set of parameters need produce all the weights that were found.
       B. The weights that the search finds do not sum to 1, as attention must.
       C. JSD has no upper bound, so a large value says nothing about the weights.
       D. The search changes the model's parameters as it goes from text to text.

    3. A trained adversary predicts like the base model, with very different attention. An MLP
       without context does well with the base model's weights, and badly with the adversary's.
       Which claim does that support?
       A. The base model's weights are the true relation of its input to its output.
       B. The adversary is a worse classifier of these texts than the base model.
       C. The two sets of weights are equally good explanations of the predictions.
       D. The base model's weights say more about which words matter.
    """
    # BEGIN SOLUTION
    return {1: "C", 2: "A", 3: "D"}
    # END SOLUTION
