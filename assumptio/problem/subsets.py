"""The same problem with some of its assumptions given up."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from assumptio.errors import InputError, listing
from assumptio.language.assumptions.base import (
    Assumption,
    CompleteCases,
    Levels,
    MissingIndicators,
    NoConfounding,
    NoEdge,
)
from assumptio.language.assumptions.shape import Monotone
from assumptio.problem.assumptions import absent_edges
from assumptio.problem.engine import Solve
from assumptio.problem.problem import Problem
from assumptio.results.bounds import Bounds
from assumptio.results.lattice import LatticeEntry


def without(problem: Problem, dropped: Iterable[Assumption]) -> Problem:
    """Remove declared assumptions, and draw the edges whose absence was assumed."""
    dropped = list(dropped)
    kept = replace(problem, assumptions=tuple(a for a in problem.assumptions if a not in dropped))
    directed = [(each.a, each.b) for each in dropped if isinstance(each, NoEdge)]
    bidirected = [(each.a, each.b) for each in dropped if isinstance(each, NoConfounding)]
    if not directed and not bidirected:
        return kept
    # A declared estimator and adjustment set were chosen for the graph as drawn.
    return replace(
        kept, graph=problem.graph.with_edges(directed, bidirected), adjust=None, estimator=None
    )


def droppable(problem: Problem, chosen: Iterable[Assumption] | None) -> list[Assumption]:
    """Return the assumptions to vary: by default the declared ones, and the graph's central ones."""
    declared = [
        a
        for a in problem.assumptions
        if not isinstance(a, CompleteCases | MissingIndicators | Levels)
    ]
    if chosen is not None:
        possible = {*declared, *(assumption for assumption, _ in absent_edges(problem))}
        named = list(dict.fromkeys(chosen))
        if foreign := [each for each in named if each not in possible]:
            raise InputError(
                f"The study does not assume {listing(foreign)}; see study.assumptions()."
            )
        return named
    central = [assumption for assumption, matters in absent_edges(problem) if matters]
    # An instrument that adjustment made idle matters once that adjustment is doubted.
    effect = [
        NoConfounding(treatment, problem.outcome) for treatment in problem.estimand.treatments
    ]
    doubted = without(problem, [each for each in effect if each in central])
    central += [assumption for assumption, matters in absent_edges(doubted) if matters]
    return list(dict.fromkeys([*declared, *central]))


def entry(
    problem: Problem, varied: list[Assumption], solve: Solve, kept: frozenset[Assumption]
) -> LatticeEntry:
    """Return the set when, of the ``varied`` assumptions, only those ``kept`` are made."""
    dropped = [each for each in varied if each not in kept]
    try:
        bounds = Bounds.on(
            surface := solve(without(problem, dropped)), np.empty(0), one_of_many=True
        )
    except InputError:
        if not dropped:
            raise
        return LatticeEntry(((-np.inf, np.inf),), "conservative")
    trimming = [each for each in surface.basis.uses if isinstance(each, Monotone)]
    if trimming and surface.basis.label != problem.estimand.label:
        # Lee's bounds are for other units, so they do not belong in this estimand's lattice.
        rest = entry(problem, [*varied, *trimming], solve, kept.difference(trimming))
        return LatticeEntry(rest.pieces, "conservative")
    return LatticeEntry(bounds.pieces, bounds.sharpness)
