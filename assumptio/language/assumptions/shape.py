"""Shape restrictions, which narrow an identified set without closing it to a point."""

from dataclasses import KW_ONLY

from assumptio.language.assumptions.base import Shape
from assumptio.language.declaration import check_names, declaration


@declaration
class MTR(Shape):
    """Monotone treatment response: Y(t) never falls as t rises, for any unit (Manski 1997).

    >>> table = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 1, 1]})
    >>> study = asm.Study("t -> y; t <-> y", asm.ATE("t", "y"), data=table, assume=[asm.MTR()])
    >>> study.bounds().pieces
    ((0.0, 0.75),)
    """

    @property
    def words(self) -> str:
        return f"more treatment never {'raises' if self.decreasing else 'lowers'} a unit's outcome"


@declaration
class MTS(Shape):
    """Monotone treatment selection: E[Y(t) | T = d, given] never falls as d rises.

    Source: Manski and Pepper (2000). With other variables in play ``given`` must be stated, as
    ``()`` for the marginal form: neither form implies the other (Lafférs 2013).

    >>> table = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 1, 1]})
    >>> study = asm.Study("t -> y; t <-> y", asm.ATE("t", "y"), data=table, assume=[asm.MTS()])
    >>> study.bounds().pieces
    ((-0.25, 0.5),)
    """

    _: KW_ONLY
    given: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.given is not None:
            self._store(given=tuple(sorted(check_names("given", self.given))))

    @property
    def variables(self) -> tuple[str, ...]:
        return self.given or ()

    @property
    def words(self) -> str:
        within = f", within each level of {', '.join(self.given)}" if self.given else ""
        return (
            f"those who take more treatment would on average have outcomes at least as "
            f"{'low' if self.decreasing else 'high'} under any treatment{within}"
        )
