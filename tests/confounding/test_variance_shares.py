"""Variance shares and the cross-fitted estimators under them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats
from scipy.special import expit
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor

import assumptio as asm
from tests import reference

ATE, ATT = asm.ATE("t", "y"), asm.ATT("t", "y")
DIAGONAL = asm.Along(lambda s: {"cf_y": s, "cf_d": s}, end=0.99)


def declared(settings):
    if settings["functional"] != "PLM":
        estimand = getattr(asm, settings["functional"])(settings["treatment"], settings["outcome"])
        return estimand, asm.AIPW(("g0", "g1"), "m", clip=settings["clip"])
    shifts = dict(zip(settings["treatments"], settings["contrast"], strict=True))
    return asm.Contrast(shifts, settings["outcome"]), asm.PartiallyLinear(
        "l", settings["propensities"]
    )


@pytest.mark.parametrize(
    "name", ["ate-lalonde", "att-lalonde", "plm-lalonde", "reallocation", "ten-rows"]
)
def test_reference_bounds_from_supplied_predictions(study, case, name):
    known = case(f"riesz-{name}")
    settings, expected, data = known["settings"], known["expected"], known["data"]
    data = reference.frame("confounding", data) if isinstance(data, str) else pd.DataFrame(data)
    estimand, estimator = declared(settings)
    plain = study(data, estimand, estimator=estimator, errors="HC1")
    margin = stats.norm.ppf(0.975) * expected["se"]
    assert plain.bounds().ci().lower == approx(expected["estimate"] - margin)
    model, level = plain.relax(asm.VarianceShares(settings["rho"])), settings["level"]
    shares = {key: settings[key] for key in ("cf_y", "cf_d")}
    bounds, claim = model.at(**shares), asm.Above(settings["null"])
    assert bounds.pieces[0] == approx(expected["bounds"])
    assert bounds.ci(2 * level - 1).pieces[0] == approx(expected["ci"])
    assert model.formula().evaluate(shares) == approx(expected["bounds"])
    assert model.robustness(claim=claim).value == approx(expected["rv"], abs=1e-5)
    exact = model.robustness(level, claim=claim, one_sided=True).value
    assert exact == approx(expected["rv_alpha"], abs=1e-5)
    scanned = model.tipping_point(DIAGONAL, claim=claim, level=level, one_sided=True)
    assert scanned.distance == approx(exact, rel=1e-8)


class Lookup:
    """A learner that replays stored predictions; the first covariate is the row's number."""

    def __init__(self, frame, *columns):
        self.frame, self.columns = frame, columns

    def fit(self, x, y):
        treated = self.frame.treat.to_numpy()[x[:, 0].astype(int)].all()
        self.column = self.columns[-1 if treated else 0] + "_short" * (x.shape[1] == 1)

    def predict(self, x):
        return self.frame[self.column].to_numpy()[x[:, 0].astype(int)]


@pytest.mark.parametrize("name", ["riesz-ate-lalonde", "riesz-plm-lalonde"])
def test_reference_gains(study, case, name):
    known = case(name)
    data = reference.frame("confounding", known["data"]).assign(a=np.arange(614), earnings=1.0)
    estimator = asm.PartiallyLinear(Lookup(data, "l"), Lookup(data, "m"))
    if "ate" in name:
        estimator = asm.AIPW(Lookup(data, "g0", "g1"), Lookup(data, "m"), clip=0.05)
    model = study(data, asm.ATE("treat", "re78"), ["a", "earnings"], estimator=estimator)
    row = model.relax(asm.VarianceShares()).benchmark("earnings").iloc[0]
    expected = known["expected"]["benchmark"]
    assert row[["cf_y", "cf_d", "rho", "shift"]].tolist() == approx(list(expected.values()))


def test_moving_a_budget_between_levers(study):
    known = reference.case("msm", "reallocation")
    data = reference.frame("msm", known["data"])
    for cost, expected in zip(known["settings"]["null"], known["expected"], strict=True):
        move = asm.Contrast({"ua": -1, "ub": 1}, "y", cost=cost)
        model = study(
            data,
            move,
            ["s", "c"],
            straight=True,
            estimator=asm.PartiallyLinear(folds=1),
            errors="HC1",
        )
        model = model.relax(asm.VarianceShares())
        bounds = model.at(cf_y=0.1, cf_d=0.1)
        found = [*bounds.pieces[0], *bounds.ci(0.9).pieces[0], model.robustness().value]
        found.append(model.robustness(0.95, one_sided=True).value)
        keys = "lower upper ci_lower ci_upper robustness_value robustness_value_ci"
        assert found == approx([expected[key] for key in keys.split()], abs=1e-6)


