"""Two regressions on the same columns, the closed form in rho, and the delta method."""

import numpy as np
from scipy.special import ndtri


def solve(frame):
    n = len(frame)
    x = np.column_stack([np.ones(n), *(frame[name] for name in ("t", "x1", "x2", "x3"))])
    responses = np.column_stack([frame["m"], frame["y"]])
    inverse = np.linalg.inv(x.T @ x)
    coefficients = inverse @ (x.T @ responses)
    residuals = responses - x @ coefficients
    (mm, my), (_, yy) = residuals.T @ residuals / (n - x.shape[1])
    rho = np.arange(-9, 10) / 10
    error_variance = (yy - my**2 / mm) / (1 - rho**2)
    a = coefficients[1, 0]
    b = my / mm - rho * np.sqrt(error_variance / mm)
    se = np.sqrt(b**2 * mm * inverse[1, 1] + a**2 * error_variance * (1 - rho**2) / (n * mm))
    reach = ndtri(0.975) * se
    return {"nie": a * b, "ci_lower": a * b - reach, "ci_upper": a * b + reach}
