"""The large-sample bias of an estimator in the linear model of a graph (Wright 1921)."""

from functools import cache
from typing import Any

import sympy
from sympy.polys.matrices import DomainMatrix

from assumptio.errors import Refused
from assumptio.language.estimands import ATE, ATT
from assumptio.language.estimators.adjustment import OLS
from assumptio.language.estimators.base import Estimator
from assumptio.language.terms import coef, noise
from assumptio.problem.problem import Problem
from assumptio.results.formula import Formula

MAX_NODES = 12


def derive_bias(problem: Problem, estimator: Estimator) -> Formula:
    """Return the OLS bias in edge coefficients and disturbance variances."""
    graph, estimand = problem.graph, problem.estimand
    if not isinstance(estimator, OLS) or not isinstance(estimand, ATE | ATT) or estimand.given:
        raise Refused("The bias is derived for OLS, as an estimator of an ATE or an ATT.")
    if graph.tagged("selected"):
        raise Refused("The bias is derived for samples that are not selected on a node.")
    treatment, outcome = estimand.treatment, estimand.outcome
    regressor = estimator.proxy or treatment
    own = problem.adjust if estimator.covariates is None else estimator.covariates
    held = problem.adjustment.variables if own is None else own
    if hidden := graph.latent.intersection([regressor, outcome, *held]):
        raise Refused(f"OLS cannot use {sorted(hidden)}, which the graph marks as latent.")
    if regressor == treatment and graph.is_adjustment_set(treatment, outcome, held):
        return Formula(sympy.S.Zero, name="bias", notes=("The adjustment set is valid.",))
    nodes = [v for v in graph.order if v in graph.ancestors([treatment, regressor, outcome, *held])]
    if len(nodes) > MAX_NODES:
        raise Refused(f"The bias involves {len(nodes)} variables; the limit is {MAX_NODES}.")
    quantities = [coef(a, b) for a, b in graph.edges if b in nodes] + [noise(v) for v in nodes]
    quantities += [noise(a, b) for a, b in graph.bidirected if a in nodes and b in nodes]
    ring, *generators = sympy.ring([quantity.symbol for quantity in quantities], sympy.ZZ)
    value = dict(zip(quantities, generators, strict=True))

    @cache
    def total(source: str, node: str) -> Any:
        paths = (value[coef(p, node)] * total(source, p) for p in graph.parents(node))
        return ring.one if source == node else sum(paths, ring.zero)

    def covariance(a: str, b: str) -> Any:
        pairs = ((u, v) for u in nodes for v in nodes if noise(u, v) in value)
        return sum((total(u, a) * value[noise(u, v)] * total(v, b) for u, v in pairs), ring.zero)

    def minor(last: str) -> Any:
        rows = [[covariance(a, b) for b in (*held, last)] for a in (*held, regressor)]
        return DomainMatrix(rows, (len(rows), len(rows)), ring.to_domain()).det()

    below = minor(regressor)
    above, below = (minor(outcome) - total(treatment, outcome) * below).cancel(below)
    control, treated = estimand.contrast
    step = (
        1
        if isinstance(control, str)
        else sympy.Rational(str(treated)) - sympy.Rational(str(control))
    )
    return Formula(
        step * sympy.factor_terms(above.as_expr()) / below.as_expr(),
        values={noise(v).symbol: 1.0 for v in nodes},
        quantities=tuple(quantities),
        name="bias",
        notes=("In a linear model. A disturbance variance that is not given is taken as 1.",),
    )
