"""Newton's method at each fixed rho, where the likelihood is concave in (β/σ, 1/σ, γ).

The profile's own peaks are then refined, which finds what the nine starts would.
"""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_ndtr

LOG_ROOT_2PI = np.log(2 * np.pi) / 2


def solve(frame):
    y = frame["y"].to_numpy()
    x = np.column_stack([np.ones(len(y)), frame["x"], frame["z"]])
    seen = ~np.isnan(y)
    n = seen.sum()
    error = np.zeros((len(y), 7))
    error[seen, :4] = np.column_stack([-x[seen], y[seen]])
    recording = np.column_stack([np.zeros((len(y), 4)), x])
    normal = error.T @ error

    def fit(rho, theta):
        rows = np.where(seen[:, None], (recording + rho * error) / np.sqrt(1 - rho**2), -recording)
        while True:
            index = rows @ theta
            log_chance = log_ndtr(index)
            mills = np.exp(-(index**2) / 2 - LOG_ROOT_2PI - log_chance)
            gradient = mills @ rows - normal @ theta
            gradient[3] += n / theta[3]
            information = (rows.T * (mills * (mills + index))) @ rows + normal
            information[3, 3] += n / theta[3] ** 2
            step = np.linalg.solve(information, gradient)
            if gradient @ step < 1e-8:
                density = n * (np.log(theta[3]) - LOG_ROOT_2PI) - theta @ normal @ theta / 2
                return log_chance.sum() + density, theta + step
            theta = theta + step

    grid = np.linspace(-0.95, 0.95, 40)
    fits = [(0, np.eye(7)[3])]
    for rho in grid:
        fits.append(fit(rho, fits[-1][1]))
    profile, thetas = (np.array(each) for each in zip(*fits[1:], strict=True))
    peaks = []
    for i in 1 + np.flatnonzero((profile[1:-1] > profile[:-2]) & (profile[1:-1] > profile[2:])):
        rho = minimize_scalar(
            lambda rho, start: -fit(rho, start)[0], bounds=grid[[i - 1, i + 1]], args=(thetas[i],)
        ).x
        peaks.append((*fit(rho, thetas[i]), rho))
    loglik, theta, rho = max(peaks, key=lambda peak: peak[0])
    return {
        "loglik": loglik,
        "selection_coef": theta[4:],
        "outcome_coef": theta[:3] / theta[3],
        "sigma": 1 / theta[3],
        "rho": rho,
        "profile_loglik": profile,
    }
