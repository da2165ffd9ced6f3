"""Surveys, imputations and censored times, chained with the other steps and solvers."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest

import assumptio as asm
from tests.cohorts.test_surveys import DESIGN, jackknife, simulated
from tests.cohorts.worlds import DROPOUT, INDEPENDENT, cohort

RISK = asm.Risk("time", "status", by=2)
GRAPH = "g -> {t time}; t -> time"
RATES = {"sensitivity": 0.9, "specificity": 0.95}


def corrected_ends(frame, weights, limit):
    """Return the MSM's ends for the true outcome, from weighted cells."""
    cells = (
        frame.assign(w=weights, wy=weights * frame["event"]).groupby(["g", "t"])[["w", "wy"]].sum()
    )
    mass = cells["w"].unstack().to_numpy()
    risk = (cells["wy"].unstack().to_numpy() / mass - 0.05) / 0.85
    high = np.minimum(limit * risk, 1 - (1 - risk) / limit)
    low = np.maximum(risk / limit, 1 - limit * (1 - risk))
    least, most = (
        (mass * risk + mass[:, ::-1] * end).sum(axis=0) / mass.sum() for end in (low, high)
    )
    return np.array([least[1] - most[0], most[1] - least[0]])


@pytest.mark.parametrize("kind", ["strata", "replicates"])
def test_a_survey_with_a_misclassified_outcome_under_the_msm(kind):
    frame, replicated = jackknife(simulated())
    data = asm.Data(frame, **(DESIGN if kind == "strata" else replicated))
    study = asm.Study("g -> {t event}; t -> event", asm.ATE("t", "event"), data=data, errors="HC1")
    bounds = study.relax(asm.Misclassified("event"), asm.MSM()).at(Lambda=1.5, **RATES)
    ends = corrected_ends(frame, frame["weight"], 1.5)
    assert bounds.pieces[0] == pytest.approx(ends)

    replicates = replicated["replicates"]
    moves = [corrected_ends(frame, frame[name], 1.5) - ends for name in replicates.columns]
    errors = np.sqrt(replicates.constants @ np.square(moves))
    assert bounds.se == pytest.approx(errors, rel=0.01)
    assert bounds.dof == 20
    assert bounds.ci().pieces[0] == pytest.approx(ends + 2.086 * errors * [-1, 1], abs=0.004)


@pytest.mark.parametrize("estimator", [asm.OLS(), None], ids=repr)
@pytest.mark.parametrize("kind", ["units", "replicates"])
def test_a_units_pieces_stay_one_unit_of_a_survey(estimator, kind):
    """Correcting the outcome divides a difference, and so its error, by Youden's index."""
    units = simulated(), {"strata": "stratum", "weights": "weight"}
    frame, design = units if kind == "units" else jackknife(simulated())
    study = asm.Study(
        "g -> {t event}; t -> event", asm.ATE("t", "event"), data=asm.Data(frame, **design),
        errors="HC1", estimator=estimator,
    )  # fmt: skip
    corrected = study.relax(asm.Misclassified("event")).at(**RATES).ci()
    assert corrected.pieces[0] == pytest.approx(np.divide(study.bounds().ci().pieces[0], 0.85))


@cache
def world():
    """Return every true history, with its probability. Censoring depends on g, z and t."""
    rows = []
    for g, z, t, event, leaving in product((0, 1), (0, 1), (0, 1), (1, 2, 3), (1, 3)):
        treated = 0.2 + 0.1 * g + 0.5 * z
        hazard = 0.15 + 0.15 * g + 0.1 * t
        lost = 0.1 + 0.2 * g + 0.15 * t
        chances = (
            0.25, treated if t else 1 - treated, lost if leaving == 1 else 1 - lost,
            (1 - hazard) ** (event - 1) * (hazard if event < 3 else 1),
        )  # fmt: skip
        status = int(event <= leaving and event < 3)
        rows.append((g, z, t, min(event, leaving), status, int(event < 3), np.prod(chances)))
    return pd.DataFrame(rows, columns=["g", "z", "t", "time", "status", "y", "probability"])


def twins(graph, kind=asm.ATE, assume=()):
    """Return the study of the censored time, and that of the outcome which censoring hides."""
    data = asm.Population(world())
    censored = asm.Study(graph, kind("t", RISK), data=data, assume=[INDEPENDENT, *assume])
    return censored, asm.Study(graph.replace("time", "y"), kind("t", "y"), data=data, assume=assume)


