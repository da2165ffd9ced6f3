"""The Surface: the map from sensitivity parameters to sets of effects.

It is all that a method supplies. Curves, tipping points, frontiers, posteriors, decisions and
reports are written once, against this class. ``points`` is always an array with one row for each
point and one column for each of ``parameters``; a ``point`` is one such row. Values are in range.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn

import numpy as np
from scipy import special

from assumptio.errors import Refused
from assumptio.language.assumptions.base import Assumption
from assumptio.language.claims import Claim
from assumptio.language.parameters import Parameter
from assumptio.results.sets import Sets
from assumptio_solvers.arrays import Floats
from assumptio_solvers.roots import boundary

if TYPE_CHECKING:
    from assumptio.results.balance import Balance
    from assumptio.results.formula import BoundsFormula, Formula

Sharpness = Literal["sharp", "conservative", "inferential", "searched"]
#: The ``points`` at which to ask a surface that has no parameters.
ONLY_POINT = np.empty((1, 0))


class Account(NamedTuple):
    """Whether a set is the tightest possible, and why."""

    sharpness: Sharpness
    reason: str


class StandardErrors(NamedTuple):
    """The standard errors of a set's two ends, and the degrees of freedom of their intervals."""

    lower: float
    upper: float
    dof: float


@dataclass(frozen=True)
class Basis:
    """What a surface rests on. An engine states what it used; the rest is worked out for it.

    ``uses`` lists the declared assumptions that enter the answer and ``brings`` the working ones
    that the method adds. Every other declared assumption lands in ``unused``, which makes the
    answer conservative; an engine adds there what it leaves unused of the graph. ``notes`` says
    whatever was done to the data, such as clipping. ``label`` and ``null`` default to the
    estimand's; set ``label`` if the method answers for another population or scale. A
    ``caveat`` is repeated with each tipping point.
    """

    estimator: str = ""
    uses: tuple[Assumption, ...] = ()
    brings: tuple[Assumption, ...] = ()
    unused: tuple[Assumption, ...] = ()
    notes: tuple[str, ...] = ()
    label: str = ""
    null: float | None = None
    caveat: str = ""


@dataclass(frozen=True, eq=False)
class Benchmark:
    """A measured covariate as a yardstick: ``at(times)`` is a confounder so many times as strong.

    ``at`` maps an array of multiples to each parameter's values, and is neutral at 0 unless the
    bias is nil there anyway. ``custom`` says how this family counts multiples. Multiples from
    ``most`` on are impossible. ``details`` become further columns of the benchmark table.
    """

    covariate: str
    at: Callable[[Floats], Mapping[str, Floats]]
    custom: str
    most: float = np.inf
    details: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Convention:
    """A family's customary headline: the tipping point along ``direction``, under a ``name``.

    Its value is that of the direction's first parameter at the tipping point. ``definition``
    says what must be quoted with it. ``level`` is the default for a family, such as a test, that
    has no headline without one.
    """

    name: str
    direction: Mapping[str, float]
    definition: str = ""
    level: float | None = None


