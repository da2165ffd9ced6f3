"""Benchmarks for Lambda, and floors from negative controls and experiments in any family."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy import special

import assumptio as asm

Z = special.ndtri(0.975)


@pytest.fixture(scope="module")
def frame(gaussian):
    frame, rng = gaussian(600), np.random.default_rng(5)
    return frame.assign(
        before=0.5 * frame["z"] + frame["x"] + rng.normal(size=600),
        noise=rng.normal(size=600),
        site=rng.choice(list("abc"), 600),
    )


def test_benchmarks_are_exponents_on_the_moves_in_the_odds(study_of, frame):
    model = study_of(frame, None, ("x", "site")).relax(asm.MSM())
    logits = [
        smf.logit(f"z ~ {rhs}", frame).fit(disp=0).fittedvalues for rhs in ("x + site", "x", "1")
    ]
    site, both = (np.exp((logits[0] - each).abs().max()) for each in logits[1:])
    table = model.benchmark(["site", ("x", "site")], times=[1, 2])
    assert table["Lambda"].tolist() == pytest.approx([site, site**2, both, both**2])
    assert table["lower"][1] == pytest.approx(model.at(Lambda=site**2).lower)
    tip = model.tipping_point(asm.Like("site"))
    assert site**tip.distance == pytest.approx(model.tipping_point().at["Lambda"])
    assert "exponent" in tip.path
    typed = model.with_benchmarks({"age": {"Lambda": 1.5}}).benchmark("age", times=2)
    assert typed["Lambda"][0] == pytest.approx(2.25)
    with pytest.raises(asm.InputError, match="Did you mean 'site'"):
        model.benchmark("sight")


@pytest.mark.parametrize("level", [None, 0.95])
@pytest.mark.parametrize(
    "relaxation",
    [asm.MSM(), asm.MSM("hajek"), asm.PartialR2(), asm.Bias(asm.Parameter("b"))],
    ids=repr,
)
def test_a_negative_control_tips_where_its_own_study_does(study_of, frame, relaxation, level):
    floor = study_of(frame).relax(relaxation).calibrate(asm.NegativeControl("before"), level)
    own = study_of(frame.assign(y=frame["before"])).relax(relaxation).robustness(level)
    assert (floor.status, floor.value) == ("found", pytest.approx(own.value))
    assert "no effect on before" in repr(floor)
    assert floor.to_frame()[floor.parameter][0] == floor.value


def test_a_clean_control_sets_no_floor(study_of, frame):
    model = study_of(frame, assume=asm.Support(-50, 50)).relax(asm.MSM())
    floor = model.calibrate(asm.NegativeControl("noise"), 0.95)
    assert (floor.status, floor.at) == ("already", {"Lambda": 1})


def test_a_control_that_was_adjusted_for_leaves_the_set(study_of, frame):
    study = asm.Study("x -> {z y}; z -> y; before -> y", asm.ATE("z", "y"), data=frame)
    floor = study.relax(asm.MSM()).calibrate(asm.NegativeControl("before"))
    plain = study_of(frame).relax(asm.MSM()).calibrate(asm.NegativeControl("before"))
    assert floor.value == pytest.approx(plain.value)
    assert "left out of the adjustment set" in repr(floor)


@pytest.mark.parametrize(
    ("evidence", "message"),
    [
        (asm.NegativeControl("x"), "no sign of hidden confounding"),
        (asm.NegativeControl("befor"), "Did you mean 'before'"),
        (asm.NegativeControl("site"), "With 'site' in the place of 'y'"),
        (asm.Experiment(0.3), "needs the experiment's error"),
        ("before", "NegativeControl.column"),
    ],
)
def test_unusable_evidence(study_of, frame, evidence, message):
    with pytest.raises(asm.InputError, match=message):
        study_of(frame).relax(asm.MSM()).calibrate(evidence, 0.95)


@pytest.mark.parametrize("estimate", [0.2, 1.9])
def test_an_experiment_is_reached_from_either_side(study_of, frame, estimate):
    model, trial = study_of(frame).relax(asm.MSM()), asm.Experiment(estimate, se=0.1)
    end = "lower" if estimate < 1 else "upper"
    assert getattr(model.at(**model.calibrate(trial).at), end) == pytest.approx(estimate)
    floor = model.calibrate(trial, 0.95)
    bounds = model.at(**floor.at)
    margin = np.hypot(getattr(bounds.ci(), end) - getattr(bounds, end), Z * 0.1)
    assert abs(getattr(bounds, end) - estimate) == pytest.approx(margin)
    assert floor.plot().get_xlabel() == "Lambda"


def test_two_errors_add_in_squares():
    model = asm.published(2.0, se=0.3).relax(asm.Confounder()).fix(effect=2)
    floor = model.calibrate(asm.Experiment(0.0, se=0.4), 0.95)
    assert floor.at == pytest.approx({"imbalance": (2 - Z * 0.5) / 2})


def test_a_ratio_is_compared_on_the_log_scale():
    model = asm.published(4.0, scale="RR").relax(asm.RiskRatioConfounder())
    factor = 4 / (1.5 * np.exp(Z * 0.1))
    floor = model.calibrate(asm.Experiment(1.5, se=0.1), 0.95)
    assert floor.value == pytest.approx(factor + np.sqrt(factor * (factor - 1)))


def test_an_experiment_out_of_reach_refutes_the_model(study_of, frame):
    floor = study_of(frame).relax(asm.MSM("hajek")).calibrate(asm.Experiment(40, se=1), 0.95)
    assert (floor.status, floor.at, floor.value) == ("refuted", None, np.inf)


def test_a_bounded_value_is_refuted_by_its_closed_form():
    model = asm.published(2.0, se=0.3).relax(asm.Bias(asm.Parameter("bias", lower=0, upper=1)))
    assert model.calibrate(asm.Experiment(0.0, se=0.4), 0.95).status == "refuted"
    assert model.calibrate(asm.Experiment(0.1, se=0.4), 0.95).value == pytest.approx(1.9 - Z * 0.5)


@pytest.mark.parametrize("evidence", [asm.NegativeControl("before"), asm.Experiment(0.3, se=0.1)])
def test_the_cost_of_a_move_is_no_part_of_the_evidence(study_of, frame, evidence):
    studies = (study_of(frame, asm.Contrast({"z": 1}, "y", cost=cost)) for cost in (0, 1))
    free, costly = (each.relax(asm.VarianceShares()).calibrate(evidence, 0.9) for each in studies)
    assert costly.value == free.value > 0
