"""The columns of the terms that a user wrote as a formula, by way of formulaic."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from assumptio.data.columns import Column
from assumptio.data.table import MAX_DESIGN_COLUMNS, Design, Table
from assumptio.errors import InputError
from assumptio.language.regressors import EncodedTerm
from assumptio_solvers.arrays import Floats

_ABSENT = "(missing)"


def _series(table: Table, column: Column, values: Floats) -> Any:
    """Return a column as its owner knows it. Missing numbers get the mean, and factors a level."""
    missing = np.isnan(values)
    if column.factor:
        labels = [column.label(code) for code in column.seen] + [_ABSENT] * bool(missing.any())
        return pd.Categorical.from_codes(np.searchsorted(column.seen, values), pd.Index(labels))
    if missing.any():
        return np.where(missing, table.sampling.take(~missing).mean(values[~missing]), values)
    return values


class FormulaColumns:
    """Some terms, with their splines' knots and their factors' levels fixed by the table's rows."""

    def __init__(self, table: Table, terms: Sequence[EncodedTerm]) -> None:
        self.table = table
        self.terms = terms
        self.variables = list(dict.fromkeys(name for term in terms for name in term.variables))
        for term in terms:
            levels = [len(table[v].seen) for v in term.variables if self._is_factor(term, v)]
            if np.prod(levels, dtype=float) > MAX_DESIGN_COLUMNS:
                raise InputError(
                    f"The term {term.label} needs over {MAX_DESIGN_COLUMNS:,} columns. Merge "
                    "levels or, for a factor by itself, use estimator=asm.OLS(), which absorbs it."
                )
        self._spec: Any = None
        self._observed = self._computed({})

    def _computed(self, at: Mapping[str, float]) -> Design:
        if all(
            map(self._is_own_column, self.terms)
        ):  # formulaic would take far longer to copy them
            design = self.table.design(self.variables)
            for name in set(at).intersection(self.variables):
                design.matrix[:, design.columns([name])] = at[name]
            return design
        if self._spec is not None:
            return self._as_design(self._evaluate(self._spec, at))
        import formulaic

        intercept = next(iter(formulaic.Formula("1")))
        formula = formulaic.SimpleFormula([intercept, *(term.parsed for term in self.terms)])
        matrix = self._evaluate(formula, at)
        self._spec = matrix.model_spec
        return self._as_design(matrix)

    def _is_own_column(self, term: EncodedTerm) -> bool:
        """Whether a term is one variable's numbers, as they stand."""
        if not term.is_bare_variable:
            return False
        column = self.table[term.variables[0]]
        return not (column.factor or column.missing.any())

    def _is_factor(self, term: EncodedTerm, name: str) -> bool:
        return self.table[name].factor or f"C({name})" in term.label

    def _evaluate(self, spec: Any, at: Mapping[str, float]) -> Any:
        frame = {}
        for name in self.variables:
            column = self.table[name]
            values = np.full(len(self.table), at[name]) if name in at else column.values
            frame[name] = _series(self.table, column, values)
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                # formulaic only warns of a level that it has not seen, and codes it as zeros.
                warnings.filterwarnings("error", module="formulaic", message=".*categories outside")
                return spec.get_model_matrix(
                    pd.DataFrame(frame), context={}, output="numpy", na_action="ignore"
                )
        except Exception as error:  # the terms are the user's own code
            reason = str(error).splitlines()[0].rstrip(".")
            raise InputError(f"terms= cannot be computed from the data: {reason}.") from None

    def _as_design(self, evaluated: Any) -> Design:
        matrix = np.asarray(evaluated, dtype=float)[:, 1:]
        spans: dict[str, list[int]] = {name: [] for name in self.variables}
        for term in self.terms:
            columns = [at - 1 for at in evaluated.model_spec.term_indices[term.parsed]]
            if bad := int((~np.isfinite(matrix[:, columns])).any(axis=1).sum()):
                raise InputError(
                    f"The term {term.label} is not a finite number in {bad:,} of "
                    f"{len(matrix):,} rows. Change the term, or correct those rows."
                )
            for name in term.variables:
                spans[name] += columns
        design = Design(matrix, spans, tuple(evaluated.model_spec.column_names[1:]))
        for column in (self.table[name] for name in self.variables):
            if column.missing.any() and not column.factor:
                indicator = column.missing[:, None].astype(float)
                extra = Design(indicator, {column.name: [0]}, (f"{column.name}[missing]",))
                design = design.joined(extra)
        return design

    def at(self, values: Mapping[str, float]) -> Design:
        """Return the columns, were every row to have these values of some variables."""
        if not set(values).intersection(self.variables):
            return self._observed
        return self._computed(values)
