"""How often an event study's default 95% intervals hold the true effect, at the edge of its set.

The gap between the groups is flat, and then rises by 0.3 into the reference period. Mbar is 1 and M
is 0.3. Either end of the population's set could be the true effect, so each figure is the lesser of
the two ends' coverage. Noise is autoregressive, and effects vary between units.
"""

from functools import partial

import numpy as np
import pandas as pd

import assumptio as asm

PERIODS = 10
RELAXATIONS = {
    "relative magnitudes": (asm.RelativeMagnitudes, {"Mbar": 1}),
    "smoothness": (asm.Smoothness, {"M": 0.3}),
}


def gap(since):
    return -0.3 * (since < -1)


def simulate(rng, starts, controls, louder=1.0, skewed=False, drift=1.0, size=1, confounded=False):
    start = np.repeat([*starts, *[np.inf] * controls], size)
    treated = np.isfinite(start)[:, None]
    shape = len(start) // size, PERIODS
    noise = rng.exponential(size=shape) - 1 if skewed else rng.normal(size=shape)
    noise = noise.repeat(size, axis=0) + (size > 1) * rng.normal(size=(len(start), PERIODS))
    for period in range(1, PERIODS):
        noise[:, period] += 0.6 * noise[:, period - 1]
    since = np.where(treated, np.arange(PERIODS) - start[:, None], -1)
    effects = (1 + since + 0.2 * rng.normal(size=(len(start), 1))) * (since >= 0)
    x = rng.normal(size=(len(start), 1)) + 0.7 * treated
    y = effects + drift * gap(since) + 0.3 * np.where(treated, louder, 1) * noise
    y += confounded * 0.2 * x * np.arange(PERIODS)
    unit, year = np.divmod(np.arange(y.size), PERIODS)
    columns = {"unit": unit, "state": unit // size, "year": year, "x": x.repeat(PERIODS)}
    return pd.DataFrame(columns | {"d": (since >= 0).ravel() * 1, "y": y.ravel()})


STAGGERED = [3] * 10 + [5] * 20 + [6] * 9 + [7]
DESIGNS = {
    "2 treated of 30": {"starts": [5] * 2, "controls": 28},
    "3 treated of 40, twice as noisy": {"starts": [5] * 3, "controls": 37, "louder": 2},
    "5 treated of 40, skewed": {"starts": [5] * 5, "controls": 35, "skewed": True},
    "4 treated of 8": {"starts": [5] * 4, "controls": 4},
    "40 treated, 3 controls": {"starts": [5] * 40, "controls": 3, "louder": 0.5},
    "5 treated of 30, each at its own date": {"starts": [3, 4, 5, 6, 7], "controls": 25},
    "3 treated states of 15, of 8 units each": {"starts": [5] * 3, "controls": 12, "size": 8},
    "21 treated of 50, twice as noisy": {"starts": [5] * 21, "controls": 29, "louder": 2},
    "100 treated of 200": {"starts": [5] * 100, "controls": 100},
    "40 staggered of 80": {"starts": STAGGERED, "controls": 40},
    "40 staggered, not yet treated": {"starts": STAGGERED + [8] * 15, "controls": 0, "drift": 0},
    "40 staggered of 100, a covariate": {"starts": STAGGERED, "controls": 60, "confounded": True},
}


def in_a_panel(rng, design):
    adjusted = design.get("confounded", False)
    return asm.Study(
        "d -> y; d <-> y" + "; x -> {d y}" * adjusted,
        asm.DynamicATT("d", "y", periods=[0, 1]),
        data=asm.Data(simulate(rng, **design), unit="unit", time="year", cluster="state"),
        assume=asm.ParallelTrends(controls="never" if design["controls"] else "not_yet"),
        estimator=asm.Standardized() if adjusted else None,
    )


def typed_in(rng, error, drift=1.0):
    """With no generator, the coefficients are the population's."""
    times = np.array([-5, -4, -3, -2, 0, 1, 2])
    covariance = error**2 * (np.eye(len(times)) + 1) / 2
    values = drift * gap(times) + (times + 1) * (times >= 0)
    if rng is not None:
        values = rng.multivariate_normal(values, covariance)
    return asm.event_study(dict(zip(times, values, strict=True)), covariance, periods=[0, 1])


def all_bounds(study, monotone):
    relaxed = (study.relax(kind(monotone=monotone)).at(**at) for kind, at in RELAXATIONS.values())
    return [study.bounds(), *relaxed]


def coverage(draw, studies, seed, drift=1.0, monotone=None):
    truths = all_bounds(typed_in(None, 1.0, drift), monotone)
    rng = np.random.default_rng(seed)
    covered = []
    for _ in range(studies):
        intervals = [bounds.ci() for bounds in all_bounds(draw(rng), monotone)]
        pairs = zip(truths, intervals, strict=True)
        covered.append([[truth.lower in each, truth.upper in each] for truth, each in pairs])
    shares = np.mean(covered, axis=0).min(axis=1)
    return dict(zip(["parallel trends", *RELAXATIONS], shares, strict=True))


def rare_events(treated, controls, risk, effect, studies):
    """Return the coverage under parallel trends of an outcome that is seldom 1."""
    rng = np.random.default_rng(0)
    unit, year = np.divmod(np.arange(3 * (treated + controls)), 3)
    frame = pd.DataFrame({"unit": unit, "year": year, "d": (unit < treated) & (year == 2)})
    covered = 0
    for _ in range(studies):
        events = rng.uniform(size=len(frame)) < risk + effect * frame["d"]
        data = asm.Data(frame.assign(y=events), unit="unit", time="year")
        study = asm.Study(
            "d -> y", asm.DynamicATT("d", "y"), data=data, assume=asm.ParallelTrends()
        )
        covered += effect in study.bounds().ci()
    return covered / studies


RARE = [(5, 45, 0.1, 0.2), (10, 100, 0.05, 0.15), (30, 100, 0.02, 0.08)]


def run(studies=600):
    cases = {
        name: (partial(in_a_panel, design=design), {"drift": design.get("drift", 1.0)})
        for name, design in DESIGNS.items()
    }
    cases["typed in, precise"] = partial(typed_in, error=0.01), {}
    cases["typed in, noisy"] = partial(typed_in, error=0.15), {}
    cases["typed in, precise, monotone"] = partial(typed_in, error=0.01), {"monotone": 1}
    rows = [
        {"case": name, "studies": studies, **coverage(draw, studies, seed, **options)}
        for seed, (name, (draw, options)) in enumerate(cases.items())
    ]
    for design in RARE:
        name = "{} treated, {} controls, a 0/1 outcome of risk {}".format(*design)
        rows.append(
            {"case": name, "studies": studies, "parallel trends": rare_events(*design, studies)}
        )
    return pd.DataFrame(rows)
