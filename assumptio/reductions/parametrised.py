"""Put numbers in place of the parameters that a Support or a Restrict holds, and solve at each."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from assumptio.language.assumptions.base import Support
from assumptio.language.parameters import Parameter
from assumptio.language.relaxations.parametrised import Parametrised, filled_in
from assumptio.problem.engine import Solve
from assumptio.problem.problem import Problem
from assumptio.reductions.base import Reduction
from assumptio.reductions.chained import Chained
from assumptio.reductions.refitted import Refitted
from assumptio.results.surface import Surface


def _formula(problem: Problem, solve: Solve, surface: Surface) -> Any:
    from assumptio.derivations.parametrised import parametrised_formula

    return parametrised_formula(surface, problem, solve)


class FillIn(Reduction):
    """Impose assumptions at stated values of their parameters."""

    name = "stated limits"
    takes = (Parametrised,)
    relaxations: tuple[Parametrised, ...]

    def _first_values(self) -> dict[str, float]:
        """Return values at which to solve first: the neutral ones, but a range that holds the data."""
        from assumptio.derivations.parametrised import whole_range

        values: dict[str, float] = {}
        for each in self.relaxations[0].assumptions:
            if isinstance(each, Support):
                stated = [end for end in (each.lo, each.hi) if not isinstance(end, Parameter)]
                least, most = whole_range(self.problem)
                wide = (
                    min([least, *(end - 1 for end in stated)]),
                    max([most, *(end + 1 for end in stated)]),
                )
                pairs = zip((each.lo, each.hi), wide, strict=True)
                values |= {end.name: value for end, value in pairs if isinstance(end, Parameter)}
        return values

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        first = self._first_values()
        return tuple(
            Parameter(p.name, first[p.name]) if p.name in first else p for p in super().parameters
        )

    def apply(self, problem: Problem, values: Mapping[str, float]) -> Problem:
        values = values or {each.name: each.start for each in self.parameters}
        stated = [filled_in(each, values) for each in self.relaxations[0].assumptions]
        return replace(
            self.simplified(problem), assumptions=(*problem.assumptions, *stated)
        ).check()

    def compile(self, problem: Problem, solve: Solve) -> Surface:
        refitted = Refitted(problem, [self], solve)
        declared = {each.name: each for each in problem.parameters}
        refitted.parameters = tuple(declared.get(p.name, p) for p in refitted.parameters)
        first = self.apply(problem, {}).assumptions[len(problem.assumptions) :]
        opened = dict(zip(first, self.relaxations[0].assumptions, strict=True))
        basis = refitted.basis
        uses, unused = (
            tuple(opened.get(a, a) for a in each) for each in (basis.uses, basis.unused)
        )
        refitted.basis = replace(basis, uses=uses, unused=unused)
        surface = Chained(refitted, refitted)
        surface.closed_form = partial(_formula, problem, solve)
        return surface
