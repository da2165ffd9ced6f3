"""Programs whose unknowns describe the potential outcomes within cells of strata by treatment."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from assumptio.engines.convex.cell_statistics import CellStatistics
from assumptio.engines.convex.layout import Layout
from assumptio.engines.convex.structure import Names
from assumptio.engines.convex.unknowns import (
    ConstraintRows,
    UnitClasses,
    Unknowns,
    with_probability,
)
from assumptio.engines.convex.variables import Coded, evaluate
from assumptio.language.terms import Node
from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.cell_programs import AffineForms
from assumptio_solvers.linear_programs import Solver


class _Cells(Unknowns):
    def __init__(self, layout: Layout, others: Names) -> None:
        super().__init__(layout)
        self.statistics = CellStatistics(layout, layout.strata, others)
        self.arms = len(layout.variables[layout.treatment])

    def _arm(self, node: Node, codes: dict[str, Integers]) -> Any:
        """Return the level of the treatment under which a tree takes the outcome."""
        treatment = self.layout.treatment
        if not node.children:
            return codes[treatment]
        return self.layout.variables[treatment].code(node.children[0].args[0])


class Means(_Cells):
    """Unknowns E[Y(t); cell | stratum], centred and scaled (Manski and Pepper 2000)."""

    name = "E[Y(t); treatment | stratum], scaled"

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout, (layout.treatment,))
        statistics = self.statistics
        self.free = not statistics.bounded
        # A cell with no one may hold some in the population, but is of use only if Y is bounded.
        self.names = tuple(statistics.codes)
        stratum = np.broadcast_to(statistics.key(layout.strata, statistics.codes), statistics.size)
        occurs = np.isin(stratum, statistics.seen(layout.strata)[0])
        kept = np.flatnonzero((statistics.mass > 0) | (statistics.bounded & occurs))
        self.codes = {name: codes[kept] for name, codes in statistics.codes.items()}
        self.cells = len(kept)
        self.size = len(kept) * self.arms
        self.columns = np.arange(self.size).reshape(self.cells, self.arms)
        self.share = statistics.probability(
            set(self.names) - set(layout.strata), layout.strata, self.codes
        )
        self.stratum = statistics.probability(layout.strata, (), self.codes)

    def classes(self, terms: Sequence[Node], names: Names = ()) -> UnitClasses:
        """A class for each unknown holds a term's slope, and one for each cell its intercept."""
        cell, arm = np.divmod(np.arange(self.cells * (self.arms + 1)), self.arms + 1)
        codes = {name: each[cell] for name, each in self.codes.items()}
        fixed = arm == self.arms

        def value(term: Node, own: float, other: float) -> Any:
            def lookup(node: Node) -> Any:
                if (name := node.args[0]) != self.layout.outcome:
                    return Coded(self.layout.variables[name], codes[name])
                return np.where(arm == self._arm(node, codes), own, other)

            return evaluate(term, lookup)

        centre = self.statistics.centre
        scale = self.statistics.scale
        values = [
            np.where(fixed, value(t, centre, centre), scale * (value(t, 1, 0) - value(t, 0, 0)))
            for t in terms
        ]
        column = np.where(fixed, -1, cell * self.arms + arm)
        return UnitClasses(
            column, self.layout.strata, codes, values, [np.where(fixed, self.share[cell], 0)]
        )

    def data(self) -> list[ConstraintRows]:
        statistics = self.statistics
        layout = self.layout
        seen = np.flatnonzero(self.codes.get(statistics.recorded, np.ones(self.cells)))
        row = np.arange(len(seen))
        seen_columns = self.columns[seen, self.codes[layout.treatment][seen]]
        mean = statistics.mean(self.names, self.codes)[seen]
        constraints = [
            ConstraintRows(
                AffineForms.of(row, seen_columns)
                - AffineForms.of(row, -1, 1, self.share[seen], mean),
                len(seen),
                True,
            )
        ]
        others = np.setdiff1d(self.columns, seen_columns)
        row = np.arange(len(others))
        share = self.share[others // self.arms]
        for end, sign in zip(layout.support, (1, -1), strict=True):
            if math.isfinite(end) and (self.free or sign < 0):
                ends = (
                    AffineForms.of(row, -1, each / statistics.scale, share)
                    for each in (end, -statistics.centre)
                )
                constraints.append(
                    ConstraintRows(
                        (AffineForms.of(row, others) - AffineForms.sum(list(ends))) * sign, len(row)
                    )
                )
        return constraints

    def frame(self, x: Floats, solver: Solver | None) -> pd.DataFrame:
        values = self.statistics.values()
        share = values[self.share]
        means = x[self.columns] / np.where(share > 0, share, 1)[:, None]
        means = self.statistics.centre + self.statistics.scale * means
        named = {f"E({node})": each for node, each in zip(self.potential(), means.T, strict=True)}
        return with_probability(self._labels(self.codes) | named, share * values[self.stratum])


class Outcomes(_Cells):
    """Unknowns P(treatment, Y(0), Y(1), ... | stratum)."""

    name = "P(treatment, potential outcomes | stratum)"

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout, (layout.treatment, layout.outcome))
        self.levels = len(layout.variables[layout.outcome])
        self.kinds = self.levels**self.arms
        self._lay_out()

    def _lay_out(self) -> None:
        self.context = self.layout.strata
        keys, strata = self.statistics.seen(self.context)
        self.size = len(keys) * self.arms * self.kinds
        self.cell, self.kind = np.divmod(np.arange(self.size), self.kinds)
        self.codes = {name: codes[self.cell // self.arms] for name, codes in strata.items()}
        self.codes[self.layout.treatment] = self.cell % self.arms

    def _under(self, arm: Any, kind: Integers) -> Integers:
        return kind // self.levels**arm % self.levels

    def classes(self, terms: Sequence[Node], names: Names = ()) -> UnitClasses:
        def lookup(node: Node) -> Coded:
            name = node.args[0]
            if name != self.layout.outcome:
                return Coded(self.layout.variables[name], self.codes[name])
            return Coded(
                self.layout.variables[name], self._under(self._arm(node, self.codes), self.kind)
            )

        values = [evaluate(term, lookup) for term in terms]
        return UnitClasses(np.arange(self.size), self.context, self.codes, values)

    def _levels_of_cells(self, strata: Names) -> dict[str, Integers]:
        """Return the levels of each cell of the strata seen, by treatment and outcome."""
        keys, seen = self.statistics.seen(strata)
        stratum, arm, y = np.indices((len(keys), self.arms, self.levels)).reshape(3, -1)
        codes = {name: levels[stratum] for name, levels in seen.items()}
        return codes | {self.layout.treatment: arm, self.layout.outcome: y}

    def _observed(self, codes: dict[str, Integers], given: Names) -> AffineForms:
        """Return each cell's observed share, within the levels of ``given``."""
        shares = self.statistics.probability(set(codes).difference(given), given, codes)
        return AffineForms.of(np.arange(len(shares)), -1, 1.0, shares)

    def shares_of_cells(self) -> tuple[ConstraintRows, dict[str, Integers]]:
        """Return the share that the unknowns give each cell, and the cells' levels."""
        codes = self._levels_of_cells(self.layout.strata)
        row = self.cell * self.levels + self._under(self.cell % self.arms, self.kind)
        return ConstraintRows(
            AffineForms.of(row, np.arange(self.size)), len(codes[self.layout.outcome])
        ), codes

    def data(self) -> list[ConstraintRows]:
        shares, codes = self.shares_of_cells()
        fitted = shares.form - self._observed(codes, self.context)
        arms = np.arange(shares.count) // self.levels
        together = self.kinds * (1 if self.layout.treatment in self.context else self.arms)
        return [self.whole(together), ConstraintRows(fitted, shares.count, equal=True, arms=arms)]

    def _outcomes(self, kind: Integers) -> dict[str, Any]:
        return {
            str(node): self._labelled(self.layout.outcome, self._under(arm, kind))
            for arm, node in enumerate(self.potential())
        }

    def frame(self, x: Floats, solver: Solver | None) -> pd.DataFrame:
        share = self.statistics.values()[self.statistics.probability(self.context, (), self.codes)]
        natural = {self.layout.outcome: self._under(self.cell % self.arms, self.kind)}
        columns = self._labels(self.codes | natural) | self._outcomes(self.kind)
        return with_probability(columns, share * x[: self.size])


class WithinArms(Outcomes):
    """Unknowns P(Y(0), Y(1), ... | treatment), in one stratum.

    The propensity score is then in the target and the outcome's distribution in the constants, so
    that even the MSM has the same matrix at every value of the covariates.
    """

    name = "P(potential outcomes | treatment)"

    def _lay_out(self) -> None:
        super()._lay_out()
        self.context = (self.layout.treatment,)


class Generated(Outcomes):
    """Unknowns P(Y(0), Y(1), ... | stratum); each stands for every response to the instruments."""

    name = "P(potential outcomes | stratum)"

    def _lay_out(self) -> None:
        statistics = self.statistics
        self.context = self.layout.instrument_strata
        keys, strata = statistics.seen(self.context)
        self.size = len(keys) * self.kinds
        self.cell, self.kind = np.divmod(np.arange(self.size), self.kinds)
        self.codes = {name: codes[self.cell] for name, codes in strata.items()}
        self.blocks = (*self.context, *self.layout.instruments)
        blocks, self.settings = statistics.seen(self.blocks)
        count = len(blocks)
        owner = np.broadcast_to(
            np.searchsorted(keys, statistics.key(self.context, self.settings)), count
        )
        self.block = np.full((len(keys), np.bincount(owner).max()), -1)
        self.block[owner, np.arange(count) - np.searchsorted(owner, owner)] = np.arange(count)
        block = self.block[self.cell][:, :, None]
        arm = np.arange(self.arms)
        rows = (block * self.arms + arm) * self.levels + self._under(arm, self.kind[:, None, None])
        self.choices = np.where(block < 0, -1, rows)

    def data(self) -> list[ConstraintRows]:
        codes = self._levels_of_cells(self.blocks)
        observed = self._observed(codes, self.blocks) * -1
        # The cells come first, since ``choices`` numbers their rows from 0.
        return [
            ConstraintRows(observed, len(codes[self.layout.outcome]), equal=True),
            self.whole(self.kinds),
        ]

    def frame(self, x: Floats, solver: Solver | None) -> pd.DataFrame:
        assert solver is not None
        owners, picks, masses = solver.chosen()
        masses = masses * x[: self.size].sum() / masses.sum()  # a ratio's columns are rescaled
        block = self.block[self.cell[owners]]
        unit, place = np.nonzero((block >= 0) & (masses > 0)[:, None])
        codes = {name: each[block[unit, place]] for name, each in self.settings.items()}
        factors = self.statistics.probability(self.blocks, (), codes)
        share = self.statistics.values()[factors]
        arm = picks[unit, place]
        kind = self.kind[owners[unit]]
        codes |= {self.layout.treatment: arm, self.layout.outcome: self._under(arm, kind)}
        return with_probability(self._labels(codes) | self._outcomes(kind), share * masses[unit])
