"""The relaxation of one named assumption."""

from collections.abc import Iterable

from assumptio.errors import InputError
from assumptio.language.assumptions.base import Assumption, NoEdge
from assumptio.language.assumptions.shape import (
    MIV,
    MTR,
    MTS,
    Always,
    Instrument,
    MeanIndependent,
    Monotone,
    Restrict,
)
from assumptio.language.declaration import check_name, declaration
from assumptio.language.description import Description
from assumptio.language.estimands import Estimand
from assumptio.language.parameters import Parameter
from assumptio.language.relaxations.base import Relaxation

ON_UNITS = MTR | Monotone | Always | NoEdge | Instrument
ON_MEANS = MTS | MIV | MeanIndependent | Restrict


@declaration
class Violated(Relaxation):
    """An assumption fails for at most a share of units or, if it is on means, by at most a slack.

    MTR, Monotone, Always, NoEdge and Instrument (its exclusion) take a share. MTS, MIV,
    MeanIndependent and Restrict take a slack on each of their inequalities, in its own units.

    Parameters
    ----------
    assumption : Assumption
        The assumption in doubt. It need not be declared in the study as well.
    name : str, optional
        The name of the model's parameter: by default ``"share"`` or ``"slack"``.

    References
    ----------
    Duarte, Finkelstein, Knox, Mummolo and Shpitser (2024). An automated approach to causal
    inference in discrete settings. Journal of the American Statistical Association 119(547).

    Manski and Pepper (2018). How do right-to-carry laws affect crime rates? Coping with ambiguity
    using bounded-variation assumptions. Review of Economics and Statistics 100(2).

    Examples
    --------
    >>> table = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 1, 1]})
    >>> study = asm.Study("t -> y; t <-> y", asm.ATE("t", "y"), data=table)
    >>> study.relax(asm.Violated(asm.MTR(), name="harmed")).at(harmed=0.1).pieces
    ((-0.1, 0.75),)
    """

    assumption: Assumption
    name: str | None = None
    starts_from_estimate = False

    def __post_init__(self) -> None:
        if not isinstance(self.assumption, ON_UNITS | ON_MEANS):
            raise InputError(
                "Violated takes MTR(), MTS(), MIV, MeanIndependent, Monotone, Always, Restrict, "
                f"Instrument or NoEdge; got {self.assumption!r}. For confounding use MSM()."
            )
        if self.name is not None:
            check_name("name", self.name)

    @property
    def by_share(self) -> bool:
        """Whether the parameter is a share of units, and not a slack."""
        return isinstance(self.assumption, ON_UNITS)

    @property
    def words(self) -> str:  # type: ignore[override]
        extent = "for a share of units up to" if self.by_share else "by up to"
        name = self.parameters[0].name
        return f"the assumption that {self.assumption.words} may fail {extent} {name}"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        if self.by_share:
            return (Parameter(self.name or "share", 0, 0, 1, kind="limit", unit="share of units"),)
        return (Parameter(self.name or "slack", 0, 0, kind="limit", unit="outcome"),)

    @property
    def variables(self) -> tuple[str, ...]:
        return self.assumption.variables

    def weakens(self, estimand: Estimand, declared: tuple[Assumption, ...]) -> Iterable[Assumption]:
        return (self.assumption,)

    @property
    def description(self) -> Description:
        words = self.assumption.words
        method = (
            f"We allowed a slack in each inequality of the assumption that {words} (Manski and "
            "Pepper 2018)."
        )
        if self.by_share:
            method = (
                f"We allowed a share of units to be exceptions to the assumption that {words} "
                "(Duarte et al. 2024)."
            )
        called = "share of exceptions" if self.by_share else "slack"
        title = f"violations of {self.assumption.title}"
        return Description(title, method, {self.parameters[0].name: called})
