"""A binary confounder with a stated risk ratio G and prevalences u_0 and u_1 (Schlesselman 1978).

With k_t = 1 + (G - 1) u_t, the risk seen in arm t is k_t times the risk without the confounder. The
other arm's units would so have had k_(1-t) / k_t times that arm's risk, and

    risk_t = E[Y; T = t] + k_(1-t) / k_t E[E(Y | T = t, X); T is not t].
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from assumptio.data.summaries import Published
from assumptio.engines.ratio.strata import ONE_RATIO, ArmRisks
from assumptio.estimation.arms import CellContrast
from assumptio.estimation.omitted import unused_identification
from assumptio.estimation.published import PublishedSurface
from assumptio.inference.intervals import Uncertainty
from assumptio.inference.surface import NormalSurface
from assumptio.problem.problem import Problem
from assumptio.results.infeasible import Infeasible
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Surface
from assumptio_solvers.arrays import Floats, Mask
from assumptio_solvers.bias_models import unseen_factors

if TYPE_CHECKING:
    from assumptio.results.formula import Formula

TOO_RISKY = Infeasible("With or without the confounder, some group's risk would exceed 1.")
_NOISE = 2.0  # over the root of a cell's size, this is at least four standard errors of its risk


def surely_above(risks: Any, units: Any) -> Any:
    """Return values that the true risks exceed, but for a chance of a few in 100,000."""
    return risks - _NOISE / np.sqrt(units)


def risks_fit(ratio: Any, control: Any, treated: Any, highest: Any) -> Mask:
    """Whether no risk exceeds 1, given the ``highest`` that each arm shows."""
    with_it = np.where(control + treated > 0, ratio, 0.0)
    without = np.where(control + treated < 2, 1.0, 0.0)
    greatest = np.maximum(with_it, without)
    fits = [
        greatest * risk <= (1 + (ratio - 1) * prevalence) * (1 + 1e-12)
        for risk, prevalence in zip(highest, (control, treated), strict=True)
    ]
    return np.asarray(fits[0] & fits[1])


def _highest_risks(risks: ArmRisks) -> Floats:
    fitted = risks.fitted
    if not fitted.nuisances.binary:
        return np.zeros(2)
    sampling = fitted.table.sampling
    whole = np.zeros(sampling.rows, dtype=np.int64)
    highest = np.zeros(2)
    for position, arm in enumerate(fitted.design.arms):
        for strata in (whole, fitted.strata) if isinstance(fitted, CellContrast) else (whole,):
            mass = np.bincount(strata, sampling.mass * arm.rows)
            events = np.bincount(strata, sampling.mass * arm.rows * fitted.nuisances.outcome)
            units = np.bincount(strata, sampling.row_units * arm.rows)[mass > 0]
            floors = surely_above(
                events[mass > 0] / mass[mass > 0], np.inf if sampling.exact else units
            )
            highest[position] = floors.max(initial=highest[position])
    return highest


class BinarySurface(NormalSurface):
    """A point at each value of the parameters, or nothing where some risk would exceed 1."""

    def __init__(self, problem: Problem) -> None:
        self.parameters = problem.parameters
        self.risks = ArmRisks(problem)
        self.logarithmic = self.risks.logarithmic
        self.dof = self.risks.moments.dof
        self.highest = _highest_risks(self.risks)
        self.basis = replace(self.risks.fitted.basis, unused=unused_identification(problem))

    def _values(self, points: Floats) -> tuple[Sets, Floats]:
        values, gradients = self.risks.effect(*unseen_factors(*points.T))
        values = np.where(risks_fit(*points.T, self.highest), values, np.nan)  # type: ignore[call-arg]
        return Sets(values, values), gradients

    def sets(self, points: Floats) -> Sets:
        return self.shown(self._values(points)[0])

    def estimates(self, points: Floats) -> tuple[Sets, Uncertainty, Uncertainty]:
        sets, gradients = self._values(points)
        errors = self.risks.moments.uncertainty(gradients)
        return sets, errors, errors

    def account(self, point: Floats) -> Account:
        if np.isnan(self._values(point[None])[0].lower[0]):
            return Account("sharp", TOO_RISKY.reason)
        fixed = "The confounder's ratio and prevalences fix the unseen risks, so it is a point."
        return Account("sharp", f"{fixed} {self.risks.fitted.needs}".rstrip())

    def refutation(self, point: Floats) -> Infeasible:
        return TOO_RISKY

    def formula(self) -> Formula:
        symbols = [parameter.symbol for parameter in self.parameters]
        return self.risks.formula(*unseen_factors(*symbols))


def published_binary(problem: Problem) -> Surface:
    """Divide a published risk ratio by k_1 / k_0."""
    from assumptio.results.shifted import Divided

    assert isinstance(problem.data, Published)
    base = PublishedSurface(problem.data)
    parameters = problem.parameters
    factor = unseen_factors(*(parameter.symbol for parameter in parameters))[0]
    surface = Divided(base, factor, parameters, [parameter.name for parameter in parameters])
    surface.basis = replace(base.basis, brings=(*base.basis.brings, ONE_RATIO))
    return surface
