"""One Γ as a curve of two odds ratios."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from assumptio.display.tables import number
from assumptio.results.answer import Answer, Presentation

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class Amplification(Answer):
    """The hidden covariates that bias pairs as much as ``Gamma`` (Rosenbaum and Silber 2009).

    >>> asm.amplify(1.25).balanced
    2.0
    """

    Gamma: float

    def outcome_odds(self, treatment_odds: Any) -> Any:
        """Solve Γ = (ΛΔ + 1) / (Λ + Δ) for Δ, given Λ."""
        return (self.Gamma - 1 / treatment_odds) / (1 - self.Gamma / treatment_odds)

    @property
    def balanced(self) -> float:
        """The odds ratio of a covariate that bears equally on the treatment and the outcome."""
        return float(self.Gamma + np.sqrt(self.Gamma**2 - 1))

    def headline(self) -> str:
        return (
            f"Γ = {number(self.Gamma, 3)} is the bias from a hidden covariate that multiplies the odds "
            f"of treatment, and of a positive difference in outcomes, by {number(self.balanced, 3)} each."
        )

    def presentation(self) -> Presentation:
        return Presentation(
            "What that much hidden bias means",
            "The hidden covariates that bias matched pairs by this Γ.",
            method="We read Γ as a pair of odds ratios, by the amplification of Rosenbaum and "
            "Silber (2009).",
        )

    def to_frame(self) -> pd.DataFrame:
        """Return points of the curve, evenly about its middle."""
        odds = self.Gamma + (self.balanced - self.Gamma or 1.0) * np.geomspace(1 / 8, 8, 61)
        return pd.DataFrame({"treatment_odds": odds, "outcome_odds": self.outcome_odds(odds)})

    def plot(self, ax: Axes | None = None) -> Axes:
        from assumptio.display.matched import draw_amplification

        return draw_amplification(self.to_frame(), self.Gamma, self.balanced, ax)
