"""Relaxations that describe an omitted variable by its associations."""

from assumptio.language.declaration import check_choice, declaration
from assumptio.language.parameters import Parameter
from assumptio.language.relaxations.base import Relaxation


@declaration
class Confounder(Relaxation):
    """One unmeasured variable U with a constant ``effect`` on the outcome.

    The bias is ``effect * imbalance`` (VanderWeele and Arah 2011). For OLS the imbalance is the
    treatment's coefficient when U is regressed on it and the covariates; for a standardised
    contrast it is the mean over covariates of E[U | treated, X] - E[U | control, X]. For a
    ``binary`` U it is a difference in prevalence, between -1 and 1.

    >>> asm.published(2.0).relax(asm.Confounder()).at(effect=4, imbalance=0.25).lower
    1.0
    """

    binary: bool = False
    words = "an unmeasured variable affects the outcome and differs between the treatment arms"

    def __post_init__(self) -> None:
        check_choice("binary", self.binary, (False, True))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        imbalance = Parameter("imbalance", 0, -1, 1) if self.binary else Parameter("imbalance")
        return Parameter("effect"), imbalance
