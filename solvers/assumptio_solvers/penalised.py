"""Ridge regression, linear or logistic, that admits further columns as the data call for them.

The linear predictor is offset + x'b + u[level], and the loss is

    deviance / 2 + sum_j penalty_j b_j^2 / 2 + level_penalty sum_l u_l^2 / 2.

A penalty is the dispersion over a prior variance, and is set by empirical Bayes:

- The main effects share one, as do the levels of a large factor. With g the effective number of
  coefficients in the group, the update is dispersion * g / |b|^2 (MacKay 1992).
- A candidate with score q and information s, given the columns already in, has the statistic
  q^2 / (s dispersion). It is admitted if that passes a threshold, with the penalty
  s / (statistic - 1), which maximises the marginal likelihood (Tipping and Faul 2003).

The levels' block of the Hessian is diagonal, so it is eliminated, and they cost one pass over the
rows. Regressors are held with one line for each column.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.sampling import group_sums

_NEWTON_STEPS = 40
_TUNING_ROUNDS = 5
_SCREENS = 3  # at one threshold; each refit changes the scores
_MOST_ADMITTED = 80
_UNITS_PER_COLUMN = 8  # nothing more is admitted to a fit with fewer
#: A prior standard deviation of 5 on the logit, which keeps a separated fit finite.
LEAST_LOGISTIC_PENALTY = 0.04
_FREE = 1e-9  # times the total weight: as good as no penalty, yet never singular


@dataclass(frozen=True, eq=False)
class Training:
    """Rows to learn from. ``weights`` add up to the effective number of units."""

    outcome: Floats
    weights: Floats
    offset: Floats
    logistic: bool
    levels: Integers | None = None
    level_count: int = 0

    def deviance(self, predictor: Floats) -> float:
        if not self.logistic:
            return float(self.weights @ (self.outcome - predictor) ** 2)
        # This is logaddexp(0, predictor), which numpy does not vectorise.
        softplus = np.maximum(predictor, 0) + np.log1p(np.exp(-np.abs(predictor)))
        return 2 * float(self.weights @ (softplus - self.outcome * predictor))

    def working(self, predictor: Floats) -> tuple[Floats, Floats]:
        """Return each row's score, and its weight in the Hessian."""
        if not self.logistic:
            return self.weights * (self.outcome - predictor), self.weights
        risk = special.expit(predictor)
        return self.weights * (self.outcome - risk), self.weights * risk * (1 - risk)

    @property
    def least_penalty(self) -> float:
        free = _FREE * float(self.weights.sum())
        return LEAST_LOGISTIC_PENALTY if self.logistic else free


@dataclass(frozen=True, eq=False)
class RidgeFit:
    """Coefficients with their penalties: the base columns', then those of ``admitted``."""

    coefficients: Floats
    penalties: Floats
    effects: Floats
    level_penalty: float
    admitted: tuple[int, ...] = ()

    def predictor(self, columns: Floats, levels: Integers | None) -> Floats:
        """Return the linear predictor, without any offset."""
        linear = self.coefficients @ columns
        return linear if levels is None else linear + self.effects[levels]


class _Quadratic:
    """The loss to second order about a fit, with the levels eliminated."""

    def __init__(self, rows: Training, columns: Floats, fit: RidgeFit) -> None:
        self.predictor = rows.offset + fit.predictor(columns, rows.levels)
        self.scores, self.curvature = rows.working(self.predictor)
        self.weighted = columns * self.curvature
        self.hessian = self.weighted @ columns.T + np.diag(fit.penalties)
        self.gradient = columns @ self.scores - fit.penalties * fit.coefficients
        if rows.levels is None:
            return
        count = rows.level_count
        self.level_curvature = np.bincount(rows.levels, self.curvature, count) + fit.level_penalty
        level_gradient = np.bincount(rows.levels, self.scores, count)
        self.level_step = (level_gradient - fit.level_penalty * fit.effects) / self.level_curvature
        cross = group_sums(rows.levels, self.weighted, count)
        self.level_means = cross / self.level_curvature
        self.hessian -= self.level_means @ cross.T
        self.gradient -= cross @ self.level_step


