"""A study from the numbers that a paper prints."""

import math

from assumptio.data.summaries import Published
from assumptio.errors import InputError
from assumptio.language.declaration import check_choice, check_level, check_number
from assumptio.language.estimands import RATIO_SCALES, Reported
from assumptio.study import Study


def published(
    estimate: float,
    *,
    se: float | None = None,
    ci: tuple[float, float] | None = None,
    dof: float | None = None,
    scale: str = "difference",
    rare: bool | None = None,
    sd: float | None = None,
    level: float = 0.95,
) -> Study:
    """Return the study behind a published estimate.

    Parameters
    ----------
    estimate : float
        The published estimate.
    se : float, optional
        Its standard error. For a ratio, give that of its logarithm.
    ci : tuple of float, optional
        Its confidence interval, which is kept as typed. Other levels follow the normal
        distribution, or Student's if there is a ``dof``.
    dof : float, optional
        The residual degrees of freedom.
    scale : {"difference", "RR", "OR", "HR", "SMD"}
        What kind of estimate it is.
    rare : bool, optional
        Whether the outcome is rare, for converting an "OR" or an "HR" to a risk ratio.
    sd : float, optional
        The outcome's standard deviation, for converting a difference to a risk ratio.
    level : float
        The level of ``ci``.

    Returns
    -------
    Study
        It can be relaxed like any other.

    Examples
    --------
    >>> asm.published(1.8, ci=(1.1, 2.5)).bounds().ci().pieces
    ((1.1, 2.5),)
    """
    estimand = Reported("treatment", "outcome", scale=scale)
    least = 0 if scale in RATIO_SCALES else -math.inf

    def optional(role: str, value: float | None) -> float | None:
        return None if value is None else check_number(role, value, 0, strict=True)

    estimate = check_number("The estimate", estimate, least, strict=True)
    if ci is not None:
        if not hasattr(ci, "__len__") or len(ci) != 2:
            raise InputError(f"ci must be (lower, upper); got {ci!r}")
        lower, upper = (check_number("A confidence limit", end, least, strict=True) for end in ci)
        if not lower <= estimate <= upper or lower == upper:
            raise InputError(
                f"ci must be (lower, upper) around the estimate {estimate:g}; got {tuple(ci)}. "
                "Check for a mistyped number."
            )
        ci = lower, upper
    result = Published(
        estimate,
        se=None if se is None else check_number("se", se, 0),
        ci=ci,
        level=check_level(level),
        dof=optional("dof", dof),
        scale=scale,
        rare=check_choice("rare", rare, (True, False, None)),
        sd=optional("sd", sd),
    )
    return Study("treatment -> outcome", estimand, data=result)
