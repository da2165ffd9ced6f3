"""Choose how a conditional study's distributions are fitted and its ends scored, and fit them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from assumptio.engines.convex.conditional.bounds import Deal, ExactBounds, RowScores, ScoredBounds
from assumptio.engines.convex.conditional.cross_fitting import FOLDS, MOST_DEALS, CyclicFolds
from assumptio.engines.convex.conditional.distributions import fit_distributions
from assumptio.engines.convex.conditional.dominance_scores import MOST_KNOTS, DominanceScores
from assumptio.engines.convex.conditional.one_stratum import OneStratum, numerator_of
from assumptio.engines.convex.conditional.program_scores import ProgramScores
from assumptio.engines.convex.conditional.study import ConditionalStudy, nonmissing_outcomes
from assumptio.engines.convex.knots import distinct_values
from assumptio.errors import InputError
from assumptio.inference.design import SamplingDesign
from assumptio.language.estimands import ATT
from assumptio_solvers.arrays import Floats

#: The units that every cell needs to serve without a learner: for a few levels, and for many knots.
_CELL_UNITS = 30
_CELL_UNITS_FOR_KNOTS = 1_000
_MOST_ROWS_REDEALT = 20_000
#: Noise in an end, as a share of the target's size: that of arithmetic, and that of merged knots.
_ROUNDING = 1e-11
_ON_KNOTS = 1e-6


@dataclass(frozen=True, eq=False)
class FittedBounds:
    """The scored ends of a study.

    Attributes
    ----------
    cross_fitted : ScoredBounds or None
        None if no end needs scores.
    in_sample : ScoredBounds or None
        Ends on each stratum's own distribution, if those give the estimate.
    signs : tuple of int
        The ends that the scores bound: 1 for the lower, and -1 for the upper.
    resolution : float
        How near an end must be to the edge of its range to be taken for that edge.
    """

    cross_fitted: ScoredBounds | None
    in_sample: ScoredBounds | None
    signs: tuple[int, ...]
    design: SamplingDesign
    description: str
    resolution: float
    notes: tuple[str, ...] = ()

    @property
    def ratio(self) -> bool:
        return self.cross_fitted is not None and self.cross_fitted.scores.ratio

    def snapped(self, ends: Floats, *edges: Floats) -> Floats:
        """Round off noise, so that an end that is 0 cannot pass for positive."""
        for edge in (*edges, np.zeros(len(ends))):
            ends = np.where(np.isclose(ends, edge, rtol=0, atol=self.resolution), edge, ends)
        return ends


def _few_values(study: ConditionalStudy) -> bool:
    table = study.layout.table
    assert table is not None
    column = table[study.layout.outcome]
    return (
        column.discrete
        or distinct_values(column.seen if column.missing.any() else column.values, MOST_KNOTS)
        is not None
    )


def _cells_serve(study: ConditionalStudy) -> bool:
    """Whether each stratum has units enough to be its own model."""
    problem = study.layout.problem
    table = study.layout.table
    assert table is not None
    if table.sampling.exact:
        return True
    modelled = problem.estimator is not None or problem.terms is not None
    if not study.on_cells or ((modelled or study.layout.signed) and study.covariates):
        return False
    cells = table.strata((*study.covariates, study.assigned))[0]
    many_knots = study.outcome_form == "closed form" and not _few_values(study)
    return bool(
        np.bincount(cells, table.sampling.row_units).min()
        >= (_CELL_UNITS_FOR_KNOTS if many_knots else _CELL_UNITS)
    )


def _scores(folds: CyclicFolds, *, in_sample: bool) -> RowScores:
    study = folds.study
    layout = study.layout
    if study.outcome_form != "closed form":
        stratum = OneStratum.of(study)
        arms = len(stratum.lower.layout.variables[layout.treatment])
        outcome = stratum.observed_outcome(folds.table)
        return ProgramScores(
            stratum, folds, fit_distributions(folds, outcome, arms, in_sample=in_sample)
        )
    (response,) = study.responses
    treated = layout.variables[layout.treatment].code(layout.problem.estimand.contrast[1])  # type: ignore[attr-defined]
    arms_asked = (treated,) if isinstance(layout.problem.estimand, ATT) else (0, 1)
    return DominanceScores(folds, 0 if response.decreasing else 1, arms_asked, in_sample=in_sample)


def _description(folds: CyclicFolds) -> str:
    study = folds.study
    what = "Closed-form bounds" if study.outcome_form == "closed form" else "A linear program"
    if study.covariates:
        what += f" at each value of {', '.join(study.covariates)}"
    if folds.sampling.exact:
        return what
    source = "fitted" if folds.strata is None else "each cell's"
    return f"{what}, on {source} distributions, with duals cross-fitted in {FOLDS} folds"


def _deal(folds: CyclicFolds, *, in_sample: bool) -> Deal:
    event = numerator_of(folds.study.layout.target)[1]
    among = np.ones(len(folds.arm)) if event is None else folds.table.evaluate(event) * 1.0
    if not among.any():
        raise InputError(f"No row is in the subgroup {event}.")
    return Deal(_scores(folds, in_sample=in_sample), folds, among)


def fit_bounds(study: ConditionalStudy, on_cells: bool | None = None) -> FittedBounds:
    """Fit the study. ``on_cells`` overrides the choice between its cells and its learners."""
    layout = study.layout
    dealt = partial(
        CyclicFolds, study, on_cells=_cells_serve(study) if on_cells is None else on_cells
    )
    folds = dealt()
    signs: tuple[int, ...] = (1, -1)
    if study.one_sided_shapes:
        signs = tuple(study.direction(rule) for rule in study.responses)
    if not signs:
        description = "The bounds under Lambda, cut at the adjusted estimate"
        finest = _ROUNDING * float(nonmissing_outcomes(layout)[0].std())
        return FittedBounds(None, None, signs, folds.design, description, finest)

    exact = folds.sampling.exact
    deals = [_deal(folds, in_sample=exact)]
    many_levels = study.outcome_form in ("rounded", "bins")  # too slow to solve several times over
    if not exact and not many_levels and len(folds.table) <= _MOST_ROWS_REDEALT:
        deals += [_deal(dealt(deal=number), in_sample=False) for number in range(1, MOST_DEALS)]
    cross_fitted = (ExactBounds if exact and study.outcome_form != "closed form" else ScoredBounds)(
        deals
    )
    in_sample = None
    if folds.strata is not None and not exact and _few_values(study) and on_cells is None:
        in_sample = ScoredBounds([_deal(folds, in_sample=True)])
    notes = folds.notes
    if layout.problem.solver is not None:
        notes += ("solver= is not used: the programs of all rows are solved together, in HiGHS.",)
    if folds.strata is None:
        learners = folds.nuisances.learners
        notes += folds.nuisances.describe(study.covariates, learners.outcome, learners.propensity)
    on_knots = study.outcome_form in ("closed form", "rounded") and not exact
    finest = (_ON_KNOTS if on_knots else _ROUNDING) * deals[0].scores.size
    return FittedBounds(
        cross_fitted, in_sample, signs, folds.design, _description(folds), finest, notes
    )
