"""Derive an estimand from covariances and stated values, or say what stands in the way."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain as joined

from assumptio.data.columns import Column
from assumptio.data.sources import Data
from assumptio.engines.linear import designs
from assumptio.engines.linear.chain import Chain, NotDerived
from assumptio.engines.linear.computation import Computation, TracedTerm, dot, number, total
from assumptio.engines.linear.designs import LinearDesign
from assumptio.engines.linear.identification import Jacobian, Solve, Target, plan_edges
from assumptio.engines.linear.setting import Setting
from assumptio.engines.linear.system import System
from assumptio.errors import InputError, Refused, listing
from assumptio.language.assumptions.base import Linear
from assumptio.language.declaration import Level
from assumptio.language.estimands import Contrast, Effect
from assumptio.language.mediation import CDE, NDE, NIE, Mediated
from assumptio.problem.adjustment import choose_adjustment
from assumptio.problem.problem import Problem


@dataclass(frozen=True, eq=False)
class Derivation:
    """The computation's first result is the effect.

    Any others are the entries of a matrix that stated loadings must leave positive semi-definite.
    """

    setting: Setting
    design: LinearDesign
    computation: Computation
    solves: tuple[Solve, ...]

    def inputs(self, kind: str) -> list[tuple[str, ...]]:
        """Return the computation's inputs of one kind."""
        return [key for key in self.computation.leaves if key[0] == kind]

    @property
    def variables(self) -> list[str]:
        """The nodes whose moments are needed."""
        used = {name for key in (*self.inputs("cov"), *self.inputs("mean")) for name in key[1:]}
        used.update(self.setting.stated.errors)
        return [v for v in self.design.system.parents if v in used]

    @property
    def instruments(self) -> list[str]:
        """The variables that instrument an equation in which they do not stand."""
        rows = ((y, solve) for solve in self.solves for y, _ in solve.rows)
        return list(dict.fromkeys(y for y, solve in rows if y not in solve.columns))


def column_of(problem: Problem, name: str) -> Column | None:
    """Return a node's column as the data hold it, if there are rows."""
    return problem.data.table([name])[name] if isinstance(problem.data, Data) else None


def value_of(problem: Problem, name: str, level: Level) -> float:
    """Return the number that stands for a level. Labelled arms count as 0 and 1."""
    estimand = problem.estimand
    column = column_of(problem, name)
    assert isinstance(estimand, Effect)
    if (
        column is not None
        and column.scores is not None
        and (code := column.find(level)) is not None
    ):
        return column.scores[int(code)]
    if column is not None and not column.factor:
        return column.code(level)
    if not isinstance(level, str) and (column is None or column.scores is not None):
        return level
    if name == estimand.treatment and level in estimand.contrast:
        return float(estimand.contrast.index(level))
    raise InputError(f"{level!r} is not a number, and {name!r} enters a linear model; recode it.")


def dose(problem: Problem) -> TracedTerm:
    """Return how far the contrast moves the treatment."""
    assert isinstance(problem.estimand, Effect)
    control, treated = (value_of(problem, problem.treatment, v) for v in problem.estimand.contrast)
    return number(treated - control)


def target_of(problem: Problem) -> Target:
    """Return the estimand as a function of a system's edges."""
    estimand = problem.estimand
    y = problem.outcome
    if isinstance(estimand, Contrast):
        causes = estimand.treatments
        weights = [number(w) for _, w in estimand.weights]
        return lambda system, edge: dot(
            weights, [system.effect(edge, t, y, causes) for t in causes]
        )
    t = problem.treatment
    step = dose(problem)

    def effect(system: System, edge: Callable[[str, str], TracedTerm]) -> TracedTerm:
        if not isinstance(estimand, Mediated):
            return step * system.effect(edge, t, y)
        mediators = set(estimand.mediators)
        if not isinstance(estimand, NIE):
            return step * system.effect(edge, t, y, mediators)
        # Each indirect path is counted at the last mediator on it.
        return total(
            step * system.effect(edge, t, m) * system.effect(edge, m, y, mediators - {m})
            for m in estimand.mediators
        )

    return effect


