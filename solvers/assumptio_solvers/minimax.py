"""Actions that are best against the worst effect in a set (Wald 1950; Savage 1951).

A set is an array of (lower, upper) rows, in order.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from assumptio_solvers.arrays import Floats
from assumptio_solvers.roots import boundary


def _product(action: float, effects: Floats) -> Floats:
    """Doing nothing has no effect, however large the effect of doing something."""
    return action * effects if action else np.zeros_like(effects)


@dataclass(frozen=True)
class QuadraticRule:
    """The cost C (b u - T)^2 + E u^2."""

    target: float
    effort: float
    curvature: float

    def cost(self, action: float, effects: Floats) -> Floats:
        misses = (_product(action, effects) - self.target) ** 2
        return _product(self.curvature, misses) + self.effort * action**2

    def informed(self, effects: Any) -> Any:
        """Return the best action for a known effect."""
        return self.curvature * effects * self.target / (self.curvature * effects**2 + self.effort)

    def _regrets(self, action: float, pieces: Floats) -> tuple[Floats, Floats]:
        """Return the effects at which regret can peak, and the regrets there."""
        effects = pieces.ravel()
        if action and self.curvature:
            # The one real root of u b (C b^2 + E) = T E.
            scale = 2 * np.sqrt(self.effort / (3 * self.curvature))
            peak = scale * np.sinh(np.arcsinh(3 * self.target / (action * scale)) / 3)
            effects = np.append(effects, np.clip(peak, *pieces.T))
        weight = self.curvature * effects**2 + self.effort
        return effects, weight * (action - self.informed(effects)) ** 2

    def worst(self, action: float, pieces: Floats, regret: bool) -> float:
        if not regret or not np.isfinite(pieces).all():  # a vast effect can be served for nothing
            return float(self.cost(action, pieces.ravel()).max())
        return float(self._regrets(action, pieces)[1].max())

    def best(self, pieces: Floats, regret: bool) -> float:
        ends = pieces.ravel()[[0, -1]]
        if not np.isfinite(ends).all() or not self.curvature * self.target:
            return 0.0
        if not regret or ends[0] == ends[1]:
            options = [
                0.0,
                *self.informed(ends),
                *([2 * self.target / ends.sum()] if ends.sum() else []),
            ]
            return float(min(options, key=lambda action: self.worst(action, pieces, False)))

        def probe(action: Floats, _: Any = None) -> tuple[Floats, Any]:
            """The worst regret is convex, and falls toward the best reply to the worst effect."""
            effects, regrets = self._regrets(float(action[0]), pieces)
            ahead = self.informed(effects[regrets.argmax()]) - action
            return np.full(1, np.nan), ahead > 0

        peaks = np.sqrt(self.effort / self.curvature) * np.array([-1, 1])
        replies = self.informed(np.append(ends, np.clip(peaks, *ends)))
        low = replies.min(keepdims=True)
        high = replies.max(keepdims=True)
        unknown = np.full(1, np.nan)
        return float(
            boundary(probe, low, high, unknown, unknown, 1e-15 * np.abs(replies).max())[1][0]
        )


@dataclass(frozen=True)
class AsymmetricRule:
    """The cost over (b u - T)+ + under (T - b u)+. Any effect but zero can meet T at no cost."""

    target: float
    under: float
    over: float

    def cost(self, action: float, effects: Floats) -> Floats:
        excess = _product(action, effects) - self.target
        return np.maximum(self.over * excess, -self.under * excess)

    def informed(self, effect: float) -> float:
        return self.target / effect if effect else 0.0

    def worst(self, action: float, pieces: Floats, regret: bool) -> float:
        return (
            0.0 if regret and not pieces.any() else float(self.cost(action, pieces.ravel()).max())
        )

    def best(self, pieces: Floats, regret: bool) -> float:
        low, high = pieces.ravel()[[0, -1]]
        if low <= 0 <= high or not np.isfinite(high - low):
            return 0.0
        # The optimum overshoots at one end as dearly as it undershoots at the other.
        blends = [
            np.average(ends, weights=[self.over, self.under]) for ends in ((low, high), (high, low))
        ]
        return float(
            min(map(self.informed, blends), key=lambda action: self.worst(action, pieces, regret))
        )


def whole_move_reach(estimate: Any, noise: float) -> Any:
    """Return the greatest half-width at which a non-negative estimate still makes the whole move."""
    if noise == 0:
        return estimate
    scaled = np.maximum(np.abs(estimate) / (noise * np.sqrt(2)), 1e-9)
    return noise * np.sqrt(2) * scaled / special.erf(scaled)


def sign_rule_regret(halfwidth: float, noise: float) -> float:
    """Return the worst regret of moving whenever the estimate is not negative."""
    if noise == 0 or np.isinf(halfwidth):
        return halfwidth
    from scipy.optimize import brentq

    def slope(
        z: float,
    ) -> float:  # of the logarithm of (z + k / s) Phi(-z), up to a positive factor
        return float(
            np.sqrt(np.pi / 2) * special.erfcx(max(z, -26) / np.sqrt(2)) - z - halfwidth / noise
        )

    z = brentq(slope, -26.0, 1.0, xtol=1e-14)
    return float((noise * z + halfwidth) * special.ndtr(-z))


def share_of_move(estimate: float, halfwidth: float, noise: float) -> tuple[float, float]:
    """Return the minimax-regret share and the rule's worst regret (Montiel Olea, Qiu and Stoye 2026)."""
    if halfwidth <= whole_move_reach(0.0, noise):
        return float(estimate >= 0), sign_rule_regret(halfwidth, noise)
    from scipy.optimize import brentq

    ramp = brentq(
        lambda r: whole_move_reach(r, noise) - halfwidth, 0, 2 * halfwidth, xtol=1e-15 * halfwidth
    )
    return float(np.clip((estimate + ramp) / (2 * ramp), 0, 1)), halfwidth / 2
