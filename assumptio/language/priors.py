"""Priors that scipy lacks in the form in which epidemiologists state them."""

from typing import Any

import numpy as np

from assumptio.errors import InputError
from assumptio.language.declaration import Declaration, check_number, declaration
from assumptio_solvers.arrays import Floats


@declaration
class Trapezoid(Declaration):
    """A density that rises from ``least`` to ``low``, is flat up to ``high``, and falls to ``most``.

    Parameters
    ----------
    least, low, high, most : float
        In order. ``low == high`` gives a triangle.

    References
    ----------
    Fox, Lash and Greenland (2005), International Journal of Epidemiology 34, 1370-1376.

    Examples
    --------
    >>> float(asm.Trapezoid(0.7, 0.8, 0.9, 1.0).ppf(0.5).round(9))
    0.85
    """

    least: float
    low: float
    high: float
    most: float

    def __post_init__(self) -> None:
        names = "least", "low", "high", "most"
        corners = [check_number(name, getattr(self, name)) for name in names]
        if corners != sorted(corners) or corners[0] == corners[-1]:
            raise InputError(
                f"A Trapezoid's four corners must rise from left to right; got {corners}."
            )
        self._store(**dict(zip(names, corners, strict=True)))

    def ppf(self, shares: Any) -> Floats:
        """Return the quantiles at some shares."""
        shares = np.asarray(shares, dtype=float)
        height = 2 / (self.most + self.high - self.low - self.least)
        rise = self.low - self.least
        fall = self.most - self.high
        rising = self.least + np.sqrt(2 * shares * rise / height)
        flat = (self.least + self.low) / 2 + shares / height
        falling = self.most - np.sqrt(2 * (1 - shares) * fall / height)
        return np.select(
            [shares < height * rise / 2, shares > 1 - height * fall / 2], [rising, falling], flat
        )
