"""The ID and IDC algorithms: is P(y | do(x), w) a function of the observed distribution, and which?

A district is a set of variables joined by hidden causes. Write Q[S] for the distribution of S when
all else is set by intervention. The data give Q[T] for each district T of the graph. Two steps make
smaller ones: Q[A] is a margin of Q[T] if A holds its own ancestors within T; and Q[C], for a district
C of T, is the product of its variables' conditionals in Q[T] (Tian and Pearl 2002, lemmas 3 and 4).

Let D be y and its ancestors by paths that avoid x. Then P(y | do(x)) is the product of Q[C] over the
districts C of D, summed over D less y. If the two steps cannot reach some Q[C], they stop at a hedge,
and nothing identifies the effect (Shpitser and Pearl 2006a, theorem 4). IDC first turns into
interventions those conditions that rule 2 of the do-calculus allows (Shpitser and Pearl 2006b).
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, pairwise

from assumptio.errors import listing
from assumptio.graph.expressions import (
    ConditionalProbability,
    Expression,
    as_text,
    product,
    quotient,
    summed,
)
from assumptio.graph.separation import NONE, Dag, Nodes

Names = tuple[str, ...]


@dataclass(frozen=True)
class Hedge:
    """Two nested sets of variables that show an effect not to be identified.

    Hidden causes join all of ``outer``, which holds a treatment, and each of its variables is a
    cause of one in ``inner``, which holds none. ``hidden`` lists the pairs that they join.
    """

    inner: Names
    outer: Names
    hidden: tuple[tuple[str, str], ...]

    def __str__(self) -> str:
        causes = ", ".join(f"{a} <-> {b}" for a, b in self.hidden)
        rest = [name for name in self.outer if name not in self.inner]
        return (
            f"{{{', '.join(self.inner)}}} inside {{{', '.join(self.outer)}}}: the hidden causes "
            f"{causes} tie {listing(self.inner)} to its own causes {listing(rest)}"
        )


@dataclass(frozen=True, repr=False)
class Identification:
    """P(``outcomes`` | do(``treatments``), ``given``) as a formula, or else the ``hedges``.

    It is true if the effect is identified. ``kernel`` is the distribution of the outcomes and of the
    conditions that are not ``exchanged`` for interventions. It may hold ``idle`` variables, on which
    it does not depend in the population; ``expression`` averages over them, and conditions.

    Examples
    --------
    >>> asm.Graph("x -> y; x <-> y").identify("x", "y")
    P(y | do(x)) is not identified.
      Hedge {y} inside {x, y}: the hidden causes x <-> y tie 'y' to its own causes 'x'.
    """

    treatments: Names
    outcomes: Names
    given: Names = ()
    exchanged: Names = ()
    kernel: Expression | None = None
    hedges: tuple[Hedge, ...] = ()
    idle: Names = ()

    def __bool__(self) -> bool:
        return not self.hedges

    @property
    def idle_weights(self) -> Expression:
        """The observed distribution of the idle variables."""
        return product(
            ConditionalProbability(name, self.idle[:place]) for place, name in enumerate(self.idle)
        )

    @property
    def expression(self) -> Expression | None:
        """The whole formula, or None if there is none."""
        if self.kernel is None:
            return None
        joint = summed(self.idle, product([self.idle_weights, self.kernel]))
        if set(self.given) <= set(self.exchanged):
            return joint
        return quotient(joint, summed(self.outcomes, joint))

    def __repr__(self) -> str:
        setting = [f"do({', '.join(self.treatments)})"] if self.treatments else []
        conditions = ", ".join([*setting, *self.given])
        asked = f"P({', '.join(self.outcomes)}{' | ' if conditions else ''}{conditions})"
        if (expression := self.expression) is None:
            hedges = "".join(f"\n  Hedge {hedge}." for hedge in self.hedges)
            return f"{asked} is not identified.{hedges}"
        return f"{asked} = {as_text(expression, (*self.treatments, *self.given))}"


@dataclass(frozen=True)
class MixedGraph:
    """Measured variables in a causal ``order``, their ``parents``, and their ``siblings`` by <->."""

    order: Names
    parents: Mapping[str, Iterable[str]]
    siblings: Mapping[str, Iterable[str]]

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.order)}

    def ordered(self, names: Iterable[str]) -> Names:
        return tuple(sorted(set(names), key=self.places.__getitem__))

    def ancestors(self, names: Iterable[str], within: Nodes) -> Nodes:
        return _reached(names, self.parents, within.__contains__)

    def district(self, names: Iterable[str], within: Nodes) -> Nodes:
        return _reached(names, self.siblings, within.__contains__)

    def districts(self, within: Nodes) -> list[Nodes]:
        """Return the districts of a subgraph, in the order of their first variables."""
        districts: list[Nodes] = []
        placed: set[str] = set()
        for name in self.ordered(within):
            if name not in placed:
                districts.append(self.district([name], within))
                placed |= districts[-1]
        return districts

    def pillow(self, name: str, within: Nodes) -> Names:
        """Return the earlier variables given which this one is independent of all earlier ones.

        They are its district among those, and that district's parents (Tian and Pearl 2002).
        """
        place = self.places[name]
        district = _reached([name], self.siblings, lambda v: v in within and self.places[v] < place)
        return self.ordered(district.union(*(self.parents[each] for each in district)) - {name})


def _reached(
    start: Iterable[str], links: Mapping[str, Iterable[str]], allowed: Callable[[str], bool]
) -> Nodes:
    """Return ``start``, and all that ``links`` lead to from it through allowed variables."""
    seen = set(start)
    waiting = list(seen)
    while waiting:
        new = [name for name in links[waiting.pop()] if name not in seen and allowed(name)]
        seen.update(new)
        waiting += new
    return frozenset(seen)


def _district_factor(graph: MixedGraph, factor: Expression, of: Nodes, part: Nodes) -> Expression:
    """Return Q[part] from Q[of]. The conditionals of neighbours in the order make one quotient."""
    members = graph.ordered(of)
    conditionals = []
    for inside, run in groupby(range(len(members)), lambda place: members[place] in part):
        places = list(run)
        if inside:
            through = summed(members[places[-1] + 1 :], factor)
            conditionals.append(quotient(through, summed(members[places[0] :], factor)))
    return product(conditionals)


def _descent(graph: MixedGraph, wanted: Nodes, relevant: Nodes) -> list[Nodes]:
    """Return ever smaller sets, which are districts and ancestors by turns, as far as they shrink."""
    sets = [graph.district(wanted, relevant)]
    while True:
        sets.append(graph.ancestors(wanted, sets[-1]))
        if sets[-1] in (wanted, sets[-2]):
            return sets
        sets.append(graph.district(wanted, sets[-1]))


def _hedge(graph: MixedGraph, inner: Nodes, outer: Nodes) -> Hedge:
    members = graph.ordered(outer)
    pairs = [(a, b) for a in members for b in graph.ordered(outer.intersection(graph.siblings[a]))]
    places = graph.places
    return Hedge(
        graph.ordered(inner), members, tuple(p for p in pairs if places[p[0]] < places[p[1]])
    )


def _factor(graph: MixedGraph, descent: list[Nodes], relevant: Nodes) -> Expression:
    """Return Q of a descent's last set."""
    first = graph.ordered(descent[0])
    factor = product(ConditionalProbability(name, graph.pillow(name, relevant)) for name in first)
    for step, (larger, smaller) in enumerate(pairwise(descent)):
        if step % 2:
            factor = _district_factor(graph, factor, larger, smaller)
        else:
            factor = summed(graph.ordered(larger - smaller), factor)
    return factor


