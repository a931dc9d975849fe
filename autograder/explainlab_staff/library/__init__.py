"""What `explainlab.load` adds to the reference, so that the model answers can stay plain.

`GUARDS` check a function's input, and `ADAPTERS` change how it is called: `guarding` says what
each is. `REPLACEMENTS` give library users another version of a function.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import update_wrapper
from operator import attrgetter
from types import ModuleType

from explainlab_staff.library import adapters, guards, quick_das, quick_lm
from explainlab_staff.library.guarding import Adapter, Function, Guard, guarded
from explainlab_staff.library.guards import classes

Replacement = Callable[[ModuleType], Function]
"""Makes a function with the model answer's parameters, from the module that still holds it."""

REPLACEMENTS: Mapping[str, Mapping[str, Replacement]] = {
    "das": {"train_das": quick_das.make_train_das},
    "das_lm": {"TokenView.forward": quick_lm.make_forward},
}

GUARDS: Mapping[str, Mapping[str, Sequence[Guard]]] = {
    "interventions": {
        "run_causal_model": [guards.known_interventions],
        "causal_interchange": [guards.known_sources],
        "read_activation": [guards.readable_site],
        "run_with_patches": [guards.disjoint_patches, guards.patchable_sites],
        "probe_r2": [guards.wide_activations],
    },
    "iia": {
        "task_accuracy": [classes("network", "run_causal_model")],
        "train_on_task": [guards.trainable_precision, classes("network", "run_causal_model")],
        "score_interchanges": [guards.one_class_a_pair],
        "interchange_accuracy": [
            guards.alignment_fits_both,
            guards.aligned_sources,
            classes("interchange", "causal_interchange"),
        ],
    },
    "iit": {
        "counterfactual_labels": [guards.known_sources],
        "counterfactual_batch": [guards.enough_rows],
        "mixed_interchange": [
            guards.alignment_fits_network,
            guards.aligned_batch,
            guards.rows_along_the_batch,
        ],
        "iit_loss": [classes("network", "run_causal_model")],
        "train_iit": [guards.trainable_precision],
        "patch_nothing": [classes("network", "causal_interchange")],
    },
    "das": {
        "subspace_interchange": [
            guards.sources_have_bases,
            guards.orthonormal_subspaces,
            guards.wide_activations,
        ],
        "subspace_accuracy": [
            guards.paired_sources,
            classes("subspace_interchange", "causal_interchange"),
        ],
        "train_das": [guards.orthonormal_start, guards.other_rows],
        "soft_interchange": [
            guards.sources_have_bases,
            guards.orthonormal_subspaces,
            guards.wide_activations,
        ],
        "train_boundless_das": [
            guards.orthonormal_start,
            guards.other_rows,
            classes("soft_interchange", "causal_interchange"),
        ],
    },
    "attention": {"permutation_test": [guards.own_words], "instance_adversary": [guards.own_words]},
}


ADAPTERS: Mapping[str, Mapping[str, Sequence[Adapter]]] = {
    "interventions": {
        "read_activation": [adapters.contiguous],
        "probe_r2": [adapters.in_evaluation, adapters.full_precision],
        "largest_effect": [adapters.in_evaluation],
    },
    "iit": {"gradient_paths": [adapters.saveable]},
    "das": {
        "subspace_interchange": [adapters.bases_follow_the_network],
        "train_das": [adapters.bases_follow_the_network, adapters.saveable],
        "soft_interchange": [adapters.bases_follow_the_network],
        "train_boundless_das": [adapters.bases_follow_the_network, adapters.saveable],
    },
    "das_lm": {
        "answer_logits": [adapters.inputs_follow_the_model],
        "cache_blocks": [adapters.inputs_follow_the_model, adapters.in_evaluation],
        "resume_from": [adapters.inputs_follow_the_model],
        "TokenView.__init__": [adapters.inputs_follow_the_model, adapters.in_evaluation],
    },
    "attention": {f"Distance.{name}": [adapters.full_precision] for name in ("tvd", "kl", "jsd")},
}


def extend(assignment: str, module: ModuleType) -> None:
    """Put the library's functions into a module of the reference that has just been executed."""
    for path, make in REPLACEMENTS.get(assignment, {}).items():
        _put(module, path, update_wrapper(make(module), attrgetter(path)(module)))
    its_guards, its_adapters = GUARDS.get(assignment, {}), ADAPTERS.get(assignment, {})
    for path in {*its_guards, *its_adapters}:
        function = attrgetter(path)(module)
        _put(module, path, guarded(function, its_guards.get(path, ()), its_adapters.get(path, ())))


def _put(module: ModuleType, path: str, function: Function) -> None:
    parent, _, name = path.rpartition(".")
    owner = getattr(module, parent) if parent else module
    is_static = isinstance(vars(owner)[name], staticmethod)
    setattr(owner, name, staticmethod(function) if is_static else function)
