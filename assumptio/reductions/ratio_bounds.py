"""Widen a risk ratio by the greatest factor that selection or misclassification can give."""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from assumptio.data.summaries import Published
from assumptio.engines.ratio import why_no_ratio
from assumptio.engines.ratio.scales import Scale, bias_factor
from assumptio.engines.ratio.strata import ONE_RATIO
from assumptio.language.estimands import RiskRatio
from assumptio.language.relaxations.ratio_bounds import RatioBound, RiskRatioSelection
from assumptio.problem.problem import Problem
from assumptio.reductions.selection import unselected
from assumptio.reductions.stated import AfterSolver
from assumptio.results.moved import Moved
from assumptio.results.surface import Account, Surface, lacks
from assumptio_solvers.arrays import Floats


class _WidenedRatio(Moved):
    widens = True
    action = "The ratio is widened by the greatest factor that the limits allow."
    terms: tuple[tuple[str, ...], ...]
    scale: Scale

    def amounts(self, values: Floats) -> Floats:
        columns = dict(zip((each.name for each in self.own), values.T, strict=True))
        terms = ([columns[name] for name in term] for term in self.terms)
        return np.prod([bias_factor(*term) if len(term) > 1 else term[0] for term in terms], axis=0)

    def move(self, ends: Any, amounts: Any, side: int) -> Any:
        return self.scale.times(ends, amounts, side)

    def unmove(self, ends: Any, amounts: Any, side: int) -> Any:
        return self.scale.times(ends, amounts, -side)

    def move_expression(self, end: Any, side: int) -> Any:
        if self.scale.kind != "ratio":
            lacks("closed form on this scale")
        symbols = {each.name: each.symbol for each in self.own}
        terms = [[symbols[name] for name in term] for term in self.terms]
        factor = prod(prod(term) / (sum(term) - 1) if len(term) > 1 else term[0] for term in terms)
        return end * factor ** (side * round(1 / self.scale.slope))

    def ends(self, level: float | None, sides: int) -> None:
        return None  # the sets are nested, so bracketing is as sure, and far quicker

    def account(self, point: Floats) -> Account:
        sharpness, reason = super().account(point)
        return Account("conservative" if self._amounts(point[None])[0] > 1 else sharpness, reason)


class BoundRatio(AfterSolver):
    """The bounds of Smith, Mathur and VanderWeele (2021)."""

    name = "bound on a risk ratio"
    takes = (RatioBound,)

    @classmethod
    def resolve(cls, problem: Problem) -> Problem:
        return unselected(problem) if problem.relaxed(RiskRatioSelection) else problem

    def accepts(self, problem: Problem) -> bool | str:
        if isinstance(problem.data, Published):
            return why_no_ratio(problem.data) or True
        return isinstance(problem.estimand, RiskRatio) or (
            "its factor bounds a risk ratio; otherwise use Selected or Misclassified"
        )

    def invert(self, problem: Problem, surface: Surface) -> Surface:
        declared: Any = self.relaxations[0]
        widened = _WidenedRatio(surface, self.parameters, self.order(problem, surface))
        widened.terms = declared.terms
        widened.scale = Scale.of(problem.data) if isinstance(problem.data, Published) else Scale()
        basis = surface.basis
        brings = (*basis.brings, *[ONE_RATIO] * bool(problem.covariates))
        notes = (*basis.notes, *filter(None, [widened.scale.note]))
        widened.basis = replace(basis, brings=tuple(dict.fromkeys(brings)), notes=notes)
        return widened
