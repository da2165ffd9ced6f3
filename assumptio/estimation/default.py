"""Which estimator a study gets, and fitting it. Every model of the study starts from here."""

from collections.abc import Sequence
from functools import partial

from assumptio.data.derived import COX_MEANS
from assumptio.data.rewritten import RewrittenData
from assumptio.data.table import Table
from assumptio.errors import InputError, Refused, listing
from assumptio.estimation.adjusted import FittedEstimator, PlainMean
from assumptio.estimation.arms import (
    AIPWContrast,
    CellContrast,
    IPWContrast,
    RegressionContrast,
    has_cells,
)
from assumptio.estimation.cells import cells_suffice, strata_of, uncovered
from assumptio.estimation.comparison import Comparison, comparison_of, has_arms
from assumptio.estimation.gaps import require_overlap
from assumptio.estimation.linearity import check_constant_slope, check_linearity
from assumptio.estimation.nuisances import Names, Nuisances
from assumptio.estimation.ols import OLSFit
from assumptio.estimation.partially_linear import PartiallyLinearFit
from assumptio.estimation.store import nuisances_of
from assumptio.estimation.terms import declared_factors
from assumptio.language.assumptions.base import Linear
from assumptio.language.estimands import OddsRatio, RiskRatio
from assumptio.language.estimators.adjustment import OLS, Standardized
from assumptio.language.estimators.base import Estimator
from assumptio.language.estimators.learned import AIPW, IPW, PartiallyLinear
from assumptio.problem.problem import Problem


def arms_compared(problem: Problem, table: Table) -> Comparison | None:
    """Return the comparison if it is of arms; None for a dose, several treatments or none."""
    if (comparison := comparison_of(problem.estimand)) is None:
        return None
    name = comparison.treatment
    if table[name].factor or name in declared_factors(problem):
        return comparison
    if not comparison.is_observed(table):
        return None
    few = has_arms(table, name) or len(table[name].seen) == 2
    return comparison if few or cells_suffice(table, comparison, problem.covariates) else None


def declares_linearity(problem: Problem) -> bool:
    """Whether a straight-line regression is the user's own choice."""
    return isinstance(problem.estimator, OLS) or bool(problem.assumed(Linear))


def default_estimator(problem: Problem, table: Table) -> Estimator:
    """Return the declared estimator, or else the one that assumes least."""
    if problem.estimator is not None:
        return problem.estimator
    comparison = arms_compared(problem, table)
    covariates = problem.covariates
    needs_means = isinstance(problem.estimand, RiskRatio | OddsRatio) or (
        comparison is not None and comparison.control is None
    )
    if not needs_means and (problem.assumed(Linear) or problem.errors == "classical"):
        return OLS()
    if not problem.estimand.treatments:
        strata = strata_of(table, covariates) if problem.terms is None else None
        missing = table[problem.outcome].missing
        modelled = strata is None or uncovered(strata, ~missing, missing).any()
        return AIPW() if modelled else Standardized()
    if comparison is None:
        _refuse_absent_arms(problem, table)
        return PartiallyLinear() if covariates and problem.terms is None else OLS()
    if not covariates:
        return Standardized() if needs_means else OLS()
    if problem.terms is None and cells_suffice(table, comparison, covariates):
        return Standardized()
    return AIPW()


def _refuse_absent_arms(problem: Problem, table: Table) -> None:
    comparison = comparison_of(problem.estimand)
    if comparison is not None and has_arms(table, comparison.treatment) and problem.terms is None:
        column = table[comparison.treatment]
        raise InputError(
            f"{column.name!r} takes the values {listing(map(column.label, column.seen))}, which are "
            f"compared as arms, but the contrast is {comparison.levels}. Say which two to compare "
            "with contrast=(control, treated), or ask for a slope with estimator=asm.OLS()."
        )


def nuisances_for(
    problem: Problem, table: Table, estimator: Estimator, *, ordered: bool = True, split: int = 0
) -> Nuisances:
    """Return the store in which an estimator fits these rows."""
    comparison = arms_compared(problem, table)
    if isinstance(estimator, Standardized | AIPW | IPW) and problem.estimand.treatments:
        comparison = comparison_of(problem.estimand)
        assert comparison is not None
        if not table[comparison.treatment].discrete and len(table[comparison.treatment].seen) > 2:
            raise Refused(
                f"{estimator!r} compares two arms, but {comparison.treatment!r} takes "
                f"{len(table[comparison.treatment].seen):,} values. Keep the rows of two arms, or "
                "use estimator=asm.PartiallyLinear()."
            )
    ordered = ordered or not (isinstance(estimator, OLS) and declares_linearity(problem))
    return nuisances_of(problem, table, comparison, estimator, ordered=ordered, split=split)


