"""Which assumptions carry a conclusion."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from assumptio.display.tables import as_html
from assumptio.language.assumptions.base import Assumption
from assumptio.language.claims import Claim
from assumptio.results.answer import Answer, Presentation
from assumptio.results.bounds import check_claim, side_of_null
from assumptio.results.sets import Pieces, Sets

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Subset = frozenset[Assumption]
_MOST_DRAWN = 40


class Rung(NamedTuple):
    """The set of effects under one subset of the assumptions."""

    pieces: Pieces
    sharpness: str


@dataclass(frozen=True, repr=False, eq=False)
class Lattice(Answer):
    """The identified set under every subset of ``assumptions``; ``solved`` needed a solve.

    Reading it from no assumptions to all shows what each buys (Manski 2003). A subset that no
    method can answer gets the whole line, labelled conservative.

    References
    ----------
    Manski (2003). Partial Identification of Probability Distributions. Springer.

    Examples
    --------
    >>> table = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [420, 180, 160, 240]})
    >>> data, assume = asm.Data(table, counts="n"), [asm.MTR(), asm.MTS()]
    >>> study = asm.Study("t -> y; t <-> y", asm.ATE("t", "y"), data=data, assume=assume)
    >>> study.lattice().minimal(asm.Below(0.5))
    [frozenset({MTS()})]
    """

    assumptions: tuple[Assumption, ...]
    rungs: dict[Subset, Rung]
    solved: int
    label: str
    null: float | None

    def _least(self, test: Callable[[Rung], bool]) -> list[Subset]:
        least: list[Subset] = []
        for subset, rung in self.rungs.items():  # in order of size
            if not any(smaller <= subset for smaller in least) and test(rung):
                least.append(subset)
        return least

    def minimal(self, claim: Claim | None = None) -> list[Subset]:
        """Return the smallest sets of assumptions that fit the data and sustain the claim.

        Parameters
        ----------
        claim : Claim, optional
            The default is the side of the null under the most assumptions that fit.

        Returns
        -------
        list of tuple of Assumption
            No member holds another.
        """
        if claim is None:
            fitting = [rung.pieces for rung in self.rungs.values() if rung.pieces] or [
                ((0.0, 0.0),)
            ]
            claim = side_of_null(fitting[-1][0][0], fitting[-1][-1][1], self.null)
        asked = check_claim(claim)
        return self._least(lambda rung: bool(asked.holds(Sets.of([rung.pieces]).margin(asked))[0]))

    def conflicts(self) -> list[Subset]:
        """Return the smallest sets of assumptions that no effect fits, taking the data as exact.

        Returns
        -------
        list of tuple of Assumption
            No member holds another.
        """
        return self._least(lambda rung: not rung.pieces)

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each subset of the assumptions.

        Returns
        -------
        pandas.DataFrame
            The columns are assumptions, size, lower, upper, sharpness and empty.
        """
        sets = Sets.of(rung.pieces for rung in self.rungs.values())
        return pd.DataFrame(
            {
                "assumptions": [tuple(a for a in self.assumptions if a in s) for s in self.rungs],
                "size": [len(subset) for subset in self.rungs],
                "lower": sets.lower,
                "upper": sets.upper,
                "sharpness": [rung.sharpness for rung in self.rungs.values()],
                "empty": np.isnan(sets.lower),
            }
        )

    def summary_frame(self) -> pd.DataFrame:
        """Return the subsets in which every assumption matters, and the whole set.

        Returns
        -------
        pandas.DataFrame
            Those rows of :meth:`to_frame`.
        """
        frame = self.to_frame()
        ends = dict(zip(self.rungs, frame[["lower", "upper"]].to_numpy(), strict=True))

        def matters(subset: Subset) -> bool:
            lesser = (ends[subset - {each}] for each in subset)
            return not any(np.allclose(ends[subset], e, 1e-9, 0, equal_nan=True) for e in lesser)

        frame = frame[[matters(s) or len(s) == len(self.assumptions) for s in self.rungs]]
        titles = {each: self._labels.relabelled(each).title for each in self.assumptions}
        if len(set(titles.values())) < len(titles):
            titles = {each: self._labels.relabelled(each).words for each in self.assumptions}
        subsets = frame["assumptions"]
        names = [" + ".join(titles[a] for a in each) or "no assumptions" for each in subsets]
        return frame.assign(assumptions=names).drop(columns="size")

    def headline(self) -> str:
        return (
            f"The {self.label} was bounded under {len(self.rungs):,} subsets of the assumptions. "
            "Those shown are the subsets in which every assumption matters, and the full set."
        )

    def presentation(self) -> Presentation:
        return Presentation(
            "What each assumption contributes",
            "The bounds, from no assumptions to all. Sharp bounds are solid, and others hatched.",
            "The bounds under each subset of the assumptions.",
            columns={"empty": ""},
            height=min(1.4 + 0.5 * len(self.summary_frame()), 9),
        )

    def _repr_html_(self) -> str:
        return as_html(self.summary_frame(), self.headline())

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the sets from no assumptions to all, leaving out subsets with an idle member.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from assumptio.display.bands import draw_bars

        steps = self.summary_frame().rename(columns={"assumptions": "label"})
        if len(steps) > _MOST_DRAWN:
            steps = steps.iloc[[*range(_MOST_DRAWN - 1), -1]]
        return draw_bars(steps, ax, effect=self.label, null=self.null)
