"""A tiny untrained transformer that is called as Hugging Face's are, and needs no download."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from explainlab_kit.language_models import LanguageModel, Prompts

VOCABULARY = 20
MAX_TOKENS = 16


@dataclass(frozen=True)
class BodyOutput:
    last_hidden_state: Tensor


class Block(nn.Module):
    """One head of attention and a feed-forward layer, each added to the residual stream."""

    def __init__(self, dim: int, returns_tuple: bool) -> None:
        super().__init__()
        self.returns_tuple = returns_tuple
        self.attention = nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, 3 * dim))
        self.mlp = nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, dim), nn.Tanh())

    def forward(self, hidden_states: Tensor, *, visible: Tensor) -> Any:
        query, key, value = self.attention(hidden_states).chunk(3, dim=-1)
        scores = query @ key.mT / key.shape[-1] ** 0.5
        weights = scores.masked_fill(~visible, torch.finfo(scores.dtype).min).softmax(dim=-1)
        hidden_states = hidden_states + weights @ value
        hidden_states = hidden_states + self.mlp(hidden_states)
        return (hidden_states, weights) if self.returns_tuple else hidden_states


class Body(nn.Module):
    def __init__(self, dim: int, depth: int, returns_tuples: bool) -> None:
        super().__init__()
        self.returns_tuples = returns_tuples
        self.tokens = nn.Embedding(VOCABULARY, dim)
        self.positions = nn.Embedding(MAX_TOKENS, dim)
        self.blocks = nn.ModuleList(Block(dim, returns_tuples) for _ in range(depth))
        self.norm = nn.LayerNorm(dim)

    def forward(
        self,
        input_ids: Tensor,
        *,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        use_cache: bool | None = None,
    ) -> BodyOutput:
        places = torch.arange(input_ids.shape[1], device=input_ids.device)
        visible = places[:, None] >= places
        if attention_mask is not None:
            visible = visible & attention_mask.bool().unsqueeze(1)
        hidden_states = self.tokens(input_ids)
        hidden_states = hidden_states + self.positions(
            places if position_ids is None else position_ids
        )
        for block in self.blocks:
            output = block(hidden_states, visible=visible)
            hidden_states = output[0] if self.returns_tuples else output
        return BodyOutput(self.norm(hidden_states))


def tiny_language_model(
    generator: torch.Generator, dim: int = 8, depth: int = 3, returns_tuples: bool = True
) -> LanguageModel:
    """A model with random weights, for tokens from 0 to 19 and texts of up to 16 tokens."""
    body, head = Body(dim, depth, returns_tuples), nn.Linear(dim, VOCABULARY)
    for layer in [*body.modules(), head]:
        if isinstance(layer, nn.Linear):
            nn.init.normal_(layer.weight, std=dim**-0.5, generator=generator)
            nn.init.normal_(layer.bias, std=0.1, generator=generator)
        elif isinstance(layer, nn.Embedding):
            nn.init.normal_(layer.weight, generator=generator)
    return LanguageModel(body.eval(), body.blocks, head, returns_tuples)


def tiny_prompts(texts: Sequence[Sequence[int]], padding_side: str = "right") -> Prompts:
    """Lists of tokens, padded with token 0. Each token stands for one character."""

    def padded(rows: list[Tensor]) -> Tensor:
        return nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_side=padding_side)

    ids = [torch.tensor(text) for text in texts]
    offsets = [torch.arange(len(text)).unsqueeze(1) + torch.tensor([0, 1]) for text in texts]
    return Prompts(padded(ids), padded([torch.ones_like(row) for row in ids]), padded(offsets))
