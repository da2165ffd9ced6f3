"""Difference-in-differences: its estimand, its assumption, and the ways to doubt that."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY
from typing import Any, ClassVar

from assumptio.errors import InputError, Refused
from assumptio.language.assumptions.base import Assumption
from assumptio.language.declaration import (
    check_choice,
    check_count,
    check_name,
    check_number,
    declaration,
)
from assumptio.language.description import Description
from assumptio.language.estimands import Estimand
from assumptio.language.parameters import Parameter
from assumptio.language.relaxations.base import Relaxation
from assumptio.language.terms import Quantity

#: No event study reaches further than this from the treatment's start, on either side.
MOST_PERIODS = 200


def _event_weights(periods: Any) -> dict[int, float]:
    """Return the weight of each event time, from one, a list to average, or a dict."""
    if isinstance(periods, Iterable) and not isinstance(periods, str | Mapping):
        listed = list(periods)
        if listed and all(isinstance(each, tuple) and len(each) == 2 for each in listed):
            periods = dict(listed)
        elif len(set(listed)) < len(listed):
            raise InputError(f"periods names an event time twice; got {listed}.")
        else:
            periods = {each: 1 / len(listed) for each in listed}
    elif not isinstance(periods, Mapping):
        periods = {periods: 1.0}
    weights = {}
    for period, weight in periods.items():
        time = check_count("An event time in periods", period, 0, MOST_PERIODS)
        if check_number(f"The weight of event time {time}", weight):
            weights[time] = float(weight)
    if not weights:
        raise InputError("periods must give weight to an event time, as in periods=[0, 1].")
    return dict(sorted(weights.items()))


@declaration
class DynamicATT(Estimand):
    """The average effect on treated units, some periods after their treatment began.

    Parameters
    ----------
    treatment : str
        It is 1 from a unit's first treated period on, and 0 before.
    outcome : str
        The outcome's node.
    periods : int, list or dict, default 0
        An event time, a list of them to average, or a weight for each. A unit's first treated
        period is its event time 0.

    Notes
    -----
    Where units start at different dates, the effect at an event time averages over the cohorts
    that are seen so long after their start, each in proportion to its size.

    References
    ----------
    Callaway and Sant'Anna (2021). Difference-in-differences with multiple time periods. Journal
    of Econometrics 225, 200-230.

    Examples
    --------
    >>> asm.DynamicATT("law", "crime", periods=[0, 1]).weights
    {0: 0.5, 1: 0.5}
    """

    treatment: str
    outcome: str
    periods: Any = 0
    given = None

    def __post_init__(self) -> None:
        if check_name("The treatment", self.treatment) == check_name("The outcome", self.outcome):
            raise InputError(f"{self.outcome!r} cannot be both the treatment and the outcome.")
        weights = _event_weights(self.periods)
        if set(weights.values()) != {1 / len(weights)}:
            self._store(periods=tuple(weights.items()))
        else:
            self._store(periods=tuple(weights) if len(weights) > 1 else min(weights))

    @property
    def weights(self) -> dict[int, float]:
        """The weight of each event time."""
        return _event_weights(self.periods)

    @property
    def treatments(self) -> tuple[str, ...]:
        return (self.treatment,)

    @property
    def variables(self) -> tuple[str, ...]:
        return self.treatment, self.outcome

    @property
    def quantity(self) -> Quantity:
        raise Refused("A DynamicATT is about a panel, so it cannot be written with E and P.")

    @property
    def label(self) -> str:
        effect = f"ATT of {self.treatment} on {self.outcome}"
        if isinstance(self.periods, int):
            return f"{effect} at event time {self.periods}"
        if isinstance(self.periods[0], int):
            return f"{effect}, averaged over event times {', '.join(map(str, self.periods))}"
        terms = ", ".join(f"{weight:g} at {time}" for time, weight in self.periods)
        return f"{effect}, weighted by event time ({terms})"


@declaration
class ParallelTrends(Assumption):
    """Without the treatment, treated and control units would have changed alike on average.

    It also says that no unit responds before its treatment begins.

    Parameters
    ----------
    window : (int, int), optional
        The first and the last event time to estimate. By default they reach as far as two treated
        units, or clusters, are seen.
    controls : {"never", "not_yet"}
        The controls are the units never treated, or also those not treated by the dates compared.

    References
    ----------
    Callaway and Sant'Anna (2021). Difference-in-differences with multiple time periods. Journal
    of Econometrics 225, 200-230.

    Examples
    --------
    >>> asm.ParallelTrends(window=(-4, 2), controls="not_yet")
    ParallelTrends(window=(-4, 2), controls='not_yet')
    """

    window: Any = None
    controls: str = "never"
    about_estimation = True

    def __post_init__(self) -> None:
        check_choice("controls", self.controls, ("never", "not_yet"))
        if self.window is None:
            return
        if not isinstance(self.window, tuple | list) or len(self.window) != 2:
            raise InputError(f"window must be (first, last), as in (-4, 2); got {self.window!r}")
        first = check_count("The window's first event time", self.window[0], -MOST_PERIODS, -1)
        last = check_count("The window's last event time", self.window[1], 0, MOST_PERIODS)
        self._store(window=(first, last))

    @property
    def words(self) -> str:
        return "without the treatment, treated and control units would have changed alike"

    @property
    def title(self) -> str:
        return "parallel trends"


def _direction(role: str, value: Any, up: str, down: str) -> int | None:
    chosen = check_choice(role, value, (None, 1, -1, up, down))
    return None if chosen is None else 1 if chosen in (1, up) else -1


@declaration
class TrendRelaxation(Relaxation):
    """A limit on the gap between the treated and control units' untreated outcomes.

    The gap is 0 at event time -1. ``order`` says which of its differences over time are limited.
    """

    sign: Any = None
    monotone: Any = None
    order: ClassVar[int]

    def __post_init__(self) -> None:
        self._store(
            sign=_direction("sign", self.sign, "positive", "negative"),
            monotone=_direction("monotone", self.monotone, "increasing", "decreasing"),
        )

    @property
    def is_relative(self) -> bool:
        """Whether the limit is a multiple of the largest such difference before treatment."""
        return self.parameters[0].name == "Mbar"

    @property
    def _shape(self) -> str:
        """The restrictions on sign and direction, as sentences to follow a description."""
        sign = "positive" if self.sign == 1 else "negative"
        way = "rise" if self.monotone == 1 else "fall"
        signed = f" The bias was taken to be {sign}." * bool(self.sign)
        return signed + f" The gap was taken to {way} in every period." * bool(self.monotone)

    def weakens(self, estimand: Estimand, declared: tuple[Assumption, ...]) -> Iterable[Assumption]:
        return [each for each in declared if isinstance(each, ParallelTrends)] or [ParallelTrends()]


_MBAR = Parameter("Mbar", 0, 0, kind="limit")


@declaration
class RelativeMagnitudes(TrendRelaxation):
    """After treatment, trends part in each period by at most ``Mbar`` times the most seen before.

    Parameters
    ----------
    sign : {None, 1, -1}
        The sign of the bias in every treated period: also "positive" or "negative".
    monotone : {None, 1, -1}
        The direction in which the gap between the groups moves in every period, the earlier ones
        too: also "increasing" or "decreasing".

    Notes
    -----
    With d the largest step between earlier coefficients, the effect at event time e lies within
    ``Mbar * (e + 1) * d`` of its estimate.

    References
    ----------
    Rambachan and Roth (2023). A more credible approach to parallel trends. Review of Economic
    Studies 90, 2555-2591.

    Examples
    --------
    >>> study = asm.event_study({-3: 0.5, -2: 0.25, 0: 2.0}, 0.01 * np.eye(3))
    >>> study.relax(asm.RelativeMagnitudes()).at(Mbar=2).pieces
    ((1.5, 2.5),)
    """

    order = 1
    words = "trends part after treatment by at most a multiple of the most that they did before"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (_MBAR,)

    @property
    def description(self) -> Description:
        return Description(
            "departures from parallel trends, by relative magnitude",
            "We let the trends part in each period after treatment by at most a multiple, the "
            "relative magnitude, of the most that they parted in a period before it (Rambachan and "
            f"Roth 2023).{self._shape}",
            {"Mbar": "relative magnitude"},
        )


@declaration
class Smoothness(TrendRelaxation):
    """The slope of the gap between the groups changes by at most ``M`` from period to period.

    At ``M=0`` the gap is a straight line, which is carried on from the earlier periods. So the
    effect there is not the one under parallel trends.

    Parameters
    ----------
    sign, monotone : {None, 1, -1}
        As in :class:`RelativeMagnitudes`.
    relative : bool
        Limit each later change of slope by ``Mbar`` times the largest earlier one instead.

    Notes
    -----
    The effect at event time e lies within ``M (e + 1)(e + 2) / 2`` of its distance from the line
    through the last two periods before treatment.

    References
    ----------
    Rambachan and Roth (2023). A more credible approach to parallel trends. Review of Economic
    Studies 90, 2555-2591.

    Examples
    --------
    >>> study = asm.event_study({-3: -1.0, -2: -0.5, 0: 2.0}, 0.01 * np.eye(3))
    >>> study.relax(asm.Smoothness()).at(M=0.25).pieces
    ((1.25, 1.75),)
    """

    _: KW_ONLY
    relative: bool = False
    order = 2
    words = "the gap between the groups follows a line whose slope may change in each period"

    def __post_init__(self) -> None:
        super().__post_init__()
        if check_choice("relative", self.relative, (False, True)) and self.sign:
            raise Refused("No method here joins relative=True with sign=; drop one of them.")

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (_MBAR if self.relative else Parameter("M", 0, 0, kind="limit", unit="outcome"),)

    @property
    def description(self) -> Description:
        extent = "a multiple of its largest earlier change" if self.relative else "M"
        return Description(
            "smooth departures from parallel trends",
            "We let the gap between the groups follow a trend whose slope changes from one period "
            f"to the next by at most {extent} (Rambachan and Roth 2023).{self._shape}",
            {"Mbar": "relative change of slope"},
            start="carries the earlier trend forward in a straight line",
        )


@declaration
class BoundedVariation(TrendRelaxation):
    """The bias in each treated period is at most ``B``. It needs no earlier coefficients.

    Parameters
    ----------
    sign, monotone : {None, 1, -1}
        As in :class:`RelativeMagnitudes`.
    steps : bool
        Limit how far the bias moves from one period to the next instead.

    References
    ----------
    Manski and Pepper (2018). How do right-to-carry laws affect crime rates? Review of Economics
    and Statistics 100, 232-244.

    Examples
    --------
    >>> study = asm.event_study({0: 1.0, 1: 2.0}, 0.01 * np.eye(2), periods=1)
    >>> study.relax(asm.BoundedVariation(steps=True)).at(B=0.25).pieces
    ((1.5, 2.5),)
    """

    _: KW_ONLY
    steps: bool = False
    words = "trends part after treatment by at most a stated amount"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("steps", self.steps, (False, True))

    @property
    def order(self) -> int:  # type: ignore[override]
        return int(self.steps)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (Parameter("B", 0, 0, kind="limit", unit="outcome"),)

    @property
    def description(self) -> Description:
        bias = "change in the bias from one period to the next" if self.steps else "bias"
        return Description(
            "bounded departures from parallel trends",
            f"After treatment, we let the {bias} be at most B (Manski and Pepper 2018).{self._shape}",
        )
