"""Whitened ranks, their squared distances by one product, and scipy's assignment solver."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import rankdata


def solve(rows):
    ranks = rankdata(rows.filter(like="x").to_numpy(), axis=0)
    n = len(ranks)
    covariance = np.corrcoef(ranks.T) * n * (n + 1) / 12
    white = (ranks - ranks.mean(axis=0)) @ np.linalg.inv(np.linalg.cholesky(covariance)).T
    treated = white[rows["z"] == 1]
    controls = white[rows["z"] == 0]
    distances = -2 * treated @ controls.T
    distances += (treated**2).sum(axis=1)[:, None]
    distances += (controls**2).sum(axis=1)
    pairs = linear_sum_assignment(distances)
    return {"pairs": len(pairs[0]), "total_distance": distances[pairs].sum()}
