"""Cross-fitted linear quantile regressions, with the mean check loss over each quantile."""

from typing import Any

import numpy as np

from assumptio.engines.weighting.unseen import SIDES
from assumptio.errors import InputError
from assumptio.estimation.learners import splits
from assumptio.estimation.nuisances import Names, Nuisances
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.envelopes import check_loss
from assumptio_solvers.quantiles import ColumnSpace, quantile_regression
from assumptio_solvers.sampling import group_means, group_sums

_UNITS_PER_COLUMN = 100
_LEAST_VARIATION = 0.05  # of the spread about its mean, for it to be worth a column
_LEAST_NEWS = 0.05  # of a column's variance, that the columns before it must leave unexplained
_MOST_UNEVEN = 3.0  # times as variable in one fold as in the others


def _adds_to(line: Floats, earlier: Floats, folds: Integers, share: Floats) -> bool:
    """Whether a cross-fitted prediction says something new, and says it alike in every fold.

    Each fold has its own fit. Where they differ by noise alone, a regression on that difference
    would be carried far outside its range in the fold held out.
    """
    basis = ColumnSpace.of(earlier.T, share)(earlier.T)
    squares = (line - basis @ (share * line) @ basis) ** 2
    if share @ squares <= _LEAST_NEWS * (share @ line**2):
        return False
    if not folds.any():
        return True
    mass = group_sums(folds, share)
    totals = group_sums(folds, share * squares)
    elsewhere = (totals.sum() - totals) / (1 - mass)
    return bool((totals <= _MOST_UNEVEN * elsewhere * mass).all())


def _default_columns(nuisances: Nuisances, mean: Floats, rows: Mask, variables: Names) -> Floats:
    """Return the outcome's fitted spread and mean and, in a large arm, the main effects too.

    Quantiles in a tail rest on few rows, so they get few columns.
    """
    units = nuisances.table.sampling.effective_units(rows)
    if not variables or units < _UNITS_PER_COLUMN:
        return np.empty((len(rows), 0))
    distance = np.abs(nuisances.outcome - mean)
    spread = nuisances.predict(None, distance, rows, variables, probability=False)
    folds = nuisances.folds
    share = nuisances.table.sampling.share
    main = nuisances.basis(variables).main
    columns = main if units >= _UNITS_PER_COLUMN * (len(main) + 3) else main[:0]
    for line, least in ((spread, _LEAST_VARIATION), (mean, 1e-9)):
        # A held-out fold's intercept reflects that fold's own outcomes, so it is taken out.
        centred = line - group_means(folds, share, line)[folds]
        varies = share @ centred**2 > least**2 * (share @ line**2)
        if varies and _adds_to(centred, columns, folds, share):
            columns = np.vstack([columns, centred])
    return columns.T


class QuantileFits:
    """Regressions of ``values`` on ``columns`` among some rows, predicted at every row."""

    def __init__(
        self,
        nuisances: Nuisances,
        values: Floats,
        columns: Floats,
        rows: Mask,
        folds: Integers,
        where: str,
    ) -> None:
        self.values = values
        self.columns = np.asfortranarray(columns)  # so that gathered rows are quick to centre
        self.notes: tuple[str, ...] = ()
        self.folds = []
        for training, held_out in splits(folds, rows):
            if training.sum() <= columns.shape[1]:
                kept = " in a fold's training set" * bool(folds.any())
                raise InputError(
                    f"There are {training.sum()} rows{where}{kept} for {columns.shape[1] + 1} "
                    "coefficients. Use fewer covariates, more data, or MSM(method='hajek')."
                )
            mass = nuisances.table.sampling.mass[training]
            span = ColumnSpace.of(columns[training], mass / mass.sum())
            if not span.complete and nuisances.problem.terms is not None:
                self.notes = (
                    f"Some covariates do not vary freely among the rows fitted{where}, so that "
                    "regression does without them.",
                )
            self.folds.append(
                (np.flatnonzero(training), mass / mass.sum(), span, np.flatnonzero(held_out))
            )

    @classmethod
    def around(
        cls, nuisances: Nuisances, mean: Floats, rows: Mask, variables: Names, where: str
    ) -> "QuantileFits":
        """Return the fits of the outcome less its fitted ``mean``."""
        values = nuisances.outcome - mean
        folds = nuisances.folds_for(variables)
        if folds.any() and not np.ptp(folds[rows]):  # one row, or one cluster
            folds = nuisances.folds_for(())
        if nuisances.problem.terms is None:
            columns = _default_columns(nuisances, mean, rows, variables)
        else:
            columns = nuisances.equation(variables).design.matrix
        return cls(nuisances, values, columns, rows, folds, where)

    def at(self, limit: float, start: Any) -> tuple[Floats, Floats, list[list[Floats]]]:
        """Predict, for each side, the quantile of side * values and the mean check loss over it."""
        quantiles = np.empty((2, len(self.values)))
        losses = np.empty((2, len(self.values)))
        fits = []
        for index, (training, share, span, held_out) in enumerate(self.folds):
            known = span(self.columns.T.take(training, axis=1).T)
            values = self.values[training]
            pair = []
            slopes = []
            for end, side in enumerate(SIDES):
                seen = side * values
                guess = None if start is None else start[index][end]
                pair.append(quantile_regression(known, seen, share, limit / (limit + 1), guess))
                slopes.append(known @ (share * check_loss(seen - pair[end] @ known, limit)))
            unknown = span(self.columns.T.take(held_out, axis=1).T)
            predicted = np.array([*pair, *slopes]) @ unknown
            for line, part in zip((*quantiles, *losses), predicted, strict=True):
                line[held_out] = part
            fits.append(pair)
        return quantiles, losses, fits
