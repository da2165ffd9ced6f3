"""Undo selection into the sample.

Each unit is weighted by one over its chance of selection. If only the odds ratio k of those chances
is known, the population's odds ratio is OR / k, and its risks may be at any level. The risk ratio
then lies anywhere between 1 and that odds ratio, and the risk difference between 0 and

    (sqrt(OR) - 1) / (sqrt(OR) + 1)                                       (King and Zeng 2002).
"""

from collections.abc import Mapping
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from assumptio.data.sources import Data
from assumptio.errors import InputError, Refused, listing
from assumptio.language.assumptions.base import Stage
from assumptio.language.estimands import ATE, ATT, OddsRatio, RiskRatio
from assumptio.language.relaxations.missing import OutcomeShift
from assumptio.language.relaxations.records import Misclassified, Selected
from assumptio.language.relaxations.structural import Mismeasured
from assumptio.problem.problem import Problem
from assumptio.reductions.base import Reduction
from assumptio.reductions.correction import Correction, levels_of
from assumptio.reductions.distribution import Distribution, Values, lookup
from assumptio.results.moved import Moved
from assumptio.results.surface import Surface, lacks
from assumptio_solvers.arrays import Floats

MAX_CHANCES = 100


def _causes(problem: Problem, declared: Selected) -> tuple[str, ...]:
    """Return the variables on which selection depends, checked against the graph."""
    graph = problem.graph
    leading = [*problem.estimand.treatments, problem.outcome]
    if not (nodes := graph.tagged("selected")):
        return declared.on or tuple(leading)
    parents = {parent for node in nodes for parent in graph.parents(node)} - nodes
    hidden = (parents & graph.latent) | {
        v for e in graph.bidirected if nodes & set(e) for v in e
    } - nodes
    if hidden:
        raise Refused(
            f"In the graph, selection shares an unmeasured cause with, or depends on, "
            f"{listing(sorted(hidden))}. Chances of selection can be undone only where they depend "
            "on columns. Draw it in terms of those, or bound the bias with RiskRatioSelection()."
        )
    if declared.on is not None and (left := parents - set(declared.on)):
        raise InputError(
            f"In the graph, selection depends on {listing(sorted(left))} too. Add that to on=, or "
            "erase the edge."
        )
    if not parents and declared.on is None:
        raise InputError(
            f"Nothing points to {listing(sorted(nodes))}; draw its causes, or give on=."
        )
    return declared.on or (*(v for v in leading if v in parents), *sorted(parents - set(leading)))


def _refuse_rules_on_selection(problem: Problem) -> None:
    nodes = problem.graph.tagged("selected")
    rules: tuple[Any, ...] = (*problem.assumptions, *problem.relaxations)
    if rivals := [each for each in rules if nodes.intersection(each.variables)]:
        raise Refused(
            f"Selected() states the chances of selection, and {listing(rivals)} limits them: they are "
            "rival models of one doubt. Keep one."
        )


def _refuse_moved_levels(problem: Problem, on: tuple[str, ...]) -> None:
    """Refuse where another step takes a cause of selection off the levels that index its chances."""
    outcome = problem.outcome
    noisy = [each for each in problem.relaxed(Mismeasured) if each.variable in on]
    shifts = problem.relaxed(OutcomeShift) if outcome in on else ()
    for each in (*noisy, *shifts):
        name = each.variable if isinstance(each, Mismeasured) else outcome
        if not problem.read([name])[name].binary:
            raise Refused(
                f"Selected() states a chance for each level of {name!r}, and {each!r} moves "
                f"{name!r} to values between those levels. Leave it out of on=, or study a 0/1 "
                "version of it."
            )


