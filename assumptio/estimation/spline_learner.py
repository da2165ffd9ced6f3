"""The default learner: penalised splines with products, tuned by cross-validation.

Main effects are always in, under a ridge penalty. A curve or a product is admitted if its score
statistic passes a threshold, and is then penalised by its own strength. All of that is done within
each training fold. The threshold is the one number that the folds choose together, by the deviance
of their held-out rows.

With many rows, columns and penalties are chosen on a subsample, and then fitted to all the rows.
"""

from dataclasses import replace

import numpy as np

from assumptio.estimation.basis import Candidate, SplineBasis
from assumptio_solvers import fixed_effects
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.penalised import (
    RidgeFit,
    Training,
    admission_path,
    fit_main_effects,
    solve_ridge,
)
from assumptio_solvers.sampling import renumber

THRESHOLDS = (25.0, 12.0, 6.0)
_IN_SAMPLE = 2  # thresholds passed with one fold, when nothing is held out to choose by
_MOST_ROWS = 20_000
_POPULATION_UNITS = 1e12


def _thinned(classes: Integers) -> Integers:
    """Return at most about ``_MOST_ROWS`` positions, evenly spaced within each class.

    A rare class is kept whole. That moves only the intercepts, which are fitted afresh.
    """
    if len(classes) <= _MOST_ROWS:
        return np.arange(len(classes))
    members = [np.flatnonzero(classes == each) for each in np.flatnonzero(np.bincount(classes))]
    quota = _MOST_ROWS // len(members)
    spaced = [
        rows[np.linspace(0, len(rows) - 1, min(quota, len(rows))).astype(int)] for rows in members
    ]
    return np.sort(np.concatenate(spaced))


class SplineFit:
    """The regression of ``values`` among some ``rows``, in each fold.

    Parameters
    ----------
    basis : SplineBasis
    values : array
        Given at every row, but read only at ``rows``.
    rows : mask
    folds : array
        Each row's fold. With one fold the fit is in sample.
    logistic : bool
    groups : array, optional
        Groups, such as arms, that each get an intercept. Predictions then leave it out.
    offsets : array, optional
        For each fold, a linear predictor at every row, of which this fit is a correction.
    """

    def __init__(
        self,
        basis: SplineBasis,
        values: Floats,
        rows: Mask,
        folds: Integers,
        *,
        logistic: bool,
        groups: Integers | None = None,
        offsets: Floats | None = None,
        undersmooth: bool = False,
    ) -> None:
        self.basis = basis
        self.values = values
        self.folds = folds
        self.logistic = logistic
        self.offsets = offsets
        self.fold_count = int(folds.max()) + 1
        self.rows = np.flatnonzero(rows)
        self.keeps_intercept = groups is None
        self.groups = np.zeros(len(values), dtype=np.int64)
        if groups is not None:
            self.groups[self.rows] = renumber(groups[self.rows])
        self.intercepts = int(self.groups.max()) + 1
        self.weights = self._weights()

        classes = 2 * self.groups[self.rows] + (logistic & (values[self.rows] > 0.5))
        self.sample = self.rows[_thinned(classes)]
        self.candidates = basis.candidates(values[self.sample], self.sample)
        self.fits = self._tuned(undersmooth)

    def _weights(self) -> Floats:
        """Return masses that add up, over the rows fitted, to the number of independent units."""
        sampling = self.basis.sampling
        fitted = np.zeros(sampling.rows, dtype=bool)
        fitted[self.rows] = True
        units = min(sampling.effective_units(fitted), _POPULATION_UNITS)
        if self.logistic and sampling.cluster_codes is not None and not sampling.exact:
            clusters = sampling.cluster_codes[self.rows]
            if fixed_effects.nested(clusters, self.values[self.rows]):  # assigned by cluster
                sizes = np.bincount(clusters, sampling.mass[self.rows])
                units = sizes.sum() ** 2 / (sizes @ sizes)
        return sampling.mass * (units / (sampling.mass @ fitted))

    def _base(self, rows: Integers) -> Floats:
        intercepts = self.groups[rows] == np.arange(self.intercepts)[:, None]
        return np.vstack([intercepts, self.basis.main[:, rows]])

    def _training(self, rows: Integers, fold: int, *, held_out: bool = False) -> Training:
        weights = self.weights[rows]
        if self.fold_count > 1:
            weights = weights * ((self.folds[rows] == fold) == held_out)
        offset = np.zeros(len(rows)) if self.offsets is None else self.offsets[fold, rows]
        levels = self.basis.levels
        if levels is None:
            return Training(self.values[rows], weights, offset, self.logistic)
        count = int(levels.max()) + 1
        return Training(self.values[rows], weights, offset, self.logistic, levels[rows], count)

    def _tuned(self, undersmooth: bool) -> list[RidgeFit]:
        base = self._base(self.sample)
        lines = self.basis.columns(self.candidates, self.sample)
        thresholds = THRESHOLDS if self.fold_count > 1 else THRESHOLDS[:_IN_SAMPLE]
        paths = []
        deviances = np.zeros(len(thresholds) + 1)
        for fold in range(self.fold_count):
            training = self._training(self.sample, fold)
            start = fit_main_effects(training, base, self.intercepts, undersmooth=undersmooth)
            paths.append([start, *admission_path(training, base, lines, start, thresholds)])
            held_out = self._training(self.sample, fold, held_out=True)
            for step, fit in enumerate(paths[-1]):
                columns = np.vstack([base, lines[list(fit.admitted)]]) if fit.admitted else base
                predictor = held_out.offset + fit.predictor(columns, held_out.levels)
                deviances[step] += held_out.deviance(predictor)
        best = int(np.argmin(deviances)) if self.fold_count > 1 else -1
        return [path[best] for path in paths]

    @property
    def admitted(self) -> list[Candidate]:
        """The curves and products that some fold admitted."""
        return [
            self.candidates[at] for at in sorted({j for fit in self.fits for j in fit.admitted})
        ]

    def predictors(self) -> Floats:
        """Return each fold's linear predictor at every row, shaped (folds, rows)."""
        basis = self.basis
        used = sorted({position for fit in self.fits for position in fit.admitted})
        lines = basis.columns(self.admitted)
        base = self._base(self.rows) if len(self.sample) < len(self.rows) else None
        width = len(basis.main)
        predictors = np.zeros((self.fold_count, len(self.values)))
        for fold, fit in enumerate(self.fits):
            places = [used.index(position) for position in fit.admitted]
            if base is not None:
                columns = np.vstack([base, lines[places][:, self.rows]]) if places else base
                fit = solve_ridge(self._training(self.rows, fold), columns, fit)
            slopes = np.zeros(len(used))
            slopes[places] = fit.coefficients[self.intercepts + width :]
            main = replace(fit, coefficients=fit.coefficients[self.intercepts :][:width])
            predictors[fold] = main.predictor(basis.main, basis.levels) + slopes @ lines
            predictors[fold] += fit.coefficients[0] * self.keeps_intercept
        return predictors if self.offsets is None else predictors + self.offsets
