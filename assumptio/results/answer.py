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

    def __repr__(self) -> str:
        return self.headline() + (f"\n{as_text(self.to_frame())}" if self._tabular else "")

    def _repr_html_(self) -> str:
        return as_html(self.to_frame(), self.headline())
