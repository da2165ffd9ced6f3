"""The vocabulary in which an assumption states its constraints."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from assumptio.engines.convex.structure import Names
from assumptio.engines.convex.unknowns import ConstraintRows, Unknowns
from assumptio.language.assumptions.base import Assumption
from assumptio.language.terms import Node
from assumptio_solvers.arrays import Integers
from assumptio_solvers.cell_programs import AffineForms

THE_DATA = "the data"


class ParameterRange(NamedTuple):
    """The values of one ``factor``, a parameter, at which some rows apply."""

    factor: int
    least: float
    most: float


@dataclass(frozen=True, eq=False)
class Constraint:
    """Rows that an assumption, the graph or the data impose.

    Attributes
    ----------
    source : Assumption or str
    rows : ConstraintRows
    slack : int or None
        The factor, a parameter, that is added to each row.
    applies : ParameterRange or None
    is_budget : bool
        Whether it is one row that limits a share of all units, and so ties the strata together.
    not_sharp : str
        Why it says less than the assumption does, if that is so.
    """

    source: Assumption | str
    rows: ConstraintRows
    slack: int | None = None
    applies: ParameterRange | None = None
    is_budget: bool = False
    not_sharp: str = ""


class ScaledTerm(NamedTuple):
    """An E or P term of a nonlinear constraint: it is ``size`` times the unknown in ``column``."""

    column: int
    size: float
    nonnegative: bool


@dataclass(frozen=True, eq=False)
class NonlinearConstraint:
    """``excess <= slack``, which is convex but not linear in its ``measures``."""

    source: Assumption
    excess: Node
    measures: dict[Node, ScaledTerm]
    slack: int | None


class Formulation:
    """A program's unknowns while it is being written. An assumption may add some of its own."""

    def __init__(self, unknowns: Unknowns) -> None:
        self.unknowns = unknowns
        self.layout = unknowns.layout
        self.statistics = unknowns.statistics
        self.free = [unknowns.free] * unknowns.size

    def new_columns(self, count: int, *, free: bool = False) -> Integers:
        """Add unknowns, which are not negative unless ``free``."""
        self.free += [free] * count
        return np.arange(len(self.free) - count, len(self.free))

    def pairs(
        self, given: Names, varying: Names, *, every: bool = False
    ) -> tuple[Integers, Integers]:
        """Return the groups that are neighbours, or all pairs, within each level of ``given``."""
        keys, _ = self.statistics.seen((*given, *varying))
        stratum = keys // math.prod(len(self.layout.variables[name]) for name in varying)
        farthest = int(np.unique(stratum, return_counts=True)[1].max()) - 1 if every else 1
        lower = [keys[:0]]
        upper = [keys[:0]]
        for step in range(1, farthest + 1):
            lower.append(np.flatnonzero(stratum[step:] == stratum[:-step]))
            upper.append(lower[-1] + step)
        return np.concatenate(lower), np.concatenate(upper)

    def rises_in_means(
        self, given: Names, varying: Names, *, every: bool = False
    ) -> ConstraintRows:
        """Return the rise in each potential outcome's mean, from one group of a pair to the other."""
        lower, upper = self.pairs(given, varying, every=every)
        rises = []
        for arm, outcome in enumerate(self.unknowns.potential()):
            means = self.unknowns.mean(outcome, by=(*given, *varying))
            rises.append((means.picked(upper) - means.picked(lower)).shifted(arm * len(lower)))
        return ConstraintRows(AffineForms.sum(rises), len(lower) * len(rises))

    def joint_distributions(
        self, given: Names, varying: Names
    ) -> tuple[ConstraintRows, ConstraintRows]:
        """Return P(Y(0), Y(1), ... | group) in the first of each pair of neighbours, then the second."""
        levels = self.layout.variables[self.layout.outcome].labels
        potential = self.unknowns.potential()
        by = (*given, *varying)
        tests = [Node("==", (node, Node("const", (y,)))) for node in potential for y in levels]
        classes = self.unknowns.classes(tests, by)
        combination = np.zeros(len(classes.column), np.int64)
        for start in range(0, len(tests), len(levels)):
            level = np.argmax(classes.values[start : start + len(levels)], axis=0)
            combination = combination * len(levels) + level
        combinations = len(levels) ** len(potential)
        distribution = self.unknowns.form(classes, 1.0, by, combination, combinations)

        def of(groups: Integers) -> ConstraintRows:
            rows = (groups[:, None] * combinations + np.arange(combinations)).ravel()
            return ConstraintRows(distribution.picked(rows), len(rows))

        lower, upper = self.pairs(given, varying)
        return of(lower), of(upper)
