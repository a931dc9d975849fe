"""Public checks of `iit`."""

from dataclasses import replace

import torch

from explainlab.checks.iia_cases import (
    CHAIN,
    CHAIN_SITES,
    DROPOUT,
    capped_network,
    capped_total,
    chain_network,
    digits,
    expect_agreement,
    expect_scores,
    in_both_modes,
    logits_of,
    share,
    total,
    watch_training,
)
from explainlab.checks.iit_cases import (
    Tripwire,
    TupleNetwork,
    chain_batch,
    chain_losses,
    expect_iit_steps,
    expect_labels,
    expect_paths,
    expect_rolled,
    expect_split,
    masks_of,
    misreadings,
    mixed_total,
    near_identity,
    with_gradients,
)
from explainlab.checks.probing import gradients, hook_count, spawn
from explainlab.judging import (
    check,
    expect,
    expect_close,
    expect_items,
    expect_number,
)
from explainlab.questions import answers_have_a_form
from explainlab_kit.causal import CausalModel
from explainlab_kit.counterfactuals import CounterfactualBatch
from explainlab_kit.equality import ALIGNMENT, EQUALITY, RECIPE, equality_inputs, equality_network
from explainlab_kit.recipes import Recipe
from explainlab_kit.sites import Site

DETACHED = (
    "IIT updates the early layers through both inputs. Look for .detach() or torch.no_grad() "
    "around a forward pass."
)


@check("counterfactual_labels")
def test_labels_of_independent_variables(run, rng):
    expect_labels(run, chain_batch("CA", rng))


@check("counterfactual_labels", weight=2)
def test_labels_when_one_variable_causes_another(run, rng):
    expect_labels(run, chain_batch("BCA", rng))


@check("counterfactual_labels")
def test_labels_with_a_variable_that_is_a_matrix(run, rng):
    model = CausalModel(
        {"M": lambda v: 2 * v["input"], "output": lambda v: v["M"].sum(dim=(1, 2))},
    )
    base, source = torch.randint(50, (2, 3, 3, 3), generator=rng)
    mask = torch.tensor([True, False, True])
    problem = "A mask should choose whole rows, also of a variable with more dimensions."
    got = run(
        lambda student: student.counterfactual_labels(model, base, {"M": source}, {"M": mask}),
        on_error=problem,
    )
    expected = 2 * torch.stack([source[0].sum(), base[1].sum(), source[2].sum()])
    expect_close(got, expected, problem, "`where_rows` does that.")


@check("counterfactual_batch", weight=2)
def test_batch_has_rolled_sources_and_their_labels(run, rng):
    inputs, names, generator = digits(60, rng), ["C", "A", "B"], spawn(rng)
    got, after = run(
        lambda student: (student.counterfactual_batch(CHAIN, names, inputs, generator), inputs)
    )
    masks_of(got, names, len(inputs))
    expect_close([got["base"], after], [inputs, inputs], "The base should be `inputs`, unchanged.")
    sources = expect_rolled(got["sources"], inputs)
    batch = CounterfactualBatch(inputs, sources, got["masks"], got["labels"])
    expect_close(
        got["labels"],
        mixed_total(inputs, sources, got["masks"]),
        "The labels do not belong to the batch's own sources and masks.",
        instead={f"The labels are wrong. {k}": v for k, v in misreadings(batch).items()},
    )
    expect(got["labels"].dtype == torch.long, 'The labels should keep the dtype of the "output".')


@check("counterfactual_batch", weight=2)
def test_every_non_empty_choice_is_equally_likely(run, rng):
    inputs, generator, choices = digits(4000, rng), spawn(rng), [["B"], ["A", "C"], ["A", "B", "C"]]
    got = run(
        lambda student: [student.counterfactual_batch(CHAIN, n, inputs, generator) for n in choices]
    )
    for batch, names in reversed(list(zip(got, choices, strict=True))):
        _, shares = (masks := masks_of(batch, names, len(inputs))).unique(dim=1, return_counts=True)
        shares, sets = shares / len(inputs), 2 ** len(names) - 1
        expect(
            masks.any(dim=0).all(), "Some rows intervene on nothing.", "Leave out the empty set."
        )
        expect(len(shares) > 1 or sets == 1, "All rows make the same choice.", "Draw one for each.")
        expect(len(shares) == sets, "Some sets of variables never occur.", "", sets, len(shares))
        # That is over 6 standard deviations.
        expect_close(
            shares, torch.full((sets,), 1 / sets), "The sets are not equally likely.", atol=0.05
        )


