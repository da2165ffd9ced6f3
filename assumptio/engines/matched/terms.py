"""The regressors by which a matched outcome may be adjusted.

They are the study's own equation and, unless it declares ``terms``, the default learners' curves and
products, with the product of the treatment and each covariate.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from assumptio.data.table import Design, Table
from assumptio.estimation.basis import SplineBasis
from assumptio.estimation.terms import Equation
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Floats, Mask

_FEWEST_ROWS = 10  # on which an optional column must rest


@dataclass(frozen=True, eq=False)
class Regressors:
    """The columns, what they would be if no one were treated, and which may be left out.

    The ``design`` names covariates alone. ``described`` says how the others than optional entered.
    """

    design: Design
    untreated: Floats
    optional: Mask
    described: str

    @property
    def hold_treatment(self) -> Mask:
        return (self.design.matrix != self.untreated).any(axis=0)

    def keeping(self, columns: Sequence[int]) -> Regressors:
        design = self.design.keeping(columns)
        return Regressors(
            design, self.untreated[:, columns], self.optional[columns], self.described
        )

    @property
    def words(self) -> str:
        added = sorted({self.design.names[column] for column in np.flatnonzero(self.optional)})
        return self.described + f" The data chose {', '.join(added)}." * bool(added)


def _optional(problem: Problem, table: Table, treated: Mask) -> tuple[Design, Floats]:
    """Return the curves and products, and what they would be if no one were treated."""
    basis = SplineBasis(Equation(problem, table, problem.covariates))
    everyone = np.arange(len(table))
    targets = treated.astype(float), table[problem.outcome].numbers()
    candidates = [each for values in targets for each in basis.candidates(values, everyone)]
    curves = basis.as_design(list(dict.fromkeys(candidates)))
    # A level that few treated units have would let its product fit them one by one.
    common = [
        line
        for line, values in enumerate(basis.main)
        if treated.sum() - np.unique(values[treated], return_counts=True)[1].max() >= _FEWEST_ROWS
    ]
    owners = [basis.owners[line] for line in common]
    effects = Design(
        (basis.main[common] * treated).T,
        {name: [j for j, owner in enumerate(owners) if owner == name] for name in owners},
        tuple(f"an effect that varies with {owner}" for owner in owners),
    )
    return curves.joined(effects), np.hstack([curves.matrix, 0 * effects.matrix])


def candidate_terms(problem: Problem, table: Table, treated: Mask) -> Regressors:
    """Return every column that the regression of the outcome on these rows may use."""
    treatment = problem.treatment
    equation = Equation(problem, table, (treatment, *problem.covariates), arms=True)
    design = equation.design
    untreated = equation.at({treatment: table[treatment].values[~treated][0]}).matrix
    required = design.matrix.shape[1]
    if problem.terms is None:
        more, more_untreated = _optional(problem, table, treated)
        design = design.joined(more)
        untreated = np.hstack([untreated, more_untreated])
    spans = {name: span for name, span in design.spans.items() if name != treatment}
    optional = np.arange(design.matrix.shape[1]) >= required
    return Regressors(
        replace(design, spans=spans), untreated, optional, " ".join(equation.describe())
    )
