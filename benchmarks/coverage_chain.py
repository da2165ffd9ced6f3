"""How often a chain's 95% interval covers the whole true set, at the true values of its parameters.

Risks curve in a continuous covariate, and the effect varies with it. True sets come from the
generating model, by direct integration. `python -m benchmarks.coverage_chain 200 dropout` runs 200
samples of the designs whose name has that word.
"""

import sys
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import assumptio as asm

X = stats.norm.ppf(np.arange(0.5, 400) / 400)[:, None]
C = np.array([0, 1])
SHARE = np.column_stack([1 - expit(0.5 * X), expit(0.5 * X)]) / len(X)
NOISE = stats.gamma.ppf(np.arange(0.5, 1000) / 1000, 6) / np.sqrt(6) - np.sqrt(6)
AT_RANDOM = asm.MissingAtRandom("y")
DROPOUT = asm.MSM(of=AT_RANDOM, name="dropout")
RATES = {"sensitivity": 0.85, "specificity": 0.93}
CHANCES = np.array([[0.5, 0.8], [0.7, 0.9]])
SELECTION = {f"p_{t}{y}": CHANCES[t, y] for t in (0, 1) for y in (0, 1)}
BINARY = {"risk_ratio": 1.3, "prevalence_control": 0.2, "prevalence_treated": 0.5}


def signal(t, x, c):
    return t * (0.7 + 0.2 * x) + 0.5 * np.sin(x) + 0.5 * c - 1


def recording(t, x):
    return expit(1.5 - 0.4 * t + 0.4 * x)


def tilted(values, weights, limit, side):
    """Give weight ``limit`` to one tail of each distribution, and 1 / ``limit`` to the rest."""
    order = np.argsort(-side * values, axis=-1)
    ranked = np.take_along_axis(weights, order, axis=-1)
    before = np.cumsum(ranked, axis=-1) - ranked
    in_tail = np.clip(1 / (limit + 1) - before, 0, ranked)
    tilt = ranked / limit + (limit - 1 / limit) * in_tail
    return np.take_along_axis(tilt, np.argsort(order, axis=-1), axis=-1)


@dataclass
class Design:
    relaxations: list
    values: dict
    rows: int = 1000
    binary: bool = True
    estimand: type = asm.ATE
    uptake: float = -0.3
    cells: bool = False
    clusters: int = 0
    options: dict = field(default_factory=dict)

    @property
    def loses(self):
        return bool({"shift", "dropout"} & set(self.values)) or "assume" in self.options

    def covariate(self, x):
        return np.sign(x) if self.cells else x

    def propensity(self, x, c):
        return expit(self.uptake + 0.5 * x + 0.6 * c)

    def sample(self, rng):
        size = 3 * self.rows
        x = rng.normal(size=size)
        c = rng.random(size) < expit(0.5 * x)
        x = self.covariate(x)
        t = rng.random(size) < self.propensity(x, c)
        groups = rng.integers(self.clusters or 1, size=size)
        rank = rng.random(size)
        if (
            self.clusters
        ):  # a shared shock moves each cluster's ranks, and leaves their margin alone
            shock = rng.normal(size=(self.clusters, 2))[groups, t * 1]
            rank = stats.norm.cdf(0.3 * shock + np.sqrt(0.91) * stats.norm.ppf(rank))
        y = signal(t, x, c) + np.exp(0.2 * x) * NOISE[(rank * len(NOISE)).astype(int)]
        y = (rank < expit(signal(t, x, c))) if self.binary else y
        frame = pd.DataFrame({"x": x, "c": c, "t": t, "y": y, "g": groups}).astype(float)
        if "p_00" in self.values:
            frame = frame[rng.random(size) < CHANCES[t * 1, y * 1]]
        frame = frame.iloc[: self.rows].copy()
        if self.loses:
            frame["y"] = frame["y"].where(rng.random(self.rows) < recording(frame["t"], frame["x"]))
        for each in self.relaxations:
            if isinstance(each, asm.Misclassified) and not each.at_least:
                true = frame[each.variable]
                right = np.where(true == 1, RATES["sensitivity"], RATES["specificity"])
                frame[each.variable] = true.where(rng.random(self.rows) < right, 1 - true)
        return asm.Data(frame, cluster="g" if self.clusters else None)

    def mean(self, arm, side):
        """Return the least or the greatest true mean under one level of the treatment."""
        x, values = self.covariate(X), self.values
        centre = signal(arm, x, C)[..., None]
        if self.binary:
            risk = expit(centre)
            if any(getattr(each, "at_least", False) for each in self.relaxations):
                least = (risk - 1 + RATES["specificity"]) / RATES["specificity"]
                risk = np.clip(least if side < 0 else risk / RATES["sensitivity"], 0, 1)
            weights = np.concatenate([1 - risk, risk], axis=-1)
            levels = np.broadcast_to([0.0, 1.0], weights.shape)
        else:
            levels = centre + np.exp(0.2 * x)[..., None] * NOISE
            weights = np.full(levels.shape, 1 / len(NOISE))
        seen = recording(arm, x)[..., None] if self.loses else 1.0
        lost = tilted(levels, weights, values.get("dropout", 1), side)
        levels = np.concatenate([levels, levels + values.get("shift", 0)], axis=-1)
        weights = np.concatenate([seen * weights, (1 - seen) * lost], axis=-1)
        others = (levels * tilted(levels, weights, values.get("Lambda", 1), side)).sum(axis=-1)
        if "risk_ratio" in values:
            k = 1 + 0.3 * np.array([0.2, 0.5])
            others *= k[1 - arm] / k[arm]
        own = abs(1 - arm - self.propensity(x, C))
        return (SHARE * (own * (levels * weights).sum(axis=-1) + (1 - own) * others)).sum()

    def truth(self):
        pairs = [(self.mean(1, side), self.mean(0, -side)) for side in (-1, 1)]
        return [a / b if self.estimand is asm.RiskRatio else a - b for a, b in pairs]

    def bounds(self, rng):
        graph, options = "{x c} -> {t y}; t -> y", self.options
        study = asm.Study(graph, self.estimand("t", "y"), data=self.sample(rng), **options)
        try:
            return study.relax(*self.relaxations).at(**self.values)
        except asm.Refused:  # by chance, a stratum of a small arm is empty
            return None


