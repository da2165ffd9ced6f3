"""Tables of sets."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from assumptio import work
from assumptio.errors import InputError
from assumptio.language.declaration import check_level
from assumptio.planner.question import parameter_of, position, require_start
from assumptio.results.sets import Sets
from assumptio.results.surface import Surface
from assumptio_solvers.arrays import Floats

MAX_POINTS = 10_000_000
_FIRST_BATCH = 128
_Batch = TypeVar("_Batch")


def in_batches(
    evaluate: Callable[[Floats], _Batch], points: Floats, n_jobs: int | None = None
) -> list[_Batch]:
    """Evaluate many points, in batches small enough to show progress and to share out."""
    count = work.workers(n_jobs)
    batches = []
    with work.progress("Solving", len(points)) as advance:
        if count == 1 or len(points) < 2 * count:
            size = _FIRST_BATCH
            done = 0
            while len(part := points[done : done + size]):
                started = time.monotonic()
                batches.append(evaluate(part))
                advance(len(part))
                done = done + size
                size = size * (32 if time.monotonic() - started < 0.02 else 1)
            return batches
        import joblib

        # Whatever the points share, such as resampling, is fitted once here, by all the workers.
        with joblib.parallel_config(n_jobs=count):
            batches.append(evaluate(points[:1]))
        parts = [part for part in np.array_split(points[1:], 8 * count) if len(part)]
        for part, batch in zip(parts, work.results(evaluate, parts, n_jobs), strict=True):
            batches.append(batch)
            advance(len(part))
    return batches


def sets_at(
    surface: Surface, points: Floats, level: float | None, sides: int = 2, n_jobs: int | None = None
) -> Sets:
    """Return the estimated sets or, with a level, the confidence sets, at many points."""
    evaluate = surface.sets if level is None else partial(limits_of, surface, level, sides)
    return Sets.joined(in_batches(evaluate, points, n_jobs))


def limits_of(surface: Surface, level: float, sides: int, points: Floats) -> Sets:
    """Return confidence sets; with the points last, it can be handed to workers."""
    return surface.confidence(points, level, sides)


def tabulate(
    surface: Surface, points: Floats, level: float | None, sides: int = 2, n_jobs: int | None = None
) -> pd.DataFrame:
    """Return the parameters, lower, upper, ci_lower and ci_upper; the last two need a level.

    Where some set has a gap, further columns hold the pieces.
    """
    columns: dict[str, Any] = dict(zip(surface.names, points.T, strict=True))
    sets_by_prefix = {"": sets_at(surface, points, None, n_jobs=n_jobs)}
    if level is not None:
        sets_by_prefix["ci_"] = sets_at(surface, points, level, sides, n_jobs)
    columns |= dict.fromkeys(
        ("lower", "upper", "ci_lower", "ci_upper"), np.full(len(points), np.nan)
    )
    for prefix, sets in sets_by_prefix.items():
        columns |= {f"{prefix}lower": sets.lower, f"{prefix}upper": sets.upper}
        if sets.parts is not None:
            columns[f"{prefix}pieces"] = list(sets.parts)
    return pd.DataFrame(columns)


def grid(
    surface: Surface, axes: Mapping[str, Any], level: float | None, n_jobs: int | None
) -> pd.DataFrame:
    """Tabulate every combination of the axes' values; the last axis varies fastest."""
    level = None if level is None else check_level(level)
    values = {name: np.ravel(np.array(axis, dtype=object)) for name, axis in axes.items()}
    size = int(np.prod([float(len(axis)) for axis in values.values()]))
    if not 0 < size <= MAX_POINTS:
        raise InputError(
            f"A grid must have from 1 to {MAX_POINTS:,} points; this one has {size:,}."
        )
    checked = [list(map(parameter_of(surface, name).check, axis)) for name, axis in values.items()]
    require_start(surface, axes)
    points = np.tile(surface.neutral, (size, 1))
    for name, mesh in zip(axes, np.meshgrid(*checked, indexing="ij"), strict=True):
        points[:, position(surface, name)] = mesh.ravel()
    return tabulate(surface, points, level, n_jobs=n_jobs)
