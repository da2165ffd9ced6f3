"""Find the treatment in a fit's design, and how that design changes from control to treated."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from assumptio.data.columns import Column, read_column
from assumptio.errors import InputError, Refused, listing, suggestion
from assumptio.language.declaration import Level, check_number
from assumptio.shortcuts.fitted.design import DesignTerm
from assumptio.shortcuts.fitted.fit import OutsideFit
from assumptio.shortcuts.fitted.levels import named_levels, raw_levels

Contrast = tuple[Level, Level]


@dataclass(frozen=True, eq=False)
class Treatment:
    """The treatment's ``values`` at the fit's rows, and the ``change`` in each of its columns.

    With ``arms`` the contrast compares two of its levels. Without, it is a rise along a slope.
    """

    name: str
    term: DesignTerm
    values: pd.Series
    contrast: Contrast
    change: pd.Series
    arms: bool

    def effect(self, coefficients: pd.Series) -> float:
        return float(self.change @ coefficients[self.change.index])

    def standard_error(self, covariance: pd.DataFrame) -> float:
        moved = self.change[self.change != 0]
        return float(np.sqrt(moved @ covariance.loc[moved.index, moved.index] @ moved))


def _own_term(fit: OutsideFit, treatment: str) -> DesignTerm:
    """Return the one term that holds the treatment, which is a variable, a term or a column."""
    named = [term for term in fit.terms if treatment == term.label or treatment in term.columns]
    holding = named or [term for term in fit.terms if treatment in term.variables]
    if not holding and treatment in fit.design:
        raise InputError(f"{treatment!r} is constant, so it cannot be the treatment; name another.")
    if not holding:
        known = [name for term in fit.terms for name in term.variables]
        raise InputError(f"{treatment!r} is not in the fit. {suggestion(treatment, known)}")
    main_term = min(holding, key=lambda term: len(term.variables))
    # A product that is named as the treatment, as in a difference in differences, stands alone.
    if named and len(main_term.variables) > 1:
        others = [
            t
            for t in fit.terms
            if t is not main_term and set(main_term.variables) <= set(t.variables)
        ]
    else:
        inside = re.compile(rf"[(, ]{re.escape(main_term.variables[0])}[), ]")
        others = [
            term
            for term in fit.terms
            if (term is not main_term or len(main_term.variables) > 1)
            and (
                set(main_term.variables) & set(term.variables)
                or (term is not main_term and "(" in term.label and inside.search(term.label))
            )
        ]
    if others:
        name = treatment if len(main_term.variables) > 1 else main_term.variables[0]
        raise Refused(
            f"{name!r} also enters {listing(column for t in others for column in t.columns)}, so its "
            "coefficient is not its effect. Declare a Study with these terms=, which averages the "
            "effect over the rows."
        )
    return main_term


def _default_contrast(column: Column, coding: pd.DataFrame, treatment: str) -> Contrast:
    """Choose two levels. ``coding`` has the design's row for each of the levels seen."""
    levels = [column.label(value) for value in column.seen]
    references = np.flatnonzero((coding == 0).all(axis=1))
    if len(levels) == 2:
        backward = not column.ordered and references.tolist() == [1]
        return (levels[1], levels[0]) if backward else (levels[0], levels[1])
    if treatment in coding and len(references) == 1:
        marked = np.flatnonzero(coding[treatment])
        if len(marked) == 1:
            return levels[references[0]], levels[marked[0]]
    raise InputError(
        f"{column.name!r} has several columns in the fit, for the levels {listing(levels)}. Say "
        "which two to compare, with contrast=(control, treated)."
    )


def _between_levels(
    fit: OutsideFit, term: DesignTerm, values: pd.Series, treatment: str, contrast: Contrast | None
) -> Treatment:
    name = term.variables[0] if len(term.variables) == 1 else treatment
    column = read_column(name, values, factor=True)
    _, rows = np.unique(column.values, return_index=True)
    coding = fit.design[list(term.columns)].iloc[rows].set_axis(column.seen)
    contrast = contrast or _default_contrast(column, coding, treatment)
    codes = [column.code(level) for level in contrast]
    if absent := [
        level for level, code in zip(contrast, codes, strict=True) if code not in coding.index
    ]:
        raise InputError(
            f"No row of the fit has {name} = {absent[0]!r}; it takes {column.shown()}."
        )
    change = coding.T[codes[1]] - coding.T[codes[0]]
    control, treated = (int(v) if isinstance(v, bool) else v for v in map(column.label, codes))
    if column.scores is not None and list(column.scores) == [0, 1] and contrast == column.labels:
        control = 0
        treated = 1
    return Treatment(name, term, values, (control, treated), change, arms=True)


def _along_slope(
    term: DesignTerm, name: str, values: pd.Series, contrast: Contrast | None
) -> Treatment:
    seen = np.unique(values).tolist()
    whole = [int(value) if float(value).is_integer() else value for value in seen[:2]]
    control, treated = contrast or (whole if len(seen) == 2 else (0, 1))
    rise = check_number("The treated level", treated) - check_number("The control level", control)
    change = pd.Series({term.columns[0]: rise})
    return Treatment(name, term, values, (control, treated), change, [control, treated] == seen)


def read_treatment(fit: OutsideFit, treatment: str, contrast: Contrast | None) -> Treatment:
    """Return the treatment, with the contrast given or else the default one."""
    term = _own_term(fit, treatment)
    single = len(term.variables) == 1
    if len(term.columns) == 1 and (not single or (treatment in term.columns and not term.levels)):
        return _along_slope(term, treatment, fit.design[term.columns[0]], contrast)
    values = raw_levels(fit, term) if single else None
    # A spline has brackets too, but far more values than columns.
    if values is not None and 1 < values.nunique() <= len(term.columns) + 1:
        return _between_levels(fit, term, values, treatment, contrast)
    if (values := named_levels(fit, term)) is not None and single:
        if fit.raw is not None:  # the levels are not the variable's own, as in C(age > 60)
            term = term._replace(variables=(term.label,))
        return _between_levels(fit, term, values, treatment, contrast)
    raise _no_contrast(term, treatment)


def _no_contrast(term: DesignTerm, treatment: str) -> InputError:
    if len(term.columns) == 1 and not term.levels:
        return InputError(
            f"{treatment!r} enters the fit as {term.label!r}. Name that as the treatment, for the "
            "effect of one unit of it."
        )
    return Refused(
        f"{treatment!r} enters the fit by {listing(term.columns, 4)}, from which no two levels can "
        "be read. Refit with it as a number or as dummies, or declare a Study with these terms=."
    )
