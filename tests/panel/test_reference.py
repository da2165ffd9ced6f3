"""Event studies against recorded answers."""

import numpy as np
import pytest

import assumptio as asm
from tests.reference import case


def typed(name, weights=None):
    recorded = case("panel", name)
    inputs = recorded["inputs"]
    if "same_as" in inputs:
        inputs = case("panel", inputs["same_as"])["inputs"]
    weights = recorded["settings"]["weights"] if weights is None else weights
    times = [*range(-inputs["pre"] - 1, -1), *range(len(weights))]
    coefficients = dict(zip(times, inputs["coefficients"], strict=True))
    study = asm.event_study(coefficients, inputs["covariance"], dict(enumerate(weights)))
    return study, recorded["settings"], recorded["expected"], recorded["tolerance"]


def near(answer, expected, tolerance):
    if expected is None:
        assert answer.empty
    else:
        assert [answer.lower, answer.upper] == pytest.approx(expected, abs=tolerance)


def test_the_castle_event_study():
    castle = pytest.importorskip("causaldata").castle.load_pandas().data
    recorded = case("panel", "did-castle-staggered")
    expected = recorded["expected"]

    def study(errors):
        return asm.Study(
            "post -> l_homicide; post <-> l_homicide",
            asm.DynamicATT("post", "l_homicide"),
            data=asm.Data(castle, unit="sid", time="year"),
            assume=asm.ParallelTrends(window=(-4, 2)),
            errors=errors,
        )

    events = study("HC1").event_study()
    assert events.to_frame()["time"].tolist() == recorded["settings"]["event_times"]
    np.testing.assert_allclose(events.to_frame()["estimate"], expected["coefficients"], 1e-6)
    np.testing.assert_allclose(events.to_frame()["se"], expected["se"], 1e-6)
    np.testing.assert_allclose(events.covariance, expected["covariance"], 1e-6)
    jackknife = study("robust").event_study().to_frame()["se"]
    np.testing.assert_allclose(jackknife, expected["se_jackknife"], 1e-6)
    bounds = study("HC1").relax(asm.RelativeMagnitudes()).at(Mbar=0.5)
    near(bounds, expected["identified"], 1e-8)
    near(bounds.ci(), expected["hybrid"], recorded["tolerance"]["hybrid_abs"])


def test_medicaid_under_relative_magnitudes():
    study, settings, expected, tolerance = typed("did-medicaid-rm")
    model = study.relax(asm.RelativeMagnitudes())
    for at, mbar in enumerate(settings["mbar"]):
        near(model.at(Mbar=mbar).ci(), expected["hybrid"][at], tolerance["hybrid_abs"])
        near(model.at(Mbar=mbar).ci(), expected["printed"][at], tolerance["printed_abs"])
    assert model.robustness(0.95).value == pytest.approx(expected["breakdown_hybrid"], abs=0.01)


def test_medicaid_under_smoothness():
    study, settings, expected, tolerance = typed("did-medicaid-sd")
    model = study.relax(asm.Smoothness())
    for at, limit in enumerate(settings["m"]):
        near(model.at(M=limit).ci(), expected["flci"][at], tolerance["abs"])
        near(model.at(M=limit).ci(), expected["printed"][at], tolerance["printed_abs"])
    assert model.robustness(0.95).value == pytest.approx(expected["breakdown_flci"], abs=1e-6)


def test_the_tax_cut_under_relative_magnitudes():
    study, settings, expected, tolerance = typed("did-vat-rm")
    model = study.relax(asm.RelativeMagnitudes())
    for at, mbar in enumerate(settings["mbar"]):
        bounds = model.at(Mbar=mbar)
        near(bounds, expected["identified"][at], 1e-8)
        near(bounds.ci(), expected["hybrid"][at], tolerance["hybrid_abs"])
        near(bounds.ci(method="wald"), expected["wald_union"][at], 1e-8)
    assert model.robustness().value == pytest.approx(expected["breakdown_identified"])
    assert model.robustness(0.95).value == pytest.approx(expected["breakdown_hybrid"], abs=0.01)
    wald = model.using("wald").robustness(0.95).value
    assert wald == pytest.approx(expected["breakdown_wald_union"])


def test_an_interval_far_from_zero_is_not_cut_short():
    study, settings, expected, tolerance = typed("did-vat-rm-average-beyond-grid")
    bounds = study.relax(asm.RelativeMagnitudes()).at(Mbar=settings["mbar"])
    near(bounds, expected["identified"], 1e-8)
    near(bounds.ci(), expected["hybrid"], tolerance["hybrid_abs"])
    near(bounds.ci(method="wald"), expected["wald_union"], 1e-8)


def test_the_tax_cut_under_smoothness():
    study, settings, expected, tolerance = typed("did-vat-sd")
    model = study.relax(asm.Smoothness())
    for at, limit in enumerate(settings["m"]):
        near(model.at(M=limit), expected["identified"][at], 1e-8)
        near(model.at(M=limit).ci(), expected["flci"][at], tolerance["abs"])
    assert model.baseline.refutation.fits_from == pytest.approx(expected["feasible_from"])
    assert model.robustness(0.95).value == pytest.approx(expected["breakdown_flci"], abs=1e-5)
    mirrored = typed("did-vat-sd", [-1, 0, 0, 0])[0].relax(asm.Smoothness()).at(M=0.1)
    near(mirrored.ci(), expected["flci_negated_weights_at_m_0_1"], tolerance["abs"])


@pytest.mark.parametrize("at", range(5))
def test_signs_and_directions(at):
    study, settings, expected, tolerance = typed("did-vat-restrictions")
    stated = settings["restrictions"][at]
    shape = {key: stated[key] for key in ("sign", "monotone") if key in stated}
    if stated["family"] == "relative_magnitudes":
        relaxation = asm.RelativeMagnitudes(**shape)
    else:
        relaxation = asm.Smoothness(**shape, relative="mbar" in stated)
    limit = {"Mbar": stated["mbar"]} if "mbar" in stated else {"M": stated["m"]}
    bounds = study.relax(relaxation).at(**limit)
    near(bounds, expected["identified"][at], tolerance["abs"])
    near(bounds.ci(), expected["hybrid"][at], tolerance["hybrid_abs"])


@pytest.mark.parametrize("kind", ["levels", "steps"])
def test_bounded_variation(kind):
    study, settings, expected, tolerance = typed("did-vat-bounded-variation")
    bounds = study.relax(asm.BoundedVariation(steps=kind == "steps")).at(B=settings["bound"])
    near(bounds, expected[kind]["identified"], tolerance["abs"])
    near(bounds.ci(), expected[kind]["flci"], tolerance["abs"])
