"""Speed of the convex programs: `python -m benchmarks.speed_convex`."""

import resource
import sys

import numpy as np

import assumptio as asm
from benchmarks.harness import Workload, show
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


def sweep(table):
    model = study(table).relax(asm.Violated(asm.NoEdge("Z", "Y")))
    grid = model.grid(share=np.linspace(0, 0.5, 1000))
    ends = {end: grid[end].to_numpy() for end in ("lower", "upper")}
    shown = {end: values[[0, 111, 333, 666, 999]] for end, values in ends.items()}
    return shown | {f"mean_{end}": values.mean() for end, values in ends.items()}


def check_large(answers):
    assert answers["bounds"].certificate().verify()


def tables(levels):
    return lambda scale: instrument_table(levels)


WORKLOADS = [
    Workload("iv_numeric", tables(3), numeric, speedup=20, grows=False),
    Workload("iv_symbolic", tables((3, 2, 3)), symbolic, 5, check=check_symbolic, grows=False),
    Workload("lp_sweep", tables(2), sweep, speedup=20, grows=False),
    Workload("iv_five_levels", tables(5), numeric, budget=20, check=check_large, grows=False),
]

if __name__ == "__main__":
    show(WORKLOADS)
    unit = 2**20 if sys.platform == "darwin" else 2**10
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit:.0f} MB")
