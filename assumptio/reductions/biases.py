"""An estimator's bias: the chain's steps are made, and not undone, on a model of the truth."""

from dataclasses import replace
from functools import partial

from assumptio.derivations.biases import standardisation_bias
from assumptio.derivations.symbols import described
from assumptio.engines.linear.decomposition import linear_outcome_bias
from assumptio.engines.linear.forward import linear_bias
from assumptio.errors import InputError
from assumptio.language.assumptions.base import Linear
from assumptio.language.estimators.adjustment import Standardized
from assumptio.language.estimators.base import Estimator
from assumptio.language.relaxations.records import Selected
from assumptio.problem.problem import Problem
from assumptio.reductions.walk import resolved, walk
from assumptio.results.formula import Formula


def _in_the_population(problem: Problem) -> Problem:
    """Return the problem with chances of selection in place of a selected node."""
    graph = problem.graph
    if not (selected := graph.tagged("selected")):
        return resolved(problem)
    drawn = () if problem.relaxed(Selected) else (Selected(),)
    problem = resolved(replace(problem, relaxations=(*problem.relaxations, *drawn)))
    if graph.descendants(selected) != selected:
        return problem
    # The step hides every latent node as well, and a bias is written in those.
    whole = graph.to_networkx()
    whole.remove_nodes_from(selected)
    return replace(problem, graph=graph.from_networkx(whole))


def _without_model(problem: Problem, estimator: Estimator, relative: bool) -> Formula:
    if problem.assumed(Linear) and not (problem.relaxations or relative):
        return linear_outcome_bias(problem, estimator)
    steps = [step.relaxations for step in walk(problem) if step.relaxations]
    return standardisation_bias(problem, estimator, steps, relative=relative)


def bias_of(
    problem: Problem, estimator: Estimator, *, standardized: bool, relative: bool | None
) -> Formula:
    """Return the estimator's limit less the effect or, if ``relative``, over it."""
    relative = problem.estimand.null == 1 if relative is None else relative
    if not isinstance(estimator, Standardized):
        linear = linear_bias(
            problem.check(), estimator, standardized=standardized, relative=relative
        )
        bias = described(linear, problem)
    elif standardized:
        raise InputError(
            "standardized=True gives the variables of a linear model unit variances, and the bias of "
            "Standardized uses no such model. Drop it, or ask for the bias of OLS."
        )
    else:
        bias = _without_model(_in_the_population(problem), estimator, relative)
    return bias.changed(partial(replace, name="bias factor")) if relative else bias
