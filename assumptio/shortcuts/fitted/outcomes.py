"""Say what kind of ratio a fit's link and outcome make, and of which event."""

import numpy as np

from assumptio.errors import Refused
from assumptio.shortcuts.fitted.fit import MEAN_RATIO, ODDS_RATIO, RATE_RATIO, RISK_RATIO, Measure
from assumptio_solvers.arrays import Floats


def ratio_measure(
    link: str, outcome: str, response: Floats, *, binomial: bool = False, exposure: bool = False
) -> tuple[Measure, str]:
    """Return the kind of ratio under a "logit" or a "log" link, and the event, if there is one."""
    values = np.unique(response)
    binary = set(values) <= {0, 1}
    shares = values[0] >= 0 and values[-1] <= 1
    coded = len(values) == 2 and not (binary or exposure or (shares and binomial))
    if coded or (not shares and (binomial or link == "logit")):
        raise Refused(
            f"{outcome!r} runs from {values[0]:g} to {values[-1]:g}, so the fit's ratio is not one of "
            "risks or odds. Code the event as 1 and its absence as 0, and fit again."
        )
    event = f"{outcome} = 1" if binary else outcome
    if link == "logit":
        return ODDS_RATIO, event
    if (binary and not exposure) or binomial:
        return RISK_RATIO, event
    counts = bool((values == np.round(values)).all())
    return (RATE_RATIO if exposure or counts else MEAN_RATIO), ""
