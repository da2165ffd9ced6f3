"""The step that turns a censored time into an outcome that the solvers can take.

Under independent censoring, each row gets a pseudo-outcome whose mean, given the treatment and the
covariates, is that of the risk or the restricted mean. It keeps nothing else of the distribution, so
only methods that rest on those means see it. The MSM is worked out from the survival curves
(:mod:`assumptio.reductions.censored_msm`). Any other solver takes a risk as rows in signed pieces.

With no assumption, those censored may have had the event at once, or never.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from assumptio import engines
from assumptio.data.derived import COX_MEANS
from assumptio.data.sources import Data
from assumptio.errors import InputError, Refused, listing
from assumptio.estimation.default import arms_compared, fit_estimator
from assumptio.estimation.gaps import describe_gaps, gaps_of
from assumptio.estimation.survival import EventModels
from assumptio.estimation.survival_tails import tails_of
from assumptio.language.assumptions.base import Assumption, Linear, Stage, Working
from assumptio.language.assumptions.censoring import IndependentCensoring
from assumptio.language.assumptions.missing import MissingAtRandom
from assumptio.language.assumptions.shape import Monotone
from assumptio.language.estimands import ATE, ATT, Mean, OddsRatio, RiskRatio
from assumptio.language.estimators.adjustment import Standardized
from assumptio.language.estimators.learned import AIPW, IPW
from assumptio.language.events import Risk
from assumptio.language.relaxations.confounding import (
    BinaryConfounder,
    RiskRatioConfounder,
    VarianceShares,
)
from assumptio.language.relaxations.ratio_bounds import RatioBound
from assumptio.language.relaxations.records import Misclassified, Selected
from assumptio.language.relaxations.violated import Violated
from assumptio.language.relaxations.weighting import MSM, Trimming
from assumptio.problem.engine import Solve
from assumptio.problem.problem import Problem
from assumptio.reductions import censored_rows as rows
from assumptio.reductions.base import Reduction
from assumptio.reductions.censored_msm import censored_msm
from assumptio.reductions.dropout import DropoutLadder
from assumptio.reductions.widened import Widened
from assumptio.results.paired import PairedEnds
from assumptio.results.surface import Basis, Surface

#: The relaxations of later stages that need only each arm's mean, given the covariates.
_ON_MEANS = (RiskRatioConfounder, BinaryConfounder, Trimming)
_EXTRAPOLATES = Working("the Cox model of the event holds where an arm never occurs")
_WORST_CASE = (
    "Nothing is assumed of those censored before the horizon, who may have had the event at once "
    "or never. Assume IndependentCensoring() if they fare as those who stay."
)


def _with_cox_means(problem: Problem, basis: Basis) -> Basis:
    """Name the regression of the outcome, and say so if it is carried across a gap in overlap."""
    basis = replace(basis, estimator=f"{basis.estimator}, with the Cox models' means")
    nuisances = fit_estimator(problem).nuisances
    signed = nuisances.table.sampling.mass.min() < 0
    if signed or not problem.covariates or not any(gaps := gaps_of(nuisances, problem.covariates)):
        return basis
    note = (
        f"{describe_gaps(nuisances, gaps)} The Cox model on the study's terms is extrapolated there, "
        "and the interval leaves out its sampling error."
    )
    return replace(basis, brings=(*basis.brings, _EXTRAPOLATES), notes=(*basis.notes, note))


def _at_dropout(problem: Problem, solve: Solve, dropout: float) -> Surface:
    """Solve once with the arms' means moved together by censoring, and once with them apart."""
    if dropout == 1:
        return solve(rows.on_pseudo_outcomes(problem))
    models = rows.event_models(problem)
    falls, rises = tails_of(models).by_censoring(dropout)
    control = np.zeros(models.outcome.shape, dtype=bool)
    control[0] = models.nuisances.design.arms[0].rows
    control[models.line_of(0)] = True
    ends = []
    for raised in (control, ~control):
        lines = models.outcome + np.where(raised, rises, -falls)
        ends.append(solve(rows.on_pseudo_outcomes(problem, lines).without_fits()))
    return PairedEnds(*ends)


