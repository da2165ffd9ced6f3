"""Relaxations of what weighting by the odds of treatment takes for granted."""

from collections.abc import Iterable
from dataclasses import KW_ONLY
from typing import Any

from assumptio.errors import InputError
from assumptio.language.assumptions.base import Assumption, Positivity, Stage, Working
from assumptio.language.assumptions.censoring import IndependentCensoring
from assumptio.language.declaration import (
    check_choice,
    check_count,
    check_name,
    check_names,
    check_number,
    declaration,
)
from assumptio.language.description import BY_ODDS, Description
from assumptio.language.estimands import Estimand
from assumptio.language.parameters import Parameter
from assumptio.language.relaxations.base import Relaxation

MAX_DRAWS = 100_000


@declaration
class MSM(Relaxation):
    """The marginal sensitivity model (Tan 2006).

    Hidden variables move a unit's odds of treatment by at most a factor ``Lambda`` from the odds
    given its covariates. For a continuous dose the limit is on its density (Jesson et al. 2022).

    Parameters
    ----------
    method : {"dvds", "balancing", "hajek"}, optional
        The default is exact on discrete cells, and otherwise ``"dvds"``, which is sharp, and valid
        if either of two models is right. ``"balancing"`` is sharp by quantile balancing.
        ``"hajek"`` is conservative.
    of : MissingAtRandom or IndependentCensoring, optional
        The assumption to doubt, if not confounding. A ``Mean`` has only missingness to doubt.
    name : str
        The name of the model's parameter, so that one model can hold two of these.
    balance : "covariates", "quantile" or list of str, optional
        What ``"balancing"`` balances: all covariates (the default), a fitted quantile, or some of
        them.
    augmented : bool, optional
        Whether ``"hajek"`` bounds the residuals of an outcome regression. By default it does if the
        study declares ``AIPW``.
    draws : int, optional
        The number of resamples in the percentile bootstrap of ``"hajek"``.
    benchmark_quantile : float
        A covariate's benchmark is this quantile of how far it moves units' odds.
    exempt : bool
        Whether to add a second parameter, ``exempt``: a share of units that may be confounded
        without limit. The others keep their odds within ``Lambda`` of those given their covariates.

    References
    ----------
    Tan (2006). A distributional approach for causal inference using propensity scores. Journal of
    the American Statistical Association 101(476).

    Zhao, Small and Bhattacharya (2019). Sensitivity analysis for inverse probability weighting
    estimators via the percentile bootstrap. Journal of the Royal Statistical Society B 81(4).

    Dorn, Guo and Kallus (2021). Doubly-valid/doubly-sharp sensitivity analysis for causal inference
    with unmeasured confounding. arXiv:2112.11449.

    Dorn and Guo (2023). Sharp sensitivity analysis for inverse propensity weighting via quantile
    balancing. Journal of the American Statistical Association 118(544).

    Examples
    --------
    >>> table = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [420, 180, 160, 240]})
    >>> study = asm.Study("t -> y", asm.ATE("t", "y"), data=asm.Data(table, counts="n"))
    >>> round(study.relax(asm.MSM()).at(Lambda=2).upper, 9)
    0.48
    """

    method: str | None = None
    _: KW_ONLY
    of: Assumption | None = None
    name: str = "Lambda"
    balance: Any = None
    augmented: bool | None = None
    draws: int | None = None
    benchmark_quantile: float = 1.0
    exempt: bool = False
    starts_from_estimate = False

    def __post_init__(self) -> None:
        check_choice("method", self.method, (None, "dvds", "balancing", "hajek"))
        check_name("name", self.name)
        if self.of is not None and getattr(self.of, "stage", None) != Stage.MISSINGNESS:
            raise InputError(
                "of= names an assumption about which outcomes were recorded, such as "
                f"asm.MissingAtRandom('y'); got {self.of!r}. Leave it out to doubt confounding."
            )
        check_choice("augmented", self.augmented, (None, False, True))
        if check_choice("exempt", self.exempt, (False, True)) and (self.method or self.of):
            raise InputError("exempt=True is a program for confounding; drop method= and of=.")
        for option, method in (
            ("balance", "balancing"),
            ("augmented", "hajek"),
            ("draws", "hajek"),
        ):
            if getattr(self, option) is not None and self.method != method:
                raise InputError(
                    f"{option}= belongs to MSM(method={method!r}); say so, or drop it."
                )
        if isinstance(self.balance, str):
            check_choice("balance, unless a list,", self.balance, ("covariates", "quantile"))
        elif self.balance is not None:
            self._store(balance=check_names("A column to balance", self.balance))
        if self.draws is not None:
            self._store(draws=check_count("draws", self.draws, 20, MAX_DRAWS))
        quantile = check_number("benchmark_quantile", self.benchmark_quantile, 0, 1)
        self._store(benchmark_quantile=quantile)

    @property
    def words(self) -> str:  # type: ignore[override]
        event = "treatment" if self.of is None else "being recorded"
        if isinstance(self.of, IndependentCensoring):
            event = "being censored"
        return f"hidden variables move a unit's odds of {event} by at most a factor {self.name}"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        limit = Parameter(self.name, 1, 1, kind="limit", unit="odds ratio")
        share = Parameter("exempt", 0, 0, 1, kind="limit", unit="share of units")
        return (limit, share) if self.exempt else (limit,)

    @property
    def variables(self) -> tuple[str, ...]:
        return self.balance if isinstance(self.balance, tuple) else ()

    def weakens(self, estimand: Estimand, declared: tuple[Assumption, ...]) -> Iterable[Assumption]:
        return super().weakens(estimand, declared) if self.of is None else [self.of]

    def chain(self) -> tuple[Assumption, ...]:
        if self.of is not None:
            return ()
        return tuple(map(Working, ("Rosenbaum(Γ)", "MSM(Λ = Γ)", "Rosenbaum(Γ²)")))

    @property
    def description(self) -> Description:
        name = "Λ" if self.name == "Lambda" else f"{self.name} Λ"
        title = "marginal sensitivity model"
        event = "treatment"
        if isinstance(self.of, IndependentCensoring):
            title = "informative censoring"
            event = "being censored"
        elif self.of is not None:
            title = "outcomes missing not at random"
            event = "a missing outcome"
        doubt = f"multiply or divide each unit's odds of {event} by a factor of at most {name}"
        method = (
            f"Under the marginal sensitivity model (Tan 2006), unmeasured variables may {doubt}."
        )
        if self.of is not None:
            method = f"We let unmeasured variables {doubt}, after Tan (2006)."
        if self.method == "hajek":
            method += " Intervals are by the bootstrap of Zhao, Small and Bhattacharya (2019)."
        names = {self.name: name}
        if self.exempt:
            method += " A share of units was exempt, and could be confounded to any degree."
            names["exempt"] = "share exempt"
        return Description(title, method, names, strength=BY_ODDS)


