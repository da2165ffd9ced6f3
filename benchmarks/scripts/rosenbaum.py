"""The separable bound on an M-statistic, with sets grouped by size, and five root searches."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri


def scores(groups, effect):
    """Return the treated units' total score, and each group's running sums of sorted scores."""
    gaps = []
    for y in groups:
        y = np.vstack([y[0] - effect, y[1:]])
        first, second = np.triu_indices(len(y), 1)
        signs = np.eye(len(y))[:, first] - np.eye(len(y))[:, second]
        gaps.append((signs / len(y), y[first] - y[second]))
    scale = np.median(np.abs(np.concatenate([gap.ravel() for _, gap in gaps])))
    q = [signs @ np.clip(gap / (3 * scale), -1, 1) for signs, gap in gaps]
    ranked = [np.sort(each, axis=0) for each in q]
    sums = [(each.cumsum(axis=0), (each**2).cumsum(axis=0)) for each in ranked]
    return sum(each[0].sum() for each in q), sums


def deviate(scored, gamma):
    excess, sums = scored
    variance = 0
    for first, second in sums:
        low = np.arange(1, len(first))[:, None]
        mass = low + gamma * (len(first) - low)
        mean = (gamma * first[-1] + (1 - gamma) * first[:-1]) / mass
        square = (gamma * second[-1] + (1 - gamma) * second[:-1]) / mass
        worst = mean.max(axis=0)
        excess -= worst.sum()
        variance += (np.where(mean == worst, square, 0).max(axis=0) - worst**2).sum()
    return excess / np.sqrt(variance)


def solve(rows):
    order = np.lexsort([-rows["z"].to_numpy(), rows["set"].to_numpy()])
    y = rows["y"].to_numpy()[order]
    sizes = np.bincount(rows["set"])
    starts = sizes.cumsum() - sizes
    groups = [y[starts[sizes == size] + np.arange(size)[:, None]] for size in np.unique(sizes)]

    def end(sign, z):
        signed = [sign * each for each in groups]
        return sign * brentq(lambda t: deviate(scores(signed, t), 1.5) - z, -2, 2, xtol=1e-6)

    no_effect = scores(groups, 0)
    return {
        "gamma_star": brentq(lambda g: deviate(no_effect, g) - ndtri(0.95), 1, 20, xtol=1e-6),
        "estimate": [end(1, 0), end(-1, 0)],
        "ci": [end(1, ndtri(0.975)), end(-1, ndtri(0.975))],
    }
