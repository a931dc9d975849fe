"""High-level causal models: small programs that we propose as accounts of a network."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from torch import Tensor

Equation = Callable[[Mapping[str, Tensor]], Tensor]


@dataclass(frozen=True)
class CausalModel:
    """One equation a variable, listed so that causes come before their effects.

    An equation takes a dict of the values so far, and returns its own variable's value for the
    whole batch. The dict holds the network's input under "input". The variable named "output"
    is the model's answer.
    """

    equations: Mapping[str, Equation]

    def __post_init__(self) -> None:
        if "output" not in self.equations:
            raise ValueError('A causal model needs an equation named "output".')
        if "input" in self.equations:
            raise ValueError('"input" names the model\'s input, so it cannot have an equation.')

    def require_variables(self, names: Iterable[str]) -> None:
        """Raise a ValueError if one of `names` is not a variable of this model."""
        for name in names:
            if name not in self.equations:
                raise ValueError(
                    f"The causal model has no variable {name!r}. "
                    f"Its variables are: {', '.join(self.equations)}."
                )
