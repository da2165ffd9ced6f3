"""A draw is a row of counts: sort once, fit the draws' propensities together, and bisect."""

import numpy as np

LIMITS = np.linspace(1, 3, 20)


def log_odds(x, z, counts, start):
    products = (x[:, :, None] * x[:, None, :]).reshape(len(x), -1)
    beta = np.tile(start, (len(counts), 1))
    while True:
        e = 1 / (1 + np.exp(-beta @ x.T))
        hessian = ((counts * e * (1 - e)) @ products).reshape(len(beta), len(start), -1)
        step = np.linalg.solve(hessian, ((counts * (z - e)) @ x)[..., None])[..., 0]
        beta += step
        if np.abs(step).max() < 1e-4:  # the next step would be about its square
            return beta


def extremes(y, counts, odds):
    """Return the least and greatest weighted mean of the ascending ``y``, by draw and limit."""
    mass = np.pad((counts * odds).cumsum(axis=1), ((0, 0), (1, 0)))
    moment = np.pad((counts * odds * y).cumsum(axis=1), ((0, 0), (1, 0)))
    factor = np.append(1 / LIMITS, LIMITS)
    top = (counts @ y)[:, None] + factor * moment[:, -1:]
    bottom = counts.sum(axis=1)[:, None] + factor * mass[:, -1:]
    draw = np.arange(len(counts))[:, None]

    def mean(k):
        change = 1 / factor - factor
        return (top + change * moment[draw, k]) / (bottom + change * mass[draw, k])

    low = np.zeros(top.shape, int)
    high = low + len(y) - 1
    for _ in range(len(y).bit_length()):
        middle = (low + high) // 2
        past = y[middle] >= mean(middle)
        low = np.where(past, low, middle + 1)
        high = np.where(past, middle, high)
    return np.array(np.split(mean(high), 2, axis=1))


def solve(frame):
    frame = frame.sort_values(["z", "y"])
    y = frame["y"].to_numpy()
    z = frame["z"].to_numpy()
    x = np.column_stack([np.ones(len(y)), frame.filter(like="x")])
    n = len(y)
    n_0 = n - z.sum()

    def bounds(counts, start):
        beta = log_odds(x, z, counts, start)
        control = extremes(y[:n_0], counts[:, :n_0], np.exp(beta @ x[:n_0].T))
        treated = extremes(y[n_0:], counts[:, n_0:], np.exp(-beta @ x[n_0:].T))
        return treated - control[::-1], beta[0]

    whole, start = bounds(np.ones((1, n)), np.zeros(x.shape[1]))
    rng = np.random.default_rng(0)
    draws = []
    for _ in range(20):
        rows = rng.integers(n, size=(50, n)) + n * np.arange(50)[:, None]
        counts = np.bincount(rows.ravel(), minlength=50 * n).reshape(50, n)
        draws.append(bounds(counts.astype(float), start)[0])
    lower, upper = np.concatenate(draws, axis=1)
    limits = np.quantile(lower, 0.025, axis=0)[-1], np.quantile(upper, 0.975, axis=0)[-1]
    return {"lower": whole[0, 0], "upper": whole[1, 0], "limits": limits}
