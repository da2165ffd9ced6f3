"""The event study of a panel, with one date of treatment or several.

A cohort is the units first treated in period g. At event time e, let D = Y[g + e] - Y[g - 1]. The
cohort's effect is its mean of D less that of its controls, standardised to the cohort's covariates
in period g - 1. A coefficient averages those effects over cohorts, by size.

That is one mean over all treated units, of D less its prediction from the controls. Written so, the
jackknife is exact, and a cohort of one unit still adds to the variance.

Source: Callaway and Sant'Anna (2021), Journal of Econometrics 225, 200-230, equation 3.4.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from assumptio.data.sources import Data
from assumptio.engines.panel.coefficients import Coefficients
from assumptio.engines.panel.layout import read_panel
from assumptio.errors import InputError, Refused, listing
from assumptio.estimation.cells import strata_of, uncovered
from assumptio.estimation.standardizers import CellMeans, LinearMeans, Standardizer
from assumptio.estimation.terms import Equation, adjusting
from assumptio.inference.design import SamplingDesign
from assumptio.inference.estimate import Estimate
from assumptio.language.assumptions.base import Linear, Working
from assumptio.language.panel import MOST_PERIODS, DynamicATT, ParallelTrends
from assumptio.problem.problem import Problem
from assumptio.results.surface import Basis
from assumptio_solvers.arrays import Floats, Mask

LINEAR_CHANGES = Working("the controls' mean change is linear in the covariates")
_ROUNDOFF = 1e-13  # of the outcome


@dataclass(frozen=True, eq=False)
class _Comparison:
    """One cohort and its controls, at one event time."""

    start: int
    treated: Mask
    controls: Mask
    changes: Floats


def _covariates(problem: Problem) -> tuple[str, ...]:
    """Return the covariates. Differences take out a unit's level, so any set may be declared."""
    assert isinstance(problem.data, Data)
    by_estimator = problem.estimator.covariates if problem.estimator else None
    declared = problem.adjust if by_estimator is None else by_estimator
    names = problem.adjustment.variables if declared is None else declared
    differenced = (
        problem.data.roles["unit"],
        problem.data.roles["time"],
        *problem.estimand.variables,
    )
    return tuple(name for name in names if name not in differenced)


