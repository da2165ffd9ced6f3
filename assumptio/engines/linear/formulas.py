"""Write a derivation as a formula in observed covariances, with the data's values as defaults."""

from dataclasses import replace
from typing import Any

import numpy as np
import sympy

from assumptio.algebra.domain import POSITIVE, SymbolDomain
from assumptio.algebra.rational import Steps, inlined
from assumptio.data.sources import Data
from assumptio.data.summaries import Covariance, Moments
from assumptio.derivations.identifying import Identifier
from assumptio.derivations.symbols import parameter_domain
from assumptio.display.notation import Notation, Role
from assumptio.engines.linear import moments, printing
from assumptio.engines.linear.algebra import MAX_WRITTEN_COVARIATES, partialled
from assumptio.engines.linear.computation import Computation, TracedTerm, leaf
from assumptio.engines.linear.derivation import Derivation
from assumptio.engines.linear.system import pair
from assumptio.errors import InputError
from assumptio.language.relaxations.structural import Defiers, Edge
from assumptio.language.terms import E, Quantity, cov
from assumptio.problem.problem import Problem
from assumptio.results.formula import Formula

_MOST_TERMS = 12
# With rows and more covariates than this, the inputs are the covariances given the covariates.
_MOST_SPELLED_OUT = 4


def _raw(derivation: Derivation, observed: moments.Observed | None) -> tuple[list[str], Any] | None:
    """Return the covariates and any plain covariance matrix, or None if that is not to be shown."""
    problem = derivation.setting.problem
    given = list(derivation.design.covariates)
    if len(given) > MAX_WRITTEN_COVARIATES:
        return None
    if isinstance(problem.data, Covariance | Moments):
        return given, moments.raw_covariances(problem.data, [*given, *derivation.variables])
    if not isinstance(problem.data, Data) or observed is None:
        return given, None
    table = moments.table_of(derivation)
    given = moments.varying(problem, table, given)
    plain = observed.rows is not None and observed.rows.plain_covariates
    if len(given) > _MOST_SPELLED_OUT or not plain or any(table[v].missing.any() for v in given):
        return None
    columns = moments.columns_of(derivation, [*given, *derivation.variables], table)
    centred = columns - table.sampling.mean(columns)
    return given, (centred.T * table.sampling.share) @ centred / (1 - 1 / observed.units)


class _InputSymbols:
    """The symbols of a derivation's inputs, with their values, notation and notes."""

    def __init__(self, derivation: Derivation, observed: moments.Observed | None) -> None:
        self.derivation = derivation
        self.observed = observed
        self.symbols: dict[Any, sympy.Symbol] = {}
        self.values: dict[sympy.Symbol, float] = {}
        self.quantities: list[Quantity] = []
        self.notation: dict[sympy.Symbol, Notation] = {}
        self.steps: Steps = ()
        self.notes = ["In a linear model."]
        for key in derivation.inputs("parameter"):
            self.symbols[key] = sympy.Symbol(key[1])
        for key in derivation.inputs("branch"):
            self._add_branch(key)
        for key in derivation.inputs("mean"):
            self.quantities.append(E(key[1]))
            self._add_moment(key, self.quantities[-1].symbol)
        if (raw := _raw(derivation, observed)) is not None:
            self._add_plain_covariances(*raw)
            return
        for key in derivation.inputs("cov"):
            symbol, notation = printing.step_symbol((*key, *derivation.design.covariates))
            self.notation[symbol] = notation
            self._add_moment(key, symbol)

    def _add_branch(self, key: tuple[str, ...]) -> None:
        symbol = self.symbols[key] = sympy.Symbol(f"branch({key[1]})")
        self.values[symbol] = 1.0
        self.notation[symbol] = Notation(r"\zeta_{@0}", "the sign of the root, 1 or -1", key[1:])
        self.notes.append(
            f"A large correlation can have a second solution, with {symbol} = -1; at() returns both."
        )

    def _add_moment(self, key: tuple[str, ...], symbol: sympy.Symbol) -> None:
        self.symbols[key] = symbol
        if self.observed is not None:
            self.values[symbol] = float(self.observed.value(key))

    def _add_plain_covariances(self, given: list[str], matrix: Any) -> None:
        """Write each covariance given the covariates as a step, in the plain covariances."""
        entries = self.derivation.inputs("cov")
        plain: dict[tuple[str, str], TracedTerm] = {}
        partial = partialled(lambda a, b: plain.setdefault(pair(a, b), leaf(pair(a, b), 1)), given)
        terms = [partial(*key[1:]) for key in entries]
        self.quantities += [cov(*ends) for ends in plain]
        inputs = {ends: cov(*ends).symbol for ends in plain}
        results, self.steps, notation = printing.staged(Computation(terms), inputs, prefix="c")
        self.notation |= notation
        for key, term, result in zip(entries, terms, results, strict=True):
            self.symbols[key] = result
            if term.name:
                symbol, written = printing.step_symbol(term.name)
                self.notation[symbol] = written
                self.symbols[key] = symbol
                self.steps += ((symbol, result),)
        if matrix is not None:
            at = {name: j for j, name in enumerate([*given, *self.derivation.variables])}
            covariances = {inputs[a, b]: float(matrix[at[a], at[b]]) for a, b in plain}
            self.values |= {symbol: v for symbol, v in covariances.items() if not np.isnan(v)}


