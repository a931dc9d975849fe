"""Public checks of `das_lm`. They use the kit's tiny transformer, and download nothing."""

import torch

from explainlab.checks.das_judges import KEEP_GRADIENTS
from explainlab.checks.das_lm_cases import (
    ANSWERS,
    alone,
    logits_above,
    random_texts,
    traces,
    watch_work,
    wired_task,
    with_offsets,
)
from explainlab.checks.interventions_cases import normal
from explainlab.checks.probing import gradients, spawn
from explainlab.judging import check, expect, expect_close, expect_keys, expect_tensor
from explainlab.questions import answers_have_a_form
from explainlab_kit.recipes import Recipe
from explainlab_kit.tiny_lm import tiny_language_model, tiny_prompts
from explainlab_kit.word_tasks import VARIABLE

# "So Aoife left" as "So", " A", "o", "ife", " left", and "Al ran" as "Al", " ran".
AOIFE, AL = [(0, 2), (2, 4), (4, 5), (5, 8), (8, 13)], [(0, 2), (2, 6)]
PADDING = [(0, 0)] * 3
FORMS = {True: "tuples", False: "plain tensors"}


@check("token_positions", weight=2)
def test_finds_the_last_token(run):
    prompts = with_offsets(AOIFE, AOIFE, AOIFE, AL + PADDING, PADDING + AL)
    spans = torch.tensor([[3, 8], [9, 13], [3, 6], [0, 2], [0, 2]])
    got = run(
        lambda student: student.token_positions(prompts, spans),
        on_error="Your code raised an error, though each span shares characters with a token. "
        "That token need not lie inside the span: it may begin with the space before it.",
    )
    expect_close(
        got,
        torch.tensor([3, 4, 3, 0, 3]),
        "The positions are wrong.",
        "Two ranges share a character if the later start is below the earlier end.",
        instead={
            "You give the phrase's first token, not its last.": torch.tensor([1, 4, 1, 0, 3]),
            "The padding before a text is not counted.": torch.tensor([3, 4, 3, 0, 0]),
            "A token that only touches the span is counted.": torch.tensor([4, 4, 3, 4, 4]),
            "Padding is taken for a part of the phrase.": torch.tensor([3, 4, 3, 4, 3]),
        },
    )
    expect(got.dtype == torch.long, "The positions should be torch.long.", got=str(got.dtype))


@check("token_positions")
def test_refuses_a_span_without_a_token(run):
    prompts = with_offsets(AOIFE, AL + PADDING)

    def probe(student, start=6):
        try:
            student.token_positions(prompts, torch.tensor([[0, 2], [start, 9]]))
        except ValueError:
            return True
        return False

    expect(
        run(probe, on_error="A span with no token in it should raise a ValueError, and no other."),
        "A span with no token in it raises no ValueError.",
        "One such prompt in the batch is enough. argmax would quietly give position 0.",
    )


def expect_answer_logits(run, rng, side, advice):
    lm, texts = tiny_language_model(rng), random_texts(rng)
    prompts = tiny_prompts(texts, side)

    def read(columns, **inputs):
        hidden = lm.body(prompts.input_ids, **inputs).last_hidden_state
        return lm.head(hidden[range(len(texts)), columns])[:, ANSWERS]

    wanted, inputs = torch.stack([alone(lm, text)[1] for text in texts]), prompts.inputs()
    del inputs["input_ids"]
    lengths = [len(text) - 1 for text in texts]
    expect_close(
        run(lambda student: student.answer_logits(lm, prompts, ANSWERS)),
        wanted,
        f"With padding on the {side}, the logits are not those of each prompt on its own.",
        advice,
        instead={
            "You read the last column, which may be padding.": read([-1] * 4, **inputs),
            "Length minus 1 is not the last token when padding comes first.": read(
                lengths, **inputs
            ),
            "The body gets no position_ids.": read([-1] * 4, attention_mask=prompts.attention_mask),
            "The body gets no attention mask.": read([-1] * 4),
            "The answers are not in the given order.": wanted[:, [1, 0, 2]],
        },
        atol=1e-4,
    )


