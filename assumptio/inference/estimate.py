"""Values that carry their influence values, so that any function of them has a standard error.

If T_1, ..., T_k have influence values psi_1, ..., psi_k, then f(T) has sum_j f_j(T) psi_j, with f_j
the partial derivatives (van der Vaart 1998, theorem 3.1). Arithmetic on an Estimate applies this.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from assumptio.errors import Refused
from assumptio.inference.design import TOO_FEW_ROWS, SamplingDesign
from assumptio.inference.intervals import Uncertainty
from assumptio_solvers.arrays import Floats, Mask


@dataclass(frozen=True, eq=False)
class Estimate:
    """One value, or a vector of them, estimated from the rows of a sampling ``design``.

    Attributes
    ----------
    value : array
        Of shape () or (k,).
    influence : array
        Two more axes: the design's groupings, and the rows. The small-sample correction for
        leverage is already in them, and it differs by grouping.
    variance_slopes : array
        One more axis, for the arms: how fast each arm's variance grows with its mean.
    dof : float
        The degrees of freedom of its interval.
    correction : float
        A factor on the variance.
    obstacle : str or None
        Why it can have no standard error.

    Examples
    --------
    >>> from assumptio_solvers.sampling import Sampling
    >>> design = SamplingDesign(Sampling(4), "HC2")
    >>> mean = Estimate.mean(design, np.array([1.0, 2.0, 3.0, 6.0]))
    >>> float(mean.se.round(4)), float((mean * mean).se.round(4))
    (1.0801, 6.4807)
    """

    value: Floats
    influence: Floats
    design: SamplingDesign
    variance_slopes: Floats
    dof: float = np.inf
    correction: float = 1.0
    obstacle: str | None = None

    __array_ufunc__ = None  # so that an array on the left defers to the methods here

    @classmethod
    def of(
        cls,
        design: SamplingDesign,
        value: Floats | float,
        influence: Floats | float,
        obstacle: str | None = None,
    ) -> "Estimate":
        """Wrap a value and its influence values, which are broadcast to their full shape."""
        values = np.asarray(value, dtype=float)
        shape = (*values.shape, len(design.groupings), design.sampling.rows)
        return cls(
            values,
            np.broadcast_to(influence, shape),
            design,
            np.zeros((*values.shape, len(design.arms))),
            design.residual_dof(None),
            design.correction(),
            obstacle,
        )

    @classmethod
    def mean(
        cls, design: SamplingDesign, values: Floats | Mask, weights: Floats | Mask | None = None
    ) -> "Estimate":
        """Return the mean along the last axis, under ``weights`` that are known and not negative."""
        share = design.sampling.share
        scaled = np.ones(len(share)) if weights is None else weights / (share @ weights)
        value = np.asarray(values @ (share * scaled))
        deviations = (values - value[..., None])[..., None, :]
        return cls.of(design, value, deviations * (scaled * design.inflation(scaled)))

    @classmethod
    def stack(cls, parts: Sequence["Estimate"]) -> "Estimate":
        """Return the vector of several single values."""
        value = np.array([part.value for part in parts])
        slopes = np.array([part.variance_slopes for part in parts])
        influence = np.array([part.influence for part in parts])
        if np.isfinite(greatest := max(part.correction for part in parts)):
            for line, part in zip(influence, parts, strict=True):
                if part.correction < greatest:  # each keeps its own variance
                    line *= np.sqrt(part.correction / greatest)
        return parts[0]._joined(parts, value, influence, slopes)

    def _joined(
        self, parts: Sequence["Estimate"], value: Floats, influence: Floats, slopes: Floats
    ) -> "Estimate":
        assert all(part.design.sampling is self.design.sampling for part in parts)
        return Estimate(
            np.asarray(value),
            influence,
            self.design,
            slopes,
            min(part.dof for part in parts),
            max(part.correction for part in parts),
            next((part.obstacle for part in parts if part.obstacle), None),
        )

    def __getitem__(self, index: Any) -> "Estimate":
        slopes = self.variance_slopes[index]
        return self._joined([self], self.value[index], self.influence[index], slopes)

    def _scaled(self, value: Floats, derivative: Any) -> "Estimate":
        by = np.asarray(derivative, dtype=float)[..., None]
        influence = self.influence * by[..., None]
        return self._joined([self], value, influence, self.variance_slopes * by)

    def map(
        self, function: Callable[[Floats], Floats], derivative: Callable[[Floats], Floats]
    ) -> "Estimate":
        """Apply a smooth function to each value."""
        return self._scaled(function(self.value), derivative(self.value))

    def __add__(self, other: "Estimate | Floats | float") -> "Estimate":
        if not isinstance(other, Estimate):
            value = np.asarray(self.value + other)
            if value.shape != self.value.shape:
                return self._scaled(value, np.ones(value.shape))
            return replace(self, value=value)
        return self._joined(
            [self, other],
            self.value + other.value,
            self.influence + other.influence,
            self.variance_slopes + other.variance_slopes,
        )

    def __mul__(self, other: "Estimate | Floats | float") -> "Estimate":
        if not isinstance(other, Estimate):
            return self._scaled(self.value * other, other)
        product = self.value * other.value
        return self._scaled(product, other.value) + other._scaled(0 * product, self.value)

    def __truediv__(self, other: "Estimate | Floats | float") -> "Estimate":
        if not isinstance(other, Estimate):
            return self * (1 / other)
        return self * other.map(np.reciprocal, lambda v: -1 / v**2)

    def __neg__(self) -> "Estimate":
        return self * -1.0

    def __sub__(self, other: "Estimate | Floats | float") -> "Estimate":
        if not isinstance(other, Estimate):
            return self + -other
        return self._joined(
            [self, other],
            self.value - other.value,
            self.influence - other.influence,
            self.variance_slopes - other.variance_slopes,
        )

    def __rsub__(self, other: Floats | float) -> "Estimate":
        return -self + other

    __radd__ = __add__
    __rmul__ = __mul__

    def embedded(self, design: SamplingDesign, rows: Mask) -> "Estimate":
        """Return an estimate from some ``rows`` of a larger design as one of that design."""
        influence = np.zeros((*self.influence.shape[:-1], len(rows)))
        influence[..., rows] = self.influence / design.sampling.mean(rows)
        whole = Estimate.of(design, self.value, influence, self.obstacle)
        return replace(whole, dof=self.dof, correction=self.correction)

    def with_dof(
        self,
        representer: Floats,
        coefficients: int = 0,
        *,
        normal: bool = False,
        among: Mask | None = None,
    ) -> "Estimate":
        """Return it with the degrees of freedom of an estimator that so weights the outcomes.

        ``coefficients`` were fitted to the rows that they predict, which are those ``among`` if
        not all. HC1 errors take Student's distribution if there are any, unless ``normal``.
        """
        counted = None if normal or not coefficients else coefficients
        fitted = self.design if among is None else self.design.take(among)
        dof = min(self.design.dof(representer, counted), max(fitted.residual_dof(counted), 1))
        return replace(self, dof=dof, correction=fitted.correction(coefficients))

    def with_separate_variances(self, groups: Sequence[tuple[Mask, int, bool]]) -> "Estimate":
        """Give HC1 errors a factor for each group of rows, and the least of their degrees of freedom.

        A group is its rows, its coefficients, and whether its outcome varies. The other kinds of
        standard error treat the groups apart already.
        """
        design = self.design
        if design.power or design.clustered or design.survey or design.sampling.exact:
            return self
        factors = np.ones(design.sampling.rows)
        dof = design.residual_dof(1)
        for rows, coefficients, varies in groups:
            own = design.take(rows)
            if np.isinf(factor := own.correction(coefficients)):
                return replace(self, obstacle=TOO_FEW_ROWS)
            factors[rows] = np.sqrt(factor)
            if varies:
                dof = min(dof, own.residual_dof(coefficients))
        return replace(self, influence=self.influence * factors, dof=dof, correction=1.0)

    def with_skew(self, representer: Floats, slopes: Floats) -> "Estimate":
        """Return it with the skewness of an estimator that puts these weights on the outcomes.

        ``slopes`` says, for each arm, how fast an outcome's variance grows with its mean.
        """
        design = self.design
        if not design.power or not np.any(slopes):
            return self
        # The typical unit of an arm is drawn in proportion to its weight.
        sizes = np.abs(representer) * design.sampling.share
        steps = sizes * representer * design.sampling.share / design.sampling.row_units
        typical = [(steps @ arm.rows) / (sizes @ arm.rows or 1.0) for arm in design.arms]
        return replace(self, variance_slopes=self.variance_slopes + np.multiply(typical, slopes))

    def without_skew(self) -> "Estimate":
        """Return it for a scale, such as the logarithm, that takes the skewness out by itself."""
        return replace(self, variance_slopes=0 * self.variance_slopes)

    def scores(self) -> Floats:
        """Return independent terms, along the last axis, of the first grouping's variance."""
        return self.design.scores(self.influence[..., 0, :]) * np.sqrt(self.correction)

    @cached_property
    def moments(self) -> "JointMoments":
        """All that intervals need, without the rows."""
        design = self.design
        influence = self.influence.reshape(-1, *self.influence.shape[-2:])
        scores = [design.scores(influence[:, way], way) for way in range(influence.shape[1])]
        obstacle = self.obstacle or design.obstacle
        if np.isinf(self.correction):
            obstacle = obstacle or TOO_FEW_ROWS
        factor = 1.0 if obstacle else self.correction
        covariances = design.candidates(np.array([s @ s.T for s in scores]) * factor)

        slopes = self.variance_slopes.reshape(len(influence), -1)
        by_arm = None
        if slopes.any():
            by_unit = influence[:, 0] * design.unit_scale
            selections = [
                *(arm.rows for arm in design.arms),
                np.ones(design.sampling.rows, dtype=bool),
            ]
            by_arm = np.array([(by_unit * rows) @ by_unit.T for rows in selections])
        return JointMoments(self.value.ravel(), covariances, self.dof, obstacle, by_arm, slopes)

    @property
    def se(self) -> Floats:
        """The standard error of each value."""
        return self.moments.each.se.reshape(self.value.shape)


