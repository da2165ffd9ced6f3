"""Cross-fitted DVDS bounds, with all of an arm's quantile regressions fitted together.

The check loss is smoothed over a narrow band so that Newton's method applies. That is not exact, but
it is well inside the task's tolerance, and far quicker than scipy's linear programs.
"""

import numpy as np

LIMITS = np.linspace(1, 3, 20)
ABOVE = np.append(1 / LIMITS, LIMITS)[:, None]  # the weight above the quantile: lower ends first
LEVELS = ABOVE / (1 + ABOVE)


def propensity(x, z):
    beta = np.zeros(x.shape[1])
    while True:
        e = 1 / (1 + np.exp(-x @ beta))
        step = np.linalg.solve((x.T * (e * (1 - e))) @ x, (z - e) @ x)
        beta += step
        if np.abs(step).max() < 1e-4:
            return beta


def quantiles(x, y, mean):
    residuals = y - x @ mean
    band = residuals.std() * len(y) ** -0.25
    beta = np.tile(mean, (len(LEVELS), 1))
    beta[:, 0] += np.quantile(residuals, LEVELS[:, 0])
    products = (x[:, :, None] * x[:, None, :]).reshape(len(x), -1)
    while True:
        below = np.clip((beta @ x.T - y) / (2 * band) + 0.5, 0, 1)
        hessian = (((below > 0) & (below < 1)) @ products).reshape(len(beta), len(mean), -1)
        step = 2 * band * np.linalg.solve(hessian, ((LEVELS - below) @ x)[..., None])[..., 0]
        beta += step
        if np.abs(step).max() < 1e-3 * band:
            return beta


def transformed(y, quantile):
    excess = y - quantile
    return quantile + excess * np.where(excess > 0, ABOVE, 1 / ABOVE)


def solve(frame):
    y = frame["y"].to_numpy()
    z = frame["z"].to_numpy()
    x = np.column_stack([np.ones(len(y)), frame.filter(like="x")])
    fold = np.random.default_rng(0).permutation(len(y)) % 5
    scores = []
    for k in range(5):
        test = fold == k
        e = np.clip(1 / (1 + np.exp(-x[test] @ propensity(x[~test], z[~test]))), 0.01, 0.99)
        arms = []
        for arm, chance in enumerate([1 - e, e]):
            train = ~test & (z == arm)
            project = np.linalg.solve(x[train].T @ x[train], x[train].T)
            beta = quantiles(x[train], y[train], project @ y[train])
            score = transformed(y[train], beta @ x[train].T) @ project.T @ x[test].T
            own = z[test] == arm
            seen = y[test][own]
            surprise = transformed(seen, beta @ x[test][own].T) - score[:, own]
            score[:, own] = seen + (1 / chance[own] - 1) * surprise
            arms.append(score.reshape(2, len(LIMITS), -1))
        scores.append(arms[1] - arms[0][::-1])
    scores = np.concatenate(scores, axis=2)
    lower, upper = scores.mean(axis=2)
    se_lower, se_upper = scores.std(axis=2) / np.sqrt(len(y))
    return {"lower": lower, "upper": upper, "se_lower": se_lower, "se_upper": se_upper}
