"""Why a set is empty: a minimal conflict, the inequality that fails, and what would mend it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from assumptio.display.tables import number
from assumptio.engines.convex.canonicalisation import read
from assumptio.engines.convex.confounding import MOST_ODDS
from assumptio.engines.convex.layout import Layout
from assumptio.engines.convex.program import Program
from assumptio.engines.convex.sweep import Sweep
from assumptio.errors import InputError, listing
from assumptio.language.assumptions.base import Assumption, NoConfounding, NoEdge
from assumptio.language.assumptions.shape import Instrument
from assumptio.language.declaration import check_level
from assumptio.language.relaxations.violated import ON_MEANS, ON_UNITS, Violated
from assumptio.language.relaxations.weighting import MSM
from assumptio.problem.problem import Problem
from assumptio.results.conflict import Conflict
from assumptio_solvers.arrays import Floats

_LONGEST = 400  # characters of an inequality that a headline shows


@dataclass(frozen=True, repr=False, eq=False)
class Refutation(Conflict):
    """The assumptions in ``conflict`` cannot all hold in these data, and any fewer of them can.

    ``inequality`` is one that they imply, and that the data miss by ``excess``. ``relaxations``
    maps each to the least share, slack or Lambda that would alone make the data fit. ``status`` is
    ``"rejected"`` if nothing near the data fits, at the 95% level, and else ``"within noise"``.

    >>> table = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [200, 300, 300, 200]})
    >>> data, both = asm.Data(table, counts="n"), [asm.MTR(), asm.MTS()]
    >>> study = asm.Study("t -> y; t <-> y", asm.ATE("t", "y"), data=data, assume=both)
    >>> refuted = study.bounds().refutation
    >>> refuted.conflict, refuted.status, refuted.relaxations[asm.MTR()]
    ((MTR(), MTS()), 'rejected', 0.2)
    """

    conflict: tuple[Assumption, ...]
    inequality: Any
    excess: float
    relaxations: Mapping[Assumption, float]
    _rejects: Callable[[float], bool] | None = None
    _odds_name: str = "Lambda"

    def rejected_at(self, level: float) -> bool:
        tail = (1 - check_level(level)) / 2
        return self._rejects is None or self._rejects(tail)

    def headline(self) -> str:
        what = listing(self.conflict) or "the graph and the outcome's range"
        verdict = "rejected, the input being exact" if self._rejects is None else self._verdict
        lines = [f"The data contradict {what}: {verdict}."]
        if self.inequality is not None and len(text := str(self.inequality)) <= _LONGEST:
            lines.append(f"It would need {text}, which fails by {number(self.excess)}.")
        for assumption in self.conflict:
            if math.isfinite(least := self.relaxations.get(assumption, math.nan)):
                by = self._by(assumption)
                amount = f"a {by} of {number(least)}" if least else f"any {by} above 0"
                lines.append(f"They fit if {assumption!r} is relaxed to {amount}.")
        return "\n".join(lines)

    def _by(self, assumption: Assumption) -> str:
        if isinstance(assumption, ON_UNITS):
            return "share"
        return "slack" if isinstance(assumption, ON_MEANS) else self._odds_name

    def to_frame(self) -> pd.DataFrame:
        rows = [(repr(a), self._by(a), self.relaxations.get(a, math.nan)) for a in self.conflict]
        return pd.DataFrame(rows, columns=["assumption", "by", "least"])


def suspects(layout: Layout) -> Iterator[Assumption]:
    """Yield what could be given up: the rules, then the graph's absences that the program uses."""
    yield from layout.rules
    if layout.exchangeable is not None:
        yield NoConfounding(layout.treatment, layout.outcome)
    if (structure := layout.structure) is None:
        absent = [(z, layout.outcome) for z in layout.instruments]
    else:
        absent = [
            (a, b)
            for b in structure.typed
            for a in structure.ordered(structure.ancestors([b]))
            if a not in (b, *structure.parents[b], *structure.strata)
        ]
    declared = {
        (rule.variable, layout.outcome) for rule in layout.rules if isinstance(rule, Instrument)
    }
    yield from (NoEdge(*pair) for pair in absent if pair not in declared)


def _conflict(program: Program, point: Floats) -> tuple[list[Assumption], Program]:
    """Give up each suspect in turn, for good if the rest still conflict."""
    kept = []
    for suspect in dict.fromkeys(suspects(program.layout)):
        layout = program.layout
        try:
            without = Program.of(read(layout.problem, layout.dropped | {suspect}))
        except InputError:  # no program holds the rest, so it cannot be cleared
            without = None
        if without is None or Sweep(without).fits(point):
            kept.append(suspect)
        else:
            program = without
    return kept, program


def with_relaxed(
    layout: Layout, point: Floats, assumption: Assumption, position: int | None
) -> tuple[Problem, Floats, int]:
    """Return a problem in which a parameter relaxes the assumption, the point in it, and its position.

    That is the layout's own problem if it has such a parameter, at ``position``.
    """
    problem = layout.problem
    if position is not None:
        return problem, point, position
    unused_name = "_" * (1 + max((len(p.name) for p in problem.parameters), default=0))
    more = MSM() if isinstance(assumption, NoConfounding) else Violated(assumption, unused_name)
    relaxed = replace(problem, relaxations=(*problem.relaxations, more))
    return relaxed, np.append(point, more.parameters[0].start), len(point)


def _least(layout: Layout, point: Floats, suspect: Assumption) -> float:
    """Return the least relaxation of one assumption at which all fit; infinity if there is none."""
    position_now = layout.odds if isinstance(suspect, NoConfounding) else layout.rules.get(suspect)
    problem, point, position = with_relaxed(layout, point, suspect, position_now)
    sweep = Sweep(Program.of(read(problem, layout.dropped)))
    axis = np.arange(len(point)) == position
    neutral = problem.parameters[position].start
    if (ray := sweep.along(np.where(axis, neutral, point), axis * 1.0)) is not None:
        return ray.least_distance()

    def fits(log_distance: float) -> bool:
        return sweep.fits(np.where(axis, neutral + math.expm1(log_distance), point))

    near = 0.0
    far = math.log(MOST_ODDS - 1)
    if not fits(far):
        return math.inf
    for _ in range(40):
        if fits(middle := (near + far) / 2):
            far = middle
        else:
            near = middle
    return round(neutral + math.expm1(far), 8)


def _inequality(program: Program, point: Floats) -> tuple[Any, float]:
    """Return the testable inequality that fails, and by how much."""
    import sympy

    from assumptio.engines.convex.proofs import contradiction, exact_program
    from assumptio.engines.convex.symbols import Symbols

    if program.nonlinear:
        return None, math.nan
    multipliers = contradiction(
        exact_program(program, point), program.at(point), program.estimated_rows
    )
    symbols = Symbols(program, point)
    (left,) = symbols.combinations(
        np.array([multipliers], dtype=object) * -1, range(len(multipliers))
    )
    left = symbols.tidied(left)
    constant, rest = left.as_coeff_Add()
    return sympy.Le(rest, -constant, evaluate=False), symbols.value(left)


def refutation(
    program: Program, point: Floats, rejects: Callable[[float], bool] | None
) -> Refutation:
    """Explain why nothing fits at a point. ``rejects`` is the test, unless the input is exact."""
    conflict, minimal = _conflict(program, point)
    least = {}
    for suspect in conflict:
        try:
            least[suspect] = _least(program.layout, point, suspect)
        except InputError:  # this one has no relaxation here
            continue
    inequality, excess = _inequality(minimal, point)
    return Refutation(tuple(conflict), inequality, excess, least, rejects, program.layout.odds_name)
