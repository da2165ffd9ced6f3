"""The effect as a function of a corrected distribution, under each model of confounding.

At covariates x, let W be the target population's mass, s_t the share of it that did not take level
t, and m_t the mean outcome of those who did. A model of confounding says what the others' mean u_t
can be. The mean under level t is then

    E[W (m_t + s_t (u_t - m_t))] / E[W].

It rises with every outcome, so where earlier steps only move outcomes, their two extreme
distributions give the two ends. Where they move masses too, each of m, s and W is taken at its own
worst. That is valid, but not sharp.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from assumptio.engines.ratio.benchmarked import E_VALUE
from assumptio.engines.ratio.binary import risks_fit, surely_above
from assumptio.engines.ratio.strata import extreme_factors
from assumptio.engines.weighting.surface import lambda_convention
from assumptio.estimation.omitted import strength_of
from assumptio.estimation.ratios import contrast_of
from assumptio.language.estimands import ATT, Estimand
from assumptio.language.relaxations.base import Relaxation
from assumptio.language.relaxations.confounding import (
    BinaryConfounder,
    RiskRatioConfounder,
    VarianceShares,
)
from assumptio.language.relaxations.weighting import MSM
from assumptio.reductions.distribution import CovariateRows, Distribution, Values
from assumptio.reductions.outcomes import Outcome, unseen_mean
from assumptio.results.surface import Account, Convention
from assumptio.work import Memo
from assumptio_solvers.arrays import Floats
from assumptio_solvers.bias_models import unseen_factors
from assumptio_solvers.duals import Dual, choose, extreme

_ROUNDS = 30  # of the search for the worst weights, which ends in a few


class Average(NamedTuple):
    """A mean over the rows at each point, with its influence values."""

    value: Floats
    influence: Floats


def average(rows: CovariateRows, terms: Sequence[tuple[Dual, Dual]]) -> Average:
    """Return the mean of some values under some weights; each term is (weights, values)."""
    scores = [weights.score for weights, _ in terms]
    mass = reduce(add, scores)
    products = (
        score * values.value + weights.value * values.tangent
        for score, (weights, values) in zip(scores, terms, strict=True)
    )
    total = reduce(add, products)
    size = rows.mean(mass)
    size = np.where(size > 0, size, np.nan)
    value = rows.mean(total) / size
    return Average(value, (total - value[:, None] * mass) * (1 / size)[:, None])


@dataclass(frozen=True, eq=False)
class Stratum:
    """One combination of the misread covariates' levels, in one distribution."""

    distribution: Distribution
    others: tuple[int, ...]
    on_treated: int | None

    def _levels(self, arm: int | None) -> tuple[int, ...]:
        return self.others if arm is None else (arm, *self.others)

    def mass(self, arm: int | None) -> Dual:
        return self.distribution.totals[self._levels(arm)]

    def outcome(self, arm: int | None) -> Outcome:
        return self.distribution.outcome_at(self._levels(arm))

    @cached_property
    def everyone(self) -> Dual:
        start = len(self.distribution.variables) - len(self.others)
        totals = self.distribution.totals.items()
        return sum(mass for levels, mass in totals if levels[start:] == self.others)  # type: ignore[return-value]

    @property
    def target(self) -> Dual:
        return self.everyone if self.on_treated is None else self.mass(self.on_treated)

    @cached_property
    def _unseen_shares(self) -> Memo[Dual]:
        return Memo()

    def unseen_share(self, arm: int | None) -> Dual:
        if self.on_treated is not None:
            return Dual(float(arm != self.on_treated))
        return self._unseen_shares.get(arm, lambda: 1 - self.mass(arm).over(self.everyone))


