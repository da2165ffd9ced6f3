"""Estimators that adjust for covariates by least squares."""

from collections.abc import Iterable
from dataclasses import KW_ONLY
from typing import Any

from assumptio.language.declaration import check_choice, check_name, check_names, declaration
from assumptio.language.estimators.base import Estimator


def _check_adjust(adjust: Iterable[str] | None) -> tuple[str, ...] | None:
    return None if adjust is None else check_names("adjust", adjust)


@declaration
class OLS(Estimator):
    """The treatment's coefficient in a least-squares fit of the outcome on it and ``adjust``.

    Parameters
    ----------
    adjust : str or list of str, optional
        The covariates. The default is the study's adjustment set.
    proxy : str, optional
        A measurement that stands in for a latent treatment, for ``Study.bias``.

    References
    ----------
    Wooldridge (2010). Econometric Analysis of Cross Section and Panel Data, second edition. MIT
    Press.

    Examples
    --------
    >>> table = pd.DataFrame({"t": [0, 0, 1, 1], "y": [1, 2, 4, 5]})
    >>> asm.Study("t -> y", asm.ATE("t", "y"), data=table, estimator=asm.OLS()).bounds().lower
    3.0
    """

    adjust: Any = None
    _: KW_ONLY
    proxy: str | None = None

    def __post_init__(self) -> None:
        self._store(adjust=_check_adjust(self.adjust))
        if self.proxy is not None:
            check_name("proxy", self.proxy)

    @property
    def variables(self) -> tuple[str, ...]:
        return (*super().variables, *([self.proxy] if self.proxy else []))


@declaration
class Standardized(Estimator):
    """The g-formula (Robins 1986): the mean over units of E[Y | treated, X] - E[Y | control, X].

    With discrete covariates and both arms in every stratum, the two means are cell means.
    Otherwise each is a regression within its arm: linear or, for a 0/1 outcome, ``logistic``.

    Parameters
    ----------
    adjust : str or list of str, optional
        The covariates. The default is the study's adjustment set.
    logistic : bool
        Whether the regressions of a 0/1 outcome are logistic.

    References
    ----------
    Robins (1986). A new approach to causal inference in mortality studies with a sustained exposure
    period. Mathematical Modelling 7.

    Examples
    --------
    >>> table = pd.DataFrame({"x": [0, 0, 0, 1, 1], "t": [0, 1, 1, 0, 1], "y": [0, 1, 1, 0, 6]})
    >>> graph, estimand = "x -> {t y}; t -> y", asm.ATE("t", "y")
    >>> study = asm.Study(graph, estimand, data=table, estimator=asm.Standardized())
    >>> round(study.bounds().lower, 9)
    3.0
    """

    adjust: Any = None
    _: KW_ONLY
    logistic: bool = False

    def __post_init__(self) -> None:
        self._store(adjust=_check_adjust(self.adjust))
        check_choice("logistic", self.logistic, (False, True))
