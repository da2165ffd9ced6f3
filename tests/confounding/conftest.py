"""Data and studies shared by the tests of omitted variables."""

import numpy as np
import pandas as pd
import pytest
from causaldata import nhefs_complete
from scipy.special import expit

import assumptio as asm
from tests import reference


@pytest.fixture(scope="session")
def study():
    """Return a maker of studies in which every covariate causes the treatments and the outcome."""

    def make(data, estimand, covariates=(), straight=False, **options):
        if straight:  # as the peers enter them
            options["terms"] = " + ".join(covariates)
        treatments = " ".join(estimand.treatments)
        graph = f"{{{treatments}}} -> {estimand.outcome}"
        if covariates:
            graph += f"; {{{' '.join(covariates)}}} -> {{{treatments} {estimand.outcome}}}"
        return asm.Study(graph, estimand, data=data, **options)

    return make


@pytest.fixture(scope="session")
def case():
    return lambda name: reference.case("confounding", name)


@pytest.fixture(scope="session")
def frame():
    rng, n = np.random.default_rng(11), 400
    a, b, u = rng.normal(size=(3, n))
    b = b + 0.4 * a
    g = rng.choice(["north", "south", "west"], n)
    s = rng.integers(2, size=n)
    t = (rng.random(n) < expit(0.7 * a - 0.5 * b + 0.6 * (g == "west") + 0.5 * s - 0.4)) * 1
    y = 1.5 * t + a + 0.6 * b + (g == "south") + 0.5 * s + t * a / 2 + u * (1 + t)
    event = (rng.random(n) < expit(-1.5 + t + 0.5 * a + 0.6 * s)) * 1
    columns = {"a": a, "b": b, "g": g, "s": s, "t": t, "y": y, "event": event}
    return pd.DataFrame(columns).assign(w=rng.uniform(0.5, 3, n), site=rng.integers(40, size=n))


@pytest.fixture(scope="session")
def nhefs():
    names = ["sex", "race", "age", "education", "smokeintensity", "smokeyrs", "exercise"]
    names += ["active", "wt71"]
    return nhefs_complete.load_pandas().data[[*names, "qsmk", "wt82_71"]].astype(float), names
