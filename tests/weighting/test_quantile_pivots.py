"""Quantile regression by pivots, against scipy's solution of the linear program."""

import numpy as np
import pytest
from scipy.optimize import linprog

from assumptio_solvers.quantile_pivots import only_solution
from assumptio_solvers.quantiles import ColumnSpace, quantile_regression


def sample(rows, columns):
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(rows, columns))
    y = np.exp(x[:, 0] / 2) * rng.standard_t(4, rows)
    weights = rng.uniform(0.2, 1.8, rows)
    return ColumnSpace.of(x, weights / weights.sum())(x), y, weights


def by_linear_program(basis, y, weights, level):
    found = linprog(
        -weights * y, A_eq=basis * weights, b_eq=0 * basis[:, 0], bounds=(level - 1, level)
    )
    return -found.eqlin.marginals


@pytest.mark.parametrize("rows, columns", [(40, 1), (500, 3), (4_000, 5)])
@pytest.mark.parametrize("level", [0.5, 0.7, 0.97])
def test_pivots_reach_the_solution_from_a_nearby_level(rows, columns, level):
    problem = sample(rows, columns)
    found = only_solution(*problem, level, by_linear_program(*problem, level - 0.02))
    np.testing.assert_allclose(found, by_linear_program(*problem, level), atol=1e-7)


@pytest.mark.parametrize("offset", [0.0, 3.0, -100.0])
def test_a_poor_start_changes_nothing(offset):
    problem = sample(4_000, 5)
    found = quantile_regression(*problem, 0.9, np.full(6, offset))
    np.testing.assert_allclose(found, by_linear_program(*problem, 0.9), atol=1e-6)


def test_a_tie_is_left_to_the_interior_point_method():
    problem = np.ones((1, 10)), np.arange(10.0), np.ones(10)
    assert only_solution(*problem, 0.5, np.array([4.0])) is None
    assert quantile_regression(*problem, 0.5) == pytest.approx(4.5)
