"""The bounds that have a textbook form, in means and probabilities of cells.

Sources: Manski (1990, 1997); Manski and Pepper (2000); Dorn, Guo and Kallus (2025) for the MSM.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import sympy

from assumptio.algebra.rational import extreme
from assumptio.engines.convex.cell_statistics import UNSEEN
from assumptio.engines.convex.structure import Names
from assumptio.engines.convex.symbols import Symbols, number
from assumptio.language.assumptions.base import Assumption, NoConfounding, NoEdge
from assumptio.language.assumptions.shape import MIV, MTR, MTS, Instrument, MeanIndependent
from assumptio.language.estimands import ATE, ATT, Effect

MAX_CELLS = 400
Codes = Mapping[str, Any]


class _SymbolicCells:
    """The cells' symbols, and bounds on potential outcomes. A ``way`` of 1 is down and -1 is up."""

    def __init__(self, symbols: Symbols, estimand: Effect) -> None:
        self.symbols = symbols
        self.statistics = symbols.statistics
        self.layout = symbols.program.layout
        self.arms = range(len(self.layout.variables[estimand.treatment]))
        self.control, self.treated = map(
            self.layout.variables[estimand.treatment].code, estimand.contrast
        )
        self.on_treated = isinstance(estimand, ATT)

    def groups(self, names: Names, within: Codes) -> Iterator[dict[str, Any]]:
        keys, codes = self.statistics.seen((*within, *names))
        for place in range(len(keys)):
            if all(codes[name][place] == level for name, level in within.items()):
                yield {name: each[place] for name, each in codes.items()}

    def share(self, cell: Codes, within: Codes) -> sympy.Expr:
        return self.symbols.quantity(
            self.statistics.probability(set(cell) - set(within), tuple(within), cell)
        )

    def taken(self, stratum: Codes) -> dict[int, dict[str, Any]]:
        return {
            int(c[self.layout.treatment]): c for c in self.groups((self.layout.treatment,), stratum)
        }

    def mean(self, cell: Codes) -> sympy.Expr:
        return self.symbols.quantity(self.statistics.mean(tuple(cell), cell))

    def ordered(
        self, stratum: Codes, t: int, d: int, way: int, response: int, selection: int
    ) -> sympy.Expr:
        """Bound E[Y(t) | stratum, d] by what MTR and MTS, with these signs, put next to it."""
        cells = self.taken(stratum)
        limits = []
        if t == d or response * way * (t - d) > 0:
            limits.append(self.mean(cells[d]))
        if t in cells and (selection * way * (d - t) > 0 or self.layout.exchangeable is not None):
            limits.append(self.mean(cells[t]))
        return extreme(
            sympy.Max if way > 0 else sympy.Min, limits or [number(self.layout.support[way < 0])]
        )

    def limited(self, stratum: Codes, t: int, d: int, way: int) -> sympy.Expr:
        """Bound E[Y(t) | stratum, d] under the MSM, by its quantile form."""
        layout = self.layout
        cell = {**stratum, self.layout.treatment: t}
        odds = layout.problem.parameters[0].symbol
        ys = [number(float(y)) for y in layout.variables[layout.outcome].numbers]
        distribution = [self.share({**cell, layout.outcome: k}, cell) for k in range(len(ys))]
        mean = sympy.Add(*(y * p for y, p in zip(ys, distribution, strict=True)))
        if t == d:
            return mean
        terms = []
        for q in ys:
            tail = sum(
                (y - q) * p for y, p in zip(ys, distribution, strict=True) if way * (q - y) > 0
            )
            terms.append(mean / odds + (1 - 1 / odds) * q + (odds - 1 / odds) * tail)
        return extreme(sympy.Max if way > 0 else sympy.Min, [term.expand() for term in terms])

    def effect(self, strata: Names, within: Callable[[Codes, int], sympy.Expr]) -> sympy.Expr:
        """Average an effect in each cell over the target population."""
        treatment = self.layout.treatment
        among = {treatment: self.treated} if self.on_treated else {}
        cells = self.groups(strata if self.on_treated else (*strata, treatment), among)
        parts = (
            self.share(cell, among) * within({v: cell[v] for v in strata}, int(cell[treatment]))
            for cell in cells
        )
        return sympy.Add(*parts)

    def pooled(self, name: str, t: int, way: int, response: int, slope: int) -> sympy.Expr:
        """Bound E[Y(t)] when its mean is level in a variable (slope 0), or moves with it."""
        strata = list(self.groups((name,), {}))
        kind = sympy.Max if way > 0 else sympy.Min
        within = [
            sympy.Add(
                *(
                    self.share(c, s) * self.ordered(s, t, d, way, response, 0)
                    for d, c in self.taken(s).items()
                )
            )
            for s in strata
        ]
        if not slope:
            return extreme(kind, within)
        sides = (within[: k + 1] if slope * way > 0 else within[k:] for k in range(len(within)))
        return sympy.Add(
            *(
                self.share(s, {}) * extreme(kind, side)
                for s, side in zip(strata, sides, strict=True)
            )
        )


