"""What a surface offers if a program lies behind it."""

from __future__ import annotations

from typing import ClassVar, Protocol

import pandas as pd

from assumptio.results.sets import Sets
from assumptio.results.surface import Account, lacks
from assumptio_solvers.arrays import Floats


class SingleSolves(Protocol):
    """What is worth doing for one point, and not for a sweep."""

    pointwise: ClassVar[bool] = True

    def solution(self, point: Floats) -> tuple[Sets, Account] | None:
        """Return the set by the study's own solver, with its account. None asks ``sets``."""
        return None

    def shadow_prices(self, point: Floats) -> pd.DataFrame:
        """Return the rate at which each end moves as each assumption is relaxed."""
        lacks("shadow prices; only a program has them")
