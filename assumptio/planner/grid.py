"""Tables of sets."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from assumptio.errors import InputError
from assumptio.language.declaration import check_level
from assumptio.planner.question import parameter_of, position, require_start
from assumptio.results.surface import Surface
from assumptio_solvers.arrays import Floats

MAX_POINTS = 10_000_000


def tabulate(surface: Surface, points: Floats, level: float | None, sides: int = 2) -> pd.DataFrame:
    """Return the parameters, lower, upper, ci_lower and ci_upper; the last two need a level.

    Where some set has a gap, further columns hold the pieces.
    """
    columns: dict[str, Any] = dict(zip(surface.names, points.T, strict=True))
    found = {"": surface.sets(points)}
    if level is not None:
        found["ci_"] = surface.confidence(points, level, sides)
    columns |= dict.fromkeys(
        ("lower", "upper", "ci_lower", "ci_upper"), np.full(len(points), np.nan)
    )
    for prefix, sets in found.items():
        columns |= {f"{prefix}lower": sets.lower, f"{prefix}upper": sets.upper}
        if sets.parts is not None:
            columns[f"{prefix}pieces"] = list(sets.parts)
    return pd.DataFrame(columns)


def grid(surface: Surface, axes: Mapping[str, Any], level: float | None) -> pd.DataFrame:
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
    return tabulate(surface, points, level)
