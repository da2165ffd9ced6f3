"""Outcomes that summarise a time to an event, which may be censored."""

import re
from dataclasses import KW_ONLY

from assumptio.errors import InputError
from assumptio.language.declaration import Declaration, check_name, check_number, declaration


@declaration
class EventOutcome(Declaration):
    """A function of the ``time`` to an event, up to a horizon. A ``status`` of 0 is censored."""

    time: str
    status: str

    def __post_init__(self) -> None:
        if check_name("The time", self.time) == check_name("The status", self.status):
            raise InputError(f"{self.time!r} cannot be both the time and the status.")

    @property
    def horizon(self) -> float:
        raise NotImplementedError

    @property
    def label(self) -> str:
        raise NotImplementedError


@declaration
class Risk(EventOutcome):
    """Whether the event has happened by a horizon. It takes the outcome's place in an estimand.

    Parameters
    ----------
    time : str
        The column of follow-up times. It is also the outcome's node in the graph.
    status : str
        The column that is 0 where follow-up was censored, and otherwise the event's cause.
    by : float
        The horizon, in the units of ``time``. An event at that very time counts.
    cause : float, optional
        The status whose risk is asked for; any other cause then competes with it. By default
        every cause counts.

    Notes
    -----
    With no covariates, and under :class:`IndependentCensoring`, an arm's risk is the Kaplan-Meier
    estimate or, with competing causes, that of Aalen and Johansen. The effect is then the total
    one, which includes whatever the treatment does through the competing causes.

    References
    ----------
    Young, Stensrud, Tchetgen Tchetgen and Hernán (2020). A causal framework for classical
    statistical estimands in failure-time settings with competing events. Statistics in Medicine
    39, 1199-1236.

    Examples
    --------
    >>> frame = pd.DataFrame({"years": [1, 2, 3, 4], "died": [1, 0, 1, 0]})
    >>> risk = asm.Mean(asm.Risk("years", "died", by=3))
    >>> study = asm.Study("years", risk, data=frame, assume=asm.IndependentCensoring())
    >>> round(study.bounds().lower, 9)
    0.625
    """

    _: KW_ONLY
    by: float
    cause: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("by (the horizon)", self.by, 0, strict=True)
        if self.cause is not None:
            check_number("cause (a status other than 0)", self.cause, 0, strict=True)

    @property
    def horizon(self) -> float:
        return float(self.by)

    @property
    def label(self) -> str:
        event = self.status if self.cause is None else f"{self.status} = {self.cause:g}"
        if unit := re.search(r"\b(years|months|weeks|days|hours)\b", self.time):
            return f"the risk of {event} within {self.by:g} {unit[0]}"
        return f"the risk of {event} by {self.time} = {self.by:g}"


@declaration
class RestrictedMean(EventOutcome):
    """The time free of any event, up to a horizon. It takes the outcome's place in an estimand.

    Parameters
    ----------
    time : str
        The column of follow-up times. It is also the outcome's node in the graph.
    status : str
        The column that is 0 where follow-up was censored.
    until : float
        The horizon, in the units of ``time``.

    Notes
    -----
    The outcome is min(time, until), whose mean is the area under the survival curve.

    References
    ----------
    Royston and Parmar (2013). Restricted mean survival time. BMC Medical Research Methodology
    13, 152.

    Examples
    --------
    >>> frame = pd.DataFrame({"years": [1, 2, 3, 4], "died": [1, 0, 1, 0]})
    >>> lived = asm.Mean(asm.RestrictedMean("years", "died", until=4))
    >>> study = asm.Study("years", lived, data=frame, assume=asm.IndependentCensoring())
    >>> round(study.bounds().lower, 9)
    2.875
    """

    _: KW_ONLY
    until: float

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("until (the horizon)", self.until, 0, strict=True)

    @property
    def horizon(self) -> float:
        return float(self.until)

    @property
    def label(self) -> str:
        return f"{self.time} restricted to {self.until:g}"
