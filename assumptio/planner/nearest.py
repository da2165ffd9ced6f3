"""The smallest violation, under a norm, that overturns a claim."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from assumptio.errors import InputError, listing
from assumptio.language.declaration import check_choice, check_number
from assumptio.planner.paths import Ray, Route, sliding
from assumptio.planner.question import Question, position, require_start, values_of
from assumptio.planner.regions import MAX_DIMENSIONS
from assumptio.planner.search import search
from assumptio.planner.tipping import curve, tipping_along, tipping_point
from assumptio.planner.walk import FARTHEST, PRECISION
from assumptio.results.surface import Surface
from assumptio.results.tipping import Guarantee, Nearest, Status
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.roots import boundary

_ORDERS = {"max": np.inf, "l1": 1, "l2": 2}
_STARTS = 4


def alike(surface: Surface) -> bool:
    """Whether the parameters share a unit, so that a norm needs no scales."""
    return len({parameter.unit for parameter in surface.parameters}) <= 1


def _scales(surface: Surface, scale: Mapping[str, float] | None) -> Floats:
    scales = np.ones(len(surface.parameters))
    if not isinstance(scale, Mapping | None):
        raise InputError(f"scale must map each parameter's name to a number; got {scale!r}")
    for name, value in (scale or {}).items():
        scales[position(surface, name)] = check_number(
            f"The scale of {name}", value, 0, strict=True
        )
    if not alike(surface) and len(scale or ()) < len(scales):
        example = ", ".join(f"{name!r}: ..." for name in surface.names)
        raise InputError(
            f"{listing(surface.names)} are in unlike units. Say how much of each counts as one "
            f"step, with scale={{{example}}}."
        )
    return scales


@dataclass(frozen=True, eq=False)
class _Ball:
    """The search, in scaled steps from the neutral point, held within the parameters' ranges."""

    question: Question
    scales: Floats
    order: float
    low: Floats
    high: Floats

    def size(self, steps: Floats) -> Floats:
        return np.linalg.norm(np.clip(steps, self.low, self.high), self.order, axis=-1)

    def points(self, steps: Floats) -> Floats:
        surface = self.question.surface
        least, greatest = np.array([parameter.reach for parameter in surface.parameters]).T
        return np.clip(surface.neutral + steps * self.scales, least, greatest)

    def margins(self, steps: Floats) -> Floats:
        return self.question.margins(self.points(steps))

    def route(self, steps: Floats) -> Route:
        return sliding(self.question.surface, steps * self.scales)

    def pull_back(self, failing: Floats) -> Floats:
        """Move each failing point toward the neutral one until it only just fails."""

        def probe(share: Floats, which: Integers) -> tuple[Floats, Mask]:
            margins = self.margins(share[:, None] * failing[which])
            return margins, ~self.question.fails(margins)

        zero = np.zeros(len(failing))
        one = np.ones(len(failing))
        every = np.arange(len(failing))
        share = boundary(probe, zero, one, probe(zero, every)[0], probe(one, every)[0], PRECISION)[
            1
        ]
        return np.clip(share[:, None] * failing, self.low, self.high)

    def on_sphere(self, directions: Floats, radius: float) -> Floats:
        directions = np.clip(
            directions, np.where(self.low < 0, -np.inf, 0), np.where(self.high > 0, np.inf, 0)
        )
        lengths = np.linalg.norm(directions, self.order, axis=1, keepdims=True)
        return radius * directions / np.where(lengths > 0, lengths, 1.0)

    def directions(self, generator: np.random.Generator) -> Floats:
        """Return the axes, the diagonals and random directions, each into the allowed ranges."""
        count = len(self.scales)
        corners = np.array(list(product((1.0, -1.0), repeat=count)))
        random = generator.standard_normal((128 * count, count))
        every = np.vstack([np.eye(count), -np.eye(count), corners, random])
        every = np.where(
            self.low == 0, np.abs(every), np.where(self.high == 0, -np.abs(every), every)
        )
        return np.unique(self.on_sphere(every, 1.0), axis=0)

    def candidates(self, directions: Floats, radius: float) -> Floats:
        """Return just-failing points from the smallest shells on which some direction fails."""
        if np.isinf(radius):
            for shell in np.geomspace(1e-6, FARTHEST, 61):
                if self.question.fails(self.margins(shell * directions)).any():
                    radius = shell
                    break
            else:
                return directions[:0]
        shares = [1.0, 1.25] if self.question.monotone else np.arange(1, 21) / 16
        starts = []
        for share in shares:
            margins = self.margins(steps := share * radius * directions)
            fails = self.question.fails(margins)
            starts.append(steps[fails][np.argsort(margins[fails])[: 8 * _STARTS]])
            directions = directions[~fails]
            if sum(map(len, starts)) >= 16 * _STARTS or not len(directions):
                break
        failing = np.vstack(starts)
        return self.pull_back(failing) if len(failing) else failing

    def descend(self, best: Floats, generator: np.random.Generator) -> Floats:
        """Try points a little nearer than the best, closing in when none fails. Kinks are safe."""
        spread = 0.3
        count = len(best)
        for _ in range(60):
            noise = generator.standard_normal((12 * count, count))
            noise[::2] *= generator.random((6 * count, count)) < 2 / count
            radius = float(self.size(best))
            trials = self.on_sphere(best + spread * radius * noise, radius * (1 - 1e-9))
            margins = self.margins(trials)
            if (fails := self.question.fails(margins)).any():
                best = self.pull_back(trials[fails][[np.argmin(margins[fails])]])[0]
            elif (spread := spread / 4) < 1e-6:
                break
        return best

    def polish(self, start: Floats) -> Floats:
        """Solve the smooth local problem within the start's orthant; keep it if it is better."""
        from scipy.optimize import NonlinearConstraint, minimize

        radius = float(self.size(start))
        signs = np.where((start < 0) | (self.high == 0), -1.0, 1.0)
        count = len(start)
        unit = abs(self.margins(0.9 * start[None])[0])
        if not 0 < unit < np.inf:
            return start

        def overshoot(x: Floats) -> Floats:
            margin = self.margins(radius * signs * x[None, :count]) / unit
            excess = x[:count] - x[count] if np.isinf(self.order) else []
            return -np.append(np.nan_to_num(margin, nan=1e3, posinf=1e3, neginf=-1e3), excess)

        def size(x: Floats) -> float:
            return float(x[count] if np.isinf(self.order) else np.sum(x[:count] ** self.order))

        most = np.minimum(np.where(signs > 0, self.high, -self.low) / radius, 2.0)
        solved = minimize(
            size,
            np.append(np.abs(start) / radius, 1.0),
            method="SLSQP",
            bounds=[(0.0, float(top)) for top in (*most, 2.0)],
            constraints=NonlinearConstraint(overshoot, 0, np.inf),
            options={"ftol": 1e-13, "maxiter": 80},
        )
        beyond = (1 + 1e-5) * radius * signs * solved.x[None, :count]
        if not self.question.fails(self.margins(beyond))[0]:
            return start
        return min(self.pull_back(beyond)[0], start, key=lambda steps: float(self.size(steps)))

    def safe_within(self, radius: float) -> bool:
        """Whether the claim is proved to hold throughout the max-norm ball."""
        question = self.question
        surface = self.question.surface
        if (ends := question.ends()) is None:
            return False
        from assumptio.planner.enclosure import Floor, Unsettled, clearances

        low, high = self.points(np.outer([-radius, radius], np.ones(len(self.scales))))
        floors = [
            Floor(gap, [p.symbol for p in surface.parameters])
            for gap in clearances(ends, question.claim)
        ]
        try:
            return any(floor.prove(low, high, np.finfo(float).tiny, 0.0)[0] > 0 for floor in floors)
        except Unsettled:
            return False

    def explore(self) -> Floats | None:
        """Return the nearest failing point found, from the axes, a diagonal and many directions."""
        generator = np.random.default_rng(0)
        count = len(self.scales)
        seeds = self.on_sphere(np.vstack([np.eye(count), -np.eye(count), np.ones(count)]), 1.0)
        ends = [
            (seed, search(self.question, self.route(seed)).failure) for seed in seeds if seed.any()
        ]
        seeds_reached = [
            np.clip(seed * s, self.low, self.high) for seed, s in ends if np.isfinite(s)
        ]
        radius = min((s for _, s in ends if np.isfinite(s)), default=np.inf)
        seeds_reached += list(self.candidates(self.directions(generator), radius))
        starts: list[Floats] = []
        for steps in sorted(seeds_reached, key=lambda each: float(self.size(each))):
            apart = all(np.abs(steps - other).max() > 0.3 * np.abs(other).max() for other in starts)
            if apart and len(starts) < _STARTS:
                starts.append(steps)
        if not starts or not self.size(starts[0]) > 0:
            return starts[0] if starts else None
        best = min(map(self.polish, starts), key=lambda each: float(self.size(each)))
        best = self.polish(self.descend(best, generator))
        best[np.abs(best) < 1e-12 * np.abs(best).max()] = 0.0  # the solver's rounding
        earlier = search(self.question, self.route(best)).failure
        return best * earlier if earlier < 1 + 1e-6 else best


