"""A point estimate, and the surface of a study that relaxes nothing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from assumptio.errors import Refused
from assumptio.language.assumptions.base import Assumption, Support
from assumptio.problem.problem import NO_DATA, Problem
from assumptio.results.normal import NormalSurface
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Basis
from assumptio_solvers.arrays import Floats

if TYPE_CHECKING:
    from assumptio.results.formula import Formula


@dataclass(frozen=True)
class Estimate:
    """A ``value`` with its standard error. ``needs`` says what makes it consistent."""

    value: float
    se: float
    dof: float
    estimator: str
    needs: str
    brings: tuple[Assumption, ...] = ()


def adjusting(covariates: tuple[str, ...]) -> str:
    """Name an adjustment set, for an estimator's description."""
    return f"adjusting for {', '.join(covariates)}" if covariates else "with no covariates"


def estimate_formula(value: float | None, estimator: str) -> Formula:
    """Return the formula that is just the symbol ``estimate``, for others to build on."""
    from assumptio.results.formula import Formula, symbol_of

    symbol = symbol_of("estimate")
    values = {} if value is None else {symbol: value}
    return Formula(
        symbol, values=values, notes=(f"estimate: {estimator}.",), tex={symbol: r"\hat\tau"}
    )


class PointSurface(NormalSurface):
    """An identified effect. Without an estimate, only its formula can be had."""

    monotone = monotone_confidence = True

    def __init__(self, problem: Problem, estimate: Estimate | None) -> None:
        self.estimate = estimate
        name = (
            f"the contrast {adjusting(problem.covariates)}"
            if estimate is None
            else estimate.estimator
        )
        brings = () if estimate is None else estimate.brings
        # A range cannot narrow a point.
        self.basis = Basis(name, uses=(*brings, *problem.assumed(Support)), brings=brings)
        self.dof = np.inf if estimate is None else estimate.dof

    def estimates(self, points: Floats) -> tuple[Sets, Floats, Floats]:
        if self.estimate is None:
            raise Refused(NO_DATA)
        if not np.isfinite(self.estimate.se):
            raise Refused("There are too few rows to judge sampling error; use more data.")
        error = np.full(len(points), self.estimate.se)
        return self.sets(points), error, error

    def sets(self, points: Floats) -> Sets:
        if self.estimate is None:
            raise Refused(NO_DATA)
        value = np.full(len(points), self.estimate.value)
        return Sets(value, value)

    def account(self, point: Floats) -> Account:
        needs = f" {self.estimate.needs}" if self.estimate else ""
        return Account(
            "sharp", f"The covariates block every back-door path, so it is a point.{needs}"
        )

    def formula(self) -> Formula:
        value = None if self.estimate is None else self.estimate.value
        return estimate_formula(value, self.basis.estimator)
