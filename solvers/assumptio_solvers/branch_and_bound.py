"""Bounds on a polynomial program by SCIP's spatial branch and bound (Vigerske and Gleixner 2018).

SCIP works in floating point, so its bound is trusted and not checked. It is moved outward by MARGIN.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from assumptio_solvers.arrays import Floats
from assumptio_solvers.polynomial_programs import NO_FACTOR, Allowance, Enclosure, PolynomialProgram
from assumptio_solvers.product_relaxation import relaxed

SCIP = "SCIP's branch and bound"
MARGIN = 1e-6
_USUAL_WORK = 100_000_000  # nodes, times the square of the columns
_USUAL_PIVOTS = 25_000_000  # simplex steps, times the columns
_MOST_NODES = 5_000
_MOST_RELAXED = 600  # further columns
_FEWEST_NODES = 100
# With any finer tolerance, SCIP's linear solver prints complaints that cannot be turned off.
_OPTIONS = {
    "numerics/feastol": 1e-7,
    "constraints/nonlinear/tightenlpfeastol": False,
    "propagating/obbt/freq": -1,
    "limits/gap": 0.0,
    "display/verblevel": 0,
}


def available() -> bool:
    """Whether pyscipopt is installed."""
    try:
        import_module("pyscipopt")
    except ImportError:
        return False
    return True


def nodes_allowed(program: PolynomialProgram, allowance: Allowance) -> int:
    """Return how many nodes the allowance buys; 0 if too few to be of use, or without SCIP."""
    products = int(np.maximum(program.monomials.degrees - 1, 0).sum())
    nodes = allowance.of(min(_USUAL_WORK / (products + program.size) ** 2, _MOST_NODES))
    return nodes if products and nodes >= _FEWEST_NODES and available() else 0


class _ScipModel:
    """The program in SCIP, with each form and each partial product named once."""

    def __init__(self, program: PolynomialProgram) -> None:
        self.scip = import_module("pyscipopt")
        self.program = program
        self.model = self.scip.Model()
        self.model.hideOutput()
        self.model.setHeuristics(self.scip.SCIP_PARAMSETTING.OFF)  # local search has done that
        self.x = [self.model.addVar(lb=0.0) for _ in range(program.size)]
        self.products: dict[tuple[int, ...], Any] = {}
        factors = (
            tuple(f for f in row if f != NO_FACTOR) for row in program.monomials.factors.tolist()
        )
        self.columns = [*map(self._product, factors), *self.x]
        linear = relaxed(program, _MOST_RELAXED)  # its rows tighten the bound at every node
        self.columns += [self.model.addVar(lb=0.0) for _ in linear.free[len(self.columns) :]]
        rows = sparse.csr_array(linear.matrix)
        for row, (constant, equal) in enumerate(zip(linear.constant, linear.equal, strict=True)):
            if rows.indptr[row + 1] > rows.indptr[row]:
                line = self._line(rows, row, self.columns)
                self.model.addCons(line == -constant if equal else line >= -constant)

    def _line(self, rows: sparse.csr_array, row: int, columns: list[Any]) -> Any:
        part = slice(rows.indptr[row], rows.indptr[row + 1])
        pairs = zip(rows.data[part].tolist(), rows.indices[part].tolist(), strict=True)
        return self.scip.quicksum(value * columns[column] for value, column in pairs)

    def _product(self, factors: tuple[int, ...]) -> Any:
        if factors not in self.products:
            if len(factors) == 1:
                value = self._line(self.program.monomials.forms, factors[0], self.x)
            else:
                value = self._product(factors[:-1]) * self._product(factors[-1:])
            self.products[factors] = self.model.addVar(lb=0.0, ub=1.0)
            self.model.addCons(self.products[factors] == value)
        return self.products[factors]

    def limit_pivots(self, most: int) -> None:
        """End the search at the first node after so many simplex steps. SCIP has no such setting."""

        def check(model: Any, _: Any) -> None:
            if model.getNLPIterations() > most:
                model.setParam("limits/totalnodes", model.getNTotalNodes())

        self.model.attachEventHandlerCallback(check, [self.scip.SCIP_EVENTTYPE.NODESOLVED])

    def _total(self, line: Floats) -> Any:
        return self._line(sparse.csr_array(line[None, :-1]), 0, self.columns) + line[-1]

    def set_target(self, least: float, most: float) -> None:
        linear = self.program.linear
        target = self.model.addVar(
            lb=least if least > -np.inf else None, ub=most if most < np.inf else None
        )
        if linear.divisor is None:
            self.model.addCons(target >= self._total(linear.cost))
        else:
            divisor = self.model.addVar(lb=None)
            self.model.addCons(divisor == self._total(linear.divisor))
            self.model.addCons(target * divisor == self._total(linear.cost))
        self.model.setObjective(target)


def branch_and_bound(
    program: PolynomialProgram, end: Enclosure, allowance: Allowance
) -> Floats | None:
    """Improve the proved bound. Return any better point, which nearly fits."""
    if not (nodes := nodes_allowed(program, allowance)):
        return None
    built = _ScipModel(program)
    cutoff = end.inner - MARGIN
    built.set_target(end.outer, cutoff)
    model = built.model
    limits = {"limits/totalnodes": nodes, "limits/absgap": MARGIN}
    model.setParams(_OPTIONS | limits | {"limits/time": min(allowance.seconds_left(), 1e20)})
    built.limit_pivots(allowance.of(_USUAL_PIVOTS / model.getNVars()))
    try:
        model.optimize()
    except Exception:  # pyscipopt raises a bare Exception when its linear programs fail
        return None
    status = model.getStatus()
    if status == "infeasible":
        end.prove(cutoff, SCIP)
    elif abs(bound := model.getDualbound()) < 1e19:
        end.prove(min(bound - MARGIN, cutoff), SCIP)
    if status == "userinterrupt":
        raise KeyboardInterrupt
    allowance.seconds_left()
    return (
        np.array([max(model.getVal(each), 0.0) for each in built.x]) if model.getNSols() else None
    )
