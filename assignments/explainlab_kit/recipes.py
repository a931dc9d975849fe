"""The chores of training: where batches come from, the optimiser and its schedule."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

Sampler = Callable[[int, torch.Generator], Tensor]
"""`sample(count, generator)` returns a batch of `count` random inputs."""


def rows_of(data: Tensor) -> Sampler:
    """A sampler that draws rows of a fixed data set, with replacement."""
    if len(data) == 0:
        raise ValueError("There are no rows to sample from.")
    return lambda count, generator: data[torch.randint(len(data), (count,), generator=generator)]


def passes_over(data: Tensor) -> Sampler:
    """A sampler that hands out every row of a data set, in random order, before it repeats one."""
    if len(data) == 0:
        raise ValueError("There are no rows to sample from.")
    waiting: list[int] = []

    def sample(count: int, generator: torch.Generator) -> Tensor:
        while len(waiting) < count:
            waiting[:0] = torch.randperm(len(data), generator=generator).tolist()
        return data[[waiting.pop() for _ in range(count)]]

    return sample


def fuse_when_safe(optimizer: torch.optim.Optimizer, *_: object) -> None:
    """A hook to run before each step of an optimiser that was made with `fused=True`.

    The fused update pairs weights and gradients by their place in memory. It would silently mix
    up a gradient that is laid out otherwise, as one from `torch.autograd.grad` can be.
    """
    for group in optimizer.param_groups:
        weights = (weight for weight in group["params"] if weight.grad is not None)
        group["fused"] = all(weight.grad.stride() == weight.stride() for weight in weights)


@dataclass(frozen=True)
class Recipe:
    """How long and how fast to train, with AdamW."""

    steps: int = 1000
    batch_size: int = 512
    rate: float = 0.015
    weight_decay: float = 0.0
    betas: tuple[float, float] = (0.9, 0.99)

    def __post_init__(self) -> None:
        if self.steps < 1 or self.batch_size < 1 or self.rate <= 0 or self.weight_decay < 0:
            raise ValueError(
                f"{self} needs steps, batch_size and rate above 0, and weight_decay of 0 or more."
            )

    def optimizer(self, parameters: Iterable[nn.Parameter]) -> torch.optim.Optimizer:
        # On a small network, the unfused update takes as long as the forward pass.
        optimizer = torch.optim.AdamW(
            parameters, self.rate, betas=self.betas, weight_decay=self.weight_decay, fused=True
        )
        optimizer.register_step_pre_hook(fuse_when_safe)
        return optimizer

    def schedule(self, optimizer: torch.optim.Optimizer) -> Iterator[int]:
        """Count the steps like `range(steps)`, and set the optimiser's rate before each.

        The rate rises over the first tenth of the steps, and falls over the last half.
        """
        for step in range(self.steps):
            rising, falling = 10 * (step + 1) / self.steps, 2 * (1 - step / self.steps)
            for group in optimizer.param_groups:
                group["lr"] = self.rate * min(rising, 1.0, falling)
            yield step
