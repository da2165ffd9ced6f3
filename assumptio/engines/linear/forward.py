"""The large-sample bias of an estimator in the linear model of a graph.

Covariances follow from the edges by a recursion in causal order (Wright 1921; Pearl 2013), and
each estimator is a function of them.
"""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import sympy

from assumptio.algebra.domain import POSITIVE, PROBABILITY, SymbolDomain
from assumptio.display.notation import Notation, Role
from assumptio.engines.linear import printing
from assumptio.engines.linear.algebra import (
    MAX_WRITTEN_COVARIATES,
    Covariances,
    Singular,
    partialled,
    solve,
    two_stage,
)
from assumptio.engines.linear.computation import (
    ONE,
    PRIME,
    ZERO,
    Computation,
    TracedTerm,
    dot,
    leaf,
    number,
    total,
)
from assumptio.engines.linear.derivation import dose, target_of
from assumptio.engines.linear.designs import instruments_of
from assumptio.engines.linear.setting import Setting
from assumptio.engines.linear.system import Pair, StatedValues, System, check_size, pair
from assumptio.errors import Refused, listing
from assumptio.graph import Graph
from assumptio.language.estimands import ATE, ATT, LATE, Contrast
from assumptio.language.estimators.adjustment import OLS
from assumptio.language.estimators.base import Estimator
from assumptio.language.estimators.structural import FrontDoor, ProductOfCoefficients, TwoSLS
from assumptio.language.mediation import CDE, NDE, Mediated
from assumptio.language.relaxations.structural import Mismeasured
from assumptio.language.terms import Quantity, coef, noise
from assumptio.problem.problem import Problem
from assumptio.results.formula import Formula

_MOST_TERMS = 60


class _Implied:
    """The covariances that a graph implies, in its coefficients and disturbance variances.

    If the variables are ``standardized``, each variance is 1 and no disturbance's is needed.
    """

    def __init__(self, graph: Graph, standardized: bool) -> None:
        self.standardized = standardized
        self.system = System.of(graph, StatedValues())
        self._rank = {v: at for at, v in enumerate(self.system.parents)}
        self._generator = random.Random(0)
        self._leaves: dict[Any, TracedTerm] = {}
        self._cross: dict[Pair, TracedTerm] = {}
        self._covariances: dict[Pair, TracedTerm] = {}

    def input(self, key: Quantity | str) -> TracedTerm:
        if key not in self._leaves:
            self._leaves[key] = leaf(key, self._generator.randrange(1, PRIME))
        return self._leaves[key]

    def edge(self, cause: str, node: str) -> TracedTerm:
        return self.input(coef(cause, node))

    def _through_parents(
        self, node: str, of: Callable[[str, str], TracedTerm], other: str
    ) -> TracedTerm:
        terms = []
        for parent in self.system.parents[node]:
            if (term := of(parent, other)) is not ZERO:
                terms.append(self.edge(parent, node) * term)
        return total(terms)

    def cross(self, a: str, v: str) -> TracedTerm:
        """Return the covariance of a with v's disturbance."""
        if (a, v) not in self._cross:
            joined = a == v or pair(a, v) in self.system.confounded
            direct = self.input(noise(a, v)) if joined else ZERO
            self._cross[a, v] = direct + self._through_parents(a, self.cross, v)
        return self._cross[a, v]

    def covariance(self, a: str, b: str) -> TracedTerm:
        if a == b and self.standardized:
            return ONE
        if (ends := pair(a, b)) not in self._covariances:
            a, b = sorted(ends, key=self._rank.__getitem__)
            term = self.cross(a, b) + self._through_parents(b, self.covariance, a)
            self._covariances[ends] = term.called("implied cov", *ends)
        return self._covariances[ends]


def _selected(covariance: Covariances, node: str, share: TracedTerm) -> Covariances:
    """Return the covariances once selection has removed a share of a node's variance (Pearson 1903)."""
    covariances: dict[Pair, TracedTerm] = {}

    def selected(a: str, b: str) -> TracedTerm:
        if (ends := pair(a, b)) not in covariances:
            lost = share * covariance(a, node) * covariance(b, node) / covariance(node, node)
            covariances[ends] = (covariance(a, b) - lost).called("selected cov", *ends, node)
        return covariances[ends]

    return selected


def _mismeasured(covariance: Covariances, errors: Mapping[str, TracedTerm]) -> Covariances:
    """Return the covariances once noise of these variances is added to some variables."""
    return lambda a, b: covariance(a, b) + (errors.get(a, ZERO) if a == b else ZERO)


def _slopes(covariance: Covariances, regressors: Sequence[str], outcome: str) -> list[TracedTerm]:
    matrix = [[covariance(a, b) for b in regressors] for a in regressors]
    return solve(matrix, [[covariance(a, outcome) for a in regressors]])[0]


def _limit(problem: Problem, estimator: Estimator, covariance: Covariances) -> TracedTerm:
    estimand = problem.estimand
    y = problem.outcome
    if isinstance(estimand, Contrast):
        weights = [number(weight) for _, weight in estimand.weights]
        return dot(weights, _slopes(covariance, estimand.treatments, y))
    t = problem.treatment
    step = dose(problem)
    if isinstance(estimator, OLS):
        return step * _slopes(covariance, [estimator.proxy or t], y)[0]
    if isinstance(estimator, TwoSLS):
        zs = estimator.instruments
        among = [[covariance(a, b) for b in zs] for a in zs]
        first = [[covariance(z, t)] for z in zs]
        reduced = [covariance(z, y) for z in zs]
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
    if others := [each for each in problem.relaxations if not isinstance(each, Mismeasured)]:
        raise Refused(
            f"The bias in a linear model is derived from the graph and Mismeasured, not from "
            f"{listing(others)}. Draw an edge or a hidden cause in the graph; for misreading or "
            "chances of selection, ask for the bias of Standardized."
        )
    check_size(problem.graph)


