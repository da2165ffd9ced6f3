"""Speed of event studies.

The peers were timed once, in CPU seconds, on a published study of 4 earlier and 4 later periods. Ours
is of that shape and scale. No yardstick was timed beside them; it is taken as 0.11 seconds, as it was
beside the peers of baselines.json.
"""

import numpy as np
import pandas as pd

import assumptio as asm
from benchmarks.harness import Workload

HONESTDID_HYBRID = 18.7 / 0.11
DIFF_DIFF_FIXED_LENGTH = 0.58 / 0.11


def coefficients(earlier, later):
    rng = np.random.default_rng(0)
    times = np.r_[-earlier - 1 : -1, :later]
    # Each period has its own noise and a random walk, both measured from the reference.
    walk = np.minimum.outer(np.abs(times + 1), np.abs(times + 1)) * np.equal.outer(
        times < 0, times < 0
    )
    covariance = 1.5e-4 * (np.eye(len(times)) + 1) + 1e-4 * walk
    values = rng.multivariate_normal(0.25 * (times >= 0), covariance)
    return dict(zip(times, values, strict=True)), covariance


def interval(given, relaxation, periods=0, **limit):
    bounds = asm.event_study(*given, periods).relax(relaxation).at(**limit)
    return {"ci": bounds.ci()}


def holds_the_effect(answers):
    assert 0.25 in answers["ci"]


def breakdown(given, relaxation):
    model = asm.event_study(*given).relax(relaxation)
    return {"model": model, "at": model.tipping_point(level=0.95).at}


def reaches_zero(answers):
    assert abs(answers["model"].at(**answers["at"]).ci().lower) < 1e-8


def staggered(scale):
    rng = np.random.default_rng(0)
    start = rng.choice([*range(5, 15), np.inf], size=10_000 * scale)
    unit, year = np.divmod(np.arange(len(start) * 20), 20)
    d = year >= start[unit]
    return pd.DataFrame({"unit": unit, "year": year, "d": d, "y": d / 4 + rng.normal(size=len(d))})


def from_rows(frame):
    data = asm.Data(frame, unit="unit", time="year")
    study = asm.Study("d -> y", asm.DynamicATT("d", "y"), data=data, assume=asm.ParallelTrends())
    return {"ci": study.relax(asm.RelativeMagnitudes()).at(Mbar=1).ci()}


def typed(name, run, budget=None, check=holds_the_effect, shape=(4, 4)):
    return Workload(
        name, lambda _: coefficients(*shape), run, budget=budget, check=check, grows=False
    )


WORKLOADS = [
    typed(
        "did_hybrid",
        lambda given: interval(given, asm.RelativeMagnitudes(), Mbar=1),
        HONESTDID_HYBRID / 500,
    ),
    typed(
        "did_fixed_length",
        lambda given: interval(given, asm.Smoothness(), M=0.02),
        DIFF_DIFF_FIXED_LENGTH / 50,
    ),
    typed(
        "did_breakdown", lambda given: breakdown(given, asm.RelativeMagnitudes()), 3, reaches_zero
    ),
    typed(
        "did_breakdown_smoothness",
        lambda given: breakdown(given, asm.Smoothness()),
        3,
        reaches_zero,
    ),
    typed(
        "did_breakdown_signed",
        lambda given: breakdown(given, asm.RelativeMagnitudes(sign=1)),
        check=reaches_zero,
    ),
    typed(
        "did_hybrid_32_periods",
        lambda given: interval(given, asm.RelativeMagnitudes(), range(23), Mbar=1),
        shape=(9, 23),
    ),
    Workload("did_panel", staggered, from_rows, check=holds_the_effect),
]
