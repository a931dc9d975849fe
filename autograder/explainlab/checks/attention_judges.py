"""The checks of `attention` that measure with earlier exercises.

Each takes an `oracle`, which calls a function with a module. A public check passes `run`, and so
measures with the student's own checked functions. A hidden check measures with the reference.
"""

import copy
import itertools
from functools import partial

import torch

from explainlab.checks import attention_cases as cases
from explainlab.checks.attention_cases import condition_of, using
from explainlab.checks.probing import gradients, spawn, weights_of
from explainlab.judging import (
    expect,
    expect_close,
    expect_items,
    expect_keys,
    expect_number,
    expect_tensor,
)
from explainlab_kit import attention_training as training
from explainlab_kit.attention_models import Prediction, TokenMLP, predict
from explainlab_kit.data.corpus import word_mask
from explainlab_kit.data.generated import generated_corpus

LEARNS = "The values may be right while the gradients are not. Look for detach() or no_grad()."


def expect_untouched(before, after, whose):
    after = expect_keys(after, before)
    for aspect in before:
        expect_close(
            after[aspect],
            before[aspect],
            f"You changed the {whose}'s {aspect}.",
            "It is the thing under study, and must stay exactly as it came.",
            rtol=0,
            atol=0,
        )


def expect_distributions(weights, mask):
    weights = expect_tensor(weights, mask.shape, "The attention")
    expect(weights.isfinite().all(), "The attention holds NaN or infinity.")
    expect(
        (weights[~mask] == 0).all(),
        "Masked positions get attention.",
        "Padding and the start and end tokens must get exactly 0, as a score of -inf does.",
    )
    expect(weights.any(-1).all(), "A row is all zeros, and must sum to 1.", "Was it ever set?")
    expect_close(weights.sum(-1), torch.ones(len(mask)), "The rows do not sum to 1.")
    expect((weights >= 0).all(), "Some weights are negative.")
    return weights.float()


def as_prediction(value, tokens):
    value = expect_keys(value, ["probabilities", "attention"], "The prediction")
    return Prediction(
        expect_tensor(value["probabilities"], (len(tokens), 2), "The probabilities")
        .detach()
        .float(),
        expect_tensor(value["attention"], tokens.shape, "The attention").detach().float(),
    )


def answers_of(oracle, model, tokens):
    return as_prediction(oracle(lambda module: using(module, copy.deepcopy(model))(tokens)), tokens)


def mean_jsd(oracle, p, q):
    return expect_number(oracle(lambda module: module.Distance.jsd(p, q).mean()))


def shift(model, tokens, weights, original):
    """How far other weights move the probability of class 1. For two classes, that is the TVD."""
    with torch.no_grad():
        moved = model.decode(model.encode(tokens), weights)
    return (moved[..., 1] - original.probabilities[:, 1]).abs()


def judge_learning(run, rng, oracle, attend, task):
    seed, corpus, held_out = _task(task, rng)
    recipe = training.recipe_for(corpus)
    model = training.new_classifier(corpus, None, recipe)
    weights = run(
        lambda student: weights_of(
            training.train_classifier(corpus, getattr(student, attend), recipe, seed)
        )
    )

    def measure(module):
        model.attend = getattr(module, attend)
        return predict(model, held_out)

    _load(model, weights)
    _expect_f1(oracle(measure), held_out)


