"""Cross-fitted predictions from the user's learner, or from unpenalised regressions."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from assumptio.data.ordering import by_first_appearance
from assumptio.data.table import MAX_DESIGN_COLUMNS, Design, Table
from assumptio.errors import InputError, Refused
from assumptio.estimation.basis import by_values
from assumptio.estimation.external import fit_learner
from assumptio.estimation.regression import collinearity
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.logistic import Logistic, logistic
from assumptio_solvers.regression import Collinear, independent_columns, least_squares
from assumptio_solvers.sampling import Sampling


def splits(folds: Integers, rows: Mask) -> Iterator[tuple[Mask, Mask]]:
    """Yield each fold's training rows, which are among ``rows``, and the rows that it predicts."""
    count = int(folds.max()) + 1
    for fold in range(count):
        held_out = folds == fold
        training = rows & ~held_out if count > 1 else rows
        if not training.any():
            raise InputError("A fold has no rows to learn from; use fewer folds, or folds=1.")
        yield training, held_out


def learner_columns(table: Table, variables: Sequence[str], factors: set[str]) -> Design:
    """Return the columns for a user's learner, in an order that no name decides.

    A factor of three or more levels has a dummy for every one, since a name would pick the reference.
    """
    design = table.design(())
    for name in by_values(table, variables):
        column = table[name]
        if name not in factors or (len(column.seen) <= 2 and column.scores is not None):
            design = design.joined(table.design([name]))
            continue
        codes = by_first_appearance(column.values)
        first = np.unique(codes, return_index=True)[1]
        levels = np.arange(len(first))[len(first) == 2 :]
        if design.matrix.shape[1] + len(levels) > MAX_DESIGN_COLUMNS:
            table.design(variables)  # refuses, naming the factor
        labels = [
            "missing" if column.missing[row] else column.label(column.values[row])
            for row in first[levels]
        ]
        dummies = (codes[:, None] == levels).astype(float)
        names = tuple(f"{name}[{label}]" for label in labels)
        design = design.joined(Design(dummies, {name: range(len(levels))}, names))
    return design


def fit_logistic(design: Design, outcome: Floats, sampling: Sampling, where: str = "") -> Logistic:
    """Fit a logistic regression, or say which variables prevent it."""
    try:
        return logistic(design.matrix, outcome, sampling)
    except Collinear as error:
        raise collinearity(design, error.columns, where) from None


def _predict_from(fit: Any, kept: list[int], rows: Floats) -> Floats:
    return np.asarray(fit.predict(rows[:, kept]))


def fit_tolerantly(
    matrix: Floats, target: Floats, sampling: Sampling, *, probability: bool
) -> Callable[[Floats], Floats]:
    """Return a regression's predictor, leaving out columns that these rows cannot tell apart."""
    kept = independent_columns(matrix, sampling.share)
    fit: Any = logistic if probability else least_squares
    kept_columns = matrix if len(kept) == matrix.shape[1] else matrix[:, kept]
    return partial(_predict_from, fit(kept_columns, target, sampling), kept)


def _unseen_as_average(design: Design, training: Mask, held_out: Mask) -> Floats:
    """Return the held-out rows, with the average level for one that the training rows lack.

    Left alone, all such rows would share the first level's error, and at the greatest weights.
    """
    rows = design.matrix[held_out]
    for span in (list(span) for span in design.spans.values() if len(span) > 1):
        dummies = design.matrix[:, span]
        if np.isin(dummies, (0, 1)).all() and dummies.sum(axis=1).max() == 1:
            levels = dummies @ np.arange(1, len(span) + 1)
            unseen = ~np.isin(levels[held_out], levels[training])
            rows[np.flatnonzero(unseen)[:, None], span] = dummies[training].mean(axis=0)
    return rows


def refuse_overfit(design: Design, event: Floats, propensity: Floats) -> None:
    """Refuse a logistic regression that rules out what held-out rows then did.

    Those rows get the greatest weights, and the estimate is biased by more than its error shows.
    """
    ruled_out = int((np.abs(event - propensity) > 1 - 1e-6).sum())
    if ruled_out > max(2, len(event) / 500):
        widest = max(design.spans, key=lambda name: len(design.spans[name]))
        merge = f"merge the rare levels of {widest!r}, " * (len(design.spans[widest]) > 1)
        raise Refused(
            f"The logistic regression overfits: it gave {ruled_out} of {len(event):,} held-out rows "
            f"no chance of the arm that they are in. Use fewer terms, {merge}or drop terms= for "
            "the default learners, which are penalised."
        )


def cross_predict(
    learner: Any,
    design: Design,
    target: Floats,
    sampling: Sampling,
    folds: Integers,
    rows: Mask,
    *,
    probability: bool,
) -> Floats:
    """Predict every row from the ``rows`` of the other folds; with one fold, from all of them.

    Without a learner it is least squares, or logistic regression for a ``probability``.
    """
    predictions = np.empty(len(target))
    width = design.matrix.shape[1]
    for training, held_out in splits(folds, rows):
        matrix = design.matrix[training]
        values = target[training]
        of_training = sampling.take(training)
        if learner is not None and width:
            predict = fit_learner(
                learner, matrix, design.names, values, of_training, probability=probability
            )
        elif of_training.units <= width:
            raise InputError(
                f"A fold is trained on {of_training.rows} rows, for {width + 1} coefficients. Use fewer "
                "terms, or drop terms= for the default learners, which are penalised."
            )
        else:
            predict = fit_tolerantly(
                matrix, values, of_training, probability=probability and width > 0
            )
        predictions[held_out] = np.ravel(predict(_unseen_as_average(design, training, held_out)))
    if not np.isfinite(predictions).all():
        raise InputError(f"{learner!r} made predictions that are not finite numbers.")
    return predictions
