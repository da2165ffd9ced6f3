"""One matrix of cross-products, whose inverse gives every partial R² with no refit."""

import numpy as np
from scipy.special import stdtrit


def robustness_value(f):
    return 2 / (1 + np.sqrt(1 + 4 / f**2))


def solve(frame):
    columns = frame.to_numpy(dtype=float)  # y, z and the covariates
    centred = columns - columns.mean(axis=0)
    products = centred.T @ centred
    inverse = np.linalg.inv(products[1:, 1:])
    b = inverse @ products[1:, 0]
    rss = products[0, 0] - b @ products[1:, 0]
    df = len(frame) - len(products)
    se = np.sqrt(rss / df * inverse[0, 0])
    diagonal = np.diag(inverse)[1:]
    treatment = inverse[0, 1:] ** 2 / diagonal / inverse[0, 0]
    outcome_odds = b[1:] ** 2 / diagonal / rss
    k = np.array([[1], [2], [3]])
    rd = k * treatment / (1 - treatment)
    h = k * treatment**2 / ((1 - k * treatment) * (1 - treatment))
    ry = (np.sqrt(k) + np.sqrt(h)) ** 2 / (1 - h) * outcome_odds
    adjusted = b[0] - se * np.sqrt(df * ry * rd / (1 - rd))
    f = abs(b[0]) / se / np.sqrt(df)
    return {
        "estimate": b[0],
        "se": se,
        "rv": robustness_value(f),
        "rv_alpha": robustness_value(f - stdtrit(df - 1, 0.975) / np.sqrt(df - 1)),
        "n_bounds": adjusted.size,
        "x1_r2_treatment": rd[:, 0],
        "x1_r2_outcome": ry[:, 0],
        "x1_adjusted_estimate": adjusted[:, 0],
        "mean_adjusted_estimate": adjusted.mean(),
    }
