"""Find the nuisance functions that a study has already fitted, so that its models share them."""

from assumptio.data.table import Table
from assumptio.estimation.comparison import Comparison
from assumptio.estimation.folds import one_row_for_each_unit
from assumptio.estimation.nuisances import Nuisances, learners_of
from assumptio.language.estimators.base import Estimator
from assumptio.language.estimators.learned import AIPW, IPW, PartiallyLinear
from assumptio.problem.problem import Problem


def nuisances_of(
    problem: Problem,
    table: Table,
    comparison: Comparison | None,
    estimator: Estimator | None,
    *,
    ordered: bool = True,
    split: int = 0,
) -> Nuisances:
    """Return the study's store for these rows and this estimator, making it if there is none.

    Unless ``ordered``, the rows stay as they came, which only least squares may ask for. Each
    ``split`` deals other folds.
    """
    seed = problem.random_state + split
    assumptions = tuple(each for each in problem.assumptions if each.about_estimation)
    key = (
        (problem.data, tuple(table.columns), len(table), assumptions),
        (repr(problem.estimand), comparison),
        (problem.terms, problem.errors, estimator, ordered, seed),
    )
    if (stored := problem.fits.get(key)) is not None:
        return stored  # type: ignore[no-any-return]

    learned = isinstance(estimator, AIPW | IPW | PartiallyLinear)
    learners = learners_of(estimator)
    supplied = isinstance(learners.propensity, tuple) and isinstance(learners.outcome, tuple)
    leading = [name for name in table.columns if name in problem.graph.nodes]
    leading.remove(problem.outcome)
    if (
        learned
        and learners.folds > 1
        and not supplied
        and len(leading) > len(problem.estimand.treatments)
    ):
        table = one_row_for_each_unit(table)
    if ordered:
        table = table.canonical(leading)
    nuisances = Nuisances(problem.without_fits(), table, comparison, estimator, seed)
    problem.fits.add(key, nuisances)
    return nuisances
