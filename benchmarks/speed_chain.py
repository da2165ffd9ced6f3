"""Chains: a probabilistic bias analysis, grids over two steps, and a posterior's interval."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import assumptio as asm
from benchmarks.harness import Workload

# episensr 2.0.0 took at least 1.09 CPU seconds for this job, where a yardstick is about 0.1.
EPISENSR = 10.9
PRIOR = {
    "sensitivity_0": asm.Trapezoid(0.7, 0.8, 0.9, 0.95),
    "sensitivity_1": asm.Trapezoid(0.75, 0.85, 0.95, 1),
    "specificity_0": asm.Trapezoid(0.88, 0.92, 0.98, 1),
    "specificity_1": asm.Trapezoid(0.85, 0.9, 0.97, 1),
}
CORRELATION = {(f"{rate}_0", f"{rate}_1"): 0.8 for rate in ("sensitivity", "specificity")}
AXES = {
    "sensitivity": np.linspace(0.8, 1, 100),
    "p_11": np.linspace(0.5, 1, 100),
    "risk_ratio": np.linspace(0.8, 1.25, 100),
    "shift": np.linspace(-0.1, 0.1, 100),
    "effect": np.linspace(0, 1, 100),
    "Lambda": np.linspace(1, 3, 100),
    "dropout": np.linspace(1, 3, 100),
}


def table(scale):
    counts = scale * np.array([2990, 410, 960, 240])
    return pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": counts})


def trapezoids(frame):
    study = asm.Study("t -> y", asm.RiskRatio("t", "y"), data=asm.Data(frame, counts="n"))
    found = study.relax(asm.Misclassified("t", by="y")).posterior(PRIOR, correlation=CORRELATION)
    return {"total": found.interval(), "systematic": found.systematic.interval()}


def as_two_million_draws_give(answers):
    np.testing.assert_allclose(answers["total"], [1.2938, 2.1721], rtol=0.01)
    np.testing.assert_allclose(answers["systematic"], [1.3961, 2.0119], rtol=0.01)


def posterior(_):
    model = asm.published(2.0, se=0.5, dof=30).relax(asm.Confounder())
    return model, {"effect": stats.norm(0, 1), "imbalance": stats.norm(0, 0.5)}


def symmetric(answers):
    np.testing.assert_allclose(sum(answers["interval"]), 4, atol=1e-3)


def rows(scale, continuous, missing):
    rng = np.random.default_rng(0)
    size = 10_000 * scale
    x = rng.normal(size=size) if continuous else rng.integers(4, size=size) - 1.5
    t = rng.random(size) < expit(0.5 * x)
    y = rng.random(size) < expit(0.7 * t + 0.3 * x - 1.2)
    lost = missing & (rng.random(size) < expit(0.3 * x - 1.8))
    return pd.DataFrame({"x": x, "t": t * 1, "y": np.where(lost, np.nan, y)})


def grid(name, relaxations, axes, *, continuous, held=None):
    """Return the workload of a 100 by 100 grid with confidence limits, fitting included."""
    missing = bool({"shift", "dropout"} & set(axes))

    def run(frame):
        assume = [asm.MissingAtRandom("y")] * missing
        study = asm.Study("x -> {t y}; t -> y", asm.ATE("t", "y"), data=frame, assume=assume)
        model = study.relax(*relaxations).fix(**held or {})
        found = model.grid(level=0.95, **{axis: AXES[axis] for axis in axes})
        row = found.iloc[5555]
        one = model.at(**row[list(axes)]).ci()
        return {"grid": row[["ci_lower", "ci_upper"]].to_numpy(), "point": one.pieces[0]}

    return Workload(
        f"grid_{name}_{'learners' if continuous else 'cells'}",
        lambda scale: rows(scale, continuous, missing),
        run,
        budget=20,
        check=lambda found: np.testing.assert_allclose(found["grid"], found["point"], atol=1e-9),
        grows=False,
    )


MISREAD = asm.Misclassified("y")
DROPOUT = asm.MSM(of=asm.MissingAtRandom("y"), name="dropout")
COMMON = {"prevalence_treated": 0.4}
GRIDS = [
    ("misread_binary", [MISREAD, asm.BinaryConfounder()], ("sensitivity", "risk_ratio"), COMMON),
    ("shift_confounder", [asm.OutcomeShift(), asm.Confounder()], ("shift", "effect"), {"imbalance": 0.1}),
    ("misread_selected", [MISREAD, asm.Selected()], ("sensitivity", "p_11"), None),
    ("misread_shift", [MISREAD, asm.OutcomeShift()], ("sensitivity", "shift"), None),
    ("misread_msm", [MISREAD, asm.MSM()], ("sensitivity", "Lambda"), None),
    ("dropout_msm", [DROPOUT, asm.MSM()], ("dropout", "Lambda"), None),
]  # fmt: skip

WORKLOADS = [
    Workload(
        "priors_trapezoid_copula", table, trapezoids, budget=EPISENSR / 5,
        check=as_two_million_draws_give, grows=False,
    ),
    Workload(
        "posterior_interval",
        lambda scale: (lambda model, prior: model.posterior(prior))(*posterior(scale)),
        lambda found: {"interval": found.interval()},
        budget=2, check=symmetric, grows=False,
    ),
    *(
        grid(name, relaxations, axes, continuous=continuous, held=held)
        for name, relaxations, axes, held in GRIDS
        for continuous in (False, True)
    ),
]  # fmt: skip
