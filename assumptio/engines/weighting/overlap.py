"""How well the arms overlap, and the effect in populations where they do."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from assumptio.data.sources import Data
from assumptio.errors import Refused, listing
from assumptio.estimation.cells import strata_of
from assumptio.estimation.default import default_estimator, nuisances_for
from assumptio.estimation.nuisances import Names, Nuisances
from assumptio.estimation.propensity import CERTAIN
from assumptio.estimation.standardizers import LinearMeans
from assumptio.inference.design import Arm
from assumptio.inference.estimate import Estimate
from assumptio.language.estimands import Effect
from assumptio.language.estimators.adjustment import Standardized
from assumptio.language.estimators.base import Estimator
from assumptio.language.estimators.learned import AIPW, IPW
from assumptio.problem.problem import Problem
from assumptio.results.overlap import Overlap
from assumptio_solvers.arrays import Floats, Mask
from assumptio_solvers.sampling import group_means

_BINS = 40


def is_augmented(problem: Problem, asked: bool | None) -> bool:
    """Whether weighting is augmented by an outcome model: by default, if AIPW was declared."""
    declared = problem.estimator
    if asked is False and isinstance(declared, AIPW) and declared.outcome is not None:
        raise Refused("augmented=False would ignore the outcome model that AIPW names; drop one.")
    return isinstance(declared, AIPW) if asked is None else asked


def augmenting_regression(
    nuisances: Nuisances, rows: Mask, variables: Names, where: str
) -> LinearMeans:
    """Return the least-squares outcome model that augments a weighting estimator."""
    if nuisances.fits_logistic:
        columns = nuisances.logistic(rows, variables)[0].design
    else:
        columns = nuisances.equation(variables).design
    return LinearMeans(nuisances.design, rows, nuisances.everyone, columns, where)


@dataclass(frozen=True, eq=False)
class TwoArms:
    """A binary treatment's arms, with the propensity that the study's estimator implies."""

    nuisances: Nuisances
    estimator: Estimator
    covariates: Names
    propensity: Floats
    source: str

    @classmethod
    def of(
        cls, problem: Problem, augmented: bool | None, *, missing_outcome: bool = False
    ) -> "TwoArms":
        estimand = problem.estimand
        if not isinstance(estimand, Effect) or not isinstance(problem.data, Data):
            raise Refused(
                "Overlap concerns two arms of a treatment, so it needs an effect and rows."
            )
        if objection := problem.adjustment.objection:
            raise Refused(f"Overlap is judged on an adjustment set, and none exists: {objection}.")
        table = problem.table(missing_outcome=missing_outcome)
        column = table[estimand.treatment]
        if len(column.seen) != 2:
            raise Refused(
                f"Overlap needs a treatment with two levels, and {column.name!r} takes "
                f"{listing(map(column.label, column.seen), 4)}. Keep the rows of the two to compare."
            )
        covariates = problem.covariates
        estimator = (
            default_estimator(problem, table) if covariates else problem.estimator or Standardized()
        )
        by_cells = problem.estimator is None and isinstance(estimator, Standardized)
        if (problem.estimator is None and augmented is not None) or not (
            by_cells or isinstance(estimator, AIPW | IPW)
        ):
            estimator = IPW()
        nuisances = nuisances_for(problem, table, estimator)
        treated = nuisances.design.arms[1].rows
        if isinstance(estimator, Standardized):
            strata = strata_of(nuisances.table, covariates)
            assert strata is not None
            shares = group_means(strata, nuisances.table.sampling.share, treated)
            return cls(
                nuisances, estimator, covariates, shares[strata], "from each stratum's share"
            )
        learner = nuisances.learners.propensity
        source = "a logistic regression" if learner is None else "the learner"
        if learner is None and not nuisances.fits_logistic and problem.terms is None:
            source = "penalised splines"
        source = f"from {source}, {nuisances.fitting(covariates)}"
        if isinstance(learner, tuple):
            source = f"from the column {learner[0]}"
        return cls(
            nuisances, estimator, covariates, nuisances.propensity(treated, covariates), source
        )

    @property
    def treated(self) -> Mask:
        return self.nuisances.design.arms[1].rows

    def means(self, augmented: bool) -> Floats:
        """Return the predictions under control and under treatment, or zeros if not augmented."""
        nuisances = self.nuisances
        outcome = nuisances.outcome
        if not augmented:
            return np.zeros((2, len(outcome)))
        if not nuisances.weighting_only:
            return np.array([nuisances.arm_mean(outcome, arm, self.covariates) for arm in (0, 1)])
        fits = (
            augmenting_regression(nuisances, a.rows, self.covariates, a.where)
            for a in nuisances.design.arms
        )
        return np.array([fit.predict(outcome) for fit in fits])

    def tilted(
        self, means: Floats, tilt: Floats, weights: Floats, on_treated: bool = False
    ) -> Estimate | None:
        """Return the contrast in a population tilted by a function of the propensity.

        ``weights`` is the tilt over the own arm's propensity. Errors treat that as known (Li,
        Morgan and Zaslavsky 2018). It is None if an arm has no weight.
        """
        design = self.nuisances.design
        y = self.nuisances.outcome
        low, high = means
        control, treated = (weights * arm.rows for arm in design.arms)
        if not (control.any() and treated.any()):
            return None
        contrast = Estimate.mean(design, y - (low if on_treated else high), treated)
        contrast = contrast - Estimate.mean(design, y - low, control)
        if not on_treated:
            contrast = contrast + Estimate.mean(design, high - low, tilt)
        return contrast.with_dof(treated / treated.sum() - control / control.sum())


def within(propensity: Floats, alpha: Floats | float) -> Mask:
    """Return the rows with min(e, 1 - e) >= alpha; 1 - 0.9 counts as 0.1."""
    return np.minimum(propensity, 1 - propensity) >= alpha - 1e-15


def crump_threshold(propensity: Floats, mass: Floats) -> float:
    """Return the alpha that makes the trimmed effect's variance least (Crump et al. 2009).

    Its equation can have several roots, so the variance itself is searched.
    """
    inside = within(propensity, CERTAIN)
    if not inside.any():
        return np.nan
    spread = 1 / (propensity[inside] * (1 - propensity[inside]))
    order = np.argsort(spread)
    kept = np.cumsum(mass[inside][order])
    sums = np.cumsum((mass[inside] * spread)[order])
    best = int(np.argmin(sums / kept**2))
    if best == len(propensity) - 1:
        return 0.0
    return float(0.5 - np.sqrt(0.25 - kept[best] / (2 * sums[best])))


def _summary(arms: TwoArms, arm: Arm, kept: Mask) -> dict[str, object]:
    sampling = arms.nuisances.table.sampling.take(arm.rows)
    arm_scores = arms.propensity[arm.rows]
    weights = 1 / np.maximum(arm_scores if arm.rows is arms.treated else 1 - arm_scores, CERTAIN)
    order = np.argsort(arm_scores)
    return {
        "arm": arm.where.removeprefix(" where "),
        "units": round(sampling.units),
        "least": arm_scores.min(),
        "median": arm_scores[order[np.searchsorted(np.cumsum(sampling.share[order]), 0.5 - 1e-12)]],
        "greatest": arm_scores.max(),
        "effective_units": replace(sampling, exact=False).effective_units(weights),
        "share_kept": float(sampling.mean(kept[arm.rows])),
    }


def overlap(problem: Problem, augmented: bool | None = None) -> Overlap:
    """Describe the propensities, which are not clipped here."""
    if problem.table(missing_outcome=True).sampling.copies > 1:
        raise Refused("Overlap describes one sample, not stacked imputations; give one of them.")
    arms = TwoArms.of(problem, augmented, missing_outcome=True)
    table = arms.nuisances.table
    sampling = table.sampling
    propensity = arms.propensity
    threshold = crump_threshold(propensity, sampling.mass)
    kept = within(propensity, threshold)

    treated_first = arms.nuisances.design.arms[::-1]
    summary = pd.DataFrame([_summary(arms, arm, kept) for arm in treated_first])
    edges = np.linspace(0, 1, _BINS + 1)
    bins = {"from": edges[:-1], "to": edges[1:]}
    for arm, key in zip(treated_first, ("treated", "control"), strict=True):
        bins[key] = np.histogram(propensity, edges, weights=sampling.mass * arm.rows)[0]

    weighted = None
    outcome = table[problem.outcome]
    numeric = not outcome.missing.any() and (not outcome.factor or outcome.scores is not None)
    if problem.adjustment.identifies and numeric and not problem.estimand.event and kept.any():
        learned = augmented is None and isinstance(arms.estimator, AIPW)
        means = arms.means(is_augmented(problem, augmented) or learned)
        weights = np.where(arms.treated, 1 - propensity, propensity)
        weighted = arms.tilted(means, propensity * (1 - propensity), weights)

    notes = list(problem.notes)
    if certain := int((~within(propensity, CERTAIN)).sum()):
        notes.append(
            f"{certain:,} rows have a propensity of 0 or 1: the arms do not overlap there."
        )
    return Overlap(
        threshold,
        round(sampling.take(kept).units),
        float(sampling.mean(kept)),
        np.nan if weighted is None else float(weighted.value),
        np.nan if weighted is None or weighted.moments.obstacle else float(weighted.se),
        arms.source,
        tuple(dict.fromkeys(notes)),
        summary,
        pd.DataFrame(bins),
    )
