"""How each variable enters a regression: as a number, as a factor, or by the study's terms."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from assumptio.data.columns import Column
from assumptio.data.notes import TermsNote
from assumptio.data.sources import Data
from assumptio.data.table import Design, Table
from assumptio.errors import InputError, listing
from assumptio.estimation.comparison import FEW_LEVELS
from assumptio.estimation.formulas import FormulaColumns
from assumptio.language.assumptions.base import Levels
from assumptio.language.regressors import EncodedTerm
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.regression import independent_columns

#: Least squares absorbs a factor with more levels than this.
MANY_LEVELS = 20
_RAREST = 5  # units; with a rarer level, a column of whole numbers is not made a factor


def level_codes(column: Column) -> Integers:
    """Number a column's values from 0, with the missing as one more level."""
    return np.searchsorted(column.seen, column.values)


def _as_factor(column: Column) -> Column:
    if column.factor:
        return column
    codes = np.where(column.missing, np.nan, level_codes(column))
    labels = tuple(map(column.label, column.seen))
    return Column(column.name, codes, labels, tuple(column.seen.tolist()))


def identifiers(problem: Problem) -> set[str]:
    """Return the columns that label clusters or units."""
    roles = problem.data.roles if isinstance(problem.data, Data) else {}
    return {name for role, name in roles.items() if role not in ("counts", "weights")}


def declared_factors(problem: Problem) -> set[str]:
    """Return the columns that are factors by declaration, whatever they hold."""
    return identifiers(problem) | {each.variable for each in problem.assumed(Levels)}


