"""The percentile bootstrap of the Hajek bounds, with the same draws at every Lambda.

A draw is a vector of masses on the rows. Logistic and least-squares models are refitted in each,
and move the original predictions by as much as their own change; other learners' are held.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import special

from assumptio.engines.weighting.nuisance import Nuisance
from assumptio.results.sets import Sets
from assumptio.work import progress
from assumptio_solvers.arrays import Floats, Mask
from assumptio_solvers.hajek import Extremes
from assumptio_solvers.logistic import refit_logistic

if TYPE_CHECKING:
    from assumptio.engines.weighting.hajek import HajekArm

_BLOCK_CELLS = 100_000  # draws times rows; a block this size stays in the processor's cache
_KEPT_CELLS = 10_000_000  # with more, the draws are made again rather than stored
_POINTS = 256
_FEW = 20  # a draw misses a group of this many units once in 500 million


class _Block(NamedTuple):
    level: Floats
    arms: list[Extremes]
    empty: Mask
    separated: Mask


class Bootstrap:
    """Resampled ends. A draw with an empty arm says nothing, so its ends are infinite."""

    def __init__(self, nuisance: Nuisance, arms: Sequence[HajekArm], draws: int) -> None:
        self.nuisance, self.sample, self.arms, self.draws = nuisance, nuisance.sample, arms, draws
        self._kept: list[_Block] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_kept": None}

    def _odds(self, masses: Floats) -> tuple[list[Floats], Mask]:
        """Return each arm's odds in each draw, and the draws in which the covariates separate."""
        nuisance, separated = self.nuisance, np.zeros(len(masses), dtype=bool)
        if nuisance.estimator.propensity is not None:
            return [each.odds for each in self.arms], separated
        odds: list[Floats] = []
        change, columns = np.empty(0), nuisance.standardised
        for each in self.arms:
            if odds and self.sample.two_arms:
                change = -change
            else:
                start = nuisance.whole_fit(each.arm).coefficients
                event = each.arm.rows.astype(float)
                refitted, failed = refit_logistic(columns.T, event, masses, start)
                change, separated = refitted - start, separated | failed
            logit = special.logit(nuisance.chance(each.arm)[each.rows])
            most, least = np.minimum(-special.logit(nuisance.floors(each.arm)), 300.0)
            odds.append(np.exp(np.clip(-logit - change @ columns[:, each.rows], -least, most)))
        return odds, separated

    def _residuals(self, each: HajekArm, masses: Floats) -> tuple[Floats, Floats]:
        """Return the arm's residuals in each draw, and the target's mean prediction."""
        target = masses * each.target
        target /= np.maximum(target.sum(axis=1, keepdims=True), 1e-300)
        level = target @ each.mean
        if each.basis is None:
            return each.residuals[None], level
        known, own = each.basis[:, each.rows], masses[:, each.rows] / masses.sum(axis=1)[:, None]
        y, within = self.sample.y[each.rows], each.share[each.rows]
        y = y - y.mean()
        left = y - known @ (within * y) / within.sum() @ known
        normal = (own[:, None, :] * known) @ known.T + 1e-12 * np.eye(len(known))
        change = np.linalg.solve(normal, ((own * left) @ known.T)[..., None])[..., 0]
        return each.residuals - change @ known, level + (target @ each.basis.T * change).sum(axis=1)

    def _block(self, masses: Floats) -> _Block:
        sample, level = self.sample, np.zeros(len(masses))
        groups = [rows for each in self.arms for rows in (each.arm.rows, each.target > 0)]
        empty = (masses @ np.array(groups, dtype=float).T == 0).any(axis=1)
        if sample.observed is not None:
            seen = masses * sample.observed
            level += seen @ sample.y / np.maximum(seen.sum(axis=1), 1e-300)
        (all_odds, separated), arms = self._odds(masses), []
        for each, odds in zip(self.arms, all_odds, strict=True):
            residuals, mean = self._residuals(each, masses)
            own = masses[:, each.rows]
            arms.append(Extremes.of(residuals, own * odds, own * each.own))
            level += each.arm.sign * mean
        return _Block(level, arms, empty, separated & ~empty)

    def _drawn(self) -> Iterator[_Block]:
        sampling = self.sample.sampling
        size = max(1, _BLOCK_CELLS // sampling.rows)
        with progress("Resampling", self.draws) as advance:
            for masses in sampling.resample(self.draws, self.nuisance.seed, size):
                yield self._block(masses)
                advance(len(masses))

    def _blocks(self) -> Iterable[_Block]:
        if self._kept is None and self.draws * self.sample.sampling.rows <= _KEPT_CELLS:
            self._kept = list(self._drawn())
        return self._drawn() if self._kept is None else self._kept

    def warnings(self) -> list[str]:
        """Count the draws that went wrong. Only a small group of rows can make one."""
        sample, sampling = self.sample, self.sample.sampling
        columns = sample.design.matrix
        rarest = np.inf
        for rows in (r for each in self.arms for r in (each.arm.rows, ~each.arm.rows)):
            units = np.ones(rows.sum()) if sampling.counts is None else sampling.counts[rows]
            part = columns[rows]
            varying = np.minimum(units @ (part > part.min(0)), units @ (part < part.max(0)))
            rarest = min(rarest, units.sum() / (columns.shape[1] + 1), *varying)
        if rarest >= _FEW and sampling.cluster is None:
            return []
        counts = np.sum([(b.empty.sum(), b.separated.sum()) for b in self._blocks()], axis=0)
        faults = (
            "had an empty arm, and count as unbounded",
            "had covariates that separate the arms, and use the limiting propensities",
        )
        return [
            f"{count:,} of {self.draws:,} bootstrap draws {fault}."
            for count, fault in zip(counts, faults, strict=True)
            if count
        ]

    def _outward(self, limits: Floats) -> Floats:
        """Return minus the lower end and the upper end, sorted along axis 1, the draws."""
        found = []
        for block in self._blocks():
            ends = block.level[:, None] + sum(
                each.arm.sign * extremes(limits)[:: each.arm.sign]
                for each, extremes in zip(self.arms, block.arms, strict=True)
            )
            ends[0] *= -1
            ends[:, block.empty] = np.inf
            found.append(ends)
        return np.sort(np.concatenate(found, axis=1), axis=1)

    def _batches(self, limits: Floats) -> Iterator[Floats]:
        return (self._outward(limits[at : at + _POINTS]) for at in range(0, len(limits), _POINTS))

    def limits(self, limits: Floats, tail: float) -> Sets:
        """Return the ``tail`` quantile of the lower ends, and its mirror among the upper ends."""
        rank, share = divmod((1 - tail) * (self.draws - 1), 1)
        pair = [int(rank), min(int(rank) + (share > 0), self.draws - 1)]
        low, high = np.concatenate([b[:, pair] for b in self._batches(limits)], 2).swapaxes(0, 1)
        with np.errstate(invalid="ignore"):
            lower, upper = np.where(np.isinf(high), high, low + share * (high - low))
        return Sets(-lower, upper)

    def tails(self, limits: Floats, value: float) -> tuple[Floats, Floats]:
        """Return the shares of draws whose ends reach ``value``, counting the sample as one."""
        edge = np.array([-value, value])[:, None, None]
        reached = np.concatenate([(b >= edge).sum(axis=1) for b in self._batches(limits)], axis=1)
        below, above = (reached + 1) / (self.draws + 1)
        return below, above
