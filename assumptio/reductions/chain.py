"""Solve a problem as a chain: steps before the solver, the solver, and steps after it."""

from dataclasses import replace
from typing import Any

import numpy as np

from assumptio import engines
from assumptio.display.digits import is_point
from assumptio.errors import InputError, Refused, listing
from assumptio.estimation.omitted import unused_identification
from assumptio.language.assumptions.base import (
    CompleteCases,
    Levels,
    MissingIndicators,
    NoConfounding,
    Stage,
)
from assumptio.language.assumptions.missing import MissingAtRandom
from assumptio.language.estimands import ATE, ATT, Contrast, OddsRatio, Query, RiskRatio
from assumptio.language.panel import DynamicATT
from assumptio.language.relaxations.confounding import BinaryConfounder
from assumptio.language.relaxations.weighting import MSM
from assumptio.problem.problem import Problem
from assumptio.reductions import walk
from assumptio.reductions.assembly import assemble
from assumptio.reductions.base import Reduction
from assumptio.reductions.correction import Correction
from assumptio.reductions.functionals import functional_for
from assumptio.reductions.missing import CompleteOutcomes
from assumptio.reductions.routes import StepGroup, choose_route
from assumptio.results.explanation import Explanation, Link
from assumptio.results.surface import ONLY_POINT, Surface


def register(method: Any) -> None:
    """Add a step or a solver from outside the package.

    Parameters
    ----------
    method : Reduction subclass, or engine
        A step takes its place in every chain that calls for it. An engine has a ``name``,
        ``accepts(problem)`` and ``compile(problem)``, and is asked before the built-in ones.

    Examples
    --------
    >>> class Idle:
    ...     name = "idle"
    ...     def accepts(self, problem): return False
    ...     def compile(self, problem): raise NotImplementedError
    >>> asm.register(Idle())
    """
    if isinstance(method, type) and issubclass(method, Reduction):
        walk.registered[method.name or method.__name__] = method
    elif not isinstance(method, type) and hasattr(method, "accepts"):
        engines.registered[method.name] = method
    else:
        raise InputError(f"register takes a subclass of Reduction, or an engine; got {method!r}")


def _has_formula(problem: Problem) -> bool:
    """Whether the ID algorithm identifies the outcome's distribution under the treatments."""
    try:
        return bool(problem.graph.identify(problem.estimand.treatments, problem.outcome))
    except InputError:  # there is no treatment, one end is latent, or the sample is selected
        return False


def _with_baseline(problem: Problem) -> Problem:
    """Mark a problem whose own estimate gets around confounding, for a relaxation to start from."""
    if isinstance(problem.estimand, DynamicATT):
        return replace(problem, identified_otherwise=True)
    built_in = isinstance(problem.estimand, ATE | ATT | RiskRatio | OddsRatio | Contrast)
    starts_there = any(each.starts_from_estimate for each in problem.relaxations)
    if not starts_there or problem.estimator is not None or problem.data is None:
        return problem
    if not (built_in or isinstance(problem.estimand, Query)) or problem.adjustment.identifies:
        return problem
    if not (built_in and unused_identification(problem)) and not _has_formula(problem):
        return problem
    try:
        sets = solve(replace(problem, relaxations=())).sets(ONLY_POINT)
    except Refused:
        return problem
    point = np.isfinite(sets.lower[0]) and is_point(sets.lower[0], sets.upper[0])
    return replace(problem, identified_otherwise=True) if point else problem


def _require(step: Reduction, problem: Problem) -> None:
    if (verdict := step.accepts(problem)) is not True:
        what = listing(step.relaxations) or step.name
        raise Refused(f"{what} does not apply to {problem.estimand!r} here: {verdict}.")


def _link(step: Reduction) -> Link:
    return Link(step.name, step.nodes[0].stage.words, ", ".join(map(repr, step.relaxations)))


def _solver_link(problem: Problem, name: str) -> Link:
    return Link(name, Stage.IDENTIFICATION.words, ", ".join(map(repr, problem.relaxations)))


def _answer(problem: Problem, steps: list[Reduction]) -> engines.Choice | StepGroup:
    """Return the solver that takes the steps before it on itself, or else the way to one."""
    if steps and not isinstance(steps[0], Correction) and not steps[0].relaxations:
        return StepGroup.of(problem, steps[:1], by_rows=True)
    missing = any(isinstance(step, CompleteOutcomes) for step in steps)
    choice = engines.choose(problem, solve, missing=missing)
    lone_limit = len(problem.relaxations) == 1 and problem.relaxed(MSM)
    if choice.engine is not None or not (steps or lone_limit):
        return choice
    try:
        for step in steps:
            _require(step, problem)
        return choose_route(problem, steps, solve)
    except Refused as refusal:
        if not any(reason for _, reason in choice.declined):
            raise
        reasons = (*choice.declined, ("a chain of steps", str(refusal).rstrip(".")))
        return replace(choice, declined=reasons)


