"""Why a set is empty: a minimal conflict, the inequality that fails, and what would mend it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from assumptio.display.tables import number
from assumptio.engines.convex.inference import Inference
from assumptio.engines.convex.plan import Plan
from assumptio.engines.convex.proofs import contradiction, exact_program
from assumptio.engines.convex.reading import read
from assumptio.engines.convex.statement import MOST_ODDS, Statement
from assumptio.engines.convex.sweep import Sweep, least_distance
from assumptio.errors import InputError, listing
from assumptio.language.assumptions.base import Assumption, NoConfounding, NoEdge
from assumptio.language.assumptions.shape import Instrument
from assumptio.language.declaration import check_level
from assumptio.language.relaxations.violated import ON_MEANS, ON_UNITS, Violated
from assumptio.language.relaxations.weighting import MSM
from assumptio.results.conflict import Conflict
from assumptio_solvers.arrays import Floats
from assumptio_solvers.linear_programs import feasible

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
    >>> found = study.bounds().refutation
    >>> found.conflict, found.status, found.relaxations[asm.MTR()]
    ((MTR(), MTS()), 'rejected', 0.2)
    """

    conflict: tuple[Assumption, ...]
    inequality: Any
    excess: float
    relaxations: Mapping[Assumption, float]
    _inference: Inference | None = field(default=None)
    _point: Floats = field(default_factory=lambda: np.empty(0))

    def rejected_at(self, level: float) -> bool:
        tail = (1 - check_level(level)) / 2
        return self._inference is None or self._inference.rejects(self._point, tail)

    def headline(self) -> str:
        what = listing(self.conflict) or "the graph and the outcome's range"
        verdict = "rejected, the input being exact" if self._inference is None else self._verdict
        lines = [f"The data contradict {what}: {verdict}."]
        if self.inequality is not None and len(text := str(self.inequality)) <= _LONGEST:
            lines.append(f"It would need {text}, which fails by {number(self.excess)}.")
        lines += [
            f"They fit if {row.assumption} is relaxed to a {row.by} of {number(row.least)}."
            for row in self.to_frame().itertuples()
            if math.isfinite(row.least)
        ]
        return "\n".join(lines)

    def to_frame(self) -> pd.DataFrame:
        rows = [
            (
                repr(a),
                "share"
                if isinstance(a, ON_UNITS)
                else "slack"
                if isinstance(a, ON_MEANS)
                else "Lambda",
                self.relaxations.get(a, math.nan),
            )
            for a in self.conflict
        ]
        return pd.DataFrame(rows, columns=["assumption", "by", "least"])


def _fits(statement: Statement, point: Floats) -> bool:
    program = statement.template.at(statement.values(point))
    if statement.curved:
        return not math.isnan(Sweep(statement).solved(program, point)[0])
    return feasible(program)


def _suspects(plan: Plan) -> Iterator[Assumption]:
    """Yield what could be given up: the rules, then the graph's absences that the program uses."""
    yield from plan.rules
    if plan.exchangeable is not None:
        yield NoConfounding(plan.treatment, plan.outcome)
    if (structure := plan.structure) is None:
        absent = [(z, plan.outcome) for z in plan.instruments]
    else:
        absent = [
            (a, b)
            for b in structure.typed
            for a in structure.ordered(structure.ancestors([b]))
            if a not in (b, *structure.parents[b], *structure.strata)
        ]
    declared = {
        (rule.variable, plan.outcome) for rule in plan.rules if isinstance(rule, Instrument)
    }
    yield from (NoEdge(*pair) for pair in absent if pair not in declared)


def _conflict(statement: Statement, point: Floats) -> tuple[list[Assumption], Statement]:
    """Give up each suspect in turn, for good if the rest still conflict."""
    kept = []
    for suspect in dict.fromkeys(_suspects(statement.plan)):
        plan = statement.plan
        try:
            without = Statement(read(plan.problem, plan.waived | {suspect}))
        except InputError:  # no program holds the rest, so it cannot be cleared
            without = None
        if without is None or _fits(without, point):
            kept.append(suspect)
        else:
            statement = without
    return kept, statement


def _least(plan: Plan, point: Floats, suspect: Assumption) -> float:
    """Return the least relaxation of one assumption at which all fit; infinity if there is none."""
    problem, odds = plan.problem, isinstance(suspect, NoConfounding)
    position = plan.odds if odds else plan.rules.get(suspect)
    if position is None:
        name = "_" * (1 + max((len(p.name) for p in problem.parameters), default=0))
        more = MSM() if odds else Violated(suspect, name)
        problem = replace(problem, relaxations=(*problem.relaxations, more))
        position, point = len(point), np.append(point, 0.0)
    statement = Statement(read(problem, plan.waived))
    axis = np.arange(len(point)) == position
    origin = np.where(axis, float(odds), point)
    if (program := Sweep(statement).along(origin, axis * 1.0)) is not None:
        return least_distance(program)
    near, far = 0.0, math.log(MOST_ODDS - 1)

    def value(s: float) -> float:
        return math.expm1(s) + odds

    if not _fits(statement, np.where(axis, value(far), point)):
        return math.inf
    for _ in range(40):
        middle = (near + far) / 2
        near, far = (
            (near, middle)
            if _fits(statement, np.where(axis, value(middle), point))
            else (middle, far)
        )
    return round(value(far), 8)


def _inequality(statement: Statement, point: Floats) -> tuple[Any, float]:
    """Return the testable inequality that fails, and by how much."""
    import sympy

    from assumptio.engines.convex.symbols import Symbols

    if statement.curved:
        return None, math.nan
    template, exact = statement.template, exact_program(statement, point)
    loose = template.rows_with(np.arange(statement.tally.count) >= statement.first_statistic)
    multipliers = contradiction(exact, template.at(statement.values(point)), loose)
    symbols = Symbols(statement, point)
    (left,) = symbols.combinations(
        np.array([multipliers], dtype=object) * -1, range(len(multipliers))
    )
    left = symbols.tidied(left)
    constant, rest = left.as_coeff_Add()
    return sympy.Le(rest, -constant, evaluate=False), symbols.value(left)


def refutation(sweep: Sweep, inference: Inference | None, point: Floats) -> Refutation:
    """Explain why nothing fits at a point."""
    conflict, minimal = _conflict(sweep.statement, point)
    least = {}
    for suspect in conflict:
        try:
            least[suspect] = _least(sweep.statement.plan, point, suspect)
        except InputError:  # this one has no relaxation here
            continue
    return Refutation(tuple(conflict), *_inequality(minimal, point), least, inference, point)
