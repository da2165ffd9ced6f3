"""Choose how to estimate the marginal sensitivity model's bounds, and say what that rests on.

Every method starts from the study's own estimate, and adds to it what the model allows.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from assumptio.engines.weighting.balancing import Balancing
from assumptio.engines.weighting.dose import DoseRegression, DoseShifts
from assumptio.engines.weighting.ends import Envelope
from assumptio.engines.weighting.hajek import HajekSurface
from assumptio.engines.weighting.hajek_arm import HajekArm
from assumptio.engines.weighting.ladder import Grid, LadderSurface
from assumptio.engines.weighting.overlap import is_augmented
from assumptio.engines.weighting.sharp import CellShifts, QuantileShifts, RiskShifts, SharpShifts
from assumptio.engines.weighting.start import Start, outcome_range, start_of, widest_ends
from assumptio.engines.weighting.surface import LambdaSurface
from assumptio.errors import InputError, Refused, listing
from assumptio.estimation.arms import (
    EITHER_IS_RIGHT,
    PROPENSITY_IS_RIGHT,
    inverse_weighting,
)
from assumptio.estimation.cells import strata_of, uncovered
from assumptio.estimation.comparison import Comparison, comparison_of
from assumptio.estimation.default import (
    arms_compared,
    fit_estimator,
    nuisances_for,
)
from assumptio.estimation.odds_benchmarks import OddsBenchmarks
from assumptio.estimation.omitted import unused_identification
from assumptio.estimation.standardizers import InverseWeighting
from assumptio.estimation.terms import adjusting
from assumptio.inference.estimate import Estimate
from assumptio.language.assumptions.base import Assumption, Linear, Support, Working
from assumptio.language.assumptions.missing import MissingAtRandom
from assumptio.language.estimators.adjustment import OLS, Standardized
from assumptio.language.estimators.learned import AIPW, IPW, PartiallyLinear
from assumptio.language.relaxations.weighting import MSM
from assumptio.problem.problem import Problem
from assumptio.results.surface import Basis
from assumptio_solvers.arrays import Integers

_ATTAINED = "Some hidden variable within the limit attains each end (Dorn and Guo 2023)."
_DOUBLY = (
    "The estimate is valid if the propensity or the outcome's model is right, and sharp if {} too; "
    "its standard errors need both models."
)
_LINEAR_TAILS = Working("the outcome's tail means are linear in the dose and covariates")
_FAR = 2.0**19
# A cell's own tails are too short by about one over its rows. For a continuous outcome that must
# be small, and no more than the standard error: so a cell needs as many rows as there are cells.
_ROWS_PER_CELL = 20


def _grid(start: Start, width: int | None) -> Grid:
    """Lay out estimates that rest on quantile regressions so wide, or else on risks."""
    nuisances = start.nuisances
    learners = nuisances.learners
    crossed = bool(nuisances.folds_for(start.variables).any())
    if width is None:
        supplied = all(isinstance(each, tuple) for each in (learners.outcome, learners.propensity))
        return Grid("everything" if crossed and not supplied else "nothing", reach=_FAR, density=32)
    reach = float(np.clip(np.round(start.units), 20, _FAR))
    return Grid("everything" if crossed else "nothing", False, reach, start.units / width)


def _strata(problem: Problem, start: Start) -> Integers | None:
    """Number the strata, if each cell's own distribution is to be reweighted."""
    table = start.nuisances.table
    if not start.on_cells or (strata := strata_of(table, start.variables)) is None:
        return None
    if any(uncovered(strata, part.rows, part.others).any() for part in start.parts):
        return None
    count = max(len(np.unique(strata[part.rows])) for part in start.parts)
    any_size = count == 1 or table[problem.outcome].discrete or problem.estimator is not None
    return strata if any_size or start.units >= count * max(_ROWS_PER_CELL, count) else None


def _separately(start: Start, shifts: list[CellShifts], ends: Estimate) -> Estimate:
    nuisances = start.nuisances
    groups = [(each.part.rows, each.standardizer.coefficients) for each in shifts]
    if not start.parts[0].with_rows:
        groups.append((nuisances.population, 1))
    varying = [(rows, count, bool(np.ptp(nuisances.outcome[rows]))) for rows, count in groups]
    return start.finish(ends).with_separate_variances(varying)


def _on_cells(problem: Problem, start: Start, strata: Integers) -> LambdaSurface:
    shifts = [CellShifts(start.nuisances, part, strata) for part in start.parts]
    finish: Callable[[Estimate], Estimate] = partial(_separately, start, shifts)
    envelope = Envelope(start.estimate, [(each.part.sign, each) for each in shifts], finish)
    cells = max(each.standardizer.coefficients for each in shifts)
    grid = Grid(
        "nothing", nested=True, rows=np.inf if start.nuisances.binary else start.units / cells
    )
    reason = f"{_ATTAINED} Each cell's own distribution is reweighted, with no model."
    surface = LadderSurface(envelope, grid, reason)
    surface.basis = replace(
        start.basis, estimator=f"Sharp bounds on cells {adjusting(problem.covariates)}"
    )
    return surface


