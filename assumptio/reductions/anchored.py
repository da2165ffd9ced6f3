"""Tie a chain to the models that it contains, so that all of them have one baseline.

A chain C estimates each simpler model A in its own way, at the points where the other parameters are
neutral. The two differ by little, but they do differ: A may have another estimator, and it has
small-sample corrections that C lacks. So each end is

    C(all parameters) + A(A's parameters) - C(A's parameters, the others neutral),

and each margin of error is C's, times the ratio of A's to C's at that point. A ratio is treated by
its logarithm. With several such models, what they have in common is counted once.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from assumptio.results.protocols import Diagnostics, Proofs
from assumptio.results.sets import Sets
from assumptio.results.surface import StandardErrors, Surface
from assumptio.results.wrapper import Wrapper, distinct
from assumptio_solvers.arrays import Floats

_Ask = Callable[[Surface, Floats], Sets]


def _confidence(level: float, sides: int, surface: Surface, points: Floats) -> Sets:
    return surface.confidence(points, level, sides)


def _parameter_confidence(level: float, surface: Surface, points: Floats) -> Sets:
    return surface.parameter_confidence(points, level)


class Anchored(Wrapper):
    """``inner``, tied to a ``base`` with no parameters and to ``anchors`` with some of them.

    Unless ``rescales``, margins are left as they are away from the anchors' own points.
    """

    passes = (Diagnostics, Proofs)

    def __init__(
        self,
        inner: Surface,
        base: Surface | None,
        anchors: Sequence[Surface],
        *,
        logarithmic: bool,
        rescales: bool = True,
    ) -> None:
        self._inherit(inner)
        self.parameters = inner.parameters
        self.base = base
        self.anchors = anchors
        self.logarithmic = logarithmic
        self.rescales = rescales
        self.slow_confidence |= any(each.slow_confidence for each in anchors)
        self.slow_sets |= any(each.slow_sets for each in anchors)

    def lift(self, points: Floats) -> Floats:
        return points

    def _ends(self, sets: Sets) -> Floats:
        ends = np.array([sets.lower, sets.upper])
        return np.log(np.maximum(ends, 0)) if self.logarithmic else ends

    def _measure(self, surface: Surface, points: Floats, ask: _Ask | None) -> tuple[Floats, Floats]:
        """Return the two ends, and how far each confidence limit lies from its end."""
        ends = self._ends(surface.sets(points))
        if ask is None:
            return ends, np.zeros(ends.shape)
        return ends, np.nan_to_num(
            self._ends(ask(surface, points)) - ends, posinf=np.inf, neginf=-np.inf
        )

    def _columns(self, anchor: Surface) -> list[int]:
        return [self.names.index(name) for name in anchor.names]

    def _tie(
        self, anchor: Surface, points: Floats, ask: _Ask | None
    ) -> tuple[Floats, Floats, Floats]:
        """Return the anchor's ends less the chain's, the ratio of their margins, and its margins."""
        columns = self._columns(anchor)
        few, places = distinct(points[:, columns])
        there = np.tile(self.neutral, (len(few), 1))
        there[:, columns] = few
        ends, margins = self._measure(anchor, few, ask)
        own_ends, own_margins = self._measure(self.inner, there, ask)
        ratios = margins / own_margins
        ratios = np.where(np.isfinite(ratios) & (ratios > 0), ratios, np.nan)
        offsets = ends - own_ends
        offsets = np.where(np.isfinite(offsets), offsets, np.nan)
        return offsets[:, places], ratios[:, places], margins[:, places]

    def _tied(self, points: Floats, ask: _Ask | None) -> Sets:
        with np.errstate(all="ignore"):
            ends, margins = self._measure(self.inner, points, ask)
            common: Any = (0.0, 1.0)
            ties = []
            if self.base is not None:
                tie = self._tie(self.base, points[:1], ask)
                common = np.nan_to_num(tie[0]), np.nan_to_num(tie[1], nan=1.0)
                ties.append((self.base, tie))
            offsets, ratios = common
            for anchor in self.anchors:
                tie = self._tie(anchor, points, ask)
                offsets = offsets + np.nan_to_num(tie[0] - common[0])
                ratios = ratios * np.nan_to_num(tie[1] / common[1], nan=1.0)
                ties.append((anchor, tie))
            ends = np.sort(ends + offsets, axis=0)
            if self.rescales:
                margins = margins * ratios
            for anchor, (offset, _, anchor_errors) in ties:
                others = np.delete(points != self.neutral, self._columns(anchor), axis=1)
                margins = np.where(others.any(axis=1) | np.isnan(offset), margins, anchor_errors)
            limits = np.where(np.isinf(ends), ends, ends + margins)
            return Sets(*(np.exp(limits) if self.logarithmic else limits))

    def sets(self, points: Floats) -> Sets:
        return self._tied(points, None)

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        return self._tied(points, partial(_confidence, level, sides))

    def parameter_confidence(self, points: Floats, level: float) -> Sets:
        return self._tied(points, partial(_parameter_confidence, level))

    def tails(self, points: Floats, value: float) -> tuple[Floats, Floats]:
        return Surface.tails(self, points, value)

    def standard_errors(self, point: Floats) -> StandardErrors | None:
        tied = [each for each in (*self.anchors, self.base) if each is not None]
        for anchor in tied:
            if not np.delete(point != self.neutral, self._columns(anchor)).any():
                return anchor.standard_errors(point[self._columns(anchor)])
        inner_errors = self.inner.standard_errors(point)
        if inner_errors is None or not self.rescales or not tied:
            return inner_errors
        theirs = tied[-1].standard_errors(tied[-1].neutral)
        start = self.inner.standard_errors(self.neutral)
        if theirs is None or start is None or not start.lower * start.upper:
            return inner_errors
        lower = inner_errors.lower * theirs.lower / start.lower
        return StandardErrors(lower, inner_errors.upper * theirs.upper / start.upper, theirs.dof)
