"""Separate what a study states from what its graph leaves unknown."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import networkx as nx

from assumptio.engines.linear.system import Pair, StatedValues, check_size, pair
from assumptio.errors import InputError, Refused, listing
from assumptio.graph import Graph
from assumptio.language.assumptions.base import Linear
from assumptio.language.mediation import CDE, Mediated
from assumptio.language.relaxations.structural import Correlated, Edge, Mismeasured
from assumptio.problem.adjustment import choose_adjustment
from assumptio.problem.problem import Problem


def _loadings(graph: Graph, edges: dict[Pair, str]) -> tuple[dict[str, str], ...]:
    """Group the stated edges out of latent nodes, each of which must be stated whole."""
    loadings = []
    for latent in sorted(graph.latent.intersection(a for a, _ in edges)):
        children = {b: name for (a, b), name in edges.items() if a == latent}
        if graph.parents(latent) or any(latent in ends for ends in graph.bidirected):
            raise Refused(
                f"{latent!r} is latent and has causes, so its variance is not known and its edges "
                "cannot be stated. Relax its children with Correlated instead."
            )
        if others := sorted(graph.children(latent).difference(children)):
            raise Refused(
                f"{latent!r} is latent, so all its edges must be stated together: add an Edge to "
                f"{listing(others)}, or relax its children with Correlated."
            )
        loadings.append(children)
    return tuple(loadings)


def _stated(problem: Problem) -> StatedValues:
    graph = problem.graph
    edges = {(each.a, each.b): each.name for each in problem.relaxed(Edge)}
    errors = {each.variable: each.name for each in problem.relaxed(Mismeasured)}
    pairs = {pair(each.a, each.b): each for each in problem.relaxed(Correlated)}
    if hidden := graph.latent & set(errors).union(*pairs, (b for _, b in edges)):
        raise Refused(
            f"{listing(sorted(hidden))} is latent, so the data cannot use what is stated of it. "
            "State edges and correlations among measured variables."
        )
    covariances, correlations = (
        {ends: each.parameters[0].name for ends, each in pairs.items() if each.scale == scale}
        for scale in ("covariance", "correlation")
    )
    loadings = _loadings(graph, edges)
    if twice := [ends for ends in pairs for each in loadings if set(ends) <= set(each)]:
        raise InputError(
            f"Correlated already covers every latent cause of {listing(twice[0])}; "
            "drop it, or the Edges from their latent cause."
        )
    measured = {edge: name for edge, name in edges.items() if edge[0] not in graph.latent}
    return StatedValues(measured, covariances, correlations, errors, loadings)


@dataclass(frozen=True, eq=False)
class Setting:
    """A problem whose ``graph`` has its latents projected out and all that is stated removed."""

    problem: Problem
    graph: Graph
    stated: StatedValues

    @classmethod
    def of(cls, problem: Problem) -> "Setting":
        declared = problem.graph
        estimand = problem.estimand
        check_size(declared)
        if selected := declared.tagged("selected"):
            raise Refused(
                f"The sample is selected on {listing(sorted(selected))}, which changes every "
                "covariance. study.bias(estimator) shows by how much."
            )
        if hidden := declared.latent.intersection(estimand.variables):
            raise Refused(
                f"{listing(sorted(hidden))} is latent. If the data hold a noisy measurement of it, "
                "give that the node's name and relax with Mismeasured."
            )
        stated = _stated(problem)
        edges = [(each.a, each.b) for each in problem.relaxed(Edge)]
        _check_cross_world(problem, declared.with_edges(edges) if edges else declared)
        graph = declared.without_edges(edges) if edges else declared
        graph = graph.project() if graph.latent else graph
        for a, b in set(stated.edges).intersection(graph.edges):
            raise Refused(
                f"{a!r} also reaches {b!r} through a latent node, so the Edge is only part of an "
                "unknown effect. Remove that path from the graph, and the Edge will stand for both."
            )
        if set(stated.pairs).intersection(pair(*ends) for ends in graph.bidirected):
            graph = graph.without_edges(bidirected=stated.pairs)
        return cls(problem, graph, stated)

    @cached_property
    def whole(self) -> Graph:
        """The graph with the stated edges back in."""
        return self.graph.with_edges(self.stated.edges) if self.stated.edges else self.graph

    @property
    def roles(self) -> set[str]:
        """The treatments, the outcome and any mediator."""
        estimand = self.problem.estimand
        between = estimand.mediators if isinstance(estimand, Mediated) else ()
        return {*estimand.treatments, *between, self.problem.outcome}

    @cached_property
    def declared(self) -> tuple[str, ...] | None:
        """The covariates that the user chose, if any."""
        problem = self.problem
        of_estimator = problem.estimator.covariates if problem.estimator else None
        tagged = tuple(sorted(problem.graph.tagged("adjusted"))) or None
        names = next(
            (each for each in (of_estimator, problem.adjust, tagged) if each is not None), None
        )
        if hidden := problem.graph.latent.intersection(names or ()):
            raise InputError(f"Cannot adjust for {listing(sorted(hidden))}, which is latent.")
        if taken := self.roles.intersection(names or ()):
            raise InputError(
                f"Cannot adjust for {listing(sorted(taken))}, which the estimand is about."
            )
        return names

    @cached_property
    def covariates(self) -> tuple[str, ...]:
        """The chosen covariates, or else the usual ones, with those that define a subgroup."""
        estimand = self.problem.estimand
        outcome = self.problem.outcome
        names = self.declared
        if names is None:
            causes = estimand.treatments
            names = choose_adjustment(self.graph, causes, outcome, None).variables
            usual = self.graph.ancestors(outcome, avoid=causes) - self.whole.descendants(causes)
            names = names or tuple(sorted(usual))
        subgroup = estimand.given.variables if estimand.given is not None else ()
        return tuple(v for v in dict.fromkeys([*names, *subgroup]) if v not in self.roles)

    def conditioned(self, core: set[str], given: tuple[str, ...]) -> tuple[set[Pair], set[Pair]]:
        """Return the edges and the confounded pairs among ``core`` once ``given`` is held.

        No node of ``given`` may descend from the core. Holding it joins any two nodes that a
        chain of ``<->`` links through it.
        """
        hidden = set(self.graph.nodes) - core - set(given)
        graph = self.graph.project(hidden) if hidden else self.graph
        links = nx.Graph(graph.bidirected)
        joined = {pair(*ends) for ends in links.subgraph(core).edges}
        for district in nx.connected_components(links.subgraph(given)):
            joined.update(combinations(sorted(core & nx.node_boundary(links, district)), 2))
        return {(a, b) for a, b in graph.edges if a in core}, joined

    def harmless(self) -> tuple[str, ...]:
        """Return the covariates that can be partialled out without changing any disturbance."""
        kept = set(self.covariates) - self.stated.nodes
        while spoilt := {v for v in kept if not self.whole.parents(v) <= kept} | {
            v for ends in self.graph.bidirected if not set(ends) <= kept for v in kept & set(ends)
        }:
            kept -= spoilt
        return tuple(v for v in self.covariates if v in kept)


def _check_cross_world(problem: Problem, graph: Graph) -> None:
    """Refuse a natural effect that a treatment-induced confounder leaves unidentified."""
    estimand = problem.estimand
    if not isinstance(estimand, Mediated) or isinstance(estimand, CDE):
        return
    if problem.assumed(Linear) and not getattr(problem.estimator, "interaction", False):
        return
    t = estimand.treatment
    y = estimand.outcome
    between = (graph.descendants(t) & graph.ancestors(y)) - {t, y, *estimand.mediators}
    if not between:
        return
    links = {pair(*ends) for ends in (*graph.project().bidirected, *graph.bidirected)}
    links.update(pair(each.a, each.b) for each in problem.relaxed(Correlated))
    around = graph.ancestors(y, avoid=estimand.mediators)
    for m in estimand.mediators:
        if induced := sorted(
            v
            for v in between - graph.descendants(m)
            if (v in graph.ancestors(m) or pair(v, m) in links)
            and (v in around or pair(v, y) in links)
        ):
            raise Refused(
                f"{listing(induced)} descends from the treatment and confounds {m!r} with {y!r}, so "
                "natural effects are not identified, even by adjusting for it. Add it to mediator=, "
                "ask for a CDE, or declare Linear() and use no interaction."
            )
