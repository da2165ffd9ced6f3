"""Simulated cohorts, with the event times that censoring hides."""

import numpy as np
import pandas as pd
from scipy.special import expit

import assumptio as asm

INDEPENDENT = asm.IndependentCensoring()
DROPOUT = asm.MSM(of=INDEPENDENT, name="dropout")


def cohort(rows, seed, bent=None, *, two_levels=False):
    """Follow a cohort for 2 years. Hazards are log-linear in x, except one that is ``bent``."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, rows)
    x = np.sign(x) if two_levels else x
    t = (rng.random(rows) < expit(x / 2)) * 1
    event = rng.exponential(size=rows) / np.exp(0.5 * x - 0.6 * t - 0.3)
    leaving = rng.exponential(size=rows) / np.exp(0.5 * x + 0.4 * t - 1)
    if bent == "event":
        event = event ** np.where(x > 0, 0.5, 1.5) * np.exp(0.5 - np.abs(x))
    if bent == "censoring":
        leaving = leaving ** np.where(x > 0, 0.7, 1.5) * np.exp(np.abs(x) - 0.7)
    end = np.minimum(leaving, 2)
    columns = {"time": np.minimum(event, end), "status": (event <= end) * 1, "event_time": event}
    return pd.DataFrame({"x": x, "t": t, **columns})
