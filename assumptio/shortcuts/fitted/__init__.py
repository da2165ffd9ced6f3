"""A study from a regression that another library has already fitted."""

from typing import Any

from assumptio.errors import InputError
from assumptio.language.declaration import Level, check_choice, check_name
from assumptio.shortcuts.fitted.from_lifelines import read_lifelines
from assumptio.shortcuts.fitted.from_linearmodels import read_linearmodels
from assumptio.shortcuts.fitted.from_pyfixest import read_pyfixest
from assumptio.shortcuts.fitted.from_statsmodels import read_statsmodels
from assumptio.shortcuts.fitted.linear import linear_study
from assumptio.shortcuts.fitted.reported import reported_study
from assumptio.shortcuts.fitted.treatment import read_treatment
from assumptio.study import Study

_READERS = {
    "statsmodels": read_statsmodels,
    "pyfixest": read_pyfixest,
    "linearmodels": read_linearmodels,
    "lifelines": read_lifelines,
}


def fitted(
    result: Any,
    treatment: str,
    *,
    rare: bool | None = None,
    contrast: tuple[Level, Level] | None = None,
) -> Study:
    """Return the study behind one effect in a fitted regression.

    A least-squares or two-stage fit brings its rows, terms, fixed effects, weights, clusters and
    kind of standard error. A logistic, log-linear or Cox fit brings its own ratio and interval,
    and its covariates as benchmarks.

    Parameters
    ----------
    result : object
        A fit from statsmodels, pyfixest, linearmodels or lifelines.
    treatment : str
        A variable of the fit, or one column of its design, such as ``"np.log(dose)"``.
    rare : bool, optional
        Whether the outcome is rare, which an odds or hazard ratio needs before it can stand for a
        risk ratio. It is checked against the fit's rows.
    contrast : (control, treated), optional
        The levels to compare. The default is the higher of two numbers against the lower, a
        factor's other level against its reference, or else a rise of one unit.

    Returns
    -------
    Study
        Its graph has each covariate as a cause of the treatment and of the outcome.

    Notes
    -----
    With x(t) the row of the fit's design at treatment t, the effect is (x(treated) - x(control))'b,
    on the scale of the link. So it does not depend on how a factor was coded.

    Examples
    --------
    >>> import statsmodels.formula.api as smf
    >>> table = pd.DataFrame({"x": [0, 1, 2, 0, 1, 3], "t": [0, 0, 0, 1, 1, 1], "y": [1, 1, 3, 4, 4, 7]})
    >>> asm.fitted(smf.ols("y ~ t + x", table).fit(), "t").adjustment
    ('x',)
    """
    libraries = (kind.__module__.partition(".")[0] for kind in type(result).__mro__)
    reader = next((_READERS[name] for name in libraries if name in _READERS), None)
    if reader is None:
        raise InputError(
            "fitted takes what a model's fit() returns, from statsmodels, pyfixest, linearmodels or "
            f"lifelines; got {type(result).__name__}. For any other estimate, use published()."
        )
    check_choice("rare", rare, (True, False, None))
    if contrast is not None and (not isinstance(contrast, tuple | list) or len(contrast) != 2):
        raise InputError(f"contrast must be (control, treated); got {contrast!r}")
    fit = reader(result)
    cause = read_treatment(fit, check_name("The treatment", treatment), contrast)
    if fit.measure is None:
        return linear_study(fit, cause)
    return reported_study(fit, cause, rare)
