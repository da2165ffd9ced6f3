"""Each row's score, from the one-stratum program solved at its fitted distribution."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from assumptio.engines.convex.conditional.cross_fitting import CyclicFolds
from assumptio.engines.convex.conditional.distributions import FittedDistributions
from assumptio.engines.convex.conditional.one_stratum import OneStratum
from assumptio.engines.convex.knots import one_hot
from assumptio.engines.convex.nearest_fit import observed_rows
from assumptio.engines.convex.program import Program
from assumptio.errors import Refused
from assumptio.work import Memo
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.batched_programs import Optima, ProgramFamily
from assumptio_solvers.cell_programs import COST, DIVISOR, FIRST_ROW
from assumptio_solvers.linear_programs import scale_of

#: How far a distribution that does not fit is pooled, at each try: its outcomes, then its arms too.
_POOLING = (*((share, 0.0) for share in (0.15, 0.3, 0.5, 0.75, 1.0)), (1.0, 1.0))
_MISFIT = 1e-11
#: The multipliers tried, in units of the target's range, for one budget, for two and for three.
_MULTIPLIERS = (
    (0, 1 / 16, 1 / 8, 1 / 4, 3 / 8, 1 / 2, 3 / 4, 1, 2, 4),
    (0, 1 / 4, 1 / 2, 1, 2),
    (0, 1 / 2, 1),
)


@dataclass(frozen=True, eq=False)
class _Stated:
    """A program at one point: its ``family``, and lines over [x, 1] for each term."""

    family: ProgramFamily
    cost: Floats
    divisor: Floats
    breaking: Floats
    observed: Mask


@dataclass(frozen=True, eq=False)
class _Products:
    """Products of statistics at each distribution, and each row's one-step correction to them."""

    values: Floats
    corrections: Floats


def _effect_on_one_unit(program: Program) -> float:
    """Return the most that one unit can add to the target, wherever the outcome's origin is."""
    if program.layout.kind == "means" and not program.parametrised.ratio:
        lo, hi = program.layout.support
        return hi - lo if 0 < hi - lo < np.inf else program.statistics.scale
    entries = program.parametrised.entries
    costs = entries.take(entries.row == COST)
    return scale_of(np.bincount(costs.column + 1, costs.coefficient))


