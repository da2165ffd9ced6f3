"""Choose the adjustment set, once, by a rule that does not look at the data."""

from collections.abc import Iterable
from dataclasses import dataclass

from assumptio.errors import InputError, listing
from assumptio.graph import Graph
from assumptio.graph.findings import AdjustmentSet
from assumptio.graph.identification import BackDoor
from assumptio.graph.separation import Nodes


@dataclass(frozen=True)
class Adjustment:
    """The covariates, and what they achieve.

    ``identifies`` says that they are valid in the declared graph. Otherwise they are valid in
    ``graph``, where the treatment's unmeasured confounding is zero, unless there is an
    ``objection`` even then.
    """

    variables: tuple[str, ...]
    identifies: bool
    graph: Graph
    objection: str | None = None

    def __str__(self) -> str:
        if self.objection:
            return f"no adjustment set exists: {self.objection}"
        if self.identifies:
            return repr(AdjustmentSet(self.variables))
        held = repr(AdjustmentSet(self.variables)) if self.variables else "none"
        return f"{held}; no adjustment set exists, so unmeasured confounding remains"


def _without_confounding(graph: Graph, treatments: Nodes) -> Graph:
    projected = graph.project()
    return projected.without_edges(
        bidirected=[e for e in projected.bidirected if treatments & set(e)]
    )


def _less_instruments(graph: Graph, door: BackDoor, canonical: Nodes) -> Nodes:
    """Drop what reaches the outcome only through the treatment: it amplifies any bias."""
    pure = canonical - graph.ancestors(door.y, avoid=door.x)
    if door.objection(canonical - pure) is None:
        return canonical - pure
    for node in graph.order:
        if node in pure and door.objection(canonical - {node}) is None:
            canonical -= {node}
    return canonical


def choose_adjustment(
    graph: Graph, treatments: Iterable[str], outcome: str, declared: tuple[str, ...] | None
) -> Adjustment:
    """Take the declared set, else the tagged one, else the canonical set less pure instruments."""
    causes = frozenset(treatments)
    if declared is None and graph.tagged("adjusted"):
        declared = tuple(sorted(graph.tagged("adjusted")))
    if not causes:
        measured = graph.ancestors(outcome) - graph.latent - {outcome}
        return Adjustment(tuple(sorted(measured)) if declared is None else declared, True, graph)
    if hidden := (causes | {outcome}) & graph.latent:
        return Adjustment(declared or (), False, graph, f"{listing(sorted(hidden))} is latent")
    if hidden := graph.latent.intersection(declared or ()):
        raise InputError(f"Cannot adjust for {listing(sorted(hidden))}, which is latent.")
    identifies = graph.canonical_set(causes, outcome) is not None
    working = graph if identifies else _without_confounding(graph, causes)
    door = working.back_door(causes, outcome)
    if (canonical := door.canonical_set()) is None:
        return Adjustment(declared or (), False, graph, door.objection(frozenset()))
    default = tuple(sorted(_less_instruments(working, door, canonical)))
    if declared is not None and (objection := door.objection(frozenset(declared))):
        raise InputError(
            f"Adjusting for {list(declared)} is not valid: {objection}. "
            f"adjust={list(default)} is valid; study.bias(estimator) shows the bias of another set."
        )
    return Adjustment(default if declared is None else declared, identifies, working)
