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
    true, codes = unknowns.shares_of_cells()
    cells = np.arange(true.count)
    arms = cells // unknowns.levels
    statistics = formulation.statistics
    within = unknowns.context
    arm = [layout.treatment] if layout.treatment not in within else []

    def observed(*factors: np.ndarray) -> AffineForms:
        return AffineForms.of(cells, -1, 1.0, *factors)

    # The arms themselves are recorded as they are.
    totals = AffineForms(
        arms[true.form.row], true.form.column, true.form.coefficient, true.form.factors
    )
    first = {name: levels[:: unknowns.levels] for name, levels in codes.items()}
    totals -= AffineForms.of(np.unique(arms), -1, 1.0, statistics.probability(arm, within, first))
    yield Constraint("the arms", ConstraintRows(totals, int(arms[-1]) + 1, equal=True))

    if layout.least_rates is not None:
        rates = np.array([parameter_factor(position) for position in layout.least_rates])
        level = codes[layout.outcome][true.form.row]
        read_rightly = AffineForms.of(true.form.row, true.form.column, 1.0, rates[level])
        shares = statistics.probability([*arm, layout.outcome], within, codes)
        yield Constraint(
            THE_DATA, ConstraintRows(observed(shares) - read_rightly, true.count, arms=arms)
        )
        return
    assert layout.dropout is not None
    odds = parameter_factor(layout.dropout)
    recorded = statistics.recorded
    seen = codes | {recorded: 1}
    distribution = statistics.probability([layout.outcome], (*within, *arm, recorded), seen)
    kept, lost = (
        observed(
            distribution, statistics.probability([*arm, recorded], within, codes | {recorded: r})
        )
        for r in (1, 0)
    )
    yield Constraint(
        THE_DATA,
        ConstraintRows(true.form - kept - lost.times(reciprocal(odds)), true.count, arms=arms),
    )
    at_most = ConstraintRows(kept + lost.times(odds) - true.form, true.count, arms=arms)
    yield Constraint(THE_DATA, at_most, applies=ParameterRange(odds, 1.0, MOST_ODDS))
