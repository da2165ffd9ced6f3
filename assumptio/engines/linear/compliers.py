"""The compliers' effect when some units defy the instrument, or it acts on the outcome directly.

With dY and dT the instrument's effects on the outcome and on the treatment, compliers number
dT + share, and their effect is (dY - delta + share * defier_effect) / (dT + share) (Angrist,
Imbens and Rubin 1996). Covariates are standardised over (Frölich 2007). No effect is constant.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from assumptio.data.sources import Data
from assumptio.data.summaries import Moments
from assumptio.engines.linear.designs import instruments_of
from assumptio.engines.linear.intention import IntentionToTreat, from_moments, from_rows
from assumptio.engines.linear.inverted import METHODS, InvertedTest, f_tail, strength_note
from assumptio.engines.linear.moments import varying
from assumptio.engines.linear.setting import Setting
from assumptio.engines.linear.tipping import Line, first_failure
from assumptio.errors import Refused
from assumptio.estimation.terms import adjusting
from assumptio.inference.surface import NormalSurface
from assumptio.language.assumptions import shape
from assumptio.language.assumptions.base import Assumption, Support
from assumptio.language.claims import Claim
from assumptio.language.declaration import check_choice
from assumptio.language.estimands import LATE
from assumptio.language.relaxations.structural import Defiers, Edge, monotonicity
from assumptio.problem.problem import NO_DATA, Problem
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Basis, Surface
from assumptio_solvers.arrays import Floats, Mask
from assumptio_solvers.ratio_tests import RatioTest

if TYPE_CHECKING:
    from assumptio.results.formula import Formula

_LIMIT_ERRORS = 3  # standard errors by which a share must pass its limit to be rejected


class ComplierSurface(NormalSurface):
    """The compliers' effect, with Wald intervals. ``sign`` is -1 if the instrument discourages."""

    def __init__(self, problem: Problem, given: list[str], arms: IntentionToTreat | None) -> None:
        estimand = problem.estimand
        assert isinstance(estimand, LATE)
        self.problem = problem
        self.given = given
        self._arms = arms
        self.parameters = problem.parameters
        monotone = monotonicity(estimand, problem.assumptions)
        self.sign = -1.0 if arms is not None and arms.effects[1] < 0 else 1.0
        if estimand.discouraging or isinstance(monotone, shape.Monotone):
            self.sign = -1.0 if estimand.discouraging else 1.0
        lo, hi = problem.support
        self.widest = min(hi - lo, 1.0 if arms is not None and arms.binary else np.inf)
        if self._is_sample:
            self.dof = self.arms.wald_dof
        self.basis = self._basis(estimand, monotone)

    @property
    def _is_sample(self) -> bool:
        """Whether the effects have a sampling error that can be judged."""
        arms = self._arms
        return arms is not None and bool(np.isfinite(arms.dof)) and arms.obstacle is None

    def _notes(self, estimand: LATE, monotone: Assumption) -> Iterator[str]:
        problem = self.problem
        z = estimand.instrument
        if not problem.relaxed(Defiers) and monotone not in problem.assumptions:
            yield "It takes there to be no defiers."
        if self.sign < 0:
            treated = f"{estimand.treatment} = {estimand.contrast[1]}"
            yield f"Compliers are those who take {treated} only when {z} is 0."
        for edge in problem.relaxed(Edge):
            yield f"{edge.name} is the mean direct effect of {z}, the same under either treatment."
        if self._arms is not None:
            yield from self._arms.notes
        if self._is_sample:
            method = "anderson-rubin" if isinstance(self, InvertedTest) else "wald"
            yield strength_note(self._strength(), problem.errors != "classical", method)

    def _basis(self, estimand: LATE, monotone: Assumption) -> Basis:
        problem = self.problem
        z = estimand.instrument
        no_defiers = () if problem.relaxed(Defiers) else (monotone,)
        named = [each for each in problem.assumed(shape.Instrument) if each.variables[0] == z]
        return Basis(
            f"The Wald ratio with {z} as instrument, {adjusting(tuple(self.given))}",
            uses=(monotone, *problem.assumed(Support), *named),
            brings=(*no_defiers, *(self._arms.brings if self._arms else ())),
            notes=tuple(self._notes(estimand, monotone)),
        )

    @property
    def arms(self) -> IntentionToTreat:
        if self._arms is None:
            raise Refused(NO_DATA)
        return self._arms

    def _strength(self) -> float:
        variance = self.arms.covariance[1, 1]
        return float(self.arms.effects[1] ** 2 / variance) if variance > 0 else np.inf

    def diagnostics(self, point: Floats) -> dict[str, float]:
        """Return the first stage, the compliers' share and the most defiers that there can be."""
        statistics = {"compliers": float(self._ratio(point[None])[1][0]), "max_share": self.most}
        if np.isfinite(dof := self.arms.dof) and self.arms.obstacle is None:
            strength = self._strength()
            statistics |= {
                "first_stage_f": strength,
                "first_stage_p": float(f_tail(strength, 1, dof)),
            }
        return statistics

    @property
    def most(self) -> float:
        """Defiers are among the treated who were discouraged, and the untreated who were not."""
        low, high = self.arms.uptake[:: int(self.sign)]
        return float(self.arms.mass @ np.minimum(low, 1 - high))

    def _values(self, points: Floats) -> list[Floats]:
        values: dict[str, Floats]
        values = {"share": np.zeros(len(points)), "defier_effect": np.zeros(len(points))}
        if self.problem.relaxed(Defiers):
            values = {name: points[:, self.names.index(name)] for name in values}
        direct = [points[:, self.names.index(edge.name)] for edge in self.problem.relaxed(Edge)]
        return [*values.values(), sum(direct, np.zeros(len(points)))]

    def _ratio(self, points: Floats) -> tuple[Floats, Floats]:
        (share, effect, direct) = self._values(points)
        (on_y, on_t) = self.arms.effects
        return self.sign * (on_y - direct) + share * effect, self.sign * on_t + share

    def _within(self, points: Floats, most: float) -> Mask:
        share, effect, _ = self._values(points)
        return (share <= most + 1e-12) & ((np.abs(effect) <= self.widest) | (share == 0))

    def plausible(self, points: Floats) -> Mask:
        """Allow for noise in the limit on defiers, which a true share may reach.

        The limit over all strata together is no smaller than ``most``, and unlike it is not biased
        downward by thin cells. Neither arm's uptake has a larger error than their difference.
        """
        low, high = self.arms.uptake[:: int(self.sign)] @ self.arms.mass
        margin = _LIMIT_ERRORS * np.sqrt(self.arms.covariance[1, 1])
        return self._within(points, min(low, 1 - high) + margin)

    def _judged(self, points: Floats, level: float | None) -> Mask:
        """Return where there is a set, or with a level a confidence set, to judge a claim by."""
        return self._within(points, self.most) if level is None else self.plausible(points)

    def _effects(self, points: Floats, allowed: Mask) -> Floats:
        top, bottom = self._ratio(points)
        with np.errstate(all="ignore"):
            effect = np.where(allowed & (bottom > 1e-14), top / bottom, np.nan)
        if np.isinf(self.arms.dof):  # in a sample, noise can carry the ratio out of range
            effect = np.where(np.abs(effect) <= self.widest * (1 + 1e-12), effect, np.nan)
        return effect

    def sets(self, points: Floats) -> Sets:
        return Sets(effect := self._effects(points, self._within(points, self.most)), effect)

    def estimates(self, points: Floats) -> tuple[Sets, Floats, Floats]:
        covariance = self.arms.covariance
        exact = np.isinf(self.arms.dof)
        effect = self._effects(points, self._judged(points, None if exact else 0.95))
        variance = covariance[0, 0] - 2 * effect * covariance[0, 1] + effect**2 * covariance[1, 1]
        with np.errstate(all="ignore"):
            error = np.sqrt(np.maximum(variance, 0)) / self._ratio(points)[1]
        return Sets(effect, effect), error, error

    def using(self, method: str) -> Surface:
        wald = check_choice("The interval's method", method, METHODS) == "wald"
        exact = self._arms is None or np.isinf(self._arms.dof)
        return (ComplierSurface if wald or exact else InvertedCompliers)(
            self.problem, self.given, self._arms
        )

    def account(self, point: Floats) -> Account:
        if np.isnan(self.sets(point[None]).lower[0]):
            return Account(
                "sharp",
                f"No population fits: defiers can number at most {self.most:.4g}, compliers must "
                "number more than none, and effects must fit the outcome's range.",
            )
        said = "The instrument's effects on the treatment and the outcome determine it."
        share, _, direct = self._values(point[None])
        if share[0] or direct[0]:
            unchecked = (
                "The stated values were not checked against the outcome's whole distribution."
            )
            return Account("conservative", f"{said} {unchecked}")
        return Account("sharp", said)

    def formula(self) -> Formula:
        from assumptio.engines.linear.formulas import complier_formula

        effects = None if self._arms is None else self._arms.effects
        return complier_formula(self.problem, self.given, int(self.sign), effects)

    def _crossing(self, line: Line, claim: Claim, level: float | None, sides: int) -> float | None:
        def moments(points: Floats, edge: float) -> tuple[Floats, Floats]:
            top, bottom = self._ratio(points)
            return top - edge * bottom, np.zeros(len(points))

        return (
            first_failure(self, line, claim, None, sides, moments, 0.0) if level is None else None
        )

    def exact_tipping(
        self, origin: Floats, direction: Floats, claim: Claim, level: float | None, sides: int
    ) -> float | None:
        if self._values(direction[None])[0][0] < 0:  # fewer compliers can unbound a confidence set
            return None
        distance = self._crossing(Line(origin, direction, False), claim, level, sides)
        if distance is None or np.isinf(distance):
            return distance
        # Once a ray leaves the possible values it does not return.
        return distance if self._judged((origin + distance * direction)[None], level)[0] else np.inf