def exchangeable_conditions(dag: Dag, treatments: Nodes, outcomes: Nodes, given: Nodes) -> Nodes:
    """Return the conditions that may be taken as interventions, by rule 2 of the do-calculus."""
    exchanged = NONE
    for name in sorted(given):
        setting = treatments | exchanged
        cut = dag.without(lambda a, b: b in setting or a == name)  # noqa: B023
        if cut.separated(outcomes, frozenset([name]), (treatments | given) - {name}):
            exchanged |= {name}
    return exchanged


def identify(
    graph: MixedGraph,
    treatments: Sequence[str],
    outcomes: Sequence[str],
    given: Sequence[str] = (),
    exchanged: Iterable[str] = (),
    *,
    verdict_only: bool = False,
) -> Identification:
    """Run ID for the outcomes and conditions together, with the ``exchanged`` ones intervened on.

    With ``verdict_only`` the result has any hedges, and never a formula.
    """
    order = graph.ordered
    asked = Identification(order(treatments), order(outcomes), order(given), order(exchanged))
    setting = {*treatments, *asked.exchanged}
    shown = {*outcomes, *given} - setting
    relevant = graph.ancestors(shown, frozenset(graph.order))
    reached = graph.ancestors(shown, relevant - setting)
    descents = {each: _descent(graph, each, relevant) for each in graph.districts(reached)}
    hedges = [_hedge(graph, each, sets[-1]) for each, sets in descents.items() if sets[-1] != each]
    if hedges or verdict_only:
        return replace(asked, hedges=tuple(hedges))
    joint = product(_factor(graph, sets, relevant) for sets in descents.values())
    kernel = summed(graph.ordered(reached - shown), joint)
    return replace(asked, kernel=kernel, idle=graph.ordered(kernel.free - shown - setting))
