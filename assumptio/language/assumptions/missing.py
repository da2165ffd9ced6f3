"""Assumptions about which outcomes were recorded."""

from assumptio.language.assumptions.base import Assumption
from assumptio.language.declaration import check_name, declaration


@declaration
class MissingAtRandom(Assumption):
    """Given the other variables, whether ``outcome`` is recorded does not depend on its value.

    Source: Rubin (1976).

    >>> asm.MissingAtRandom("wage").variables
    ('wage',)
    """

    outcome: str
    about_estimation = True

    def __post_init__(self) -> None:
        check_name("The outcome", self.outcome)

    @property
    def variables(self) -> tuple[str, ...]:
        return (self.outcome,)

    @property
    def words(self) -> str:
        return f"given the other variables, recording {self.outcome} does not depend on its value"


@declaration
class NormalResidual(Assumption):
    """The outcome's residual is normal, in recorded and unrecorded rows together.

    :class:`OutcomeSelection` brings it, and it is what identifies ``c_y`` (Heckman 1979).
    """

    outcome: str
    about_estimation = True

    @property
    def words(self) -> str:
        return f"the residual of {self.outcome} is normal, which is what identifies c_y"