class _Estimator:
    def __init__(self, problem: Problem, trends: ParallelTrends) -> None:
        self.trends = trends
        self.covariates = _covariates(problem)
        self.panel = read_panel(problem, self.covariates)
        self.design = SamplingDesign(self.panel.sampling, problem.errors)
        starts = self.panel.starts
        self.cohorts = np.unique(starts[np.isfinite(starts)]).astype(np.int64).tolist()
        if np.isfinite(starts).all() and (trends.controls == "never" or len(self.cohorts) == 1):
            remedy = "Use ParallelTrends(controls='not_yet')." * (len(self.cohorts) > 1)
            raise InputError(
                f"Every unit is treated in the end, so none is a control throughout. "
                f"{remedy or 'Add units that are not treated, or are treated later.'}"
            )
        table = self.panel.table
        asked = problem.terms is not None or bool(problem.assumed(Linear))
        self.strata = None if asked and self.covariates else strata_of(table, self.covariates)
        self.equation = None
        if self.covariates and (asked or problem.estimator is not None):
            self.equation = Equation(problem, table, self.covariates)
        self.modelled = False

    def comparisons(self, time: int) -> list[_Comparison]:
        """Return those of the cohorts that are seen, with controls, at an event time."""
        starts = self.panel.starts
        outcomes = self.panel.outcomes
        comparisons = []
        for start in self.cohorts:
            if not 0 <= start + time < outcomes.shape[1]:
                continue
            changes = outcomes[:, start + time] - outcomes[:, start - 1]
            seen = ~np.isnan(changes)
            treated = seen & (starts == start)
            if self.trends.controls == "never":
                controls = seen & np.isinf(starts)
            else:
                controls = seen & (starts > max(start + time, start))
            if treated.any() and controls.any():
                comparisons.append(_Comparison(start, treated, controls, np.nan_to_num(changes)))
        return comparisons

    def _standardizer(self, comparison: _Comparison) -> Standardizer:
        reference = self.panel.rows[:, comparison.start - 1]
        groups = comparison.controls, comparison.treated
        if self.strata is not None and not uncovered(self.strata[reference], *groups).any():
            return CellMeans(self.design, *groups, self.strata[reference])
        cohort = f"the units first treated in {self.panel.periods[comparison.start]}"
        if self.equation is None:
            raise Refused(
                f"The study adjusts for {listing(self.covariates)}, and some of {cohort} have no "
                "control with the same values. With estimator=asm.Standardized(), or terms=, the "
                "controls' changes are regressed on them. With adjust=[], trends are taken to be "
                "parallel without them."
            )
        self.modelled = True
        columns = self.equation.design.take(reference)
        return LinearMeans(self.design, *groups, columns, f" among the controls of {cohort}")

    def coefficient(self, comparisons: list[_Comparison]) -> tuple[Estimate, Floats]:
        """Return a coefficient, and its weight on each unit's change."""
        treated = np.any([each.treated for each in comparisons], axis=0)
        gaps = np.zeros(len(treated))
        weights = treated * 1.0
        error = Estimate.of(self.design, 0.0, 0.0)
        for each in comparisons:
            standardizer = self._standardizer(each)
            predicted = standardizer.predict(each.changes)
            gaps += each.treated * (each.changes - predicted)
            weights -= standardizer.weights()
            error += standardizer.remainder(each.changes, predicted)
        share = float(self.design.sampling.mean(treated))
        return Estimate.mean(self.design, gaps, treated) - error / share, weights / share

    def unseen_changes(self, representers: Floats) -> Floats:
        """Return the covariance that one more change of a 0/1 outcome, in each arm, would add.

        A few units with a rare outcome may show no change at all, and so no variance. This is the
        remedy of Agresti and Caffo (2000), and it fades as changes become common.
        """
        sampling = self.design.sampling
        squares = np.zeros(len(representers))
        for sign in (1, -1):
            weights = np.maximum(sign * representers, 0) * sampling.share
            typical = (weights**2 / sampling.row_units).sum(axis=1) / weights.sum(axis=1)
            squares += typical**2
        # Half of it falls in the reference period, which all the coefficients share.
        return (np.diag(squares) + np.sqrt(np.outer(squares, squares))) / 2

    def independent(self, units: Mask) -> float:
        """Count the clusters among some units, or else the units."""
        sampling = self.design.sampling.take(units)
        return np.inf if sampling.exact else sampling.clusters or sampling.units

    def obstacle(self, time: int, comparisons: list[_Comparison]) -> str | None:
        kind = "cluster" if self.design.clustered else "unit"
        if self.independent(np.any([each.treated for each in comparisons], axis=0)) < 2:
            side = "treated"
        elif min(self.independent(each.controls) for each in comparisons) < 2:
            side = "control"
        else:
            return None
        return (
            f"At event time {time} a comparison rests on one {side} {kind}, so the effect cannot "
            f"be told from that {kind}'s own noise, and no interval would be right. An interval "
            f"needs two or more {side} {kind}s at each event time that it uses."
        )

    def reach(self, first: int, step: int, needed: int) -> int:
        """Return the last event time, going from ``first``, that is needed or has an interval."""
        last = first - step
        # Where even the first has no interval, there are only estimates to give.
        fussy = self.obstacle(0, self.comparisons(0)) is None
        while abs(time := last + step) <= MOST_PERIODS and (comparisons := self.comparisons(time)):
            if fussy and step * time > step * needed and self.obstacle(time, comparisons):
                break
            last = time
        return last

    def times(self, needed: int) -> list[int]:
        """Return the event times of the window."""
        if self.trends.window is not None:
            first, last = self.trends.window
        elif self.comparisons(0):
            first = self.reach(-2, -1, -2)
            last = max(self.reach(0, 1, needed), needed)
        else:
            first = -1
            last = 0
        return [time for time in range(first, last + 1) if time != -1]

    def counts(self, comparisons: list[_Comparison]) -> dict[str, int]:
        units = self.design.sampling.row_units
        return {
            "cohorts": len(comparisons),
            "treated": sum(int(units @ each.treated) for each in comparisons),
            "controls": round(units @ np.any([each.controls for each in comparisons], axis=0)),
        }

    def basis(self, times: list[int], counts: pd.DataFrame) -> Basis:
        controls = "never-treated" if self.trends.controls == "never" else "not-yet-treated"
        name = "Callaway and Sant'Anna's event study" if len(self.cohorts) > 1 else "Event study"
        fewest = int(counts["treated"].to_numpy().argmin())
        note = f"The event times run from {min(times[0], -1)} to {times[-1]}."
        if counts["treated"].nunique() > 1:
            note += (
                f" The treated units behind them number from {counts['treated'].max():,} down to "
                f"{counts['treated'].min():,}, at event time {times[fewest]}."
            )
        notes = (*self.panel.notes, note)
        if self.covariates:
            notes += ("Covariates are taken in the period before a cohort's treatment begins.",)
        if self.modelled and self.equation is not None:
            notes += self.equation.describe()
        return Basis(
            f"{name} against {controls} units, {adjusting(self.covariates)}",
            brings=(LINEAR_CHANGES,) * self.modelled,
            notes=notes,
        )


def estimate_coefficients(problem: Problem, trends: ParallelTrends) -> Coefficients:
    """Return the coefficients of the study's panel."""
    assert isinstance(problem.estimand, DynamicATT)
    estimator = _Estimator(problem, trends)
    times = estimator.times(max(problem.estimand.weights))
    estimates = []
    representers = []
    obstacles = []
    counts = []
    for time in times:
        if not (comparisons := estimator.comparisons(time)):
            raise InputError(
                f"At event time {time} no treated unit is seen beside a control: the panel runs "
                f"from {estimator.panel.periods[0]} to {estimator.panel.periods[-1]}. Choose "
                "periods=, and any window=, nearer to the treatment's start."
            )
        estimate, representer = estimator.coefficient(comparisons)
        estimates.append(estimate)
        representers.append(representer)
        obstacles.append(estimator.obstacle(time, comparisons) or estimate.obstacle)
        counts.append(estimator.counts(comparisons))
    moments = replace(Estimate.stack(estimates), obstacle=None).moments
    covariance = moments.covariances[0]
    if estimator.design.power and estimator.panel.table[problem.outcome].binary:
        covariance = covariance + estimator.unseen_changes(np.array(representers))
    noise = np.sqrt(np.diag(covariance).max())
    noiseless = noise <= _ROUNDOFF * np.nanmax(np.abs(estimator.panel.outcomes))
    frame = pd.DataFrame(counts)
    return Coefficients(
        tuple(times),
        moments.values,
        np.zeros_like(covariance) if noiseless else covariance,
        estimator.basis(times, frame),
        moments.dof,
        tuple(each or moments.obstacle for each in obstacles),
        estimator.design,
        np.array(representers),
        frame,
    )
