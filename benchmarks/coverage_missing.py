"""What the selection model buys and costs in four kinds of study, and how the other intervals cover.

In each kind the slope is 0.6 and 35% of outcomes are missing. Only in the second does the outcome
decide whether it is recorded; in the last two the residual is not normal. The bounds and the twin
line are judged on samples from finite populations, whose own sets are computed exactly.
"""

import numpy as np
import pandas as pd

import assumptio as asm

SLOPE, MAR = 0.6, asm.MissingAtRandom("y")
AT_RANDOM = "0.60189 + 1.2 * x"
KINDS = {
    "at random, normal": (AT_RANDOM, lambda rng, n: rng.normal(size=n)),
    "outcome-driven, normal": ("0.710094 + 1.2 * y", lambda rng, n: rng.normal(size=n)),
    "at random, skewed": (AT_RANDOM, lambda rng, n: (rng.gamma(4, size=n) - 4) / 2),
    "at random, heavy tails": (AT_RANDOM, lambda rng, n: np.sqrt(0.6) * rng.standard_t(5, n)),
}


def drawn(kind, rows, rng):
    index, noise = KINDS[kind]
    x, other, u = rng.normal(size=(3, rows))
    frame = pd.DataFrame({"x": x, "z": 0.3 * x + np.sqrt(0.91) * other})
    frame["y"] = SLOPE * x + 0.4 * frame["z"] + noise(rng, rows)
    return frame.assign(y=frame["y"].where(frame.eval(index) + u > 0))


def slope_study(data):
    return asm.Study(
        "z -> {x y}; x -> y", asm.ATE("x", "y"), data=data, assume=MAR, estimator=asm.OLS()
    )


def one_study(frame):
    model = slope_study(frame).assuming(asm.Normal("y")).relax(asm.OutcomeSelection())
    profile = model.profile()
    return {
        "complete_case": model.baseline.lower,
        "complete_case_covers": SLOPE in model.baseline.ci(),
        "selection": profile.best.estimate,
        "wald_covers": np.nan if profile.boundary else float(SLOPE in profile.wald()),
        "profile_covers": SLOPE in profile.interval(),
        "test_rejects": profile.test().p_value < 0.05,
        "several_peaks": len(profile.peaks) > 1,
        "boundary": profile.boundary,
    }


def four_kinds(samples=400, sizes=(200, 800)):
    """Return each figure's mean over studies; Wald coverage is among the fits that have one."""
    found = []
    for rows in sizes:
        for seed, kind in enumerate(KINDS):
            rng = np.random.default_rng([seed, rows])
            studies = pd.DataFrame([one_study(drawn(kind, rows, rng)) for _ in range(samples)])
            found.append({"model": kind, "rows": rows, "samples": samples, **studies.mean()})
    return pd.DataFrame(found)


def trial(rates, *, strata=1, risk=None, size=4000):
    """Return a population with these rates of recording, and a normal or a binary outcome."""
    rng, cells = np.random.default_rng(0), []
    for g in range(strata):
        for t, rate in enumerate(rates):
            y = rng.normal(size=size) if risk is None else np.arange(size) < risk[t] * size
            chance = 0.4 + 0.2 * g / strata
            share = (chance if t else 1 - chance) / strata
            y = np.append(y + (risk is None) * (0.5 * t + g % 3), np.nan)
            mass = share * np.append(np.full(size, rate / size), 1 - rate)
            cells.append(
                pd.DataFrame({"g": g, "t": t, "y": y, "s": ~np.isnan(y), "probability": mass})
            )
    return pd.concat(cells, ignore_index=True)


def bounded(assumption, strata=""):
    graph, effect = f"t -> {{y s}}; y <-> s; {strata}", asm.ATE("t", "y")
    return lambda data: asm.Study(graph, effect, data=data, assume=assumption).bounds()


def designs():
    lee, within = (bounded(asm.Monotone("t", "s"), more) for more in ("", "g -> {t y s}"))
    line = drawn("at random, skewed", 50_000, np.random.default_rng(0)).assign(probability=2e-5)
    return {
        "shift of 1": (line, lambda data: slope_study(data).relax(asm.OutcomeShift()).at(shift=1)),
        "Horowitz-Manski": (trial((0.6, 0.8)), bounded(asm.Support(-5, 5))),
        "Lee": (trial((0.6, 0.8)), lee),
        "Lee, equal rates": (trial((0.7, 0.7)), lee),
        "Lee, nearly equal rates": (trial((0.68, 0.72)), lee),
        "Lee, binary": (trial((0.6, 0.8), risk=(0.4, 0.5)), lee),
        "Lee, binary, both ends at a kink": (trial((0.4, 0.8), risk=(0.03, 0.5)), lee),
        "Lee, 6 strata": (trial((0.6, 0.85), strata=6), within),
        "Lee, 6 strata at kinks": (trial((0.45, 0.9), strata=6, risk=(0.03, 0.5)), within),
    }


def coverage(samples=1000, rows=1200):
    """Return how often 95% intervals cover the whole set, and how often each end misses."""
    found = []
    for seed, (name, (whole, answer)) in enumerate(designs().items()):
        exact, rng, misses = answer(asm.Population(whole)), np.random.default_rng(seed), []
        chances = whole["probability"] / whole["probability"].sum()
        for picks in rng.choice(len(whole), (samples, rows), p=chances):
            limits = answer(whole.iloc[picks]).ci()
            misses.append((not limits.lower <= exact.lower, not limits.upper >= exact.upper))
        below, above = np.mean(misses, axis=0)
        row = {"coverage": 1 - np.any(misses, axis=1).mean(), "below": below, "above": above}
        found.append({"model": name, "rows": rows, "samples": samples, **row})
    return pd.DataFrame(found)


def run():
    return pd.concat([four_kinds(), coverage()], ignore_index=True)


if __name__ == "__main__":
    for table in (four_kinds(), coverage()):
        print(table.to_string(index=False, float_format="%.3f"), end="\n\n")
