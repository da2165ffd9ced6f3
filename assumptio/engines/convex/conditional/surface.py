"""A conditional study as a Surface: its own ends, within those of the MSM alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np
from scipy import special

from assumptio.engines.convex.conditional.bounds import ESTIMATE, TEST_TAIL
from assumptio.engines.convex.conditional.canonicalisation import read_conditional
from assumptio.engines.convex.conditional.fitting import FittedBounds, fit_bounds
from assumptio.engines.convex.conditional.study import ConditionalStudy
from assumptio.engines.convex.inference import SPENT_ON_FIT
from assumptio.engines.convex.joint_surface import JointSurface, unshaped_problem, widened_to
from assumptio.engines.convex.possible import possible_range
from assumptio.engines.convex.refutation import Refutation, suspects
from assumptio.errors import Refused
from assumptio.language.assumptions.shape import MTS
from assumptio.language.claims import Claim
from assumptio.problem.engine import Solve
from assumptio.problem.problem import Problem
from assumptio.results.conflict import MISFIT
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Basis, StandardErrors, Surface
from assumptio.results.wrapper import distinct, once_each
from assumptio.work import Memo
from assumptio_solvers.arrays import Floats, Mask
from assumptio_solvers.nesting import KNOTS, nested


class ConditionalSurface(JointSurface):
    """Ends from scores, cut down to ``unshaped``: the study's own model with no shape restriction.

    That model is the MSM, or the adjusted estimate, so that all models share one baseline. Its end
    and the scores' are valid limits on the same quantity. Where both are efficient they have the same
    influence function, and elsewhere one is conservative, so the better may be taken.
    """

    reaches_infinity = True

    def __init__(
        self, study: ConditionalStudy, solve: Solve, *, on_cells: bool | None = None
    ) -> None:
        self.study = study
        self.layout = layout = study.layout
        self.solve = solve
        self.parameters = layout.problem.parameters
        plain = unshaped_problem(layout)
        self.unshaped: Surface | None = solve(plain) if plain and layout.shaped else None
        #: What gives the set and the interval at Lambda = 1.
        self.start = self.unshaped or (solve(plain.baseline()) if plain else None)
        self._simpler: Memo[Sets] = Memo(16)  # both bounds and the test ask for the same sets
        self.fitted: FittedBounds = fit_bounds(study, on_cells)
        assert layout.table is not None
        self.exact = layout.table.sampling.exact
        # The nodes of Lambda lie close enough that interpolation errs by far less than sampling does.
        self._halvings = max(5, math.ceil(math.log2(layout.table.sampling.units) / 2) - 1)
        slackened = any(position is not None for position in study.rules(MTS).values())
        # Scores are nested in Lambda and the shares alone.
        scored_slack = slackened and not study.one_sided_shapes
        scored_records = layout.imperfect_records and bool(self.fitted.signs)
        self.monotone = self.exact or not (scored_slack or scored_records)
        self.monotone_confidence = self.monotone
        self.slow_confidence = self.slow_sets = self.fitted.ratio
        other = Basis() if self.unshaped is None else self.unshaped.basis
        declared = layout.problem.assumptions
        self.basis = Basis(
            self.fitted.description,
            uses=(*layout.uses, *other.uses),
            brings=(*layout.brings, *(r for r in layout.rules if r not in declared), *other.brings),
            unused=layout.unused,
            notes=tuple(dict.fromkeys([*layout.notes, *other.notes, *self.fitted.notes])),
        )

    def _end_of(self, surface: Surface | None, points: Floats, sign: int, tail: float) -> Floats:
        """Return a simpler model's bound on sign * effect, if there is such a model."""
        if surface is None:
            return np.full(len(points), -np.inf)
        at = points[:, [self.names.index(name) for name in surface.names]]
        limits = partial(surface.confidence, level=1 - tail, sides=1)
        compute = partial(once_each, surface.sets if tail == ESTIMATE else limits, at)
        sets = self._simpler.get((surface is self.unshaped, at.shape, at.tobytes(), tail), compute)
        return sign * (sets.lower if sign > 0 else sets.upper)

    def _at_lambda(self, points: Floats, limit: float) -> Floats:
        moved = points.copy()
        if self.layout.odds is not None:
            moved[:, self.layout.odds] = limit
        return moved

    def _along_lambda(
        self, bound: Callable[[Floats], Floats], points: Floats, *, direct: bool
    ) -> Floats:
        """Evaluate ``bound`` on each batch of points that differ only in shares, nested in Lambda."""
        odds = self.layout.odds
        others = np.delete(points, self.study.budgets, axis=1)
        batches, batch = distinct(others)
        values = np.empty(len(points))

        def at(some: Floats, limit: float) -> Floats:
            return bound(self._at_lambda(some, limit))

        for number in range(len(batches)):
            some = points[batch == number]
            if odds is None or direct:
                values[batch == number] = bound(some)
            else:
                values[batch == number] = nested(
                    partial(at, some), float(some[0, odds]), self._halvings
                )
        return values

    def _empty(self, points: Floats, tail: float) -> Mask:
        """Return where the test rejects the assumptions, as it does at every smaller Lambda."""
        if (ends := self.fitted.cross_fitted) is None:
            return np.zeros(len(points), bool)
        # What passes with Lambda and every share at their strictest passes everywhere.
        only_those = {self.layout.odds, *self.study.budgets} == set(range(len(self.parameters)))
        if only_those and not self.exact and not ends.rejects(self.neutral[None], tail)[0]:
            return np.zeros(len(points), bool)

        def verdicts(some: Floats) -> Floats:
            return np.where(ends.rejects(some, tail), np.inf, 0.0)

        return np.isposinf(self._along_lambda(verdicts, points, direct=self.exact))

    def _scored_end(self, points: Floats, sign: int, tail: float) -> Floats:
        """Return the bound on sign * effect from the scores."""
        layout = self.layout
        in_sample = self.fitted.in_sample if tail == ESTIMATE else None
        ends = in_sample or self.fitted.cross_fitted
        if ends is None or sign not in self.fitted.signs:
            return np.full(len(points), -np.inf)
        direct = self.exact or in_sample is not None

        def bound(some: Floats) -> Floats:
            limit = None if layout.odds is None else some[0, layout.odds]
            unlimited = limit == math.inf or (
                layout.dropout is not None and some[0, layout.dropout] > KNOTS[-1]
            )
            if unlimited and layout.open_ended and self.study.outcome_form != "bins":
                return np.full(len(some), -np.inf)  # outcomes that were never seen can then occur
            values = ends.limit(some, sign, tail, self._floors(some, sign))
            if direct or limit is None:
                return values
            if limit == 1 and self.start is not None:
                baseline = self._end_of(self.start, self.neutral[None], sign, tail)
                trusted = self._within_msm(some) & self._records_trusted(some[0])
                values = np.where(trusted, baseline, np.minimum(values, baseline))
            # The value at a Lambda that the data reject must not widen the sets at larger ones.
            test_tail = TEST_TAIL if tail >= 0.025 else tail * SPENT_ON_FIT
            return np.where(self._empty(some, test_tail), np.inf, values)

        if layout.odds is None and self.unshaped is not None and not layout.imperfect_records:
            return np.full(len(points), -np.inf)  # adjustment identifies the effect
        values = self._along_lambda(bound, points, direct=direct)
        return np.where(np.isposinf(values), -np.inf, values)

    def _records_trusted(self, point: Floats) -> bool:
        positions = [self.layout.dropout, *(self.layout.least_rates or ())]
        return all(point[position] == 1 for position in positions if position is not None)

    def _within_msm(self, points: Floats) -> Mask:
        exempt = self.layout.exempt
        return np.ones(len(points), bool) if exempt is None else points[:, exempt] == 0

    def _floors(self, points: Floats, sign: int) -> Floats:
        lower, upper = possible_range(self.layout, points)
        return lower if sign > 0 else -upper

    def _outer_end(self, points: Floats, sign: int, tail: float) -> Floats:
        """Return the MSM's own bound, cut at the adjusted estimate if MTS says that it errs one way."""
        values = self._end_of(self.unshaped, points, sign, tail)
        if self.study.one_sided_shapes:
            for rule, position in self.study.rules(MTS).items():
                if sign == -self.study.direction(rule):
                    slack = 0.0 if position is None else points[:, position]
                    adjusted = self._end_of(self.unshaped, self._at_lambda(points, 1.0), sign, tail)
                    values = np.maximum(values, adjusted - slack)
        return values

    def _end(self, points: Floats, sign: int, tail: float) -> Floats:
        """Return the best bound on sign * effect, before the range that is possible in any case."""
        within = points.copy()
        if (exempt := self.layout.exempt) is not None:
            within[:, exempt] = 0.0
        scored = self._scored_end(within, sign, tail)
        if tail == ESTIMATE:
            # Noise between the two estimators must not take one set out of the other.
            scored = np.minimum(scored, -self._outer_end(within, -sign, tail))
        values = np.maximum(scored, self._outer_end(within, sign, tail))
        if (beyond := ~self._within_msm(points)).any():
            with_exempt = self._scored_end(points[beyond], sign, tail)
            fits = ~self._empty(within[beyond], TEST_TAIL)
            values[beyond] = np.where(fits, np.minimum(values[beyond], with_exempt), with_exempt)
        return values

    def _contradicts_range(self, points: Floats, tail: float) -> Mask:
        """Return where the MSM's own set is surely outside the range that MTR leaves."""
        if self.unshaped is None or (not self.exact and self.fitted.design.obstacle):
            return np.zeros(len(points), bool)
        beyond = [self._outer_end(points, s, tail) + self._floors(points, -s) for s in (1, -1)]
        return (np.fmax(*beyond) > self.fitted.resolution) & self._within_msm(points)

    def rejects(self, points: Floats, tail: float) -> Mask:
        """Return where the data miss the assumptions by more than noise, at an interval's tail."""
        tail *= SPENT_ON_FIT
        return self._empty(points, tail) | self._contradicts_range(points, tail)

    def _sets(self, points: Floats, tail: float, signs: tuple[int, ...] = (1, -1)) -> Sets:
        lower = np.full(len(points), np.nan)
        upper = lower.copy()
        kept = ~self.rejects(points, min(tail, 0.025))
        if kept.any():
            some = points[kept]
            tail = ESTIMATE if self.exact else tail
            least, most = (
                s * self._end(some, s, tail) if s in signs else np.full(len(some), -s * np.inf)
                for s in (1, -1)
            )
            if tail <= ESTIMATE and (crossed := least > most).any():
                least[crossed] = most[crossed] = (least[crossed] + most[crossed]) / 2
            lo, hi = possible_range(self.layout, some)
            lower[kept], upper[kept] = (
                self.fitted.snapped(np.clip(end, lo, hi), lo, hi) for end in (least, most)
            )
        if tail >= ESTIMATE:
            return Sets(lower, upper)
        estimate = self._sets(points, ESTIMATE, signs)
        return widened_to(Sets(lower, upper), estimate)

    def sets(self, points: Floats) -> Sets:
        return self._sets(points, ESTIMATE)

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        tail = (1 - level) / sides
        return self._sets(points, math.nextafter(tail, 1) if tail == ESTIMATE else tail)

    def margins(
        self, points: Floats, claim: Claim, level: float | None, sides: int
    ) -> Floats | None:
        """Skip the confidence limit on the side of the set that the claim does not test."""
        if level is None or not claim.zonal or (1 - level) / sides > 0.25:
            return None
        tested = zip((1, -1), (claim.zone.upper, claim.zone.lower), strict=True)
        signs = tuple(sign for sign, edge in tested if math.isfinite(edge))
        return self._sets(points, (1 - level) / sides, signs).margin(claim)

    @cached_property
    def dof(self) -> float:
        if (bounds := self.fitted.cross_fitted) is not None:
            return bounds.dof
        errors = self.unshaped and self.unshaped.standard_errors(self.unshaped.neutral)
        return errors.dof if errors else math.inf

    def standard_errors(self, point: Floats) -> StandardErrors | None:
        """Return how far each limit moves with one unit of its critical value."""
        if self.exact:
            return StandardErrors(0.0, 0.0, math.inf)
        tails = (
            special.ndtr([-1.0, -2.0])
            if math.isinf(self.dof)
            else special.stdtr(self.dof, [-1.0, -2.0])
        )
        near, far = (
            np.array([self._end(point[None], s, tail)[0] for s in (1, -1)]) for tail in tails
        )
        if not np.isfinite([near, far]).all() or self.fitted.ratio:
            return None
        lower, upper = (near - far).tolist()
        return StandardErrors(lower, upper, self.dof)

    def _misfit(self, point: Floats) -> float:
        """Return how far outside the possible range the estimated set lies."""
        points = point[None]
        return max(
            float((self._end(points, s, ESTIMATE) + self._floors(points, -s))[0]) for s in (1, -1)
        )

    def diagnostics(self, point: Floats) -> Mapping[str, float]:
        if self.exact or self.rejects(point[None], 0.025)[0]:
            return {}
        return {MISFIT: misfit} if (misfit := self._misfit(point)) > self.fitted.resolution else {}

    def refutation(self, point: Floats) -> Refutation:
        test = None if self.exact else partial(self._rejects_point, point)
        conflict = tuple(dict.fromkeys(suspects(self.layout)))
        return Refutation(conflict, None, math.nan, {}, test, self.layout.odds_name)

    def _rejects_point(self, point: Floats, tail: float) -> bool:
        return bool(self.rejects(point[None], tail)[0])

    def account(self, point: Floats) -> Account:
        sets = self.sets(point[None])
        if np.isnan(sets.lower[0]):
            return Account(
                "sharp", "At some values of the covariates nothing fits; see .refutation."
            )
        remarks = [self.NEAREST_FIT] if self.diagnostics(point) else []
        if self.layout.open_ended and math.isinf(sets.upper[0] - sets.lower[0]):
            remarks.append(
                f"Nothing limits {self.layout.outcome!r}; declare its Support or its Levels."
            )
        if self.layout.not_sharp:
            return Account("conservative", " ".join([*self.layout.not_sharp, *remarks]))
        reason = "The program at each value of the covariates holds every assumption."
        if not self.exact:
            reason += (
                " An estimate further needs a fitted propensity that comes near the truth; a poor fit of "
                "the outcome's distribution then only widens it."
            )
        return Account("sharp", " ".join([reason, *remarks]))

    def _has_no(self, *_: Any) -> NoReturn:
        raise Refused(
            "This set is an average of programs, one at each value of the covariates, so it has no one "
            "program, witness, certificate or formula. Cut continuous columns into bands to get those."
        )

    program = witness = certificate = formula = _has_no

    def relaxed(self, problem: Problem) -> Surface:
        study = read_conditional(problem)
        if set(study.left_out) - set(self.study.left_out):
            raise Refused("a program at each row cannot relax it")
        return ConditionalSurface(study, self.solve)
