"""Take out of matched outcomes what the covariates' remaining imbalance explains.

Rosenbaum's model takes the units of a set to be alike in their covariates x. Where they are not,
the outcome is modelled as

    y = τ z + h(x)'β + e,

and the tests are put to y - h(x)'β (Rubin 1979; Abadie and Imbens 2011). The terms h are every
covariate itself, and those curves and products that predict the treatment z or the outcome: the
double selection of Belloni, Chernozhukov and Hansen (2014). A term that both selections miss
carries little bias. The study's ``terms`` replace all these. Sets made elsewhere may share more
than x, as twins do, so there β is fitted within sets.

A test takes its outcomes as given, and β was estimated. A difference of adjusted means w'(y - Hβ)
is a'y, where a = w - H(H'H)⁻¹H₀'w; H₀ is H less the columns that hold z. So a test's variance
is multiplied by Σa²s² / Σw²s², where s² is each row's squared residual, corrected for leverage.
"""

from dataclasses import dataclass

import numpy as np

from assumptio.data.table import Table
from assumptio.engines.matched.terms import Regressors, candidate_terms
from assumptio.errors import Refused, listing
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.fixed_effects import absorb
from assumptio_solvers.regression import LeastSquares, least_squares
from assumptio_solvers.sampling import Sampling
from assumptio_solvers.stepwise import Stepwise

_FEWEST_DOF = 3
_DOF_PER_TERM = 10
# With less of the treatment's variance left, the comparison is the regression's, not the match's.
_LEAST_OVERLAP = 0.1
_WAYS_ON = "Rosenbaum(adjust=False) takes the sets to be matched exactly."


@dataclass(frozen=True, eq=False)
class ImbalanceRegression:
    """The regression on the matched ``rows`` of a table of ``size`` rows.

    ``squares`` are its squared residuals, and ``lost`` is the share of the degrees of freedom within
    sets that fitting used up.
    """

    size: int
    rows: Integers
    terms: Regressors
    fit: LeastSquares
    squares: Floats
    lost: float

    @property
    def expected(self) -> Floats:
        """Each row's fitted outcome without treatment, up to a constant."""
        expected = np.zeros(self.size)
        # Unlike BLAS, einsum gives equal rows equal sums, which keeps an exact set's ties.
        expected[self.rows] = np.einsum("ij,j->i", self.terms.untreated, self.fit.slopes)
        return expected

    def added_variance(self, weights: Floats) -> float:
        """Return the variance that fitting adds to a weighted sum, as a share of the sum's own."""
        row_weights = weights[self.rows]
        total = row_weights - self.fit.representer(row_weights @ self.terms.untreated) / len(
            row_weights
        )
        before = row_weights**2 @ self.squares
        return max(float(total**2 @ self.squares / before) - 1, 0.0) if before > 0 else 0.0

    def culprit(self, weights: Floats) -> list[str]:
        """Return the variables of the term that moves a weighted sum most."""
        shifts = (weights[self.rows] @ self.terms.untreated) * self.fit.slopes
        return self.terms.design.owners([int(np.abs(shifts).argmax())])


def _demeaned(values: Floats, groups: Integers) -> Floats:
    """Subtract each group's mean. What is constant within groups becomes exactly 0."""
    demeaned = absorb([groups], np.ones(len(groups)), values)
    return demeaned * (np.abs(demeaned).max(axis=0) > 1e-12 * np.abs(values).max(axis=0))


def _double_selection(
    terms: Regressors, columns: Floats, z: Floats, y: Floats, dof: int
) -> list[int]:
    """Return which columns to use; they span every one that is not optional."""
    treats = terms.hold_treatment
    search = Stepwise(columns, dof)
    search.include(~terms.optional & ~treats)
    if search.dof - (~terms.optional & treats).sum() < _FEWEST_DOF:
        raise Refused(
            f"The matched units differ in {listing(terms.design.spans)}, and there are too few sets "
            f"to adjust for that. Use more sets or fewer covariates, or match exactly. {_WAYS_ON}"
        )
    # Chance alone seldom gives so large a |t| among so many candidates.
    critical = np.sqrt(2 * np.log(max(terms.optional.sum(), 8)))
    most = search.dof // _DOF_PER_TERM
    search.select(z, terms.optional & ~treats, critical, most)
    if search.residual(z) @ z < _LEAST_OVERLAP * (z @ z):
        chosen = columns[:, search.chosen]
        closest = search.chosen[np.argmax(np.abs(z @ chosen) / np.linalg.norm(chosen, axis=0))]
        raise Refused(
            f"The match leaves {listing(terms.design.owners([closest]))} so far out of balance that "
            "the covariates all but tell the arms apart, and no adjustment can be trusted. Match with "
            f"asm.match(study, caliper=0.2), which keeps the units that have a like. {_WAYS_ON}"
        )
    search.include(~terms.optional & treats)
    search.select(y, terms.optional, critical, most)
    return search.chosen


def fit_adjustment(
    problem: Problem,
    table: Table,
    treated: Mask,
    outcome: Floats,
    sets: Integers,
    *,
    within_sets: bool,
) -> ImbalanceRegression:
    """Regress the outcome on the treatment and the covariates. ``sets`` is -1 for a row in none."""
    rows = np.flatnonzero(sets >= 0)
    sets = sets[rows]
    groups = sets if within_sets else np.zeros_like(sets)
    terms = candidate_terms(problem, table.take(rows), treated[rows])
    columns = _demeaned(terms.design.matrix, groups)
    z = _demeaned(treated[rows].astype(float), groups)
    y = _demeaned(outcome[rows], groups)
    chosen = sorted(_double_selection(terms, columns, z, y, len(rows) - groups.max() - 1))
    fit = least_squares(columns[:, chosen], y, Sampling(len(rows)))
    solved = fit.centred @ fit.precision / len(rows)
    leverage = np.einsum("ij,ij->i", solved, fit.centred)
    squares = fit.residuals**2 + leverage * np.mean(fit.residuals**2)
    # The treatment's own degree of freedom is the test's to account for.
    used = np.einsum("ij,ij", solved, _demeaned(fit.centred, sets)) - 1
    lost = max(used, 0.0) / (len(rows) - sets.max() - 1)
    return ImbalanceRegression(len(table), rows, terms.keeping(chosen), fit, squares, float(lost))
