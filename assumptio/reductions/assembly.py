"""Fit a route, tie it to the simpler models that it contains, and say what it rests on."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from assumptio.engines.weighting.trimming import POPULATION
from assumptio.errors import Refused
from assumptio.estimation.odds_benchmarks import OddsBenchmarks
from assumptio.estimation.omitted import unused_identification
from assumptio.estimation.terms import adjusting
from assumptio.language.assumptions.base import Support
from assumptio.language.claims import Claim
from assumptio.language.relaxations.base import Relaxation
from assumptio.language.relaxations.weighting import MSM
from assumptio.problem.engine import Solve
from assumptio.problem.problem import Problem
from assumptio.reductions.anchored import Anchored
from assumptio.reductions.base import Reduction
from assumptio.reductions.chained import Chained
from assumptio.reductions.corrected import CorrectedSurface
from assumptio.reductions.distribution import level_codes
from assumptio.reductions.functionals import functional_for
from assumptio.reductions.recorded import Recorded
from assumptio.reductions.refitted import Refitted
from assumptio.reductions.routes import (
    StepGroup,
    analysed_rows,
    misread_covariates,
    restricts_effect,
)
from assumptio.reductions.rungs import Runged
from assumptio.reductions.trimming import Trim
from assumptio.results.protocols import Benchmarks, Headline
from assumptio.results.surface import Basis, Benchmark, Surface


def _described(basis: Basis, problem: Problem, steps: Sequence[Reduction]) -> Basis:
    uses = [assumption for step in steps for assumption in step.uses]
    notes = [note for step in steps for note in step.notes]
    corrected = ", ".join(dict.fromkeys(step.name for step in steps))
    basis = replace(
        basis,
        estimator=basis.estimator + f"; with a step for {corrected}" * bool(steps),
        uses=(*basis.uses, *uses),
        unused=tuple(each for each in basis.unused if each not in uses),
        notes=tuple(dict.fromkeys([*notes, *basis.notes])),
    )
    if any(isinstance(step, Trim) for step in steps):
        label = f"{problem.estimand.label} in the trimmed population"
        return replace(basis, label=label, caveat=POPULATION)
    return basis


def _adjusted_model(problem: Problem, kept: Sequence[Relaxation], solve: Solve) -> Surface | None:
    """Return the adjusted estimate under only some of the relaxations, if a method gives it."""
    plain = problem.baseline()
    assumptions = (*plain.assumptions, *problem.assumed(Support))
    if problem.adjustment.identifies:  # the study's own adjustment, so that its fits are shared
        plain = problem
    try:
        return solve(replace(plain, relaxations=tuple(kept), assumptions=assumptions))
    except Refused:
        return None


def _by_rows(problem: Problem, route: StepGroup, solve: Solve) -> Chained:
    refitted = Refitted(problem, route.steps, solve)
    start = refitted.start
    solving = route.left.relaxations
    adjusts = problem.adjustment.identifies or (solving and solving[0].starts_from_estimate)
    anchors = []
    if adjusts and not restricts_effect(problem):
        for step in route.steps:
            if not step.refits_alone and len(step.relaxations) < len(problem.relaxations):
                anchors.append(_adjusted_model(problem, step.relaxations, solve))
    unchained = [each for each in anchors if each is not None and not isinstance(each, Chained)]
    tied = (
        Anchored(refitted, None, unchained, logarithmic=problem.estimand.null == 1)
        if unchained
        else refitted
    )
    surface = Chained(tied, refitted)
    surface.measured = start.part(Benchmarks).benchmarks
    surface.typed = start
    if (headline := start.part(Headline).convention()) is not None:
        surface.headline = headline.among(start.names, surface.names)
    surface.basis = _described(refitted.basis, problem, route.steps)
    return surface


def _corrected(problem: Problem, route: StepGroup) -> CorrectedSurface:
    steps: Any = route.steps
    variables = (*problem.estimand.treatments, *misread_covariates(problem, steps))
    trimmed = any(isinstance(step, Trim) for step in steps)
    plain = replace(problem, relaxations=())
    recorded = Recorded(plain, analysed_rows(problem), variables, overlap=not trimmed)
    arms: tuple[int | None, ...] = (None,)
    if problem.estimand.treatments:
        codes = level_codes(recorded.nuisances.table[problem.treatment])
        arms = tuple(int(codes[arm.rows][0]) for arm in recorded.design.arms)
    declared = next(iter(route.left.relaxations), None)
    kind = functional_for(route.left.relaxations)
    return CorrectedSurface(
        recorded, steps, kind(problem.estimand, arms, declared), problem.parameters
    )


def _own_basis(problem: Problem, recorded: Recorded) -> Basis:
    if recorded.on_strata:
        return Basis(f"Standardised cell means {adjusting(problem.covariates)}")
    learners = recorded.nuisances.learners
    notes = recorded.nuisances.describe(problem.covariates, learners.outcome, learners.propensity)
    return Basis(f"AIPW {adjusting(problem.covariates)}", notes=notes)


def _measure_odds(odds: OddsBenchmarks, covariates: Any, claim: Claim) -> list[Benchmark]:
    return odds(covariates)


def _by_distribution(problem: Problem, route: StepGroup, solve: Solve) -> Chained:
    corrected = _corrected(problem, route)
    recorded = corrected.recorded
    declared = corrected.functional.declared
    limits = problem.relaxed(MSM)
    rising = all(p.kind == "value" or p.neutral == p.lower for p in problem.parameters)
    corrected.monotone = rising and (recorded.exact_quantiles or not limits)
    runged = not recorded.exact_quantiles and limits and limits == problem.relaxations
    inner: Any = Runged(corrected) if runged else corrected
    method = recorded.variables, type(inner)

    base = _adjusted_model(problem, (), solve) if problem.relaxations else None
    anchors = {}
    groups = [step.relaxations for step in route.steps]
    groups += [route.left.relaxations] * (not restricts_effect(problem))
    for group in (each for each in groups if 0 < len(each) < len(problem.relaxations)):
        anchors[group] = _adjusted_model(problem, group, solve)
    # A simpler model that is fitted in just this way needs no tying.
    others = [a for a in anchors.values() if a is not None and getattr(a, "method", None) != method]
    rescales = bool(recorded.nuisances.design.power) or not recorded.on_strata
    tied = Anchored(inner, base, others, logarithmic=corrected.logarithmic, rescales=rescales)
    surface = Chained(tied, inner)
    surface.method = method

    if (solver := anchors.get(route.left.relaxations)) is not None:
        surface.measured = solver.part(Benchmarks).benchmarks
        surface.typed = solver
    elif isinstance(declared, MSM):
        events = [recorded.design.arms[-1].rows]
        quantile = declared.benchmark_quantile
        odds = OddsBenchmarks(
            recorded.nuisances, problem.covariates, events, quantile, declared.name
        )
        surface.measured = partial(_measure_odds, odds)
    if (headline := corrected.functional.convention) is not None:
        surface.headline = headline.among([p.name for p in declared.parameters], surface.names)

    basis = _own_basis(problem, recorded) if base is None else base.basis
    uses = (*basis.uses, *problem.assumed(Support))
    basis = replace(basis, uses=uses, unused=unused_identification(problem) if declared else ())
    named = [step for step in route.steps if step.relaxations or base is None]
    surface.basis = _described(basis, problem, named)
    return surface


def _formula(problem: Problem, steps: Sequence[Sequence[Relaxation]], surface: Surface) -> Any:
    from assumptio.derivations.corrections import formula_on_cells

    return formula_on_cells(problem, steps, surface)


def assemble(problem: Problem, route: StepGroup, solve: Solve) -> Surface:
    """Fit whatever does not depend on the parameters."""
    surface = (_by_rows if route.by_rows else _by_distribution)(problem, route, solve)
    surface.closed_form = partial(_formula, problem, [step.relaxations for step in route.steps])
    return surface
