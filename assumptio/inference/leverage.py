"""The leverage of a regression's rows, and the small-sample corrections that follow from it.

Let Q be an orthonormal basis of the weighted regressors, and H_g = Q_g Q_g' the block of the hat
matrix for cluster g. The jackknife replaces that cluster's residuals e by (I - H_g)^-1 e, which
is what a refit without it would leave; CR2 takes the inverse square root.

For a coefficient with weights a on the outcomes, let b_g = (I - H_g)^-power a_g and z_g = Q_g' b_g.
If the outcomes are independent with equal variances, its variance estimate is a quadratic form in

    B = diag(b_g' b_g) - Z Z',

and has tr(B)^2 / tr(B^2) degrees of freedom (Bell and McCaffrey 2002; Pustejovsky and Tipton 2018).

An absorbed factor that is nested in the clusters drops out of all this. One that is not enters
exactly where the units are independent, and otherwise through its share of each row's leverage.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from assumptio.inference.design import SATURATED, SamplingDesign, leverage_factor
from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.fixed_effects import nested
from assumptio_solvers.sampling import group_sums

_BLOCK_ROWS = 50_000
_MOST_ABSORBED = 0.99  # of a row's leverage; the sum over several factors only approximates it


class _ClusterBlocks:
    """The eigenvalues and eigenvectors of each H_g, with the clusters of one size together."""

    def __init__(self, basis: Floats, groups: Integers) -> None:
        order = np.argsort(groups, kind="stable")
        sizes = np.bincount(groups)
        starts = np.cumsum(sizes) - sizes
        self.blocks = []
        for size in np.unique(sizes):
            rows = order[starts[sizes == size][:, None] + np.arange(size)]
            part = basis[rows]
            if size <= basis.shape[1]:
                leverages, vectors = np.linalg.eigh(part @ part.swapaxes(1, 2))
            else:  # the smaller product has the same eigenvalues
                leverages, rotation = np.linalg.eigh(part.swapaxes(1, 2) @ part)
                lengths = np.sqrt(np.where(leverages > 1e-13, leverages, np.inf))
                vectors = part @ rotation / lengths[:, None, :]
            self.blocks.append((rows, leverages, vectors))

    def _coordinates(self, values: Floats) -> Iterator[tuple[Integers, Floats, Floats, Floats]]:
        for rows, leverages, vectors in self.blocks:
            yield (
                rows,
                leverages,
                vectors,
                np.einsum("...gi,gij->...gj", values[..., rows], vectors),
            )

    def corrected(self, values: Floats, power: float) -> Floats:
        """Apply (I - H_g)^-power along the last axis."""
        result = values.copy()
        for rows, leverages, vectors, coordinates in self._coordinates(values):
            change = coordinates * (leverage_factor(leverages, power) - 1)
            result[..., rows] += np.einsum("...gj,gij->...gi", change, vectors)
        return result

    def saturated_share(self, values: Floats) -> float:
        """Return the share of a vector's square that lies where some cluster is fitted exactly."""
        parts = (c[h > 1 - SATURATED] for _, h, _, c in self._coordinates(values))
        return float(sum(part @ part for part in parts) / (values @ values or 1.0))


