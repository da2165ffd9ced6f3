"""The vertices of a polytope's image in a few dimensions, when only linear programs can see it.

Take the convex hull of the points found so far. Push each facet outward by one linear program, and add
the point reached if it lies beyond. When no facet moves, the hull is the image (Lassez and Lassez 1992).
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import linalg, spatial

from assumptio_solvers.arrays import Floats

_FLAT = 1e-10


def _spanning_points(
    farthest: Callable[[Floats], Floats], lines: Floats
) -> tuple[list[Floats], Floats]:
    """Return some points whose images span the image, and a basis of the directions that it has."""
    points = [farthest(lines[0])]
    basis = np.empty((0, len(lines)))
    flat = np.empty((0, len(lines)))
    while len(basis) + len(flat) < len(lines):
        known = np.vstack([basis, flat])
        direction = linalg.null_space(known)[:, 0] if len(known) else np.eye(len(lines))[0]
        high, low = (farthest(sign * direction @ lines) for sign in (1, -1))
        if direction @ lines @ (high - low) <= _FLAT:
            flat = np.vstack([flat, direction])
            continue
        points += [high, low]
        step = lines @ (high - low)
        step -= known.T @ (known @ step)
        basis = np.vstack([basis, step / np.linalg.norm(step)])
    return points, basis


def vertices_of_image(
    farthest: Callable[[Floats], Floats], lines: Floats, most_solves: int
) -> Floats | None:
    """Return points of the polytope whose images under ``lines`` include every vertex of its image.

    ``farthest(c)`` returns a point that maximises ``c @ x``. None says that ``most_solves`` were not
    enough, or that the image is too thin for its hull to be computed.
    """
    points, basis = _spanning_points(farthest, lines)
    if len(basis) < 2:
        return np.array(points[-2:])
    lines = basis @ lines
    checked: set[bytes] = set()
    while True:
        try:
            hull = spatial.ConvexHull(np.array(points) @ lines.T)
        except spatial.QhullError:
            return None
        known = len(points)
        facets = {(row.round(9) + 0.0).tobytes(): row for row in hull.equations}
        for key, facet in facets.items():
            normal = facet[:-1] @ lines
            if key in checked or any(normal @ x + facet[-1] > _FLAT for x in points[known:]):
                continue
            if (most_solves := most_solves - 1) < 0:
                return None
            x = farthest(normal)
            if normal @ x + facet[-1] > _FLAT:
                points.append(x)
            else:
                checked.add(key)
        if len(points) == known:
            return np.array(points)[hull.vertices]