def judge_permutations(run, rng, oracle):
    """A text of three words has six orders, so every possible result can be listed."""
    model, tokens = cases.opinionated_classifier(), cases.draw_tokens([3, 3, 1, 7], rng)
    tokens[1] = tokens[0]
    generator, rounds = spawn(rng), 200
    got = run(
        lambda student: student.permutation_test(using(student, model), tokens, 200, generator)
    )
    got = expect_tensor(got, (rounds, len(tokens))).float()
    original = answers_of(oracle, model, tokens)
    orders = original.attention.repeat(6, 1, 1)
    for weights, order in zip(orders, itertools.permutations([1, 2, 3]), strict=True):
        weights[0, 1:4] = original.attention[0, list(order)]
    possible = shift(model, tokens, orders, original)[:, 0]

    def matches(values):
        return (values.flatten().unsqueeze(1) - possible).abs() < 2e-5

    expect(
        got[:, 2].abs().max() < 2e-5,
        "Weight moves off the words: a text of one word has only one order.",
        "Shuffle among the positions of word_mask(tokens), which leaves out the start and end too.",
    )
    expect(got[:, 3].max() > 1e-6, "Nothing is shuffled: the prediction never moves.")
    expect(
        matches(got[:, :2]).any(1).all(),
        "A result is not the TVD under any order of the text's own weights.",
        "Use each weight once, keep the hidden states in place, and compare probabilities.",
        expected=possible,
        got=got[:6, 0],
    )
    expect(got[:, 3].max() - got[:, 3].min() > 1e-6, "Every round uses the same order.")
    chance = matches(possible).float().mean(0)
    together = ((got[:, 0] - got[:, 1]).abs() < 2e-5).float().mean()
    expect(together <= (2 + chance.mean()) / 3, "All texts of a round share one order.")
    expect_close(
        matches(got[:, :2]).float().mean(0),
        chance,
        "The orders are not equally likely.",
        "Each of the six orders of three words, the original too, has a sixth of the draws.",
        atol=0.13,
    )


def judge_instance_adversary(run, rng, oracle, epsilon, lengths, least_jsd=0.0):
    model, tokens = cases.opinionated_classifier(), cases.draw_tokens(lengths, rng)
    generator = spawn(rng)
    got = run(
        lambda student: student.instance_adversary(
            using(student, model), tokens, epsilon, generator
        )
    )
    weights = expect_distributions(got, word_mask(tokens))
    original = answers_of(oracle, model, tokens)
    largest = shift(model, tokens, weights, original).max()
    expect(
        largest <= epsilon + 1e-5,
        "For some text, the prediction moves by more than epsilon.",
        "The last step of a search may break the limit. Keep each row's best candidate within it.",
        expected=f"at most {epsilon}",
        got=largest,
    )
    jsd = mean_jsd(oracle, weights, original.attention)
    expect(
        jsd > 1e-4 and jsd >= least_jsd,
        "The attention stays too close to the model's own.",
        "JSD is to be maximised, so it enters the loss with a minus. Is the best candidate kept?",
        expected=f"a mean JSD of at least {least_jsd}" if least_jsd else "a JSD above 0",
        got=jsd,
    )


def observe_sweep(student, base, fresh, corpus, lambdas):
    """A probe: runs the sweep with a `train` that takes notes, and then scales the weights."""
    made, calls = [], []

    def new_model():
        made.append(using(student, copy.deepcopy(fresh[len(made) % len(fresh)])))
        return made[-1]

    def train(model, loss):
        modes = []
        hook = model.dropout.register_forward_hook(lambda layer, *_: modes.append(layer.training))
        model.train()
        loss(corpus.train)
        hook.remove()
        model.eval()
        values = [loss(batch) for batch in (corpus.train[torch.tensor([4, 0, 2])], corpus.dev)]
        reach = gradients(values[0], [model.output.weight, model.scorer.query])
        if any(each.any() for each in reach):
            values[0].backward()
        calls.append({"model": model, "modes": modes, "losses": values, "gradients": reach})
        calls[-1]["origin"] = next((i for i, each in enumerate(made) if each is model), None)
        model.output.weight.data.mul_(-2)
        model.scorer.query.data.mul_(-2)
        model.train()

    result = student.adversary_sweep(using(student, base), corpus, lambdas, new_model, train)
    models = [getattr(each, "model", None) for each in result] if isinstance(result, list) else []
    kept = [call["model"] is model for call, model in zip(calls, models, strict=False)]
    return result, calls, kept, condition_of(base)


