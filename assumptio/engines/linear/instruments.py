"""Two-stage least squares under stated violations, with its diagnostics and Anderson-Rubin sets.

With G and pi the slopes of the outcome and of the treatment on the instruments, and Q the
instruments' covariance, the effect b satisfies G - delta - Q^-1 omega = b pi. Stated values
shift G and leave the residuals alone, so nothing is refitted (Conley, Hansen and Rossi 2012).
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import special

from assumptio.engines.linear.derivation import Derivation, dose
from assumptio.engines.linear.inverted import METHODS, InvertedTest, f_tail, strength_note
from assumptio.engines.linear.moments import Observed
from assumptio.engines.linear.surface import LinearSurface
from assumptio.engines.linear.system import pair
from assumptio.errors import Refused
from assumptio.language.claims import Claim
from assumptio.language.declaration import check_choice
from assumptio.results.surface import Surface
from assumptio_solvers.arrays import Floats, Mask
from assumptio_solvers.ratio_tests import CorrelatedRatioTest, RatioTest
from assumptio_solvers.regression import invert_covariance


class Stages:
    """The reduced form and the first stage, the treatment being in units of the contrast.

    Each slope's influence is a product of two variables: an instrument times Q^-1, and a residual.
    """

    def __init__(self, derivation: Derivation, observed: Observed) -> None:
        problem = derivation.setting.problem
        self.stated = derivation.setting.stated
        self.names = derivation.design.instruments
        self.outcome = problem.outcome
        self.robust = problem.errors != "classical" and observed.rows is not None
        self.noisy = set(self.stated.errors) - {problem.treatment, self.outcome}
        self.count = count = len(self.names)
        # A covariate that is recorded with error is a node; as recorded, it is still a covariate.
        others = [
            v for v in observed.names if v not in (*self.names, problem.treatment, self.outcome)
        ]
        at = [observed.names.index(v) for v in (*self.names, *others)]
        ends = np.zeros((len(observed.names), 2))
        ends[observed.names.index(self.outcome), 0] = 1
        ends[observed.names.index(problem.treatment), 1] = 1 / float(dose(problem).payload)
        precision = invert_covariance(observed.matrix[np.ix_(at, at)])
        slopes = precision @ observed.matrix[at] @ ends
        weights = np.zeros((len(observed.names), count + 2))
        weights[at, :count] = precision[:, :count]
        weights[:, count:] = ends
        weights[at, count:] -= slopes
        self.moments = observed.combined(weights, [*map(str, range(count)), "u", "v"])
        self.precision = precision[:count, :count]
        self.reduced, self.first = slopes[:count].T
        self.lost = observed.fitted + len(at)
        self.test_dof = observed.dof(self.lost)
        #: Whether there are more clusters, or spare rows, than instruments.
        self.testable = self.test_dof >= count
        if observed.rows is not None:
            spare = observed.rows.design.residual_dof(self.lost)
            self.testable = spare >= count and observed.rows.obstacle is None

    def sampling_covariance(self, others: list[str], robust: bool) -> Floats:
        """Return the covariance of the products of every instrument with each of ``others``."""
        keys = [("cov", str(j), other) for other in others for j in range(self.count)]
        return self.moments.sampling_covariance(keys, robust, self.lost)

    @property
    def correlation_terms(self) -> Floats:
        """With one instrument: the first stage, the residuals' covariances, and Q^-1."""
        residuals = self.moments.matrix[1:, 1:][np.triu_indices(2)]
        return np.array([self.first[0], *residuals, self.precision[0, 0]])

    def correlation_covariance(self) -> Floats:
        """Return the covariance of the reduced form and the ``correlation_terms``."""
        keys = [("cov", *ends) for ends in ("0u", "0v", "uu", "uv", "vv", "00")]
        signs = np.array([1, 1, 1, 1, 1, -1])  # a precision falls as its variance rises
        return self.moments.sampling_covariance(keys, self.robust, self.lost) * np.outer(
            signs, signs
        )

    def first_stage(self, robust: bool) -> float:
        """Return the F statistic for the instruments in the treatment's regression."""
        if not self.testable:
            return np.nan
        nothing = np.zeros((1, self.count, self.count))
        sampling_covariance = self.sampling_covariance(["v"], robust)
        test = RatioTest(
            self.first[None], 0 * self.first[None], sampling_covariance[None], nothing, nothing
        )
        return float(test.statistic(np.zeros((1, 1)))[0, 0] / self.count)


