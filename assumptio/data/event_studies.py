"""An event study as a paper prints it."""

import math

from assumptio.data.summaries import Summary
from assumptio.language.declaration import Declaration, declaration


@declaration
class TypedEventStudy(Declaration, Summary):
    """Coefficients in order of time. See :func:`assumptio.event_study`, which checks the fields."""

    times: tuple[int, ...]
    coefficients: tuple[float, ...]
    covariance: tuple[tuple[float, ...], ...]
    dof: float = math.inf
