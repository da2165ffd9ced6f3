"""Small-sample intervals for a solver that was given a 0/1 outcome in pieces.

Pieces of units have no leverage, so the solver makes plain large-sample intervals. Their critical
value is raised by as much as the usual corrections widen the interval of the arms' crude difference.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from assumptio.inference.design import SamplingDesign
from assumptio.inference.estimate import Estimate
from assumptio.inference.skewness import outcome_slopes
from assumptio.results.normal import quantile, widened_level
from assumptio.results.protocols import Benchmarks, ClosedForms, Diagnostics, Headline, Proofs
from assumptio.results.sets import Sets
from assumptio.results.surface import StandardErrors, Surface
from assumptio.results.wrapper import Wrapper
from assumptio_solvers.arrays import Floats


def _margin(design: SamplingDesign, risks: Floats) -> float:
    """Return half the length of the 95% interval for the arms' difference, or for the mean."""
    arms = [arm.rows for arm in design.arms] or [np.ones(len(risks), dtype=bool)]
    first, *others = (Estimate.mean(design, risks, rows) for rows in arms)
    slopes = outcome_slopes(design, risks, risks, binary=True)
    weights = [rows / design.sampling.mean(rows) for rows in arms]
    representer = weights[0] - sum(weights[1:])
    crude = (first - others[0] if others else first).with_dof(representer)
    errors = crude.with_skew(representer, slopes).moments.each
    critical = quantile(0.95, 2, crude.dof)
    return float(errors.margin(critical, 1)[0] + errors.margin(critical, -1)[0]) / 2


class Widened(Wrapper):
    """``inner``, whose rows had this ``design`` and these pseudo-outcomes before they were split."""

    passes = (Benchmarks, Diagnostics, Headline, Proofs)

    def __init__(self, inner: Surface, design: SamplingDesign, risks: Floats) -> None:
        self._inherit(inner)
        self.parameters = inner.parameters
        self.ratio = 1.0
        corrects = design.power and not design.obstacle
        if corrects and (plain := _margin(replace(design, errors="HC1"), risks)):
            self.ratio = max(_margin(design, risks) / plain, 1.0)

    def lift(self, points: Floats) -> Floats:
        return points

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        return self.inner.confidence(points, widened_level(level, sides, self.ratio), sides)

    def parameter_confidence(self, points: Floats, level: float) -> Sets:
        return self.inner.parameter_confidence(points, widened_level(level, 2, self.ratio))

    tails = Surface.tails

    def standard_errors(self, point: Floats) -> StandardErrors | None:
        if (errors := self.inner.standard_errors(point)) is None:
            return None
        return StandardErrors(self.ratio * errors.lower, self.ratio * errors.upper, errors.dof)

    def formula(self) -> Any:
        return self.inner.part(ClosedForms).formula()
