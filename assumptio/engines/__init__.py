"""The solvers, and the choice among them.

Each solver says which relaxations it takes, and to which more specific solvers it defers. Of those
that take all of a problem's relaxations and accept it, the one that defers to no other is chosen.
"""

from dataclasses import dataclass

from assumptio.data.sources import Data
from assumptio.engines import (
    baseline,
    confounding,
    convex,
    linear,
    matched,
    missing,
    panel,
    ratio,
    weighting,
)
from assumptio.errors import Refused, listing
from assumptio.problem.engine import Engine, Solve
from assumptio.problem.problem import Problem

_FAMILIES = (baseline, confounding, convex, linear, matched, missing, panel, ratio, weighting)
#: Engines from outside the package, by name.
registered: dict[str, Engine] = {}
_IGNORE_SETS = ("other methods", "they ignore matched sets; use Rosenbaum(), or the unmatched data")
_IGNORE_PERIODS = (
    "other methods",
    "they ignore a panel's periods; a DynamicATT rests on parallel trends, which "
    "RelativeMagnitudes(), Smoothness() and BoundedVariation() relax",
)


@dataclass(frozen=True)
class Choice:
    """The chosen ``engine``, if any, and the reason that each other one gave, if it gave one."""

    engine: Engine | None
    declined: tuple[tuple[str, str], ...]

    def refusal(self, problem: Problem) -> Refused:
        """Return the error for a problem that no solver accepts."""
        reasons = "".join(f"\n  {name}: {why}." for name, why in self.declined if why)
        if not reasons and len(problem.relaxations) > 1:
            return Refused(
                f"{listing(problem.relaxations)} restrict the same unknowns, the counterfactual "
                "outcomes, each in terms of its own. One after the other they would count the same "
                "hidden bias twice, and no joint derivation puts them in common terms. Relax one "
                "at a time, and compare them in a Report."
            )
        asked = ", ".join(map(repr, (problem.estimand, *problem.relaxations)))
        return Refused(f"No method here answers {asked} for this graph and data.{reasons}")


def outside_engine(problem: Problem) -> Engine | None:
    """Return the engine registered last among those from outside that accept the whole problem."""
    latest_first = reversed(list(registered.values()))
    return next((engine for engine in latest_first if engine.accepts(problem) is True), None)


def _in_sets(problem: Problem) -> bool:
    return isinstance(problem.data, Data) and "sets" in problem.data.roles


def _answered(
    engine: Engine, problem: Problem, solvers: dict[str, Engine], verdicts: dict[str, bool | str]
) -> bool:
    """Whether the engine accepts, or one that it defers to does. Verdicts are recorded."""
    if any(_answered(solvers[name], problem, solvers, verdicts) for name in engine.defers_to):
        return True
    if engine.name not in verdicts:
        # A solver that does not know of matched sets would take their rows to be independent.
        fits = engine.covers(problem) and (engine.matched or not _in_sets(problem))
        fits = fits and (engine.panel or not panel.concerns(problem))
        verdicts[engine.name] = fits and engine.accepts(problem)
    return verdicts[engine.name] is True


def choose(problem: Problem, solve: Solve, *, missing: bool = False) -> Choice:
    """Ask the solvers that take the problem's relaxations, each after those that it defers to.

    If outcomes are ``missing``, only the solvers that deal with that themselves are asked.
    """
    solvers = {engine.name: engine for family in _FAMILIES for engine in family.engines(solve)}
    unfit = [name for name, engine in solvers.items() if missing and not engine.missing]
    verdicts: dict[str, bool | str] = dict.fromkeys(unfit, False)
    for engine in solvers.values():
        _answered(engine, problem, solvers, verdicts)
    accepted = [name for name, verdict in verdicts.items() if verdict is True]
    assert len(accepted) <= 1, f"one of {accepted} must defer to the other"
    declined = [(name, why or "") for name, why in verdicts.items() if why is not True]
    outside = [(name, engine.accepts(problem) or "") for name, engine in registered.items()]
    reasons = (*outside, *declined, *[_IGNORE_SETS] * (_in_sets(problem) and not accepted))
    reasons += (_IGNORE_PERIODS,) * (panel.concerns(problem) and not accepted)
    return Choice(solvers[accepted[0]] if accepted else None, reasons)  # type: ignore[arg-type]
