"""The works that results and reports cite. Text cites one by its authors and its year."""

import re
from typing import NamedTuple


class Work(NamedTuple):
    """A publication: its ``authors`` as text cites them, and the ``entry`` in a list of references."""

    authors: str
    year: int
    entry: str


_ENTRIES = """
Angrist JD, Imbens GW, Rubin DB (1996). Identification of causal effects using instrumental variables.
    Journal of the American Statistical Association 91, 444-455.
Anderson TW, Rubin H (1949). Estimation of the parameters of a single equation in a complete system of
    stochastic equations. Annals of Mathematical Statistics 20, 46-63.
Balke A, Pearl J (1997). Bounds on treatment effects from studies with imperfect compliance. Journal of
    the American Statistical Association 92, 1171-1176.
Barron BA (1977). The effects of misclassification on the estimation of relative risk. Biometrics 33,
    414-418.
Callaway B, Sant'Anna PHC (2021). Difference-in-differences with multiple time periods. Journal of
    Econometrics 225, 200-230.
Chernozhukov V, Chetverikov D, Demirer M, Duflo E, Hansen C, Newey W, Robins J (2018). Double/debiased
    machine learning for treatment and structural parameters. Econometrics Journal 21, C1-C68.
Chernozhukov V, Cinelli C, Newey W, Sharma A, Syrgkanis V (2022). Long story short: omitted variable
    bias in causal machine learning. NBER Working Paper 30302.
Cinelli C, Hazlett C (2020). Making sense of sensitivity: extending omitted variable bias. Journal of
    the Royal Statistical Society B 82, 39-67.
Cinelli C, Hazlett C (2025). An omitted variable bias framework for sensitivity analysis of
    instrumental variables. Biometrika 112.
Cinelli C, Kumor D, Chen B, Pearl J, Bareinboim E (2019). Sensitivity analysis of linear structural
    causal models. Proceedings of Machine Learning Research 97, 1252-1261.
Conley TG, Hansen CB, Rossi PE (2012). Plausibly exogenous. Review of Economics and Statistics 94,
    260-272.
Crump RK, Hotz VJ, Imbens GW, Mitnik OA (2009). Dealing with limited overlap in estimation of average
    treatment effects. Biometrika 96, 187-199.
Ding P, VanderWeele TJ (2016). Sensitivity analysis without assumptions. Epidemiology 27, 368-377.
Dorn J, Guo K (2023). Sharp sensitivity analysis for inverse propensity weighting via quantile
    balancing. Journal of the American Statistical Association 118, 2645-2657.
Dorn J, Guo K, Kallus N (2021). Doubly-valid/doubly-sharp sensitivity analysis for causal inference
    with unmeasured confounding. arXiv:2112.11449.
Duarte G, Finkelstein N, Knox D, Mummolo J, Shpitser I (2024). An automated approach to causal
    inference in discrete settings. Journal of the American Statistical Association 119, 1778-1793.
Fox MP, MacLehose RF, Lash TL (2021). Applying Quantitative Bias Analysis to Epidemiologic Data, second
    edition. Springer.
Frauen D, Melnychuk V, Feuerriegel S (2023). Sharp bounds for generalized causal sensitivity analysis.
    Advances in Neural Information Processing Systems 36.
Fuller WA (1987). Measurement Error Models. Wiley.
Greenland S (2005). Multiple-bias modelling for analysis of observational data. Journal of the Royal
    Statistical Society A 168, 267-306.
Heckman JJ (1979). Sample selection bias as a specification error. Econometrica 47, 153-161.
Hsu JY, Small DS, Rosenbaum PR (2013). Effect modification and design sensitivity in observational
    studies. Journal of the American Statistical Association 108, 135-148.
Imai K, Keele L, Yamamoto T (2010). Identification, inference and sensitivity analysis for causal
    mediation effects. Statistical Science 25, 51-71.
Imbens GW, Angrist JD (1994). Identification and estimation of local average treatment effects.
    Econometrica 62, 467-475.
Kitagawa T (2021). The identification region of the potential outcome distributions under instrument
    independence. Journal of Econometrics 225, 231-253.
Kleinbaum DG, Morgenstern H, Kupper LL (1981). Selection bias in epidemiologic studies. American
    Journal of Epidemiology 113, 452-463.
Lee DS (2009). Training, wages, and sample selection: estimating sharp bounds on treatment effects.
    Review of Economic Studies 76, 1071-1102.
Lee K, Small DS, Rosenbaum PR (2018). A powerful approach to the study of moderate effect modification
    in observational studies. Biometrics 74, 1389-1399.
Li F, Morgan KL, Zaslavsky AM (2018). Balancing covariates via propensity score weighting. Journal of
    the American Statistical Association 113, 390-400.
Little RJA (1993). Pattern-mixture models for multivariate incomplete data. Journal of the American
    Statistical Association 88, 125-134.
Manski CF (1990). Nonparametric bounds on treatment effects. American Economic Review 80, 319-323.
Manski CF (1997). Monotone treatment response. Econometrica 65, 1311-1334.
Manski CF, Pepper JV (2000). Monotone instrumental variables: with an application to the returns to
    schooling. Econometrica 68, 997-1010.
Manski CF, Pepper JV (2018). How do right-to-carry laws affect crime rates? Coping with ambiguity using
    bounded-variation assumptions. Review of Economics and Statistics 100, 232-244.
Masten MA, Poirier A (2020). Inference on breakdown frontiers. Quantitative Economics 11, 41-111.
Masten MA, Poirier A (2022). The effect of omitted variables on the sign of regression coefficients.
    arXiv:2208.00552.
Molinari F (2008). Partial identification of probability distributions with misclassified data. Journal
    of Econometrics 144, 81-117.
Oster E (2019). Unobservable selection and coefficient stability: theory and evidence. Journal of
    Business & Economic Statistics 37, 187-204.
Rambachan A, Roth J (2023). A more credible approach to parallel trends. Review of Economic Studies 90,
    2555-2591.
Robins JM, Rotnitzky A, Zhao LP (1994). Estimation of regression coefficients when some regressors are
    not always observed. Journal of the American Statistical Association 89, 846-866.
Robinson PM (1988). Root-N-consistent semiparametric regression. Econometrica 56, 931-954.
Rosenbaum PR (2002). Observational Studies, second edition. Springer.
Rosenbaum PR (2007). Sensitivity analysis for m-estimates, tests, and confidence intervals in matched
    observational studies. Biometrics 63, 456-464.
Rosenbaum PR, Rubin DB (1985). Constructing a control group using multivariate matched sampling methods
    that incorporate the propensity score. The American Statistician 39, 33-38.
Rosenbaum PR, Silber JH (2009). Amplification of sensitivity analysis in matched observational studies.
    Journal of the American Statistical Association 104, 1398-1405.
Rubin DB (1976). Inference and missing data. Biometrika 63, 581-592.
Rubin DB (1987). Multiple Imputation for Nonresponse in Surveys. Wiley.
Schlesselman JJ (1978). Assessing effects of confounding variables. American Journal of Epidemiology
    108, 3-8.
Shpitser I, Pearl J (2006). Identification of joint interventional distributions in recursive
    semi-Markovian causal models. Proceedings of AAAI 21, 1219-1226.
Smith LH, VanderWeele TJ (2019). Bounding bias due to selection. Epidemiology 30, 509-516.
Susmann HP, McClean A, Díaz I (2025). Non-overlap average treatment effect bounds. arXiv:2509.20206.
Tan Z (2006). A distributional approach for causal inference using propensity scores. Journal of the
    American Statistical Association 101, 1619-1637.
VanderWeele TJ, Arah OA (2011). Bias formulas for sensitivity analysis of unmeasured confounding for
    general outcomes, treatments, and confounders. Epidemiology 22, 42-52.
VanderWeele TJ, Ding P (2017). Sensitivity analysis in observational research: introducing the E-value.
    Annals of Internal Medicine 167, 268-274.
VanderWeele TJ, Li Y (2019). Simple sensitivity analysis for differential measurement error. American
    Journal of Epidemiology 188, 1823-1829.
Zhao Q, Small DS, Bhattacharya BB (2019). Sensitivity analysis for inverse probability weighting
    estimators via the percentile bootstrap. Journal of the Royal Statistical Society B 81, 735-761.
"""
#: Methods as results name them: how a paper spells each out, and its source.
METHODS = {
    "AIPW": ("augmented inverse probability weighting", "Robins, Rotnitzky and Zhao 1994"),
    "IPW": ("inverse probability weighting", ""),
    "OLS": ("ordinary least squares", ""),
    "Callaway and Sant'Anna's": ("", "Callaway and Sant'Anna 2021"),
    "cross-fitted": ("", "Chernozhukov et al. 2018"),
    "Doubly-valid": ("", "Dorn, Guo and Kallus 2021"),
    "Lee's": ("", "Lee 2009"),
    "M-test": ("", "Rosenbaum 2007"),
    "Partially linear regression": ("", "Robinson 1988"),
    "Wald ratio": ("", "Imbens and Angrist 1994"),
    "response types": ("", "Balke and Pearl 1997"),
    "imputations": ("", "Rubin 1987"),
}
#: Methods that only a result's notes or parameters name, each with a sentence for a paper.
NOTED_METHODS = {
    "Anderson-Rubin's": "Confidence sets invert the test of Anderson and Rubin (1949).",
    "r2_instrument": "Partial R² for an instrument follows Cinelli and Hazlett (2025).",
}


def _work(entry: str) -> Work:
    people, year = re.split(r" \((\d{4})\)", entry, maxsplit=1)[:2]
    *others, last = (person.rpartition(" ")[0] for person in people.split(", "))
    if len(others) > 2:
        return Work(f"{others[0]} et al.", int(year), entry)
    return Work(f"{', '.join(others)} and {last}" if others else last, int(year), entry)


WORKS = tuple(sorted(map(_work, _ENTRIES.strip().replace("\n    ", " ").splitlines())))


def cited_in(text: str) -> list[Work]:
    """Return the works that some text cites, as in "(Tan 2006)" or "Tan (2006)"."""
    return [
        work
        for work in WORKS
        if re.search(rf"(?<!and )\b{re.escape(work.authors)}('s)? \(?{work.year}\b", text)
    ]
