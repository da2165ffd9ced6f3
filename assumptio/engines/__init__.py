"""The engines, and the choice among them: the first that accepts a problem compiles it."""

from dataclasses import replace

import numpy as np

from assumptio.data.sources import Data
from assumptio.engines import (
    baseline,
    confounding,
    convex,
    linear,
    matched,
    missing,
    panel,
    posited,
    ratio,
    weighting,
)
from assumptio.errors import InputError, Refused
from assumptio.estimation.omitted import unused_identification
from assumptio.language.assumptions.base import CompleteCases, Levels, MissingIndicators
from assumptio.language.assumptions.base import NoConfounding as Unconfounded
from assumptio.language.estimands import ATE, ATT, Contrast, OddsRatio, RiskRatio
from assumptio.language.relaxations.bias import Bias, FixedGap
from assumptio.language.relaxations.confounding import (
    Confounder,
    PartialR2,
    RiskRatioConfounder,
    VarianceShares,
)
from assumptio.problem.engine import Engine
from assumptio.problem.problem import Problem
from assumptio.results.explanation import Explanation
from assumptio.results.surface import ONLY_POINT, Surface

_registered: list[Engine] = []


def register(engine: Engine) -> None:
    """Add an engine from outside the package. It is asked before the built-in ones.

    >>> class Idle:
    ...     name = "idle"
    ...     def accepts(self, problem): return False
    ...     def compile(self, problem): raise NotImplementedError
    >>> asm.register(Idle())
    """
    _registered[:] = [engine, *(each for each in _registered if each.name != engine.name)]


class _MatchedSets:
    name = "other methods"

    def accepts(self, problem: Problem) -> str:
        return "they ignore matched sets; use Rosenbaum(), or the unmatched data"

    def compile(self, problem: Problem) -> Surface:
        raise Refused(self.accepts(problem))


def _engines(problem: Problem) -> list[Engine]:
    if isinstance(problem.data, Data) and "sets" in problem.data.roles:
        # The other methods would take the rows of a matched set to be independent.
        return [*_registered, *posited.engines(solve), *matched.engines(solve), _MatchedSets()]
    if panel.concerns(problem):
        return [*_registered, *posited.engines(solve), *panel.engines(solve)]
    families = (posited, panel, matched, missing, confounding, ratio, linear, convex, weighting)
    built_in = [engine for family in families for engine in family.engines(solve)]
    return [*_registered, baseline.NoPath(), *built_in, baseline.Adjusting()]


def _with_baseline(problem: Problem) -> Problem:
    """Mark a problem whose own estimate gets around confounding, for a relaxation to start from."""
    kinds = Bias | FixedGap | Confounder | PartialR2 | VarianceShares | RiskRatioConfounder
    built_in = isinstance(problem.estimand, ATE | ATT | RiskRatio | OddsRatio | Contrast)
    starts_there = any(
        isinstance(each, kinds) or not type(each).__module__.startswith("assumptio.")
        for each in problem.relaxations
    )
    if not (built_in and starts_there) or problem.estimator is not None or problem.data is None:
        return problem
    if problem.adjustment.identifies or not unused_identification(problem):
        return problem
    try:
        sets = solve(replace(problem, relaxations=())).sets(ONLY_POINT)
    except Refused:
        return problem
    point = np.isfinite(sets.lower[0]) and np.isclose(sets.lower[0], sets.upper[0], 1e-9, 1e-12)
    return replace(problem, identified_otherwise=True) if point else problem


def _choose(problem: Problem) -> tuple[Engine | None, list[tuple[str, bool | str]]]:
    declined: list[tuple[str, bool | str]] = []
    for engine in _engines(problem):
        if (verdict := engine.accepts(problem)) is True:
            return engine, declined
        declined.append((engine.name, verdict))
    return None, declined


def explain(problem: Problem) -> Explanation:
    """Say which engine takes the problem, and why those asked before it declined."""
    engine, declined = _choose(_with_baseline(problem))
    reasons = tuple((name, str(why or "")) for name, why in declined)
    try:
        adjustment = str(problem.adjustment)
    except InputError as error:  # an estimator that does not adjust may still be valid
        adjustment = str(error)
    return Explanation(None if engine is None else engine.name, reasons, adjustment)


def solve(problem: Problem) -> Surface:
    """Compile the problem, and account for every assumption that the engine did not use."""
    problem = _with_baseline(problem)
    engine, declined = _choose(problem)
    if engine is None:
        reasons = "".join(f"\n  {name}: {why}." for name, why in declined if why)
        asked = ", ".join(map(repr, (problem.estimand, *problem.relaxations)))
        raise Refused(f"No method here answers {asked} for this graph and data.{reasons}")
    surface = engine.compile(problem)
    basis = surface.basis
    about_rows = CompleteCases | MissingIndicators | Levels
    unused = [
        assumption
        for assumption in problem.assumptions
        if assumption not in (*basis.uses, *basis.brings) and not isinstance(assumption, about_rows)
    ]
    surface.basis = replace(
        basis,
        unused=tuple(dict.fromkeys([*unused, *basis.unused])),
        notes=tuple(dict.fromkeys([*basis.notes, *problem.notes, *_nil_confounder(problem)])),
        label=basis.label or problem.estimand.label,
        null=problem.estimand.null if basis.null is None else basis.null,
    )
    return surface


def _nil_confounder(problem: Problem) -> list[str]:
    """Say so if a relaxation of confounding starts by denying a confounder that the graph draws."""
    estimand = problem.estimand
    weakened = {
        a for each in problem.relaxations for a in each.weakens(estimand, problem.assumptions)
    }
    confounding = any(Unconfounded(t, problem.outcome) in weakened for t in estimand.treatments)
    adjusts = problem.estimator is None or problem.estimator.adjusts
    if (
        not confounding
        or not adjusts
        or problem.identified_otherwise
        or problem.adjustment.identifies
    ):
        return []
    return [
        "The graph draws an unmeasured confounder. This model starts from no confounding: at its "
        "neutral point that confounder is nil, and the estimate is the adjusted one."
    ]
