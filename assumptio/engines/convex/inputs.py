"""What the data, or their absence, say about each variable's levels."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from assumptio.data.columns import MAX_DISCRETE, Column
from assumptio.data.sources import Data
from assumptio.data.summaries import Moments
from assumptio.data.table import Table
from assumptio.engines.convex.knots import JITTER, without_jitter
from assumptio.engines.convex.layout import Layout
from assumptio.engines.convex.structure import Names
from assumptio.engines.convex.thresholds import comparisons_with_numbers, with_outcome_cut
from assumptio.engines.convex.variables import Span, Variable, affine
from assumptio.errors import listing
from assumptio.language.assumptions.base import Levels, Support
from assumptio.language.declaration import Level
from assumptio.language.estimands import Effect
from assumptio.language.terms import Node
from assumptio_solvers.arrays import Floats
from assumptio_solvers.sampling import group_sums


class Inputs:
    """Reads columns only as they are asked for, since a gap in any other must not cost a row.

    The rows are those of the estimand's subgroup, unless ``whole``. An outcome that is continuous,
    or has over ``most_levels``, is ``cut`` if the target only compares it with numbers.
    """

    def __init__(self, layout: Layout, *, whole: bool, most_levels: float = math.inf) -> None:
        self.layout = layout
        self.problem = layout.problem
        self.whole = whole
        self.most_levels = most_levels
        self.declared = {each.variable: each.values for each in self.problem.assumed(Levels)}
        self.table: Table | None = None
        self.cut = False
        self.merged: set[str] = set()
        self.variables: dict[str, Variable] = {}
        self._levels_taken: list[Levels] = []
        self._held = self.problem.adjustment.variables
        data = self.problem.data
        self._moments = [key.node for key, _ in data.values] if isinstance(data, Moments) else []
        self.need(())

    def need(self, names: Iterable[str]) -> None:
        """Add these variables to the table."""
        problem = self.problem
        if not isinstance(problem.data, Data):
            return
        present = (*(self.table.columns if self.table else ()), *problem.graph.latent)
        absent = sorted(set(names).difference(present))
        if absent or self.table is None:
            self._held += tuple(absent)
            covered = bool(problem.assumed(Support)) and self.layout.odds is None
            covered = covered or self.layout.dropout is not None
            table = problem.table(self._held, missing_outcome=covered, whole=self.whole)
            self.table = self._without_jitter(self._with_outcome_cut(table))

    def _with_outcome_cut(self, table: Table) -> Table:
        column = table.columns.get(self.layout.outcome)
        if column is None or column.missing.any() or (column.factor and column.scores is None):
            return table
        if column.reordered or (column.discrete and len(column.seen) <= self.most_levels):
            return table
        if comparisons_with_numbers(self.layout) is None:
            return table
        self.cut = True
        return with_outcome_cut(table, self.layout)

    def _without_jitter(self, table: Table) -> Table:
        """Merge values that differ by next to nothing, so that a jitter does not change the method.

        Bounds on cells and on fitted distributions differ by several standard errors at ties.
        """
        layout = self.layout
        if not layout.shaped and (layout.odds is not None or self.problem.adjustment.identifies):
            return table  # an estimator gives the answer, or its baseline
        columns = dict(table.columns)
        for name, column in table.columns.items():
            if not self._may_merge(column, exact=table.sampling.exact):
                continue
            if (merged := without_jitter(column.values, MAX_DISCRETE)) is not None:
                if name == layout.outcome:
                    merged = np.clip(merged, *self.problem.support)
                columns[name] = replace(column, values=merged)
                self.merged.add(name)
        return replace(table, columns=columns)

    def _may_merge(self, column: Column, *, exact: bool) -> bool:
        """Whether nothing that is declared could tell the column's near values apart."""
        name = column.name
        if column.discrete or column.missing.any() or name in self.declared:
            return False
        layout = self.layout
        if name == layout.outcome:
            return all(affine(tree, name) for tree in layout.every_tree)
        problem = self.problem
        modelled = problem.estimator is not None or problem.terms is not None
        return not (exact or modelled or name in problem.estimand.variables)

    def _column(self, name: str) -> Column | None:
        """Return a variable's column; None if it is latent, or there are no rows."""
        if self.table is None or name in self.problem.graph.latent:
            return None
        return self.table[name]

    def discrete(self, *names: str) -> bool:
        """Whether each variable is discrete and, if it is the outcome, always recorded."""
        self.need(names)
        return all(map(self._discrete, names))

    def _discrete(self, name: str) -> bool:
        is_outcome = name == self.layout.outcome
        if (column := self._column(name)) is not None:
            gaps = is_outcome and column.missing.any() and self.layout.dropout is None
            return not gaps and (column.discrete or name in self.declared)
        if not is_outcome or name in self.declared or name in self.layout.graph.latent:
            return True
        if self._moments:
            return not self.in_means
        return not self.problem.assumed(Support) or not affine(self.layout.target, name)

    @property
    def in_means(self) -> bool:
        """Whether any moments given speak of the outcome only through its means."""
        return all(affine(key, self.layout.outcome) for key in self._moments)

    def binary(self, name: str) -> bool:
        """Whether the variable is 0 or 1 without having been declared so."""
        if (column := self._column(name)) is None:
            return self._discrete(name) and set(self._mentioned(name)) <= {0, 1}
        was_cut = self.cut and name == self.layout.outcome
        return name not in self.declared and column.binary and not was_cut

    def closed(self, name: str) -> bool:
        """Whether the variable's levels are known, and not merely those that happened to occur."""
        if name in self.declared or (column := self._column(name)) is None:
            return self._discrete(name)
        return column.factor or column.binary

    def _mentioned(self, name: str) -> list[Level]:
        """Return the levels that the declarations give a variable."""
        if name in self.declared:
            return list(self.declared[name])
        levels: list[Node] = []
        for tree in (self.layout.target, *self._moments):
            for node in tree.walk():
                if node.op == "var":
                    levels += [value for key, value in node.args[1:] if key == name]
                elif node.op == "==" and node.args[0].op == "var" and node.args[0].args[0] == name:
                    levels.append(node.args[1])
        return list(dict.fromkeys(node.args[0] for node in levels if node.op == "const"))

    def variable(self, name: str) -> Variable:
        """Return a discrete variable's levels, in the order that the program gives them."""
        if name not in self.variables:
            self.variables[name] = self._in_order(self._levels(name))
        return self.variables[name]

    def _levels(self, name: str) -> Variable:
        column = self._column(name)
        if self.cut and name == self.layout.outcome:
            assert column is not None
            return Variable.of(column, column.labels or ())
        known = list(self.declared.get(name, (0, 1) if self.binary(name) else ()))
        if name == self.layout.outcome and not self.closed(name):
            known += [end for end in self.problem.support if math.isfinite(end)]
        if column is not None:
            return Variable.of(
                column.take(~column.missing) if name == self.layout.outcome else column, known
            )
        levels = known or self._mentioned(name)
        if name in self.declared:
            return Variable.listed(name, levels)
        if all(isinstance(level, int) and 0 <= level <= 20 for level in levels):
            levels = list(range(max([1, *map(int, levels)]) + 1))
        guessed = Variable.listed(name, levels, ordered=False)
        self.take_levels(guessed)
        return guessed

    def _in_order(self, variable: Variable) -> Variable:
        """Order labels that have no order by the contrast or by their counts, never their spelling."""
        estimand = self.problem.estimand
        levels = variable.levels
        if levels.ordered:
            return variable
        if (
            isinstance(estimand, Effect)
            and levels.name == estimand.treatment
            and len(variable) == 2
        ):
            order = [variable.code(level) for level in estimand.contrast]
            return Variable(Column(levels.name, levels.values[order], levels.labels))
        if self._column(levels.name) is None or levels.missing.any():
            return variable
        masses = self._level_masses(levels.name)
        if levels.name in (self.layout.treatment, self.layout.outcome) or len(masses) != len(
            variable
        ):
            return variable
        return Variable(replace(levels, values=levels.values[np.argsort(-masses, kind="stable")]))

    def _level_masses(self, name: str) -> Floats:
        assert self.table is not None
        codes = np.unique(self.table[name].values, return_inverse=True)[1]
        return group_sums(codes, self.table.sampling.share).round(12)

    def ordered(self, names: Iterable[str]) -> Names:
        """Put variables causes first, and otherwise by their counts.

        The order of a program's unknowns picks among its optima, and so moves a simulated
        interval a little. Names therefore decide only between variables with the same counts.
        """
        depths = {name: len(self.layout.graph.ancestors(name)) for name in names}

        def rank(name: str) -> tuple[int, list[float], str]:
            tied = list(depths.values()).count(depths[name]) > 1
            in_rows = self.table is not None and name in self.table.columns
            return depths[name], sorted(self._level_masses(name)) if tied and in_rows else [], name

        return tuple(sorted(depths, key=rank))

    def take_levels(self, variable: Variable) -> None:
        """Record that a variable is taken to have these levels and no others."""
        if len(variable) > 1:
            self._levels_taken.append(Levels(variable.name, variable.labels))

    def outcome_range(self) -> Span:
        """Return the declared range of the outcome, which its known levels may narrow."""
        lo, hi = self.problem.support
        if self.closed(self.layout.outcome) and not self.cut:
            levels = self.variable(self.layout.outcome).levels
            if not levels.factor or levels.scores is not None:
                numbers = levels.numbers()
                return max(lo, float(np.nanmin(numbers))), min(hi, float(np.nanmax(numbers)))
        return lo, hi

    def combinations(self, names: Names) -> int:
        """Return how many combinations of these variables occur."""
        if self.table is None:
            return math.prod(len(self.variable(name)) for name in names)
        return len(self.table.strata(names)[1])

    def all_seen(self, strata: Names, others: Names) -> bool:
        """Whether every level of the others occurs in every stratum."""
        each = math.prod(len(self.variable(name)) for name in others)
        return self.combinations((*strata, *others)) == self.combinations(strata) * each

    def attached_to(self, layout: Layout) -> Layout:
        """Return the layout with all that has been read, and all that was taken for granted."""
        outcome = layout.outcome
        notes = [
            f"It is taken that {each.words}; Levels declares others." for each in self._levels_taken
        ]
        if self._column(outcome) is not None and self.binary(outcome):
            notes.insert(0, f"{outcome!r} is taken as binary.")
        if self.merged:
            notes.append(
                f"Values of {listing(sorted(self.merged))} within {JITTER:g} count as one."
            )
        return replace(
            layout,
            table=self.table,
            variables=dict(self.variables),
            order=self.ordered(layout.graph.order),
            brings=(*layout.brings, *self._levels_taken),
            notes=(*notes, *layout.notes),
        )


class KnownLevels(Inputs):
    """The levels at one value of the covariates. An outcome that is not among them is continuous."""

    def __init__(self, layout: Layout, variables: Mapping[str, Variable]) -> None:
        super().__init__(layout, whole=True)
        self.variables = dict(variables)

    def _discrete(self, name: str) -> bool:
        return name in self.variables

    def closed(self, name: str) -> bool:
        return name in self.variables

    def outcome_range(self) -> Span:
        return self.layout.support
