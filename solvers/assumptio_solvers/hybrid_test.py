"""The hybrid test of moment inequalities, inverted for a target in an event study.

See ``trends`` for the symbols. A polyhedron has rows A delta <= d. To test theta, ask by how many
standard errors the best-fitting effects must break some row. By duality that is the largest of a few
normal statistics, one for each vertex of the dual, and each is linear in theta:

    E_v = (y_v'(A b - d) - lambda_v theta) / y_v' se(A b - d).

1. Reject if the largest passes x, which it does with chance kappa = alpha / 10 where all rows bind.
2. Otherwise condition on which vertex is the largest, and on its being under x. It is then a
   truncated normal. Reject if its tail is under (alpha - kappa) / (1 - kappa).

For a relative limit, theta is accepted if any piece accepts it. Only rows that reach a later period
are used. With no sign or direction, four vertices can be the largest, and they span a plane.

Sources: Andrews, Roth and Pakes (2023), Review of Economic Studies 90, 2763-2791; Rambachan and
Roth (2023), section 3.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.max_normal import sphere_points
from assumptio_solvers.roots import boundary
from assumptio_solvers.trends import TrendRestriction

_FIRST_STAGE_SHARE = 0.1
_SCAN = 48  # values of theta tried in each piece
_BINS = 512
_BLOCK = 1_000_000  # entries of the largest temporary array
_TINY = 1e-300
_ANGLES = (np.arange(240) + 0.5) * (2 * np.pi / 240)
_CIRCLE = np.array([np.cos(_ANGLES), np.sin(_ANGLES)])


@dataclass(frozen=True, eq=False)
class _Vertices:
    """For each polyhedron, E = intercepts - slopes * theta; its noise is loadings @ N(0, I)."""

    intercepts: Floats
    slopes: Floats
    loadings: Floats


def _square_root(covariances: Floats) -> Floats:
    """Return the symmetric root of each correlation matrix, scaled back. It may be singular."""
    deviations = np.sqrt(np.maximum(np.diagonal(covariances, axis1=-2, axis2=-1), _TINY))
    scale = deviations[..., None]
    values, vectors = np.linalg.eigh(covariances / scale / deviations[..., None, :])
    halved = vectors * np.sqrt(np.maximum(values, 0))[..., None, :]
    return scale * (halved @ np.swapaxes(vectors, -1, -2))


def _allowances(trend: TrendRestriction, coefficients: Floats) -> tuple[Floats, Floats]:
    """Return each piece's h at a limit of 1, and the line over b that estimates it."""
    if trend.relative:
        return trend.pieces @ coefficients, trend.pieces
    return np.ones(1), np.zeros((1, len(coefficients)))


def _row_errors(rows: Floats, lines: Floats, covariance: Floats, limits: Floats) -> Floats:
    """Return the standard error of row - limit * line, shaped (limits, lines, rows)."""
    row_variances = ((rows @ covariance) * rows).sum(axis=1)
    shared = lines @ covariance @ rows.T
    theirs = ((lines @ covariance) * lines).sum(axis=1)[:, None]
    limit = limits[:, None, None]
    return np.sqrt(np.maximum(row_variances - 2 * limit * shared + limit**2 * theirs, _TINY))


def _four_vertices(
    trend: TrendRestriction, coefficients: Floats, covariance: Floats, limits: Floats
) -> _Vertices:
    values, lines = _allowances(trend, coefficients)
    rising = _row_errors(trend.later_rows, lines, covariance, limits)
    falling = _row_errors(-trend.later_rows, lines, covariance, limits)
    positive = np.maximum(trend.summed_weights, 0)
    negative = np.maximum(-trend.summed_weights, 0)
    scales = np.stack(
        [
            rising @ positive + falling @ negative,
            falling @ positive + rising @ negative,
            (rising + falling).min(axis=-1),
            (rising + falling).max(axis=-1),
        ],
        axis=-1,
    )
    on_centre = np.array([1.0, -1.0, 0.0, 0.0]) / scales
    on_piece = -limits[:, None, None] * np.array([trend.reach, trend.reach, 2.0, 2.0]) / scales

    pairs = np.stack([np.broadcast_to(trend.centre, lines.shape), lines], axis=1)
    roots = _square_root(pairs @ covariance @ np.swapaxes(pairs, 1, 2))
    loadings = np.stack([on_centre, on_piece], axis=-1) @ roots
    intercepts = on_centre * (trend.centre @ coefficients) + on_piece * values[:, None]
    return _Vertices(
        intercepts.reshape(-1, 4), on_centre.reshape(-1, 4), loadings.reshape(-1, 4, 2)
    )