def _loss(rows: Training, columns: Floats, fit: RidgeFit) -> float:
    deviance = rows.deviance(rows.offset + fit.predictor(columns, rows.levels))
    levels = fit.level_penalty * float(fit.effects @ fit.effects)
    return deviance + float(fit.penalties @ fit.coefficients**2) + levels


def _newton_step(
    rows: Training, columns: Floats, fit: RidgeFit
) -> tuple[RidgeFit, _Quadratic, float]:
    """Return the next fit, the expansion that led to it, and the fall in loss that it promised."""
    quadratic = _Quadratic(rows, columns, fit)
    step = np.linalg.solve(quadratic.hessian, quadratic.gradient)
    promised = float(step @ quadratic.gradient)
    level_step = np.zeros(len(fit.effects))
    if rows.levels is not None:
        level_step = quadratic.level_step - step @ quadratic.level_means
        promised += float(quadratic.level_step**2 @ quadratic.level_curvature)

    def moved(length: float) -> RidgeFit:
        coefficients = fit.coefficients + length * step
        return replace(fit, coefficients=coefficients, effects=fit.effects + length * level_step)

    length = 1.0
    if rows.logistic and promised > 1:  # a short step cannot overshoot by much
        current = _loss(rows, columns, fit)
        while length > 1e-6 and _loss(rows, columns, moved(length)) > current:
            length /= 2
    return moved(length), quadratic, promised


def solve_ridge(rows: Training, columns: Floats, start: RidgeFit) -> RidgeFit:
    """Minimise the loss under the penalties of ``start``, beginning from its coefficients."""
    fit = start
    # Convergence is quadratic, so the error left is far below the last step's promise.
    tolerance = 1e-2 if rows.weights.sum() < 1e8 else 1e-6
    for _ in range(_NEWTON_STEPS):
        fit, _, promised = _newton_step(rows, columns, fit)
        if not rows.logistic or promised < tolerance:
            break
    return fit


def _dispersion(rows: Training, predictor: Floats, coefficients: float) -> float:
    if rows.logistic:
        return 1.0
    total = float(rows.weights.sum())
    return rows.deviance(predictor) / max(total - coefficients, total / 10)


def fit_main_effects(
    rows: Training, base: Floats, intercepts: int, *, undersmooth: bool = False
) -> RidgeFit:
    """Fit the base columns, of which the first ``intercepts`` carry no penalty.

    ``undersmooth`` cuts the tuned penalties to a tenth, and in a linear fit frees the levels. That
    trades a little variance for less bias, which is what matters in adjusting for confounders.
    """
    total = float(rows.weights.sum())
    least = rows.least_penalty
    slopes = slice(intercepts, None)
    penalties: Floats = np.ones(len(base))
    penalties[:intercepts] = least / 4 if rows.logistic else _FREE * least
    free_levels = undersmooth and not rows.logistic
    level_penalty = 1e-4 if free_levels else 1.0
    fit = RidgeFit(np.zeros(len(base)), penalties, np.zeros(rows.level_count), level_penalty)
    fit = solve_ridge(rows, base, fit)

    def tuned(dispersion: float, effective: float, values: Floats) -> float:
        size = max(float(values @ values), 1e-300)
        return float(np.clip(dispersion * max(effective, 1e-12) / size, least, 1e3 * total))

    for _ in range(_TUNING_ROUNDS):
        fit, quadratic, _ = _newton_step(rows, base, fit)
        kept = 1 - fit.penalties * np.diag(np.linalg.inv(quadratic.hessian))
        level_kept = 0.0
        if rows.levels is not None:
            level_kept = float((1 - fit.level_penalty / quadratic.level_curvature).sum())
        predictor = rows.offset + fit.predictor(base, rows.levels)
        dispersion = _dispersion(rows, predictor, kept.sum() + level_kept)
        penalties = fit.penalties.copy()
        penalties[slopes] = tuned(dispersion, kept[slopes].sum(), fit.coefficients[slopes])
        if rows.levels is not None and not free_levels:
            level_penalty = tuned(dispersion, level_kept, fit.effects)
        changes = penalties[-1] / fit.penalties[-1], level_penalty / fit.level_penalty
        fit = replace(fit, penalties=penalties, level_penalty=level_penalty)
        if all(abs(change - 1) < 0.2 for change in changes):
            break
    if undersmooth:
        penalties = fit.penalties.copy()
        penalties[slopes] = np.maximum(penalties[slopes] / 10, least)
        fit = replace(fit, penalties=penalties)
    return solve_ridge(rows, base, fit)


