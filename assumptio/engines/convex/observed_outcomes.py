"""The rows that tie the unknowns to an outcome that is recorded imperfectly.

Within an arm and a stratum, let f be the outcome's true distribution, g the recorded one, and r the
share recorded. If hidden variables move the odds of being recorded by at most a factor G, then

    r g + (1 - r) g / G  <=  f  <=  r g + (1 - r) g G.

If a 0/1 outcome is read rightly at least at the rate s_y when it is y, then s_y f(y) <= g(y).
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from assumptio.engines.convex.cells import Outcomes
from assumptio.engines.convex.confounding import MOST_ODDS
from assumptio.engines.convex.formulation import THE_DATA, Constraint, Formulation, ParameterRange
from assumptio.engines.convex.unknowns import ConstraintRows
from assumptio_solvers.cell_programs import AffineForms, parameter_factor, reciprocal


def of_data(formulation: Formulation) -> Iterator[Constraint]:
    """Yield the rows that give the unknowns the observed cells."""
    layout = formulation.layout
    unknowns = formulation.unknowns
    if not layout.imperfect_records:
        yield from (Constraint(THE_DATA, rows) for rows in unknowns.data())
        return
    assert isinstance(unknowns, Outcomes)
    cells = _TrueCells(formulation, unknowns)
    yield cells.of_arms()
    if layout.least_rates is not None:
        yield cells.of_misreading(layout.least_rates)
    else:
        assert layout.dropout is not None
        yield from cells.of_dropout(layout.dropout)


class _TrueCells:
    """The shares of each stratum, arm and true outcome, as forms in the unknowns."""

    def __init__(self, formulation: Formulation, unknowns: Outcomes) -> None:
        layout = formulation.layout
        self.outcome = layout.outcome
        self.statistics = formulation.statistics
        self.levels = unknowns.levels
        self.shares, self.codes = unknowns.shares_of_cells()
        self.arms = np.arange(self.shares.count) // unknowns.levels
        self.within = unknowns.context
        self.arm = [layout.treatment] if layout.treatment not in self.within else []

    def _observed(self, *statistics: np.ndarray) -> AffineForms:
        return AffineForms.of(np.arange(self.shares.count), -1, 1.0, *statistics)

    def _not_negative(self, form: AffineForms) -> ConstraintRows:
        return ConstraintRows(form, self.shares.count, arms=self.arms)

    def of_arms(self) -> Constraint:
        """The arms themselves are recorded as they are."""
        true = self.shares.form
        totals = AffineForms(self.arms[true.row], true.column, true.coefficient, true.factors)
        first = {name: levels[:: self.levels] for name, levels in self.codes.items()}
        observed = self.statistics.probability(self.arm, self.within, first)
        totals -= AffineForms.of(np.unique(self.arms), -1, 1.0, observed)
        return Constraint("the arms", ConstraintRows(totals, int(self.arms[-1]) + 1, equal=True))

    def of_misreading(self, positions: tuple[int, int]) -> Constraint:
        true = self.shares.form
        rates = np.array([parameter_factor(position) for position in positions])
        level = self.codes[self.outcome][true.row]
        read_rightly = AffineForms.of(true.row, true.column, 1.0, rates[level])
        shares = self.statistics.probability([*self.arm, self.outcome], self.within, self.codes)
        return Constraint(THE_DATA, self._not_negative(self._observed(shares) - read_rightly))

    def of_dropout(self, position: int) -> Iterator[Constraint]:
        true = self.shares.form
        odds = parameter_factor(position)
        recorded = self.statistics.recorded
        probability = self.statistics.probability
        given = *self.within, *self.arm, recorded
        distribution = probability([self.outcome], given, self.codes | {recorded: 1})
        shares = (
            probability([*self.arm, recorded], self.within, self.codes | {recorded: level})
            for level in (1, 0)
        )
        kept, lost = (self._observed(distribution, share) for share in shares)
        yield Constraint(THE_DATA, self._not_negative(true - kept - lost.times(reciprocal(odds))))
        at_most = self._not_negative(kept + lost.times(odds) - true)
        yield Constraint(THE_DATA, at_most, applies=ParameterRange(odds, 1.0, MOST_ODDS))
