"""Small tables of counts, and studies of them."""

from itertools import product

import numpy as np
import pandas as pd

import assumptio as asm

Z, X, M, Y = map(asm.Var, "ZXMY")
ATE = asm.ATE("X", "Y")
CONFOUNDED, INSTRUMENT = "X -> Y; X <-> Y", "Z -> X -> Y; X <-> Y"
COMPLIANT = [600, 100, 200, 100, 100, 100, 100, 700]
MONOTONE = [400, 200, 200, 200, 100, 100, 300, 500]  # these also fit with no defiers
DIRECT, DEFIERS = asm.NoEdge("Z", "Y"), asm.Monotone("Z", "X")


def cells(counts, names="ZXY", levels=None):
    """One row for each combination of levels, the last variable changing fastest."""
    rows = product(*map(range, levels or [2] * len(names)))
    return pd.DataFrame(rows, columns=list(names)).assign(n=np.ravel(counts))


def study(counts, *assume, graph=INSTRUMENT, estimand=ATE, names="ZXY", levels=None):
    data = asm.Data(cells(counts, names, levels), counts="n")
    return asm.Study(graph, estimand, data=data, assume=assume)


def confounded(counts, *assume, estimand=ATE):
    return study(counts, *assume, graph=CONFOUNDED, estimand=estimand, names="XY")


def wages(seed=0, size=600):
    """A continuous outcome in [0, 10] that rises with a covariate and a three-level treatment."""
    rng = np.random.default_rng(seed)
    v, u = rng.integers(3, size=size), rng.random(size)
    x = np.digitize(0.2 * v + u + rng.random(size), [0.9, 1.5])
    return pd.DataFrame({"V": v, "X": x, "Y": 1 + x + 0.2 * v + 2 * u + 3 * rng.random(size)})