@check("counterfactual_batch")
def test_masks_come_from_the_generator(run, rng):
    inputs, seed = digits(60, rng), spawn(rng).initial_seed()

    def probe(student):
        generators = [torch.Generator().manual_seed(seed + k) for k in (0, 0, 1)]
        return [student.counterfactual_batch(CHAIN, ["A", "B"], inputs, g) for g in generators]

    first, again, other = (masks_of(batch, "AB", len(inputs)) for batch in run(probe))
    expect(
        first.equal(again) and not first.equal(other),
        "The masks should be random, and depend on `generator` alone.",
        "Pass `generator=generator` to each random draw.",
    )


@check("mixed_interchange", weight=3)
def test_each_row_is_patched_at_its_own_sites(run, rng):
    network, batches = chain_network(), [chain_batch(names, rng) for names in ("CA", "BCA")]
    for batch in batches:
        expect_close(
            run(
                lambda student, batch=batch: student.mixed_interchange(network, CHAIN_SITES, batch)
            ),
            logits_of(batch.labels.double()),
            "The logits are wrong.",
            "Read each site in a plain run on its own source. Then, in the run on the base, keep "
            "what the layer has just computed wherever the mask is False.",
            instead={diagnosis: logits_of(x) for diagnosis, x in misreadings(batch).items()},
        )


@check("mixed_interchange", weight=2)
def test_gradients_reach_the_base_and_the_sources(run, rng):
    network, (batch, inputs) = chain_network(), with_gradients(chain_batch("BA", rng))
    got = run(
        lambda student: gradients(student.mixed_interchange(network, CHAIN_SITES, batch), inputs)
    )
    expected = gradients(logits_of(mixed_total(batch.base, batch.sources, batch.masks)), inputs)
    for k, name in [(1, "a source"), (2, "a source"), (0, "the base")]:
        none = {f"No gradient reaches {name}.": 0 * expected[k]}
        expect_close(got[k], expected[k], f"The gradient at {name} is wrong.", DETACHED, none)


@check("mixed_interchange")
def test_a_layers_output_is_not_written_to(run, rng):
    batch, site = chain_batch("A", rng), Site("before", 0, 1)
    cases = [
        (chain_network(), site, ""),
        (
            TupleNetwork(chain_network()),
            replace(site, layer="paired"),
            "A tuple output is mishandled.",
        ),
    ]
    for network, site, on_error in cases:
        got, base = run(
            lambda student, network=network, site=site: (
                student.mixed_interchange(network, {"A": site}, batch),
                batch.base,
            ),
            on_error,
        )
        expect_close(base, batch.base, "The patch was made in place.", "Write to a clone.")
        expect_close(got, logits_of(batch.labels.double()), on_error or "The logits are wrong.")


@check("mixed_interchange")
def test_no_hook_stays_behind(run, rng):
    network, batch = chain_network(before=Tripwire()), chain_batch("BA", rng)

    def probe(student):
        network.first.register_forward_hook(lambda *args: None)
        before = hook_count(network)
        logits = student.mixed_interchange(network, CHAIN_SITES, batch)
        counts = [hook_count(network) - before]
        try:
            student.mixed_interchange(network, CHAIN_SITES, replace(batch, base=batch.base - 5))
        except FloatingPointError:
            counts.append(hook_count(network) - before)
        return logits, counts

    logits, counts = run(probe)
    expect_close(logits, logits_of(batch.labels.double()), "The logits are wrong.")
    expect(counts[0] <= 0, "A hook stays on the network.", "Remove each handle.")
    expect(counts[0] == 0, "You removed a hook that was not yours.")
    expect(len(counts) == 2, "An error in the forward pass was swallowed.", "Let it through.")
    expect(counts[1] == 0, "After an error, a hook stays behind.", "Use try/finally or ExitStack.")


