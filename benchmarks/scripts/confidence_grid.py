"""Two influence functions, whose 2 by 2 covariance gives the standard error at every point."""

import numpy as np
from scipy.special import ndtri


def solve(frame):
    y, z, g0, g1, m = (frame[name].to_numpy() for name in ("y", "z", "g0", "g1", "m"))
    m = np.clip(m, 0.01, 0.99)
    residual = y - np.where(z == 1, g1, g0)
    riesz = z / m - (1 - z) / (1 - m)
    effects = g1 - g0 + riesz * residual
    spreads = 2 * (1 / m + 1 / (1 - m)) - riesz**2
    sigma2 = np.mean(residual**2)
    nu2 = spreads.mean()
    scale = np.sqrt(sigma2 * nu2)
    covariance = np.cov(effects, (sigma2 * spreads + nu2 * residual**2) / (2 * scale)) / len(y)
    shares = np.linspace(0, 0.15, 100)
    strength = np.sqrt(np.outer(shares / (1 - shares), shares))
    variance = covariance[0, 0] - 2 * strength * covariance[0, 1] + strength**2 * covariance[1, 1]
    limits = effects.mean() - strength * scale - ndtri(0.95) * np.sqrt(variance)
    return {
        "estimate": effects.mean(),
        "sigma2": sigma2,
        "nu2": nu2,
        "ci_lower_at_origin": limits[0, 0],
        "ci_lower_at_far_corner": limits[-1, -1],
        "mean_ci_lower": limits.mean(),
    }
