"""The bounds against linear programs, known truths and the other engine."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

import assumptio as asm
from assumptio_solvers.quantiles import ColumnSpace, quantile_regression

LIMITS = [1, 1.3, 2, 7, 1000]
Y = asm.Var("y")
seeds = st.integers(0, 10**6)


def radius(limit):
    return (limit - 1 / limit) * stats.norm.pdf(special.ndtri(limit / (limit + 1)))


def ends(model, limits=LIMITS):
    return model.grid(Lambda=limits)[["lower", "upper"]].to_numpy()


def cell_table(seed, treatments=2, outcomes=(0, 1, 4)):
    cells = itertools.product((0, 1), (0, 1, 2), range(treatments), outcomes)
    table = pd.DataFrame(cells, columns=["x", "w", "z", "y"])
    return table.assign(n=np.random.default_rng(seed).integers(1, 40, len(table)))


def tilted_mean(values, mass, limit, sign):
    """Solve for the extreme mean under a density ratio within the limit."""
    share = mass / mass.sum()
    found = optimize.linprog(
        -sign * share * values, A_eq=[share], b_eq=1, bounds=(1 / limit, limit)
    )
    return -sign * found.fun


@pytest.mark.parametrize("estimand", [asm.ATE("z", "y"), asm.ATT("z", "y")])
@pytest.mark.parametrize("seed", range(3))
def test_sharp_bounds_on_cells_equal_the_program(study_of, estimand, seed):
    data = asm.Data(cell_table(seed), counts="n")
    study = study_of(data, estimand, ("x", "w"))
    program = study.relax(asm.MSM())
    assert program.explain().engine != "weighting"
    for method in ("dvds", "balancing"):
        model = study.relax(asm.MSM(method))
        assert model.explain().engine == "weighting"
        np.testing.assert_allclose(ends(model), ends(program), atol=1e-8)


@pytest.mark.parametrize("outcomes", [(0, 1), (0, 1, 4)])
@pytest.mark.parametrize("method", ["dvds", "balancing"])
def test_saturated_regressions_equal_the_program(study_of, outcomes, method):
    data = asm.Data(cell_table(5, outcomes=outcomes).astype({"w": "category"}), counts="n")
    program = study_of(data, None, ("w",)).relax(asm.MSM())
    model = study_of(data, None, ("w",), straight=True, estimator=asm.AIPW(folds=1)).relax(
        asm.MSM(method)
    )
    np.testing.assert_allclose(ends(model, LIMITS[:-1]), ends(program, LIMITS[:-1]), atol=1e-7)


def test_three_treatments(study_of):
    table = cell_table(1, treatments=3)
    study = study_of(asm.Data(table, counts="n"), asm.ATE("z", "y", contrast=(2, 1)), ("x",))
    expected = 0
    for _, stratum in table.groupby("x"):
        for level, sign in ((1, 1), (2, -1)):
            arm = stratum[stratum["z"] == level]
            others = tilted_mean(arm["y"], arm["n"], 2, sign) * (
                stratum["n"].sum() - arm["n"].sum()
            )
            expected += sign * (arm["y"] @ arm["n"] + others) / table["n"].sum()
    bounds = study.relax(asm.MSM("dvds")).at(Lambda=2)
    assert bounds.upper == pytest.approx(expected)
    # With equal thirds each level's chance is 1/5 for 5/9 of units, so both are for 1/9 or more.
    # That leaves the third level a chance of 3/5, beyond its limit of 1/2.
    assert bounds.sharpness == "conservative"


@given(seeds, st.floats(1, 30))
def test_hajek_and_balancing_solve_their_programs(study_of, seed, limit):
    rng = np.random.default_rng(seed)
    x, e = rng.normal(size=30), rng.uniform(0.2, 0.8, 30)
    frame = pd.DataFrame({"x": x, "e": e, "z": np.arange(30) % 2, "y": np.round(x + 3 * e, 1)})
    study = study_of(frame, asm.E(Y(z=1)), estimator=asm.IPW("e"))
    arm = frame[frame["z"] == 1]
    odds, y = ((1 - arm["e"]) / arm["e"]).to_numpy(), arm["y"].to_numpy()
    corners = np.where(y >= np.append(y, np.inf)[:, None], limit, 1 / limit)
    means = [(1 + w * odds) @ y / (1 + w * odds).sum() for w in (*corners, *(1 / corners))]
    loose = study.relax(asm.MSM("hajek", augmented=False)).at(Lambda=limit)
    assert loose.pieces[0] == pytest.approx((min(means), max(means)))
    if limit <= 20:
        kept = np.array([odds, odds * arm["x"]])
        best = optimize.linprog(-odds * y, A_eq=kept, b_eq=kept.sum(1), bounds=(1 / limit, limit))
        tight = study.relax(asm.MSM("balancing")).at(Lambda=limit)
        assert tight.upper == pytest.approx((y.sum() - best.fun) / (1 + odds).sum(), abs=1e-6)
        assert loose.lower - 1e-7 <= tight.lower <= tight.upper <= loose.upper + 1e-7


@pytest.mark.parametrize("rounded", [False, True])
def test_thinned_quantile_regression_is_optimal(rounded):
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=(2_500, 2)), rng.random(2_500) < 0.005])
    y = x.sum(axis=1) + np.exp(x[:, 0] / 2) * rng.normal(size=2_500)
    y, weights = np.maximum(y, 0).round() if rounded else y, rng.lognormal(size=2_500)
    basis = ColumnSpace.of(x, weights / weights.sum())(x)
    for level in (0.1, 0.6, 0.999):
        left = y - quantile_regression(basis, y + 1e6, weights, level) @ basis + 1e6
        rows = basis * weights
        dual = optimize.linprog(
            -weights * y, A_eq=rows, b_eq=(1 - level) * rows.sum(1), bounds=(0, 1)
        )
        least = -dual.fun - (1 - level) * weights @ y
        assert weights @ np.maximum(level * left, (level - 1) * left) == pytest.approx(
            least, rel=1e-6
        )


@pytest.mark.parametrize("estimand", [asm.ATE("z", "y"), asm.ATT("z", "y")])
@pytest.mark.parametrize("method", [None, "balancing"])
def test_gaussian_truth(study_of, gaussian, estimand, method):
    model = study_of(gaussian(30_000), estimand).relax(asm.MSM(method))
    bounds = model.at(Lambda=2.5)
    assert bounds.sharpness == "sharp"
    margin = bounds.lower - bounds.ci(0.999).lower
    assert margin < 0.06
    assert bounds.pieces[0] == pytest.approx((1 - radius(2.5), 1 + radius(2.5)), abs=margin)
    tip = model.tipping_point()
    assert (radius(tip.at["Lambda"]), tip.guarantee) == (pytest.approx(1, abs=margin), "monotone")


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("method", ["dvds", "balancing", "hajek"])
def test_a_real_confounder_lies_inside(study_of, method, binary):
    rng = np.random.default_rng(1)
    x, u = rng.normal(size=8_000), rng.integers(2, size=8_000)
    z = rng.random(8_000) < special.expit(0.5 * x + 2 * (u - 0.5))
    y = x + 2 * u + rng.normal(size=8_000) - 1
    frame = pd.DataFrame({"x": x, "z": z, "y": y > 0 if binary else y})
    model = study_of(frame).relax(asm.MSM(method))
    assert 0 not in model.baseline.ci()
    assert 0 in model.at(Lambda=np.exp(2))
    assert 1 < model.tipping_point().at["Lambda"] < np.exp(1.2)


def test_a_learner_sharpens_a_curved_outcome(study_of, gaussian):
    frame = gaussian(4_000).eval("y = y + 6 * x**2")
    trees = asm.AIPW(HistGradientBoostingRegressor(max_iter=30, learning_rate=0.2, max_depth=3))
    linear, *learned = (
        study_of(frame, **options).relax(asm.MSM()).at(Lambda=2)
        for options in ({"straight": True}, {"estimator": trees}, {})
    )
    for bounds in learned:
        assert bounds.upper - bounds.lower == pytest.approx(2 * radius(2), abs=0.08)
    assert linear.upper - linear.lower > 3 * radius(2)


def test_learners_that_equal_the_defaults_agree(study_of, gaussian):
    own = asm.AIPW(LinearRegression(), LogisticRegression(C=1e12, tol=1e-10), folds=1)
    models = [
        study_of(gaussian(400), straight=True, estimator=each).relax(asm.MSM())
        for each in (own, asm.AIPW(folds=1))
    ]
    np.testing.assert_allclose(
        ends(models[0], LIMITS[:-1]), ends(models[1], LIMITS[:-1]), atol=1e-5
    )


def test_a_subgroup_is_its_rows(study_of, gaussian):
    frame = gaussian(600).assign(g=np.arange(600) % 2)
    within = study_of(frame, asm.ATE("z", "y", given=asm.Var("g") == 1), ("x", "g"))
    alone = study_of(frame[frame["g"] == 1])
    for method in ("dvds", "balancing", "hajek"):
        found = [ends(each.relax(asm.MSM(method)), [2]) for each in (within, alone)]
        np.testing.assert_allclose(*found, atol=1e-7)


def test_a_continuous_dose(study_of):
    rng = np.random.default_rng(2)
    x = rng.normal(size=20_000)
    z = 2 + x + rng.normal(size=20_000)
    frame = pd.DataFrame(
        {"x": x, "z": z, "y": x + 0.5 * z + rng.normal(size=20_000) * (1 + z / 10)}
    )
    study = study_of(frame, asm.ATE("z", "y", contrast=(1, 3)))
    model = study.relax(asm.MSM())
    assert model.baseline.lower == pytest.approx(study.bounds().lower)
    assert model.baseline.ci().pieces[0] == pytest.approx(study.bounds().ci().pieces[0], abs=1e-4)
    bounds = model.at(Lambda=2)
    assert bounds.pieces[0] == pytest.approx((1 - 2.4 * radius(2), 1 + 2.4 * radius(2)), abs=0.05)
    assert "no slope" in bounds.reason
    one = study_of(frame, asm.E(Y(z=3))).relax(asm.MSM()).at(Lambda=2)
    assert one.pieces[0] == pytest.approx((1.5 - 1.3 * radius(2), 1.5 + 1.3 * radius(2)), abs=0.04)
    with pytest.raises(asm.InputError, match="nothing of the dose 50"):
        study_of(frame, asm.ATE("z", "y", contrast=(1, 50))).relax(asm.MSM())
    with pytest.raises(asm.Refused, match="no propensity"):
        study.relax(asm.MSM("hajek"))


@pytest.mark.parametrize("kind", [asm.ATE, asm.ATT])
def test_an_effect_with_missing_outcomes_on_cells(study_of, kind):
    table = cell_table(3, outcomes=(0, 1, 4, np.nan))
    data, recording = asm.Data(table, counts="n"), asm.MissingAtRandom("y")
    model = study_of(data, kind("z", "y"), assume=recording).relax(asm.MSM("dvds", of=recording))
    target = (table if kind is asm.ATE else table[table["z"] == 1]).groupby("x")["n"].sum()
    expected = 0
    for (x, z), cell in table.groupby(["x", "z"]):
        seen, sign = cell.dropna(), 2 * z - 1
        lost = tilted_mean(seen["y"], seen["n"], 3, -sign) * (cell["n"].sum() - seen["n"].sum())
        expected += sign * (seen["y"] @ seen["n"] + lost) / cell["n"].sum() * target[x]
    assert model.at(Lambda=3).lower == pytest.approx(expected / target.sum())


@pytest.mark.parametrize("estimand", [asm.ATE("z", "y"), asm.ATT("z", "y"), asm.Mean("y")])
def test_missing_outcomes_with_a_covariate(study_of, gaussian, estimand):
    frame = gaussian(30_000)
    chance = special.expit(0.5 + frame["x"] - 0.5 * frame["z"])
    hidden = frame.assign(y=frame["y"].where(np.random.default_rng(9).random(30_000) < chance))
    model = study_of(hidden, estimand).relax(asm.MSM(of=asm.MissingAtRandom("y")))
    if isinstance(estimand, asm.Mean):
        centre, lost = 0.5, (1 - chance).mean()
    else:
        x = frame["x"][frame["z"] == 1] if isinstance(estimand, asm.ATT) else frame["x"]
        centre, lost = 1, (special.expit(-0.5 - x) + special.expit(-x)).mean()
    bounds = model.at(Lambda=3)
    assert bounds.pieces[0] == pytest.approx(
        centre + lost * radius(3) * np.array([-1, 1]), abs=0.04
    )
    assert "odds of being recorded" in bounds.reason
    assert not bounds.unused


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=9), st.floats(1, 50))
def test_cvar_gap_solves_its_program(values, limit):
    values, mass = np.array(values), np.arange(1.0, len(values) + 1)
    gap = asm.cvar_gap(values, limit, weights=mass)
    expected = [tilted_mean(values, mass, limit, sign) for sign in (-1, 1)]
    assert [gap.lower, gap.upper] == pytest.approx(expected, abs=1e-6)
    assert gap.radius_above == pytest.approx((limit - 1) / (limit + 1) * gap.gap_above, abs=1e-9)
    assert asm.cvar_gap(values, np.inf).upper == pytest.approx(values.max())


@pytest.mark.parametrize("seed", [1, 7, 12, 13])
def test_folds_that_differ_by_noise_do_not_widen_the_set(study_of, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, 1000)
    z = (rng.random(1000) < 1 / (1 + np.exp(-x))).astype(int)
    frame = pd.DataFrame({"x": x, "z": z, "y": 2 * x + z + rng.normal(size=1000)})
    bounds = study_of(frame).relax(asm.MSM()).at(Lambda=2)
    radius = 1.5 * stats.norm.pdf(stats.norm.ppf(2 / 3))
    assert (bounds.upper - bounds.lower) / 2 == pytest.approx(radius, rel=0.1)
