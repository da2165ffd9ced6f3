"""Giving up overlap without changing the population."""

from collections.abc import Iterable
from dataclasses import KW_ONLY

from assumptio.language.assumptions.base import Assumption, Positivity
from assumptio.language.declaration import check_number, declaration
from assumptio.language.description import Description
from assumptio.language.estimands import Estimand
from assumptio.language.parameters import Parameter
from assumptio.language.relaxations.base import Relaxation


@declaration
class NonOverlap(Relaxation):
    """Where an arm's propensity is at most ``threshold``, its mean may be anywhere in the Support.

    Unlike trimming, this keeps the whole population: it bounds the ATE itself.

    Parameters
    ----------
    smoothness : float, default 0
        The stretch of propensities above the threshold over which the data are gradually given
        their full weight. It is never taken to be more than the threshold.

    Notes
    -----
    The bounds are as wide as the outcome's range times the share of units beyond the thresholds.
    An interval holds at a threshold chosen beforehand, and not at the one that looks best.

    References
    ----------
    Susmann, McClean and Díaz (2025). Non-overlap average treatment effect bounds.
    arXiv:2509.20206.

    Examples
    --------
    >>> table = pd.DataFrame(
    ...     {"x": [0, 0, 1, 1], "t": [0, 1, 0, 1], "y": [0, 1, 0, 1], "n": [50, 50, 99, 1]}
    ... )
    >>> study = asm.Study("x -> {t y}; t -> y", asm.ATE("t", "y"), data=asm.Data(table, counts="n"))
    >>> np.round(study.relax(asm.NonOverlap()).at(threshold=0.05).pieces, 9).tolist()
    [[0.5, 1.0]]
    """

    _: KW_ONLY
    smoothness: float = 0.0
    starts_from_estimate = False
    words = "where an arm is rare, its mean outcome may be anywhere in the outcome's range"

    def __post_init__(self) -> None:
        self._store(smoothness=check_number("smoothness", self.smoothness, 0, 0.5))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (Parameter("threshold", 0, 0, 0.5, kind="limit", unit="propensity"),)

    def weakens(self, estimand: Estimand, declared: tuple[Assumption, ...]) -> Iterable[Assumption]:
        return [Positivity(treatment) for treatment in estimand.treatments]

    @property
    def description(self) -> Description:
        return Description(
            "bounds where overlap is poor",
            "Where an arm's propensity score is at most a threshold, we let its mean outcome lie "
            "anywhere in the outcome's range (Susmann, McClean and Díaz 2025).",
            {"threshold": "propensity threshold"},
        )
