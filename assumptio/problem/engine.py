"""What an engine is."""

from collections.abc import Callable
from typing import Protocol

from assumptio.errors import listing
from assumptio.problem.problem import Problem
from assumptio.results.surface import Surface

Solve = Callable[[Problem], Surface]


class Engine(Protocol):
    """A method: it looks at a problem and, if it can answer it, compiles a Surface."""

    @property
    def name(self) -> str:
        """What ``explain()`` calls it."""

    def accepts(self, problem: Problem) -> bool | str:
        """Return True, or why not. It fits nothing, and imports nothing heavy.

        Return False if the problem is simply not of its kind, and a reason if the user may have
        meant it: only reasons are shown when every engine declines. Accept only if every
        relaxation, and any declared estimator, will be used.
        """

    def compile(self, problem: Problem) -> Surface:
        """Fit whatever does not depend on the parameters."""


def alone(problem: Problem, kind: type) -> bool | str:
    """Accept a problem whose one relaxation is of this kind."""
    if not problem.relaxed(kind):
        return False
    if len(problem.relaxations) > 1:
        return (
            f"no joint derivation combines {listing(problem.relaxations)}; "
            "relax one at a time and compare them in a Report"
        )
    return True
