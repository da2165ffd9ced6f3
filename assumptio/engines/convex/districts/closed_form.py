"""The merged program's formula, for a program by district whose ends it happens to give."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from assumptio.display.digits import is_point
from assumptio.engines.convex.districts.certificates import same_ends
from assumptio.engines.convex.surface import ProgramSurface
from assumptio.errors import Refused
from assumptio.results.explicit import Guard
from assumptio.results.formula import BoundsFormula, Formula
from assumptio.results.surface import Surface

_NO_FORMULA = "The ends here come from a polynomial program, which has no closed form."


@dataclass(frozen=True, eq=False)
class _WhereEndsAgree:
    """Guards a formula, which is the answer only at the ``data``, and where the two programs agree."""

    surface: Surface
    merged: Surface
    data: Mapping[Any, Any]
    other: Guard | None

    def __call__(self, known: Mapping[Any, Any], result: Any) -> None:
        if self.other is not None:
            self.other(known, result)
        if not all(
            np.array_equal(known.get(key, value), value) for key, value in self.data.items()
        ):
            raise Refused("At other data these are valid bounds, but may not be the model's own.")
        values = (known.get(each.symbol, each.start) for each in self.surface.parameters)
        given = np.broadcast_arrays(result, *values)
        points = np.array(given, dtype=float).reshape(len(given), -1).T[:, 1:]
        if not all(same_ends(self.surface, self.merged, point) for point in points):
            raise Refused(_NO_FORMULA)


def formula_of(surface: Surface, merged: ProgramSurface | None) -> Formula | BoundsFormula:
    """Return the formula, which refuses to evaluate wherever it is not the surface's set."""
    if merged is None or not same_ends(surface, merged, surface.neutral):
        raise Refused(_NO_FORMULA)
    formula = merged.formula()
    sets = merged.sets(surface.neutral[None])
    one_value = not surface.parameters and is_point(sets.lower[0], sets.upper[0])
    if one_value or not isinstance(formula, BoundsFormula):
        return formula
    symbols = {each.symbol for each in surface.parameters}
    values = {**formula.lower.values, **formula.upper.values}
    data = {key: value for key, value in values.items() if key not in symbols}
    lower, upper = (
        replace(end, guard=_WhereEndsAgree(surface, merged, data, end.guard))
        for end in (formula.lower, formula.upper)
    )
    return replace(formula, lower=lower, upper=upper)