def _all_vertices(
    trend: TrendRestriction, coefficients: Floats, covariance: Floats, limits: Floats
) -> _Vertices:
    assert trend.rays is not None
    multipliers = trend.rays[:, :-1]
    values, lines = _allowances(trend, coefficients)
    limited = np.vstack([trend.later_rows, -trend.later_rows])
    shape_errors = _row_errors(trend.shape_rows, lines, covariance, 0 * limits)
    errors = np.concatenate([_row_errors(limited, lines, covariance, limits), shape_errors], -1)
    scales = errors @ multipliers.T

    rows = multipliers @ np.vstack([limited, trend.shape_rows])
    on_piece = -limits[:, None, None] * multipliers[:, : len(limited)].sum(axis=1)
    intercepts = (rows @ coefficients + on_piece * values[:, None]) / scales

    # The noise has one dimension for each coefficient in a row, and one for the piece.
    used = np.flatnonzero(np.abs(limited).any(axis=0))
    basis = np.eye(len(coefficients))[used]
    bases = np.concatenate([np.broadcast_to(basis, (len(lines), *basis.shape)), lines[:, None]], 1)
    roots = _square_root(bases @ covariance @ np.swapaxes(bases, 1, 2))
    loadings = rows[:, used] @ roots[:, :-1] + on_piece[..., None] * roots[:, -1:]
    loadings /= scales[..., None]
    count = len(multipliers)
    return _Vertices(
        intercepts.reshape(-1, count),
        (trend.rays[:, -1] / scales).reshape(-1, count),
        loadings.reshape(-1, count, len(used) + 1),
    )


def _first_stage_in_plane(loadings: Floats, kappa: float) -> Floats:
    """Return each x. With h the largest E on the unit circle, the tail is mean exp(-x^2 / 2h^2)."""
    heights = np.maximum((loadings @ _CIRCLE).max(axis=1), 1e-100)
    top = heights.max(axis=1)
    rates = np.minimum(0.5 * (top[:, None] / heights) ** 2, 30.0)
    # The tail's logarithm is convex in x^2, so Newton's steps rise to the root from one E's.
    squared = np.full(len(top), special.ndtri(kappa) ** 2)
    for _ in range(3):
        terms = np.exp(-rates * squared[:, None])
        total = terms.sum(axis=1)
        squared += np.log(total / (kappa * len(_ANGLES))) * total / (terms * rates).sum(axis=1)
    return top * np.sqrt(squared)


def _first_stage_in_space(loadings: Floats, kappa: float) -> float:
    """Return one polyhedron's x, integrating the radius exactly and the direction by Sobol."""
    dimension = loadings.shape[1]
    top = np.linalg.norm(loadings, axis=1).max()
    heights = (loadings / top).astype(np.float32) @ sphere_points(dimension)
    places = np.clip(np.append(heights.max(axis=0), -heights.min(axis=0)), 0, 1) * _BINS
    node = places.astype(np.int64)
    upper = np.bincount(node, places - node, _BINS + 1)
    masses = (np.bincount(node, minlength=_BINS + 1) - upper)[1:] + upper[:-1]
    nodes = np.arange(1, _BINS + 1) / _BINS

    def excess(x: float) -> float:
        tail = masses @ special.gammaincc(dimension / 2, (x / nodes) ** 2 / 2) / len(places)
        return float(np.log(max(tail, _TINY) / kappa))

    return float(top * optimize.brentq(excess, 0.0, 40.0, xtol=1e-8))


