"""What a solver is."""

from collections.abc import Callable
from typing import ClassVar

from assumptio.problem.problem import Problem
from assumptio.results.surface import Surface

Solve = Callable[[Problem], Surface]


class Engine:
    """A solver: it looks at a problem and, if it can answer it, compiles a Surface.

    Attributes
    ----------
    name : str
        What ``explain()`` calls it.
    takes : tuple of type
        The relaxations that it can answer together. It is asked only if there are no others.
    unrelaxed : bool
        Whether it is also asked when nothing is relaxed.
    defers_to : tuple of str
        More specific solvers. It is asked only if they decline, as do all that they defer to.
    matched : bool
        Whether it allows for matched sets.
    panel : bool
        Whether it allows for a panel's periods.
    missing : bool
        Whether it deals with missing outcomes itself. If not, a step before it does.
    rewritten : bool
        Whether it can follow a step that rewrites the rows.
    signed : bool
        Whether it is right on corrected rows: pieces of units, some of negative weight.

    Examples
    --------
    >>> class Idle(asm.Engine):
    ...     name = "idle"
    ...     def accepts(self, problem): return False
    >>> asm.register(Idle())
    """

    name: ClassVar[str]
    takes: ClassVar[tuple[type, ...]] = ()
    unrelaxed: ClassVar[bool] = False
    defers_to: ClassVar[tuple[str, ...]] = ()
    matched: ClassVar[bool] = False
    panel: ClassVar[bool] = False
    missing: ClassVar[bool] = False
    rewritten: ClassVar[bool] = True
    signed: ClassVar[bool] = False

    def covers(self, problem: Problem) -> bool:
        """Whether it takes every relaxation of the problem."""
        if not problem.relaxations:
            return self.unrelaxed
        return all(isinstance(each, self.takes) for each in problem.relaxations)

    def accepts(self, problem: Problem) -> bool | str:
        """Return True, or why not. It fits nothing, and imports nothing heavy.

        Return False if the problem is simply not of its kind, and a reason if the user may have
        meant it: only reasons are shown when every solver declines. Accept only if any declared
        estimator will be used.
        """
        return True

    def compile(self, problem: Problem) -> Surface:
        """Fit whatever does not depend on the parameters."""
        raise NotImplementedError