def _why_not_adjusted(problem: Problem) -> str | None:
    """Say why what follows the step is no function of the arms' adjusted means, if it is not."""
    if not isinstance(problem.estimand, ATE | ATT | RiskRatio | OddsRatio | Mean):
        return f"{type(problem.estimand).__name__} is no contrast of adjusted means"
    later = [*problem.relaxed_at(Stage.OVERLAP), *problem.relaxed_at(Stage.IDENTIFICATION)]
    if stray := [each for each in later if not isinstance(each, (MSM, *_ON_MEANS))]:
        return f"{listing(stray)} needs more than each arm's mean"
    if problem.estimator is not None and not problem.estimator.adjusts:
        return f"{problem.estimator!r} does not adjust for covariates"
    if not (problem.relaxed_at(Stage.IDENTIFICATION) or problem.adjustment.identifies):
        return "no adjustment set exists"
    return problem.adjustment.objection


def _compares_arms(problem: Problem) -> bool:
    if not isinstance(problem.estimator, Standardized | AIPW | IPW | None):
        return False
    if problem.assumed(Linear) and problem.covariates:
        return False
    return not problem.estimand.treatments or arms_compared(problem, problem.table()) is not None


class Censoring(Reduction):
    """The step for an estimand whose outcome is a ``Risk`` or a ``RestrictedMean``."""

    name = "censoring"
    preserves = "mean"

    @classmethod
    def resolve(cls, problem: Problem) -> Problem:
        """Point a Mean's MSM at censoring, and refuse what would take the time for an outcome."""
        if (event := problem.estimand.event) is None:
            return problem
        for limit in problem.relaxed(MSM):
            if limit.of is None and not problem.estimand.treatments:
                problem = problem.swapping(limit, replace(limit, of=IndependentCensoring()))
        if problem.assumed(MissingAtRandom) or rows.uncensored(problem).relaxed_at(
            Stage.MISSINGNESS
        ):
            raise InputError(
                f"A row with no {event.time!r} is one censored at the start: give it a time and a "
                "status of 0, and use IndependentCensoring() in place of MissingAtRandom."
            )
        doubted = (each.assumption for each in problem.relaxed(Violated))
        for rule in (*problem.assumptions, *doubted) if isinstance(event, Risk) else ():
            if isinstance(rule, Monotone) and rule.b == event.time:
                raise InputError(
                    f"{rule!r} speaks of the time, but the outcome is a risk, which moves the other "
                    "way. Use MTR(decreasing=True) if the treatment raises no one's risk, or MTR() "
                    "if it lowers no one's."
                )
        for each in (*problem.relaxed_at(Stage.MEASUREMENT), *problem.relaxed_at(Stage.SELECTION)):
            if isinstance(each, RatioBound):  # it widens the answer, and reads no rows
                continue
            restores = isinstance(each, Misclassified | Selected)
            if not restores or {event.time, event.status}.intersection(each.variables):
                raise Refused(
                    f"{each!r} does not restore the survival curves. Before censoring, only "
                    "Misclassified and Selected apply, to the treatment and the covariates."
                )
        return problem

    @classmethod
    def find(cls, problem: Problem) -> list[Reduction]:
        step = cls(problem, *problem.relaxed(MSM))
        return [step] if step.doubts or problem.estimand.event is not None else []

    @property
    def doubts(self) -> list[MSM]:
        """The relaxations of independent censoring. The step answers for any other MSM too."""
        return [each for each in self.problem.relaxed(MSM) if each.of == IndependentCensoring()]

    @property
    def nodes(self) -> tuple[Assumption, ...]:
        return (IndependentCensoring(),)

    def _is_complete(self, problem: Problem) -> bool:
        """Whether every outcome is known, so that any solver may take them as they are."""
        return not (self.doubts or rows.lost_rows(problem).any())

    def accepts(self, problem: Problem) -> bool | str:
        if (event := problem.estimand.event) is None:
            return "only a Risk or a RestrictedMean is censored; give one as the outcome"
        if not isinstance(problem.data, Data) or "sets" in problem.data.roles:
            return "it needs rows of data, with no matched sets"
        if problem.graph.tagged("selected") and not problem.relaxed_at(Stage.SELECTION):
            return "the sample is selected on a node; add Selected()"
        if isinstance(problem.estimand, OddsRatio) and not isinstance(event, Risk):
            return "an odds ratio needs a Risk"
        if self._is_complete(problem):
            return True
        for each in problem.relaxed(MSM):
            if each.method not in (None, "dvds") or getattr(each, "exempt", False):
                return (
                    f"this model is worked out from the survival curves, so {each!r} has no options"
                )
        bounded = bool(self.doubts) or not problem.assumed(IndependentCensoring)
        if why := _why_not_adjusted(problem):
            return self._accepts_pieces(problem, why, bounded=bounded)
        if bounded and problem.relaxed(Trimming):
            return "trimming changes the population; take the rows kept as a subgroup, with given="
        if problem.relaxed_at(Stage.OVERLAP) and self.relaxations:
            return "MSM() cannot follow trimming here; take the rows kept as a subgroup"
        if bounded and not _compares_arms(problem):
            return (
                "bounds for those censored compare arms by their means; a dose or a regression "
                "needs IndependentCensoring(), not relaxed"
            )
        return True

    def _accepts_pieces(self, problem: Problem, why: str, *, bounded: bool) -> bool | str:
        event = problem.estimand.event
        if not isinstance(event, Risk):
            return (
                f"a restricted mean is restored in its mean alone, and {why}. Ask for a Risk, or "
                "doubt confounding with MSM(), RiskRatioConfounder() or Confounder()"
            )
        if bounded:
            return f"{why}, so censoring must be independent: assume IndependentCensoring() alone"
        later = problem.graph.descendants(event.time) - {event.time} - problem.graph.latent
        if later:
            return f"{why}, and {listing(sorted(later))} follows the time; take it out of the graph"
        return True

    def simplified(self, problem: Problem) -> Problem:
        return rows.uncensored(problem)

    def apply(self, problem: Problem, values: Mapping[str, float]) -> Problem:
        """Return a problem that takes the solver which :meth:`compile` does, for ``explain()``."""
        if self.accepts(problem) is not True:
            return self.simplified(problem)
        if self._is_complete(problem) or not problem.assumed(IndependentCensoring):
            return rows.completed(problem, 1)
        if _why_not_adjusted(problem):
            return rows.in_pieces(problem)
        simpler = rows.on_pseudo_outcomes(problem)
        return simpler.baseline() if simpler.relaxed(MSM) else simpler

    def compile(self, problem: Problem, solve: Solve) -> Surface:
        try:
            return self._compiled(problem, solve)
        except np.linalg.LinAlgError:
            if problem.table().sampling.mass.min() >= 0:
                raise
            raise InputError(
                "These rates give so much negative weight to the corrected rows that no regression "
                "fits them. State rates nearer to 1."
            ) from None

    def _compiled(self, problem: Problem, solve: Solve) -> Surface:
        models: EventModels | None = None
        notes: tuple[str, ...]
        if self._is_complete(problem):
            surface = solve(self.apply(problem, {}))
            notes = ("No one was censored before the horizon.",)
        elif not problem.assumed(IndependentCensoring):
            extremes = (rows.completed(problem, side) for side in (-1, 1))
            surface = PairedEnds(*(solve(rows.for_adjustment(each)) for each in extremes))
            notes = (_WORST_CASE,)
        elif _why_not_adjusted(problem):
            surface = self._on_pieces(problem, solve)
            models = rows.event_models(problem, rows.earlier_variables(problem))
        else:
            surface = self._on_means(problem, solve)
            models = rows.event_models(problem)
        basis = surface.basis
        surface.basis = replace(
            basis,
            uses=(*basis.uses, IndependentCensoring()),
            brings=(*basis.brings, *(() if models is None else models.brings)),
            notes=(*(notes if models is None else models.notes), *basis.notes),
            label=basis.label.replace(problem.estimand.uncensored.label, problem.estimand.label),
        )
        return surface

    def _on_means(self, problem: Problem, solve: Solve) -> Surface:
        simpler = rows.on_pseudo_outcomes(problem)
        surface: Surface
        if problem.relaxations and problem.relaxed(MSM) == problem.relaxations:
            surface = censored_msm(problem, simpler, rows.event_models(problem))
        elif self.doubts:
            surface = DropoutLadder(problem.parameters, partial(_at_dropout, problem, solve))
        else:
            surface = solve(simpler)
        if simpler.estimator is not None and simpler.estimator.columns[:2] == COX_MEANS:
            surface.basis = _with_cox_means(simpler, surface.basis)
        return surface

    def _on_pieces(self, problem: Problem, solve: Solve) -> Surface:
        pieces = rows.in_pieces(problem)
        choice = engines.choose(pieces, solve)
        if choice.engine is None:
            raise choice.refusal(problem)
        if not choice.engine.signed:
            raise Refused(
                f"Rows corrected for censoring have negative weights, which the solver "
                f"{choice.engine.name!r} cannot take."
            )
        models = rows.event_models(problem, rows.earlier_variables(problem))
        if problem.relaxed(VarianceShares) and not models.on_cells:
            raise Refused(
                "VarianceShares() would refit the study's regressions on corrected rows, and so "
                "start from another estimate. Use PartialR2(), MSM() or RiskRatioConfounder()."
            )
        return Widened(solve(pieces), models.nuisances.design, models.outcome[0])
