"""A declared statistic on given sets: its scores at any effect, and the effects that it rejects."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy import optimize

from assumptio.errors import InputError, Refused
from assumptio.language.matched import AlignedRanks, MTest, Sign, Statistic, UStatistic, Wilcoxon
from assumptio.work import Memo
from assumptio_solvers import scoring
from assumptio_solvers.arrays import Floats
from assumptio_solvers.separable import RankScores, Scores, SignScores
from assumptio_solvers.strata import CountScores, StrataScores

EXACT_BY_DEFAULT = 30
MAX_EXACT = 2_000
FINITE_BY_DEFAULT = 50
MAX_DIFFERENCES = 20_000_000  # within sets, all of which an M-test holds at once
_KEPT_SCORES = 500_000  # units' scores that are remembered between searches
_MOST_COUNTED = 20_000  # units in the strata's smaller arms, for an exact test
MANTEL_HAENSZEL = MTest(trim=np.inf)
Margin = Callable[[Scores], float]


class Shapes(NamedTuple):
    """How many of each block's first columns are ``singled`` out, and each set's ``treated`` units.

    ``idle`` holds the outcomes of the sets that lack an arm, each less its set's mean.
    """

    singled: Sequence[int]
    treated: Sequence[Floats]
    idle: Floats


class Test(ABC):
    """Scores for "the effect is greater". ``blocks`` hold outcomes, the treated units' first.

    ``inflation`` multiplies the variance, where the outcomes carry the error of an adjustment.
    """

    #: Whether its scores change in steps as the effect does.
    stepped = False
    exact = False

    def __init__(
        self, blocks: Sequence[Floats], inflation: float, singled: Sequence[int] = ()
    ) -> None:
        self.blocks = blocks
        self.inflation = inflation
        self.singled = singled or [1] * len(blocks)
        self.stratified = max(self.singled) > 1
        gaps = (
            block[:, :count].mean(axis=1, keepdims=True) - block[:, count:]
            for block, count in zip(blocks, self.singled, strict=True)
        )
        #: Treated less control outcomes, which say where to look for an effect.
        self.contrasts = np.sort(np.concatenate(list(gaps), axis=None))
        #: A difference in outcomes this small may be rounding alone.
        self.rounding = 4 * np.finfo(float).eps * max(np.abs(block).max() for block in blocks)
        self._known: Memo[Scores] = Memo(_KEPT_SCORES // sum(block.size for block in blocks))

    @cached_property
    def differences(self) -> scoring.Differences:
        sizes = [block.shape[1] for block in self.blocks]
        if sum(b.size * (b.shape[1] - 1) // 2 for b in self.blocks) > MAX_DIFFERENCES:
            raise InputError(
                f"The sets hold more than {MAX_DIFFERENCES:,} differences, which is the limit for "
                f"this statistic; the largest has {max(sizes):,} units. Use smaller sets, or "
                "Rosenbaum(AlignedRanks())."
            )
        return scoring.Differences(self.blocks, self.singled)

    def aligned(self, effect: float) -> list[Floats]:
        """Return the outcomes without an effect, each less its set's mean."""
        untreated = (
            block - effect * (np.arange(block.shape[1]) < count)
            for block, count in zip(self.blocks, self.singled, strict=True)
        )
        return [block - block.mean(axis=1, keepdims=True) for block in untreated]

    def scores(self, effect: float) -> Scores:
        return self._known.get(effect, lambda: self._score(effect))

    @abstractmethod
    def _score(self, effect: float) -> Scores: ...

    def last_rejected(self, margin: Margin) -> float:
        """Return the effect below which ``margin`` is positive."""
        centre = float(np.median(self.contrasts))
        spread = float(np.abs(self.contrasts - centre).mean())
        if spread <= self.rounding:
            spread = abs(centre) or 1.0
        at = cache(lambda steps: margin(self.scores(centre + steps * spread)))
        # Walk outward until the verdict turns. Far enough out, the scores no longer change.
        rejected = at(0.0) > 0
        near = 0.0
        far = 0.25 if rejected else -0.25
        while (at(far) > 0) == rejected:
            if abs(far) > 1e9:
                return far * np.inf
            near = far
            far = far * (2 if abs(far) < 16 else 64)
        return float(centre + spread * optimize.brentq(at, near, far, xtol=1e-12, maxiter=500))


