"""Pictures for the lesson on interchange intervention training."""

from collections.abc import Mapping

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from explainlab_kit.counterfactuals import CounterfactualBatch
from explainlab_kit.plots.iia import draw_shares


def plot_batch(batch: CounterfactualBatch, base_labels: Tensor) -> Figure:
    """Which variables each row of a small batch intervenes on, and what that does to its label."""
    figure = Figure(figsize=(8, 1.2 + 0.4 * len(batch.masks)), layout="constrained")
    axes = figure.subplots()
    masks = torch.stack(list(batch.masks.values())).numpy(force=True)
    changed = (batch.labels != base_labels).numpy(force=True)
    axes.pcolormesh(np.vstack([masks, np.zeros_like(changed)]), cmap="Blues", vmax=1.4, ec="white")
    for row, (old, new) in enumerate(zip(base_labels.tolist(), batch.labels.tolist(), strict=True)):
        text, ink = (f"{old}→{new}", "firebrick") if changed[row] else (str(new), "black")
        axes.text(row + 0.5, len(masks) + 0.5, text, ha="center", va="center", size=9, color=ink)
    names = [*(f"swaps {name}" for name in batch.masks), "label"]
    axes.set_yticks(np.arange(len(names)) + 0.5, names)
    axes.set_xticks(np.arange(len(changed)) + 0.5, map(str, range(len(changed))))
    axes.set_xlabel("row of the batch")
    axes.invert_yaxis()
    return figure


def plot_gradient_paths(
    through_base: Mapping[str, Tensor], through_source: Mapping[str, Tensor]
) -> Figure:
    """The size of the gradient at each entry of each weight matrix. Exact zeros are grey."""
    names = [name for name, gradient in through_base.items() if gradient.ndim == 2]
    paths = {"through the base": through_base, "through the source": through_source}
    figure = Figure(figsize=(2.2 * len(names), 4.6), layout="constrained")
    panels = figure.subplots(2, len(names), squeeze=False)
    for column, name in enumerate(names):
        largest = max(path[name].abs().max().item() for path in paths.values())
        for axes, path in zip(panels[:, column], paths.values(), strict=True):
            sizes = np.ma.masked_equal(path[name].abs().numpy(force=True), 0)
            axes.imshow(sizes, cmap="viridis", vmin=0, vmax=largest)
            axes.set(facecolor="lightgrey", xticks=[], yticks=[])
            axes.set_xlabel(f"norm {path[name].norm():.3f}")
        panels[0, column].set_title(name)
    for axes, title in zip(panels[:, 0], paths, strict=True):
        axes.set_ylabel(title)
    figure.supxlabel("A row holds one unit's incoming weights. Grey: no gradient at all.", size=10)
    return figure


def plot_table(table: Mapping[str, Mapping[str, float]]) -> Figure:
    """A table of shares, by row and then by column, as a group of bars for each row."""
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    columns = next(iter(table.values()))
    series = {column: [row[column] for row in table.values()] for column in columns}
    draw_shares(figure.subplots(), list(table), series)
    return figure


def plot_site_values(activations: Mapping[str, Tensor], holds: Tensor, variable: str) -> Figure:
    """A site's activations in several networks, along their two main directions.

    Each point is an input, coloured by whether the boolean `variable` holds for it.
    """
    figure = Figure(figsize=(3.6 * len(activations), 3.3), layout="constrained")
    panels = figure.subplots(1, len(activations), squeeze=False)[0]
    for axes, (title, values) in zip(panels, activations.items(), strict=True):
        centred = (values - values.mean(dim=0)).detach()
        points = centred @ torch.linalg.svd(centred, full_matrices=False).Vh[:2].T
        for value in (False, True):
            x, y = points[holds == value].numpy(force=True).T
            axes.scatter(x, y, s=10, alpha=0.5, linewidths=0, label=f"{variable} is {value}")
        axes.set(title=title, xlabel="first principal component", ylabel="second")
    panels[0].legend(markerscale=2)
    return figure