def _fitted(
    nuisances: Nuisances, estimator: Estimator, covariates: Names, arms: bool, absorb: bool
) -> FittedEstimator:
    if not nuisances.problem.estimand.treatments:
        return PlainMean(nuisances, covariates)
    if isinstance(estimator, OLS):
        return OLSFit(nuisances, covariates, arms=arms, absorb=absorb)
    if isinstance(estimator, PartiallyLinear):
        return PartiallyLinearFit(nuisances, covariates)
    if isinstance(estimator, Standardized):
        modelled = bool(covariates) and (estimator.logistic or nuisances.problem.terms is not None)
        if not modelled and has_cells(nuisances, covariates):
            return CellContrast(nuisances, covariates)
        return RegressionContrast(nuisances, covariates, logistic=estimator.logistic)
    return (IPWContrast if isinstance(estimator, IPW) else AIPWContrast)(nuisances, covariates)


def fit_estimator(
    problem: Problem,
    estimator: Estimator | None = None,
    *,
    table: Table | None = None,
    without: Sequence[str] = (),
    split: int = 0,
    ordered: bool = False,
    checked: bool = True,
) -> FittedEstimator:
    """Fit the study's estimator, or return it if it has been fitted.

    Parameters
    ----------
    problem : Problem
        All that was declared.
    estimator : Estimator, optional
        One that a relaxation brings, for a study that declares none.
    table : Table, optional
        The rows, if they are not those of ``problem.table()``.
    without : sequence of str
        Covariates to leave out, for a benchmark. The folds stay as they were.
    split : int
        Which deal of the folds.
    ordered : bool
        Whether the caller will deal folds, and so needs the rows in canonical order.
    checked : bool
        Whether to test what the library, and not the user, assumed: overlap and straight lines.

    Returns
    -------
    FittedEstimator
        Its ``estimate`` is an :class:`Estimate`, and ``apply(values)`` gives one for other outcomes.

    Examples
    --------
    >>> frame = pd.DataFrame({"t": [0, 0, 1, 1], "y": [1.0, 2.0, 4.0, 5.0]})
    >>> problem = asm.Study("t -> y", asm.ATE("t", "y"), data=frame).problem
    >>> float(asm.fit_estimator(problem).estimate.value.round(9))
    3.0
    """
    table = problem.table() if table is None else table
    chosen = problem.estimator or estimator or default_estimator(problem, table)
    if problem.errors == "classical" and not isinstance(chosen, OLS):
        raise Refused(f"Classical errors belong to OLS; drop errors= for {chosen!r}.")
    nuisances = nuisances_for(problem, table, chosen, ordered=ordered, split=split)
    covariates = tuple(name for name in problem.covariates if name not in without)
    linear = declares_linearity(problem)
    arms = nuisances.comparison is not None and not linear
    # The rows as they were recorded have been checked already.
    sources = problem.data, getattr(problem.data, "parent", None)
    rewritten = any(isinstance(each, RewrittenData) for each in sources)
    checked = checked and not (without or split or rewritten)

    weights = isinstance(chosen, AIPW | IPW) and not isinstance(chosen.propensity, tuple)
    needs_overlap = weights or (isinstance(chosen, OLS) and not linear)
    if chosen.columns[:2] == COX_MEANS:  # a regression that the user declared, by terms=
        needs_overlap = False
    if checked and needs_overlap and covariates and nuisances.comparison is not None:
        require_overlap(nuisances, covariates)
    absorb = bool(nuisances.recorded.all())
    fit = partial(_fitted, nuisances, chosen, covariates, arms, absorb)
    fitted = nuisances.once(("estimator", covariates, arms), fit)
    # Where recording itself is in doubt, the recorded rows may bend though the whole does not.
    doubted = bool(problem.relaxations) and not nuisances.recorded.all()
    if checked and problem.estimator is None and not linear and not doubted:
        if isinstance(fitted, OLSFit) and fitted.brings:
            check_linearity(fitted)
        elif isinstance(fitted, PartiallyLinearFit):
            check_constant_slope(nuisances, covariates)
    return fitted


def brought_note(
    problem: Problem, brought: Estimator, table: Table | None = None
) -> tuple[str, ...]:
    """Say so if a relaxation starts from another estimator than ``study.bounds()`` does."""
    if problem.estimator is not None:
        return ()
    table = problem.table() if table is None else table
    few = len(problem.estimand.treatments) == 1 and has_arms(table, problem.treatment)
    unnamed = few and arms_compared(problem, table) is None
    if not unnamed and default_estimator(problem, table) == brought:
        return ()
    return (
        f"This model brings the estimator {brought!r}, so its baseline can differ from that of "
        "study.bounds(); declare the estimator to make them one.",
    )
