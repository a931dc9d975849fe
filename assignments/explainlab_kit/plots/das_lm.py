"""Pictures for the lesson on DAS in a language model."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from torch import Tensor

TITLES = {"das": "DAS, one direction", "full_swap": "full swap", "random": "random direction"}


def plot_tokens(tokens: Sequence[Sequence[str]], mask: Tensor, positions: Tensor) -> Figure:
    """A few prompts' tokens. Padding is grey, and each prompt's position is blue."""
    figure = Figure(figsize=(0.95 * mask.shape[1], 0.8 + 0.4 * len(mask)), layout="constrained")
    axes = figure.subplots()
    colours = np.where(mask.numpy(force=True)[..., None], 1.0, [0.85] * 3)
    colours[range(len(mask)), positions.tolist()] = 0.65, 0.8, 0.95
    axes.imshow(colours, aspect="auto")
    for row, position in mask.nonzero().tolist():
        axes.text(position, row, tokens[row][position], ha="center", va="center", size=9)
    axes.set(xticks=range(mask.shape[1]), yticks=[], xlabel="position")
    return figure


def plot_margins(logits: Mapping[str, Tensor], labels: Tensor, answers: Sequence[str]) -> Figure:
    """For each named run, how far each prompt leans to the second answer, by its own label."""
    figure = Figure(figsize=(7, 1.3 + 0.6 * len(logits)), layout="constrained")
    axes = figure.subplots()
    for label, answer in enumerate(answers):
        for row, run in enumerate(logits.values()):
            margins = (run[:, 1] - run[:, 0])[labels == label].numpy(force=True)
            heights = row + np.linspace(-0.25, 0.25, len(margins))
            name = None if row else f'the prompt calls for "{answer}"'
            axes.scatter(margins, heights, s=12, color=f"C{label}", label=name)
    axes.axvline(0, color="black", linewidth=1)
    axes.set_yticks(range(len(logits)), list(logits))
    axes.set_ylim(len(logits) - 0.5, -0.5)
    axes.set_xlabel(f'logit of "{answers[1]}" minus logit of "{answers[0]}"')
    figure.legend(ncols=2, loc="outside upper center", frameon=False)
    return figure


def plot_scan(results: Mapping[tuple[int, str], Mapping[str, float]]) -> Figure:
    """The result of `scan`: IIA by block and by token, for DAS and two controls."""
    if not results:
        raise ValueError("There is no place to draw.")
    blocks = sorted({block for block, _ in results})
    slots = list(dict.fromkeys(slot for _, slot in results))
    size = (max(8, 2 + 2.3 * len(slots)), 1.6 + 0.4 * len(blocks))
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(1, len(TITLES), sharey=True)
    for axes, (method, title) in zip(panels, TITLES.items(), strict=True):
        grid = np.full((len(blocks), len(slots)), np.nan)
        for (block, slot), scores in results.items():
            row, column, iia = blocks.index(block), slots.index(slot), scores[method]
            grid[row, column] = iia
            ink = "white" if iia > 0.6 else "black"
            axes.text(column, row, f"{iia:.2f}", ha="center", va="center", size=9, color=ink)
        image = axes.imshow(grid, cmap="Blues", vmin=0, vmax=1, aspect="auto", origin="lower")
        axes.set_xticks(range(len(slots)), slots)
        axes.set(title=title, xlabel="last token of")
    panels[0].set_yticks(range(len(blocks)), map(str, blocks))
    panels[0].set_ylabel("after block")
    figure.colorbar(image, ax=panels, label="IIA on flips")
    return figure
