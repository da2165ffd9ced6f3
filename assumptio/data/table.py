"""The checked rows that engines work on."""

import hashlib
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from assumptio.data.columns import Column
from assumptio.data.ordering import by_first_appearance, canonical_order
from assumptio.errors import InputError
from assumptio.language.declaration import Level
from assumptio.language.terms import COMPARISONS, Node
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.sampling import Sampling, renumber

MAX_DESIGN_COLUMNS = 5_000
OPERATIONS: dict[str, Any] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
    "**": operator.pow, "abs": abs, "==": operator.eq, "!=": operator.ne, "<": operator.lt,
    "<=": operator.le, ">": operator.gt, ">=": operator.ge, "&": np.logical_and,
    "|": np.logical_or, "~": np.logical_not,
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class Design:
    """A matrix without an intercept, and the factors that are ``absorbed`` in place of dummies.

    ``spans`` gives the columns in which each variable takes part, and ``names`` names each column.
    """

    matrix: Floats
    spans: Mapping[str, Sequence[int]]
    names: tuple[str, ...] = ()
    absorbed: Mapping[str, Integers] = field(default_factory=dict)

    def owners(self, columns: Sequence[int]) -> list[str]:
        """Return the variables to which these columns belong."""
        return [name for name, span in self.spans.items() if any(j in span for j in columns)]

    def columns(self, variables: Sequence[str]) -> list[int]:
        """Return the columns in which any of these variables takes part."""
        return sorted({column for name in variables for column in self.spans.get(name, ())})

    def take(self, rows: Integers | Mask) -> "Design":
        absorbed = {name: renumber(codes[rows]) for name, codes in self.absorbed.items()}
        return replace(self, matrix=self.matrix[rows], absorbed=absorbed)

    def keeping(self, columns: Sequence[int]) -> "Design":
        """Return the design with only these columns."""
        if len(columns) == self.matrix.shape[1]:
            return self
        position = {column: at for at, column in enumerate(columns)}
        spans = {
            name: [position[column] for column in span if column in position]
            for name, span in self.spans.items()
        }
        names = tuple(self.names[column] for column in columns) if self.names else ()
        return Design(self.matrix[:, list(columns)], spans, names, self.absorbed)

    def joined(self, other: "Design") -> "Design":
        """Return the design with another's columns after its own."""
        width = self.matrix.shape[1]
        spans = {name: list(span) for name, span in self.spans.items()}
        for name, span in other.spans.items():
            spans.setdefault(name, []).extend(width + column for column in span)
        matrix = np.hstack([self.matrix, other.matrix]) if other.matrix.size else self.matrix
        names = (self.names or ("",) * width) + (other.names or ("",) * other.matrix.shape[1])
        return Design(matrix, spans, names, {**self.absorbed, **other.absorbed})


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

    def canonical(self, leading: Sequence[str] | None = None) -> "Table":
        """Put the rows, and number the clusters, in an order that only the values decide.

        Folds and draws then ignore the order that the rows came in, and every name. Columns that
        are not ``leading`` only break ties, so another outcome gets the same folds.
        """
        first = [self[name] for name in (self.columns if leading is None else leading)]
        rest = [column for column in self.columns.values() if column not in first]
        rest += [] if self.sets is None else [self.sets]
        table = self.take(canonical_order(first, rest, self.sampling))
        clusters: dict[str, Any] = {
            role: by_first_appearance(codes)
            for role in ("cluster", "second_cluster")
            if (codes := getattr(table.sampling, role)) is not None
        }
        return replace(table, sampling=replace(table.sampling, **clusters))

    def digest(self) -> str:
        """Return a SHA-256 hash of the contents that does not depend on the order of the rows."""
        table = self.canonical()
        digest = hashlib.sha256()
        for name, column in table.columns.items():
            digest.update(repr((name, column.labels)).encode())
            digest.update(np.nan_to_num(column.values + 0.0, nan=np.inf).astype("<f8").tobytes())
        sampling = table.sampling
        for values in (
            sampling.counts,
            sampling.weights,
            sampling.cluster,
            sampling.second_cluster,
        ):
            digest.update(b"-" if values is None else values.astype("<f8").tobytes())
        if sampling.survey is not None:
            digest.update(np.asarray(sampling.survey_key).astype("<f8").tobytes())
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
                f"Merge levels of {widest!r}, or use estimator=asm.OLS(), which absorbs them."
            )
        parts: list[Any] = []
        spans = {}
        headings: list[str] = []
        for name in names:
            column = self[name]
            start = len(parts)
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
            own_columns = (
                [f"{name}[{column.label(v)}]" for v in column.seen[1:]] if column.factor else [name]
            )
            headings += own_columns[: len(spans[name]) - len(gaps)] + [f"{name}[missing]"] * len(
                gaps
            )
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
            variable = node.args[0]
            level = node.args[1].args[0]
            column = self[variable.args[0]]
            equality = node.op in ("==", "!=")
            by_position = column.factor and (equality or column.scores is None or column.reordered)
            if not variable.children and (by_position or isinstance(level, str)):
                if not (equality or column.ordered):
                    raise InputError(f"The levels of {column.name!r} have no order; give Levels.")
                return OPERATIONS[node.op](column.values, column.code(level))
        return OPERATIONS[node.op](*map(self.evaluate, node.args))
