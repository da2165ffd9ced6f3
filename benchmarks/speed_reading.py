"""A million rows of CSV, read and checked, against pandas.read_csv on the same file."""

import csv
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import assumptio as asm
from benchmarks.harness import Workload

ROWS = 1_000_000


def survey(rng):
    """Measurements, whole numbers, words, gaps and clusters."""
    frame = pd.DataFrame({f"x{j}": rng.normal(size=ROWS) for j in range(4)})
    return frame.assign(
        weight=rng.normal(70, 12, ROWS).round(1),
        household=rng.integers(50_000, size=ROWS),
        age=rng.integers(18, 90, ROWS),
        region=rng.choice(["North", "South", "East side", "Zürich"], ROWS),
        income=np.where(rng.random(ROWS) < 0.1, np.nan, rng.lognormal(10, 1, ROWS).round(2)),
        t=rng.integers(2, size=ROWS),
        y=rng.normal(size=ROWS),
    )


def narrow(rng):
    """So little in a row that any cost for each row shows."""
    columns = {"x": rng.integers(90, size=ROWS), "t": rng.integers(2, size=ROWS)}
    return pd.DataFrame(columns | {"y": rng.normal(size=ROWS).round(3)})


def saved(make, options, scale):
    folder = tempfile.TemporaryDirectory()  # removed when the input is dropped
    frame, path = make(np.random.default_rng(0)), Path(folder.name, "data.csv")
    frame.to_csv(path, index=False, **options)
    dialect = {key: options[key] for key in ("sep", "decimal") if key in options}
    return path, list(frame), dialect, folder


def ours(given):
    path, names, *_ = given
    data = asm.Data(path, cluster="household" if "household" in names else None)
    table = data.table([name for name in names if name != "household"])
    return {"rows": len(table), "mean": table["y"].values.mean()}


def theirs(given):
    path, _, dialect, _ = given
    frame = pd.read_csv(path, **dialect)
    return {"rows": len(frame), "mean": frame["y"].mean(), "tolerance": 1e-12}


WORKLOADS = [
    Workload(name, partial(saved, make, options), ours, speedup=0.5, grows=False, peer=theirs)
    for name, make, options in (
        ("read_csv", survey, {}),
        ("read_csv_quoted", survey, {"quoting": csv.QUOTE_NONNUMERIC, "lineterminator": "\r\n"}),
        ("read_csv_semicolons", survey, {"sep": ";", "decimal": ","}),
        ("read_csv_narrow", narrow, {}),
    )
]
