"""A least-squares regression tree, pruned by cost and complexity (Breiman et al. 1984)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from assumptio_solvers.arrays import Floats, Integers, Mask

_MAX_DEPTH = 30
_TIE = 1e-10  # gains this close, relative to their size, are equal


@dataclass(frozen=True)
class Split:
    """A number goes left if below ``cut``; a factor goes to the side that lists its level."""

    column: int
    cut: float = np.nan
    levels: tuple[tuple[float, ...], tuple[float, ...]] | None = None

    def sides(self, x: Floats) -> tuple[Mask, Mask]:
        """Return the rows that go left and right. A missing or unseen value goes to neither."""
        values = x[:, self.column]
        if self.levels is None:
            return values < self.cut, values >= self.cut
        return np.isin(values, self.levels[0]), np.isin(values, self.levels[1])


@dataclass(frozen=True)
class TreeNode:
    """``count`` rows with this ``mean``; a leaf has no split and no children."""

    count: int
    mean: float
    split: Split | None = None
    children: tuple["TreeNode", ...] = ()


def _best_cut(values: Floats, centred: Floats, min_leaf: int) -> tuple[float, float]:
    """Return the largest drop in the sum of squares, and the cut that gives it."""
    order = np.argsort(values, kind="stable")
    values, left = values[order], np.arange(1, len(values))
    right = len(values) - left
    allowed = (values[1:] > values[:-1]) & (left >= min_leaf) & (right >= min_leaf)
    gains = np.where(allowed, centred[order].cumsum()[:-1] ** 2 * (1 / left + 1 / right), 0)
    best = int(np.argmax(gains >= gains.max() * (1 - _TIE)))
    return float(gains[best]), float(values[best] + values[best + 1]) / 2


def _best_split(x: Floats, centred: Floats, factors: Sequence[bool], min_leaf: int) -> Split | None:
    best = None
    most = 0.0
    for column, factor in enumerate(factors):
        if factor:
            levels, codes = np.unique(x[:, column], return_inverse=True)
            means = np.bincount(codes, centred) / np.bincount(codes)
            places = np.argsort(np.argsort(means, kind="stable")).astype(float)
            gain, cut = _best_cut(places[codes], centred, min_leaf)
            low, high = sorted([tuple(levels[places < cut]), tuple(levels[places >= cut])])
            split = Split(column, levels=(low, high))
        else:
            gain, cut = _best_cut(x[:, column], centred, min_leaf)
            split = Split(column, cut)
        if gain > most * (1 + _TIE):
            best = split
            most = gain
    return best


def grow(
    x: Floats, y: Floats, factors: Sequence[bool], min_split: int, min_leaf: int, complexity: float
) -> TreeNode:
    """Grow a tree, keeping a branch only if each leaf that it adds explains ``complexity``."""
    price = max(complexity * float(((y - y.mean()) ** 2).sum()), 1e-20 * float(y @ y))

    def branch(rows: Integers, depth: int) -> tuple[TreeNode, float]:
        mean = float(y[rows].mean())
        centred = y[rows] - mean
        leaf = TreeNode(len(rows), mean)
        squares = float(centred @ centred)
        stop = len(rows) < min_split or depth == _MAX_DEPTH or squares <= price
        if stop or (split := _best_split(x[rows], centred, factors, min_leaf)) is None:
            return leaf, squares + price
        children, costs = zip(
            *(branch(rows[s], depth + 1) for s in split.sides(x[rows])), strict=True
        )
        if sum(costs) >= squares + price:
            return leaf, squares + price
        return TreeNode(len(rows), mean, split, children), sum(costs)

    return branch(np.arange(len(y)), 0)[0]
