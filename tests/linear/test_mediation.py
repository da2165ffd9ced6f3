"""Mediated effects over rho, against the mediation package's values and simulated truths."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import assumptio as asm
from benchmarks.linear_models import model_of
from tests import reference

GRAPH = "x -> {t m y}; t -> m -> y; t -> y"
INDUCED = model_of({"t m": 0.8, "m y": -0.6, "t y": 0.3, "t l": -0.4, "l m": 0.7, "l y": 0.5})


def simulate(n, rho=0.5, theta=0.0, seed=0):
    rng = np.random.default_rng(seed)
    x, first, second = rng.normal(size=(3, n))
    t = 1.0 * (x + rng.normal(size=n) > 0)
    m = 1 + 0.5 * t + 0.3 * x + first
    y = 0.3 * t + (0.4 + theta * t) * m - 0.2 * x + rho * first + np.sqrt(1 - rho**2) * second
    return pd.DataFrame({"x": x, "t": t, "m": m, "y": y})


def over_rho(data, kind=asm.NIE, interaction=False, errors="robust", **options):
    estimator = asm.ProductOfCoefficients("m", interaction=interaction)
    estimand = kind("t", "y", mediator="m", **options)
    study = asm.Study(GRAPH, estimand, data=data, estimator=estimator, errors=errors)
    return study.relax(asm.Correlated("m", "y"))


@pytest.mark.parametrize("name", ["jobs", "jobs_interaction", "framing", "framing_interaction"])
def test_reference(name):
    case = reference.case("designs", f"mediation_{name}")
    settings, expected = case["settings"], case["expected"]
    frame, m = reference.frame("designs", case["data"]), settings["mediator"]
    y, covariates = (
        settings["outcome_model"].split()[0],
        settings["mediator_model"].split(" + ")[1:],
    )
    graph = f"{{{' '.join(covariates)}}} -> {{{m} {y}}}; treat -> {m} -> {y}; treat -> {y}"
    estimator = asm.ProductOfCoefficients(m, interaction="interaction" in name)
    for key in ("nde0", "nde1", "nie1", "nie0"):
        estimand = getattr(asm, key[:3].upper())("treat", y, mediator=m, at=int(key[3]))
        study = asm.Study(graph, estimand, data=frame, estimator=estimator, errors="classical")
        model = study.relax(asm.Correlated(m, y))
        assert model.grid(rho=settings["rho"])["lower"].tolist() == pytest.approx(
            expected[key], abs=1e-8
        )
        assert model.formula().evaluate(rho=np.array(settings["rho"])) == pytest.approx(
            expected[key], abs=1e-8
        )
    error = (model.at().ci().upper - model.at().lower) / stats.norm.ppf(0.975)
    assert error == pytest.approx(expected["se_nie0_at_rho_zero"], abs=1e-8)
    if name == "jobs":
        assert model.robustness().value == pytest.approx(-0.273470, abs=1e-6)
        assert model.tipping_point(level=0.95).status == "already"


@pytest.mark.parametrize(
    ("kind", "options", "truth"),
    [
        (asm.NIE, {}, 0.5 * 0.7),
        (asm.NIE, {"at": 0}, 0.5 * 0.4),
        (asm.NDE, {}, 0.3 + 0.3 * 1),
        (asm.NDE, {"at": 1}, 0.3 + 0.3 * 1.5),
        (asm.CDE, {"at": 2}, 0.3 + 0.3 * 2),
        (asm.NIE, {"contrast": (1, 0)}, -0.5 * 0.4),
    ],
)
def test_the_true_rho_recovers_the_true_effect(kind, options, truth):
    bounds = over_rho(simulate(100_000, theta=0.3), kind, interaction=True, **options).at(rho=0.5)
    assert truth in bounds.ci(0.999)
    assert bounds.lower == pytest.approx(truth, abs=0.02)


def test_a_dose_contrast_and_the_sum_of_the_parts():
    frame = simulate(500).assign(t=lambda f: f["t"] + 0.5 * f["x"] ** 2)
    total = 3 * smf.ols("y ~ t + x", frame).fit().params["t"]
    parts = [
        over_rho(frame, kind, contrast=(1, 4)).at(rho=0.6).lower for kind in (asm.NIE, asm.NDE)
    ]
    assert sum(parts) == pytest.approx(total)
    assert parts[0] == pytest.approx(3 * over_rho(frame).at(rho=0.6).lower)


def test_rho_star_is_the_partial_correlation_and_exact():
    frame = simulate(800)
    model = over_rho(frame)
    residuals = [smf.ols(f"{v} ~ t + x", frame).fit().resid for v in "my"]
    headline, tip = model.robustness(), model.tipping_point(level=0.95)
    assert (headline.name, headline.value) == (
        "ρ*",
        pytest.approx(np.corrcoef(residuals)[0, 1], abs=1e-12),
    )
    assert model.tipping_point().guarantee == tip.guarantee == "exact"
    assert model.at(**tip.at).ci().lower == pytest.approx(0, abs=1e-12)
    loses, regains = model.tipping_point(claim=asm.Excludes(0), level=0.95).crossings
    assert 0 < loses < headline.value < regains
    assert model.at(rho=regains).ci().upper == pytest.approx(0, abs=1e-9)
    assert "explained" not in repr(headline) + repr(model.at(rho=0.3))


def test_classical_errors_count_kappa():
    frame = simulate(600)
    first, second = smf.ols("m ~ t + x", frame).fit(), smf.ols("y ~ t + m + x", frame).fit()
    kappa = np.sqrt(second.ssr / first.ssr) * 0.8 / 0.6
    a, b = first.params["t"], second.params["m"]
    of_a, of_b = first.bse["t"] ** 2 * first.df_resid, second.bse["m"] ** 2 * second.df_resid
    error = np.sqrt(((b - kappa) ** 2 * of_a + a**2 * (of_b + kappa**2)) / 599)
    ci = over_rho(frame, errors="classical").at(rho=0.8).ci()
    assert ci.upper == pytest.approx(a * (b - kappa) + stats.norm.ppf(0.975) * error)


def test_errors_with_an_interaction_are_the_jackknifes_and_ignore_centring():
    frame = simulate(3000, theta=1.0).assign(g=np.arange(3000) % 50)

    def at(frame):
        return over_rho(asm.Data(frame, cluster="g"), asm.NDE, interaction=True).at(rho=0.7)

    left_out = [at(frame[frame["g"] != g]).lower for g in range(50)]
    assert (at(frame).ci().upper - at(frame).lower) / 2.0096 == pytest.approx(
        np.std(left_out) * 7, rel=0.02
    )
    assert at(frame.assign(x=frame["x"] + 50)).ci().upper == pytest.approx(at(frame).ci().upper)


def test_a_confounder_that_descends_from_the_treatment():
    data = asm.Covariance(INDUCED.covariance)
    natural = asm.Study(INDUCED.text, asm.NIE("t", "y", mediator="m"), data=data)
    with pytest.raises(asm.Refused, match="'l' descends from the treatment"):
        natural.relax(asm.Correlated("m", "y"))
    assert natural.assuming(asm.Linear()).bounds().lower == pytest.approx(-0.6 * (0.8 - 0.28))
    controlled = asm.Study(INDUCED.text, asm.CDE("t", "y", mediator="m"), data=data)
    assert controlled.bounds().lower == pytest.approx(0.3 - 0.2)


def test_a_latent_one_needs_linearity_and_rho():
    data = asm.Covariance(INDUCED.covariance.drop(index="l", columns="l"))
    study = asm.Study("l [latent]; " + INDUCED.text, asm.NIE("t", "y", mediator="m"), data=data)
    relaxation = asm.Correlated("m", "y", scale="covariance")
    with pytest.raises(asm.Refused, match="descends from the treatment"):
        study.relax(relaxation)
    assert study.assuming(asm.Linear()).relax(relaxation).at(omega=0.35).lower == pytest.approx(
        -0.312
    )


def test_an_unrelaxed_study_is_the_neutral_point():
    frame = simulate(300)
    study = asm.Study(GRAPH, asm.NIE("t", "y", mediator="m"), data=frame)
    assert study.bounds().ci().pieces[0] == pytest.approx(
        over_rho(frame, interaction=True).at().ci().pieces[0]
    )
    assert "but for the term t*m" in repr(study.assumptions())
