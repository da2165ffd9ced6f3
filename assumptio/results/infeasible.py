"""Why stated rates or shifts fit no population."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from assumptio.language.declaration import Level
from assumptio.results.conflict import Conflict


@dataclass(frozen=True, repr=False)
class Infeasible(Conflict):
    """Values of the parameters that would need something impossible, such as a negative count.

    Attributes
    ----------
    reason : str
        What is impossible, as a sentence.
    p_value : float
        That of a one-sided test, allowing for the number of cells; 0 if noise plays no part.
    cell : mapping
        The variables' values in the cell at fault, if there is one.
    count : float or None
        Its corrected count or, in a population, its corrected probability.

    Examples
    --------
    >>> table = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [970, 30, 900, 100]})
    >>> study = asm.Study("t -> y", asm.ATE("t", "y"), data=asm.Data(table, counts="n"))
    >>> study.relax(asm.Misclassified("y")).at(specificity=0.9).refutation.cell
    {'t': 0, 'y': 1}
    """

    reason: str
    p_value: float = 0.0
    cell: Mapping[str, Level] = field(default_factory=dict)
    count: float | None = None

    def rejected_at(self, level: float) -> bool:
        return self.p_value < 1 - level

    def headline(self) -> str:
        return f"{self.reason} These values are {self._verdict}."

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame([{**self.cell, "count": self.count, "p_value": self.p_value}])
