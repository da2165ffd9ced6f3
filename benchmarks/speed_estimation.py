"""The default estimate, and regressions with large factors."""

import numpy as np
import pandas as pd
from scipy import special

import assumptio as asm
from benchmarks.harness import Workload
from benchmarks.speed_confounding import study
from benchmarks.workloads import observational

EFFECT = asm.ATE("t", "y")


def interval(bounds):
    limits = bounds.ci(0.999)
    return {"limits": (limits.lower, limits.upper)}


def holds_one(answers):
    lower, upper = answers["limits"]
    assert lower < 1 < upper < lower + 1.5


def second_relaxation(fitted):
    return interval(fitted.relax(asm.VarianceShares()).at(cf_y=1e-4, cf_d=1e-4))


def already_fitted(scale):
    fitted = study(observational(100_000 * scale, 10))
    fitted.bounds().ci()
    return fitted


def with_factors(codes, seed=0):
    """Draw a treatment and an outcome that each level of each factor moves; the effect is 1."""
    rng = np.random.default_rng(seed)
    rows = len(next(iter(codes.values())))
    shared = sum(rng.normal(size=each.max() + 1)[each] for each in codes.values())
    x = rng.normal(size=rows)
    t = (rng.random(rows) < special.expit((x + shared) / 2)) * 1
    frame = pd.DataFrame({"x": x, "t": t, "y": t + x + shared + rng.normal(size=rows)})
    return frame.assign(**{name: pd.Categorical(each) for name, each in codes.items()})


def one_factor(rows, levels):
    return with_factors({"site": np.random.default_rng(1).integers(levels, size=rows)})


def few_local_moves(scale):
    """Workers seldom move, and then to a neighbouring firm: the hard case for demeaning."""
    rng = np.random.default_rng(1)
    workers, firms = 20_000 * scale, 2_000 * scale
    moves = (rng.random((workers, 10)) < 0.05) * rng.choice([-2, -1, 1, 2], (workers, 10))
    firm = (rng.integers(firms, size=(workers, 1)) + moves.cumsum(axis=1)) % firms
    worker, year = np.indices((workers, 10))
    return with_factors({"worker": worker.ravel(), "firm": firm.ravel(), "year": year.ravel()})


def adjusted(frame, **options):
    covariates = " ".join(frame.columns.drop(["t", "y"]))
    return asm.Study(f"{{{covariates}}} -> {{t y}}; t -> y", EFFECT, data=frame, **options)


def least_squares(frame):
    return interval(adjusted(frame, estimator=asm.OLS()).bounds())


def default_estimate(frame):
    return interval(study(frame).bounds())


WORKLOADS = [
    Workload(
        "default_estimate",
        lambda k: observational(100_000 * k, 10),
        default_estimate,
        budget=60,
        check=holds_one,
        grows=False,
    ),
    Workload(
        "default_estimate_million",
        lambda _: observational(1_000_000, 10),
        default_estimate,
        budget=600,
        check=holds_one,
        grows=False,
    ),
    Workload(
        "second_relaxation",
        already_fitted,
        second_relaxation,
        budget=1,
        check=holds_one,
        grows=False,
    ),
    Workload(
        "ols_3000_levels",
        lambda k: one_factor(30_000 * k, 3_000 * k),
        least_squares,
        budget=3,
        check=holds_one,
    ),
    Workload(
        "hard_demeaning", few_local_moves, least_squares, budget=10, check=holds_one, grows=False
    ),
    Workload(
        "msm_1000_levels",
        lambda k: one_factor(20_000 * k, 1_000 * k),
        lambda frame: interval(adjusted(frame).relax(asm.MSM()).at(Lambda=2)),
        budget=30,
        check=holds_one,
        grows=False,
    ),
]
