"""The checked rows that engines work on."""

import hashlib
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from assumptio.data.columns import Column
from assumptio.errors import InputError
from assumptio.language.declaration import Level
from assumptio.language.terms import COMPARISONS, Node
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.sampling import Sampling

MAX_DESIGN_COLUMNS = 5_000
OPERATIONS: dict[str, Any] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
    "**": operator.pow, "abs": abs, "==": operator.eq, "!=": operator.ne, "<": operator.lt,
    "<=": operator.le, ">": operator.gt, ">=": operator.ge, "&": np.logical_and,
    "|": np.logical_or, "~": np.logical_not,
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class Design:
    """A matrix without an intercept. ``spans`` gives each variable's columns, a factor's together."""

    matrix: Floats
    spans: Mapping[str, range]
    names: tuple[str, ...] = ()

    def owners(self, columns: Sequence[int]) -> list[str]:
        """Return the variables to which these columns belong."""
        return [name for name, span in self.spans.items() if any(j in span for j in columns)]


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of equal length, how they were sampled, and each row's position in the source.

    ``notes`` records what was done to the rows, for results to repeat.
    """

    columns: Mapping[str, Column]
    sampling: Sampling
    origin: Integers
    sets: Column | None = None
    notes: tuple[str, ...] = ()

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    def __len__(self) -> int:
        return self.sampling.rows

    def take(self, rows: Integers | Mask) -> "Table":
        """Return some of the rows, or the rows in another order."""
        return Table(
            {name: column.take(rows) for name, column in self.columns.items()},
            self.sampling.take(rows),
            self.origin[rows],
            None if self.sets is None else self.sets.take(rows),
            self.notes,
        )

    def noting(self, note: str) -> "Table":
        return replace(self, notes=(*self.notes, note))

    @cached_property
    def _canonical_order(self) -> Integers:
        design = (self.sampling.counts, self.sampling.weights, self.sampling.cluster)
        keys = [column.values for column in self.columns.values()]
        keys += [key.astype(float) for key in design if key is not None]
        keys += [] if self.sets is None else [self.sets.values]
        order = np.argsort(keys[0])
        return order if (np.diff(keys[0][order]) > 0).all() else np.lexsort(keys[::-1])

    def canonical(self) -> "Table":
        """Sort the rows by their values, so that folds and draws ignore the order they came in."""
        return self.take(self._canonical_order)

    def digest(self) -> str:
        """Return a SHA-256 hash of the contents that does not depend on the order of the rows."""
        table, digest = self.canonical(), hashlib.sha256()
        for name, column in table.columns.items():
            digest.update(repr((name, column.labels)).encode())
            digest.update(np.nan_to_num(column.values + 0.0, nan=np.inf).astype("<f8").tobytes())
        sampling = table.sampling
        for values in (sampling.counts, sampling.weights, sampling.cluster):
            digest.update(b"-" if values is None else values.astype("<f8").tobytes())
        digest.update(b"-" if table.sets is None else table.sets.values.astype("<f8").tobytes())
        return digest.hexdigest()

    def design(self, names: Sequence[str]) -> Design:
        """Encode variables: a factor by a dummy for each level seen but the first.

        A number with missing values is filled with its mean and followed by their indicator.
        """
        width = sum(len(self[name].seen) if self[name].factor else 1 for name in names)
        if width > MAX_DESIGN_COLUMNS:
            widest = max(names, key=lambda name: len(self[name].labels or ()))
            raise InputError(
                f"The covariates need {width:,} columns and the limit is {MAX_DESIGN_COLUMNS:,}. "
                f"Merge levels of {widest!r}, or make it a number."
            )
        parts: list[Any] = []
        spans = {}
        headings: list[str] = []
        for name in names:
            column, start = self[name], len(parts)
            gaps = [column.missing] if column.missing.any() else []
            if column.factor:
                parts += [column.values == level for level in column.seen[1:]] + gaps
            elif gaps:
                mean = self.sampling.take(~column.missing).mean(column.values[~column.missing])
                filled = [np.where(column.missing, mean, column.values)]
                parts += filled * (len(column.seen) > 1) + gaps
            else:
                parts.append(column.values)
            spans[name] = range(start, len(parts))
            own = (
                [f"{name}[{column.label(v)}]" for v in column.seen[1:]] if column.factor else [name]
            )
            headings += own[: len(spans[name]) - len(gaps)] + [f"{name}[missing]"] * len(gaps)
        matrix = np.array(parts, dtype=float).reshape(len(parts), len(self)).T
        return Design(matrix, spans, tuple(headings))

    def strata(self, names: Sequence[str]) -> tuple[Integers, Integers]:
        """Number the combinations of values in order; also return one row of each."""
        codes = np.zeros(len(self), dtype=np.int64)
        first = np.zeros(1, dtype=np.int64)
        for name in names:
            column = self[name]
            within = np.searchsorted(column.seen, column.values)
            joint = codes * (len(column.seen) + 1) + within
            _, first, codes = np.unique(joint, return_index=True, return_inverse=True)
        return codes, first

    def describe(self, names: Sequence[str], row: int) -> str:
        """Write one row's values of some variables, in the user's own labels."""
        values = {name: self[name].values[row] for name in names}
        return ", ".join(
            f"{name} = {'missing' if np.isnan(value) else self[name].label(value)}"
            for name, value in values.items()
        )

    def arms(self, treatment: str, contrast: tuple[Level, Level]) -> tuple[Mask, Mask]:
        """Return which rows took the control level, and which the treated level."""
        column = self[treatment]
        control, treated = (column.values == column.find(level) for level in contrast)
        if not (control.any() and treated.any()):
            absent = contrast[int(control.any())]
            raise InputError(
                f"No row has {treatment} = {absent!r}; it takes "
                f"{column.shown()}. "
                "Say which levels to compare with contrast=(control, treated)."
            )
        return control, treated

    def evaluate(self, node: Node) -> Any:
        """Return each row's value of a term, or of an event, in observed variables."""
        if node.op == "const":
            if isinstance(node.args[0], str):
                raise InputError(f"The label {node} can only be compared with a variable.")
            return node.args[0]
        if node.op == "var":
            if node.children:
                raise InputError(f"{node} is counterfactual, so it cannot be read from the rows.")
            return self[node.args[0]].numbers()
        if node.op in COMPARISONS and [side.op for side in node.args] == ["var", "const"]:
            variable, level = node.args[0], node.args[1].args[0]
            column, equality = self[variable.args[0]], node.op in ("==", "!=")
            by_position = column.factor and (equality or column.scores is None or column.reordered)
            if not variable.children and (by_position or isinstance(level, str)):
                if not (equality or column.ordered):
                    raise InputError(f"The levels of {column.name!r} have no order; give Levels.")
                return OPERATIONS[node.op](column.values, column.code(level))
        return OPERATIONS[node.op](*map(self.evaluate, node.args))
