"""Coverage of the marginal sensitivity model's intervals, and its tipping point as rows grow.

The population is X ~ U(-1, 1), P(Z = 1 | X) = expit(X), Y = 2X + Z + N(0, 1). Its sharp set for
the ATE and the ATT is 1 +/- (L - 1/L) phi(Phi^-1(L / (L + 1))), which reaches zero at L = 3.72105.
"""

from contextlib import suppress

import numpy as np
import pandas as pd
from scipy import special, stats

import assumptio as asm

LIMIT, ROWS = 2.0, 1_000
RADIUS = (LIMIT - 1 / LIMIT) * stats.norm.pdf(special.ndtri(LIMIT / (LIMIT + 1)))
SHARP, HAJEK_LIMIT = (1 - RADIUS, 1 + RADIUS), (0.12043, 1.83949)
GRID = np.linspace(-1, 1, 2_001)


def draw(rows, seed, intercept=0.0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, rows)
    z = (rng.random(rows) < special.expit(intercept + x)).astype(int)
    frame = pd.DataFrame({"x": x, "z": z, "y": 2 * x + z + rng.normal(size=rows)})
    dose = x + rng.normal(size=rows)
    return frame.assign(
        lossy=frame["y"].where(rng.random(rows) < special.expit(1 + x)),
        event=rng.random(rows) < special.expit(x + z - 1),
        dose=dose,
        response=2 * x + dose + rng.normal(size=rows),
    )


def model(frame, relaxation=None, kind=asm.ATE, treatment="z", outcome="y", **options):
    graph = f"x -> {{{treatment} {outcome}}}; {treatment} -> {outcome}"
    study = asm.Study(graph, kind(treatment, outcome), data=frame, **options)
    return study.relax(relaxation or asm.MSM())


def binary_truth():
    def greatest(risk, chance):
        return chance * risk + (1 - chance) * np.minimum(LIMIT * risk, 1 - (1 - risk) / LIMIT)

    e, control, treated = special.expit([GRID, GRID - 1, GRID])
    lower = 1 - greatest(1 - treated, e) - greatest(control, 1 - e)
    return lower.mean(), (greatest(treated, e) - 1 + greatest(1 - control, 1 - e)).mean()


def designs():
    lost = 2 * special.expit(-1 - GRID).mean() * RADIUS
    recording = {"outcome": "lossy", "assume": asm.MissingAtRandom("lossy")}
    return {
        "dvds, ATE": (model, SHARP),
        "dvds, ATT": (lambda f: model(f, kind=asm.ATT), SHARP),
        "dvds, one fold": (lambda f: model(f, estimator=asm.AIPW(folds=1)), SHARP),
        "dvds, binary outcome": (lambda f: model(f, outcome="event"), binary_truth()),
        "dvds, missing outcomes": (lambda f: model(f, **recording), (1 - lost, 1 + lost)),
        "dose": (
            lambda f: model(f, treatment="dose", outcome="response"),
            (1 - 2 * RADIUS, 1 + 2 * RADIUS),
        ),
        "balancing": (lambda f: model(f, asm.MSM("balancing")), SHARP),
        "hajek, bootstrap, its own limit": (
            lambda f: model(f, asm.MSM("hajek", draws=400)),
            HAJEK_LIMIT,
        ),
        "hajek, influence, its own limit": (
            lambda f: model(f, asm.MSM("hajek")).using("influence"),
            HAJEK_LIMIT,
        ),
    }


def covers(fitted, truth):
    limits = fitted.at(Lambda=LIMIT).ci()
    return limits.lower <= truth[0] and truth[1] <= limits.upper


def run(replications=1_000):
    """Return how often 95% intervals cover the whole set at Lambda = 2, then mean tipping points."""
    rows = []

    def record(name, size, values, target):
        rows.append((name, size, len(values), np.mean(values), stats.sem(values), target))

    for name, (fit, truth) in designs().items():
        covered = []
        for seed in range(replications):
            with suppress(asm.Refused):  # by chance, a dose's one slope is now and then rejected
                covered.append(covers(fit(draw(ROWS, seed)), truth))
        record(f"coverage: {name}", ROWS, covered, 0.95)
    covered = [
        covers(model(draw(20 * ROWS, seed, -5.5)), SHARP) for seed in range(replications // 4)
    ]
    record("coverage: dvds, 1 in 200 treated", 20 * ROWS, covered, 0.95)
    for size, share in ((1_000, 10), (10_000, 20), (100_000, 50)):
        seeds = range(max(replications // share, 2))
        tips = [model(draw(size, seed)).tipping_point().at["Lambda"] for seed in seeds]
        record("tipping point: dvds", size, tips, 3.72105)
    return pd.DataFrame(rows, columns=["measure", "rows", "samples", "value", "error", "target"])


if __name__ == "__main__":
    print(run().to_string(index=False, float_format="%.4f"))
