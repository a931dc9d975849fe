"""The guards: each checks some of a function's arguments, or watches the calls that it makes."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from explainlab_kit.causal import CausalModel
from explainlab_kit.counterfactuals import (
    Alignment,
    CounterfactualBatch,
    require_alignment,
    require_classes,
    require_some,
    require_sources,
)
from explainlab_kit.data.corpus import word_mask
from explainlab_kit.data.text import START
from explainlab_kit.recipes import Recipe
from explainlab_kit.sites import Site, require_disjoint
from explainlab_kit.subspaces import Subspaces, require_bases, require_orthonormal
from explainlab_staff.library.adapters import widened
from explainlab_staff.library.guarding import Function, Guard, Watchers
from explainlab_staff.library.layouts import batch_axis
from explainlab_staff.library.passes import watching

Sources = Mapping[str, Tensor]


def known_interventions(model: CausalModel, interventions: Mapping[str, Tensor] | None) -> None:
    model.require_variables(interventions or {})


def known_sources(model: CausalModel, sources: Sources) -> None:
    model.require_variables(sources)


def disjoint_patches(patches: Mapping[Site, Tensor]) -> None:
    require_disjoint(patches)


def alignment_fits_network(alignment: Alignment, network: nn.Module) -> None:
    require_alignment(alignment, network)


def alignment_fits_both(alignment: Alignment, network: nn.Module, model: CausalModel) -> None:
    require_alignment(alignment, network, model)


def aligned_sources(base: Tensor, sources: Sources, alignment: Alignment) -> None:
    require_sources(base, sources, alignment)


def aligned_batch(batch: CounterfactualBatch, alignment: Alignment) -> None:
    require_sources(batch.base, batch.sources, alignment)


def paired_sources(base: Tensor, sources: Sources, site: Site) -> None:
    require_sources(base, sources, dict.fromkeys(sources, site))


def enough_rows(variables: Sequence[str], inputs: Tensor) -> None:
    require_some(variables, len(inputs))


def sources_have_bases(site: Site, subspaces: Subspaces, sources: Sources) -> None:
    require_bases(site, subspaces, sources)


def orthonormal_subspaces(site: Site, subspaces: Subspaces) -> None:
    if subspaces:
        require_orthonormal(site, subspaces)


def orthonormal_start(site: Site, start: Subspaces) -> None:
    require_orthonormal(site, start)


def other_rows(start: Subspaces, recipe: Recipe) -> None:
    require_some(list(start), recipe.batch_size)


def one_class_a_pair(
    predictions: Tensor, counterfactual_labels: Tensor, base_labels: Tensor
) -> None:
    shapes = [tuple(each.shape) for each in (predictions, counterfactual_labels, base_labels)]
    if len(set(shapes)) > 1:
        raise ValueError(f"The predictions and labels must have one shape, and have {shapes}.")


def readable_site(network: nn.Module, inputs: Tensor, site: Site) -> Watchers:
    batch_axis(network, inputs, site)
    return {"network": partial(_run_watching, [site], False)}


def patchable_sites(network: nn.Module, inputs: Tensor, patches: Mapping[Site, Tensor]) -> Watchers:
    for site in patches:
        batch_axis(network, inputs, site)
    return {"network": partial(_run_watching, patches, True)}


def rows_along_the_batch(
    network: nn.Module, alignment: Alignment, batch: CounterfactualBatch
) -> Watchers:
    """The model answer takes dimension 0 for the batch, and a time-major layer has it at 1."""
    axes: dict[int, int] = {}

    def read(callee: Function, _: nn.Module, source: Tensor, site: Site) -> Tensor:
        patch = callee(network, source, site)
        if (axis := batch_axis(network, source, site)) is None:
            raise ValueError(
                f"Layer {site.layer!r} has no dimension with one entry for each input, so its "
                "rows cannot be patched apart. Choose a layer that has one."
            )
        axes[id(patch)] = axis
        return patch

    def choose(callee: Function, mask: Tensor, patch: Tensor, other: Tensor) -> Tensor:
        if (axis := axes[id(patch)]) == 0:
            return callee(mask, patch, other)
        return callee(mask, patch.movedim(axis, 0), other.movedim(axis, 0)).movedim(0, axis)

    run = partial(_run_watching, [alignment[name] for name in batch.sources], True)
    return {"read_activation": read, "where_rows": choose, "network": run}


def _run_watching(sites: Iterable[Site], patches: bool, network: nn.Module, inputs: Tensor) -> Any:
    with watching(sites, network, patches) as watcher:
        return watcher(network, inputs)


def wide_activations() -> Watchers:
    return {"read_activation": lambda callee, *args: widened(callee(*args))}


def trainable_precision(network: nn.Module) -> None:
    if any(each.dtype == torch.float16 and each.requires_grad for each in network.parameters()):
        raise ValueError(
            "The network's weights are float16, in which AdamW's updates become NaN. Train it in "
            "float32, under torch.autocast if you like."
        )


def own_words(model: nn.Module, tokens: Tensor) -> Watchers | None:
    """The kit's `word_mask` knows only the kit's ids for padding, the start and the end."""
    if own := getattr(model, "word_mask", None):
        return {"word_mask": lambda callee, tokens: own(tokens)}
    if (tokens[:, 0] != START).any():
        with torch.no_grad():
            is_same = torch.equal(model(tokens).attention > 0, word_mask(tokens))
        if not is_same:
            raise ValueError(
                "These tokens have other special ids than the kit's, so the words cannot be told "
                "from the rest. Give the model a method `word_mask(tokens)`."
            )
    return None


def classes(logits_from: str, labels_from: str) -> Guard:
    """A guard for a function that gets logits from one call and labels from another.

    The calls may come in either order, and each pair is checked before the function uses it.
    """

    def guard() -> Watchers:
        results: dict[str, Any] = {}

        def watch(name: str, callee: Function, *args: Any, **kwargs: Any) -> Any:
            result = results[name] = callee(*args, **kwargs)
            if len(results) == 2:
                logits, labels = results.pop(logits_from), results.pop(labels_from)
                if labels_from == "run_causal_model":  # which returns every variable
                    labels = labels["output"]
                require_classes(logits, labels)
            return result

        return {name: partial(watch, name) for name in (logits_from, labels_from)}

    return guard
