"""Tipping points and curves along a path."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd

from assumptio.display.tables import number
from assumptio.errors import Refused
from assumptio.language.claims import Claim
from assumptio.language.declaration import check_count, check_level, check_number
from assumptio.planner.grid import tabulate
from assumptio.planner.paths import Path, Route, routes_of
from assumptio.planner.question import Question, default_claim, values_of
from assumptio.planner.search import Search, search
from assumptio.results.bounds import Bounds
from assumptio.results.protocols import DirectTests
from assumptio.results.surface import Surface
from assumptio.results.tipping import Curve, Status, TippingPoint
from assumptio_solvers.arrays import Floats


def _status(result: Search) -> Status:
    if np.isnan(result.feasible_from):
        return "refuted"
    if np.isnan(result.failure):
        return "not_found"
    return "never" if np.isinf(result.failure) else "found"


def tipping_along(question: Question, route: Route) -> TippingPoint:
    """Search one route."""
    result = search(question, route)
    status = _status(result)
    at = None
    touches = False
    bounds = None
    if status == "found":
        point = route.points(np.array([result.failure]))
        at = values_of(question.surface, point[0])
        bounds = partial(Bounds.on, question.surface, point[0], one_of_many=True)
        # A claim that holds at the very start, and fails just after, is lost there, not already.
        if result.failure <= result.feasible_from:
            margin = question.margins(point)
            if not question.claim.holds(margin)[0]:
                status = "already"
                touches = bool(margin[0] == 0)
    return TippingPoint(
        status,
        at,
        result.failure,
        result.feasible_from,
        () if status == "already" and len(result.crossings) == 1 else result.crossings,
        result.guarantee,
        question.claim,
        question.level,
        question.sides == 1,
        route.words,
        result.resolution,
        (*route.notes, *result.notes, *filter(None, [question.surface.basis.caveat])),
        touches=touches,
        _bounds=bounds,
    )


def _nearest_of(results: list[TippingPoint]) -> int:
    """Pick the direction that decides: the nearest crossing, else the least certain verdict."""
    rank = {"already": 0, "found": 0, "not_found": 1, "never": 2, "refuted": 3}
    keys = [(rank[each.status], np.nan_to_num(each.distance)) for each in results]
    return keys.index(min(keys))


def tipping_point(question: Question, path: Path | None) -> TippingPoint:
    """Search a path or, for a lone parameter, both directions."""
    routes = routes_of(question.surface, path, lambda: question.claim)
    results = [tipping_along(question, route) for route in routes]
    best = results[_nearest_of(results)]
    others = [each for each in results if each is not best]
    notes = [
        f"It is also lost at distance {number(each.distance)} with {each.path}."
        for each in others
        if each.status == "found" and best.status == "found"
    ]
    if scanned := [each for each in others if each.guarantee == "scanned"]:
        best = replace(
            best, guarantee="scanned", resolution=best.resolution or scanned[0].resolution
        )
    draw = partial(
        curve, question.surface, path, question.level, question.claim, question.sides == 1
    )
    tip = replace(best, notes=(*best.notes, *notes), _curve=draw)
    return tip.labelled(question.surface.basis.labels)


def _customary_end(route: Route, tipping: list[float], past: float, extent: float) -> float:
    """Show a path whole if the user gave its end; else stop short of any pole at the edge."""
    if route.whole:
        return route.end
    wanted = past * max(tipping, default=0.0) or extent
    return wanted if wanted < route.end else max(0.99 * route.end, *tipping, 0.0)


def _tips_to_mark(
    surface: Surface,
    routes: list[Route],
    claim: Claim | None,
    level: float | None,
    one_sided: bool,
    known: Sequence[TippingPoint],
) -> tuple[int, dict[str, TippingPoint]]:
    """Return the route that decides, and the tipping points found on it, by their labels."""
    if claim is None and surface.basis.null is None:
        return 0, {}
    question = Question.of(surface, claim, None)
    results = [_recalled(known, question, route) for route in routes]
    chosen = _nearest_of(results)
    tips = {"estimate overturned": results[chosen]}
    if level is not None:
        with_confidence = Question.of(surface, question.claim, level, one_sided)
        tips["confidence interval overturned"] = _recalled(known, with_confidence, routes[chosen])
    return chosen, {label: tip for label, tip in tips.items() if tip.status == "found"}


def _table(
    surface: Surface, stops: Floats, claim: Claim | None, level: float | None, one_sided: bool
) -> tuple[pd.DataFrame, float | None]:
    """Tabulate the sets, and return the level too: None for a test that cannot be inverted."""
    try:
        return tabulate(surface, stops, level, 1 if one_sided else 2), level
    except Refused:
        if level is None:
            raise
        tests = surface.part(DirectTests)
        if tests.margins(stops[:1], claim or default_claim(surface), level, 2) is None:
            raise
        return tabulate(surface, stops, None), None


def _moving_as_one(surface: Surface, route: Route, stops: Floats) -> list[str]:
    """Name the parameters that move, if they do so as one: a better axis than the distance."""
    moves = np.ptp(stops, axis=0) > 0
    if len(route.legs) != 1 or not moves.any() or np.ptp(stops[:, moves], axis=1).any():
        return []
    return list(compress(surface.names, moves))


def _recalled(known: Sequence[TippingPoint], question: Question, route: Route) -> TippingPoint:
    same = [tip for tip in known if (tip.level, tip.path) == (question.level, route.words)]
    return same[0] if same else tipping_along(question, route)


def curve(
    surface: Surface,
    path: Path | None,
    level: float | None,
    claim: Claim | None = None,
    one_sided: bool = False,
    end: float | None = None,
    points: int = 101,
    past: float = 1.5,
    known: Sequence[TippingPoint] = (),
) -> Curve:
    """Tabulate a path, by default to ``past`` times its tipping point, which is marked.

    Tipping points that are ``known`` for this path and this claim are not searched for again.
    """
    level = None if level is None else check_level(level)
    routes = routes_of(surface, path, lambda: claim or default_claim(surface))
    chosen, tips = _tips_to_mark(surface, routes, claim, level, one_sided, known)
    route = routes[chosen]
    if end is None:
        extent = surface.root.extent if path is None else Surface.extent
        end = _customary_end(route, [tip.distance for tip in tips.values()], past, extent)
    end = min(check_number("end", end, 0, route.end * (1 + 1e-9)), route.end)
    distances = np.linspace(0, end, check_count("points", points, 2, 100_000))
    stops = route.points(distances)
    if len(routes) == 2 and not tips:  # neither direction decides, so both are shown
        back = routes[1 - chosen]
        stops = np.vstack([back.points(np.minimum(distances[:0:-1], 0.99 * back.end)), stops])
        distances = np.concatenate([-distances[:0:-1], distances])
    frame, level = _table(surface, stops, claim, level, one_sided)

    moving = _moving_as_one(surface, route, stops)
    if "distance" not in surface.names:
        frame = pd.concat([pd.DataFrame({"distance": distances}), frame], axis=1)
    elif not moving:
        raise Refused(
            "A curve's column 'distance' would hide the parameter of that name; rename it."
        )
    x = moving[0] if moving else "distance"
    where = {label: tip.at[x] if moving else tip.distance for label, tip in tips.items()}
    marks = {
        f"{label} at {number(value, 3)}": value
        for label, value in where.items()
        if tips[label].distance <= distances[-1]
    }
    along = f"distance along the path ({route.words})" if route.legs else route.axis
    axis = " = ".join(moving) or along
    edges = (claim.zone.lower, claim.zone.upper) if claim is not None and claim.zonal else ()
    threshold = next(filter(np.isfinite, edges), surface.basis.null)
    return Curve(frame, x, axis, surface.basis.label, threshold, level, marks).labelled(
        surface.basis.labels
    )