class Leverage:
    """Corrections for the regression on a constant, the columns ``centred`` and ``absorbed``.

    ``precision`` is the inverse of the columns' weighted covariance matrix. ``curvature`` scales
    the rows' weights, as the variance function does in a logistic regression.
    """

    def __init__(
        self,
        design: SamplingDesign,
        centred: Floats,
        precision: Floats,
        absorbed: Sequence[Integers] = (),
        curvature: Floats | None = None,
    ) -> None:
        self.design = design
        self.absorbed = absorbed
        self._centred = centred
        self._precision = precision
        mass = design.sampling.mass if curvature is None else design.sampling.mass * curvature
        self._share = mass / mass.sum()

    @cached_property
    def _basis(self) -> Floats:
        """Q, with a column for the constant unless a factor has absorbed it."""
        scales = np.sqrt(np.diag(self._precision))
        root = np.linalg.cholesky(self._precision / np.outer(scales, scales)) * scales[:, None]
        basis = np.ones((len(self._share), len(scales) + (not self.absorbed)))
        basis[:, : len(scales)] = self._centred @ root
        basis *= np.sqrt(self._share)[:, None]
        return basis

    def _absorbed_leverage(self, groups: Integers | None) -> Floats:
        """Return what the absorbed factors that are not nested in ``groups`` add to each row's."""
        leverage = np.zeros(len(self._share))
        for codes in self.absorbed:
            if groups is None or not nested(codes, groups):
                leverage += self._share / np.bincount(codes, self._share)[codes]
        leverage /= self.design.sampling.row_units
        return np.minimum(leverage, _MOST_ABSORBED) if len(self.absorbed) > 1 else leverage

    @cached_property
    def of_units(self) -> Floats:
        """The leverage of each single unit."""
        leverages = np.einsum("ij,ij->i", self._basis, self._basis) / self.design.sampling.row_units
        absorbed = self._absorbed_leverage(None)
        if len(self.absorbed) > 1:
            return np.minimum(leverages + absorbed, np.maximum(leverages, _MOST_ABSORBED))
        return leverages + absorbed

    @cached_property
    def _blocks(self) -> list[_ClusterBlocks]:
        return [_ClusterBlocks(self._basis, g) for g in self.design.groupings if g is not None]

    def corrected(self, residuals: Floats) -> Floats:
        """Return residuals corrected for leverage, with an axis for the groupings before the last."""
        design = self.design
        if not design.power:
            return np.repeat(residuals[..., None, :], len(design.groupings), axis=-2)
        if not design.clustered:
            return (residuals * leverage_factor(self.of_units, design.power))[..., None, :]
        root = np.sqrt(np.maximum(self._share, 1e-300))
        lines = []
        for groups, blocks in zip(design.groupings, self._blocks, strict=True):
            line = blocks.corrected(residuals * root, design.power) / root
            lines.append(line * leverage_factor(self._absorbed_leverage(groups), design.power))
        return np.stack(lines, axis=-2)

    def rests_on_one_cluster(self, representer: Floats) -> bool:
        """Whether leaving out some cluster leaves the estimate with these weights undetermined."""
        if self.design.sampling.exact or not self.design.clustered:
            return False
        if self._share.min() < 0:  # leverage has no meaning for signed pieces of units
            return False
        weighted = representer * np.sqrt(self._share)
        return any(blocks.saturated_share(weighted) > 1e-6 for blocks in self._blocks[:2])

    def dof(self, representer: Floats, coefficients: int) -> float:
        """Return the degrees of freedom of the estimate with these weights on the outcomes."""
        design = self.design
        if not design.power:
            return design.residual_dof(coefficients)
        unstratified = self._unstratified_dof(representer)
        return unstratified if design.survey is None else min(unstratified, design.dof(representer))

    def _unstratified_dof(self, representer: Floats) -> float:
        design = self.design
        # Outcomes are taken to have equal variances, whatever their sampling weights.
        lines = self.corrected(representer) * design.unit_scale
        if not design.clustered:
            return self._unit_dof(lines[0])
        pairs = zip(lines, design.groupings[:2], strict=False)
        return min(self._cluster_dof(line, groups) for line, groups in pairs if groups is not None)

    def _cluster_dof(self, weights: Floats, groups: Integers) -> float:
        diagonal = np.bincount(groups, weights**2)
        z = group_sums(groups, self._basis.T * weights)
        explained = np.einsum("jg,jg->g", z, z)
        trace = (diagonal - explained).sum()
        square = diagonal @ (diagonal - 2 * explained) + np.square(z @ z.T).sum()
        return _ratio(trace, square)

    def _unit_dof(self, weights: Floats) -> float:
        squares = weights**2 / self.design.sampling.row_units
        each = weights**2
        trace = each @ (1 - self.of_units)
        inner = np.zeros((self._basis.shape[1],) * 2)
        for start in range(0, len(squares), _BLOCK_ROWS):
            part = self._basis[start : start + _BLOCK_ROWS]
            inner += (part.T * squares[start : start + _BLOCK_ROWS]) @ part
        square = (each * squares) @ (1 - 2 * self.of_units) + np.square(inner).sum()
        for codes in self.absorbed:
            dummy = np.sqrt(self._share / np.bincount(codes, self._share)[codes])
            cross = group_sums(codes, self._basis.T * (squares * dummy))
            square += 2 * np.square(cross).sum()
            square += np.square(np.bincount(codes, squares * dummy**2)).sum()
        return _ratio(trace, square)


def _ratio(trace: Floats | float, trace_of_square: Floats | float) -> float:
    return max(float(trace**2 / trace_of_square), 1.0) if trace_of_square > 0 else 1.0
