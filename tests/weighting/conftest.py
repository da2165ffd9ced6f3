"""Data and studies that the tests of weighting share."""

import numpy as np
import pandas as pd
import pytest

import assumptio as asm


@pytest.fixture(scope="session")
def gaussian():
    """Draw from the population whose sharp ATE set is 1 +/- (L - 1/L) phi(Phi^-1(L / (L + 1)))."""

    def draw(rows, seed=0):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-1, 1, rows)
        z = (rng.random(rows) < 1 / (1 + np.exp(-x))).astype(int)
        return pd.DataFrame({"x": x, "z": z, "y": 2 * x + z + rng.normal(size=rows)})

    return draw


@pytest.fixture(scope="session")
def study_of():
    def study(data, estimand=None, covariates=("x",), straight=False, **options):
        if straight:  # the peers' model: a straight line in each covariate, and plain errors
            options |= {"terms": " + ".join(covariates) or None, "errors": "HC1"}
        estimand = asm.ATE("z", "y") if estimand is None else estimand
        edges = [f"{name} -> {{z y}}" for name in covariates]
        return asm.Study("; ".join([*edges, "z -> y"]), estimand, data=data, **options)

    return study
