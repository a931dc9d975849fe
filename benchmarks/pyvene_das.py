"""Check our interchanges against pyvene's, and time our DAS against pyvene's at equal IIA.

pyvene is no dependency of explainlab. Install it apart, and put it on the path:

    pip install --no-deps --target build/pyvene -r benchmarks/requirements.txt
    PYTHONPATH=build/pyvene python benchmarks/pyvene_das.py

Exits with 1 if the two libraries disagree, and with 2 if pyvene is missing.
"""

import logging
import sys
import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from itertools import product
from typing import Any

import torch
from rich.console import Console
from rich.table import Table
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.utils import parametrize
from tqdm import tqdm

from explainlab import load
from explainlab_kit.equality import EQUALITY, HIDDEN_LAYERS, equality_inputs, equality_network
from explainlab_kit.recipes import Recipe
from explainlab_kit.sites import Site
from explainlab_kit.subspaces import DECAY_RECIPE, Subspaces, random_subspaces

try:
    import pyvene
except ImportError as error:
    print(f"{error}.\n\n{__doc__}", file=sys.stderr)
    sys.exit(2)

interventions, iia, das = load("interventions"), load("iia"), load("das")

SITE = HIDDEN_LAYERS[0]
BLOCKS = {"V1": [0, 1, 2, 3], "V2": [4, 5, 6, 7]}
TOLERANCE = 1e-4
TARGET_IIA = 0.99
TARGET_RATIO = 5
NETWORKS, STARTS = 3, 2
# Each contestant gets the first of these that reaches the target in all its runs.
RECIPES = [
    Recipe(steps, 128, rate)
    for steps, rate in product((30, 45, 70, 100, 150, 220, 330, 500), (0.1, 0.03, 0.3))
]

Trainer = Callable[[nn.Sequential, Recipe, torch.Generator], Subspaces]


def intervenable(network: nn.Sequential, intervention: nn.Module) -> Any:
    """A copy of the network under pyvene, with one intervention shared by both variables."""
    network = deepcopy(network)
    network.config = None  # type: ignore[assignment]  # pyvene expects a Hugging Face model
    place = {
        "component": f"{SITE.layer}.output",
        "intervention": intervention,
        "intervention_link_key": 0,
    }
    return pyvene.IntervenableModel([dict(place) for _ in BLOCKS], network, use_fast=True)


def pyvene_interchange(model: Any, base: Tensor, **sources: Any) -> Tensor:
    blocks = [[[block]] * len(base) for block in range(len(BLOCKS))]
    return model({"input": base}, subspaces=blocks, **sources)[1]


def rotation(low_rank: bool) -> Any:
    shape = {"embed_dim": SITE.width, "subspace_partition": list(BLOCKS.values())}
    if low_rank:
        return pyvene.LowRankRotatedSpaceIntervention(low_rank_dimension=8, **shape)
    return pyvene.RotatedSpaceIntervention(**shape)


def subspaces_of(intervention: Any) -> dict[str, Tensor]:
    return {name: intervention.rotate_layer.weight[:, block] for name, block in BLOCKS.items()}


def differences(network: nn.Sequential, generator: torch.Generator) -> dict[str, float]:
    """The largest gaps between the two libraries, as shares of the largest value compared."""
    base, *inputs = (equality_inputs(1000, generator) for _ in range(3))
    sources = dict(zip(BLOCKS, inputs, strict=True))
    labels = interventions.causal_interchange(EQUALITY, base, sources)

    def theirs(intervention: nn.Module) -> Tensor:
        model = intervenable(network, intervention)
        return pyvene_interchange(model, base, sources=[{"input": source} for source in inputs])

    sites = {Site(SITE.layer, block[0], block[-1] + 1): sources[v] for v, block in BLOCKS.items()}
    swap = pyvene.VanillaIntervention(subspace_partition=list(BLOCKS.values()))
    pairs = {"neuron swap: logits": (interventions.interchange(network, base, sites), theirs(swap))}
    for name, turn in {"full rotation": rotation(False), "low rank": rotation(True)}.items():
        ours = das.subspace_interchange(network, SITE, subspaces_of(turn), base, sources)
        logits = pairs[f"{name}: logits"] = ours, theirs(turn)
        (weight,) = turn.parameters()
        mine, other = (torch.autograd.grad(cross_entropy(x, labels), weight)[0] for x in logits)
        pairs[f"{name}: gradient"] = mine, other
    return {name: ((a - b).abs().max() / b.abs().max()).item() for name, (a, b) in pairs.items()}


def train_ours(network: nn.Sequential, recipe: Recipe, generator: torch.Generator) -> Subspaces:
    start = random_subspaces(SITE, {name: len(BLOCKS[name]) for name in BLOCKS}, generator)
    return das.train_das(network, EQUALITY, SITE, start, equality_inputs, recipe, generator)


