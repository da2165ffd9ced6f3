"""The terms by which a matched outcome may be adjusted: lines, curves and products."""

from collections.abc import Iterator, Sequence
from itertools import combinations, combinations_with_replacement
from typing import Literal, NamedTuple

import numpy as np

from assumptio.data.table import Table
from assumptio.engines.matched.covariates import check_width, encoded
from assumptio_solvers.arrays import Floats, Mask

_KNOTS = np.array([0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95])
_FEWEST_ROWS = 10  # on which a curve or a product must rest
_MOST_PRODUCTS, _MOST_ENTRIES = 2_000, 20_000_000
_MOST_FOR_TRIPLES = 10  # columns; their products of three number 210


class Term(NamedTuple):
    """A regressor. A ``"main"`` one is always used, and an ``"effect"`` varies the treatment's."""

    kind: Literal["main", "curve", "product", "effect"]
    variables: tuple[str, ...]
    values: Floats


def _main_terms(table: Table, names: Sequence[str]) -> Iterator[Term]:
    """Yield each number in standard deviations from its mean, and each indicator as 0 or 1."""
    for name in names:
        for _, values in encoded(table[name]):
            distinct = len(np.unique(values))
            if distinct == 2:
                yield Term("main", (name,), (values == values.max()) * 1.0)
            elif distinct > 2:
                yield Term("main", (name,), (values - values.mean()) / values.std())


def _curves(term: Term) -> Iterator[Term]:
    """Yield a square, a cube, and a bend at each of several quantiles."""
    x = term.values
    if len(np.unique(x)) > 2:
        knots = np.unique(np.quantile(x, _KNOTS, method="nearest"))
        bends = [np.maximum(x - knot if knot > 0 else knot - x, 0) for knot in knots]
        for values in (x**2, x**3, *bends):
            yield Term("curve", term.variables, values)


def _products(main: Sequence[Term], targets: Sequence[Floats]) -> Iterator[Term]:
    """Yield products of two variables; if too many, of those most related to some target."""
    most = int(np.sqrt(2 * min(_MOST_PRODUCTS, _MOST_ENTRIES / len(targets[0]))))
    if len(main) > most:
        units = np.array([(y - y.mean()) / (y.std() or 1.0) for y in targets])
        strengths = np.array([np.abs(units @ t.values).max() / t.values.std() for t in main])
        cut = np.sort(strengths)[-most - 1] * (1 + 1e-9)
        main = [term for term, strength in zip(main, strengths, strict=True) if strength > cut]
    for first, second in combinations(main, 2):
        if first.variables != second.variables:
            yield Term("product", first.variables + second.variables, first.values * second.values)


def _triples(main: Sequence[Term]) -> Iterator[Term]:
    """Yield products of three columns, such as a square times another, if the columns are few."""
    if len(main) <= _MOST_FOR_TRIPLES:
        for factors in combinations_with_replacement(main, 3):
            variables = tuple(term.variables[0] for term in factors)
            if len(set(variables)) > 1:
                values = np.prod([term.values for term in factors], axis=0)
                yield Term("product", variables, values)


def candidate_terms(
    table: Table, names: Sequence[str], treated: Mask, outcome: Floats
) -> list[Term]:
    """Return every term that a regression of the outcome on these covariates may use."""
    check_width(table, names)
    # In the order of their values, so that names decide no tie between terms.
    main = sorted(_main_terms(table, names), key=lambda term: term.values.round(6).tobytes())
    optional = [curve for term in main for curve in _curves(term)]
    optional += _products(main, [treated.astype(float), outcome])
    optional += _triples(main)
    optional += [Term("effect", term.variables, term.values * treated) for term in main]
    return main + [term for term in optional if np.count_nonzero(term.values) >= _FEWEST_ROWS]
