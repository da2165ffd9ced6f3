"""Panels with a known truth."""

import numpy as np
import pandas as pd

import assumptio as asm

GRAPH = "d -> y; d <-> y"


def panel(starts, periods=8, seed=0, noise=1.0, drift=0.0):
    """Each unit starts when told, or never. The effect at event time e is 1 + e."""
    generator = np.random.default_rng(seed)
    starts = np.array([np.inf if each is None else each for each in starts], dtype=float)
    unit, time = np.divmod(np.arange(len(starts) * periods), periods)
    since = time - starts[unit]
    untreated = generator.normal(size=len(starts))[unit] + np.sin(time)
    untreated += drift * time * np.isfinite(since) + noise * generator.normal(size=len(unit))
    outcome = untreated + np.where(since >= 0, 1 + since, 0)
    return pd.DataFrame({"id": unit, "year": 2000 + time, "d": (since >= 0) * 1, "y": outcome})


def study(frame, periods=0, *, trends=None, graph=GRAPH, roles=None, assume=(), **options):
    return asm.Study(
        graph,
        asm.DynamicATT("d", "y", periods),
        data=asm.Data(frame, unit="id", time="year", **(roles or {})),
        assume=[trends or asm.ParallelTrends(), *assume],
        **options,
    )


def typed(seed, earlier=3, later=3, periods=0, scale=1.0):
    """Return a random typed-in study, with its coefficients and their covariance."""
    generator = np.random.default_rng(seed)
    size = earlier + later
    root = generator.normal(size=(size, size + 3)) + generator.normal(size=size + 3)
    covariance = 0.002 * root @ root.T * scale**2
    values = (0.1 * generator.normal(size=size) + (np.arange(size) >= earlier)) * scale
    times = [*range(-earlier - 1, -1), *range(later)]
    built = asm.event_study(dict(zip(times, values, strict=True)), covariance, periods)
    return built, values, covariance
