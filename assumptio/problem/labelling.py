"""Give a problem its labels, and pass them on to what is printed of it."""

from dataclasses import replace

from assumptio.data.sources import Data
from assumptio.errors import InputError, suggestion
from assumptio.language.labels import Labels
from assumptio.problem.problem import Problem
from assumptio.results.surface import Basis


def _is_column(problem: Problem, name: str) -> bool:
    if not isinstance(problem.data, Data):
        return False
    try:
        problem.data.columns([name])
    except InputError:
        return False
    return True


def with_labels(problem: Problem, labels: object) -> Problem:
    """Return the problem with further labels, each for a node of the graph or a column."""
    nodes = problem.graph.nodes
    added = Labels.checked(labels, ())
    for name in added:
        if name not in nodes and not _is_column(problem, name):
            raise InputError(
                f"labels names {name!r}, which is in neither the graph nor the data. "
                + suggestion(name, nodes)
            )
    return replace(problem, labels=Labels.checked({**problem.labels, **added}, nodes))


def labelled_basis(basis: Basis, problem: Problem) -> Basis:
    """Return a finished chain's basis, with the effect named by the study's labels."""
    labels = problem.labels
    before, plain, after = basis.label.partition(problem.estimand.label)
    effect = labels.relabelled(problem.estimand).label if plain else ""
    label = labels.in_sentence(before) + effect + labels.in_sentence(after)
    return replace(basis, label=label, labels=labels)
