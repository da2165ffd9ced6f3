"""Inputs that summarise data and hold no rows."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any

import numpy as np
import pandas as pd

from assumptio.errors import InputError, Refused, listing, suggestion
from assumptio.language.declaration import Declaration, check_count, check_number, declaration
from assumptio.language.terms import Quantity, cov
from assumptio_solvers.arrays import Floats


class Summary:
    """Data without rows."""


@declaration
class Covariance(Declaration, Summary):
    """A covariance matrix whose rows and columns carry the variables' names.

    Parameters
    ----------
    matrix : frame or mapping
        The matrix, with a named column for each variable.
    n : int, optional
        The number of observations, which standard errors take to be normal. Without it the matrix
        is exact.

    Examples
    --------
    >>> matrix = pd.DataFrame([[2.0, 1.0], [1.0, 3.0]], index=["t", "y"], columns=["t", "y"])
    >>> asm.Covariance(matrix).covariances(["y", "t"]).tolist()
    [[3.0, 1.0], [1.0, 2.0]]
    """

    matrix: Any
    n: int | None = None

    def __post_init__(self) -> None:
        given = dict(self.matrix) if isinstance(self.matrix, tuple) else self.matrix
        if not isinstance(given, pd.DataFrame | Mapping):
            raise InputError("Covariance takes a labelled matrix, such as frame.cov().")
        frame = pd.DataFrame(given)
        if isinstance(frame.index, pd.RangeIndex) and len(frame) == len(frame.columns):
            frame = frame.set_axis(frame.columns)
        if frame.columns.has_duplicates or sorted(map(str, frame.index)) != sorted(map(str, frame)):
            raise InputError(
                "The rows and columns of a Covariance must have the same names, once each."
            )
        values = frame.loc[frame.columns].to_numpy(float)
        if not np.isfinite(values).all() or (np.diag(values) <= 0).any():
            raise InputError("A Covariance must be finite, with positive variances.")
        correlations = values / np.sqrt(np.outer(np.diag(values), np.diag(values)))
        if not np.allclose(correlations, correlations.T, rtol=0, atol=1e-9):
            raise InputError("A Covariance must be symmetric; check for a mistyped entry.")
        if np.linalg.eigvalsh(correlations)[0] < -1e-9:
            raise InputError("No data have this Covariance: it is not positive semi-definite.")
        rows = map(tuple, ((values + values.T) / 2).tolist())
        self._store(matrix=tuple(zip(map(str, frame.columns), rows, strict=True)))
        if self.n is not None:
            self._store(n=check_count("n", self.n, len(values) + 1))

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.matrix]

    def covariances(self, names: list[str]) -> Floats:
        """Return the matrix for these variables, in this order."""
        for name in names:
            if name not in self.names:
                raise InputError(
                    f"{name!r} is not in the Covariance. {suggestion(name, self.names)}"
                )
        at = [self.names.index(name) for name in names]
        return np.array([row for _, row in self.matrix])[np.ix_(at, at)]


@declaration
class Moments(Declaration, Summary):
    """Exact values of some means, probabilities and covariances. A method that needs more refuses.

    Parameters
    ----------
    values : mapping
        A number for each term that is made by ``E``, ``P`` or ``cov``.

    Examples
    --------
    >>> T, Y = asm.Var("T"), asm.Var("Y")
    >>> asm.Moments({asm.P(T == 1): 0.4, asm.E(Y, given=T == 1): 0.6}).get(asm.P(T == 1))
    0.4
    """

    values: Any

    def __post_init__(self) -> None:
        if not isinstance(self.values, Mapping | tuple) or not self.values:
            raise InputError("Moments takes a dictionary, such as {asm.cov('Y', 'Z'): 3}.")
        pairs = []
        for key, value in dict(self.values).items():
            if not isinstance(key, Quantity) or key.node.op not in ("E", "P", "cov"):
                raise InputError(f"A key of Moments must be asm.E, asm.P or asm.cov; got {key!r}")
            variance = key.node.op == "cov" and len(key.node.variables) == 1
            lower = 0 if variance or key.node.op == "P" else -np.inf
            upper = 1 if key.node.op == "P" else np.inf
            pairs.append((key, check_number(str(key), value, lower, upper)))
        self._store(values=tuple(sorted(pairs, key=lambda pair: repr(pair[0]))))

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for key, _ in self.values for name in key.node.variables))

    def get(self, key: Quantity) -> float | None:
        return dict(self.values).get(key)

    def covariances(self, names: list[str]) -> Floats:
        """Return the covariance matrix of these variables, all of whose entries must be given."""
        wanted = [cov(a, b) for a in names for b in names]
        if absent := [key for key in dict.fromkeys(wanted) if self.get(key) is None]:
            raise Refused(f"This needs {listing(absent)}; add it to the Moments.")
        return np.array([self.get(key) for key in wanted]).reshape(len(names), len(names))

    def __repr__(self) -> str:
        return f"Moments({dict(self.values)!r})"


@declaration
class Published(Declaration, Summary):
    """A result as a paper prints it. See :func:`assumptio.published`, which checks the fields."""

    estimate: float
    _: KW_ONLY
    se: float | None = None
    ci: tuple[float, float] | None = None
    level: float = 0.95
    dof: float | None = None
    scale: str = "difference"
    rare: bool | None = None
    sd: float | None = None
