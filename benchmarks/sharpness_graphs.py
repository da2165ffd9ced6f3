"""The share of random structural models whose bounds are shown to be sharp.

Each model's true effect must lie in its set, and each witness must reproduce its table. Run
`python -m benchmarks.sharpness_graphs [models]`.
"""

import sys
import time

import pandas as pd

import assumptio as asm
from benchmarks.structural_models import check_witness, random_question


def outcome(seed):
    model, estimand, rules = random_question(seed)
    study = model.study(estimand, rules)
    start = time.process_time()
    row = {"seed": seed, "hidden causes": min(len(model.graph.bidirected), 4)}
    try:
        bounds = study.bounds()
    except asm.Refused:
        return row | {"sharp": False, "refused": True, "seconds": time.process_time() - start}
    row |= {"sharp": bounds.sharpness == "sharp", "refused": False}
    row["seconds"] = time.process_time() - start
    assert bounds.lower - 1e-9 <= model.value(estimand.quantity) <= bounds.upper + 1e-9, seed
    if row["sharp"] and "district" in bounds.estimator and bounds.upper - bounds.lower > 1e-9:
        for end in ("lower", "upper"):
            check_witness(bounds, end, study, model.cells())
    return row | {"point": bounds.upper - bounds.lower <= 1e-9}


def summary(frame):
    columns = {
        "models": ("seed", "size"),
        "sharp": ("sharp", "mean"),
        "refused": ("refused", "sum"),
    }
    columns |= {
        "points": ("point", "sum"),
        "median s": ("seconds", "median"),
        "most s": ("seconds", "max"),
    }
    groups = [frame, frame.assign(**{"hidden causes": "any"})]
    return pd.concat([each.groupby("hidden causes").agg(**columns) for each in groups]).round(3)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1_000
    print(summary(pd.DataFrame(map(outcome, range(count)))))
