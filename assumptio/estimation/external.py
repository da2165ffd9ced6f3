"""Fit a learner that the user brought, by scikit-learn's conventions.

A learner is cloned before each fit, so that nothing it has learned reaches a held-out row. The
prediction of a classifier is the mean of its classes under ``predict_proba``, which for the classes
0 and 1 is the probability of 1. Its ``predict`` gives labels, and is never used.
"""

import copy
import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from assumptio.errors import InputError, Refused, listing
from assumptio_solvers.arrays import Floats
from assumptio_solvers.sampling import Sampling


def _follows_scikit_learn(learner: Any) -> bool:
    return any(base.__module__.startswith("sklearn.") for base in type(learner).__mro__)


def _last_step(learner: Any) -> Any:
    """Return the estimator at the end of a pipeline, or else the learner itself."""
    while hasattr(learner, "steps"):
        learner = learner.steps[-1][1]
    return learner


def _is_classifier(learner: Any) -> bool:
    if _follows_scikit_learn(learner):
        from sklearn.base import is_classifier

        return bool(is_classifier(learner))
    return getattr(learner, "_estimator_type", None) == "classifier" or hasattr(learner, "classes_")


def _no_probabilities(role: str, learner: Any, probability: bool = True) -> Refused:
    other = "a classifier that has predict_proba" if probability else "a regressor"
    return Refused(
        f"{type(_last_step(learner)).__name__}, the learner for {role}, is a classifier with no "
        "predict_proba, and its labels are not probabilities. Wrap it in scikit-learn's "
        f"CalibratedClassifierCV, or use {other}."
    )


def check_learner(role: str, learner: Any, probability: bool) -> None:
    """Refuse, before anything is fitted, a learner that cannot predict a conditional mean.

    Parameters
    ----------
    role : str
        What the learner predicts, for messages.
    learner : object
        The user's learner.
    probability : bool
        Whether its target holds only 0 and 1.
    """
    if not _is_classifier(learner):
        return
    # A stack gains predict_proba only in fitting, when it makes its default last estimator.
    undecided = getattr(_last_step(learner), "final_estimator", False) is None
    if not hasattr(learner, "predict_proba") and not undecided:
        raise _no_probabilities(role, learner, probability)


def _unfitted_copy(learner: Any) -> Any:
    if not _follows_scikit_learn(learner):
        return copy.deepcopy(learner)
    from sklearn.base import clone

    return clone(learner)


def _seed(learner: Any) -> None:
    """Seed whatever is unseeded, since a forest would otherwise answer differently each time."""
    if not (hasattr(learner, "get_params") and hasattr(learner, "set_params")):
        return
    settings = learner.get_params()
    unseeded = [key for key, v in settings.items() if key.endswith("random_state") and v is None]
    learner.set_params(**dict.fromkeys(unseeded, 0))
    for splitter in (value for key, value in settings.items() if key.split("__")[-1] == "cv"):
        if getattr(splitter, "random_state", 0) is None:
            splitter.random_state = 0


def _weight_keyword(learner: Any) -> str | None:
    """Return the argument of ``fit`` that carries weights to the estimator, if there is one."""
    if hasattr(learner, "steps"):
        step, last = learner.steps[-1]
        keyword = _weight_keyword(last)
        return None if keyword is None else f"{step}__{keyword}"
    parameters = inspect.signature(learner.fit).parameters
    if "sample_weight" in parameters:
        return "sample_weight"
    if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return None
    # A search, a stack or a wrapper hands its keywords on to the estimators inside it.
    inner = [estimator for _, estimator in getattr(learner, "estimators", ())]
    inner += [getattr(learner, name, None) for name in ("estimator", "regressor")]
    keywords = {_weight_keyword(each) for each in inner if hasattr(each, "fit")}
    if hasattr(learner, "estimators") and keywords != {"sample_weight"}:
        return None
    return keywords.pop() if len(keywords) == 1 else None


def _weights(learner: Any, sampling: Sampling) -> dict[str, Floats]:
    """Return the keywords of ``fit`` that weight the rows."""
    if np.ptp(sampling.mass) == 0:
        return {}
    keyword = _weight_keyword(learner)
    if keyword is None:
        raise Refused(
            f"The rows have unequal weights, but the fit of {type(_last_step(learner)).__name__} "
            "takes no sample_weight. Use a learner that does, or supply columns of predictions."
        )
    return {keyword: sampling.share * sampling.units}


