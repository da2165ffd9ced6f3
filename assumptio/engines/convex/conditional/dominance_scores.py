"""Each row's score for the end that MTR moves, from the closed form for the MSM with MTR.

The effect has two parts: the gain among those who took the treatment with the larger outcome, and
the gain forgone among the others. The second is the first for minus the outcome, with the arms swapped.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import special

from assumptio.engines.convex.conditional.cross_fitting import CyclicFolds
from assumptio.engines.convex.knots import distinct_values, knots_of, resolution
from assumptio.language.assumptions.shape import MTS
from assumptio_solvers import dominance
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.dominance import Anchors, Cdfs
from assumptio_solvers.sampling import group_sums

MOST_KNOTS = 32
_MOST_EXACT = 4_000_000  # strata times knots, for an exact population
_BLOCK = 8_192  # rows at once
_ATOM = 0.05  # a value held by this share of the rows is too large for a smooth distribution
Chosen = Integers | slice
#: Lines of bounds, with the duals of the chosen fitted distributions, evaluated on two others.
_LinearBound = Callable[[Chosen, Cdfs, Cdfs], Floats]


@dataclass(frozen=True, eq=False)
class _ArmGain:
    """The gain among the ``rows`` of one arm: their outcome's distribution, and the other arm's."""

    y: Floats
    rows: Mask
    propensity: Floats
    knots: Floats
    own: Cdfs
    other: Cdfs
    which: Integers

    def corrected(self, block: slice) -> tuple[Cdfs, Cdfs]:
        """Return both distributions, each with its rows' one-step correction."""
        return self._all_corrected if len(self.y) <= _BLOCK else self._corrected(block)

    @cached_property
    def _all_corrected(self) -> tuple[Cdfs, Cdfs]:
        return self._corrected(slice(None))

    def _corrected(self, block: slice) -> tuple[Cdfs, Cdfs]:
        observed = dominance.of_values(self.y[block], self.knots)
        rows = self.rows[block]
        propensity = self.propensity[block]
        own, other = (each.take(self.which[block]) for each in (self.own, self.other))
        return own.towards(observed, rows / propensity), other.towards(
            observed, ~rows / (1 - propensity)
        )

    @property
    def widths(self) -> Floats:
        return np.diff(self.knots)


