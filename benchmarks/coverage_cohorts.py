"""How often default 95% intervals hold the whole true set: censored times, surveys and imputations.

Each design draws one sample and returns its bounds. The true sets are worked out here, by
quadrature over the covariate and a fine grid of times, with none of the library's code.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy.linalg import hadamard
from scipy.special import expit

import assumptio as asm

INDEPENDENT = asm.IndependentCensoring()
RISK, LIVED = asm.Risk("time", "status", by=1), asm.RestrictedMean("time", "status", until=1)
TIMED, PLAIN = "x -> {t time}; t -> time", "x -> {t y}; t -> y"
STEPS = np.linspace(0, 1, 401)


def raised(risk, limit):
    return np.minimum(limit * risk, 1 - (1 - risk) / limit)


def tilted(risk, limit, side):
    return raised(risk, limit) if side > 0 else 1 - raised(1 - risk, limit)


class Cohort:
    """Weibull event times and exponential censoring, both of which depend on x and the arm.

    A ``bent`` cohort's event hazards are neither proportional nor log-linear in x.
    """

    def __init__(self, rows, *, treated=0.0, rate=-0.3, bent=False, cells=None, competing=0.0):
        self.rows, self.treated, self.rate = rows, treated, rate
        self.bent, self.competing = bent, competing
        self.grid = np.linspace(-1.99, 1.99, 200) if cells is None else np.array(cells, float)

    def propensity(self, x):
        return expit(x / 2 + self.treated)

    def event(self, x, t):
        """Return the cumulative hazard at time 1, and the Weibull shape."""
        scale = np.exp(0.5 * x - 0.6 * t + self.rate + self.bent * (np.abs(x) - 1) * (1 - t / 2))
        return scale, 1 + self.bent * x / 4

    def leaving(self, x, t):
        return np.exp(0.4 * x + 0.3 * t - 0.9)

    def draw(self, rng):
        x = rng.choice(self.grid, self.rows)
        t = (rng.random(self.rows) < self.propensity(x)) * 1
        scale, shape = self.event(x, t)
        event = (rng.exponential(size=self.rows) / scale) ** (1 / shape)
        end = np.minimum(rng.exponential(size=self.rows) / self.leaving(x, t), 2)
        status = (event <= end) * (1 + (rng.random(self.rows) < self.competing))
        return pd.DataFrame({"x": x, "t": t, "time": np.minimum(event, end), "status": status})

    def risks(self, t, side, limit, dropout):
        """Return the extreme risk of any event under one arm, by each horizon in STEPS."""
        x = self.grid[:, None]
        scale, shape = self.event(x, t)
        failing = 1 - np.exp(-np.diff(scale * STEPS**shape, axis=1))
        lost = 1 - np.exp(-self.leaving(x, t) * STEPS[1])
        risk = np.zeros((len(x), len(STEPS)))
        for step in reversed(range(len(STEPS) - 1)):
            later = risk[:, step + 1 :]
            later += lost * (tilted(later, dropout, side) - later)
            later += failing[:, [step]] * (1 - later)
        own = self.propensity(x) if t else 1 - self.propensity(x)
        return (own * risk + (1 - own) * tilted(risk, limit, side)).mean(axis=0)

    def truth(self, kind, outcome, limit, dropout):
        def mean(t, side):
            if outcome is LIVED:
                return 1 - np.trapezoid(self.risks(t, -side, limit, dropout), STEPS)
            return self.risks(t, side, limit, dropout)[-1] * (1 - self.competing)

        compare = np.divide if kind is asm.RiskRatio else np.subtract
        return [compare(mean(1, side), mean(0, -side)) for side in (-1, 1)]


def relaxed(study, limit, dropout=1):
    doubts = {"Lambda": (asm.MSM(), limit)}
    doubts["dropout"] = asm.MSM(of=INDEPENDENT, name="dropout"), dropout
    doubts = {name: pair for name, pair in doubts.items() if pair[1] > 1}
    model = study.relax(*(doubt for doubt, _ in doubts.values()))
    return model.at(**{name: value for name, (_, value) in doubts.items()})


def timed(cohort, outcome=RISK, kind=asm.ATE, limit=1, dropout=1, **options):
    def bounds(rng):
        estimand = kind("t", outcome)
        study = asm.Study(TIMED, estimand, data=cohort.draw(rng), assume=INDEPENDENT, **options)
        return relaxed(study, limit, dropout)

    return bounds, partial(cohort.truth, kind, outcome, limit, dropout)


def monotone_selection(cohort):
    """A program: with no covariate measured, the treated are assumed to be at no lower risk."""

    def bounds(rng):
        options = {"data": cohort.draw(rng), "assume": [INDEPENDENT, asm.MTS()]}
        return asm.Study("t -> time; t <-> time", asm.ATE("t", RISK), **options).bounds()

    def truth():
        share = cohort.propensity(cohort.grid[0])
        control, treated = (cohort.risks(t, 1, 1, 1)[-1] for t in (0, 1))
        return share * (treated - 1) - (1 - share) * control, treated - control

    return bounds, truth


def survey_sample(rng, strata, psus, treated, spread):
    """The effect varies between strata and between PSUs, about a weighted mean of 1."""
    stratum, psu = np.repeat(np.indices((strata, psus)).reshape(2, -1), 30, axis=1)
    rows = len(stratum)
    sizes = np.exp(spread * np.linspace(-1, 1, strata))
    effects = np.cos(np.arange(strata))
    effects += 1 - np.average(effects, weights=sizes)
    shared = rng.normal(size=(2, strata, psus))[:, stratum, psu]
    x = rng.normal(size=rows)
    t = (rng.random(rows) < expit(x / 2 + treated)) * 1
    y = x + shared[0] / 2 + t * (effects[stratum] + shared[1] / 2) + rng.normal(size=rows)
    weight = sizes[stratum] * rng.lognormal(0, spread / 2, rows)
    columns = {"x": x, "t": t, "y": y, "weight": weight, "inside": (rng.random(rows) < 0.25) * 1}
    return pd.DataFrame({"stratum": stratum, "psu": psu, **columns})


def fay(frame):
    signs = hadamard(16)[1 + frame["stratum"]] * (2 * frame[["psu"]].to_numpy() - 1)
    columns = {f"r{r}": frame["weight"] * (1 + sign / 2) for r, sign in enumerate(signs.T)}
    replicates = asm.Replicates(list(columns), fay=0.5, dof=frame["stratum"].nunique())
    return asm.Data(frame.assign(**columns), weights="weight", replicates=replicates)


def stratified(frame):
    return asm.Data(frame, strata="stratum", cluster="psu", weights="weight")


def surveyed(strata, psus=2, treated=0.0, spread=0.5, design=stratified, given=None):
    def bounds(rng):
        data = design(survey_sample(rng, strata, psus, treated, spread))
        return asm.Study(f"{PLAIN}; inside", asm.ATE("t", "y", given=given), data=data).bounds()

    return bounds, lambda: (1, 1)


def impute(rng, frame, cell):
    """Hide a 0/1 confounder at random, and stack 10 draws from its posterior in each ``cell``."""
    hidden = rng.random(len(frame)) < 0.3 + 0.25 * frame["t"]
    ones, zeros = (np.bincount(cell, ~hidden & (frame["x"] == value)) + 0.5 for value in (1, 0))
    draws = (rng.random(len(frame)) < rng.beta(ones, zeros)[cell] for _ in range(10))
    sets = [frame.assign(x=np.where(hidden, x, frame["x"]), m=m) for m, x in enumerate(draws)]
    return asm.Data(pd.concat(sets), imputation="m")


def imputed(rows, kind=asm.ATE, limit=1, **options):
    propensity, risk = np.array([0.3, 0.6]), np.array([[0.15, 0.5], [0.25, 0.7]])

    def bounds(rng):
        x = rng.integers(2, size=rows)
        t = (rng.random(rows) < propensity[x]) * 1
        frame = pd.DataFrame({"x": x, "t": t, "y": (rng.random(rows) < risk[t, x]) * 1})
        data = impute(rng, frame, (2 * frame["t"] + frame["y"]).to_numpy())
        return relaxed(asm.Study(PLAIN, kind("t", "y"), data=data, **options), limit)

    def mean(t, side):
        own = propensity if t else 1 - propensity
        return np.mean(own * risk[t] + (1 - own) * tilted(risk[t], limit, side))

    compare = np.divide if kind is asm.RiskRatio else np.subtract
    return bounds, lambda: [compare(mean(1, side), mean(0, -side)) for side in (-1, 1)]


FIRST_CAUSE = asm.Risk("time", "status", by=1, cause=1)
DESIGNS = {
    "risk, Cox, 400 rows": timed(Cohort(400)),
    "risk, Cox on terms": timed(Cohort(400), terms="x"),
    "restricted mean, Cox": timed(Cohort(400), LIVED),
    "risk ratio, event model wrong": timed(Cohort(800, bent=True), kind=asm.RiskRatio),
    "risk, 35 treated": timed(Cohort(400, treated=-2.5)),
    "restricted mean, 35 treated": timed(Cohort(400, treated=-2.5), LIVED),
    "risk of 3%, cells": timed(Cohort(400, rate=-3.3, cells=(-1, 0, 1))),
    "competing causes": timed(Cohort(400, competing=0.4), FIRST_CAUSE),
    "risk, MSM": timed(Cohort(400), limit=2),
    "restricted mean, MSM": timed(Cohort(400), LIVED, limit=2),
    "risk, informative censoring, cells": timed(Cohort(400, cells=(-1, 0, 1)), dropout=2),
    "risk, both MSMs, Cox": timed(Cohort(400), limit=1.4, dropout=1.4),
    "risk, a program, 40 treated": monotone_selection(Cohort(300, treated=-1.9, cells=[0])),
    "survey, 8 strata of 2 PSUs": surveyed(8),
    "survey, uneven weights": surveyed(15, spread=1.5),
    "survey, 8% treated": surveyed(8, treated=-2.5),
    "survey, a domain": surveyed(15, given=asm.Var("inside") == 1),
    "survey, Fay's replicates": surveyed(15, design=fay),
    "imputed, difference": imputed(300),
    "imputed, ratio": imputed(300, asm.RiskRatio),
    "imputed, MSM": imputed(600, limit=1.5),
}


def coverage(name, samples):
    bounds, truth = DESIGNS[name]
    lower, upper = truth()
    rng = np.random.default_rng(list(name.encode()))
    limits = []
    for _ in range(samples):
        try:
            limits.append(bounds(rng).ci().pieces[0])
        except asm.InputError:  # follow-up in a small arm may end before the horizon
            continue
    low, high = np.transpose(limits)
    covers = np.mean((low <= lower) & (upper <= high))
    return {
        "design": name,
        "samples": len(limits),
        "coverage": covers,
        "length": np.mean(high - low),
    }


def run(samples=1000):
    return pd.DataFrame([coverage(name, samples) for name in DESIGNS])
