"""What a program is to hold: a study, read and reduced to unknowns, cells and assumptions."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from assumptio.data.table import Table
from assumptio.engines.convex.structure import Names, Structure
from assumptio.engines.convex.variables import Span, Variable, variable
from assumptio.errors import Refused
from assumptio.graph import Graph
from assumptio.language.assumptions.base import Assumption, NoEdge, Support
from assumptio.language.assumptions.missing import MissingAtRandom
from assumptio.language.assumptions.shape import (
    MIV,
    MTR,
    MTS,
    Always,
    Instrument,
    MeanIndependent,
    Monotone,
    Restrict,
)
from assumptio.language.terms import Node
from assumptio.problem.problem import Problem

#: What the unknowns are. ``"means"``: each cell's mean potential outcomes. ``"outcomes"``: the joint
#: distribution of the treatment and the potential outcomes. ``"arms"``: that of the potential
#: outcomes within each arm. ``"generated"``: theirs alone, with the responses to instruments
#: generated as needed. ``"types"``: the distribution of response types.
Kind = Literal["means", "outcomes", "arms", "generated", "types"]

ON_MEANS = MTS | MIV | MeanIndependent
RESTRICTING = MTR | ON_MEANS | Monotone | Always | Restrict | Instrument
MAX_UNKNOWNS = 300_000


def too_large(what: str, log_size: float, limit: int) -> Refused:
    """Return the refusal of a program whose size has this logarithm to base 10."""
    size = f"{round(10**log_size):,}" if log_size < 12 else f"about 10^{log_size:.0f}"
    return Refused(
        f"the program needs {size} {what} and the limit is {limit:,}; merge levels, or leave out "
        "variables"
    )


@dataclass(frozen=True, eq=False)
class Layout:
    """A study, as :func:`~assumptio.engines.convex.canonicalisation.read` lays it out for a program.

    Attributes
    ----------
    graph : Graph
        The study's, less the edges declared absent, and with those of ``dropped`` drawn in.
    target : Node
        The quantity to bound.
    rules : mapping
        Each assumption imposed, and the position of the parameter that relaxes it, if one does.
    odds, exempt : int or None
        The positions of the MSM's Lambda, and of the share of units exempt from it.
    dropout : int or None
        That of the limit on the odds that the outcome is recorded.
    least_rates : pair of int or None
        Those of the least specificity and sensitivity with which it is read.
    dropped : set of Assumption
        Those set aside on purpose, as in the search for a conflict.
    known : tuple
        Counterfactual quantities that were given as data, with their values.
    open_ended : bool
        Whether the outcome might take values beyond those seen.
    at_every_row : bool
        Whether it is one stratum's program, to be solved at each value of the covariates.
    strata : tuple of str
        The variables at each of whose combinations the program has unknowns of its own.
    exchangeable : tuple of str or None
        The covariates given which confounding is absent, or limited by the MSM.
    instruments, instrument_strata : tuple of str
        The instruments used, and the covariates given which they hold.
    not_sharp : tuple of str
        Sentences that say why the set may be wider than the identified set.
    """

    problem: Problem
    graph: Graph
    target: Node
    treatment: str
    outcome: str
    rules: Mapping[Assumption, int | None]
    odds: int | None = None
    exempt: int | None = None
    dropout: int | None = None
    least_rates: tuple[int, int] | None = None
    dropped: frozenset[Assumption] = frozenset()
    known: tuple[tuple[Node, float], ...] = ()
    kind: Kind = "means"
    table: Table | None = None
    variables: Mapping[str, Variable] = field(default_factory=dict)
    order: Names = ()
    support: Span = (float("-inf"), float("inf"))
    open_ended: bool = False
    at_every_row: bool = False
    strata: Names = ()
    exchangeable: Names | None = None
    instruments: Names = ()
    instrument_strata: Names = ()
    structure: Structure | None = None
    not_sharp: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    brings: tuple[Assumption, ...] = ()
    unused: tuple[Assumption, ...] = ()

    def noting(self, *notes: str) -> Layout:
        return replace(self, notes=(*self.notes, *notes))

    def conservative(self, *reasons: str) -> Layout:
        return replace(self, not_sharp=(*self.not_sharp, *reasons))

    def not_using(self, assumptions: Iterable[Assumption]) -> Layout:
        return replace(self, unused=(*self.unused, *assumptions))

    def without(self, rules: Collection[Assumption]) -> Layout:
        return replace(self, rules={r: at for r, at in self.rules.items() if r not in rules})

    @property
    def imperfect_records(self) -> bool:
        """Whether the program allows for an outcome that is missing or misread."""
        return self.dropout is not None or self.least_rates is not None

    @property
    def signed(self) -> bool:
        """Whether some rows have negative weight, as the pieces of corrected units may."""
        return self.table is not None and bool(self.table.sampling.mass.min() < 0)

    @property
    def uses(self) -> tuple[Assumption, ...]:
        """The assumptions that the program holds."""
        at_random = () if self.dropout is None else (MissingAtRandom(self.outcome),)
        return (*self.problem.assumed(Support), *self.rules, *at_random)

    @property
    def odds_name(self) -> str:
        """What the user calls the MSM's limit on confounding."""
        return "Lambda" if self.odds is None else self.problem.parameters[self.odds].name

    @property
    def shaped(self) -> bool:
        """Whether anything but the graph and the MSM restricts the effect."""
        relaxed = any(position is not None for position in self.rules.values())
        restricted = any(isinstance(rule, RESTRICTING) for rule in self.rules)
        return relaxed or restricted or self.exempt is not None

    def given(self, rule: MTS | MIV | MeanIndependent) -> Names:
        """Return the variables within whose levels an assumption on means holds."""
        if rule.given is not None or isinstance(rule, MTS):
            return rule.given or ()
        causes = self.graph.ancestors(rule.variable) - self.graph.latent - {rule.variable}
        return tuple(name for name in self.order or self.graph.order if name in causes)

    def trees(self, rule: Assumption) -> list[Node]:
        """Return the terms that a rule spells out."""
        if isinstance(rule, Always):
            return [rule.event]
        if isinstance(rule, Restrict):
            return [rule.inequality.smaller, rule.inequality.larger]
        if isinstance(rule, ON_MEANS):
            varying = self.treatment if isinstance(rule, MTS) else rule.variable
            return [variable(name) for name in (varying, *self.given(rule))]
        return []

    @property
    def every_tree(self) -> list[Node]:
        """The terms of the target, of the quantities known, and of every rule."""
        of_rules = [tree for rule in self.rules for tree in self.trees(rule)]
        return [self.target, *(node for node, _ in self.known), *of_rules]

    def edge(self, rule: Assumption) -> tuple[str, str] | None:
        """Return the cause and the effect, if the rule limits how one responds to the other."""
        if isinstance(rule, MTR):
            return self.treatment, self.outcome
        if isinstance(rule, Monotone):
            return rule.a, rule.b
        if self.rules[rule] is None:
            return None  # an edge that is absent for everyone is simply not in the graph
        if isinstance(rule, NoEdge):
            return rule.a, rule.b
        return (rule.variable, self.outcome) if isinstance(rule, Instrument) else None

    @property
    def doubted_edges(self) -> list[tuple[str, str]]:
        """The absent edges that a share of units may have."""
        pairs = (self.edge(rule) for rule in self.rules if isinstance(rule, NoEdge | Instrument))
        return [pair for pair in pairs if pair]

    def mentioned(self, rule: Assumption) -> list[str]:
        """Return the variables that a program must hold to impose a rule."""
        names = [name for tree in self.trees(rule) for name in tree.variables]
        names += self.edge(rule) or ()
        if isinstance(rule, Instrument):
            names.append(rule.variable)
        return names

    @property
    def mediators(self) -> list[str]:
        """The measured variables on paths from the treatment to the outcome."""
        if not self.treatment:
            return []
        between = self.graph.descendants(self.treatment) & self.graph.ancestors(self.outcome)
        return sorted(between - self.graph.latent - {self.treatment, self.outcome})

    @property
    def direct_and_confounded(self) -> bool:
        """Whether the treatment and the outcome are joined by both an edge and a hidden cause."""
        if self.graph.latent & {self.treatment, self.outcome}:
            return False
        measured = Structure.of(self.graph, self.graph.observed)
        direct = self.treatment in measured.parents[self.outcome]
        return direct and measured.confounded(self.treatment, self.outcome)
