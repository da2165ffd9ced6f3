"""Calculations around Rosenbaum's model that need no study: reading Γ, and planning for it."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy import optimize, special

from assumptio.engines.matched.statistics import EXACT_BY_DEFAULT, fit_test
from assumptio.errors import InputError
from assumptio.language.declaration import check_count, check_level, check_number
from assumptio.language.matched import MTest, Sign, Statistic, UStatistic, Wilcoxon, check_statistic
from assumptio.results.amplification import Amplification
from assumptio_solvers import products, scoring
from assumptio_solvers.arrays import Floats

_GRID = 100_000


def amplify(Gamma: float, treatment_odds: Any = None) -> float | Floats | Amplification:
    """Read Γ in pairs as a hidden covariate's two odds ratios (Rosenbaum and Silber 2009).

    A covariate that multiplies the odds of treatment by Λ, and the odds of a positive difference in
    outcomes by Δ, gives Γ = (ΛΔ + 1) / (Λ + Δ). This Λ is not that of the marginal sensitivity
    model.

    Parameters
    ----------
    Gamma : float
        Rosenbaum's parameter.
    treatment_odds : float or array, optional
        Λ, which must exceed Γ.

    Returns
    -------
    float, ndarray or Amplification
        Δ for each Λ, or without ``treatment_odds`` the whole curve.

    References
    ----------
    Rosenbaum and Silber (2009). Amplification of sensitivity analysis in matched observational
    studies. Journal of the American Statistical Association 104(488).

    Examples
    --------
    >>> asm.amplify(1.25, treatment_odds=2)
    2.0
    """
    curve = Amplification(check_number("Gamma", Gamma, 1))
    if treatment_odds is None:
        return curve
    role = "treatment_odds, to exceed Gamma,"
    odds = [
        check_number(role, each, curve.Gamma, strict=True, finite=False)
        for each in np.ravel(np.array(treatment_odds, dtype=object))
    ]
    outcome_odds = curve.outcome_odds(np.array(odds))
    return (
        outcome_odds.reshape(np.shape(treatment_odds))
        if np.ndim(treatment_odds)
        else float(outcome_odds[0])
    )


def truncated_product(p_values: Iterable[float], truncation: float = 0.05) -> float:
    """Combine independent p-values by the product of those at most ``truncation``.

    Parameters
    ----------
    p_values : sequence of float
        Independent p-values.
    truncation : float
        A truncation of 1 is Fisher's method.

    Returns
    -------
    float
        The combined p-value. It is 1 if none is that small.

    References
    ----------
    Zaykin, Zhivotovsky, Westfall and Weir (2002). Truncated product method for combining p-values.
    Genetic Epidemiology 22(2).

    Examples
    --------
    >>> round(asm.truncated_product([0.01, 0.3, 0.04, 0.15, 0.002, 0.8]), 6)
    0.000424
    """
    listed = p_values if isinstance(p_values, Iterable) else [p_values]
    if not (checked := [check_number("A p-value", each, 0, 1) for each in listed]):
        raise InputError("Give at least one p-value.")
    truncation = check_number("truncation", truncation, 1e-6, 1)
    return products.truncated_product(np.array(checked), truncation)


def _check_law(differences: Any) -> Any:
    if not all(hasattr(differences, method) for method in ("pdf", "cdf", "ppf", "isf", "rvs")):
        raise InputError(
            "differences must be a continuous scipy distribution of treated-minus-control "
            f"differences, such as scipy.stats.norm(0.5, 1); got {differences!r}"
        )
    return differences


def _limit_score(test: Statistic, law: Any) -> Callable[[Floats], Floats]:
    """Return a pair's score in a large sample, as a function of its absolute difference."""

    def share(size: Any) -> Any:
        return law.cdf(size) - law.cdf(-size)

    if not isinstance(test, MTest):
        plain = (1, 1, 1) if isinstance(test, Sign) else (2, 2, 2)
        orders = test.orders if isinstance(test, UStatistic) else plain
        return lambda size: scoring.limit_scores(share(size), orders)
    reach = np.abs(law.ppf([(1 - test.quantile) / 4, (3 + test.quantile) / 4])).max()
    scale = optimize.brentq(lambda h: share(h) - test.quantile, 0, reach, xtol=1e-13 * reach)

    def score(size: Floats) -> Floats:
        value = scoring.psi(size, scale, test.inner, test.trim)
        if test.m is None:
            return value
        level = test.trim * scale  # beyond it all pairs tie, and share their mean rank
        ranks = np.where(size < level, share(size), (1 + share(level)) / 2)
        return value * scoring.limit_scores(ranks, test.m)

    return score


