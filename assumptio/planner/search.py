"""Find where a claim is first overturned along a route, by the surest means available."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from assumptio.planner.paths import Route
from assumptio.planner.question import Question
from assumptio.planner.walk import FARTHEST, Walk
from assumptio.results.protocols import ClosedForms
from assumptio.results.tipping import Guarantee
from assumptio.work import progress
from assumptio_solvers.arrays import Floats, Integers, Mask

_SCAN_STEPS, _SLOW_STEPS = 256, 76  # the second where each confidence set takes many solves
_DIPS = 8  # how many of a scan's lowest local minima are followed down
_TOUCH = 1e-10  # a dip this near the threshold, relative to the margins around it, reaches it


@dataclass(frozen=True)
class Search:
    """What was learnt along one route.

    ``feasible_from`` is NaN if every set is empty. ``failure`` is the first distance at which
    the claim fails: infinite if there is proved to be none, NaN if none was seen.
    """

    feasible_from: float
    failure: float
    guarantee: Guarantee
    crossings: tuple[float, ...] = ()
    resolution: float | None = None
    notes: tuple[str, ...] = ()


def _filled(margins: Floats) -> Mask:
    return ~np.isnan(margins)


def _first_set(walk: Walk) -> tuple[float, float]:
    """Return the first distance with a set that is not empty, and its margin, if sets are nested."""
    if not np.isnan(margin := walk.margin(0.0)):
        return 0.0, margin
    start = walk.first(_filled, 0.0, margin)
    return start, np.nan if np.isnan(start) else walk.margin(start)


def _bracket(walk: Walk) -> Search:
    question = walk.question
    route = walk.route
    start, margin = _first_set(walk)
    if np.isnan(start):
        return Search(np.nan, np.nan, "monotone")
    if question.fails(np.array(margin)):
        return Search(start, start, "monotone", (start,))
    if (known := _told(walk)) is not None:
        return Search(
            start, max(known, start), "exact", (max(known, start),) * bool(known < np.inf)
        )
    if not np.isnan(failure := walk.first(question.fails, start, margin)):
        return Search(start, failure, "monotone", (failure,))
    endless = route.end > FARTHEST
    if endless and question.surface.reaches_infinity and route.legs:
        endless = bool(question.fails(walk.margins(np.array([np.inf])))[0])
    notes = (f"It holds up to distance {FARTHEST:g}.",) * endless
    return Search(start, np.nan if endless else np.inf, "monotone", notes=notes)


def _told(walk: Walk) -> float | None:
    """Ask the surface itself for the first failure, leg by leg."""
    question = walk.question
    if not question.claim.zonal:
        return None
    for leg in walk.route.legs:
        steps = question.surface.part(ClosedForms).exact_tipping(
            leg.origin, leg.direction, question.claim, question.level, question.sides
        )
        if steps is None:
            return None
        if steps < np.inf and leg.start + steps <= leg.end:
            return leg.start + steps
    return np.inf if walk.route.legs else None


def read_samples(
    walk: Walk, s: Floats, margins: Floats, exact: Mask, guarantee: Guarantee
) -> Search:
    """Turn ordered samples into a result. ``exact`` marks those that are themselves crossings."""
    filled = _filled(margins)
    fails = walk.question.fails(margins)
    if not filled.any():
        return Search(np.nan, np.nan, guarantee)

    def locate(test: Callable[[Floats], Mask], after: Integers) -> Floats:
        crossed_at = np.where(exact[after - 1], s[after - 1], s[after])
        if (loose := ~exact[after - 1] & ~exact[after]).any():
            ends = np.array([after[loose] - 1, after[loose]])
            crossed_at[loose] = walk.changes(test, s[ends[0]], s[ends[1]], margins[ends])
        return crossed_at

    opening = int(np.argmax(filled))
    start = float(locate(_filled, np.array([opening]))[0]) if opening else 0.0
    # A change of verdict across a stretch of empty sets counts where the sets resume.
    kept = np.flatnonzero(filled)
    turns = kept[1:][fails[kept[1:]] != fails[kept[:-1]]]
    resumed = turns[~filled[turns - 1] & ~fails[turns]]
    crossings = [
        *[start] * bool(fails[opening]),
        *locate(walk.question.fails, np.setdiff1d(turns, resumed)).tolist(),
        *locate(_filled, resumed).tolist(),
    ]
    ordered = tuple(sorted(set(crossings)))
    gaps = ("Later on the path, some sets are empty.",) * bool(
        (~filled[opening:] & ~exact[opening:]).any()
    )
    unseen = np.inf if guarantee == "exact" else np.nan
    return Search(start, ordered[0] if ordered else unseen, guarantee, ordered, notes=gaps)


def _follow_dips(walk: Walk, s: Floats, margins: Floats) -> tuple[Floats, Floats, Mask]:
    """Follow the lowest local minima down, in case one reaches the threshold between samples."""
    padded = np.concatenate([[np.inf], np.nan_to_num(margins, nan=np.inf, posinf=np.inf), [np.inf]])
    middle = padded[1:-1]
    sides = np.array([padded[:-2], padded[2:]])
    dips = np.flatnonzero(
        (middle > 0) & (middle <= sides.min(axis=0)) & (middle < sides.max(axis=0))
    )
    if walk.slow:  # only those that have already fallen half of the way
        dips = dips[np.nan_to_num(sides, posinf=0.0).max(axis=0)[dips] > 2 * middle[dips]]
    dips = dips[np.argsort(middle[dips])[:_DIPS]]
    dips = dips[(dips < len(s) - 1) | (walk.route.end <= FARTHEST)]
    if not dips.size:
        return np.empty(0), np.empty(0), np.empty(0, bool)
    around = np.array([np.maximum(dips - 1, 0), np.minimum(dips + 1, len(s) - 1)])
    left, right = s[around]
    rows = np.arange(len(dips))
    scale = np.nan_to_num(np.fmax(*margins[around]), posinf=0.0)
    for _ in range(20):
        grid = np.linspace(left, right, 9, axis=1)
        sampled = walk.margins(grid.ravel()).reshape(grid.shape)
        best = np.nan_to_num(sampled, nan=np.inf).argmin(axis=1)
        lowest = grid[rows, best]
        depth = sampled[rows, best]
        left = grid[rows, np.maximum(best - 1, 0)]
        right = grid[rows, np.minimum(best + 1, 8)]
        # Stop once no dip is still falling fast enough to arrive.
        if not (np.nan_to_num(np.ptp(sampled, axis=1), nan=np.inf) > 0.02 * depth)[depth > 0].any():
            break
    touches = (depth > 0) & (depth <= _TOUCH * scale) & walk.question.claim.strict
    return lowest, np.where(touches, 0.0, depth), touches


def _scan(walk: Walk) -> Search:
    end = walk.route.end
    steps = _SLOW_STEPS if walk.slow else _SCAN_STEPS
    if end <= FARTHEST:
        near = end * np.geomspace(1e-8, 1 / steps, 16, endpoint=False)
        s = np.union1d(np.linspace(0, end, steps + 1), near)
        resolution = end / steps
        notes: tuple[str, ...] = ()
    else:
        s = np.union1d(np.geomspace(1e-9, FARTHEST, 43), np.geomspace(1e-3, 1e3, steps - 15))
        s = np.append(0.0, s)
        resolution = 10 ** (6 / (steps - 16)) - 1
        notes = (
            f"The path has no end: the resolution is a share of the distance from 0.001 to 1,000, "
            f"and the scan is coarser outside that, up to {FARTHEST:g}.",
        )
    margins = walk.margins(s)
    with np.errstate(invalid="ignore"):
        lowest, depth, touches = _follow_dips(walk, s, margins)
    s, unique = np.unique(np.append(lowest, s), return_index=True)
    exact = np.append(touches, np.zeros(len(margins), bool))[unique]
    scanned = read_samples(walk, s, np.append(depth, margins)[unique], exact, "scanned")
    unseen = np.isnan(scanned.failure)
    return replace(scanned, resolution=resolution, notes=scanned.notes + notes * bool(unseen))


def search(question: Question, route: Route) -> Search:
    """Isolate the roots of a closed form; else bracket if the sets are nested; else scan."""
    with progress("Searching", 40 if route.outward and question.monotone else 160) as advance:
        return _search(Walk(question, route, advance))


def _search(walk: Walk) -> Search:
    question = walk.question
    route = walk.route
    if route.legs and (ends := question.ends()) is not None:
        from assumptio.planner.isolation import isolate

        if (samples := isolate(walk, ends)) is not None:
            return read_samples(walk, *samples, "exact")
    if route.outward and question.monotone:
        return _bracket(walk)
    result = _scan(walk)
    if np.isnan(result.feasible_from) or (known := _told(walk)) is None:
        return result
    later = [s for s in result.crossings if s > known * (1 + 1e-6)]
    return Search(result.feasible_from, known, "exact", (known, *later) if known < np.inf else ())
