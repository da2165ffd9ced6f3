"""The Surface: the map from sensitivity parameters to sets of effects.

It is all that a method supplies. Curves, tipping points, frontiers, posteriors, decisions and
reports are written once, against this class. ``points`` is always an array with one row for each
point and one column for each of ``parameters``; a ``point`` is one such row. Values are in range.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, NamedTuple, NoReturn, TypeVar

import numpy as np
from scipy import special

from assumptio.errors import Refused
from assumptio.language.assumptions.base import Assumption
from assumptio.language.labels import NO_LABELS, Labels
from assumptio.language.parameters import Parameter
from assumptio.results.sets import Sets
from assumptio_solvers.arrays import Floats
from assumptio_solvers.roots import boundary

_Protocol = TypeVar("_Protocol")
Sharpness = Literal["sharp", "conservative", "inferential", "searched"]
#: The ``points`` at which to ask a surface that has no parameters.
ONLY_POINT = np.empty((1, 0))


class Account(NamedTuple):
    """Whether a set is the tightest possible, and why.

    Parameters
    ----------
    sharpness : {"sharp", "conservative", "inferential", "searched"}
        See :class:`Bounds`.
    reason : str
        A sentence that says why.

    Examples
    --------
    >>> asm.Account("sharp", "Each bound is attained.").sharpness
    'sharp'
    """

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

    Parameters
    ----------
    estimator : str
        The method, in words.
    uses : tuple of Assumption
        The declared assumptions that enter the answer.
    brings : tuple of Assumption
        The working assumptions that the method adds.
    unused : tuple of Assumption
        What it leaves unused of the graph. Every declared assumption that is not in ``uses`` joins
        these, and they make the answer conservative.
    notes : tuple of str
        Whatever was done to the data, such as clipping.
    label : str
        The effect's name. The default is the estimand's; set it if the method answers for another
        population or scale.
    null : float, optional
        The value of no effect. The default is the estimand's.
    caveat : str
        A sentence to repeat with each tipping point.
    labels : mapping
        The study's labels, which are set once the whole chain is built.

    Examples
    --------
    >>> asm.published(2.0, scale="RR").relax().surface.basis.null
    1.0
    """

    estimator: str = ""
    uses: tuple[Assumption, ...] = ()
    brings: tuple[Assumption, ...] = ()
    unused: tuple[Assumption, ...] = ()
    notes: tuple[str, ...] = ()
    label: str = ""
    null: float | None = None
    caveat: str = ""
    labels: Labels = NO_LABELS


@dataclass(frozen=True, eq=False)
class Benchmark:
    """A measured covariate, as a scale for a confounder that is some times as strong.

    Parameters
    ----------
    covariate : str
        Its name.
    at : callable
        It maps an array of multiples to each parameter's values. At 0 those are neutral, unless the
        bias is zero there anyway.
    custom : str
        How this family counts multiples, in words.
    most : float
        Multiples from here on are impossible.
    details : mapping
        Further columns for the table of benchmarks.
    unit_factors : tuple of float, optional
        Where a covariate's strength differs between units: the median unit's, and the largest.

    Examples
    --------
    >>> asm.Benchmark("age", lambda k: {"drift": 1.2**k}, "k as an exponent").at(2)
    {'drift': 1.44}
    """

    covariate: str
    at: Callable[[Floats], Mapping[str, Floats]]
    custom: str
    most: float = np.inf
    details: Mapping[str, Any] = field(default_factory=dict)
    unit_factors: tuple[float, float] | None = None


@dataclass(frozen=True)
class Convention:
    """A family's customary summary: one tipping point, under its usual name.

    Parameters
    ----------
    name : str
        Such as "E-value".
    direction : mapping
        The path, as in ``Ray``. The summary is its first parameter's value at the tipping point.
    definition : str
        What must be quoted with it.
    level : float, optional
        The default level, for a family such as a test that has no summary without one.
    either_way : bool
        Whether the opposite direction is searched too.

    Examples
    --------
    >>> asm.Convention("E-value", {"rr_tu": 1, "rr_uy": 1}).name
    'E-value'
    """

    name: str
    direction: Mapping[str, float]
    definition: str = ""
    level: float | None = None
    either_way: bool = False

    def among(self, own: Sequence[str], names: Sequence[str]) -> Convention:
        """Return the headline of the parameters ``own``, in a model that has more ``names``."""
        if len(names) == len(own):
            return self
        definition = f"{self.definition}, with the other parameters held".lstrip(", ")
        return replace(self, direction=self.direction or {own[0]: 1.0}, definition=definition)


class Surface(ABC):
    """A sensitivity model, fitted. Only ``parameters``, ``sets`` and ``confidence`` are required.

    Fit once whatever does not depend on the parameters, and share resampling draws across them.
    A surface must pickle, for parallel work. The other methods here have general fallbacks. What
    only some families offer, such as a formula, is listed in ``assumptio.results.protocols``.

    Examples
    --------
    >>> surface = asm.published(2.0).relax(asm.Confounder()).surface
    >>> surface.sets(np.array([[4.0, 0.25], [4.0, 0.5]])).lower
    array([1., 0.])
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
    #: Whether that is so of the estimated sets too, as when each point refits the study.
    slow_sets: bool = False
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

    def tails(self, points: Floats, value: float) -> tuple[Floats, Floats]:
        """Return one-sided p-values against "lower end <= value" and "upper end >= value"."""
        reach = 8.0  # normal deviates; beyond them a level rounds to 1

        def tail(point: Floats, sign: int) -> float:
            def probe(z: Floats, _: Any = None) -> tuple[Floats, Any]:
                limits = self.confidence(point[None], float(special.ndtr(z[0])), 1)
                margin = limits.lower - value if sign > 0 else value - limits.upper
                return margin, margin > 0

            near = np.array([-reach])
            far = np.array([reach])
            least, clears = probe(near)
            most, still = probe(far)
            if still[0] or not clears[0]:
                return float(special.ndtr(-reach)) if still[0] else 1.0
            return float(special.ndtr(-boundary(probe, near, far, least, most, 1e-9)[0][0]))

        return np.array([tail(p, 1) for p in points]), np.array([tail(p, -1) for p in points])

    def offer(self, protocol: type, name: str) -> Callable[..., Any] | None:
        """Return this surface's own version of one method of a protocol, if it has one."""
        return getattr(self, name, None)

    def part(self, protocol: Callable[..., _Protocol]) -> _Protocol:
        """Return the surface as one of the optional protocols, whose defaults fill any gaps."""
        return _Part(self, protocol)  # type: ignore[return-value]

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


class _Part:
    def __init__(self, surface: Surface, protocol: Any) -> None:
        self._surface = surface
        self._protocol = protocol

    def __getattr__(self, name: str) -> Callable[..., Any]:
        default = partial(getattr(self._protocol, name), self._surface)
        return self._surface.offer(self._protocol, name) or default


def lacks(what: str) -> NoReturn:
    """Refuse a request for something that the model does not have."""
    raise Refused(f"This model has no {what}.")
