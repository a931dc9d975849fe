"""What the parts of the benchmark share: their settings, and the figures that they yield."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Bench:
    folder: Path
    """Empty, and this part's own."""
    torch_seconds: float
    """What a bare `python -c "import torch"` took just before this part."""
    assignments: list[str]
    repeats: int
    jobs: int
    class_size: int
    otter_sample: int


@dataclass(frozen=True)
class Figure:
    what: str
    detail: str
    value: float
    target: float | None = None
    goal: float | None = None
    at_least: bool = False

    @property
    def shown(self) -> str:
        return format(self.value, ".3g" if self.value < 100 else ".0f")

    @property
    def verdict(self) -> str:
        if self.target is None:
            return ""
        if not self._meets(self.target):
            return "NOT MET"
        return "goal met" if self.goal is not None and self._meets(self.goal) else "met"

    def _meets(self, limit: float) -> bool:
        return self.value >= limit if self.at_least else self.value <= limit


def against_torch(
    bench: Bench, what: str, seconds: float, target: float | None, goal: float | None = None
) -> Figure:
    detail = f"{seconds:.3g} s / {bench.torch_seconds:.3g} s"
    return Figure(what, detail, seconds / bench.torch_seconds, target, goal)
