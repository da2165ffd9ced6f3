"""The distribution of an effect under a prior on the sensitivity parameters."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from assumptio.display.tables import interval
from assumptio.language.claims import Claim
from assumptio.language.declaration import check_level
from assumptio.results.answer import Answer
from assumptio.results.bounds import check_claim, side_of_null
from assumptio_solvers.arrays import Floats
from assumptio_solvers.roots import boundary

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Span(NamedTuple):
    """A lower and an upper value."""

    lower: float
    upper: float


@dataclass(frozen=True, eq=False)
class EndLaw:
    """A mixture. Row i, of weight ``weights[i]``, has ``quantiles[i]`` at the normal ``scores``."""

    weights: Floats
    scores: Floats
    quantiles: Floats

    def below(self, value: float, *, strict: bool = False) -> float:
        """Return the probability of at most ``value``, or of less."""
        if np.isinf(value):
            return float(value > 0)
        passed = (self.quantiles < value if strict else self.quantiles <= value).sum(axis=1)
        right, rows = np.clip(passed, 1, len(self.scores) - 1), np.arange(len(passed))
        a, b = self.quantiles[rows, right - 1], self.quantiles[rows, right]
        with np.errstate(all="ignore"):
            score = self.scores[right - 1] + (value - a) / (b - a) * np.diff(self.scores)[right - 1]
        # A flat or endless stretch has no slope to follow.
        stepped = np.concatenate([[-np.inf], self.scores[:-1], [np.inf]])[passed]
        return float(self.weights @ special.ndtr(np.where(np.isfinite(score), score, stepped)))

    def quantile(self, share: float) -> float:
        finite = self.quantiles[np.isfinite(self.quantiles)]
        if not finite.size:
            return float(self.quantiles[0, 0])
        margin = 2 * np.ptp(finite) + 1e-12 * np.abs(finite).max() + 1e-300
        ends = np.array([[finite.min() - margin], [finite.max() + margin]])

        def probe(value: Floats, _: Any = None) -> tuple[Floats, Any]:
            shortfall = special.ndtri(share) - special.ndtri([min(self.below(value[0]), 1.0)])
            return shortfall, shortfall > 0

        (start, short), (stop, still) = probe(ends[0]), probe(ends[1])
        if not short[0] or still[0]:
            return np.inf if still[0] else -np.inf
        return float(boundary(probe, ends[0], ends[1], start, stop, 1e-14 * margin)[1][0])

    def moment(self, power: int, about: float = 0.0) -> float:
        """Integrate each row's quantile function by Gauss-Hermite quadrature."""
        nodes, masses = special.roots_hermitenorm(2 * len(self.scores))
        right = np.clip(np.searchsorted(self.scores, nodes), 1, len(self.scores) - 1)
        share = (nodes - self.scores[right - 1]) / np.diff(self.scores)[right - 1]
        a, b = self.quantiles[:, right - 1], self.quantiles[:, right]
        with np.errstate(invalid="ignore"):
            values = np.where(a == b, a, a + share * (b - a))
            return float(self.weights @ (values - about) ** power @ masses / masses.sum())


@dataclass(frozen=True, repr=False, eq=False)
class Posterior(Answer):
    """An effect's distribution, sampling noise included (McCandless, Gustafson and Levy 2007).

    Where the model gives a set and not a point, the prior does not say where in it the effect
    lies, so ``mean`` and ``probability`` are (lower, upper) pairs. ``refuted`` is the share of
    the prior that the data rule out.

    >>> from scipy import stats
    >>> model = asm.published(2.0, se=0.6).relax(asm.Bias(asm.Parameter("b")))
    >>> [round(end, 3) for end in model.posterior({"b": stats.norm(1, 0.8)}).interval(0.95)]
    [-0.96, 2.96]
    """

    _lower: EndLaw
    _upper: EndLaw
    _point: bool
    refuted: float
    label: str
    null: float | None
    notes: tuple[str, ...]

    def _either(self, lower: float, upper: float) -> Any:
        return lower if self._point else Span(lower, upper)

    @cached_property
    def mean(self) -> Any:
        """The mean; NaN if it has none, as when far confidence limits are infinite."""
        return self._either(self._lower.moment(1), self._upper.moment(1))

    @property
    def sd(self) -> Any:
        """The standard deviation of the effect, or of each end of its set."""
        return self._either(
            *(law.moment(2, law.moment(1)) ** 0.5 for law in (self._lower, self._upper))
        )

    def interval(self, level: float = 0.95) -> Span:
        """Return the equal-tailed interval, which has at least this probability."""
        tail = (1 - check_level(level)) / 2
        return Span(self._lower.quantile(tail), self._upper.quantile(1 - tail))

    def _default_claim(self) -> Claim:
        return side_of_null(self._lower.quantile(0.5), self._upper.quantile(0.5), self.null)

    def probability(self, claim: Claim | None = None) -> Any:
        """Return the probability that the whole set, and that some of it, meets the claim."""
        zone = check_claim(self._default_claim() if claim is None else claim).zone

        def clear(above: EndLaw, under: EndLaw) -> float:
            high = 1 - above.below(zone.upper, strict=not zone.closed)
            return float(np.clip(high + under.below(zone.lower, strict=zone.closed), 0, 1))

        return self._either(clear(self._lower, self._upper), clear(self._upper, self._lower))

    def headline(self) -> str:
        def span(value: Any) -> str:
            return interval([(value, value) if self._point else value])

        endless = np.isnan(self.mean).any()
        mean = "no mean, since its tails are endless" if endless else f"mean {span(self.mean)}"
        parts = [mean, f"95% interval {interval([self.interval()])}"]
        if self.null is not None:
            claim = self._default_claim()
            parts.append(f"probability that it {claim.words}: {span(self.probability(claim))}")
        return " ".join([f"Posterior of the {self.label}: {'; '.join(parts)}.", *self.notes])

    def to_frame(self) -> pd.DataFrame:
        """Return each end's percentiles; for a point the two agree."""
        shares = [0.005, 0.025, 0.05, 0.25, 0.5, 0.75, 0.95, 0.975, 0.995]
        rows = [
            (share, self._lower.quantile(share), self._upper.quantile(share)) for share in shares
        ]
        return pd.DataFrame(rows, columns=["quantile", "lower", "upper"])

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the probability that the effect exceeds each value."""
        from assumptio.display.bands import draw_band

        ends = np.array([*self.interval(0.995), *self.interval(0.5), self.null or 0.0])
        values = np.linspace(ends[np.isfinite(ends)].min(), ends[np.isfinite(ends)].max(), 101)
        lower = [1 - self._lower.below(value) for value in values]
        upper = lower if self._point else [1 - self._upper.below(value) for value in values]
        frame = pd.DataFrame({"value": values, "lower": lower, "upper": upper})
        marks = {} if self.null is None else {"no effect": self.null}
        labels = self.label, "probability that the effect is greater"
        return draw_band(frame, "value", ax, labels=labels, marks=marks, name="posterior")
