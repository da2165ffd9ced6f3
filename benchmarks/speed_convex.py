"""Speed of the convex programs."""

from functools import partial

import numpy as np
import pandas as pd

import assumptio as asm
from benchmarks.harness import Workload
from benchmarks.workloads import instrument_table

GRAPH = "Z -> X -> Y; X <-> Y"
Y = asm.Var("Y")


def study(table):
    effect = asm.P(Y(X=1) == 1) - asm.P(Y(X=0) == 1)
    return asm.Study(GRAPH, effect, data=asm.Data(table, counts="count"))


def numeric(table):
    bounds = study(table).bounds()
    return {"lower": bounds.lower, "upper": bounds.upper, "bounds": bounds}


def symbolic(table):
    formula = study(table).formula()
    counts = {"lower_terms": len(formula.lower.terms), "upper_terms": len(formula.upper.terms)}
    return counts | {"formula": formula}


def check_symbolic(answers):
    np.testing.assert_allclose(answers["formula"].evaluate(), (0.0583, 0.5001), rtol=0, atol=1e-9)


def sweep(given):
    table, points = given
    model = study(table).relax(asm.Violated(asm.NoEdge("Z", "Y")))
    grid = model.grid(share=np.linspace(0, 0.5, points))
    ends = {end: grid[end].to_numpy() for end in ("lower", "upper")}
    shown = {end: values[[0, 111, 333, 666, 999]] for end, values in ends.items()}
    return shown | {f"mean_{end}": values.mean() for end, values in ends.items()}


def check_large(answers):
    assert not answers["bounds"].empty
    assert answers["bounds"].certificate().verify()


def frontier(table, estimand):
    declared = asm.Study(GRAPH, estimand, data=asm.Data(table, counts="count"))
    defiers = asm.Violated(asm.Monotone("Z", "X"), name="defiers")
    model = declared.relax(defiers, asm.Violated(asm.NoEdge("Z", "Y"), name="direct"))
    return {"model": model, "line": model.frontier("defiers", "direct", points=200).to_frame()}


def check_frontier(answers):
    assert len(answers["line"]) == 200
    for row in answers["line"].iloc[::20].itertuples():
        lower, _ = answers["model"].program(defiers=row.defiers, direct=row.direct)
        assert abs(lower.solve("HIGHS")) < 1e-7


def schooling(scale):
    """Three levels of treatment, two covariates and a bounded outcome, which meet `SHAPES`."""
    rng, size = np.random.default_rng(0), 5_000 * scale
    v, w, u = rng.integers(3, size=size), rng.integers(2, size=size), rng.random(size)
    x = np.digitize(0.3 * v + 0.3 * w + u + rng.random(size), [1.1, 1.7])
    y = 1 + x + 0.2 * v + 0.2 * w + 2 * u + 3 * rng.random(size)
    return pd.DataFrame({"V": v, "W": w, "X": x, "Y": y})


SHAPES = [
    asm.Support(0, 10),
    asm.MTR(),
    asm.MTS(given=()),
    asm.MTS(given=["V", "W"]),
    asm.MIV("V"),
    asm.MIV("W"),
    asm.Restrict(asm.E(Y(X=0)) >= 3),
    asm.Restrict(asm.E(Y(X=2)) <= 7),
    asm.Restrict(asm.E(Y(X=1) - Y(X=0)) >= 0.5),
    asm.Restrict(asm.E(Y(X=2) - Y(X=1)) <= asm.E(Y(X=1) - Y(X=0))),
]


def shaped(frame, assume):
    graph = "{V W} -> {X Y}; X -> Y; X <-> Y"
    return asm.Study(graph, asm.ATE("X", "Y", contrast=(0, 2)), data=frame, assume=assume)


def lattice(frame):
    return {"frame": frame, "lattice": shaped(frame, SHAPES).lattice(n_jobs=1)}


def check_lattice(answers):
    entries = list(answers["lattice"].entries.items())
    assert len(entries) == 2**10
    for subset, entry in entries[::37]:
        alone = shaped(answers["frame"], subset).bounds()
        np.testing.assert_allclose(entry.pieces, alone.pieces, rtol=0, atol=1e-9)


def tables(levels):
    return lambda scale: instrument_table(levels)


ATE = partial(frontier, estimand=asm.ATE("X", "Y"))
LATE = partial(frontier, estimand=asm.LATE("X", "Y", instrument="Z"))
WORKLOADS = [
    Workload("iv_numeric", tables(3), numeric, speedup=20, grows=False),
    Workload("iv_symbolic", tables((3, 2, 3)), symbolic, 15, check=check_symbolic, grows=False),
    Workload("lp_sweep", lambda k: (instrument_table(2), 1000 * k), sweep, speedup=50),
    Workload("iv_five_levels", tables(5), numeric, budget=20, check=check_large, grows=False),
    Workload("ate_frontier", tables(2), ATE, budget=10, check=check_frontier, grows=False),
    Workload("late_frontier", tables(2), LATE, budget=10, check=check_frontier, grows=False),
    Workload("lattice_of_ten", schooling, lattice, budget=50, check=check_lattice),
]
