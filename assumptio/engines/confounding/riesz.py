"""The two mean squares that bound an estimate's omitted-variable bias.

Every estimator here is the mean of a plug-in term plus a * r, where r is the outcome's residual and
a is the estimand's Riesz representer. The bias is at most a multiple of the scale sqrt(sigma2 nu2),
with sigma2 = E r^2 and nu2 = E a^2 (Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis 2022).

The mean of a^2 itself is biased by the error in a. So nu2 is taken as the mean of 2 m(a) - a^2,
where m(a) is the estimand's own contrast applied to a (their lemma 3).
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from assumptio.estimation.adjusted import FittedEstimator
from assumptio.estimation.arms import ArmContrast, CellContrast
from assumptio.estimation.ols import OLSFit
from assumptio.inference.estimate import Estimate, JointMoments

_UNITS_PER_CELL = 50  # with fewer, cell means take a share of the variance worth giving back
_ROBUST_MOMENT = (
    "The propensities fit so badly that the debiased mean square of the weights was not positive; "
    "their plain mean square is used. Try another propensity learner, or a larger clip."
)


class RieszMoments:
    """An estimator's estimate, with ``sigma2`` and ``nu2``."""

    def __init__(self, fitted: FittedEstimator) -> None:
        self.fitted = fitted
        self.notes: tuple[str, ...] = ()
        self._sigma2 = self._residual_variance()
        self._nu2 = self._representer_square()
        self.sigma2 = float(self._sigma2.value)
        self.nu2 = float(self._nu2.value)

    @property
    def estimate(self) -> Estimate:
        return self.fitted.estimate

    def _residual_variance(self) -> Estimate:
        fitted = self.fitted
        variance = Estimate.mean(fitted.design, fitted.residuals(fitted.nuisances.outcome) ** 2)
        sampling = fitted.table.sampling
        if not isinstance(fitted, CellContrast) or sampling.exact:
            return variance
        cells = 2 * (int(fitted.strata.max()) + 1)
        sparse = cells < sampling.units < _UNITS_PER_CELL * cells
        return variance * ((sampling.units - 2) / (sampling.units - cells)) if sparse else variance

    def _representer_square(self) -> Estimate:
        fitted = self.fitted
        design = fitted.design
        squares = fitted.representer**2
        if not isinstance(fitted, ArmContrast):  # a regression's m(a) is the constant E a^2
            return 2 * float(design.sampling.mean(squares)) - Estimate.mean(design, squares)

        # The population's share is estimated too, so it is taken out and put back.
        size = Estimate.mean(design, fitted.population * 1.0)
        squares = squares * size.value**2
        ratios = sum(each.ratio for each in fitted.standardizers)  # type: ignore[attr-defined]
        debiased = 2 * fitted.population * ratios - squares
        if design.sampling.mean(debiased) <= 0:
            debiased = squares
            self.notes = (_ROBUST_MOMENT,)
        return Estimate.mean(design, debiased) / (size * size)

    @cached_property
    def moments(self) -> JointMoments:
        """The joint moments of the estimate and the scale."""
        product = self._sigma2 * self._nu2
        scale = product.map(np.sqrt, lambda v: 0.5 / np.sqrt(np.where(v > 0, v, 1.0)))
        if isinstance(self.fitted, OLSFit):  # the scale comes from the same residuals
            scale = replace(scale, correction=self.estimate.correction)
        return Estimate.stack([self.estimate, scale]).moments
