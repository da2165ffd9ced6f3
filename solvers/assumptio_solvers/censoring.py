"""The doubly robust transform of a censored outcome (Rubin and van der Laan 2007).

Follow-up to a horizon is a grid of K times. At each, a unit still followed has the event, or a
competing one, with probabilities dE and dO. If it has neither, it is censored with probability dC.
The outcome is worth g_k if the event comes at time k. Its mean among those followed to k is

    r_k = dE g_k + dO g_other + (1 - dE - dO) [(1 - dC) r_(k+1) + dC u(r_(k+1))],

where u gives the mean among those censored, from that among those who stay. Under independent
censoring u(r) = r. If the two groups' futures have a density ratio within [1 / L, L], a 0/1
outcome's greatest mean has u(r) = min(L r, 1 - (1 - r) / L).

A row's pseudo-outcome is r_0 plus its influence value. It starts as the outcome where that is
seen, or as u(r_(k+1)) for a row censored at k. Each earlier time j then takes it from y to

    r_(j+1) + (1 + u' dC / (1 - dC)) (y - r_(j+1)).

With u(r) = r this is augmented inverse probability of censoring weighting. Its mean is right if
the hazards of either the events or the censoring are.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.cox import baseline_hazard

CENSORED, EVENT, COMPETING, SURVIVED = range(4)
_BLOCK = 60_000  # hazards held at once, few enough to stay in the processor's cache
_CERTAIN = 1 - 1e-12
_POLICIES = 100


@dataclass(frozen=True, eq=False)
class FollowUp:
    """Each row's ``position`` among the ``times``, and how it left. Survivors lie past the last."""

    times: Floats
    position: Integers
    exit: Integers
    mass: Floats
    grouped: bool

    @classmethod
    def of(
        cls, time: Floats, exit: Integers, mass: Floats, horizon: float, most: int
    ) -> "FollowUp":
        """Cut follow-up at the horizon, and group its times if there are more than ``most``."""
        survived = (time > horizon) | ((time == horizon) & (exit == CENSORED))
        exit = np.where(survived, SURVIVED, exit)
        times, place = np.unique(time[~survived], return_inverse=True)
        if grouped := len(times) > most:
            times, place = _grouped(times, place, exit[~survived], np.abs(mass[~survived]), most)
        position = np.full(len(time), len(times))
        position[~survived] = place
        return cls(times, position, exit, mass, grouped)

    def at_risk_until(self, exit: int) -> Integers:
        """Events come first, so a row is not at risk of censoring at the time of its event."""
        return self.position - ((exit == CENSORED) & np.isin(self.exit, (EVENT, COMPETING)))


def _grouped(
    times: Floats, place: Integers, exit: Integers, mass: Floats, most: int
) -> tuple[Floats, Integers]:
    """Return intervals of about equal mass, each with its events' mean time, and the rows' places.

    A censoring goes to the nearer end of its interval, as in a life table.
    """
    reached = np.cumsum(np.bincount(place, mass))
    cuts = np.searchsorted(reached, reached[-1] * np.arange(1, most) / most)
    ends = times[np.unique([0, *cuts, len(times) - 1])]
    own_times = times[place]
    interval = np.searchsorted(ends, own_times)
    early = own_times < (ends[interval] + ends[np.maximum(interval - 1, 0)]) / 2
    events = mass * (exit != CENSORED)
    totals = np.bincount(interval, events, len(ends))
    means = np.bincount(interval, events * own_times, len(ends)) / np.where(totals > 0, totals, 1.0)
    return np.where(totals > 0, means, ends), interval - (early & (exit == CENSORED))


class Hazards(NamedTuple):
    """dE, dO and dC, each with a line for each profile and a column for each time."""

    event: Floats
    competing: Floats | float
    censoring: Floats

    @property
    def surviving(self) -> Floats:
        return np.maximum(1 - self.event - self.competing, 1 - _CERTAIN)


class Payoff(NamedTuple):
    """What the outcome is after the event at each time, after a competing one, and after neither."""

    event: Floats | float
    competing: float
    survived: Floats | float


#: Gives the payoff from the times, and the hazards of some profiles.
Valuation = Callable[[Floats, Hazards], Payoff]


