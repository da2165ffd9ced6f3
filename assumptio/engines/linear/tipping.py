"""Exact tipping points where an estimate is affine along a path and its variance is quadratic.

That is so in a stated edge or covariance of one equation, and in rho / sqrt(1 - rho**2) for a
correlation in a regression (Imai, Keele and Yamamoto 2010). The first crossing is then a root of
estimate**2 = critical**2 * variance.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import polynomial

from assumptio.language.claims import Claim
from assumptio.results.surface import Surface
from assumptio_solvers.arrays import Floats

# Three of these fix the polynomials. That the others agree shows the form, for an algebraic function.
_NODES = np.array([0.0, 0.31, 0.77, 1.0, 1.93])


@dataclass(frozen=True, eq=False)
class Line:
    """The path origin + s * direction by a coordinate u >= 0, ``curved`` if it moves a correlation."""

    origin: Floats
    direction: Floats
    curved: bool

    def distance(self, u: Floats) -> Floats:
        if not self.curved:
            return u
        at = np.flatnonzero(self.direction)[0]
        start = self.origin[at]
        step = self.direction[at]
        odds = start / np.sqrt(1 - start**2) + np.sign(step) * u
        return np.maximum((odds / np.hypot(1, odds) - start) / step, 0)

    def points(self, u: Floats) -> Floats:
        return self.origin + self.distance(u)[:, None] * self.direction


def _fitted(values: Floats, degree: int) -> Floats | None:
    if not np.isfinite(values).all():
        return None
    coefficients = polynomial.polyfit(_NODES, values, degree)
    size = np.abs(values).max()
    if np.abs(polynomial.polyval(_NODES, coefficients) - values).max() > 1e-10 * size:
        return None
    return np.where(np.abs(coefficients) > 1e-13 * size, coefficients, 0.0)


def first_failure(
    surface: Surface,
    line: Line,
    claim: Claim,
    level: float | None,
    sides: int,
    moments: Callable[[Floats, float], tuple[Floats, Floats]],
    critical: float,
) -> float | None:
    """Return the least distance at which the claim fails, or None if the form does not hold.

    ``moments(points, edge)`` gives a statistic that is zero where the effect is ``edge``, and its
    variance.
    """
    start = line.origin[None]
    sets = surface.sets(start) if level is None else surface.confidence(start, level, sides)
    if np.isnan(sets.lower[0]) or critical < 0:
        return None
    if not claim.holds(sets.margin(claim))[0]:
        return 0.0
    zone = claim.zone
    nearest = np.inf
    for edge in {zone.lower, zone.upper} - {np.inf, -np.inf}:
        gaps, _ = moments(line.points(_NODES), edge)
        # Fit on the scale of the crossing itself, whatever the parameter's units.
        with np.errstate(all="ignore"):
            unit = abs(gaps[0] / (gaps[3] - gaps[0]))
        if gaps[0] == 0 or not (0 < unit < 1e12):
            return None
        unit = min(unit, 3.0) if line.curved else unit
        gaps, variances = moments(line.points(unit * _NODES), edge)
        gap = _fitted(gaps, 1)
        variance = _fitted(variances, 2)
        if gap is None or variance is None:
            return None
        equation: Any = gap
        if critical > 0 and variance.any():
            equation = polynomial.polysub(polynomial.polymul(gap, gap), critical**2 * variance)
        roots = polynomial.polyroots(equation)
        nearest = min(
            [nearest, *(unit * r.real for r in roots if r.real >= 0 and abs(r.imag) < 1e-7)]
        )
    return float(line.distance(np.array(nearest))) if np.isfinite(nearest) else np.inf
