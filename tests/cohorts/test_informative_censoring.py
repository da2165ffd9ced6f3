"""Informative censoring, alone and with confounding, against linear programs."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

import assumptio as asm
from assumptio.estimation import survival_tails
from tests.cohorts.worlds import DROPOUT, INDEPENDENT, cohort

GRAPH = "x -> {t time}; t -> time"
TIMES = 4  # events come at 1 to 4, censorings at 1 to 3, and time 5 is past the horizon
OUTCOMES = {
    "risk": (asm.Risk("time", "status", by=4), np.array([1, 1, 1, 1, 0.0])),
    "lived": (asm.RestrictedMean("time", "status", until=4), np.array([1, 2, 3, 4, 4.0])),
}


def cells(seed):
    rng = np.random.default_rng(seed)
    exits = [(k, 1) for k in range(1, 5)] + [(k, 0) for k in (1, 2, 3, 5)]
    rows = [(x, t, *each) for x in (0, 1) for t in (0, 1) for each in exits]
    frame = pd.DataFrame(rows, columns=["x", "t", "time", "status"])
    return frame.assign(n=rng.integers(1, 60, len(frame)) * 1.0)


def extreme(cell, others, values, limit, dropout, side):
    """Optimise over the event times of each group censored, and of the other arm.

    The unknowns are those groups' masses at each time. Each group's law must be within its limit of
    the law of those still followed, hidden futures included.
    """
    seen = cell.query("status == 1 or time == 5").sort_values("time")["n"].to_numpy()
    sizes = [*cell.query("status == 0 and time < 5").sort_values("time")["n"], others]
    masses = np.eye(4 * 5).reshape(4, 5, -1)
    inequalities, limits, bounds = [], [], []
    for group, size in enumerate(sizes):
        start, ratio = (group + 1, dropout) if group < 3 else (0, limit)
        later = range(start, 3)
        total = seen[start:].sum() + sum(sizes[g] for g in later)
        bounds += [(0, 0)] * start + [(0, None)] * (5 - start)
        for k in range(start, 5):
            hidden = sum((masses[g, k] for g in later), np.zeros(20))
            for sign, factor in ((1, ratio), (-1, 1 / ratio)):
                inequalities.append(sign * (masses[group, k] / size - factor * hidden / total))
                limits.append(sign * factor * seen[k] / total)
    cost = -side * np.tile(values, 4)
    best = linprog(cost, inequalities, limits, masses.sum(axis=1), sizes, bounds)
    return seen @ values - side * best.fun


def by_program(frame, values, limit, dropout):
    def mean(level, side):
        total = 0.0
        for _, rows in frame.groupby("x"):
            own = rows["t"] == level
            total += extreme(rows[own], rows["n"][~own].sum(), values, limit, dropout, side)
        return total / frame["n"].sum()

    return [(mean(1, side), mean(0, -side)) for side in (-1, 1)]


def model_of(frame, estimand, **options):
    data = asm.Data(frame, counts="n")
    study = asm.Study(GRAPH, estimand, data=data, assume=INDEPENDENT, **options)
    return study.relax(asm.MSM(), DROPOUT)


@pytest.mark.parametrize("name", OUTCOMES)
@given(st.integers(0, 99), st.sampled_from([1, 1.3, 4]), st.sampled_from([1, 1.7, 3, 50]))
def test_the_ends_are_those_of_a_linear_program(name, seed, limit, dropout):
    outcome, values = OUTCOMES[name]
    frame = cells(seed)
    arms = by_program(frame, values, limit, dropout)
    for kind, compare in ((asm.ATE, np.subtract), (asm.RiskRatio, np.divide)):
        bounds = model_of(frame, kind("t", outcome)).at(Lambda=limit, dropout=dropout)
        assert bounds.pieces[0] == pytest.approx([compare(*pair) for pair in arms], abs=1e-7)


@pytest.mark.parametrize("name", OUTCOMES)
def test_errors_are_the_derivatives_in_the_counts(name):
    frame = cells(1).eval("n = n * 1e6")
    estimand = asm.ATT("t", OUTCOMES[name][0])

    def at(counts):
        return model_of(frame.assign(n=counts), estimand, errors="HC1").at(Lambda=1.6, dropout=2.3)

    start = at(frame["n"])
    moves = [
        np.subtract(at(frame["n"] + step).pieces[0], start.pieces[0]) for step in np.eye(32) * 8
    ]
    assert start.se == pytest.approx(np.sqrt(frame["n"] @ np.square(moves)) / 8, rel=1e-4)


def test_confounding_with_informative_censoring_and_their_frontier():
    frame = cells(2).eval("n = n * 40 * (1 + 5 * t * status)")
    outcome, values = OUTCOMES["risk"]
    model = model_of(frame, asm.ATE("t", outcome))
    curve = model.frontier("Lambda", "dropout", points=8).to_frame()
    assert curve["dropout"].is_monotonic_decreasing
    for limit, dropout in curve[["Lambda", "dropout"]].to_numpy():
        treated, control = by_program(frame, values, limit, dropout)[0]
        assert treated == pytest.approx(control, abs=1e-4)

    cautious = model.frontier("Lambda", "dropout", level=0.95, points=8).to_frame()
    for limit, dropout in cautious[["Lambda", "dropout"]].to_numpy():
        bounds = model.at(Lambda=limit, dropout=dropout)
        assert bounds.ci().lower == pytest.approx(0, abs=1e-4)
        assert bounds.lower == pytest.approx(1.96 * bounds.se[0], rel=0.05)


@pytest.mark.parametrize("name", OUTCOMES)
def test_cox_models_agree_with_cells_where_both_are_right(name):
    frame = cohort(5000, 1, two_levels=True).eval("time = time * 4")
    estimand = asm.ATE("t", OUTCOMES[name][0])
    exact, fitted = (
        asm.Study(GRAPH, estimand, data=frame, assume=INDEPENDENT, terms=terms)
        .relax(asm.MSM(), DROPOUT)
        .at(Lambda=1.5, dropout=1.18)
        for terms in (None, "x")
    )
    assert "Cox" in fitted.reason
    assert fitted.pieces[0] == pytest.approx(exact.pieces[0], abs=0.25 * exact.se[0])
    assert fitted.se == pytest.approx(exact.se, rel=0.03)


def test_the_integral_over_horizons_is_near_the_sum(monkeypatch):
    def ends():
        estimand = asm.Mean(asm.RestrictedMean("time", "status", until=1))
        study = asm.Study("time", estimand, data=cohort(400, 2), assume=INDEPENDENT)
        return study.relax(DROPOUT).at(dropout=3)

    near = ends()
    monkeypatch.setattr(survival_tails, "_MOST_EXACT", 1000)
    assert near.pieces[0] == pytest.approx(ends().pieces[0], abs=0.01 * near.se[0])


def test_a_population_has_no_sampling_error():
    frame = cells(3)
    outcome, values = OUTCOMES["risk"]
    data = asm.Population(frame.assign(probability=frame["n"] / frame["n"].sum()))
    study = asm.Study(GRAPH, asm.ATE("t", outcome), data=data, assume=INDEPENDENT)
    interval = study.relax(asm.MSM(), DROPOUT).at(Lambda=1.3, dropout=1.7).ci()
    ends = [treated - control for treated, control in by_program(frame, values, 1.3, 1.7)]
    assert interval.pieces[0] == pytest.approx(ends)


def test_an_e_value_under_informative_censoring():
    frame = cells(2).eval("n = n * 40 * (1 + 5 * t * status)")
    outcome, values = OUTCOMES["risk"]
    data = asm.Data(frame, counts="n")
    study = asm.Study(GRAPH, asm.RiskRatio("t", outcome), data=data, assume=INDEPENDENT)
    model = study.relax(DROPOUT, asm.RiskRatioConfounder(by_stratum=False))
    ratio = np.divide(*by_program(frame, values, 1, 1.3)[0])
    e_value = model.fix(dropout=1.3).robustness().value
    assert e_value == pytest.approx(ratio + np.sqrt(ratio * (ratio - 1)), rel=1e-3)
    alone = study.relax(DROPOUT).at(dropout=2).ci()
    assert model.at(dropout=2).ci().pieces[0] == pytest.approx(alone.pieces[0])


def test_no_limit_passes_the_worst_case():
    frame = cohort(400, 3)
    estimand = asm.ATE("t", asm.Risk("time", "status", by=1))
    study = asm.Study("t -> time", estimand, data=frame)
    worst = study.bounds()
    widest = study.assuming(INDEPENDENT).relax(DROPOUT).at(dropout=np.inf)
    assert worst.lower - 1e-9 <= widest.lower < worst.lower + 0.01
    assert worst.upper - 0.01 < widest.upper <= worst.upper + 1e-9
