"""The code of docs/library.md runs, does what the page says, and gives the page's errors."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from explainlab.checks.probing import hook_count
from explainlab_kit.language_models import DEFAULT_MODEL
from explainlab_kit.sites import Site
from explainlab_staff.experiments import das_lm as das_lm_experiment

PAGE = (Path(__file__).parents[1] / "docs/library.md").read_text(encoding="utf-8")
*CNN_CODE, LM_CODE = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
MESSAGES = dict(re.findall(r"^\| (.+) \| `(.+)` \|$", PAGE.partition("## Errors")[2], re.MULTILINE))


@pytest.fixture(scope="module")
def page():
    names = {}
    with torch.random.fork_rng():
        exec("\n".join(CNN_CODE), names)
    return SimpleNamespace(**names)


def test_iia_das_and_iit_on_a_cnn(page):
    assert page.control.iia == pytest.approx(0.5, abs=0.06)
    assert page.before.iia < 0.9
    assert page.found.iia >= 0.99 > page.neurons.iia
    assert page.after.iia >= 0.99
    assert [tuple(basis.shape) for basis in page.subspaces.values()] == [(8, 2), (8, 2)]
    assert sum(basis.shape[1] for basis in page.narrow.values()) < 8


def iia_at(page, **alignment):
    sources = dict.fromkeys(alignment, page.source)
    return page.iia.interchange_accuracy(page.network, page.model, alignment, page.base, sources)


def das_from(page, start, site=None, network=None):
    task = network or page.network, page.model, site or page.site
    return page.das.train_das(*task, start, page.sample, page.recipe, page.generator)


def iit_at(page, **alignment):
    training = page.sample, page.recipe, page.generator
    return page.iit.train_iit(page.network, page.model, alignment, *training)


TYPO, PAST_THE_END = Site("cnov", 0, 8, dim=1), Site("conv", 6, 10, dim=1)
OVERLAPPING = {"red": Site("conv", 0, 3, dim=1), "blue": Site("conv", 2, 4, dim=1)}
OF_FOUR, OF_EIGHT = torch.eye(4)[:, :2], torch.eye(8)[:, :2]
SLIPS = {
    "a wrong layer name": [
        lambda page: iia_at(page, red=TYPO),
        lambda page: iit_at(page, red=TYPO),
        lambda page: das_from(page, page.start, TYPO),
    ],
    "a slice past the layer's end": [
        lambda page: iia_at(page, red=PAST_THE_END),
        lambda page: iit_at(page, red=PAST_THE_END),
        lambda page: das_from(page, {"red": OF_FOUR}, PAST_THE_END),
    ],
    "overlapping sites": [
        lambda page: iia_at(page, **OVERLAPPING),
        lambda page: iit_at(page, **OVERLAPPING),
    ],
    "an unknown variable": [
        lambda page: iia_at(page, green=page.site),
        lambda page: das_from(page, {"green": OF_EIGHT}),
    ],
    "a source with no subspace": [
        lambda page: page.das.subspace_accuracy(
            page.network, page.model, page.site, {"red": OF_EIGHT}, page.base, {"blue": page.source}
        )
    ],
    "a basis for another site": [lambda page: das_from(page, {"red": OF_FOUR})],
    "overlapping subspaces": [lambda page: das_from(page, {"red": OF_EIGHT, "blue": OF_EIGHT})],
    "a network that returns no logits": [
        lambda page: das_from(page, page.start, network=page.network[:2])
    ],
}


@pytest.mark.parametrize("slip", MESSAGES | SLIPS)
def test_a_slip_gets_the_message_on_the_page(page, slip):
    for call in SLIPS[slip]:
        with pytest.raises(ValueError, match=re.escape(MESSAGES[slip])):
            call(page)
        assert hook_count(page.network) == 0
        assert all(weight.requires_grad for weight in page.network.parameters())


@pytest.fixture(scope="module")
def distilgpt2():
    pytest.importorskip("transformers", reason='needs pip install ".[lm]"')
    from huggingface_hub import snapshot_download

    try:
        snapshot_download(DEFAULT_MODEL, allow_patterns=["config.json", "model.safetensors"])
    except Exception as error:  # the hub's client has many ways to say that it is offline
        pytest.skip(f"could not fetch {DEFAULT_MODEL}: {error}")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(30))
def test_the_das_lm_experiment_meets_its_targets(distilgpt2, seed):
    figures = das_lm_experiment.run(heat_map=False, seed=seed).figures
    assert figures["das"] >= 0.9
    assert figures["random"] <= 0.1


def test_das_on_the_real_distilgpt2(distilgpt2, page):
    names = vars(page) | {"generator": torch.Generator().manual_seed(0)}
    exec(LM_CODE, names)
    early, last = names["results"].values()
    assert early["das"] >= 0.9
    assert early["full_swap"] >= 0.8
    assert early["random"] <= 0.1
    assert last["das"] == last["full_swap"] == last["no_swap"] <= 0.1
