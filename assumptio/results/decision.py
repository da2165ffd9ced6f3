"""An action chosen against the worst effect in a set."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from assumptio.display.tables import interval, number
from assumptio.results.answer import Answer
from assumptio.results.bounds import Bounds
from assumptio.results.tipping import TippingPoint
from assumptio_solvers.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Trace = Callable[[Any], tuple[pd.DataFrame, str, str]]


@dataclass(frozen=True, repr=False, eq=False)
class Decision(Answer):
    """The minimax ``action`` and its ``worst`` loss or regret, beside acting on the estimate.

    ``plug_in`` is the action that takes the baseline estimate as true. Hedging ``saves`` the
    difference in the worst case, and costs a ``premium`` if the estimate was right.

    Examples
    --------
    >>> decision = asm.published(1.0).relax(asm.FixedGap(1)).decide(asm.Quadratic(1, 1), odds=3)
    >>> round(decision.saves, 4), round(decision.premium, 4)
    (0.0125, 0.02)
    """

    action: float
    worst: float
    plug_in: float
    plug_in_worst: float
    premium: float
    criterion: str
    bounds: Bounds
    notes: tuple[str, ...]
    _trace: Trace
    _whole_move: Callable[[Any], TippingPoint]

    @property
    def saves(self) -> float:
        return 0.0 if self.plug_in_worst == self.worst else self.plug_in_worst - self.worst

    def full_move(self, path: Any = None) -> TippingPoint:
        """Return the largest level along a path at which all of a Move is still made.

        Parameters
        ----------
        path : Ray, Through, Along or Like, optional
            The path through the parameters. A model with one parameter needs none.

        Returns
        -------
        TippingPoint
            The point at which part of the move is first held back.
        """
        return self._whole_move(path)

    def headline(self) -> str:
        measure = "regret" if self.criterion == "regret" else "loss"
        return " ".join(
            [
                f"For an effect in {interval(self.bounds.pieces)}, the action is {number(self.action)},",
                f"with a worst {measure} of {number(self.worst)}.\nActing on the estimate would mean",
                f"{number(self.plug_in)}: hedging saves {number(self.saves)} in the worst case, and",
                f"costs {number(self.premium)} if the estimate is right.",
                *self.notes,
            ]
        )

    def to_frame(self) -> pd.DataFrame:
        fields = ("action", "worst", "plug_in", "plug_in_worst", "saves", "premium", "criterion")
        return pd.DataFrame([self.bounds.at | {name: getattr(self, name) for name in fields}])

    def plot(self, ax: Axes | None = None, *, path: Any = None) -> Axes:
        """Draw the action along a path.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. The default is a new figure.
        path : Ray, Through, Along or Like, optional
            The path through the parameters. A model with one parameter needs none.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from assumptio.display.bands import draw_line

        frame, x, axis = self._trace(path)
        return draw_line(
            frame[x],
            frame["action"],
            ax,
            (axis, "action"),
            {"acting on the estimate": self.plug_in},
        )


@dataclass(frozen=True, repr=False, eq=False)
class Safeguard(Answer):
    """The safest ``action`` under a Barrier: a vector, or one row for each step of a plan.

    The frame gives each step's ``channel``, the ``radius`` of doubt about it, the ``threshold``
    radius up to which it is certified (NaN if it never is), and the guaranteed ``margin``.

    Examples
    --------
    >>> model = asm.published(1.0).relax(asm.FixedGap(3))
    >>> model.decide(asm.Barrier(1, drift=-0.5, u_max=1), odds=3).action
    array([0.])
    """

    action: Floats
    bounds: Bounds
    _frame: pd.DataFrame
    _trace: Trace
    _tabular = True

    @property
    def margin(self) -> float:
        """The guaranteed ``drift + gradient' B u``, at the worst step."""
        return float(self._frame["margin"].min())

    worst = margin

    @property
    def certified(self) -> bool:
        return bool(self._frame["certified"].all())

    def headline(self) -> str:
        verdict = "certified" if self.certified else "not certified"
        action = np.array2string(self.action, precision=4)
        margin = f"a guaranteed margin of {number(self.margin)}"
        return f"The barrier is {verdict}, with {margin}, by the action {action}."

    def to_frame(self) -> pd.DataFrame:
        return self._frame.copy()

    def plot(self, ax: Axes | None = None, *, path: Any = None) -> Axes:
        """Draw the size of the safe action along a path.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. The default is a new figure.
        path : Ray, Through, Along or Like, optional
            The path through the parameters. A model with one parameter needs none.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from assumptio.display.bands import draw_line

        frame, x, axis = self._trace(path)
        return draw_line(frame[x], frame["action"], ax, (axis, "size of the safe action"), {})
