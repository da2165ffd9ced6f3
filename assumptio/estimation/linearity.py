"""Test a straight line, or a constant effect, that the library assumed and the user did not.

The estimate is set beside that of a richer regression, which has the curves and products that the
default learner admits and lets the effect vary with the covariates. Both are fitted in sample, so
no seed decides. The assumption is refused if the two differ by more than three standard errors of
their difference and by more than one of the estimate (after Hausman 1978). An F test would refuse
departures that do not move the answer.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from assumptio.data.table import Design
from assumptio.display.tables import number
from assumptio.errors import InputError, Refused
from assumptio.estimation.comparison import comparison_of
from assumptio.estimation.nuisances import Names, Nuisances
from assumptio.estimation.ols import OLSFit, effect_of_treatment
from assumptio.estimation.regression import Regression
from assumptio.inference.estimate import Estimate
from assumptio_solvers.arrays import Floats, Mask
from assumptio_solvers.regression import independent_columns

_DIFFERENCE_ERRORS = 3.0
_ESTIMATE_ERRORS = 1.0
_ROWS_PER_PRODUCT = 3  # in the smaller arm, for the effect to be allowed to vary


def refuse_if_apart(
    plain: Estimate | None, richer: Estimate | None, assumption: str, ways_on: str
) -> None:
    """Refuse ``assumption`` if the estimate under it is too far from the richer one."""
    if plain is None or richer is None:
        return
    difference = richer - plain
    if plain.moments.obstacle or difference.moments.obstacle:
        return
    gap = abs(float(difference.value))
    rounding = 1e-7 * max(abs(float(plain.value)), abs(float(richer.value)), 1e-6)
    if gap > max(
        _DIFFERENCE_ERRORS * float(difference.se), _ESTIMATE_ERRORS * float(plain.se), rounding
    ):
        raise Refused(
            f"The data reject {assumption}. With it the estimate is {number(float(plain.value))}, "
            f"and without it {number(float(richer.value))}; the standard error of the difference is "
            f"{number(float(difference.se))}. {ways_on}"
        )


def averaged_slope(
    nuisances: Nuisances,
    columns: Design,
    changes: Floats,
    values: Floats,
    rows: Mask | None = None,
) -> Estimate | None:
    """Return the population's mean of ``changes`` times the coefficients of a regression.

    Columns that repeat others are left out. It is None if the regression cannot be fitted.
    """
    sampling = nuisances.table.sampling
    chosen = slice(None) if rows is None else rows
    kept = independent_columns(
        columns.matrix[chosen], sampling.mass[chosen] / sampling.mass[chosen].sum()
    )
    try:
        regression = Regression(columns.keeping(kept), nuisances.design, rows)
    except InputError:
        return None
    lines = np.atleast_2d(changes)[:, kept]
    target = sampling.share * nuisances.population
    contrast = lines[0] if len(lines) == 1 else target @ lines / target.sum()
    fit = regression.fit(values)
    slope = regression.slope(fit, regression.contrast(contrast))
    if len(lines) == 1:
        return slope
    effects = lines[:, regression.kept] @ fit.slopes[: len(regression.kept)]
    average = Estimate.mean(nuisances.design, effects, nuisances.population)
    return slope + (average - average.value)


def _curves(nuisances: Nuisances, covariates: Names) -> Design:
    """Return the curves and products that predict the outcome, in any arm, or a treatment."""
    outcome = nuisances.outcome
    targets = [(outcome, nuisances.recorded, False)]
    if nuisances.comparison is not None:
        arms = nuisances.design.arms
        targets += [(outcome, arm.rows & nuisances.recorded, False) for arm in arms]
        targets.append((arms[-1].rows * 1.0, nuisances.everyone, True))
    else:
        treatments = nuisances.equation(nuisances.problem.estimand.treatments).design
        targets += [(line, nuisances.everyone, False) for line in treatments.matrix.T]
    return nuisances.with_curves(covariates, targets)


def _powers(values: Floats, centre: float, spread: float) -> Floats:
    standard = (values - centre) / spread
    return np.column_stack([standard**2, standard**3])


class _Richer:
    """Regressions that relax, in turn, the straight lines and the constant effect."""

    def __init__(self, nuisances: Nuisances, covariates: Names, *, arms: bool) -> None:
        self.nuisances = nuisances
        self.treatments = nuisances.problem.estimand.treatments
        equation = nuisances.equation((*self.treatments, *covariates), absorb=True, arms=arms)
        self.as_arms = arms or self.treatments[0] in equation.factors
        curves = _curves(nuisances, covariates)
        self.columns = equation.design.joined(curves)
        changes = np.atleast_2d(effect_of_treatment(equation))
        self.changes = np.pad(changes, ((0, 0), (0, curves.matrix.shape[1])))
        self.rows = None if nuisances.recorded.all() else nuisances.recorded

    def _estimate(self, columns: Design, changes: Floats) -> Estimate | None:
        return averaged_slope(self.nuisances, columns, changes, self.nuisances.outcome, self.rows)

    def with_curves(self) -> Estimate | None:
        return self._estimate(self.columns, self.changes)

    def with_varying_effect(self) -> Estimate | None:
        """Add the products of the treatment with every other column, and any curve in a dose."""
        nuisances = self.nuisances
        table = nuisances.table
        comparison = comparison_of(nuisances.problem.estimand)
        treatment_columns = self.columns.columns(self.treatments)
        others = np.delete(self.columns.matrix, treatment_columns, axis=1)
        others = others - table.sampling.mean(others)
        blocks: list[tuple[Floats, Floats]]
        if comparison is None:
            shifts = self.changes[0, treatment_columns]
            blocks = [
                (self.columns.matrix[:, [j]] * others, s * others)
                for j, s in zip(treatment_columns, shifts, strict=True)
            ]
        elif nuisances.comparison is not None and (
            self.as_arms or len(table[comparison.treatment].seen) == 2
        ):
            smaller = min(
                table.sampling.row_units @ (a.rows & nuisances.recorded)
                for a in nuisances.design.arms
            )
            if not table.sampling.exact and smaller < _ROWS_PER_PRODUCT * (others.shape[1] + 1):
                return self.with_curves()
            pairs = zip(nuisances.design.arms, comparison.signs, strict=True)
            blocks = [(arm.rows[:, None] * others, sign * others) for arm, sign in pairs]
        else:
            blocks = self._dose_blocks(comparison.treatment, comparison.levels, others)
        added = Design(np.hstack([columns for columns, _ in blocks]), {})
        every = [
            np.broadcast_to(c, (len(table), c.shape[1]))
            for c in (self.changes, *(c for _, c in blocks))
        ]
        return self._estimate(self.columns.joined(added), np.hstack(every))

    def _dose_blocks(
        self, name: str, levels: Sequence[object], others: Floats
    ) -> list[tuple[Floats, Floats]]:
        column = self.nuisances.table[name]
        doses = np.array([column.code(level) for level in levels])  # type: ignore[arg-type]
        centre = column.values.mean()
        blocks = [((column.values - centre)[:, None] * others, np.diff(doses) * others)]
        # A contrast outside the doses seen asks for a slope, and no curve could answer it.
        if column.seen[0] <= doses.min() and doses.max() <= column.seen[-1]:
            powers = partial(_powers, centre=centre, spread=column.values.std())
            blocks.append((powers(column.values), np.diff(powers(doses), axis=0)))
        return blocks


def check_linearity(ols: OLSFit) -> None:
    """Refuse a least-squares fit that was brought, if the data reject it."""
    nuisances = ols.nuisances

    def estimates() -> tuple[Estimate | None, Estimate | None]:
        richer = _Richer(nuisances, ols.covariates, arms=nuisances.comparison is not None)
        plain: Estimate | None = None
        if nuisances.recorded.all():
            plain = ols.apply(nuisances.outcome)
        else:
            changes = effect_of_treatment(ols.equation)
            plain = averaged_slope(
                nuisances, ols.equation.design, changes, nuisances.outcome, richer.rows
            )
        return plain, richer.with_varying_effect()

    if ols.equation.varies_with_treatment:
        return  # the user's own terms say how the effect varies
    plain, richer = nuisances.once(
        ("linearity", ols.covariates, tuple(sorted(ols.equation.factors))), estimates
    )
    refuse_if_apart(
        plain,
        richer,
        "Linear(), which OLS brings: straight lines and a constant effect",
        "VarianceShares(), MSM() and Confounder() need no such assumption. To keep the "
        "regression, give its curves with terms=, or declare estimator=asm.OLS() to take its "
        "coefficient as it is.",
    )


def check_constant_slope(nuisances: Nuisances, covariates: Names) -> None:
    """Refuse a partially linear fit that was not declared, if the data reject its one slope."""

    def estimates() -> tuple[Estimate | None, Estimate | None]:
        richer = _Richer(nuisances, covariates, arms=False)
        return richer.with_curves(), richer.with_varying_effect()

    plain, richer = nuisances.once(("constant slope", covariates), estimates)
    refuse_if_apart(
        plain,
        richer,
        "one slope for all doses and all covariates",
        "Say how the effect varies with estimator=asm.OLS() and terms=, or declare "
        "estimator=asm.PartiallyLinear() for a weighted average of the slopes.",
    )
