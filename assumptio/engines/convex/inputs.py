"""What the data, or their absence, say about each variable's levels."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from assumptio.data.columns import Column
from assumptio.data.sources import Data
from assumptio.data.summaries import Moments
from assumptio.engines.convex.plan import Plan
from assumptio.engines.convex.structure import Names
from assumptio.engines.convex.variables import Variable, affine
from assumptio.language.assumptions.base import Levels, Support
from assumptio.language.declaration import Level
from assumptio.language.estimands import Effect
from assumptio.language.terms import Node


class Inputs:
    """Reads columns as a plan comes to need them, and keeps the plan's table up to date."""

    def __init__(self, plan: Plan, whole: bool) -> None:
        self.plan, self.problem, self.whole = plan, plan.problem, whole
        self.declared = {each.variable: each.values for each in self.problem.assumed(Levels)}
        self._held = self.problem.adjustment.variables
        data = self.problem.data
        self._keys = [key.node for key, _ in data.values] if isinstance(data, Moments) else []
        self.need(())

    def need(self, names: Iterable[str]) -> None:
        problem, table = self.problem, self.plan.table
        if not isinstance(problem.data, Data):
            return
        known = (*(table.columns if table else ()), *problem.graph.latent)
        if (more := sorted(set(names).difference(known))) or table is None:
            self._held += tuple(more)
            covered = bool(problem.assumed(Support)) and self.plan.odds is None
            self.plan.table = problem.table(self._held, missing_outcome=covered, whole=self.whole)

    def _in_rows(self, name: str) -> bool:
        return self.plan.table is not None and name not in self.problem.graph.latent

    def discrete(self, *names: str) -> bool:
        """Whether each variable is discrete and, if it is the outcome, always recorded."""
        self.need(names)
        return all(map(self._discrete, names))

    def _discrete(self, name: str) -> bool:
        plan = self.plan
        if self._in_rows(name):
            assert plan.table is not None
            gaps = name == plan.outcome and plan.table[name].missing.any()
            return not gaps and (plan.table[name].discrete or name in self.declared)
        if name != plan.outcome or name in self.declared or name in plan.graph.latent:
            return True
        if self._keys:
            return not self.in_means
        return not self.problem.assumed(Support) or not affine(plan.target, name)

    @property
    def in_means(self) -> bool:
        """Whether any moments given speak of the outcome only through its means."""
        return all(affine(key, self.plan.outcome) for key in self._keys)

    def binary(self, name: str) -> bool:
        if not self._in_rows(name):
            return self._discrete(name) and set(self._mentioned(name)) <= {0, 1}
        assert self.plan.table is not None
        return name not in self.declared and self.plan.table[name].binary

    def closed(self, name: str) -> bool:
        """Whether the variable's levels are known, and not merely those that happened to occur."""
        if name in self.declared or not self._in_rows(name):
            return self._discrete(name)
        assert self.plan.table is not None
        return self.plan.table[name].factor or self.plan.table[name].binary

    def _mentioned(self, name: str) -> list[Level]:
        """Return the levels that the declarations give a variable."""
        if name in self.declared:
            return list(self.declared[name])
        found: list[Node] = []
        for node in (part for tree in (self.plan.target, *self._keys) for part in tree.walk()):
            if node.op == "var":
                found += [value for key, value in node.args[1:] if key == name]
            elif node.op == "==" and node.args[0].op == "var" and node.args[0].args[0] == name:
                found.append(node.args[1])
        return list(dict.fromkeys(node.args[0] for node in found if node.op == "const"))

    def variable(self, name: str) -> Variable:
        plan, estimand = self.plan, self.problem.estimand
        if name in plan.variables:
            return plan.variables[name]
        more = list(self.declared.get(name, (0, 1) if self.binary(name) else ()))
        if name == plan.outcome and not self.closed(name):
            more += [end for end in self.problem.support if math.isfinite(end)]
        if self._in_rows(name):
            assert plan.table is not None
            found = Variable.of(plan.table[name], more)
        else:
            levels = more or self._mentioned(name)
            if name not in self.declared:
                whole = all(isinstance(level, int) and 0 <= level <= 20 for level in levels)
                levels = list(range(max([1, *map(int, levels)]) + 1)) if whole else levels
            found = Variable.listed(name, levels, ordered=name in self.declared)
            if name not in self.declared:
                self.take_levels(found)
        two = isinstance(estimand, Effect) and name == estimand.treatment and len(found) == 2
        if two and not found.levels.ordered:  # the contrast says which of two labels is "more"
            order = np.array([found.code(level) for level in estimand.contrast])  # type: ignore[attr-defined]
            found = Variable(Column(name, found.levels.values[order], found.levels.labels))
        plan.variables[name] = found
        return found

    def take_levels(self, variable: Variable) -> None:
        """Say that a variable is taken to have these levels and no others."""
        if len(variable) > 1:
            self.plan.brings.append(taken := Levels(variable.name, variable.labels))
            self.plan.notes.append(f"It is taken that {taken.words}; Levels declares others.")

    def outcome_range(self) -> tuple[float, float]:
        """Return the declared range of the outcome, which its known levels may narrow."""
        (lo, hi), name = self.problem.support, self.plan.outcome
        if self.binary(name) and self._in_rows(name):
            self.plan.notes.append(f"{name!r} is taken as binary.")
        if self.closed(name):
            levels = self.variable(name).levels
            if not levels.factor or levels.scores is not None:
                seen = levels.numbers()
                return max(lo, float(np.nanmin(seen))), min(hi, float(np.nanmax(seen)))
        return lo, hi

    def combinations(self, names: Names) -> int:
        """Return how many combinations of these variables occur."""
        if self.plan.table is None:
            return math.prod(len(self.variable(name)) for name in names)
        return len(self.plan.table.strata(names)[1])

    def all_seen(self, strata: Names, others: Names) -> bool:
        """Whether every level of the others occurs in every stratum."""
        each = math.prod(len(self.variable(name)) for name in others)
        return self.combinations((*strata, *others)) == self.combinations(strata) * each