@declaration
class Trimming(Relaxation):
    """Keep the units whose propensity e has min(e, 1 - e) >= ``alpha`` (Crump et al. 2009).

    It gives up overlap by changing the population, so each ``alpha`` has its own effect. The
    estimate is the study's own among the rows kept.

    Parameters
    ----------
    augmented : bool, optional
        If given, the estimate is instead a weighted difference of means, with or without outcome
        regressions.

    References
    ----------
    Crump, Hotz, Imbens and Mitnik (2009). Dealing with limited overlap in estimation of average
    treatment effects. Biometrika 96(1).

    Examples
    --------
    >>> [parameter.name for parameter in asm.Trimming().parameters]
    ['alpha']
    """

    _: KW_ONLY
    augmented: bool | None = None
    words = "units whose propensity is within alpha of 0 or 1 are left out, which changes the population"
    starts_from_estimate = False

    def __post_init__(self) -> None:
        check_choice("augmented", self.augmented, (None, False, True))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (Parameter("alpha", 0, 0, 0.5, unit="propensity"),)

    def weakens(self, estimand: Estimand, declared: tuple[Assumption, ...]) -> Iterable[Assumption]:
        return [Positivity(treatment) for treatment in estimand.treatments]

    @property
    def description(self) -> Description:
        return Description(
            "trimming of extreme propensity scores",
            "We left out the units whose propensity score is within α of 0 or 1, which changes the "
            "population (Crump et al. 2009).",
            {"alpha": "α"},
        )
