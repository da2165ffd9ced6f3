"""What is solved at each value of the covariates, once the study has been read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from assumptio.engines.convex.layout import Layout
from assumptio.engines.convex.structure import Names
from assumptio.language.assumptions.base import Assumption
from assumptio.language.assumptions.shape import MTR, MTS, Monotone
from assumptio.language.estimands import ATE, ATT, Effect
from assumptio_solvers.arrays import Floats, Integers

MOST_LEVELS = 6  # of an outcome in a program at each row, whose size grows as their square
#: How the outcome enters: by its own ``"levels"``; by its ``"means"``; ``"rounded"`` at random to a
#: few knots; in ``"bins"``; or through its distribution function, in the ``"closed form"``.
OutcomeForm = Literal["levels", "means", "rounded", "bins", "closed form"]


@dataclass(frozen=True, eq=False)
class ConditionalStudy:
    """What is solved at each value of the ``covariates``.

    Attributes
    ----------
    layout : Layout
        The whole study's, with only the rules that hold at each value.
    instrument : str or None
    left_out : tuple of Assumption
        The rules and the instruments that it cannot hold.
    on_cells : bool
        Whether the covariates are discrete, and every stratum has each level of what was assigned.
    cut, merged : bool
        Whether the table's outcome was cut at thresholds, and whether any near values were merged.
    """

    layout: Layout
    covariates: Names
    instrument: str | None
    outcome_form: OutcomeForm
    left_out: tuple[Assumption, ...]
    on_cells: bool
    discrete_covariates: bool
    cut: bool
    merged: bool

    @property
    def assigned(self) -> str:
        """The variable by whose propensity rows are weighted."""
        return self.instrument or self.layout.treatment

    def rules(self, kind: type) -> dict[Assumption, int | None]:
        return {rule: at for rule, at in self.layout.rules.items() if isinstance(rule, kind)}

    @property
    def responses(self) -> list[MTR | Monotone]:
        """The rules on how the outcome responds to the treatment."""
        monotone = [rule for rule in self.layout.rules if isinstance(rule, MTR | Monotone)]
        return [rule for rule in monotone if self.layout.outcome in (self.layout.edge(rule) or ())]

    def direction(self, rule: Any) -> int:
        """Return 1 if a monotone rule has the outcome rise from the control to the treated, else -1."""
        layout = self.layout
        estimand = layout.problem.estimand
        assert isinstance(estimand, Effect)
        control, treated = map(layout.variables[layout.treatment].code, estimand.contrast)
        return 1 if (control < treated) != rule.decreasing else -1

    @property
    def budgets(self) -> list[int]:
        """The positions of the parameters that are shares of all units."""
        shares = [at for rule, at in self.layout.rules.items() if not isinstance(rule, MTS)]
        return sorted(at for at in (*shares, self.layout.exempt) if at is not None)

    @property
    def one_sided_shapes(self) -> bool:
        """Whether MTR moves only one end of the MSM's set, and MTS only cuts it at the estimate."""
        layout = self.layout
        plain = layout.odds is not None and layout.exempt is None and self.instrument is None
        plain = plain and layout.shaped and not layout.signed
        one_each = len(self.responses) <= 1 and len(self.rules(MTS)) <= 1
        return plain and one_each and isinstance(layout.problem.estimand, ATE | ATT)


def nonmissing_outcomes(layout: Layout) -> tuple[Floats, Floats]:
    """Return the outcomes that are recorded, and their rows' masses."""
    assert layout.table is not None
    column = layout.table[layout.outcome]
    return column.numbers()[~column.missing], layout.table.sampling.mass[~column.missing]


def merged_arms(study: ConditionalStudy) -> Integers:
    """Return the arm of each level of the treatment, those outside the contrast being merged.

    Levels below both that are compared form one arm, as do those between and those above. MTR and
    MTS carry over to these arms, and the bounds of Manski and Pepper (2000) use nothing finer.
    """
    layout = study.layout
    treatment = layout.variables[layout.treatment]
    estimand = layout.problem.estimand
    levels = np.arange(len(treatment))
    if len(treatment) == 2 or not isinstance(estimand, Effect):
        return levels
    side = sum(np.sign(levels - treatment.code(level)) for level in estimand.contrast)
    return np.unique(side, return_inverse=True)[1]
