"""Exactly optimal matches on a matrix of costs, treated units by controls.

Each function returns the matched edges, as an array of rows and an array of columns. An
infinite cost forbids an edge, except in ``ratio_match``.
"""

import numpy as np
from scipy import optimize

from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.scoring import average_ranks

Edges = tuple[Integers, Integers]
_FIRST_NEIGHBOURS = 10
_NEW_NEIGHBOURS = 5
_CHUNK = 1_000_000  # entries of the cost matrix that are priced at once
_MOST_COPIED = 20_000_000  # entries that are worth copying to state an assignment problem


def rank_coordinates(covariates: Floats) -> Floats:
    """Return points whose squared distances are the rank-based Mahalanobis ones (Rosenbaum 2010).

    The ranks' covariance is rescaled to that of untied ranks, so rare values gain no weight.
    """
    n = len(covariates)
    varying = covariates[:, np.ptp(covariates, axis=0) > 0]
    if not varying.size:
        return np.zeros((n, 1))
    ranks = np.column_stack([average_ranks(column) for column in varying.T]) - (n + 1) / 2
    unit = ranks / np.linalg.norm(ranks, axis=0)
    values, vectors = np.linalg.eigh(unit.T @ unit * (n * (n + 1) / 12))
    kept = values > 1.5e-8 * values[-1]
    whitening = vectors[:, kept] / np.sqrt(values[kept])
    return np.einsum("ij,jk->ik", ranks, whitening)  # unlike BLAS, it gives equal rows equal points


def largest_finite(costs: Floats) -> float:
    """Return the greatest cost of an edge that is allowed, or -1 if none is."""
    largest = costs.max(initial=-1.0)
    return float(largest if largest < np.inf else costs.max(initial=-1.0, where=costs < np.inf))


def pair_match(costs: Floats) -> Edges:
    """Return as many pairs as there can be and, among such matches, the cheapest."""
    forbidden = (min(costs.shape) + 1) * max(largest_finite(costs), 1.0)  # outweighs any total
    rows, columns = optimize.linear_sum_assignment(np.minimum(costs, forbidden))
    allowed = np.isfinite(costs[rows, columns])
    return rows[allowed], columns[allowed]


def line_match(treated: Floats, controls: Floats, each: int) -> Edges:
    """Give ``each`` controls to every treated point on a line, at the least total squared distance.

    Some best match keeps the order of the points, so the i-th treated point takes the control
    i + s, where the count s of controls skipped never falls. That is a dynamic programme.
    """
    rows = np.repeat(np.argsort(treated, kind="stable"), each)
    columns = np.argsort(controls, kind="stable")
    places = controls[columns]
    choices = len(columns) - len(rows) + 1
    least = np.zeros(choices)
    lowers = []
    for i, point in enumerate(treated[rows]):
        totals = least + (places[i : i + choices] - point) ** 2
        least = np.minimum.accumulate(totals)
        lowers.append(np.packbits(totals == least))
    skipped = choices - 1
    chosen = np.empty(len(rows), dtype=np.int64)
    for i in reversed(range(len(rows))):
        skipped -= int(np.unpackbits(lowers[i])[skipped::-1].argmax())
        chosen[i] = i + skipped
    return rows, columns[chosen]


def full_match(costs: Floats) -> Edges:
    """Return the cheapest stars that cover every unit with an edge: a least-cost edge cover."""
    linked = [np.flatnonzero(costs.min(axis=axis) < np.inf) for axis in (1, 0)]
    if len(linked[0]) * len(linked[1]) < costs.size:
        rows, columns = full_match(costs[np.ix_(*linked)])
        return linked[0][rows], linked[1][columns]
    savings = costs - costs.min(axis=1)[:, None]
    savings -= costs.min(axis=0)
    rows, columns = optimize.linear_sum_assignment(np.minimum(savings, 0, out=savings))
    # Edges that cost nothing more are kept too: they spread tied units over many small sets.
    worth = costs[rows, columns] <= costs.min(axis=1)[rows] + costs.min(axis=0)[columns]
    edges = list(zip(rows[worth], columns[worth], strict=True))
    degrees = [
        np.bincount(ends[worth], minlength=n)
        for ends, n in zip((rows, columns), costs.shape, strict=True)
    ]
    for side, matrix in enumerate((costs, costs.T)):
        for unit in range(len(matrix)):
            if not degrees[side][unit]:
                nearest = np.flatnonzero(matrix[unit] == matrix[unit].min())
                partner = nearest[degrees[1 - side][nearest].argmin()]
                edges.append((partner, unit) if side else (unit, partner))
                degrees[side][unit] += 1
                degrees[1 - side][partner] += 1
    stars = []
    for row, column in edges:
        if degrees[0][row] > 1 and degrees[1][column] > 1:
            degrees[0][row] -= 1
            degrees[1][column] -= 1
        else:
            stars.append((row, column))
    rows, columns = np.array(stars).T
    return rows, columns