class Equation:
    """The right side of one regression in ``variables``.

    Parameters
    ----------
    problem, table
        The study, and the rows.
    variables : sequence of str
        Those that the equation may use. Any treatments come first.
    absorb : bool
        Whether a factor of many levels is absorbed, in place of its dummies.
    arms : bool
        Whether a treatment that holds numbers is a factor.
    within : sequence of masks
        Groups of rows that are each fitted alone, and so must each hold every level of a column
        for that to be made a factor.
    numbers : collection of str
        Columns of whole numbers that are not to be made factors.
    """

    def __init__(
        self,
        problem: Problem,
        table: Table,
        variables: Sequence[str],
        *,
        absorb: bool = False,
        arms: bool = False,
        within: Sequence[Mask] = (),
        numbers: Collection[str] = (),
    ) -> None:
        self.problem = problem
        self.table = table
        self.variables = tuple(variables)
        self.numbers = numbers
        self.treatments = [name for name in variables if name in problem.estimand.treatments]
        self.terms = self._own_terms()
        stated = () if problem.terms is None else problem.terms.variables
        alone = {name for term in self.terms if len(term.variables) == 1 for name in term.variables}
        added = [v for v in variables if v not in (alone if v in self.treatments else stated)]

        self.factors = {name for name in added if self._is_factor(name, arms, within)}
        for term in list(self.terms):
            (name, *_) = term.variables
            if term.is_bare_factor or (term.is_bare_variable and table[name].factor):
                self.factors.add(name)
                self.terms.remove(term)
                added.append(name)
        added = [name for name in variables if name in added]
        self.absorbed = [name for name in added if absorb and self._is_absorbed(name)]
        self.plain = [name for name in added if name not in self.absorbed]

    def _own_terms(self) -> list[EncodedTerm]:
        problem = self.problem
        if problem.terms is None:
            return []
        needed = set(self.variables).intersection(self._adjusted_for)
        if omitted := sorted(needed.difference(problem.terms.variables)):
            raise InputError(
                f"terms= leaves out {listing(omitted)}, which the study adjusts for. Add a term "
                "for each, or name the covariates with adjust=."
            )
        return problem.terms.within(self.variables)

    @property
    def _adjusted_for(self) -> tuple[str, ...]:
        estimator = self.problem.estimator
        if estimator is not None and not estimator.adjusts:
            return self.variables
        return self.problem.adjustment.variables

    def _is_factor(self, name: str, arms: bool, within: Sequence[Mask]) -> bool:
        column = self.table[name]
        if column.factor or name in declared_factors(self.problem):
            return column.factor or len(column.seen) > 2
        if not column.discrete or len(column.seen) <= 2 or name in self.numbers:
            return False
        if name in self.treatments:
            return arms
        if len(column.seen) > FEW_LEVELS or (column.seen != np.round(column.seen)).any():
            return False
        sampling = self.table.sampling
        codes = level_codes(column)
        recorded = ~self.table[self.problem.outcome].missing

        def rarest(rows: Mask) -> float:
            return float(np.bincount(codes, sampling.row_units * rows)[: len(column.seen)].min())

        enough = rarest(recorded) >= (1 if sampling.exact else _RAREST)
        return enough and all(rarest(rows & recorded) > 0 for rows in within)

    def _is_absorbed(self, name: str) -> bool:
        if name not in self.factors or name in self.treatments:
            return False
        stated = () if self.problem.terms is None else self.problem.terms.terms
        if any(term.fixed_effect and name in term.variables for term in stated):
            return True
        return len(self.table[name].seen) > MANY_LEVELS or name in identifiers(self.problem)

    @property
    def varies_with_treatment(self) -> bool:
        """Whether some term makes the treatment's effect differ between rows or doses."""
        involved = (term for term in self.terms if set(term.variables) & set(self.treatments))
        return any(not term.is_bare_variable for term in involved)

    @cached_property
    def _plain_design(self) -> Design:
        factors = {name: _as_factor(self.table[name]) for name in self.factors}
        design = replace(self.table, columns={**self.table.columns, **factors}).design(self.plain)
        return replace(design, absorbed={v: level_codes(self.table[v]) for v in self.absorbed})

    @cached_property
    def _formula(self) -> FormulaColumns | None:
        written = [term for term in self.terms if term.parsed is not None]
        return FormulaColumns(self.table, written) if written else None

    def coding(self, name: str, value: float) -> Floats:
        """Return the plain columns of a variable at one of its values."""
        if name not in self.factors:
            return np.array([value])
        seen = self.table[name].seen
        if value not in seen:
            raise InputError(
                f"No row has {name} = {self.table[name].label(value)!r}, and {name!r} is a factor. "
                "Say which levels to compare with contrast=(control, treated)."
            )
        return (seen[1:] == value).astype(float)

    def _every_column(self, at: Mapping[str, float]) -> Design:
        design = self._plain_design
        if moved := [name for name in at if name in self.plain]:
            design = replace(design, matrix=design.matrix.copy())
            for name in moved:
                design.matrix[:, design.columns([name])] = self.coding(name, at[name])
        if self._formula is not None:
            design = design.joined(self._formula.at(at))
        for term in (term for term in self.terms if term.columns):
            if set(term.variables).intersection(self.treatments):
                raise InputError(
                    f"The term {term.label} holds the treatment; write it as a formula."
                )
            matrix = np.column_stack([self.table[name].numbers() for name in term.columns])
            spans = dict.fromkeys(term.variables, range(len(term.columns)))
            design = design.joined(Design(matrix, spans, (term.label,) * len(term.columns)))
        return design

    @cached_property
    def _kept(self) -> list[int] | None:
        """The columns of the terms that do not repeat others, as a spline repeats the constant.

        A column that repeats the treatment only in the rows observed is kept, to be refused.
        """
        if not self.terms:
            return None
        observed = self._every_column({})
        versions = [observed.matrix]
        for name in (name for name in self.treatments if name in observed.spans):
            versions += [
                self._every_column({name: v}).matrix for v in self.table[name].seen[[0, -1]]
            ]
        share = np.tile(self.table.sampling.share, len(versions)) / len(versions)
        return independent_columns(np.vstack(versions), share)

    def at(self, values: Mapping[str, float]) -> Design:
        """Return the columns, were every row to have these values of the treatments."""
        design = self._every_column(values)
        return design if self._kept is None else design.keeping(self._kept)

    @cached_property
    def design(self) -> Design:
        """The columns at the values observed."""
        return self.at({})

    def describe(self, numbers: str = "by a straight line") -> tuple[str, ...]:
        """Say how each covariate entered; ``numbers`` says how those that are no factors did."""
        groups: dict[str, list[str]] = {}
        for name in (*self.plain, *self.absorbed):
            column = self.table[name]
            if name in self.absorbed:
                groups.setdefault("absorbed", []).append(f"{name} ({len(column.seen):,} levels)")
            elif name in self.factors and len(column.seen) > 2:
                groups.setdefault("as a factor", []).append(f"{name} ({len(column.seen):,} levels)")
            elif not column.discrete or len(column.seen) > 2:
                groups.setdefault(numbers, []).append(name)
            elif name not in self.treatments:
                groups.setdefault("as an indicator", []).append(name)
        parts = [f"{', '.join(names)} {how}" for how, names in groups.items()]
        if self.terms:
            parts.append(f"the terms {' + '.join(term.label for term in self.terms)}")
        return (TermsNote(f"The regressors are: {'; '.join(parts)}."),) if parts else ()


def adjusting(covariates: Sequence[str]) -> str:
    """Name an adjustment set, for an estimator's description."""
    return f"adjusting for {', '.join(covariates)}" if covariates else "with no covariates"