def train_pyvene(
    network: nn.Sequential, recipe: Recipe, generator: torch.Generator, low_rank: bool, tuned: bool
) -> Subspaces:
    """The batches, labels and optimiser are ours. `tuned` adds two savings by hand.

    It computes the rotation once a step, not at each use, and takes the sources' activations
    from the base's, so that pyvene makes a single forward pass.
    """
    torch.manual_seed(generator.initial_seed())  # pyvene draws its start from the global state
    intervention = rotation(low_rank)
    model, optimizer = (
        intervenable(network, intervention),
        recipe.optimizer(intervention.parameters()),
    )
    for _ in recipe.schedule(optimizer):
        base = equality_inputs(recipe.batch_size, generator)
        sources = {"V1": base.roll(1, dims=0), "V2": base.roll(2, dims=0)}
        labels = interventions.causal_interchange(EQUALITY, base, sources)
        if tuned:
            activation = model.model[0](base)
            rolled = [activation.roll(1, dims=0), activation.roll(2, dims=0)]
            with parametrize.cached():
                logits = pyvene_interchange(model, base, source_representations=rolled)
        else:
            inputs = [{"input": source} for source in sources.values()]
            logits = pyvene_interchange(model, base, sources=inputs)
        optimizer.zero_grad()
        cross_entropy(logits, labels).backward()
        optimizer.step()
    return {name: basis.detach() for name, basis in subspaces_of(intervention).items()}


CONTESTANTS: dict[str, Trainer] = {
    "explainlab": train_ours,
    "pyvene, low rank, tuned": partial(train_pyvene, low_rank=True, tuned=True),
    "pyvene, full rotation, tuned": partial(train_pyvene, low_rank=False, tuned=True),
    "pyvene, full rotation, plain call": partial(train_pyvene, low_rank=False, tuned=False),
}


def runs(networks: Sequence[nn.Sequential]) -> list[tuple[nn.Sequential, torch.Generator]]:
    seeded = enumerate([*networks] * STARTS, start=100)
    return [(network, torch.Generator().manual_seed(seed)) for seed, network in seeded]


def lowest_iia(train: Trainer, recipe: Recipe, networks: Sequence[nn.Sequential]) -> float:
    """Over all runs and both variables, on fresh pairs. It stops at the first run that misses."""
    base, source = equality_inputs(8000, torch.Generator().manual_seed(99)).chunk(2)
    lowest = 1.0
    for network, generator in runs(networks):
        found = train(network, recipe, generator)
        for name in BLOCKS:
            scores = das.subspace_accuracy(network, EQUALITY, SITE, found, base, {name: source})
            lowest = min(lowest, scores.iia)
        if lowest < TARGET_IIA:
            break
    return lowest


def shortest_recipe(train: Trainer, networks: Sequence[nn.Sequential]) -> tuple[Recipe, float]:
    """The first recipe that reaches the target, or else the last one tried, with its IIA."""
    for recipe in RECIPES:
        if (reached := lowest_iia(train, recipe, networks)) >= TARGET_IIA:
            break
    return recipe, reached


def cpu_seconds(train: Trainer, recipe: Recipe, networks: Sequence[nn.Sequential]) -> float:
    began = time.process_time()
    for network, generator in runs(networks):
        train(network, recipe, generator)
    return (time.process_time() - began) / (len(networks) * STARTS)


def race(networks: Sequence[nn.Sequential], console: Console) -> None:
    trainers = tqdm(CONTESTANTS.items(), "Tuning", leave=False, disable=None)
    tuned = {name: shortest_recipe(train, networks) for name, train in trainers}
    # Taking turns, and each one's best round, keeps other load on the machine out of the ratio.
    rounds = [
        {name: cpu_seconds(train, tuned[name][0], networks) for name, train in CONTESTANTS.items()}
        for _ in tqdm(range(3), "Timing", leave=False, disable=None)
    ]
    seconds = {name: min(times[name] for times in rounds) for name in CONTESTANTS}
    ratios = {name: seconds[name] / seconds["explainlab"] for name in CONTESTANTS}
    table = Table("", "steps", "rate", "lowest IIA", "CPU s", "ratio", title="Time to equal IIA")
    for name, (recipe, reached) in tuned.items():
        figures = f"{reached:.3f}", f"{seconds[name]:.3f}", f"{ratios[name]:.1f}"
        table.add_row(name, str(recipe.steps), str(recipe.rate), *figures)
    console.print(table)
    ours, *rivals = CONTESTANTS
    rivals = [name for name in rivals if tuned[name][1] >= TARGET_IIA]
    if tuned[ours][1] < TARGET_IIA or not rivals:
        console.print(f"There is no ratio: one side never reached an IIA of {TARGET_IIA}.")
        return
    ratio = min(ratios[name] for name in rivals)
    console.print(
        f"Our DAS is {ratio:.1f} times as fast as pyvene at its best. "
        f"The target of {TARGET_RATIO} is {'met' if ratio >= TARGET_RATIO else 'not met'}."
    )


def main() -> int:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    logging.disable(logging.WARNING)  # pyvene warns about use_fast for each model
    console, generator = Console(highlight=False), torch.Generator().manual_seed(0)
    networks = [equality_network(generator) for _ in range(NETWORKS)]
    for network in tqdm(networks, "Training networks", leave=False, disable=None):
        iia.train_on_task(network, EQUALITY, equality_inputs, DECAY_RECIPE, generator)
    gaps = differences(networks[0], generator)
    table = Table("", "largest relative difference", title="Agreement with pyvene")
    for name, gap in gaps.items():
        table.add_row(name, f"{gap:.1e}")
    console.print(table)
    if not all(gap <= TOLERANCE for gap in gaps.values()):
        console.print(f"The libraries disagree by more than {TOLERANCE}.")
        return 1
    race(networks, console)
    return 0


if __name__ == "__main__":
    sys.exit(main())
