"""DAS in a language model: at which token, and after which block, does it keep a variable?

The lesson is 05_das_lm.ipynb. Check your work with `explainlab check das_lm`. The checks use the
kit's tiny transformer, so they download nothing.

    lm        a `LanguageModel`: `lm.body(**prompts.inputs())` runs it, `lm.block(k)` is block k,
              counted from 0, and `lm.logits(vectors, answers)` reads the answers' logits
    prompts   a batch of `Prompts`. Padding may stand before the texts or after them.
    answers   a list of tokens that may come next: the classes

A block returns a tensor of shape (batch, tokens, dim), or in some models a tuple that begins
with it. `activation_of` and `with_activation` deal with both.

You may assume that arguments are valid. No function here changes its arguments or the model.
"""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from das import subspace_accuracy, train_das
from explainlab_kit.language_models import LanguageModel, Prompts
from explainlab_kit.recipes import Recipe, rows_of
from explainlab_kit.sites import Site, activation_of, with_activation
from explainlab_kit.subspaces import Subspaces, random_subspaces
from explainlab_kit.word_tasks import VARIABLE, Examples
from iia import interchange_accuracy
from iit import patch_nothing


def token_positions(prompts: Prompts, spans: Int[Tensor, "batch 2"]) -> Int[Tensor, " batch"]:
    """Where a phrase ends in each prompt: the position of its last token, padding included.

    The phrase in prompt i is `text[start:end]`, where `start, end = spans[i]`. A token belongs to
    it if they share at least one character: GPT-2's tokens begin with the space before a word.
    `prompts.offsets` gives each token's characters in the same form.

    Return a `torch.long` tensor. If some prompt has no token in its span, raise a ValueError.
    """
    # BEGIN SOLUTION
    starts = torch.maximum(prompts.offsets[..., 0], spans[:, :1])
    ends = torch.minimum(prompts.offsets[..., 1], spans[:, 1:])
    inside = starts < ends
    if not inside.any(dim=1).all():
        raise ValueError("In at least one prompt, no token lies in the span.")
    # The running count first reaches its total at the last token that is inside.
    return inside.cumsum(dim=1).argmax(dim=1)
    # END SOLUTION


def answer_logits(
    lm: LanguageModel, prompts: Prompts, answers: Sequence[int]
) -> Float[Tensor, "batch answers"]:
    """The logits of `answers`, in their order, as the token that follows each prompt.

    1. Run the body. Its result's `last_hidden_state` has the shape (batch, tokens, dim).
    2. Take each prompt's vector at its last real token, which `prompts.attention_mask` tells.
    3. Turn those into logits with `lm.logits`.

    A prompt's logits do not depend on its padding. Gradients flow, as in any forward pass.
    """
    # BEGIN SOLUTION
    hidden = lm.body(**prompts.inputs()).last_hidden_state
    last = prompts.attention_mask.cumsum(dim=1).argmax(dim=1)
    return lm.logits(hidden[torch.arange(len(prompts)), last], answers)
    # END SOLUTION


def cache_blocks(lm: LanguageModel, prompts: Prompts) -> Float[Tensor, "blocks batch tokens dim"]:
    """Run the body once on `prompts`, and stack the vectors that each of `lm.blocks` put out.

    The result is a constant that can be used again and again: it does not require gradients.
    No hook of yours stays on the model, even if the run raises an error, which you let through.
    """
    # BEGIN SOLUTION
    seen = []

    def record(module: nn.Module, args: Any, output: Any) -> None:
        seen.append(activation_of(output))

    with torch.no_grad(), ExitStack() as hooks:
        for block in lm.blocks:
            hooks.enter_context(block.register_forward_hook(record))
        lm.body(**prompts.inputs())
    return torch.stack(seen)
    # END SOLUTION


def resume_from(
    lm: LanguageModel,
    prompts: Prompts,
    block: int,
    hidden: Float[Tensor, "batch tokens dim"],
    answers: Sequence[int],
) -> Float[Tensor, "batch answers"]:
    """`answer_logits`, had `lm.block(block)` put out `hidden`.

    Only the blocks above `block` do any work: use `with lm.skipping(count):` for it and for those
    below it. Gradients flow to `hidden`. No hook of yours stays on the model, even if the run
    raises an error, which you let through.
    """

    # BEGIN SOLUTION
    def overwrite(module: nn.Module, args: Any, output: Any) -> Any:
        return with_activation(output, hidden)

    with lm.skipping(block + 1), lm.block(block).register_forward_hook(overwrite):
        return answer_logits(lm, prompts, answers)
    # END SOLUTION


