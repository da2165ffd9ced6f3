"""The tree that proposes subgroups. It sees the sizes of differences, and never who was treated."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from assumptio.data.columns import Column
from assumptio.data.table import Table
from assumptio.engines.matched.sets import MatchedSets
from assumptio.errors import InputError, listing
from assumptio.language.matched import TreeMethod
from assumptio_solvers import trees
from assumptio_solvers.arrays import Floats, Mask
from assumptio_solvers.scoring import Differences


@dataclass(frozen=True, eq=False)
class Branch:
    """A node, the row of its parent, and the splits and sides (0 or 1) that lead to it."""

    node: trees.TreeNode
    parent: int
    path: tuple[tuple[trees.Split, int], ...]


def _sizes(sets: MatchedSets, effect: float) -> Floats:
    """Return each set's mean absolute difference, over every two of its units."""
    sizes = [np.abs(Differences([y]).less(effect)).reshape(len(y), -1) for y in sets.outcomes]
    return np.concatenate([block.mean(axis=1) for block in sizes])


def _condition(column: Column, values: Floats, low: float, high: float) -> str:
    """Write which values of one modifier are allowed: a few by name, many by their limits."""
    if column.factor or len(values) == 1:
        names = [str(column.label(value)) for value in values]
        return f"{column.name} = {' or '.join(names)}"
    ends = [str(column.label(float(f"{end:.12g}"))) for end in (low, high)]
    if np.isinf(low):
        return f"{column.name} < {ends[1]}"
    return (
        f"{column.name} ≥ {ends[0]}" if np.isinf(high) else f"{ends[0]} ≤ {column.name} < {ends[1]}"
    )


class Tree:
    """A tree grown on the sets whose units agree on every modifier."""

    def __init__(self, sets: MatchedSets, method: TreeMethod, effect: float) -> None:
        self.columns = [sets.table[name] for name in method.modifiers]
        x = self.values(sets.table)
        self.exact = np.concatenate([(x[b] == x[b[:, :1]]).all(axis=(1, 2)) for b in sets.rows])
        if not self.exact.any():
            raise InputError(
                f"No set agrees on all of {listing(method.modifiers)}, so no tree can grow. Cut "
                "continuous modifiers into bands, and match with almost_exact= on them."
            )
        firsts = np.concatenate([block[:, 0] for block in sets.rows])[self.exact]
        factors = [column.factor and not column.ordered for column in self.columns]
        limits = method.min_split, method.min_leaf, method.complexity
        self.branches: list[Branch] = []
        self._add(
            Branch(
                trees.grow(x[firsts], _sizes(sets, effect)[self.exact], factors, *limits), -1, ()
            )
        )

    def _add(self, branch: Branch) -> None:
        self.branches.append(branch)
        row = len(self.branches) - 1
        split = branch.node.split
        for side, child in enumerate(branch.node.children):
            assert split is not None
            self._add(Branch(child, row, (*branch.path, (split, side))))

    def values(self, table: Table) -> Floats:
        return np.column_stack([table[column.name].values for column in self.columns])

    def label(self, path: tuple[tuple[trees.Split, int], ...]) -> str:
        """Write the conditions along a path, those on one modifier as one."""
        parts = []
        for index in dict.fromkeys(split.column for split, _ in path):
            column = self.columns[index]
            steps = [s for s in path if s[0].column == index]
            seen = np.broadcast_to(column.seen[:, None], (len(column.seen), len(self.columns)))
            allowed = np.all([split.sides(seen)[side] for split, side in steps], axis=0)
            low = max((split.cut for split, side in steps if side), default=-np.inf)
            high = min((split.cut for split, side in steps if not side), default=np.inf)
            parts.append(_condition(column, column.seen[allowed], low, high))
        return ", ".join(parts) or "all"

    def leaves(self, table: Table) -> Iterator[tuple[str, Mask]]:
        """Yield each leaf's name, and the units that fall in it."""
        x = self.values(table)
        for branch in self.branches:
            if branch.node.split is None:
                sides = [split.sides(x)[side] for split, side in branch.path]
                yield self.label(branch.path), np.all([np.ones(len(x), bool), *sides], axis=0)

    @property
    def splits(self) -> list[trees.Split]:
        return [branch.node.split for branch in self.branches if branch.node.split is not None]

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each node, parents first; ``modifier`` is the one that leads to it."""
        rows = [
            {
                "parent": b.parent,
                "modifier": self.columns[b.path[-1][0].column].name if b.path else None,
                "condition": self.label(b.path[-1:]),
                "group": self.label(b.path),
                "leaf": b.node.split is None,
                "grown_on": b.node.count,
                "mean_size": b.node.mean,
            }
            for b in self.branches
        ]
        return pd.DataFrame(rows)
