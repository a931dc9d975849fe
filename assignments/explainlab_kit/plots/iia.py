"""Pictures for the lesson on interchange intervention accuracy."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from explainlab_kit.counterfactuals import Scores
from explainlab_kit.sites import Site


def plot_losses(losses: Mapping[str, Sequence[float]]) -> Figure:
    """One training curve for each name."""
    figure = Figure(figsize=(6.5, 3), layout="constrained")
    axes = figure.subplots()
    for name, curve in losses.items():
        axes.semilogy(curve, label=name, linewidth=1)
    axes.set(xlabel="step", ylabel="loss")
    axes.legend(frameon=False)
    return figure


def draw_shares(axes: Axes, groups: Sequence[str], series: Mapping[str, Sequence[float]]) -> None:
    """Labelled bars from 0 to 1: one colour for each series, side by side in each group."""
    width = 0.8 / len(series)
    for k, (name, shares) in enumerate(series.items()):
        places = np.arange(len(groups)) + (k + 0.5) * width - 0.4
        axes.bar_label(axes.bar(places, shares, width, label=name), fmt="%.2f", fontsize=8)
    axes.set_xticks(range(len(groups)), groups)
    axes.set_ylim(0, 1.08)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(ncols=len(series), loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)


def plot_scores(scores: Mapping[str, Scores], accuracy: float | None = None) -> Figure:
    """The three figures of each named result, and the task accuracy as a line."""
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    axes = figure.subplots()
    series = {
        "IIA": [each.iia for each in scores.values()],
        "IIA where the label should change": [each.changed_iia for each in scores.values()],
        "share that should change": [each.changed_share for each in scores.values()],
    }
    draw_shares(axes, list(scores), series)
    if accuracy is not None:
        axes.axhline(accuracy, color="black", linestyle="--", linewidth=1, zorder=0)
        beside = axes.get_yaxis_transform()
        axes.text(1.01, accuracy, f"task\naccuracy\n{accuracy:.3f}", transform=beside, va="center")
    return figure


def plot_search(searches: Mapping[str, Mapping[Site, Scores]]) -> Figure:
    """A heat map of IIA for each named result of `search_sites`, by layer and first unit."""
    if not searches or not all(searches.values()):
        raise ValueError("There is no site to draw. Is the window wider than every region?")
    figure = Figure(figsize=(8, 0.5 + 1.6 * len(searches)), layout="constrained")
    panels = figure.subplots(len(searches), squeeze=False)[:, 0]
    for axes, (title, search) in zip(panels, searches.items(), strict=True):
        layers = list(dict.fromkeys(site.layer for site in search))
        grid = np.full((len(layers), max(site.start for site in search) + 1), np.nan)
        for site, scores in search.items():
            grid[layers.index(site.layer), site.start] = scores.iia
        image = axes.imshow(grid, cmap="Blues", vmin=0.4, vmax=1, aspect="auto")
        if grid.shape[1] <= 20:
            for row, start in np.argwhere(~np.isnan(grid)):
                iia = grid[row, start]
                ink = "white" if iia > 0.75 else "black"
                axes.text(start, row, f"{iia:.2f}", ha="center", va="center", size=8, color=ink)
            axes.set_xticks(range(grid.shape[1]))
        best = max(search, key=lambda site: search[site].iia)
        axes.set_yticks(range(len(layers)), layers)
        axes.set_title(f"{title}: best is {best}, with {search[best].iia:.2f}", loc="left")
    panels[-1].set_xlabel("first unit of the site")
    figure.colorbar(image, ax=panels, label="IIA", extend="min")
    return figure


def plot_search_cost(counts: Mapping[int, int], seconds_each: float) -> Figure:
    """The time to try every alignment, from their number for each size of layer."""
    figure = Figure(figsize=(6.5, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.loglog(list(counts), [count * seconds_each for count in counts.values()], marker="o")
    for name, seconds in {"an hour": 3600, "a year": 3.16e7, "a million years": 3.16e13}.items():
        axes.axhline(seconds, color="grey", linestyle=":", linewidth=1)
        axes.text(0.01, seconds, name, transform=axes.get_yaxis_transform(), va="bottom")
    axes.set_xticks(list(counts), [str(units) for units in counts])
    axes.minorticks_off()
    axes.set(xlabel="units in the layer", ylabel="seconds for a full search")
    return figure
