"""The formula that identifies an estimand in the observed distribution.

An estimand is arithmetic on means of potential outcomes. Each mean is written by the first of these
that the graph allows, with X the covariates and M the mediators:

    adjustment    E[Y(t)] = Σ_X E[Y | t, X] P(X)                                  (Robins 1986)
    front door    E[Y(t)] = Σ_M P(M | t) Σ_T' E[Y | T', M] P(T')                  (Pearl 1995)
    mediation     E[Y(t, M(s))] = Σ_X Σ_M E[Y | t, M, X] P(M | s, X) P(X)         (Pearl 2001)

or else by the ID algorithm. The compliers' effect is the ratio of two such contrasts (Frölich 2007).
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import sympy

from assumptio.data.sources import Data
from assumptio.derivations.from_id import is_linear_in, mean_from
from assumptio.derivations.stratum import index_of
from assumptio.errors import InputError
from assumptio.language.assumptions.base import Levels
from assumptio.language.assumptions.missing import MissingAtRandom
from assumptio.language.declaration import Level
from assumptio.language.estimands import LATE, Contrast
from assumptio.language.mediation import NDE, NIE
from assumptio.language.sums import Conditional, Described, Index, Summed, averaged, takes, variable
from assumptio.language.symbolic import exact
from assumptio.language.terms import Node
from assumptio.problem.missingness import auxiliary
from assumptio.problem.problem import Problem

_ARITHMETIC: Mapping[str, Callable[..., sympy.Expr]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
}  # fmt: skip
_Parts = Sequence[Node | Index]


class NoIdentifyingFormula(LookupError):
    """None of the formulas here identifies the estimand."""


def _conjuncts(event: Node) -> list[Node]:
    return [part for arg in event.args for part in _conjuncts(arg)] if event.op == "&" else [event]


def _factual(node: Node) -> Node:
    """Return a tree with each potential outcome replaced by the variable itself."""
    if node.op == "var":
        return variable(node.args[0])
    return Node(node.op, tuple(_factual(a) if isinstance(a, Node) else a for a in node.args))


def difference(first: sympy.Expr, second: sympy.Expr) -> sympy.Expr:
    """Subtract, with the sums and the factors that the two have in common written once."""
    if (
        type(first) is type(second)
        and isinstance(first, Summed)
        and first.args[1:] == second.args[1:]
    ):
        return first.func(difference(first.args[0], second.args[0]), *first.args[1:])
    ours, theirs = (set(sympy.Mul.make_args(each)) for each in (first, second))
    if not (common := ours & theirs):
        return first - second
    return sympy.Mul(*common) * difference(
        sympy.Mul(*(ours - common)), sympy.Mul(*(theirs - common))
    )


class Identifier:
    """Writes the means of one problem's potential outcomes in observed terms."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.graph = problem.graph

    def discrete(self, *names: str) -> bool:
        """Whether no one of these variables is known to be continuous."""
        if not isinstance(self.problem.data, Data):
            return True
        listed = {each.variable for each in self.problem.assumed(Levels)}
        columns = self.problem.read(names).columns.values()
        return all(column.discrete or column.name in listed for column in columns)

    def over(self, index: Index, body: sympy.Expr, given: _Parts) -> sympy.Expr:
        """Average over the distribution of some variables, if there are any."""
        if not index.names:
            return body
        return averaged(body, [index], given, discrete=self.discrete(*index.names))

    def index(self, names: Sequence[str], letters: str = "XWCLV") -> Index:
        return index_of(self.problem, names, letters)

    @cached_property
    def _auxiliary(self) -> Index | None:
        """The further variables given which outcomes are missing at random, if any are missing."""
        problem = self.problem
        if MissingAtRandom(problem.outcome) not in problem.assumptions:
            return None
        if problem.data is not None and not problem.outcome_is_missing:
            return None
        return self.index(auxiliary(problem).names if problem.data is not None else (), "AVL")

    def mean(self, term: Node, given: _Parts) -> sympy.Expr:
        """Return the observed mean of a term, or the probability of an event."""
        given = [part for part in given if not isinstance(part, Index) or part.names]
        op = "P" if term.op in ("==", "!=", "<", "<=", ">", ">=", "&", "|", "~") else "E"
        if (event := self.problem.estimand.event) is not None:
            term = variable(event.label)
        if self._auxiliary is None or self.problem.outcome not in term.variables:
            return Described(Conditional(op, (term,), tuple(given)))
        recorded = takes(f"{self.problem.outcome} recorded", 1)
        more = [self._auxiliary] * bool(self._auxiliary.names)
        seen = Described(Conditional(op, (term,), (*given, *more, recorded)))
        return self.over(self._auxiliary, seen, given)

    def standardised(
        self,
        term: Node,
        settings: Mapping[str, Level],
        covariates: Sequence[str],
        among: Sequence[Node],
    ) -> sympy.Expr:
        """Return a mean at some settings, averaged over the covariates of the units ``among``."""
        events = [takes(name, level) for name, level in settings.items()]
        if settings and set(events) <= set(among):
            return self.mean(term, among)
        subgroup = [event for event in among if set(event.variables).isdisjoint(settings)]
        fixed = {event.variables[0] for event in subgroup if _is_level(event)}
        index = self.index([name for name in covariates if name not in fixed])
        return self.over(index, self.mean(term, [*events, index, *subgroup]), among)

    def quantity(self, node: Node) -> sympy.Expr:
        """Return a population quantity in observed terms."""
        if node.op == "const":
            return exact(node.args[0])
        if node.op in ("E", "P"):
            return self._measure(
                node.args[0], [part for each in node.args[1:] for part in _conjuncts(each)]
            )
        if node.op not in _ARITHMETIC:
            raise NoIdentifyingFormula
        return (difference if node.op == "-" else _ARITHMETIC[node.op])(
            *map(self.quantity, node.args)
        )

    def _measure(self, term: Node, among: Sequence[Node]) -> sympy.Expr:
        if term.op in ("+", "-"):
            parts = [
                exact(a.args[0]) if a.op == "const" else self._measure(a, among) for a in term.args
            ]
            return difference(*parts) if term.op == "-" else sympy.Add(*parts)
        worlds = {part.args[1:] for part in _outermost(term)}
        if (
            len(worlds) != 1
            or len({part.args[0] for part in _outermost(term)}) != 1
            or any(each.intervened for each in among)
        ):
            raise NoIdentifyingFormula
        (world,) = worlds
        if any(value.op != "const" for _, value in world):
            return self._mediated(_factual(term), dict(world), among)
        settings = {name: value.args[0] for name, value in world}
        return self._under(_factual(term), settings, among)

    def _adjustment(
        self, causes: Sequence[str], outcome: str, among: Sequence[Node]
    ) -> Sequence[str] | None:
        """Return the study's covariates if they serve, else others that do, else None."""
        subgroup = {name for event in among for name in event.variables}.difference(causes)
        options = [self.graph.canonical_set(causes, outcome)]
        if set(causes) == set(self.problem.estimand.treatments):
            options.insert(0, frozenset(self.problem.adjustment.variables))
        for names in options:
            if names is not None and self.graph.is_adjustment_set(
                causes, outcome, names | subgroup
            ):
                return sorted(names)
        return None

    def _under(
        self, term: Node, settings: Mapping[str, Level], among: Sequence[Node]
    ) -> sympy.Expr:
        (outcome,) = term.variables
        if not settings:
            return self.standardised(
                term, {}, self.problem.adjustment.variables * (self._auxiliary is not None), among
            )
        if {takes(name, level) for name, level in settings.items()} <= set(among):
            return self.mean(term, among)
        settings = {name: settings[name] for name in self.graph.order if name in settings}
        if (covariates := self._adjustment(list(settings), outcome, among)) is not None:
            return self.standardised(term, settings, covariates, among)
        of_treatment = all(set(event.variables) <= set(settings) for event in among)
        if (
            len(settings) == 1
            and of_treatment
            and (mediators := self.graph.front_door_set(list(settings), outcome))
        ):
            return self._front_door(term, settings, sorted(mediators), among)
        return self._by_algorithm(term, settings, among)

    def _by_algorithm(
        self, term: Node, settings: Mapping[str, Level], among: Sequence[Node]
    ) -> sympy.Expr:
        (outcome,) = term.variables
        conditions = {event.variables[0]: event for event in among if _is_level(event)}
        if len(conditions) < len(among) or self.graph.descendants(settings).intersection(
            conditions
        ):
            raise NoIdentifyingFormula
        expression = self.graph.identify(list(settings), outcome, list(conditions)).expression
        if expression is None or not is_linear_in(expression, outcome):
            raise NoIdentifyingFormula
        held = conditions | {name: takes(name, level) for name, level in settings.items()}
        return mean_from(expression, held, outcome, partial(self.mean, term))

    def _front_door(
        self,
        term: Node,
        settings: Mapping[str, Level],
        mediators: Sequence[str],
        among: Sequence[Node],
    ) -> sympy.Expr:
        ((treatment, level),) = settings.items()
        index = self.index(mediators, "MZV")
        if among and not (len(among) == 1 and _is_level(among[0])):
            raise NoIdentifyingFormula
        taken = Index((treatment,), primes=1)
        inner = (
            self.mean(term, [*among, index])
            if among
            else self.over(taken, self.mean(term, [taken, index]), [])
        )
        return self.over(index, inner, [takes(treatment, level)])

    def _mediated(self, term: Node, world: Mapping[str, Node], among: Sequence[Node]) -> sympy.Expr:
        estimand = self.problem.estimand
        if not isinstance(estimand, NIE | NDE):
            raise NoIdentifyingFormula
        treatment = estimand.treatment
        mediators = list(estimand.mediators)
        subgroup = {name for event in among for name in event.variables}
        later = self.graph.descendants(treatment) | self.graph.latent
        usual = self.graph.ancestors([*mediators, estimand.outcome], avoid=treatment) - later
        held = usual if self.problem.adjust is None else frozenset(self.problem.adjust)
        # These two conditions suffice (Shpitser and VanderWeele 2011).
        for causes, effects in (
            ([treatment], mediators),
            ([treatment, *mediators], [estimand.outcome]),
        ):
            if subgroup & later or not self.graph.is_adjustment_set(
                causes, effects, held | subgroup
            ):
                raise NoIdentifyingFormula
        covariates = self.index(sorted(held))
        listed = [covariates] * bool(held)
        through = self.index(mediators, "MZV")
        direct = takes(treatment, world[treatment].args[0])
        indirect = takes(treatment, world[mediators[0]].args[1][1].args[0])
        inner = self.mean(term, [direct, through, *listed, *among])
        return self.over(covariates, self.over(through, inner, [indirect, *listed, *among]), among)

    def instrument_effects(self, covariates: Sequence[str]) -> list[sympy.Expr]:
        """Return a LATE's instrument's effects on the outcome, and on the share treated."""
        estimand: Any = self.problem.estimand
        among = [] if estimand.given is None else _conjuncts(estimand.given)
        terms = variable(estimand.outcome), takes(estimand.treatment, estimand.contrast[1])
        return [
            difference(
                *(
                    self.standardised(term, {estimand.instrument: z}, covariates, among)
                    for z in (1, 0)
                )
            )
            for term in terms
        ]

    def wald_ratio(self) -> sympy.Expr:
        estimand: Any = self.problem.estimand
        needs = self.graph.instruments(estimand.treatment, estimand.outcome)
        given = sorted(needs.get(estimand.instrument, ()))
        if estimand.instrument not in needs or not self.graph.is_adjustment_set(
            estimand.instrument, estimand.treatment, given
        ):
            raise NoIdentifyingFormula
        on_outcome, on_treatment = self.instrument_effects(given)
        return on_outcome / on_treatment

    def shifted(self, estimand: Contrast) -> sympy.Expr:
        """Return the effect of shifting the treatments from where they are."""
        if not self.problem.adjustment.identifies:
            raise NoIdentifyingFormula
        names = self.problem.adjustment.variables
        covariates = [self.index(names)] * bool(names)
        taken = [Index((name,)) for name in estimand.treatments]
        moved = [
            replace(each, shift=shift)
            for each, (_, shift) in zip(taken, estimand.weights, strict=True)
        ]
        outcome = variable(estimand.outcome)
        gain = self.mean(outcome, [*moved, *covariates]) - self.mean(outcome, [*taken, *covariates])
        return averaged(gain, [*taken, *covariates], [], discrete=False)


def _is_level(event: Node) -> bool:
    return event.op == "==" and [side.op for side in event.args] == ["var", "const"]


def _outermost(term: Node) -> list[Node]:
    """Return the variables of a term, but not those inside their interventions."""
    return (
        [term]
        if term.op == "var"
        else [part for child in term.children for part in _outermost(child)]
    )


def identifying_expression(problem: Problem) -> sympy.Expr | None:
    """Return the estimand in observed means and probabilities; None if no formula here gives it.

    For a LATE this takes there to be no defiers.
    """
    estimand = problem.estimand
    identifier = Identifier(problem)
    if problem.graph.tagged("selected") or problem.graph.latent.intersection(estimand.variables):
        return None
    try:
        if isinstance(estimand, LATE):
            return identifier.wald_ratio()
        if isinstance(estimand, Contrast):
            return identifier.shifted(estimand)
        return identifier.quantity(estimand.quantity.node)
    except (NoIdentifyingFormula, InputError):
        return None
