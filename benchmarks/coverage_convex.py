"""How often a nominal 95% interval covers the whole true set: `python -m benchmarks.coverage_convex`.

The instrument designs give the shares of (X, Y) = 00, 01, 10, 11 at each level of Z. Where the
instrument is irrelevant, terms tie; on the model's boundary, half of all samples fit nothing.
"""

import sys
from itertools import product

import numpy as np
import pandas as pd

import assumptio as asm

INSTRUMENT, CONFOUNDED = "Z -> X -> Y; X <-> Y", "Z -> {X Y}; X -> Y; X <-> Y"
ATE = asm.ATE("X", "Y")
FLAT, NO_TIE = [0.3, 0.2, 0.2, 0.3], [[0.5, 0.3, 0.1, 0.1], [0.1, 0.1, 0.25, 0.55]]


def bounds_of(graph, estimand=ATE, assume=(), **at):
    def solve(data):
        study = asm.Study(graph, estimand, data=data, assume=assume)
        return study.relax(asm.MSM()).at(**at) if at else study.bounds()

    return solve


LATE = bounds_of(INSTRUMENT, asm.LATE("X", "Y", instrument="Z"), [asm.Monotone("Z", "X")])
# Each design has its shares, the units at each level of Z, and its study.
DESIGNS = {
    "no tie": (NO_TIE, 500, bounds_of(INSTRUMENT)),
    "irrelevant Z, 2 levels": ([FLAT] * 2, 500, bounds_of(INSTRUMENT)),
    "irrelevant Z, 4 levels": ([FLAT] * 4, 500, bounds_of(INSTRUMENT)),
    "half of samples infeasible": (
        [[0.6, 0.15, 0.15, 0.1], [0.2, 0.4, 0.15, 0.25]], 500, bounds_of(INSTRUMENT),
    ),
    "rare cells, 50 per level": ([[0.02, 0.9, 0.02, 0.06]] * 2, 50, bounds_of(INSTRUMENT)),
    "MIV, 4 tied levels": ([FLAT] * 4, 500, bounds_of(CONFOUNDED, assume=[asm.MIV("Z")])),
    "MTR and MTS, on the boundary": (
        [[0.25] * 4] * 2, 500, bounds_of(CONFOUNDED, assume=[asm.MTR(), asm.MTS(given="Z")]),
    ),
    "MSM, 12 strata at a kink": ([[1 / 3, 1 / 6] * 2] * 12, 100, bounds_of(CONFOUNDED, Lambda=2)),
    "risk ratio, irrelevant Z": ([FLAT] * 2, 500, bounds_of(INSTRUMENT, asm.RiskRatio("X", "Y"))),
    "LATE, weak instrument": ([FLAT, [0.27, 0.18, 0.21, 0.34]], 500, LATE),
}  # fmt: skip


def coverage(name, replications):
    shares, units, solve = DESIGNS[name]
    cells = pd.DataFrame(product(range(len(shares)), (0, 1), (0, 1)), columns=["Z", "X", "Y"])
    truth = solve(asm.Population(cells.assign(probability=np.ravel(shares) / len(shares))))
    rng, covered, empty, beyond = np.random.default_rng(0), 0, 0, []
    for _ in range(replications):
        counts = rng.multinomial(units, shares).ravel()
        try:
            bounds = solve(asm.Data(cells.assign(n=counts), counts="n"))
        except asm.InputError:  # one arm is absent, which counts as a miss
            continue
        limits = bounds.ci()
        covered += limits.lower <= truth.lower + 1e-12 and truth.upper - 1e-12 <= limits.upper
        empty += bounds.empty
        beyond.append(limits.upper - limits.lower - (truth.upper - truth.lower))
    return {
        "design": name,
        "replications": replications,
        "coverage": covered / replications,
        "rejected": empty / replications,
        "length beyond the set": np.nanmean(beyond),
    }


def run(replications=1000):
    """Simulate each design; those after the five on an instrument's ATE get a fifth as many runs."""
    sizes = [replications if at < 5 else replications // 5 for at in range(len(DESIGNS))]
    return pd.DataFrame(map(coverage, DESIGNS, sizes))


if __name__ == "__main__":
    print(run(*map(int, sys.argv[1:])).to_string(index=False, float_format="%.3f"))
