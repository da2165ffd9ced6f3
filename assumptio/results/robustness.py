"""A family's customary one-number summary."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pandas as pd

from assumptio.display.tables import number
from assumptio.results.answer import Answer, Presentation
from assumptio.results.tipping import TippingPoint

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class Robustness(Answer):
    """An E-value, a robustness value, a Γ* or the like: one tipping point, under its usual ``name``.

    ``value`` is the neutral value if the claim fails already, infinite if it never does, and NaN
    if no crossing was found.

    Examples
    --------
    >>> asm.published(1.8).relax(asm.Bias(2 * asm.Parameter("s"))).robustness().value
    0.9
    """

    name: str
    value: float
    definition: str
    tipping_point: TippingPoint

    def headline(self) -> str:
        defined = f" ({self.definition})" if self.definition else ""
        return f"{self.name} = {number(self.value)}{defined}\n{self.tipping_point.headline()}"

    def presentation(self) -> Presentation:
        return replace(self.tipping_point.presentation(), title=self.name)

    def to_frame(self) -> pd.DataFrame:
        tip = self.tipping_point
        return pd.DataFrame(
            [{"name": self.name, "value": self.value, "status": tip.status, "level": tip.level}]
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the sets along the path, with the tipping point marked.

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
