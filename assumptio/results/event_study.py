"""An event study's coefficients, and their conflict with a restriction on trends."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pandas as pd

from assumptio.display.tables import number
from assumptio.results.answer import Answer, Presentation
from assumptio.results.conflict import Conflict

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class EventStudy(Answer):
    """The treated units' change since event time -1, less the controls', at each event time.

    The frame has the columns time, estimate, se, dof, ci_lower and ci_upper. For a panel it also
    counts the cohorts, the treated units and the controls behind each coefficient. Each interval
    is for its own coefficient alone.

    Examples
    --------
    >>> events = asm.event_study({-2: 0.1, 0: 2.0}, 0.25 * np.eye(2)).event_study()
    >>> events.to_frame()[["time", "estimate", "se"]].to_numpy().tolist()
    [[-2.0, 0.1, 0.5], [0.0, 2.0, 0.5]]
    """

    outcome: str
    estimator: str
    level: float
    notes: tuple[str, ...]
    _frame: pd.DataFrame = field(compare=False)
    _covariance: pd.DataFrame = field(compare=False)
    _tabular = True

    @property
    def covariance(self) -> pd.DataFrame:
        """The coefficients' covariance matrix, labelled by event time."""
        return self._covariance.copy()

    def headline(self) -> str:
        first = f"{self.estimator}, with {100 * self.level:g}% confidence intervals."
        return " ".join([first, *self.notes])

    def presentation(self) -> Presentation:
        return Presentation(
            "Event study",
            "The event study: the treated units' change since the last period before treatment, "
            "less that of the controls. Each interval is for its own coefficient alone.",
            "The coefficient at each event time.",
            columns={"time": "event time", "dof": ""},
        )

    def to_frame(self) -> pd.DataFrame:
        return self._frame.copy()

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the coefficients and their intervals against event time.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from assumptio.display.event_studies import draw_event_study

        return draw_event_study(self._frame, self._labels(self.outcome), self.level, ax)


@dataclass(frozen=True, repr=False)
class TrendConflict(Conflict):
    """Earlier coefficients that break a restriction on trends.

    They fit it as they are once ``parameter`` reaches ``fits_from``, which is infinite if they
    move against the declared direction. ``p_value`` tests whether noise explains the misfit.

    Examples
    --------
    >>> study = asm.event_study({-3: 0.0, -2: 1.0, 0: 0.5}, 0.001 * np.eye(3))
    >>> round(study.relax(asm.Smoothness()).at(M=0).refutation.fits_from, 6)
    2.0
    """

    parameter: str
    fits_from: float
    p_value: float

    def rejected_at(self, level: float) -> bool:
        return self.p_value < 1 - level

    def headline(self) -> str:
        misfit = "move against the direction that was declared"
        if math.isfinite(self.fits_from):
            misfit = f"need {self.parameter} of at least {number(self.fits_from)}"
        return (
            f"The earlier coefficients {misfit}; the misfit is {self._verdict} "
            f"(p = {number(self.p_value, 2)})."
        )

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame([{"fits_from": self.fits_from, "p_value": self.p_value}])
