"""A claim put to a surface, and the checks on the points at which it is asked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from assumptio.errors import InputError, listing, suggestion
from assumptio.language.claims import Claim
from assumptio.language.declaration import check_level
from assumptio.language.parameters import Parameter
from assumptio.results.bounds import check_claim, side_of_null
from assumptio.results.protocols import ClosedForms, DirectTests, MatchedDesign
from assumptio.results.sets import Sets
from assumptio.results.surface import Surface
from assumptio_solvers.arrays import Floats, Mask


def position(surface: Surface, name: str) -> int:
    """Return the column of a parameter."""
    if name not in surface.names:
        raise InputError(f"This model has no parameter {name!r}. {suggestion(name, surface.names)}")
    return surface.names.index(name)


def parameter_of(surface: Surface, name: str) -> Parameter:
    """Return the parameter of that name."""
    return surface.parameters[position(surface, name)]


def require_start(surface: Surface, given: Iterable[str] = ()) -> None:
    """Refuse to leave out a parameter that has no neutral value."""
    named = set(given)
    if absent := [p.name for p in surface.parameters if p.neutral is None and p.name not in named]:
        raise InputError(f"{listing(absent)} has no neutral value; give one, or set it with fix().")


def point_of(surface: Surface, values: Mapping[str, object]) -> Floats:
    """Return the checked point with these values; the other parameters are neutral."""
    point = surface.neutral
    for name, value in values.items():
        point[position(surface, name)] = parameter_of(surface, name).check(value)
    require_start(surface, values)
    return point


def values_of(surface: Surface, point: Floats) -> dict[str, float]:
    """Return a point as a dictionary."""
    return dict(zip(surface.names, (point + 0.0).tolist(), strict=True))


def default_claim(surface: Surface) -> Claim:
    """Return the baseline's side of the null.

    An empty baseline takes the side of the first set that is not empty as all limits grow.
    """
    root = surface.root
    if (tested_side := root.part(MatchedDesign).side()) is not None:
        return tested_side
    growing = np.array([p.kind == "limit" for p in root.parameters], dtype=float)
    greatest = np.array([p.reach[1] for p in root.parameters])
    for step in (0.0, *np.geomspace(1e-3, 1e3, 25)) if growing.any() else (0.0,):
        sets = root.sets(np.minimum(root.neutral + step * growing, greatest)[None])
        if not np.isnan(sets.lower[0]):
            break
    return side_of_null(float(sets.lower[0]), float(sets.upper[0]), surface.basis.null)


@dataclass(frozen=True, eq=False)
class Question:
    """Does ``claim`` hold for the estimated set or, with a ``level``, for the confidence set?"""

    surface: Surface
    claim: Claim
    level: float | None = None
    sides: int = 2

    @classmethod
    def of(
        cls, surface: Surface, claim: Claim | None, level: float | None, one_sided: bool = False
    ) -> "Question":
        if one_sided and level is None:
            raise InputError("one_sided describes a confidence interval; give level= too.")
        level = None if level is None else check_level(level)
        claim = default_claim(surface) if claim is None else check_claim(claim)
        return cls(surface, claim.anchored(surface.centre), level, 1 if one_sided else 2)

    @property
    def monotone(self) -> bool:
        return self.surface.monotone if self.level is None else self.surface.monotone_confidence

    def sets(self, points: Floats) -> Sets:
        if self.level is None:
            return self.surface.sets(points)
        return self.surface.confidence(points, self.level, self.sides)

    def ends(self) -> tuple[Any, Any] | None:
        """Return the closed form of the sets in question, if it can settle the claim."""
        return (
            self.surface.part(ClosedForms).ends(self.level, self.sides)
            if self.claim.zonal
            else None
        )

    def margins(self, points: Floats) -> Floats:
        """Return how far each set is from overturning the claim; NaN where it is empty."""
        direct = self.surface.part(DirectTests).margins(points, self.claim, self.level, self.sides)
        return self.sets(points).margin(self.claim) if direct is None else direct

    def fails(self, margins: Floats) -> Mask:
        """Return where the claim is overturned. Emptiness is never a crossing."""
        return ~np.isnan(margins) & ~self.claim.holds(margins)
