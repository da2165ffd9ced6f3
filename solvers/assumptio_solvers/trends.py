"""Restrictions on a difference in trends, and the effects that they allow.

An event study's coefficients are b = tau + delta: the effects, which are 0 before treatment, and
the difference in trends. The P earlier coefficients come first, oldest first, and then the T later
ones. The reference period lies between, and has delta = 0. The target is theta = l' tau.

A restriction limits the differences of delta of some order: its gaps (0), its steps (1) or its
changes of slope (2). Let u be the T such differences of b that reach a later period, and w be l
summed from the right, once for each order. If each of delta's is at most h in size, then

    theta lies in  w'u +- h * sum |w|.

For an absolute limit M, h = M. For a relative one, h = M * max |earlier differences|, and the
restriction is a union of polyhedra: one for each earlier difference and each sign, called a piece.
A sign or a direction for delta adds rows to each polyhedron, and the ends are linear programs.

Source: Rambachan and Roth (2023), Review of Economic Studies 90, 2555-2591, section 2.
"""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import lcm

import numpy as np
from scipy import sparse

from assumptio_solvers.arrays import Floats
from assumptio_solvers.linear_programs import LinearProgram, WarmBounds
from assumptio_solvers.vertices import TooMany, extreme_rays

_MOST_RAYS = 400
_MOST_WORK = 2e9


@dataclass(frozen=True, eq=False)
class TrendRestriction:
    """A restriction on delta, with the ``weights`` l of the target. Each row is a line over b.

    ``sign`` times every later delta is not negative, and nor is ``monotone`` times every step.
    Either is 0 where nothing is said.
    """

    earlier: int
    weights: Floats
    order: int
    relative: bool
    sign: int = 0
    monotone: int = 0

    def _differences(self, order: int) -> Floats:
        size = self.earlier + len(self.weights)
        with_reference = np.insert(np.eye(size), self.earlier, 0.0, axis=0)
        return np.diff(with_reference, order, axis=0)

    @cached_property
    def later_rows(self) -> Floats:
        return self._differences(self.order)[-len(self.weights) :]

    @cached_property
    def earlier_rows(self) -> Floats:
        return self._differences(self.order)[: -len(self.weights)]

    @cached_property
    def summed_weights(self) -> Floats:
        """The w with which the later differences add up to the target."""
        weights = self.weights
        for _ in range(self.order):
            weights = np.cumsum(weights[::-1])[::-1]
        return np.where(np.abs(weights) < 1e-13 * np.abs(self.weights).max(), 0.0, weights)

    @cached_property
    def centre(self) -> Floats:
        """The line w'u."""
        return self.summed_weights @ self.later_rows

    @cached_property
    def reach(self) -> float:
        """How far the target moves for each unit of h."""
        return float(np.abs(self.summed_weights).sum())

    @cached_property
    def pieces(self) -> Floats:
        """The lines of which the greatest, times the limit, is h."""
        return np.vstack([self.earlier_rows, -self.earlier_rows])

    @cached_property
    def shape_rows(self) -> Floats:
        """The lines that reach a later period, and that the sign and direction keep at most 0."""
        later = len(self.weights)
        rows: list[Floats] = [np.empty((0, self.earlier + later))]
        for order, direction in enumerate([self.sign, self.monotone]):
            if direction:
                rows.append(-direction * self._differences(order)[-later:])
        return np.vstack(rows)

    @cached_property
    def testable_rows(self) -> tuple[Floats, Floats]:
        """Return (A, c): some delta meets the restriction just if A b <= c times the limit."""
        rows: list[Floats] = [np.empty((0, self.later_rows.shape[1]))]
        multiples = []
        steps = self._differences(1)[: self.earlier]
        if self.order == 2 and not self.relative:
            rows.append(self.pieces)
            if self.sign:  # the last earlier slope can be turned by one limit, and no more
                rows.append(-self.sign * steps[-1:])
            multiples += [1.0] * sum(map(len, rows))
        if self.monotone:
            rows.append(-self.monotone * steps)
            multiples += [0.0] * len(steps)
        return np.vstack(rows), np.array(multiples)

    def allowance(self, coefficients: Floats, limits: Floats) -> Floats:
        """Return h at each limit, for one line of coefficients or for one at each limit."""
        if not self.relative:
            return limits
        largest = (coefficients @ self.pieces.T).max(axis=-1)
        return np.where(largest > 0, limits, 0.0) * largest

    def identified(self, coefficients: Floats, limits: Floats) -> tuple[Floats, Floats]:
        """Return the target's ends at each limit. Each has a line of coefficients that fits it."""
        allowance = self.allowance(coefficients, limits)
        if not self.shape_rows.size:
            centre = coefficients @ self.centre
            return centre - allowance * self.reach, centre + allowance * self.reach
        ends = [self._program_ends(*pair) for pair in zip(coefficients, allowance, strict=True)]
        lower, upper = np.reshape(ends, (-1, 2)).T
        return lower, upper

    def _program_ends(self, coefficients: Floats, allowance: float) -> tuple[float, float]:
        """Solve for the later deltas, in units of the allowance."""
        earlier = self.earlier
        estimate = float(self.weights @ coefficients[earlier:])
        if allowance == 0:
            return (float(self.centre @ coefficients),) * 2
        rows = self.shape_rows
        room = np.zeros(len(rows))
        if np.isfinite(allowance):
            rows = np.vstack([rows, self.later_rows, -self.later_rows])
            room = np.append(room, np.ones(2 * len(self.weights)))
        unit = allowance if np.isfinite(allowance) else 1.0
        constant = room - rows[:, :earlier] @ coefficients[:earlier] / unit
        size = np.abs(self.weights).max()
        program = LinearProgram(
            sparse.csc_array(-rows[:, earlier:]),
            constant,
            equal=np.zeros(len(rows), dtype=bool),
            free=np.ones(len(self.weights), dtype=bool),
            cost=np.append(self.weights / size, 0.0),
        )
        least, greatest = WarmBounds(program).at(constant)
        return estimate - greatest * unit * size, estimate - least * unit * size

    @cached_property
    def rays(self) -> Floats | None:
        """The extreme rays (y, lambda) of y >= 0 with y'A = lambda l', or None if too many.

        A holds the later columns of the rows: ``later_rows``, their negatives, and ``shape_rows``.
        """
        later = len(self.weights)
        inverse = np.linalg.inv(self.later_rows[:, self.earlier :])
        shape = np.rint(self.shape_rows[:, self.earlier :] @ inverse).astype(np.int64)
        size = np.abs(self.summed_weights).max()
        fractions = [Fraction(w / size).limit_denominator(10**9) for w in self.summed_weights]
        denominator = lcm(*(each.denominator for each in fractions))
        whole = np.array([[int(each * denominator)] for each in fractions], dtype=object)

        # The multipliers of the first rows follow from those of the others, and from lambda.
        free = later + len(shape)
        first = np.hstack([np.eye(later, dtype=int), -shape.T, whole])
        limits = np.vstack([first, np.eye(free, free + 1, dtype=int)])
        try:
            rays = extreme_rays(limits, _MOST_RAYS, _MOST_WORK).astype(object)
        except TooMany:
            return None
        multipliers = rays @ limits.T
        slopes = rays[:, -1:] * denominator
        scaled = np.hstack([multipliers, slopes]) / multipliers.max(axis=1, keepdims=True)
        return scaled.astype(float) / np.append(np.ones(len(limits)), size)
