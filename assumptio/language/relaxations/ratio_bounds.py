"""Limits, as risk ratios, on what selection and misclassification can do to a risk ratio.

Each gives a greatest factor by which the ratio is off. The factors of several biases multiply, and
so does that of :class:`RiskRatioConfounder` (Smith, Mathur and VanderWeele 2021).
"""

from collections.abc import Iterable
from dataclasses import KW_ONLY

from assumptio.language.assumptions.base import Assumption
from assumptio.language.assumptions.sampling import NoMeasurementError, NoSelection
from assumptio.language.declaration import check_choice, declaration
from assumptio.language.description import Description
from assumptio.language.estimands import Estimand
from assumptio.language.parameters import Parameter
from assumptio.language.relaxations.base import Relaxation

RISK_RATIO = "risk ratio"


class RatioBound(Relaxation):
    """A bias whose greatest factor is a product of ``terms``."""

    @property
    def terms(self) -> tuple[tuple[str, ...], ...]:
        """Each is one parameter, which is itself a factor, or two, a and b, for ab / (a + b - 1)."""
        raise NotImplementedError

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        names = dict.fromkeys(name for term in self.terms for name in term)
        return tuple(Parameter(name, 1, 1, kind="limit", unit=RISK_RATIO) for name in names)


@declaration
class RiskRatioSelection(RatioBound):
    """Selection depends on an unmeasured variable V that affects the outcome.

    Within each arm, no value of V multiplies the risk by more than ``rr_vy``, and none is more than
    ``rr_sv`` times as common among the selected as among the rest, or the reverse. Each arm has its
    own pair, ending in ``_0`` and ``_1``. For the effect in the selected population itself,
    :class:`RiskRatioConfounder` alone covers both selection and confounding.

    Parameters
    ----------
    same_direction : bool
        Whether selection raises the risk in both arms, or lowers it in both. Only one arm's pair
        then counts: that of the arm whose bias works against the claim.
    direct : bool
        Whether V is being selected itself, so that ``rr_vy`` alone is the factor.

    References
    ----------
    Smith and VanderWeele (2019), Epidemiology 30, 509-516.

    Examples
    --------
    >>> model = asm.published(73.1, scale="RR").relax(asm.RiskRatioSelection())
    >>> round(model.robustness().value, 2)
    16.58
    """

    _: KW_ONLY
    same_direction: bool = False
    direct: bool = False
    words = "selection depends on an unmeasured variable that multiplies the outcome's risk"

    def __post_init__(self) -> None:
        check_choice("same_direction", self.same_direction, (False, True))
        check_choice("direct", self.direct, (False, True))

    @property
    def terms(self) -> tuple[tuple[str, ...], ...]:
        stems = ("rr_vy",) if self.direct else ("rr_vy", "rr_sv")
        arms = ("",) if self.same_direction else ("_0", "_1")
        return tuple(tuple(stem + arm for stem in stems) for arm in arms)

    def weakens(self, estimand: Estimand, declared: tuple[Assumption, ...]) -> Iterable[Assumption]:
        return [NoSelection()]

    @property
    def description(self) -> Description:
        stems = {"rr_vy": "selection factor's risk ratio", "rr_sv": "risk ratio with selection"}
        arms = {"": "", "_0": " in controls", "_1": " in the treated"}
        return Description(
            "selection bias, by risk ratios",
            "We bounded selection bias by the risk ratios that tie an unmeasured factor to the "
            "outcome and to being selected (Smith and VanderWeele 2019).",
            {stem + arm: stems[stem] + arms[arm] for stem in stems for arm in arms},
        )


@declaration
class RiskRatioMisclassification(RatioBound):
    """The outcome, or the treatment, is misread at rates that differ with the other.

    For the outcome, ``rr_outcome`` limits the ratio between the arms of the sensitivity, and of the
    rate of false positives. For the treatment, the outcome must be rare. The limit is then on odds
    ratios between cases and others, and is the square of ``rr_treatment``, which puts it on the
    scale of a risk ratio.

    Parameters
    ----------
    of : {"outcome", "treatment"}
        Which of the two is misread.
    rare_treatment : bool
        Whether the treatment is rare too, so that the factor is ``rr_treatment`` and not its square.

    References
    ----------
    VanderWeele and Li (2019), American Journal of Epidemiology 188, 1823-1829.

    Examples
    --------
    >>> model = asm.published(1.8, scale="RR").relax(asm.RiskRatioMisclassification())
    >>> round(model.at(rr_outcome=1.2).lower, 9)
    1.5
    """

    of: str = "outcome"
    _: KW_ONLY
    rare_treatment: bool = False

    def __post_init__(self) -> None:
        check_choice("of", self.of, ("outcome", "treatment"))
        check_choice("rare_treatment", self.rare_treatment, (False, True))

    @property
    def words(self) -> str:  # type: ignore[override]
        other = "the treatment" if self.of == "outcome" else "a rare outcome"
        return f"the {self.of} is misread at rates that differ with {other}"

    @property
    def terms(self) -> tuple[tuple[str, ...], ...]:
        squared = self.of == "treatment" and not self.rare_treatment
        return ((f"rr_{self.of}",),) * (1 + squared)

    def weakens(self, estimand: Estimand, declared: tuple[Assumption, ...]) -> Iterable[Assumption]:
        names = (estimand.outcome,) if self.of == "outcome" else estimand.treatments
        return map(NoMeasurementError, names)

    @property
    def description(self) -> Description:
        return Description(
            f"differential misclassification of the {self.of}",
            f"We bounded the bias from misclassifying the {self.of} by how far the rates of "
            "misclassification may differ between groups (VanderWeele and Li 2019).",
            {f"rr_{self.of}": f"ratio of the {self.of}'s error rates"},
        )
