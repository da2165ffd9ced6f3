"""How often 95% intervals hold the true effect, given the true posited values.

With `graphs`, it counts instead what is derived on random graphs of 3 to 12 nodes.
"""

import sys

import numpy as np
import pandas as pd

import assumptio as asm
from benchmarks.linear_models import edge_counts

MEDIATION = "x -> {m y}; t -> m -> y; t -> y"
INSTRUMENT = "x -> {z t y}; z -> t -> y; t <-> y"


def mediation(rng, rho, errors="robust", theta=0.0):
    x, first, second = rng.normal(size=(3, 500))
    t = rng.integers(2, size=500)
    m = 0.5 * t + 0.3 * x + first
    y = 0.3 * t + (0.4 + theta * t) * m + 0.2 * x + rho * first + np.sqrt(1 - rho**2) * second
    study = asm.Study(
        MEDIATION,
        asm.NIE("t", "y", mediator="m"),
        data=pd.DataFrame({"x": x, "t": t, "m": m, "y": y}),
        estimator=asm.ProductOfCoefficients("m", interaction=bool(theta)),
        errors=errors,
    )
    return 0.5 * (0.4 + theta) in study.relax(asm.Correlated("m", "y")).at(rho=rho).ci()


def instrument(rng, strength, rho=0.0, method="anderson-rubin"):
    x, own, u, v = rng.normal(size=(4, 500))
    z = 0.3 * x + own
    t = strength * z + 0.3 * x + 0.9 * u + 0.4 * v
    y = t + 0.1 * z + 0.2 * x + rho * own + np.sqrt(1 - rho**2) * u
    frame = pd.DataFrame({"x": x, "z": z, "t": t, "y": y})
    study = asm.Study(INSTRUMENT, asm.ATE("t", "y"), data=frame)
    model = study.relax(asm.Edge("z", "y"), *[asm.Correlated("z", "y")] * bool(rho))
    return 1 in model.at(delta=0.1, **({"rho": rho} if rho else {})).ci(method=method)


def defiers(rng):
    kind, z = rng.choice(4, size=1000, p=[0.4, 0.1, 0.2, 0.3]), rng.integers(2, size=1000)
    t = np.choose(kind, [z, 1 - z, 1, 0])
    y = kind + t * np.choose(kind, [2, -1, 4, 0]) + rng.normal(size=1000)
    frame = pd.DataFrame({"z": z, "t": t, "y": y})
    study = asm.Study("z -> t -> y; t <-> y", asm.LATE("t", "y", instrument="z"), data=frame)
    return 2 in study.relax(asm.Defiers()).at(share=0.1, defier_effect=-1).ci()


CASES = {
    "mediation, rho 0": lambda rng: mediation(rng, 0.0),
    "mediation, rho 0.8": lambda rng: mediation(rng, 0.8),
    "mediation, rho 0.8, classical": lambda rng: mediation(rng, 0.8, "classical"),
    "mediation, rho 0.8, interaction": lambda rng: mediation(rng, 0.8, theta=0.3),
    "weak instrument, Anderson-Rubin": lambda rng: instrument(rng, 0.03),
    "weak instrument, Wald": lambda rng: instrument(rng, 0.03, method="wald"),
    "weak instrument with rho 0.5, Anderson-Rubin": lambda rng: instrument(rng, 0.03, rho=0.5),
    "defiers, Anderson-Rubin": defiers,
}


def run(studies=1000):
    rows = []
    for name, covers in CASES.items():
        rng = np.random.default_rng(0)
        rows.append((name, studies, np.mean([covers(rng) for _ in range(studies)])))
    return pd.DataFrame(rows, columns=["case", "studies", "coverage"])


if __name__ == "__main__":
    table = edge_counts(3000) if sys.argv[1:] == ["graphs"] else run()
    print(table.to_string(index=False))
