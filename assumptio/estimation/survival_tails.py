"""How far a risk or a restricted mean can move, read from the survival curves.

A density ratio within [1/L, L] raises a risk r to at most u(r) = min(L r, 1 - (1 - r) / L). The
least risk is one less the greatest risk of the opposite. Informative censoring applies u at each
time of censoring, and confounding applies it once more, to the result. Both are increasing in r,
and each is attained in every stratum, so their composition is sharp.

Under confounding, a restricted mean rises by the mean check loss of min(time, horizon) at its
L / (L + 1) quantile. The loss is taken first and its censoring undone second: a pseudo-outcome's own
tails are noise. Under informative censoring, one tilt of the times is the worst at every horizon,
so the restricted mean moves by the integral of the risks' moves.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from assumptio.estimation.survival import EventModels
from assumptio.language.events import Risk
from assumptio_solvers.arrays import Floats
from assumptio_solvers.censoring import CENSORED, Hazards, Payoff, quantiles
from assumptio_solvers.envelopes import check_loss, risk_loss

_SIDES = (-1, 1)
_MOST_EXACT = 40  # distinct times, for the integral over horizons to be a plain sum
_NODES_ON_CELLS = 32
_NODES = 6
_KEPT_BYTES = 200_000_000


def _indicator(horizon: float, opposite: bool, times: Floats, hazards: Hazards) -> Payoff:
    return Payoff(1.0 * ((times <= horizon) != opposite), 1.0 * opposite, 1.0 * opposite)


def _check_loss(horizon: float, side: int, limit: float, times: Floats, hazards: Hazards) -> Payoff:
    level = (limit if side > 0 else 1) / (limit + 1)
    cut = quantiles(hazards, times, horizon, level)[:, None]
    return Payoff(
        check_loss(side * (times - cut), limit), 0.0, check_loss(side * (horizon - cut), limit)
    )


def _risk_losses(pseudo: Floats, risk: Floats, limit: float) -> Floats:
    """Return u(r) - r for the pseudo-outcomes and for the risks, along the tangent at the risks."""
    return risk_loss(np.array([pseudo, risk]), risk, limit)


class SurvivalTails:
    """The moves of one study's outcome. Each answer has a line for the fall and one for the rise."""

    def __init__(self, models: EventModels) -> None:
        self.models = models
        self.is_risk = isinstance(models.event, Risk)
        self.horizons, self.widths = self._quadrature()
        self._kept: dict[tuple[str, float], Floats] = {}

    def _quadrature(self) -> tuple[Floats, Floats]:
        models = self.models
        horizon = models.event.horizon
        if self.is_risk:
            return np.array([horizon]), np.ones(1)
        times = np.unique(models.time[(models.exit != CENSORED) & (models.time < horizon)])
        if 0 < len(times) <= _MOST_EXACT:
            return times, np.diff(times, append=horizon)
        nodes, weights = np.polynomial.legendre.leggauss(
            _NODES_ON_CELLS if models.on_cells else _NODES
        )
        return (nodes + 1) * horizon / 2, weights * horizon / 2

    def _once(self, name: str, limit: float, compute: Callable[[float], Floats]) -> Floats:
        if (lines := self._kept.get((name, limit))) is None:
            lines = compute(limit)
            if len(self._kept) * lines.nbytes > _KEPT_BYTES:
                self._kept = {key: v for key, v in list(self._kept.items()) if key[1] == 1}
            self._kept[name, limit] = lines
        return lines

    def _greatest_risks(self, dropout: float) -> Floats:
        """Return, by side, line, horizon and row, the greatest risk of what moves the outcome so."""
        models = self.models
        by_side = [
            [
                models.transformed(
                    models.quick_models,
                    partial(_indicator, horizon, (side < 0) == self.is_risk),
                    dropout,
                )
                for horizon in self.horizons
            ]
            for side in _SIDES
        ]
        return np.array(by_side).swapaxes(1, 2)

    def _risks(self, dropout: float) -> Floats:
        return self._once("risks", dropout, self._greatest_risks)

    def _check_losses(self, limit: float) -> Floats:
        models = self.models
        payoffs = (partial(_check_loss, models.event.horizon, side, limit) for side in _SIDES)
        return np.array([models.transformed(models.quick_models, each) for each in payoffs])

    def by_censoring(self, dropout: float) -> Floats:
        """Return how far informative censoring moves each of the outcome's lines, either way."""
        return self.widths @ (self._risks(dropout) - self._risks(1.0))

    def by_confounding(self, line: int, means: Floats, limit: float, dropout: float) -> Floats:
        """Return how much further confounding moves the pseudo-outcomes, and one line's means.

        A risk is moved from the ``means`` given, which may come from a better regression.
        """
        own_lines = [0, line]
        if self.is_risk:
            outcome = np.array([self.models.outcome[0], means])
            lines = np.array([1 - outcome, outcome])
            if dropout > 1:
                lines += self.by_censoring(dropout)[:, own_lines]
            return _risk_losses(lines[:, 0], lines[:, 1], limit)
        losses = self._once("losses", limit, self._check_losses)[:, own_lines].swapaxes(0, 1)
        if dropout == 1:
            return losses
        there, start = (
            _risk_losses(risks[:, 0], risks[:, line], limit)
            for risks in (self._risks(dropout), self._risks(1.0))
        )
        return losses + self.widths @ (there - start)


def tails_of(models: EventModels) -> SurvivalTails:
    """Return the moves of these models' outcome, which all of a study's models share."""
    return models.nuisances.once(("tails", models), partial(SurvivalTails, models))
