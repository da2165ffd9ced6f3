"""The likelihood of a selection model along its parameter."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

import numpy as np
import pandas as pd
from scipy import special

from assumptio.display.digits import Rounding
from assumptio.display.tables import number
from assumptio.errors import InputError, Refused
from assumptio.language.declaration import check_choice, check_level, check_number
from assumptio.results.answer import Answer, Presentation
from assumptio.results.bounds import Interval
from assumptio.results.normal import quantile
from assumptio.results.sets import Pieces, union
from assumptio.results.surface import Surface

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLUMNS = ["c_y", "rho", "loglik", "estimate"]


@dataclass(frozen=True, repr=False)
class Fit(Answer):
    """The selection model at one point, where ``rho`` = c_y σ / sqrt(1 + c_y² σ²).

    ``estimate`` is the effect. Its ``se``, and those in the frame of coefficients, exist at a peak
    alone: they come from the observed information, or from a sandwich with weights or clusters.
    Where the profile gives no intervals, they are NaN.
    The recording equation is on Heckman's scale, where its error has variance 1.
    """

    loglik: float
    c_y: float
    rho: float
    sigma: float
    estimate: float
    se: float
    _coefficients: Callable[[], pd.DataFrame] = field(compare=False)
    _tabular = True

    def headline(self) -> str:
        error = "" if math.isnan(self.se) else f" (standard error {number(self.se)})"
        return (
            f"At c_y = {number(self.c_y)} (rho = {number(self.rho)}) the log-likelihood is "
            f"{self.loglik:.2f} and the estimate {number(self.estimate)}{error}."
        )

    def to_frame(self) -> pd.DataFrame:
        return self._coefficients()


@dataclass(frozen=True, repr=False)
class JointTest(Answer):
    """The likelihood-ratio test of c_y = 0, on a chi-square with one degree of freedom."""

    statistic: float
    p_value: float

    def headline(self) -> str:
        return (
            "Joint test of missingness at random and normality: likelihood ratio "
            f"{number(self.statistic, 3)}, p = {number(self.p_value, 2)}. A rejection cannot say which "
            "of the two fails; a skewed residual is enough."
        )

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame({"statistic": [self.statistic], "p_value": [self.p_value]})


class Fitter(Protocol):
    """What a profile asks of the engine, as the need arises."""

    genuine: bool
    dof: float
    objection: str | None

    def at_c(self, c_y: float) -> Fit: ...
    def at_rho(self, rho: float) -> Fit: ...
    def check_ratios(self) -> None: ...
    def above(self, of: str, level: float) -> Pieces: ...


def _frame(fits: Iterable[Fit], columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame([[getattr(fit, name) for name in columns] for fit in fits], columns=columns)


@dataclass(frozen=True, repr=False)
class Profile(Answer):
    """The normal selection model's likelihood over the whole range of c_y.

    The recorded data alone say nothing of c_y: the normal law does. ``peaks`` holds every interior
    peak, highest first. ``best`` is the highest point. If ``boundary``, that is no peak but the
    limit as rho reaches ±1, where recording is a hard cut on the outcome. ``at_random`` is the
    fit at c_y = 0. The frame is the scan, each row of which is the best fit at its ``rho``.

    Intervals and standard errors need a variable that moves recording only, or a declared
    :class:`Normal`.

    Source: Heckman (1979); Olsen (1982) for the scan.

    >>> x, noise, u = np.random.default_rng(0).normal(size=(3, 2000))
    >>> y = 0.6 * x + noise
    >>> table = pd.DataFrame({"x": x, "y": np.where(0.7 + 1.2 * y + u > 0, y, np.nan)})
    >>> assume = [asm.MissingAtRandom("y"), asm.Normal("y")]
    >>> study = asm.Study("x -> y", asm.ATE("x", "y"), data=table, assume=assume)
    >>> profile = study.relax(asm.OutcomeSelection()).profile()
    >>> profile.boundary, 0.6 in profile.interval(), 1.2 in profile.interval(of="c_y")
    (False, True, True)
    """

    best: Fit
    peaks: tuple[Fit, ...]
    boundary: bool
    at_random: Fit
    _scan: tuple[Fit, ...] = field(compare=False)
    _fitter: Fitter = field(compare=False)
    _surface: Surface = field(compare=False)

    def at(self, *, c_y: float | None = None, rho: float | None = None) -> Fit:
        """Return the best fit with c_y held, or with rho held; the two profiles differ."""
        if (c_y is None) == (rho is None):
            raise InputError("Hold one of the two, as in at(c_y=0.5) or at(rho=0.5).")
        if rho is None:
            return self._fitter.at_c(check_number("c_y", c_y))
        return self._fitter.at_rho(check_number("rho", rho, -1, 1, strict=True))

    def _check_identified(self) -> None:
        if self._fitter.objection:
            raise Refused(self._fitter.objection)

    def interval(self, level: float = 0.95, *, of: str = "effect") -> Interval:
        """Return the profile-likelihood set for the "effect", "c_y" or "rho", perhaps in pieces."""
        level = check_level(level)
        of = check_choice("of", of, ("effect", "c_y", "rho"))
        self._check_identified()
        covers = of if of == "effect" else f"parameter {of}"
        return Interval(self._fitter.above(of, level), level, covers)

    def wald(self, level: float = 0.95) -> Interval:
        """Return the effect's interval from the curvature at the highest peak, blind to any other."""
        self._check_identified()
        if self.boundary:
            raise Refused(
                "This is a boundary fit: the likelihood still climbs as |rho| reaches 1, so there "
                "is no peak to give a Wald interval. Use interval(), or model.at(c_y=...).ci()."
            )
        dof = np.inf if self._fitter.genuine else self._fitter.dof
        margin = quantile(level := check_level(level), 2, dof) * self.best.se
        ends = self.best.estimate - margin, self.best.estimate + margin
        return Interval(union([ends]), level, "effect")

    def test(self) -> JointTest:
        """Test missingness at random and normality together, by the likelihood ratio for c_y = 0."""
        self._fitter.check_ratios()
        statistic = max(2 * (self.best.loglik - self.at_random.loglik), 0.0)
        return JointTest(statistic, float(special.chdtrc(1, statistic)))

    def headline(self) -> str:
        best = self.best
        label = self._surface.basis.label
        where = f"at c_y = {number(best.c_y, 3)} (rho = {number(best.rho, 3)})"
        if self.boundary:
            where = f"at the boundary, rho = {best.rho:+.0f}"
        lines = [
            f"Selection model for the {label}: the likelihood is highest {where}.",
            f"The estimate there is {number(best.estimate, 3)}, against "
            f"{number(self.at_random.estimate, 3)} if outcomes are missing at random. Normality "
            "picks this point; the recorded data alone cannot.",
        ]
        if self.boundary:
            lines.append(
                "A boundary fit makes recording a hard cut on the outcome. It has no Wald interval, "
                "and the chi-square distribution of its likelihood ratios is only a guide."
            )
        if len(self.peaks) > 1:
            lines.append(f"The likelihood has {len(self.peaks)} peaks.")
        if self._fitter.objection:
            lines.append(f"No interval is given. {self._fitter.objection}")
        elif self._fitter.genuine:
            ends = self.interval().pieces
            lines.append(
                f"95% profile-likelihood interval: {Rounding.of(np.ravel(ends)).pieces(ends)}."
            )
        elif not self.boundary:
            ends = self.wald().pieces
            lines.append(
                f"95% Wald interval, with sandwich standard errors: {Rounding.of(ends[0]).pieces(ends)}."
            )
        if self._fitter.genuine:
            lines.append(self.test().headline())
        return "\n".join(lines)

    def summary_frame(self) -> pd.DataFrame:
        fits = [self.best] * self.boundary + [*self.peaks, self.at_random]
        frame = _frame(fits, _COLUMNS if self._fitter.objection else [*_COLUMNS, "se"])
        names = ["boundary"] * self.boundary + ["peak"] * len(self.peaks) + ["at random"]
        frame.insert(0, "fit", names)
        frame.insert(4, "below_best", self.best.loglik - frame["loglik"])
        if self.boundary:
            frame.loc[0, ["c_y", "rho"]] = np.sign(self.best.rho) * np.array([np.inf, 1.0])
        return frame

    def presentation(self) -> Presentation:
        return Presentation(
            "The selection model's likelihood",
            "The profile likelihood of the selection coefficient and, below it, the estimate.",
            "The likelihood's peaks, and the fit if outcomes are missing at random.",
            "We profiled the likelihood of the normal selection model (Heckman 1979) over its "
            "selection coefficient.",
            {"c_y": "selection coefficient", "rho": "ρ", "loglik": "log-likelihood"},
            height=4.6,
        )

    def to_frame(self) -> pd.DataFrame:
        return _frame(self._scan, _COLUMNS)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the likelihood along c_y and, on the same axis below it, the effect with its limits."""
        from assumptio.display.profiles import draw_profile

        unit = 1 / self.at_random.sigma
        marked = [*self.peaks, *[self.best] * self.boundary]
        places = np.arcsinh([0.0, *(fit.c_y / unit for fit in marked)])
        ends = np.arcsinh([self._scan[0].c_y / unit, self._scan[-1].c_y / unit])
        first, last = np.clip([min(places.min() - 0.7, -2), max(places.max() + 0.7, 2)], *ends)
        c_y = unit * np.sinh(np.union1d(np.linspace(first, last, 90), places))
        line = _frame(map(self._fitter.at_c, c_y), _COLUMNS)
        limits = self._surface.confidence(c_y[:, None], 0.95, 2)
        line = line.assign(ci_lower=limits.lower, ci_upper=limits.upper)
        has_set = self._fitter.genuine and not self._fitter.objection
        cut = self.best.loglik - quantile(0.95, 2) ** 2 / 2 if has_set else None
        basis = self._surface.basis
        return draw_profile(
            line, _frame(marked, _COLUMNS), ax, unit=unit, cut=cut, boundary=self.boundary,
            effect=basis.label, null=basis.null,
        )  # fmt: skip
