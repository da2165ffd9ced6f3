"""Optimal matching: from a study of unmatched rows to a study of matched sets."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pandas as pd

from assumptio.display.tables import number
from assumptio.engines.matched.data import Plan
from assumptio.engines.matched.design import Matching, optimal_match
from assumptio.errors import InputError
from assumptio.language.declaration import check_choice, check_count, check_names, check_number
from assumptio.language.matched import check_ratio
from assumptio.results.answer import Answer
from assumptio.results.balance import Balance
from assumptio.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class Match(Answer):
    """An optimal match. ``study`` holds the matched sets, ready for ``relax(Rosenbaum())``.

    ``total_distance`` includes a soft caliper's penalties, and ten times the largest distance for
    each mismatch on an almost-exact variable.

    Examples
    --------
    >>> table = pd.DataFrame({"x": [1, 5, 1, 3, 5], "t": [1, 1, 0, 0, 0], "y": [3, 7, 1, 2, 4]})
    >>> matched = asm.match(asm.Study("x -> {t y}; t -> y", asm.ATT("t", "y"), data=table))
    >>> sorted(matched.to_frame()["x"])
    [1, 1, 5, 5]
    """

    study: Study
    total_distance: float
    _matching: Matching

    @property
    def treated_left_out(self) -> int:
        """How many treated units had no control within the caliper."""
        return self._matching.data.treated_left_out

    def balance(self, denominator: str = "pooled") -> Balance:
        """Return the covariates' standardised differences, before and after matching.

        Parameters
        ----------
        denominator : {"pooled", "treated"}
            Whose standard deviation divides them.

        Returns
        -------
        Balance
            A table that can be plotted.
        """
        check_choice("denominator", denominator, ("pooled", "treated"))
        return self._matching.data.arms.balance(denominator).labelled(self._labels)

    def headline(self) -> str:
        matching = self._matching
        treated = matching.data.arms.treated
        matched = matching.data.arms.sets >= 0
        lines = [
            f"{matching.data.labels.max():,} matched sets: {(matched & treated).sum():,} treated units "
            f"and {(matched & ~treated).sum():,} of {(~treated).sum():,} controls, at a total "
            f"distance of {number(self.total_distance)}."
        ]
        if exact := matching.data.plan.almost_exact:
            lines.append(
                f"{matching.mismatched:,} of {matching.comparisons:,} treated-control comparisons differ "
                f"in {' or '.join(exact)}."
            )
        return " ".join([*lines, *matching.data.notes, self.balance().headline()])

    def to_frame(self) -> pd.DataFrame:
        """Return the matched rows, under their own index.

        Returns
        -------
        pandas.DataFrame
            The column ``matched_set`` numbers the sets.
        """
        data = self._matching.data
        names = [*self.study.graph.observed, *data.plan.almost_exact, *data.plan.near_fine]
        return data.frame(names).copy()

    def _repr_html_(self) -> str:
        return self.balance()._repr_html_() + super()._repr_html_()

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw Love's plot of the balance.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        return self.balance().plot(ax)


def match(
    study: Study,
    *,
    controls: int | tuple[int, int] | str = 1,
    caliper: float | None = None,
    almost_exact: str | Iterable[str] = (),
    near_fine: str | Iterable[str] = (),
    total_controls: int | None = None,
    caliper_scale: str = "probability",
    caliper_penalty: float | None = None,
) -> Match:
    """Match treated units to controls on the adjustment set, at the least total distance.

    The distance is the squared rank-based Mahalanobis one. No control is used twice, and every
    treated unit is kept unless a caliper leaves it no control.

    Parameters
    ----------
    study : Study
        A study of an ``ATT`` or an ``ATE``, with one row for each unit.
    controls : int, (int, int) or "full"
        How many controls each treated unit gets, or the least and the most. Full matching places
        everyone, in sets with one treated unit or one control.
    caliper : float, optional
        How far the logistic propensities of a treated unit and its control may differ, in standard
        deviations. As many treated units as possible are matched within it, and the others are
        left out. It comes before ``controls``, ``near_fine`` and ``almost_exact``.
    almost_exact : str or list of str
        Variables with as few mismatches as there can be, subject to ``near_fine``.
    near_fine : str or list of str
        Variables whose joint levels get counts as equal in the two arms as they can be.
    total_controls : int, optional
        How many controls a variable ratio uses. By default it is the middle of the range for each
        treated unit, rounded down unless that is the least, or as many as there are.
    caliper_scale : {"probability", "logit"}
        The scale of the propensity.
    caliper_penalty : float, optional
        Makes the caliper soft: each unit of propensity beyond it costs so much, and no one is left
        out. Rosenbaum uses 1000.

    Returns
    -------
    Match
        Its ``study`` holds the matched sets, and its ``balance()`` compares the arms.

    References
    ----------
    Rosenbaum (2010), *Design of Observational Studies*, chapters 8 to 10.
    Yang, Small, Silber and Rosenbaum (2012), Biometrics 68, 628-636.

    Examples
    --------
    >>> people = pd.DataFrame({"t": [1, 1, 0, 0, 0], "x": [1, 5, 2, 5, 9], "y": [3, 8, 2, 6, 9]})
    >>> study = asm.Study("x -> {t y}; t -> y", asm.ATT("t", "y"), data=people)
    >>> sorted(asm.match(study).to_frame().index)
    [0, 1, 2, 3]
    """
    if not isinstance(study, Study):
        raise InputError(f"match takes a Study with data; got {type(study).__name__}")
    full = isinstance(controls, str) and check_choice("controls, as text,", controls, ["full"])
    plan = Plan(
        None if full else check_ratio("controls", controls),
        None if total_controls is None else check_count("total_controls", total_controls, 1),
        None if caliper is None else check_number("caliper", caliper, 0),
        check_choice("caliper_scale", caliper_scale, ("probability", "logit")),
        None
        if caliper_penalty is None
        else check_number("caliper_penalty", caliper_penalty, 0, 1e6),
        check_names("almost_exact", almost_exact),
        check_names("near_fine", near_fine),
    )
    if full and (plan.near_fine or plan.total):
        raise InputError(
            "Full matching uses every control, so near_fine and total_controls have nothing to "
            "choose. Drop them, or use controls=(min, max)."
        )
    optimal = optimal_match(study.problem, plan)
    matched = Study.of(replace(study.problem, data=optimal.data))
    return Match(matched, optimal.total_distance, optimal).labelled(study.problem.labels)
