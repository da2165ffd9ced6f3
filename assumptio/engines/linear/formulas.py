"""Write a derivation as a formula in observed covariances, with the data's values as defaults."""

from typing import Any

import numpy as np
import sympy

from assumptio.data.sources import Data
from assumptio.data.summaries import Covariance, Moments
from assumptio.engines.linear import moments, printing
from assumptio.engines.linear.algebra import MAX_WRITTEN_COVARIATES, covariate_label, partialled
from assumptio.engines.linear.derivation import Derivation
from assumptio.engines.linear.program import Program, Term, leaf
from assumptio.engines.linear.system import pair
from assumptio.language.terms import E, Quantity, cov
from assumptio.results.formula import Formula

_MOST_TERMS = 12
# With rows and more covariates than this, the inputs are the covariances given the covariates.
_MOST_SPELLED_OUT = 4


def _raw(derivation: Derivation, observed: moments.Observed | None) -> tuple[list[str], Any] | None:
    """Return the covariates and any plain covariance matrix, or None if that is not to be shown."""
    problem, given = derivation.setting.problem, list(derivation.design.covariates)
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


def formula_of(derivation: Derivation, observed: moments.Observed | None) -> Formula:
    """Return the effect: one fraction if that is short, and else the chain of solves."""
    covariates, label = derivation.design.covariates, covariate_label(derivation.design.covariates)
    entries = derivation.inputs("cov")
    symbols: dict[Any, sympy.Symbol] = {}
    values: dict[sympy.Symbol, float] = {}
    quantities: list[Quantity] = []
    notes = ["In a linear model."]
    for key in derivation.inputs("parameter"):
        symbols[key] = sympy.Symbol(key[1])
    for key in derivation.inputs("branch"):
        symbols[key] = sympy.Symbol(f"branch({key[1]})")
        values[symbols[key]] = 1.0
        notes.append(
            f"A large correlation can have a second solution, with {symbols[key]} = -1; "
            "at() returns both."
        )
    for key in derivation.inputs("mean"):
        quantities.append(E(key[1]))
        symbols[key] = quantities[-1].symbol
        if observed is not None:
            values[symbols[key]] = float(observed.value(key))
    sweep: printing.Steps = ()
    if (raw := _raw(derivation, observed)) is None:
        for key in entries:
            symbols[key] = sympy.Symbol(f"cov({key[1]}, {key[2]} | {label})")
            if observed is not None:
                values[symbols[key]] = float(observed.value(key))
    else:
        given, matrix = raw
        plain: dict[tuple[str, str], Term] = {}
        partial = partialled(
            lambda a, b: plain.setdefault(pair(a, b), leaf(pair(a, b), 1)), given, label
        )
        terms = [partial(*key[1:]) for key in entries]
        quantities += [cov(*ends) for ends in plain]
        inputs = {ends: cov(*ends).symbol for ends in plain}
        results, sweep = printing.staged(Program(terms), inputs, prefix="c")
        for key, term, result in zip(entries, terms, results, strict=True):
            symbols[key] = sympy.Symbol(term.name) if term.name else result
            sweep += ((symbols[key], result),) * bool(term.name)
        if matrix is not None:
            at = {name: j for j, name in enumerate([*given, *derivation.variables])}
            found = {inputs[a, b]: float(matrix[at[a], at[b]]) for a, b in plain}
            values |= {symbol: value for symbol, value in found.items() if not np.isnan(value)}
    if covariates:
        notes.append(f"cov(a, b | {label}) is between residuals on {', '.join(covariates)}.")
    if derivation.setting.posited.errors or derivation.setting.posited.loadings:
        notes.append("It holds where some covariance matrix allows the posited values.")
    expr, steps = printing.written(derivation.program, symbols, _MOST_TERMS)
    return Formula(expr, (*sweep, *steps), values, tuple(quantities), notes=tuple(notes))