def _in_symbols(problem: Problem, steps: list[Reduction]) -> Surface | None:
    """Return the model of a study without data, if its formula is derived from a table of symbols."""
    modelled = any(isinstance(each, MSM | BinaryConfounder) for each in problem.relaxations)
    if problem.data is not None or not (
        steps or modelled or isinstance(problem.estimand, OddsRatio)
    ):
        return None
    from assumptio.derivations.corrections import SymbolicSurface, why_not_derived

    taken = [step.relaxations for step in steps]
    return None if why_not_derived(problem, taken) else SymbolicSurface(problem, taken)


def _unaccounted(problem: Problem) -> Surface:
    if (outside := engines.outside_engine(problem)) is not None:
        return outside.compile(problem)
    steps = walk.walk(problem)
    if steps and (last := steps[-1]).after:
        _require(last, problem)
        return last.invert(problem, solve(last.apply(problem, {})))
    if (symbolic := _in_symbols(problem, steps)) is not None:
        return symbolic
    if steps and type(steps[0]).compile is not Reduction.compile:
        _require(steps[0], problem)
        if (compiled := steps[0].compile(problem, solve)) is not None:
            return compiled
    if isinstance(answer := _answer(problem, steps), StepGroup):
        return assemble(problem, answer, solve)
    if answer.engine is None:
        raise answer.refusal(problem)
    return answer.engine.compile(problem)


def solve(problem: Problem) -> Surface:
    """Compile the problem, and account for every assumption that the chain did not use."""
    problem = _with_baseline(problem)
    surface = _unaccounted(problem)
    basis = surface.basis
    about_rows = CompleteCases | MissingIndicators | Levels
    used = [*basis.uses, *basis.brings]
    if problem.assumed(MissingAtRandom) and not problem.outcome_is_missing:
        used.append(MissingAtRandom(problem.outcome))
    unused = [a for a in problem.assumptions if a not in used and not isinstance(a, about_rows)]
    surface.basis = replace(
        basis,
        unused=tuple(dict.fromkeys([*unused, *basis.unused])),
        notes=tuple(dict.fromkeys([*basis.notes, *problem.notes, *_nil_confounder(problem)])),
        label=basis.label or problem.estimand.label,
        null=problem.estimand.null if basis.null is None else basis.null,
    )
    return surface


def explain(problem: Problem) -> Explanation:
    """Return the chain that answers the problem, why other solvers declined, and any hedges."""
    return replace(_explained(problem), not_identified=engines.convex.not_identified(problem))


def _explained_by_step(problem: Problem, step: Reduction, adjustment: str) -> Explanation:
    if (verdict := step.accepts(problem)) is not True:
        return Explanation(None, ((step.name, str(verdict)),), adjustment)
    inner = _explained(step.apply(problem, {}))
    return replace(inner, engine=inner.engine or step.name, chain=(_link(step), *inner.chain))


def _explained(problem: Problem) -> Explanation:
    problem = _with_baseline(problem)
    try:
        adjustment = str(problem.adjustment)
    except InputError as error:  # an estimator that does not adjust may still be valid
        adjustment = str(error)
    if (outside := engines.outside_engine(problem)) is not None:
        return Explanation(outside.name, (), adjustment, (_solver_link(problem, outside.name),))
    steps = walk.walk(problem)
    if steps and (last := steps[-1]).after:
        inner = _explained(last.apply(problem, {}))
        return replace(inner, adjustment=adjustment, chain=(*inner.chain, _link(last)))
    if _in_symbols(problem, steps) is not None:
        links = (*map(_link, steps), _solver_link(problem, "symbols"))
        return Explanation("symbols", (), adjustment, links)
    if steps and type(steps[0]).compile is not Reduction.compile:
        return _explained_by_step(problem, steps[0], adjustment)
    try:
        answer = _answer(problem, steps)
    except Refused as refusal:
        return Explanation(None, (("the chain", str(refusal)),), adjustment)
    if not isinstance(answer, StepGroup):
        name = None if answer.engine is None else answer.engine.name
        chain = () if name is None else (_solver_link(problem, name),)
        return Explanation(name, answer.declined, adjustment, chain)
    before = tuple(map(_link, answer.steps))
    if answer.by_rows:
        values = {each.name: each.start for each in problem.parameters}
        for step in answer.steps:
            problem = step.apply(problem, values)
        inner = _explained(problem)
        return replace(inner, chain=(*before, *inner.chain))
    name = functional_for(answer.left.relaxations).name
    return Explanation(name, (), adjustment, (*before, _solver_link(answer.left, name)))


def _nil_confounder(problem: Problem) -> list[str]:
    """Say so if a relaxation starts by denying a confounder that the graph draws."""
    estimand = problem.estimand
    weakened = {
        a for each in problem.relaxations for a in each.weakens(estimand, problem.assumptions)
    }
    denies = any(NoConfounding(t, problem.outcome) in weakened for t in estimand.treatments)
    if not problem.relaxed_at(Stage.IDENTIFICATION) and estimand.treatments:
        denies = any(each.starts_from_estimate for each in problem.relaxations)
    adjusts = problem.estimator is None or problem.estimator.adjusts
    if not denies or not adjusts or problem.identified_otherwise or problem.adjustment.identifies:
        return []
    return [
        "The graph draws an unmeasured confounder. This model starts from no confounding: at its "
        "neutral point that confounder is zero, and the estimate is the adjusted one."
    ]
