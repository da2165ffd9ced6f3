"""Speed of the programs at each row, and of intervals on many strata."""

import pickle
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import assumptio as asm
from assumptio.engines.convex.conditional.canonicalisation import read_conditional
from assumptio.engines.convex.conditional.cross_fitting import CyclicFolds
from assumptio.engines.convex.conditional.distributions import FittedDistributions
from assumptio.engines.convex.conditional.one_stratum import OneStratum
from assumptio.engines.convex.conditional.program_scores import ProgramScores
from benchmarks.harness import Workload

Y = asm.Var("y")
ATE, HARMED = asm.ATE("t", "y"), asm.P(Y(t=1) < Y(t=0))


def on_given_distributions(study, instrument, arms, outcomes, limit=None):
    """Return both ends and their standard errors, from each row's P(z), P(t | z) and P(y | z, t)."""
    problem = replace(study.problem, relaxations=() if limit is None else (asm.MSM(),))
    conditional = read_conditional(problem)
    folds = CyclicFolds(conditional, on_cells=True)
    given = FittedDistributions(instrument, arms, outcomes, folds.table.origin)
    scores = ProgramScores(OneStratum.of(conditional), folds, given)
    point = np.array([] if limit is None else [limit])
    ends = np.array(
        [sign * scores.bound(point, sign, 0.0, np.empty((1, 0)))[0] for sign in (1, -1)]
    )
    return ends.mean(axis=1), ends.std(axis=1) / np.sqrt(len(arms))


def of_experiment(frame, propensity, outcomes, estimand, limit=None):
    levels = asm.Levels("y", range(outcomes.shape[2]))
    study = asm.Study("t -> y", estimand, data=frame, assume=levels)
    arms = np.column_stack([1 - propensity, propensity])[:, None]
    return on_given_distributions(study, np.ones((len(frame), 1)), arms, outcomes[:, None], limit)


def experiment(levels, scale):
    rng, size = np.random.default_rng(0), 2_000 * scale
    x, t = rng.uniform(-1, 1, (size, 2)), rng.integers(2, size=size)
    tilt = np.stack([x[:, 0], x[:, 0] + 0.4 + x[:, 1]], axis=1)
    outcomes = softmax(tilt[:, :, None] * np.linspace(0, 1, levels), axis=2)
    y = (outcomes[np.arange(size), t].cumsum(axis=1) < rng.random((size, 1))).sum(axis=1)
    return pd.DataFrame({"t": t, "y": y}), np.full(size, 0.5), outcomes


def harmed(given):
    return {"ends": of_experiment(*given, HARMED)[0]}


def harmed_by_dualbounds(given):
    import dualbounds

    frame, propensity, outcomes = given
    values = np.tile(np.arange(outcomes.shape[2]), (len(frame), 1)) * 1.0
    arms = [dualbounds.utilities.BatchedCategorical(values, outcomes[:, t]) for t in (0, 1)]
    peer = dualbounds.generic.DualBounds(
        lambda y0, y1, x: y1 < y0,
        outcome=frame["y"].to_numpy(),
        treatment=frame["t"].to_numpy(),
        propensities=propensity,
        discrete=True,
        support=values[0],
    )
    peer.fit(y0_dists=arms[0], y1_dists=arms[1], verbose=False, suppress_warning=True)
    return {"ends": peer.estimates, "tolerance": 1e-6}


def binary_rows(instrument, scale):
    """Return a fitted model, pickled, so that each run has its learners but no solved program."""
    rng, size = np.random.default_rng(0), 100_000 * scale
    x, w, u = rng.uniform(-1, 1, (3, size))
    z = rng.random(size) < expit(x / 2)
    t = rng.random(size) < expit(x + u / 2 + instrument * (2 * z - 1))
    y = rng.random(size) < expit(x + u / 2 + t * (1 + w))
    frame = pd.DataFrame({"x": x, "w": w, "z": z * 1, "t": t * 1, "y": y * 1})
    graph = "{x w} -> {t y}; t -> y; t <-> y" + "; x -> z -> t" * instrument
    study = asm.Study(graph, ATE, data=frame, assume=() if instrument else asm.MTR())
    return pickle.dumps(study.relax() if instrument else study.relax(asm.MSM()))


def bounds_with_interval(pickled, **point):
    bounds = pickle.loads(pickled).at(**point)
    return {"bounds": bounds, "interval": bounds.ci()}


def check_interval(answers):
    bounds, interval = answers["bounds"], answers["interval"]
    assert interval.lower < bounds.lower < bounds.upper < interval.upper < interval.lower + 1


def strata(count, scale):
    rng, size = np.random.default_rng(0), 200 * count * scale
    x, z, u = rng.integers(count * scale, size=size), rng.integers(2, size=size), rng.random(size)
    t = rng.random(size) < 0.05 + 0.7 * z + 0.2 * u
    y = rng.random(size) < 0.1 + 0.55 * t + 0.15 * u + 0.1 * x / (count * scale)
    return pd.DataFrame({"x": [f"site {each}" for each in x], "z": z * 1, "t": t * 1, "y": y * 1})


def two_shares(frame):
    study = asm.Study("x -> {z t y}; z -> t -> y; t <-> y", ATE, data=frame, assume=asm.MTR())
    direct = asm.Violated(asm.NoEdge("z", "y"), name="direct")
    model = study.relax(asm.Violated(asm.MTR(), name="harmed"), direct)
    tip = model.tipping_point(asm.Ray(harmed=1, direct=1), level=0.95)
    return {"model": model, "tip": tip}


def msm_on_cells(frame, assume=()):
    model = asm.Study("x -> {t y}; t -> y", ATE, data=frame, assume=assume).relax(asm.MSM())
    return {"model": model, "tip": model.tipping_point(level=0.95)}


def check_tip(answers):
    assert abs(answers["model"].at(**answers["tip"].at).ci().lower) < 1e-6


AT_TWO = partial(bounds_with_interval, Lambda=2)
WITH_MTR = partial(msm_on_cells, assume=asm.MTR())
WORKLOADS = [
    Workload("harmed_binary", partial(experiment, 2), harmed, 20, peer=harmed_by_dualbounds),
    Workload("harmed_five_levels", partial(experiment, 5), harmed, 20, peer=harmed_by_dualbounds),
    Workload("rows_msm_mtr", partial(binary_rows, 0), AT_TWO, None, 20, check_interval, False),
    Workload(
        "rows_instrument",
        partial(binary_rows, 1),
        bounds_with_interval,
        None,
        20,
        check_interval,
        False,
    ),
    Workload("strata_two_shares", partial(strata, 10), two_shares, budget=20, check=check_tip),
    Workload("strata_msm", partial(strata, 10), msm_on_cells, budget=20, check=check_tip),
    Workload("strata_msm_mtr", partial(strata, 10), WITH_MTR, budget=20, check=check_tip),
]
