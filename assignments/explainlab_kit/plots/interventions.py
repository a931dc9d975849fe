"""Pictures for the lesson on interventions."""

from collections.abc import Mapping

from matplotlib.figure import Figure
from torch import Tensor

_BLUE, _ORANGE, _GREY = "#3b75af", "#e1812c", "#6b7280"
_PLACES = {"x": (0, 2), "y": (0, 1), "z": (0, 0), "S1": (1, 1.5), "w": (1, 0), "output": (2, 0.75)}
_ARROWS = [("x", "S1"), ("y", "S1"), ("z", "w"), ("S1", "output"), ("w", "output")]


def plot_addition_runs(runs: Mapping[str, Mapping[str, Tensor]]) -> Figure:
    """The addition model on the first row of each run. Orange differs from the first run."""
    figure = Figure(figsize=(3.4 * len(runs), 2.9), layout="constrained")
    first = next(iter(runs.values()))
    for column, (title, values) in enumerate(runs.items(), start=1):
        axes = figure.add_subplot(1, len(runs), column)
        arrow = {"arrowstyle": "->", "color": _GREY, "shrinkA": 24, "shrinkB": 24}
        for cause, effect in _ARROWS:
            axes.annotate("", _PLACES[effect], _PLACES[cause], arrowprops=arrow)
        for name, (x, y) in _PLACES.items():
            colour = _BLUE if values[name][0] == first[name][0] else _ORANGE
            axes.scatter(x, y, s=1900, color=colour)
            label = f"{name}\n{float(values[name][0]):g}"
            axes.text(x, y, label, ha="center", va="center", color="white", weight="bold", size=9)
        axes.set(title=title, xlim=(-0.45, 2.45), ylim=(-0.5, 2.5))
        axes.set_axis_off()
    return figure


def plot_units(activations: Mapping[str, Tensor], quantity: Tensor, label: str) -> Figure:
    """Each unit's activation against a quantity that it may hold."""
    figure = Figure(figsize=(3 * len(activations), 2.7), layout="constrained")
    for column, (name, values) in enumerate(activations.items(), start=1):
        axes = figure.add_subplot(1, len(activations), column)
        axes.scatter(quantity.tolist(), values.flatten().tolist(), s=14, color=_BLUE, alpha=0.6)
        axes.set(title=name, xlabel=label, ylabel="activation" if column == 1 else "")
    return figure


def plot_responses(values: Tensor, outputs: Mapping[str, Tensor]) -> Figure:
    """The network's output against the value that was written at each unit."""
    figure = Figure(figsize=(5.5, 3.2), layout="constrained")
    axes = figure.add_subplot()
    for name, output in outputs.items():
        axes.plot(values.flatten().tolist(), output.flatten().tolist(), marker=".", label=name)
    axes.set(xlabel="value written at the unit", ylabel="network's output")
    axes.legend()
    return figure


def plot_agreement(expected: Tensor, outputs: Mapping[str, Tensor], variable: str) -> Figure:
    """The network's output after each interchange, against the causal model's."""
    figure = Figure(figsize=(3 * len(outputs), 3), layout="constrained")
    for column, (name, output) in enumerate(outputs.items(), start=1):
        axes = figure.add_subplot(1, len(outputs), column)
        share = ((output.flatten() - expected).abs() < 1e-4).float().mean()
        axes.axline((0, 0), slope=1, color=_GREY, linewidth=0.8)
        axes.scatter(expected.tolist(), output.flatten().tolist(), s=14, color=_BLUE, alpha=0.6)
        axes.set(title=f"{variable} ↔ {name}: {share:.0%} agree", xlabel="causal model's output")
        axes.set_ylabel("network's output" if column == 1 else "")
    return figure


def plot_information_and_use(r2: Mapping[str, float], effect: Mapping[str, float]) -> Figure:
    """What a probe reads from each unit, beside what an intervention there can do."""
    figure = Figure(figsize=(7.5, 2.9), layout="constrained")
    panels = [
        ("Information: probe R² for x + y", r2, _BLUE),
        ("Use: largest effect on the output", effect, _ORANGE),
    ]
    for column, (title, heights, colour) in enumerate(panels, start=1):
        axes = figure.add_subplot(1, 2, column)
        axes.bar_label(axes.bar(list(heights), list(heights.values()), color=colour), fmt="%.2f")
        axes.set_title(title)
        axes.margins(y=0.15)
    return figure
