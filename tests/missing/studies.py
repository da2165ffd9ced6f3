"""Simulated studies with missing outcomes, and the likelihood written out the long way."""

import numpy as np
import pandas as pd
from scipy import optimize, stats

import assumptio as asm

GRAPH, MAR = "{x z} -> y; z -> x", asm.MissingAtRandom("y")


def drawn(rows=500, seed=0, c_y=1.2, c_x=0.0, c_w=0.0):
    """Return y, x and z; w, which may move recording; a factor; and columns for the design."""
    rng = np.random.default_rng(seed)
    x, other, w, noise, u = rng.normal(size=(5, rows))
    z = 0.3 * x + np.sqrt(0.91) * other
    y = 0.6 * x + 0.4 * z + noise
    seen = 0.7 + c_y * y + c_x * x + c_w * w + u > 0
    columns = {"y": np.where(seen, y, np.nan), "x": x, "z": z, "w": w, "seen": seen.astype(int)}
    return pd.DataFrame(columns).assign(
        t=(x + rng.normal(size=rows) > 0).astype(int),
        site=rng.choice(["north", "south", "west"], rows),
        weight=rng.uniform(0.3, 3, rows),
        count=rng.integers(1, 4, rows),
        village=rng.integers(25, size=rows),
    )


def study(data, graph=GRAPH, estimand=None, **options):
    options.setdefault("assume", MAR)
    return asm.Study(graph, estimand or asm.ATE("x", "y"), data=data, **options)


def selection(data, *arguments, recording=None, **options):
    options.setdefault("assume", [MAR, asm.Normal("y")])
    return study(data, *arguments, **options).relax(asm.OutcomeSelection(recording))


def half_width(bounds):
    limits = bounds.ci()
    return (limits.upper - limits.lower) / 2


def design(frame, names):
    return np.column_stack([np.ones(len(frame)), frame[list(names)].to_numpy(float)])


def row_logliks(values, x, w, y):
    """Take (beta, log sigma, c, c_y), where a row is recorded when w'c + c_y y + u > 0."""
    k, seen = x.shape[1], ~np.isnan(y)
    mean, sigma, index, c_y = x @ values[:k], np.exp(values[k]), w @ values[k + 1 : -1], values[-1]
    y = np.nan_to_num(y)
    recorded = stats.norm.logpdf(y, mean, sigma) + stats.norm.logcdf(index + c_y * y)
    return np.where(
        seen, recorded, stats.norm.logcdf(-(index + c_y * mean) / np.hypot(1, c_y * sigma))
    )


def maximise(loglik, start):
    found = optimize.minimize(lambda v: -loglik(v), start, jac="3-point", options={"gtol": 1e-6})
    return found.x, -found.fun


def derivative(function, at, step=1e-4):
    moves = step * np.eye(len(at))
    return np.array([(function(at + m) - function(at - m)) / (2 * step) for m in moves])


def jackknife_error(frame, value):
    """Return the standard error from each row's numerical influence, through its weight."""
    slopes = derivative(
        lambda w: value(asm.Data(frame.assign(mass=w), weights="mass")), np.ones(len(frame))
    )
    return np.sqrt((slopes**2).sum(axis=0))
