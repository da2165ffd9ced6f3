"""The base of all relaxations."""

import re
from collections.abc import Iterable
from typing import ClassVar

from assumptio.language.assumptions.base import Assumption, NoConfounding
from assumptio.language.declaration import Declaration
from assumptio.language.description import Description
from assumptio.language.estimands import Estimand
from assumptio.language.parameters import Parameter


class Relaxation(Declaration):
    """A family of weaker assumptions, indexed by ``parameters``.

    A subclass is a frozen dataclass. By default it weakens "no unmeasured confounding of the
    treatment and the outcome"; override :meth:`weakens` if it doubts something else.

    Examples
    --------
    >>> [parameter.name for parameter in asm.PartialR2().parameters]
    ['r2_treatment', 'r2_outcome']
    """

    #: What the relaxation allows, as a clause for reports.
    words: ClassVar[str] = ""
    #: Whether several may weaken one assumption, their effects adding up.
    stacks: ClassVar[bool] = False
    #: Whether it measures a bias from the study's own estimate, however that was identified.
    starts_from_estimate: ClassVar[bool] = True

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        raise NotImplementedError

    @property
    def variables(self) -> tuple[str, ...]:
        """The variables that it names, which must be in the graph."""
        return ()

    def weakens(self, estimand: Estimand, declared: tuple[Assumption, ...]) -> Iterable[Assumption]:
        """Return the assumptions that this relaxation gives up."""
        return [NoConfounding(t, estimand.outcome) for t in estimand.treatments]

    def chain(self) -> tuple[Assumption, ...]:
        """Return statements that what it weakens implies, each implying the next."""
        return ()

    @property
    def description(self) -> Description:
        """The relaxation in the words of a paper. By default it is made from ``words``."""
        title = re.sub("(?<=[a-z])(?=[A-Z])", " ", type(self).__name__).lower()
        return Description(title, f"We allowed that {self.words}." if self.words else "")