@check("answer_logits")
def test_padding_after(run, rng):
    expect_answer_logits(run, rng, "right", "Find the last 1 in each row of the attention mask.")


@check("answer_logits")
def test_padding_before(run, rng):
    expect_answer_logits(run, rng, "left", "Pass all of prompts.inputs(), and find the last 1.")


@check("answer_logits")
def test_logits_keep_gradients(run, rng):
    lm, texts = tiny_language_model(rng), random_texts(rng, [4])
    prompts, weights = tiny_prompts(texts), [lm.body.positions.weight]
    expect_close(
        run(lambda student: gradients(student.answer_logits(lm, prompts, ANSWERS), weights)),
        gradients(alone(lm, texts[0])[1], weights),
        "The gradient does not flow from the logits back through the body.",
        KEEP_GRADIENTS,
        atol=1e-4,
    )


def expect_cache(run, rng, tuples, side):
    lm, texts = tiny_language_model(rng, returns_tuples=tuples), random_texts(rng)
    prompts = tiny_prompts(texts, side)
    got = run(
        lambda student: student.cache_blocks(lm, prompts),
        on_error=f"Your code raised an error when blocks return {FORMS[tuples]}.",
    )
    got = expect_tensor(got, (3, 4, 6, 8), f"When blocks return {FORMS[tuples]}, the result")
    wanted = torch.cat([torch.stack(alone(lm, text)[0]) for text in texts], dim=1)
    real = got[:, prompts.attention_mask.bool()]
    expect(
        not torch.allclose(real[1:].float(), wanted[:-1], atol=1e-4),
        "You cached each block's input, not its output.",
    )
    problem = f"With padding on the {side}, the vectors are not those of each prompt on its own."
    expect_close(real, wanted, problem, "Run lm.body(**prompts.inputs()).", atol=1e-4)


@check("cache_blocks")
def test_caches_tuples(run, rng):
    expect_cache(run, rng, tuples=True, side="right")


@check("cache_blocks")
def test_caches_tensors(run, rng):
    expect_cache(run, rng, tuples=False, side="left")


def expect_no_trace(observed, shape):
    result, hooks, raised, hooks_after_error = observed
    expect_tensor(result, shape)
    expect(hooks > 0, "You removed a hook that was not yours.", "Use your hook's own handle.")
    expect(hooks == 1, "A hook stays on the model.", "Call remove() on each hook's handle.")
    expect(raised, "An error in the run was swallowed.", "Use `finally`, not `except`.")
    advice = "Remove it in a `finally` block, or use the handle in a `with`."
    expect(hooks_after_error == 1, "After an error, a hook is left on the model.", advice)


@check("cache_blocks")
def test_the_cache_is_a_constant_from_one_run(run, rng):
    lm, prompts = tiny_language_model(rng), tiny_prompts(random_texts(rng))

    def probe(student):
        worked = watch_work(lm)
        return getattr(student.cache_blocks(lm, prompts), "requires_grad", False), worked

    attached, worked = run(probe)
    expect(worked == [0, 1, 2], "Each block should run exactly once.", got=worked)
    expect(not attached, "The cache still requires gradients.", "Run under torch.no_grad().")


@check("cache_blocks")
def test_caching_removes_its_hooks(run, rng):
    lm, prompts = tiny_language_model(rng), tiny_prompts(random_texts(rng))
    expect_no_trace(run(lambda s: traces(lm, lambda: s.cache_blocks(lm, prompts))), (3, 4, 6, 8))


