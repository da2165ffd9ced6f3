"""Variances under a survey's design (Lumley 2010, chapter 2).

Let z_hj be the total of the weighted influence values in PSU j of stratum h, which has n_h PSUs in
the whole sample. With c_h = (1 - n_h / N_h) n_h / (n_h - 1),

    V = sum_h c_h sum_j (z_hj - mean_j z_hj)^2.

A domain may reach only m_h of the PSUs, the others having z = 0. The inner sum is then also the sum
of (z_hj - a_h sum_j z_hj)^2 over those m_h alone, where a_h = (1 - sqrt(1 - m_h / n_h)) / m_h.

With replicate weights w_r, an estimate moves by sum_i (w_ri / w_i - 1) z_i, to first order.
"""

from typing import Protocol

import numpy as np
from scipy import sparse

from assumptio_solvers.arrays import Floats
from assumptio_solvers.sampling import ReplicateWeights, Sampling, Strata, renumber

_MOST_DENSE = 10_000_000  # entries


class SurveyVariance(Protocol):
    """One of the two ways to a survey's variance. ``dof`` are the design's degrees of freedom."""

    dof: float

    def scores(self, totals: Floats) -> Floats:
        """Turn lines of z into terms whose squares add up to their variances."""

    def root(self, totals: sparse.csr_array) -> sparse.csr_array:
        """Return R, such that R R' is the covariance of many sparse lines of z."""

    def satterthwaite(self, squares: Floats) -> float:
        """Return the degrees of freedom where the rows' z are independent, with these variances."""


class Linearisation:
    """PSUs within strata. With no clusters, each unit is a PSU."""

    def __init__(self, sampling: Sampling, strata: Strata) -> None:
        rows = np.arange(sampling.rows)
        clusters = sampling.cluster_codes
        self.psu = rows if clusters is None else clusters
        count = int(self.psu.max()) + 1
        #: The number of like PSUs that each stands for, which is more than 1 for a row of counts.
        self.alike = sampling.row_units if clusters is None else np.ones(count)
        codes = np.zeros(count, dtype=np.int64)
        codes[self.psu] = strata.codes[sampling.survey_rows]
        self.stratum = renumber(codes)
        occupied = np.unique(codes)
        self.sampled = strata.psus[occupied]
        self.scale = strata.scale[occupied]

        reached = np.bincount(self.stratum, self.alike)
        self.dof = float(reached.sum() - len(reached))
        self.centring = (1 - np.sqrt(np.maximum(1 - reached / self.sampled, 0))) / reached
        self._by_psu = sparse.csr_array((np.ones(len(rows)), (rows, self.psu)))
        self._by_stratum = sparse.csr_array((np.ones(count), (np.arange(count), self.stratum)))

    def root(self, totals: sparse.csr_array) -> sparse.csr_array:
        by_psu = totals @ self._by_psu
        if by_psu.shape[0] * by_psu.shape[1] <= _MOST_DENSE:
            return sparse.csr_array(self._centred(by_psu.toarray()))
        # Centring would fill the matrix. Leaving it out forgoes what stratifying gains.
        return by_psu @ sparse.diags_array(np.sqrt(self.scale[self.stratum] / self.alike))

    def scores(self, totals: Floats) -> Floats:
        return self._centred(totals @ self._by_psu)

    def _centred(self, by_psu: Floats) -> Floats:
        centres = (by_psu @ self._by_stratum * self.centring)[:, self.stratum]
        scale = np.sqrt(self.scale[self.stratum] / self.alike)
        return np.asarray((by_psu - self.alike * centres) * scale)

    def satterthwaite(self, squares: Floats) -> float:
        by_psu = np.bincount(self.psu, squares)
        total = np.bincount(self.stratum, by_psu)
        fourth = np.bincount(self.stratum, by_psu**2 / self.alike)
        trace = self.scale @ (total * (1 - 1 / self.sampled))
        square = self.scale**2 @ (fourth * (1 - 2 / self.sampled) + (total / self.sampled) ** 2)
        return float(trace**2 / square) if square > 0 else np.inf


class Replication:
    """Replicate weights, which hide the PSUs."""

    def __init__(self, sampling: Sampling, replicates: ReplicateWeights) -> None:
        self.changes = replicates.changes[sampling.survey_rows]
        self.dof = replicates.dof

    def scores(self, totals: Floats) -> Floats:
        return totals @ self.changes

    def root(self, totals: sparse.csr_array) -> sparse.csr_array:
        return sparse.csr_array(totals @ self.changes)

    def satterthwaite(self, squares: Floats) -> float:
        products = (self.changes.T * squares) @ self.changes
        square = np.square(products).sum()
        return float(np.trace(products) ** 2 / square) if square > 0 else np.inf


def survey_variance(sampling: Sampling) -> SurveyVariance | None:
    """Return the variance of these rows' survey, if they come from one."""
    if isinstance(sampling.survey, Strata):
        return Linearisation(sampling, sampling.survey)
    return None if sampling.survey is None else Replication(sampling, sampling.survey)
