"""The sampling law of a published result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import field
from typing import TYPE_CHECKING

import numpy as np

from assumptio.data.summaries import Published
from assumptio.errors import Refused
from assumptio.language.declaration import declaration
from assumptio.language.estimands import RATIO_SCALES, Reported
from assumptio.problem.problem import Problem
from assumptio.results.normal import distribution, quantile
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Basis, StandardErrors, Surface
from assumptio_solvers.arrays import Floats

if TYPE_CHECKING:
    from assumptio.results.formula import Formula


@declaration
class FittedResult(Published):
    """The estimate of a regression that another library fitted, with what benchmarks need of it.

    ``risks`` is the problem of its rows, if they give each arm's risk. ``limits_without(names)``
    gives its 95% limits with some covariates left out, if it can be fitted again.
    """

    notes: tuple[str, ...] = field(default=(), repr=False)
    risks: Problem | None = field(default=None, repr=False, compare=False)
    limits_without: Callable[[Sequence[str]], tuple[float, float]] | None = field(
        default=None, repr=False, compare=False
    )


@declaration
class FittedEffect(Reported):
    """The effect in such a fit, whose ``description`` names its kind, its event and its contrast."""

    description: str = ""

    @property
    def label(self) -> str:
        return self.description


class PublishedSurface(Surface):
    """A typed-in estimate. Typed limits are kept as typed, and each implies its own side's error.

    Ratios are taken to be normal on the log scale.
    """

    monotone = monotone_confidence = True

    def __init__(self, result: Published) -> None:
        self.result = result
        self.dof = np.inf if result.dof is None else result.dof
        self.ratio = result.scale in RATIO_SCALES
        self.basis = Basis("The published estimate")
        if isinstance(result, FittedResult):
            self.basis = Basis("The fit's own estimate", notes=result.notes)

    def _linked(self, value: float) -> float:
        if not self.ratio:
            return value
        return float(np.log(value)) if value > 0 else -np.inf

    def errors(self) -> tuple[float, float]:
        """Return the standard errors below and above the estimate; for a ratio, of its log."""
        result = self.result
        if result.ci is not None:
            critical, centre = quantile(result.level, 2, self.dof), self._linked(result.estimate)
            below, above = (abs(self._linked(limit) - centre) / critical for limit in result.ci)
            return below, above
        if result.se is None:
            raise Refused(
                "The result has no sampling error to work from; give published() se= or ci=."
            )
        return result.se, result.se

    def standard_errors(self, point: Floats) -> StandardErrors | None:
        known = self.result.ci is not None or self.result.se is not None
        return StandardErrors(*self.errors(), self.dof) if known else None

    def sets(self, points: Floats) -> Sets:
        value = np.full(len(points), self.result.estimate)
        return Sets(value, value)

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        result = self.result
        if result.ci is not None and abs((1 - level) / sides - (1 - result.level) / 2) < 1e-12:
            limits = np.array(result.ci)
        else:
            steps = quantile(level, sides, self.dof) * np.array(self.errors()) * [-1, 1]
            limits = result.estimate * np.exp(steps) if self.ratio else result.estimate + steps
        return Sets(np.full(len(points), limits[0]), np.full(len(points), limits[1]))

    def tails(self, points: Floats, value: float) -> tuple[Floats, Floats]:
        gap = self._linked(value) - self._linked(self.result.estimate)
        with np.errstate(all="ignore"):
            deviate = np.full(len(points), gap) / self.errors()[gap > 0]
        below, above = np.nan_to_num(distribution(np.array([deviate, -deviate]), self.dof), nan=1.0)
        return below, above

    def account(self, point: Floats) -> Account:
        return Account("sharp", "It is a point, as far as the published analysis identifies one.")

    def formula(self) -> Formula:
        from assumptio.derivations.symbols import estimate_formula

        return estimate_formula(self.result.estimate, "the published estimate")