class Huber(Test):
    """An M-statistic."""

    def __init__(
        self, declared: MTest, blocks: Sequence[Floats], shapes: Shapes, inflation: float
    ) -> None:
        super().__init__(blocks, inflation, shapes.singled)
        self.declared = declared
        #: Whether, at no effect, the statistic is the number of events among the treated.
        self.counts_events = (
            self.stratified
            and declared == MANTEL_HAENSZEL
            and inflation == 1
            and all(np.isin(block - block.min(axis=1)[:, None], (0, 1)).all() for block in blocks)
            and np.dot(shapes.singled, list(map(len, blocks))) <= _MOST_COUNTED
        )
        if declared.m is not None and self.stratified:
            raise Refused(
                f"MTest(m={declared.m}) needs sets with one unit alone in its arm. Drop m=."
            )
        if declared.m is not None and len(blocks) > 1:
            raise Refused(
                f"MTest(m={declared.m}) needs sets of one size, and these have from "
                f"{blocks[0].shape[1]} to {blocks[-1].shape[1]} units. Drop m=, or match at a "
                "fixed ratio."
            )
        everyone = sum(counts.sum() for counts in shapes.treated)
        self.divisors = [
            np.full((len(block), 1), block.shape[1])
            if declared.set_weights == "efficient"
            else (block.shape[1] - counts[:, None]) * everyone
            for block, counts in zip(blocks, shapes.treated, strict=True)
        ]

    def scale(self, effect: float) -> float:
        return scoring.pooled_scale(self.differences.less(effect), self.declared.quantile)

    def _score(self, effect: float) -> Scores:
        if self.stratified:
            return self._stratified_score(effect)
        test = self.declared
        terms = self.differences.less(effect)
        scale = 1.0
        if test.scaled:
            scale = scoring.pooled_scale(terms, test.quantile)
            terms = scoring.psi(terms, scale, test.inner, test.trim)
        blocks = self.differences.summed(terms)
        blocks = [block / divisor for block, divisor in zip(blocks, self.divisors, strict=True)]
        if test.m is not None:
            ranges = np.ptp(blocks[0], axis=1)
            # Rounding in the outcomes must not break ties, whatever their unit and origin.
            slope = 1 / ((test.trim - test.inner) * scale or np.inf) if test.trim < np.inf else 1.0
            rounding = self.differences.noise.reshape(len(ranges), -1).sum(axis=1)
            noise = 1e-13 * ranges + 2 * slope * rounding / self.divisors[0][:, 0]
            shares = scoring.average_ranks(ranges, noise) / len(ranges)
            blocks = [blocks[0] * scoring.limit_scores(shares, test.m)[:, None]]
        return Scores(blocks, self.inflation)

    def _stratified_score(self, effect: float) -> Scores:
        test = self.declared
        if test.scaled:
            terms = scoring.psi(
                self.differences.less(effect), self.scale(effect), test.inner, test.trim
            )
            sums = self.differences.summed(terms)
        else:  # a unit's raw differences add up to this, so a large stratum needs none of them
            sums = [block * block.shape[1] for block in self.aligned(effect)]
        blocks = [block / divisor for block, divisor in zip(sums, self.divisors, strict=True)]
        kind = CountScores if self.counts_events and not effect else StrataScores
        return kind(blocks, self.singled, self.inflation)

    def last_rejected(self, margin: Margin) -> float:
        end = super().last_rejected(margin)
        # An interval does not leave out a zero that the exact test keeps.
        return min(end, 0.0) if self.counts_events and margin(self.scores(0.0)) <= 0 else end


class Aligned(Test):
    """The ranks, over all rows, of outcomes less their set's mean."""

    stepped = True

    def __init__(self, blocks: Sequence[Floats], shapes: Shapes, inflation: float) -> None:
        super().__init__(blocks, inflation, shapes.singled)
        self.idle = shapes.idle
        arms = zip(shapes.treated, shapes.singled, strict=True)
        #: Which sets were negated, because their controls are the fewer.
        self.signs = [np.where(treated == count, 1, -1)[:, None] for treated, count in arms]

    def _score(self, effect: float) -> Scores:
        aligned = [s * block for s, block in zip(self.signs, self.aligned(effect), strict=True)]
        everyone = np.concatenate([*aligned, self.idle], axis=None)
        ranks = scoring.average_ranks(everyone, 10 * self.rounding)
        parts = np.split(ranks, np.cumsum([block.size for block in aligned]))
        scores = [s * part.reshape(len(s), -1) for s, part in zip(self.signs, parts, strict=False)]
        return StrataScores(scores, self.singled, self.inflation)

    def last_rejected(self, margin: Margin) -> float:
        end = super().last_rejected(margin)
        # An end that differs from zero by rounding alone must not take a side.
        return end if abs(end) > 1e5 * self.rounding else 0.0


