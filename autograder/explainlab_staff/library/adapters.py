"""The adapters: each fits a model answer to something that real models do."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from explainlab_kit.counterfactuals import evaluating
from explainlab_staff.library.guarding import Function

Arguments = dict[str, Any]


def widened(tensor: Tensor) -> Tensor:
    """In half precision, QR does not run, and small probabilities and updates are lost."""
    return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor


def full_precision(function: Function, arguments: Arguments) -> Any:
    return function(**{name: _each(widened, value) for name, value in arguments.items()})


def bases_follow_the_network(function: Function, arguments: Arguments) -> Any:
    network, name = arguments["network"], "start" if "start" in arguments else "subspaces"
    # A view has no weights of its own, only its cached vectors.
    cached = [hidden] if torch.is_tensor(hidden := getattr(network, "hidden", None)) else []
    weights = chain(arguments["site"].module(network).parameters(), cached, network.parameters())
    like = next((each for each in weights if each.is_floating_point()), None)

    def follow(basis: Tensor) -> Tensor:
        if like is None:
            return widened(basis)
        return widened(basis.to(like.device, torch.promote_types(basis.dtype, like.dtype)))

    return function(**arguments | {name: _each(follow, arguments[name])})


def in_evaluation(function: Function, arguments: Arguments) -> Any:
    """A new module is in training mode, where dropout is on and BatchNorm learns."""
    with evaluating(arguments["lm"].body if "lm" in arguments else arguments["network"]):
        return function(**arguments)


def inputs_follow_the_model(function: Function, arguments: Arguments) -> Any:
    device = arguments["lm"].device
    names = arguments.keys() & {"prompts", "hidden", "cache", "positions"}
    return function(**arguments | {name: arguments[name].to(device) for name in names})


def saveable(function: Function, arguments: Arguments) -> Any:
    """safetensors takes no view of another tensor, and torch.save would store all of that one."""
    result = function(**arguments)
    return _each(lambda tensor: tensor.clone(memory_format=torch.contiguous_format), result)


def contiguous(function: Function, arguments: Arguments) -> Any:
    """As `saveable`, for a result that is a copy already."""
    return function(**arguments).contiguous()


def _each(change: Function, value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _each(change, each) for key, each in value.items()}
    if isinstance(value, tuple):
        return tuple(_each(change, each) for each in value)
    return change(value) if isinstance(value, Tensor) else value