class _Screen:
    """The candidates' scores and information, given the columns that are in.

    In least squares the rows' weights never change, so the sums of the screen ``before`` still hold.
    """

    raw: Floats
    cross: Floats

    def __init__(
        self,
        rows: Training,
        columns: Floats,
        candidates: Floats,
        fit: RidgeFit,
        before: "_Screen | None",
    ) -> None:
        quadratic = _Quadratic(rows, columns, fit)
        self.candidates = candidates
        self.curvature = quadratic.curvature
        self.scores = candidates @ quadratic.scores
        if before is None or rows.logistic:
            raw = np.einsum("ij,ij,j->i", candidates, candidates, self.curvature)
            cross = quadratic.weighted @ candidates.T
        else:
            raw = before.raw
            cross = np.vstack(
                [before.cross, quadratic.weighted[len(before.cross) :] @ candidates.T]
            )
        self.raw = raw
        self.cross = cross
        # Each line of ``taken`` is a direction already fitted, in units of its own information.
        self.taken: list[Floats] = []
        coefficients = float(len(columns))
        if rows.levels is not None:
            sums = group_sums(rows.levels, candidates * self.curvature, rows.level_count)
            cross = cross - quadratic.level_means @ sums.T
            self.taken.append((sums / np.sqrt(quadratic.level_curvature)).T)
            coefficients += float((1 - fit.level_penalty / quadratic.level_curvature).sum())
        self.taken.append(np.linalg.solve(np.linalg.cholesky(quadratic.hessian), cross))
        self.information = raw - sum(np.einsum("ij,ij->j", lines, lines) for lines in self.taken)
        self.floor = 1e-7 * raw + 1e-300
        self.floor[list(fit.admitted)] = np.inf
        self.dispersion = _dispersion(rows, quadratic.predictor, coefficients)
        spread = rows.deviance(rows.offset) / rows.weights.sum()
        self.exact_fit = not rows.logistic and self.dispersion <= 1e-16 * spread

    def best(self) -> tuple[int, float]:
        """Return the candidate with the greatest statistic, and that statistic."""
        if self.exact_fit:
            return 0, 0.0
        usable = self.information > self.floor
        gains = usable * self.scores**2 / np.where(usable, self.information, 1.0)
        position = int(np.argmax(gains))
        return position, float(gains[position] / self.dispersion)

    def admit(self, position: int, statistic: float) -> float:
        """Update the others for one more column, and return its penalty."""
        penalty = self.information[position] / (statistic - 1)
        pivot = np.sqrt(self.information[position] + penalty)
        line = self.candidates @ (self.curvature * self.candidates[position])
        line = (line - sum(lines[:, position] @ lines for lines in self.taken)) / pivot
        self.scores = self.scores - line * (self.scores[position] / pivot)
        self.information = self.information - line**2
        self.floor[position] = np.inf
        self.taken.append(line[None])
        return float(penalty)


def admission_path(
    rows: Training, base: Floats, candidates: Floats, start: RidgeFit, thresholds: Sequence[float]
) -> Iterator[RidgeFit]:
    """Yield the fit at each of some falling thresholds, from the main effects ``start``."""
    fit = start
    columns = base
    room = min(_MOST_ADMITTED, rows.weights.sum() / _UNITS_PER_COLUMN - len(base), len(candidates))
    screen = None
    spent = None
    for threshold in thresholds:
        for _ in range(_SCREENS):
            if len(fit.admitted) >= room:
                break
            screen = screen or _Screen(rows, columns, candidates, fit, spent)
            admitted = list(fit.admitted)
            penalties = []
            while len(admitted) < room:
                position, statistic = screen.best()
                if statistic <= threshold:
                    break
                penalties.append(max(screen.admit(position, statistic), rows.least_penalty))
                admitted.append(position)
            if not penalties:
                break
            columns = np.vstack([base, candidates[admitted]])
            fit = replace(
                fit,
                coefficients=np.append(fit.coefficients, np.zeros(len(penalties))),
                penalties=np.append(fit.penalties, penalties),
                admitted=tuple(admitted),
            )
            fit = solve_ridge(rows, columns, fit)
            spent = screen
            screen = None
        yield fit
