"""Least squares on a table's rows, with large factors absorbed, and the errors of what it estimates.

Any linear function of the coefficients is the weighted mean of a * y, for weights a that depend on
the regressors alone: its representer. Its influence values are a times the residuals.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import linalg

from assumptio.data.notes import RowsNote
from assumptio.data.table import Design
from assumptio.errors import InputError, Refused, listing
from assumptio.inference.design import SATURATED, SamplingDesign
from assumptio.inference.estimate import Estimate
from assumptio.inference.leverage import Leverage
from assumptio_solvers import fixed_effects
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.regression import Collinear, LeastSquares, independent_columns, least_squares
from assumptio_solvers.sampling import Sampling

_ABSORBED = 1e-10  # a column with less than this share of its variance left was absorbed
_MOST_DUMMIES = 300
_MOST_DUMMY_WORK = 2e9  # rows times squared columns
ONE_CLUSTER = (
    "The estimate rests on one cluster: without it, the regression has nothing to compare. So the "
    "effect cannot be told from that cluster's own, and no interval would be right. An interval "
    "needs at least two clusters on each side of the comparison."
)


def collinearity(design: Design, columns: Sequence[int], where: str = "") -> InputError:
    """Return the error for linearly dependent columns, in the user's names."""
    names = design.owners(columns)
    if len(names) == 1 and len(design.spans[names[0]]) > 1:
        return InputError(
            f"Some level of {names[0]!r} never occurs{where}, so it cannot be adjusted for. "
            "Merge that level with another, or leave its rows out."
        )
    if len(names) == 1:
        return InputError(
            f"{names[0]!r} is constant{where}, so it cannot be adjusted for; drop it."
        )
    return InputError(
        f"{listing(names)} are collinear{where}: one is a linear function of the others. "
        "Drop one of them from the graph or from adjust=."
    )


def regress(
    design: Design, outcome: Floats | None, sampling: Sampling, where: str = ""
) -> LeastSquares:
    """Fit least squares, or say which variables prevent it. ``where`` names a subset of rows."""
    if sampling.rows <= design.matrix.shape[1]:
        raise InputError(
            f"There are {sampling.rows} rows{where} for {design.matrix.shape[1] + 1} coefficients. "
            "Use fewer covariates or more data."
        )
    try:
        return least_squares(design.matrix, outcome, sampling)
    except Collinear as error:
        raise collinearity(design, error.columns, where) from None


def _division(
    factors: list[Integers], design: SamplingDesign
) -> tuple[list[Integers], list[Integers]]:
    """Return the factors to absorb, and those to keep as dummies so that leverage is exact."""
    factors = sorted(factors, key=lambda codes: -codes.max())
    cluster = design.sampling.cluster
    if cluster is None:
        absorbed, rest = factors[:1], factors[1:]
    else:
        absorbed = [codes for codes in factors if fixed_effects.nested(codes, cluster)]
        rest = [codes for codes in factors if not fixed_effects.nested(codes, cluster)]
    dummies = sum(int(codes.max()) for codes in rest)
    affordable = dummies <= _MOST_DUMMIES and design.sampling.rows * dummies**2 <= _MOST_DUMMY_WORK
    return (absorbed, rest) if design.power and affordable else (factors, [])


