"""Every single solve in these tests is checked against the other back end."""

import numpy as np
import pytest

from assumptio.engines.convex.surface import ProgramSurface


@pytest.fixture(autouse=True)
def _both_back_ends_agree(monkeypatch):
    through_cvxpy = ProgramSurface.solution

    def checked(surface, point):
        solution = through_cvxpy(surface, point)
        if solution is not None and not surface.compiled.nonlinear:
            warm = surface.sets(point[None]).pieces(0)
            np.testing.assert_allclose(
                solution[0].pieces(0), warm, 1e-7, 1e-7 * surface.compiled.size
            )
        return solution

    monkeypatch.setattr(ProgramSurface, "solution", checked)
