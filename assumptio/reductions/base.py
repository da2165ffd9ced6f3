"""What a step of the chain is."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar, Literal

from assumptio.language.assumptions.base import Assumption
from assumptio.language.parameters import Parameter
from assumptio.language.relaxations.base import Relaxation
from assumptio.problem.engine import Solve
from assumptio.problem.problem import Problem
from assumptio.results.surface import Surface


class Reduction:
    """One step of a model: it turns a problem into a simpler one, and maps the answer back.

    A step before the solver overrides :meth:`apply`, to rewrite the rows at each value of its
    parameters. A step after the solver sets ``after`` and overrides :meth:`invert`. Pass a subclass
    to :func:`register` to add it to every chain.

    Parameters
    ----------
    problem : Problem
        The problem in which the step was found.
    *relaxations : Relaxation
        Those that the step answers for.

    Attributes
    ----------
    name : str
        What ``explain()`` calls it.
    takes : tuple of type
        The relaxations that call for it.
    after : bool
        Whether it acts on the solver's set, and not on the rows.
    widens : bool
        Whether it turns one distribution into a set of them, as a limit does.
    signed : bool
        Whether some of its rows may have negative weight.
    preserves : {"distribution", "covariances", "mean"}
        How much of the true outcome's behaviour its rows restore. A solver that needs more refuses.

    References
    ----------
    Agrawal, Verschueren, Diamond and Boyd (2018), Journal of Control and Decision 5, 42-60.

    Examples
    --------
    >>> model = asm.published(2.0).relax(asm.Bias(asm.Parameter("b")), asm.FixedGap(1))
    >>> [link.step for link in model.explain().chain]
    ['adjustment', 'stated bias', 'fixed gap']
    """

    name: ClassVar[str] = ""
    takes: ClassVar[tuple[type, ...]] = ()
    after: ClassVar[bool] = False
    widens: bool = False
    signed: bool = False
    #: Whether it is answered by its rows even when it is the only relaxation, having no solver.
    refits_alone: ClassVar[bool] = True
    preserves: Literal["distribution", "covariances", "mean"] = "distribution"

    def __init__(self, problem: Problem, *relaxations: Relaxation) -> None:
        self.problem = problem
        self.relaxations = relaxations

    @classmethod
    def find(cls, problem: Problem) -> list[Reduction]:
        """Return the steps of this kind that a problem calls for: one for each relaxation taken."""
        return [cls(problem, each) for each in problem.relaxations if isinstance(each, cls.takes)]

    @classmethod
    def resolve(cls, problem: Problem) -> Problem:
        """Fill in what the step's relaxations leave to the graph or the data, such as levels."""
        return problem

    @property
    def nodes(self) -> tuple[Assumption, ...]:
        """The nodes of the assumption graph at which it acts."""
        estimand = self.problem.estimand
        declared = self.problem.assumptions
        return tuple(node for each in self.relaxations for node in each.weakens(estimand, declared))

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(parameter for each in self.relaxations for parameter in each.parameters)

    @property
    def uses(self) -> tuple[Assumption, ...]:
        """The declared assumptions that the step takes care of."""
        return ()

    @property
    def notes(self) -> tuple[str, ...]:
        """What results should say of it, as sentences."""
        return ()

    def follows(self, other: Reduction) -> bool:
        """Whether ``other`` must come first, whatever the usual order of their nodes."""
        return False

    def accepts(self, problem: Problem) -> bool | str:
        """Return True, or why the step cannot be taken. It fits nothing."""
        return True

    def simplified(self, problem: Problem) -> Problem:
        """Return the problem as the next step sees it, but for its rows."""
        return problem.without(*self.relaxations)

    def apply(self, problem: Problem, values: Mapping[str, float]) -> Problem:
        """Return the simpler problem at these values of the step's parameters."""
        return self.simplified(problem)

    def invert(self, problem: Problem, surface: Surface) -> Surface:
        """Return the surface of ``problem``, given that of the simpler one."""
        return surface

    def compile(self, problem: Problem, solve: Solve) -> Surface | None:
        """Answer the problem in a way of the step's own, such as by pooling several simpler ones.

        None, the default, leaves it to the chain to call :meth:`apply` and :meth:`invert`.
        """
        return None