@pytest.mark.parametrize(
    ("graph", "assume"),
    [
        (f"{GRAPH}; t <-> time", []),
        (f"{GRAPH}; t <-> time", [asm.MTR(), asm.MTS(given="g")]),
        (f"{GRAPH}; z -> t; t <-> time", []),
    ],
    ids=["no assumption", "shapes", "instrument"],
)
def test_programs_bound_a_risk_as_they_would_with_no_censoring(graph, assume):
    censored, complete = twins(graph, assume=assume)
    assert censored.bounds().pieces[0] == pytest.approx(complete.bounds().pieces[0], abs=1e-7)
    assert censored.explain().chain[0].step == "censoring"


@pytest.mark.parametrize(
    ("kind", "relaxation", "point"),
    [
        (asm.RiskRatio, asm.BinaryConfounder(), {"risk_ratio": 1.3, "prevalence_treated": 0.4}),
        (asm.ATE, asm.PartialR2(), {"r2_treatment": 0.1, "r2_outcome": 0.2}),
        (asm.OddsRatio, asm.MSM(), {"Lambda": 1.7}),
        (asm.ATT, asm.RiskRatioConfounder(), {"rr_tu": 2, "rr_uy": 1.5}),
    ],
    ids=lambda each: getattr(each, "__name__", type(each).__name__),
)
def test_relaxations_move_a_risk_as_they_would_with_no_censoring(kind, relaxation, point):
    censored, complete = (study.relax(relaxation).at(**point) for study in twins(GRAPH, kind))
    assert censored.pieces[0] == pytest.approx(complete.pieces[0], abs=1e-7)


@pytest.mark.parametrize("name", ["t", "g"])
def test_misclassification_is_undone_before_censoring(name):
    true = world()
    flipped = np.where(true[name] == 1, 0.1, 0.05)
    recorded = pd.concat(
        [
            true.assign(probability=true["probability"] * (1 - flipped)),
            true.assign(probability=true["probability"] * flipped, **{name: 1 - true[name]}),
        ]
    )
    study = asm.Study(GRAPH, asm.ATE("t", RISK), data=asm.Population(recorded), assume=INDEPENDENT)
    point = {"Lambda": 1.4, "dropout": 1.6}
    truth = twins(GRAPH)[0].relax(asm.MSM(), DROPOUT).at(**point)
    model = study.relax(asm.Misclassified(name), asm.MSM(), DROPOUT)
    assert model.at(**RATES, **point).pieces[0] == pytest.approx(truth.pieces[0])
    steps = [link.step for link in model.explain().chain]
    assert steps == ["misclassification", "censoring", "adjustment"]
    assert model.at(**point).lower != pytest.approx(truth.lower, abs=1e-3)


def test_cox_models_take_a_corrected_treatment():
    frame = cohort(20_000, 1)
    flips = np.random.default_rng(0).random(len(frame)) < np.where(frame["t"], 0.1, 0.05)
    true, misread = (
        asm.Study(
            "x -> {t time}; t -> time", asm.ATE("t", asm.Risk("time", "status", by=1)),
            data=rows, assume=INDEPENDENT,
        )
        for rows in (frame, frame.assign(t=frame["t"] ^ flips))
    )  # fmt: skip
    corrected = misread.relax(asm.Misclassified("t")).at(**RATES)
    assert corrected.lower == pytest.approx(true.bounds().lower, abs=corrected.se[0])
    assert misread.bounds().lower > true.bounds().lower + 2 * corrected.se[0]


@pytest.mark.parametrize(
    "relaxation",
    [asm.Mismeasured("x"), asm.Misclassified("t", at_least=True), asm.OutcomeShift()],
    ids=repr,
)
def test_what_would_take_the_time_for_the_outcome_is_refused(relaxation):
    estimand = asm.ATE("t", asm.Risk("time", "status", by=1))
    study = asm.Study("x -> {t time}; t -> time", estimand, data=cohort(300, 1), assume=INDEPENDENT)
    with pytest.raises(asm.InputError):
        study.relax(relaxation)


@pytest.mark.parametrize("imputed", [False, True], ids=["one sample", "imputed"])
@pytest.mark.parametrize(
    "relaxations",
    [
        [asm.MSM(), DROPOUT],
        [DROPOUT, asm.RiskRatioConfounder()],
        [asm.RiskRatioConfounder(), asm.RiskRatioSelection()],
    ],
    ids=["two limits", "an e-value", "two biases"],
)
def test_the_promises_of_a_surface_hold(imputed, relaxations):
    frame = cohort(500, 2, two_levels=True)
    other = frame.assign(m=2, x=frame["x"].mask(frame.index % 9 == 0, 1))
    data = asm.Data(pd.concat([frame.assign(m=1), other]), imputation="m") if imputed else frame
    estimand = asm.RiskRatio("t", asm.Risk("time", "status", by=1))
    study = asm.Study("x -> {t time}; t -> time", estimand, data=data, assume=INDEPENDENT)
    asm.check_surface(study.relax(*relaxations))
