"""A binary instrument's effects on the outcome and on the treatment: the intention-to-treat effects."""

from dataclasses import dataclass

import numpy as np

from assumptio.data.summaries import Moments
from assumptio.data.table import Table
from assumptio.engines.linear.moments import numbers
from assumptio.errors import InputError, Refused
from assumptio.estimation.arms import (
    AIPWContrast,
    ArmContrast,
    CellContrast,
    RegressionContrast,
    has_cells,
)
from assumptio.estimation.comparison import Comparison
from assumptio.estimation.gaps import require_overlap
from assumptio.estimation.store import nuisances_of
from assumptio.inference.estimate import Estimate
from assumptio.language.assumptions.base import Assumption, Linear
from assumptio.language.estimands import LATE
from assumptio.language.estimators.learned import AIPW
from assumptio.language.terms import E, P, Quantity, Var
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Floats
from assumptio_solvers.sampling import group_sums


@dataclass(frozen=True, eq=False)
class IntentionToTreat:
    """The ``effects`` (dY, dT), and the treated share in each arm (``uptake``) by stratum.

    ``mass`` holds the strata's shares. ``dof`` is infinite only if the effects are exact.
    """

    effects: Floats
    uptake: Floats
    mass: Floats
    _covariance: Floats
    dof: float = np.inf
    wald_dof: float = np.inf
    binary: bool = False
    obstacle: str | None = None
    brings: tuple[Assumption, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def covariance(self) -> Floats:
        if self.obstacle:
            raise Refused(self.obstacle)
        return self._covariance


def from_moments(data: Moments, estimand: LATE) -> IntentionToTreat:
    """Read the effects from the means in each arm of the instrument."""
    z = Var(estimand.instrument)
    t = Var(estimand.treatment)

    def value(*keys: Quantity) -> float:
        for key in keys:
            if (given := data.get(key)) is not None:
                return given
        raise Refused(f"This needs {keys[0]!r}; add it to the Moments.")

    means = np.zeros((2, 2))
    for arm in (0, 1):
        alike = [E(t, z == arm)] * (estimand.contrast == (0, 1))
        outcome = [E(estimand.outcome, z == arm), P(Var(estimand.outcome) == 1, z == arm)]
        means[arm] = value(*outcome), value(P(t == estimand.contrast[1], z == arm), *alike)
    return IntentionToTreat(means[1] - means[0], means[:, 1:], np.ones(1), np.zeros((2, 2)))


def _contrast(problem: Problem, table: Table, given: tuple[str, ...]) -> ArmContrast:
    """Compare the instrument's arms as a treatment's would be compared."""
    assert isinstance(problem.estimand, LATE)
    z = problem.estimand.instrument
    encouraged = numbers(problem, table, z)
    if set(np.unique(encouraged)) != {0, 1}:
        raise InputError(f"The instrument {z!r} must take both the values 0 and 1; recode it.")
    levels = (
        table[z].label(table[z].values[at]) for at in (encouraged.argmin(), encouraged.argmax())
    )
    comparison = Comparison(z, *levels)  # type: ignore[arg-type]
    nuisances = nuisances_of(problem, table, comparison, None)
    if not given or (problem.terms is None and has_cells(nuisances, given)):
        return CellContrast(nuisances, given)
    if problem.terms is not None or problem.assumed(Linear) or problem.errors == "classical":
        return RegressionContrast(nuisances, given)
    nuisances = nuisances_of(problem, table, comparison, AIPW())
    require_overlap(nuisances, given)
    return AIPWContrast(nuisances, given)


def _classical(contrast: ArmContrast, both: Floats) -> Floats:
    """Return the effects' covariance if the residuals' is the same in every row."""
    sampling = contrast.table.sampling
    control, treated = (
        np.array([arm.predict(line) for line in both]) for arm in contrast.standardizers
    )
    residuals = np.array([contrast.residuals(line) for line in both])
    varied = treated - control - ((treated - control) @ sampling.share)[:, None]
    pooled, between = ((lines * sampling.share) @ lines.T for lines in (residuals, varied))
    spare = sampling.units - contrast.coefficients
    return (pooled * sampling.mean(contrast.representer**2) + between) / max(spare, 1)


def from_rows(problem: Problem, table: Table, given: list[str]) -> IntentionToTreat:
    """Estimate the effects, standardised over the covariates ``given``."""
    assert isinstance(problem.estimand, LATE)
    contrast = _contrast(problem, table, tuple(given))
    table = contrast.table
    design = contrast.design
    took = table.arms(problem.treatment, problem.estimand.contrast)[1].astype(float)
    both = np.array([contrast.nuisances.outcome, took])
    effects = Estimate.stack([contrast.apply(line) for line in both])

    if isinstance(contrast, CellContrast):
        first = np.unique(contrast.strata, return_index=True)[1]
        uptake = np.array([arm.predict(took)[first] for arm in contrast.standardizers])
        mass = group_sums(contrast.strata, table.sampling.share)
    else:
        uptake = np.clip(contrast.arm_means(took).value, 0, 1)[:, None]
        mass = np.ones(1)

    obstacle = effects.moments.obstacle
    if table.sampling.exact or obstacle:
        covariance: Floats = np.zeros((2, 2))
    elif problem.errors == "classical":
        covariance = _classical(contrast, both)
    else:
        covariance = (
            design.covariance(lambda rows: effects.influence[..., rows], 2) * effects.correction
        )
    return IntentionToTreat(
        effects.value, uptake, mass, covariance,
        dof=max(min(effects.dof, design.residual_dof(1)), 1),
        wald_dof=design.dof(contrast.representer),
        binary=contrast.nuisances.binary, obstacle=obstacle, brings=contrast.brings, notes=contrast.notes,
    )  # fmt: skip