def misread(name, **options):
    return asm.Misclassified(name, **options)


THREE = [misread("t"), asm.Selected(), asm.BinaryConfounder()], RATES | SELECTION | BINARY
TWO_LIMITS = [DROPOUT, asm.MSM()], {"dropout": 2, "Lambda": 1.5}
TERMS = {"terms": "c + x + np.sin(x)"}
DESIGNS = {
    "cells: treatment, selection, binary confounder; ratio": Design(
        *THREE, cells=True, estimand=asm.RiskRatio
    ),
    "cells: outcome and MSM; about 40 treated": Design(
        [misread("y"), asm.MSM()], RATES | {"Lambda": 1.5}, 400, cells=True, uptake=-2.7
    ),
    "cells: dropout and MSM; 12 clusters": Design(*TWO_LIMITS, cells=True, clusters=12),
    "cells: dropout and MSM; ratio, 12 clusters": Design(
        *TWO_LIMITS, cells=True, clusters=12, estimand=asm.RiskRatio
    ),
    "cells: covariate and selection": Design(
        [misread("c"), asm.Selected()], RATES | SELECTION, cells=True
    ),
    "learners: outcome and binary confounder": Design(
        [misread("y"), asm.BinaryConfounder()], RATES | BINARY
    ),
    "learners: treatment, selection, binary confounder": Design(*THREE),
    "learners: rare treatment and MSM": Design(
        [misread("t"), asm.MSM()], RATES | {"Lambda": 1.5}, 2000, uptake=-2
    ),
    "learners: covariate and MSM; continuous": Design(
        [misread("c"), asm.MSM()], RATES | {"Lambda": 1.5}, binary=False
    ),
    "learners: dropout and MSM; continuous": Design(*TWO_LIMITS, binary=False),
    "learners: shift and MSM; continuous": Design(
        [asm.OutcomeShift(), asm.MSM()], {"shift": 1, "Lambda": 2}, binary=False
    ),
    "learners: rates at least, and MSM; ratio": Design(
        [misread("y", at_least=True), asm.MSM()], RATES | {"Lambda": 1.5}, estimand=asm.RiskRatio
    ),
    "terms: treatment, selection, binary confounder": Design(*THREE, options=TERMS),
    "IPW: outcome and shift": Design(
        [misread("y"), asm.OutcomeShift()],
        RATES | {"shift": 0.1},
        options={"estimator": asm.IPW(), "terms": "c + x"},
    ),
}


def run(samples=400, word=""):
    rows = []
    for name, design in DESIGNS.items():
        if word not in name:
            continue
        lower, upper = design.truth()
        found = [design.bounds(np.random.default_rng(seed)) for seed in range(samples)]
        found = [each for each in found if each is not None]
        limits = [each.ci() for each in found]
        rows.append({
            "design": name,
            "covers": np.mean([c.lower <= lower and upper <= c.upper for c in limits]),
            "refused": 1 - len(found) / samples,
            "empty estimates": np.mean([each.empty for each in found]),
            "lower's bias": np.nanmedian([each.lower for each in found]) - lower,
            "upper's bias": np.nanmedian([each.upper for each in found]) - upper,
            "excess length": np.nanmedian([c.upper - c.lower for c in limits]) - (upper - lower),
        })  # fmt: skip
        print(rows[-1], file=sys.stderr)
    return pd.DataFrame(rows)


if __name__ == "__main__":
    print(run(int(sys.argv[1]), *sys.argv[2:]).round(3).to_string(index=False))
