"""Where along a path a conclusion is lost, and the sets on the way there."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from assumptio.display.tables import assignments, number
from assumptio.language.claims import Claim
from assumptio.results.answer import Answer, Presentation
from assumptio.results.bounds import KINDS, Bounds

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Status = Literal["found", "already", "never", "not_found", "refuted"]
Guarantee = Literal["exact", "monotone", "scanned"]
_GUARANTEES = {
    "exact": "The answer is exact.",
    "monotone": "No crossing was missed, since the sets only widen along the path.",
    "scanned": "The path was scanned{}, so a narrow crossing could have been missed.",
}


def statement(claim: Claim, level: float | None, one_sided: bool = False) -> str:
    """Write a claim, with the confidence at which it is made."""
    sides = "one-sided" if one_sided else "two-sided"
    basis = "for the estimate" if level is None else f"with {100 * level:g}% confidence, {sides}"
    return f'"the effect {claim.words}" ({basis})'


@dataclass(frozen=True, repr=False, eq=False)
class Curve(Answer):
    """The sets along a path. ``x`` names the column that runs along it.

    Examples
    --------
    >>> model = asm.published(1.8).relax(asm.Bias(2 * asm.Parameter("s", lower=0, upper=1)))
    >>> model.curve(end=1, points=3).to_frame()["lower"].round(9).tolist()
    [1.8, 0.8, -0.2]
    """

    _frame: pd.DataFrame
    x: str
    axis: str
    effect: str
    threshold: float | None
    level: float | None
    marks: dict[str, float]
    _tabular = True

    def headline(self) -> str:
        return f"{self.effect} against {self.axis}"

    def presentation(self) -> Presentation:
        figure = f"The {self.effect}, as the assumption is relaxed."
        return Presentation("Sensitivity curve", figure)

    def to_frame(self) -> pd.DataFrame:
        return self._frame.copy()

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the sets along the path, with any confidence band.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from assumptio.display.bands import draw_band

        return draw_band(
            self._frame,
            self.x,
            ax,
            labels=(self._labels.in_sentence(self.axis), self.effect),
            null=self.threshold,
            level=self.level,
            marks=self.marks,
        )


@dataclass(frozen=True, repr=False)
class TippingPoint(Answer):
    """The first point along a path at which the set is not empty and the claim fails.

    ``status`` is ``"found"``; ``"already"`` if it fails at the first set that is not empty;
    ``"never"`` if it is proved to hold throughout; ``"not_found"`` if a search saw no failure; or
    ``"refuted"`` if every set is empty. Without a crossing, ``at`` is None, and ``distance`` is
    infinite for "never" and otherwise NaN. ``crossings`` holds the distances at which the verdict
    changes. ``guarantee`` says why no earlier one was missed: roots were isolated (``"exact"``),
    the sets are nested (``"monotone"``), or only that the path was ``"scanned"``, at steps of
    ``resolution``.

    Examples
    --------
    >>> asm.published(1.5).relax(asm.Bias(0.4 * asm.Parameter("s"))).tipping_point().distance
    3.75
    """

    status: Status
    at: Any = field(hash=False)
    distance: float
    feasible_from: float
    crossings: tuple[float, ...]
    guarantee: Guarantee
    claim: Claim
    level: float | None = None
    one_sided: bool = False
    path: str = ""
    resolution: float | None = None
    notes: tuple[str, ...] = ()
    _curve: Callable[[], Curve] | None = field(default=None, compare=False)
    #: Whether a claim that already fails does so only because the set ends at its threshold.
    touches: bool = False
    _bounds: Callable[[], Bounds] | None = field(default=None, compare=False)

    @property
    def conservative(self) -> bool:
        """Whether the bounds there may be too wide, so that the true tipping point may be later."""
        if self.status != "found" or self._bounds is None:
            return False
        return self._bounds().kind == KINDS["conservative"]

    def _verdict(self) -> str:
        where = assignments(self.at or {})
        if self.status == "found":
            return f"is lost {'no earlier than' if self.conservative else 'at'} {where}"
        if self.touches:
            return (
                f"is not established at {where}: the set ends at that value, and does not cross it"
            )
        return {
            "already": f"already fails at {where}" if where else "already fails",
            "never": "holds all along the path",
            "not_found": "was not seen to fail, which is no proof that it holds",
            "refuted": "cannot be judged: no set along the path fits the data",
        }[self.status]

    def search_words(self) -> str:
        """Say which path was searched, and how sure the search is.

        Returns
        -------
        str
            A sentence or a few.
        """
        sentences = [f"The path: {self.path}."] if self.path else []
        if self.status == "found" and len(self.at) > 1:
            sentences.append(f"The point lies at distance {number(self.distance)} along it.")
        if self.feasible_from > 0:
            sentences.append(
                f"No effect fits the data before distance {number(self.feasible_from)}."
            )
        if self.status != "already" or self.feasible_from > 0:
            steps = f" at a resolution of {number(self.resolution)}" if self.resolution else ""
            sentences.append(_GUARANTEES[self.guarantee].format(steps))
        return " ".join(sentences)

    def headline(self) -> str:
        claim = statement(self.claim, self.level, self.one_sided)
        details = " ".join([self.search_words(), *self.notes]).strip()
        return f"The claim {claim} {self._verdict()}.\n{details}".strip()

    def presentation(self) -> Presentation:
        return Presentation(
            "Tipping point", "The effect along the path, with the tipping point marked."
        )

    def to_frame(self) -> pd.DataFrame:
        fields = ("status", "distance", "feasible_from", "guarantee", "level")
        table = pd.DataFrame([{name: getattr(self, name) for name in fields}])
        return pd.concat([pd.DataFrame([self.at or {}]), table], axis=1)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the sets along the path, with this point marked.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        assert self._curve is not None
        return self._curve().labelled(self._labels).plot(ax)


@dataclass(frozen=True, repr=False)
class Nearest(TippingPoint):
    """The failing point nearest to neutral; ``distance`` is its scaled ``norm``.

    ``is_global`` says that no nearer one exists; otherwise it is the best found.

    Examples
    --------
    >>> a, b = (asm.Parameter(name, neutral=1, lower=1) for name in "ab")
    >>> model = asm.published(2.5, scale="RR").relax(asm.BiasFactor(a * b / (a + b - 1)))
    >>> round(model.nearest("max").at["a"], 2)  # the E-value
    4.44
    """

    norm: str = "max"

    @property
    def is_global(self) -> bool:
        return self.guarantee != "scanned"

    def headline(self) -> str:
        verdict = super().headline().split("\n")[0].replace("all along the path", "everywhere")
        if self.status != "found":
            return verdict.replace(" along the path", "")
        sure = (
            "no nearer point exists"
            if self.is_global
            else "the best found, with no proof that none is nearer"
        )
        return f"{verdict}\nDistance {number(self.distance)} in the {self.norm} norm: {sure}."

    def to_frame(self) -> pd.DataFrame:
        return super().to_frame().assign(norm=self.norm, is_global=self.is_global)