def test_a_move_flips_at_its_cost_in_shares_and_in_odds(study, case):
    known = case("riesz-reallocation")
    expected, cost = known["expected"], known["settings"]["null"]
    move = asm.Contrast({"d1": -1, "d2": 1}, "y", cost=cost)
    estimator = asm.PartiallyLinear("l", ("m1", "m2"))
    plain = study(
        reference.frame("confounding", known["data"]), move, estimator=estimator, errors="HC1"
    )
    shares, odds = plain.relax(asm.VarianceShares()), plain.relax(asm.FixedGap(1.0))
    for options, key, margin in (
        ({}, "rv", 0.0),
        ({"level": 0.95, "one_sided": True}, "rv_alpha", stats.norm.ppf(0.95) * expected["se"]),
    ):
        for path in (DIAGONAL, asm.Ray(cf_y=1, cf_d=1)):
            assert shares.tipping_point(path, **options).distance == approx(expected[key], abs=1e-5)
        worth = expected["estimate"] - cost - margin
        assert odds.tipping_point(**options).at == approx({"odds": (1 + worth) / (1 - worth)})
    assert plain.relax(asm.FixedGap(0.3)).tipping_point().status == "never"


@pytest.mark.parametrize("relaxation", [asm.VarianceShares(), asm.MSM()])
@pytest.mark.parametrize("contrast", [(0, 1), (1, 0)])
def test_a_rare_treatment_keeps_its_standard_error(study, relaxation, contrast):
    rng, n = np.random.default_rng(0), 40_000
    a = rng.normal(size=n)
    chance = expit(0.3 * a - 5.5)
    t = rng.random(n) < chance
    data = pd.DataFrame({"a": a, "t": t, "y": t + a + rng.normal(size=n)})
    bounds = study(data, asm.ATE("t", "y", contrast=contrast), ["a"]).relax(relaxation).baseline
    efficient = np.sqrt(np.mean(1 / (chance * (1 - chance))) / n)
    assert (bounds.ci().upper - bounds.upper) / 1.96 == approx(efficient, rel=0.2)


@pytest.mark.parametrize("relaxation", [asm.VarianceShares(), asm.MSM()])
def test_controls_unlike_the_treated_get_no_weight_in_an_att(study, relaxation):
    data = pd.DataFrame({"t": [0, 1, 0], "y": [0, 1, 500], "m": [0.5, 0.5, 0]})
    data = asm.Data(data.assign(g0=0.0, g1=0.0, n=[100, 100, 200]), counts="n")
    model = study(data, ATT, estimator=asm.AIPW(("g0", "g1"), "m")).relax(relaxation)
    assert model.baseline.lower == approx(1)
    assert not model.baseline.notes


@pytest.mark.parametrize("estimand", [ATE, ATT])
def test_learners_match_the_plain_regressions(study, frame, estimand):
    learned = asm.AIPW(LinearRegression(), LogisticRegression(C=1e12, tol=1e-10, max_iter=999))
    data = asm.Data(frame, weights="w", cluster="site")
    ours, theirs = (
        study(data, estimand, ["a", "b", "g"], straight=True, estimator=estimator)
        .bounds()
        .ci()
        .pieces[0]
        for estimator in (asm.AIPW(), learned)
    )
    assert ours == approx(theirs, rel=1e-5)
    assert not hasattr(learned.outcome, "coef_")


def test_ols_gives_the_partial_r2_sets(study, frame):
    plain = study(frame, ATE, ["a", "b"], estimator=asm.OLS())
    expected = plain.relax(asm.PartialR2()).at(r2_treatment=0.2, r2_outcome=0.1)
    model = plain.relax(asm.VarianceShares())
    assert model.at(cf_d=0.2, cf_y=0.1).ci().pieces[0] == approx(expected.ci().pieces[0])
    linear = study(frame, ATE, ["a", "b"], straight=True, estimator=asm.PartiallyLinear(folds=1))
    linear = linear.relax(asm.VarianceShares())
    pd.testing.assert_frame_equal(linear.benchmark(), model.benchmark())


