"""Collect what a problem rests on."""

from collections.abc import Iterator
from itertools import pairwise

from assumptio.language.assumptions.base import (
    Assumption,
    CrossWorld,
    Linear,
    NoConfounding,
    NoEdge,
    Positivity,
    Shape,
)
from assumptio.language.assumptions.censoring import IndependentCensoring
from assumptio.language.assumptions.missing import MissingAtRandom
from assumptio.language.assumptions.sampling import NoMeasurementError, NoOtherBias, NoSelection
from assumptio.language.estimands import Reported
from assumptio.language.mediation import NDE, NIE
from assumptio.language.relaxations.weighting import MSM
from assumptio.problem.problem import Problem
from assumptio.results.assumption_graph import AssumptionGraph
from assumptio.results.surface import Basis

_CONFOUNDING = (
    "Confounder", "BinaryConfounder", "PartialR2", "VarianceShares", "RiskRatioConfounder", "MSM",
    "Rosenbaum", "Correlated",
)  # fmt: skip


def absent_edges(problem: Problem) -> Iterator[tuple[Assumption, bool]]:
    """Yield the absent edges that touch the estimand's variables, and whether each is central.

    One is central if what identifies the effect, or bounds it, leans on it directly.
    """
    graph = problem.graph.project()
    outcome = problem.outcome
    treatments = [name for name in problem.estimand.treatments if name in graph.nodes]
    roles = [name for name in problem.estimand.variables if name in graph.nodes]
    unconfounded = {NoConfounding(v, outcome) for v in treatments}
    central: set[Assumption] = set(unconfounded)
    if len(treatments) == 1 and outcome in graph.nodes:
        (treatment,) = treatments
        between = list(getattr(problem.estimand, "mediators", ()))
        if graph.canonical_set(treatment, outcome) is None:
            for z in graph.instruments(treatment, outcome):
                central |= {NoEdge(z, outcome), NoConfounding(z, outcome)}
            if front_door := graph.front_door_set(treatment, outcome):
                between += front_door
                central.add(NoEdge(treatment, outcome))
        central |= {NoConfounding(m, end) for m in between for end in (treatment, outcome)}
    joined = {NoConfounding(*pair) for pair in graph.bidirected}
    for role in roles:
        earlier = graph.ancestors(role)
        later = graph.descendants(role)
        parents = graph.parents(role)
        for other in graph.order:
            if other != role and NoConfounding(other, role) not in joined:
                yield NoConfounding(other, role), NoConfounding(other, role) in central
            if other not in later and other not in parents:
                yield NoEdge(other, role), NoEdge(other, role) in central
            if other not in earlier and role not in graph.parents(other):
                yield NoEdge(role, other), NoEdge(role, other) in central


def _remedies(assumption: Assumption, effect: set[NoConfounding]) -> tuple[str, ...]:
    """Name the relaxations that apply to an assumption."""
    if assumption in effect:
        return _CONFOUNDING
    by_kind = {
        NoConfounding: ("Correlated",),
        NoEdge: ("Edge", "Violated"),
        Shape: ("Violated",),
        Positivity: ("Study.trimming",),
        IndependentCensoring: ("MSM(of=)",),
        MissingAtRandom: ("OutcomeShift", "OutcomeSelection", "MSM(of=)"),
        NoMeasurementError: ("Misclassified", "Mismeasured", "RiskRatioMisclassification"),
        NoSelection: ("Selected", "RiskRatioSelection"),
        NoOtherBias: ("Bias", "BiasFactor", "FixedGap"),
    }
    return next((names for kind, names in by_kind.items() if isinstance(assumption, kind)), ())


def relaxed_nodes(problem: Problem) -> AssumptionGraph:
    """Return the part of the assumption graph that solving walks, with who each is ``relaxed_by``."""
    graph = AssumptionGraph()
    for relaxation in problem.relaxations:
        for node in relaxation.weakens(problem.estimand, problem.assumptions):
            earlier = graph.nodes[node]["relaxed_by"] if node in graph else ()
            graph.add_node(node, relaxed_by=(*earlier, relaxation))
    return graph


def _unstated(problem: Problem, basis: Basis) -> Iterator[tuple[Assumption, str, bool]]:
    """Yield what the graph and the estimand take for granted, its origin, and if it is central."""
    estimand = problem.estimand
    absent = list(absent_edges(problem))
    yield from ((assumption, "graph", central) for assumption, central in absent)
    held = {assumption for assumption, _ in absent}
    unconfounded = any(NoConfounding(t, problem.outcome) in held for t in estimand.treatments)
    linear = Linear() in (*problem.assumptions, *basis.brings)
    if unconfounded and not linear and not isinstance(estimand, Reported):
        yield from ((Positivity(treatment), "graph", True) for treatment in estimand.treatments)
    for mediator in estimand.mediators if isinstance(estimand, NIE | NDE) else ():
        if NoConfounding(mediator, problem.outcome) in held:
            yield CrossWorld(mediator), "graph", True
    measured = (name for name in estimand.variables if name not in problem.graph.latent)
    for assumption in (*map(NoMeasurementError, measured), NoOtherBias()):
        yield assumption, "method", False
    if not problem.graph.tagged("selected"):
        yield NoSelection(), "graph", False


def assumption_graph(problem: Problem, basis: Basis) -> AssumptionGraph:
    """Return the assumptions from the graph, from the user and from the method."""
    graph = AssumptionGraph(labels=problem.labels)
    effect = {NoConfounding(t, problem.outcome) for t in problem.estimand.treatments}

    def add(assumption: Assumption, origin: str, central: bool = True) -> None:
        if assumption not in graph or origin == "declared":
            status = "unused" if assumption in basis.unused else "held"
            graph.add_node(assumption, origin=origin, status=status, central=central)
            graph.nodes[assumption]["refutable"] = assumption.refutable
            graph.nodes[assumption]["relaxations"] = _remedies(assumption, effect)

    for assumption, origin, central in _unstated(problem, basis):
        add(assumption, origin, central)
    for assumption in problem.assumptions:
        add(assumption, "declared")
    for assumption in (*basis.brings, *basis.unused):
        add(assumption, "method" if assumption in basis.brings else "graph")
    implications = [(a, weaker) for a in list(graph) for weaker in a.implies(problem.estimand)]
    for assumption, relaxations in relaxed_nodes(problem).nodes(data="relaxed_by"):
        add(assumption, "method")
        graph.nodes[assumption].update(status="relaxed", central=True)
        implications += [
            pair for each in relaxations for pair in pairwise((assumption, *each.chain()))
        ]
    if not problem.relaxations:
        implications += [
            pair for a in effect & set(graph) for pair in pairwise((a, *MSM().chain()))
        ]
    for stronger, weaker in implications:
        add(weaker, "implied")
        graph.add_edge(stronger, weaker)
    return graph
