"""The bias factor applied within each stratum, which bounds a difference or a ratio of risks.

Those who did not take a level would have had between 1/B and B times the risk of those who did
(Ding and VanderWeele 2016). Summing over strata needs only the four means of ``Risks``.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from assumptio.engines.ratio.benchmarked import RiskRatioSurface
from assumptio.engines.ratio.risks import fit_risks, require_events
from assumptio.engines.ratio.scales import bias_factor, steps_to_factor
from assumptio.errors import Refused
from assumptio.estimation.omitted import facing, first_root, unused_identification
from assumptio.language.claims import Claim
from assumptio.language.estimands import RiskRatio
from assumptio.problem.problem import Problem
from assumptio.results.normal import distribution, quantile
from assumptio.results.sets import Sets
from assumptio_solvers.arrays import Floats

if TYPE_CHECKING:
    from assumptio.results.formula import BoundsFormula

_GREATEST = 1e100  # stands for an infinite factor, whose product with a zero risk must be zero


class StratumSurface(RiskRatioSurface):
    """Its ends are normal: a difference as it stands, and a ratio by its logarithm."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.parameters = problem, problem.parameters
        self.risks = risks = fit_risks(problem, problem.covariates)
        self.ratio, self.needs = isinstance(problem.estimand, RiskRatio), risks.needs
        if self.ratio:
            require_events(risks)
        if (risks.means < 0).any():
            raise Refused(
                "The estimator predicts a negative risk for one arm under the other's treatment. "
                "Leave estimator= out, or give it a learner that predicts probabilities."
            )
        self.basis = replace(risks.basis, unused=unused_identification(problem))
        # A limit can only turn back if a risk that the factor moves is itself within noise of zero.
        clear = risks.means >= 4 * np.sqrt(np.diag(risks.covariance))
        self.monotone_confidence = bool(clear.all())

    def _end(self, points: Floats, side: int) -> tuple[Floats, Floats]:
        """Return the lower end (-1) or the upper (1), and its error; of the log, for a ratio."""
        factor = np.minimum(bias_factor(*points.T), _GREATEST) ** side
        one = np.ones(len(points))
        weights = np.column_stack([one, 1 / factor, one, factor])
        control, treated = (weights * self.risks.means).reshape(-1, 2, 2).sum(axis=2).T
        if not self.ratio:
            return treated - control, self.risks.errors(weights * [-1, -1, 1, 1])
        gradients = weights / np.column_stack([-control, -control, treated, treated])
        return np.log(treated / control), self.risks.errors(gradients)

    def _shown(self, ends: Floats) -> Floats:
        if not self.ratio:
            return np.clip(ends, -1, 1)
        return np.where(
            np.abs(ends) < 200, np.exp(np.clip(ends, -200, 200)), np.where(ends > 0, np.inf, 0)
        )

    def sets(self, points: Floats) -> Sets:
        lower, upper = (self._shown(self._end(points, side)[0]) for side in (-1, 1))
        return Sets(lower, upper)

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        critical, both = quantile(level, sides, self.risks.dof), np.vstack([self.neutral, points])

        def limit(side: int) -> Floats:
            end, error = self._end(both, side)
            outward = side * end + critical * error
            return self._shown(side * np.maximum(outward[1:], outward[0]))

        return Sets(limit(-1), limit(1))

    def tails(self, points: Floats, value: float) -> tuple[Floats, Floats]:
        both = np.vstack([self.neutral, points])

        def tail(side: int) -> Floats:
            end, error = self._end(both, side)
            with np.errstate(all="ignore"):
                deviate = side * (end - (np.log(max(value, 0)) if self.ratio else value)) / error
            chance = np.where(np.isnan(deviate), 1.0, distribution(deviate, self.risks.dof))
            return np.maximum(chance[1:], chance[0])

        return tail(-1), tail(1)

    def exact_tipping(
        self, origin: Floats, direction: Floats, claim: Claim, level: float | None, sides: int
    ) -> float | None:
        side, threshold = facing(claim, self.centre())
        inside = threshold > 0 if self.ratio else abs(threshold) < 1
        if level is not None or not inside or side * (self.centre() - threshold) <= 0:
            return None
        # The end meets the threshold where falling / B + steady = rising * B.
        (seen_0, unseen_0, seen_1, unseen_1) = self.risks.means
        times, less = (threshold, 0.0) if self.ratio else (1.0, threshold)
        steady = side * (seen_1 - times * seen_0 - less)
        falling, rising = (unseen_1, times * unseen_0)[::side]
        if not falling:
            return steps_to_factor(origin, direction, steady / rising) if rising else np.inf
        factor = first_root(rising, -steady, falling)
        return steps_to_factor(origin, direction, factor)

    def formula(self) -> BoundsFormula:
        import sympy

        from assumptio.results.formula import BoundsFormula, Formula

        symbols = [sympy.Symbol(name) for name in ("seen_0", "unseen_0", "seen_1", "unseen_1")]
        values = dict(zip(symbols, self.risks.means.tolist(), strict=True))
        factor, steps, tex = self.factor_steps()
        notes = (
            "seen_t: E[Y; T = t]. unseen_t: E[E(Y | T = t, X); T is not t]. "
            f"Both from: {self.basis.estimator}.",
        )

        def end(side: int) -> Formula:
            control = symbols[0] + symbols[1] * factor**-side
            treated = symbols[2] + symbols[3] * factor**side
            cap = sympy.Min if side > 0 else sympy.Max
            expr = treated / control if self.ratio else cap(treated - control, side)
            return Formula(expr, steps, values, notes=notes, tex=tex)

        return BoundsFormula(end(-1), end(1))
