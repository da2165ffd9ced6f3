"""Properties of the bounds on random structural models of up to five variables."""

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import assumptio as asm
from benchmarks.structural_models import (
    EFFECTS,
    StructuralModel,
    check_witness,
    random_graph,
    random_question,
)
from tests.convex.worlds import World

seeded = settings(deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 10**6)
BUDGET = 0.25


def few_hidden_causes(graph):
    """Keep to graphs that are quick; the benchmark takes them all."""
    return len(graph.bidirected) <= 3


@settings(seeded, max_examples=40)
@given(seeds)
def test_the_truth_is_inside_and_each_sharp_end_has_a_witness(seed):
    model, estimand, rules = random_question(seed)
    assume(few_hidden_causes(model.graph))
    study = model.study(estimand, rules, budget=BUDGET)
    bounds = study.bounds()
    assert bounds.lower - 1e-9 <= model.value(estimand.quantity) <= bounds.upper + 1e-9
    if bounds.inner is not None:
        assert bounds.lower <= bounds.inner[0] <= bounds.inner[1] <= bounds.upper
    if (
        bounds.sharpness == "sharp"
        and bounds.lower < bounds.upper - 1e-9
        and "district" in bounds.estimator
    ):
        for end in ("lower", "upper"):
            check_witness(bounds, end, study, model.cells())


@settings(seeded, max_examples=25)
@given(seeds, st.sampled_from([0, BUDGET]))
def test_an_added_true_assumption_never_widens_the_set(seed, budget):
    rng = np.random.default_rng(seed)
    text, treatment, outcome = random_graph(rng)
    graph = asm.Graph(text)
    assume(few_hidden_causes(graph))
    model = StructuralModel(text, rng, rising=graph.edges)
    estimand = EFFECTS[rng.integers(len(EFFECTS))](treatment, outcome)
    rules = [asm.MTR(), *(asm.Monotone(*edge) for edge in graph.edges)]
    first, second = (rules[place] for place in rng.permutation(len(rules))[:2])
    truth = model.value(estimand.quantity)
    wider = model.study(estimand, budget=budget).bounds()
    for added in ([first], [first, second]):
        bounds = model.study(estimand, added, budget=budget).bounds()
        assert wider.lower - 3e-6 <= bounds.lower <= truth + 1e-9
        assert truth - 1e-9 <= bounds.upper <= wider.upper + 3e-6
        wider = bounds


@settings(seeded, max_examples=40)
@given(seeds)
def test_the_truth_is_inside_where_cells_are_empty(seed):
    rng = np.random.default_rng(seed)
    text, treatment, outcome = random_graph(rng, most_nodes=4)
    world = World(text, seed)
    assume(few_hidden_causes(world.graph) and world.cells()[treatment].nunique() > 1)
    estimand = (asm.ATE, asm.PNS, asm.ATT)[seed % 3](treatment, outcome)
    bounds = world.study(estimand).bounds()
    assert bounds.lower - 1e-9 <= world.value(estimand.quantity) <= bounds.upper + 1e-9
