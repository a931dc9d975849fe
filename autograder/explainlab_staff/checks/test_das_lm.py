"""Hidden checks of `das_lm`: other models, texts and paddings, from the seed."""

from copy import deepcopy
from itertools import pairwise

import torch

from explainlab import load
from explainlab.checks import test_das_lm as public
from explainlab.checks.das_cases import PlainSteps
from explainlab.checks.das_lm_cases import random_texts, with_offsets
from explainlab.checks.probing import spawn
from explainlab.judging import check, expect_close
from explainlab.questions import question
from explainlab_kit.sites import Site
from explainlab_kit.subspaces import random_subspaces
from explainlab_kit.tiny_lm import tiny_language_model, tiny_prompts
from explainlab_kit.word_tasks import VARIABLE, Examples

das_lm = load("das_lm")


@check("token_positions", weight=3)
def test_random_tokens_and_spans(run, rng):
    def below(limit):
        return int(torch.randint(limit, (), generator=rng))

    rows, spans, wanted = [], [], []
    for _ in range(40):
        edges = [0, *torch.randint(1, 4, (2 + below(5),), generator=rng).cumsum(0).tolist()]
        tokens = list(pairwise(edges))
        before = below(8 - len(tokens))
        rows.append([(0, 0)] * before + tokens + [(0, 0)] * (7 - before - len(tokens)))
        last = below(edges[-1])
        spans.append([below(last + 1), last + 1])
        wanted.append(before + next(k for k, (_, end) in enumerate(tokens) if last < end))
    arguments = with_offsets(*rows), torch.tensor(spans)
    expect_close(
        run(lambda student: student.token_positions(*arguments)),
        torch.tensor(wanted),
        "The positions are wrong for other tokens, spans and paddings.",
    )


test_logits_with_padding_after = public.test_padding_after
test_logits_with_padding_before = public.test_padding_before


@check("cache_blocks", weight=2)
def test_caches_with_the_other_padding(run, rng):
    public.expect_cache(run, rng, tuples=True, side="left")
    public.expect_cache(run, rng, tuples=False, side="right")


@check("resume_from", weight=2)
def test_resumes_from_the_first_and_the_last_block(run, rng):
    public.expect_resumed(run, rng, tuples=True, side="left", block=0)
    public.expect_resumed(run, rng, tuples=False, side="right", block=2)


test_plain_view = public.test_a_plain_view


@check("TokenView", weight=2)
def test_a_patched_view_with_padding_before(run, rng):
    public.expect_patched_view(run, rng, "left", block=0)


@check("das_with_controls", weight=3)
def test_controls_in_another_model(run, rng):
    # In double precision, so that rounding cannot turn a prediction.
    lm = tiny_language_model(rng, depth=2, returns_tuples=False)
    lm.body.double(), lm.head.double()
    prompts = tiny_prompts(random_texts(rng, [6, 7, 8] * 20), "left")
    cache, rows = das_lm.cache_blocks(lm, prompts), torch.arange(60)
    # An even split of the answers, so that a swap changes many of them.
    margins = das_lm.answer_logits(lm, prompts, [3, 5]).diff().flatten().detach()
    lm.head.bias.data[5] -= margins.quantile(0.5)
    labels = ((margins > margins.quantile(0.5)) ^ (rows % 7 == 0)).long()
    examples = Examples([""] * 60, prompts, {}, labels, [3, 5], rows[:20], rows[20:])
    start = random_subspaces(Site("token", 0, 8), {VARIABLE: 3}, rng, torch.float64)
    generator, positions = spawn(rng), torch.full((60,), 7)

    def probe(student):
        view = student.TokenView(lm, prompts, examples.answers, cache, 0, positions)
        recipe = PlainSteps(6, 8, 0.5)
        return student.das_with_controls(view, examples, start, recipe, deepcopy(generator))

    expect_close(run(probe), probe(das_lm), "The four scores are not all right in another model.")


test_concept_1 = question(
    1,
    "B",
    {
        "A": "A swap with no effect says nothing about what the vector holds.",
        "C": "The full swap takes every direction, and it fails too.",
        "D": "The full swap is not trained at all, and it fails too.",
    },
)
test_concept_2 = question(
    2,
    "D",
    {
        "A": "A swap along one direction can leave the vector where no real prompt puts it.",
        "B": "Then swapping the whole vector would flip the answer as well.",
        "C": "The score is on held-out words.",
    },
)
test_concept_3 = question(
    3,
    "A",
    {
        "B": "train_das rolls its batch, so about half of its pairs do not flip.",
        "C": "A random direction changes almost nothing, so on flips it scores about 0.",
        "D": "Two prompts of one class still have different vectors.",
    },
)
