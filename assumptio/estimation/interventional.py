"""The mean of a term under an intervention, by putting cell means into its identification formula.

The formula is a smooth function of conditional probabilities, each of which is a cell mean. So its
influence value is the sum of theirs, each times the formula's derivative in it (van der Vaart 1998,
theorem 3.1). If the term names only the last variable, that variable need not be discrete: the formula
is linear in its conditional distribution, so its conditional mean can stand there.

Where the formula holds at every level of some idle variables, a sample gives each level another value.
They are averaged with the levels' observed shares, leaving out any level at which the formula is
undefined. The weights add nothing to the influence values, since the true values are equal.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from assumptio.estimation.formula_cells import FormulaCells, PartlyDefined
from assumptio.estimation.standardizers import CellMeans
from assumptio.graph.expressions import ConditionalProbability, Expression, parts_of
from assumptio.graph.id_algorithm import Identification
from assumptio.inference.design import SamplingDesign
from assumptio.inference.estimate import Estimate
from assumptio.inference.skewness import outcome_slopes
from assumptio_solvers.arrays import Floats, Integers, Mask


@dataclass(frozen=True, eq=False)
class CodedRows:
    """The rows of a ``design``, as ``codes`` of variables that have so many levels (``sizes``).

    The variable called ``averaged``, if any, has two made-up levels instead. The first holds the cell
    mean of ``outcome``, and the second that of 1.
    """

    design: SamplingDesign
    codes: Mapping[str, Integers]
    sizes: Mapping[str, int]
    averaged: str | None = None
    outcome: Floats | None = None

    def shape(self, names: tuple[str, ...]) -> tuple[int, ...]:
        return tuple(size if name in names else 1 for name, size in self.sizes.items())

    def cell_means(self, given: tuple[str, ...]) -> CellMeans:
        everyone = np.ones(self.design.sampling.rows, dtype=bool)
        cells = np.zeros(len(everyone), dtype=np.int64)
        for name in filter(given.__contains__, self.sizes):
            cells = cells * self.sizes[name] + self.codes[name]
        return CellMeans(self.design, everyone, everyone, cells)

    def indicator(self, name: str, level: int) -> Floats:
        """Return what is averaged for one level of a variable."""
        if name != self.averaged:
            return (self.codes[name] == level) * 1.0
        assert self.outcome is not None
        return self.outcome if level == 0 else np.ones(len(self.outcome))

    def table(self, leaf: ConditionalProbability) -> PartlyDefined:
        """Return one conditional probability at every cell."""
        means = self.cell_means(leaf.given)
        shape = self.shape(leaf.given)
        lines = np.zeros((self.sizes[leaf.name], int(np.prod(shape))))
        for level, line in enumerate(lines):
            line[means.strata] = means.predict(self.indicator(leaf.name, level))
        seen = np.bincount(means.strata, means.mass, lines.shape[1]).reshape(shape) > 0
        axis = list(self.sizes).index(leaf.name)
        values = np.concatenate([line.reshape(shape) for line in lines], axis)
        return PartlyDefined(values * seen, np.broadcast_to(seen, values.shape))


def probabilities_in(*expressions: Expression) -> list[ConditionalProbability]:
    """Return the distinct conditional probabilities of some expressions."""
    parts = (part for expression in expressions for part in parts_of(expression))
    return list(dict.fromkeys(part for part in parts if isinstance(part, ConditionalProbability)))


class InterventionalMean:
    """``sum(term * kernel) / sum(event * kernel)``, over the cells of an identified kernel.

    ``event`` marks the cells that have the intervention's levels and meet any condition, and ``term``
    is 0 outside them.
    """

    def __init__(
        self,
        identification: Identification,
        tables: FormulaCells,
        term: Floats,
        event: Floats,
    ) -> None:
        assert identification.kernel is not None
        self.identification = identification
        self.kernel = identification.kernel
        self.tables = tables
        self.term = term
        self.event = event

    @cached_property
    def undefined(self) -> Mask:
        """The cells at which the formula is needed, and has no value."""
        return ((self.term != 0) | (self.event != 0)) & ~self.tables.of(self.kernel).defined

    @cached_property
    def idle_weights(self) -> Floats:
        """The share of each usable level of the idle variables, and 0 for the others."""
        idle = self.identification.idle
        others = self.tables.axes([name for name in self.tables.names if name not in idle])
        shares = self.tables.of(self.identification.idle_weights).values
        return shares * ~self.undefined.any(others, keepdims=True)

    @cached_property
    def divisor(self) -> float:
        """It is 0 if positivity fails, or if no unit would meet the condition."""
        return float((self.event * self.idle_weights * self.tables.of(self.kernel).values).sum())

    @cached_property
    def value(self) -> float:
        total = (self.term * self.idle_weights * self.tables.of(self.kernel).values).sum()
        return float(total / self.divisor)

    def estimate(self, rows: CodedRows) -> Estimate:
        """Return the value with its influence values, for the rows that gave the tables."""
        weights = (self.term - self.value * self.event) * self.idle_weights / self.divisor
        estimate = Estimate.of(rows.design, self.value, 0.0)
        representer = np.zeros(rows.design.sampling.rows)
        slopes: Floats = np.zeros(len(rows.design.arms))
        for leaf, gradient in self.tables.gradient(self.kernel, weights).items():
            means = rows.cell_means(leaf.given)
            scales = self._row_scales(rows, leaf, means, gradient)
            for level, scale in enumerate(scales):
                values = rows.indicator(leaf.name, level)
                estimate += means.remainder(values, means.predict(values), scale)
            if leaf.name == rows.averaged:
                outcome = rows.indicator(leaf.name, 0)
                representer += scales[0]
                slopes = outcome_slopes(rows.design, outcome, outcome - means.predict(outcome))
            elif leaf.name in self.identification.outcomes and len(scales):
                representer += np.abs(scales).max(axis=0)
        return estimate.with_skew(representer, slopes).with_dof(representer)

    @staticmethod
    def _row_scales(
        rows: CodedRows, leaf: ConditionalProbability, means: CellMeans, gradient: Floats
    ) -> Floats:
        """Return each row's weight on the indicator of every level but the last, which they imply."""
        axis = list(rows.sizes).index(leaf.name)
        by_level = np.moveaxis(gradient, axis, 0).reshape(rows.sizes[leaf.name], -1)
        contrasts = by_level[:-1] - (0 if leaf.name == rows.averaged else by_level[-1])
        shares = np.bincount(means.strata, means.mass)[means.strata]
        return contrasts[:, means.strata] / np.where(shares > 0, shares, np.inf)