def _sign(rules: list[Any]) -> int:
    return 0 if not rules else -1 if rules[0].decreasing else 1


def _under_odds(cells: _SymbolicCells) -> list[sympy.Expr] | None:
    layout = cells.layout
    statistics = cells.statistics
    if (
        layout.rules
        or layout.exempt is not None
        or layout.kind != "outcomes"
        or layout.not_sharp
        or (layout.open_ended and layout.table is None)
    ):
        return None
    strata = layout.strata
    if any(
        statistics.probability(
            [layout.outcome],
            (*strata, layout.treatment),
            {**s, layout.treatment: t, layout.outcome: 0},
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


def _pooled_ends(cells: _SymbolicCells, others: list[Assumption]) -> list[sympy.Expr] | None:
    """Return the ends under one instrument, one mean independence or one monotone instrument."""
    layout = cells.layout
    if len(layout.strata) != 1 or cells.on_treated or layout.exchangeable is not None:
        return None
    on_one_variable = all(isinstance(rule, MIV | MeanIndependent) for rule in others)
    if not on_one_variable or len(others) + len(layout.instruments) > 1:
        return None
    (name,) = layout.strata
    slope = _sign([rule for rule in others if isinstance(rule, MIV)])
    return [
        cells.pooled(name, cells.treated, way, 0, slope)
        - cells.pooled(name, cells.control, -way, 0, slope)
        for way in (1, -1)
    ]


def _ordered_ends(cells: _SymbolicCells, response: int, selection: int) -> list[sympy.Expr]:
    """Return the ends under MTR and MTS with these signs, where 0 says that one is absent."""
    layout = cells.layout
    adjusted = layout.exchangeable is not None
    signs = (0, 0) if adjusted else (response, selection)

    def end(way: int) -> sympy.Expr:
        if response * (cells.treated - cells.control) * way > 0 and not adjusted:
            return sympy.S.Zero

        def within(stratum: Codes, arm: int) -> sympy.Expr:
            treated = cells.ordered(stratum, cells.treated, arm, way, *signs)
            return treated - cells.ordered(stratum, cells.control, arm, -way, *signs)

        effect = cells.effect(layout.strata, within)
        return -way * sympy.oo if effect.has(sympy.oo, -sympy.oo) else effect

    return [end(1), end(-1)]


def ends(symbols: Symbols) -> list[sympy.Expr] | None:
    """Return both ends if the study is one of the textbook's."""
    layout = symbols.program.layout
    estimand = layout.problem.estimand
    if not isinstance(estimand, ATE | ATT) or estimand.given is not None or layout.known:
        return None
    relaxed = any(position is not None for position in layout.rules.values())
    if relaxed or layout.imperfect_records or symbols.statistics.size > MAX_CELLS:
        return None
    cells = _SymbolicCells(symbols, estimand)
    if layout.odds is not None:
        return _under_odds(cells)
    responses = [rule for rule in layout.rules if isinstance(rule, MTR)]
    selections = [rule for rule in layout.rules if isinstance(rule, MTS)]
    in_graph = NoEdge | NoConfounding | Instrument
    others = [rule for rule in layout.rules if not isinstance(rule, MTR | MTS | in_graph)]
    if (
        layout.kind != "means"
        or symbols.statistics.recorded
        or max(len(responses), len(selections)) > 1
    ):
        return None
    if others or layout.instruments:
        # Under MTR the two potential outcomes bind each other, and only the dual says how.
        return None if responses or selections else _pooled_ends(cells, others)

    response = _sign(responses)
    selection = _sign(selections)
    strata = set(layout.strata)
    if selections and (set(selections[0].given or ()) != strata or response == -selection):
        return None
    if layout.exchangeable is not None and (layout.not_sharp or set(layout.exchangeable) != strata):
        return None
    return _ordered_ends(cells, response, selection)
