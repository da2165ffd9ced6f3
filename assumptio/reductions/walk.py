"""Walk the assumption graph from the rows to the effect, and so put a problem's steps in order.

Each relaxed node belongs to a stage: measurement, selection, missingness, overlap, identification,
stated bias. The walk takes them in that order, except that a step waits for any other that restores
a variable that it needs.
"""

import networkx as nx

from assumptio.errors import Refused, listing
from assumptio.problem.assumptions import relaxed_nodes
from assumptio.problem.compliers import with_direction
from assumptio.problem.problem import Problem
from assumptio.reductions.base import Reduction
from assumptio.reductions.censoring import Censoring
from assumptio.reductions.imputations import MultipleImputation
from assumptio.reductions.misclassification import Misclassification
from assumptio.reductions.mismeasurement import RemoveNoise
from assumptio.reductions.missing import CompleteOutcomes
from assumptio.reductions.parametrised import FillIn
from assumptio.reductions.ratio_bounds import BoundRatio
from assumptio.reductions.selection import UndoSelection
from assumptio.reductions.stated import LinearConfounder, StatedBias, StatedFactor, StatedGap
from assumptio.reductions.trimming import Trim

BUILT_IN: tuple[type[Reduction], ...] = (
    MultipleImputation,
    Censoring,
    Misclassification,
    RemoveNoise,
    UndoSelection,
    CompleteOutcomes,
    Trim,
    FillIn,
    BoundRatio,
    LinearConfounder,
    StatedBias,
    StatedFactor,
    StatedGap,
)
registered: dict[str, type[Reduction]] = {}


def _refuse_rivals(graph: nx.DiGraph) -> None:
    """Refuse two models of one node, unless they are of a kind whose effects add up."""
    for node, rivals in graph.nodes(data="relaxed_by"):
        if len(rivals) > 1 and not all(each.stacks for each in rivals):
            raise Refused(
                f"{listing(rivals)} are rival models of one doubt, namely of the assumption that "
                f"{node.words}. Together they would count the same bias twice. Relax one at a "
                "time, and compare them in a Report."
            )


def _refuse_idle(problem: Problem, steps: list[Reduction]) -> None:
    """Refuse a step that acts at no node, and so has no place in the walk."""
    if idle := [each for step in steps if not step.nodes for each in step.relaxations]:
        why = "" if problem.estimand.treatments else ", which has no treatment,"
        raise Refused(
            f"No assumption of {problem.estimand!r}{why} is relaxed by {listing(idle)}. Leave that out."
        )


def resolved(problem: Problem) -> Problem:
    """Return the problem with all that its relaxations leave to the graph or the data filled in."""
    problem.graph.resolve([name for each in problem.relaxations for name in each.variables])
    for kind in (*registered.values(), *BUILT_IN):
        problem = kind.resolve(problem)
    return with_direction(problem.check())


def walk(problem: Problem) -> list[Reduction]:
    """Return the steps that the problem calls for: those before the solver, then those after it."""
    graph = relaxed_nodes(problem)
    _refuse_rivals(graph)
    kinds = (*registered.values(), *BUILT_IN)
    steps = [step for kind in kinds for step in kind.find(problem)]
    _refuse_idle(problem, steps)
    places = {node: place for place, node in enumerate(graph)}

    def usual_place(step: Reduction) -> tuple[bool, int, bool, int]:
        stage = min(node.stage for node in step.nodes)
        place = min(places.get(node, len(places)) for node in step.nodes)
        return step.after, stage, step.widens, place

    order = nx.DiGraph()
    order.add_nodes_from(steps)
    order.add_edges_from((a, b) for a in steps for b in steps if a is not b and b.follows(a))
    if not nx.is_directed_acyclic_graph(order):
        circle = [first.relaxations or first.nodes for first, _ in nx.find_cycle(order)]
        raise Refused(
            f"No order undoes {listing([each[0] for each in circle])}: each is stated in terms of "
            "a variable that another has yet to restore. State one of them in terms of fewer "
            "variables, or of variables as they were recorded."
        )
    return list(nx.lexicographical_topological_sort(order, key=usual_place))