@pytest.mark.parametrize("estimand", [ATE, ATT])
@pytest.mark.parametrize("seed", range(4))
def test_the_truth_lies_within_the_bounds_at_the_true_shares(study, estimand, seed):
    rng = np.random.default_rng(seed)
    cells = pd.DataFrame(list(np.ndindex(2, 3, 2, 2)), columns=["t", "x", "u", "e"])
    chance, means = rng.uniform(0.1, 0.9, (3, 2))[cells.x, cells.u], rng.normal(size=(2, 3, 2))
    cells["y"] = means[cells.t, cells.x, cells.u] + 2 * cells.e - 1
    cells["p"] = np.where(cells.t, chance, 1 - chance) / 12
    short, long = (
        study(asm.Population(cells, "p"), estimand, held).relax(asm.VarianceShares())
        for held in (["x"], ["x", "u"])
    )
    (a, b), (c, d) = (
        [
            next(v for k, v in m.formula().lower.values.items() if k.name == name)
            for m in (short, long)
        ]
        for name in ("sigma2", "nu2")
    )
    effects = (means[1] - means[0])[cells.x, cells.u]
    truth = np.average(effects, weights=cells.p * (1 if estimand == ATE else cells.t))
    assert b == approx(1)
    assert long.baseline.lower == approx(truth)
    bounds = short.at(cf_y=1 - b / a, cf_d=1 - c / d)
    assert truth in bounds
    assert bounds.ci().pieces == bounds.pieces


@pytest.mark.parametrize("estimand", [ATE, ATT, asm.Contrast({"t": 1, "s": -2}, "y")])
def test_errors_equal_the_derivatives_in_the_row_weights(study, frame, estimand):
    data = frame[:60].assign(g0=frame.a, g1=frame.a + 1, m=0.3 + 0.3 * frame.s, k=0.5)
    estimator = asm.AIPW(("g0", "g1"), "m")
    if isinstance(estimand, asm.Contrast):
        estimator = asm.PartiallyLinear("g0", ("m", "k"))

    def bounds(weights):
        plain = study(
            asm.Data(data.assign(w=weights), weights="w"),
            estimand,
            estimator=estimator,
            errors="HC1",
        )
        return plain.relax(asm.VarianceShares()).at(cf_y=0.5, cf_d=0.4)

    here = bounds(np.ones(60))
    slopes = [(bounds(1 + 1e-6 * row).lower - here.lower) / 1e-6 for row in np.eye(60)]
    error = (here.lower - here.ci().lower) / stats.norm.ppf(0.975)
    assert error == approx(np.linalg.norm(slopes), rel=1e-4)


def test_confidence_sets_are_nested_even_where_the_error_falls(study):
    data = pd.DataFrame({"t": [1] * 4 + [0] * 6, "y": [90, 1, 1, 1, 0, 1, -1, 0, 1, -1]})
    grid = study(data, ATE).relax(asm.VarianceShares()).fix(cf_y=1)
    grid = grid.grid(0.999, cf_d=np.linspace(0, 0.9, 50))
    assert (np.diff(grid.ci_lower) <= 0).all()
    assert (np.diff(grid.ci_upper) >= 0).all()


def test_forests_repeat_whatever_the_row_order(study, frame):
    forests = asm.AIPW(RandomForestRegressor(5), RandomForestClassifier(5, max_depth=2), folds=2)
    first, second = (
        study(data, ATE, ["a", "b"], estimator=forests).relax(asm.VarianceShares())
        for data in (frame, frame.sample(frac=1, random_state=1))
    )
    assert first.robustness(0.9).value == second.robustness(0.9).value
    assert pickle.loads(pickle.dumps(first.surface)).scale == first.surface.scale


@pytest.mark.parametrize("estimator", [asm.AIPW(), asm.PartiallyLinear(), asm.AIPW(folds=1)])
def test_counts_are_cross_fitted_as_the_units_they_stand_for(study, frame, estimator):
    cells = frame.groupby(["g", "s", "t", "event"]).size().reset_index(name="n")
    counted, listed = (
        study(data, asm.ATE("t", "event"), ["g", "s"], estimator=estimator).bounds().ci().pieces[0]
        for data in (asm.Data(cells, counts="n"), frame)
    )
    assert counted == approx(listed, rel=1e-9)


