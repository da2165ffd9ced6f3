"""The bounds that have a textbook form, in means and probabilities of cells.

Sources: Manski (1990, 1997); Manski and Pepper (2000); Dorn, Guo and Kallus (2025) for the MSM.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import sympy

from assumptio.engines.convex.structure import Names
from assumptio.engines.convex.symbols import Symbols, extreme, number
from assumptio.engines.convex.tally import UNSEEN
from assumptio.language.assumptions.base import NoConfounding, NoEdge
from assumptio.language.assumptions.shape import MIV, MTR, MTS, Instrument, MeanIndependent
from assumptio.language.estimands import ATE, ATT, Effect

MAX_CELLS = 400
Codes = Mapping[str, Any]


class _Cells:
    """The cells' symbols, and bounds on potential outcomes. A ``way`` of 1 is down and -1 is up."""

    def __init__(self, symbols: Symbols, estimand: Effect) -> None:
        self.symbols, self.tally, self.plan = symbols, symbols.tally, symbols.statement.plan
        self.arms = range(len(self.plan.variables[estimand.treatment]))
        self.control, self.treated = map(
            self.plan.variables[estimand.treatment].code, estimand.contrast
        )
        self.on_treated = isinstance(estimand, ATT)

    def groups(self, names: Names, within: Codes) -> Iterator[dict[str, Any]]:
        keys, codes = self.tally.seen((*within, *names))
        for place in range(len(keys)):
            if all(codes[name][place] == level for name, level in within.items()):
                yield {name: each[place] for name, each in codes.items()}

    def share(self, cell: Codes, within: Codes) -> sympy.Expr:
        return self.symbols.quantity(
            self.tally.probability(set(cell) - set(within), tuple(within), cell)
        )

    def taken(self, stratum: Codes) -> dict[int, dict[str, Any]]:
        return {
            int(c[self.plan.treatment]): c for c in self.groups((self.plan.treatment,), stratum)
        }

    def mean(self, cell: Codes) -> sympy.Expr:
        return self.symbols.quantity(self.tally.mean(tuple(cell), cell))

    def ordered(
        self, stratum: Codes, t: int, d: int, way: int, response: int, selection: int
    ) -> sympy.Expr:
        """Bound E[Y(t) | stratum, d] by what MTR and MTS, with these signs, put next to it."""
        cells, found = self.taken(stratum), []
        if t == d or response * way * (t - d) > 0:
            found.append(self.mean(cells[d]))
        if t in cells and (selection * way * (d - t) > 0 or self.plan.exchangeable is not None):
            found.append(self.mean(cells[t]))
        return extreme(
            sympy.Max if way > 0 else sympy.Min, found or [number(self.plan.support[way < 0])]
        )

    def limited(self, stratum: Codes, t: int, d: int, way: int) -> sympy.Expr:
        """Bound E[Y(t) | stratum, d] under the MSM, by its quantile form."""
        plan, cell = self.plan, {**stratum, self.plan.treatment: t}
        odds, ys = (
            plan.problem.parameters[0].symbol,
            [number(float(y)) for y in plan.variables[plan.outcome].numbers],
        )
        law = [self.share({**cell, plan.outcome: k}, cell) for k in range(len(ys))]
        mean = sympy.Add(*(y * p for y, p in zip(ys, law, strict=True)))
        if t == d:
            return mean
        terms = []
        for q in ys:
            tail = sum((y - q) * p for y, p in zip(ys, law, strict=True) if way * (q - y) > 0)
            terms.append(mean / odds + (1 - 1 / odds) * q + (odds - 1 / odds) * tail)
        return extreme(sympy.Max if way > 0 else sympy.Min, [term.expand() for term in terms])

    def effect(self, strata: Names, within: Callable[[Codes, int], sympy.Expr]) -> sympy.Expr:
        """Average an effect in each cell over the target population."""
        treatment = self.plan.treatment
        among = {treatment: self.treated} if self.on_treated else {}
        cells = self.groups(strata if self.on_treated else (*strata, treatment), among)
        parts = (
            self.share(cell, among) * within({v: cell[v] for v in strata}, int(cell[treatment]))
            for cell in cells
        )
        return sympy.Add(*parts)

    def pooled(self, name: str, t: int, way: int, response: int, slope: int) -> sympy.Expr:
        """Bound E[Y(t)] when its mean is level in a variable (slope 0), or moves with it."""
        strata, kind = list(self.groups((name,), {})), sympy.Max if way > 0 else sympy.Min
        own = [
            sympy.Add(
                *(
                    self.share(c, s) * self.ordered(s, t, d, way, response, 0)
                    for d, c in self.taken(s).items()
                )
            )
            for s in strata
        ]
        if not slope:
            return extreme(kind, own)
        sides = (own[: k + 1] if slope * way > 0 else own[k:] for k in range(len(own)))
        return sympy.Add(
            *(
                self.share(s, {}) * extreme(kind, side)
                for s, side in zip(strata, sides, strict=True)
            )
        )