def level_floors(treated: Integers, controls: Integers, total: int) -> Integers:
    """Return the fewest controls that each level must give for near-fine balance (Yang et al. 2012)."""
    levels = max(treated.max(), controls.max()) + 1
    wanted, remainder = np.divmod(total * np.bincount(treated, minlength=levels), len(treated))
    available = np.bincount(controls, minlength=levels)
    wanted[np.lexsort((wanted >= available, -remainder))[: total - wanted.sum()]] += 1
    return np.minimum(wanted, available)


def _greedy(costs: Floats, total: int, levels: Integers, floors: Integers) -> Edges:
    """Return some feasible match, taking the treated units in turn."""
    rows = np.arange(total) % len(costs)
    columns = np.empty(total, dtype=np.int64)
    owed = floors.copy()
    spare = total - floors.sum()
    closed = np.zeros(costs.shape[1])
    if not spare:
        closed[owed[levels] == 0] = np.inf
    for turn, row in enumerate(rows):
        columns[turn] = column = (costs[row] + closed).argmin()
        closed[column] = np.inf
        if owed[level := levels[column]]:
            owed[level] -= 1
        else:
            spare -= 1
        if not spare and not owed[level]:
            closed[owed[levels] == 0] = np.inf
    return rows, columns


def _cheapest(
    costs: Floats, prices: tuple[Floats, Floats], count: int, below: float, turn: int
) -> Integers:
    """Return, as flat positions, each row's and each column's lowest reduced costs under ``below``."""
    n, m = costs.shape
    count = min(count, m)
    step = max(1, _CHUNK // m)
    cheapest = []
    # Among tied controls, each row must look at different ones, or they all crowd the same few.
    jitter = 1e-9 * np.random.default_rng(turn).random(n + m)
    jitters = np.lib.stride_tricks.sliding_window_view(jitter, m)
    least = np.full(m, np.inf)
    nearest = np.zeros(m, dtype=np.int64)
    for start in range(0, n, step):
        rows = np.arange(start, min(n, start + step))
        reduced = costs[rows] - prices[0][rows, None]
        reduced -= prices[1]
        reduced += jitters[rows]
        lowest = reduced.min(axis=0)
        better = np.flatnonzero(lowest < np.minimum(least, below))
        least[better] = lowest[better]
        nearest[better] = rows[reduced[:, better].argmin(axis=0)]
        live = reduced.min(axis=1) < below
        reduced = reduced[live]
        rows = rows[live]
        best = np.argpartition(reduced, count - 1, axis=1)[:, :count]
        cheapest.append(
            (rows[:, None] * m + best)[np.take_along_axis(reduced, best, axis=1) < below]
        )
    return np.concatenate([*cheapest, (nearest * m + np.arange(m))[least < below]])


def _network_match(
    costs: Floats,
    ratio: tuple[int, int],
    total: int,
    levels: Integers,
    floors: Integers,
    start: Edges,
) -> Edges:
    """Solve the network's linear programme on a few edges, adding any whose reduced cost is negative.

    Its vertices are whole numbers, and with no such edge left the match is optimal among all.
    ``start`` is a match that gives every row a column. If it has fewer than ``total`` edges, or some
    edges are forbidden, the counts may be out of reach, and they are then missed by the least.
    """
    import highspy

    n, m = costs.shape
    highs = highspy.Highs()
    for option in ({"output_flag": False, "presolve": "off", "solver": "simplex"}).items():
        highs.setOptionValue(*option)
    # Constraints: each treated unit, each control, each level, and the total.
    lower = np.concatenate([np.full(n, ratio[0]), np.zeros(m), floors, [total]])
    upper = np.concatenate(
        [np.full(n, ratio[1]), np.ones(m), np.full(len(floors), np.inf), [total]]
    )
    none = np.zeros(0, dtype=np.int32)
    highs.addRows(len(lower), lower, upper, 0, none, none, np.zeros(0))
    largest = largest_finite(costs)
    shortfalls = 0
    if len(start[0]) < total or costs.max() == np.inf:
        # A column makes up what a level lacks, at more than any total of costs. What a treated
        # unit or the total lacks costs more again, since one more edge can fill only one level.
        short = np.append(np.arange(n), np.arange(n + m, len(lower))).astype(np.int32)
        price = (total + 1) * max(largest, 1.0)
        penalties = price * np.repeat([4.0, 1.0, 2.0], [n, len(floors), 1])
        most = np.append(np.full(n, ratio[0] - 1.0), lower[n + m :])
        shortfalls = len(short)
        largest = 4 * price
        highs.addCols(
            shortfalls, penalties, np.zeros(shortfalls), most, shortfalls,
            np.arange(shortfalls, dtype=np.int32), short, np.ones(shortfalls),
        )  # fmt: skip
    rows, columns = start
    near = _cheapest(costs, (np.zeros(n), np.zeros(m)), _FIRST_NEIGHBOURS + ratio[0], np.inf, 0)
    edges = np.zeros(0, dtype=np.int64)
    new = np.union1d(rows * m + columns, near)
    tolerance = max(2e-7, 1e-14 * largest)  # just above the solver's own
    while k := len(new):
        rows, columns = np.divmod(new, m)
        entries = [rows, n + columns, n + m + levels[columns], np.full(k, len(lower) - 1)]
        highs.addCols(
            k, costs[rows, columns], np.zeros(k), np.full(k, np.inf), 4 * k,
            np.arange(0, 4 * k, 4, dtype=np.int32), np.array(entries, np.int32).T.ravel(),
            np.ones(4 * k),
        )  # fmt: skip
        edges = np.append(edges, new)
        highs.run()
        if (status := highs.getModelStatus()) != highspy.HighsModelStatus.kOptimal:
            raise ArithmeticError(f"The matching programme ended with status {status}.")
        duals = np.array(highs.getSolution().row_dual)
        prices = duals[:n] + duals[-1], duals[n : n + m] + duals[n + m + levels]
        new = np.setdiff1d(_cheapest(costs, prices, _NEW_NEIGHBOURS, -tolerance, len(edges)), edges)
    return np.divmod(edges[np.array(highs.getSolution().col_value)[shortfalls:] > 0.5], m)


def _levels_and_floors(
    costs: Floats, total: int, levels: tuple[Integers, Integers] | None
) -> tuple[Integers, Integers]:
    """Return each column's level and each level's floor. With no ``levels``, all share one."""
    treated, controls = levels or (np.zeros(size, dtype=np.int64) for size in costs.shape)
    return controls, level_floors(treated, controls, total)


def ratio_match(
    costs: Floats, ratio: tuple[int, int], total: int, levels: tuple[Integers, Integers] | None
) -> Edges:
    """Give each row from ``ratio[0]`` to ``ratio[1]`` columns of its own, ``total`` in all.

    ``levels`` codes the rows and the columns for near-fine balance. The counts must be feasible.
    """
    n = len(costs)
    each = total // n
    fixed = levels is None and total in (n * ratio[0], n * ratio[1])
    if fixed and (each == 1 or each * costs.size <= _MOST_COPIED):
        copies = costs if each == 1 else np.repeat(costs, each, axis=0)
        rows, columns = optimize.linear_sum_assignment(copies)
        return rows // each, columns
    codes, floors = _levels_and_floors(costs, total, levels)
    return _network_match(costs, ratio, total, codes, floors, _greedy(costs, total, codes, floors))


def extend_pairs(
    costs: Floats,
    partners: Integers,
    ratio: tuple[int, int],
    total: int,
    levels: tuple[Integers, Integers] | None,
) -> Edges:
    """Come as near to ``ratio_match`` as the allowed edges let, leaving no row without a column.

    ``partners`` gives each row one allowed column of its own, to start from.
    """
    total = min(total, ratio[1] * len(costs))
    start = np.arange(len(costs)), partners
    return _network_match(costs, ratio, total, *_levels_and_floors(costs, total, levels), start)