class Surface(ABC):
    """A sensitivity model, fitted. Only ``parameters``, ``sets`` and ``confidence`` are required.

    Fit once whatever does not depend on the parameters, and share resampling draws across them.
    A surface must pickle, for parallel work. The other methods are optional: each either has a
    general fallback, returns None, or refuses. The manual's architecture page builds one.
    """

    parameters: tuple[Parameter, ...] = ()
    basis: Basis = Basis()
    #: Whether the sets, and the confidence sets, only grow as a limit parameter grows.
    monotone: bool = False
    monotone_confidence: bool = False
    #: Whether a limit parameter may be infinite, which lets a search prove "never".
    reaches_infinity: bool = False
    #: How far a lone parameter's curve runs if nothing tips; set it if the parameter has units.
    extent: float = 4.0
    #: Whether each confidence set takes many solves, so that thousands cannot be asked for.
    slow_confidence: bool = False
    #: What two-sided confidence sets cover. It is "parameter" where a field's customary interval
    #: covers the effect wherever in the set it lies, but not the whole set.
    covers: str = "set"

    @abstractmethod
    def sets(self, points: Floats) -> Sets:
        """Return the estimated set of effects at each point."""

    @abstractmethod
    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        """Return sets that cover the whole set: each end errs with chance (1 - level) / sides.

        With one side, any level between 0 and 1 may be asked for. Raise ``Refused`` if the input
        gives no way to judge sampling error.
        """

    def account(self, point: Floats) -> Account:
        """Say whether the set is sharp. Sharp needs a witness, or a theorem's conditions checked."""
        return Account("conservative", "The method does not show that its ends are attained.")

    def parameter_confidence(self, points: Floats, level: float) -> Sets:
        """Return sets that cover the effect itself; a set that covers the whole set does."""
        return self.confidence(points, level, 2)

    def standard_errors(self, point: Floats) -> StandardErrors | None:
        """Return the ends' standard errors, if they are asymptotically normal."""
        return None

    def using(self, method: str) -> Surface:
        """Return the same sets with another way of making confidence sets."""
        raise Refused(f"This model has one way of making intervals, so {method!r} does not apply.")

    def tails(self, points: Floats, value: float) -> tuple[Floats, Floats]:
        """Return one-sided p-values against "lower end <= value" and "upper end >= value"."""
        reach = 8.0  # normal deviates; beyond them a level rounds to 1

        def tail(point: Floats, sign: int) -> float:
            def probe(z: Floats, _: Any = None) -> tuple[Floats, Any]:
                limits = self.confidence(point[None], float(special.ndtr(z[0])), 1)
                margin = limits.lower - value if sign > 0 else value - limits.upper
                return margin, margin > 0

            near, far = np.array([-reach]), np.array([reach])
            (least, clears), (most, still) = probe(near), probe(far)
            if still[0] or not clears[0]:
                return float(special.ndtr(-reach)) if still[0] else 1.0
            return float(special.ndtr(-boundary(probe, near, far, least, most, 1e-9)[0][0]))

        return np.array([tail(p, 1) for p in points]), np.array([tail(p, -1) for p in points])

    def point_p_value(self, points: Floats, value: float) -> Floats | None:
        """Return two-sided p-values of "effect = value", where confidence sets can have gaps."""
        return None

    def margins(
        self, points: Floats, claim: Claim, level: float | None, sides: int
    ) -> Floats | None:
        """Judge a claim directly, as a test can: positive where it holds. None reads the sets."""
        return None

    def side(self) -> Claim | None:
        """Return the baseline's side of the null, if its set does not show it."""
        return None

    def diagnostics(self, point: Floats) -> Mapping[str, float]:
        """Return statistics that the method customarily reports, such as a first-stage F."""
        return {}

    def formula(self) -> Formula | BoundsFormula:
        """Return the closed form, which must evaluate to what :meth:`sets` returns."""
        self._lacks("closed form")

    def ends(self, level: float | None, sides: int) -> tuple[Any, Any] | None:
        """Return both ends as sympy expressions in the parameters' symbols alone, if cheap.

        With a level, they are the ends of the confidence interval. The planner then isolates
        every crossing exactly. The set may be empty only where an end is undefined.
        """
        return None

    def exact_tipping(
        self, origin: Floats, direction: Floats, claim: Claim, level: float | None, sides: int
    ) -> float | None:
        """Return the least s >= 0 at which the set is not empty and the claim fails.

        The point is ``origin + s * direction``. Infinity proves that there is no such s, and
        None leaves the search to the planner.
        """
        return None

    def convention(self) -> Convention | None:
        """Return the family's customary headline. With one parameter, the default is its own."""
        return None

    def benchmarks(self, covariates: Sequence[Any] | None, claim: Claim) -> list[Benchmark]:
        """Return a benchmark for each covariate (all, if None), turned against the claim.

        An entry is a name, a tuple of names to be taken together, or a {label: names} mapping.
        """
        self._lacks("benchmarks from measured covariates; type some in with with_benchmarks")

    def typed_benchmark(
        self, covariate: str, values: Mapping[str, float], claim: Claim
    ) -> Benchmark | None:
        """Read a benchmark copied from a paper. None takes it as a point, scaled along a ray."""
        return None

    def program(self, point: Floats) -> Any:
        """Return the cvxpy problems behind the two ends."""
        self._lacks("optimisation program")

    def witness(self, point: Floats, end: str) -> Any:
        """Return a distribution that fits the data and the assumptions and attains one end."""
        self._lacks("witness; only a program has one")

    def certificate(self, point: Floats) -> Any:
        """Return a proof that no effect lies outside the set."""
        self._lacks("certificate; only a linear program has one")

    def refutation(self, point: Floats) -> Any:
        """Explain an empty set, if the method can."""
        return None

    def subgroups(self, method: Any, claim: Claim | None, one_sided: bool) -> Any:
        """Return tests of the effect within subgroups."""
        self._lacks("subgroup tests; they need matched sets and Rosenbaum()")

    def balance(self) -> Balance | None:
        """Return how alike the arms are in their covariates, if the rows were matched."""
        return None

    def profile(self) -> Any:
        """Return the likelihood along the parameter."""
        self._lacks("likelihood profile; that needs OutcomeSelection()")

    @property
    def root(self) -> Surface:
        """The surface that an engine compiled, under any wrappers."""
        return self

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    @property
    def neutral(self) -> Floats:
        return np.array([parameter.start for parameter in self.parameters], dtype=float)

    def centre(self) -> float:
        """Return the baseline estimate: the middle of the set at the neutral point."""
        sets = self.root.sets(self.root.neutral[None])
        return (float(sets.lower[0]) + float(sets.upper[0])) / 2

    def _lacks(self, what: str) -> NoReturn:
        raise Refused(f"This model has no {what}.")
