"""Act on a set of effects. The rules need only the set, so they serve every model."""

from dataclasses import astuple
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from assumptio.errors import InputError, Refused
from assumptio.language.barrier import Barrier
from assumptio.language.claims import Above, Claim
from assumptio.language.declaration import check_choice, declaration
from assumptio.language.losses import Asymmetric, Loss, Move, Quadratic
from assumptio.planner.paths import Path
from assumptio.planner.question import Question
from assumptio.planner.tipping import curve, tipping_point
from assumptio.results.bounds import Bounds
from assumptio.results.decision import Decision, Safeguard
from assumptio.results.surface import Surface
from assumptio.results.tipping import TippingPoint
from assumptio_solvers import minimax
from assumptio_solvers.arrays import Floats


@declaration
class WholeMove(Claim):
    """Minimax regret makes all of the move."""

    cost: float
    noise: float
    zonal = False

    @property
    def words(self) -> str:
        return "justifies the whole move"

    def margin(self, lower: Floats, upper: Floats) -> Floats:
        with np.errstate(invalid="ignore"):
            value = (lower + upper) / 2 - self.cost
            spare = np.minimum(
                minimax.whole_move_reach(value, self.noise) - (upper - lower) / 2, value
            )
        return np.where(np.isfinite(lower) & np.isfinite(upper), spare, lower - self.cost)


def _noise(surface: Surface, point: Floats) -> tuple[float, tuple[str, ...]]:
    """Return the ends' mean standard error, as the distance to one-sided limits at one sigma."""
    try:
        limits = surface.confidence(point[None], float(special.ndtr(1.0)), 1)
    except Refused as reason:
        return 0.0, (f"Sampling noise is left out. {reason}",)
    sets = surface.sets(point[None])
    with np.errstate(invalid="ignore"):
        errors = np.concatenate([sets.lower - limits.lower, limits.upper - sets.upper])
    errors = errors[np.isfinite(errors)]
    return (max(float(errors.mean()), 0.0) if errors.size else 0.0), ()


def _move(values: Floats, estimate: float, noise: float, regret: bool) -> tuple[float, ...]:
    """Return the share, its worst case, the plug-in share, its worst case, and the premium."""
    low = float(values[0, 0])
    high = float(values[-1, 1])
    plug_in = float(estimate >= 0)
    if not regret:
        share = float(low > 0)
        worst = min(-low, 0.0)
        plug_in_worst = -low if plug_in else 0.0
    elif np.isfinite(high - low):
        share, worst = minimax.share_of_move((low + high) / 2, (high - low) / 2, noise)
        plug_in_worst = minimax.sign_rule_regret(max(high - estimate, estimate - low), noise)
    else:
        # Only acting toward the endless side keeps regret finite; with two such sides, nothing does.
        share = float(np.isfinite(low))
        worst = max(-low if share else high, 0.0)
        plug_in_worst = worst if plug_in == share else np.inf
    return share, worst, plug_in, plug_in_worst, (plug_in - share) * estimate


def _choose(
    loss: Loss, pieces: Floats, estimate: float, noise: float, regret: bool
) -> tuple[float, ...]:
    if isinstance(loss, Move):
        return _move(pieces - (loss.cost or 0.0), estimate - (loss.cost or 0.0), noise, regret)
    kind: Any = minimax.QuadraticRule if isinstance(loss, Quadratic) else minimax.AsymmetricRule
    rule = kind(*astuple(loss))  # type: ignore[call-overload]
    action = rule.best(pieces, regret)
    plug_in = rule.informed(estimate)
    premium = rule.cost(action, np.array(estimate)) - rule.cost(plug_in, np.array(estimate))
    return (
        action,
        rule.worst(action, pieces, regret),
        plug_in,
        rule.worst(plug_in, pieces, regret),
        premium,
    )


def _estimate(surface: Surface, pieces: Floats) -> float:
    """Return the baseline estimate; failing that, the set's middle or its member nearest zero."""
    low = float(pieces[0, 0])
    high = float(pieces[-1, 1])
    options = surface.centre(), (low + high) / 2, float(np.clip(0.0, low, high))
    return next(value for value in options if np.isfinite(value))


