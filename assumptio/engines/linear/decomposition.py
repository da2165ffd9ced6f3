"""The bias of standardisation when a confounder U is left out, with no model for the outcome.

With m(t, x, u) = E[Y | t, x, u], it is the mean over x of the sum over u of
m(1, x, u) (P(u | 1, x) - P(u | x)) - m(0, x, u) (P(u | 0, x) - P(u | x)) (VanderWeele and Arah
2011). If m is linear, that is U's effect times its mean imbalance between the arms.
"""

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
import sympy

from assumptio.data.sources import Data
from assumptio.data.table import Table
from assumptio.errors import InputError, Refused, listing
from assumptio.estimation.regression import regress
from assumptio.language.assumptions.base import Levels, Linear
from assumptio.language.declaration import Level
from assumptio.language.estimands import ATE, ATT
from assumptio.language.estimators.base import Estimator
from assumptio.language.terms import E, Event, P, Quantity, Var, coef
from assumptio.problem.problem import Problem
from assumptio.results.formula import Formula

MAX_CELLS = 2_000
Cell = dict[str, Level]


def _confounders(problem: Problem, given: Sequence[str]) -> list[str]:
    """Return nodes, latent or not, that make the covariates valid and of which none is spare."""
    drawn = problem.graph.to_networkx()
    for node in drawn:
        drawn.nodes[node].pop("latent", None)
        drawn.nodes[node].pop("observed", None)
    door = problem.graph.from_networkx(drawn).back_door(problem.treatment, problem.outcome)
    held = frozenset(given)
    if door.objection(held) is None:
        return []
    more = (door.dag.ancestors(door.x | door.y | held) & door.allowed) - held
    if objection := door.objection(held | more):
        raise Refused(
            f"No omitted variable accounts for the bias of adjusting for {list(given)}: {objection}. "
            "Draw each '<->' as a latent node, or use bias(OLS(...)) for a linear model."
        )
    for node in sorted(more, key=lambda v: (v in problem.graph.latent, v)):
        if door.objection(held | more - {node}) is None:
            more -= {node}
    return sorted(more)


def _event(cell: Cell) -> Event | None:
    events = [Var(name) == level for name, level in cell.items()]
    return reduce(operator.and_, events) if events else None


class _Quantities:
    """Symbols for means and probabilities, with their values wherever the data hold the columns."""

    def __init__(self, problem: Problem, given: Sequence[str], omitted: Sequence[str]) -> None:
        self.problem, self.table = problem, self._read(problem, given, omitted)
        self.values: dict[sympy.Symbol, float] = {}
        self.quantities: dict[Quantity, None] = {}
        self.assumed_binary: list[str] = []

    @staticmethod
    def _read(problem: Problem, given: Sequence[str], omitted: Sequence[str]) -> Table | None:
        if not isinstance(problem.data, Data):
            return None
        present = []
        for name in omitted:
            try:
                problem.data.frame([name])
            except InputError:  # a latent node need not be a column
                continue
            present.append(name)
        return problem.table([*given, *present])

    def holds(self, *names: str) -> bool:
        return self.table is not None and set(names) <= set(self.table.columns)

    def binary(self, name: str) -> bool:
        if self.table is not None and self.holds(name):
            return self.table[name].binary
        declared = self.problem.assumed(Levels)
        return any(each.variable == name and set(each.values) == {0, 1} for each in declared)

    def levels(self, name: str) -> Sequence[Level]:
        if self.table is not None and self.holds(name):
            if not (column := self.table[name]).discrete:
                raise Refused(
                    f"The decomposition sums over cells, and {name!r} is continuous. Group it, "
                    "or use bias(OLS(...)) for a linear model."
                )
            return [column.label(value) for value in column.seen]
        declared = [each.values for each in self.problem.assumed(Levels) if each.variable == name]
        self.assumed_binary += [name] * (not declared and name not in self.assumed_binary)
        return declared[0] if declared else (0, 1)

    def cells(self, names: Sequence[str], times: int = 1) -> list[Cell]:
        levels = [self.levels(name) for name in names]
        if (count := times * math.prod(map(len, levels))) > MAX_CELLS:
            raise Refused(f"The decomposition has {count:,} cells; the limit is {MAX_CELLS:,}.")
        return [dict(zip(names, values, strict=True)) for values in product(*levels)]

    def rows(self, cell: Cell) -> Any:
        assert self.table is not None
        matches = [self.table[v].values == self.table[v].find(level) for v, level in cell.items()]
        return np.all([np.ones(len(self.table), bool), *matches], axis=0)

    def occurs(self, cell: Cell) -> bool:
        return not self.holds(*cell) or bool(self.rows(cell).any())

    def _symbol(self, quantity: Quantity, of: Any, within: Cell) -> sympy.Expr:
        self.quantities[quantity] = None
        if self.table is not None and self.holds(*quantity.node.variables):
            if not (rows := self.rows(within)).any():
                raise Refused(
                    f"No unit has {_event(within)}, and the decomposition needs both arms at every "
                    "value of the covariates and the confounder."
                )
            mass = self.table.sampling.mass[rows]
            self.values[quantity.symbol] = float(mass @ of()[rows] / mass.sum())
        return quantity.symbol

    def share(self, cell: Cell, within: Cell) -> sympy.Expr:
        if (event := _event(cell)) is None:
            return sympy.S.One
        return self._symbol(P(event, _event(within)), lambda: self.rows(cell), within)

    def mean(self, name: str, within: Cell) -> sympy.Expr:
        table: Any = self.table
        return self._symbol(E(name, _event(within)), lambda: table[name].numbers(), within)