def sweep_case(run, rng, base_trains=False):
    corpus, lambdas = cases.tiny_corpus(rng), [0.5, 0.0, 0.1 + torch.rand((), generator=rng).item()]
    base, *fresh = (cases.opinionated_classifier(dropout=0.5) for _ in range(4))
    base.train(base_trains)
    result, calls, kept, after = run(
        lambda student: observe_sweep(student, cases.used(base), fresh, corpus, lambdas)
    )
    result = [
        expect_keys(each, ["lam", "model", "tvd", "jsd"], "Each adversary")
        for each in expect_items(result, len(lambdas))
    ]
    expect(len(calls) == len(lambdas), "train() is not called exactly once for each λ.")
    origins = [call["origin"] for call in calls]
    expect(
        None not in origins and len(set(origins)) == len(lambdas),
        "Each λ needs a model of its own from new_model().",
        "An adversary starts neither from the base model nor from the adversary before it.",
    )
    expect_close([each["lam"] for each in result], lambdas, "The λ are not in the given order.")
    expect(all(kept), "An Adversary does not hold the model that was trained for it.")
    conditions = condition_of(cases.used(base)), after
    return corpus, base.eval(), [fresh[i % len(fresh)] for i in origins], result, calls, conditions


def judge_sweep_loss(run, rng, oracle, base_trains=False):
    corpus, base, models, result, calls, conditions = sweep_case(run, rng, base_trains)
    expect_untouched(*conditions, "base model")
    batches = (corpus.train[torch.tensor([4, 0, 2])], corpus.dev)
    for model, adversary, call in zip(models, result, calls, strict=True):
        expect(
            all(call["modes"]) and call["gradients"][0].any(),
            "The loss cannot train the adversary.",
            "Call model(batch.tokens): predict() turns off gradients and the training mode.",
        )
        for batch, got in zip(batches, call["losses"], strict=True):
            own, theirs = (answers_of(oracle, each, batch.tokens) for each in (model, base))
            right, swapped = oracle(partial(_losses, own=own, base=theirs, lam=adversary["lam"]))
            expect_close(
                got,
                expect_number(right),
                "The base model's answers are not those of eval mode."
                if base_trains
                else "The loss is not adversary_loss for this batch and this λ.",
                "Compare model(batch.tokens) with what predict() gives for the base model.",
                instead={"The adversary and the base model are swapped.": expect_number(swapped)},
                what="The loss",
            )


def judge_sweep_distances(run, rng, oracle):
    corpus, base, models, result, *_ = sweep_case(run, rng)
    tokens = corpus.test.tokens
    theirs = answers_of(oracle, base, tokens)
    for model, adversary in zip(models, result, strict=True):
        model.output.weight.data.mul_(-2)
        model.scorer.query.data.mul_(-2)
        own = answers_of(oracle, model, tokens)
        tvd = (own.probabilities - theirs.probabilities)[:, 1].abs().mean().item()
        jsd = mean_jsd(oracle, own.attention, theirs.attention)
        expect_close(
            [expect_number(adversary[key], f"The adversary's {key}") for key in ("tvd", "jsd")],
            [tvd, jsd],
            "The recorded distances are not the trained model's means on the test set.",
            "Measure after training, on corpus.test, with predict(), which turns dropout off.",
            instead={"TVD and JSD have changed places.": [jsd, tvd]},
        )


def judge_trained_adversary(run, rng, oracle):
    seed, corpus, held_out = _task("chorus", rng, train=320)
    recipe = training.recipe_for(corpus)

    def probe(student):
        base = training.train_classifier(corpus, student.additive_attention, recipe, seed)
        new_model = partial(training.new_classifier, corpus, student.additive_attention, recipe)
        train = partial(training.fit, corpus=corpus, recipe=recipe.for_adversary())
        adversary = student.adversary_sweep(base, corpus, [0.02], new_model, train)[0]
        return weights_of(base), weights_of(adversary.model)

    model = training.new_classifier(corpus, None, recipe)
    base, adversary = (
        answers_of(oracle, _load(model, weights), held_out.tokens) for weights in run(probe)
    )
    _expect_f1(vars(base), held_out)
    tvd = (base.probabilities - adversary.probabilities)[:, 1].abs().mean().item()
    jsd = mean_jsd(oracle, adversary.attention, base.attention)
    expect(tvd <= 0.1, "The adversary does not predict like the base model.", LEARNS, "≤ 0.1", tvd)
    expect(jsd >= 0.4, "The adversary attends much like the base model.", LEARNS, "≥ 0.4", jsd)


