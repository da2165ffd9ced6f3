"""Every relaxation, and for any two of them a study to which both apply."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

import assumptio as asm

AT_RANDOM = asm.MissingAtRandom("y")
T = asm.Var("t")


@dataclass(frozen=True)
class Doubt:
    """A relaxation, values away from neutral, and what it ``needs`` of a study."""

    relaxation: asm.Relaxation | None
    values: dict
    needs: str = ""


def misread(name, **options):
    values = {f"{name}_sensitivity": 0.95, f"{name}_specificity": 0.97}
    return Doubt(asm.Misclassified(name, name=name, **options), values, "binary" * (name == "y"))


DOUBTS = {
    "Misclassified(y)": misread("y"),
    "Misclassified(t)": misread("t"),
    "Misclassified(c)": misread("c"),
    "Misclassified(y, at_least)": misread("y", at_least=True),
    "Misclassified(t, at_least)": misread("t", at_least=True),
    "Mismeasured": Doubt(asm.Mismeasured("x"), {"error_variance": 0.1}, "ols continuous"),
    "Selected": Doubt(asm.Selected(), {"p_00": 0.8, "p_11": 0.7}, "binary"),
    "OutcomeShift": Doubt(asm.OutcomeShift(where=T == 1), {"shift": -0.1}, "missing"),
    "MSM(of=)": Doubt(asm.MSM(of=AT_RANDOM, name="dropout"), {"dropout": 1.4}, "missing"),
    "worst case": Doubt(None, {}, "missing range"),
    "Trimming": Doubt(asm.Trimming(), {"alpha": 0.33}),
    "Confounder": Doubt(asm.Confounder(), {"effect": 0.2, "imbalance": 0.3}),
    "BinaryConfounder": Doubt(
        asm.BinaryConfounder(),
        {"risk_ratio": 1.3, "prevalence_control": 0.2, "prevalence_treated": 0.5},
        "binary arms",
    ),
    "RiskRatioConfounder": Doubt(
        asm.RiskRatioConfounder(), {"rr_tu": 1.5, "rr_uy": 1.4}, "binary arms"
    ),
    "MSM": Doubt(asm.MSM(), {"Lambda": 1.3}, "arms"),
    "PartialR2": Doubt(asm.PartialR2(), {"r2_treatment": 0.02, "r2_outcome": 0.03}, "ols"),
    "VarianceShares": Doubt(asm.VarianceShares(), {"cf_y": 0.02, "cf_d": 0.03}),
    "Defiers": Doubt(asm.Defiers(), {"share": 0.03, "defier_effect": 0.1}, "instrument"),
    "Violated": Doubt(asm.Violated(asm.MTR(), name="harmed"), {"harmed": 0.05}, "program"),
    "Bias": Doubt(asm.Bias(asm.Parameter("bias")), {"bias": 0.02}),
    "FixedGap": Doubt(asm.FixedGap(0.1), {"odds": 1.5}),
    "BiasFactor": Doubt(asm.BiasFactor(asm.Parameter("k", 1, 0, open=True)), {"k": 1.2}, "ratio"),
}


@cache
def frame(*, continuous=False, binary=True, missing=False, rows=1500):
    rng = np.random.default_rng(3)
    x = rng.normal(size=rows) if continuous else rng.integers(2, size=rows)
    c, z = rng.integers(2, size=(2, rows))
    t = rng.random(rows) < expit(0.6 * x + 0.7 * c + 2 * z - 1.6)
    signal = 0.6 * t + 0.3 * x + 0.4 * c - 0.9
    y = (
        rng.random(rows) < expit(signal)
        if binary
        else np.clip(signal + rng.normal(size=rows), -4, 4)
    )
    lost = missing & (rng.random(rows) < expit(0.4 * t + 0.3 * x - 1.8))
    return pd.DataFrame({"x": x, "c": c, "z": z, "t": t * 1, "y": np.where(lost, np.nan, y)})


def study_for(names, *, learners=False, binary=True):
    """Return a study to which the named relaxations all apply, under one declared estimator."""
    needs = {need for name in names for need in DOUBTS[name].needs.split()}
    continuous = learners or "continuous" in needs
    binary = binary and ("binary" in needs or "instrument" not in needs)
    data = frame(continuous=continuous, binary=binary, missing="missing" in needs)
    ends = (0, 1) if binary else (-4, 4)
    assume = [asm.Support(*ends) if "range" in needs else AT_RANDOM] * ("missing" in needs)
    graph = "{x c} -> {t y}; t -> y"
    if "instrument" in needs:
        late = asm.LATE("t", "y", instrument="z")
        if "binary" in needs:
            wald = asm.TwoSLS("z", adjust=())
            return asm.Study(
                f"{graph}; z -> t; t <-> y", late, data=data, assume=assume, estimator=wald
            )
        return asm.Study(f"{graph}; {{x c}} -> z -> t; t <-> y", late, data=data, assume=assume)
    estimand = (asm.RiskRatio if "ratio" in needs else asm.ATE)("t", "y")
    if "program" in needs:
        return asm.Study(graph + "; t <-> y", estimand, data=data, assume=[*assume, asm.MTR()])
    estimator = asm.AIPW() if continuous else asm.Standardized()
    if "ols" in needs and not needs & {"arms", "ratio"}:
        estimator = asm.OLS()
    return asm.Study(graph, estimand, data=data, assume=assume, estimator=estimator)


def model(study, *names):
    return study.relax(*filter(None, (DOUBTS[name].relaxation for name in names)))