def formula_of(derivation: Derivation, observed: moments.Observed | None) -> Formula:
    """Return the effect: one fraction if that is short, and else the chain of solves."""
    inputs = _InputSymbols(derivation, observed)
    notes = inputs.notes
    if len(covariates := derivation.design.covariates) > 2:
        notes.append(f"The covariates are {', '.join(covariates)}.")
    if derivation.setting.stated.errors or derivation.setting.stated.loadings:
        notes.append("It holds where some covariance matrix allows the stated values.")
    variances = (inputs.symbols[key] for key in derivation.inputs("cov") if key[1] == key[2])
    ranges = parameter_domain(derivation.setting.problem).ranges
    domain = SymbolDomain({**ranges, **dict.fromkeys(variances, POSITIVE)})
    results, steps, notation = printing.written(
        derivation.computation, inputs.symbols, _MOST_TERMS, domain
    )
    return Formula(
        results[0],
        (*inputs.steps, *steps),
        inputs.values,
        tuple(inputs.quantities),
        notes=tuple(notes),
        notation=inputs.notation | notation,
        domain=domain,
    )


def complier_formula(problem: Problem, given: list[str], sign: int, effects: Any) -> Formula:
    """Return the compliers' effect in the instrument's ``effects``, which ``sign`` makes rises."""
    estimand: Any = problem.estimand
    symbols = sympy.symbols("dY dT")
    if {"dY", "dT"}.intersection(each.name for each in problem.parameters):
        raise InputError("The formula uses the names dY and dT; rename that parameter.")
    share, effect = sympy.symbols("share defier_effect") if problem.relaxed(Defiers) else (0, 0)
    direct = sum(edge.parameters[0].symbol for edge in problem.relaxed(Edge))
    on_outcome, on_treatment = symbols
    names = estimand.instrument, estimand.outcome
    computed = Formula(
        (sign * (on_outcome - direct) + share * effect) / (sign * on_treatment + share),
        values={} if effects is None else dict(zip(symbols, effects.tolist(), strict=True)),
        notation={
            on_outcome: Notation(r"\Delta_Y", "the effect of @0 on @1", names, Role.ESTIMATE),
            on_treatment: Notation(r"\Delta_T", "the effect of @0 on the share treated", names),
        },
    )
    steps = tuple(zip(symbols, Identifier(problem).instrument_effects(given), strict=True))
    if problem.relaxations:
        return replace(computed, steps=steps, computed=computed)
    return replace(computed, expr=inlined(computed.expr, steps), computed=computed)
