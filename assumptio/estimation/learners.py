"""Cross-fitted predictions, from the user's learner or from plain regressions."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from assumptio.data.table import Design, Table
from assumptio.errors import InputError, Refused
from assumptio.estimation.external import fit_learner
from assumptio.estimation.ols import collinearity, regress
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.logistic import Logistic, logistic
from assumptio_solvers.regression import Collinear, least_squares
from assumptio_solvers.sampling import Sampling

MAX_UNITS = 10_000_000


def _shares_rows(sampling: Sampling) -> bool:
    """Whether some row stands for several independent units, which must not share one fold."""
    return sampling.cluster is None and sampling.units > sampling.rows


def ready_for_folds(table: Table, folds: int) -> Table:
    """Return the rows in canonical order and, if they are to be split, one for each unit."""
    sampling = table.sampling
    if folds > 1 and sampling.counts is not None and sampling.cluster is None:
        if sampling.units > MAX_UNITS:
            raise Refused(
                f"The counts add up to {sampling.units:,.0f} units, and at most {MAX_UNITS:,} can "
                "be dealt into folds. Use folds=1, which loses nothing with so many to a row."
            )
        table = table.take(np.repeat(np.arange(len(table)), sampling.counts.astype(np.int64)))
        table = replace(table, sampling=replace(table.sampling, counts=None))
    return table.canonical()


def assign_folds(sampling: Sampling, folds: int, seed: int, arm: Mask | None = None) -> Integers:
    """Deal the rows of ``ready_for_folds`` evenly within each arm; clusters stay whole.

    An exact population has no noise to overfit, and gets one fold.
    """
    if folds == 1 or sampling.exact:
        return np.zeros(sampling.rows, dtype=np.int64)
    if _shares_rows(sampling):
        raise Refused(
            "Rows with counts cannot be cross-fitted whole; use folds=1, or a row a unit."
        )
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


def fit_tolerantly(
    matrix: Floats,
    target: Floats,
    sampling: Sampling,
    *,
    probability: bool,
    check: Callable[[], object] = lambda: None,
) -> Callable[[Floats], Floats]:
    """Return a regression's predictor, leaving out columns that these rows cannot tell apart.

    ``check`` is called first if there are any, and may refuse.
    """
    fit: Any = logistic if probability else least_squares
    kept = np.arange(width := matrix.shape[1])
    while True:
        try:
            fitted = fit(matrix, target, sampling)
        except Collinear as error:
            if len(kept) == width:
                check()
            keep = np.ptp(matrix, axis=0) > 0
            keep[error.columns[-1]] = False
            matrix, kept = matrix[:, keep], kept[keep]
        else:
            return lambda rows: fitted.predict(rows[:, kept])


def _unseen_as_average(design: Design, train: Mask, held_out: Mask) -> Floats:
    """Return the held-out rows, with the average level for one that the training rows lack.

    Left alone, all such rows would share the first level's error, and at the greatest weights.
    """
    rows = design.matrix[held_out]
    for span in design.spans.values():
        if len(span) > 1 and np.isin(dummies := design.matrix[:, span], (0, 1)).all():
            levels = dummies @ np.arange(1, len(span) + 1)
            unseen = ~np.isin(levels[held_out], levels[train])
            rows[unseen, span.start : span.stop] = dummies[train].mean(axis=0)
    return rows


def _refuse_overfit(design: Design, target: Floats, chance: Floats) -> None:
    """Refuse a logistic regression that rules out what held-out rows then did.

    Those rows get the greatest weights, and the estimate is biased by more than its error shows.
    """
    ruled_out = int((np.abs(target - chance) > 1 - 1e-6).sum())
    if ruled_out > max(2, len(target) / 500):
        widest = max(design.spans, key=lambda name: len(design.spans[name]))
        merge = f"merge the rare levels of {widest!r}, " * (len(design.spans[widest]) > 1)
        raise Refused(
            f"The logistic regression overfits: it gave {ruled_out} of {len(target):,} held-out rows "
            f"no chance of the arm that they are in. Use fewer covariates, {merge}or give AIPW a "
            "propensity learner that is penalised."
        )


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
        part = design.matrix[rows], target[rows], sampling.take(rows)
        if learner is not None and design.matrix.shape[1]:
            names = design.names or [f"x{j}" for j in range(design.matrix.shape[1])]
            predict = fit_learner(learner, part[0], names, *part[1:], probability=probability)
        elif rows.sum() <= design.matrix.shape[1] and sampling.units == sampling.rows:
            raise InputError(
                f"A fold is trained on {rows.sum()} rows, for {design.matrix.shape[1] + 1} "
                "coefficients. Use fewer covariates, or a learner that penalises them."
            )
        else:
            # A fold may lack a rare level; covariates collinear in all the rows are an error.
            check = partial(regress, design, target, sampling)
            predict = fit_tolerantly(*part, probability=probability, check=check)
        predictions[held_out] = np.ravel(predict(_unseen_as_average(design, rows, held_out)))
    if not np.isfinite(predictions).all():
        raise InputError(f"{learner!r} made predictions that are not finite numbers.")
    if learner is None and probability and train.all():
        _refuse_overfit(design, target, predictions)
    return predictions


def least_chances(
    clip: float | None, share: float, *, weighted: tuple[bool, bool] = (True, True)
) -> tuple[float, float]:
    """Return the floors on the chances of an arm with this ``share``, and of the other rows.

    A fixed floor would shrink every weight of a rare arm, and the standard error with them. A side
    that is not ``weighted`` by its inverse chance needs no floor, and one would only add bias.
    """
    if clip is not None:
        return clip, clip
    own, other = np.minimum(0.01, np.array([share, 1 - share]) / 20) * weighted
    return float(own), float(other)


def clip_propensity(
    propensity: Floats, floors: tuple[float, float]
) -> tuple[Floats, tuple[str, ...]]:
    """Keep propensities and their complements above ``floors``, with a note if any moved."""
    low, high = floors[0], 1 - floors[1]
    clipped = np.clip(propensity, low, high)
    moved = int((clipped != propensity).sum())
    note = f"{moved:,} of {len(clipped):,} propensities were clipped to [{low:.3g}, {high:g}]."
    return clipped, (note,) * bool(moved)


def check_propensity(propensity: Floats) -> None:
    """Refuse predictions that are not probabilities."""
    if propensity.min() < 0 or propensity.max() > 1:
        raise InputError("Propensities must lie between 0 and 1; use a classifier for them.")
