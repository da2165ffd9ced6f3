"""The boundary of the region in which a claim holds."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from assumptio.display.tables import number
from assumptio.language.claims import Claim
from assumptio.results.answer import Answer, Presentation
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
    #: A grid's two axes, and at each node the end of the estimated set that the claim is about.
    heights: tuple[Floats, Floats, Floats]
    baseline: float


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
        claim = f"The claim {statement(self.claim, self.level)}"
        ranges = [
            f"{name} from {number(low, 3)} to {number(high, 3)}"
            for name, (low, high) in self.window.items()
        ]
        where = f"for {ranges[0]}, and {ranges[1]}"
        if self._frame.empty:
            return f"{claim} was not seen to {'fail' if self._holding else 'hold'} {where}."
        return f"{claim} is lost along a frontier, which was traced {where}."

    def presentation(self) -> Presentation:
        judged = "estimate" if self.level is None else f"{100 * self.level:g}% confidence interval"
        return Presentation(
            "Breakdown frontier",
            f"The breakdown frontier. In the shaded region, the {judged} supports the conclusion "
            f"that the effect {self.claim.words}. Grey contours give the adjusted estimate or, "
            "where the model gives bounds, the less favourable bound.",
            method="A breakdown frontier (Masten and Poirier 2020) shows the combinations of two "
            "parameters at which a conclusion is just lost.",
            height=4.9,
        )

    def to_frame(self) -> pd.DataFrame:
        return self._frame.copy()

    def plot(
        self, ax: Axes | None = None, *, paths: Sequence[Any] = (), nearest: Nearest | None = None
    ) -> Axes:
        """Shade where the claim holds and where the data refute the assumptions.

        Contours give the adjusted estimate, and letters mark the strongest benchmarks.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. The default is a new figure.
        paths : sequence of Ray, Through, Along or Like
            Paths to draw over the plane.
        nearest : Nearest, optional
            A point to mark. The default is the max-norm point, if the parameters share a unit.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.
        """
        from assumptio.display.planes import Plane, draw_plane

        labels = self._labels
        overlay = self._overlay(paths if isinstance(paths, Sequence) else [paths], nearest)
        edges = (self.claim.zone.lower, self.claim.zone.upper) if self.claim.zonal else ()
        plane = Plane(
            window={labels(name): ends for name, ends in self.window.items()},
            level=self.level,
            claim=f"the effect {self.claim.words}",
            holding=self._holding,
            refuted=overlay.refuted,
            frontier=self.branches(),
            estimate=overlay.estimate,
            paths={labels.in_sentence(name): line for name, line in overlay.paths.items()},
            nearest=overlay.nearest,
            benchmarks={labels.in_list(name): at for name, at in overlay.benchmarks.items()},
            heights=overlay.heights,
            threshold=next(filter(math.isfinite, edges), math.nan),
            baseline=overlay.baseline,
        )
        return draw_plane(ax, plane)

    def branches(self) -> list[Floats]:
        """Return each branch of the frontier as an array of points.

        Returns
        -------
        list of numpy.ndarray
            Each has a row for each point, and a column for ``x`` and for ``y``.
        """
        groups = self._frame.groupby(self._frame.iloc[:, 2].to_numpy())
        return [rows.iloc[:, :2].to_numpy() for _, rows in groups]
