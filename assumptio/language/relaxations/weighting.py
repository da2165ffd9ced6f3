"""Relaxations that limit how far hidden variables can move a unit's odds of treatment."""

from collections.abc import Iterable

from assumptio.language.assumptions.base import Assumption, Working
from assumptio.language.assumptions.missing import MissingAtRandom
from assumptio.language.declaration import check_choice, declaration
from assumptio.language.estimands import Estimand
from assumptio.language.parameters import Parameter
from assumptio.language.relaxations.base import Relaxation


@declaration
class MSM(Relaxation):
    """The marginal sensitivity model (Tan 2006).

    Hidden variables move a unit's odds of treatment by at most a factor ``Lambda`` from the odds
    given its covariates. On discrete cells the default is the exact program, and otherwise
    ``"dvds"``. Under ``MissingAtRandom`` it limits the odds of being recorded instead.

    >>> table = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [420, 180, 160, 240]})
    >>> study = asm.Study("t -> y", asm.ATE("t", "y"), data=asm.Data(table, counts="n"))
    >>> study.relax(asm.MSM()).at(Lambda=2).pieces
    ((0.0, 0.48),)
    """

    method: str | None = None
    words = "hidden variables move a unit's odds of treatment by at most a factor Lambda"

    def __post_init__(self) -> None:
        check_choice("method", self.method, (None, "dvds", "balancing", "hajek"))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (Parameter("Lambda", 1, 1, kind="limit"),)

    def weakens(self, estimand: Estimand, declared: tuple[Assumption, ...]) -> Iterable[Assumption]:
        recording = [each for each in declared if isinstance(each, MissingAtRandom)]
        return recording or super().weakens(estimand, declared)

    def chain(self) -> tuple[Assumption, ...]:
        return tuple(map(Working, ("Rosenbaum(Γ)", "MSM(Λ = Γ)", "Rosenbaum(Γ²)")))
