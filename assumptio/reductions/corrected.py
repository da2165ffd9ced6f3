"""The surface of a chain whose steps all act on one fitted distribution.

Nothing is refitted as the parameters move. The steps correct the distribution, a functional reads
the two ends off it, and dual numbers carry the influence values through both.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from assumptio.display.digits import is_point
from assumptio.engines.ratio.binary import TOO_RISKY
from assumptio.errors import Refused
from assumptio.inference.surface import NormalSurface
from assumptio.language.estimands import OddsRatio, RiskRatio
from assumptio.language.parameters import Parameter
from assumptio.reductions.correction import MAX_CORNERS, Correction
from assumptio.reductions.distribution import Distribution, Values
from assumptio.reductions.functionals import Functional
from assumptio.reductions.recorded import Recorded
from assumptio.results.infeasible import Infeasible
from assumptio.results.sets import Sets
from assumptio.results.surface import Account
from assumptio.results.wrapper import distinct
from assumptio.work import Memo
from assumptio_solvers.arrays import Floats

_BLOCK = 40_000  # points times rows at once, so that the arrays stay in cache
_MANY_ROWS = 500
_ROUNDING = 1e-12
_NO_MASS = Infeasible("No unit is left in the population, or in one of its arms.")


class _Averaged(NamedTuple):
    """For each point: both ends' averages and covariances, and how the steps' checks came out."""

    averages: Floats
    covariances: Floats
    limits: Floats
    p_values: Floats
    unbounded: Any

    @classmethod
    def joined(cls, parts: Sequence["_Averaged"]) -> "_Averaged":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))


class CorrectedSurface(NormalSurface):
    """Large-sample ends and errors. A set is not emptied here: see :meth:`p_values`."""

    def __init__(
        self,
        recorded: Recorded,
        steps: Sequence[Correction],
        functional: Functional,
        parameters: tuple[Parameter, ...],
    ) -> None:
        self.recorded = recorded
        self.steps = steps
        self.functional = functional
        self.parameters = parameters
        self.logarithmic = isinstance(functional.estimand, RiskRatio | OddsRatio)
        self.dof = recorded.dof
        self.widens = any(step.widens for step in steps)
        outcome = (recorded.problem.outcome,)
        mixing = [step.mixes_outcomes and step.restores != outcome for step in steps]
        self._mixed_later = [any(mixing[at + 1 :]) for at in range(len(steps))]
        #: Whether the limits move masses, and not outcomes alone.
        self.mixed = any(
            step.widens and (later or step.restores != outcome)
            for step, later in zip(steps, self._mixed_later, strict=True)
        )
        if self.mixed:
            functional.late = ()
        # In the order of the steps, so that sorted points change the first step's values least often.
        of_steps = [parameter.name for step in steps for parameter in step.parameters]
        early = [
            name for name in dict.fromkeys((*of_steps, *self.names)) if name not in functional.late
        ]
        self._early = [self.names.index(name) for name in early]
        self._last_cases: list[Memo[list[Distribution]]] = [Memo(1) for _ in steps]
        self._rows = len(recorded.distribution.rows.table)
        self.slow_sets = self._rows > _MANY_ROWS
        self._by_point: Memo[_Averaged] = Memo(50_000)
        self._by_batch: Memo[tuple[Sets, Floats, Floats]] = Memo(4)

    def _values(self, points: Floats, columns: Sequence[int]) -> Values:
        return {self.names[column]: points[:, [at]] for at, column in enumerate(columns)}

    def _cases(self, values: Values, steps: int) -> list[Distribution]:
        """Return the extreme distributions after so many steps, as last time if their values are."""
        if not steps:
            return [self.recorded.distribution]
        names = [parameter.name for step in self.steps[:steps] for parameter in step.parameters]
        key = tuple(values[name].tobytes() for name in names)
        return self._last_cases[steps - 1].get(key, partial(self._corrected, values, steps - 1))

    def _corrected(self, values: Values, position: int) -> list[Distribution]:
        step = self.steps[position]
        before = self._cases(values, position)
        apart = self._mixed_later[position] if step.widens else len(before) > 1
        cases = [each for case in before for each in step.correct(case, values, apart=apart)]
        if not self.mixed and len(cases) > 2:
            cases = [cases[0], cases[-1]]
        if len(cases) > MAX_CORNERS:
            raise Refused(
                f"Together these limits have more than {MAX_CORNERS} extreme cases at each "
                "value of the covariates. State some of them as values."
            )
        return cases

    def _average(self, points: Floats) -> _Averaged:
        values = self._values(points, self._early)
        cases = self._cases(values, len(self.steps))
        low, high = (cases, cases) if self.mixed else (cases[:1], cases[-1:])
        two = self.widens or (self.functional.widens and not self.functional.late)
        count = len(points)
        averages = []
        covariances = []
        for side in (-1, 1)[: 1 + two]:
            means = self.functional.averages(low, high, values, side)
            averages.append(np.column_stack([np.broadcast_to(a.value, count) for a in means]))
            lines = [np.broadcast_to(a.influence, (count, self._rows)) for a in means]
            covariances.append(self.recorded.covariance(np.stack(lines, axis=1)))
        p_values = np.full(count, np.nan)
        for check in cases[0].checks:
            p_values = np.fmin(p_values, check.p_values)
        limits = self.functional.limits(low)
        return _Averaged(
            np.stack(averages, axis=1),
            np.stack(covariances, axis=1),
            np.broadcast_to(limits, (count, limits.shape[1])),
            p_values,
            np.broadcast_to(cases[0].unbounded, count),
        )

    def _averaged(self, points: Floats) -> _Averaged:
        """Average once for each distinct value of the parameters that act before averaging."""
        few, places = distinct(points[:, self._early])
        if self.slow_sets:
            parts = [self._by_point.get(p.tobytes(), partial(self._average, p[None])) for p in few]
        else:
            size = _BLOCK // self._rows
            parts = [self._average(few[at : at + size]) for at in range(0, len(few), size)]
        return _Averaged(*(field[places] for field in _Averaged.joined(parts)))

    def _evaluate(self, points: Floats) -> tuple[Sets, Floats, Floats]:
        if not len(points):
            return Sets(np.empty(0), np.empty(0)), np.empty((2, 0)), np.empty(0)
        values = self._values(points, range(len(self.names)))
        with np.errstate(all="ignore"):  # values that no population fits are judged apart
            averaged = self._averaged(points)
            ends = []
            errors = []
            for column, side in ((0, -1), (-1, 1)):
                end, gradients = self.functional.end(averaged.averages[:, column], values, side)
                variance = np.einsum(
                    "pi,pij,pj->p", gradients, averaged.covariances[:, column], gradients
                )
                # A ratio's risk may be at or below 0, where its logarithm has no bound.
                endless = averaged.unbounded | ~np.isfinite(end)
                ends.append(np.where(endless, side * np.inf, end))
                errors.append(np.where(endless, 0.0, np.sqrt(np.maximum(variance, 0))))
        possible = ~np.isnan(averaged.averages).any(axis=(1, 2)) & self.functional.fits(
            averaged.limits, values
        )
        p_values = np.where(possible, np.fmin(averaged.p_values, self._beyond_risks(averaged)), 0.0)
        return Sets(np.minimum(*ends), np.maximum(*ends)), np.array(errors), p_values

    def _beyond_risks(self, averaged: _Averaged) -> Floats:
        """Return the p-value where a ratio's arm has no risk in range, and elsewhere NaN.

        Thin strata may each be negative within noise. If their average is too, there is no ratio.
        """
        p_values = np.full(len(averaged.averages), np.nan)
        if not self.logarithmic:
            return p_values
        # The lower bound takes the greatest risk of the controls and the least of the treated.
        for column, greatest in ((0, 0), (-1, 1)):
            risks = averaged.averages[:, column]
            room = {greatest: risks[:, greatest]}
            if isinstance(self.functional.estimand, OddsRatio):
                room[1 - greatest] = 1 - risks[:, 1 - greatest]
            for arm, distance in room.items():
                se = np.sqrt(np.maximum(averaged.covariances[:, column, arm, arm], 1e-300))
                outside = (distance < -_ROUNDING) & ~averaged.unbounded
                p_values = np.fmin(p_values, np.where(outside, special.ndtr(distance / se), np.nan))
        return p_values

    def _at(self, points: Floats) -> tuple[Sets, Floats, Floats]:
        return self._by_batch.get((len(points), points.tobytes()), lambda: self._evaluate(points))

    def sets(self, points: Floats) -> Sets:
        return self.shown(self._at(points)[0])

    def estimates(self, points: Floats) -> tuple[Sets, Floats, Floats]:
        if obstacle := self.recorded.nuisances.design.obstacle:
            raise Refused(obstacle)
        sets, errors, _ = self._at(points)
        return sets, errors[0], errors[1]

    def p_values(self, points: Floats) -> Floats:
        """Return NaN where some population fits the point, and otherwise the p-value against it."""
        return self._at(points)[2]

    def refutation(self, point: Floats) -> Infeasible:
        with np.errstate(all="ignore"):
            values = self._values(point[None], range(len(point)))
            checks = self._cases(values, len(self.steps))[0].checks
            failed = [check for check in checks if not np.isnan(check.p_values[0])]
            if failed:
                return min(failed, key=lambda check: check.p_values[0]).explain()
            averaged = self._averaged(point[None])
            if not np.isnan(p_value := self._beyond_risks(averaged)[0]):
                return Infeasible(
                    "An arm's corrected risk would lie outside 0 to 1.", float(p_value)
                )
            return _NO_MASS if np.isnan(averaged.averages).any() else TOO_RISKY

    def account(self, point: Floats) -> Account:
        sets = self._at(point[None])[0]
        fitted = " The estimate further needs predictions that come near the true means."
        needs = fitted * (not self.recorded.on_strata)
        if is_point(sets.lower[0], sets.upper[0]):
            return Account(
                "sharp", f"The stated values fix the distribution, so it is a point.{needs}"
            )
        if self.mixed:
            return Account(
                "conservative",
                "The limits move the shares of the arms or of the strata too, and each share is "
                f"taken at its own worst, which one population may not attain.{needs}",
            )
        sharpness, reason = self.functional.account
        if not (self.recorded.distribution.rows.binary or self.recorded.exact_quantiles):
            needs += " It is sharp if only the outcome's mean and spread vary with the covariates."
        extremes = (
            "The effect rises with every outcome under treatment and falls with every one under "
            "control, so the steps' extreme distributions attain its ends. "
        )
        return Account(sharpness, f"{extremes * self.widens}{reason}{needs}".strip())
