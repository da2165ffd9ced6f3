"""What each model of confounding says of the risks that are not seen.

In a stratum, let m_t be the risk of those who took level t, and u_t the risk that the others would
have had under it. The marginal sensitivity model (Tan 2006) keeps the share of each kind of unit
within a factor Λ between the arms. For the kinds with and without the outcome, that is

    max(m/Λ, 1 - Λ(1 - m)) <= u <= min(Λ m, 1 - (1 - m)/Λ)        (Dorn, Guo and Kallus 2025).

Under MTR the kinds are those who always have the outcome, those who never do, and those whom the
treatment helps, whose share in arm t is h_t. So u_0 = m_1 - h_1 and u_1 = m_0 + h_0 are the shares of
the first kind, and of all but the second, and each has the limits above. Those two limits, and the
factor Λ between h_0 and h_1, leave a lattice: one point has the greatest h_t in both arms, and one the
least. Under MTS, the point u = m is at one end of the set.
"""

from collections.abc import Callable, Sequence
from typing import Any

import sympy

from assumptio.algebra.rational import extreme
from assumptio.derivations.stratum import SymbolicStratum
from assumptio.derivations.symbols import bias_factor_step
from assumptio.language.assumptions.shape import MTR, MTS
from assumptio.language.relaxations.base import Relaxation
from assumptio.language.relaxations.confounding import BinaryConfounder, RiskRatioConfounder
from assumptio.language.relaxations.weighting import MSM
from assumptio_solvers.bias_models import unseen_factors

#: From the seen risks at the treatment's two levels, in their order, to the unseen.
Unseen = Callable[[Sequence[sympy.Expr]], Sequence[sympy.Expr]]


def _limits(risk: sympy.Expr, odds: sympy.Expr, side: int) -> list[sympy.Expr]:
    """Return the limits on an unseen risk from above (``side`` 1) or from below (-1)."""
    factor = odds**side
    return [risk * factor, 1 - (1 - risk) / factor]


def _tightest(limits: Sequence[sympy.Expr], side: int) -> sympy.Expr:
    return extreme(sympy.Min if side > 0 else sympy.Max, limits)


def _helped(risks: Sequence[sympy.Expr], odds: sympy.Expr, side: int) -> list[list[sympy.Expr]]:
    """Return the limits, from one side, on the share that the treatment helps in each arm."""
    direct = [
        [limit - risks[0] for limit in _limits(risks[1], odds, side)[1:]],
        [risks[1] - limit for limit in _limits(risks[0], odds, -side)[:1]],
    ]
    floor = [sympy.S.Zero] * (side < 0)
    return [
        [*floor, *direct[arm], *(odds**side * limit for limit in direct[1 - arm])] for arm in (0, 1)
    ]


def _under_odds(
    risks: Sequence[sympy.Expr], odds: sympy.Expr, side: int, response: int, selection: int
) -> Sequence[sympy.Expr]:
    """Return the unseen risks that make the rise from the first level to the second extreme.

    ``response`` and ``selection`` are the directions of MTR and MTS, or 0 without them.
    """
    if response < 0:  # the outcome's absence then rises with the treatment
        turned = _under_odds([1 - risk for risk in risks], odds, -side, 1, -selection)
        return [1 - risk for risk in turned]
    if selection == side and (not response or side > 0):
        return risks
    if not response:
        return [_tightest(_limits(risks[t], odds, way), way) for t, way in enumerate((-side, side))]
    seen = [risks[1] - risks[0]] * (selection == side)
    control, treated = (_tightest([*limits, *seen], side) for limits in _helped(risks, odds, side))
    return [risks[1] - treated, risks[0] + control]


def _direction(rules: Sequence[Any]) -> int:
    return 0 if not rules else -1 if rules[0].decreasing else 1


def unseen_risks(stratum: SymbolicStratum, model: Relaxation, treated: int, side: int) -> Unseen:
    """Return the map to the unseen risks at one end of the set. ``treated`` is a level's position."""
    rising = side if treated else -side
    symbols = [parameter.symbol for parameter in model.parameters]
    if isinstance(model, MSM):
        shapes = [_direction(stratum.problem.assumed(kind)) for kind in (MTR, MTS)]
        return lambda risks: _under_odds(risks, symbols[0], rising, *shapes)
    if isinstance(model, BinaryConfounder):
        factors = unseen_factors(*symbols)[:: 1 if treated else -1]
    else:
        assert isinstance(model, RiskRatioConfounder)
        symbol, definition, notation = bias_factor_step()
        factor = stratum.named(definition, symbol.name, notation, varies=False)
        factors = factor**-rising, factor**rising
    return lambda risks: [risk * each for risk, each in zip(risks, factors, strict=True)]