def _doubly_valid(problem: Problem, start: Start) -> LambdaSurface:
    nuisances = start.nuisances
    kind = RiskShifts if nuisances.binary else QuantileShifts
    shifts: list[SharpShifts] = [kind(nuisances, part) for part in start.parts]
    envelope = Envelope(start.estimate, [(each.part.sign, each) for each in shifts], start.finish)
    widths = [each.fits.columns.shape[1] + 1 for each in shifts if isinstance(each, QuantileShifts)]
    needs = "the risks are"
    if not nuisances.binary:
        columns = "its fitted spread" if problem.terms is None else "the terms"
        needs = f"the quantiles of the outcome, less its mean, are linear in {columns}"
    grid = _grid(start, max(widths, default=None))
    surface = LadderSurface(
        envelope, grid, f"{_ATTAINED} {_DOUBLY.format(needs)}", widest_ends(problem, start)
    )
    brings: tuple[Assumption, ...] = (*start.basis.brings, EITHER_IS_RIGHT)
    if start.recording and nuisances.comparison is not None:
        brings += (Working("the treatment's propensity is correct"),)
    surface.basis = replace(
        start.basis,
        estimator=f"Doubly-valid sharp bounds around {start.basis.estimator}",
        brings=brings,
        notes=(*start.basis.notes, *(note for each in shifts for note in each.notes)),
    )
    return surface


def _weightings(start: Start) -> tuple[list[InverseWeighting], Basis]:
    nuisances = start.nuisances
    pairs = [
        inverse_weighting(nuisances, p.rows, nuisances.population, p.variables) for p in start.parts
    ]
    notes = (*start.basis.notes, *(note for _, notes in pairs for note in notes))
    basis = replace(start.basis, brings=(*start.basis.brings, PROPENSITY_IS_RIGHT), notes=notes)
    return [weighting for weighting, _ in pairs], basis


def _balancing(problem: Problem, start: Start, balance: object) -> LambdaSurface:
    nuisances = start.nuisances
    names = balance if isinstance(balance, tuple) else start.variables
    if stray := [name for name in names if name not in start.variables]:
        raise InputError(
            f"balance= may name only covariates that are adjusted for "
            f"({listing(start.variables)}); got {listing(stray)}."
        )
    fitted = balance == "quantile"
    weightings, basis = _weightings(start)
    parts = [
        (part.sign, Balancing(nuisances, part, weighting, None if fitted else names))
        for part, weighting in zip(start.parts, weightings, strict=True)
    ]
    grid = _grid(start, nuisances.equation(names).design.matrix.shape[1] + 1)
    grid = grid if fitted else replace(grid, interpolates="limits", nested=True)
    what = "a fitted quantile" if fitted else ", ".join(names) or "a constant"
    reason = (
        f"{_ATTAINED} The estimate is valid if the propensity is right, and sharp if the outcome's "
        f"quantiles are also linear in what is balanced: {what}."
    )
    envelope = Envelope(start.estimate, parts, start.finish)
    surface = LadderSurface(envelope, grid, reason, widest_ends(problem, start))
    fitting = nuisances.fitting(start.variables)
    name = f"Quantile balancing {adjusting(problem.covariates)}, propensity {fitting}"
    surface.basis = replace(basis, estimator=name)
    return surface


def _hajek(problem: Problem, start: Start, relaxation: MSM) -> LambdaSurface:
    nuisances = start.nuisances
    augmented = is_augmented(problem, relaxation.augmented)
    weightings, basis = _weightings(start)
    arms = [
        HajekArm(nuisances, p, w, augmented) for p, w in zip(start.parts, weightings, strict=True)
    ]
    estimate = start.estimate
    if augmented and problem.estimator is None:  # the estimator brought is the augmented one
        for arm, weighting in zip(arms, weightings, strict=True):
            estimate = estimate + (arm.neutral - weighting.mean(nuisances.outcome)) * arm.part.sign
    envelope = Envelope(estimate, [(arm.part.sign, arm) for arm in arms], start.finish)
    surface = HajekSurface(
        nuisances, arms, envelope, relaxation.draws, outcome_range(problem, nuisances).values
    )
    name = f"{'Augmented ' * augmented}Hajek weighting {adjusting(problem.covariates)}"
    surface.basis = replace(
        basis,
        estimator=f"{name}, {nuisances.fitting(start.variables)}; {surface.intervals}",
        notes=(*basis.notes, *(surface.bootstrap.warnings() if surface.resamples else ())),
    )
    return surface


