"""A causal language model as three parts, and prompts as tensors."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

DEFAULT_MODEL = "distilbert/distilgpt2"


@dataclass(frozen=True)
class Prompts:
    """Texts as tokens, padded to one length. `prompts[rows]` takes some of them."""

    input_ids: Int[Tensor, "batch tokens"]
    attention_mask: Int[Tensor, "batch tokens"]
    """1 for a token of the text, and 0 for padding, which may stand before or after it."""
    offsets: Int[Tensor, "batch tokens 2"]
    """Each token's first character, and the one after its last. Padding has (0, 0)."""

    def __len__(self) -> int:
        return len(self.input_ids)

    def __getitem__(self, rows: Int[Tensor, " rows"] | slice) -> "Prompts":
        return Prompts(self.input_ids[rows], self.attention_mask[rows], self.offsets[rows])

    def inputs(self) -> dict[str, Any]:
        """The keyword arguments for a run: `lm.body(**prompts.inputs())`."""
        # Left to itself, GPT-2 counts the padding before a text among its positions.
        position_ids = (self.attention_mask.cumsum(dim=1) - 1).clamp(min=0)
        return {
            "input_ids": self.input_ids,
            "attention_mask": self.attention_mask,
            "position_ids": position_ids,
            "use_cache": False,
        }


@dataclass(frozen=True)
class LanguageModel:
    """A model that predicts the next token, with Hugging Face's calling conventions."""

    body: nn.Module
    """Takes keyword arguments. What it returns has a `last_hidden_state`, a vector a token."""
    blocks: nn.ModuleList
    """The body's transformer blocks, from the bottom. Each returns a vector a token."""
    head: nn.Linear
    """Turns the body's vector for a token into the logits of the token that follows it."""
    returns_tuples: bool
    """Whether the blocks return their vectors as the first item of a tuple."""

    def block(self, index: int) -> nn.Module:
        """`blocks[index]`, or a ValueError that says which blocks there are."""
        if not 0 <= index < len(self.blocks):
            raise ValueError(
                f"There is no block {index}. The model has blocks 0 to {len(self.blocks) - 1}."
            )
        return self.blocks[index]

    def logits(
        self, vectors: Float[Tensor, "batch dim"], answers: Sequence[int]
    ) -> Float[Tensor, "batch answers"]:
        """`head(vectors)[:, answers]`, without the cost of the rest of the vocabulary."""
        rows = list(answers)
        bias = None if self.head.bias is None else self.head.bias[rows]
        return nn.functional.linear(vectors, self.head.weight[rows], bias)

    @contextmanager
    def skipping(self, count: int) -> Iterator[None]:
        """Within `with lm.skipping(count):`, the first `count` blocks just return their input.

        Hooks on those blocks are still called.
        """

        def hand_on(hidden_states: Tensor, *args: Any, **kwargs: Any) -> Any:
            return (hidden_states, None) if self.returns_tuples else hidden_states

        with ExitStack() as skipped:
            for block in list(self.blocks)[:count]:
                skipped.enter_context(patch.object(block, "forward", hand_on))
            yield


def load_language_model(name: str = DEFAULT_MODEL) -> tuple[LanguageModel, Any]:
    """A frozen causal model and its tokenizer, by its name on Hugging Face or from a folder."""
    try:
        from transformers import AutoModelForCausalLM, AutoTokenizer
    except ImportError:
        raise ValueError(
            'A pretrained model needs the "lm" extra. Install it with: pip install ".[lm]"'
        ) from None
    try:
        model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        tokenizer = AutoTokenizer.from_pretrained(name)
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(
            f"Could not load the causal language model {name!r}. Check the name or the folder, "
            f"and your connection. Hugging Face said: {reason}"
        ) from error
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    return _split_model(model.eval().requires_grad_(False)), tokenizer


def _split_model(model: Any) -> LanguageModel:
    body, depth = model.base_model, model.config.num_hidden_layers
    lists = (module for module in body.modules() if isinstance(module, nn.ModuleList))
    blocks = next((found for found in lists if len(found) == depth), None)
    if blocks is None:
        raise ValueError(f"Found no list of {depth} blocks in this {type(model).__name__}.")
    # What a block returns differs between architectures and between releases, so we try it.
    forms = []
    with blocks[0].register_forward_hook(lambda *call: forms.append(type(call[-1]))):
        body(input_ids=torch.zeros(1, 1, dtype=torch.long))
    return LanguageModel(body, blocks, model.get_output_embeddings(), issubclass(forms[0], tuple))


def encode(tokenizer: Any, texts: Sequence[str], padding_side: str = "right") -> Prompts:
    batch = tokenizer(
        list(texts),
        padding=True,
        padding_side=padding_side,
        return_offsets_mapping=True,
        return_tensors="pt",
    )
    return Prompts(batch["input_ids"], batch["attention_mask"], batch["offset_mapping"])


def answer_ids(tokenizer: Any, words: Sequence[str]) -> list[int]:
    """The token of each word, as it would follow a text."""
    ids = []
    for word in words:
        tokens = tokenizer.encode(f" {word}", add_special_tokens=False)
        if len(tokens) != 1:
            raise ValueError(f"An answer must be one token, but {word!r} is {len(tokens)}.")
        ids.extend(tokens)
    return ids
