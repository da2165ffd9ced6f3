"""Coverage of 95% intervals for identified effects and for programs by district, ties included.

Run `python -m benchmarks.coverage_graphs [samples] [scenario ...]`.
"""

import sys
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

import assumptio as asm
from benchmarks.polynomial_cases import study_of, table_of


def chain(mediator, outcome):
    """Return the cells of x -> m -> y, from P(m = 1 | x) and P(y = 1 | m)."""
    cells = pd.DataFrame(product((0, 1), repeat=3), columns=["x", "m", "y"])
    m = np.take(mediator, cells["x"])
    y = np.take(outcome, cells["m"])
    return cells.assign(count=np.where(cells["m"], m, 1 - m) * np.where(cells["y"], y, 1 - y) / 2)


def flat(name):
    return table_of(name).assign(count=1.0)


#: Each scenario's case, its population, the size of a sample, and the share of the samples to draw.
SCENARIOS = {
    "chain, no tie": ("chain-pns", partial(chain, (0.1, 0.6), (0.2, 0.6)), 1_000, 1),
    "chain, four terms tie": ("chain-pns", partial(chain, (0.3, 0.7), (0.3, 0.7)), 1_000, 1),
    "chain, no effects": ("chain-pns", partial(chain, (0.5, 0.5), (0.5, 0.5)), 1_000, 1),
    "two hidden causes, no effects": (
        "bidirected-chain",
        partial(flat, "bidirected-chain"),
        1_000,
        1,
    ),
    "napkin PNS": ("napkin-pns", partial(table_of, "napkin-pns"), 2_000, 0.4),
    "misread outcome": ("iv-misclassified", partial(table_of, "iv-misclassified"), 2_000, 0.2),
    "napkin, 200 units": ("napkin-ate", partial(table_of, "napkin-ate"), 200, 2),
    "napkin, 2,000 units": ("napkin-ate", partial(table_of, "napkin-ate"), 2_000, 2),
    "g-formula, 200 units": ("g-formula", partial(table_of, "g-formula"), 200, 2),
    "g-formula, 2,000 units": ("g-formula", partial(table_of, "g-formula"), 2_000, 2),
}


def coverage(scenario, samples):
    """Return the share of intervals that hold the whole set, and their mean length beyond it."""
    name, population, size, share = SCENARIOS[scenario]
    table = population()
    truth = study_of(name, table, exact=True).bounds()
    rng = np.random.default_rng(0)
    covered = []
    excess = []
    for _ in range(round(samples * share)):
        counts = rng.multinomial(size, table["count"] / table["count"].sum())
        try:
            limits = study_of(name, table.assign(count=counts)).bounds().ci()
        except asm.Refused:  # counted as a miss
            covered.append(False)
            continue
        covered.append(limits.lower <= truth.lower + 1e-9 and truth.upper - 1e-9 <= limits.upper)
        excess.append(limits.upper - limits.lower - (truth.upper - truth.lower))
    return np.mean(covered), np.nanmean(excess), len(covered)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 500
    for label in sys.argv[2:] or SCENARIOS:
        print(
            "{}: covers {:.3f}, excess length {:.3f}, {} samples".format(
                label, *coverage(label, count)
            ),
            flush=True,
        )
