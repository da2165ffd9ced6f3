"""Choose how to estimate the marginal sensitivity model's bounds, and say what that rests on."""

from dataclasses import replace

import numpy as np

from assumptio.engines.weighting.balancing import Balancing
from assumptio.engines.weighting.cells import Cells, strata_of, with_small_sample_errors
from assumptio.engines.weighting.dose import Doses
from assumptio.engines.weighting.dvds import Regressions, Risks
from assumptio.engines.weighting.ends import ArmBounds, Ends, Imputing, Total, WorstCase
from assumptio.engines.weighting.hajek import HajekSurface
from assumptio.engines.weighting.ladder import LadderSurface, Plan
from assumptio.engines.weighting.nuisance import IN_SAMPLE, Nuisance, is_augmented
from assumptio.engines.weighting.recording import Carried
from assumptio.engines.weighting.sample import Arm, Sample, comparison_of, is_dose, sample_of
from assumptio.engines.weighting.surface import LambdaSurface
from assumptio.errors import InputError, Refused, listing
from assumptio.estimation.estimate import adjusting
from assumptio.estimation.learners import ready_for_folds
from assumptio.estimation.odds_benchmarks import OddsBenchmarks
from assumptio.estimation.omitted import unused_identification
from assumptio.language.assumptions.base import Assumption, Linear, Support, Working
from assumptio.language.assumptions.missing import MissingAtRandom
from assumptio.language.estimators.adjustment import OLS, Standardized
from assumptio.language.estimators.learned import AIPW
from assumptio.language.relaxations.weighting import MSM
from assumptio.problem.problem import Problem
from assumptio.results.surface import Basis

_ATTAINED = "Some hidden variable within the limit attains each end (Dorn and Guo 2023)."
_DOUBLY = (
    "The estimate is valid if the propensity or the outcome's model is right, and sharp if {} too; "
    "its errors need both models."
)
_PROPENSITY = Working("the propensity model is correct")
_EITHER = Working("the propensity model or the outcome model is correct")
_LINEAR_TAILS = Working("the outcome's mean and tail means are linear in the dose and covariates")
_FAR = 2.0**19


def _plan(nuisance: Nuisance, samples: list[Sample], width: int | None = None) -> Plan:
    """Lay out estimates that rest on quantile regressions, or on risks if the outcome is binary."""
    whole, estimator = nuisance.sample, nuisance.estimator
    rows = min(each.effective_rows(arm.rows) for each in samples for arm in each.arms)
    if whole.binary and width is None:
        supplied = all(isinstance(v, tuple) for v in (estimator.outcome, estimator.propensity))
        smooth = nuisance.cross_fitted and not supplied
        return Plan("everything" if smooth else "nothing", reach=_FAR, density=32)
    width = whole.design.matrix.shape[1] + 1 if width is None else width
    reach = float(np.clip(np.round(rows), 20, _FAR))
    return Plan("everything" if nuisance.cross_fitted else "nothing", False, reach, rows / width)


def _worst_case(problem: Problem, sample: Sample) -> Ends | None:
    """Return the bounds from the outcome's range alone, if it has one."""
    support = np.array([0.0, 1.0] if sample.binary else problem.support)
    if not (known := np.isfinite(support)).any():
        return None
    finite = np.where(known, support, 0.0)
    ends = Total.of(sample, [WorstCase(sample, arm, finite) for arm in sample.arms]).at(1.0)
    bounded = np.all([known[:: arm.sign] for arm in sample.arms], axis=0)
    return Ends(np.where(bounded, ends.values, [-np.inf, np.inf]), ends.errors)


def _dof(sample: Sample) -> float:
    return np.inf if sample.sampling.cluster is None else sample.sampling.dof(1)


def _described(surface: LambdaSurface, name: str, *brings: Assumption) -> LambdaSurface:
    surface.basis = Basis(name, brings=brings)
    return surface


def _cell_plan(samples: list[Sample], cells: int) -> Plan:
    rows = min(each.effective_rows(arm.rows) for each in samples for arm in each.arms)
    return Plan("nothing", nested=True, rows=np.inf if samples[0].binary else rows / cells)


def _on_cells(sample: Sample, strata: np.ndarray) -> LambdaSurface:
    total = Total.of(sample, [Cells(sample, arm, strata) for arm in sample.arms])
    total, dof = with_small_sample_errors(total, sample, strata)
    reason = f"{_ATTAINED} Each cell's own distribution is reweighted, with no model."
    surface = LadderSurface(total, _cell_plan([sample], strata.max() + 1), reason, dof)
    return _described(surface, f"Sharp bounds on cells {adjusting(sample.covariates)}")


def _doubly_valid(nuisance: Nuisance, arm: Arm) -> Imputing:
    return (Risks if nuisance.sample.binary else Regressions)(nuisance, arm)


def _doubly_reason(nuisance: Nuisance) -> str:
    around = "" if nuisance.estimator.outcome is None else ", less its mean,"
    needs = f"the outcome's quantiles{around} are linear in the covariates"
    return f"{_ATTAINED} {_DOUBLY.format('the risks are' if nuisance.sample.binary else needs)}"


