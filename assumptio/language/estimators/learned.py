"""Estimators that take their nuisance functions from learners."""

from dataclasses import KW_ONLY
from typing import Any

from assumptio.errors import InputError
from assumptio.language.declaration import check_count, check_names, check_number, declaration
from assumptio.language.estimators.base import Estimator


def _check_learner(role: str, learner: Any) -> Any:
    """Return None, an object with fit and predict, or a tuple of column names."""
    if isinstance(learner, str | list | tuple):
        return check_names(f"{role} (columns of predictions)", learner)
    # A stack, and a pipeline that ends in one, has predict on its class alone until it is fitted.
    predicts = hasattr(learner, "predict") or hasattr(type(learner), "predict")
    fits = hasattr(learner, "fit") and predicts and not isinstance(learner, type)
    if learner is not None and not fits:
        raise InputError(
            f"{role} must be an object with fit and predict, or the names of columns that hold "
            f"predictions; got {learner!r}"
        )
    return learner


def _columns(*learners: Any) -> tuple[str, ...]:
    return tuple(name for learner in learners if isinstance(learner, tuple) for name in learner)


@declaration
class AIPW(Estimator):
    """Augmented inverse probability weighting (Robins, Rotnitzky and Zhao 1994), cross-fitted.

    Parameters
    ----------
    outcome, propensity : learner or column names, optional
        A learner has ``fit`` and ``predict``. Columns of predictions are (control, treated) for
        ``outcome``, and one for ``propensity``. The defaults are penalised splines with products.
        Under the study's ``terms`` they are unpenalised regressions, the outcome's in each arm.
    folds : int, default 5
        With 1 there is no cross-fitting.
    clip : float, optional
        Propensities are kept this far from 0 and 1, and results say how many moved. By default
        that of an arm that is reweighted is kept above 0.01, or above a twentieth of the arm's
        share if it is rare.

    Examples
    --------
    >>> asm.AIPW(outcome=("g0", "g1"), propensity="m").columns
    ('g0', 'g1', 'm')
    """

    outcome: Any = None
    propensity: Any = None
    folds: int = 5
    _: KW_ONLY
    clip: float | None = None

    def __post_init__(self) -> None:
        self._store(
            outcome=_check_learner("outcome", self.outcome),
            propensity=_check_learner("propensity", self.propensity),
            folds=check_count("folds", self.folds, 1, 100),
            clip=None if self.clip is None else check_number("clip", self.clip, 0, 0.49),
        )

    @property
    def columns(self) -> tuple[str, ...]:
        return _columns(self.outcome, self.propensity)


@declaration
class IPW(Estimator):
    """Inverse probability weighting, with each arm's weights scaled to add up to one.

    Parameters
    ----------
    propensity : learner or str, optional
        An object with ``fit`` and ``predict_proba``, or the name of a column of propensities. The
        default is an unpenalised logistic regression on the study's ``terms``. With no terms it
        takes the covariates, and whichever curves and products of them the data call for.
    folds : int, default 1
        With more than one, a learner's propensities are cross-fitted.
    clip : float, default 0
        Propensities are kept this far from 0 and 1, and results say how many moved.

    Notes
    -----
    An arm's mean is sum(y / e) / sum(1 / e) over its rows, where e is the probability of that arm.
    Standard errors allow for the fitting of the default regression. They treat any other
    propensities as known.

    References
    ----------
    Lunceford and Davidian (2004). Stratification and weighting via the propensity score in
    estimation of causal treatment effects. Statistics in Medicine 23, 2937-2960.

    Examples
    --------
    >>> table = pd.DataFrame({"t": [0, 0, 1, 1], "y": [1, 3, 4, 9], "e": [0.5, 0.5, 0.2, 0.8]})
    >>> study = asm.Study("t -> y", asm.ATE("t", "y"), data=table, estimator=asm.IPW("e"))
    >>> round(study.bounds().lower, 9)
    3.0
    """

    propensity: Any = None
    folds: int = 1
    _: KW_ONLY
    clip: float = 0.0

    def __post_init__(self) -> None:
        self._store(
            propensity=_check_learner("propensity", self.propensity),
            folds=check_count("folds", self.folds, 1, 100),
            clip=check_number("clip", self.clip, 0, 0.49),
        )
        if self.folds > 1 and self.propensity is None:
            raise InputError(
                "IPW's own logistic regression is fitted in sample. Drop folds=, or give a learner."
            )

    @property
    def columns(self) -> tuple[str, ...]:
        return _columns(self.propensity)


@declaration
class PartiallyLinear(Estimator):
    """The coefficients in Y = T'beta + g(X) + noise (Robinson 1988), cross-fitted.

    Parameters
    ----------
    outcome : learner or str, optional
        What predicts the outcome from the covariates, or a column of such predictions. The default
        is penalised splines.
    treatment : learner, str or list of str, optional
        The same for the treatment. Give one column for each treatment, in order.
    folds : int
        The number of folds for cross-fitting.

    References
    ----------
    Robinson (1988). Root-N-consistent semiparametric regression. Econometrica 56(4).

    Examples
    --------
    >>> asm.PartiallyLinear(outcome="l", treatment=("m1", "m2")).columns
    ('l', 'm1', 'm2')
    """

    outcome: Any = None
    treatment: Any = None
    folds: int = 5

    def __post_init__(self) -> None:
        self._store(
            outcome=_check_learner("outcome", self.outcome),
            treatment=_check_learner("treatment", self.treatment),
            folds=check_count("folds", self.folds, 1, 100),
        )

    @property
    def columns(self) -> tuple[str, ...]:
        return _columns(self.outcome, self.treatment)