def test_a_level_that_a_fold_never_sees_is_no_error(study, frame):
    data = frame.assign(g=frame.g.where(frame.index > 0, "east"))
    assert 1.5 in study(data, ATE, ["a", "b", "g"], estimator=asm.AIPW()).bounds().ci()
    with pytest.raises(asm.InputError, match="'a', 'c' are collinear"):
        study(data.assign(c=2 * data.a), ATE, ["a", "c"], estimator=asm.AIPW()).bounds()


def test_an_unpenalised_propensity_that_overfits_is_refused(study, frame):
    data = frame.assign(school=pd.Categorical(np.arange(400) % 80))
    with pytest.raises(asm.Refused, match="overfits.*rare levels of 'school'"):
        study(data, ATE, ["a", "school"], straight=True).relax(asm.VarianceShares())
    penalised = asm.AIPW(propensity=LogisticRegression(C=0.1))
    for estimator in (penalised, None):
        assert 1.5 in study(data, ATE, ["a", "b", "school"], estimator=estimator).bounds().ci(0.99)


@pytest.mark.parametrize("estimand", [ATE, ATT])
def test_benchmarks_reach_the_bounds_and_show_their_spread(study, frame, estimand):
    model = study(frame, estimand, ["a", "b"]).relax(asm.VarianceShares())
    row = model.benchmark("a", times=0.5).iloc[0]
    assert row.splits == 5
    assert row.cf_d_min < 2 * row.cf_d < row.cf_d_max
    assert row.lower == model.at(cf_y=row.cf_y, cf_d=row.cf_d).lower < model.baseline.lower
    typed = model.with_benchmarks({"paper": {"cf_y": 0.1, "cf_d": 0.4}}).benchmark(times=[2, 3])
    assert typed["feasible"].tolist() == [True, False]


def test_a_gain_above_one_is_possible_only_in_part(study, frame):
    data = frame.assign(t=3 * frame.a + frame.b)
    model = study(data, ATE, ["a"], estimator=asm.OLS()).relax(asm.VarianceShares())
    explained = data.t.corr(data.a) ** 2
    table = model.benchmark(times=[0.01, 1])
    assert table["cf_d"][0] == approx(0.01 * explained / (1 - explained))
    assert table["feasible"].tolist() == [True, False]


def test_a_covariate_without_a_gain_is_said_to_be_no_yardstick(study, frame):
    blind = study(frame, ATE, ["a", "w"], estimator=asm.AIPW(DummyRegressor()))
    row = blind.relax(asm.VarianceShares()).benchmark("w").iloc[0]
    assert row.cf_y == 0
    assert np.isnan(row.rho)
    assert "no benchmark" in row.custom


def test_clipping_and_a_bad_propensity_are_reported(study, frame):
    data = frame.assign(g0=0.0, g1=0.0, m=0.001 + 0.998 * (1 - frame.t))
    model = study(data, ATE, estimator=asm.AIPW(("g0", "g1"), "m")).relax(asm.VarianceShares())
    assert "400 of 400 propensities were clipped" in model.baseline.reason
    assert "fit so badly" in model.baseline.reason
    with pytest.raises(asm.Refused, match="Supplied predictions"):
        model.benchmark()


def test_bad_input_is_named(study, frame):
    weighted = asm.Data(frame, weights="w")
    for data, estimand, estimator, message in (
        (frame, ATE, asm.AIPW(outcome="a"), "2 columns"),
        (frame, ATE, asm.Standardized(), "AIPW"),
        (frame, asm.ATE("site", "y"), asm.AIPW(), "takes 40 values"),
        (
            frame.assign(t=frame.b),
            ATE,
            asm.PartiallyLinear(),
            "'t' and the covariates 'b' are collinear",
        ),
        (weighted, ATE, asm.AIPW(KNeighborsRegressor()), "sample_weight"),
    ):
        with pytest.raises(asm.InputError, match=message):
            study(data, estimand, ["b"], estimator=estimator).relax(asm.VarianceShares())
