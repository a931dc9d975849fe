"""A `train_das` that runs the network once a step, however many variables there are."""

from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from explainlab_kit.causal import CausalModel
from explainlab_kit.counterfactuals import require_classes
from explainlab_kit.recipes import Recipe, Sampler
from explainlab_kit.sites import Site, activation_of, with_activation
from explainlab_kit.subspaces import Subspaces, frozen
from explainlab_staff.library.adapters import widened
from explainlab_staff.library.guarding import Function, Watched
from explainlab_staff.library.layouts import batch_axis
from explainlab_staff.library.passes import watching


def make_train_das(das: ModuleType) -> Function:
    # Its guard would add and remove a hook in every pass. Here one watches the whole search.
    read_activation = das.read_activation.__wrapped__

    def train_das(
        network: nn.Module,
        model: CausalModel,
        site: Site,
        start: Subspaces,
        sample: Sampler,
        recipe: Recipe,
        generator: torch.Generator,
    ) -> dict[str, Tensor]:
        matrix = nn.Parameter(torch.cat(list(start.values()), dim=1))
        widths = [basis.shape[1] for basis in start.values()]
        optimizer = recipe.optimizer([matrix])
        with frozen(network), watching([site], network, patches=True) as watcher:
            watched, layer = Watched(network, watcher), site.module(network)
            for _ in recipe.schedule(optimizer):
                base = sample(recipe.batch_size, generator)
                sources = {name: base.roll(k + 1, dims=0) for k, name in enumerate(start)}
                labels = das.causal_interchange(model, base, sources)
                axis = batch_axis(network, base, site)
                # The sources are the base's rows in another order, and so are their values. Only
                # a layer without a dimension for the batch needs a pass for each.
                apart = sources.values() if axis is None else ()
                read = [widened(read_activation(watched, source, site)) for source in apart]
                # QR may flip a column's sign, which makes no difference to a swap.
                swap = partial(_swap, site, torch.linalg.qr(matrix).Q, widths, axis, read)
                with layer.register_forward_hook(swap):
                    logits = watched(base)
                require_classes(logits, labels)
                matrix.grad = None
                cross_entropy(widened(logits), labels).backward()
                optimizer.step()
        found = matrix.detach().split(widths, dim=1)
        return das.orthonormalize(dict(zip(start, found, strict=True)))

    return train_das


def _swap(
    site: Site, basis: Tensor, widths: list[int], axis: int | None, read: list[Tensor], *call: Any
) -> Any:
    """A forward hook that gives each variable's columns of `basis` its source's coordinates."""
    whole = activation_of(output := call[-1])
    activation = widened(whole[index := site.index(whole)])
    moves = []
    for k, columns in enumerate(basis.split(widths, dim=1)):
        source = read[k] if axis is None else activation.roll(k + 1, dims=axis)
        moves.append((source - activation).movedim(site.dim, -1) @ columns)
    patched = whole.clone()
    patched[index] = activation + (torch.cat(moves, dim=-1) @ basis.T).movedim(-1, site.dim)
    return with_activation(output, patched)