class Functional:
    """No confounding. ``arms`` are the levels compared, the control first; (None,) for a mean.

    A subclass's ``late`` parameters act only on the averages, so sweeping them refits nothing.
    """

    name = "standardisation"
    widens = False
    late: tuple[str, ...] = ()
    convention: Convention | None = None
    account = Account("sharp", "")

    def __init__(self, estimand: Estimand, arms: tuple[int | None, ...], declared: Any) -> None:
        self.estimand = estimand
        self.arms = arms
        self.declared = declared
        # A sweep of the confounding alone meets the same distributions again and again.
        self._last_strata: Memo[list[Stratum]] = Memo(4)

    def strata(self, distribution: Distribution) -> list[Stratum]:
        return self._last_strata.get(distribution, partial(self._strata, distribution))

    def _strata(self, distribution: Distribution) -> list[Stratum]:
        start = int(self.arms[0] is not None)
        on_treated = self.arms[-1] if isinstance(self.estimand, ATT) else None
        others = dict.fromkeys(levels[start:] for levels in distribution.totals)
        return [Stratum(distribution, levels, on_treated) for levels in others]

    def unseen(self, seen: Outcome, position: int, values: Values, side: int) -> Dual | None:
        """Return the extreme mean of those outside an arm, or None if it is the arm's own."""
        return None

    def _mean(self, cases: Sequence[Stratum], position: int, values: Values, side: int) -> Dual:
        arm = self.arms[position]
        outcomes = [case.outcome(arm) for case in cases]
        seen = extreme([outcome.mean for outcome in outcomes], side)
        unseen: Any = [self.unseen(outcome, position, values, side) for outcome in outcomes]
        if unseen[0] is None:
            return seen
        gap = extreme(unseen, side) - seen
        shares = [case.unseen_share(arm) for case in cases]
        if len(cases) == 1:
            return seen + shares[0] * gap
        return seen + choose(side * gap.value > 0, extreme(shares, 1), extreme(shares, -1)) * gap

    def risk(
        self, cases: Sequence[Distribution], position: int, values: Values, side: int
    ) -> Average:
        """Return the least or greatest mean under one level, over some distributions."""
        rows = cases[0].rows
        strata = list(zip(*map(self.strata, cases), strict=True))
        means = [self._mean(each, position, values, side) for each in strata]
        weights = [each[0].target for each in strata]
        if len(cases) > 1:
            ranges = [
                [extreme([c.target for c in each], end) for end in (-1, 1)] for each in strata
            ]
            weights = _worst_weights(rows, ranges, means, side)
        return average(rows, list(zip(weights, means, strict=True)))

    def averages(
        self, low: Sequence[Distribution], high: Sequence[Distribution], values: Values, side: int
    ) -> list[Average]:
        """Return what one end needs, from the distributions that make outcomes ``low`` and ``high``."""
        signs = (-side, side)[-len(self.arms) :]
        return [
            self.risk(high if sign > 0 else low, position, values, sign)
            for position, sign in enumerate(signs)
        ]

    def end(self, averages: Floats, values: Values, side: int) -> tuple[Floats, Floats]:
        """Return an end, or a ratio's logarithm, with its gradients in the averages."""
        if len(self.arms) == 1:
            return averages[:, 0], np.ones((len(averages), 1))
        return contrast_of(self.estimand, averages)

    def limits(self, low: Sequence[Distribution]) -> Floats:
        """Return, for each point, whatever :meth:`fits` needs of the distributions."""
        return np.empty((1, 0))

    def fits(self, limits: Floats, values: Values) -> Any:
        """Whether the model of confounding is possible."""
        return True


def _worst_weights(
    rows: CovariateRows, ranges: list[list[Dual]], means: list[Dual], side: int
) -> list[Dual]:
    """Give the most weight to the strata whose means are beyond the average (Dinkelbach 1967)."""
    weights = [least for least, _ in ranges]
    last = None
    for _ in range(_ROUNDS):
        total = sum(rows.mean(w.value * m.value) for w, m in zip(weights, means, strict=True))
        centre = total / np.maximum(sum(rows.mean(w.value) for w in weights), 1e-300)
        if last is not None and np.array_equal(centre, last):
            break
        last = centre
        weights = [
            choose(side * (mean.value - centre[:, None]) >= 0, most, least)
            for mean, (least, most) in zip(means, ranges, strict=True)
        ]
    return weights


class OddsLimited(Functional):
    """The marginal sensitivity model."""

    name = "marginal sensitivity bounds"
    widens = True
    account = Account(
        "sharp",
        "Some hidden variable within the limit attains each end (Dorn and Guo 2023).",
    )

    def __init__(self, estimand: Estimand, arms: tuple[int | None, ...], declared: Any) -> None:
        super().__init__(estimand, arms, declared)
        self.convention = lambda_convention(declared.name)

    def unseen(self, seen: Outcome, position: int, values: Values, side: int) -> Dual:
        return unseen_mean(seen, values[self.declared.name], side)


class Multiplied(Functional):
    """The unseen risks are the seen ones times factors, which do not vary with the covariates."""

    def factors(self, values: Values, side: int) -> tuple[Any, Any]:
        raise NotImplementedError

    def unseen(self, seen: Outcome, position: int, values: Values, side: int) -> Dual | None:
        if self.late:
            return None
        return seen.mean * self.factors(values, side if position else -side)[position]

    def averages(
        self, low: Sequence[Distribution], high: Sequence[Distribution], values: Values, side: int
    ) -> list[Average]:
        risks = super().averages(low, high, values, side)
        if not self.late:
            return risks
        for arm, (case,) in zip(self.arms, (low, high)[::side], strict=True):
            terms = [
                (s.target, s.unseen_share(arm) * s.outcome(arm).mean) for s in self.strata(case)
            ]
            risks.append(average(case.rows, terms))
        return risks

    def end(self, averages: Floats, values: Values, side: int) -> tuple[Floats, Floats]:
        if not self.late:
            return super().end(averages, values, side)
        gains = np.hstack(self.factors(values, side)) - 1
        risks = averages[:, :2] + gains * np.maximum(averages[:, 2:], 0)
        ends, slopes = contrast_of(self.estimand, risks)
        return ends, np.hstack([slopes, slopes * gains])