def _dvds(problem: Problem, nuisance: Nuisance) -> LambdaSurface:
    sample = nuisance.sample
    total = Total.of(sample, [_doubly_valid(nuisance, arm) for arm in sample.arms])
    plan, worst = _plan(nuisance, [sample]), _worst_case(problem, sample)
    surface = LadderSurface(total, plan, _doubly_reason(nuisance), _dof(sample), worst)
    name = f"Doubly-valid sharp AIPW {adjusting(sample.covariates)}, {nuisance.fitting}"
    return _described(surface, name, _EITHER)


def _balancing(problem: Problem, nuisance: Nuisance, balance: object) -> LambdaSurface:
    sample = nuisance.sample
    names = balance if isinstance(balance, tuple) else sample.covariates
    if stray := [name for name in names if name not in sample.covariates]:
        raise InputError(
            f"balance= may name only covariates that are adjusted for "
            f"({listing(sample.covariates)}); got {listing(stray)}."
        )
    fitted = balance == "quantile"
    arms = [Balancing(nuisance, arm, None if fitted else names) for arm in sample.arms]
    plan = _plan(nuisance, [sample], sample.table.design(names).matrix.shape[1] + 1)
    plan = plan if fitted else replace(plan, interpolates="limits", nested=True)
    what = "a fitted quantile" if fitted else ", ".join(names) or "a constant"
    reason = (
        f"{_ATTAINED} The estimate is valid if the propensity is right, and sharp if the outcome's "
        f"quantiles are also linear in what is balanced: {what}."
    )
    worst = _worst_case(problem, sample)
    surface = LadderSurface(Total.of(sample, arms), plan, reason, _dof(sample), worst)
    name = f"Quantile balancing {adjusting(sample.covariates)}, propensity {nuisance.fitting}"
    return _described(surface, name, _PROPENSITY)


def _range_of(problem: Problem, sample: Sample, signs: list[int] | None = None) -> Ends:
    """Return the least and greatest values that the estimand could have with any data."""
    support = np.array([0.0, 1.0] if sample.binary else problem.support)
    signs = signs or [arm.sign for arm in sample.groups]
    return Ends(np.sum([sign * support[::sign] for sign in signs], axis=0), np.zeros(2))


def _hajek(problem: Problem, nuisance: Nuisance, relaxation: MSM) -> LambdaSurface:
    augmented = is_augmented(problem, relaxation.augmented)
    surface = HajekSurface(
        nuisance, augmented, relaxation.draws, _range_of(problem, nuisance.sample).values
    )
    name = f"{'Augmented ' * augmented}Hajek weighting {adjusting(nuisance.sample.covariates)}"
    return _described(surface, f"{name}, {nuisance.fitting}; {surface.intervals}", _PROPENSITY)


def _dose(problem: Problem, relaxation: MSM) -> LambdaSurface:
    comparison, treatment = comparison_of(problem.estimand), problem.treatment
    assert comparison is not None
    if comparison.on_treated or problem.assumed(MissingAtRandom):
        raise Refused(
            f"{treatment!r} is continuous; for a dose the MSM bounds only an ATE or the mean at "
            "one dose, with every outcome recorded."
        )
    if relaxation.method not in (None, "dvds") or not isinstance(problem.estimator, OLS | None):
        raise Refused(
            f"{treatment!r} is continuous, so it has no propensity to weight by. Use MSM() with "
            "OLS() or no estimator, which bounds a dose by regression."
        )
    table = ready_for_folds(problem.table(), AIPW().folds)
    sample = Sample(table, problem.covariates, problem.outcome, ())
    nuisance = Nuisance(sample, AIPW(), problem.random_state)
    doses = Doses(nuisance, treatment, comparison)
    rows = sample.effective_rows(np.ones(len(sample.y), dtype=bool))
    reach = float(np.clip(np.round(rows), 20, _FAR))
    plan = Plan("everything", False, reach, rows / (len(doses.design.matrix.T) + 1))
    reason = (
        "Lambda limits the dose's density, and each dose's bound is attained (Frauen, Melnychuk and "
        "Feuerriegel 2023). The estimate needs linear means and quantiles. The set does not shrink "
        "as two doses approach, so it bounds no slope."
    )
    widest = _range_of(problem, sample, [sign for sign, _ in doses.doses])
    total = Total(sample.sampling, [(1, doses)])
    surface = LadderSurface(total, plan, reason, _dof(sample), widest)
    name = f"Regression on the dose {adjusting(sample.covariates)}, quantiles {nuisance.fitting}"
    notes = tuple(dict.fromkeys(nuisance.notes))
    surface.basis = Basis(name, problem.assumed(Linear), (_LINEAR_TAILS,), notes=notes)
    return surface


