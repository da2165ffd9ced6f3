"""Take independent noise of a stated variance out of a variable's second moments.

A value x is split into x - h, x and x + h, with the weights -w, 1 + 2w and -w. Where 2 w h^2 is the
noise's variance, the pieces keep every mean and covariance except the variable's own variance, which
falls by just that much. A least-squares fit to them is the corrected one (Fuller 1987).
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from assumptio.data.sources import Data
from assumptio.data.summaries import Covariance
from assumptio.errors import Refused
from assumptio.language.estimators.adjustment import OLS
from assumptio.language.relaxations.structural import Mismeasured
from assumptio.problem.problem import Problem
from assumptio.reductions.base import Reduction
from assumptio.reductions.rows import rewritten
from assumptio_solvers.regression import independent_columns, least_squares


class RemoveNoise(Reduction):
    """Correct the covariances, for a solver that needs no more than those."""

    name = "measurement error"
    takes = (Mismeasured,)
    splits = True
    refits_alone = False

    def __init__(self, problem: Problem, relaxation: Mismeasured) -> None:
        super().__init__(problem, relaxation)
        self.declared = relaxation
        self.preserves = "covariances"

    @classmethod
    def resolve(cls, problem: Problem) -> Problem:
        """Refuse added noise on a 0/1 column, which no error in such a column can be."""
        for each in problem.relaxed(Mismeasured) if isinstance(problem.data, Data) else ():
            name = each.variable
            if name not in problem.graph.latent and len(problem.read([name])[name].seen) <= 2:
                raise Refused(
                    f"{name!r} takes two values, so its errors cannot be independent of the truth: "
                    "a 0 can only be read too high, and a 1 too low. Use "
                    f"Misclassified({name!r}), with a sensitivity and a specificity."
                )
        return problem

    def accepts(self, problem: Problem) -> bool | str:
        if not isinstance(problem.data, Data | Covariance):
            return "with other relaxations it needs rows of data, or a Covariance"
        if not isinstance(problem.estimator, OLS | None) or problem.terms is not None:
            return "noise of a stated variance fixes only covariances, so it corrects OLS with no terms="
        if isinstance(problem.data, Data) and problem.errors == "classical":
            return "corrected rows do not have equal variances; drop errors="
        return True

    def apply(self, problem: Problem, values: Mapping[str, float]) -> Problem:
        simpler = problem.without(self.declared)
        name = self.declared.variable
        if not (variance := values[self.declared.name]):
            return simpler
        simpler = replace(simpler, estimator=OLS())
        data: Any = problem.data
        if isinstance(data, Covariance):
            names = list(problem.graph.observed)
            matrix = data.covariances(names) - variance * np.diag([v == name for v in names])
            corrected = Covariance(dict(zip(names, matrix.T, strict=True)), n=data.n)
            return replace(simpler, data=corrected)

        table = problem.table(missing_outcome=problem.keeps_missing_outcomes, whole=True)
        recorded = table.take(~table[problem.outcome].missing)
        used = dict.fromkeys([*problem.estimand.variables, *problem.adjustment.variables])
        others = recorded.design([v for v in used if v != name]).matrix
        others = others[:, independent_columns(others, recorded.sampling.share)]
        fit = least_squares(others, recorded[name].numbers(), recorded.sampling)
        if variance >= (most := float(fit.residual_variance)):
            reason = f"The other variables leave {name} a variance of only {most:.4g} to be noise."
            return rewritten(simpler, table, impossible=reason)
        step = np.sqrt(most)
        weight = variance / (2 * most)
        pieces = (table[name].numbers() + step * np.array([[-1], [0], [1]])).ravel()
        weights = np.repeat([-weight, 1 + 2 * weight, -weight], len(table))
        rows = np.tile(np.arange(len(table)), 3)
        return rewritten(simpler, table, {name: pieces}, weights=weights, rows=rows)
