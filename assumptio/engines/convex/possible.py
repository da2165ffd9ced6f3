"""The range that holds the target whatever the data, to which estimates and limits are cut."""

from __future__ import annotations

import numpy as np

from assumptio.engines.convex.layout import Layout
from assumptio.engines.convex.quantities import ranges
from assumptio.engines.convex.variables import span, variable
from assumptio.language.assumptions.shape import MTR
from assumptio.language.estimands import ATE, ATT, LATE, RiskRatio
from assumptio.language.terms import Node
from assumptio_solvers.arrays import Floats


def possible_range(layout: Layout, points: Floats) -> tuple[Floats, Floats]:
    """Return the least and the greatest value at each point, from the outcome's range and MTR."""
    lo, hi = (np.full(len(points), end, float) for end in span(layout.target, ranges(layout)))
    estimand = layout.problem.estimand
    for rule, position in layout.rules.items():
        if not isinstance(rule, MTR):
            continue
        share = np.zeros(len(points)) if position is None else points[:, position]
        if _is_share_breaking(layout, rule):
            hi = np.minimum(hi, share)
        if not isinstance(estimand, ATE | ATT | LATE | RiskRatio):
            continue
        if isinstance(estimand, RiskRatio) and lo[0] < 0:
            continue
        # Units that break the rule are a share of everyone, and may be all of a subgroup.
        if not isinstance(estimand, ATE) or estimand.given is not None:
            share = np.ceil(share)
        control, treated = map(layout.variables[layout.treatment].code, estimand.contrast)
        end = lo if (control < treated) != rule.decreasing else hi
        end[share == 0] = estimand.null
        end[share > 0] *= share[share > 0]
    return lo, hi


def _is_share_breaking(layout: Layout, rule: MTR) -> bool:
    """Whether the target is the share of all units that break the rule, for two levels."""
    levels = layout.variables[layout.treatment].labels
    if layout.target.op != "P" or len(levels) != 2:
        return False
    rising = reversed(levels) if rule.decreasing else levels
    small, large = (variable(layout.outcome, {layout.treatment: level}) for level in rising)
    return layout.target.args in ((Node("<", (large, small)),), (Node(">", (small, large)),))
