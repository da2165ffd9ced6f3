"""How alike the arms are, before and after matching."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from assumptio.display.tables import number
from assumptio.results.answer import Answer, Presentation

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROUNDING = 1e-12


@dataclass(frozen=True, repr=False, eq=False)
class Balance(Answer):
    """Each covariate's means, and its standardised difference ``before`` and ``after`` matching.

    Both divide the treated mean less the control mean by one standard deviation, taken before
    matching (Rosenbaum and Rubin 1985). ``matched_mean`` is that of the matched controls. If
    some treated units were left out, ``kept_mean`` is that of the others. Sets made elsewhere have
    no ``before``, and their standard deviation is that of the matched rows.

    >>> people = pd.DataFrame({"t": [1, 1, 0, 0, 0], "x": [1, 2, 1, 2, 9], "y": 0})
    >>> study = asm.Study("x -> {t y}; t -> y", asm.ATT("t", "y"), data=people)
    >>> asm.match(study).balance().to_frame()["after"].tolist()
    [0.0]
    """

    _frame: pd.DataFrame
    denominator: str
    _tabular = True

    def headline(self) -> str:
        frame = self._frame
        sizes = frame["after"].abs()
        largest = f"{number(sizes.max(), 2)} after"
        if "before" in frame:
            largest = f"{number(frame['before'].abs().max(), 2)} before matching and {largest}"
        else:
            largest += " matching"
        if sizes.max() > _ROUNDING:
            largest += f", in {frame['covariate'].iloc[sizes.argmax()]}"
        return (
            f"Standardised differences ({self.denominator} standard deviation): the largest is "
            f"{largest}."
        )

    def presentation(self) -> Presentation:
        return Presentation(
            "Covariate balance",
            "Standardised differences between the arms. The band marks the customary 0.1.",
            "Each covariate's means, and its standardised difference.",
            "Balance was judged by standardised differences (Rosenbaum and Rubin 1985).",
            {
                "kept_mean": "matched treated mean",
                "matched_mean": "matched control mean",
                "before": "difference before",
                "after": "difference after",
            },
        )

    def to_frame(self) -> pd.DataFrame:
        return self._frame.copy()

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw Love's plot."""
        from assumptio.display.matched import draw_balance

        return draw_balance(self._relabelled(self._frame), ax)
