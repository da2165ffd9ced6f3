"""Conclusions about an effect. A claim holds for a set when it holds for every member."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from assumptio.errors import Refused
from assumptio.language.declaration import Declaration, check_number, declaration
from assumptio_solvers.arrays import Floats, Mask


@dataclass(frozen=True)
class Zone:
    """An interval of effects that would overturn a claim; ``closed`` counts its ends in."""

    lower: float
    upper: float
    closed: bool = True


class Claim(Declaration):
    """A statement about the effect. Most say that it stays out of some interval, the ``zone``.

    One that does not sets ``zonal`` to False and overrides :meth:`margin`.

    Examples
    --------
    >>> asm.Above(1).margin(np.array([3.0]), np.array([5.0]))
    array([2.])
    """

    zonal: ClassVar[bool] = True

    @property
    def zone(self) -> Zone:
        raise Refused(f"This needs a claim such as Above(0), not {type(self).__name__}.")

    @property
    def strict(self) -> bool:
        """Whether a margin of exactly zero overturns it."""
        return self.zonal and self.zone.closed

    def anchored(self, estimate: Callable[[], float]) -> "Claim":
        """Return the claim, told the baseline estimate if it is stated relative to that."""
        return self

    @property
    def words(self) -> str:
        """The claim as it completes "the effect ..."."""
        raise NotImplementedError

    def margin(self, lower: Floats, upper: Floats) -> Floats:
        """Return how far each interval is from the zone: negative if it reaches in."""
        zone = self.zone
        with np.errstate(invalid="ignore"):
            margin = np.fmax(lower - zone.upper, zone.lower - upper)
        return np.where(np.isnan(lower), np.nan, np.where(np.isnan(margin), -np.inf, margin))

    def holds(self, margin: Floats) -> Mask:
        """Read margins as verdicts. An empty set, whose margin is NaN, supports no claim."""
        return margin > 0 if self.strict else margin >= 0


@declaration
class Threshold(Claim):
    """A claim that compares the effect with one value."""

    value: float
    _phrase: ClassVar[str]

    def __post_init__(self) -> None:
        self._store(value=check_number("A claim's threshold", self.value))

    @property
    def words(self) -> str:
        return f"{self._phrase} {self.value:g}"


@declaration
class Above(Threshold):
    """The effect is strictly greater than ``value``.

    Parameters
    ----------
    value : float
        On the effect's own scale.

    Examples
    --------
    >>> model = asm.published(2.0).relax(asm.Bias(asm.Parameter("bias")))
    >>> model.tipping_point(claim=asm.Above(0.5)).at
    {'bias': 1.5}
    """

    _phrase = "is above"

    @property
    def zone(self) -> Zone:
        return Zone(-np.inf, self.value)


@declaration
class Below(Threshold):
    """The effect is strictly less than ``value``.

    Parameters
    ----------
    value : float
        On the effect's own scale.

    Examples
    --------
    >>> asm.published(2.0).bounds().supports(asm.Below(2))
    False
    """

    _phrase = "is below"

    @property
    def zone(self) -> Zone:
        return Zone(self.value, np.inf)


@declaration
class AtLeast(Threshold):
    """The effect is ``value`` or more.

    Parameters
    ----------
    value : float
        On the effect's own scale.

    Examples
    --------
    >>> asm.published(2.0).bounds().supports(asm.AtLeast(2))
    True
    """

    _phrase = "is at least"

    @property
    def zone(self) -> Zone:
        return Zone(-np.inf, self.value, closed=False)


@declaration
class AtMost(Threshold):
    """The effect is ``value`` or less.

    Parameters
    ----------
    value : float
        On the effect's own scale.

    Examples
    --------
    >>> asm.published(2.0).bounds().supports(asm.AtMost(2))
    True
    """

    _phrase = "is at most"

    @property
    def zone(self) -> Zone:
        return Zone(self.value, np.inf, closed=False)


@declaration
class Excludes(Threshold):
    """The effect is not ``value``, on whichever side: the claim for a set in several pieces.

    Parameters
    ----------
    value : float
        On the effect's own scale.

    Examples
    --------
    >>> asm.published(-2.0).bounds().supports(asm.Excludes(0))
    True
    """

    _phrase = "is not"

    @property
    def zone(self) -> Zone:
        return Zone(self.value, self.value)