def _with_interaction(problem: Problem, chain: Chain, products: Mapping[str, str]) -> TracedTerm:
    """Return a mediated effect when the outcome's equation holds T * M, for each mediator M."""
    estimand = problem.estimand
    assert isinstance(estimand, NIE | NDE | CDE)
    t = problem.treatment
    y = problem.outcome
    parts = [] if isinstance(estimand, NIE) else [chain.edge(t, y)]
    for product, m in products.items():
        theta = chain.edge(product, y)
        if isinstance(estimand, CDE):
            parts.append(theta * number(value_of(problem, m, estimand.levels[m])))
            continue
        level = number(value_of(problem, t, estimand.held))
        onto = chain.system.effect(chain.edge, t, m)
        if isinstance(estimand, NIE):
            parts.append(onto * (chain.edge(m, y) + theta * level))
        else:
            parts.append(theta * (chain.mean(m) + onto * (level - chain.mean(t))))
    return dose(problem) * total(parts)


def _candidates(setting: Setting) -> Iterator[LinearDesign]:
    problem = setting.problem
    if problem.estimator is not None:
        return iter([designs.declared_design(setting)])
    usual = designs.usual_designs(setting)
    if setting.declared is None:
        return joined(usual, designs.graph_designs(setting))
    if familiar := list(usual):
        return iter(familiar)
    # This refuses covariates that are invalid whatever the treatment's latent confounders.
    choose_adjustment(setting.whole, problem.estimand.treatments, problem.outcome, setting.declared)
    return designs.graph_designs(setting)


def _unusable(derivation: Derivation) -> str | None:
    """Say why the data cannot serve a derivation."""
    setting = derivation.setting
    design = derivation.design
    given = setting.problem.estimand.given
    if given is not None and not set(given.variables) <= set(design.covariates):
        return f"The subgroup {given} is not defined by covariates that can be held fixed."
    for name in set(derivation.variables).intersection(setting.graph.nodes):
        column = column_of(setting.problem, name)
        numbered = column is not None and column.scores is not None and name in setting.roles
        numbered &= bool(setting.problem.estimator or setting.problem.assumed(Linear))
        if column is not None and column.factor and len(column.seen) > 2 and not numbered:
            return (
                f"{name!r} is a factor with {len(column.seen)} levels, but it needs one coefficient "
                "here. Keep two levels; or, if they are amounts, code them so and assume Linear(); "
                "or, if it is a covariate, give adjust=."
            )
    return None


def derive(problem: Problem) -> Derivation:
    """Return the first derivation that works: a familiar estimator, else the graph's equations."""
    setting = Setting.of(problem)
    target = target_of(problem)
    obstacle = None
    for design in _candidates(setting):
        chain = Chain(design.system, plan_edges(design.system, pooled=bool(design.instruments)))
        try:
            if design.products:
                effect = _with_interaction(problem, chain, design.products)
            else:
                effect = target(design.system, chain.edge)
        except NotDerived:
            continue
        solves = tuple(chain.solves)
        derivation = Derivation(
            setting, design, Computation([effect, *chain.left_by_loadings()]), solves
        )
        if (unusable := _unusable(derivation)) is None:
            return derivation
        obstacle = obstacle or unusable
    raise Refused(obstacle or _why_not(setting, target))


def _why_not(setting: Setting, target: Target) -> str:
    problem = setting.problem
    jacobian = Jacobian(System.of(setting.graph, setting.stated))
    names = [parameter.name for parameter in problem.parameters]
    inputs = "the covariances" + (f" and {listing(names)}" if names else "")
    if (remedies := jacobian.remedies(jacobian.gradient(target))) is None:
        scale = " Try Correlated(..., scale='covariance'), or name the covariates with adjust=."
        return (
            f"The {problem.estimand.label} was not derived. In a linear model {inputs} leave it "
            "finitely many values, but the search found no formula for them."
            + scale
            * bool(setting.stated.correlations)
        )
    options = [f"Correlated({a!r}, {b!r})" for a, b in remedies[0]]
    options += [f"Edge({a!r}, {b!r})" for a, b in remedies[1]]
    advice = f"Relaxing also {' or '.join(options[:6])} would suffice."
    if not options:
        open_pairs = [f"{a} <-> {b}" for a, b in sorted(jacobian.system.confounded)]
        advice = f"No one further parameter suffices; state several of {listing(open_pairs, 6)}."
    caveat = " (each latent counts as free confounding of its children)" * bool(
        problem.graph.latent
    )
    return (
        f"The {problem.estimand.label} is not identified by {inputs} in a linear model{caveat}. "
        f"{advice}"
    )
