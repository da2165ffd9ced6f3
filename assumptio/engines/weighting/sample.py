"""An estimand as a signed sum of means, each seen in one arm and unseen in the other rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

import numpy as np

from assumptio.data.table import Design, Table
from assumptio.errors import InputError, Refused
from assumptio.estimation.learners import ready_for_folds
from assumptio.language.assumptions.missing import MissingAtRandom
from assumptio.language.declaration import Level
from assumptio.language.estimands import ATE, ATT, Estimand, Query
from assumptio.language.terms import E, Var
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Floats, Mask
from assumptio_solvers.sampling import Sampling


class Comparison(NamedTuple):
    """The mean under ``treated``, less that under ``control`` unless that is None."""

    control: Level | None
    treated: Level
    on_treated: bool = False


def comparison_of(estimand: Estimand) -> Comparison | None:
    """Read an estimand, however it was written, as a comparison of levels."""
    if isinstance(estimand, ATE | ATT):
        return Comparison(*estimand.contrast, isinstance(estimand, ATT))
    if not isinstance(estimand, Query) or len(estimand.treatments) != 1:
        return None
    (treatment,), outcome, asked = estimand.treatments, estimand.outcome, estimand.quantity.node
    levels = list(dict.fromkeys(node.args[0] for node in asked.walk() if node.op == "const"))
    if treatment == outcome or len(levels) > 2:
        return None
    means = [E(Var(outcome)(**{treatment: level})) for level in levels]
    forms = {means[0].node: Comparison(None, levels[0])}
    for low, high in permutations(range(len(levels)), 2):
        pair = levels[low], levels[high]
        forms[(means[high] - means[low]).node] = Comparison(*pair)
        for kind in (ATE, ATT):
            quantity = kind(treatment, outcome, contrast=pair).quantity
            forms[quantity.node] = Comparison(*pair, kind is ATT)
    return forms.get(asked)


@dataclass(frozen=True, eq=False)
class Arm:
    """The ``rows`` that show one potential outcome, whose mean enters the estimand with ``sign``.

    The mean is over all rows or, unless ``everyone``, over the other rows alone. ``position`` is
    1 for the treated or the recorded, and 0 for controls. ``where`` names the rows in a message.
    """

    rows: Mask
    sign: int
    position: int
    where: str
    everyone: bool = True


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows in canonical order, and the arms that need bounding.

    ``observed`` marks the treated for an ATT, whose own mean is simply seen. The outcome ``y`` is
    zero where it is missing.
    """

    table: Table
    covariates: tuple[str, ...]
    outcome: str
    arms: tuple[Arm, ...]
    observed: Mask | None = None

    @property
    def sampling(self) -> Sampling:
        return self.table.sampling

    @cached_property
    def y(self) -> Floats:
        return np.nan_to_num(self.table[self.outcome].numbers())

    @cached_property
    def design(self) -> Design:
        return self.table.design(self.covariates)

    @property
    def binary(self) -> bool:
        return self.table[self.outcome].binary

    @property
    def treated(self) -> Mask:
        return self.arms[0].rows if self.observed is None else self.observed

    @cached_property
    def groups(self) -> tuple[Arm, ...]:
        """The arms and then, for an ATT, the treated."""
        seen = () if self.observed is None else (Arm(self.observed, 1, 1, " among the treated"),)
        return (*self.arms, *seen)

    @cached_property
    def two_arms(self) -> bool:
        """Whether the arms' chances add up to one, so that a single model gives both."""
        return len(self.arms) == 1 or bool((self.arms[0].rows | self.arms[1].rows).all())

    def target(self, arm: Arm) -> Floats:
        """Return weights with mean one on the rows over which the arm's mean is taken."""
        if arm.everyone:
            return np.ones(len(arm.rows))
        return ~arm.rows / self.sampling.share[~arm.rows].sum()

    @cached_property
    def seen_mean(self) -> tuple[float, Floats]:
        """The part of the estimand that needs no assumption, and its influence values."""
        if self.observed is None:
            return 0.0, np.zeros(len(self.y))
        target = self.observed / self.sampling.share[self.observed].sum()
        mean = float(self.sampling.mean(target * self.y))
        return mean, target * (self.y - mean)

    def effective_rows(self, rows: Mask) -> float:
        """Return how many equally weighted units would be as informative as these rows."""
        if self.sampling.exact:
            return np.inf
        mass, counts = self.sampling.mass[rows], self.sampling.counts
        squares = mass**2 if counts is None else mass**2 / counts[rows]
        return float(mass.sum() ** 2 / squares.sum())

    def recorded_within(self, rows: Mask, where: str = "") -> "Sample":
        """Return these rows alone, with the recorded among them as the one arm."""
        table = self.table.take(rows)
        recorded = ~table[self.outcome].missing
        if not recorded.any():
            raise InputError(f"{self.outcome!r} is missing in every row{where}; nothing bounds it.")
        arm = Arm(
            recorded, 1, 1, f"{where}{' and' if where else ' where'} {self.outcome} is recorded"
        )
        return replace(self, table=table, arms=(arm,), observed=None)


def is_dose(problem: Problem) -> bool:
    """Whether the treatment is continuous, so that levels are compared through a regression."""
    if not problem.estimand.treatments:
        return False
    column = problem.table(missing_outcome=bool(problem.assumed(MissingAtRandom)))[
        problem.treatment
    ]
    return not column.discrete and len(column.seen) > 2


def sample_of(problem: Problem, *, missing_outcome: bool = False, folds: int = 1) -> Sample:
    """Return the problem's rows with the treatment's arms or, for a mean, the recorded rows."""
    table = ready_for_folds(problem.table(missing_outcome=missing_outcome), folds)
    whole = Sample(table, problem.covariates, problem.outcome, ())
    if (comparison := comparison_of(problem.estimand)) is None:
        return whole.recorded_within(np.ones(len(table), dtype=bool))
    name, (control, treated, on_treated) = problem.treatment, comparison
    rows = table.arms(name, (treated if control is None else control, treated))
    levels = table[name].seen
    position = int(control is not None or table[name].code(treated) == levels[-1])
    high = Arm(rows[1], 1, position, f" where {name} = {treated}")
    if control is None:
        return replace(whole, arms=(high,))
    low = Arm(rows[0], -1, 0, f" where {name} = {control}", everyone=not on_treated)
    if not on_treated:
        return replace(whole, arms=(high, low))
    if len(levels) > 2:
        raise Refused(
            f"{name!r} has {len(levels)} levels, and an ATT here needs two. Keep the rows where it "
            f"is {control!r} or {treated!r}, or ask for the ATE."
        )
    return replace(whole, arms=(low,), observed=rows[1])
