"""Oster's relaxation: selection on what is omitted, as a multiple of that on the covariates."""

from dataclasses import KW_ONLY
from typing import Any

from assumptio.language.declaration import check_names, declaration
from assumptio.language.description import Description
from assumptio.language.parameters import Parameter
from assumptio.language.relaxations.base import Relaxation


@declaration
class ProportionalSelection(Relaxation):
    """Selection on omitted variables is ``delta`` times that on a regression's covariates.

    With the omitted variables, the regression would have an R² of ``r_max``. That defaults to 1.3
    times the regression's own R², or 1 if that is less.

    Parameters
    ----------
    always : str or iterable of str, optional
        Covariates, such as fixed effects, that stay in the short regression too. Selection on them
        is no part of the comparison.

    Notes
    -----
    Write the outcome as beta T + W1 + W2 + noise, with W1 the covariates' part and W2, which is
    uncorrelated with the covariates, the omitted part. Then

        delta = (Cov(W2, T) / Var(W2)) / (Cov(W1, T) / Var(W1)).

    Up to three effects fit each ``delta``, and the set holds them all. So the sign can be lost
    long before zero enters the set. Oster's delta is the tipping point of ``Excludes(0)``.

    References
    ----------
    Oster (2019). Unobservable selection and coefficient stability. Journal of Business & Economic
    Statistics 37, 187-204.

    Masten and Poirier (2022). The effect of omitted variables on the sign of regression
    coefficients. arXiv:2208.00552.

    Examples
    --------
    >>> table = pd.DataFrame(
    ...     {"x": [0, 1, 2, 3, 4, 5], "t": [0, 2, 1, 4, 2, 5], "y": [1, 5, 0, 9, 7, 8]}
    ... )
    >>> study = asm.Study("x -> {t y}; t -> y", asm.ATE("t", "y"), data=table, estimator=asm.OLS())
    >>> model = study.relax(asm.ProportionalSelection())
    >>> delta = model.robustness(claim=asm.Excludes(0)).value
    >>> min(abs(effect) for effect, _ in model.at(delta=delta).pieces) < 1e-9
    True
    """

    _: KW_ONLY
    always: Any = ()
    words = "selection on omitted variables is a multiple of that on the covariates"

    def __post_init__(self) -> None:
        self._store(always=check_names("A covariate in always", self.always))

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(self.always)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return Parameter("delta"), Parameter("r_max", None, 0, 1, unit="share of variance")

    @property
    def description(self) -> Description:
        return Description(
            "proportional selection on unobservables",
            "We let selection on omitted variables be δ times that on the covariates, given the "
            "maximum R² that the regression would have with both (Oster 2019). Every effect that "
            "fits a δ was kept, so the sign can change before zero is reached (Masten and Poirier "
            "2022).",
            {"delta": "δ", "r_max": "maximum R²"},
        )