class SignedRank(Test):
    """A statistic for pairs whose scores depend on the ranks of absolute differences."""

    stepped = True

    def __init__(self, declared: Statistic, blocks: Sequence[Floats], inflation: float) -> None:
        if [block.shape[1] for block in blocks] != [2]:
            raise Refused(
                f"{declared!r} needs pairs, and these sets have up to {blocks[-1].shape[1]} units. "
                "Use MTest() or AlignedRanks(), or match with controls=1."
            )
        super().__init__(blocks, inflation)
        self.declared = declared
        n = len(self.contrasts)
        self.kind: type[Scores] = SignScores if isinstance(declared, Sign) else Scores
        self.chooses = isinstance(declared, Wilcoxon) and declared.exact is None
        if isinstance(declared, Wilcoxon):
            if declared.exact and n > MAX_EXACT:
                raise InputError(
                    f"The exact test is limited to {MAX_EXACT:,} pairs, and there are {n:,}. "
                    "Use Wilcoxon(exact=False)."
                )
            if declared.exact or (self.chooses and n <= EXACT_BY_DEFAULT):
                self.kind = RankScores
        self.exact = self.kind is not Scores
        self.finite = False
        if isinstance(declared, UStatistic):
            small = declared.scores is None and declared.m <= n <= FINITE_BY_DEFAULT
            self.finite = small or declared.scores == "finite"
            if self.finite and n < declared.m:
                raise InputError(
                    f"{declared!r} needs at least {declared.m} pairs, and there are {n}. "
                    "Use scores='limit', or a smaller m."
                )

    def _score(self, effect: float) -> Scores:
        test = self.declared
        differences = self.differences.less(effect)
        sizes: Floats = np.ones(len(differences))
        if not isinstance(test, Sign):
            noise = np.where(differences == 0, 0, self.differences.noise)
            sizes = scoring.average_ranks(np.abs(differences), noise)
        if isinstance(test, Wilcoxon) and test.zeros == "drop":
            sizes -= (differences == 0).sum()
        if isinstance(test, UStatistic) and self.finite:
            sizes = scoring.finite_scores(sizes, test.orders)
        elif isinstance(test, UStatistic):
            sizes = scoring.limit_scores(sizes / len(sizes), test.orders)
        # Ties leave few signs to vary, and the normal tail of a few is far too thin.
        few = self.chooses and np.count_nonzero(differences) <= EXACT_BY_DEFAULT
        return (RankScores if few else self.kind)(
            [np.outer(np.sign(differences) * sizes, [0.5, -0.5])], self.inflation
        )

    def _steps_around(self, effect: float) -> tuple[float, float]:
        """Return the nearest averages of two differences, at or below an effect and above it."""
        d = self.contrasts
        padded = np.concatenate([[-np.inf], d, [np.inf]])
        places = np.searchsorted(d, 2 * effect - d, side="right")
        return float((d + padded[places]).max() / 2), float((d + padded[places + 1]).min() / 2)

    def last_rejected(self, margin: Margin) -> float:
        """Bisect over the averages of two differences, between which no score changes."""
        low = float(self.contrasts[0])
        high = float(self.contrasts[-1])
        beyond = max(abs(low), abs(high)) or 1.0
        if margin(self.scores(low - beyond)) <= 0:
            return -np.inf
        if margin(self.scores(high + beyond)) > 0:
            return np.inf
        while high - low > 8 * np.spacing(max(abs(low), abs(high))):
            middle = (low + high) / 2
            below, above = self._steps_around(middle)
            if margin(self.scores((below + above) / 2)) > 0:
                low = max(above, middle)
            else:
                high = min(below, middle)
        # An end that differs from zero by the outcomes' rounding alone must not take a side.
        return high if abs(high) > np.median(self.differences.noise) else 0.0


def fit_test(
    declared: Statistic,
    blocks: Sequence[Floats],
    shapes: Shapes | None = None,
    inflation: float = 1.0,
) -> Test:
    """Put a statistic to blocks of outcomes. By default each set has one treated unit."""
    shapes = shapes or Shapes([1] * len(blocks), [np.ones(len(b)) for b in blocks], np.empty(0))
    if isinstance(declared, MTest):
        return Huber(declared, blocks, shapes, inflation)
    if isinstance(declared, AlignedRanks):
        return Aligned(blocks, shapes, inflation)
    return SignedRank(declared, blocks, inflation)
