"""How often 95% intervals cover a population's whole set, under each model of an omitted variable.

Each sample is drawn from a finite population with unequal variances and effects, whose own sets
are computed exactly.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

import assumptio as asm

GRAPH = "{a b} -> {t y event}; t -> {y event}"
SHARES, RATIOS = {"cf_y": 0.1, "cf_d": 0.1}, {"rr_tu": 1.5, "rr_uy": 2}
R2 = {"r2_treatment": 0.1, "r2_outcome": 0.1}
MODELS = {
    "partial R2, robust": (asm.ATE("t", "y"), asm.OLS(), asm.PartialR2(), R2),
    "variance shares, ATE": (asm.ATE("t", "y"), asm.AIPW(), asm.VarianceShares(), SHARES),
    "variance shares, ATT": (asm.ATT("t", "y"), asm.AIPW(), asm.VarianceShares(), SHARES),
    "variance shares, partially linear": (
        asm.ATE("t", "y"), asm.PartiallyLinear(), asm.VarianceShares(), SHARES,
    ),
    "risk ratio": (asm.RiskRatio("t", "event"), None, asm.RiskRatioConfounder(), RATIOS),
    "risk difference": (asm.ATE("t", "event"), None, asm.RiskRatioConfounder(), RATIOS),
}  # fmt: skip


def population(rows=200_000):
    generator = np.random.default_rng(0)
    a, b, noise = generator.normal(size=(3, rows))
    t = generator.random(rows) < expit(0.5 * a - 0.4 * b - 0.3)
    y = t + a + 0.5 * b + 0.5 * t * a + (1 + t) * noise
    event = generator.random(rows) < expit(-1.5 + 0.8 * t + 0.5 * a)
    return pd.DataFrame({"a": a, "b": b, "t": t, "y": y, "event": event, "probability": 1 / rows})


def run(samples=1000, rows=1000):
    whole, found = population(), []
    for name, (estimand, estimator, relaxation, point) in MODELS.items():
        exact, *drawn = (
            asm.Study(GRAPH, estimand, data=data, estimator=estimator).relax(relaxation).at(**point)
            for data in [asm.Population(whole)]
            + [whole.sample(rows, replace=True, random_state=seed) for seed in range(samples)]
        )
        limits = np.array([bounds.ci().pieces[0] for bounds in drawn])
        covered = (limits[:, 0] <= exact.lower) & (limits[:, 1] >= exact.upper)
        found.append({"model": name, "rows": rows, "samples": samples, "coverage": covered.mean()})
    return pd.DataFrame(found)


if __name__ == "__main__":
    print(run().to_string(index=False))
