"""The instrument model as a linear program, which three scripts share."""

import numpy as np


def shares(table):
    """Return P(X, Y | Z), shaped (Z, X, Y)."""
    counts = table["count"].to_numpy().reshape([table[name].max() + 1 for name in "ZXY"])
    return counts / counts.sum(axis=(1, 2), keepdims=True)


def functions(inputs, outputs):
    """Return every function from ``inputs`` levels to ``outputs`` levels, one in each row."""
    return np.indices([outputs] * inputs).reshape(inputs, -1).T


def instrument_program(n_z, n_x, n_y):
    """Return which types are seen in each cell, and each type's effect on whether Y is 1."""
    takes = functions(n_z, n_x)
    responds = functions(n_x, n_y)
    x = np.repeat(takes, len(responds), axis=0)
    y = np.tile(responds, (len(takes), 1))
    cells = (np.arange(n_z) * n_x + x) * n_y + np.take_along_axis(y, x, axis=1)
    seen = np.zeros((n_z * n_x * n_y, len(x)), int)
    seen[cells, np.arange(len(x))[:, None]] = 1
    return seen, (y[:, 1] == 1) * 1 - (y[:, 0] == 1)
