"""Sets and intervals under restrictions on trends, against other solvers and their own promises."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import assumptio as asm
from tests.panel.panels import panel, study, typed

SEEDS = st.integers(0, 10_000)
WEIGHTS = st.sampled_from([0, 2, (0, 1, 2), ((0, 1.0), (2, -1.0)), ((0, -0.3), (1, 0.9))])
DIRECTIONS = st.sampled_from([None, 1, -1])


def linear_program(values, weights, order, allowed, sign, monotone):
    """Solve for the whole path of the bias, whose earlier part is the coefficients'."""
    path = np.eye(7)
    limited = np.diff(path, order, axis=0)[-3:]
    rows = [limited, -limited, -(sign or 0) * path[4:], -(monotone or 0) * np.diff(path, axis=0)]
    room = np.append(np.full(6, allowed), np.zeros(9))
    fixed = [(v, v) for v in (*values[:3], 0)] + [(None, None)] * 3
    cost = np.append(np.zeros(4), weights)
    ends = [optimize.linprog(s * cost, np.vstack(rows), room, bounds=fixed) for s in (-1, 1)]
    if ends[0].status:
        return None
    return [weights @ values[3:] - cost @ end.x for end in ends]


@given(SEEDS, WEIGHTS, DIRECTIONS, DIRECTIONS, st.booleans(), st.sampled_from([0.05, 0.6, 2.0]))
def test_sets_are_those_of_a_linear_program(seed, periods, sign, monotone, smooth, limit):
    _, values, covariance = typed(seed)
    if monotone:
        values[:3] = -monotone * np.sort(np.abs(values[:3]))[::-1]
    times = [-4, -3, -2, 0, 1, 2]
    built = asm.event_study(dict(zip(times, values, strict=True)), 1e-12 * covariance, periods)
    weights = np.array([built.estimand.weights.get(time, 0) for time in range(3)])
    earlier = np.abs(np.diff(np.append(values[:3], 0), 1 + smooth)).max()
    if smooth:
        bounds = built.relax(asm.Smoothness(sign, monotone)).at(M=limit)
        expected = linear_program(values, weights, 2, limit, sign, monotone)
        expected = expected if earlier <= limit else None
    else:
        bounds = built.relax(asm.RelativeMagnitudes(sign, monotone)).at(Mbar=limit)
        expected = linear_program(values, weights, 1, limit * earlier, sign, monotone)
    if expected is None:
        assert bounds.empty
        assert bounds.refutation.rejected
    else:
        assert [bounds.lower, bounds.upper] == pytest.approx(expected, abs=1e-7)


@settings(max_examples=12)
@given(SEEDS, WEIGHTS, st.sampled_from([0.0, 0.01, 0.1]), st.integers(1, 6))
def test_no_estimator_gives_a_shorter_fixed_length(seed, periods, limit, earlier):
    built, values, covariance = typed(seed, earlier, periods=periods)
    second = np.diff(np.insert(np.eye(earlier + 3), earlier, 0, axis=0), 2, axis=0)
    weights = np.array([built.estimand.weights.get(time, 0) for time in range(3)])
    later = np.linalg.solve(second[-3:, earlier:].T, weights)

    def line(parts):
        return np.append(parts[: earlier - 1] - parts[earlier - 1 :], later) @ second

    def half_length(parts):
        deviation = np.sqrt(line(parts) @ covariance @ line(parts))
        bias = limit * (parts.sum() + np.abs(later).sum())
        return deviation * stats.foldnorm.ppf(0.95, bias / deviation)

    best = np.zeros(2 * earlier - 2)
    if best.size:
        options = {"bounds": [(0, None)] * best.size, "method": "SLSQP", "tol": 1e-13}
        best = optimize.minimize(half_length, best, **options).x
    interval = built.relax(asm.Smoothness()).at(M=limit).ci()
    assert (interval.upper - interval.lower) / 2 == pytest.approx(half_length(best), rel=1e-6)
    assert (interval.upper + interval.lower) / 2 == pytest.approx(line(best) @ values, abs=2e-3)


@given(SEEDS, WEIGHTS, st.sampled_from([0.3, 1.0, 5.0]), st.sampled_from([1e-6, 1e6]))
def test_the_hybrid_holds_the_set_and_follows_the_scale(seed, periods, limit, scale):
    bounds = typed(seed, periods=periods)[0].relax(asm.RelativeMagnitudes()).at(Mbar=limit)
    interval = bounds.ci()
    assert interval.lower < bounds.lower <= bounds.upper < interval.upper
    assert interval.covers == "parameter"
    whole = bounds.ci(covers="set")
    assert whole.lower < interval.lower < interval.upper < whole.upper
    other = typed(seed, periods=periods, scale=scale)[0].relax(asm.RelativeMagnitudes())
    np.testing.assert_allclose(
        np.array(other.at(Mbar=limit).ci().pieces) / scale, interval.pieces, atol=1e-7
    )


