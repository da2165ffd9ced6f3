"""What a program is to hold, once the study has been read."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from assumptio.data.table import Table
from assumptio.engines.convex.structure import Names, Structure
from assumptio.engines.convex.variables import Span, Variable
from assumptio.graph import Graph
from assumptio.language.assumptions.base import Assumption
from assumptio.language.assumptions.shape import MIV, MTS, MeanIndependent
from assumptio.language.terms import Node
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Floats
from assumptio_solvers.sampling import group_sums

#: The unknowns: cell means; each cell's law of the potential outcomes; that law alone, with the
#: responses to instruments generated as needed; or the law of the response types.
Kind = Literal["means", "outcomes", "generated", "types"]

MAX_UNKNOWNS = 300_000
MAX_GENERATED = 2_000_000  # combinations of potential outcomes, times the cells of the table


@dataclass(eq=False)
class Plan:
    """A study as a program. It is filled in by :func:`~assumptio.engines.convex.reading.read`.

    ``rules`` maps each assumption imposed to the position of the parameter that relaxes it, if
    any, and ``odds`` is that of the MSM's. ``known`` holds counterfactual quantities given as data.
    ``exchangeable`` names the covariates given which confounding is nil, or limited by the MSM.
    ``instruments`` hold given ``instrument_strata``. ``doubts`` says why the set may not be sharp.
    """

    problem: Problem
    graph: Graph
    target: Node
    treatment: str
    outcome: str
    rules: dict[Assumption, int | None]
    odds: int | None
    waived: frozenset[Assumption]
    known: list[tuple[Node, float]]
    kind: Kind = "means"
    table: Table | None = None
    variables: dict[str, Variable] = field(default_factory=dict)
    support: Span = (float("-inf"), float("inf"))
    open_ended: bool = False
    strata: Names = ()
    exchangeable: Names | None = None
    instruments: Names = ()
    instrument_strata: Names = ()
    structure: Structure | None = None
    doubts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    brings: list[Assumption] = field(default_factory=list)
    unused: list[Assumption] = field(default_factory=list)
    _masses: dict[tuple[Table, str], Floats] = field(default_factory=dict)

    def given(self, rule: MTS | MIV | MeanIndependent) -> Names:
        """Return the variables within whose levels an assumption on means holds."""
        if rule.given is not None or isinstance(rule, MTS):
            return rule.given or ()
        causes = self.graph.ancestors(rule.variable) - self.graph.latent - {rule.variable}
        return self.ordered(causes)

    def ordered(self, names: Iterable[str]) -> Names:
        """Put variables causes first, and otherwise by their counts.

        The order of a program's unknowns picks among its optima, and so moves a simulated
        interval a little. Names therefore decide only between variables with the same counts.
        """

        def rank(name: str) -> tuple[int, list[float], str]:
            in_rows = self.table is not None and name in self.table.columns
            counts = sorted(self.level_masses(name)) if in_rows else []
            return len(self.graph.ancestors(name)), counts, name

        return tuple(sorted(set(names), key=rank))

    def level_masses(self, name: str) -> Floats:
        """Return the weight of the rows at each of a column's values, in the values' order."""
        assert self.table is not None
        if (self.table, name) not in self._masses:
            codes = np.unique(self.table[name].values, return_inverse=True)[1]
            masses = group_sums(codes, self.table.sampling.share)
            self._masses[self.table, name] = masses.round(12)
        return self._masses[self.table, name]
