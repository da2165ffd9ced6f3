"""The set of effects at one point of a sensitivity space, and confidence sets for it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from assumptio.display.digits import is_point
from assumptio.display.tables import assignments, interval
from assumptio.errors import InputError, Refused
from assumptio.language.assumptions.base import Assumption
from assumptio.language.claims import Above, Below, Claim
from assumptio.language.declaration import check_choice, check_level
from assumptio.results.answer import Answer, Presentation
from assumptio.results.balance import Balance
from assumptio.results.conflict import MISFIT
from assumptio.results.programs import SingleSolves
from assumptio.results.protocols import (
    Diagnostics,
    DirectTests,
    IntervalMethods,
    MatchedDesign,
    Proofs,
)
from assumptio.results.sets import Pieces, Sets
from assumptio.results.surface import Sharpness, Surface
from assumptio_solvers.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from assumptio.results.proofs import Certificate, TrustedBounds, Witness

#: What a set that is no point is called, by its sharpness.
KINDS = {
    "sharp": "sharp bounds",
    "conservative": "conservative bounds",
    "inferential": "range of estimates",
    "searched": "found by search",
}


def check_claim(claim: object) -> Claim:
    """Return ``claim`` if it is one."""
    if not isinstance(claim, Claim):
        raise InputError(f"claim must be a claim, such as asm.Above(0); got {claim!r}")
    return claim


def side_of_null(lower: float, upper: float, null: float | None) -> Claim:
    """Return the claim that the effect is on the side of the null where most of a set lies."""
    if null is None:
        raise InputError(
            "This estimand has no null value; say what is claimed, as in claim=asm.Above(0.5)."
        )
    return Below(null) if lower + upper < 2 * null else Above(null)


@dataclass(frozen=True, repr=False)
class _Union(Answer):
    pieces: Pieces

    @property
    def empty(self) -> bool:
        return not self.pieces

    @property
    def lower(self) -> float:
        return self.pieces[0][0] if self.pieces else math.nan

    @property
    def upper(self) -> float:
        return self.pieces[-1][1] if self.pieces else math.nan

    def supports(self, claim: Claim) -> bool:
        """Whether the claim holds for every member. An empty set supports nothing."""
        return bool(check_claim(claim).holds(Sets.of([self.pieces]).margin(claim))[0])

    def __contains__(self, value: float) -> bool:
        return any(lower <= value <= upper for lower, upper in self.pieces)

    def _ends(self) -> pd.DataFrame:
        return pd.DataFrame(self.pieces or [(math.nan, math.nan)], columns=["lower", "upper"])


@dataclass(frozen=True, repr=False)
class Interval(_Union):
    """A confidence set, which ``covers`` the whole ``"set"`` or the ``"parameter"`` alone.

    Examples
    --------
    >>> interval = asm.published(2.0, se=0.5).bounds().ci()
    >>> 0 in interval, interval.level
    (False, 0.95)
    """

    level: float
    covers: str
    _around_point: bool = field(default=False, compare=False)

    def headline(self) -> str:
        kind = "interval" if len(self.pieces) == 1 else "set"
        targets = {"set": "the bounds as a whole", "parameter": "the effect itself"}
        target = (
            "" if self._around_point else f" for {targets.get(self.covers, f'the {self.covers}')}"
        )
        return f"{100 * self.level:g}% confidence {kind}{target}: {interval(self.pieces)}"

    def to_frame(self) -> pd.DataFrame:
        return self._ends().assign(level=self.level, covers=self.covers)


@dataclass(frozen=True, repr=False)
class Bounds(_Union):
    """The effects that the data and the assumptions allow: a union of intervals, perhaps empty.

    It is ``"sharp"`` when every member is the effect in some model that meets the assumptions,
    and ``"conservative"`` when it is only known to contain all such effects (Manski 2003). An
    ``"inferential"`` set comes from inverting a test. A ``"searched"`` one is what a numerical
    search of a region found, and may lack members.

    Attributes
    ----------
    lower, upper : float
        The least and the greatest member. Both are NaN if the set is empty.
    pieces : tuple of (float, float)
        The intervals that make up the set.
    sharpness, reason : str
        Whether the set is the tightest possible, and why.
    at : dict
        The parameters' values.

    References
    ----------
    Manski (2003). Partial Identification of Probability Distributions. Springer.

    Examples
    --------
    >>> bounds = asm.published(2.0, se=0.5).relax(asm.Confounder()).at(effect=4, imbalance=0.25)
    >>> bounds.ci()
    95% confidence interval: [0.02002, 1.98]
    """

    sharpness: Sharpness
    reason: str
    at: dict[str, float] = field(hash=False)
    _surface: Surface = field(compare=False)
    _point: Floats = field(compare=False)

    @classmethod
    def on(cls, surface: Surface, point: Floats, *, one_of_many: bool = False) -> Bounds:
        """Evaluate a surface at one point: by the study's own solver, unless it is ``one_of_many``."""
        solution = None if one_of_many else surface.part(SingleSolves).solution(point)
        sets, (sharpness, reason) = solution or (surface.sets(point[None]), surface.account(point))
        pieces = sets.pieces(0)
        if pieces and (unused := surface.basis.unused):
            if sharpness == "sharp":
                sharpness = "conservative"
                reason = f"Without that, it would be sharp: {reason}"
            names = ", ".join(map(repr, unused))
            reason = f"Unused by this method, which might narrow the set: {names}. {reason}"
        at = dict(zip(surface.names, point.tolist(), strict=True))
        reason = " ".join([reason, *surface.basis.notes])
        return cls(pieces, sharpness, reason, at, surface, point).labelled(surface.basis.labels)

    def supports(self, claim: Claim) -> bool:
        return super().supports(check_claim(claim).anchored(self._surface.centre))

    @property
    def kind(self) -> str:
        """What the set is, in words: a point is "identified", and other sets are bounds."""
        if self.empty:
            return ""
        if is_point(self.lower, self.upper) and self.sharpness != "searched":
            return "point estimate" if self.sharpness == "inferential" else "identified"
        return KINDS[self.sharpness]

    @property
    def estimator(self) -> str:
        """The method behind these numbers."""
        return self._surface.basis.estimator

    @property
    def unused(self) -> tuple[Assumption, ...]:
        """The assumptions that played no part."""
        return self._surface.basis.unused

    @property
    def notes(self) -> tuple[str, ...]:
        """What was done to the data or taken for granted; ``reason`` ends with these too."""
        return self._surface.basis.notes

    @property
    def diagnostics(self) -> dict[str, float]:
        """Statistics that the method customarily reports, such as a first-stage F."""
        return dict(self._surface.part(Diagnostics).diagnostics(self._point))

    @property
    def se(self) -> tuple[float, float] | None:
        """The standard errors of the lower and the upper end; for a ratio, of their logarithms.

        It is None unless the ends are asymptotically normal.
        """
        errors = None if self.empty else self._surface.standard_errors(self._point)
        return None if errors is None else (errors.lower, errors.upper)

    @property
    def dof(self) -> float | None:
        """The degrees of freedom that go with ``se``; infinite for the normal distribution."""
        errors = None if self.empty else self._surface.standard_errors(self._point)
        return None if errors is None else float(errors.dof)

    def ci(
        self, level: float = 0.95, covers: str | None = None, *, method: str | None = None
    ) -> Interval:
        """Return a two-sided confidence set.

        Parameters
        ----------
        level : float
            The confidence level.
        covers : {"set", "parameter"}, optional
            Whether it covers the whole identified set, or only the effect itself, which can make it
            shorter. The first is the default, except where a field's custom is the second, as in
            event studies.
        method : str, optional
            One of the family's ways of making intervals.

        Returns
        -------
        Interval
            It has ``lower`` and ``upper``, and ``value in interval`` works.

        References
        ----------
        Imbens and Manski (2004). Confidence intervals for partially identified parameters.
        Econometrica 72(6).

        Examples
        --------
        >>> round(asm.published(2.0, se=0.5).bounds().ci().lower, 2)
        1.02
        """
        level = check_level(level)
        surface = (
            self._surface if method is None else self._surface.part(IntervalMethods).using(method)
        )
        covers = check_choice("covers", covers or surface.covers, ("set", "parameter"))
        if covers == surface.covers:
            sets = surface.confidence(self._point[None], level, 2)
        elif covers == "set":  # to cover both of its ends is to cover it
            sets = surface.confidence(self._point[None], (1 + level) / 2, 2)
        else:
            sets = surface.parameter_confidence(self._point[None], level)
        return Interval(sets.pieces(0), level, covers, is_point(self.lower, self.upper))

    def p_value(self, claim: Claim | None = None) -> float:
        """Return the worst-case p-value against the claim's opposite.

        It is one-sided, except for a claim that could hold on either side.

        Parameters
        ----------
        claim : Claim, optional
            The default is the set's own side of the null. Fix it beforehand for a test that is
            truly one-sided.

        Returns
        -------
        float
            The p-value.
        """
        if claim is None:
            null = self._surface.basis.null
            claim = self._surface.root.part(MatchedDesign).side() or side_of_null(
                self.lower, self.upper, null
            )
        zone = check_claim(claim).zone
        points = self._point[None]
        direct = (
            self._surface.part(DirectTests).point_p_value(points, zone.lower)
            if zone.lower == zone.upper
            else None
        )
        if direct is not None:
            return float(direct[0])
        if self.empty:
            return 1.0
        if not zone.closed and self.supports(claim) and self.ci(0.5).pieces == self.pieces:
            return 0.0  # no noise, and the end may sit on the threshold
        sides = [
            float(self._surface.tails(points, value)[side][0])
            for side, value in enumerate((zone.upper, zone.lower))
            if np.isfinite(value)
        ]
        return min(1.0, len(sides) * min(sides))

    @property
    def balance(self) -> Balance | None:
        """How alike the matched arms are in their covariates; None if there are no matched sets."""
        balance = self._surface.root.part(MatchedDesign).balance()
        return None if balance is None else balance.labelled(self._labels)

    @property
    def inner(self) -> tuple[float, float] | None:
        """The least and the greatest effect known to be attained; None if none is known.

        The sharp bounds lie between these and ``lower`` and ``upper``, which are always proved.
        """
        if self.sharpness == "sharp" or self.empty:
            return None if self.empty else (self.lower, self.upper)
        return None if self.unused else self._surface.part(Proofs).attained(self._point)

    def witness(self, end: str) -> Witness:
        """Return a distribution that fits the data and the assumptions, and attains one bound.

        Parameters
        ----------
        end : {"lower", "upper"}
            Which bound.

        Returns
        -------
        Witness
            Its ``to_frame()`` holds the distribution.
        """
        return self._surface.part(Proofs).witness(
            self._point, check_choice("end", end, ("lower", "upper"))
        )

    def certificate(self) -> Certificate | TrustedBounds:
        """Return a proof of both ends, which its ``verify()`` checks without the solver.

        Returns
        -------
        Certificate or TrustedBounds
            The first is ``exact``: it holds multipliers of a linear program's constraints. The second
            rests on a search in floating point, and does not verify.
        """
        return self._surface.part(Proofs).certificate(self._point)

    @property
    def refutation(self) -> Any:
        """Why the set is empty, or was taken at the nearest fit; None if the data fit as they are."""
        if not self.empty and MISFIT not in self.diagnostics:
            return None
        conflict = self._surface.part(Diagnostics).refutation(self._point)
        return conflict.labelled(self._labels) if isinstance(conflict, Answer) else conflict

    def shadow_prices(self) -> pd.DataFrame:
        """Return the rate at which each end of a program's set moves as each assumption is relaxed.

        Returns
        -------
        pandas.DataFrame
            A row for each ``assumption``, with the slopes of the ``lower`` and the ``upper`` end
            ``per`` unit of a share, a slack or Lambda. A slope of 0 says that the end does not rest
            on the last bit of that assumption.

        Examples
        --------
        >>> table = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 1, 1]})
        >>> study = asm.Study("t -> y; t <-> y", asm.ATE("t", "y"), data=table, assume=asm.MTR())
        >>> study.bounds().shadow_prices()
          assumption    per  lower  upper
        0      MTR()  share   -1.0    0.0
        """
        return self._surface.part(SingleSolves).shadow_prices(self._point)

    def headline(self) -> str:
        where = f" at {assignments(self.at)}" if self.at else ""
        label = "" if self.empty else f" ({self.kind})"
        method = f"{self.estimator}. " if self.estimator else ""
        statement = f"{self._surface.basis.label}{where}: {interval(self.pieces)}{label}"
        return f"{statement}\n{method}{self.reason}"

    def presentation(self) -> Presentation:
        return Presentation(
            "The effect at stated values", "The effect, with its 95% confidence interval."
        )

    def to_frame(self) -> pd.DataFrame:
        ends = self._ends().assign(sharpness=self.sharpness)
        return pd.concat([pd.DataFrame(self.at, index=ends.index), ends], axis=1)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the set, with its 95% confidence limits where there are any.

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

        frame = self._ends().assign(sharpness=self.sharpness, label=assignments(self.at))
        try:
            limits = self.ci()
            frame = frame.assign(ci_lower=limits.lower, ci_upper=limits.upper)
        except Refused:
            pass
        basis = self._surface.basis
        return draw_bars(frame, ax, effect=basis.label, null=basis.null)