def expect_resumed(run, rng, tuples, side, block):
    lm, texts = tiny_language_model(rng, returns_tuples=tuples), random_texts(rng)
    prompts, hidden = tiny_prompts(texts, side), normal(rng, 4, 6, 8)

    def probe(student):
        worked = watch_work(lm)
        return student.resume_from(lm, prompts, block, hidden, ANSWERS), worked

    got, worked = run(probe, f"Your code raised an error when blocks return {FORMS[tuples]}.")
    expect_close(
        got,
        logits_above(lm, prompts, block, hidden),
        f"The logits are wrong for a model whose blocks return {FORMS[tuples]}.",
        "A hook on lm.block(block) should return with_activation(output, hidden).",
        instead={
            "`hidden` goes into the block, and should stand for its output.": (
                logits_above(lm, prompts, block - 1, hidden)
            ),
            "The block above is skipped too.": logits_above(lm, prompts, block + 1, hidden),
        },
        atol=1e-4,
    )
    expect(
        worked == list(range(block + 1, 3)),
        "Blocks that could be skipped still do their work.",
        "Skip `block` itself, and all below it. Its hooks are called all the same.",
        expected=f"only the blocks above {block}",
        got=worked,
    )


@check("resume_from")
def test_resumes_with_tuples(run, rng):
    expect_resumed(run, rng, tuples=True, side="right", block=1)


@check("resume_from")
def test_resumes_with_tensors(run, rng):
    expect_resumed(run, rng, tuples=False, side="left", block=0)


@check("resume_from")
def test_resuming_keeps_gradients_and_removes_its_hook(run, rng):
    lm, prompts = tiny_language_model(rng), tiny_prompts(random_texts(rng))
    hidden = normal(rng, 4, 6, 8).requires_grad_()
    arguments = lm, prompts, 1, hidden, ANSWERS
    expect_close(
        run(lambda student: gradients(student.resume_from(*arguments), [hidden])),
        gradients(logits_above(*arguments[:4]), [hidden]),
        "The gradient does not reach `hidden`.",
        KEEP_GRADIENTS,
        atol=1e-4,
    )
    expect_no_trace(run(lambda s: traces(lm, lambda: s.resume_from(*arguments))), (4, 3))


def view_arguments(rng, side="right", block=1):
    """For a view of made-up vectors: each prompt's position is the one before its last."""
    lm, prompts = tiny_language_model(rng), tiny_prompts(random_texts(rng), side)
    positions = torch.tensor([1, 4, 0, 3] if side == "right" else [4, 4, 4, 4])
    return lm, prompts, ANSWERS, normal(rng, 3, 4, 6, 8), block, positions


@check("TokenView")
def test_a_plain_view(run, rng):
    arguments, rows = view_arguments(rng), torch.tensor([3, 0, 3, 2, 1])
    lm, prompts, _, cache, block, positions = arguments

    def probe(student):
        view, seen = student.TokenView(*arguments), []
        view.token.register_forward_hook(lambda *call: seen.append(call[-1].clone()))
        worked = watch_work(lm)
        return view(rows), seen, worked

    got, seen, worked = run(probe)
    expect(len(seen) == 1, "self.token should be called exactly once.", got=len(seen))
    expect_close(
        seen[0],
        torch.stack([cache[block, row, positions[row]] for row in rows]),
        "self.token does not get each row's vector at that row's own position.",
        "Index with two tensors: one for the rows, and self.positions[rows] for the tokens.",
        what="What self.token gets",
    )
    expect(not worked, "With nothing patched, blocks still run.", "See step 3.", got=worked)
    expect_close(
        got,
        logits_above(lm, prompts, 2, cache[2])[rows],
        "With nothing patched, the result should be these rows of self.plain_logits.",
        atol=1e-4,
    )


def expect_patched_view(run, rng, side, block):
    arguments, rows = view_arguments(rng, side, block), torch.tensor([2, 0, 2, 3, 1])
    lm, prompts, _, cache, _, positions = arguments
    patch = normal(rng, 5, 8).requires_grad_()

    def probe(student):
        view = student.TokenView(*arguments)
        view.token.register_forward_hook(lambda *_: patch)
        got = view(rows)
        return got, gradients(got, [patch]), view.hidden

    got, gradient, after = run(probe)
    at_position = (torch.arange(6) == positions[rows].unsqueeze(1)).unsqueeze(2)
    hidden = torch.where(at_position, patch.unsqueeze(1), cache[block, rows])
    wanted = logits_above(lm, prompts[rows], block, hidden)
    expect_close(after, cache[block], "The patch was written into self.hidden.", "Patch a copy.")
    expect_close(
        got,
        wanted,
        "With the vectors patched, the logits are wrong.",
        "Write each row's vector at its own position, and resume with those rows' prompts.",
        instead={
            "What self.token returns is not used.": (
                logits_above(lm, prompts, block, cache[block])[rows]
            )
        },
        atol=1e-4,
    )
    problem = "The gradient does not reach what self.token returned."
    expect_close(gradient, gradients(wanted, [patch]), problem, KEEP_GRADIENTS, atol=1e-4)


