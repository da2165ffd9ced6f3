"""The columns from which the default learners choose: main effects, curves and products.

Every column is a function of the variables' values alone, with no reference level, so that no name
can change a fit.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from assumptio.data.ordering import by_first_appearance
from assumptio.data.table import MAX_DESIGN_COLUMNS, Design, Table
from assumptio.errors import InputError
from assumptio.estimation.terms import Equation
from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.splines import Curves

#: A factor with more levels than this enters no products, and the largest such needs no dummies.
_SMALL_FACTOR = 12
_MOST_CURVES = 400
_MOST_PRODUCTS = 300
_MOST_FOR_TRIPLES = 6
_KNOT_ROWS = 20_000
_FARTHEST = 5.0  # standard deviations, in a product, so that two outliers cannot rule a fit
_RAREST_IN_PRODUCTS = 10  # units

Rows = Integers | slice


class Piece(NamedTuple):
    """The main effect at ``position`` or, if ``curve`` is not None, one of its curves."""

    position: int
    curve: int | None = None


#: A candidate column is the product of its pieces.
Candidate = tuple[Piece, ...]


def by_values(table: Table, variables: Sequence[str]) -> list[str]:
    """Order variables by what they hold, the most distinct values first. The rows must be in order."""
    head = min(len(table), 2_000)
    probe = np.random.default_rng(0).random(head)

    def key(name: str) -> tuple[int, float]:
        column = table[name].take(np.arange(head))
        if table[name].discrete:
            return -len(table[name].seen), float(probe @ by_first_appearance(column.values))
        ranks = np.searchsorted(column.seen, column.values)
        return -head - len(column.seen), float(probe @ ranks)

    return sorted(variables, key=key)


class SplineBasis:
    """The main effects of an equation's variables, one line each, and the candidates beyond them."""

    def __init__(self, equation: Equation) -> None:
        self.table = table = equation.table
        self.sampling = table.sampling
        self.levels: Integers | None = None
        self.large_factor: str | None = None
        self.owners: list[str] = []
        self._numbers: list[int] = []
        self._in_products: list[int] = []
        self._lines: list[Floats] = []

        names = by_values(table, equation.variables)
        large = [v for v in names if v in equation.factors and len(table[v].seen) > _SMALL_FACTOR]
        if large:
            self.large_factor = large[0]
            self.levels = by_first_appearance(table[large[0]].values)
        if sum(len(table[name].seen) for name in large[1:]) > MAX_DESIGN_COLUMNS:
            raise InputError(
                f"Beside {large[0]!r}, the factors have over {MAX_DESIGN_COLUMNS:,} levels. Merge "
                f"levels of {large[1]!r}, or use estimator=asm.OLS(), which absorbs them all."
            )
        for name in names:
            column = table[name]
            if name in equation.factors or (column.discrete and len(column.seen) <= 2):
                if name != self.large_factor:
                    self._add_factor(name)
            else:
                self._add_number(name)
        self.main = np.array(self._lines).reshape(len(self._lines), len(table))
        del self._lines

    def _add(self, name: str, values: Floats, *, in_products: bool, scale: float = 0.0) -> bool:
        centred = values - self.sampling.mean(values)
        deviation = np.sqrt(self.sampling.mean(centred**2))
        if deviation <= 1e-12 * np.abs(values).max():
            return False
        self._in_products += [len(self._lines)] * in_products
        self._lines.append(centred / (scale or deviation))
        self.owners.append(name)
        return True

    def _add_factor(self, name: str) -> None:
        codes = by_first_appearance(self.table[name].values)
        units = np.bincount(codes, self.sampling.row_units)
        for level in range(len(units) if len(units) > 2 else 1):
            common = self.sampling.exact or units[level] >= _RAREST_IN_PRODUCTS
            usable = len(units) <= _SMALL_FACTOR and bool(common)
            # One scale for all dummies gives a rare level the same prior as a common one.
            self._add(name, (codes == level).astype(float), in_products=usable, scale=0.5)

    def _add_number(self, name: str) -> None:
        column = self.table[name]
        values = column.values
        if column.missing.any():
            known = ~column.missing
            values = np.where(known, values, self.sampling.take(known).mean(values[known]))
            self._add(name, column.missing.astype(float), in_products=True, scale=0.5)
        if self._add(name, values, in_products=True):
            self._numbers.append(len(self._lines) - 1)

    @cached_property
    def _curves(self) -> dict[int, Curves]:
        """The curves of each number. There are more knots in a larger sample."""
        units = self.sampling.rows if self.sampling.exact else self.sampling.units
        knots = int(np.clip(round(1.3 * units**0.3), 5, 24))
        knots = min(knots, 2 + max(_MOST_CURVES // max(len(self._numbers), 1), 1))
        thinned = slice(None, None, 1 + self.sampling.rows // _KNOT_ROWS)
        share = self.sampling.mass[thinned] / self.sampling.mass[thinned].sum()
        curves = {}
        for position in self._numbers:
            x = self.main[position, thinned]
            order = np.argsort(x)
            # The offset keeps a level off the steps of an even sample, where rounding would decide.
            levels = np.linspace(0.005, 0.995, knots) + 1e-7 / np.pi
            places = np.unique(x[order[np.searchsorted(np.cumsum(share[order]), levels)]])
            places = places[np.append(True, np.diff(places) > 1e-4)]
            if len(places) >= 3:
                curves[position] = Curves.through(places, x, share)
        return curves

    def candidates(self, values: Floats, rows: Integers) -> list[Candidate]:
        """List the columns that a fit of ``values``, given at ``rows``, may admit."""
        listed: list[Candidate] = [
            (Piece(position, curve),)
            for position, curves in self._curves.items()
            for curve in range(curves.count)
        ]
        lines = [Piece(position) for position in self._in_products]
        pairs = self._products(list(combinations(lines, 2)))
        if len(pairs) > _MOST_PRODUCTS:
            return listed + self._most_promising(pairs, values, rows)
        bent = self._products([(Piece(at, 0), line) for at in self._curves for line in lines])
        triples = (
            self._products(list(combinations(lines, 3))) if len(lines) <= _MOST_FOR_TRIPLES else []
        )
        return listed + pairs + triples + (bent if len(pairs) + len(bent) <= _MOST_PRODUCTS else [])

    def _products(self, products: Sequence[Candidate]) -> list[Candidate]:
        """Keep the products of different variables."""
        return [p for p in products if len({self.owners[piece.position] for piece in p}) == len(p)]

    def _most_promising(
        self, pairs: list[Candidate], values: Floats, rows: Integers
    ) -> list[Candidate]:
        main = np.clip(self.main[:, rows], -_FARTHEST, _FARTHEST)
        centred = values - values.mean()
        residuals = (
            centred - np.linalg.solve(main @ main.T + np.eye(len(main)), main @ centred) @ main
        )
        strength = ((main * residuals) @ main.T) ** 2 / (main**2 @ main.T**2 + 1e-9)
        scores = np.array([strength[a.position, b.position] for a, b in pairs])
        return [pairs[at] for at in np.sort(np.argsort(-scores, kind="stable")[:_MOST_PRODUCTS])]

    def columns(self, candidates: Sequence[Candidate], rows: Rows = slice(None)) -> Floats:
        """Return one line for each candidate, at some rows."""
        main = self.main[:, rows]
        pieces = sorted({p for candidate in candidates for p in candidate if p.curve is not None})
        curves: dict[Piece, Floats] = {}
        for position in {piece.position for piece in pieces}:
            wanted = [piece for piece in pieces if piece.position == position]
            own = self._curves[position].only([piece.curve or 0 for piece in wanted])
            curves |= dict(zip(wanted, own(main[position]).T, strict=True))
        bounded = {
            piece: np.clip(curves.get(piece, main[piece.position]), -_FARTHEST, _FARTHEST)
            for piece in {p for candidate in candidates if len(candidate) > 1 for p in candidate}
        }
        lines = np.empty((len(candidates), main.shape[1]))
        for line, (first, *others) in zip(lines, candidates, strict=True):
            line[:] = bounded[first] if others else curves[first]
            for piece in others:
                line *= bounded[piece]
        return lines

    def as_design(self, candidates: Sequence[Candidate]) -> Design:
        """Return some candidates as columns of a regression."""
        spans: dict[str, list[int]] = {}
        names = []
        for column, candidate in enumerate(candidates):
            owners = [self.owners[piece.position] for piece in candidate]
            for name in owners:
                spans.setdefault(name, []).append(column)
            product = f"the product of {' and '.join(sorted(owners))}"
            names.append(product if len(owners) > 1 else f"a curve in {owners[0]}")
        return Design(self.columns(candidates).T, spans, tuple(names))