@dataclass(frozen=True, eq=False)
class JointMoments:
    """The sampling moments of k estimates, from which any combination of them gets its interval.

    A combination's variance is its greatest under the ``covariances``. ``by_arm`` holds each arm's
    part of the covariance, and then the whole, were the units independent.
    """

    values: Floats
    covariances: Floats
    dof: float = np.inf
    obstacle: str | None = None
    by_arm: Floats | None = None
    variance_slopes: Floats | None = None

    @classmethod
    def normal(cls, values: Any, covariance: Any, dof: float = np.inf) -> "JointMoments":
        """Return the moments of estimates whose covariance is given, as by normal theory."""
        vector = np.atleast_1d(np.asarray(values, dtype=float))
        matrix = np.reshape(covariance, (1, len(vector), len(vector)))
        return cls(vector, matrix, dof, None if np.isfinite(matrix).all() else TOO_FEW_ROWS)

    def require_errors(self) -> None:
        if self.obstacle:
            raise Refused(self.obstacle)

    @property
    def covariance(self) -> Floats | None:
        """The one matrix that gives every variance, if limits are multiples of standard errors."""
        self.require_errors()
        plain = len(self.covariances) == 1 and not self.each.skewed
        return self.covariances[0] if plain else None

    @cached_property
    def each(self) -> Uncertainty:
        """That of each estimate by itself."""
        return self.uncertainty()

    def of_both_ends(self, points: int) -> tuple[Uncertainty, Uncertainty]:
        """Return that of a lower and an upper end, the two estimates, at each of some points."""
        lower, upper = (self.uncertainty(np.tile(end, (points, 1))) for end in np.eye(2))
        return lower, upper

    def uncertainty(self, gradients: Floats | None = None) -> Uncertainty:
        """Return that of each estimate or, with (m, k) ``gradients``, of m functions of them."""
        self.require_errors()
        lines = np.eye(len(self.values)) if gradients is None else gradients
        ones = np.ones(len(self.values))  # a product sums short rows far faster than sum() does
        variances = np.maximum((((lines @ self.covariances) * lines) @ ones).max(axis=0), 0)
        if self.by_arm is None or self.variance_slopes is None:
            return Uncertainty(np.sqrt(variances))
        parts = np.maximum(((lines @ self.by_arm) * lines) @ ones, 0)
        shares = parts[:-1] / np.maximum(parts[-1], 1e-300)
        slopes = lines @ self.variance_slopes
        return Uncertainty(np.sqrt(variances), (shares * variances).T, slopes)
