"""The boundary of the region in which a claim holds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from assumptio.display.tables import interval
from assumptio.language.claims import Claim
from assumptio.results.answer import Answer
from assumptio.results.tipping import Nearest, statement
from assumptio_solvers.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Overlay(NamedTuple):
    """What a frontier's plot shows besides the frontier, as points in its plane."""

    refuted: list[Floats]
    estimate: list[Floats]
    paths: dict[str, Floats]
    nearest: dict[str, Floats]
    benchmarks: dict[str, Floats]


@dataclass(frozen=True, repr=False, eq=False)
class Frontier(Answer):
    """Points in two parameters at which a claim is just lost (Masten and Poirier 2020).

    The frame has a column for ``x``, one for ``y``, and the number of the ``branch``. ``window``
    is the part of the plane that was traced.

    References
    ----------
    Masten and Poirier (2020). Inference on breakdown frontiers. Quantitative Economics 11(1).

    Examples
    --------
    >>> model = asm.published(2.0).relax(asm.Confounder())
    >>> frame = model.frontier("effect", "imbalance").to_frame()
    >>> bool(np.allclose(frame["effect"] * frame["imbalance"], 2))
    True
    """

    x: str
    y: str
    claim: Claim
    level: float | None
    window: dict[str, tuple[float, float]]
    _frame: pd.DataFrame
    _holding: list[Floats]
    _overlay: Callable[[Sequence[Any], Nearest | None], Overlay]

    def headline(self) -> str:
        where = " and ".join(f"{name} in {interval([ends])}" for name, ends in self.window.items())
        claim = f"For {where}, the claim {statement(self.claim, self.level)}"
        if self._frame.empty:
            return f"{claim} {'was not seen to fail' if self._holding else 'was not seen to hold'}."
        return f"{claim} is lost along a frontier of {len(self._frame)} points."

    def to_frame(self) -> pd.DataFrame:
        return self._frame.copy()

    def plot(
        self, ax: Axes | None = None, *, paths: Sequence[Any] = (), nearest: Nearest | None = None
    ) -> Axes:
        """Shade where the claim holds and where the data refute the assumptions.

        It also marks ``paths``, the strongest benchmarks, and ``nearest``, which by default is
        the max-norm point if the two parameters share a unit.
        """
        from assumptio.display.planes import draw_plane

        branches = self._frame.groupby(self._frame.iloc[:, 2].to_numpy())
        return draw_plane(
            ax,
            window=self.window,
            level=self.level,
            claim=f"the effect {self.claim.words}",
            holding=self._holding,
            frontier=[rows.iloc[:, :2].to_numpy() for _, rows in branches],
            **self._overlay(paths if isinstance(paths, Sequence) else [paths], nearest)._asdict(),
        )