class WaldSurface(LinearSurface):
    """Two-stage least squares with Wald intervals."""

    method = "wald"

    def __init__(self, derivation: Derivation, observed: Observed, stages: Stages) -> None:
        super().__init__(derivation, observed)
        self.stages = stages
        note = strength_note(stages.first_stage(stages.robust), stages.robust, self.method)
        self.basis = replace(self.basis, notes=(*self.basis.notes, note))

    def using(self, method: str) -> Surface:
        if check_choice("The interval's method", method, METHODS) == "wald":
            return WaldSurface(self.derivation, self.observed, self.stages)
        if reason := _beyond_inversion(self.stages):
            raise Refused(f"There are only Wald intervals here: {reason}.")
        return AndersonRubinSurface(self.derivation, self.observed, self.stages)

    def violations(self, points: Floats) -> tuple[Floats, Floats]:
        """Return each instrument's direct effect, and its covariance with the disturbance."""
        stages = self.stages
        stated = self.stages.stated
        direct, shared = np.zeros((2, len(points), stages.count))
        for j, z in enumerate(stages.names):
            if name := stated.edges.get((z, stages.outcome)):
                direct[:, j] = points[:, self.names.index(name)]
            for names in stated.products(z, stages.outcome):
                shared[:, j] += points[:, [self.names.index(name) for name in names]].prod(axis=1)
        return direct, shared

    def diagnostics(self, point: Floats) -> dict[str, float]:
        """Return the first-stage F and, with several instruments, Sargan's test of their agreement."""
        stages = self.stages
        strength = stages.first_stage(stages.robust)
        statistics = {
            "first_stage_f": strength,
            "first_stage_p": float(f_tail(stages.count * strength, stages.count, stages.test_dof)),
            "instruments": stages.count,
            "dof": stages.test_dof,
        }
        direct, shared = (values[0] for values in self.violations(point[None]))
        if stages.count > 1 and not (
            shared.any() or stages.stated.correlations or stages.stated.errors
        ):
            effect = self.sets(point[None]).lower[0]
            gap = stages.reduced - direct - effect * stages.first
            residual = np.array([1, -effect])
            explained = gap @ np.linalg.solve(stages.precision, gap)
            left = residual @ stages.moments.matrix[-2:, -2:] @ residual
            statistics["sargan"] = float(self.observed.units * explained / (explained + left))
            statistics["sargan_p"] = float(special.chdtrc(stages.count - 1, statistics["sargan"]))
        return statistics


class AndersonRubinSurface(InvertedTest, WaldSurface):
    """Two-stage least squares with confidence sets that stay valid when the first stage is weak."""

    method = "anderson-rubin"

    def __init__(self, derivation: Derivation, observed: Observed, stages: Stages) -> None:
        super().__init__(derivation, observed, stages)
        self.count = stages.count
        self.test_dof = stages.test_dof
        stated = stages.stated
        y = stages.outcome
        self._confounded = [j for j, z in enumerate(stages.names) if stated.products(z, y)]

    @cached_property
    def _blocks(self) -> Floats:
        stages = self.stages
        if stages.stated.correlations:
            return stages.correlation_covariance()
        others = ["v", "u", *map(str, self._confounded)]
        return stages.sampling_covariance(others, stages.robust).reshape(
            len(others), self.count, -1, self.count
        )

    def test(self, points: Floats) -> RatioTest | CorrelatedRatioTest:
        stages = self.stages
        blocks = self._blocks
        direct, shared = self.violations(points)
        top = stages.reduced - direct - shared @ stages.precision
        if name := stages.stated.correlations.get(pair(stages.names[0], stages.outcome)):
            rho = points[:, self.names.index(name)]
            odds = rho / np.sqrt(1 - rho**2)
            return CorrelatedRatioTest(top[:, 0], odds, stages.correlation_terms, blocks)
        weights = np.column_stack([np.ones(len(points)), shared[:, self._confounded]])
        return RatioTest(
            top,
            np.broadcast_to(stages.first, top.shape),
            np.einsum("pa,aibj,pb->pij", weights, blocks[1:, :, 1:], weights),
            np.einsum("pa,aij->pij", weights, blocks[1:, :, 0]),
            np.broadcast_to(blocks[0, :, 0], (len(points), self.count, self.count)),
        )

    def plausible(self, points: Floats) -> Mask:
        stated = self.stages.stated
        if stated.errors or stated.loadings:
            return ~np.isnan(self.sets(points).lower)
        return np.ones(len(points), bool)

    def exact_tipping(
        self, origin: Floats, direction: Floats, claim: Claim, level: float | None, sides: int
    ) -> float | None:
        if level is None:
            return super().exact_tipping(origin, direction, claim, level, sides)
        line = self.line(origin, direction)
        return None if line is None else self.inverted_tipping(line, claim, level, sides)


def _beyond_inversion(stages: Stages) -> str | None:
    stated = stages.stated
    if stated.correlations and (stages.count > 1 or stated.errors):
        return "a correlation scale needs one instrument and no measurement error"
    if stages.noisy:
        return "an instrument or a covariate is recorded with error"
    if not stages.testable:
        return "there are no more clusters, or spare rows, than instruments"
    return None


def instrument_surface(derivation: Derivation, observed: Observed) -> Surface:
    """Return two-stage least squares, with Anderson-Rubin sets wherever they are derived."""
    stages = Stages(derivation, observed)
    kind = WaldSurface if _beyond_inversion(stages) else AndersonRubinSurface
    return kind(derivation, observed, stages)