@check("iit_loss", weight=2)
def test_loss_adds_the_two_cross_entropies(run, rng):
    first, batch = near_identity(rng), chain_batch("BA", rng)
    arguments = (chain_network(first), CHAIN, CHAIN_SITES, batch)
    got = run(lambda student: [student.iit_loss(*arguments, *w) for w in ([], [0.3], [0.0])])
    task, swapped = chain_losses(batch, first, first)
    _, against_base = chain_losses(replace(batch, labels=total(batch.base)), first, first)
    expect_close(
        got[0],
        task + swapped,
        "The loss is wrong.",
        "Each cross_entropy takes raw logits: the plain run's with the model's plain output, and "
        "the interchanges' with `batch.labels`.",
        instead={
            "The task loss is missing.": swapped,
            "The counterfactual loss is missing.": task,
            "The losses are summed over the batch, not averaged.": (task + swapped)
            * len(batch.base),
            "The interchanges are scored against the base's own labels.": task + against_base,
        },
    )
    expect_close(
        got[1],
        task + 0.3 * swapped,
        "`weight` should multiply the counterfactual loss alone.",
        instead={"`weight` is ignored.": task + swapped},
    )
    problem = "With a `weight` of 0, only the task loss should remain."
    expect_close(got[2], task, problem, "0 is a weight like any other, and not a missing one.")


@check("iit_loss", weight=2)
def test_loss_trains_through_both_inputs(run, rng):
    first, batch = near_identity(rng), chain_batch("BA", rng)
    network = chain_network(first)

    def probe(student):
        loss = student.iit_loss(network, CHAIN, CHAIN_SITES, batch, weight=2.0)
        return gradients(loss, [network.first.weight])[0]

    twin = first.detach().requires_grad_()
    task, swapped = chain_losses(batch, first, twin)
    (plain,), (base, source) = gradients(task, [first]), gradients(2 * swapped, [first, twin])
    expect_close(
        run(probe),
        plain + base + source,
        "The gradient of the loss is wrong.",
        DETACHED,
        instead={
            "The loss has no gradient.": 0 * plain,
            "No gradient flows through the sources.": plain + base,
            "The task loss has no gradient.": base + source,
            "The counterfactual loss has no gradient.": plain,
        },
    )


@check("gradient_paths", weight=3)
def test_paths_split_the_gradient(run, rng):
    first, batch = near_identity(rng), chain_batch("B", rng)
    batch, network = replace(batch, masks={"B": torch.ones(96).bool()}), chain_network(first)
    base, source, labels, site = batch.base, batch.sources["B"], batch.labels, CHAIN_SITES["B"]
    network.unused = torch.nn.Parameter(torch.ones(2).double())

    def probe(student, interventions):
        logits = interventions.interchange(network, base, {site: source})
        whole = gradients(torch.nn.functional.cross_entropy(logits, labels), network.parameters())
        return student.gradient_paths(network, site, base, source, labels), whole

    got, whole = run(probe)
    paths = expect_paths(got, network)
    expect_split(paths, batch, first)
    above = paths[1]["logits.weight"].abs().max()
    expect_close(above, 0, "The source's path should not reach the layers above the site.")
    sums = [paths[0][name] + paths[1][name] for name, _ in network.named_parameters()]
    expect_close(sums, whole, "The two paths do not add up to the whole gradient.")


@check("gradient_paths")
def test_paths_leave_the_stored_gradients_alone(run, rng):
    network, base, source = chain_network(near_identity(rng)), digits(8, rng), digits(8, rng)
    arguments = (network, CHAIN_SITES["B"], base, source, total(base).long())

    def probe(student):
        network.first.weight.grad = torch.ones(3, 3).double()
        paths = student.gradient_paths(*arguments)
        return paths, network.first.weight.grad, network.second.weight.grad

    paths, stored, absent = run(probe)
    expect_paths(paths, network)
    expect(
        absent is None and torch.is_tensor(stored) and (stored == 1).all(),
        "The parameters' own `.grad` has changed.",
        "`torch.autograd.grad` returns gradients without storing them, unlike `.backward()`.",
    )


@check("train_iit", weight=3)
def test_each_step_descends_its_own_iit_loss(run, rng):
    network, alignment = chain_network(near_identity(rng)), {"B": CHAIN_SITES["B"]}
    network.second.requires_grad_(False)
    network.logits.requires_grad_(False)
    for options in ({}, {"weight": 0.5}, {"weight": 0.0}):
        steps = watch_training(
            run,
            rng,
            network,
            lambda student, net, *rest, options=options: student.train_iit(
                net, CHAIN, alignment, *rest, **options
            ),
        )
        expect_iit_steps(steps, options.get("weight", 1))


