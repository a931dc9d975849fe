"""Runs each exercise of many workspaces on sample inputs, with no grader involved.

    python -P plain_python.py FOLDER

For each workspace FOLDER/ASSIGNMENT/NAME, it writes NAME.json beside it: the results by exercise,
or a traceback. Each gets a fork, since shapes change the interpreter and torch is slow to import.
"""

import importlib
import json
import os
import signal
import sys
import traceback
from pathlib import Path

import torch
from torch import nn

from explainlab_kit import addition, equality
from explainlab_kit.recipes import Recipe
from explainlab_kit.sites import Site

SECONDS = 120
# Every fork would import these anew. An optimiser imports the last when it is first made.
PRELOAD = ("jaxtyping", "sklearn.linear_model", "torch._dynamo")


def interventions_results():
    work = importlib.import_module("interventions")
    torch.manual_seed(0)  # layers take no generator
    generator = torch.Generator().manual_seed(1)
    a, b, c = (addition.addition_inputs(20, generator) for _ in range(3))
    model, adder = addition.ADDITION, addition.addition_network()
    lstm = nn.Sequential(nn.LSTM(3, 4, batch_first=True))
    sequences = torch.randn(2, 5, 3)
    mlp = nn.Sequential(nn.Linear(3, 5), nn.ReLU(inplace=True), nn.Linear(5, 2))
    site, source = Site("0", 1, 4), b.clone().requires_grad_()
    return {
        "run_causal_model": [
            work.run_causal_model(model, a),
            work.run_causal_model(model, a, {"S1": b[:, 0]}),
        ],
        "causal_interchange": [
            work.causal_interchange(model, a, sources) for sources in ({}, {"S1": b, "w": c})
        ],
        "read_activation": [
            work.read_activation(mlp, a - 5, site),
            work.read_activation(lstm, sequences, site),
        ],
        "run_with_patches": [
            work.run_with_patches(mlp, a, {site: b}),
            work.run_with_patches(lstm, sequences, {site: sequences}),
        ],
        "interchange": [
            work.interchange(adder, a, {addition.L1: b, addition.L3: c}),
            torch.autograd.grad(work.interchange(mlp, a, {site: source}).sum(), source),
        ],
        "probe_r2": [
            work.probe_r2(adder, unit, a, a[:, 0] + a[:, 1] + 7, b, b[:, 0] + b[:, 1] + 7)
            for unit in (addition.L1, addition.L2)
        ],
        "largest_effect": [
            work.largest_effect(mlp, a, site, b[:4]),
            work.largest_effect(adder, a, addition.L2, b[:3, :1]),
            work.largest_effect(adder, a, addition.L3, -b[:3, :1]),
        ],
        "concepts": [work.concepts(), work.concepts()],
        "hooks left": sum(
            len(layer._forward_hooks) for each in (adder, mlp, lstm) for layer in each.modules()
        ),
    }


def iia_results():
    work = importlib.import_module("iia")
    generator = torch.Generator().manual_seed(1)
    a, b, c = (equality.equality_inputs(60, generator) for _ in range(3))
    model, wired = equality.EQUALITY, equality.wired_network()
    network = equality.equality_network(generator)
    predictions, labels, base_labels = torch.randint(3, (3, 30), generator=generator)
    recipe = Recipe(steps=8, batch_size=32)
    return {
        "task_accuracy": [work.task_accuracy(each, model, a) for each in (network, wired)],
        "train_on_task": work.train_on_task(
            network, model, equality.equality_inputs, recipe, generator
        ),
        "balanced_pairs": work.balanced_pairs(model, "V1", a, b),
        "score_interchanges": [
            work.score_interchanges(predictions, labels, base_labels),
            work.score_interchanges(predictions, labels, labels),
        ],
        "interchange_accuracy": [
            work.interchange_accuracy(network, model, equality.ALIGNMENT, a, sources)
            for sources in ({"V1": b}, {"V1": b, "V2": c})
        ],
        "search_sites": work.search_sites(wired, model, "V1", [Site("hidden1", 6, 13)], 2, a, b),
        "count_alignments": [
            work.count_alignments(*case) for case in ((3, [1, 1]), (2, [2, 1]), (4096, [8, 8]))
        ],
        "concepts": work.concepts(),
        "their interventions": interventions_results(),
    }


RESULTS = {"interventions": interventions_results, "iia": iia_results}


def as_json(value):
    if isinstance(value, torch.Tensor):
        return [str(value.dtype), value.requires_grad, value.tolist()]
    if isinstance(value, dict):
        return {repr(key): as_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(each) for each in value]
    return repr(value)  # which also lets NaN equal NaN


def run_in_fork(workspace):
    out = workspace.with_suffix(".json")
    if (pid := os.fork()) == 0:
        try:
            signal.alarm(SECONDS)
            os.chdir(workspace)
            sys.path.insert(0, str(workspace))
            out.write_text(json.dumps(as_json(RESULTS[workspace.parent.name]())))
        except BaseException:
            out.write_text(json.dumps(traceback.format_exc()))
        finally:
            os._exit(0)
    if status := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]):
        out.write_text(json.dumps(f"The process ended with status {status}."))


if __name__ == "__main__":
    for library in PRELOAD:
        importlib.import_module(library)
    for workspace in sorted(Path(sys.argv[1]).resolve().glob("*/*/")):
        run_in_fork(workspace)
