"""The sampling design: how influence values become variances and degrees of freedom.

An estimate's error is, to first order, the weighted mean of its influence values. Summed within
independent units or clusters, their squares add up to the variance. Residuals are too small by
their leverage h, so each kind of standard error corrects them in its own way:

- ``"robust"``, the jackknife (HC3, CR3), divides by 1 - h (MacKinnon and White 1985);
- ``"HC2"`` (CR2) divides by its square root (Bell and McCaffrey 2002);
- ``"HC1"`` (CR1) multiplies the whole variance by one factor.

The first two take Satterthwaite degrees of freedom. For an estimate that weights outcome i by a_i,
with q_g the sum of a_i^2 over cluster g, those are about (sum q)^2 / sum q^2 - 1.

With two ways of clustering, V = V_1 + V_2 - V_12, the last being clustered on their cells (Cameron,
Gelbach and Miller 2011). That can be far too small, so it is raised to the greater of V_1 and V_2.

A survey's variance is in :mod:`assumptio.inference.survey`, and ``"HC1"`` leaves it as it is. It
already makes up for a leverage of 1 / G in each of G PSUs, so the other kinds correct for the rest.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from assumptio.inference.survey import SurveyVariance, survey_variance
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.sampling import Sampling, group_sums, renumber

#: The power of 1 - h by which each kind of standard error divides a residual.
LEVERAGE_POWERS = {"robust": 1.0, "HC2": 0.5, "HC1": 0.0, "classical": 0.0}
#: A leverage this near 1 is 1: the fit passes through those rows whatever they hold.
SATURATED = 1e-8
_BLOCK = 4_000_000  # influence values held at once
TOO_FEW_ROWS = "There are too few rows to judge sampling error; use more data."


@dataclass(frozen=True, eq=False)
class Arm:
    """The ``rows`` that took one level of the treatment. ``where`` names them in a message."""

    rows: Mask
    where: str = ""


@dataclass(frozen=True, eq=False)
class SamplingDesign:
    """How the rows were sampled, the kind of standard error asked for, and the arms compared."""

    sampling: Sampling
    errors: str = "robust"
    arms: tuple[Arm, ...] = ()

    def take(self, rows: Integers | Mask) -> "SamplingDesign":
        """Return the design of some rows, with no arms."""
        return SamplingDesign(self.sampling.take(rows), self.errors)

    @property
    def power(self) -> float:
        return 0.0 if self.sampling.exact else LEVERAGE_POWERS[self.errors]

    @property
    def clustered(self) -> bool:
        return self.sampling.cluster is not None

    @cached_property
    def survey(self) -> SurveyVariance | None:
        return survey_variance(self.sampling)

    @cached_property
    def groupings(self) -> tuple[Integers | None, ...]:
        """The independent groups of each variance: units (None), clusters, or V_1, V_2 and V_12."""
        first = self.sampling.cluster_codes
        if first is None or self.sampling.second_cluster is None:
            return (first,)
        second = renumber(self.sampling.second_cluster)
        return first, second, renumber(first * (int(second.max()) + 1) + second)

    @cached_property
    def clusters(self) -> int | None:
        """The number of clusters; with two ways, the lesser."""
        return min((int(g.max()) + 1 for g in self.groupings if g is not None), default=None)

    @cached_property
    def obstacle(self) -> str | None:
        """Say why no interval can be right, if that is so."""
        if self.sampling.exact:
            return None
        if self.sampling.copies > 1:
            return "These rows are stacked imputations, too precise if taken as one sample."
        if self.clusters == 1:
            return "All the rows are in one cluster, which shows nothing of how clusters vary."
        if self.survey is not None and self.survey.dof < 1:
            return (
                "No stratum has two PSUs among the rows analysed, so the design has no degrees of "
                "freedom. Merge strata, or analyse more rows."
            )
        for arm in self.arms:
            if self.errors != "classical" and self.sampling.row_units @ arm.rows == 1:
                return (
                    f"There is one unit{arm.where}, which is too few rows to judge sampling error: "
                    "it shows nothing of that arm's spread. Use more data."
                )
            if any(
                g is not None and arm.rows.any() and not np.ptp(g[arm.rows]) for g in self.groupings
            ):
                return (
                    f"The rows{arm.where} are all in one cluster, so the treatment's effect cannot "
                    "be told from that cluster's own, and no interval would be right. An interval "
                    "needs at least two clusters in each arm."
                )
        return None

    def inflation(self, weights: Floats, cells: Integers | None = None) -> Floats:
        """Return (1 - h)^-power for a weighted mean, or one in each cell, in each grouping.

        It is 0 where h is 1.
        """
        if not self.power:
            return np.ones((len(self.groupings), 1))
        mass = self.sampling.mass * weights
        total = mass.sum() if cells is None else np.bincount(cells, mass)[cells]
        lines = []
        for groups in self.groupings:
            if groups is None:
                own: Floats = mass if self.sampling.counts is None else mass / self.sampling.counts
            else:
                joint = groups if cells is None else renumber(cells * (groups.max() + 1) + groups)
                own = group_sums(joint, mass)[joint]
            lines.append(leverage_factor(own / np.maximum(total, 1e-300), self.power))
        return np.array(lines)

    def scores(self, influence: Floats, way: int = 0) -> Floats:
        """Return independent terms, along the last axis, whose squares add up to the variance."""
        sampling = self.sampling
        if sampling.exact:
            return np.zeros((*influence.shape[:-1], 1))
        if self.survey is not None:
            totals = (influence * sampling.share).reshape(-1, sampling.rows)
            return self.survey.scores(totals).reshape(*influence.shape[:-1], -1)
        if (groups := self.groupings[way]) is not None:
            return group_sums(groups, influence * sampling.share)
        return influence * self.unit_scale

    @cached_property
    def unit_scale(self) -> Floats:
        """What turns an influence value into a score, were the units independent."""
        return self.sampling.share / np.sqrt(self.sampling.row_units)

    def candidates(self, variances: Floats) -> Floats:
        """Return, from a variance for each grouping, those of which the greatest is reported."""
        if len(variances) == 1:
            return variances
        first, second, cells = variances
        both = first + second - cells
        usable = (np.diagonal(both, axis1=-2, axis2=-1) > 0).all()
        return both[None] if usable and not self.power else np.array([both, first, second])

    def covariance(self, influence: Callable[[slice], Floats], count: int) -> Floats:
        """Return the covariance matrix of many estimates, a block of rows at a time.

        ``influence(rows)`` is shaped (count, groupings, rows). With two ways of clustering, the
        matrix is at least as large as each candidate in every direction.
        """
        sampling = self.sampling
        if self.survey is not None:
            scores = self.scores(influence(slice(None))[:, 0])
            return scores @ scores.T
        size = max(1, _BLOCK // count)
        totals: list[Any] = [0.0] * len(self.groupings)
        for start in range(0, sampling.rows, size):
            rows = slice(start, start + size)
            values = influence(rows)
            for way, groups in enumerate(self.groupings):
                if groups is None:
                    scores = values[:, way] * self.unit_scale[rows]
                    totals[way] += scores @ scores.T
                else:
                    weighted = values[:, way] * sampling.share[rows]
                    totals[way] += group_sums(groups[rows], weighted, int(groups.max()) + 1)
        matrices = [total @ total.T for total in totals] if self.clustered else totals
        return reduce(_dominating, self.candidates(np.array(matrices)))

    def correction(self, coefficients: int = 0) -> float:
        """Return the factor on a variance after fitting so many coefficients: HC1, CR1 or 1."""
        units = self.sampling.units
        if self.sampling.exact:
            return 1.0
        if units <= coefficients or self.clusters == 1:
            return np.inf
        if self.survey is not None:
            return (1 - 1 / (self.clusters or units)) ** (2 * self.power)
        if self.power:
            return 1.0
        if self.clusters is None:
            return units / (units - coefficients)
        return self.clusters / (self.clusters - 1) * (units - 1) / (units - max(coefficients, 1))

    def residual_dof(self, coefficients: int | None) -> float:
        """Return the plain degrees of freedom; None asks for the normal law, clusters aside."""
        if self.sampling.exact:
            return np.inf
        if self.survey is not None:
            return max(self.survey.dof, 1.0)
        if self.clusters is not None:
            return self.clusters - 1.0
        return np.inf if coefficients is None else self.sampling.units - coefficients

    def dof(self, representer: Floats, coefficients: int | None = None) -> float:
        """Return the degrees of freedom of an estimate that puts these weights on the outcomes."""
        plain = self.residual_dof(coefficients)
        if not self.power or not representer.any():
            return plain
        squares = (representer * self.unit_scale) ** 2
        if self.survey is not None:
            plain = min(plain, self.survey.satterthwaite(squares))
        for groups in self.groupings[:2]:
            if groups is None:
                fourth = squares @ (squares / self.sampling.row_units)
            else:
                fourth = np.square(np.bincount(groups, squares)).sum()
            plain = min(plain, squares.sum() ** 2 / fourth - 1)
        return max(float(plain), 1.0)


def _dominating(first: Floats, second: Floats) -> Floats:
    """Return ``first`` plus the positive part of the difference; for variances, the greater."""
    deviations = np.sqrt(np.maximum(np.diag(second), 1e-300))
    scale = np.outer(deviations, deviations)
    values, vectors = np.linalg.eigh((second - first) / scale)
    return first + (vectors * np.maximum(values, 0)) @ vectors.T * scale


def leverage_factor(leverage: Floats, power: float) -> Floats:
    """Return (1 - h)^-power, or 0 where h is 1."""
    room = 1 - leverage
    factor = 1 / np.maximum(room, SATURATED)
    return np.where(room > SATURATED, factor if power == 1 else factor**power, 0.0)
