"""Rosenbaum's bounds as a Surface: estimates, intervals and Γ*, all from one worst-case test."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from assumptio.engines.matched.balance import Arms
from assumptio.engines.matched.data import MatchedData
from assumptio.engines.matched.imbalance import for_imbalance, read_with_covariates
from assumptio.engines.matched.statistics import MANTEL_HAENSZEL, Huber, SignedRank, Test
from assumptio.errors import InputError, Refused
from assumptio.estimation.omitted import unused_identification
from assumptio.language.assumptions.base import Working
from assumptio.language.claims import Above, Below, Claim
from assumptio.language.estimands import ATT
from assumptio.language.matched import AlignedRanks, MTest, Sign
from assumptio.language.relaxations.matched import Rosenbaum
from assumptio.problem.problem import Problem
from assumptio.results.balance import Balance
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Basis, Convention, Surface
from assumptio_solvers.arrays import Floats
from assumptio_solvers.separable import Scores, critical_gamma

CONSTANT_EFFECT = Working("the treatment adds the same amount to every unit's outcome")
_MEAN = MTest(trim=np.inf, set_weights="treated")
_FEW_SETS = 20
_ROUNDING = 1e-13  # a lead this small is none


def _margin(scores: Scores, gamma: float, level: float | None, sides: int) -> float:
    """Return how far a test is from rejecting or, with no level, from its expectation."""
    if level is None:
        return scores.lead(gamma) - _ROUNDING
    return scores.evidence(gamma) + float(special.ndtri((1 - level) / sides))


class RosenbaumSurface(Surface):
    """Tests of a constant effect in matched sets. An unrelaxed study has no parameter: Γ is 1."""

    monotone = monotone_confidence = reaches_infinity = True

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.parameters = problem.parameters
        self.matched = read_with_covariates(problem, [])
        relaxed = problem.relaxed(Rosenbaum)
        if not relaxed and not problem.adjustment.identifies:
            raise Refused(
                "The graph draws unmeasured confounding, which matching does not remove. "
                "Limit it with study.relax(asm.Rosenbaum())."
            )
        self.statistic = relaxed[0].test if relaxed else MTest()
        self.binary = self.matched.table[problem.outcome].binary
        if self.binary and self.matched.stratified and self.statistic in (MTest(), Sign()):
            self.statistic = MANTEL_HAENSZEL  # of no effect, these are all one test
        test = self.matched.test(self.statistic)
        if isinstance(test, Huber) and test.declared.scaled and not test.scale(0.0):
            if relaxed:
                raise InputError(self._too_tied(test))
            self.statistic = _MEAN
        blocks = zip(self.matched.outcomes, self.matched.singled, strict=True)
        untied = sum(count * int((np.ptp(y, axis=1) > 0).sum()) for y, count in blocks)
        self.matched = for_imbalance(problem, self.matched, self.statistic)
        reusable = self.matched.adjustment is None and self.statistic is not _MEAN
        self.upward = test if reusable else self.matched.test(self.statistic)
        self.objection = self._objection()
        self.slow_confidence = self.matched.stratified or isinstance(self.statistic, AlignedRanks)
        self._balance = self._find_balance()
        self.basis = Basis(
            f"{self._method} on {self.matched.words}",
            brings=(CONSTANT_EFFECT, *self.matched.brings),
            unused=unused_identification(problem) if relaxed else (),
            notes=(
                *self.matched.table.notes,
                *self._imbalance(),
                *self._population(),
                *self._ties(untied),
            ),
            label=self._label(),
        )

    def _find_balance(self) -> Balance | None:
        problem = self.problem
        sets = self.matched
        if isinstance(problem.data, MatchedData):
            return problem.data.arms.balance()
        if not problem.covariates:
            return None
        arms = Arms(sets.covariates(problem), sets.treated, sets.numbers, problem.covariates)
        return arms.balance(before=False)

    def balance(self) -> Balance | None:
        return self._balance

    def _imbalance(self) -> list[str]:
        """Say how far the arms still differ, if they do."""
        balance = self._balance
        if balance is None or balance.to_frame()["after"].abs().max() < _ROUNDING:
            return []
        return [balance.headline()]

    def _label(self) -> str:
        """Name the treated units that the effect is about, if some were left out."""
        sets = self.matched
        data = self.problem.data
        left_out = sets.left_out + (data.treated_left_out if isinstance(data, MatchedData) else 0)
        if not left_out:
            return ""
        kept = sets.treated.sum() - sets.left_out
        among = f"the matched treated ({kept:,} of {kept + left_out:,})"
        return f"{self.problem.estimand.label} among {among}"

    def _population(self) -> list[str]:
        """Say so if a match that was built around the treated is asked for everyone's effect."""
        data = self.problem.data
        if (
            isinstance(data, MatchedData)
            and data.plan.ratio
            and not isinstance(self.problem.estimand, ATT)
        ):
            return [
                "The sets resemble the treated, so this is the ATE only if effects are constant."
            ]
        return []

    def _ties(self, untied: int) -> Iterator[str]:
        """Say what follows if few sets bear on the test."""
        if untied < _FEW_SETS and not self.upward.scores(0.0).exact:
            exact = "; Sign() and Wilcoxon() are exact" * self.matched.paired
            few = f"Outcomes differ in only {untied} of the sets"
            if self.matched.stratified:
                few = f"The strata's smaller arms hold only {untied} units that bear on the test"
            yield f"{few}, so the normal bound is rough{exact}."
        if 2 * untied < len(self.matched) and self.upward.stepped and not self.objection:
            yield "Most pairs tie, so estimates and intervals cling to 0 whatever the p-value is."

    def _too_tied(self, test: Huber) -> str:
        tied = np.mean(test.differences.less(0.0) == 0)
        if tied == 1:
            return (
                f"{self.problem.outcome!r} is tied within every set, so there is nothing to test. "
                "Check the outcome and the sets."
            )
        return (
            f"{self.problem.outcome!r} is tied in {tied:.1%} of the comparisons within sets, so the "
            "M-test's scale is zero. Use MTest(trim=float('inf')), a larger quantile=, or for pairs "
            "Sign(), which on a binary outcome is McNemar's test."
        )

    def _objection(self) -> str | None:
        """Say why the test cannot be turned into estimates, if it cannot."""
        if self.statistic.redescends:
            return (
                "Redescending scores need not fall as the effect rises, so they give p-values and "
                "Γ* but no estimate or interval. For those, set m_upper equal to m."
            )
        if self.upward.stepped and self.binary:
            return (
                "Signs and ranks of a binary outcome give p-values for no effect, and Γ*, but no "
                "estimate or interval. For those, use MTest(trim=float('inf'))."
            )
        return None

    @property
    def _method(self) -> str:
        test = self.upward
        bound = "exact" if self.upward.exact else "normal"
        if not test.exact and test.scores(0.0).exact:
            bound = "for no effect an exact and otherwise a normal"
        finite = isinstance(test, SignedRank) and test.finite
        if self.matched.adjustment is not None:
            bound = "covariate-adjusted approximate" if test.exact else "covariate-adjusted normal"
        counted = isinstance(test, Huber) and test.counts_events
        words = "Mantel-Haenszel test" if counted else self.statistic.words
        return f"{words}, {'finite scores, ' * finite}{bound} bound"

    @cached_property
    def downward(self) -> Test:
        return self.matched.test(self.statistic, -1)

    def _gammas(self, points: Floats) -> Floats:
        return points[:, 0] if self.parameters else np.ones(len(points))

    def _each(self, points: Floats, ends: Callable[[float], tuple[float, float]]) -> Sets:
        gammas, places = np.unique(self._gammas(points), return_inverse=True)
        lower, upper = np.array([ends(float(gamma)) for gamma in gammas]).reshape(-1, 2)[places].T
        return Sets(lower, upper)

    def _lowest_estimate(self, test: Test, gamma: float) -> float:
        first = test.last_rejected(lambda scores: scores.lead(gamma) - _ROUNDING)
        if not test.stepped:
            return first
        # Where a step function rests on its expectation, Hodges and Lehmann take the middle.
        return (first + test.last_rejected(lambda scores: scores.lead(gamma) + _ROUNDING)) / 2

    def _estimates(self, gamma: float) -> tuple[float, float]:
        if self.objection:
            return -np.inf, np.inf
        lower = self._lowest_estimate(self.upward, gamma)
        upper = -self._lowest_estimate(self.downward, gamma)
        if upper - lower <= 1e-10 * np.abs(self.upward.contrasts).mean():
            return ((lower + upper) / 2,) * 2
        return lower, upper

    def sets(self, points: Floats) -> Sets:
        return self._each(points, self._estimates)

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        if self.objection:
            raise Refused(self.objection)

        def limits(gamma: float) -> tuple[float, float]:
            lower, upper = (
                test.last_rejected(lambda scores: _margin(scores, gamma, level, sides))
                for test in (self.upward, self.downward)
            )
            return lower, (-upper if sides == 1 else max(lower, -upper))

        return self._each(points, limits)

    def account(self, point: Floats) -> Account:
        meaning = "The constant effects at which the statistic can equal its expectation."
        if self.binary:
            meaning += " A binary outcome cannot shift by a constant, so intervals are approximate."
        return Account("inferential", self.objection or meaning)

    def _against(self, value: float, direction: int) -> Scores:
        if value and self.objection and not self.statistic.redescends:
            raise Refused(self.objection)
        return (self.upward if direction > 0 else self.downward).scores(direction * value)

    def tails(self, points: Floats, value: float) -> tuple[Floats, Floats]:
        above, below = (
            np.array([self._against(value, way).p_value(gamma) for gamma in self._gammas(points)])
            for way in (1, -1)
        )
        return above, below

    def side(self) -> Claim:
        return Below(0) if self.upward.scores(0.0).lead(1.0) < -_ROUNDING else Above(0)

    def _judge(
        self, claim: Claim, level: float | None, sides: int
    ) -> Callable[[float], float] | None:
        """Return the claim's margin as a function of Γ, unless the sets' ends must decide."""
        if not claim.zonal:
            return None
        zone = claim.zone
        if not self.objection and (not zone.closed or (self.upward.stepped and level is None)):
            return None
        ends = [(v, way) for v, way in ((zone.upper, 1), (zone.lower, -1)) if np.isfinite(v)]
        tests = [self._against(*end) for end in ends]
        return lambda gamma: max(_margin(scores, gamma, level, sides) for scores in tests)

    def margins(
        self, points: Floats, claim: Claim, level: float | None, sides: int
    ) -> Floats | None:
        judge = self._judge(claim, level, sides)
        return None if judge is None else np.array([judge(g) for g in self._gammas(points)])

    def exact_tipping(
        self, origin: Floats, direction: Floats, claim: Claim, level: float | None, sides: int
    ) -> float | None:
        judge = self._judge(claim, level, sides)
        if judge is None or not self.parameters or direction[0] <= 0:
            return None
        return max(0.0, float((critical_gamma(judge) - origin[0]) / direction[0]))

    def convention(self) -> Convention | None:
        if not self.parameters:
            return None
        definition = f"the least Γ that overturns the claim, by the {self._method}"
        return Convention("Γ*", {"Gamma": 1.0}, definition, 0.95)

    def subgroups(self, method: Any, claim: Claim | None, one_sided: bool) -> Any:
        from assumptio.engines.matched.subgroups import find_subgroups

        if self.matched.stratified or isinstance(self.statistic, AlignedRanks):
            raise Refused(
                "Subgroup tests need many small sets, each with one unit alone in its arm, and a "
                "statistic other than AlignedRanks(). Make such sets with asm.match(study)."
            )
        if claim is not None or not one_sided:
            return find_subgroups(self.problem, self.statistic, method, claim, one_sided)
        groups_found = find_subgroups(self.problem, self.statistic, method, self.side(), one_sided)
        chosen = "The data chose the side; the error rate holds only if it was fixed beforehand."
        return replace(groups_found, notes=(*groups_found.notes, chosen))
