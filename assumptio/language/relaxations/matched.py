"""Rosenbaum's model of hidden bias within matched sets."""

from dataclasses import KW_ONLY

from assumptio.language.assumptions.base import Assumption
from assumptio.language.declaration import check_choice, declaration
from assumptio.language.description import BY_ODDS, Description
from assumptio.language.matched import MTest, Statistic, check_statistic
from assumptio.language.parameters import Parameter
from assumptio.language.relaxations.base import Relaxation
from assumptio.language.relaxations.weighting import MSM

GAMMA = Parameter("Gamma", 1, 1, kind="limit", unit="odds ratio")
_CUSTOMARY = MTest()


@declaration
class Rosenbaum(Relaxation):
    """Two units of a matched set differ in their odds of treatment by at most a factor ``Gamma``.

    It brings a constant additive effect. The set at each ``Gamma`` is the range of estimates that
    ``test`` gives, and confidence sets invert its worst-case p-value (Rosenbaum 2002, chapter 4).
    The data need ``sets``, from :func:`match` or ``Data(sets=)``.

    Parameters
    ----------
    test : MTest, AlignedRanks, Wilcoxon, Sign or UStatistic
        The statistic.
    adjust : bool
        Whether outcomes are adjusted by regression for covariates that differ within sets (Rubin
        1979). ``False`` takes the sets to be matched exactly.

    Examples
    --------
    >>> pairs = pd.DataFrame({"pair": [*range(10)] * 2, "t": [1] * 10 + [0] * 10})
    >>> pairs["y"] = [1] * 8 + [0] * 10 + [1] * 2
    >>> study = asm.Study("t -> y", asm.ATE("t", "y"), data=asm.Data(pairs, sets="pair"))
    >>> round(study.relax(asm.Rosenbaum(asm.Sign())).at(Gamma=2).p_value(asm.Above(0)), 4)
    0.2991
    """

    test: Statistic = _CUSTOMARY
    _: KW_ONLY
    adjust: bool = True
    starts_from_estimate = False
    words = "two units of a matched set differ in their odds of treatment by at most a factor Gamma"

    def __post_init__(self) -> None:
        check_statistic(self.test)
        check_choice("adjust", self.adjust, (True, False))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (GAMMA,)

    def chain(self) -> tuple[Assumption, ...]:
        return MSM().chain()

    @property
    def description(self) -> Description:
        return Description(
            "Rosenbaum's bounds on hidden bias",
            "We allowed two units of a matched set to differ in their odds of treatment by a factor "
            "of at most Γ, and inverted the worst-case test of a constant additive effect "
            "(Rosenbaum 2002).",
            {"Gamma": "Γ"},
            strength=BY_ODDS,
        )
