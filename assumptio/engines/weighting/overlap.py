"""How well the arms overlap, and the effect in populations where they do."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from assumptio.data.sources import Data
from assumptio.engines.weighting.nuisance import IN_SAMPLE, Nuisance, is_augmented
from assumptio.engines.weighting.sample import Arm, Sample
from assumptio.errors import Refused, listing
from assumptio.estimation.learners import ready_for_folds
from assumptio.language.estimands import Effect
from assumptio.language.estimators.learned import AIPW
from assumptio.problem.problem import Problem
from assumptio.results.overlap import Overlap
from assumptio_solvers.arrays import Floats, Mask

#: A propensity this near 0 or 1 is taken to be there.
CERTAIN = 1e-9
_BINS = 40


def two_arms(problem: Problem, *, missing_outcome: bool = False) -> Nuisance:
    """Return the study's learners on a binary treatment's arms, treated first."""
    estimand = problem.estimand
    if not isinstance(estimand, Effect) or not isinstance(problem.data, Data):
        raise Refused("Overlap concerns two arms of a treatment, so it needs an effect and rows.")
    if objection := problem.adjustment.objection:
        raise Refused(f"Overlap is judged on an adjustment set, and none exists: {objection}.")
    estimator = problem.estimator if isinstance(problem.estimator, AIPW) else IN_SAMPLE
    table = ready_for_folds(problem.table(missing_outcome=missing_outcome), estimator.folds)
    name = estimand.treatment
    if len(seen := table[name].seen) != 2:
        raise Refused(
            f"Overlap needs a treatment with two levels, and {name!r} takes "
            f"{listing(map(table[name].label, seen), 4)}. Keep the rows of the two to compare."
        )
    rows = table.arms(name, estimand.contrast)
    arms = [Arm(rows[k], 2 * k - 1, k, f" where {name} = {estimand.contrast[k]}") for k in (1, 0)]
    sample = Sample(table, problem.covariates, problem.outcome, tuple(arms))
    return Nuisance(sample, estimator, problem.random_state)


def within(propensity: Floats, alpha: float) -> Mask:
    """Return the rows with min(e, 1 - e) >= alpha; 1 - 0.9 counts as 0.1."""
    return np.minimum(propensity, 1 - propensity) >= alpha - 1e-15


@dataclass(frozen=True, eq=False)
class Tilted:
    """Weighted contrasts in a population tilted by a function of the propensity.

    ``means`` holds the predictions under treatment and under control, or zeros for no augmenting.
    Errors treat the propensity as known (Li, Morgan and Zaslavsky 2018).
    """

    sample: Sample
    means: Floats

    def contrast(self, tilt: Floats, weights: Floats, on_treated: bool = False) -> Floats:
        """Return an estimate and its error; ``weights`` is the tilt over the own arm's chance."""
        sample, (high, low) = self.sample, self.means
        sampling, treated = sample.sampling, sample.treated
        parts = [
            (1, weights * treated, sample.y - (low if on_treated else high)),
            (-1, weights * ~treated, sample.y - low),
            *[(1, tilt, high - low)] * (not on_treated),
        ]
        estimate, influence = 0.0, np.zeros(len(tilt))
        for sign, weight, values in parts:
            if (total := sampling.mean(weight)) == 0:
                return np.full(2, np.nan)
            mean = float(sampling.mean(weight * values) / total)
            estimate += sign * mean
            influence += sign * weight * (values - mean) / total
        return np.array([estimate, sampling.errors(influence)[0]])


def crump_threshold(propensity: Floats, mass: Floats) -> float:
    """Return the alpha that makes the trimmed effect's variance least (Crump et al. 2009).

    Its equation can have several roots, so the variance itself is searched.
    """
    inside = within(propensity, CERTAIN)
    if not inside.any():
        return np.nan
    spread = 1 / (propensity[inside] * (1 - propensity[inside]))
    order = np.argsort(spread)
    kept, sums = np.cumsum(mass[inside][order]), np.cumsum((mass[inside] * spread)[order])
    best = int(np.argmin(sums / kept**2))
    if best == len(propensity) - 1:
        return 0.0
    return float(0.5 - np.sqrt(0.25 - kept[best] / (2 * sums[best])))


def _summary(sample: Sample, arm: Arm, propensity: Floats, kept: Mask) -> dict[str, object]:
    sampling, own = sample.sampling.take(arm.rows), propensity[arm.rows]
    weights = 1 / np.maximum(own if arm.position else 1 - own, CERTAIN)
    order = np.argsort(own)
    squares = (sampling.mass * weights) ** 2 / (1 if sampling.counts is None else sampling.counts)
    return {
        "arm": arm.where.removeprefix(" where "),
        "units": round(sampling.units),
        "least": own.min(),
        "median": own[order[np.searchsorted(np.cumsum(sampling.share[order]), 0.5 - 1e-12)]],
        "greatest": own.max(),
        "effective_units": float((sampling.mass @ weights) ** 2 / squares.sum()),
        "share_kept": float(sampling.mean(kept[arm.rows].astype(float))),
    }


def overlap(problem: Problem, augmented: bool | None = None) -> Overlap:
    """Describe the propensities, which are not clipped here."""
    nuisance = two_arms(problem, missing_outcome=True)
    sample, sampling = nuisance.sample, nuisance.sample.sampling
    propensity = nuisance.chance(sample.arms[0])
    threshold = crump_threshold(propensity, sampling.mass)
    kept, edges = within(propensity, threshold), np.linspace(0, 1, _BINS + 1)
    summary = pd.DataFrame([_summary(sample, arm, propensity, kept) for arm in sample.arms])
    bins = {"from": edges[:-1], "to": edges[1:]}
    for arm, key in zip(sample.arms, ("treated", "control"), strict=True):
        bins[key] = np.histogram(propensity, edges, weights=sampling.mass * arm.rows)[0]
    weighted = np.full(2, np.nan)
    outcome = sample.table[problem.outcome]
    numeric = not outcome.missing.any() and (not outcome.factor or outcome.scores is not None)
    if problem.adjustment.identifies and numeric and kept.any():
        means = np.zeros((2, sampling.rows))
        if is_augmented(problem, augmented):
            means = np.array([nuisance.mean(arm) for arm in sample.arms])
        weights = np.where(sample.treated, 1 - propensity, propensity)
        weighted = Tilted(sample, means).contrast(propensity * (1 - propensity), weights)
    notes = [*problem.notes, *nuisance.notes]
    if certain := int((~within(propensity, CERTAIN)).sum()):
        notes.append(
            f"{certain:,} rows have a propensity of 0 or 1: the arms do not overlap there."
        )
    source = nuisance.estimator.propensity
    return Overlap(
        threshold,
        round(sampling.take(kept).units),
        float(sampling.mean(kept.astype(float))),
        float(weighted[0]),
        float(weighted[1]),
        f"from the column {source[0]}"
        if isinstance(source, tuple)
        else f"from {'a logistic regression' if source is None else 'the learner'}, {nuisance.fitting}",
        tuple(dict.fromkeys(notes)),
        summary,
        pd.DataFrame(bins),
    )
