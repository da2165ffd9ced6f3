"""What an action costs, given the effect."""

from dataclasses import KW_ONLY

from assumptio.language.declaration import Declaration, check_number, declaration


class Loss(Declaration):
    """The cost of an action u when the effect is b."""


@declaration
class Quadratic(Loss):
    """The cost ``curvature * (b u - target)**2 + effort * u**2`` of an action u, when the effect is b.

    Parameters
    ----------
    target : float
        The value of b u that is aimed at.
    effort : float
        The weight on the size of the action.
    curvature : float
        The weight on missing the target.

    References
    ----------
    Manski (2007). Identification for Prediction and Decision. Harvard University Press.

    Examples
    --------
    >>> model = asm.published(1.0).relax(asm.FixedGap(1))
    >>> round(model.decide(asm.Quadratic(target=1, effort=1), odds=3).action, 9)
    0.4
    """

    target: float
    effort: float
    curvature: float = 1.0

    def __post_init__(self) -> None:
        self._store(
            target=check_number("target", self.target),
            effort=check_number("effort", self.effort, 0, strict=True),
            curvature=check_number("curvature", self.curvature, 0),
        )

    def approximate_regret(self, effect: float, error: float) -> float:
        """Return the leading term in the regret of acting on an effect that is off by ``error``.

        It is (C T)^2 (E - C b^2)^2 / (C b^2 + E)^3 times the error squared, and is no bound.
        """
        bend = self.curvature * effect**2
        slope = self.curvature * self.target * (self.effort - bend)
        return slope**2 / (bend + self.effort) ** 3 * error**2


@declaration
class Asymmetric(Loss):
    """A cost of an action u that is linear on each side of a target, when the effect is b.

    Parameters
    ----------
    target : float
        The value of b u that costs nothing.
    under : float
        The cost of each unit by which b u falls short of it.
    over : float
        The cost of each unit by which b u exceeds it.

    References
    ----------
    Manski (2007). Identification for Prediction and Decision. Harvard University Press.

    Examples
    --------
    >>> model = asm.published(1.0).relax(asm.FixedGap(1))
    >>> round(model.decide(asm.Asymmetric(1, under=3, over=1), odds=3).action, 4)
    1.3333
    """

    target: float
    _: KW_ONLY
    under: float
    over: float

    def __post_init__(self) -> None:
        self._store(
            target=check_number("target", self.target),
            under=check_number("under", self.under, 0, strict=True),
            over=check_number("over", self.over, 0, strict=True),
        )


@declaration
class Move(Loss):
    """Make a share u, from 0 to 1, of a move that is worth b less its ``cost``.

    Under minimax regret the rule counts sampling noise (Montiel Olea, Qiu and Stoye 2026), and its
    regret is the worst over all that the estimate could have been.

    Parameters
    ----------
    cost : float, optional
        The cost of the whole move. The default is the estimand's null, which is 0 for a difference.

    References
    ----------
    Manski (2007). Identification for Prediction and Decision. Harvard University Press.

    Examples
    --------
    >>> model = asm.published(0.5, se=1).relax(asm.FixedGap(4))
    >>> round(model.decide(asm.Move(), criterion="regret", odds=3).action, 3)
    0.633
    """

    cost: float | None = None

    def __post_init__(self) -> None:
        if self.cost is not None:
            self._store(cost=check_number("cost", self.cost))
