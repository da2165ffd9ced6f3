"""The conservative bounds of Zhao, Small and Bhattacharya (2019), with two kinds of interval."""

import copy
from dataclasses import replace

import numpy as np

from assumptio.engines.weighting.bootstrap import Bootstrap
from assumptio.engines.weighting.ends import Envelope
from assumptio.engines.weighting.hajek_arm import HajekArm
from assumptio.engines.weighting.surface import LambdaSurface
from assumptio.estimation.nuisances import Nuisances
from assumptio.inference.intervals import Uncertainty
from assumptio.inference.surface import NormalSurface
from assumptio.language.declaration import check_choice
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Surface
from assumptio_solvers.arrays import Floats
from assumptio_solvers.envelopes import LARGEST

DRAWS = 1_000
#: With more rows the draws are too large to keep, and the influence function agrees with them.
MAX_BOOTSTRAP_ROWS = 10_000
_FEWEST = 20  # degrees of freedom, or events in an arm
_REASON = (
    "The weights may vary freely within their limits, ignoring that they must average 1 at each "
    "value of the covariates, so the set is valid but too wide. It needs a correct propensity."
)


def _suits_bootstrap(nuisances: Nuisances, envelope: Envelope) -> bool:
    """Whether the percentile bootstrap can be the default; it runs short in small samples."""
    design = nuisances.design
    if len(nuisances.table) > MAX_BOOTSTRAP_ROWS or len(design.groupings) > 1 or design.obstacle:
        return False
    if design.survey is not None:
        return False
    if not design.power:
        return True
    units = design.sampling.row_units * nuisances.recorded
    events = [units @ (arm.rows & (nuisances.outcome == y)) for arm in design.arms for y in (0, 1)]
    rare = nuisances.binary and min(events) < _FEWEST
    return not rare and envelope.baseline.dof >= _FEWEST * (1 + design.clustered)


class HajekSurface(LambdaSurface, NormalSurface):
    """Hajek bounds, whose intervals come from the ``"bootstrap"`` or the ``"influence"`` function."""

    monotone = True

    def __init__(
        self,
        nuisances: Nuisances,
        arms: list[HajekArm],
        envelope: Envelope,
        draws: int | None,
        possible: Floats,
    ) -> None:
        self.arms = arms
        self.envelope = envelope
        self.baseline = float(envelope.baseline.value)
        self.possible = np.array([min(possible[0], self.baseline), max(possible[1], self.baseline)])
        self.exact = nuisances.table.sampling.exact
        self.dof = envelope.at(1.0).moments.dof
        self.bootstrap = Bootstrap(nuisances, arms, self.baseline, draws or DRAWS)
        self.resamples = not self.exact and (bool(draws) or _suits_bootstrap(nuisances, envelope))
        self.monotone_confidence = self.resamples or self.exact

    @property
    def intervals(self) -> str:
        """Say how the intervals are made."""
        if self.resamples:
            return f"percentile bootstrap of {self.bootstrap.draws:,} draws"
        return "influence-function intervals"

    def using(self, method: str) -> Surface:
        check_choice("The kind of interval", method, ("bootstrap", "influence"))
        twin = copy.copy(self)
        twin.resamples = method == "bootstrap" and not self.exact
        twin.monotone_confidence = twin.resamples or self.exact
        estimator = self.basis.estimator.replace(self.intervals, twin.intervals)
        twin.basis = replace(self.basis, estimator=estimator)
        return twin

    def sets(self, points: Floats) -> Sets:
        ends = np.full((2, len(points)), self.baseline)
        for each in self.arms:
            ends += each.part.sign * each.shifts(points[:, 0])[:: each.part.sign]
        return self._possible(Sets(ends[0], ends[1]))

    def _possible(self, sets: Sets) -> Sets:
        """Cut back to the estimand's range, which residuals and normal limits can overrun."""
        return Sets(np.clip(sets.lower, *self.possible), np.clip(sets.upper, *self.possible))

    def estimates(self, points: Floats) -> tuple[Sets, Uncertainty, Uncertainty]:
        limits = np.minimum(points[:, 0], LARGEST).tolist()
        errors = Uncertainty.stack([self.envelope.at(v).moments.uncertainty() for v in limits])
        return self.sets(points), errors[:, 0], errors[:, 1]

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        if not self.resamples:
            return self._possible(super().confidence(points, level, sides))
        return self._possible(self.bootstrap.limits(points[:, 0], (1 - level) / sides))

    def parameter_confidence(self, points: Floats, level: float) -> Sets:
        if not self.resamples:
            return self._possible(super().parameter_confidence(points, level))
        return self.confidence(points, level, 2)

    def tails(self, points: Floats, value: float) -> tuple[Floats, Floats]:
        if not self.resamples:
            return super().tails(points, value)
        return self.bootstrap.tails(points[:, 0], value)

    def account(self, point: Floats) -> Account:
        if point[0] == 1:
            return Account("sharp", "With no hidden variable it is a point, given the propensity.")
        if point[0] > 1e6:
            return Account("conservative", f"{_REASON} It never leaves the range of the sample.")
        return Account("conservative", _REASON)
