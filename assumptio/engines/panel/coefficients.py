"""An event study's coefficients, with all that intervals need, whether typed in or estimated."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from assumptio.data.event_studies import TypedEventStudy
from assumptio.errors import InputError, Refused, listing
from assumptio.inference.design import SamplingDesign
from assumptio.results.surface import Basis
from assumptio_solvers.arrays import Floats


@dataclass(frozen=True, eq=False)
class Coefficients:
    """The ``values`` at event ``times``, oldest first and without the reference, -1.

    From a panel, each also has its weights on the units' changes, its ``counts`` of units and
    cohorts, and perhaps a reason in ``obstacles`` why it has no standard error.
    """

    times: tuple[int, ...]
    values: Floats
    covariance: Floats
    basis: Basis
    dof: float = np.inf
    obstacles: tuple[str | None, ...] = ()
    design: SamplingDesign | None = None
    representers: Floats | None = None
    counts: pd.DataFrame | None = None
    outcome: str = ""

    @classmethod
    def typed(cls, summary: TypedEventStudy) -> "Coefficients":
        return cls(
            summary.times,
            np.array(summary.coefficients),
            np.array(summary.covariance),
            Basis("The event study as typed"),
            summary.dof,
        )

    @property
    def earlier(self) -> int:
        return sum(time < 0 for time in self.times)

    def line(self, weights: dict[int, float]) -> Floats:
        """Return the weight on each coefficient."""
        if absent := [time for time in weights if time not in self.times]:
            raise InputError(
                f"periods asks for event time {listing(absent)}, but the event study ends at "
                f"{self.times[-1]}. Ask for an earlier one, or widen the window."
            )
        return np.array([weights.get(time, 0.0) for time in self.times])

    def obstacle(self, lines: Floats) -> str | None:
        """Say why some of these combinations can have no interval, if that is so."""
        used = np.flatnonzero(np.atleast_2d(lines).any(axis=0))
        reasons = (why for at, why in enumerate(self.obstacles) if at in used)
        return next(filter(None, reasons), None)

    def require_errors(self, lines: Floats) -> None:
        if why := self.obstacle(lines):
            raise Refused(why)

    def variance(self, lines: Floats) -> Floats:
        """Return that of one combination, or of each."""
        return np.maximum(((lines @ self.covariance) * lines).sum(axis=-1), 0)

    def dof_of(self, line: Floats) -> float:
        """Return the degrees of freedom of a combination."""
        if self.design is None or self.representers is None:
            return self.dof
        used = np.flatnonzero(line)
        # Each coefficient weights a unit's outcome in one period, and all weight its reference.
        parts = line[used, None] * self.representers[used]
        size = np.sqrt((parts**2).sum(axis=0) + parts.sum(axis=0) ** 2)
        return min(self.dof, self.design.dof(size))
