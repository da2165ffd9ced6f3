"""How rows were sampled, and the standard errors and resampling draws that follow.

Influence values are scaled so that an estimate's error is, to first order, their mean under
``mass``. A count stands for that many independent units; a weight scales one unit.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from assumptio_solvers.arrays import Floats, Integers, Mask


@dataclass(frozen=True, eq=False)
class Sampling:
    """Counts, weights and cluster codes for ``rows`` rows. ``exact`` rows have no sampling error."""

    rows: int
    counts: Floats | None = None
    weights: Floats | None = None
    cluster: Integers | None = None
    exact: bool = False
    second_cluster: Integers | None = None

    @property
    def plain(self) -> bool:
        """Whether each row is one independent unit of equal weight."""
        return self.counts is None and self.weights is None and self.cluster is None

    @cached_property
    def mass(self) -> Floats:
        """Each row's count times its weight."""
        counts = np.ones(self.rows) if self.counts is None else self.counts
        return counts if self.weights is None else counts * self.weights

    @cached_property
    def share(self) -> Floats:
        return self.mass / self.mass.sum()

    @cached_property
    def units(self) -> float:
        """The number of sampled units."""
        return float(self.rows if self.counts is None else self.counts.sum())

    @cached_property
    def _members(self) -> sparse.csr_array:
        """The matrix that sums rows within clusters."""
        assert self.cluster is not None
        _, codes = np.unique(self.cluster, return_inverse=True)
        return sparse.csr_array((np.ones(self.rows), (codes, np.arange(self.rows))))

    @property
    def clusters(self) -> int | None:
        return None if self.cluster is None else int(self._members.shape[0])

    def take(self, rows: Integers | Mask) -> "Sampling":
        """Return the sampling of some rows, or of the rows in another order."""
        counts, weights, cluster = (
            None if values is None else values[rows]
            for values in (self.counts, self.weights, self.cluster)
        )
        return Sampling(len(np.arange(self.rows)[rows]), counts, weights, cluster, self.exact)  # type: ignore[arg-type]

    def mean(self, values: Floats) -> Floats:
        """Return the weighted mean of each column."""
        return self.share @ values

    def scores(self, influence: Floats) -> Floats:
        """Return independent rows whose sums of products are the estimates' covariances."""
        columns = influence.reshape(self.rows, -1)
        if self.exact:
            return np.zeros((1, columns.shape[1]))
        if self.cluster is not None:
            return self._members @ (columns * self.share[:, None])
        scale = self.share if self.counts is None else self.share / np.sqrt(self.counts)
        return columns * scale[:, None]

    def correction(self, parameters: int = 0) -> float:
        """Return the small-sample factor on a variance: HC1, or CR1 with clusters."""
        n, groups = self.units, self.clusters
        if self.exact:
            return 1.0
        if n <= parameters or groups == 1:
            return np.inf
        if groups is None:
            return n / (n - parameters)
        return groups / (groups - 1) * (n - 1) / (n - max(parameters, 1))

    def dof(self, parameters: int) -> float:
        """Return the degrees of freedom of a t interval after fitting so many coefficients."""
        if self.exact:
            return np.inf
        return self.units - parameters if self.clusters is None else self.clusters - 1.0

    def covariance(self, influence: Floats, parameters: int = 0) -> Floats:
        """Return the covariance matrix of the estimates that have these influence columns."""
        scores = self.scores(influence)
        return scores.T @ scores * self.correction(parameters)

    def errors(self, influence: Floats, parameters: int = 0) -> Floats:
        """Return one standard error for each column of ``influence``."""
        scores = self.scores(influence)
        return np.sqrt(np.einsum("ij,ij->j", scores, scores) * self.correction(parameters))

    def resample(self, draws: int, seed: int, block: int = 100) -> Iterator[Floats]:
        """Yield bootstrap masses, shaped (at most ``block``, rows). Clusters are drawn whole.

        The draws follow the order of the rows, so put these in a canonical order first.
        """
        generator = np.random.default_rng(seed)
        size = self.clusters or self.rows
        weights = 1.0 if self.weights is None else self.weights
        for start in range(0, draws, block):
            many = min(block, draws - start)
            if self.counts is not None and self.cluster is None:
                shares = self.counts / self.units
                yield generator.multinomial(round(self.units), shares, many) * weights  # type: ignore[misc]
                continue
            picks = generator.integers(size, size=(many, size)) + size * np.arange(many)[:, None]
            times = np.bincount(picks.ravel(), minlength=many * size).reshape(many, size)
            yield (times if self.cluster is None else times @ self._members) * self.mass
