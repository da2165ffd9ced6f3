"""Linear algebra on recorded terms, and on their witnesses."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from assumptio.engines.linear.computation import PRIME, TracedTerm, dot, held

Covariances = Callable[[str, str], TracedTerm]
Matrix = Sequence[Sequence[TracedTerm]]


# Writing out the residuals on k covariates takes about k**3 / 6 terms.
MAX_WRITTEN_COVARIATES = 60


class Singular(ArithmeticError):
    """The equations have no single solution, whatever the model's coefficients."""


def solve(matrix: Matrix, sides: Matrix) -> list[list[TracedTerm]]:
    """Solve a square system for each right-hand side, by LU factors."""
    size = len(matrix)
    rows = [[*row, *(side[i] for side in sides)] for i, row in enumerate(matrix)]
    lower: dict[int, list[TracedTerm]] = {i: [] for i in range(size)}
    upper: list[dict[int, TracedTerm]] = []

    def reduced(i: int, column: int) -> TracedTerm:
        return rows[i][column] - dot(lower[i], [row[column] for row in upper])

    for k in range(size):
        column = {i: reduced(i, k) for i in lower}
        if (pivot := next((i for i in column if column[i].witness), None)) is None:
            raise Singular
        upper.append(
            {k: column[pivot]} | {c: reduced(pivot, c) for c in range(k + 1, len(rows[0]))}
        )
        del lower[pivot]
        for i, factors in lower.items():
            factors.append(column[i] / column[pivot])
    solutions = []
    for side in range(size, size + len(sides)):
        solution: dict[int, TracedTerm] = {}
        for k in reversed(range(size)):
            rest = dot([upper[k][c] for c in solution], solution.values())
            solution[k] = (upper[k][side] - rest) / upper[k][k]
        solutions.append([solution[k] for k in range(size)])
    return solutions


def two_stage(instruments: Matrix, matrix: Matrix, sides: Matrix) -> list[list[TracedTerm]]:
    """Solve more equations than unknowns, weighted by the instruments' inverse covariance."""
    columns = list(zip(*matrix, strict=True))
    if len(matrix) == len(columns):
        return solve(matrix, sides)
    weights = [[held(w) for w in first] for first in solve(instruments, columns)]
    return solve(
        [[dot(first, column) for column in columns] for first in weights],
        [[dot(first, side) for first in weights] for side in sides],
    )


def partialled(covariance: Covariances, given: Sequence[str]) -> Covariances:
    """Return the covariances of residuals on ``given``."""
    if not given:
        return covariance
    shared: dict[str, list[TracedTerm]] = {}
    slopes: dict[str, list[TracedTerm]] = {}
    variances: list[TracedTerm] = []
    covariances: dict[tuple[str, str], TracedTerm] = {}

    def sweep(name: str) -> None:
        """Regress a variable on the residuals of the covariates so far, which are orthogonal."""
        shared[name] = []
        slopes[name] = []
        for other, variance in zip(given, variances, strict=False):
            shared[name].append(covariance(name, other) - dot(shared[name], slopes[other]))
            slopes[name].append(shared[name][-1] / variance)

    for name in given:
        sweep(name)
        variances.append(covariance(name, name) - dot(shared[name], slopes[name]))

    def partial(a: str, b: str) -> TracedTerm:
        a, b = sorted((a, b))
        if (a, b) not in covariances:
            for name in (a, b):
                if name not in shared:
                    sweep(name)
            residual = covariance(a, b) - dot(shared[a], slopes[b])
            covariances[a, b] = residual.called("cov", a, b, *given)
        return covariances[a, b]

    return partial


class RowSpace:
    """The span of sparse rows modulo the prime, kept in reduced echelon form."""

    def __init__(self) -> None:
        self.rows: dict[Any, dict[Any, int]] = {}

    @staticmethod
    def _eliminate(row: dict[Any, int], column: Hashable, by: Mapping[Any, int]) -> None:
        factor = row[column]
        for key, value in by.items():
            if entry := (row.get(key, 0) - factor * value) % PRIME:
                row[key] = entry
            else:
                row.pop(key, None)

    def remainder(self, row: Mapping[Any, int]) -> dict[Any, int]:
        """Return what the span leaves of a row: nothing, if it holds the row."""
        rest = {key: value % PRIME for key, value in row.items() if value % PRIME}
        for column in [key for key in rest if key in self.rows]:
            self._eliminate(rest, column, self.rows[column])
        return rest

    def add(self, row: Mapping[Any, int], prefer: Hashable = None) -> bool:
        """Add a row, and return whether it was new. ``prefer`` is its pivot, if that can be."""
        if not (rest := self.remainder(row)):
            return False
        pivot = prefer if prefer in rest else next(iter(rest))
        inverse = pow(rest[pivot], -1, PRIME)
        rest = {key: value * inverse % PRIME for key, value in rest.items()}
        for other in self.rows.values():
            if pivot in other:
                self._eliminate(other, pivot, rest)
        self.rows[pivot] = rest
        return True

    @property
    def solved(self) -> list[Any]:
        """The columns that the rows determine."""
        return [column for column, row in self.rows.items() if len(row) == 1]