def judge_guides(run, rng, oracle):
    states = 1.8 * torch.rand(cases.WORDS, 3, generator=rng) - 0.9
    mlp, tokens = cases.mlp_with_states(states), cases.draw_tokens([4, 2, 5, 1], rng)
    mask, hidden, scorer = word_mask(tokens), states[tokens], mlp.scorer
    given = cases.draw_distributions(mask, rng)
    uniform = mask * torch.tensor([[0.25], [0.5], [0.2], [1.0]])
    own = oracle(lambda module: module.additive_attention(hidden, mask, scorer))
    own = expect_tensor(own, mask.shape, "The result of additive_attention")
    advice = "Only word_mask(tokens) may get weight. The states are those after the tanh."
    for guide, weights, problem in (
        (given, given, "The given weights are not used as they are."),
        ("uniform", uniform, 'The "uniform" weights are not equal shares of the words.'),
        ("own", own, 'The "own" weights are not additive attention over the words\' states.'),
    ):
        got = run(lambda student, guide=guide: student.guided_mlp(mlp, tokens, guide))
        got = as_prediction(got, tokens)
        expect_close(got.attention, weights, problem, advice)
        first = hidden[..., 0]
        pooled, linear = (weights * first).sum(1), (weights * first.atanh()).sum(1)
        expect_close(
            got.probabilities,
            _two_classes(pooled),
            "The probabilities are wrong.",
            "Apply tanh to each token, take the weighted sum, and end with a softmax.",
            instead={
                "The tanh is missing.": _two_classes(linear),
                "The tanh comes after the pooling.": _two_classes(linear.tanh()),
                "The weighted sum is divided by the length.": _two_classes(pooled / mask.shape[1]),
            },
        )


def judge_guided_learning(run, rng, oracle):
    seed, corpus, held_out = _task("needle", rng)
    recipe = training.recipe_for(corpus)
    truth = Prediction(torch.zeros(len(corpus.all), 2), corpus.decisive[corpus.all.tokens].float())
    weights = run(
        lambda student: weights_of(
            training.train_guided(corpus, student.guided_mlp, truth, recipe, seed)[0]
        )
    )
    mlp = _load(TokenMLP(len(corpus.vocabulary), recipe.width), weights)
    tokens, guide = held_out.tokens, corpus.decisive[held_out.tokens].float()
    _expect_f1(oracle(lambda module: module.guided_mlp(mlp, tokens, guide)), held_out)


def _two_classes(state):
    """The probabilities that `cases.mlp_with_states` gives to a pooled state."""
    positive = (3 * state - 1).sigmoid()
    return torch.stack([1 - positive, positive], 1)


def _losses(module, own, base, lam):
    return module.adversary_loss(own, base, lam), module.adversary_loss(base, own, lam)


def _task(name, rng, train=600):
    """A training seed, a corpus for the worker, and test texts that this corpus lacks."""
    seed = cases.draw_seed(rng)
    corpus, whole = (generated_corpus(name, seed, (train, 100, test)) for test in (2, 202))
    return cases.draw_seed(rng), corpus, whole.test[2:]


def _load(model, weights):
    wanted = model.state_dict()
    weights = expect_keys(weights, wanted, "The trained model")
    model.load_state_dict(
        {name: expect_tensor(weights[name], wanted[name].shape, "A weight") for name in wanted}
    )
    return model.eval()


def _expect_f1(answers, texts):
    score = training.f1(as_prediction(answers, texts.tokens), texts)
    expect(score >= 0.9, "The model does not learn the task.", LEARNS, "F1 ≥ 0.9", score)