class InvertedCompliers(InvertedTest, ComplierSurface):
    """The compliers' effect, with Anderson-Rubin sets."""

    count = 1
    plausible = ComplierSurface.plausible

    def __init__(self, problem: Problem, given: list[str], arms: IntentionToTreat | None) -> None:
        super().__init__(problem, given, arms)
        self.test_dof = self.arms.dof

    def test(self, points: Floats) -> RatioTest:
        top, bottom = self._ratio(points)
        entries = self.arms.covariance[np.triu_indices(2)]
        return RatioTest(
            top[:, None], bottom[:, None], *(np.full((len(points), 1, 1), v) for v in entries)
        )

    def _crossing(self, line: Line, claim: Claim, level: float | None, sides: int) -> float | None:
        if level is None:
            return super()._crossing(line, claim, level, sides)
        return self.inverted_tipping(line, claim, level, sides)


def complier_surface(problem: Problem) -> Surface:
    """Check the instrument in the graph, and contrast its two arms."""
    setting = Setting.of(problem)
    try:
        _, covariates = instruments_of(setting)
    except Refused as reason:
        raise Refused(f"The LATE is not identified: {reason}.") from None
    estimand: Any = problem.estimand
    graph = setting.graph
    z = estimand.instrument
    subgroup = () if estimand.given is None else estimand.given.variables
    # Covariates that the instrument does not need would only bring a model with them.
    if (
        setting.declared is None
        and graph.is_instrument(z, problem.treatment, problem.outcome, subgroup)
        and graph.is_adjustment_set(z, problem.treatment, subgroup)
    ):
        covariates = tuple(subgroup)
    if not set(subgroup) <= set(covariates) or not graph.is_adjustment_set(
        z, problem.treatment, covariates
    ):
        raise Refused(
            f"Compliers are defined by the effect of {z} on {problem.treatment}, which adjusting "
            f"for {list(covariates)} does not identify. Give adjust=, or declare Linear()."
        )
    given = list(covariates)
    arms = None
    if given and (problem.estimator is not None or isinstance(problem.data, Moments)):
        raise Refused(f"Standardising over {given} needs rows of data and no declared estimator.")
    if isinstance(problem.data, Moments):
        arms = from_moments(problem.data, estimand)
    elif isinstance(problem.data, Data):
        table = problem.table(given)
        given = varying(problem, table, given)
        arms = from_rows(problem, table, given)
    return ComplierSurface(problem, given, arms).using(METHODS[0])