class ProgramScores:
    """The scores of a linear program at each row.

    A budget whose multiplier is infinite is a share of exactly 0, and so stays a row of the program.
    """

    penalised = False

    def __init__(
        self, stratum: OneStratum, folds: CyclicFolds, distributions: FittedDistributions
    ) -> None:
        self.programs = {1: stratum.lower, -1: stratum.upper}
        self.ratio = stratum.lower.parametrised.ratio
        self.size = _effect_on_one_unit(stratum.lower)
        self.distributions = distributions
        self.one_sided = folds.study.one_sided_shapes
        self.refutable = bool(stratum.lower.layout.rules)
        self.budgets = folds.study.budgets
        self.outcome = stratum.observed_outcome(folds.table)
        levels, arms = distributions.arm.shape[1:]
        self.cell = one_hot(folds.instrument * arms + folds.arm, levels * arms).reshape(
            -1, levels, arms
        )
        self._unpooled = np.zeros(len(distributions.arm), np.int64)
        self._stated: Memo[_Stated] = Memo(16)
        self._terms: Memo[_Products] = Memo(4)
        self._pooling: Memo[Integers] = Memo(16)

    def multipliers(self, ratio: float) -> Floats:
        """Return the finite multipliers to try for each budget."""
        grid = np.array(_MULTIPLIERS[len(self.budgets) - 1]) * (self.size + abs(ratio))
        return grid[1:] if self.one_sided else grid  # at 0 it is then the MSM alone, which is known

    def bound(self, point: Floats, sign: int, ratio: float, multipliers: Floats) -> Floats:
        """Return the scores of sign * (target - ratio * divisor), one line for each multiplier."""
        hard = np.isinf(multipliers[0])
        stated = self._program(sign, point, hard)
        cost = sign * (stated.cost - ratio * stated.divisor)
        which = self.distributions.which
        tries = self._pooled(point, hard) if self.refutable else self._unpooled
        while True:
            terms = self._terms_at(sign, tries)
            scores = self._each_multiplier(stated.family, cost, stated.breaking, multipliers, terms)
            # A misfit as small as the solver's tolerance may pass one solve and fail the next.
            failed = np.bincount(which, np.isnan(scores).any(axis=0), len(tries)) > 0
            if not failed.any():
                return scores
            if (tries[failed] == len(_POOLING)).any():
                raise Refused(
                    "At some values of the covariates, nothing near the fitted distribution meets the "
                    "assumptions. Cut continuous columns into bands."
                )
            tries = tries + failed

    def misfit(self, point: Floats, multipliers: Floats) -> Floats:
        """Return the scores of the distance to the model: the least total change in the cells."""
        stated = self._program(1, point, np.isinf(multipliers[0]))
        family, cost = stated.family.loosened(stated.observed)
        moves = cost.shape[1] - stated.cost.shape[1]
        breaking = np.insert(stated.breaking, [-1] * moves, 0.0, axis=2)
        return self._each_multiplier(
            family, cost, breaking, multipliers, self._terms_at(1, self._unpooled)
        )

    def exact_bound(
        self, point: Floats, sign: int, ratio: float, multipliers: Floats
    ) -> tuple[Floats, Floats]:
        """Return each row's minimum at one set of multipliers, and its shares who break each rule."""
        stated = self._program(sign, point, np.isinf(multipliers))
        terms = self._terms_at(sign, self._unpooled).values
        cost = sign * (stated.cost - ratio * stated.divisor)
        finite = np.where(np.isinf(multipliers), 0.0, multipliers)
        optima = stated.family.minimise(cost + np.tensordot(finite, stated.breaking, 1), terms)
        x = np.column_stack([optima.unknowns, np.ones(len(terms))])
        which = self.distributions.which
        return optima.values[which], np.einsum("im,bmj,ij->ib", terms, stated.breaking, x)[which]

    def _each_multiplier(
        self,
        family: ProgramFamily,
        cost: Floats,
        breaking: Floats,
        multipliers: Floats,
        terms: _Products,
    ) -> Floats:
        finite = np.where(np.isinf(multipliers), 0.0, multipliers)
        costs = cost + np.tensordot(finite, breaking, 1)
        return np.array(
            [self._scores(family.minimise(each, terms.values), terms) for each in costs]
        )

    def _scores(self, optima: Optima, terms: _Products) -> Floats:
        which = self.distributions.which
        return optima.values[which] + np.einsum("im,im->i", optima.slopes[which], terms.corrections)

    def _program(self, sign: int, point: Floats, hard: Mask) -> _Stated:
        program = self.programs[sign]
        key = program is self.programs[1], point.tobytes(), hard.tobytes()
        return self._stated.get(key, lambda: self._state(program, point, hard))

    def _state(self, program: Program, point: Floats, hard: Mask) -> _Stated:
        lines = program.parametrised.by_term(program.values(point), program.first_statistic)
        rows = lines[:, FIRST_ROW:]
        breaking = np.zeros((len(self.budgets), *lines[:, COST].shape))
        for placed in program.constraints:
            if placed.constraint.is_budget and placed.constraint.slack is not None:
                budget = self.budgets.index(placed.constraint.slack - 1)
                if not hard[budget]:
                    breaking[budget] = -placed.scale * rows[:, placed.rows.start]
                    rows[:, placed.rows.start] = 0.0
        whole = ProgramFamily(rows, program.parametrised.equal, program.parametrised.free)
        family, kept, columns = whole.presolved()
        observed = observed_rows(program)[0][kept]
        return _Stated(
            family,
            lines[:, COST, columns],
            lines[:, DIVISOR, columns],
            breaking[:, :, columns],
            observed,
        )

    def _pooled(self, point: Floats, hard: Mask) -> Integers:
        """Return how many tries of ``_POOLING`` each fitted distribution needs before it fits.

        A fitted distribution that does not fit refutes nothing, and any feasible dual serves. One from
        a distribution nearby is far steadier than one from a penalty on the misfit.
        """

        def search() -> Integers:
            stated = self._program(1, point, hard)
            family, cost = stated.family.loosened(stated.observed)
            tries = self._unpooled.copy()
            pending = np.arange(len(tries))
            for attempt in range(len(_POOLING)):
                moved = _moved(self.distributions.take(pending), tries[pending])
                terms = _terms_of(
                    self.programs[1], moved.masses, moved.outcome * moved.masses[..., None]
                )
                pending = pending[
                    ~(family.minimise(cost, terms).values <= _MISFIT * np.abs(terms).max())
                ]
                tries[pending] = attempt + 1
                if not len(pending):
                    break
            return tries

        return self._pooling.get((point.tobytes(), hard.tobytes()), search)

    def _terms_at(self, sign: int, tries: Integers) -> _Products:
        program = self.programs[sign]

        def compute() -> _Products:
            moved = _moved(self.distributions, tries)
            masses = moved.masses
            totals = moved.outcome * masses[..., None]
            # A complex step gives the derivative towards each row's own cell, with no rounding.
            step = 1e-20j
            row_cell = self.cell[..., None] * self.outcome[:, None, None]
            which = moved.which
            stepped = _terms_of(
                program,
                masses[which] + step * (self.cell - masses[which]),
                totals[which] + step * (row_cell - totals[which]),
            )
            return _Products(_terms_of(program, masses, totals), stepped.imag / step.imag)

        return self._terms.get((program is self.programs[1], tries.tobytes()), compute)


def _moved(distributions: FittedDistributions, tries: Integers) -> FittedDistributions:
    if not tries.any():
        return distributions
    outcomes, arms = np.array([(0.0, 0.0), *_POOLING])[tries].T
    return distributions.pooled(outcomes, arms)


def _terms_of(program: Program, masses: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return the program's products of statistics, from P(z, t) and P(z, t, y) or E[y; z, t]."""
    layout = program.layout
    statistics = program.statistics
    codes = statistics.codes
    others = codes.keys() - {layout.treatment, layout.outcome, statistics.recorded}
    z = codes[others.pop()] if others else 0
    t = codes[layout.treatment]
    if layout.kind == "means":
        mass = masses[:, z, t]
        values = statistics.values_of(
            mass, (totals[:, z, t, 0] - statistics.centre * mass) / statistics.scale
        )
    else:
        y = codes[layout.outcome]
        mass = totals[:, z, t, y]
        if statistics.recorded:  # the cell of the first level holds those that are not recorded
            mass = np.where(
                codes[statistics.recorded] == 1, mass, totals[:, z, t, -1 + 0 * y] * (y == 0)
            )
        values = statistics.values_of(mass, None)
    return program.parametrised.terms(values, program.first_statistic)
