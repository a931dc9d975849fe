"""Measures a trained equality network, from its weights, on data that no worker has seen."""

import torch

from explainlab import load
from explainlab.checks.probing import spawn, weights_of
from explainlab.judging import expect, expect_tensor
from explainlab_kit.equality import EQUALITY, RECIPE, equality_inputs, equality_network

TARGET = 0.99
HELD_OUT = 10_000


def expect_targets(run, rng, train, alignment):
    """`train(student, network, sample, recipe, generator)` must reach accuracy and each IIA."""
    network, generator = equality_network(spawn(rng)), spawn(rng)

    def probe(student):
        train(student, network, equality_inputs, RECIPE, generator)
        return weights_of(network)

    weights = run(probe)
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            parameter.copy_(expect_tensor(weights.get(name), parameter.shape, "A trained weight"))
    iia = load("iia")
    base, source = equality_inputs(HELD_OUT, rng), equality_inputs(HELD_OUT, rng)
    figures = {"task accuracy": iia.task_accuracy(network, EQUALITY, base)}
    for name in alignment:
        scores = iia.interchange_accuracy(network, EQUALITY, alignment, base, {name: source})
        figures[f"IIA of {name}"] = scores.iia
    for name, figure in figures.items():
        problem = f"On unseen inputs, the trained network's {name} misses the target."
        expect(figure >= TARGET, problem, "", f"at least {TARGET}", figure)