def _recorded_effect(problem: Problem, nuisance: Nuisance, cells: bool) -> LambdaSurface:
    sample, estimator = nuisance.sample, nuisance.estimator
    if estimator.columns:
        raise Refused(
            "An effect with missing outcomes needs models for both treatment and recording, which "
            "columns of predictions cannot give; pass learners to AIPW instead."
        )
    arms = sample.groups
    within = [sample.recorded_within(arm.rows, arm.where) for arm in arms]
    strata = [strata_of(each, any_size=True) if cells else None for each in (*within, sample)]
    parts: list[tuple[int, ArmBounds]] = []
    for arm, part, own in zip(arms, within, strata, strict=False):
        (recorded,), inner = part.arms, None
        if not recorded.rows.all():
            learned = Nuisance(part, estimator, nuisance.seed, nuisance.notes)
            inner = _doubly_valid(learned, recorded) if own is None else Cells(part, recorded, own)
        carried = Carried(nuisance, arm, inner, strata[-1], itself=arm not in sample.arms)
        parts.append((arm.sign, carried))
    total, widest = Total(sample.sampling, parts), _range_of(problem, sample)
    if cells:
        plan = _cell_plan(within, len(sample.table.strata(sample.covariates)[1]))
        surface = LadderSurface(total, plan, _ATTAINED, _dof(sample), widest)
        return _described(surface, f"Sharp bounds on cells {adjusting(sample.covariates)}")
    plan, reason = _plan(nuisance, within), _doubly_reason(nuisance)
    name = f"Doubly-valid sharp AIPW {adjusting(sample.covariates)}, {nuisance.fitting}"
    surface = LadderSurface(total, plan, reason, _dof(sample), widest)
    return _described(surface, name, _EITHER, Working("the treatment's propensity is correct"))


def _by_arms(problem: Problem, relaxation: MSM) -> LambdaSurface:
    recording, declared = bool(problem.assumed(MissingAtRandom)), problem.estimator
    method, effect = relaxation.method or "dvds", bool(problem.estimand.treatments)
    sample = sample_of(problem, missing_outcome=recording)
    if recording and not sample.table[problem.outcome].missing.any():
        raise InputError(
            f"No value of {problem.outcome!r} is missing, and under MissingAtRandom the MSM limits "
            "the odds of being recorded. Drop that assumption to limit the odds of treatment."
        )
    if recording and effect and method != "dvds":
        raise Refused("With missing outcomes, an effect is bounded by method='dvds' alone.")
    plain = not isinstance(declared, AIPW) and method != "hajek" and relaxation.balance is None
    strata = strata_of(sample, any_size=isinstance(declared, Standardized)) if plain else None
    if strata is not None and recording and effect:
        within = (sample.recorded_within(arm.rows, arm.where) for arm in sample.groups)
        strata = strata if all(strata_of(each) is not None for each in within) else None
    unadjusted = isinstance(declared, OLS) and not sample.covariates and sample.two_arms
    if not isinstance(declared, AIPW | None) and not (
        strata is not None and (isinstance(declared, Standardized) or unadjusted)
    ):
        raise Refused(
            f"The MSM weights by a propensity here, so it cannot use {declared!r}. "
            "Declare AIPW, or no estimator."
        )
    default = AIPW() if method == "dvds" else IN_SAMPLE
    estimator = declared if isinstance(declared, AIPW) else default
    if strata is None and sample.sampling.counts is not None:
        sample = sample_of(problem, missing_outcome=recording, folds=estimator.folds)
    nuisance = Nuisance(sample, estimator, problem.random_state)
    if recording and effect:
        surface = _recorded_effect(problem, nuisance, strata is not None)
    elif strata is not None:
        surface = _on_cells(sample, strata)
    elif method == "dvds":
        surface = _dvds(problem, nuisance)
    elif method == "balancing":
        surface = _balancing(problem, nuisance, relaxation.balance)
    else:
        surface = _hajek(problem, nuisance, relaxation)
    if recording:
        nuisance.notes.append("Lambda limits the odds of being recorded, not those of treatment.")
    recorded = ~sample.table[problem.outcome].missing
    events = [recorded] if recording else [arm.rows for arm in sample.arms]
    held = (*problem.estimand.treatments * recording, *sample.covariates)
    surface.yardsticks = OddsBenchmarks(
        sample.table, held, events[: 1 if sample.two_arms else 2], relaxation.benchmark_quantile
    )
    surface.shares_odds = not (recording or sample.two_arms)
    surface.bracketed = not recording and len(sample.table[problem.treatment].seen) == 2
    surface.basis = replace(surface.basis, notes=tuple(dict.fromkeys(nuisance.notes)))
    return surface


def msm_surface(problem: Problem) -> LambdaSurface:
    """Fit the method that the relaxation, the estimator and the data call for."""
    (relaxation,) = problem.relaxed(MSM)
    surface = (_dose if is_dose(problem) else _by_arms)(problem, relaxation)
    # A range adds nothing: a value that an arm never shows gets no counterfactual mass either.
    uses = (*surface.basis.uses, *problem.assumed(Support), *problem.assumed(MissingAtRandom))
    unused = () if problem.assumed(MissingAtRandom) else unused_identification(problem)
    surface.basis = replace(surface.basis, uses=uses, unused=unused)
    return surface
