"""The distribution of an effect under a prior on the sensitivity parameters."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from assumptio.display.digits import Rounding
from assumptio.language.claims import Claim
from assumptio.language.declaration import check_level
from assumptio.results.answer import Answer, Presentation
from assumptio.results.bounds import check_claim, side_of_null
from assumptio.results.mixture import EndDistribution

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _percent(share: float) -> str:
    """Write a probability. An integral over a prior does not show that one is 0 or 1."""
    if not 0.001 <= share <= 0.999:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}"


class Span(NamedTuple):
    """A lower and an upper value."""

    lower: float
    upper: float


@dataclass(frozen=True, repr=False, eq=False)
class Posterior(Answer):
    """An effect's distribution, sampling noise included (McCandless, Gustafson and Levy 2007).

    Where the model gives a set and not a point, the prior does not say where in it the effect
    lies, so ``mean`` and ``probability`` are (lower, upper) pairs. ``refuted`` is the share of
    the prior that the data rule out; the rest is rescaled, but not otherwise updated.

    References
    ----------
    McCandless, Gustafson and Levy (2007). Bayesian sensitivity analysis for unmeasured confounding
    in observational studies. Statistics in Medicine 26(11).

    Examples
    --------
    >>> from scipy import stats
    >>> model = asm.published(2.0, se=0.6).relax(asm.Bias(asm.Parameter("b")))
    >>> [round(end, 3) for end in model.posterior({"b": stats.norm(1, 0.8)}).interval(0.95)]
    [-0.96, 2.96]
    """

    _lower: EndDistribution
    _upper: EndDistribution
    _point: bool
    refuted: float
    label: str
    null: float | None
    notes: tuple[str, ...]
    _exact: tuple[EndDistribution, EndDistribution]
    #: Each parameter's 2.5th, 50th and 97.5th percentiles under the prior.
    _prior: pd.DataFrame | None = None

    @cached_property
    def systematic(self) -> Posterior:
        """The distribution of the corrected estimate alone, with no sampling noise."""
        notes = tuple(note for note in self.notes if not note.startswith("Sampling noise"))
        lower, upper = self._exact
        exact = replace(
            self, _lower=lower, _upper=upper, notes=(*notes, "Sampling noise is left out.")
        )
        return exact.labelled(self._labels)

    def _either(self, lower: float, upper: float) -> float | Span:
        return lower if self._point else Span(lower, upper)

    @cached_property
    def mean(self) -> float | Span:
        """The mean; NaN if it has none, as when far confidence limits are infinite."""
        return self._either(self._lower.moment(1), self._upper.moment(1))

    @property
    def sd(self) -> float | Span:
        """The standard deviation of the effect, or of each end of its set."""
        return self._either(
            *(law.moment(2, law.moment(1)) ** 0.5 for law in (self._lower, self._upper))
        )

    @property
    def median(self) -> float | Span:
        """The median of the effect, or of each end of its set."""
        lower = self._lower.quantile(0.5)
        return lower if self._point else Span(lower, self._upper.quantile(0.5))

    def interval(self, level: float = 0.95) -> Span:
        """Return the equal-tailed interval, which has at least this probability.

        Parameters
        ----------
        level : float
            The probability.

        Returns
        -------
        Span
            Its ``lower`` and ``upper`` bound.
        """
        tail = (1 - check_level(level)) / 2
        return Span(self._lower.quantile(tail), self._upper.quantile(1 - tail))

    def _default_claim(self) -> Claim:
        return side_of_null(self._lower.quantile(0.5), self._upper.quantile(0.5), self.null)

    def probability(self, claim: Claim | None = None) -> float | Span:
        """Return the probability that the whole set, and that some of it, meets the claim.

        Parameters
        ----------
        claim : Claim, optional
            The default is the baseline's side of the null.

        Returns
        -------
        float or Span
            One number if the model gives points, and otherwise the two.
        """
        zone = check_claim(self._default_claim() if claim is None else claim).zone

        def clear(above: EndDistribution, under: EndDistribution) -> float:
            high = 1 - above.below(zone.upper, strict=not zone.closed)
            return float(np.clip(high + under.below(zone.lower, strict=zone.closed), 0, 1))

        return self._either(clear(self._lower, self._upper), clear(self._upper, self._lower))

    def headline(self) -> str:
        ends = self.interval()
        rounding = Rounding.of(ends, self.null)

        def span(value: Any) -> str:
            return rounding.pieces([(value, value) if self._point else value])

        endless = np.isnan(self.mean).any()
        mean = "no mean, since its tails are endless" if endless else f"mean {span(self.mean)}"
        sentences = [
            f"Over the prior, the {self.label} has median {span(self.median)} and {mean}, with a "
            f"95% interval of {rounding.pieces([ends])}."
        ]
        if self.null is not None:
            claim = self._default_claim()
            shares = dict.fromkeys(map(_percent, np.ravel(self.probability(claim))))
            sentences.append(f"The probability that it {claim.words} is {' to '.join(shares)}.")
        return " ".join([*sentences, *self.notes])

    def summary_frame(self) -> pd.DataFrame | None:
        return self._prior

    def presentation(self) -> Presentation:
        figure = f"The distribution of the {self.label}, after correction over the prior."
        if not self._point:
            figure = f"Bounds on the probability that the {self.label} exceeds each value."
        return Presentation(
            "Probabilistic bias analysis",
            figure,
            "The prior: percentiles of each sensitivity parameter.",
            "In a probabilistic bias analysis, we averaged the corrected effect over a prior on the "
            "sensitivity parameters (Fox, MacLehose and Lash 2021).",
            is_finding=True,
            round_by_row=True,
        )

    def to_frame(self) -> pd.DataFrame:
        """Return each end's percentiles; for a point the two agree.

        Returns
        -------
        pandas.DataFrame
            A row for each percentile.
        """
        shares = [0.005, 0.025, 0.05, 0.25, 0.5, 0.75, 0.95, 0.975, 0.995]
        rows = [
            (share, self._lower.quantile(share), self._upper.quantile(share)) for share in shares
        ]
        return pd.DataFrame(rows, columns=["quantile", "lower", "upper"])

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the effect's density or, for a set, the probability that it exceeds each value.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from assumptio.display.bands import draw_band, draw_density

        ends = np.array([*self.interval(0.995), *self.interval(0.5), self.null or 0.0])
        values = np.linspace(ends[np.isfinite(ends)].min(), ends[np.isfinite(ends)].max(), 101)
        lower = [1 - self._lower.below(value) for value in values]
        if self._point:
            edges = values[::2]
            density = -np.diff(lower[::2]) / (np.diff(edges) + np.finfo(float).tiny)
            return draw_density(edges, density, self.interval(), self.label, self.null, ax)
        upper = [1 - self._upper.below(value) for value in values]
        frame = pd.DataFrame({"value": values, "lower": lower, "upper": upper})
        marks = {} if self.null is None else {"no effect": self.null}
        labels = self.label, "probability that the effect is greater"
        return draw_band(frame, "value", ax, labels=labels, marks=marks, name="posterior")
