"""A program on cells as a Surface."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from assumptio.engines.convex.canonicalisation import read
from assumptio.engines.convex.confounding import MOST_ODDS
from assumptio.engines.convex.inference import BOTH, Inference, Wanted
from assumptio.engines.convex.joint_surface import JointSurface, widened_to
from assumptio.engines.convex.layout import Layout
from assumptio.engines.convex.many_strata import cross_fitted_intervals
from assumptio.engines.convex.nearest_fit import nearest_fit
from assumptio.engines.convex.possible import possible_range
from assumptio.engines.convex.program import Program
from assumptio.engines.convex.refutation import refutation
from assumptio.engines.convex.sweep import Sweep
from assumptio.engines.convex.variables import Span
from assumptio.errors import Refused, listing
from assumptio.language.assumptions.base import NoConfounding
from assumptio.language.claims import Claim
from assumptio.language.declaration import check_choice
from assumptio.problem.engine import Solve
from assumptio.problem.problem import NO_DATA, Problem
from assumptio.results.conflict import MISFIT
from assumptio.results.protocols import DirectTests
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Basis, Surface
from assumptio.work import Memo
from assumptio_solvers.arrays import Floats
from assumptio_solvers.linear_programs import TOLERANCE, ends, feasible

if TYPE_CHECKING:
    from assumptio.results.formula import BoundsFormula, Formula

_UNKNOWNS = {
    "means": "cell means",
    "outcomes": "potential outcomes",
    "generated": "potential outcomes",
    "types": "response types",
}
_INACCURATE = "The solver did not reach its tolerance, so the ends are not shown to be attained."


class _NearestBounds(NamedTuple):
    lower: float
    upper: float
    distance: float


class ProgramSurface(JointSurface):
    """Ends from a program on cells, and confidence limits for them.

    The limits are intersection bounds, or a projection if asked. With many strata the terms of
    intersection bounds are too many to collect, and cross-fitted duals take their place.
    """

    monotone = reaches_infinity = True
    price_step = 1e-6

    def __init__(self, layout: Layout, solve: Solve, compiled: Program | None = None) -> None:
        self.compiled = compiled or Program.of(layout)
        self.layout = self.compiled.layout
        self.solve = solve
        self.sweep = Sweep(self.compiled)
        self.parameters = layout.problem.parameters
        self.noisy = layout.table is not None and not layout.table.sampling.exact
        self.method: str | None = "projection" if self.compiled.nonlinear else None
        self.basis = self._basis()
        self._last: Memo[Sets] = Memo(1)  # an answer asks twice, for its ends and its reason
        self._nearest: Memo[_NearestBounds | None] = Memo()
        self._limits: Memo[Span] = Memo()  # a curve and a report repeat a tipping point's scan

    def _basis(self) -> Basis:
        layout = self.layout
        problem = layout.problem
        notes = list(layout.notes)
        if self.noisy and problem.errors == "classical":
            notes.append("A program has no classical errors; its intervals are robust.")
        if self.noisy and self.compiled.nonlinear:
            notes.append("With a restriction that is not linear, intervals are by projection.")
        kind = "convex" if self.compiled.nonlinear else "linear"
        within = f" within cells of {listing(layout.strata)}" if layout.strata else ""
        return Basis(
            f"A {kind} program on {_UNKNOWNS[layout.kind]}{within}",
            uses=layout.uses,
            brings=(*layout.brings, *(r for r in layout.rules if r not in problem.assumptions)),
            unused=layout.unused,
            notes=tuple(notes),
        )

    @cached_property
    def inference(self) -> Inference | None:
        return Inference(self.sweep) if self.noisy else None

    @cached_property
    def _many_strata(self) -> Surface | None:
        return cross_fitted_intervals(self.layout, self.solve) if self.noisy else None

    @property
    def _cross_fitted(self) -> Surface | None:
        """The surface that gives the confidence sets, if another does."""
        return self._many_strata if self.method is None else None

    @property
    def monotone_confidence(self) -> bool:  # type: ignore[override]
        if (other := self._cross_fitted) is not None:
            return other.monotone_confidence
        return not self.noisy or self.method == "projection"

    @property
    def slow_confidence(self) -> bool:  # type: ignore[override]
        return self._cross_fitted is None or self._cross_fitted.slow_confidence

    @property
    def dof(self) -> float:
        return math.inf if self.inference is None else self.inference.errors.covariance.dof

    def relaxed(self, problem: Problem) -> ProgramSurface:
        return ProgramSurface(read(problem, self.layout.dropped), self.solve)

    @cached_property
    def _unlimited(self) -> ProgramSurface:
        layout = self.layout
        dropped = layout.dropped | {NoConfounding(layout.treatment, layout.outcome)}
        surface = ProgramSurface(read(layout.problem, dropped), self.solve)
        surface.method = self.method
        return surface

    def _serving(self, point: Floats) -> ProgramSurface:
        """Return the surface for a point. With no limit on the odds, unseen outcomes can occur."""
        layout = self.layout
        if layout.problem.data is None:
            raise Refused(NO_DATA)
        if layout.odds is not None and layout.open_ended and math.isinf(point[layout.odds]):
            return self._unlimited if layout.exempt is None else self
        return self

    def rejects(self, point: Floats, tail: float) -> bool:
        """Whether cells that nothing fits miss the assumptions by more than noise."""
        if (other := self._many_strata) is not None:
            return bool(np.isnan(other.confidence(point[None], 1 - tail, 1).lower[0]))
        return self.inference is None or self.inference.rejects(point, tail)

    def _nearest_ends(self, point: Floats) -> _NearestBounds | None:
        """Return the set at the nearest fit, if the cells miss the assumptions within noise."""

        def compute() -> _NearestBounds | None:
            if self.inference is None or self.compiled.nonlinear or self.sweep.fits(point):
                return None
            if self.inference.errors.design.obstacle or self.rejects(point, 0.025):
                return None
            if (fit := nearest_fit(self.compiled, point)) is None:
                return None
            lo, hi = possible_range(self.layout, point[None])
            lower, upper = np.sort(self.compiled.snapped(np.clip(ends(fit.linear), lo, hi), 10))
            return _NearestBounds(lower, upper, fit.distance)

        return self._nearest.get(point.tobytes(), compute)

    def sets(self, points: Floats) -> Sets:
        if self.layout.problem.data is None:
            raise Refused(NO_DATA)
        sets = self._last.get((points.shape, points.tobytes()), partial(self._solved, points))
        return Sets(sets.lower.copy(), sets.upper.copy())

    def _solved(self, points: Floats) -> Sets:
        lower, upper = self.sweep.ends(points)
        for row in np.flatnonzero(np.isnan(lower) | np.isinf(points).any(axis=1)):
            if (surface := self._serving(points[row])) is not self:
                other = surface.sets(points[[row]])
                lower[[row]] = other.lower
                upper[[row]] = other.upper
            elif np.isnan(lower[row]) and (nearest := self._nearest_ends(points[row])) is not None:
                lower[row], upper[row], _ = nearest
        return Sets(lower, upper)

    def solution(self, point: Floats) -> tuple[Sets, Account] | None:
        """Solve one point through cvxpy. None leaves an empty set, or a ratio's limit, to the sweep."""
        from assumptio.engines.convex import in_cvxpy

        if (surface := self._serving(point)) is not self:
            return surface.solution(point)
        if self.layout.kind == "generated" and self.layout.problem.solver is None:
            return None
        try:
            both = in_cvxpy.solve(self.compiled, self.compiled.at(point), point)
        except Refused:
            if self.compiled.nonlinear or self.layout.problem.solver is not None:
                raise
            return None  # the sweep has more ways to settle a program that barely fits
        if not all(end.accurate for end in both):
            return self.sets(point[None]), Account("conservative", _INACCURATE)
        values = np.array([end.value for end in both])
        if np.isnan(values).any():
            return None
        if self.compiled.parametrised.ratio and any(
            e.unknowns is None or e.unknowns[-1] <= 1e3 * TOLERANCE for e in both
        ):
            return None
        digits = 12 if in_cvxpy.chosen_solver(self.compiled) == "HIGHS" else 8
        lower, upper = np.sort(self.compiled.snapped(values, digits))
        return Sets(np.array([lower]), np.array([upper])), self._account(point, lower, upper)

    def _confidence_limits(self, point: Floats, tail: float, wanted: Wanted) -> Span:
        inference = self.inference
        assert inference is not None
        if self.method == "projection":
            compute = partial(inference.projection, point, tail, inference.errors.guaranteed)
        else:
            compute = partial(inference.intersection_or_projection, point, tail, wanted)
        limits = self._limits.get((point.tobytes(), tail, self.method, wanted), compute)
        lower, upper = self.compiled.snapped(
            np.clip(limits, *possible_range(self.layout, point[None]))
        )
        return lower, upper

    def _confidence(self, points: Floats, tail: float, wanted: Wanted = BOTH) -> Sets:
        limits = [self._serving(point)._confidence_limits(point, tail, wanted) for point in points]
        return Sets(*np.array(limits).reshape(-1, 2).T)

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        if not self.noisy:
            return self.sets(points)
        if (other := self._cross_fitted) is not None:
            limits = other.confidence(points, level, sides)
            return widened_to(limits, self.sets(points)) if 1 - level < sides / 2 else limits
        # A box errs on both sides at once, so one-sided limits get no more of the tail.
        return self._confidence(points, (1 - level) / (2 if self.method == "projection" else sides))

    def parameter_confidence(self, points: Floats, level: float) -> Sets:
        if not self.noisy or self.method == "projection":
            return self.confidence(points, level, 2)
        return super().parameter_confidence(points, level)

    def margins(
        self, points: Floats, claim: Claim, level: float | None, sides: int
    ) -> Floats | None:
        """Skip the confidence limits that cannot change the verdict.

        These are that of an end which the claim does not test, and both where the estimate fails it.
        """
        if level is None or not self.noisy or self.method == "projection" or not claim.zonal:
            return None
        if (other := self._cross_fitted) is not None:
            return other.part(DirectTests).margins(points, claim, level, sides)
        if (tail := (1 - level) / sides) > 0.25:
            return None
        margins = np.array(self.sets(points).margin(claim))
        wanted = math.isfinite(claim.zone.upper), math.isfinite(claim.zone.lower)
        if (undecided := ~(margins < 0)).any():
            margins[undecided] = self._confidence(points[undecided], tail, wanted).margin(claim)
        return margins

    def using(self, method: str) -> Surface:
        check_choice("method", method, ("intersection", "projection"))
        if self.inference and method == "projection" and not self.inference.errors.guaranteed:
            raise Refused(
                "Projection holds in any sample size only for independent units of equal "
                "weight, and an outcome with a finite Support near its data. Use the default."
            )
        twin = copy.copy(self)
        twin.__dict__.pop("_unlimited", None)
        twin.method = "projection" if self.compiled.nonlinear else method
        return twin

    def _undefined(self, point: Floats) -> bool:
        return self.compiled.parametrised.ratio and feasible(self.compiled.at(point))

    def account(self, point: Floats) -> Account:
        if (surface := self._serving(point)) is not self:
            return surface.account(point)
        if self.compiled.nonlinear and (solution := self.solution(point)) is not None:
            return solution[1]
        sets = self.sets(point[None])
        if not np.isnan(sets.lower[0]):
            sharpness, reason = self._account(point, sets.lower[0], sets.upper[0])
            strained = self._nearest_ends(point) is not None
            return Account(sharpness, f"{self.NEAREST_FIT} {reason}" if strained else reason)
        if self._undefined(point):
            return Account("sharp", "The estimand is undefined: its divisor must be zero.")
        return Account(
            "sharp", "No distribution has these cells and meets every assumption; see .refutation."
        )

    def _account(self, point: Floats, lower: float, upper: float) -> Account:
        layout = self.layout
        reasons = list(layout.not_sharp)
        if layout.odds is not None and MOST_ODDS < point[layout.odds] < math.inf:
            reasons.append(
                f"A {layout.odds_name} above {MOST_ODDS:g} is solved as if it had no limit but being "
                "finite."
            )
        if self.compiled.parametrised.ratio and np.isinf([lower, upper]).all():
            reasons.append("The divisor can take either sign, and the set may have a gap.")
        hint = ""
        if layout.kind == "means" and math.isinf(upper - lower) and layout.open_ended:
            hint = f" Nothing limits {layout.outcome!r}; declare its Support or its Levels."
        if reasons and lower < upper:
            return Account("conservative", " ".join(reasons) + hint)
        proof = (
            "The program leaves one value."
            if reasons
            else "Each feasible point of the program is a distribution that has these cells and meets "
            "the assumptions."
        )
        return Account(
            "sharp", f"{proof} An estimate further needs enough units in every cell.{hint}"
        )

    def diagnostics(self, point: Floats) -> Mapping[str, float]:
        nearest = self._serving(point)._nearest_ends(point)
        return {} if nearest is None else {MISFIT: nearest.distance}

    def exact_tipping(
        self, origin: Floats, direction: Floats, claim: Claim, level: float | None, sides: int
    ) -> float | None:
        surface = self._serving(origin)
        if self.noisy and (level is not None or not surface.sweep.fits(origin)):
            return None
        return surface.sweep.first_in(origin, direction, claim.zone)

    def formula(self) -> Formula | BoundsFormula:
        from assumptio.engines.convex.formulas import formula_of

        return formula_of(self)

    def program(self, point: Floats) -> Any:
        from assumptio.engines.convex.in_cvxpy import problems

        return problems(self._serving(point).compiled, point)

    def witness(self, point: Floats, end: str) -> Any:
        from assumptio.engines.convex.proofs import witness

        return witness(self._serving(point).sweep, point, end)

    def certificate(self, point: Floats) -> Any:
        from assumptio.engines.convex.proofs import certificate

        return certificate(self._serving(point).sweep, point)

    def refutation(self, point: Floats) -> Any:
        surface = self._serving(point)
        if surface._undefined(point):
            return None
        test = partial(surface.rejects, point) if self.noisy else None
        return refutation(surface.compiled, point, test)
