"""A safety constraint as a claim."""

from collections.abc import Callable
from dataclasses import KW_ONLY, replace
from typing import Any

import numpy as np

from assumptio.errors import InputError
from assumptio.language.claims import Claim
from assumptio.language.declaration import check_number, declaration
from assumptio_solvers.arrays import Floats


def _frozen(role: str, values: Any, most_axes: int) -> Any:
    def nest(part: Any) -> Any:
        return tuple(map(nest, part)) if isinstance(part, list) else part

    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if not np.isfinite(array).all() or not array.size or array.ndim > most_axes:
        raise InputError(
            f"{role} must be finite numbers on at most {most_axes} axes; got {values!r}"
        )
    return nest(array.tolist())


@declaration
class Barrier(Claim):
    """Some action u, no longer than ``u_max``, keeps ``drift + gradient' B u >= -slack`` for every B.

    This is a control barrier condition. For a plan of several steps, give ``gradient`` a row for
    each step, and the other arguments one entry for each step or one for all.

    Parameters
    ----------
    gradient : array
        The gradient of the barrier function in the states.
    channel : array, optional
        A (states, levers) matrix. B is any matrix whose distance from it, in operator norm, is at
        most the set's greatest distance from ``around``. Without it there is one lever, and B is
        the model's effect.
    drift : float or array
        The change in the barrier function if nothing is done.
    u_max : float
        The greatest length of an action.
    slack : float or array
        The fall that is allowed.
    relative : bool
        Whether to read the distance as a share of the norm of the first step's channel.
    around : float, optional
        The default is the baseline estimate.

    References
    ----------
    Ames, Xu, Grizzle and Tabuada (2017). Control barrier function based quadratic programs for
    safety critical systems. IEEE Transactions on Automatic Control 62(8).

    Examples
    --------
    >>> safe = asm.Barrier([1, 2], [[1, 0.5], [-0.2, 0.8]], drift=-2, slack=0.5, u_max=1.5)
    >>> model = asm.published(1.0).relax(asm.FixedGap(1))
    >>> round(model.tipping_point(claim=safe).at["odds"], 4)
    3.2509
    """

    gradient: Any
    channel: Any = None
    _: KW_ONLY
    drift: Any
    u_max: float
    slack: Any = 0.0
    relative: bool = False
    around: float | None = None
    zonal = False

    def __post_init__(self) -> None:
        self._store(
            gradient=_frozen("gradient", self.gradient, 2),
            channel=None if self.channel is None else _frozen("channel", self.channel, 3),
            drift=_frozen("drift", self.drift, 1),
            slack=_frozen("slack", self.slack, 1),
            u_max=check_number("u_max", self.u_max, 0, strict=True),
        )
        gradient = np.atleast_2d(self.gradient)
        channel = np.atleast_2d(1.0 if self.channel is None else self.channel)
        if channel.shape[-2] != gradient.shape[1] or (self.relative and self.channel is None):
            raise InputError(
                f"The gradient has {gradient.shape[1]} states, so channel must be a matrix with that "
                "many rows and a column for each lever."
            )
        counts = {
            len(gradient),
            np.size(self.drift),
            np.size(self.slack),
            len(channel) if channel.ndim == 3 else 1,
        }
        if len(counts - {1}) > 1:
            raise InputError(
                f"The parts of the plan disagree on its number of steps: {sorted(counts - {1})}"
            )

    @property
    def words(self) -> str:
        return "is known well enough to certify the barrier"

    def anchored(self, estimate: Callable[[], float]) -> Claim:
        unset = self.channel is not None and self.around is None
        return replace(self, around=estimate()) if unset else self

    def leverage(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """Return B' gradient, shaped (sets, steps, levers), and the radius on its length."""
        gradient = np.atleast_2d(self.gradient)
        with np.errstate(invalid="ignore"):
            middle = (lower + upper) / 2
            centre = middle if self.channel is None or self.around is None else self.around
            reach = np.nan_to_num(
                np.maximum(upper - centre, centre - lower), nan=np.inf, posinf=np.inf
            )
        if self.channel is None:
            # The end nearest zero decides, so an endless far end does no harm.
            bounded = np.isfinite(middle)
            push = np.where(bounded, middle, np.clip(0.0, lower, upper))[:, None, None] * gradient
            reach = np.where(bounded, reach, 0.0)
        else:
            channel = np.array(self.channel, ndmin=3)
            reach = reach * (np.linalg.norm(channel[0], 2) if self.relative else 1.0)
            push = np.tile((gradient[:, None, :] @ channel)[:, 0], (len(lower), 1, 1))
        length = np.linalg.norm(gradient, axis=1)
        return push, np.where(length > 0, reach[:, None], 0.0) * length

    def guaranteed(self, lower: Floats, upper: Floats) -> Floats:
        """Return the best guaranteed ``drift + gradient' B u``, for each set and step."""
        push, radius = self.leverage(lower, upper)
        return np.add(self.drift, np.maximum(np.linalg.norm(push, axis=2) - radius, 0) * self.u_max)

    def margin(self, lower: Floats, upper: Floats) -> Floats:
        return np.where(
            np.isnan(lower), np.nan, (self.guaranteed(lower, upper) + self.slack).min(axis=1)
        )