def _check_dose(problem: Problem, relaxation: MSM, comparison: Comparison) -> None:
    treatment = comparison.treatment
    if comparison.on_treated or relaxation.of is not None:
        raise Refused(
            f"{treatment!r} is continuous; for a dose this model bounds only an ATE or the mean at "
            "one dose, with every outcome recorded."
        )
    regression = isinstance(problem.estimator, OLS | PartiallyLinear | None)
    if relaxation.method not in (None, "dvds") or not regression:
        raise Refused(
            f"{treatment!r} is continuous, so it has no propensity to weight by. Use MSM() with "
            "OLS() or no estimator, which bounds a dose by regression."
        )


def _dose(problem: Problem, relaxation: MSM) -> LambdaSurface:
    comparison = comparison_of(problem.estimand)
    assert comparison is not None
    _check_dose(problem, relaxation, comparison)
    if comparison.control is None:
        nuisances = nuisances_for(problem, problem.table(), OLS())
        doses = DoseRegression(nuisances, comparison, problem.covariates)
        representer = doses.representer(0)
        estimate = doses.mean(nuisances.outcome, 0).with_dof(representer)
        residuals = doses.regression.fit(nuisances.outcome).residuals
        basis = Basis(
            f"OLS {adjusting(problem.covariates)}",
            brings=(Linear(),),
            notes=doses.equation.describe(),
        )
    else:
        fitted = fit_estimator(problem, ordered=True)
        nuisances = fitted.nuisances
        doses = DoseRegression(nuisances, comparison, problem.covariates)
        representer = fitted.representer
        estimate = fitted.estimate
        residuals = fitted.residuals(nuisances.outcome)
        basis = fitted.basis

    start = Start(nuisances, estimate, representer, [], False, False, basis)
    shifts = DoseShifts(doses, comparison, residuals)
    units = nuisances.table.sampling.effective_units(nuisances.everyone)
    reach = float(np.clip(np.round(units), 20, _FAR))
    grid = Grid("everything", False, reach, units / (shifts.fits.columns.shape[1] + 1))
    reason = (
        "Lambda limits the dose's density, and each dose's bound is attained (Frauen, Melnychuk and "
        "Feuerriegel 2023). The estimate needs linear quantiles. The set does not shrink as two "
        "doses approach, so it bounds no slope."
    )
    envelope = Envelope(estimate, [(1, shifts)], start.finish)
    surface = LadderSurface(envelope, grid, reason, outcome_range(problem, nuisances))
    surface.basis = replace(
        basis,
        estimator=f"Regression on the dose around {basis.estimator}",
        brings=(*basis.brings, _LINEAR_TAILS),
        notes=(*basis.notes, *shifts.fits.notes),
    )
    return surface


def _by_arms(problem: Problem, relaxation: MSM) -> LambdaSurface:
    start = start_of(problem, relaxation)
    nuisances = start.nuisances
    method = relaxation.method or "dvds"
    plain = method != "hajek" and relaxation.balance is None and not nuisances.weighting_only
    strata = _strata(problem, start) if plain else None
    if not isinstance(problem.estimator, AIPW | IPW | None) and strata is None:
        raise Refused(
            f"The marginal sensitivity model weights by a propensity here, so it cannot use "
            f"{problem.estimator!r}. Declare AIPW, IPW, or no estimator."
        )

    if strata is not None:
        surface = _on_cells(problem, start, strata)
    elif method == "dvds":
        surface = _doubly_valid(problem, start)
    elif method == "balancing":
        surface = _balancing(problem, start, relaxation.balance)
    else:
        surface = _hajek(problem, start, relaxation)

    levels = 2 if start.recording else len(nuisances.table[problem.treatment].seen)
    events = [part.event for part in start.parts][-1 if levels == 2 else 0 :]
    surface.covariate_benchmarks = OddsBenchmarks(
        nuisances, start.variables, events, relaxation.benchmark_quantile, relaxation.name
    )
    surface.shares_odds = levels > 2 and len(start.parts) > 1
    surface.bracketed = levels == 2 and not start.recording
    return surface


def msm_surface(problem: Problem) -> LambdaSurface:
    """Fit the method that the relaxation, the estimator and the data call for."""
    (relaxation,) = problem.relaxed(MSM)
    recording = relaxation.of is not None
    table = problem.table(missing_outcome=recording)
    dose = bool(problem.estimand.treatments) and arms_compared(problem, table) is None
    if dose and table[problem.treatment].discrete:
        dose = not isinstance(problem.estimator, AIPW | IPW | Standardized)
    surface = (_dose if dose else _by_arms)(problem, relaxation)
    surface.parameters = relaxation.parameters
    basis = surface.basis
    # A range adds nothing: a value that an arm never shows gets no counterfactual mass either.
    surface.basis = replace(
        basis,
        uses=(*basis.uses, *problem.assumed(Support), *problem.assumed(MissingAtRandom)),
        brings=tuple(dict.fromkeys(basis.brings)),
        unused=() if recording else unused_identification(problem),
        notes=tuple(dict.fromkeys(basis.notes)),
    )
    return surface
