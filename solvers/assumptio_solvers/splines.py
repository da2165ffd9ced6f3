"""The curves of a natural cubic spline, in order from the smoothest to the roughest.

A natural spline is fixed by its values g at the knots. Its second derivatives there are
R^-1 Q'g, and its roughness, the integral of their square, is g'Q R^-1 Q'g (Green and Silverman
1994, section 2.1). Beyond the outer knots it is a straight line.

The basis here is that of Demmler and Reinsch (1975): uncorrelated over the data, with variance 1,
and sorted by roughness. The constant and the straight line, which have none, are left out.
"""

from dataclasses import dataclass

import numpy as np

from assumptio_solvers.arrays import Floats


@dataclass(frozen=True, eq=False)
class Curves:
    """Splines by their ``values`` and second derivatives (``bends``): a row for each knot."""

    knots: Floats
    values: Floats
    bends: Floats

    @classmethod
    def through(cls, knots: Floats, x: Floats, share: Floats) -> "Curves":
        """Return the basis for three or more ``knots``, on data ``x`` with these shares."""
        count = len(knots)
        widths = np.diff(knots)
        slopes = np.diff(np.eye(count), axis=0) / widths[:, None]
        q_transposed = np.diff(slopes, axis=0)
        r = np.diag(widths[:-1] + widths[1:]) / 3
        r += (np.diag(widths[1:-1], 1) + np.diag(widths[1:-1], -1)) / 6
        inner_bends = np.linalg.solve(r, q_transposed)
        bends = np.pad(inner_bends, ((1, 1), (0, 0)))

        cardinal = cls(knots, np.eye(count), bends)(x)
        gram = (cardinal.T * share) @ cardinal + 1e-12 * np.eye(count)
        whitening = np.linalg.inv(np.linalg.cholesky(gram))
        roughness = whitening @ q_transposed.T @ inner_bends @ whitening.T
        values = (whitening.T @ np.linalg.eigh(roughness)[1])[:, 2:]
        values *= np.where(values[-1] < 0, -1.0, 1.0)  # an eigenvector's sign is arbitrary
        return cls(knots, values, bends @ values)

    @property
    def count(self) -> int:
        return self.values.shape[1]

    def only(self, curves: list[int]) -> "Curves":
        return Curves(self.knots, self.values[:, curves], self.bends[:, curves])

    def __call__(self, x: Floats) -> Floats:
        """Return each curve at each x, shaped (rows, curves)."""
        inside = np.clip(x, self.knots[0], self.knots[-1])
        piece = np.minimum(np.searchsorted(self.knots, inside, side="right"), len(self.knots) - 1)
        piece -= 1
        width = np.diff(self.knots)[piece]
        right = (inside - self.knots[piece]) / width
        left = 1 - right
        beyond = (x - inside) / width
        # The terms in ``beyond`` continue each end's tangent.
        left_bend = (left**3 - left - beyond * (3 * left**2 - 1)) * width**2 / 6
        right_bend = (right**3 - right + beyond * (3 * right**2 - 1)) * width**2 / 6
        return (
            (left - beyond)[:, None] * self.values[piece]
            + (right + beyond)[:, None] * self.values[piece + 1]
            + left_bend[:, None] * self.bends[piece]
            + right_bend[:, None] * self.bends[piece + 1]
        )
