"""The large-sample bias of an estimator in the linear model of a graph.

Covariances follow from the edges by a recursion in causal order (Wright 1921; Pearl 2013), and
each estimator is a function of them.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import sympy

from assumptio.engines.linear import printing
from assumptio.engines.linear.algebra import (
    MAX_WRITTEN_COVARIATES,
    Covariances,
    Singular,
    covariate_label,
    partialled,
    solve,
    two_stage,
)
from assumptio.engines.linear.derivation import dose, target_of
from assumptio.engines.linear.designs import instruments_of
from assumptio.engines.linear.program import PRIME, ZERO, Program, Term, dot, leaf, number, total
from assumptio.engines.linear.setting import Setting
from assumptio.engines.linear.system import Pair, Posited, System, check_size, pair
from assumptio.errors import Refused, listing
from assumptio.graph import Graph
from assumptio.language.estimands import ATE, ATT, LATE, Contrast
from assumptio.language.estimators.adjustment import OLS
from assumptio.language.estimators.base import Estimator
from assumptio.language.estimators.structural import FrontDoor, ProductOfCoefficients, TwoSLS
from assumptio.language.mediation import CDE, NDE, Mediated
from assumptio.language.terms import Quantity, coef, noise
from assumptio.problem.problem import Problem
from assumptio.results.formula import Formula

_MOST_TERMS = 60


class _Implied:
    """The covariances that a graph implies, in its coefficients and disturbance variances."""

    def __init__(self, graph: Graph) -> None:
        self.system = System.of(graph, Posited())
        self._rank = {v: at for at, v in enumerate(self.system.parents)}
        self._generator = random.Random(0)
        self._leaves: dict[Any, Term] = {}
        self._cross: dict[Pair, Term] = {}
        self._covariances: dict[Pair, Term] = {}

    def input(self, key: Quantity | str) -> Term:
        if key not in self._leaves:
            self._leaves[key] = leaf(key, self._generator.randrange(1, PRIME))
        return self._leaves[key]

    def edge(self, cause: str, node: str) -> Term:
        return self.input(coef(cause, node))

    def _through_parents(self, node: str, of: Callable[[str, str], Term], other: str) -> Term:
        terms = []
        for parent in self.system.parents[node]:
            if (term := of(parent, other)) is not ZERO:
                terms.append(self.edge(parent, node) * term)
        return total(terms)

    def cross(self, a: str, v: str) -> Term:
        """Return the covariance of a with v's disturbance."""
        if (a, v) not in self._cross:
            own = (
                self.input(noise(a, v)) if a == v or pair(a, v) in self.system.confounded else ZERO
            )
            self._cross[a, v] = own + self._through_parents(a, self.cross, v)
        return self._cross[a, v]

    def covariance(self, a: str, b: str) -> Term:
        if (ends := pair(a, b)) not in self._covariances:
            a, b = sorted(ends, key=self._rank.__getitem__)
            term = self.cross(a, b) + self._through_parents(b, self.covariance, a)
            self._covariances[ends] = term.called("cov({}, {})".format(*ends))
        return self._covariances[ends]


def _selected(covariance: Covariances, node: str, share: Term) -> Covariances:
    """Return the covariances once selection has removed a share of a node's variance (Pearson 1903)."""
    found: dict[Pair, Term] = {}

    def selected(a: str, b: str) -> Term:
        if (ends := pair(a, b)) not in found:
            lost = share * covariance(a, node) * covariance(b, node) / covariance(node, node)
            name = "cov({}, {}; selected on {})".format(*ends, node)
            found[ends] = (covariance(a, b) - lost).called(name)
        return found[ends]

    return selected


def _slopes(covariance: Covariances, regressors: Sequence[str], outcome: str) -> list[Term]:
    matrix = [[covariance(a, b) for b in regressors] for a in regressors]
    return solve(matrix, [[covariance(a, outcome) for a in regressors]])[0]


def _limit(problem: Problem, estimator: Estimator, covariance: Covariances) -> Term:
    estimand, y = problem.estimand, problem.outcome
    if isinstance(estimand, Contrast):
        weights = [number(weight) for _, weight in estimand.weights]
        return dot(weights, _slopes(covariance, estimand.treatments, y))
    t, step = problem.treatment, dose(problem)
    if isinstance(estimator, OLS):
        return step * _slopes(covariance, [estimator.proxy or t], y)[0]
    if isinstance(estimator, TwoSLS):
        zs = estimator.instruments
        among = [[covariance(a, b) for b in zs] for a in zs]
        first, reduced = [[covariance(z, t)] for z in zs], [covariance(z, y) for z in zs]
        return step * two_stage(among, first, [reduced])[0][0]
    mediators = estimator.variables
    direct, *onward = _slopes(covariance, [t, *mediators], y)
    if isinstance(estimator, ProductOfCoefficients) and isinstance(estimand, NDE | CDE):
        return step * direct
    return step * dot([_slopes(covariance, [t], m)[0] for m in mediators], onward)