def _along(
    surface: Surface, loss: Loss | Barrier, criterion: str, aim: Claim | None, path: Path | None
) -> tuple[pd.DataFrame, str, str]:
    """Return the action along a path, the column that runs along it, and that axis's name.

    The action starts to change where ``aim`` is lost.
    """
    walked = curve(surface, path, None, aim, points=81, past=4.0)
    frame = walked.to_frame()
    actions = [
        np.nan if np.isnan(lower) else decide(surface, loss, criterion, point).action
        for lower, point in zip(frame["lower"], frame[surface.names].to_numpy(), strict=True)
    ]
    sizes = [np.linalg.norm(action) if np.ndim(action) else action for action in actions]
    return pd.DataFrame({walked.x: frame[walked.x], "action": sizes}), walked.x, walked.axis


def _whole_move(surface: Surface, claim: Claim | None, path: Path | None) -> TippingPoint:
    if claim is None:
        raise InputError("Only a Move is made in whole or in part.")
    return tipping_point(Question(surface, claim), path)


def _safeguard(surface: Surface, barrier: Barrier, bounds: Bounds) -> Safeguard:
    ends = np.array([bounds.lower]), np.array([bounds.upper])
    (push,), (radius,), (margin,) = *barrier.leverage(*ends), barrier.guaranteed(*ends)
    steps = max(len(margin), np.size(barrier.slack))
    push, channel = np.broadcast_to(push, (steps, push.shape[1])), np.linalg.norm(push, axis=1)
    # Once the radius swallows the channel, acting cannot improve the guarantee.
    action = (
        push
        * np.where(channel > radius, barrier.u_max / np.where(channel, channel, 1), 0.0)[:, None]
    )
    deficit = -np.add(barrier.slack, barrier.drift) / barrier.u_max
    threshold = np.where(
        deficit <= 0, np.inf, np.where(deficit > channel, np.nan, channel - deficit)
    )
    columns = {"channel": channel, "radius": radius, "threshold": threshold, "margin": margin}
    frame = pd.DataFrame({name: np.broadcast_to(values, steps) for name, values in columns.items()})
    frame["certified"] = frame["margin"] + np.asarray(barrier.slack) >= 0
    return Safeguard(
        action[0] + 0.0 if steps == 1 else action + 0.0,
        bounds,
        frame,
        partial(_along, surface, barrier, "worst", barrier),
    )


def decide(
    surface: Surface, loss: Loss | Barrier, criterion: str, point: Floats
) -> Decision | Safeguard:
    """Return the minimax action for the set at one point."""
    regret = check_choice("criterion", criterion, ("worst", "regret")) == "regret"
    if not isinstance(loss, Quadratic | Asymmetric | Move | Barrier):
        raise InputError(
            f"A loss is Quadratic, Asymmetric or Move, or else a Barrier; got {loss!r}"
        )
    bounds = Bounds.on(surface, point)
    if bounds.empty:
        raise Refused(
            "The set is empty: no effect fits both the data and the assumptions here, so no action "
            "can be judged. Relax further, or drop an assumption; at().refutation names the conflict."
        )
    if isinstance(loss, Barrier):
        return _safeguard(surface, loss.anchored(surface.centre), bounds)  # type: ignore[arg-type]
    noise, notes = _noise(surface, point) if regret and isinstance(loss, Move) else (0.0, ())
    whole: Claim | None = None
    if isinstance(loss, Move):
        cost = (surface.basis.null or 0.0) if loss.cost is None else loss.cost
        loss = Move(cost)
        whole = WholeMove(cost, noise) if regret else Above(cost)
    pieces = np.array(bounds.pieces)
    if not np.isfinite(pieces).all():
        notes += (
            "The set is unbounded, so the action is the one that risks least on its endless side.",
        )
    action, worst, plug_in, plug_in_worst, premium = (
        float(value) + 0.0
        for value in _choose(loss, pieces, _estimate(surface, pieces), noise, regret)
    )
    return Decision(
        action,
        worst,
        plug_in,
        plug_in_worst,
        premium,
        criterion,
        bounds,
        notes,
        partial(_along, surface, loss, criterion, whole),
        partial(_whole_move, surface, whole),
    )