class RatioLimited(Multiplied):
    """The bound of Ding and VanderWeele (2016), within each stratum."""

    name = "risk-ratio confounder"
    widens = True
    late: tuple[str, ...] = ("rr_tu", "rr_uy")
    convention = E_VALUE
    account = Account(
        "conservative",
        "The bias factor is attained only where the risks that it implies stay below 1.",
    )

    def factors(self, values: Values, side: int) -> tuple[Any, Any]:
        return extreme_factors(values["rr_tu"], values["rr_uy"], side)


class BinaryStated(Multiplied):
    """A binary confounder whose ratio and prevalences are stated."""

    name = "binary confounder"
    _NAMES = ("risk_ratio", "prevalence_control", "prevalence_treated")
    late: tuple[str, ...] = _NAMES

    def factors(self, values: Values, side: int) -> tuple[Any, Any]:
        return unseen_factors(*(values[name] for name in self._NAMES))

    def limits(self, low: Sequence[Distribution]) -> Floats:
        """Return the highest risk that each arm is sure to have in some stratum."""
        rows = low[0].rows
        if not rows.binary:
            return np.zeros((1, 2))
        sampling = rows.table.sampling
        highest = []
        for arm in self.arms:
            floors = []
            for cases in zip(*map(self.strata, low), strict=True):
                risk = extreme([case.outcome(arm).mean for case in cases], -1).value
                share = np.clip(cases[0].mass(arm).over(cases[0].everyone).value, 1e-12, 1)
                units = np.inf if sampling.exact else sampling.units * rows.mean(share)
                floors.append(surely_above(rows.mean(risk * share) / rows.mean(share), units))
                if not rows.fitted:
                    within = surely_above(risk, rows.stratum_units * share)
                    floors.append(np.atleast_2d(within * (cases[0].everyone.value > 0)).max(axis=1))
            highest.append(np.max(np.broadcast_arrays(*floors), axis=0))
        return np.column_stack(np.broadcast_arrays(*highest))

    def fits(self, limits: Floats, values: Values) -> Any:
        ratio, control, treated = (values[name][:, 0] for name in self._NAMES)
        return risks_fit(ratio, control, treated, limits.T)


class SharesLimited(Functional):
    """The bound of Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis (2022)."""

    name = "variance shares"
    widens = True
    late = ("cf_y", "cf_d")
    convention = Convention(
        "Robustness value",
        {"cf_y": 1.0, "cf_d": 1.0},
        "the least cf_y = cf_d that overturns the claim",
    )
    account = Account(
        "conservative",
        "An end is attained only if an omitted variable changes the outcome's mean in proportion "
        "to the weights, which the data may not allow.",
    )

    def averages(
        self, low: Sequence[Distribution], high: Sequence[Distribution], values: Values, side: int
    ) -> list[Average]:
        """Return the two means, the residual variance, and two means that give the weights' square."""
        (case,) = low
        variances = []
        squares = []
        shares = []
        for stratum in self.strata(case):
            for arm in self.arms:
                outcome = stratum.outcome(arm)
                variances.append((stratum.mass(arm), outcome.square - outcome.mean * outcome.mean))
            share = stratum.target.over(stratum.everyone)
            ratios: Any = sum(stratum.target.over(stratum.mass(arm)) for arm in self.arms)
            squares.append((stratum.everyone, share * ratios))
            shares.append((stratum.everyone, share))
        moments = [average(case.rows, terms) for terms in (variances, squares, shares)]
        return [*super().averages(low, high, values, side), *moments]

    def end(self, averages: Floats, values: Values, side: int) -> tuple[Floats, Floats]:
        control, treated, variance, square, share = np.maximum(
            averages, [-np.inf] * 2 + [1e-150] * 3
        ).T
        strength = abs(self.declared.rho) * strength_of(values["cf_d"], values["cf_y"])[:, 0]
        bias = side * strength * np.sqrt(variance * square) / share
        one = np.ones(len(bias))
        gradients = [-one, one, bias / (2 * variance), bias / (2 * square), -bias / share]
        return treated - control + bias, np.column_stack(gradients)


FUNCTIONALS: dict[type[Relaxation], type[Functional]] = {
    MSM: OddsLimited,
    RiskRatioConfounder: RatioLimited,
    BinaryConfounder: BinaryStated,
    VarianceShares: SharesLimited,
}


def functional_for(relaxations: Sequence[Relaxation]) -> type[Functional]:
    """Return the functional that answers for no relaxation, or for one of confounding."""
    return FUNCTIONALS[type(relaxations[0])] if relaxations else Functional
