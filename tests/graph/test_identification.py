"""The ID and IDC algorithms: verdicts, formulas checked by their values, estimates and errors."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import assumptio as asm
from benchmarks.structural_models import StructuralModel, random_graph
from tests import reference

NAPKIN = "w -> z -> x -> y; w <-> x; w <-> y"
SEQUENCE = "a -> l -> b -> y; a -> {b y}; l -> y; l <-> y"
Y = asm.Var("y")
ATE = asm.ATE("x", "y")
BOTH = asm.E(Y(a=1, b=1) - Y(a=0, b=0))
CASES = [
    "bow", "front_door", "instrument", "napkin", "confounded_mediator", "verma", "no_bow_hedge",
    "mediator_outcome_confounded", "two_mediators", "covariate_front_door",
]  # fmt: skip
seeded = settings(deadline=None, derandomize=True, database=None)


def world(text, seed=0):
    return StructuralModel(text, np.random.default_rng(seed))


def rows(model, size, seed=0):
    cells = model.cells()
    drawn = cells.sample(size, weights="p", replace=True, random_state=seed)
    return drawn.drop(columns="p").reset_index(drop=True)


def by_hand(expression, cells, levels):
    """Evaluate a tree one cell at a time, straight from the table."""
    kind = type(expression).__name__
    if kind == "ConditionalProbability":
        held = cells[
            np.all([cells[v] == levels[v] for v in expression.given] or [[True] * len(cells)], 0)
        ]
        return held["p"][held[expression.name] == levels[expression.name]].sum() / held["p"].sum()
    if kind == "ProductOf":
        return np.prod([by_hand(factor, cells, levels) for factor in expression.factors])
    if kind == "QuotientOf":
        above, below = (
            by_hand(s, cells, levels) for s in (expression.numerator, expression.denominator)
        )
        return above / below
    settings = product((0, 1), repeat=len(expression.names))
    return sum(
        by_hand(expression.body, cells, levels | dict(zip(expression.names, each, strict=True)))
        for each in settings
    )


@pytest.mark.parametrize("name", CASES)
def test_reference_verdicts_districts_and_values(name):
    case = reference.case("graph", f"id_{name}")
    graph = asm.Graph(case["data"]["graph"])
    expected = case["expected"]
    found = graph.identify("x", "y")
    assert bool(found) == expected["identified"]
    assert bool(found.hedges) != expected["identified"]
    assert sorted(map(sorted, graph.districts())) == expected["c_components"]
    if "joint" not in case["data"]:
        return
    table = reference.frame("graph", case["data"]["joint"])
    cells = table.rename(columns={table.columns[-1]: "p"})
    for level in (0, 1):
        truth = pytest.approx(expected[f"p_y1_do_x{level}"], abs=case["tolerance"])
        study = asm.Study(graph, asm.P(Y(x=level) == 1), data=asm.Population(cells, "p"))
        assert study.bounds().pieces == ((truth, truth),)
        assert study.formula().evaluate() == truth
        assert by_hand(found.expression, cells, {"x": level, "y": 1}) == truth


@settings(seeded, max_examples=60)
@given(st.integers(0, 10**6), st.sampled_from(["one", "two treatments", "a condition"]))
def test_whatever_is_identified_is_the_true_point(seed, kind):
    rng = np.random.default_rng(seed)
    text, treatment, outcome = random_graph(rng)
    graph = asm.Graph(text)
    other = rng.choice([name for name in graph.nodes if name not in (treatment, outcome)]).item()
    setting = {treatment: 1} | ({other: 0} if kind == "two treatments" else {})
    given = [other] if kind == "a condition" else []
    found = graph.identify(list(setting), outcome, given)
    assume(found)
    model = StructuralModel(text, rng)
    condition = asm.Var(other)(**setting) == 1 if given else None
    quantity = asm.P(asm.Var(outcome)(**setting) == 1, condition)
    truth = pytest.approx(model.value(quantity), abs=1e-9)
    bounds = model.study(quantity).bounds()
    assert (bounds.pieces, bounds.sharpness) == (((truth, truth),), "sharp")
    assert by_hand(found.expression, model.cells(), {other: 1, outcome: 1} | setting) == truth


def test_a_condition_that_only_idc_can_use():
    model = world("x -> z -> y; x <-> z")
    assert not model.graph.identify("x", ["y", "z"])
    quantity = asm.E(Y(x=1), asm.Var("z")(x=1) == 0)
    study = model.study(quantity)
    assert study.explain().engine == "identification formula"
    assert study.bounds().lower == pytest.approx(model.value(quantity), abs=1e-12)


def test_explain_shows_the_hedge():
    model = world("a -> l -> b -> y; a -> {b y}; l -> y; b <-> y")
    explanation = model.study(BOTH).explain()
    (hedge,) = explanation.hedges
    assert (hedge.inner, hedge.outer, hedge.hidden) == (("y",), ("b", "y"), (("b", "y"),))
    assert "b <-> y" in str(explanation)
    assert world(NAPKIN).study(ATE).explain().hedges == ()


def test_a_bad_question_is_refused_by_name():
    graph = asm.Graph("u [latent]; u -> {x y}; x -> y; z")
    with pytest.raises(asm.InputError, match="'u' is latent"):
        graph.identify("x", "y", "u")
    with pytest.raises(asm.InputError, match="'x' is a treatment or an outcome"):
        graph.identify("x", "y", "x")
    with pytest.raises(asm.Refused, match="selected on 's'"):
        asm.Graph("s [selected]; x -> y -> s").identify("x", "y")


@pytest.mark.parametrize("name, expected", [("g-formula", 0.886237), ("napkin-ate", 1.213566)])
def test_standard_errors_match_the_reference(name, expected):
    """The napkin's two levels have 1.712071 and 1.701904, and the weights 0.549 and 0.451."""
    case = reference.case("polynomial", name)
    table = pd.DataFrame(case["data"]["rows"], columns=case["data"]["columns"])
    estimand = BOTH if name == "g-formula" else ATE
    bounds = asm.Study(
        case["graph"], estimand, data=asm.Data(table, counts="count"), errors="HC1"
    ).bounds()
    assert bounds.se[0] * np.sqrt(table["count"].sum()) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "estimand", [ATE, asm.RiskRatio("x", "y"), asm.OddsRatio("x", "y")], ids=str
)
def test_influence_values_are_the_estimate_s_derivatives(estimand):
    cells = world(NAPKIN).cells()
    size = 1e7

    def bounds(counts):
        data = asm.Data(cells.drop(columns="p").assign(n=counts), counts="n")
        return asm.Study(NAPKIN, estimand, data=data, errors="HC1").bounds()

    scale = (lambda v: v) if estimand is ATE else np.log
    counts = (cells["p"] * size).round().to_numpy()
    moved = [bounds(counts + step).lower for step in np.eye(len(counts))]
    slopes = scale(np.array(moved)) - scale(bounds(counts).lower)
    assert bounds(counts).se[0] == pytest.approx(np.sqrt(counts @ slopes**2), rel=1e-3)


