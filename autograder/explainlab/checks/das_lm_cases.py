"""Texts for the checks of `das_lm`, and what the tiny transformer makes of each on its own."""

import torch

from explainlab.checks.interventions_cases import Failing, normal, raises
from explainlab.checks.probing import hook_count
from explainlab_kit.language_models import Prompts
from explainlab_kit.sites import activation_of
from explainlab_kit.tiny_lm import VOCABULARY, tiny_language_model, tiny_prompts
from explainlab_kit.word_tasks import Examples

ANSWERS = [7, 2, 11]


def random_texts(rng, lengths=(3, 6, 2, 5)):
    """The first ends in token 0, which is also the padding: only the mask tells them apart."""
    texts = [torch.randint(1, VOCABULARY, (n,), generator=rng).tolist() for n in lengths]
    texts[0][-1] = 0
    return texts


def climb(lm, vectors, first=0):
    """One unpadded text's vectors after each block from `first` up, and its answers' logits."""
    visible, states = torch.ones(len(vectors), len(vectors)).tril().bool(), []
    for block in list(lm.blocks)[first:]:
        vectors = activation_of(block(vectors.unsqueeze(0), visible=visible))[0]
        states.append(vectors)
    return states, lm.head(lm.body.norm(vectors[-1]))[ANSWERS]


def alone(lm, text):
    return climb(lm, lm.body.tokens(torch.tensor(text)) + lm.body.positions.weight[: len(text)])


def logits_above(lm, prompts, block, hidden):
    """The answers' logits for each prompt on its own, from its vectors after `block`."""
    real = prompts.attention_mask.bool()
    return torch.stack([climb(lm, hidden[i, real[i]], block + 1)[1] for i in range(len(real))])


def with_offsets(*rows):
    """Prompts that are nothing but their offsets."""
    offsets = torch.tensor(rows)
    mask = (offsets[..., 1] > 0).long()
    return Prompts(mask.clone(), mask, offsets)


def watch_work(lm):
    """A list that gains a block's number whenever that block really computes."""
    worked = []
    for index, block in enumerate(lm.blocks):
        block.mlp.register_forward_hook(lambda *_, index=index: worked.append(index))
    return worked


def traces(lm, call):
    """What `call()` gives, the hooks it leaves, and the same when the last block raises."""
    lm.blocks[0].register_forward_hook(lambda *_: None)
    result, hooks = call(), hook_count(lm.body)
    lm.blocks[-1].mlp = Failing()
    return result, hooks, raises(call), hook_count(lm.body)


def wired_task(rng):
    """A model, its examples, a cache with their classes in one direction, and that direction.

    After the last block the model reads that direction alone. It is right on the 8 rows to train
    on, and on 7 of the 8 held-out rows.
    """
    lm = tiny_language_model(rng, depth=1)
    direction = torch.tensor([1.0, -1, 0, 0, 0, 0, 0, 0]) / 2**0.5
    lm.head.weight.data[:2], lm.head.bias.data[:2] = torch.stack([-direction, direction]), 0
    labels = torch.arange(16) % 2
    held = 4 * labels - 2.0
    held[15] *= -1
    cache = normal(rng, 1, 16, 1, 8) / 10 + held.view(1, 16, 1, 1) * direction
    rows = torch.arange(16)
    examples = Examples([""] * 16, tiny_prompts([[1]] * 16), {}, labels, [0, 1], rows[:8], rows[8:])
    return lm, examples, cache, direction.unsqueeze(1)
