"""The surface of an effect derived in a linear model, with errors by the delta method."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from assumptio.engines.linear.account import basis_of, unchecked
from assumptio.engines.linear.derivation import Derivation
from assumptio.engines.linear.identification import Jacobian
from assumptio.engines.linear.moments import Observed
from assumptio.engines.linear.system import System
from assumptio.engines.linear.tipping import Line, first_failure
from assumptio.errors import Refused, listing
from assumptio.inference.surface import NormalSurface
from assumptio.language.claims import Claim
from assumptio.language.declaration import check_choice
from assumptio.problem.problem import NO_DATA
from assumptio.results.normal import distribution, quantile
from assumptio.results.sets import Sets
from assumptio.results.surface import Account, Convention, Surface
from assumptio_solvers.arrays import Floats, Mask

if TYPE_CHECKING:
    from assumptio.results.formula import Formula

MAX_BRANCHES = 6
_BATCH = 5_000_000  # intermediate values held at once


def _definite(matrices: Floats, scale: Floats, least: float) -> Mask:
    scaled = np.nan_to_num(
        matrices / np.sqrt(np.outer(scale, scale)), nan=-1.0, posinf=-1.0, neginf=-1.0
    )
    return np.asarray(np.linalg.eigvalsh(scaled)[:, 0] > least)


class LinearSurface(NormalSurface):
    """A point at each stated value; or none, or one for each root of a quadratic."""

    def __init__(self, derivation: Derivation, observed: Observed | None) -> None:
        problem = derivation.setting.problem
        computation = derivation.computation
        self.derivation = derivation
        self._observed = observed
        self.parameters = problem.parameters
        self.basis = basis_of(derivation)
        self.robust = problem.errors != "classical"
        self._branches = derivation.inputs("branch")
        self._instrumented = bool(derivation.instruments)
        if len(self._branches) > MAX_BRANCHES:
            raise Refused(
                f"Over {MAX_BRANCHES} instrumented equations have a stated correlation; "
                "give some with scale='covariance'."
            )
        if observed is None:
            return
        self._changing = computation.reached_from(
            [*self._branches, *derivation.inputs("parameter")]
        )
        moments = [*derivation.inputs("cov"), *derivation.inputs("mean")]
        inputs = dict.fromkeys(computation.leaves, np.float64(0)) | {
            k: observed.value(k) for k in moments
        }
        self._fixed = computation.run(inputs)
        if computation.divides_by_zero(
            self._fixed, set(range(len(self._fixed))) - {*self._changing}
        ):
            raise Refused(
                "The formula divides by zero in these data: an instrument is uncorrelated with "
                "what it instruments, or a variable is a linear function of others."
            )
        widest = max((len(solve.columns) for solve in derivation.solves), default=0)
        # Classical errors for several equations at once are those of maximum likelihood.
        joint = len({solve.node for solve in derivation.solves}) > 1
        likelihood = joint and not (self.robust and observed.rows is not None)
        self._lost = 1 if likelihood else observed.fitted + widest
        self.dof = observed.dof(None if likelihood or derivation.design.instruments else self._lost)
        if observed.rows is not None:
            self.basis = replace(self.basis, notes=(*self.basis.notes, *observed.rows.notes))

    @property
    def observed(self) -> Observed:
        if self._observed is None:
            raise Refused(NO_DATA)
        return self._observed

    @cached_property
    def _moving_moments(self) -> tuple[list[Any], Floats]:
        """The moments that move the effect, and their sampling covariance."""
        moving = self.derivation.computation.gradient(self._fixed)
        keys = [key for key in moving if key[0] in ("cov", "mean")]
        return keys, self.observed.sampling_covariance(keys, self.robust, self._lost)

    def _possible(self, points: Floats, values: list[Any]) -> Mask:
        """Whether some covariance matrix allows the stated error variances and loadings."""
        observed = self.observed
        possible = np.ones(len(points), bool)
        variances = np.diag(observed.matrix)
        if errors := self.derivation.setting.stated.errors:
            error_variances = np.zeros((len(points), len(variances)))
            for v, name in errors.items():
                error_variances[:, observed.names.index(v)] = points[:, self.names.index(name)]
            possible &= ~((error_variances >= variances) & (error_variances > 0)).any(axis=1)
            known = np.flatnonzero(variances > 0)
            if known.size and not np.isnan(block := observed.matrix[np.ix_(known, known)]).any():
                true = block - error_variances[:, known, None] * np.eye(len(known))
                possible &= _definite(true, variances[known], -1e-12)
        if rest := self.derivation.computation.results[1:]:
            loaded = sorted(set().union(*self.derivation.setting.stated.loadings))
            entries = np.array([np.broadcast_to(values[at], len(points)) for at in rest])
            scale = variances[[observed.names.index(v) for v in loaded]]
            possible &= _definite(entries.T.reshape(-1, len(loaded), len(loaded)), scale, -1e-12)
        return possible

    def solutions(self, points: Floats, errors: bool) -> tuple[Floats, Floats]:
        """Return the effect and its variance, by root and by point; NaN where there is none.

        Where stated values leave an instrument irrelevant, the variance is infinite even without
        ``errors``.
        """
        computation = self.derivation.computation
        _ = self.observed
        size = max(1, _BATCH // len(computation.operations))
        if len(points) > size:
            parts = [
                self.solutions(points[at : at + size], errors) for at in range(0, len(points), size)
            ]
            return np.hstack([part[0] for part in parts]), np.hstack([part[1] for part in parts])
        inputs: dict[Any, Any] = {
            ("parameter", name): points[:, j] for j, name in enumerate(self.names)
        }
        effects = []
        variances = []
        for signs in product((1.0, -1.0), repeat=len(self._branches)):
            inputs |= zip(self._branches, map(np.float64, signs), strict=True)
            values = computation.run(inputs, self._fixed, self._changing)
            blind = self._instrumented and computation.divides_by_zero(values, self._changing)
            effect = np.where(blind, 0.0, values[computation.results[0]])
            effects.append(
                np.where(self._possible(points, values) & np.isfinite(effect), effect, np.nan)
            )
            variance = self._variance(values, len(points)) if errors else effects[-1] * 0
            variances.append(np.where(blind, np.inf, variance))
        return np.array(effects), np.array(variances)

    def _variance(self, values: list[Any], count: int) -> Floats:
        if self.observed.exact:
            return np.zeros(count)
        (keys, covariance) = self._moving_moments
        slopes = self.derivation.computation.gradient(values)
        gradient = np.array([np.broadcast_to(slopes[key], count) for key in keys]).reshape(
            -1, count
        )
        with np.errstate(all="ignore"):
            variance = np.maximum((gradient * (covariance @ gradient)).sum(axis=0), 0)
        return np.where(np.isnan(variance), np.inf, variance)

    @staticmethod
    def _around(effects: Floats, reach: Floats | float) -> Sets:
        lower = effects - reach
        upper = effects + reach
        if len(effects) == 1 or np.isnan(effects[1:]).all():
            return Sets(lower[0], upper[0])
        # A one-sided level under a half turns the ends around.
        return Sets.of(
            zip(np.fmin(a, b), np.fmax(a, b), strict=True)
            for a, b in zip(lower.T, upper.T, strict=True)
        )

    def sets(self, points: Floats) -> Sets:
        return self._around(*self.solutions(points, errors=False))

    def estimates(self, points: Floats) -> tuple[Sets, Floats, Floats]:
        effects, variances = self.solutions(points, errors=True)
        ends = [np.nan_to_num(sign * effects, nan=np.inf).argmin(axis=0) for sign in (1, -1)]
        below, above = (np.sqrt(variances[end, np.arange(len(points))]) for end in ends)
        return self._around(effects, 0.0), below, above

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        effects, variances = self.solutions(points, errors=True)
        return self._around(effects, quantile(level, sides, self.dof) * np.sqrt(variances))

    def parameter_confidence(self, points: Floats, level: float) -> Sets:
        return self.confidence(points, level, 2)

    def tails(self, points: Floats, value: float) -> tuple[Floats, Floats]:
        effects, variances = self.solutions(points, errors=True)
        with np.errstate(all="ignore"):
            deviates = (value - effects) / np.sqrt(variances)
        worst = [np.fmax.reduce(distribution(sign * deviates, self.dof)) for sign in (1, -1)]
        return np.nan_to_num(worst[0], nan=1.0), np.nan_to_num(worst[1], nan=1.0)

    def using(self, method: str) -> Surface:
        check_choice("The interval's method", method, ["wald"])
        return LinearSurface(self.derivation, self._observed)

    @cached_property
    def _testable(self) -> bool:
        setting = self.derivation.setting
        return (
            bool(self.parameters) and Jacobian(System.of(setting.graph, setting.stated)).testable()
        )

    def account(self, point: Floats) -> Account:
        pieces = self.sets(point[None]).pieces(0)
        if pieces == ((-np.inf, np.inf),):
            return Account("conservative", "These values leave an instrument with no relevance.")
        if not (count := len(pieces)):
            return Account(
                "sharp", "No linear model with these values has the observed covariances."
            )
        inputs = "the covariances" + " and the stated values" * bool(self.parameters)
        reason = f"In a linear model, {inputs} " + (
            "determine the effect." if count == 1 else f"leave {count} solutions."
        )
        if self._testable:
            return Account(
                "conservative",
                f"{reason} The graph also lets the data test the stated values, so some that "
                "give a point here fit no model.",
            )
        if names := [name for name in unchecked(self.derivation) if point[self.names.index(name)]]:
            return Account(
                "conservative",
                f"{reason} Not every covariance was checked against {listing(names)}, so it may "
                "be that no model fits.",
            )
        return Account("sharp", reason)

    def formula(self) -> Formula:
        from assumptio.engines.linear.formulas import formula_of

        return formula_of(self.derivation, self._observed)

    def convention(self) -> Convention | None:
        correlations = self.derivation.setting.stated.correlations
        if len(self.parameters) != 1 or not correlations:
            return None
        (a, b), *_ = correlations
        definition = f"The correlation of the disturbances of {a} and {b} that overturns the claim."
        return Convention("ρ*", {}, definition)

    def line(self, origin: Floats, direction: Floats) -> Line | None:
        """Return a path in a coordinate in which the effect may be affine, if no set on it is empty."""
        stated = self.derivation.setting.stated
        moving = [name for name, step in zip(self.names, direction, strict=True) if step]
        if self._branches or stated.loadings or set(moving).intersection(stated.errors.values()):
            return None
        curved = not set(moving).isdisjoint(stated.correlations.values())
        return None if curved and len(moving) > 1 else Line(origin, direction, curved)

    def exact_tipping(
        self, origin: Floats, direction: Floats, claim: Claim, level: float | None, sides: int
    ) -> float | None:
        if (line := self.line(origin, direction)) is None:
            return None

        def moments(points: Floats, edge: float) -> tuple[Floats, Floats]:
            effects, variances = self.solutions(points, errors=level is not None)
            return effects[0] - edge, variances[0]

        critical = 0.0 if level is None else quantile(level, sides, self.dof)
        return first_failure(self, line, claim, level, sides, moments, critical)

    def ends(self, level: float | None, sides: int) -> tuple[Any, Any] | None:
        stated = self.derivation.setting.stated
        if level is not None or stated.errors or stated.loadings or stated.correlations:
            return None
        from assumptio.algebra.domain import SymbolDomain
        from assumptio.engines.linear.printing import fraction
        from assumptio.language.symbolic import exact

        symbols = {("parameter", p.name): p.symbol for p in self.parameters}
        computation = self.derivation.computation
        symbols |= {
            k: exact(self.observed.value(k)) for k in computation.leaves if k not in symbols
        }
        effect = fraction(computation, symbols, 200, SymbolDomain())
        return None if effect is None else (effect, effect)
