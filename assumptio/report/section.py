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
    """A model, with the path and the claim to report on; or a study, or any answer, by itself.

    Without a ``path``, a model is moved along its one parameter or its family's customary path.
    ``at`` names a point whose set is shown too, beside the other sections' at theirs.

    >>> model = asm.published(2.0, se=0.5).relax(asm.Confounder())
    >>> section = asm.Section(model, path=asm.Ray(effect=8, imbalance=1))
    >>> "effect = 4, imbalance = 0.5" in asm.Report(section).paragraph()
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