def _knots(folds: CyclicFolds, y: Floats) -> Floats:
    if folds.sampling.exact:
        assert folds.strata is not None
        values = np.unique(y)
        most = max(_MOST_EXACT // (int(folds.strata.max()) + 1), MOST_KNOTS)
        return values if len(values) <= most else knots_of(y, folds.sampling.mass, most)
    knots = distinct_values(y, MOST_KNOTS)
    if knots is None:  # more knots than the sample can tell apart would only add noise
        count = np.clip(int(math.sqrt(folds.sampling.units) / 2), MOST_KNOTS // 2, MOST_KNOTS)
        knots = knots_of(y, folds.sampling.mass, int(count))
    return np.union1d(y.min(), knots)


def _empirical(folds: CyclicFolds, y: Floats, knots: Floats) -> tuple[list[Cdfs], Integers]:
    """Return each arm's distribution in each stratum, in time linear in the rows and the knots."""
    assert folds.strata is not None
    shape = int(folds.strata.max()) + 1, 2, len(knots)
    above = np.minimum(np.searchsorted(knots, y), len(knots) - 1)
    cell = np.ravel_multi_index((folds.strata, folds.arm, above), shape)
    sums = group_sums(
        cell, folds.sampling.mass * np.array([np.ones(len(y)), knots[above] - y]), math.prod(shape)
    )
    mass, shortfall = sums.reshape(2, *shape) / sums[0].reshape(shape).sum(axis=2, keepdims=True)
    at = mass.cumsum(axis=2)
    over = at[:, :, :-1] + shortfall[:, :, 1:] / np.diff(knots)
    return [Cdfs(at[:, arm], over[:, arm]) for arm in (0, 1)], folds.strata


def _from_cells(folds: CyclicFolds, y: Floats, knots: Floats) -> tuple[list[Cdfs], Integers]:
    means, which = folds.cell_means(
        np.hstack(dominance.of_values(y, knots)), folds.arm, 2, in_sample=False
    )
    return [Cdfs(*np.split(means[:, arm], [len(knots)], axis=1)) for arm in (0, 1)], which


class _LocationScale:
    """Y = mean + scale * residual in each arm, with the residuals' distribution smoothed."""

    def __init__(self, folds: CyclicFolds, y: Floats) -> None:
        self.folds = folds
        own = np.arange(len(y)), folds.arm
        self.means = folds.regress(y, folds.arm, 2, probability=False)
        sizes = np.abs(y - self.means[own])
        typical = float(sizes.mean()) or 1.0
        self.scales = np.maximum(folds.regress(sizes, folds.arm, 2, probability=False), typical / 3)
        self.residuals = (y - self.means[own]) / self.scales[own]

    def cdfs(self, y: Floats, sign: int, knots: Floats) -> tuple[list[Cdfs], Integers]:
        """Return each arm's distribution of y, which is ``sign`` times the outcome."""
        folds = self.folds
        discrete = distinct_values(y, MOST_KNOTS) is not None
        steps = np.searchsorted(np.sort(y), [knots - resolution(y), knots + resolution(y)])
        lumpy = discrete or np.diff(steps, axis=0).max() > _ATOM * len(y)
        arms = []
        for arm in (0, 1):
            at = np.empty((len(y), len(knots)))
            for training, held_out in folds.splits():
                rows = training & (folds.arm == arm)
                rows = rows if rows.sum() > 1 else folds.arm == arm
                cdf = _Smoothed(sign * self.residuals[rows], folds.sampling.mass[rows])
                means = sign * self.means[:, arm, None]
                scales = self.scales[:, arm, None]
                places = knots
                if (
                    lumpy
                ):  # move each knot to where the model gives it the share of rows seen below it
                    trial = np.linspace((means - 4 * scales).min(), (means + 4 * scales).max(), 200)
                    some = np.flatnonzero(rows)[:: 1 + rows.sum() // 500]
                    modelled = cdf((trial - means[some]) / scales[some]).mean(axis=0)
                    seen = np.average(
                        y[rows, None] <= knots, axis=0, weights=np.abs(folds.sampling.mass[rows])
                    )
                    places = np.interp(seen, modelled, trial)
                at[held_out] = cdf((places - means[held_out]) / scales[held_out])
            at[:, -1] = 1.0
            arms.append(Cdfs(at, at[:, :-1] if discrete else (at[:, :-1] + at[:, 1:]) / 2))
        return arms, np.arange(len(y))


class _Smoothed:
    """A sample's distribution function, smoothed by a normal kernel that keeps its variance."""

    def __init__(self, values: Floats, mass: Floats) -> None:
        points = np.quantile(
            values, (np.arange(100) + 0.5) / 100, weights=np.abs(mass), method="inverted_cdf"
        )
        share = min(1.06 * len(values) ** -0.2, 0.9)
        width = share * (float(points.std()) or 1.0)
        points = points.mean() + (points - points.mean()) * math.sqrt(1 - share**2)
        self.grid = np.linspace(points[0] - 6 * width, points[-1] + 6 * width, 400)
        self.values = special.ndtr((self.grid[:, None] - points) / width).mean(axis=1)

    def __call__(self, values: Floats) -> Floats:
        return np.interp(values, self.grid, self.values)


class DominanceScores:
    """The scores of the least mean gain from the arm ``larger``, among the ``arms`` asked about.

    With ``in_sample``, each stratum's own distribution is used, and a row's score is its bound there.
    """

    ratio = False

    def __init__(
        self, folds: CyclicFolds, larger: int, arms: tuple[int, ...], *, in_sample: bool
    ) -> None:
        layout = folds.study.layout
        assert layout.odds is not None
        self.odds = layout.odds
        self.in_sample = in_sample
        # Fitted distributions promise small gains that are only noise, and a narrower width skips those.
        self.penalised = not in_sample
        outcome = folds.table[layout.outcome].numbers()
        self.size = self.deviation = float(outcome.std()) or 1.0
        self.range = float(np.ptp(outcome)) or 1.0
        self.whole = np.array([2 * self.range])
        self.selection = any(
            position is None
            and folds.study.direction(rule) == folds.study.direction(folds.study.responses[0])
            for rule, position in folds.study.rules(MTS).items()
        )
        self.tie = 1e-14 * self.deviation if folds.sampling.exact else resolution(outcome) / 10
        model = _LocationScale(folds, outcome) if folds.strata is None else None
        self.parts = {}
        for arm in (0, 1):
            sign = 1 if arm == larger else -1
            y = sign * outcome
            knots = _knots(folds, y)
            if model is not None:
                cdfs, which = model.cdfs(y, sign, knots)
            else:
                cdfs, which = (_empirical if in_sample else _from_cells)(folds, y, knots)
            propensity = folds.propensities[:, arm]
            self.parts[arm] = _ArmGain(
                y, folds.arm == arm, propensity, knots, cdfs[arm], cdfs[1 - arm], which
            )
        self.arms = arms

    def multipliers(self, ratio: float) -> Floats:
        """Return the total widths to try, up to all of the outcome's range."""
        count = 2 + int(1.5 * math.log2(8 * self.range / self.deviation))
        return np.geomspace(self.deviation / 8, self.range, min(count, 24))

    def bound(self, point: Floats, sign: int, ratio: float, multipliers: Floats) -> Floats:
        """Return the scores, one line for each total width; with no budget, the whole range."""
        limit = float(point[self.odds])
        most = np.minimum(multipliers[:, 0], self.whole) if multipliers.size else self.whole
        scores = np.zeros((len(most), len(self.parts[0].y)))
        if math.isinf(limit):
            return scores - math.inf
        for part in map(self.parts.__getitem__, self.arms):
            anchors = dominance.choose_anchors(part.own, part.other, part.widths, limit, self.tie)
            scores += self._scored(part, partial(_least_gain, part, anchors, limit, most))
        return scores

    def misfit(self, point: Floats, multipliers: Floats) -> Floats:
        """Return the scores of the least share who break MTR, and with no share, of a breach of MTS."""
        limit = min(float(point[self.odds]), 1e12)
        parts = self.parts.values()
        breaking = sum(self._scored(part, partial(_least_breach, part, limit)) for part in parts)
        if self.selection and np.isinf(multipliers).all():
            for part in parts:
                anchors = dominance.choose_anchors(
                    part.own, part.other, part.widths, limit, self.tie
                )
                excess = partial(_excess_gain, part, anchors, limit, self.whole)
                breached = excess(slice(None), part.own, part.other)[0] > 1e-9 * self.deviation
                breaking = (
                    breaking + self._scored(part, excess) * breached[part.which] / self.deviation
                )
        return np.minimum(multipliers, 1.0).prod(axis=1)[:, None] * breaking

    def _scored(self, part: _ArmGain, bound: _LinearBound) -> Floats:
        """Return each row's scores: its fitted bound if it is in the arm, plus the correction."""
        fitted = bound(slice(None), part.own, part.other)[:, part.which]
        scores = part.rows * fitted
        for start in () if self.in_sample else range(0, len(part.y), _BLOCK):
            block = slice(start, start + _BLOCK)
            corrected = bound(part.which[block], *part.corrected(block))
            scores[:, block] += part.propensity[block] * (corrected - fitted[:, block])
        return scores


def _least_gain(
    part: _ArmGain,
    anchors: Anchors,
    limit: float,
    most: Floats,
    chosen: Chosen,
    own: Cdfs,
    other: Cdfs,
) -> Floats:
    return dominance.least_gain(anchors.take(chosen), own, other, part.widths, limit, most)


def _excess_gain(
    part: _ArmGain,
    anchors: Anchors,
    limit: float,
    most: Floats,
    chosen: Chosen,
    own: Cdfs,
    other: Cdfs,
) -> Floats:
    """MTS keeps the gain within the observed difference of means; return by how much it is beyond."""
    difference = (other.over - own.over) @ part.widths
    return _least_gain(part, anchors, limit, most, chosen, own, other) - difference


def _least_breach(part: _ArmGain, limit: float, chosen: Chosen, own: Cdfs, other: Cdfs) -> Floats:
    return dominance.worst_breach(
        part.own.take(chosen), part.other.take(chosen), limit, own, other
    )[None]
