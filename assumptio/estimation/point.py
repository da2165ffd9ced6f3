"""The surface of a study that relaxes nothing, and whose effect is a point."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from assumptio.errors import Refused
from assumptio.estimation.terms import adjusting
from assumptio.inference.estimate import JointMoments
from assumptio.inference.intervals import Uncertainty
from assumptio.inference.surface import NormalSurface
from assumptio.language.assumptions.base import Linear, Support
from assumptio.problem.problem import NO_DATA, Problem
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Basis
from assumptio_solvers.arrays import Floats

if TYPE_CHECKING:
    from assumptio.results.formula import Formula

IDENTIFIED = "The covariates block every back-door path, so it is a point."


class PointSurface(NormalSurface):
    """An identified effect. Without an estimate's ``moments``, only its formula can be had."""

    monotone = monotone_confidence = True

    def __init__(
        self,
        problem: Problem,
        moments: JointMoments | None = None,
        basis: Basis | None = None,
        needs: str = "",
    ) -> None:
        self.moments = moments
        self.needs = needs
        basis = basis or Basis(f"the contrast {adjusting(problem.covariates)}")
        # A range cannot narrow a point, and nor can linearity.
        uses = (*basis.uses, *problem.assumed(Support), *problem.assumed(Linear))
        self.basis = replace(basis, uses=uses)
        self.dof = np.inf if moments is None else moments.dof

    def sets(self, points: Floats) -> Sets:
        if self.moments is None:
            raise Refused(NO_DATA)
        value = np.full(len(points), self.moments.values[0])
        return Sets(value, value)

    def estimates(self, points: Floats) -> tuple[Sets, Uncertainty, Uncertainty]:
        sets = self.sets(points)
        assert self.moments is not None
        errors = self.moments.uncertainty(np.ones((len(points), 1)))
        return sets, errors, errors

    def account(self, point: Floats) -> Account:
        return Account("sharp", f"{IDENTIFIED} {self.needs}".rstrip())

    def formula(self) -> Formula:
        from assumptio.derivations.symbols import estimate_formula

        value = None if self.moments is None else float(self.moments.values[0])
        return estimate_formula(value, self.basis.estimator)
