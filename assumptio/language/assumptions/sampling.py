"""What every analysis takes for granted about its rows, until a relaxation doubts it."""

from assumptio.language.assumptions.base import Assumption, Stage
from assumptio.language.declaration import declaration


@declaration
class NoMeasurementError(Assumption):
    """``variable`` is recorded as it truly is.

    Parameters
    ----------
    variable : str
        A node of the graph.

    References
    ----------
    Hernán and Robins (2020), Causal Inference: What If, chapter 9.

    Examples
    --------
    >>> asm.NoMeasurementError("smoker").words
    'smoker is recorded without error'
    """

    variable: str
    stage = Stage.MEASUREMENT

    @property
    def variables(self) -> tuple[str, ...]:
        return (self.variable,)

    @property
    def words(self) -> str:
        return f"{self.variable} is recorded without error"


@declaration
class NoSelection(Assumption):
    """The rows are a fair sample of the population that the effect is about.

    References
    ----------
    Hernán and Robins (2020), Causal Inference: What If, chapter 8.

    Examples
    --------
    >>> asm.NoSelection().words
    'the rows are a fair sample of the target population'
    """

    stage = Stage.SELECTION

    @property
    def words(self) -> str:
        return "the rows are a fair sample of the target population"


@declaration
class NoOtherBias(Assumption):
    """Nothing biases the estimate beyond what the rest of the model describes.

    References
    ----------
    Greenland (2005), Journal of the Royal Statistical Society A 168, 267-306.

    Examples
    --------
    >>> asm.NoOtherBias().words
    'there is no further bias'
    """

    stage = Stage.STATED_BIAS

    @property
    def words(self) -> str:
        return "there is no further bias"
