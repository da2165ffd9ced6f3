"""An estimate plus or minus ``scale * sqrt(y * d / (1 - d))``, for two shares y and d.

Partial R² and variance shares both have this form. Call the factor on the scale the strength.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from assumptio.errors import Refused
from assumptio.estimation.omitted import facing, first_root, strength_of
from assumptio.inference.estimate import JointMoments
from assumptio.inference.intervals import Uncertainty
from assumptio.inference.surface import NestedNormalSurface
from assumptio.language.claims import Claim
from assumptio.language.parameters import Parameter
from assumptio.problem.problem import NO_DATA
from assumptio.results.normal import quantile
from assumptio.results.sets import Sets
from assumptio.results.surface import Convention
from assumptio_solvers.arrays import Floats

if TYPE_CHECKING:
    import sympy

    from assumptio.results.formula import BoundsFormula


class SharesSurface(NestedNormalSurface):
    """The sets, and intervals from the joint normal law of the estimate and the scale.

    A confidence limit is concave in the strength, so its worst value over all smaller shares is
    at the shares themselves or at none. ``moments`` are those of the estimate and the scale;
    without them there is only the formula.
    """

    monotone = monotone_confidence = True

    def __init__(
        self, parameters: tuple[Parameter, ...], moments: JointMoments | None, rho: float = 1.0
    ) -> None:
        self.parameters = parameters
        self._moments = moments
        self.rho = abs(rho)
        self.scale = np.nan if moments is None else float(moments.values[1])
        self.dof = np.inf if moments is None else moments.dof
        # The treatment's share is the one that cannot reach 1.
        self._order = [0, 1] if parameters[0].open else [1, 0]

    @property
    def moments(self) -> JointMoments:
        if self._moments is None:
            raise Refused(NO_DATA)
        return self._moments

    @property
    def estimate(self) -> float:
        return float(self.moments.values[0])

    def _shares(self, points: Floats) -> Floats:
        """Return the treatment's share, then the outcome's."""
        return points.T[self._order]

    def _strength(self, points: Floats) -> Floats:
        return self.rho * strength_of(*self._shares(points))

    def sets(self, points: Floats) -> Sets:
        bias = self.scale * self._strength(points)
        return Sets(self.estimate - bias, self.estimate + bias)

    def estimates(self, points: Floats) -> tuple[Sets, Uncertainty, Uncertainty]:
        strength = self._strength(points)
        ones = np.ones(len(points))
        gradients = (np.column_stack([ones, side * strength]) for side in (-1, 1))
        below, above = map(self.moments.uncertainty, gradients)
        return self.sets(points), below, above

    def _tipping_strength(self, gap: float, side: int, level: float | None, sides: int) -> float:
        """Solve ``gap - k * scale = critical * se(k)``; NaN where that is not the worst case."""
        if level is None:
            return gap / self.scale
        if (covariance := self.moments.covariance) is None or (
            critical := quantile(level, sides, self.dof)
        ) < 0:
            return np.nan
        (own, cross), (_, other) = critical**2 * covariance
        if own == other == 0:
            return gap / self.scale  # the root below would be double, and lose half its digits
        linear = 2 * (gap * self.scale - side * cross)
        root = first_root(other - self.scale**2, linear, gap**2 - own)
        return root if root < np.inf else np.nan

    def exact_tipping(
        self, origin: Floats, direction: Floats, claim: Claim, level: float | None, sides: int
    ) -> float | None:
        side, threshold = facing(claim, self.estimate)
        gap = side * (self.estimate - threshold)
        if gap <= 0 or (direction < 0).any() or not self.scale * self.rho:
            return None
        needed = (self._tipping_strength(gap, side, level, sides) / self.rho) ** 2
        if not needed < np.inf:
            return None
        (d, y), (d_step, y_step) = self._shares(origin), self._shares(direction)
        linear = y * d_step + d * y_step + needed * d_step
        return float(first_root(y_step * d_step, linear, needed * (1 - d) - y * d))

    def convention(self) -> Convention:
        shares = " = ".join(self.names)
        definition = f"the least {shares} that overturns the claim"
        if self.rho != 1:
            definition += f", with |rho| = {self.rho:g}"
        return Convention("Robustness value", dict.fromkeys(self.names, 1.0), definition)

    def _formula(
        self, scale: sympy.Expr, values: dict[str, float], parts: dict[str, tuple[str, str]]
    ) -> BoundsFormula:
        """Return the bounds. ``parts`` has the LaTeX and the meaning of each symbol of the scale."""
        import sympy

        from assumptio.algebra.domain import POSITIVE, SymbolDomain
        from assumptio.derivations.symbols import ESTIMATE, estimate_formula
        from assumptio.display.notation import Notation
        from assumptio.results.formula import BoundsFormula

        bias = sympy.Symbol("bias")
        treatment, outcome = (self.parameters[column].symbol for column in self._order)
        estimate = None if self._moments is None else self.estimate
        start = estimate_formula(estimate, self.basis.estimator)
        notation = {sympy.Symbol(name): Notation(*each) for name, each in parts.items()}
        start = replace(
            start,
            steps=((bias, scale * sympy.sqrt(outcome * treatment / (1 - treatment))),),
            values={**start.values, **{sympy.Symbol(name): v for name, v in values.items()}},
            notation={**start.notation, **notation, bias: Notation("B", "the greatest bias")},
            domain=SymbolDomain({each: POSITIVE for each in notation if each.name != "rho"}),
        )
        return BoundsFormula(*(replace(start, expr=ESTIMATE + sign * bias) for sign in (-1, 1)))
