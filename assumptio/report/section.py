"""One model's part of a report, and the findings worked out for it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from assumptio.errors import InputError, Refused
from assumptio.language.claims import Claim
from assumptio.language.declaration import check_level
from assumptio.model import Model
from assumptio.planner.benchmarks import convention_of
from assumptio.planner.paths import Path, Ray
from assumptio.results.bounds import Interval
from assumptio.results.tipping import Curve, TippingPoint

if TYPE_CHECKING:
    from assumptio.results.formula import BoundsFormula, Formula

_Found = TypeVar("_Found")


def _offered(ask: Callable[[], _Found]) -> _Found | None:
    """Return an optional part, or None if the model has no such thing."""
    try:
        return ask()
    except Refused:
        return None


@dataclass(frozen=True, eq=False)
class Section:
    """A model, or a study for its bounds alone, with the path and the claim to report on.

    >>> model = asm.published(2.0, se=0.5).relax(asm.Confounder())
    >>> asm.Section(model, path=asm.Ray(effect=8, imbalance=1)).tipping_points[0].distance
    0.5
    """

    model: Any
    _: KW_ONLY
    path: Path | None = None
    claim: Claim | None = None
    level: float = 0.95
    title: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.model, Model):
            if not hasattr(self.model, "relax"):
                raise InputError(f"A report holds models, studies and Sections; got {self.model!r}")
            object.__setattr__(self, "model", self.model.relax())
        check_level(self.level)

    @property
    def heading(self) -> str:
        return self.title or f"{self.model.surface.basis.label}: {self.model.name}"

    @cached_property
    def interval(self) -> Interval | None:
        return _offered(lambda: self.model.baseline.ci(self.level))

    @cached_property
    def formula(self) -> Formula | BoundsFormula | None:
        return _offered(self.model.formula)

    @cached_property
    def _path(self) -> Path | None:
        custom = convention_of(self.model.surface)
        return self.path or (Ray(**custom.direction) if custom and custom.direction else None)

    @property
    def _walkable(self) -> bool:
        return self._path is not None or len(self.model.parameters) == 1

    @cached_property
    def tipping_points(self) -> list[TippingPoint]:
        """Those of the estimate and of the confidence limit, as far as there are any."""
        if not self._walkable or (self.claim is None and self.model.surface.basis.null is None):
            return []
        levels = [None] if self.interval is None else [None, self.level]
        return [self.model.tipping_point(self._path, claim=self.claim, level=v) for v in levels]

    @cached_property
    def curve(self) -> Curve | None:
        level = None if self.interval is None else self.level
        return (
            self.model.curve(self._path, level, claim=self.claim, points=41)
            if self._walkable
            else None
        )
