"""An estimator's bias: the chain's steps are made, and not undone, on a model of the truth."""

from dataclasses import replace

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


def bias_of(
    problem: Problem, estimator: Estimator, *, standardized: bool, relative: bool | None
) -> Formula:
    """Return the estimator's limit less the effect or, if ``relative``, over it."""
    relative = problem.estimand.null == 1 if relative is None else relative
    if not isinstance(estimator, Standardized):
        bias = linear_bias(problem, estimator, standardized=standardized, relative=relative)
        return described(bias, problem)
    if standardized:
        raise InputError(
            "standardized=True gives the variables of a linear model unit variances, and the bias of "
            "Standardized uses no such model. Drop it, or ask for the bias of OLS."
        )
    if problem.graph.tagged("selected"):
        problem = resolved(replace(problem, relaxations=(*problem.relaxations, Selected())))
    if problem.assumed(Linear) and not (problem.relaxations or relative):
        return described(linear_outcome_bias(problem, estimator), problem)
    steps = [step.relaxations for step in walk(problem) if step.relaxations]
    return standardisation_bias(problem, estimator, steps, relative=relative)
