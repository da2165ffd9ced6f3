"""The E-value of a published result, in one line."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from assumptio.data.summaries import Published
from assumptio.display.tables import number
from assumptio.engines.ratio.scales import Scale
from assumptio.errors import InputError
from assumptio.language.claims import Above, Below
from assumptio.language.declaration import check_number
from assumptio.language.estimands import RATIO_SCALES
from assumptio.language.relaxations.base import Relaxation
from assumptio.language.relaxations.confounding import RiskRatioConfounder
from assumptio.language.relaxations.ratio_bounds import RatioBound
from assumptio.results.answer import Answer, Presentation
from assumptio.shortcuts.published import published


@dataclass(frozen=True, repr=False)
class EValue(Answer):
    """The E-value of an estimate, and that of its confidence ``limit`` nearer the ``target``.

    ``ci_value``, ``limit`` and ``side`` ("lower" or "upper") are None without an interval.
    ``risk_ratio`` is the estimate as converted, and ``notes`` say how.
    """

    value: float
    ci_value: float | None
    risk_ratio: float
    target: float
    limit: float | None
    side: str | None
    level: float
    notes: tuple[str, ...] = ()

    def headline(self) -> str:
        text = f"E-value to reach {self.target:g}: {number(self.value)} for the estimate"
        if self.ci_value is not None and self.limit is not None:
            which = (
                f"the {self.side} end of the {100 * self.level:g}% interval, {number(self.limit)}"
            )
            text += f"; {number(self.ci_value)} for {which}"
            text += " (the interval reaches it already)" * (self.ci_value == 1)
        return "\n".join([f"{text}.", *self.notes])

    def presentation(self) -> Presentation:
        return Presentation("E-value", method="We computed E-values (VanderWeele and Ding 2017).")

    def to_frame(self) -> pd.DataFrame:
        fields = ("value", "ci_value", "risk_ratio", "target", "limit", "side", "level")
        return pd.DataFrame([{name: getattr(self, name) for name in fields}])


def _checked(biases: Sequence[Relaxation] | None) -> Sequence[Relaxation]:
    if biases is None:
        return [RiskRatioConfounder()]
    listed = biases if isinstance(biases, Sequence) else [biases]
    if not listed or not all(isinstance(each, RiskRatioConfounder | RatioBound) for each in listed):
        raise InputError(
            "biases= takes RiskRatioConfounder(), RiskRatioSelection() and "
            f"RiskRatioMisclassification(); got {biases!r}"
        )
    return listed


def evalue(
    estimate: float,
    ci: tuple[float, float] | None = None,
    scale: str = "RR",
    *,
    se: float | None = None,
    rare: bool | None = None,
    sd: float | None = None,
    target: float | None = None,
    level: float = 0.95,
    biases: Sequence[Relaxation] | None = None,
) -> EValue:
    """Return how strong a confounder must be to move an estimate, and its interval, to ``target``.

    With R the larger of RR / target and target / RR, it is R + sqrt(R (R - 1)). A confounder needs
    a risk ratio that large with the treatment or with the outcome.

    Parameters
    ----------
    estimate : float
        The published estimate.
    ci : tuple of float, optional
        Its confidence interval.
    scale : {"RR", "OR", "HR", "SMD", "difference"}
        What kind of estimate it is.
    se : float, optional
        Its standard error, in place of ``ci``. For a ratio, give that of its logarithm.
    rare : bool, optional
        Whether the outcome is rare. An "OR" or an "HR" needs it.
    sd : float, optional
        The outcome's standard deviation. A "difference" needs it.
    target : float, optional
        On the estimate's own scale. The default is no effect.
    level : float
        The level of ``ci``.
    biases : list of Relaxation, optional
        Any of ``RiskRatioConfounder()``, ``RiskRatioSelection()`` and
        ``RiskRatioMisclassification()``. The E-value is then the least ratio that all their
        parameters must reach together.

    Returns
    -------
    EValue
        Its ``value`` is for the estimate, and ``ci_value`` for the interval.

    References
    ----------
    VanderWeele and Ding (2017). Sensitivity analysis in observational research: introducing the
    E-value. Annals of Internal Medicine 167(4).

    Smith, Mathur and VanderWeele (2021). Multiple-bias sensitivity analysis using bounds.
    Epidemiology 32(5).

    Examples
    --------
    >>> several = [asm.RiskRatioConfounder(), asm.RiskRatioSelection(same_direction=True)]
    >>> round(asm.evalue(6.75, biases=several).value, 3)
    4.636
    >>> asm.evalue(0.524, (0.422, 0.649), "HR", rare=True)
    E-value to reach 1: 3.225 for the estimate; 2.454 for the upper end of the 95% interval, 0.649.
    The outcome is rare, so its hazard ratio is treated as a risk ratio.
    """
    study = published(estimate, se=se, ci=ci, scale=scale, rare=rare, sd=sd, level=level)
    result = study.problem.data
    ratio = scale in RATIO_SCALES
    assert isinstance(result, Published)
    target = float(ratio) if target is None else target
    target = check_number("target", target, 0 if ratio else -np.inf, strict=True)
    model = study.relax(*_checked(biases))
    above = estimate >= target
    claim = Above(target) if above else Below(target)
    ci_value = limit = side = None
    if ci is not None or se is not None:
        side = "lower" if above else "upper"
        limit = getattr(model.baseline.ci(level), side)
        ci_value = model.robustness(level, claim=claim).value
    value = model.robustness(claim=claim).value
    risk_ratio = float(np.exp(Scale.of(result).log_risk(result.estimate)))
    return EValue(value, ci_value, risk_ratio, target, limit, side, level, model.baseline.notes)
