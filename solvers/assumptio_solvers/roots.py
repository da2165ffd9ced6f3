"""Locate where a verdict changes, in many brackets at once."""

from collections.abc import Callable

import numpy as np

from assumptio_solvers.arrays import Floats, Integers, Mask


def boundary(
    probe: Callable[[Floats, Integers], tuple[Floats, Mask]],
    inside: Floats,
    outside: Floats,
    inside_margin: Floats,
    outside_margin: Floats,
    tolerance: Floats | float,
) -> tuple[Floats, Floats]:
    """Shrink each bracket to ``tolerance``, keeping one end where the verdict holds.

    ``probe(x, which)`` returns margins and verdicts at ``x`` for the brackets ``which``. The
    verdicts alone decide; margins only guide the steps, so jumps, plateaus and NaN are safe. This
    is the ITP method (Oliveira and Takahashi 2020): at most two steps more than bisection, and
    far fewer where the margin is smooth.
    """
    a, b, fa, fb = (np.array(v, float) for v in (inside, outside, inside_margin, outside_margin))
    tolerance = np.maximum(tolerance, 4 * np.spacing(np.maximum(np.abs(a), np.abs(b))))
    first_width = np.abs(b - a)
    budget = np.ceil(np.log2(np.maximum(first_width / tolerance, 1))) + 2
    for step in range(int(budget.max(initial=0)) + 1):
        live = np.flatnonzero(np.abs(b - a) > tolerance)
        if not live.size:
            break
        left = a[live]
        right = b[live]
        tol = tolerance[live]
        width = np.abs(right - left)
        middle = (left + right) / 2
        with np.errstate(all="ignore"):
            fraction = fa[live] / (fa[live] - fb[live])
        secant = left + np.where((fraction >= 0) & (fraction <= 1), fraction, 0.5) * (right - left)
        # Overshooting a little toward the middle closes the bracket from both sides.
        nudge = np.maximum(0.1 * width * (width / first_width[live]), 0.45 * tol)
        radius = np.maximum(tol * 2 ** (budget[live] - step - 1) - width / 2, 0)
        offset = np.clip(np.abs(secant - middle) - nudge, 0, radius)
        x = middle + np.sign(secant - middle) * offset
        margin, holds = probe(x, live)
        a[live[holds]] = x[holds]
        fa[live[holds]] = margin[holds]
        b[live[~holds]] = x[~holds]
        fb[live[~holds]] = margin[~holds]
    return a, b
