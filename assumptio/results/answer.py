"""What every answer has in common."""

import copy
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import pandas as pd

from assumptio.display.tables import as_html, as_text
from assumptio.language.labels import NO_LABELS, Labels


@dataclass(frozen=True)
class Presentation:
    """How a report shows an answer.

    It has a ``title``, the captions of its ``figure`` and its ``table``, and sentences for the
    ``method`` paragraph. ``columns`` gives the table's headings; one that maps to "" is left out.
    ``height`` is the figure's, in inches. The opening repeats an answer that ``is_finding``.
    """

    title: str
    figure: str = ""
    table: str = ""
    method: str = ""
    columns: Mapping[str, str] = field(default_factory=dict)
    height: float = 3.6
    is_finding: bool = False
    #: Whether the numbers in a row share a scale, and not those in a column.
    round_by_row: bool = False


class Answer:
    """A frozen result with a headline, a tidy frame, a readable repr and a notebook view.

    Declare a subclass with ``@dataclass(frozen=True, repr=False)``.
    """

    #: Whether the repr shows the frame under the headline.
    _tabular = False
    _labels = NO_LABELS

    def headline(self) -> str:
        """The answer in a line or a few."""
        raise NotImplementedError

    def to_frame(self) -> pd.DataFrame:
        raise NotImplementedError

    def summary_frame(self) -> pd.DataFrame | None:
        """Return the table that belongs with the headline, if any. It never has a row for each unit."""
        return self.to_frame() if self._tabular else None

    def presentation(self) -> Presentation:
        """Return the words that a report puts around the answer."""
        return Presentation(re.sub("(?<=[a-z])(?=[A-Z])", " ", type(self).__name__).capitalize())

    def labelled(self, labels: Mapping[str, str]) -> Self:
        """Return the same answer, which prints and plots with these labels for names."""
        if not labels:
            return self
        twin = copy.copy(self)
        object.__setattr__(twin, "_labels", Labels({**self._labels, **labels}))
        return twin

    def relabel(self, text: str) -> str:
        """Return some of the answer's own sentences, with its labels for names."""
        return self._labels.in_sentence(text)

    def shown_frame(self) -> pd.DataFrame | None:
        """Return the summary's table with its labels."""
        table = self.summary_frame()
        return None if table is None else self._relabelled(table)

    def _relabelled(self, frame: pd.DataFrame) -> pd.DataFrame:
        if not self._labels:
            return frame
        return frame.map(lambda v: self._labels.in_sentence(v) if isinstance(v, str) else v)

    def __repr__(self) -> str:
        table = self.shown_frame()
        return self.relabel(self.headline()) + ("" if table is None else f"\n{as_text(table)}")

    def _repr_html_(self) -> str:
        return as_html(self._relabelled(self.to_frame()), self.relabel(self.headline()))
