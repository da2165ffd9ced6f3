"""The effect in the normal selection model, at each stated c_y."""

from functools import cached_property, partial

import numpy as np

from assumptio.engines.missing.equations import equations
from assumptio.engines.missing.fits import Fits
from assumptio.estimation.terms import adjusting
from assumptio.inference.surface import NormalSurface
from assumptio.language.assumptions.base import Linear
from assumptio.language.assumptions.missing import MissingAtRandom, Normal
from assumptio.problem.missingness import missing_note
from assumptio.problem.problem import Problem
from assumptio.results.profile import Profile
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Basis
from assumptio.work import Memo
from assumptio_solvers.arrays import Floats


class SelectionSurface(NormalSurface):
    """Every other coefficient is fitted by maximum likelihood, and its error is allowed for."""

    def __init__(self, problem: Problem) -> None:
        self.parameters = problem.parameters
        read = equations(problem)
        self.fits = Fits(problem, read)
        self.dof = self.fits.dof
        self.extent = 3 / self.fits.likelihood.scale
        self._found: Memo[tuple[float, float]] = Memo(100_000)
        self.basis = Basis(
            f"The normal selection model {adjusting(problem.covariates)}",
            (MissingAtRandom(problem.outcome),),
            (Linear(), Normal(problem.outcome), *read.brings),
            notes=(missing_note(problem, read.table, ~np.isnan(read.y)), *read.notes),
        )

    def estimates(self, points: Floats) -> tuple[Sets, Floats, Floats]:
        wanted = np.clip(points[:, 0], *self.fits.scan.reach).tolist()
        fits_at = [self._found.get(c_y, partial(self.fits.held, c_y)) for c_y in wanted]
        values, errors = np.array(fits_at).reshape(-1, 2).T
        return Sets(values, values), errors, errors

    def account(self, point: Floats) -> Account:
        return Account(
            "sharp",
            "With c_y stated, the model identifies a point. The estimate further needs a linear "
            "outcome, and away from c_y = 0 a normal residual and a probit for recording.",
        )

    @cached_property
    def _profile(self) -> Profile:
        return self.fits.profile(self)

    def profile(self) -> Profile:
        return self._profile
