"""Two linear programs over the response types."""

from scipy.optimize import linprog

from benchmarks.scripts.response_types import instrument_program, shares


def solve(table):
    p = shares(table)
    seen, effect = instrument_program(*p.shape)
    options = {"A_eq": seen, "b_eq": p.ravel(), "options": {"presolve": False}}
    return {"lower": linprog(effect, **options).fun, "upper": -linprog(-effect, **options).fun}
