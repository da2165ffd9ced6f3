"""Who was analysed: the units kept and dropped, the arms, the events and the design."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from assumptio.data.notes import RowsNote
from assumptio.data.sources import Data
from assumptio.data.summaries import Covariance, Moments, Published
from assumptio.data.table import Table
from assumptio.language.estimands import Effect
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Mask

_MOST_ARMS = 10  # a number with more values is a dose, unless the contrast names two of them


@dataclass(frozen=True)
class ArmCounts:
    """The units at one ``level`` of the treatment, and what became of them.

    ``events`` is None unless the outcome is 0 or 1, or a time to an event. The ``missing`` lack the
    outcome, or were censored before the horizon.
    """

    level: str
    units: int
    events: int | None
    missing: int


@dataclass(frozen=True)
class AnalysedSample:
    """The facts about a study's rows. A summary, or an exact population, has only a ``source``.

    ``arms`` has the treated first. ``everyone`` counts all the units as one arm. ``set_aside`` is
    how many of them a method then had no use for, and ``dropped`` says why any are gone.
    """

    source: str = ""
    everyone: ArmCounts | None = None
    arms: tuple[ArmCounts, ...] = ()
    other_levels: int = 0
    dose_values: int = 0
    set_aside: int = 0
    outside_subgroup: int = 0
    dropped: tuple[RowsNote, ...] = ()
    design: tuple[str, ...] = ()
    counted: str = "units"
    panel: dict[str, int] = field(default_factory=dict)

    @property
    def analysed(self) -> int | None:
        return None if self.everyone is None else self.everyone.units - self.set_aside


def _source(data: object) -> str:
    if isinstance(data, Published):
        return "a published estimate"
    if isinstance(data, Covariance):
        size = "" if data.n is None else f" of {data.n:,} observations"
        return f"a covariance matrix{size}"
    if isinstance(data, Moments):
        return "stated moments, taken as exact"
    if isinstance(data, Data):
        return "an exact population, with no sampling error"
    return "" if data is None else "published coefficients"


def _units(table: Table, rows: Mask | slice) -> int:
    """Count units. Over stacked imputations it is the mean count in one completed data set."""
    return round(float(table.sampling.row_units[rows].sum()) / table.sampling.copies)


def _counts(problem: Problem, table: Table, level: str, rows: Mask) -> ArmCounts:
    event = problem.estimand.event
    events = None
    missing = np.zeros(len(table), dtype=bool)
    if event is not None:
        time = table[event.time].numbers()
        status = table[event.status].numbers()
        cause = getattr(event, "cause", None)
        counted = status > 0 if cause is None else status == cause
        events = counted & (time <= event.horizon)
        missing = (status == 0) & (time < event.horizon)
    elif problem.outcome in table.columns:
        outcome = table[problem.outcome]
        missing = outcome.missing
        events = outcome.numbers() == 1 if outcome.binary else None
    return ArmCounts(
        level,
        _units(table, rows),
        None if events is None else _units(table, rows & events),
        _units(table, rows & missing),
    )


def _arms(problem: Problem, table: Table) -> tuple[ArmCounts, ...]:
    """Count the two arms compared. A dose has none."""
    estimand = problem.estimand
    if not isinstance(estimand, Effect) or estimand.treatment not in table.columns:
        return ()
    column = table[estimand.treatment]
    if estimand.contrast == (0, 1) and not column.factor and len(column.seen) > _MOST_ARMS:
        return ()
    arms = []
    for level in estimand.contrast[::-1]:
        rows = column.values == column.find(level)
        if not rows.any():
            return ()
        value = column.values[np.argmax(rows)]
        shown = column.value_labels.get(value) or column.label(value)
        arms.append(_counts(problem, table, str(shown), rows))
    return tuple(arms)


def _groups(data: Data, table: Table, *columns: str) -> int:
    """Count the combinations of some design columns among the analysed rows."""
    return len(data.frame(columns)[list(columns)].iloc[table.origin].drop_duplicates())


def _design(problem: Problem, data: Data, table: Table) -> list[str]:
    roles = data.roles
    named = {role: problem.labels(column) for role, column in roles.items()}
    parts = []
    if "weights" in roles:
        parts.append(f"sampling weights ({named['weights']})")
    strata = [roles["strata"]] if "strata" in roles else []
    for role in ("strata", "cluster", "second_cluster", "sets"):
        if role in roles:
            nested = role == "cluster" and strata
            count = _groups(data, table, *(strata if nested else []), roles[role])
            noun = {"strata": "strata", "sets": "matched sets"}.get(role, "clusters")
            column = "" if role == "sets" else f" ({named[role]})"
            parts.append(f"{count:,} {'primary sampling units' if nested else noun}{column}")
    if data.survey is not None and data.survey.fpc:
        parts.append("a finite population correction")
    if data.survey is not None and data.survey.replicates:
        parts.append(f"{len(data.survey.replicates.columns):,} replicate weights")
    if "imputation" in roles:
        parts.append(f"{table.sampling.copies} imputed data sets")
    return parts


def _panel(problem: Problem, data: Data, table: Table) -> dict[str, int]:
    """Count a panel's units, its periods and the units that are ever treated."""
    if not {"unit", "time"} <= data.roles.keys():
        return {}
    unit = data.roles["unit"]
    counts = {
        "units": _groups(data, table, unit),
        "periods": _groups(data, table, data.roles["time"]),
    }
    treatments = problem.estimand.treatments
    if len(treatments) == 1 and table[treatments[0]].binary:
        counts["treated"] = _groups(data, table.take(table[treatments[0]].numbers() == 1), unit)
    return counts


def analysed_sample(problem: Problem, notes: Sequence[str]) -> AnalysedSample:
    """Return the facts about the rows behind a model. Its ``notes`` say which were dropped."""
    data = problem.data
    if not isinstance(data, Data) or data.exact:
        return AnalysedSample(_source(data))
    estimand = problem.estimand
    losses = [note for note in notes if isinstance(note, RowsNote)]
    required = [name for note in losses for name in note.missing]
    names = [name for name in estimand.variables if name in problem.graph.observed]
    names += [estimand.event.status] if estimand.event else []
    table = problem.read(list(dict.fromkeys([*names, *required])))
    if required:
        table = table.take(~np.any([table[name].missing for name in required], axis=0))
    complete = _units(table, slice(None))
    if estimand.given is not None and not estimand.given.intervened:
        table = table.take(np.asarray(table.evaluate(estimand.given), dtype=bool))
    everyone = _counts(problem, table, "", np.ones(len(table), dtype=bool))
    arms = _arms(problem, table)
    treatments = [name for name in estimand.treatments if name in table.columns]
    values = len(table[treatments[0]].seen) if len(treatments) == 1 else 0
    repeated = "unit" in data.roles
    return AnalysedSample(
        everyone=everyone,
        arms=arms,
        other_levels=everyone.units - sum(arm.units for arm in arms) if arms and values > 2 else 0,
        dose_values=0 if arms else values,
        set_aside=round(sum(note.units for note in losses)),
        outside_subgroup=complete - everyone.units,
        dropped=tuple(losses),
        design=tuple(_design(problem, data, table)),
        counted="observations" if repeated or "cluster" in data.roles else "units",
        panel=_panel(problem, data, table),
    )