def _sign(rules: list[Any]) -> int:
    return 0 if not rules else -1 if rules[0].decreasing else 1


def _under_odds(cells: _Cells) -> list[sympy.Expr] | None:
    plan, tally = cells.plan, cells.tally
    if (
        plan.rules
        or plan.kind != "outcomes"
        or plan.doubts
        or (plan.open_ended and plan.table is None)
    ):
        return None
    strata = plan.strata
    if any(
        tally.probability(
            [plan.outcome], (*strata, plan.treatment), {**s, plan.treatment: t, plan.outcome: 0}
        )
        == UNSEEN
        for s in cells.groups(strata, {})
        for t in cells.arms
    ):
        return None

    def end(way: int) -> sympy.Expr:
        return cells.effect(
            strata,
            lambda s, d: (
                cells.limited(s, cells.treated, d, way) - cells.limited(s, cells.control, d, -way)
            ),
        )

    return [end(1), end(-1)]


def ends(symbols: Symbols) -> list[sympy.Expr] | None:
    """Return both ends if the study is one of the textbook's."""
    plan, tally = symbols.statement.plan, symbols.tally
    estimand = plan.problem.estimand
    if not isinstance(estimand, ATE | ATT) or estimand.given is not None or plan.known:
        return None
    if tally.size > MAX_CELLS or any(position is not None for position in plan.rules.values()):
        return None
    cells = _Cells(symbols, estimand)
    if plan.odds is not None:
        return _under_odds(cells)
    rules = [
        rule for rule in plan.rules if not isinstance(rule, NoEdge | NoConfounding | Instrument)
    ]
    responses = [rule for rule in rules if isinstance(rule, MTR)]
    selections = [rule for rule in rules if isinstance(rule, MTS)]
    others = [rule for rule in rules if not isinstance(rule, MTR | MTS)]
    response, selection = _sign(responses), _sign(selections)
    if plan.kind != "means" or tally.recorded or len(responses) > 1 or len(selections) > 1:
        return None
    rising = response * (cells.treated - cells.control)
    if others or plan.instruments:
        if len(plan.strata) != 1 or selection or cells.on_treated or plan.exchangeable is not None:
            return None
        if len(others) + len(plan.instruments) > 1 or not all(
            isinstance(r, MIV | MeanIndependent) for r in others
        ):
            return None
        if response:  # the two potential outcomes then bind each other, and the dual says how
            return None
        slope = _sign([rule for rule in others if isinstance(rule, MIV)])
        return [
            cells.pooled(plan.strata[0], cells.treated, way, 0, slope)
            - cells.pooled(plan.strata[0], cells.control, -way, 0, slope)
            for way in (1, -1)
        ]
    if selection and (set(selections[0].given or ()) != set(plan.strata) or response == -selection):
        return None
    if plan.exchangeable is not None and (
        plan.doubts or set(plan.exchangeable) != set(plan.strata)
    ):
        return None

    def end(way: int) -> sympy.Expr:
        if rising * way > 0 and plan.exchangeable is None:
            return sympy.S.Zero

        def within(s: Codes, d: int) -> sympy.Expr:
            signs = (0, 0) if plan.exchangeable is not None else (response, selection)
            return cells.ordered(s, cells.treated, d, way, *signs) - cells.ordered(
                s, cells.control, d, -way, *signs
            )

        return cells.effect(plan.strata, within)

    found = [end(1), end(-1)]
    infinite = [each.has(sympy.oo, -sympy.oo) for each in found]
    return [
        -way * sympy.oo if far else each
        for each, far, way in zip(found, infinite, (1, -1), strict=True)
    ]