def design_sensitivity(test: Statistic, differences: Any) -> float:
    """Return the Γ below which the test's power in pairs tends to 1, and above which to 0.

    It is the mean score of positive differences over that of negative ones.

    Parameters
    ----------
    test : Sign, Wilcoxon, UStatistic or MTest
        The statistic.
    differences : scipy distribution
        That of treated-minus-control differences, when there is an effect and no bias.

    Returns
    -------
    float
        The design sensitivity.

    References
    ----------
    Rosenbaum (2004). Design sensitivity in observational studies. Biometrika 91(1).

    Rosenbaum (2011). A new u-statistic with superior design sensitivity in matched observational
    studies. Biometrics 67(3).

    Examples
    --------
    >>> from scipy import stats
    >>> round(asm.design_sensitivity(asm.Wilcoxon(), stats.norm(0.5, 1)), 3)
    3.171
    """
    law = _check_law(differences)
    score = _limit_score(check_statistic(test), law)
    if isinstance(test, MTest) and np.isinf(test.trim) and not np.isfinite(law.mean()):
        raise InputError("These differences have no mean, so an untrimmed M-test has no limit.")

    def mass(quantile: Callable[[Floats], Floats], chance: float) -> float:
        if not chance:
            return 0.0
        # Squared steps crowd the nodes into the far tail, where a score may be unbounded.
        steps = (np.arange(_GRID) + 0.5) / _GRID
        return float(chance * np.mean(2 * steps * score(np.abs(quantile(chance * steps**2)))))

    positive = mass(law.isf, law.sf(0))
    negative = mass(law.ppf, law.cdf(0))
    return positive / negative if negative else np.inf


def _wilcoxon_power(law: Any, n: int, kappa: float, alpha: float) -> float:
    """Use the statistic's exact mean and variance under the alternative (Lehmann 1975)."""
    partner = law.sf(-law.ppf((np.arange(_GRID) + 0.5) / _GRID))
    p = law.sf(0)
    p1 = partner.mean()
    p2 = (partner**2).mean()
    mean = n * (n - 1) * p1 / 2 + n * p
    variance = n * (n - 1) * (n - 2) * (p2 - p1**2) + n * p * (1 - p)
    variance += n * (n - 1) * (2 * (p - p1) ** 2 + 3 * p1 * (1 - p1)) / 2
    spread = np.sqrt(kappa * (1 - kappa) * n * (n + 1) * (2 * n + 1) / 6)
    gap = mean - kappa * n * (n + 1) / 2 + special.ndtri(alpha) * spread
    return float(special.ndtr(gap / np.sqrt(variance)) if variance > 0 else gap > 0)


def power(
    test: Statistic,
    differences: Any,
    *,
    pairs: int,
    Gamma: float = 1.0,
    level: float = 0.95,
    one_sided: bool = False,
    draws: int = 4000,
    random_state: int = 0,
) -> float:
    """Return the chance that the worst-case test at ``Gamma`` finds a positive effect in pairs.

    The sign test's power is exact, and that of Wilcoxon's normal bound is a normal approximation.
    Any other is simulated.

    Parameters
    ----------
    test : Sign, Wilcoxon, UStatistic or MTest
        The statistic.
    differences : scipy distribution
        That of treated-minus-control differences, when there is an effect and no bias.
    pairs : int
        The number of pairs.
    Gamma : float
        The hidden bias that the test allows for.
    level : float
        One less the test's size.
    one_sided : bool
        Whether the test is one-sided.
    draws : int
        The number of simulated studies. The standard error is at most 0.5 / √``draws``.
    random_state : int
        The seed of the simulation.

    Returns
    -------
    float
        The power.

    References
    ----------
    Rosenbaum (2010). Design of Observational Studies. Springer.

    Examples
    --------
    >>> from scipy import stats
    >>> law = stats.norm(0.5, 1)
    >>> round(asm.power(asm.Wilcoxon(), law, pairs=200, Gamma=2, one_sided=True), 3)
    0.813
    """
    law = _check_law(differences)
    test = check_statistic(test)
    n = check_count("pairs", pairs, 1, 1_000_000)
    gamma = check_number("Gamma", Gamma, 1)
    alpha = (1 - check_level(level)) / (1 if one_sided else 2)
    kappa = gamma / (1 + gamma)
    draws = check_count("draws", draws, 1, 1_000_000)
    if isinstance(test, Sign):
        retained = (special.bdtrc(np.arange(-1, n), n, kappa) > alpha).sum()
        return float(special.bdtrc(retained - 1, n, law.sf(0)))
    if isinstance(test, Wilcoxon) and not (
        n <= EXACT_BY_DEFAULT if test.exact is None else test.exact
    ):
        return _wilcoxon_power(law, n, kappa, alpha)
    rng = np.random.default_rng(check_count("random_state", random_state))
    samples = (np.outer(law.rvs(size=n, random_state=rng), [1, 0]) for _ in range(draws))
    return float(
        np.mean([fit_test(test, [y]).scores(0.0).p_value(gamma) <= alpha for y in samples])
    )
