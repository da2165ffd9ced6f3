"""The study's program in one stratum, with the covariates taken out of the graph."""

from __future__ import annotations

from dataclasses import dataclass, replace

import networkx as nx
import numpy as np

from assumptio.data.columns import Column
from assumptio.data.table import Table
from assumptio.engines.convex.canonicalisation import laid_out
from assumptio.engines.convex.conditional.study import (
    MOST_LEVELS,
    ConditionalStudy,
    merged_arms,
    nonmissing_outcomes,
)
from assumptio.engines.convex.inputs import KnownLevels
from assumptio.engines.convex.knots import (
    knots_of,
    one_hot,
    resolution,
    rounded_at_random,
)
from assumptio.engines.convex.layout import Layout
from assumptio.engines.convex.program import Program
from assumptio.engines.convex.variables import Variable
from assumptio.errors import Refused
from assumptio.graph import Graph
from assumptio.language.assumptions.base import Assumption, NoConfounding, NoEdge
from assumptio.language.assumptions.shape import MTS, Instrument
from assumptio.language.terms import Node
from assumptio.problem.adjustment import choose_adjustment
from assumptio_solvers.arrays import Floats
from assumptio_solvers.cell_programs import DIVISOR

MOST_ENTRIES = 200_000  # rows times columns of a program that is solved at every row
_STRICT = {"<=": "<", ">=": ">"}
_WEAK = {"<": "<=", ">": ">="}


@dataclass(frozen=True, eq=False)
class OneStratum:
    """The programs of the ``lower`` and the ``upper`` end, which differ only for a binned outcome.

    If the estimand is a mean among those with an observed event, their target is its numerator.
    """

    study: ConditionalStudy
    lower: Program
    upper: Program
    knots: Floats | None

    @classmethod
    def of(cls, study: ConditionalStudy) -> OneStratum:
        target, _ = numerator_of(study.layout.target)
        knots = _knots(study)
        if study.outcome_form != "bins":
            program = _program(study, target, knots)
            return cls(study, program, program, knots)
        # Two outcomes in one bin may be in either order.
        event, *given = study.layout.target.args
        programs = []
        for ops in (_STRICT, _WEAK):
            in_bins = Node("P", (Node(ops.get(event.op, event.op), event.args), *given))
            programs.append(_program(study, numerator_of(in_bins)[0], knots))
        return cls(study, programs[0], programs[1], knots)

    def observed_outcome(self, table: Table) -> Floats:
        """Return each row's probability of each of the outcome's levels; on means, its value.

        Where outcomes are missing, that is one more level, the last.
        """
        layout = self.lower.layout
        column = table[layout.outcome]
        if layout.kind == "means":
            return column.numbers()[:, None]
        observed = column.take(~column.missing)
        outcome = layout.variables[layout.outcome]
        probabilities = np.zeros((len(table), len(outcome)))
        if self.knots is None:
            probabilities[~column.missing] = one_hot(outcome.codes(observed.values), len(outcome))
        elif self.study.outcome_form == "bins":
            probabilities[~column.missing] = one_hot(
                np.searchsorted(self.knots, observed.numbers()), len(outcome)
            )
        else:
            probabilities[~column.missing] = rounded_at_random(observed.numbers(), self.knots)
        return (
            probabilities
            if layout.dropout is None
            else np.column_stack([probabilities, column.missing])
        )


def numerator_of(target: Node) -> tuple[Node, Node | None]:
    """Split a mean among those with an observed event into its numerator and that event."""
    if target.op not in ("E", "P") or len(target.args) == 1 or target.args[1].intervened:
        return target, None
    return Node("E", (Node("*", target.args),)), target.args[1]


def _knots(study: ConditionalStudy) -> Floats | None:
    layout = study.layout
    if study.outcome_form not in ("rounded", "bins"):
        return None
    y, mass = nonmissing_outcomes(layout)
    if study.outcome_form == "bins":
        return knots_of(y, mass, MOST_LEVELS + 1)[-MOST_LEVELS:]
    ends = np.where(np.isfinite(layout.support), layout.support, [y.min(), y.max()])
    inner = knots_of(y, mass, MOST_LEVELS)
    if len(inner) == MOST_LEVELS:
        inner = inner[1:-1]
    inner = inner[(inner > ends[0] + resolution(y)) & (inner < ends[1] - resolution(y))]
    return np.concatenate([ends[:1], inner, ends[1:]])


def _graph(study: ConditionalStudy) -> Graph:
    layout = study.layout
    edges = [(layout.treatment, layout.outcome)]
    if study.instrument:
        edges.append((study.instrument, layout.treatment))
    graph = Graph.from_networkx(nx.DiGraph(edges))
    if layout.outcome not in layout.graph.descendants(layout.treatment):
        graph = graph.without_edges(edges[:1])
    unconfounded = layout.exchangeable is not None and layout.odds is None
    return graph if unconfounded else graph.with_edges(bidirected=edges[:1])


def _rules(study: ConditionalStudy) -> dict[Assumption, int | None]:
    rules: dict[Assumption, int | None] = {}
    for rule, position in study.layout.rules.items():
        if isinstance(rule, MTS):
            given = tuple(name for name in rule.given or () if name == study.instrument)
            rules[replace(rule, given=given)] = position
        elif position is not None or not isinstance(rule, NoEdge | NoConfounding):
            rules[rule] = position
    if study.instrument:
        rules.setdefault(Instrument(study.instrument), None)
    return rules


def _variables(study: ConditionalStudy, knots: Floats | None) -> dict[str, Variable]:
    layout = study.layout
    first_of_arm = np.unique(merged_arms(study), return_index=True)[1]
    variables = {
        layout.treatment: Variable(layout.variables[layout.treatment].levels.take(first_of_arm))
    }
    if study.instrument:
        variables[study.instrument] = layout.variables[study.instrument]
    if knots is not None:
        variables[layout.outcome] = Variable(Column(layout.outcome, knots))
    elif study.outcome_form == "levels":
        variables[layout.outcome] = layout.variables[layout.outcome]
    return variables


def _program(study: ConditionalStudy, target: Node, knots: Floats | None) -> Program:
    whole = study.layout
    graph = _graph(study)
    held = tuple(name for name in whole.exchangeable or () if name == study.instrument)
    layout = Layout(
        replace(whole.problem, data=None),
        graph,
        target,
        whole.treatment,
        whole.outcome,
        _rules(study),
        odds=whole.odds,
        exempt=whole.exempt,
        dropout=whole.dropout,
        least_rates=whole.least_rates,
        support=whole.support,
        at_every_row=True,
    )
    adjustment = choose_adjustment(graph, [whole.treatment], whole.outcome, held)
    layout = laid_out(layout, KnownLevels(layout, _variables(study, knots)), adjustment)
    if layout.kind == "outcomes" and not layout.strata:
        layout = replace(layout, kind="arms")
    program = Program.of(layout)
    parametrised = program.parametrised
    if len(parametrised.equal) * len(parametrised.free) > MOST_ENTRIES:
        raise Refused(
            f"the program at each row would have {len(parametrised.equal):,} rows and "
            f"{len(parametrised.free):,} unknowns, and the limit on their product is {MOST_ENTRIES:,}; "
            "merge levels"
        )
    divisor = parametrised.entries.take(parametrised.entries.row == DIVISOR)
    if parametrised.ratio and ((divisor.coefficient < 0).any() or program.unknowns.free):
        raise Refused("with continuous columns a ratio needs a divisor that cannot be negative")
    return program