def nearest(question: Question, norm: str, scale: Mapping[str, float] | None) -> Nearest:
    """Return the failing point of least norm, and whether it is proved to be the least."""
    surface = question.surface
    order = _ORDERS[check_choice("norm", norm, _ORDERS)]
    count = len(surface.parameters)
    if not 0 < count <= MAX_DIMENSIONS:
        raise InputError(
            f"nearest() takes 1 to {MAX_DIMENSIONS} parameters; this model has {count}."
        )
    scales = _scales(surface, scale)
    require_start(surface)
    low, high = (np.array([p.reach for p in surface.parameters]).T - surface.neutral) / scales
    ball = _Ball(question, scales, order, low, high)

    def answer(status: Status, steps: Floats | None, guarantee: Guarantee) -> Nearest:
        distance = (
            np.inf if status == "never" else np.nan if steps is None else float(ball.size(steps))
        )
        at = None if steps is None else values_of(surface, ball.points(steps))
        moved = np.ones(count) if steps is None or not steps.any() else steps
        path = Ray(**values_of(surface, moved * scales))
        draw = partial(curve, surface, path, question.level, question.claim)
        return Nearest(
            status, at, distance, np.nan if status == "refuted" else 0.0, (), guarantee,
            question.claim, question.level, question.sides == 1, _curve=draw, norm=norm,
        )  # fmt: skip

    if question.fails(ball.margins(np.zeros((1, count))))[0]:
        return answer("already", np.zeros(count), "exact")
    nested = question.monotone and all(
        parameter.kind == "limit" for parameter in surface.parameters
    )
    if count == 1 or nested:
        # With nested sets, the top corner of a max-norm ball fails if any point in it does.
        tip = (
            tipping_point(question, None)
            if count == 1
            else tipping_along(question, ball.route(np.ones(count)))
        )
        if tip.at is None:
            return answer(tip.status, None, tip.guarantee)
        if count == 1 or np.isinf(order):
            steps = (np.array(list(tip.at.values())) - surface.neutral) / scales
            return replace(answer(tip.status, steps, tip.guarantee), at=tip.at)
    if (best := ball.explore()) is None:
        return (
            answer("never", None, "exact")
            if ball.safe_within(np.inf)
            else answer("not_found", None, "scanned")
        )
    proved = ball.safe_within(float(ball.size(best)) * (1 - 1e-7))
    return answer("found", best, "exact" if proved else "scanned")
