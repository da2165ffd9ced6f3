"""How well the covariates let one arm stand in for the other."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pandas as pd

from assumptio.display.digits import Rounding
from assumptio.display.tables import number
from assumptio.results.answer import Answer, Presentation

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class Overlap(Answer):
    """The propensities in each arm, and the trimming that makes an ATE most precise.

    Keeping the units with min(e, 1 - e) >= ``threshold`` minimises the variance if outcomes vary
    equally everywhere (Crump, Hotz, Imbens and Mitnik 2009); ``kept`` and ``share_kept`` count
    them. ``weighted_estimate`` is the effect with each unit weighted by e(1 - e) (Li, Morgan and
    Zaslavsky 2018), or NaN if adjustment does not identify it. Both change the population. In the
    frame, ``effective_units`` is Kish's count under inverse-probability weights.

    Examples
    --------
    >>> table = pd.DataFrame(
    ...     {"x": [0, 0, 1, 1], "t": [0, 1, 0, 1], "y": [1, 2, 3, 5], "n": [50, 50, 99, 1]}
    ... )
    >>> study = asm.Study("x -> {t y}; t -> y", asm.ATE("t", "y"), data=asm.Data(table, counts="n"))
    >>> round(study.overlap().threshold, 3), study.overlap().kept
    (0.146, 100)
    """

    threshold: float
    kept: int
    share_kept: float
    weighted_estimate: float
    weighted_se: float
    source: str
    notes: tuple[str, ...]
    _summary: pd.DataFrame = field(compare=False)
    _bins: pd.DataFrame = field(compare=False)
    _tabular = True

    def headline(self) -> str:
        if math.isnan(self.threshold):
            advice = "No trimming leaves anything to compare."
        elif self.threshold == 0:
            advice = "Crump's threshold is 0: trimming would not make the ATE more precise."
        else:
            advice = (
                f"Crump's threshold is {number(self.threshold, 3)}, which keeps {self.kept:,} units "
                f"({self.share_kept:.1%}) and so changes the population; see study.trimming()."
            )
        lines = [f"Propensity scores are {self.source}.", advice]
        if not math.isnan(self.weighted_estimate):
            rounding = Rounding.of(
                [self.weighted_estimate, self.weighted_estimate + self.weighted_se]
            )
            lines.append(
                f"Weighted to where the arms overlap, which is another population, the effect is "
                f"{rounding(self.weighted_estimate)} (standard error {rounding(self.weighted_se)})."
            )
        return "\n".join([*lines, *self.notes])

    def presentation(self) -> Presentation:
        return Presentation(
            "Overlap between the arms",
            "The propensity scores in each arm.",
            "The propensity scores in each arm, and the effective sample size after weighting.",
            "Overlap was judged by the trimming threshold of Crump et al. (2009), and by overlap "
            "weights (Li, Morgan and Zaslavsky 2018).",
            {"least": "minimum", "greatest": "maximum", "effective_units": "effective sample size"},
        )

    def to_frame(self) -> pd.DataFrame:
        return self._summary.copy()

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the two arms' propensities back to back, with what the threshold trims shaded.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from assumptio.display.propensities import draw_propensities

        return draw_propensities(
            self._bins,
            tuple(map(self._labels.in_sentence, self._summary["arm"])),
            self.threshold,
            ax,
        )
