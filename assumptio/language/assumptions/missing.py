"""Assumptions about which outcomes were recorded."""

from assumptio.language.assumptions.base import Assumption, Stage
from assumptio.language.declaration import check_name, declaration


@declaration
class MissingAtRandom(Assumption):
    """Given the other variables, whether ``outcome`` is recorded does not depend on its value.

    Parameters
    ----------
    outcome : str
        The outcome's node.

    References
    ----------
    Rubin (1976). Inference and missing data. Biometrika 63(3).

    Examples
    --------
    >>> asm.MissingAtRandom("wage").variables
    ('wage',)
    """

    outcome: str
    about_estimation = True
    stage = Stage.MISSINGNESS
    source = "Rubin 1976"

    def __post_init__(self) -> None:
        check_name("The outcome", self.outcome)

    @property
    def variables(self) -> tuple[str, ...]:
        return (self.outcome,)

    @property
    def words(self) -> str:
        return f"given the other variables, recording {self.outcome} does not depend on its value"

    @property
    def title(self) -> str:
        return "outcomes missing at random"


@declaration
class Normal(Assumption):
    """Given the covariates, ``outcome`` is normal, in recorded and unrecorded rows together.

    :class:`OutcomeSelection` brings it. If no variable moves recording only, it is all that
    identifies ``c_y``, and the profile gives intervals only where it is declared.

    Parameters
    ----------
    outcome : str
        The variable whose residual is normal.

    References
    ----------
    Heckman (1979), Econometrica 47, 153-161. Little (1985), Econometrica 53, 1469-1474.

    Examples
    --------
    >>> asm.Normal("wage").variables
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
        return f"the residual of {self.outcome} is normal"
