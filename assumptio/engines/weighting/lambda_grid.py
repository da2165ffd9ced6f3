"""Sets that are nested in Lambda, from estimates that need not be.

An estimate jumps a little whenever a fitted quantile passes a row, so it can narrow as Lambda
grows. A limit's answer is the worst case over smaller values, which is taken over a fixed grid
of them. Between knots the answer is either interpolated, which nests it exactly, or estimated
afresh. Either way it does not depend on which other values were asked for.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from assumptio.engines.weighting.ends import Ends, Envelope
from assumptio.engines.weighting.surface import LambdaSurface
from assumptio.inference.intervals import Uncertainty
from assumptio.results.normal import distribution, imbens_manski, quantile
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, StandardErrors
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.envelopes import LARGEST
from assumptio_solvers.log_grid import brackets
from assumptio_solvers.roots import boundary

_OUTWARD = np.array([-1.0, 1.0])
_THIN_TAIL = 5  # rows for each coefficient
_THIRD_LEVEL = (
    "Each level's bound is attained alone. With a third level, whose odds are limited too, one "
    "hidden variable may not attain both at once."
)


@dataclass(frozen=True)
class Grid:
    """How a method's estimates are laid along Lambda.

    ``interpolates`` says which answers come from the knots alone, of which there are ``density``
    to a doubling at first. ``nested`` says that the estimates are nested as they stand. Past
    ``reach`` nothing is fitted. The smallest arm has ``rows`` rows for each coefficient fitted.
    """

    interpolates: Literal["nothing", "limits", "everything"]
    nested: bool = False
    reach: float = np.inf
    rows: float = np.inf
    density: int = 8

    def knots(self) -> Floats:
        """Return the grid, which thins out where few rows are left in the tails."""
        if self.interpolates == "nothing":
            doublings = np.append(np.arange(0, 4, 0.5), np.arange(4, 21))
        else:
            spans = ((0, 2, 1), (2, 4, 2), (4, 8, 4), (8, 20, 8))
            steps = [np.arange(low, high, step / self.density) for low, high, step in spans]
            doublings = np.concatenate(steps)
        knots = 2.0**doublings
        return np.append(knots[knots < self.reach], [self.reach] * bool(self.reach < np.inf))


class GridSurface(LambdaSurface):
    """Bounds with normal ends. ``worst`` holds those from the outcome's range, where it has one."""

    def __init__(
        self, envelope: Envelope, grid: Grid, reason: str, worst: Ends | None = None
    ) -> None:
        self.envelope = envelope
        self.grid = grid
        self.reason = reason
        self.worst = worst
        self.monotone = grid.nested or grid.interpolates == "everything"
        exact = envelope.baseline.design.sampling.exact
        self.monotone_confidence = grid.interpolates != "nothing" or (grid.nested and exact)
        self._knots = grid.knots()
        # Each entry depends on its key alone, so threads can only ever store the same thing.
        self._at_knots = {0: envelope.at(1.0)}
        self._between: dict[float, Ends] = {}
        self.dof = self._at_knots[0].moments.dof

    def _knot(self, index: int) -> Ends:
        for step in range(min(len(self._at_knots), index + 1), index + 1):
            ends = self.envelope.at(float(self._knots[step]), self._at_knots[step - 1].fits)
            self._at_knots.setdefault(step, ends)
        return self._at_knots[index]

    def _afresh(self, limit: float, below: int) -> Ends:
        if limit == self._knots[below]:
            return self._knot(below)
        if limit not in self._between:
            self._between[limit] = self.envelope.at(limit, self._knot(below).fits)._replace(
                fits=None
            )
        return self._between[limit]

    def _widths(self, ends: list[Ends], critical: Floats) -> Floats:
        """Return how far out each end lies, shaped (points or 1, ends given or 1, 2)."""
        outward = _OUTWARD * np.array([each.values for each in ends])
        if not critical.any():
            return outward + critical
        errors = Uncertainty.stack([each.moments.each for each in ends])
        return outward + errors.margin(critical, _OUTWARD)

    def standard_errors(self, point: Floats) -> StandardErrors | None:
        limit = min(float(point[0]), LARGEST)
        if limit > self.grid.reach:
            return None
        (below,), (above,), (share,) = brackets(self._knots, np.array([limit]))
        if self.grid.interpolates == "nothing" or below == above:
            errors = self._afresh(limit, below).moments.each.se
        else:
            low, high = (self._knot(index).moments.each.se for index in (below, above))
            errors = low + share * (high - low)
        return StandardErrors(float(errors[0]), float(errors[1]), self.dof)

    def _outward(self, limits: Floats, critical: Floats, interpolate: bool) -> Floats:
        """Return minus the lower end and the upper end, each moved by ``critical`` errors."""
        each = np.arange(len(limits))
        below, above, share = brackets(self._knots, limits)
        if not interpolate:
            above = below
        at_each = [self._knot(index) for index in range(int(above.max()) + 1)]
        hull = np.maximum.accumulate(self._widths(at_each, critical[:, None, None]), axis=1)
        low = hull[each, below]
        high = hull[each, above]
        if not interpolate:
            fresh = list(map(self._afresh, limits.tolist(), below.tolist()))
            return np.maximum(low, self._widths(fresh, critical[:, None]))
        return np.minimum(low + share[:, None] * (high - low), high)

    def _limits(self, points: Floats, critical: Floats | float) -> Sets:
        asked = points[:, 0]
        grid = self.grid
        critical = np.broadcast_to(critical, len(asked))
        limits = np.minimum(asked, min(grid.reach, LARGEST))
        noisy = bool(critical.any())
        estimated = self._outward(limits, 0 * critical, grid.interpolates == "everything")
        if noisy:
            moved = self._outward(limits, critical, grid.interpolates != "nothing")
            estimated = np.where(critical[:, None] > 0, np.maximum(estimated, moved), moved)
        if (far := asked > grid.reach).any():
            # Shrinking the weights toward 1 shows that a radius grows no faster than Lambda - 1.
            start = _OUTWARD * self._at_knots[0].values
            growth = (np.minimum(asked[far], LARGEST) - grid.reach) / (grid.reach - 1)
            radius = np.maximum(estimated[far] - start, 0)
            endless = np.isinf(asked[far])[:, None] & (radius > 0)
            estimated[far] = np.where(endless, np.inf, estimated[far] + growth[:, None] * radius)
        if self.worst is not None:
            widest = self._widths([self.worst], np.maximum(critical, 0)[:, None])
            estimated = np.clip(estimated, -widest[:, ::-1], widest)
        return Sets(-estimated[:, 0], estimated[:, 1])

    def sets(self, points: Floats) -> Sets:
        return self._limits(points, 0.0)

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        return self._limits(points, quantile(level, sides, self.dof))

    def parameter_confidence(self, points: Floats, level: float) -> Sets:
        sets = self.sets(points)
        moved = self._limits(points, 1.0)
        with np.errstate(invalid="ignore"):
            error = np.fmax(sets.lower - moved.lower, moved.upper - sets.upper)
        critical = imbens_manski(sets.upper - sets.lower, error, level, self.dof)
        return self._limits(points, critical)

    def tails(self, points: Floats, value: float) -> tuple[Floats, Floats]:
        def tail(side: int) -> Floats:
            def probe(critical: Floats, which: Integers) -> tuple[Floats, Mask]:
                moved = self._limits(points[which], critical)
                margin = value - moved.upper if side > 0 else moved.lower - value
                return margin, margin > 0

            every = np.arange(len(points))
            far = np.full(len(points), 40.0)
            least, clears = probe(-far, every)
            most, still = probe(far, every)
            deviate = boundary(probe, -far, far, least, most, 1e-10)[0]
            return np.where(still, 0.0, np.where(clears, distribution(-deviate, self.dof), 1.0))

        return tail(-1), tail(1)

    def account(self, point: Floats) -> Account:
        limit = float(point[0])
        grid = self.grid
        if limit > grid.reach:
            return Account(
                "conservative",
                f"The data cannot show the tails that matter past Lambda = {grid.reach:,.0f}, so "
                "the set is widened from there at the fastest rate that the model allows.",
            )
        if limit > 1 and self.shares_odds:
            return Account("conservative", _THIRD_LEVEL)
        thin = limit > 1 and grid.rows / (limit + 1) < _THIN_TAIL
        warning = (
            " At this Lambda the ends rest on the few most extreme outcomes seen, and a population "
            "with longer tails has a wider set."
        )
        return Account("sharp", self.reason + warning * bool(thin))
