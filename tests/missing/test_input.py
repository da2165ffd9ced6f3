"""What cannot be answered gets a message that names the cause."""

from functools import partial

import numpy as np
import pytest

import assumptio as asm
from tests.missing.studies import GRAPH, MAR, drawn, selection, study

FRAME = drawn()
WHOLE = FRAME.assign(y=FRAME["y"].fillna(FRAME["x"] + FRAME["w"]))
BOTH = pytest.mark.parametrize("relaxation", [asm.OutcomeShift(), asm.OutcomeSelection()], ids=repr)


@BOTH
@pytest.mark.parametrize(
    "frame, graph, message",
    [
        (WHOLE, GRAPH, "No value of 'y' is missing"),
        (FRAME.assign(y=np.nan), GRAPH, "'y' is missing in all 500 rows"),
        (WHOLE.assign(y=WHOLE["y"].where(WHOLE["z"] > -0.5)), GRAPH, "'z' separates recording"),
        (FRAME, f"{GRAPH}; seen -> y", "'seen' separates recording"),
        (
            FRAME.assign(y=FRAME["y"].where(FRAME["site"] != "west")),
            f"{GRAPH}; site -> y",
            "site = 'west'",
        ),
        (FRAME.assign(z=FRAME["z"].where(FRAME["w"] < 2)), GRAPH, "missing in 'z'"),
        (FRAME.assign(z=2 * FRAME["x"]), GRAPH, "collinear"),
        (FRAME, f"{GRAPH}; x <-> y", "unmeasured confounding too"),
    ],
)
def test_messages(relaxation, frame, graph, message):
    with pytest.raises(asm.InputError, match=message):
        study(frame, graph).relax(relaxation)


def test_what_the_selection_model_cannot_use_is_refused():
    by_arm = study(FRAME, "z -> {t y}; t -> y", asm.ATE("t", "y"), estimator=asm.Standardized())
    with pytest.raises(asm.Refused, match="one regression"):
        by_arm.relax(asm.OutcomeSelection())
    with pytest.raises(asm.Refused, match="no joint derivation"):
        study(FRAME).relax(asm.OutcomeSelection(), asm.PartialR2())


@BOTH
def test_gaps_in_covariates_can_be_covered(relaxation):
    frame = FRAME.assign(z=FRAME["z"].where(FRAME["w"] < 1))
    by_ols = partial(study, estimator=asm.OLS())
    dropped = by_ols(frame, assume=[MAR, asm.CompleteCases()]).relax(relaxation).baseline
    assert dropped.lower == pytest.approx(by_ols(frame.dropna(subset="z")).bounds().lower)
    marked = by_ols(frame, assume=[MAR, asm.MissingIndicators()]).relax(relaxation).baseline
    filled = frame.assign(z=frame["z"].fillna(0), gap=frame["z"].isna())
    assert marked.lower == pytest.approx(by_ols(filled, f"{GRAPH}; gap -> y").bounds().lower)


def test_all_missing_without_a_relaxation():
    for assumption in (MAR, asm.Support(0, 1)):
        with pytest.raises(asm.InputError, match="missing in all"):
            study(FRAME.assign(y=np.nan), assume=assumption).bounds()


def test_nothing_missing_is_the_ordinary_estimate():
    arms = partial(study, WHOLE, "z -> {t y}; t -> y", asm.ATE("t", "y"))
    found = arms().bounds()
    assert found.ci().pieces[0] == pytest.approx(arms(assume=()).bounds().ci().pieces[0])
    assert "No value of y is missing" in found.reason


def test_linear_spans_a_gap_and_says_so():
    frame = WHOLE.assign(y=WHOLE["y"].where(WHOLE["z"] > -0.5))
    assert "spans the gap" in study(frame, assume=[MAR, asm.Linear()]).bounds().reason


def test_selection_refuses_what_it_cannot_model():
    always = FRAME.assign(y=FRAME["y"].fillna(WHOLE["y"].where(FRAME["site"] == "west")))
    cases = [
        (always, GRAPH, "site", "'site' separates recording"),
        (WHOLE.assign(y=WHOLE["y"].where(WHOLE["x"] + WHOLE["z"] > 0)), GRAPH, None, "Together"),
        (FRAME.assign(y=np.sign(FRAME["y"])), GRAPH, None, "at most two values"),
        (FRAME.assign(y=FRAME["y"] * 0 + FRAME["x"]), GRAPH, None, "exactly"),
        (FRAME, f"{GRAPH}; x -> w -> y", "w", "related to 'y'"),
        (FRAME, GRAPH, "y", "Leave 'y' out"),
        (FRAME, GRAPH, "ww", "ww"),
    ]
    for frame, graph, recording, message in cases:
        with pytest.raises(asm.InputError, match=message):
            selection(frame, graph, recording=recording)


def test_a_graph_that_denies_missingness_at_random():
    with pytest.raises(asm.Refused, match="denies MissingAtRandom"):
        study(FRAME, f"{GRAPH}; y -> seen").bounds()
    model = study(FRAME, f"{GRAPH}; y -> seen").relax(asm.OutcomeShift())
    assert "the link is zero" in model.baseline.reason


def test_missing_outcomes_need_an_assumption():
    with pytest.raises(asm.InputError, match="MissingAtRandom or Support covers"):
        study(FRAME, GRAPH, asm.Mean("y"), assume=()).bounds()
