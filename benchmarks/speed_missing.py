"""The selection model: every peak of its likelihood, and its profile at 40 values of rho."""

import numpy as np

import assumptio as asm
from benchmarks.harness import Workload
from benchmarks.workloads import missing_outcome


def selection(frame):
    study = asm.Study("{x z} -> y", asm.ATE("x", "y"), data=frame, assume=asm.MissingAtRandom("y"))
    profile = study.relax(asm.OutcomeSelection()).profile()
    best, table = profile.best, profile.best.to_frame()
    outcome, recording = (rows.to_numpy()[:-1] for _, rows in table.groupby("equation")["estimate"])
    return {
        "loglik": best.loglik,
        "selection_coef": recording,
        "outcome_coef": outcome,
        "sigma": best.sigma,
        "rho": best.rho,
        "profile_loglik": [profile.at(rho=rho).loglik for rho in np.linspace(-0.95, 0.95, 40)],
    }


def recovers_the_truth(answers):
    np.testing.assert_allclose(answers["outcome_coef"], [0, 0.6, 0.4], atol=0.02)
    np.testing.assert_allclose(answers["rho"], 1.2 / np.hypot(1, 1.2), atol=0.02)


WORKLOADS = [
    Workload("selection", lambda k: missing_outcome(800 * k), selection, speedup=5),
    Workload(
        "selection_100000",
        lambda k: missing_outcome(100_000 * k),
        selection,
        budget=100,
        check=recovers_the_truth,
        grows=False,
    ),
]
