"""Which levels of the treatment an estimand compares, and whether they are arms or doses."""

from itertools import permutations
from typing import NamedTuple

from assumptio.data.table import Table
from assumptio.inference.design import Arm
from assumptio.language.declaration import Level
from assumptio.language.estimands import ATE, ATT, Effect, Estimand, Query
from assumptio.language.terms import E, Var

#: A column of whole numbers with at most this many values is taken for codes, not a measurement.
FEW_LEVELS = 10
_UNITS_PER_ARM = 3


class Comparison(NamedTuple):
    """The mean under ``treated`` and, unless it is None, that under ``control``."""

    treatment: str
    control: Level | None
    treated: Level
    on_treated: bool = False

    @property
    def levels(self) -> tuple[Level, ...]:
        return (self.treated,) if self.control is None else (self.control, self.treated)

    @property
    def signs(self) -> tuple[int, ...]:
        """The sign with which each level's mean enters a difference."""
        return (-1, 1)[-len(self.levels) :]

    def arms(self, table: Table) -> tuple[Arm, ...]:
        """Return the rows at each level, the control first."""
        rows = table.arms(self.treatment, (self.levels[0], self.treated))
        return tuple(
            Arm(members, f" where {self.treatment} = {level}")
            for members, level in zip(rows, self.levels, strict=False)
        )

    def is_observed(self, table: Table) -> bool:
        column = table[self.treatment]
        return all(column.find(level) in column.seen for level in self.levels)


def comparison_of(estimand: Estimand) -> Comparison | None:
    """Read an estimand, however it was written, as a comparison of levels."""
    if isinstance(estimand, Effect):
        return Comparison(estimand.treatment, *estimand.contrast, isinstance(estimand, ATT))
    if not isinstance(estimand, Query) or len(estimand.treatments) != 1:
        return None
    (treatment,) = estimand.treatments
    outcome = estimand.outcome
    asked = estimand.quantity.node
    levels = list(dict.fromkeys(node.args[0] for node in asked.walk() if node.op == "const"))
    if treatment == outcome or len(levels) > 2:
        return None
    means = [E(Var(outcome)(**{treatment: level})) for level in levels]
    forms = {means[0].node: Comparison(treatment, None, levels[0])}
    for low, high in permutations(range(len(levels)), 2):
        pair = levels[low], levels[high]
        forms[(means[high] - means[low]).node] = Comparison(treatment, *pair)
        for kind in (ATE, ATT):
            quantity = kind(treatment, outcome, contrast=pair).quantity
            forms[quantity.node] = Comparison(treatment, *pair, kind is ATT)
    return forms.get(asked)


def has_arms(table: Table, treatment: str) -> bool:
    """Whether the treatment is a factor, or takes a few values that each recur."""
    column = table[treatment]
    if column.factor or (column.discrete and len(column.seen) == 2):
        return True
    if not column.discrete:
        return len(table) < 4 and len(column.seen) == 2
    recur = table.sampling.exact or table.sampling.units >= _UNITS_PER_ARM * len(column.seen)
    return recur and len(column.seen) <= FEW_LEVELS
