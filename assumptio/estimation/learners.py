"""Cross-fitted predictions, from the user's learner or from plain regressions."""

import copy
from typing import Any

import numpy as np

from assumptio.data.table import Design
from assumptio.errors import InputError
from assumptio.estimation.ols import collinearity, regress
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.logistic import Logistic, logistic
from assumptio_solvers.regression import Collinear
from assumptio_solvers.sampling import Sampling


def assign_folds(sampling: Sampling, folds: int, seed: int, arm: Mask | None = None) -> Integers:
    """Deal rows, which must be in canonical order, evenly within each arm; clusters stay whole."""
    generator = np.random.default_rng(seed)
    if sampling.cluster is not None:
        _, codes = np.unique(sampling.cluster, return_inverse=True)
        return generator.permutation(codes.max() + 1)[codes] % folds
    order = generator.permutation(sampling.rows)
    order = order if arm is None else order[np.argsort(arm[order], kind="stable")]
    assigned = np.empty(sampling.rows, dtype=np.int64)
    assigned[order] = np.arange(sampling.rows) % folds
    return assigned


def fit_logistic(design: Design, outcome: Floats, sampling: Sampling, where: str = "") -> Logistic:
    """Fit a logistic regression, or say which variables prevent it."""
    try:
        return logistic(design.matrix, outcome, sampling)
    except Collinear as error:
        raise collinearity(design, error.columns, where) from None


def _predictor(
    learner: Any, design: Design, target: Floats, sampling: Sampling, probability: bool
) -> Any:
    if learner is None or not design.matrix.shape[1]:
        fit = fit_logistic if probability else regress
        return fit(design, target, sampling, " among the rows that a fold is trained on").predict
    fresh = copy.deepcopy(learner)
    uniform = sampling.counts is None and sampling.weights is None
    fresh.fit(design.matrix, target, **({} if uniform else {"sample_weight": sampling.mass}))
    if hasattr(fresh, "predict_proba"):
        return lambda rows: (
            fresh.predict_proba(rows) @ np.asarray(getattr(fresh, "classes_", (0, 1)), float)
        )
    return fresh.predict


def cross_predict(
    learner: Any,
    design: Design,
    target: Floats,
    sampling: Sampling,
    folds: Integers,
    *,
    train: Mask | None = None,
    probability: bool = False,
) -> Floats:
    """Predict every row from the ``train`` rows of the other folds; with one fold, from all.

    Without a learner it is least squares, or logistic regression for a ``probability``.
    """
    train = np.ones(len(target), dtype=bool) if train is None else train
    predictions, labels = np.empty(len(target)), np.unique(folds)
    for fold in labels:
        held_out = folds == fold
        rows = train if len(labels) == 1 else train & ~held_out
        if not rows.any():
            raise InputError("A fold has no rows to learn from; use fewer folds, or folds=1.")
        part = Design(design.matrix[rows], design.spans)
        predict = _predictor(learner, part, target[rows], sampling.take(rows), probability)
        predictions[held_out] = np.ravel(predict(design.matrix[held_out]))
    if not np.isfinite(predictions).all():
        raise InputError(f"{learner!r} made predictions that are not finite numbers.")
    return predictions


def clip_propensity(propensity: Floats, clip: float) -> tuple[Floats, tuple[str, ...]]:
    """Hold propensities within ``clip`` of 0 and 1, with a note if any moved."""
    if propensity.min() < 0 or propensity.max() > 1:
        raise InputError("Propensities must lie between 0 and 1; use a classifier for them.")
    clipped = np.clip(propensity, clip, 1 - clip)
    if min(clipped.min(), 1 - clipped.max()) < 1e-10:
        raise InputError(
            "Some propensities are 0 or 1, so the arms do not overlap; see study.overlap()."
        )
    moved = int((clipped != propensity).sum())
    note = f"{moved:,} of {len(clipped):,} propensities were clipped to [{clip:g}, {1 - clip:g}]."
    return clipped, (note,) * bool(moved)