def _columns_named(learner: Any) -> set[str]:
    """Return the names that any ColumnTransformer within the learner asks for."""
    steps = [learner, *(learner.get_params().values() if hasattr(learner, "get_params") else ())]
    selections = [columns for step in steps for *_, columns in getattr(step, "transformers", ())]
    listed = [each if isinstance(each, list | tuple) else [each] for each in selections]
    return {name for columns in listed for name in columns if isinstance(name, str)}


def _as_frame(names: Sequence[str], wanted: set[str], rows: Floats) -> pd.DataFrame:
    """Name the columns. A factor that is ``wanted`` by its own name is put back together."""
    frame = pd.DataFrame(rows, columns=list(names))
    for factor in sorted(wanted.difference(names)):
        dummies = [name for name in names if name.startswith(f"{factor}[")]
        if dummies:
            levels = np.array(["(reference)", *(name[len(factor) + 1 : -1] for name in dummies)])
            shares = np.column_stack([1 - frame[dummies].sum(axis=1), frame[dummies]])
            frame = frame.drop(columns=dummies).assign(**{factor: levels[shares.argmax(axis=1)]})
    return frame


def _fit(
    learner: Any,
    present: Callable[[Floats], Any],
    matrix: Floats,
    target: Floats,
    weights: dict[str, Floats],
) -> Callable[[Floats], Floats]:
    """Fit a fresh copy to the regressors as ``present`` gives them."""
    fresh = _unfitted_copy(learner)
    _seed(fresh)
    fresh.fit(present(matrix), target, **weights)
    if _is_classifier(fresh) and not hasattr(fresh, "predict_proba"):
        raise _no_probabilities("this fit", fresh)

    def predict(rows: Floats) -> Floats:
        if not hasattr(fresh, "predict_proba"):
            return np.ravel(fresh.predict(present(rows)))
        classes = np.asarray(getattr(fresh, "classes_", (0, 1)), dtype=float)
        return np.asarray(fresh.predict_proba(present(rows))) @ classes

    predict(matrix[:2])  # some learners fit to a frame, and yet predict only from an array
    return predict


def _as_classes(
    matrix: Floats, risks: Floats, sampling: Sampling
) -> tuple[Floats, Floats, Sampling]:
    """Write a row with an imputed risk as two, an event and none, weighted by their chances."""
    chances = np.concatenate([risks, 1 - risks])
    kept = np.flatnonzero(chances > 0)
    rows = kept % len(risks)
    return (
        matrix[rows],
        (kept < len(risks)) * 1.0,
        Sampling(len(rows), weights=sampling.mass[rows] * chances[kept]),
    )


def fit_learner(
    learner: Any,
    matrix: Floats,
    names: Sequence[str],
    target: Floats,
    sampling: Sampling,
    *,
    probability: bool,
) -> Callable[[Floats], Floats]:
    """Fit a fresh copy of the user's learner, and return its conditional mean of ``target``.

    Parameters
    ----------
    learner : object
        Anything with ``fit`` and ``predict``. It is not changed.
    matrix : array
        The regressors, one row for each row of ``sampling``.
    names : sequence of str
        A name for each column: a number's own name, or ``name[level]`` for a dummy.
    target : array
        What is to be predicted.
    sampling : Sampling
        Its unequal masses are passed as ``sample_weight``.
    probability : bool
        Whether ``target`` holds only 0 and 1, or risks in place of some.

    Returns
    -------
    callable
        It takes rows with the columns of ``matrix``, and returns one prediction for each.
    """
    role = "a probability" if probability else "a mean"
    check_learner(role, learner, probability)
    kind = type(_last_step(learner)).__name__
    if _is_classifier(learner) and (target != np.round(target)).any():
        if not probability:
            raise InputError(
                f"{kind} is a classifier, but its target holds fractions; use a regressor."
            )
        matrix, target, sampling = _as_classes(matrix, target, sampling)
    if np.ptp(target) == 0:  # a classifier cannot be fitted to one class
        return lambda rows: np.full(len(rows), float(target[0]))

    weights = _weights(learner, sampling)
    # No convention says whether a learner needs names or positions, so each form gets its turn.
    forms: list[Any] = [np.asarray, partial(_as_frame, names, _columns_named(learner))]
    if _follows_scikit_learn(learner):
        forms.reverse()
    failures = []
    for present in forms:
        try:
            return _fit(learner, present, matrix, target, weights)
        except Refused:
            raise
        except Exception as error:  # each library has errors of its own
            failures.append(error)
    raise InputError(
        f"{kind} could not be fitted: {str(failures[0]).rstrip('.')}. It was given the columns "
        f"{listing(names)}; check its settings against them."
    ) from failures[0]