class TokenView(nn.Module):
    """A language model, dressed as the kind of network that your other functions know.

    Its input is a batch of row numbers of `prompts`, in any order and perhaps repeated. Its output
    is those prompts' `answer_logits`. On the way, each prompt's vector at one token goes through
    the layer "token", so that `view.site` names it: the token `positions[row]`, after `block`.
    `cache` is what `cache_blocks` gave for `prompts`.
    """

    def __init__(
        self,
        lm: LanguageModel,
        prompts: Prompts,
        answers: Sequence[int],
        cache: Float[Tensor, "blocks rows tokens dim"],
        block: int,
        positions: Int[Tensor, " rows"],
    ) -> None:
        super().__init__()
        lm.block(block)  # a clear error for a block that does not exist
        self.lm, self.prompts, self.answers = lm, prompts, answers
        self.block, self.positions = block, positions
        self.hidden = cache[block]
        with torch.no_grad():
            self.plain_logits = resume_from(lm, prompts, len(cache) - 1, cache[-1], answers)
        self.token = nn.Identity()
        self.site = Site("token", 0, cache.shape[-1])

    def forward(self, rows: Int[Tensor, " batch"]) -> Float[Tensor, "batch answers"]:
        """Resume from `self.hidden`, which stays as it is.

        1. From each of these rows of `self.hidden`, take the vector at the row's position.
        2. Call `self.token` once, on those vectors, of shape (batch, dim).
        3. If it returns that very tensor (test with `is`), no hook has patched anything. Run no
           block, and return these rows of `self.plain_logits`.
        4. Otherwise put what it returned in the vectors' place, and resume from there. Gradients
           flow to what it returned.
        """
        # BEGIN SOLUTION
        hidden = self.hidden[rows]  # indexing by a tensor makes a copy
        place = torch.arange(len(rows)), self.positions[rows]
        vectors = hidden[place]
        patched = self.token(vectors)
        if patched is vectors:
            return self.plain_logits[rows]
        hidden[place] = patched
        return resume_from(self.lm, self.prompts[rows], self.block, hidden, self.answers)
        # END SOLUTION


def das_with_controls(
    view: TokenView,
    examples: Examples,
    start: Subspaces,
    recipe: Recipe,
    generator: torch.Generator,
) -> dict[str, float]:
    """Run DAS at `view.site`, and score it beside three controls. Return four IIAs:

        "das"         in the subspace that `train_das` finds from `start`, with `recipe`
        "random"      in the subspace `start` itself, untrained
        "full_swap"   with the site's whole vector interchanged
        "no_swap"     with nothing patched, against the same counterfactual labels

    The causal model is `examples.model`. Its one variable, `VARIABLE`, is the key of `start`.
    Train on `rows_of(examples.train)` alone, and score on `examples.flipping_pairs()`.
    """
    # BEGIN SOLUTION
    model, site = examples.model, view.site
    learned = train_das(view, model, site, start, rows_of(examples.train), recipe, generator)
    base, source = examples.flipping_pairs()
    sources = {VARIABLE: source}
    return {
        "das": subspace_accuracy(view, model, site, learned, base, sources).iia,
        "random": subspace_accuracy(view, model, site, start, base, sources).iia,
        "full_swap": interchange_accuracy(view, model, {VARIABLE: site}, base, sources).iia,
        "no_swap": patch_nothing(view, model, base, sources).iia,
    }
    # END SOLUTION


def scan(
    lm: LanguageModel,
    examples: Examples,
    places: Iterable[tuple[int, str]],
    recipe: Recipe,
    generator: torch.Generator,
) -> dict[tuple[int, str], dict[str, float]]:
    """Given: `das_with_controls` for one direction, at each place: a block and a slot's name."""
    prompts = examples.prompts
    cache = cache_blocks(lm, prompts)
    results = {}
    for block, slot in places:
        positions = token_positions(prompts, examples.span(slot))
        view = TokenView(lm, prompts, examples.answers, cache, block, positions)
        start = random_subspaces(view.site, {VARIABLE: 1}, generator, cache.dtype, cache.device)
        results[block, slot] = das_with_controls(view, examples, start, recipe, generator)
    return results


def concepts() -> dict[int, str]:
    """Answer three questions, in the form `{1: "A", 2: "A", 3: "A"}`.

    1. After the last block, DAS and the full swap both score about 0 at the name's token. Why?
       A. The name's vector no longer holds the gender.
       B. No block is left to carry anything from that token to the last one.
       C. One direction is too few there.
       D. The learning rate is too low for that block.

    2. At one place DAS scores 0.99 with one direction, and the full swap 0.35. What follows?
       A. There must be a bug, because the full swap includes that direction.
       B. The model keeps the variable in that direction and nowhere else.
       C. The direction was overfitted to the training words.
       D. The direction can steer the answer, but the model's own run may not rely on it alone.

    3. Why score only on pairs whose label should flip, with held-out words?
       A. So that neither doing nothing nor memorising the training words can score well.
       B. Because DAS cannot be trained on other pairs.
       C. So that a random direction scores 0.5.
       D. Because on other pairs the interchange has no effect on the activations.
    """
    # BEGIN SOLUTION
    return {1: "B", 2: "D", 3: "A"}
    # END SOLUTION
