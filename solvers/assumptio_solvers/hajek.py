"""The extremes of a weighted mean when each unit's odds may be scaled within [1/L, L].

The mean is sum y (c + w o) / sum (c + w o). At its greatest, w is L for the outcomes above the
optimum and 1/L for the rest, so sums over sorted outcomes give it for every L at once (Zhao,
Small and Bhattacharya 2019).
"""

from dataclasses import dataclass

import numpy as np

from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.envelopes import LARGEST


def _from_the_top(values: Floats) -> Floats:
    sums = np.empty((len(values), values.shape[1] + 1))
    sums[:, 0] = 0.0
    np.cumsum(values, axis=1, out=sums[:, 1:])
    return sums


@dataclass(frozen=True, eq=False)
class Ranked:
    """Running sums over outcomes in descending order; one row for each resampling draw."""

    outcome: Floats
    odds: Floats
    moments: Floats
    own_mass: Floats
    own_moment: Floats

    @classmethod
    def of(cls, descending: Floats, odds: Floats, own: Floats) -> "Ranked":
        """``odds`` holds mass times o, and ``own`` mass times c, with a row for each draw."""
        outcome = np.broadcast_to(descending, odds.shape)
        totals = own.sum(axis=1), np.einsum("ij,ij->i", own, outcome)
        sums = _from_the_top(odds), _from_the_top(odds * outcome)
        return cls(outcome, *sums, *(total[:, None] for total in totals))

    def greatest(self, limits: Floats) -> Floats:
        """Return the greatest mean, shaped (draws, limits); NaN for a draw with no rows."""
        draws, rows = self.outcome.shape
        high = np.minimum(limits, LARGEST)
        extra = high - 1 / high
        each = np.arange(draws)[:, None]
        starts = each * (rows + 1)  # in the flattened sums, which are quicker to index
        moment = self.own_moment + self.moments[:, -1:] / high
        mass = self.own_mass + self.odds[:, -1:] / high

        def mean(raised: Integers) -> Floats:
            places = starts + raised
            above = moment + extra * self.moments.take(places)
            return above / (mass + extra * self.odds.take(places))

        # Raising one more row helps for as long as its outcome exceeds the mean so far.
        least = np.zeros((draws, len(limits)), dtype=np.int64)
        most = least + rows - 1
        with np.errstate(invalid="ignore"):
            for _ in range(int(rows).bit_length()):
                middle = (least + most) >> 1
                helps = self.outcome[each, middle] > mean(middle)
                least, most = np.where(helps, middle + 1, least), np.where(helps, most, middle)
            # At a huge limit, rounding can hide that one more row helps, or that one fewer does.
            return np.maximum(mean(most), mean(most + 1))


@dataclass(frozen=True, eq=False)
class Extremes:
    """Both ends of the weighted mean."""

    centre: float
    upward: Ranked
    downward: Ranked

    @classmethod
    def of(cls, outcome: Floats, odds: Floats, own: Floats) -> "Extremes":
        """Take arrays shaped (draws, rows); ``outcome`` may have one row for all draws."""
        centre = float(outcome.mean())
        order = np.argsort(outcome, axis=1)
        y = np.take_along_axis(outcome, order, axis=1) - centre
        odds, own = (
            values[:, order[0]] if len(order) == 1 else np.take_along_axis(values, order, axis=1)
            for values in (odds, own)
        )
        upward = Ranked.of(y[:, ::-1], odds[:, ::-1], own[:, ::-1])
        return cls(centre, upward, Ranked.of(-y, odds, own))

    def __call__(self, limits: Floats) -> Floats:
        """Return the least and the greatest mean, shaped (2, draws, limits)."""
        upper = self.upward.greatest(limits)
        lower = np.where(limits == 1, upper, np.minimum(-self.downward.greatest(limits), upper))
        return self.centre + np.array([lower, upper])
