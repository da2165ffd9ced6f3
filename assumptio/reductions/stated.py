"""Steps after the solver, which move its set by an amount that the user states."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from assumptio.language.assumptions.base import Stage, Support
from assumptio.language.estimands import LATE, Contrast
from assumptio.language.relaxations.bias import Bias, BiasFactor, FixedGap
from assumptio.language.relaxations.confounding import Confounder
from assumptio.problem.problem import Problem
from assumptio.reductions.base import Reduction
from assumptio.results.moved import Moved
from assumptio.results.surface import Surface
from assumptio_solvers.arrays import Floats

_NOT_A_DIFFERENCE = (
    "it moves a difference, and this effect is a ratio; use BiasFactor, which divides it"
)


def is_ratio(problem: Problem) -> bool:
    """Whether the effect is a ratio, so that 1 stands for no effect."""
    return problem.estimand.null == 1


class AfterSolver(Reduction):
    """A step that starts from the estimate, unless another relaxation says how to identify it."""

    after = True

    def apply(self, problem: Problem, values: Mapping[str, float]) -> Problem:
        simpler = problem.without(*self.relaxations)
        others = simpler.relaxed_at(Stage.IDENTIFICATION)
        if others or problem.graph.tagged("selected") or isinstance(problem.estimand, LATE):
            return simpler
        plain = simpler.baseline()
        # A range bounds missing outcomes, whatever the bias.
        ranges = [each for each in simpler.assumed(Support) if each not in plain.assumptions]
        assumptions = (*plain.assumptions, *ranges * simpler.outcome_is_missing)
        return replace(plain, relaxations=simpler.relaxations, assumptions=assumptions)

    def order(self, problem: Problem, surface: Surface) -> list[str]:
        """Return the parameters' names, in the order in which their relaxations were given."""
        return problem.in_order([*surface.names, *(each.name for each in self.parameters)])


class StatedBias(AfterSolver):
    """Subtract the user's expression from a difference."""

    name = "stated bias"
    takes = (Bias,)

    def accepts(self, problem: Problem) -> bool | str:
        if any(parameter.name == "estimate" for parameter in self.parameters):
            return "the name 'estimate' stands for the baseline in formulas; rename that parameter"
        return self._scale_fits(problem)

    def _scale_fits(self, problem: Problem) -> bool | str:
        return not is_ratio(problem) or _NOT_A_DIFFERENCE

    def invert(self, problem: Problem, surface: Surface) -> Surface:
        from assumptio.results.shifted import Divided, Shifted

        bias: Any = self.relaxations[0]
        kind = Divided if isinstance(bias, BiasFactor) else Shifted
        return kind(surface, bias.expr, self.parameters, self.order(problem, surface))


class StatedFactor(StatedBias):
    """Divide a ratio by the user's expression."""

    name = "stated bias factor"
    takes = (BiasFactor,)  # type: ignore[assignment]

    def _scale_fits(self, problem: Problem) -> bool | str:
        return is_ratio(problem) or (
            "it divides a ratio, and this effect is a difference; use Bias, which subtracts"
        )


class _Widened(Moved):
    """The inner set, widened on both sides by gap (odds - 1) / (odds + 1)."""

    widens = True
    action = (
        "Every bias up to the stated radius is allowed; this is not the marginal sensitivity model."
    )
    gap = 0.0

    def amounts(self, values: Floats) -> Floats:
        return self.gap * (1 - 2 / (values[:, 0] + 1))

    def move(self, ends: Any, amounts: Any, side: int) -> Any:
        return ends + side * amounts

    def unmove(self, ends: Any, amounts: Any, side: int) -> Any:
        return ends - side * amounts

    def move_expression(self, end: Any, side: int) -> Any:
        from assumptio.language.symbolic import exact

        odds = self.own[0].symbol
        return end + side * exact(self.gap) * ((odds - 1) / (odds + 1))


class StatedGap(AfterSolver):
    """Widen a difference by a share of the user's gap."""

    name = "fixed gap"
    takes = (FixedGap,)

    def accepts(self, problem: Problem) -> bool | str:
        return not is_ratio(problem) or _NOT_A_DIFFERENCE

    def invert(self, problem: Problem, surface: Surface) -> Surface:
        relaxation: Any = self.relaxations[0]
        widened = _Widened(surface, self.parameters, self.order(problem, surface))
        widened.gap = relaxation.gap
        return widened


class LinearConfounder(AfterSolver):
    """Subtract ``effect * imbalance`` from an adjusted difference."""

    name = "linear confounder"
    takes = (Confounder,)

    def accepts(self, problem: Problem) -> bool | str:
        from assumptio.engines.confounding import why_not_additive
        from assumptio.estimation.omitted import why_not_adjustable

        if others := problem.without(*self.relaxations).relaxed_at(Stage.IDENTIFICATION):
            return (
                f"it is the bias of an adjusted estimate, while under {others[0]!r} the effect "
                "comes from other restrictions, so the same hidden bias would count twice. To "
                "state a further bias, use Bias"
            )
        if isinstance(problem.estimand, Contrast):
            return "it has one imbalance; for a Contrast use PartialR2() or VarianceShares()"
        estimator = problem.estimator
        if problem.identified_otherwise or not (estimator is None or estimator.adjusts):
            return why_not_adjustable(problem) or True
        return why_not_additive(problem) or True

    def invert(self, problem: Problem, surface: Surface) -> Surface:
        from assumptio.engines.confounding.confounder import ConfounderSurface

        return ConfounderSurface(problem, surface, self.parameters, self.order(problem, surface))
