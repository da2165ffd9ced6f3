"""What is assumed of those whose follow-up ended before their event."""

from assumptio.language.assumptions.base import Assumption, Stage
from assumptio.language.declaration import declaration


@declaration
class IndependentCensoring(Assumption):
    """Given the treatment and the covariates, those censored fare as those who stay.

    Without it, a :class:`Risk` or a :class:`RestrictedMean` gets worst-case bounds. Relax it with
    ``MSM(of=IndependentCensoring())``.

    Notes
    -----
    The covariates are those adjusted for. To include a variable that affects both censoring and
    the event, draw it in the graph as a cause of the time.

    References
    ----------
    Robins and Rotnitzky (1992). Recovery of information and adjustment for dependent censoring
    using surrogate markers. In AIDS Epidemiology, 297-331.

    Examples
    --------
    >>> asm.IndependentCensoring().words
    'given the treatment and the covariates, those censored fare as those who stay'
    """

    stage = Stage.MISSINGNESS
    about_estimation = True

    @property
    def words(self) -> str:
        return "given the treatment and the covariates, those censored fare as those who stay"

    @property
    def title(self) -> str:
        return "independent censoring"
