"""Put the library's promises to a model, such as one whose method comes from outside the package."""

import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import get_args

import numpy as np

from assumptio.errors import InputError, Refused
from assumptio.model import Model
from assumptio.planner.question import point_of, values_of
from assumptio.results.protocols import ClosedForms
from assumptio.results.sets import Sets
from assumptio.results.surface import Sharpness, Surface
from assumptio.study import Study
from assumptio_solvers.arrays import Floats

_STEPS = (0.02, 0.05, 0.2)  # from neutral, as shares of the room that there is, or of 1
_ROUNDING = 1e-8


def _trial_points(surface: Surface) -> Floats:
    """Return the neutral point, and points at which every parameter has moved ever further."""
    moves = []
    for parameter in surface.parameters:
        rooms = [end - parameter.start for end in parameter.reach]
        moves.append(np.clip(max(rooms[::-1], key=abs), -1, 1))
    return surface.neutral + np.outer((0, *_STEPS), moves)


def _ends(sets: Sets) -> Floats:
    return np.array([sets.lower, sets.upper], dtype=float)


def _same(first: Sets, second: Sets) -> bool:
    return np.allclose(_ends(first), _ends(second), rtol=1e-6, atol=_ROUNDING, equal_nan=True)


def _holds(outer: Sets, inner: Sets) -> bool:
    with np.errstate(invalid="ignore"):
        slack = _ROUNDING * (1 + np.nan_to_num(np.abs(_ends(inner)), posinf=0))
        inside = (outer.lower <= inner.lower + slack[0]) & (inner.upper <= outer.upper + slack[1])
    return bool((inside | np.isnan(inner.lower)).all())


def _well_formed(model: Model, points: Floats) -> Iterator[str]:
    surface = model.surface
    sets = surface.sets(points)
    if np.shape(sets.lower) != (len(points),) or np.shape(sets.upper) != (len(points),):
        yield "sets() must return one lower and one upper end for each point."
    elif (sets.lower > sets.upper).any() or (np.isnan(sets.lower) != np.isnan(sets.upper)).any():
        yield "A set's lower end must not exceed its upper one, and an empty set has both NaN."
    sharpness, reason = surface.account(points[-1])
    if sharpness not in get_args(Sharpness) or not reason:
        yield f"account() must give one of {get_args(Sharpness)}, with a reason."


def _repeatable(model: Model, points: Floats) -> Iterator[str]:
    surface = model.surface
    together = surface.sets(points)
    alone = Sets.joined([surface.sets(point[None]) for point in points[::-1]])
    if not _same(together, alone.take(np.arange(len(points))[::-1])):
        yield "A set must not depend on which other points are asked for, nor on their order."
    try:
        copy = pickle.loads(pickle.dumps(surface))
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        yield f"The surface must pickle, for parallel work: {error}"
    else:
        if not _same(together, copy.sets(points)):
            yield "A pickled copy of the surface must give the same sets."


def _intervals(model: Model, points: Floats) -> Iterator[str]:
    surface = model.surface
    with suppress(Refused):  # the input may give no way to judge sampling error
        wide, narrow = (surface.confidence(points, level, 2) for level in (0.95, 0.8))
        if not _holds(narrow, surface.sets(points)):
            yield "A confidence set must hold the estimated set."
        if not _holds(wide, narrow):
            yield "A 95% confidence set must hold the 80% one."


def _nested(model: Model, points: Floats) -> Iterator[str]:
    surface = model.surface
    limits = np.array([parameter.kind == "limit" for parameter in surface.parameters], dtype=bool)
    inner = np.where(limits, (points + surface.neutral) / 2, points)
    if surface.monotone and not _holds(surface.sets(points), surface.sets(inner)):
        yield "It claims to be monotone, but a set narrows as a limit grows."
    with suppress(Refused):
        asked = (surface.confidence(each, 0.95, 2) for each in (points, inner))
        if surface.monotone_confidence and not _holds(*asked):
            yield "It claims monotone_confidence, but a confidence set narrows as a limit grows."


def _one_baseline(model: Model, points: Floats) -> Iterator[str]:
    baseline = model.baseline
    if any(parameter.neutral is None for parameter in model.surface.root.parameters):
        return
    with suppress(Refused):
        plain = Study.of(replace(model.problem, relaxations=())).bounds()
        explained = any("study.bounds()" in note for note in baseline.notes)
        identified = np.isclose(plain.lower, plain.upper) and np.isclose(
            baseline.lower, baseline.upper
        )
        if (
            identified
            and not explained
            and not np.isclose(baseline.lower, plain.lower, 1e-6, _ROUNDING)
        ):
            yield (
                f"At its neutral point it gives {baseline.lower:g}, but study.bounds() gives "
                f"{plain.lower:g}. Start from the study's estimate, or say in a note that it does not."
            )


def _formula(model: Model, points: Floats) -> Iterator[str]:
    surface = model.surface
    sets = surface.sets(points)
    with suppress(Refused):
        formula = surface.part(ClosedForms).formula()
        for point, ends in zip(points, _ends(sets).T, strict=True):
            if np.isnan(ends[0]):
                continue
            values = np.broadcast_to(np.array(formula.evaluate(values_of(surface, point))), 2)
            if not np.allclose(values, ends, rtol=1e-6, atol=_ROUNDING):
                yield f"At {values_of(surface, point)}, formula() gives {values} and sets() {ends}."
                return


_CHECKS: tuple[Callable[[Model, Floats], Iterator[str]], ...] = (
    _repeatable,
    _intervals,
    _nested,
    _one_baseline,
    _formula,
)


def check_surface(model: Model, at: Sequence[Mapping[str, float]] = ()) -> None:
    """Check that a model keeps the promises on which the planner and the reports rely.

    Its sets must be well formed, must not depend on what else is asked, and must survive pickling.
    Confidence sets must hold them, and grow with the level. Claims of nesting must be true. The
    neutral point must be the study's own estimate, and a formula must evaluate to the sets.

    Parameters
    ----------
    model : Model
        The model to check.
    at : sequence of mappings, optional
        Points to try, beside a few near neutral.

    Raises
    ------
    AssertionError
        Listing every promise that is broken.

    Notes
    -----
    It cannot tell whether the sets are right, nor whether the intervals cover. Simulate for that.

    Examples
    --------
    >>> asm.check_surface(asm.published(2.0, se=0.5).relax(asm.FixedGap(4)), [{"odds": 9}])
    """
    if not isinstance(model, Model):
        raise InputError(f"check_surface takes a model, from study.relax(...); got {model!r}")
    given = [at] if isinstance(at, Mapping) else at
    points = np.vstack([_trial_points(model.surface), *(point_of(model.surface, v) for v in given)])
    broken = list(_well_formed(model, points))
    broken = broken or [fault for check in _CHECKS for fault in check(model, points)]
    if broken:
        raise AssertionError("\n".join([f"{model.name} breaks these promises:", *broken]))
