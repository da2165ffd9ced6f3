"""How often 95% intervals hold the true effect: proportional selection, an instrument's partial R²,
non-overlap bounds, strata of any shape and several mediators. Each is given its true parameters.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special

import assumptio as asm


def proportional_selection(rng, rows, seen, unseen, count=3):
    """Each covariate moves the treatment by ``seen``, and the omitted variable by ``unseen``."""
    x = rng.normal(size=(rows, count))
    u, first, second = rng.normal(size=(3, rows))
    slopes = np.linspace(1, 0.2, count)
    t = seen * x.sum(axis=1) + unseen * u + first
    y = t + x @ slopes + 0.7 * u + second * np.sqrt(0.5 + 0.5 * first**2)
    delta = (unseen / 0.7) / (seen * slopes.sum() / (slopes @ slopes))
    r_max = 1 - 1 / (((seen + slopes) ** 2).sum() + (unseen + 0.7) ** 2 + 2)
    frame = pd.DataFrame(x).add_prefix("x")
    graph = f"{{{' '.join(frame)}}} -> {{t y}}; t -> y"
    study = asm.Study(graph, asm.ATE("t", "y"), data=frame.assign(t=t, y=y), estimator=asm.OLS())
    model = study.relax(asm.ProportionalSelection())
    # A sample whose R² passes the true r_max cannot be asked, and counts as a miss.
    return r_max > model.parameters[1].lower and 1 in model.at(delta=delta, r_max=r_max).ci()


def instrument(rng, strength, errors="robust"):
    x, w, own, u, v = rng.normal(size=(5, 500))
    z = 0.3 * x + 0.3 * w + own
    t = strength * z + 0.3 * x + 0.9 * u + 0.4 * v
    frame = pd.DataFrame({"x": x, "z": z, "t": t, "y": t + 0.2 * x + 0.4 * w + u})
    study = asm.Study(
        "x -> {z t y}; z -> t -> y; t <-> y",
        asm.ATE("t", "y"),
        data=frame,
        estimator=asm.TwoSLS("z"),
        errors=errors,
    )
    left = 0.16 / 1.09
    shares = {"r2_instrument": 0.09 / 1.09, "r2_outcome": left / (left + 1)}
    return 1 in study.relax(asm.PartialR2()).at(**shares).ci()


def non_overlap(rng, smoothness):
    """Where an arm is rare its risk is at its worst, so the effect is near the lower end."""
    x = rng.uniform(-4, 4, size=500)
    t = rng.uniform(size=500) < special.expit(x)
    inner = np.abs(x) < special.logit(0.9)
    risk = np.where(t, np.where(x < 0, inner, 1) * 0.7, np.where(inner | (x < 0), 0.3, 1.0))
    frame = pd.DataFrame({"x": x, "t": t * 1, "y": (rng.uniform(size=500) < risk) * 1})
    study = asm.Study("x -> {t y}; t -> y", asm.ATE("t", "y"), data=frame)
    rare = (4 - special.logit(0.9)) / 8
    effect = 0.7 * (1 - rare) - 0.3 * (1 - rare) - rare
    return effect in study.relax(asm.NonOverlap(smoothness=smoothness)).at(threshold=0.1).ci()


def strata(rng, count, size, gamma, test):
    """The units with the higher outcomes have gamma times the odds of treatment."""
    untreated = rng.standard_t(4, size=count * size)
    z = rng.uniform(size=count * size) < special.expit(-1 + np.log(gamma) * (untreated > 0))
    label = np.arange(count * size) // size
    frame = pd.DataFrame({"set": label, "z": z * 1, "y": label + untreated + z})
    study = asm.Study("z -> y", asm.ATE("z", "y"), data=asm.Data(frame, sets="set"))
    bounds = study.relax(asm.Rosenbaum(test)).at(Gamma=gamma)
    return min(bounds.p_value(asm.Above(1)), bounds.p_value(asm.Below(1))) > 0.025


def mediators(rng):
    x, first, second, last = rng.normal(size=(4, 300))
    t = rng.integers(2, size=300)
    a = t + 0.3 * x + first
    b = 0.5 * a + 0.3 * x + second
    y = 0.3 * t + (0.4 + 0.3 * t) * a + 0.6 * b + x + 0.5 * first + np.sqrt(0.75) * last
    study = asm.Study(
        "x -> {a b y}; t -> {a b y}; a -> {b y}; b -> y",
        asm.NIE("t", "y", mediator=["a", "b"]),
        data=pd.DataFrame({"x": x, "t": t, "a": a, "b": b, "y": y}),
        estimator=asm.ProductOfCoefficients(["a", "b"], interaction=True),
    )
    return 1.0 in study.relax(asm.Correlated("a", "y")).at(rho=0.5).ci()


CASES = {
    "delta, 1,000 rows": partial(proportional_selection, rows=1000, seen=0.4, unseen=0.3),
    "delta, 150 rows": partial(proportional_selection, rows=150, seen=0.4, unseen=0.3),
    "delta, weak covariates": partial(proportional_selection, rows=500, seen=0.05, unseen=0.1),
    "delta, one covariate": partial(
        proportional_selection, rows=500, seen=0.5, unseen=0.5, count=1
    ),
    "instrument's partial R²": partial(instrument, strength=0.5),
    "instrument's partial R², weak": partial(instrument, strength=0.05),
    "instrument's partial R², classical": partial(instrument, strength=0.5, errors="classical"),
    "non-overlap": partial(non_overlap, smoothness=0),
    "non-overlap, smooth": partial(non_overlap, smoothness=0.05),
    "3 strata of 20, no bias": partial(strata, count=3, size=20, gamma=1, test=asm.MTest()),
    "3 strata of 100, Gamma 2": partial(strata, count=3, size=100, gamma=2, test=asm.MTest()),
    "30 strata of 8, Gamma 2, ranks": partial(
        strata, count=30, size=8, gamma=2, test=asm.AlignedRanks()
    ),
    "two mediators, rho 0.5": mediators,
}


def run(studies=800):
    rows = []
    for seed, (name, covers) in enumerate(CASES.items()):
        rng = np.random.default_rng(seed)
        rows.append((name, studies, np.mean([covers(rng) for _ in range(studies)])))
    return pd.DataFrame(rows, columns=["case", "studies", "coverage"])
