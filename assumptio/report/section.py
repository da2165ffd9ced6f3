"""One part of a report, as declared."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from assumptio.errors import InputError
from assumptio.language.claims import Claim
from assumptio.language.declaration import check_level
from assumptio.model import Model
from assumptio.planner.paths import Path
from assumptio.results.answer import Answer


@dataclass(frozen=True, eq=False)
class Section:
    """One part of a report: a model with the question to put to it, or a study, or an answer.

    Parameters
    ----------
    model : Model, Study or an answer
        An answer, such as a lattice or a posterior, is shown with its table and its figure.
    path : Ray, Through, Along or Like, optional
        The way in which the parameters grow. Without one, a model follows its family's customary
        path, and each of several parameters is also moved by itself.
    claim : Claim, optional
        The conclusion to defend. The default is the baseline's side of the null.
    level : float
        The level of the confidence intervals.
    at : mapping, optional
        Values of the parameters at which to show the effect too.
    title : str, optional
        The heading. The default says what is relaxed and what is assumed.

    Examples
    --------
    >>> model = asm.published(2.0).relax(asm.Confounder())
    >>> section = asm.Section(model, path=asm.Ray(effect=8, imbalance=1))
    >>> "confounder's effect = 4.00 and imbalance = 0.500" in asm.Report(section).paragraph()
    True
    """

    model: Any
    _: KW_ONLY
    path: Path | None = None
    claim: Claim | None = None
    level: float = 0.95
    at: Mapping[str, float] | None = None
    title: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.model, Model | Answer):
            if not hasattr(self.model, "relax"):
                raise InputError(
                    f"A report holds models, studies, answers and Sections; got {self.model!r}"
                )
            object.__setattr__(self, "model", self.model.relax())
        check_level(self.level)
