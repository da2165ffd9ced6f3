"""Relaxations that describe an omitted variable by its associations."""

import math
from dataclasses import KW_ONLY

from assumptio.language.declaration import check_choice, check_count, check_number, declaration
from assumptio.language.description import BY_BIAS, BY_RISK_RATIOS, BY_VARIANCE, Description
from assumptio.language.parameters import Parameter
from assumptio.language.relaxations.base import Relaxation


@declaration
class Confounder(Relaxation):
    """One unmeasured variable U with a constant ``effect`` on the outcome.

    The bias is ``effect * imbalance`` (VanderWeele and Arah 2011). For OLS the imbalance is the
    treatment's coefficient when U is regressed on it and the covariates; for a standardised
    contrast it is the mean over covariates of E[U | treated, X] - E[U | control, X]. For a
    ``binary`` U it is a difference in prevalence, between -1 and 1.

    A benchmark is a measured covariate's own slope and imbalance, per standard deviation (for a
    ``binary`` U, per range), signed so as to work against the claim. Multiples count the bias.

    Parameters
    ----------
    binary : bool
        Whether the confounder takes only the values 0 and 1.

    References
    ----------
    VanderWeele and Arah (2011). Bias formulas for sensitivity analysis of unmeasured confounding
    for general outcomes, treatments, and confounders. Epidemiology 22(1).

    Examples
    --------
    >>> asm.published(2.0).relax(asm.Confounder()).at(effect=4, imbalance=0.25).lower
    1.0
    """

    binary: bool = False
    words = "an unmeasured variable affects the outcome and differs between the treatment arms"

    def __post_init__(self) -> None:
        check_choice("binary", self.binary, (False, True))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        reach = 1 if self.binary else math.inf
        imbalance = Parameter("imbalance", 0, -reach, reach, unit="confounder")
        return Parameter("effect", unit="outcome"), imbalance

    @property
    def description(self) -> Description:
        kind = "prevalence" if self.binary else "mean"
        return Description(
            "one unmeasured confounder",
            "We posited one unmeasured confounder, with a constant effect on the outcome and an "
            f"imbalance, which is how much its {kind} differs with the treatment, given the "
            "covariates. The bias is the product of the two (VanderWeele and Arah 2011).",
            {"effect": "confounder's effect", "imbalance": "imbalance"},
            strength=BY_BIAS,
        )


def _share(name: str, *, whole: bool) -> Parameter:
    return Parameter(name, 0, 0, 1, kind="limit", open=not whole, unit="share of variance")


@declaration
class PartialR2(Relaxation):
    """Omitted variables explain at most these shares of what a linear regression leaves.

    ``r2_treatment`` is their partial R² with the treatment given the covariates, and
    ``r2_outcome`` that with the outcome given both. With the classical standard error and its
    degrees of freedom (Cinelli and Hazlett 2020),

    abs(bias) <= se * sqrt(dof * r2_outcome * r2_treatment / (1 - r2_treatment)).

    A confounder k times as strong as a benchmark is so for the treatment, and
    ``k * outcome_ratio`` times for the outcome.

    On a study that an instrument identifies, the first parameter is ``r2_instrument``, their
    partial R² with the instrument (Cinelli and Hazlett 2025).

    Parameters
    ----------
    outcome_ratio : float
        How many times stronger a benchmarked confounder is on the outcome's side than on the
        treatment's.

    References
    ----------
    Cinelli and Hazlett (2020). Making sense of sensitivity: extending omitted variable bias.
    Journal of the Royal Statistical Society B 82(1).

    Cinelli and Hazlett (2025). An omitted variable bias framework for sensitivity analysis of
    instrumental variables. Biometrika 112(2).

    Examples
    --------
    >>> model = asm.published(0.0973, se=0.0233, dof=783).relax(asm.PartialR2())
    >>> round(model.robustness().value, 3)
    0.139
    """

    _: KW_ONLY
    outcome_ratio: float = 1.0
    words = "omitted variables explain some of the residual variance of treatment and outcome"

    def __post_init__(self) -> None:
        self._store(outcome_ratio=check_number("outcome_ratio", self.outcome_ratio, 0, strict=True))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return _share("r2_treatment", whole=False), _share("r2_outcome", whole=True)

    @property
    def description(self) -> Description:
        return Description(
            "omitted variables, by partial R²",
            "We bounded the bias from omitted variables by their partial R²: the share of residual "
            "variance that they explain (Cinelli and Hazlett 2020). The robustness value is the "
            "least share that overturns the conclusion when both partial R² are that large.",
            {
                "r2_treatment": "partial R² with the treatment",
                "r2_instrument": "partial R² with the instrument",
                "r2_outcome": "partial R² with the outcome",
            },
            strength=BY_VARIANCE,
        )


