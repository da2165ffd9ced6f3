"""Take out of matched outcomes what the covariates' remaining imbalance explains.

Rosenbaum's model takes the units of a set to be alike in their covariates x. Where they are not,
the outcome is modelled as

    y = τ z + h(x)'β + e,

and the tests are put to y - h(x)'β (Rubin 1979; Abadie and Imbens 2011). The terms h are every
covariate itself, and those curves and products that predict the treatment z or the outcome: the
double selection of Belloni, Chernozhukov and Hansen (2014). A term that both selections miss
carries little bias. Sets made elsewhere may share more than x, as twins do, so there β is fitted
within sets.

A test takes its outcomes as given, and β was estimated. A difference of adjusted means w'(y - Hβ)
is a'y, where a = w - H(H'H)⁻¹H₀'w; H₀ is H less the columns that hold z. So a test's variance
is multiplied by Σa²s² / Σw²s², where s² is each row's squared residual, corrected for leverage.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from assumptio.data.table import Table
from assumptio.engines.matched.terms import Term, candidate_terms
from assumptio.errors import Refused, listing
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.regression import LeastSquares, least_squares
from assumptio_solvers.sampling import Sampling
from assumptio_solvers.stepwise import Stepwise

_FEWEST_DOF = 3
_DOF_PER_TERM = 10
# With less of the treatment's variance left, the comparison is the regression's, not the match's.
_LEAST_OVERLAP = 0.1
_WAYS_ON = "Rosenbaum(adjust=False) takes the sets to be matched exactly."


@dataclass(frozen=True, eq=False)
class Adjustment:
    """The regression on the matched ``rows`` of a table of ``size`` rows.

    ``controlled`` is its design with the treatment at 0. ``lost`` is the share of the degrees of
    freedom within sets that fitting used up.
    """

    size: int
    rows: Integers
    terms: Sequence[Term]
    controlled: Floats
    fit: LeastSquares
    squares: Floats
    lost: float

    @property
    def expected(self) -> Floats:
        """Each row's fitted outcome without treatment, up to a constant."""
        expected = np.zeros(self.size)
        # Unlike BLAS, einsum gives equal rows equal sums, which keeps an exact set's ties.
        expected[self.rows] = np.einsum("ij,j->i", self.controlled, self.fit.slopes)
        return expected

    def added_variance(self, weights: Floats) -> float:
        """Return the variance that fitting adds to a weighted sum, as a share of the sum's own."""
        own = weights[self.rows]
        total = own - self.fit.representer(own @ self.controlled) / len(own)
        before = own**2 @ self.squares
        return max(float(total**2 @ self.squares / before) - 1, 0.0) if before > 0 else 0.0

    def culprit(self, weights: Floats) -> tuple[str, ...]:
        """Return the variables of the term that moves a weighted sum most."""
        shifts = (weights[self.rows] @ self.controlled) * self.fit.slopes
        return self.terms[int(np.abs(shifts).argmax())].variables

    @property
    def words(self) -> str:
        """The terms, by kind."""
        kinds = {
            "main": "{}",
            "curve": "curves in {}",
            "product": "the products {}",
            "effect": "an effect that varies with {}",
        }
        parts = []
        for kind, phrase in kinds.items():
            names = {" × ".join(sorted(t.variables)) for t in self.terms if t.kind == kind}
            if names - {""}:
                parts.append(phrase.format(", ".join(sorted(names - {""}))))
        return "; ".join(parts)


def _demeaned(values: Floats, groups: Integers) -> Floats:
    """Subtract each group's mean from each column. Groups are numbered in order, in runs."""
    sizes = np.bincount(groups)
    starts = sizes.cumsum() - sizes
    shifted = values - values[starts][groups]  # what is constant in a group becomes exactly 0
    return shifted - (np.add.reduceat(shifted, starts).T / sizes).T[groups]


def _regression(design: Floats, outcome: Floats) -> LeastSquares:
    return least_squares(design, outcome, Sampling(len(outcome)))


def _double_selection(terms: Sequence[Term], columns: Floats, y: Floats, dof: int) -> list[int]:
    """Return which columns to use. The first is the treatment, and it is always among them."""
    kinds = np.array([term.kind for term in terms])
    treatment = np.arange(len(terms)) == 0
    optional = kinds != "main"
    search = Stepwise(columns, dof)
    search.include(~optional & ~treatment)
    if search.dof <= _FEWEST_DOF:
        names = sorted({name for term in terms for name in term.variables})
        raise Refused(
            f"The matched units differ in {listing(names)}, and there are too few sets to adjust "
            f"for that. Use more sets or fewer covariates, or match exactly. {_WAYS_ON}"
        )
    # Chance alone seldom gives so large a |t| among so many candidates.
    critical = np.sqrt(2 * np.log(max(optional.sum(), 8)))
    most = search.dof // _DOF_PER_TERM
    z = columns[:, 0]
    search.select(z, optional & (kinds != "effect"), critical, most)
    if search.residual(z) @ z < _LEAST_OVERLAP * (z @ z):
        chosen = columns[:, search.chosen]
        closest = search.chosen[np.argmax(np.abs(z @ chosen) / np.linalg.norm(chosen, axis=0))]
        raise Refused(
            f"The match leaves {listing(terms[closest].variables)} so far out of balance that the "
            "covariates all but tell the arms apart, and no adjustment can be trusted. Match with "
            f"asm.match(study, caliper=0.2), which keeps the units that have a like. {_WAYS_ON}"
        )
    search.include(treatment)
    search.select(y, optional, critical, most)
    return search.chosen


def fit_adjustment(
    table: Table,
    names: Sequence[str],
    treated: Mask,
    outcome: Floats,
    blocks: Sequence[Integers],
    *,
    within_sets: bool,
) -> Adjustment:
    """Regress the outcome on the treatment and the covariates, in the rows of ``blocks``."""
    rows = np.concatenate(blocks, axis=None)
    sizes = np.concatenate([np.full(len(block), block.shape[1]) for block in blocks])
    sets = np.repeat(np.arange(len(sizes)), sizes)
    groups = sets if within_sets else np.zeros_like(sets)
    terms = [Term("main", (), treated[rows] * 1.0)]
    terms += candidate_terms(table.take(rows), names, treated[rows], outcome[rows])
    columns = _demeaned(np.column_stack([term.values for term in terms]), groups)
    y = _demeaned(outcome[rows], groups)
    chosen = _double_selection(terms, columns, y, len(rows) - groups.max() - 1)
    fit = _regression(columns[:, chosen], y)
    terms = [terms[place] for place in chosen]
    controlled = np.column_stack(
        [term.values * (bool(term.variables) and term.kind != "effect") for term in terms]
    )
    solved = fit.centred @ fit.precision / len(rows)
    leverage = np.einsum("ij,ij->i", solved, fit.centred)
    squares = fit.residuals**2 + leverage * np.mean(fit.residuals**2)
    # The treatment's own degree of freedom is the test's to account for.
    used = np.einsum("ij,ij", solved, _demeaned(fit.centred, sets)) - 1
    lost = max(used, 0.0) / (len(rows) - len(sizes))
    return Adjustment(len(table), rows, terms, controlled, fit, squares, float(lost))