def _general(
    known: _Quantities, arms: Sequence[Cell], x: Cell, cells: Sequence[Cell]
) -> sympy.Expr:
    """Return the bias within one stratum. Among the treated, their own term vanishes."""
    problem, terms = known.problem, []
    on_treated = isinstance(problem.estimand, ATT)
    target = arms[1] | x if on_treated else x
    for sign, arm in zip((-1,) if on_treated else (-1, 1), arms, strict=False):
        for u in cells:
            if known.occurs(arm | x | u) or known.occurs(target | u):
                gap = known.share(u, arm | x) - known.share(u, target)
                terms.append(sign * known.mean(problem.outcome, arm | x | u) * gap)
    return sympy.Add(*terms)


def _effects(known: _Quantities, given: Sequence[str], omitted: Sequence[str]) -> list[sympy.Expr]:
    """Return each confounder's slope in the outcome's regression on all that would suffice."""
    problem, y = known.problem, known.problem.outcome
    regressors = [*omitted, problem.treatment, *given]
    direct = problem.graph.parents(y) <= set(regressors) and problem.graph.parents(y) >= set(
        omitted
    )
    direct &= not any(y in ends for ends in problem.graph.bidirected)
    known.quantities |= {coef(u, y): None for u in omitted if direct}
    symbols = [coef(u, y).symbol if direct else sympy.Symbol(f"slope({u}, {y})") for u in omitted]
    if known.table is not None and known.holds(*omitted):
        table = known.table
        as_numbers = {u: replace(table[u], values=table[u].numbers(), labels=None) for u in omitted}
        design = replace(table, columns={**table.columns, **as_numbers}).design(regressors)
        slopes = regress(design, table[y].numbers(), table.sampling).slopes
        known.values |= zip(symbols, slopes.tolist(), strict=False)
    return symbols


def decompose(problem: Problem, estimator: Estimator) -> Formula:
    """Return the standardised contrast minus the effect."""
    estimand = problem.estimand
    if not isinstance(estimand, ATE | ATT) or estimand.given is not None:
        raise Refused("The bias of Standardized is derived for an ATE or an ATT with no subgroup.")
    given = estimator.covariates if estimator.covariates is not None else problem.adjust
    given = replace(problem, estimator=None).adjustment.variables if given is None else given
    if hidden := problem.graph.latent.intersection([*given, *estimand.variables]):
        raise Refused(f"Standardized cannot use {listing(sorted(hidden))}, which is latent.")
    if not (omitted := _confounders(problem, given)):
        return Formula(sympy.S.Zero, name="bias", notes=("The adjustment set is valid.",))
    known = _Quantities(problem, given, omitted)
    arms = [{estimand.treatment: level} for level in estimand.contrast]
    among = arms[1] if isinstance(estimand, ATT) else {}
    strata = [x for x in known.cells(given) if known.occurs(among | x)]
    steps = []
    if problem.assumed(Linear):
        for u in omitted:
            binary = known.binary(u)
            gaps = []
            for x in strata:
                low, high = (
                    known.share({u: 1}, arm | x) if binary else known.mean(u, arm | x)
                    for arm in arms
                )
                gaps.append(known.share(x, among) * (high - low))
            steps.append((sympy.Symbol(f"imbalance({u})"), sympy.Add(*gaps)))
        effects = _effects(known, given, omitted)
        expr = sympy.Add(*(effect * gap for effect, (gap, _) in zip(effects, steps, strict=True)))
        notes = [f"The outcome is linear in {listing(omitted)}, the treatment and the covariates."]
    else:
        cells = known.cells(omitted, len(strata))
        expr = sympy.Add(*(known.share(x, among) * _general(known, arms, x, cells) for x in strata))
        notes = [f"Adjusting also for {listing(omitted)} would identify the effect."]
    if known.assumed_binary:
        notes.append(
            f"{listing(known.assumed_binary)} is taken as 0 or 1; Levels gives other values."
        )
    return Formula(expr, tuple(steps), known.values, tuple(known.quantities), "bias", tuple(notes))
