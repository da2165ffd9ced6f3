"""What every answer has in common."""

import pandas as pd

from assumptio.display.tables import as_html, as_text


class Answer:
    """A frozen result with a headline, a tidy frame, a readable repr and a notebook view.

    Declare a subclass with ``@dataclass(frozen=True, repr=False)``.
    """

    #: Whether the repr shows the frame under the headline.
    _tabular = False

    def headline(self) -> str:
        """The answer in a line or a few."""
        raise NotImplementedError

    def to_frame(self) -> pd.DataFrame:
        raise NotImplementedError

    def summary_frame(self) -> pd.DataFrame | None:
        """Return the table that belongs with the headline, if any. It never has a row for each unit."""
        return self.to_frame() if self._tabular else None

    def __repr__(self) -> str:
        table = self.summary_frame()
        return self.headline() + ("" if table is None else f"\n{as_text(table)}")

    def _repr_html_(self) -> str:
        return as_html(self.to_frame(), self.headline())
