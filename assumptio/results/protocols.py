"""What only some surfaces offer, in small groups.

A surface offers a method by defining it. Ask through :meth:`Surface.part`, which falls back on the
default written here. A ``pointwise`` group's methods take a point, or points, first, so a wrapper
can pass them on without naming them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from assumptio.errors import Refused
from assumptio.language.claims import Claim
from assumptio.results.answer import Answer
from assumptio.results.surface import Benchmark, Convention, Surface, lacks
from assumptio_solvers.arrays import Floats

if TYPE_CHECKING:
    from assumptio.results.balance import Balance
    from assumptio.results.formula import BoundsFormula, Formula
    from assumptio.results.proofs import Certificate, CvxpyProblems, TrustedBounds, Witness

NO_BENCHMARKS = "benchmarks from measured covariates; type some in with with_benchmarks"


class Proofs(Protocol):
    """The optimisation behind a set, and the evidence that its ends are right."""

    pointwise: ClassVar[bool] = True

    def program(self, point: Floats) -> CvxpyProblems:
        """Return the cvxpy problems behind the two ends."""
        lacks("optimisation program")

    def witness(self, point: Floats, end: str) -> Witness:
        """Return a distribution that fits the data and the assumptions and attains one end."""
        lacks("witness; only a program has one")

    def attained(self, point: Floats) -> tuple[float, float] | None:
        """Return the least and the greatest effect that known witnesses have, if any is known."""
        return None

    def certificate(self, point: Floats) -> Certificate | TrustedBounds:
        """Return a proof that no effect lies outside the set."""
        lacks("certificate; only a linear program has one")


class Diagnostics(Protocol):
    """What the data say of the assumptions at one point."""

    pointwise: ClassVar[bool] = True

    def diagnostics(self, point: Floats) -> Mapping[str, float]:
        """Return statistics that the method customarily reports, such as a first-stage F."""
        return {}

    def refutation(self, point: Floats) -> Any:
        """Explain an empty set, if the method can."""
        return None


class DirectTests(Protocol):
    """Tests that are not read off the two ends of a confidence set."""

    pointwise: ClassVar[bool] = True

    def point_p_value(self, points: Floats, value: float) -> Floats | None:
        """Return two-sided p-values of "effect = value", where confidence sets can have gaps."""
        return None

    def margins(
        self, points: Floats, claim: Claim, level: float | None, sides: int
    ) -> Floats | None:
        """Judge a claim directly: positive where it holds. None reads the sets."""
        return None


class ClosedForms(Protocol):
    """Formulas for the set, and for where it first overturns a claim."""

    def formula(self) -> Formula | BoundsFormula:
        """Return the closed form, which must evaluate to what ``sets`` returns."""
        lacks("closed form")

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


class Benchmarks(Protocol):
    """Measured covariates, as values of the parameters."""

    def benchmarks(self, covariates: Sequence[Any] | None, claim: Claim) -> list[Benchmark]:
        """Return a benchmark for each covariate (all, if None), turned against the claim.

        An entry is a name, a tuple of names to be taken together, or a {label: names} mapping.
        """
        lacks(NO_BENCHMARKS)

    def typed_benchmark(
        self, covariate: str, values: Mapping[str, float], claim: Claim
    ) -> Benchmark | None:
        """Read a benchmark copied from a paper. None takes it as a point, scaled along a ray."""
        return None


class Headline(Protocol):
    """The one number that a family customarily reports."""

    def convention(self) -> Convention | None:
        """Return how it is defined. With one parameter, the default is its tipping point."""
        return None


class IntervalMethods(Protocol):
    """A choice among ways of making confidence sets."""

    def using(self, method: str) -> Surface:
        """Return the same sets with another way of making confidence sets."""
        raise Refused(f"This model has one way of making intervals, so {method!r} does not apply.")


class MatchedDesign(Protocol):
    """What matched sets add."""

    def side(self) -> Claim | None:
        """Return the baseline's side of the null, if its set does not show it."""
        return None

    def subgroups(self, method: Any, claim: Claim | None, one_sided: bool) -> Any:
        """Return tests of the effect within subgroups."""
        lacks("subgroup tests; they need matched sets and Rosenbaum()")

    def balance(self) -> Balance | None:
        """Return how alike the arms are in their covariates, if the rows were matched."""
        return None


class Exhibits(Protocol):
    """What a reader of this kind of study expects to see beside its estimate."""

    def exhibits(self, level: float) -> tuple[Answer, ...]:
        """Return answers for a report to draw, such as an event study's coefficients."""
        return ()


class Likelihood(Protocol):
    """What a parametric model adds."""

    def profile(self) -> Any:
        """Return the likelihood along the parameter."""
        lacks("likelihood profile; that needs OutcomeSelection()")
