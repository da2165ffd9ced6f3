"""Coverage and length of the default 95% intervals, in designs that defeat plain ones.

In every design the outcome is a mean plus noise that does not depend on the treatment or on the
covariates, or is 0/1 with a known risk. So the ATE, the ATT and the sharp set of the marginal
sensitivity model at Lambda = 1.5 are known. Each length stands beside that of the right parametric
model, with the same kind of standard error.

`python -m benchmarks.coverage_defaults SAMPLES [WORD ...]` runs some of the designs.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special, stats

import assumptio as asm
from benchmarks.harness import table

LIMIT = 1.5
SAMPLES = 1_000
FOR_LENGTH = 200  # samples that give the parametric model's mean length
NORMAL_RADIUS = (LIMIT - 1 / LIMIT) * stats.norm.pdf(special.ndtri(LIMIT / (LIMIT + 1)))


def additive(x):
    return x[0] + 0.5 * x[1]


@dataclass(frozen=True)
class Design:
    """``logit``, ``control`` and ``effect`` are functions of the covariates, one line each."""

    terms: str
    rows: int = 1_000
    covariates: int = 3
    logit: Callable = lambda x: 0.6 * x[0] - 0.3 * x[1]
    control: Callable = additive
    effect: Callable = lambda x: 1 + 0 * x[0]
    noise: str = "normal"
    sizes: tuple[int, ...] = ()
    treated_clusters: int = 0
    weighted: bool = False

    def draw(self, rng):
        rows = sum(self.sizes) or self.rows
        x = rng.normal(size=(self.covariates, rows))
        t = rng.random(rows) < special.expit(self.logit(x))
        noise = rng.normal(size=rows)
        columns = {f"x{j}": line for j, line in enumerate(x)}
        roles = {}
        if self.sizes:
            cluster = np.repeat(rng.permutation(len(self.sizes)), self.sizes)
            t = cluster < self.treated_clusters
            noise = np.sqrt(0.3) * rng.normal(size=len(self.sizes))[cluster] + np.sqrt(0.7) * noise
            columns["cluster"] = cluster
            roles["cluster"] = "cluster"
        if self.weighted:
            columns["weight"] = rng.lognormal(0, 1.5, rows)
            roles["weights"] = "weight"
        if self.noise.startswith("lognormal"):
            noise = np.exp(self.skew * noise)
        mean = self.control(x) + t * self.effect(x)
        y = rng.random(rows) < mean if self.noise == "binary" else mean + noise
        return asm.Data(pd.DataFrame({**columns, "t": t * 1, "y": y * 1}), **roles)

    @property
    def skew(self):
        return float(self.noise.removeprefix("lognormal "))

    def radii(self, mean):
        """Return how far the mean of the other arm's units can fall, and how far it can rise."""
        if self.noise == "binary":
            rise = np.minimum((LIMIT - 1) * mean, (1 - mean) * (1 - 1 / LIMIT))
            return np.minimum((LIMIT - 1) * (1 - mean), mean * (1 - 1 / LIMIT)), rise
        if self.noise == "normal":
            return NORMAL_RADIUS, NORMAL_RADIUS
        noise = np.exp(self.skew * special.ndtri((np.arange(200_000) + 0.5) / 200_000))
        gap = asm.cvar_gap(noise, LIMIT)
        return noise.mean() - gap.lower, gap.upper - noise.mean()

    def truths(self):
        x = special.ndtri(stats.qmc.Sobol(self.covariates, seed=0).random(2**18)).T
        e = special.expit(self.logit(x))
        if self.sizes:
            e = np.full(len(e), self.treated_clusters / len(self.sizes))
        effect = self.effect(x)
        fall_0, rise_0 = self.radii(self.control(x))
        fall_1, rise_1 = self.radii(self.control(x) + effect)
        ate = effect.mean()
        lower = ate - np.mean((1 - e) * fall_1 + e * rise_0)
        upper = ate + np.mean((1 - e) * rise_1 + e * fall_0)
        return {
            "ATE": (ate, ate),
            "ATT": (np.average(effect, weights=e),) * 2,
            "MSM": (lower, upper),
        }


def clustered(count, treated):
    sizes = np.round(np.geomspace(8, 80, count)).astype(int)
    return Design("x0 + x1", sizes=tuple(sizes.tolist()), treated_clusters=treated)


def rare(intercept, rows, **options):
    return Design("x0 + x1", rows, logit=lambda x: intercept + 0.5 * x[0], **options)


def risk(x):
    return special.expit(-4.02 + 0.5 * x[0])


