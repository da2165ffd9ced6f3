"""Estimators that get around confounding through an instrument or a mediator."""

from typing import Any

from assumptio.errors import InputError, listing
from assumptio.language.declaration import check_choice, check_names, declaration
from assumptio.language.estimators.base import Estimator
from assumptio.language.mediation import check_mediators


@declaration
class TwoSLS(Estimator):
    """Two-stage least squares: the outcome on the treatment as the instruments predict it.

    With one instrument and no covariates it is Cov(Y, Z) / Cov(T, Z).

    Parameters
    ----------
    instruments : str or list of str
        The instruments' nodes.
    adjust : str or list of str, optional
        The covariates of both stages.

    References
    ----------
    Wooldridge (2010). Econometric Analysis of Cross Section and Panel Data, second edition. MIT
    Press.

    Examples
    --------
    >>> study = asm.Study("z -> t -> y; t <-> y; z -> y", asm.ATE("t", "y"))
    >>> study.bias(asm.TwoSLS("z")).expr
    coef(z, y)/coef(z, t)
    """

    instruments: Any
    adjust: Any = None
    adjusts = False

    def __post_init__(self) -> None:
        self._store(instruments=check_names("An instrument", self.instruments))
        if not self.instruments:
            raise InputError("TwoSLS needs at least one instrument.")
        if self.adjust is not None:
            self._store(adjust=check_names("adjust", self.adjust))
            if both := [name for name in self.instruments if name in self.adjust]:
                raise InputError(f"{listing(both)} cannot be both an instrument and a covariate.")

    @property
    def variables(self) -> tuple[str, ...]:
        return (*self.instruments, *super().variables)


@declaration
class FrontDoor(Estimator):
    """The linear front door (Pearl 1995): T's slope in M ~ T, times M's slope in Y ~ M + T.

    With several mediators it is the sum of such products, each outcome slope given them all.

    Parameters
    ----------
    mediators : str or list of str
        The mediators that carry the whole effect.

    References
    ----------
    Pearl (1995). Causal diagrams for empirical research. Biometrika 82(4).

    Examples
    --------
    >>> study = asm.Study("t -> m -> y; t <-> y", asm.ATE("t", "y"))
    >>> study.bias(asm.FrontDoor("m")).expr
    0
    """

    mediators: Any
    adjusts = False

    def __post_init__(self) -> None:
        self._store(mediators=check_names("A mediator", self.mediators))
        if not self.mediators:
            raise InputError("FrontDoor needs at least one mediator.")

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(self.mediators)


@declaration
class ProductOfCoefficients(Estimator):
    """Mediation by two regressions, M ~ T + X and Y ~ T + M + X (Baron and Kenny 1986).

    The indirect effect is T's slope in the first times M's slope in the second. X is the study's
    adjustment set.

    Parameters
    ----------
    mediator : str or list of str
        Each mediator has its own first regression, and all of them enter the second.
    interaction : bool
        Whether the second regression has the product T * M.

    References
    ----------
    Baron and Kenny (1986). The moderator-mediator variable distinction in social psychological
    research. Journal of Personality and Social Psychology 51(6).

    Imai, Keele and Yamamoto (2010). Identification, inference and sensitivity analysis for causal
    mediation effects. Statistical Science 25(1).

    Examples
    --------
    >>> study = asm.Study("t -> m -> y; t -> y; m <-> y", asm.NIE("t", "y", mediator="m"))
    >>> study.bias(asm.ProductOfCoefficients("m")).expr
    coef(t, m)*noise(m, y)/noise(m)
    """

    mediator: Any
    interaction: bool = False
    adjusts = False

    def __post_init__(self) -> None:
        self._store(mediator=check_mediators(self.mediator))
        check_choice("interaction", self.interaction, (False, True))

    @property
    def variables(self) -> tuple[str, ...]:
        return check_names("The mediator", self.mediator)
