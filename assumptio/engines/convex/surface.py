"""A program as a Surface."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from assumptio.engines.convex.inference import BOTH, Inference, Wanted
from assumptio.engines.convex.plan import Plan
from assumptio.engines.convex.reading import read
from assumptio.engines.convex.statement import MOST_ODDS, Statement
from assumptio.engines.convex.sweep import Sweep
from assumptio.engines.convex.variables import Span
from assumptio.errors import Refused, listing
from assumptio.estimation.odds_benchmarks import OddsBenchmarks, typed_odds_benchmark
from assumptio.estimation.store import nuisances_of
from assumptio.language.assumptions.base import NoConfounding, Support
from assumptio.language.claims import Claim
from assumptio.language.declaration import check_choice
from assumptio.language.relaxations.weighting import MSM
from assumptio.problem.problem import NO_DATA
from assumptio.results.normal import distribution, imbens_manski
from assumptio.results.protocols import NO_BENCHMARKS
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Basis, Benchmark, Convention, Surface, lacks
from assumptio.work import Memo
from assumptio_solvers.arrays import Floats
from assumptio_solvers.linear_programs import feasible

if TYPE_CHECKING:
    from assumptio.results.formula import BoundsFormula, Formula

_REMEMBERED = 4_096  # confidence sets; a curve and a report repeat the scan for a tipping point
_UNKNOWNS = {
    "means": "cell means",
    "outcomes": "potential outcomes",
    "generated": "potential outcomes",
    "types": "response types",
}


class ProgramSurface(Surface):
    """Ends from a program, with intersection bounds or projection for their confidence limits."""

    monotone = reaches_infinity = slow_confidence = True

    def __init__(self, plan: Plan) -> None:
        self.plan, problem, self.method = plan, plan.problem, "intersection"
        self.parameters = problem.parameters
        self.statement = Statement(plan)
        self.sweep = Sweep(self.statement)
        self._last: Memo[Sets] = Memo(1)  # an answer asks twice, for its ends and its reason
        self._known: Memo[Span] = Memo(_REMEMBERED)
        noisy = plan.table is not None and not plan.table.sampling.exact
        self.monotone_confidence = not noisy or bool(self.statement.curved)
        notes = list(plan.notes)
        if noisy and problem.errors == "classical":
            notes.append("A program has no classical errors; its intervals are robust.")
        if noisy and self.statement.curved:
            notes.append("With a restriction that is not linear, intervals are by projection.")
        kind = "convex" if self.statement.curved else "linear"
        within = f" within cells of {listing(plan.strata)}" if plan.strata else ""
        self.basis = Basis(
            f"A {kind} program on {_UNKNOWNS[plan.kind]}{within}",
            uses=(*problem.assumed(Support), *plan.rules),
            brings=(
                *plan.brings,
                *(rule for rule in plan.rules if rule not in problem.assumptions),
            ),
            unused=tuple(plan.unused),
            notes=tuple(notes),
        )

    @cached_property
    def inference(self) -> Inference | None:
        return None if self.statement.tally.noise is None else Inference(self.sweep)

    @cached_property
    def _unlimited(self) -> ProgramSurface:
        plan = self.plan
        waived = plan.waived | {NoConfounding(plan.treatment, plan.outcome)}
        surface = ProgramSurface(read(plan.problem, waived))
        surface.method = self.method
        return surface

    def _serving(self, point: Floats) -> ProgramSurface:
        """Return the surface for a point. With no limit on the odds, unseen outcomes can occur."""
        plan = self.plan
        if plan.problem.data is None:
            raise Refused(NO_DATA)
        if plan.odds is not None and plan.open_ended and math.isinf(point[plan.odds]):
            return self._unlimited
        return self

    def sets(self, points: Floats) -> Sets:
        if self.plan.problem.data is None:
            raise Refused(NO_DATA)
        found = self._last.get((points.shape, points.tobytes()), lambda: self._solved(points))
        return Sets(found.lower.copy(), found.upper.copy())

    def _solved(self, points: Floats) -> Sets:
        lower, upper = self.sweep.ends(points)
        for row in np.flatnonzero(np.isinf(points).any(axis=1)):
            if (surface := self._serving(points[row])) is not self:
                lower[[row]], upper[[row]] = surface.sweep.ends(points[[row]])
        return Sets(lower, upper)

    def _limits(self, point: Floats, tail: float, wanted: Wanted) -> Span:
        key = point.tobytes(), tail, self.method, wanted
        return self._known.get(key, lambda: self._found_limits(point, tail, wanted))

    def _found_limits(self, point: Floats, tail: float, wanted: Wanted) -> Span:
        inference = self.inference
        assert inference is not None
        if self._boxed:
            lower, upper = inference.projection(point, tail, self.statement.tally.guaranteed)
        elif (empty := np.isnan(self.sweep.ends(point[None])[0][0])) and inference.rejects(
            point, tail
        ):
            lower = upper = math.nan
        else:
            # Only the limits of an empty estimate can cross, and it takes both to see that.
            lower, upper = inference.intersection(point, tail, BOTH if empty else wanted)
            crossed = lower > upper + 1e-12 * self.sweep.size and tail <= 0.25
            if crossed or math.isnan(lower) or math.isnan(upper):
                lower, upper = inference.projection(point, tail, False)
        lo, hi = inference.possible(point)
        lower, upper = self.sweep.snapped(np.clip([lower, upper], lo, hi))
        return lower, upper

    @property
    def _boxed(self) -> bool:
        return self.method == "projection" or bool(self.statement.curved)

    def _confidence(
        self, points: Floats, tail: Callable[[Floats], float], wanted: Wanted = BOTH
    ) -> Sets:
        if self.inference is None:
            return self.sets(points)
        found = [self._serving(point)._limits(point, tail(point), wanted) for point in points]
        lower, upper = np.array(found).reshape(-1, 2).T
        return Sets(lower, upper)

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        # A box errs on both sides at once, so one-sided limits get no more of the tail.
        return self._confidence(points, lambda _: (1 - level) / (2 if self._boxed else sides))

    def margins(
        self, points: Floats, claim: Claim, level: float | None, sides: int
    ) -> Floats | None:
        """Spare a scan the limits that cannot change its verdict.

        These are an end that the claim ignores, and both where the estimated set already fails it.
        """
        if level is None or self.inference is None or self._boxed or not claim.zonal:
            return None
        if (tail := (1 - level) / sides) > 0.25:
            return None
        found = np.array(self.sets(points).margin(claim))
        wanted = math.isfinite(claim.zone.upper), math.isfinite(claim.zone.lower)
        if (undecided := ~(found < 0)).any():
            limits = self._confidence(points[undecided], lambda _: tail, wanted)
            found[undecided] = limits.margin(claim)
        return found

    def parameter_confidence(self, points: Floats, level: float) -> Sets:
        noise = self.statement.tally.noise
        if noise is None or self._boxed:
            return self.confidence(points, level, 2)

        def tail(point: Floats) -> float:
            ends = self.sets(point[None])
            one_error = self.confidence(point[None], float(special.ndtr(1.0)), 1)
            with np.errstate(invalid="ignore"):
                error = np.fmax(ends.lower - one_error.lower, one_error.upper - ends.upper)
                width = np.nan_to_num(ends.upper - ends.lower, posinf=np.inf)
            critical = imbens_manski(width, np.nan_to_num(error, posinf=np.inf), level, noise.dof)
            return float(distribution(-critical, noise.dof)[0])

        return self._confidence(points, tail)

    def using(self, method: str) -> Surface:
        twin = copy.copy(self)
        twin.__dict__.pop("_unlimited", None)
        twin.method = check_choice("method", method, ("intersection", "projection"))
        if self.inference is not None:
            if method == "projection" and not self.statement.tally.guaranteed:
                raise Refused(
                    "Projection holds in any sample size only for independent units of equal "
                    "weight, and an outcome with a finite Support near its data. Use the default."
                )
            twin.monotone_confidence = twin._boxed
        return twin

    def _undefined(self, point: Floats) -> bool:
        template = self.statement.template
        return template.ratio and feasible(template.at(self.statement.values(point)))

    def account(self, point: Floats) -> Account:
        if (surface := self._serving(point)) is not self:
            return surface.account(point)
        sets, plan = self.sets(point[None]), self.plan
        lower, upper, doubts = sets.lower[0], sets.upper[0], list(plan.doubts)
        if np.isnan(lower):
            if self._undefined(point):
                return Account("sharp", "The estimand is undefined: its divisor must be zero.")
            return Account(
                "sharp",
                "No distribution has these cells and meets every assumption; see .refutation.",
            )
        if plan.odds is not None and MOST_ODDS < point[plan.odds] < math.inf:
            doubts.append(
                f"A Lambda above {MOST_ODDS:g} is solved as if it had no limit but being finite."
            )
        if self.statement.template.ratio and np.isinf([lower, upper]).all():
            doubts.append("The divisor can take either sign, and the set may have a gap.")
        hint = ""
        if plan.kind == "means" and math.isinf(upper - lower) and plan.open_ended:
            hint = f" Nothing limits {plan.outcome!r}; declare its Support or its Levels."
        if doubts and lower < upper:
            return Account("conservative", " ".join(doubts) + hint)
        return Account(
            "sharp",
            "Each feasible point of the program is a distribution that has these cells and meets "
            f"the assumptions. An estimate further needs enough units in every cell.{hint}"
            if not doubts
            else "The program leaves one value. An estimate further needs enough units in every cell.",
        )

    def exact_tipping(
        self, origin: Floats, direction: Floats, claim: Claim, level: float | None, sides: int
    ) -> float | None:
        if level is not None and self.inference is not None:
            return None
        return self._serving(origin).sweep.first_in(origin, direction, claim.zone)

    def convention(self) -> Convention | None:
        if self.plan.odds is None or len(self.parameters) > 1:
            return None
        meaning = "the least Lambda at which the marginal sensitivity model overturns the claim"
        return Convention("Lambda*", {}, meaning)

    def benchmarks(self, covariates: Sequence[Any] | None, claim: Claim) -> list[Benchmark]:
        plan, problem = self.plan, self.plan.problem
        if plan.odds is None or plan.table is None:
            lacks(NO_BENCHMARKS)
        nuisances = nuisances_of(problem, plan.table, None, None)
        treated = plan.variables[plan.treatment].codes(nuisances.table[plan.treatment].values) == 1
        held = tuple(v for v in plan.exchangeable or () if len(plan.table[v].seen) > 1)
        quantile = problem.relaxed(MSM)[0].benchmark_quantile
        return OddsBenchmarks(nuisances, held, [treated], quantile)(covariates)

    def typed_benchmark(
        self, covariate: str, values: Mapping[str, float], claim: Claim
    ) -> Benchmark | None:
        odds = self.plan.odds is not None and set(values) == {"Lambda"}
        return typed_odds_benchmark(covariate, values) if odds else None

    def formula(self) -> Formula | BoundsFormula:
        from assumptio.engines.convex.formulas import formula

        return formula(self.sweep, self.neutral)

    def program(self, point: Floats) -> Any:
        from assumptio.engines.convex.stated import state

        statement = self._serving(point).statement
        values = statement.values(point)
        return state(statement, statement.template.at(values), values)

    def witness(self, point: Floats, end: str) -> Any:
        from assumptio.engines.convex.proofs import witness

        return witness(self._serving(point).sweep, point, end)

    def certificate(self, point: Floats) -> Any:
        from assumptio.engines.convex.proofs import certificate

        return certificate(self._serving(point).sweep, point)

    def refutation(self, point: Floats) -> Any:
        from assumptio.engines.convex.refutation import refutation

        surface = self._serving(point)
        if surface._undefined(point):
            return None
        return refutation(surface.sweep, surface.inference, point)