@check("train_iit")
def test_training_draws_from_the_generator(run, rng):
    seed = spawn(rng).initial_seed()

    def losses(student):
        generator, recipe = torch.Generator().manual_seed(seed), Recipe(steps=3, batch_size=32)
        return student.train_iit(chain_network(), CHAIN, CHAIN_SITES, digits, recipe, generator)

    first, again = run(lambda student: [losses(student), losses(student)])
    first = [expect_number(loss, "Each loss") for loss in expect_items(first, 3, "The losses")]
    advice = "Hand `generator` to `counterfactual_batch` as well as to `sample`."
    expect_close(again, first, "Two runs from the same generator differ.", advice)


@check("train_iit")
def test_training_takes_the_variables_in_their_order(run, rng):
    first, inputs, seed = near_identity(rng), digits(64, rng), spawn(rng).initial_seed()

    def probe(student, names):
        alignment, network = {name: CHAIN_SITES[name] for name in names}, chain_network(first)
        seeded, losses = torch.Generator().manual_seed, []
        for order in (names, sorted(names), names[:1]):
            batch = student.counterfactual_batch(CHAIN, list(order), inputs, seeded(seed))
            losses.append(student.iit_loss(network, CHAIN, alignment, batch))
        rest = (lambda count, generator: inputs.clone(), Recipe(steps=1, batch_size=64))
        return student.train_iit(network, CHAIN, alignment, *rest, seeded(seed)), *losses

    for got, loss, resorted, alone in run(
        lambda student: [probe(student, n) for n in ("CAB", "BAC")]
    ):
        expect_close(
            expect_items(got, 1, "The losses")[0],
            expect_number(loss, "The result of `iit_loss`"),
            "The batch is not that of all the alignment's variables, in their order.",
            "Hand `counterfactual_batch` the keys as the dict has them, and `generator` itself.",
            instead={
                "The variables were reordered.": resorted,
                "Only the first variable is trained.": alone,
            },
        )


@check("train_iit", weight=2, tries=3)
def test_training_reaches_the_targets(run, rng):
    network, generator = equality_network(rng), spawn(rng)
    base, source = equality_inputs(5000, rng), equality_inputs(5000, rng)

    def probe(student, iia):
        student.train_iit(network, EQUALITY, ALIGNMENT, equality_inputs, RECIPE, generator)
        figures = {"task accuracy": iia.task_accuracy(network, EQUALITY, base)}
        for name in ALIGNMENT:
            scores = iia.interchange_accuracy(network, EQUALITY, ALIGNMENT, base, {name: source})
            figures[f"IIA of {name}"] = scores.iia
        return figures

    figures = run(probe)
    for name in ("task accuracy", "IIA of V1", "IIA of V2"):
        figure = expect_number(figures[name], f"The {name}")
        advice = "Each batch should mix interventions on all variables of the alignment."
        expect(figure >= 0.99, f"The {name} misses the target.", advice, "at least 0.99", figure)


@check("patch_nothing", weight=2)
def test_control_scores_the_plain_run(run, rng):
    # Few different digits, so that an interchange often leaves the label as it was.
    base, a, c = (3 + digits(600, rng) // 3 for _ in range(3))
    base[:200], network = 3, capped_network()
    got = run(lambda student: student.patch_nothing(network, CHAIN, base, {"A": a, "C": c}))
    labels, predicted = total(base, a=a, c=c), capped_total(base)
    expect_agreement(
        got,
        predicted,
        labels,
        base,
        "The control's IIA is wrong.",
        "The labels are those of the model's interchange, with every source. The predictions are "
        "those of the network's plain run on the base.",
        instead={
            "That is the task accuracy: the model made no interchange.": share(
                predicted == total(base)
            ),
            "The model's plain output stands in for the network's.": share(labels == total(base)),
            "Only one of the variables was swapped.": share(predicted == total(base, a=a)),
        },
    )


@check("patch_nothing")
def test_control_runs_on_the_base_in_evaluation_mode(run, rng):
    base, source = digits(300, rng) % 4, digits(300, rng)
    training, plain = in_both_modes(
        run, lambda student, net: student.patch_nothing(net, CHAIN, base, {"C": source})
    )
    expected = {"iia": share(base[:, 2] == source[:, 2]), "changed_iia": 0}
    expect_scores(plain, expected, "The network should run on the base, with no patch.")
    expect_scores(training, expected, DROPOUT)


test_concepts = answers_have_a_form(count=3)
