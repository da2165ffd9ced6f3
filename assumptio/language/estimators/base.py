"""The base of all estimators."""

from typing import ClassVar

from assumptio.language.declaration import Declaration


class Estimator(Declaration):
    """A rule that turns data into an estimate. A declared one is used or refused, never swapped.

    ``adjusts`` says that it identifies the effect by adjusting for covariates alone.
    """

    adjusts: ClassVar[bool] = True

    @property
    def covariates(self) -> tuple[str, ...] | None:
        """Its own adjustment set, or None to take the study's."""
        return getattr(self, "adjust", None)

    @property
    def variables(self) -> tuple[str, ...]:
        """The variables that it names, which must be in the graph."""
        return self.covariates or ()

    @property
    def columns(self) -> tuple[str, ...]:
        """Columns of the data that it reads and that are not nodes, such as predictions."""
        return ()
