"""A bound is convex and piecewise linear in the share, so solve only where its tangents cross."""

import numpy as np
from scipy.optimize import linprog

from benchmarks.scripts.response_types import shares


def least(cost, direct, seen, p, grid):
    def tangent(share):
        found = linprog(cost, [direct], [share], seen, p)
        slope = found.ineqlin.marginals[0]
        return found.fun - slope * share, slope

    def between(left, right):
        if right[1] - left[1] < 1e-9:
            return []
        share = (left[0] - right[0]) / (right[1] - left[1])
        middle = tangent(share)
        if middle[0] + middle[1] * share < left[0] + left[1] * share + 1e-9:
            return []
        return [*between(left, middle), middle, *between(middle, right)]

    ends = [tangent(grid[0]), tangent(grid[-1])]
    lines = np.array(ends + between(*ends))
    return (lines[:, :1] + lines[:, 1:] * grid).max(axis=0)


def solve(given):
    table, points = given
    types = np.indices([2] * 6).reshape(6, -1)
    x = types[:2]  # by z
    y = types[2:].reshape(2, 2, -1)  # by x and z
    each = np.arange(64)
    seen = np.zeros((2, 2, 2, 64))
    for z in (0, 1):
        seen[z, x[z], y[x[z], z, each], each] = 1
    by_z = table["count"].to_numpy().reshape(2, -1).sum(axis=1)
    effect = by_z / by_z.sum() @ (y[1] - y[0])
    direct = (y[:, 0] != y[:, 1]).any(axis=0)
    rest = direct, seen.reshape(8, 64), shares(table).ravel(), np.linspace(0, 0.5, points)
    ends = {"lower": least(effect, *rest), "upper": -least(-effect, *rest)}
    shown = {end: values[[0, 111, 333, 666, 999]] for end, values in ends.items()}
    return shown | {f"mean_{end}": values.mean() for end, values in ends.items()}