def _selection_shares(graph: Graph) -> dict[str, str]:
    """Name, for each selected node, the share of its variance that selection removes."""
    selected = [v for v in graph.order if v in graph.tagged("selected")]
    return {v: "k" if len(selected) == 1 else f"k({v})" for v in selected}


def _traced_limit(problem: Problem, estimator: Estimator, implied: _Implied) -> TracedTerm:
    """Return the estimator's limit, in the sample as it is selected and recorded."""
    given = _covariates(problem, estimator)
    if (count := len({*given, *estimator.variables})) > MAX_WRITTEN_COVARIATES:
        raise Refused(
            f"The estimator reads {count} variables; the limit is {MAX_WRITTEN_COVARIATES}."
        )
    covariance: Covariances = implied.covariance
    for node, name in _selection_shares(problem.graph).items():
        covariance = _selected(covariance, node, implied.input(name))
    errors = {each.variable: implied.input(each.name) for each in problem.relaxed(Mismeasured)}
    try:
        if set(_read(problem, estimator)).intersection(given):
            raise Singular
        return _limit(problem, estimator, partialled(_mismeasured(covariance, errors), given))
    except Singular:
        raise Refused(
            f"{estimator!r} has no limit in this graph given {list(given)}: an instrument is "
            "unrelated to the treatment, or a variable has two roles in it."
        ) from None


def _read(problem: Problem, estimator: Estimator) -> list[str]:
    """Return the treatments, or their proxy, and the outcome."""
    proxy = getattr(estimator, "proxy", None)
    return [*([proxy] if proxy else problem.estimand.treatments), problem.outcome]


def _as_formula(problem: Problem, bias: TracedTerm, standardized: bool) -> Formula:
    computation = Computation([bias])
    keys = list(computation.leaves)
    symbols = {key: sympy.Symbol(key) if isinstance(key, str) else key.symbol for key in keys}
    variances = [noise(v).symbol for v in problem.graph.nodes if not standardized]
    shares = {node: sympy.Symbol(name) for node, name in _selection_shares(problem.graph).items()}
    ranges = dict.fromkeys(variances, POSITIVE) | dict.fromkeys(shares.values(), PROBABILITY)
    domain = SymbolDomain(ranges | {each.symbol: POSITIVE for each in problem.parameters})
    results, steps, notation = printing.written(computation, symbols, _MOST_TERMS, domain)
    scales = "A disturbance variance that is not given is taken as 1."
    if standardized:
        scales = (
            "Each variable has variance 1, so the coefficients must leave each some of its own."
        )
    notes = [f"In a linear model. {scales}"]
    for node, symbol in shares.items():
        meaning = "the share of the variance of @0 that selection removes"
        notation[symbol] = Notation(
            "k_{@0}" if len(shares) > 1 else "k", meaning, (node,), Role.PARAMETER
        )
        notes.append(
            f"{node} is normal, and {symbol} is 1 for one value of it, 2/pi for its upper half."
        )
    return Formula(
        results[0],
        steps,
        values=dict.fromkeys(variances, 1.0) | {each.symbol: 0.0 for each in problem.parameters},
        quantities=tuple(key for key in keys if isinstance(key, Quantity)),
        name="bias",
        notes=tuple(notes),
        notation=notation,
        domain=domain,
    )


def _positive_divisors(formula: Formula) -> Formula:
    """Record that the factors of a regression's divisor, a determinant of covariances, are positive."""
    factors = sympy.Mul.make_args(formula.expr) if not formula.steps else ()
    sums = [each.base for each in factors if each.is_Pow and each.exp < 0 and each.base.is_Add]
    return replace(formula, domain=replace(formula.domain, positive=tuple(sums)))


def linear_bias(
    problem: Problem, estimator: Estimator, *, standardized: bool, relative: bool
) -> Formula:
    """Return the estimator's limit less the effect or, if ``relative``, over it."""
    _check(problem, estimator)
    graph = problem.graph
    given = _covariates(problem, estimator)
    if hidden := graph.latent.intersection(
        [*_read(problem, estimator), *given, *estimator.variables]
    ):
        raise Refused(f"{estimator!r} cannot use {listing(sorted(hidden))}, which is latent.")
    unbiased = Formula(sympy.Integer(relative), name="bias", null=float(relative))
    plain = isinstance(estimator, OLS) and not estimator.proxy and not problem.relaxations
    adjusts = plain and isinstance(problem.estimand, ATE | ATT)
    if adjusts and graph.is_adjustment_set(problem.treatment, problem.outcome, given):
        return replace(unbiased, notes=("The adjustment set is valid.",))
    implied = _Implied(graph, standardized)
    limit = _traced_limit(problem, estimator, implied).called("limit")
    truth = target_of(problem)(implied.system, implied.edge).called("truth")
    if not (limit - truth).witness:
        return replace(unbiased, notes=("In a linear model of the graph it has none.",))
    if relative and not truth.witness:
        raise Refused("The graph makes the effect zero, so no bias is relative to it.")
    formula = _as_formula(problem, limit / truth if relative else limit - truth, standardized)
    # A first stage, or the effect itself, may have either sign.
    signed = relative or isinstance(estimator, TwoSLS)
    return replace(formula if signed else _positive_divisors(formula), null=float(relative))