DESIGNS = {
    "linear, 8 covariates": Design(
        "",
        covariates=8,
        logit=lambda x: x.sum(axis=0) / np.sqrt(8),
        control=lambda x: x.sum(axis=0) / 2,
    ),
    "an effect that varies": Design(
        "x1 + t * x0", logit=lambda x: x[0] - 2, effect=lambda x: x[0] - 0.3
    ),
    "curved confounding": Design(
        "x0 + I(x0**2)",
        logit=lambda x: -1 + 0.7 * x[0] + 0.25 * x[0] ** 2,
        control=lambda x: x[0] + 0.4 * x[0] ** 2,
    ),
    "wavy confounding": Design(
        "np.sin(2 * x0) + np.abs(x1)",
        logit=lambda x: np.sin(2 * x[0]) + np.abs(x[1]) - 1,
        control=lambda x: np.sin(2 * x[0]) + np.abs(x[1]),
    ),
    "product confounding": Design(
        "x0:x1", logit=lambda x: 0.7 * x[0] * x[1], control=lambda x: x[0] * x[1]
    ),
    "8 clusters, 4 treated": clustered(8, 4),
    "12 clusters, 3 treated": clustered(12, 3),
    "20 clusters, 4 treated": clustered(20, 4),
    "20 clusters, 10 treated": clustered(20, 10),
    "25 treated of 1,000": rare(-3.78, 1_000),
    "100 treated of 2,000": rare(-3.05, 2_000),
    "25 treated, lognormal(1)": rare(-3.78, 1_000, noise="lognormal 1"),
    "25 treated, lognormal(1.5)": rare(-3.78, 1_000, noise="lognormal 1.5"),
    "a 2% outcome, 100 treated": rare(
        -3.05, 2_000, noise="binary", control=risk, effect=lambda x: 0 * x[0]
    ),
    "heavy weights": Design("x0 + x1", 300, weighted=True),
}
ONE_ARM = {f"only the treated skewed, by {skew}": skew for skew in (0.5, 1.0, 1.5)}


def intervals(design, data):
    names = [f"x{j}" for j in range(design.covariates)]
    graph = f"{{{' '.join(names)}}} -> {{t y}}; t -> y"
    terms = design.terms or " + ".join(names)
    used = [name for name in names if name in terms]
    right = f"{{{' '.join(used)}}} -> {{t y}}; t -> y"

    def parametric(estimand):
        return asm.Study(right, estimand, data=data, estimator=asm.OLS(), terms=terms).bounds()

    ate = asm.Study(graph, asm.ATE("t", "y"), data=data)
    return {
        "ATE": ate.bounds,
        "ATT": asm.Study(graph, asm.ATT("t", "y"), data=data).bounds,
        "MSM": lambda: ate.relax(asm.MSM()).at(Lambda=LIMIT),
        "right ATE": lambda: parametric(asm.ATE("t", "y")),
        "right ATT": lambda: parametric(asm.ATT("t", "y")),
    }


def measure(name, samples):
    design = DESIGNS[name]
    truths = design.truths()
    found = {}
    for seed in range(samples):
        for kind, ask in intervals(design, design.draw(np.random.default_rng(seed))).items():
            if kind.startswith("right") and seed >= FOR_LENGTH:
                continue
            try:
                interval = ask().ci()
                found.setdefault(kind, []).append((interval.lower, interval.upper))
            except asm.InputError:
                continue
    row = {"design": name}
    for kind, (lower, upper) in truths.items():
        limits = np.array(found[kind])
        row[f"{kind} covers"] = np.mean((limits[:, 0] <= lower) & (limits[:, 1] >= upper))
        row[f"{kind} length"] = np.diff(limits).mean()
        # The right model's set would be the true one, widened by its interval for the ATE.
        right = np.diff(found.get(f"right {kind}", found["right ATE"])).mean()
        row[f"{kind} right"] = right + upper - lower
    return row | {"refused": samples - min(len(found[kind]) for kind in truths)}


def one_skewed_arm(name, samples):
    """The hardest case: only the 25 treated are skewed, so the controls give no warning."""
    skew, t = ONE_ARM[name], np.repeat([1, 0], [25, 975])
    limits = []
    for seed in range(samples):
        noise = np.random.default_rng(seed).normal(size=len(t))
        frame = pd.DataFrame({"t": t, "y": np.where(t, np.exp(skew * noise), noise)})
        limits.append(asm.Study("t -> y", asm.ATE("t", "y"), data=frame).bounds().ci().pieces[0])
    lower, upper = np.transpose(limits)
    covered = (lower <= np.exp(skew**2 / 2)) & (np.exp(skew**2 / 2) <= upper)
    return {"design": name, "ATE covers": covered.mean(), "ATE length": (upper - lower).mean()}


def run(samples=SAMPLES, words=()):
    ways = dict.fromkeys(DESIGNS, measure) | dict.fromkeys(ONE_ARM, one_skewed_arm)
    names = [name for name in ways if not words or any(word in name for word in words)]
    return pd.DataFrame([ways[name](name, samples) for name in names])


if __name__ == "__main__":
    for word in sys.argv[2:] or [*DESIGNS, *ONE_ARM]:
        print(table(run(int(sys.argv[1]), [word])), flush=True)