class Regression:
    """The least-squares projection on some columns, ready for any outcome.

    Parameters
    ----------
    columns : Design
        The regressors at every row of ``design``.
    design : SamplingDesign
        How the rows were sampled.
    rows : mask, optional
        The rows to fit; ``where`` names them in messages.
    essential : sequence of str
        Variables that it is an error for a factor to absorb. Any other is dropped, with a note.

    Attributes
    ----------
    columns : Design
        The regressors fitted, at the rows fitted and net of the absorbed factors. ``kept`` gives
        their places among those passed in. Dummies of absorbed factors may follow them.
    coefficients : int
        The rank of the regression, with its constant and every absorbed level.
    """

    def __init__(
        self,
        columns: Design,
        design: SamplingDesign,
        rows: Mask | None = None,
        where: str = "",
        essential: Sequence[str] = (),
    ) -> None:
        self.whole = design
        self.rows = rows
        self.notes: tuple[str, ...] = ()
        self.kept = list(range(columns.matrix.shape[1]))
        self._factors: list[Integers] = []
        if columns.absorbed:
            self._drop_singletons(columns)
        self.design = design if self.rows is None else design.take(self.rows)
        self.columns = columns if self.rows is None else columns.take(self.rows)
        if columns.absorbed:
            self._absorb(essential)
        self.solver = regress(self.columns, None, self.design.sampling, where)
        rank = fixed_effects.dummy_rank(self._factors) if self._factors else 1
        self.coefficients = self.columns.matrix.shape[1] + rank

    def _drop_singletons(self, columns: Design) -> None:
        sampling = self.whole.sampling
        rows = np.ones(sampling.rows, dtype=bool) if self.rows is None else self.rows
        alone = fixed_effects.singletons(list(columns.absorbed.values()), sampling.row_units * rows)
        if sampling.exact or not (alone := alone & rows).any():
            return
        if alone.sum() == rows.sum():
            raise InputError(
                f"Each row is alone in its level of {listing(columns.absorbed)}, so nothing is left "
                "to compare. If that is an identifier, drop it from the graph."
            )
        self.rows = rows & ~alone
        note = (
            f"Dropped {alone.sum():,} singleton rows, each alone in its level of "
            f"{listing(columns.absorbed)}; they do not move the estimate."
        )
        self.notes += (RowsNote(note, units=alone.sum()),)

    def _absorb(self, essential: Sequence[str]) -> None:
        sampling = self.design.sampling
        given = self.columns
        self._factors, as_dummies = _division(list(given.absorbed.values()), self.design)
        net = self._net(given.matrix)
        dummies: Floats = np.empty((sampling.rows, 0))
        left = net
        if as_dummies:
            parts = [codes[:, None] == np.arange(1, codes.max() + 1) for codes in as_dummies]
            dummies = self._net(np.hstack(parts).astype(float))
            dummies = dummies[:, sampling.mean(dummies**2) > _ABSORBED / sampling.rows]
            dummies = dummies[:, independent_columns(dummies, sampling.share)]
            left = least_squares(dummies, net, sampling).residuals

        before = sampling.mean((given.matrix - sampling.mean(given.matrix)) ** 2)
        varies = sampling.mean(left**2) > _ABSORBED * before + 1e-24 * sampling.mean(
            given.matrix**2
        )
        factors = listing(given.absorbed)
        for name in essential:
            if not varies[given.columns([name])].all():
                raise InputError(
                    f"{name!r} does not vary within the levels of {factors}, so adjusting for "
                    "them leaves nothing to compare. Drop that from the graph, and give it as "
                    "cluster= if its rows were sampled together."
                )
        for name, span in given.spans.items():
            # Where the levels fall into unconnected pieces, a small factor's dummies repeat.
            if name not in essential and len(own := [j for j in span if varies[j]]) > 1:
                varies[own] = np.isin(
                    range(len(own)), independent_columns(left[:, own], sampling.share)
                )
        self.kept = np.flatnonzero(varies).tolist()
        self.columns = replace(given, matrix=net).keeping(self.kept).joined(Design(dummies, {}))
        if gone := [v for v, span in self.columns.spans.items() if given.spans[v] and not span]:
            self.notes += (
                f"{listing(gone)} is constant within levels of {factors}, and absorbed.",
            )

    def _net(self, values: Floats) -> Floats:
        try:
            return fixed_effects.absorb(self._factors, self.design.sampling.mass, values)
        except ArithmeticError:
            raise Refused(
                f"Absorbing {listing(self.columns.absorbed)} did not converge: their levels are "
                "too weakly connected. Merge levels, or drop one of them."
            ) from None

    @property
    def residual_dof(self) -> float:
        """The classical degrees of freedom."""
        sampling = self.design.sampling
        return np.inf if sampling.exact else sampling.units - self.coefficients

    @cached_property
    def counted(self) -> int:
        """The coefficients that HC1 and CR1 count: not those of a factor nested in the clusters."""
        clusters = [groups for groups in self.design.groupings[:2] if groups is not None]
        if not clusters or not self._factors:
            return self.coefficients
        crossed = [
            f for f in self._factors if not any(fixed_effects.nested(f, g) for g in clusters)
        ]
        return self.columns.matrix.shape[1] + 1 + sum(int(codes.max()) for codes in crossed)

    @cached_property
    def leverage(self) -> Leverage:
        return Leverage(self.design, self.solver.centred, self.solver.precision, self._factors)

    def leverage_with(self, residuals: Floats, precision: Floats) -> Leverage:
        """Return the leverage with further regressors, given as their residuals from these."""
        centred = np.hstack([self.solver.centred, residuals])
        whole = linalg.block_diag(self.solver.precision, precision)[
            : centred.shape[1], : centred.shape[1]
        ]
        return Leverage(self.design, centred, whole, self._factors)

    def fit(self, values: Floats) -> LeastSquares:
        """Regress values given at every row. The residuals are those of the rows fitted."""
        return self.solver.refit(self._net(values if self.rows is None else values[self.rows]))

    def contrast(self, weights: Floats) -> Floats:
        """Turn weights on the columns passed in into weights on those fitted."""
        return np.pad(weights[self.kept], (0, self.columns.matrix.shape[1] - len(self.kept)))

    def spread(self, values: Floats, *, weights: bool = False) -> Floats:
        """Return values of the rows fitted at every row, with 0 elsewhere.

        ``weights`` are rescaled, so that a mean over all rows is what it was over those.
        """
        if self.rows is None:
            return values
        whole = np.zeros(len(self.rows))
        whole[self.rows] = values / self.whole.sampling.mean(self.rows) if weights else values
        return whole

    def error(self, representer: Floats, residuals: Floats) -> Estimate:
        """Return the sampling error, of value 0, of the function with this representer.

        Both arrays are at the rows fitted.
        """
        design = self.design
        corrected = self.leverage.corrected(residuals)
        if design.power and not design.clustered:
            # The fit passes through such a row, which is given the typical residual.
            typical = np.sqrt(design.sampling.mean(residuals**2))
            corrected = np.where(self.leverage.of_units > 1 - SATURATED, typical, corrected)
        obstacle = ONE_CLUSTER if self.leverage.rests_on_one_cluster(representer) else None
        error = Estimate.of(design, 0.0, representer * corrected, obstacle)
        return error if self.rows is None else error.embedded(self.whole, self.rows)

    def slope(self, fit: LeastSquares, contrast: Floats) -> Estimate:
        """Return ``contrast @ fit.slopes``, with its exact small-sample degrees of freedom."""
        representer = fit.representer(contrast)
        error = self.error(representer, fit.residuals)
        saturated = self.residual_dof <= 0
        return replace(
            error + float(contrast @ fit.slopes),
            dof=self.leverage.dof(representer, self.counted),
            correction=np.inf if saturated else self.design.correction(self.counted),
        )

    def classical_variance(self, fit: LeastSquares, contrast: Floats) -> float:
        """Return the variance of ``contrast @ fit.slopes`` if the outcomes' variances are equal."""
        if self.residual_dof <= 0:
            return np.inf
        return float(
            fit.residual_variance * (contrast @ fit.precision @ contrast) / self.residual_dof
        )
