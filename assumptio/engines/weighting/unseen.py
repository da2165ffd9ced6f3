"""What the marginal sensitivity model doubts: means that are seen in some rows and wanted in others.

The estimand is its baseline plus a signed sum of such means' biases. For a treatment, each arm's
mean is wanted among the rows outside that arm. For missing outcomes, the recorded rows' mean is
wanted among the others.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from assumptio.errors import InputError, Refused
from assumptio.estimation.adjusted import FittedEstimator
from assumptio.estimation.imputation import Imputation
from assumptio.estimation.nuisances import Names, Nuisances
from assumptio.estimation.standardizers import Scale
from assumptio.inference.estimate import Estimate
from assumptio_solvers.arrays import Floats, Mask

#: The lower end is minus the upper end of minus the outcome.
SIDES = (-1, 1)


@dataclass(frozen=True, eq=False)
class Unseen:
    """The mean of the ``others``, which is seen only in ``rows``, given some ``variables``.

    Attributes
    ----------
    sign : int
        With which it enters the estimand.
    arm : int
        The place, among the design's arms, of the arm that holds ``rows``.
    with_rows : bool
        Whether ``rows`` are themselves part of the target population.
    scale : array or float
        What multiplies each row's value.
    total : callable
        It turns lines of values that are zero outside ``others`` into their weighted means.
    size : Estimate or float
        What those means are divided by: the target population's share of the rows.
    mean : callable
        It returns the outcome's fitted mean at every row.
    """

    rows: Mask
    others: Mask
    variables: Names
    sign: int
    arm: int
    where: str
    with_rows: bool
    scale: Scale
    total: Callable[[Floats], Estimate]
    size: Estimate | float
    mean: Callable[[], Floats]
    #: The rows' odds are fitted as those of this event, which may reach across arms.
    event: Mask

    @property
    def weight(self) -> Scale:
        """Each row's weight in the estimand, but for the sign."""
        return self.scale / (self.size if isinstance(self.size, float) else float(self.size.value))


def unseen_arms(nuisances: Nuisances, covariates: Names) -> list[Unseen]:
    """Return each arm's mean outside that arm."""
    comparison = nuisances.comparison
    assert comparison is not None
    column = nuisances.table[comparison.treatment]
    if comparison.on_treated and len(column.seen) > 2:
        raise Refused(
            f"{column.name!r} has {len(column.seen)} levels, and an ATT here needs two. Keep the "
            f"rows where it is {comparison.control!r} or {comparison.treated!r}, or ask for the ATE."
        )
    size: Estimate | float = 1.0
    if comparison.on_treated:
        size = Estimate.mean(nuisances.design, nuisances.population)
    return [
        Unseen(
            arm.rows, nuisances.population & ~arm.rows, covariates, sign, position, arm.where,
            with_rows=not comparison.on_treated, scale=1.0, size=size,
            total=partial(Estimate.mean, nuisances.design),
            mean=partial(nuisances.arm_mean, nuisances.outcome, position, covariates),
            event=arm.rows,
        )
        for position, (arm, sign) in enumerate(zip(nuisances.design.arms, comparison.signs, strict=True))
        if arm.rows is not nuisances.population
    ]  # fmt: skip


def _through_estimator(fitted: FittedEstimator, sign: int, lines: Floats) -> Estimate:
    return Estimate.stack([fitted.reweigh(line) * sign for line in lines])


def unseen_outcomes(imputation: Imputation) -> list[Unseen]:
    """Return the mean of the missing outcomes, in each arm that has any."""
    nuisances = imputation.nuisances
    recorded = imputation.recorded
    signs = (1,) if nuisances.comparison is None else nuisances.comparison.signs
    mean = partial(nuisances.recorded_mean, nuisances.outcome, imputation.variables)
    name = nuisances.problem.outcome
    parts = []
    for position, (arm, sign) in enumerate(zip(nuisances.design.arms, signs, strict=True)):
        if not (arm.rows & recorded).any():
            raise InputError(f"{name!r} is missing in every row{arm.where}; nothing bounds it.")
        if (arm.rows & ~recorded).any():
            where = f"{arm.where}{' and' if arm.where else ' where'} {name} is recorded"
            parts.append(
                Unseen(
                    arm.rows & recorded, arm.rows & ~recorded, imputation.variables, sign, position,
                    where, with_rows=True, size=1.0, scale=np.abs(imputation.fitted.representer),
                    total=partial(_through_estimator, imputation.fitted, sign), mean=mean, event=recorded,
                )
            )  # fmt: skip
    return parts