class _Tests:
    """The test in each polyhedron of a batch."""

    def __init__(self, vertices: _Vertices, alpha: float) -> None:
        kappa = _FIRST_STAGE_SHARE * alpha
        loadings = vertices.loadings
        self.intercepts = vertices.intercepts
        self.slopes = vertices.slopes
        self.second_level = (alpha - kappa) / (1 - kappa)
        if loadings.shape[-1] == 2:
            self.critical = _first_stage_in_plane(loadings, kappa)
        else:
            self.critical = np.array([_first_stage_in_space(each, kappa) for each in loadings])
        covariances = loadings @ np.swapaxes(loadings, 1, 2)
        variances = np.maximum(np.diagonal(covariances, axis1=1, axis2=2), _TINY)
        self.deviations = np.sqrt(variances)
        # How fast the lead of vertex j over vertex i grows with E_j.
        self.leads = 1 - covariances / variances[:, :, None]

    def bracket(self) -> tuple[Floats, Floats]:
        """Return the ends of what the first stage accepts; NaN where it accepts nothing."""
        excess = self.intercepts - self.critical[:, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            crossings = excess / self.slopes
        lower = np.where(self.slopes > 0, crossings, -np.inf).max(axis=1)
        upper = np.where(self.slopes < 0, crossings, np.inf).min(axis=1)
        rejected = (lower > upper) | ((self.slopes == 0) & (excess > 0)).any(axis=1)
        return np.where(rejected, np.nan, lower), np.where(rejected, np.nan, upper)

    def margins(self, theta: Floats, which: Integers) -> Floats:
        """Return the second stage's p-value less its level, for theta inside the bracket."""
        statistics = self.intercepts[which] - self.slopes[which] * theta[:, None]
        best = statistics.argmax(axis=1)
        largest = statistics[np.arange(len(which)), best]
        leads = self.leads[which, best]
        with np.errstate(all="ignore"):
            ties = largest[:, None] + (statistics - largest[:, None]) / leads
            floor = np.where(leads > 1e-10, ties, -np.inf).max(axis=1)
            ceiling = np.where(leads < -1e-10, ties, np.inf).min(axis=1)
            ceiling = np.minimum(ceiling, self.critical[which])
            deviates = np.array([floor, largest, ceiling]) / self.deviations[which, best]
            from_floor, from_largest, from_ceiling = special.log_ndtr(-deviates)
            beyond = np.exp(from_largest - from_floor) * np.expm1(from_ceiling - from_largest)
            p_values = np.nan_to_num(beyond / np.expm1(from_ceiling - from_floor), nan=0.0)
        return np.where(largest <= 0, 1.0, p_values) - self.second_level


def _invert(tests: _Tests, pieces: int) -> Floats:
    """Return the least and the greatest theta that any piece accepts, at each limit."""
    lower, upper = tests.bracket()
    live = np.flatnonzero(~np.isnan(lower))
    grid = np.linspace(lower[live], upper[live], _SCAN, axis=1)
    margins = tests.margins(grid.ravel(), live.repeat(_SCAN)).reshape(grid.shape)
    some = (margins >= 0).any(axis=1)
    live = live[some]
    grid = grid[some]
    margins = margins[some]

    # The upper end is the lower end of minus theta, so that both are refined together.
    grid = np.vstack([grid, -grid[:, ::-1]])
    margins = np.vstack([margins, margins[:, ::-1]])
    signs = np.repeat([1.0, -1.0], len(live))
    live = np.tile(live, 2)
    end = 2 * (live // pieces) + (signs < 0)
    first = (margins >= 0).argmax(axis=1)
    steps = np.arange(len(live)), np.array([first, np.maximum(first - 1, 0)])
    inside, outside = grid[steps]

    ends = np.full(2 * len(lower) // pieces, np.inf)
    np.minimum.at(ends, end, inside)
    wider = np.flatnonzero(outside < ends[end])

    def probe(theta: Floats, which: Integers) -> tuple[Floats, Mask]:
        margins_there = tests.margins(signs[wider[which]] * theta, live[wider[which]])
        return margins_there, margins_there >= 0

    tolerance = 1e-8 * (inside - outside)[wider]
    at_inside, at_outside = margins[steps][:, wider]
    refined = boundary(probe, inside[wider], outside[wider], at_inside, at_outside, tolerance)
    np.minimum.at(ends, end[wider], refined[0])
    return np.where(np.isinf(ends), np.nan, ends).reshape(-1, 2) * [1, -1]


def hybrid_intervals(
    trend: TrendRestriction, coefficients: Floats, covariance: Floats, limits: Floats, alpha: float
) -> tuple[Floats, Floats]:
    """Return the ends of the accepted targets at each finite limit; NaN if there are none.

    A restriction with a sign or a direction must have its ``rays``.
    """
    shaped = bool(trend.shape_rows.size)
    vertices = _all_vertices if shaped else _four_vertices
    count = len(trend.rays) if shaped and trend.rays is not None else 4
    pieces = len(trend.pieces) if trend.relative else 1
    size = max(1, _BLOCK // (pieces * count * max(count, len(_ANGLES))))
    ends: list[Floats] = [np.empty((0, 2))]
    for start in range(0, len(limits), size):
        batch = vertices(trend, coefficients, covariance, limits[start : start + size])
        ends.append(_invert(_Tests(batch, alpha), pieces))
    lower, upper = np.vstack(ends).T
    return lower, upper
