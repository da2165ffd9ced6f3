"""The truncated product of independent p-values (Zaykin et al. 2002), and closed testing by it."""

import numpy as np
from scipy import special

from assumptio_solvers.arrays import Floats, Integers


def _logs(p_values: Floats, truncation: float) -> Floats:
    with np.errstate(divide="ignore"):
        return np.where(p_values <= truncation, np.log(p_values), 0.0)


def _tails(log_products: Floats, counts: Integers, truncation: float) -> Floats:
    """Return the chance of so small a product among each of ``counts`` uniform p-values."""
    k = np.arange(1, counts.max() + 1)
    n = counts[:, None]
    chances = special.bdtrc(np.minimum(k - 1, n), n, truncation)
    chances -= special.bdtrc(np.minimum(k, n), n, truncation)
    reach = np.maximum(0, k * np.log(truncation) - log_products[:, None])
    tails = (chances * special.gammaincc(k, reach)).sum(axis=1)
    return np.where(log_products == 0, 1.0, np.minimum(tails, 1.0))


def truncated_product(p_values: Floats, truncation: float) -> float:
    """Return the p-value of the product of those at most ``truncation``; 1 if there are none."""
    product = _logs(p_values, truncation).sum(keepdims=True)
    return float(_tails(product, np.array([len(p_values)]), truncation)[0])


def closed_product(p_values: Floats, member: int, truncation: float) -> float:
    """Return one adjusted p-value. Of each size, the hardest set adds the largest of the others."""
    others = np.sort(np.delete(p_values, member))[::-1]
    products = _logs(np.append(p_values[member], others), truncation).cumsum()
    return float(_tails(products, np.arange(1, len(p_values) + 1), truncation).max())
