"""Coverage of the whole set by programs at each row: `python -m benchmarks.coverage_conditional`.

Two covariates are uniform on [-1, 1]. The true set is that of the exact population at the nodes of
a quadrature rule. A wrong learner ignores the covariates. "rejected" is the share of samples whose
assumptions the test rejects, all of which are true.
"""

import sys
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit
from sklearn.dummy import DummyClassifier, DummyRegressor

import assumptio as asm

Y = asm.Var("y")
ATE = asm.ATE("t", "y")
WRONG_OUTCOME = asm.AIPW(outcome=DummyRegressor())
WRONG_PROPENSITY = asm.AIPW(propensity=DummyClassifier())


def as_survey(frame, rng):
    """Make PSUs of 10 rows, about half of them copies of the first, in 5 strata and with weights."""
    row = np.arange(len(frame))
    psu = row // 10
    copied = frame.iloc[np.where(rng.random(len(frame)) < 0.5, 10 * psu, row)]
    rows = copied.assign(psu=psu, stratum=psu % 5, weight=rng.uniform(0.5, 2, len(frame)))
    return asm.Data(rows.reset_index(drop=True), cluster="psu", strata="stratum", weights="weight")


def chance_of_dropout(x, t):
    return expit(x / 2 + t / 2 - 2)


@dataclass(frozen=True)
class Design:
    """The treatment's `effect` varies with w. `strength` is the instrument's, if there is one."""

    assume: tuple = ()
    relax: tuple = ()
    at: dict = field(default_factory=dict)
    estimand: object = ATE
    effect: float = 1.4
    strength: float | None = None
    normal: bool = False
    estimator: object = None
    strata: int = 0
    survey: bool = False
    dropout: bool = False

    def chances(self, x, w, z, t):
        """Return P(z = 1), P(t = 1 | z), and the outcome's mean or log odds."""
        pull = (self.strength or 0) * (1 + x / 2) * (z - 0.5)
        return (
            expit(x / 2),
            expit(0.8 * x - 0.4 * w + pull),
            x - 0.5 + self.effect * t * (1 + w / 2),
        )

    def sample(self, rng, size):
        x, w = rng.uniform(-1, 1, (2, size))
        if self.strata:
            x, w = rng.choice(np.linspace(-1, 1, self.strata), size), 0 * w
        z = rng.random(size) < self.chances(x, w, 0, 0)[0]
        t = rng.random(size) < self.chances(x, w, z, 0)[1]
        centre = self.chances(x, w, z, t)[2]
        y = centre + rng.normal(size=size) if self.normal else rng.random(size) < expit(centre)
        if self.dropout:
            y = np.where(rng.random(size) < chance_of_dropout(x, t), np.nan, y)
        frame = pd.DataFrame({"x": x, "w": w, "z": z, "t": t, "y": y}, dtype=float)
        return as_survey(frame, rng) if self.survey else frame

    def population(self):
        nodes, weights = np.polynomial.legendre.leggauss(8 if self.normal else 24)
        places = [
            (x, w, a * b) for (x, a), (w, b) in product(zip(nodes, weights, strict=True), repeat=2)
        ]
        if self.strata:
            places = [(x, 0.0, 1.0) for x in np.linspace(-1, 1, self.strata)]
        values = np.linspace(-7, 8, 401) if self.normal else (0, 1)
        rows = [
            (*place, z, t, y) for place in places for z, t, y in product((0, 1), (0, 1), values)
        ]
        x, w, mass, z, t, y = np.array(rows).T
        of_z, of_t, centre = self.chances(x, w, z, t)
        of_y = stats.norm.pdf(y, centre) if self.normal else abs(1 - y - expit(centre))
        mass = mass * abs(1 - z - of_z) * abs(1 - t - of_t) * of_y
        frame = pd.DataFrame({"x": x, "w": w, "z": z, "t": t, "y": y, "p": mass / mass.sum()})
        if self.dropout:
            lost = frame["p"] * chance_of_dropout(x, t)
            frame = pd.concat([frame.assign(p=frame["p"] - lost), frame.assign(y=np.nan, p=lost)])
        return asm.Population(frame, "p")

    def bounds(self, data, estimator=None):
        graph = "{x w} -> {t y}; t -> y; t <-> y"
        graph += "" if self.strength is None else "; {x w} -> z -> t"
        within = ["x", "w", "z"] if asm.Instrument("z") in self.assume else None
        study = asm.Study(
            graph, self.estimand, data=data, assume=self.assume, adjust=within, estimator=estimator
        )
        return study.relax(*self.relax).at(**self.at)