class HazardModel(ABC):
    """Hazards for each of ``count`` covariate profiles. ``profile`` is that of each row followed."""

    def __init__(self, follow_up: FollowUp, profile: Integers, count: int) -> None:
        self.follow_up = follow_up
        self.profile = profile
        self.count = count
        self._order = np.argsort(profile, kind="stable")
        self._starts = np.searchsorted(profile[self._order], np.arange(count + 1))

    def rows_of(self, profiles: slice) -> Integers:
        return self._order[self._starts[profiles.start] : self._starts[profiles.stop]]

    def blocks(self) -> list[slice]:
        size = max(_BLOCK // (len(self.follow_up.times) + 1), 1)
        return [slice(at, min(at + size, self.count)) for at in range(0, self.count, size)]

    @abstractmethod
    def hazards(self, profiles: slice) -> Hazards: ...

    @abstractmethod
    def uncensored(self) -> Floats:
        """Return each profile's probability of escaping censoring until the horizon."""


class KaplanMeier(HazardModel):
    """The observed hazards in each cell (Kaplan and Meier 1958; Aalen and Johansen 1978)."""

    def hazards(self, profiles: slice) -> Hazards:
        follow_up = self.follow_up
        rows = self.rows_of(profiles)
        shape = (4, profiles.stop - profiles.start, len(follow_up.times) + 1)
        where = follow_up.exit[rows], self.profile[rows] - profiles.start, follow_up.position[rows]
        flat = np.ravel_multi_index(where, shape)
        leaving = np.bincount(flat, follow_up.mass[rows], np.prod(shape)).reshape(shape)
        followed = np.cumsum(leaving.sum(axis=0)[:, ::-1], axis=1)[:, ::-1]
        censored, event, competing, _ = leaving[..., :-1]
        if followed.min() < 0 or (followed[:, 1:] + censored < 0).any():
            raise ArithmeticError("Signed masses leave less than nothing at risk.")
        at_start = np.maximum(followed[:, :-1], 1e-300)
        after_events = np.maximum(followed[:, 1:] + censored, 1e-300)
        return Hazards(event / at_start, competing / at_start, censored / after_events)

    def uncensored(self) -> Floats:
        parts = [np.prod(1 - self.hazards(block).censoring, axis=1) for block in self.blocks()]
        return np.concatenate(parts)


class ProportionalHazards(HazardModel):
    """A Cox model for each way of leaving, whose ``scores`` hold exp(x'b) for every profile.

    No profile's probability of escaping censoring is let fall below ``floor``.
    """

    def __init__(
        self, follow_up: FollowUp, profile: Integers, scores: dict[int, Floats], floor: float
    ) -> None:
        super().__init__(follow_up, profile, len(scores[EVENT]))
        self.scores = dict(scores)
        self.rises = {
            exit: baseline_hazard(
                exit_scores[profile], follow_up.at_risk_until(exit), follow_up.exit == exit,
                follow_up.mass, len(follow_up.times),
            )
            for exit, exit_scores in scores.items()
        }  # fmt: skip
        most = -np.log(floor) / max(self.rises[CENSORED].sum(), 1e-300)
        self.floored: Mask = scores[CENSORED] > most
        self.scores[CENSORED] = np.minimum(scores[CENSORED], most)

    def _rates(self, exit: int, profiles: slice) -> Floats:
        return self.scores[exit][profiles, None] * self.rises[exit]

    def hazards(self, profiles: slice) -> Hazards:
        censoring = 1 - np.exp(-self._rates(CENSORED, profiles))
        event = self._rates(EVENT, profiles)
        if COMPETING not in self.scores:
            return Hazards(1 - np.exp(-event), 0.0, censoring)
        total = event + self._rates(COMPETING, profiles)
        either = 1 - np.exp(-total)
        event *= either / np.maximum(total, 1e-300)
        return Hazards(event, either - event, censoring)

    def uncensored(self) -> Floats:
        return np.exp(-self.scores[CENSORED] * self.rises[CENSORED].sum())


def _running_product(factors: Floats) -> Floats:
    """Return the product of the factors before each time, and then that of them all."""
    products = np.ones((len(factors), factors.shape[1] + 1))
    np.cumprod(factors, axis=1, out=products[:, 1:])
    return products


def _unrolled(constants: Floats, factors: Floats, last: Floats | float) -> Floats:
    """Solve r_k = constant_k + factor_k r_(k+1) backwards from ``last``, with no loop."""
    weights = np.maximum(_running_product(factors), 1e-290)
    terms = weights.copy()
    terms[:, :-1] *= constants
    terms[:, -1:] *= last
    return np.cumsum(terms[:, ::-1], axis=1)[:, ::-1] / weights


def _greatest_means(
    hazards: Hazards, payoff: Payoff, limit: float
) -> tuple[Floats, Floats | float]:
    """Return r at every time, and the slope of u there.

    u is the lesser of two lines. Given which holds at each time, the recursion is linear; solving
    it and choosing again is policy iteration (Howard 1960), which ends in a few rounds.
    """
    paid = hazards.event * payoff.event + hazards.competing * payoff.competing
    surviving = hazards.surviving
    means = _unrolled(paid, surviving, payoff.survived)
    slopes: Floats | float = 1.0
    leaving = surviving * hazards.censoring if limit > 1 else 0.0
    for _ in range(_POLICIES * (limit > 1)):
        common = means[:, 1:] > 1 / (limit + 1)
        chosen = np.where(common, 1 / limit, np.where(means[:, 1:] > 0, limit, 1.0))
        if not ((chosen != slopes) & (leaving > 0)).any():
            break
        slopes = chosen
        with np.errstate(over="ignore", invalid="ignore"):  # a poor choice of lines overshoots 1
            constants = paid + leaving * (1 - 1 / limit) * common
            trial = _unrolled(constants, surviving + leaving * (chosen - 1), payoff.survived)
        means = np.fmin(trial, 1.0)
    return means, slopes


def transform(model: HazardModel, payoff: Valuation, limit: float = 1.0) -> tuple[Floats, Floats]:
    """Return each row's pseudo-outcome, and each profile's mean outcome.

    With ``limit`` above 1 the outcome must be 0 or 1, and both are for its greatest mean.
    """
    follow_up = model.follow_up
    pseudo = np.empty(len(follow_up.position))
    fitted = np.empty(model.count)
    for profiles in model.blocks():
        hazards = model.hazards(profiles)
        values = payoff(follow_up.times, hazards)
        means, slopes = _greatest_means(hazards, values, limit)
        fitted[profiles] = means[:, 0]
        if not (rows := model.rows_of(profiles)).size:
            continue
        line = model.profile[rows] - profiles.start
        position = follow_up.position[rows]
        odds = slopes * hazards.censoring / np.maximum(1 - hazards.censoring, 1 - _CERTAIN)
        added = np.zeros(means.shape)
        with np.errstate(over="ignore", invalid="ignore"):  # only past where any row is followed
            weights = _running_product(1 + odds)
            np.cumsum(weights[:, :-1] * odds * means[:, 1:], axis=1, out=added[:, 1:])
        last = _last_values(values, means, line, position, follow_up.exit[rows], limit)
        pseudo[rows] = weights[line, position] * last - added[line, position]
    return pseudo, fitted


def _last_values(
    payoff: Payoff, means: Floats, line: Integers, position: Integers, exit: Integers, limit: float
) -> Floats:
    """Return each row's outcome where it is seen, and else u of the mean among those who stay."""
    size = means.shape[1] - 1
    values = means[line, np.minimum(position + 1, size)]
    if limit > 1:
        values = np.minimum(limit * values, 1 - (1 - values) / limit)
    event = exit == EVENT
    values[event] = np.broadcast_to(payoff.event, (len(means), size))[line[event], position[event]]
    values[exit == COMPETING] = payoff.competing
    return values


def quantiles(hazards: Hazards, times: Floats, horizon: float, level: float) -> Floats:
    """Return each profile's quantile of the lesser of the event's time and the horizon."""
    failed = 1 - _running_product(hazards.surviving)[:, 1:]
    return np.append(times, horizon)[(failed < level).sum(axis=1)]
