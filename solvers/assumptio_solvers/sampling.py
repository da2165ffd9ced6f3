"""How rows were sampled: their masses, their clusters, and resampling draws.

A count stands for that many independent units; a weight scales one unit. A row's mass is the
product of the two.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from assumptio_solvers.arrays import Floats, Integers, Mask


@dataclass(frozen=True, eq=False)
class Strata:
    """A survey's strata: each row's code, and each stratum's PSUs and factor on its variance.

    A stratum whose totals are measured from zero, not from their mean, has infinitely many ``psus``.
    """

    codes: Integers
    psus: Floats
    scale: Floats


@dataclass(frozen=True, eq=False)
class ReplicateWeights:
    """A survey's replicates: sqrt(c_r) (w_ri / w_i - 1) for each row i and replicate r."""

    changes: Floats
    dof: float


@dataclass(frozen=True, eq=False)
class Sampling:
    """Counts, weights and cluster codes for ``rows`` rows. ``exact`` rows have no sampling error.

    A ``survey`` describes the whole sample, in which ``survey_rows`` are these rows' positions.
    Stacked imputations hold several ``copies`` of each unit, and are no sample.
    """

    rows: int
    counts: Floats | None = None
    weights: Floats | None = None
    cluster: Integers | None = None
    exact: bool = False
    second_cluster: Integers | None = None
    survey: Strata | ReplicateWeights | None = None
    survey_rows: Integers | None = None
    copies: int = 1

    @property
    def plain(self) -> bool:
        """Whether each row is one independent unit of equal weight."""
        return self.counts is None and self.weights is None and self.cluster is None

    @cached_property
    def row_units(self) -> Floats:
        """The number of units in each row."""
        return np.ones(self.rows) if self.counts is None else self.counts

    @cached_property
    def mass(self) -> Floats:
        """Each row's count times its weight."""
        return self.row_units if self.weights is None else self.row_units * self.weights

    @cached_property
    def share(self) -> Floats:
        return self.mass / self.mass.sum()

    @cached_property
    def units(self) -> float:
        """The number of sampled units."""
        return float(self.rows if self.counts is None else self.counts.sum())

    @cached_property
    def cluster_codes(self) -> Integers | None:
        """The clusters that occur, numbered from 0."""
        return None if self.cluster is None else renumber(self.cluster)

    @property
    def clusters(self) -> int | None:
        return None if self.cluster_codes is None else int(self.cluster_codes.max()) + 1

    @property
    def survey_key(self) -> Floats | None:
        """A number for each row that tells apart rows which the survey's design treats apart."""
        if isinstance(self.survey, ReplicateWeights):
            changes = self.survey.changes[self.survey_rows]
            return (changes * np.sqrt(np.arange(changes.shape[1]) + np.pi)).sum(axis=1)
        return None if self.survey is None else self.survey.codes[self.survey_rows] * 1.0

    def take(self, rows: Integers | Mask) -> "Sampling":
        """Return the sampling of some rows, or of the rows in another order."""
        arrays = {
            name: values[rows]
            for name in ("counts", "weights", "cluster", "second_cluster", "survey_rows")
            if (values := getattr(self, name)) is not None
        }
        taken = np.count_nonzero(rows) if rows.dtype == bool else len(rows)
        return replace(self, rows=int(taken), **arrays)

    def mean(self, values: Floats | Mask) -> Floats:
        """Return the weighted mean of each column."""
        return self.share @ values

    def effective_units(self, weights: Floats | Mask) -> float:
        """Return how many equally weighted units would be as informative (Kish 1965)."""
        if self.exact:
            return np.inf
        mass = self.mass * np.abs(weights)
        return float(mass.sum() ** 2 / (mass**2 / self.row_units).sum()) if mass.any() else 0.0

    def resample(self, draws: int, seed: int, block: int = 100) -> Iterator[Floats]:
        """Yield bootstrap masses, shaped (at most ``block``, rows). Clusters are drawn whole.

        The draws follow the order of the rows, so put these in a canonical order first.
        """
        if self.survey is not None:
            raise ValueError("These draws would ignore the survey's design.")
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
            yield (times if self.cluster is None else times[:, self.cluster_codes]) * self.mass


def renumber(codes: Integers) -> Integers:
    """Number from 0, in their order, the codes that occur. No code may be negative."""
    if not codes.size or codes.max() > 8 * len(codes):
        return np.unique(codes, return_inverse=True)[1]
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]


def group_sums(codes: Integers, values: Floats, groups: int = 0) -> Floats:
    """Sum the last axis of ``values`` within each group."""
    groups = max(groups, int(codes.max(initial=-1)) + 1)
    lines = values.reshape(-1, len(codes))
    sums = [np.bincount(codes, line, groups) for line in lines]
    return np.reshape(sums, (*values.shape[:-1], groups))


def group_means(codes: Integers, mass: Floats, values: Floats | Mask) -> Floats:
    """Return each group's weighted mean along the last axis; 0 for a group with no mass."""
    totals = np.bincount(codes, mass)
    return group_sums(codes, mass * values) / np.where(totals > 0, totals, 1.0)
