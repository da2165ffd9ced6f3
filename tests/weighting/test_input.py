"""What is refused, and what is reported."""

import numpy as np
import pandas as pd
import pytest

import assumptio as asm


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: asm.MSM("sharp"), "method must be one of"),
        (lambda: asm.MSM(draws=100), "belongs to MSM.method='hajek'"),
        (lambda: asm.MSM("balancing", balance="age"), "unless a list"),
        (lambda: asm.MSM("hajek", draws=3), "at least 20"),
        (lambda: asm.MSM(benchmark_quantile=95), "at most 1"),
        (lambda: asm.cvar_gap([1, 2], 0.5), "at least 1"),
        (lambda: asm.cvar_gap([1, np.nan], 2), "missing"),
        (lambda: asm.cvar_gap([], 2), "not empty"),
        (lambda: asm.rosenbaum_bracket(Lambda=2, Gamma=2), "either"),
        (lambda: asm.Experiment(1, se=-1), "at least 0"),
        (lambda: asm.published(1.0).relax(asm.MSM()), "rows of data"),
    ],
)
def test_bad_declarations(make, message):
    with pytest.raises(asm.InputError, match=message):
        make()


@pytest.mark.parametrize(
    ("relaxation", "options", "message"),
    [
        (asm.MSM(), {"estimator": asm.OLS()}, "cannot use OLS"),
        (asm.MSM(), {"estimator": asm.Standardized()}, "cannot use Standardized"),
        (asm.MSM(), {"errors": "classical"}, "classical"),
        (asm.MSM("dvds", of=asm.MissingAtRandom("y")), {}, "No value of 'y' is missing"),
        (asm.MSM("dvds"), {"estimand": asm.RiskRatio("z", "y")}, "never negative"),
        (asm.MSM("balancing", balance=["y"]), {}, "only covariates that are adjusted"),
        (asm.MSM("hajek", augmented=False), {"estimator": asm.AIPW(("x", "y"))}, "would ignore"),
        (asm.MSM(), {"estimator": asm.AIPW(propensity="x")}, "between 0 and 1"),
    ],
)
def test_refusals(study_of, gaussian, relaxation, options, message):
    with pytest.raises(asm.InputError, match=message):
        study_of(gaussian(100), **options).relax(relaxation)


@pytest.mark.parametrize("method", ["dvds", "balancing", "hajek"])
def test_unusable_covariates_are_named(study_of, gaussian, method):
    frame = gaussian(200)
    with pytest.raises(
        asm.InputError, match="separate the arms.*no row with z = 1 where x is below"
    ):
        study_of(frame.assign(z=frame["x"] > 0)).relax(asm.MSM(method))
    with pytest.raises(asm.InputError, match="'w', 'x' are collinear"):
        study_of(frame.assign(w=2 * frame["x"]), None, ("x", "w")).relax(asm.MSM(method))
    graph, recording = "x -> y", asm.MissingAtRandom("y")
    for y, message in ((frame["y"].where(frame["x"] > 0), "separate"), (np.nan, "all 200 rows")):
        with pytest.raises(asm.InputError, match=message):
            asm.Study(graph, asm.Mean("y"), data=frame.assign(y=y), assume=recording).relax(
                asm.MSM(method)
            )


def test_controls_with_no_counterpart_do_not_hinder_an_att(study_of, gaussian):
    frame = gaussian(300)
    frame["w"] = (frame["z"] == 0) & (np.arange(300) < 100)
    whole = study_of(frame, asm.ATT("z", "y"), ("x", "w")).relax(asm.MSM("hajek"))
    rest = study_of(frame[~frame["w"]], asm.ATT("z", "y")).relax(asm.MSM("hajek"))
    assert whole.at(Lambda=2).pieces[0] == pytest.approx(rest.at(Lambda=2).pieces[0], abs=1e-6)


def test_clipping_and_rare_levels_are_reported(study_of, gaussian):
    frame = gaussian(300)
    frame["w"] = frame.index.isin(frame.index[frame["z"] == 0][:3])
    notes = " ".join(
        study_of(frame, None, ("x", "w"), straight=True).relax(asm.MSM()).baseline.notes
    )
    assert "clipped to [0.01, 0.99]" in notes
    assert "do not vary freely among the rows fitted where z = 1" in notes


def test_failed_draws_are_counted(study_of):
    frame = pd.DataFrame({"z": [1, 1, *[0] * 30], "y": np.arange(32.0)})
    bounds = study_of(frame, None, (), errors="HC1").relax(asm.MSM("hajek")).at(Lambda=2)
    assert "bootstrap draws had an empty arm" in bounds.reason
    assert bounds.ci().pieces == ((-np.inf, np.inf),)


def test_an_unused_assumption_is_named(study_of, gaussian):
    bounds = study_of(gaussian(200), assume=asm.MTR()).relax(asm.MSM("dvds")).at(Lambda=2)
    assert (bounds.sharpness, bounds.unused) == ("conservative", (asm.MTR(),))


def test_the_conventional_headline_gives_a_bracket(study_of, gaussian):
    headline = study_of(gaussian(300)).relax(asm.MSM()).robustness()
    assert "between Λ* and its square" in headline.definition
    bracket = asm.rosenbaum_bracket(Lambda=headline.value)
    assert (bracket.lower, bracket.upper) == pytest.approx((headline.value, headline.value**2))
