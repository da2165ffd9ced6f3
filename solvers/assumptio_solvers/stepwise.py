"""Forward selection of regressors, by Gram-Schmidt steps."""

import numpy as np
from scipy import linalg

from assumptio_solvers.arrays import Floats, Mask

# Below this share of its sum of squares left unexplained, a column is a copy of those chosen.
_COPY = 1e-9
_TIED = 1e-9


class Stepwise:
    """A growing set of regressors, with what it leaves unexplained of each ``candidate``.

    ``dof`` is the number of rows, less whatever was projected out of the candidates beforehand.
    """

    def __init__(self, candidates: Floats, dof: int) -> None:
        self.rest = np.array(candidates, order="F")
        self.dof = dof
        self.chosen: list[int] = []
        self._floors = _COPY * (candidates**2).sum(axis=0)
        self._basis = np.zeros((len(candidates), 0))

    def residual(self, target: Floats) -> Floats:
        """Return what the chosen columns leave unexplained."""
        return target - self._basis @ (self._basis.T @ target)

    def include(self, columns: Mask) -> None:
        """Add these columns, less any that the others among them or before them explain."""
        places = np.flatnonzero(columns & (self._squares() > self._floors))
        if not places.size:
            return
        scaled = self.rest[:, places] / np.sqrt(self._floors[places] / _COPY)
        basis, triangle, order = linalg.qr(scaled, mode="economic", pivoting=True)
        rank = int((np.diag(triangle) ** 2 > _COPY).sum())
        self.chosen += places[order[:rank]].tolist()
        self.dof -= rank
        self._basis = np.hstack([self._basis, basis[:, :rank]])
        self.rest -= basis[:, :rank] @ (basis[:, :rank].T @ self.rest)

    def _squares(self) -> Floats:
        return np.einsum("ij,ij->j", self.rest, self.rest)

    def select(self, target: Floats, allowed: Mask, critical: float, most: int) -> None:
        """Add the column with the largest |t|, while that exceeds ``critical``, ``most`` times."""
        floor = 1e-20 * (target @ target)
        for _ in range(most):
            residual = self.residual(target)
            squares = self._squares()
            usable = allowed & (squares > self._floors)
            gains = np.where(usable, (residual @ self.rest) ** 2 / np.where(usable, squares, 1), 0)
            gain = gains.max()
            if gain <= floor or gain * (self.dof - 1) <= critical**2 * (residual @ residual - gain):
                return
            # Columns that tie add the same thing to the span, so the first will do.
            best = np.argmax(gains >= gain * (1 - _TIED))
            self.include(np.arange(len(gains)) == best)