@check("TokenView", weight=2)
def test_a_patched_view(run, rng):
    expect_patched_view(run, rng, "right", block=1)


@check("TokenView")
def test_a_patch_of_equal_values_is_a_patch(run, rng):
    arguments, rows = view_arguments(rng), torch.arange(4)
    *_, cache, block, positions = arguments
    patch = cache[block, rows, positions].requires_grad_()

    def probe(student):
        view = student.TokenView(*arguments)
        view.token.register_forward_hook(lambda *_: patch)
        return gradients(view(rows), [patch])[0]

    expect(
        run(probe).any(),
        "A patch with the same values as before gets no gradient.",
        "Test with `is`, and not by comparing values.",
    )


def wired_controls(run, rng, true_start, rate):
    """The scores, and the rows of each batch of the recipe's size."""
    lm, examples, cache, direction = wired_task(rng)
    # The other start is all but orthogonal to the true direction.
    other = torch.nn.functional.normalize(0.1 * direction + torch.eye(8)[:, 5:6], dim=0)
    start, generator = {VARIABLE: direction if true_start else other}, spawn(rng)

    def probe(student):
        positions, batches = torch.zeros(16, dtype=torch.long), []
        view = student.TokenView(lm, examples.prompts, examples.answers, cache, 0, positions)
        view.register_forward_pre_hook(lambda _, args: batches.append(args[0].tolist()))
        got = student.das_with_controls(view, examples, start, Recipe(25, 7, rate), generator)
        return got, [rows for rows in batches if len(rows) == 7]

    got, batches = run(probe)
    return expect_keys(got, ["das", "random", "full_swap", "no_swap"]), batches


@check("das_with_controls", weight=2, tries=3)
def test_das_beats_its_controls(run, rng):
    got, batches = wired_controls(run, rng, true_start=False, rate=0.1)
    expect(batches, "DAS is not trained with the given recipe.")
    expect(
        max(map(max, batches)) < 8,
        "Held-out rows are used in training.",
        "Sample from examples.train.",
    )
    on_flips = "Score on examples.flipping_pairs(), and return each result's `iia`."
    for key, wanted, wrong in [
        ("full_swap", 7 / 8, {"Base and source are the same rows in the full swap.": 1 / 8}),
        ("no_swap", 1 / 8, {'"no_swap" is the task accuracy, not an IIA.': 7 / 8}),
        ("das", 7 / 8, {'"das" is scored in the untrained subspace.': 1 / 8}),
        ("random", 1 / 8, {'"random" is scored in the trained subspace.': 7 / 8}),
    ]:
        expect_close(got[key], wanted, f'"{key}" is wrong.', on_flips, wrong, f'"{key}"')


@check("das_with_controls")
def test_the_start_is_the_random_control(run, rng):
    got, _ = wired_controls(run, rng, true_start=True, rate=1e-6)
    expect_close(got["random"], 7 / 8, '"random" is not the IIA in the given `start`.')
    expect_close(got["no_swap"], 1 / 8, '"no_swap" should not depend on `start`.')
    got, _ = wired_controls(run, rng, true_start=False, rate=1e-6)
    expect_close(got["das"], 1 / 8, '"das" is not the IIA where the recipe takes `start`.')
    expect_close(got["full_swap"], 7 / 8, '"full_swap" should not depend on any subspace.')


test_concepts = answers_have_a_form(count=3)