MTR, MSM, HARMED = (asm.MTR(),), (asm.MSM(),), (asm.MSM(), asm.Violated(asm.MTR()))
TWO, FEW = {"Lambda": 2}, {"Lambda": 2, "share": 0.005}
AT_RANDOM = asm.MissingAtRandom("y")
MEDIAN = asm.QTE("t", "y", q=0.5)
DESIGNS = {
    "MSM + MTR": Design(MTR, MSM, TWO),
    "MSM + MTR, wrong outcome": Design(MTR, MSM, TWO, estimator=WRONG_OUTCOME),
    "MSM + MTR, wrong propensity": Design(MTR, MSM, TWO, estimator=WRONG_PROPENSITY),
    "MSM + MTR, no effect": Design(MTR, MSM, {"Lambda": 1}, effect=0),
    "MSM + MTR, between knots": Design(MTR, MSM, {"Lambda": 1.875}),
    "MSM + MTR, survey": Design(MTR, MSM, TWO, survey=True),
    "MSM + violators": Design((), HARMED, FEW),
    "MSM + MTR, risk ratio": Design(MTR, MSM, TWO, asm.RiskRatio("t", "y")),
    "MSM + exempt, ATT": Design(
        (), (asm.MSM(exempt=True),), {"Lambda": 1.5, "exempt": 0.05}, asm.ATT("t", "y")
    ),
    "MSM, share harmed": Design((), MSM, {"Lambda": 1.25}, asm.P(Y(t=1) < Y(t=0)), effect=-1),
    "MSM + MTR, missing at random": Design((*MTR, AT_RANDOM), MSM, TWO, dropout=True),
    "MSM + MTR, informative dropout": Design(
        (*MTR, AT_RANDOM),
        (*MSM, asm.MSM(of=AT_RANDOM, name="dropout")),
        TWO | {"dropout": 1.5},
        dropout=True,
    ),
    "MSM + MTR, limits on misreading": Design(
        MTR,
        (*MSM, asm.Misclassified("y", at_least=True)),
        TWO | {"sensitivity": 0.9, "specificity": 0.95},
    ),
    "MSM + MTR, stated misreading": Design(
        MTR, (*MSM, asm.Misclassified("y")), TWO | {"sensitivity": 0.95, "specificity": 0.95}
    ),
    "median, no confounding": Design((), MSM, {"Lambda": 1}, MEDIAN, normal=True),
    "median, MSM": Design((), MSM, {"Lambda": 1.5}, MEDIAN, normal=True),
    "normal, MSM + MTR": Design(MTR, MSM, TWO, normal=True),
    "normal, MSM + MTR, wrong outcome": Design(MTR, MSM, TWO, normal=True, estimator=WRONG_OUTCOME),
    "normal, MSM + violators": Design((), HARMED, FEW, normal=True, effect=0.6),
    "normal, MSM + MTR, no effect": Design(MTR, MSM, {"Lambda": 1.25}, normal=True, effect=0),
    "normal, MTR + MTS": Design((*MTR, asm.MTS(given=["x", "w"])), normal=True),
    "instrument": Design(strength=3),
    "instrument, wrong outcome": Design(strength=3, estimator=WRONG_OUTCOME),
    "irrelevant instrument": Design(strength=0),
    "irrelevant instrument, no defiers": Design((asm.Monotone("z", "t"),), strength=0),
    "instrument, survey": Design(strength=3, survey=True),
    "instrument + MSM": Design((asm.Instrument("z"),), MSM, {"Lambda": 3}, strength=2),
    "LATE": Design(
        (asm.Monotone("z", "t"),), estimand=asm.LATE("t", "y", instrument="z"), strength=3
    ),
    "10 strata, irrelevant instrument": Design(strength=0, strata=10),
    "10 strata, MSM + MTR, no effect": Design(MTR, MSM, {"Lambda": 1}, effect=0, strata=10),
    "10 strata, MSM + violators": Design((), HARMED, FEW, strata=10),
}


def coverage(name, size, replications):
    design, rng = DESIGNS[name], np.random.default_rng(size)
    truth = design.bounds(design.population())
    covered, rejected, beyond = 0, 0, []
    for _ in range(replications):
        limits = design.bounds(design.sample(rng, size), design.estimator).ci()
        covered += limits.lower <= truth.lower + 1e-9 and truth.upper - 1e-9 <= limits.upper
        rejected += limits.empty
        beyond.append(limits.upper - limits.lower - (truth.upper - truth.lower))
    return {
        "design": name,
        "rows": size,
        "replications": replications,
        "coverage": covered / replications,
        "rejected": rejected / replications,
        "length beyond the set": np.nanmean(beyond),
    }


def run(replications=200):
    return pd.DataFrame(
        coverage(name, size, replications) for name in DESIGNS for size in (500, 2000)
    )


if __name__ == "__main__":
    print(run(*map(int, sys.argv[1:])).to_string(index=False, float_format="%.3f"))
