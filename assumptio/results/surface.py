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
    #: The study's labels, which are set once the whole chain is built.
    labels: Labels = NO_LABELS


@dataclass(frozen=True, eq=False)
class Benchmark:
    """A measured covariate as a yardstick: ``at(times)`` is a confounder so many times as strong.

    ``at`` maps an array of multiples to each parameter's values, and is neutral at 0 unless the
    bias is nil there anyway. ``custom`` says how this family counts multiples. Multiples from
    ``most`` on are impossible. ``details`` become further columns of the benchmark table.

    >>> asm.Benchmark("age", lambda k: {"drift": 1.2**k}, "k as an exponent").at(2)
    {'drift': 1.44}
    """

    covariate: str
    at: Callable[[Floats], Mapping[str, Floats]]
    custom: str
    most: float = np.inf
    details: Mapping[str, Any] = field(default_factory=dict)
    #: Where a covariate's strength differs between units: the median unit's, and the largest.
    unit_factors: tuple[float, float] | None = None


@dataclass(frozen=True)
class Convention:
    """A family's customary headline: the tipping point along ``direction``, under a ``name``.

    Its value is that of the direction's first parameter at the tipping point. ``definition``
    says what must be quoted with it. ``level`` is the default for a family, such as a test, that
    has no headline without one. With ``either_way``, the opposite direction is searched too.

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

            near, far = np.array([-reach]), np.array([reach])
            (least, clears), (most, still) = probe(near), probe(far)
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