class UndoSelection(Correction):
    """Weight each unit by one over its chance of selection."""

    name = "selection"
    takes = (Selected,)

    def __init__(self, problem: Problem, relaxation: Selected) -> None:
        super().__init__(problem, relaxation)
        self.declared = relaxation
        self.variables = relaxation.on

    @classmethod
    def find(cls, problem: Problem) -> list[Reduction]:
        return [
            (SelectionOddsRatio if each.odds_ratio else cls)(problem, each)
            for each in problem.relaxed(Selected)
        ]

    @classmethod
    def resolve(cls, problem: Problem) -> Problem:
        """Read the causes of selection from the graph, which then has no more need of that node."""
        for each in problem.relaxed(Selected):
            on = _causes(problem, each)
            _refuse_rules_on_selection(problem)
            levels = None
            sizes = None
            if isinstance(problem.data, Data):
                levels = tuple(tuple(levels_of(problem, name, "Selected")) for name in on)
                sizes = tuple(map(len, levels))
                _refuse_moved_levels(problem, on)
            if sizes is not None and prod(sizes) > MAX_CHANCES:
                raise InputError(
                    f"{listing(on)} have {prod(sizes):,} combinations, each with its own chance of "
                    f"selection; the limit is {MAX_CHANCES}."
                )
            problem = problem.swapping(each, replace(each, on=on, levels=levels))
            problem = unselected(problem)
        return problem

    @property
    def mixes_outcomes(self) -> bool:
        return self.problem.outcome in self.variables

    @property
    def notes(self) -> tuple[str, ...]:
        digits = []
        for name in self.variables:
            levels = levels_of(self.problem, name, "Selected")
            labels = ", ".join(f"{digit} for {level}" for digit, level in enumerate(levels))
            digits.append(name if levels == tuple(range(len(levels))) else f"{name} ({labels})")
        return (f"The digits of a chance of selection are the levels of {', then '.join(digits)}.",)

    def follows(self, other: Reduction) -> bool:
        restored = set(getattr(other, "restores", ()))
        if any(isinstance(each, Misclassified) for each in other.relaxations):
            restored -= set(self.declared.as_recorded)
        return bool(restored.intersection(self.variables))

    def correct(self, recorded: Distribution, values: Values, *, apart: bool) -> list[Distribution]:
        names = [parameter.name for parameter in self.parameters]
        masses = []
        for cell, mass in recorded.masses.items():
            levels = np.broadcast_arrays(*(recorded.level(cell, v) for v in self.variables))
            position = np.ravel_multi_index(tuple(levels), self.declared.sizes)
            masses.append((cell, mass * (1 / lookup(values, names, position))))
        return [recorded.with_masses(masses)]


def unselected(problem: Problem) -> Problem:
    """Return the problem on the population's graph, which has no selected node."""
    nodes = problem.graph.tagged("selected")
    return replace(problem, graph=problem.graph.project(nodes)) if nodes else problem


class _FromOddsRatio(Moved):
    """An effect's set, from that of the sample's odds ratio."""

    action = "The odds ratio is divided by that of selection, and the risks may be at any level."
    estimand: Any

    def amounts(self, values: Floats) -> Floats:
        return values[:, 0]

    def move(self, ends: Any, amounts: Any, side: int) -> Any:
        odds_ratio = ends / amounts
        if isinstance(self.estimand, OddsRatio):
            return odds_ratio
        farthest = (np.maximum if side > 0 else np.minimum)(odds_ratio, 1.0)
        return farthest if isinstance(self.estimand, RiskRatio) else 1 - 2 / (np.sqrt(farthest) + 1)

    def unmove(self, ends: Any, amounts: Any, side: int) -> Any:
        if isinstance(self.estimand, OddsRatio):
            return ends * amounts
        if side * (ends - self.estimand.null) <= 0:  # the set always reaches the null
            return np.inf if side < 0 else 0.0
        if isinstance(self.estimand, RiskRatio):
            return ends * amounts
        return amounts * (max(1 + ends, 0) / max(1 - ends, 1e-300)) ** 2

    def move_expression(self, end: Any, side: int) -> Any:
        if not isinstance(self.estimand, OddsRatio):
            lacks("closed form, but for the odds ratio")
        return end / self.own[0].symbol

    def ends(self, level: float | None, sides: int) -> tuple[Any, Any] | None:
        return super().ends(level, sides) if isinstance(self.estimand, OddsRatio) else None

    def standard_errors(self, point: Floats) -> Any:
        return super().standard_errors(point) if isinstance(self.estimand, OddsRatio) else None


class SelectionOddsRatio(Reduction):
    """Divide one table's odds ratio by that of the chances of selection."""

    name = "selection odds ratio"
    after = True

    def accepts(self, problem: Problem) -> bool | str:
        declared: Any = self.relaxations[0]
        estimand = problem.estimand
        if not isinstance(estimand, ATE | ATT | RiskRatio | OddsRatio):
            return "odds_ratio=True bounds a risk difference, a risk ratio or an odds ratio"
        if set(declared.on) != {problem.treatment, problem.outcome} or declared.as_recorded:
            return "odds_ratio=True describes selection on the true treatment and outcome"
        others = (*problem.relaxed_at(Stage.IDENTIFICATION), *problem.relaxed_at(Stage.OVERLAP))
        if problem.adjustment.variables or not problem.adjustment.identifies or others:
            return (
                "an odds ratio of selection leaves the shares of the arms and of the strata unknown, "
                "so nothing can be standardised over them; state the chances themselves"
            )
        return True

    def apply(self, problem: Problem, values: Mapping[str, float]) -> Problem:
        asked: Any = problem.estimand
        estimand = OddsRatio(
            asked.treatment, asked.outcome, contrast=asked.contrast, given=asked.given
        )
        return replace(problem.without(*self.relaxations), estimand=estimand)

    def invert(self, problem: Problem, surface: Surface) -> Surface:
        order = problem.in_order([*surface.names, "odds_ratio"])
        moved = _FromOddsRatio(surface, self.parameters, order)
        moved.estimand = problem.estimand
        moved.widens = not isinstance(problem.estimand, OddsRatio)
        moved.basis = replace(surface.basis, label="", null=None)
        return moved