def test_a_continuous_outcome_and_clusters():
    frame = rows(world(SEQUENCE), 3000)
    frame["y"] = frame["y"] + np.random.default_rng(0).normal(size=len(frame))
    means = frame.groupby(["a", "l", "b"])["y"].mean()
    shares = frame.groupby("a")["l"].value_counts(normalize=True)
    expected = sum(s * shares[t, m] * means[t, m, t] for t, s in ((0, -1), (1, 1)) for m in (0, 1))
    single = asm.Study(SEQUENCE, BOTH, data=frame).bounds()
    assert single.pieces == (pytest.approx((expected, expected)),)
    twice = asm.Data(pd.concat([frame, frame]).reset_index(names="unit"), cluster="unit")
    assert asm.Study(SEQUENCE, BOTH, data=twice).bounds().se == pytest.approx(single.se, rel=0.01)


def test_an_idle_level_with_an_empty_cell_is_left_out():
    model = world(NAPKIN)
    cells = model.cells()
    cells = cells[(cells["z"] == 0) | (cells["x"] == 0)]
    study = asm.Study(
        NAPKIN, asm.E(Y(x=1)), data=asm.Data(cells.assign(p=(cells["p"] * 1e9).round()), counts="p")
    )
    at_zero = cells[cells["z"] == 0]
    weights = cells.groupby("w")["p"].sum() / at_zero.groupby("w")["p"].sum()
    treated = at_zero[at_zero["x"] == 1]
    expected = np.average(treated["y"], weights=treated["p"] * treated["w"].map(weights))
    assert study.bounds().lower == pytest.approx(expected, abs=1e-7)
    assert study.formula().evaluate() == pytest.approx(study.bounds().lower, abs=1e-12)


