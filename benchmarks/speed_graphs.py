"""Speed of the identification formula and of programs by district."""

from functools import partial

import numpy as np

import assumptio as asm
from benchmarks.harness import Workload
from benchmarks.polynomial_cases import CASES, case_of, model_of, study_of, table_of

WITH_SCIP = ("napkin-pns", "iv-misclassified", "iv-selected", "proxy")
SHARES = np.linspace(0, 0.3, 101)
#: For each sweep, the case and the assumption that a share of units may break.
SWEEPS = {
    "one_district": ("frontdoor-leak", asm.NoEdge("x", "y")),
    "two_districts": ("two-districts", asm.Monotone("b", "y")),
    "across_districts": ("chain-pns", asm.MTR()),
}


def solve(name, table):
    bounds = model_of(name, table).at(**case_of(name).get("at", {}))
    return {"ends": bounds.pieces[0], "sharpness": bounds.sharpness}


def check(name, answers):
    case = case_of(name)
    expected = case["expected"]["lower"], case["expected"]["upper"]
    np.testing.assert_allclose(answers["ends"], expected, rtol=0, atol=case["tolerance"])
    assert answers["sharpness"] == "sharp"


def sweep(name, rule, table):
    return {"grid": study_of(name, table).relax(asm.Violated(rule)).grid(share=SHARES)}


def check_sweep(answers):
    grid = answers["grid"]
    assert (np.diff(grid["lower"]) <= 1e-9).all()
    assert (np.diff(grid["upper"]) >= -1e-9).all()


def table(name, _scale):
    return table_of(name)


WORKLOADS = [
    Workload(
        f"graph_{name}", partial(table, name), partial(solve, name),
        budget=50 if name in WITH_SCIP else 5, check=partial(check, name), grows=False,
    )
    for name in CASES
] + [
    Workload(
        f"shares_{label}", partial(table, name), partial(sweep, name, rule),
        budget=20, check=check_sweep, grows=False,
    )
    for label, (name, rule) in SWEEPS.items()
]  # fmt: skip
