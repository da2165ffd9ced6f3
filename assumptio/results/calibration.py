"""The least violation that outside evidence shows to be present."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from assumptio.display.tables import assignments
from assumptio.results.answer import Answer, Presentation
from assumptio.results.tipping import TippingPoint

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Verdict = Literal["found", "already", "refuted", "not_found"]


@dataclass(frozen=True, repr=False)
class Calibration(Answer):
    """A floor on a model's parameters: the first point at which it agrees with the evidence.

    ``status`` is ``"found"``; ``"already"`` if the neutral point agrees; ``"refuted"`` if no
    point on the path does; or ``"not_found"`` if a search saw none. ``at`` is the point and
    ``distance`` how far along the path it lies. ``value`` is the floor on the ``parameter`` that
    the family quotes, infinite if refuted. Only a floor with a ``level`` rules anything out:
    without one, noise alone lifts it above neutral.

    Examples
    --------
    >>> model = asm.published(2.0).relax(asm.Bias(asm.Parameter("bias", lower=0, upper=1)))
    >>> model.calibrate(asm.Experiment(0.5)).status
    'refuted'
    """

    status: Verdict
    at: Any = field(hash=False)
    distance: float
    parameter: str
    value: float
    level: float | None
    evidence: str
    notes: tuple[str, ...]
    tipping_point: TippingPoint

    def headline(self) -> str:
        where = assignments(self.at or {})
        tip = self.tipping_point
        verdict = {
            "found": f"It takes at least {where} to reconcile the study with {self.evidence}",
            "already": f"The study agrees with {self.evidence} at the neutral point, {where}",
            "refuted": f"The model is refuted: no point on the path agrees with {self.evidence}",
            "not_found": f"No point that was tried agrees with {self.evidence}",
        }[self.status]
        basis = (
            "on the estimates, where noise counts as bias"
            if self.level is None
            else f"with {100 * self.level:g}% confidence"
        )
        how = tip.search_words()
        return " ".join([f"{verdict} ({basis}).\n{how}", *self.notes])

    def presentation(self) -> Presentation:
        figure = "The effect along the path; the horizontal line is what the evidence calls for."
        return Presentation("Calibration against outside evidence", figure)

    def to_frame(self) -> pd.DataFrame:
        fields = {name: getattr(self, name) for name in ("status", "distance", "level")}
        return pd.concat([pd.DataFrame([self.at or {}]), pd.DataFrame([fields])], axis=1)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the sets along the path, with the value that the evidence calls for as the line.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        return self.tipping_point.plot(ax)