@declaration
class VarianceShares(Relaxation):
    """Omitted variables would improve the outcome's regression and the weights by at most so much.

    ``cf_y`` is the share of the outcome's residual variance that they explain, and ``cf_d`` the
    share of the variance of the estimand's true weights (its Riesz representer) that is due to
    them. ``rho`` limits the correlation of the two gains. With sigma2 the residual variance and
    nu2 the weights' mean square (Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis 2022),

    abs(bias) <= abs(rho) * sqrt(sigma2 * nu2 * cf_y * cf_d / (1 - cf_d)).

    No linearity is needed.

    Parameters
    ----------
    rho : float
        The greatest correlation of the two gains.
    splits : int
        A benchmark is the median over this many random splits into folds.

    References
    ----------
    Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis (2022). Long story short: omitted variable
    bias in causal machine learning. NBER Working Paper 30302.

    Examples
    --------
    >>> table = pd.DataFrame({"t": [1] * 4 + [0] * 6, "y": [9, 1, 1, 1, 0, 1, -1, 0, 1, -1]})
    >>> model = asm.Study("t -> y", asm.ATE("t", "y"), data=table).relax(asm.VarianceShares())
    >>> round(model.robustness().value, 3)
    0.469
    """

    rho: float = 1.0
    _: KW_ONLY
    splits: int = 5
    words = "omitted variables explain some of the variance of the outcome and of the weights"

    def __post_init__(self) -> None:
        self._store(
            rho=check_number("rho", self.rho, -1, 1),
            splits=check_count("splits", self.splits, 1, 100),
        )

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return _share("cf_y", whole=True), _share("cf_d", whole=False)

    @property
    def description(self) -> Description:
        correlation = f" The two gains have a correlation of at most {abs(self.rho):g} in size."
        return Description(
            "omitted variables, by shares of variance",
            "With no linear model, we bounded the bias by the shares of variance that omitted "
            "variables would explain in the outcome's residual and in the estimator's weights "
            "(Chernozhukov et al. 2022). The robustness value is the least share that overturns "
            "the conclusion when both shares are that large." + correlation * (abs(self.rho) < 1),
            {"cf_y": "share of outcome variance", "cf_d": "share of weight variance"},
            strength=BY_VARIANCE,
        )


@declaration
class RiskRatioConfounder(Relaxation):
    """An omitted variable is tied to the treatment and the outcome by at most these risk ratios.

    Within each stratum of the covariates, no value of it is more than ``rr_tu`` times as common
    in one arm as in the other, and none multiplies an arm's risk by more than ``rr_uy``. The
    stratum's risk ratio is then off by a factor of at most (Ding and VanderWeele 2016)

    rr_tu * rr_uy / (rr_tu + rr_uy - 1).

    Parameters
    ----------
    by_stratum : bool, optional
        With rows of data, the factor is by default applied to each stratum's risks, so the risk
        ratio may differ between strata. False applies it to the adjusted risk ratio, as must be
        done with a published one. That assumes one ratio in all strata.

    References
    ----------
    Ding and VanderWeele (2016). Sensitivity analysis without assumptions. Epidemiology 27(3).

    Examples
    --------
    >>> round(asm.published(2.5, scale="RR").relax(asm.RiskRatioConfounder()).robustness().value, 2)
    4.44
    """

    _: KW_ONLY
    by_stratum: bool | None = None
    words = "an omitted variable is more common in one arm and multiplies the outcome's risk"

    def __post_init__(self) -> None:
        check_choice("by_stratum", self.by_stratum, (None, False, True))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        names = "rr_tu", "rr_uy"
        return tuple(Parameter(name, 1, 1, kind="limit", unit="risk ratio") for name in names)

    @property
    def description(self) -> Description:
        return Description(
            "unmeasured confounding, by risk ratios",
            "We bounded confounding by an omitted variable's largest risk ratios with the treatment "
            "and with the outcome (Ding and VanderWeele 2016). The E-value is the least value that "
            "both must reach to overturn the conclusion (VanderWeele and Ding 2017).",
            {"rr_tu": "risk ratio with the treatment", "rr_uy": "risk ratio with the outcome"},
            strength=BY_RISK_RATIOS,
        )


@declaration
class BinaryConfounder(Relaxation):
    """An unmeasured 0/1 variable multiplies the risk by ``risk_ratio``, in both arms and all strata.

    Its prevalence, given the covariates, is ``prevalence_control`` in one arm and
    ``prevalence_treated`` in the other.

    Notes
    -----
    With k_t = 1 + (risk_ratio - 1) prevalence_t, those who did not take level t would have had
    k_(1-t) / k_t times the risk of those who did. That is applied within each stratum. A published
    risk ratio is divided by k_1 / k_0, which takes it to be the same in all strata. The set is empty
    where some risk would have to exceed 1.

    References
    ----------
    Schlesselman (1978), American Journal of Epidemiology 108, 3-8.

    Examples
    --------
    >>> model = asm.published(1.27, scale="RR").relax(asm.BinaryConfounder())
    >>> round(model.at(risk_ratio=1.8, prevalence_control=0.2, prevalence_treated=0.6).lower, 3)
    0.995
    """

    words = "an unmeasured binary variable multiplies the risk, and differs in prevalence by arm"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (
            Parameter("risk_ratio", 1, 0, open=True, unit="risk ratio"),
            Parameter("prevalence_control", 0, 0, 1, unit="probability"),
            Parameter("prevalence_treated", 0, 0, 1, unit="probability"),
        )

    @property
    def description(self) -> Description:
        return Description(
            "a binary confounder",
            "We posited an unmeasured binary confounder that multiplies the risk by a stated ratio, "
            "and has a stated prevalence in each arm (Schlesselman 1978).",
            {
                "risk_ratio": "confounder's risk ratio",
                "prevalence_control": "confounder's prevalence in controls",
                "prevalence_treated": "confounder's prevalence in the treated",
            },
            strength=BY_RISK_RATIOS,
        )