@pytest.mark.parametrize("treated", [3, 60])
@pytest.mark.parametrize("relaxation", [asm.RelativeMagnitudes(), asm.BoundedVariation()])
def test_the_neutral_point_is_the_baseline_with_its_interval(treated, relaxation):
    built = study(panel([4] * treated + [None] * 50), [0, 1])
    neutral = built.relax(relaxation).baseline
    assert neutral.lower == neutral.upper == pytest.approx(built.bounds().lower)
    np.testing.assert_allclose(neutral.ci().pieces, built.bounds().ci().pieces, rtol=1e-6)
    assert neutral.p_value() == pytest.approx(built.bounds().p_value(), rel=1e-5, abs=1e-14)
    assert ("Wald" in neutral.estimator) == (treated == 3)


@pytest.mark.parametrize(
    "relaxation",
    [asm.RelativeMagnitudes(), asm.Smoothness(), asm.Smoothness(relative=True)],
    ids=repr,
)
def test_the_formula_is_the_computation(relaxation):
    model = typed(3, periods={0: 0.123456789, 2: -1})[0].relax(relaxation)
    at = {model.parameters[0].name: 0.9}
    asm.check_surface(model, [at])
    assert model.formula().evaluate(at) == pytest.approx(model.at(**at).pieces[0], rel=1e-12)
    assert pickle.loads(pickle.dumps(model.surface)).sets(np.ones((1, 1))).lower < 0.5


def test_noise_alone_does_not_empty_a_set():
    built, values, covariance = typed(1)
    model = built.relax(asm.Smoothness())
    bounds = model.at(M=0)
    assert "within sampling noise" in bounds.reason
    # The nearest straight line is that of generalised least squares.
    design = np.column_stack([[-3, -2, -1, 1, 2, 3], np.eye(6)[:, 3:]])
    precision = np.linalg.inv(covariance)
    fit = np.linalg.solve(design.T @ precision @ design, design.T @ precision @ values)
    assert bounds.lower == bounds.upper == pytest.approx(fit[1])
    with pytest.raises(asm.Refused, match="no earlier change of slope passes M"):
        model.formula().evaluate(M=0)


def test_a_true_restriction_is_rejected_at_the_stated_rate():
    covariance = 0.01 * (np.eye(4) + 1)
    draws = np.random.default_rng(0).multivariate_normal(np.zeros(4), covariance, 400)
    studies = [
        asm.event_study(dict(zip([-4, -3, -2, 0], b, strict=True)), covariance) for b in draws
    ]
    for relaxation in asm.Smoothness(), asm.RelativeMagnitudes(monotone=1):
        assert 0.02 < np.mean([each.relax(relaxation).at().empty for each in studies]) < 0.08


def test_smoothness_takes_out_a_straight_trend_and_relative_magnitudes_allow_it():
    built = study(panel([4] * 5 + [None] * 5, noise=0, drift=0.5), periods=1)
    assert built.bounds().lower == pytest.approx(3)
    assert built.relax(asm.Smoothness()).at(M=0).ci().pieces[0] == pytest.approx((2, 2))
    assert built.relax(asm.RelativeMagnitudes()).at(Mbar=1).pieces[0] == pytest.approx((2, 4))
    assert built.relax(asm.RelativeMagnitudes(monotone=-1)).at(Mbar=1).empty


def test_no_limit_leaves_what_the_sign_says():
    built, values, _ = typed(0)
    bounds = built.relax(asm.RelativeMagnitudes(sign="positive")).at(Mbar=np.inf)
    assert bounds.pieces[0] == pytest.approx((-np.inf, values[3]))


def test_a_long_study_drops_a_restriction_from_the_interval_and_says_so():
    built = typed(0, 3, 14, periods=range(14))[0]
    restricted = built.relax(asm.Smoothness(monotone=1)).at(M=1)
    assert "no use of sign= or monotone=" in restricted.estimator
    assert restricted.ci().pieces == built.relax(asm.Smoothness()).at(M=1).ci().pieces


def test_a_stated_bias_moves_the_set_and_its_interval():
    built = typed(0)[0]
    alone = built.relax(asm.RelativeMagnitudes())
    both = built.relax(asm.RelativeMagnitudes(), asm.Bias(asm.Parameter("b")))
    moved = both.at(Mbar=1, b=0.25)
    np.testing.assert_allclose(moved.ci().pieces, np.array(alone.at(Mbar=1).ci().pieces) - 0.25)
    assert moved.ci().covers == "parameter"
    assert "no confounding" not in moved.reason
    lost = alone.tipping_point(claim=asm.Above(0.25)).at["Mbar"]
    assert both.fix(b=0.25).tipping_point().at["Mbar"] == pytest.approx(lost)
    assert both.frontier("Mbar", "b", points=10).to_frame()["b"].max() > 0.5


def test_plots_and_reports(tmp_path):
    built = study(panel([3] * 20 + [5] * 20 + [None] * 30))
    ax = built.event_study().plot()
    drawn = np.concatenate([line.get_ydata() for line in ax.lines if line.get_marker() == "o"])
    np.testing.assert_allclose(drawn, built.event_study().to_frame()["estimate"])
    model = built.relax(asm.RelativeMagnitudes())
    text = asm.Report(model).save(tmp_path / "trends.md").read_text(encoding="utf-8")
    assert f"reaches {model.robustness().value:.2f} for the estimate" in text
