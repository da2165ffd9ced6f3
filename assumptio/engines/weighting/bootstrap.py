"""The percentile bootstrap of the Hajek bounds, with the same draws at every Lambda.

A draw is a vector of masses on the rows. A logistic propensity and a least-squares outcome model
that were fitted in sample are refitted in each; other learners' predictions are held.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from assumptio.engines.weighting.hajek_arm import HajekArm
from assumptio.errors import Refused
from assumptio.estimation.nuisances import Nuisances
from assumptio.results.sets import Sets
from assumptio.work import progress
from assumptio_solvers.arrays import Floats, Mask
from assumptio_solvers.hajek import Extremes
from assumptio_solvers.logistic import refit_logistic

_BLOCK_CELLS = 100_000  # draws times rows; a block this size stays in the processor's cache
_KEPT_CELLS = 10_000_000  # with more, the draws are made again rather than stored
_POINTS = 256
_FEW = 20  # a draw misses a group of this many units once in 500 million


class _Resamples(NamedTuple):
    level: Floats
    arms: list[Extremes]
    empty: Mask
    separated: Mask


class Bootstrap:
    """Resampled ends. A draw with an empty arm says nothing, so its ends are infinite."""

    def __init__(
        self, nuisances: Nuisances, arms: Sequence[HajekArm], baseline: float, draws: int
    ) -> None:
        self.nuisances = nuisances
        self.sampling = nuisances.table.sampling
        self.arms = arms
        self.draws = draws
        # The treated of an ATT are simply seen.
        self.seen = None if arms[0].part.with_rows else nuisances.population
        # This moves the draws to the study's own estimate, if that is not the weighted mean.
        self.offset = baseline - sum(each.part.sign * float(each.neutral.value) for each in arms)
        self.offset -= float(self._seen_mean(self.sampling.mass[None])[0])
        self._kept: list[_Resamples] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_kept": None}

    def _seen_mean(self, masses: Floats) -> Floats:
        if self.seen is None:
            return np.zeros(len(masses))
        seen_masses = masses * self.seen
        return seen_masses @ self.nuisances.outcome / np.maximum(seen_masses.sum(axis=1), 1e-300)

    def _odds(self, masses: Floats) -> tuple[list[Floats], Mask]:
        """Return each arm's odds in each draw, and the draws in which the covariates separate."""
        separated = np.zeros(len(masses), dtype=bool)
        odds = []
        refits: dict[int, Floats] = {}
        for each in self.arms:
            if each.weighting.model is None:
                odds.append(each.weighting.odds[each.rows])
                continue
            model, sign = each.weighting.model
            if id(model) not in refits:  # two arms share one model
                start = model.fit.coefficients
                refits[id(model)], failed = refit_logistic(
                    model.regressors.T, model.rows * 1.0, masses, start
                )
                separated |= failed
            logits = sign * (refits[id(model)] @ model.regressors[:, each.rows])
            least, most = np.clip(special.logit(each.weighting.bounds), -300.0, 300.0)
            odds.append(np.exp(-np.clip(logits, least, most)))
        return odds, separated

    def _residuals(self, each: HajekArm, masses: Floats) -> tuple[Floats, Floats]:
        """Return the arm's residuals in each draw, and the target's mean prediction."""
        residuals = each.residuals[each.rows]
        if each.mean is None:
            return residuals[None], np.zeros(len(masses))
        target = masses * self.nuisances.population
        target /= np.maximum(target.sum(axis=1, keepdims=True), 1e-300)
        level = target @ each.mean
        if each.basis is None:
            return residuals[None], level
        known = each.basis[:, each.rows]
        arm_masses = masses[:, each.rows] / masses.sum(axis=1)[:, None]
        normal = (arm_masses[:, None, :] * known) @ known.T + 1e-12 * np.eye(len(known))
        change = np.linalg.solve(normal, ((arm_masses * residuals) @ known.T)[..., None])[..., 0]
        return residuals - change @ known, level + (target @ each.basis.T * change).sum(axis=1)

    def _block(self, masses: Floats) -> _Resamples:
        groups = [self.nuisances.population, *(each.part.rows for each in self.arms)]
        empty = (masses @ np.array(groups, dtype=float).T == 0).any(axis=1)
        level = self.offset + self._seen_mean(masses)
        all_odds, separated = self._odds(masses)
        arms = []
        for each, odds in zip(self.arms, all_odds, strict=True):
            residuals, mean = self._residuals(each, masses)
            arm_masses = masses[:, each.rows]
            arms.append(Extremes.of(residuals, arm_masses * odds, arm_masses * each.part.with_rows))
            level += each.part.sign * mean
        return _Resamples(level, arms, empty, separated & ~empty)

    def _drawn(self) -> Iterator[_Resamples]:
        design = self.nuisances.design
        if design.obstacle or len(design.groupings) > 1:
            raise Refused(
                design.obstacle
                or "The bootstrap draws one kind of cluster, not two. Drop draws=, and the interval "
                "comes from influence values."
            )
        if design.survey is not None:
            raise Refused(
                "The bootstrap would ignore the survey's design. Drop draws=, and the interval "
                "comes from influence values."
            )
        size = max(1, _BLOCK_CELLS // self.sampling.rows)
        with progress("Resampling", self.draws) as advance:
            for masses in self.sampling.resample(self.draws, self.nuisances.seed, size):
                yield self._block(masses)
                advance(len(masses))

    def _blocks(self) -> Iterable[_Resamples]:
        if self._kept is None and self.draws * self.sampling.rows <= _KEPT_CELLS:
            self._kept = list(self._drawn())
        return self._drawn() if self._kept is None else self._kept

    def warnings(self) -> list[str]:
        """Count the draws that went wrong. Only a small group of rows can make one."""
        sampling = self.sampling
        design = self.nuisances.design
        if design.obstacle or design.survey or len(design.groupings) > 1:
            return []
        columns = self.nuisances.equation(self.arms[0].part.variables).design.matrix
        rarest = np.inf
        for rows in (r for each in self.arms for r in (each.part.rows, ~each.part.rows)):
            units = sampling.row_units[rows]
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
        by_limit = []
        for block in self._blocks():
            ends = block.level[:, None] + sum(
                each.part.sign * extremes(limits)[:: each.part.sign]
                for each, extremes in zip(self.arms, block.arms, strict=True)
            )
            ends[0] *= -1
            ends[:, block.empty] = np.inf
            by_limit.append(ends)
        return np.sort(np.concatenate(by_limit, axis=1), axis=1)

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