def _covariates(problem: Problem, estimator: Estimator) -> tuple[str, ...]:
    """Return the covariates that the estimator would use, valid or not."""
    graph = problem.graph
    tagged = tuple(sorted(graph.tagged("adjusted"))) or None
    for declared in (estimator.covariates, problem.adjust, tagged):
        if declared is not None:
            return declared
    if isinstance(estimator, TwoSLS):
        try:
            return instruments_of(Setting.of(replace(problem, estimator=estimator)))[1]
        except Refused:  # the instrument is not valid, which is when its bias is of interest
            pass
    usual = replace(problem, estimator=None).adjustment.variables
    return tuple(v for v in usual if v not in estimator.variables)


def _check(problem: Problem, estimator: Estimator) -> None:
    estimand = problem.estimand
    if not isinstance(estimator, OLS | TwoSLS | FrontDoor | ProductOfCoefficients):
        raise Refused(
            "The bias is derived for OLS, TwoSLS, FrontDoor, ProductOfCoefficients and "
            f"Standardized, not {estimator!r}."
        )
    plain = isinstance(estimator, OLS) and not estimator.proxy
    linear = isinstance(estimand, ATE | ATT | LATE | Mediated) or (
        plain and isinstance(estimand, Contrast)
    )
    if not linear or estimand.given is not None:
        raise Refused(f"The bias of {estimator!r} is not derived for {estimand!r}.")
    if getattr(estimator, "interaction", False):
        raise Refused("The bias is derived in a linear model, which has no interaction; drop it.")
    check_size(problem.graph)


def derive_bias(problem: Problem, estimator: Estimator) -> Formula:
    """Return the bias in edge coefficients and disturbance variances."""
    _check(problem, estimator)
    graph, given = problem.graph, _covariates(problem, estimator)
    proxy = getattr(estimator, "proxy", None)
    read = [*([proxy] if proxy else problem.estimand.treatments), problem.outcome]
    if hidden := graph.latent.intersection([*read, *given, *estimator.variables]):
        raise Refused(f"{estimator!r} cannot use {listing(sorted(hidden))}, which is latent.")
    adjusts = isinstance(estimator, OLS) and not proxy and isinstance(problem.estimand, ATE | ATT)
    if adjusts and graph.is_adjustment_set(problem.treatment, problem.outcome, given):
        return Formula(sympy.S.Zero, name="bias", notes=("The adjustment set is valid.",))
    if (count := len({*given, *estimator.variables})) > MAX_WRITTEN_COVARIATES:
        raise Refused(
            f"The estimator reads {count} variables; the limit is {MAX_WRITTEN_COVARIATES}."
        )
    implied = _Implied(graph)
    covariance: Covariances = implied.covariance
    selected = [v for v in graph.order if v in graph.tagged("selected")]
    shares = {v: "k" if len(selected) == 1 else f"k({v})" for v in selected}
    for node, name in shares.items():
        covariance = _selected(covariance, node, implied.input(name))
    try:
        if set(read).intersection(given):
            raise Singular
        limit = _limit(problem, estimator, partialled(covariance, given, covariate_label(given)))
    except Singular:
        raise Refused(
            f"{estimator!r} has no limit in this graph given {list(given)}: an instrument is "
            "unrelated to the treatment, or a variable has two roles in it."
        ) from None
    bias = limit.called("limit") - target_of(problem)(implied.system, implied.edge).called("truth")
    if not bias.witness:
        return Formula(
            sympy.S.Zero, name="bias", notes=("In a linear model of the graph it has none.",)
        )
    program = Program([bias])
    symbols = {
        key: sympy.Symbol(key) if isinstance(key, str) else key.symbol for key in program.leaves
    }
    notes = ["In a linear model. A disturbance variance that is not given is taken as 1."]
    notes += [
        f"Selection removes the share {name} of the variance of {node}, which is normal: 1 for "
        "one value of it, 2/pi for its upper half."
        for node, name in shares.items()
    ]
    return Formula(
        *printing.written(program, symbols, _MOST_TERMS),
        values={noise(v).symbol: 1.0 for v in graph.nodes},
        quantities=tuple(key for key in program.leaves if isinstance(key, Quantity)),
        name="bias",
        notes=tuple(notes),
    )
