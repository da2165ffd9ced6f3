"""What pooling imputed data sets takes for granted."""

from assumptio.language.assumptions.base import Assumption, Stage
from assumptio.language.declaration import declaration


@declaration
class ProperImputations(Assumption):
    """The completed data sets are proper draws of the missing values (Rubin 1987, chapter 4).

    ``Data(imputation=)`` brings it.
    """

    stage = Stage.ROWS
    about_estimation = True

    @property
    def words(self) -> str:
        return "the imputations are proper draws, from a right model that suits this analysis"