def test_a_cell_that_the_formula_needs_is_named_and_bounds_are_given():
    model = world(SEQUENCE)
    cells = model.cells()
    kept = cells.query("not (a == 1 and l == 0 and b == 1)")
    study = asm.Study(
        SEQUENCE, BOTH, data=asm.Population(kept.assign(p=kept["p"] / kept["p"].sum()), "p")
    )
    assert "needs units with a = 1, l = 0, b = 1" in str(study.explain())
    width = kept.query("a == 1 and l == 0")["p"].sum() / kept.query("a == 1")["p"].sum()
    assert study.bounds().upper - study.bounds().lower == pytest.approx(width, abs=1e-9)


def test_names_and_the_order_of_rows_do_not_matter():
    text = "c -> {x y}; x -> {m n} -> y; x <-> y; m <-> n"
    frame = rows(world(text), 2000)
    swapped = frame.rename(columns={"m": "n", "n": "m"}).iloc[::-1]
    one, other = (asm.Study(text, ATE, data=data).bounds() for data in (frame, swapped))
    assert (other.lower, other.se[0]) == pytest.approx((one.lower, one.se[0]), abs=1e-12)


def test_a_formula_needs_no_data():
    model = world("x -> m -> y; x <-> y")
    formula = asm.Study(model.graph, ATE).formula()
    values = {key: model.value(key) for key in formula.keys}
    assert formula.evaluate(values) == pytest.approx(model.value(ATE.quantity), abs=1e-12)


def test_the_chain_starts_from_the_formula():
    model = world(NAPKIN)
    truth = model.value(ATE.quantity)
    biased = model.study(ATE).relax(asm.Bias(asm.Parameter("b")))
    assert biased.at(b=0.1).lower == pytest.approx(truth - 0.1)

    cells = model.cells()
    missed = cells[cells["y"] == 1].assign(y=0, p=lambda f: f["p"] * 0.2)
    read = pd.concat([cells.assign(p=cells["p"] * (1 - 0.2 * cells["y"])), missed])
    study = asm.Study(NAPKIN, ATE, data=asm.Population(read, "p"))
    assert study.relax(asm.Misclassified("y")).at(sensitivity=0.8).lower == pytest.approx(truth)

    sampled = cells["p"] * np.where(cells["y"], 1, 0.3)
    study = asm.Study(
        NAPKIN, ATE, data=asm.Population(cells.assign(p=sampled / sampled.sum()), "p")
    )
    assert study.relax(asm.Selected(on="y")).at(p_0=0.3).lower == pytest.approx(truth)


def test_outcomes_missing_at_random_given_a_mediator():
    model = world("x -> m -> y; x <-> y")
    cells = model.cells()
    recorded = 0.9 - 0.5 * cells["m"]
    both = [
        cells.assign(p=cells["p"] * recorded),
        cells.assign(y=np.nan, p=cells["p"] * (1 - recorded)),
    ]
    data = asm.Population(pd.concat(both), "p")
    bounds = asm.Study(model.graph, ATE, data=data, assume=asm.MissingAtRandom("y")).bounds()
    assert bounds.lower == pytest.approx(model.value(ATE.quantity), abs=1e-9)


def test_a_rule_keeps_the_point_or_refutes_it():
    model = StructuralModel(NAPKIN, np.random.default_rng(1), rising=[("x", "y")])
    truth = model.value(ATE.quantity)
    held = model.study(ATE, [asm.MTR()]).bounds()
    assert (held.pieces, held.sharpness, held.unused) == (
        (pytest.approx((truth, truth)),),
        "sharp",
        (),
    )
    refuted = model.study(ATE, [asm.MTR(decreasing=True)]).bounds()
    assert refuted.empty
    assert asm.MTR(decreasing=True) in refuted.refutation.conflict
