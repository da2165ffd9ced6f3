"""Everything that was declared, checked against the graph and the data."""

import copy
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from assumptio.data.follow_up import check_follow_up
from assumptio.data.notes import RowsNote
from assumptio.data.sources import Data
from assumptio.data.summaries import Covariance, Moments, Summary
from assumptio.data.table import Table
from assumptio.errors import InputError, Refused, listing
from assumptio.graph import Graph
from assumptio.language.assumptions.base import (
    Assumption,
    CompleteCases,
    Levels,
    MissingIndicators,
    Stage,
    Support,
)
from assumptio.language.assumptions.missing import MissingAtRandom
from assumptio.language.estimands import Effect, Estimand
from assumptio.language.estimators.base import Estimator
from assumptio.language.labels import NO_LABELS, Labels
from assumptio.language.parameters import Parameter
from assumptio.language.regressors import Terms
from assumptio.language.relaxations.base import Relaxation
from assumptio.problem.adjustment import Adjustment, choose_adjustment
from assumptio.problem.fit_store import FitStore

_Kind = TypeVar("_Kind")
NO_DATA = "This study has no data, so it gives formulas alone. Pass data= to Study for numbers."


@dataclass(frozen=True, eq=False)
class Problem:
    """A study and its relaxations: what a step rewrites, and what a solver accepts and compiles.

    Examples
    --------
    >>> asm.Study("x -> {t y}; t -> y", asm.ATE("t", "y")).problem.covariates
    ('x',)
    """

    graph: Graph
    estimand: Estimand
    data: Data | Summary | None = None
    assumptions: tuple[Assumption, ...] = ()
    relaxations: tuple[Relaxation, ...] = ()
    adjust: tuple[str, ...] | None = None
    estimator: Estimator | None = None
    errors: str = "robust"
    random_state: int = 0
    terms: Terms | None = None
    #: The cvxpy solver of a single program; None for the default.
    solver: str | None = None
    #: The multiple of the usual steps, and any seconds, allowed to a polynomial program for one set.
    budget: float = 1.0
    time_limit: float | None = None
    #: What output shows in place of variables' names.
    labels: Labels = NO_LABELS
    #: Whether an instrument or a front door, and not adjustment, makes the effect a point.
    identified_otherwise: bool = False
    #: What has been fitted. Every problem derived from one study shares it.
    fits: FitStore = field(default_factory=FitStore, repr=False)
    _tables: dict[object, Table] = field(default_factory=dict, init=False, repr=False)

    def check(self) -> "Problem":
        """Refuse names that the graph or the data lack, and an unusable treatment or outcome."""
        named = [self.estimand, *self.assumptions, *self.relaxations, self.estimator]
        self._check_terms()
        for each in filter(None, named):
            self.graph.resolve(each.variables)  # type: ignore[attr-defined]
        self.graph.resolve(self.adjust or ())
        names = [parameter.name for parameter in self.parameters]
        if twice := sorted({name for name in names if names.count(name) > 1}):
            raise InputError(
                f"Two relaxations both bring the parameter {listing(twice)}; rename one."
            )
        if len(self.assumed(Support)) > 1 and self.support[0] >= self.support[1]:
            raise InputError(f"{listing(self.assumed(Support))} leave no range; keep one.")
        by_estimator = self.estimator.covariates if self.estimator else None
        if (
            by_estimator is not None
            and self.adjust is not None
            and set(by_estimator) != set(self.adjust)
        ):
            raise InputError("adjust= and the estimator name different covariates; give them once.")
        if isinstance(self.data, Data):
            if self.errors == "classical" and "cluster" in self.data.roles:
                raise InputError(
                    "Classical standard errors ignore clusters; drop errors= or cluster=."
                )
            if self.errors == "classical" and self.data.survey is not None:
                raise InputError(
                    "Classical standard errors ignore the survey's design; drop errors=."
                )
            selected = self.graph.tagged("selected")
            measured = [name for name in self.graph.observed if name not in selected]
            self.data.columns([*measured, *self._extra_columns])
            self._check_values(self.read([v for v in self.estimand.variables if v in measured]))
            if (event := self.estimand.event) is not None:
                check_follow_up(self.read([event.time, event.status]), event)
        elif isinstance(self.data, Covariance):
            self.data.covariances(list(self.graph.observed))
        elif isinstance(self.data, Moments):
            self.graph.resolve(self.data.names)
        return self

    def without_fits(self) -> "Problem":
        """Return the same problem with a store of its own, for a fit to keep."""
        twin = copy.copy(self)
        object.__setattr__(twin, "fits", FitStore())
        return twin

    def _check_terms(self) -> None:
        if self.terms is None:
            return
        self.graph.resolve(self.terms.variables)
        if barred := (self.graph.latent | {self.outcome}).intersection(self.terms.variables):
            raise InputError(
                f"terms= is the right side of a regression on measured variables, so it cannot "
                f"name {listing(sorted(barred))}."
            )
        if isinstance(self.data, Summary):
            raise InputError("terms= needs rows of data; a summary holds no curves or products.")

    @property
    def _extra_columns(self) -> tuple[str, ...]:
        """Columns of the data that are no nodes: predictions, a status, and computed terms."""
        supplied = self.estimator.columns if self.estimator else ()
        supplied += (self.estimand.event.status,) if self.estimand.event else ()
        return (*supplied, *(self.terms.columns if self.terms else ()))

    @property
    def outcome(self) -> str:
        return str(self.estimand.outcome)

    @property
    def treatment(self) -> str:
        """The treatment of an estimand that has one."""
        (name,) = self.estimand.treatments
        return name

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(p for relaxation in self.relaxations for p in relaxation.parameters)

    def assumed(self, kind: type[_Kind]) -> tuple[_Kind, ...]:
        """Return the declared assumptions of one kind."""
        return tuple(each for each in self.assumptions if isinstance(each, kind))

    def relaxed(self, kind: type[_Kind]) -> tuple[_Kind, ...]:
        """Return the relaxations of one kind."""
        return tuple(each for each in self.relaxations if isinstance(each, kind))

    def relaxed_at(self, stage: Stage) -> tuple[Relaxation, ...]:
        """Return the relaxations that weaken an assumption of one stage."""
        return tuple(each for each in self.relaxations if self._stage_of(each) == stage)

    def _stage_of(self, relaxation: Relaxation) -> Stage:
        nodes = relaxation.weakens(self.estimand, self.assumptions)
        return min((node.stage for node in nodes), default=Stage.IDENTIFICATION)

    def without(self, *relaxations: Relaxation) -> "Problem":
        """Return the problem less some of its relaxations."""
        kept = tuple(each for each in self.relaxations if each not in relaxations)
        return replace(self, relaxations=kept)

    def swapping(self, old: Relaxation, new: Relaxation) -> "Problem":
        """Return the problem with one relaxation in the place of another."""
        relaxations = tuple(new if each is old else each for each in self.relaxations)
        return replace(self, relaxations=relaxations)

    def in_order(self, names: Sequence[str]) -> list[str]:
        """Return parameters' names in the order in which their relaxations were given."""
        declared = [parameter.name for parameter in self.parameters]
        return sorted(names, key=lambda v: declared.index(v) if v in declared else len(declared))

    @property
    def support(self) -> tuple[float, float]:
        """The declared range of the outcome; infinite if none was declared."""
        ranges = [(-np.inf, np.inf), *((each.lo, each.hi) for each in self.assumed(Support))]
        return max(lo for lo, _ in ranges), min(hi for _, hi in ranges)

    def outcome_range(self, *, binary: bool) -> tuple[float, float]:
        """Return the declared range of the outcome, within 0 and 1 if it is binary."""
        low, high = self.support
        return (max(low, 0.0), min(high, 1.0)) if binary else (low, high)

    @cached_property
    def adjustment(self) -> Adjustment:
        """The adjustment set. Asking for it refuses an invalid one."""
        by_estimator = (
            self.estimator.covariates if self.estimator and self.estimator.adjusts else None
        )
        declared = self.adjust if by_estimator is None else by_estimator
        return choose_adjustment(self.graph, self.estimand.treatments, self.outcome, declared)

    @property
    def covariates(self) -> tuple[str, ...]:
        """The adjustment set, less any variable that the estimand's subgroup holds constant."""
        names = self.adjustment.variables
        given = self.estimand.given
        if given is None or not isinstance(self.data, Data):
            return names
        table = self.table(missing_outcome=True)
        return tuple(v for v in names if v not in given.variables or len(table[v].seen) > 1)

    def baseline(self) -> "Problem":
        """Return the problem at the neutral point of a confounding relaxation.

        A confounder that the graph draws is zero there, unless the study gets around it.
        Restrictions on the true effect are left out, since they need not hold for a biased one.
        """
        if self.identified_otherwise:
            return replace(self, relaxations=())
        kept = tuple(each for each in self.assumptions if each.about_estimation)
        plain = replace(self, relaxations=(), assumptions=kept)
        if self.estimator is not None and not self.estimator.adjusts:
            return plain
        return replace(plain, graph=self.adjustment.graph, adjust=self.adjustment.variables)

    def read(self, names: Sequence[str]) -> Table:
        """Return some columns at all rows, missing values kept."""
        if not isinstance(self.data, Data):
            kind = type(self.data).__name__
            raise Refused(NO_DATA if self.data is None else f"This needs rows of data, not {kind}.")
        table = self.data.table(names)
        columns = dict(table.columns)
        for levels in self.assumed(Levels):
            if levels.variable in columns:
                columns[levels.variable] = columns[levels.variable].restricted(levels.values)
        return replace(table, columns=columns)

    def _check_values(self, table: Table) -> None:
        for name in self.estimand.treatments:
            if name in table.columns and len(seen := table[name].seen) < 2:
                only = (
                    f"is {table[name].label(seen[0])!r} in every row" if len(seen) else "is empty"
                )
                raise InputError(
                    f"The treatment {name!r} {only}, so there is only one arm and nothing to "
                    "compare. Use data with both treated and control units."
                )
        if isinstance(self.estimand, Effect) and self.treatment in table.columns:
            column = table[self.treatment]
            declared = any(each.variable == column.name for each in self.assumed(Levels))
            if not declared and (column.factor or len(column.seen) == 2):
                table.arms(column.name, self.estimand.contrast)
        if self.assumed(Support) and self.outcome in table.columns:
            lo, hi = self.support
            values = table[self.outcome].numbers()
            if (outside := (values < lo) | (values > hi)).any():
                raise InputError(
                    f"{self.outcome!r} runs from {np.nanmin(values):g} to {np.nanmax(values):g}: "
                    f"{outside.sum():,} of its rows lie outside Support({lo:g}, {hi:g}). "
                    "Widen the Support, or correct the data."
                )

    @property
    def outcome_is_missing(self) -> bool:
        """Whether some rows lack the outcome."""
        if not isinstance(self.data, Data) or self.outcome in self.graph.latent:
            return False
        return bool(self.read([self.outcome])[self.outcome].missing.any())

    @property
    def keeps_missing_outcomes(self) -> bool:
        """Whether rows that lack the outcome are analysed, and not dropped."""
        if MissingAtRandom(self.outcome) in self.assumptions or self.relaxed_at(Stage.MISSINGNESS):
            return True
        return bool(self.assumed(Support)) and not self.assumed(CompleteCases)

    def table(
        self,
        covariates: Sequence[str] | None = None,
        *,
        missing_outcome: bool = False,
        whole: bool = False,
    ) -> Table:
        """Return the rows to analyse: ``covariates``, and the measured variables declared anywhere.

        ``covariates`` defaults to the adjustment set. The rows are those of the estimand's
        subgroup, unless ``whole``. Missing values are refused unless an assumption covers them;
        an engine that handles missing outcomes says so with ``missing_outcome``.
        """
        held = tuple(self.adjustment.variables if covariates is None else covariates)
        key = held, missing_outcome, whole
        if key not in self._tables:
            named = [*self.assumptions, *self.relaxations, self.estimator]
            others = [v for each in filter(None, named) for v in each.variables]  # type: ignore[attr-defined]
            others += [v for v in self.estimand.variables if v != self.outcome] + [self.outcome]
            unrecorded = self.graph.latent | self.graph.tagged("selected")
            names = [*sorted(held), *(v for v in others if v not in unrecorded)]
            names += self._extra_columns
            table = self.read(list(dict.fromkeys(names)))
            table = self._cover_gaps(table, held, missing_outcome)
            table = table if whole else self._subgroup(table)
            self._check_values(table)
            self._tables[key] = table
        return self._tables[key]

    def _cover_gaps(self, table: Table, covariates: Sequence[str], missing_outcome: bool) -> Table:
        gaps = {name: c.missing for name, c in table.columns.items() if c.missing.any()}
        if missing_outcome:
            gaps.pop(self.outcome, None)
        if self.assumed(MissingIndicators):
            marked = [v for v in covariates if v in gaps and v not in self.estimand.variables]
            gaps = {name: rows for name, rows in gaps.items() if name not in marked}
            if marked:
                table = table.noting(f"Missing values of {listing(marked)} enter by indicators.")
        if not gaps:
            return table
        counts = ", ".join(
            f"{name!r} ({rows.sum():,} of {len(table):,} rows)" for name, rows in gaps.items()
        )
        dropped = np.any(list(gaps.values()), axis=0)
        if dropped.all():
            raise InputError(f"No row is complete: values are missing in {counts}.")
        if not self.assumed(CompleteCases):
            declared = (*self.assumed(MissingAtRandom), *self.assumed(Support))
            if declared and list(gaps) == [self.outcome]:
                raise Refused(
                    f"Values are missing in {counts}, and the method for this estimand, estimator "
                    f"and relaxation cannot use {listing(declared)} to cover them. explain() says "
                    "why others declined; CompleteCases() drops those rows."
                )
            raise InputError(
                f"Values are missing in {counts}. Say what they mean, with assume=: CompleteCases() "
                "drops those rows, MissingIndicators() covers covariates, and MissingAtRandom or "
                "Support covers an outcome."
            )
        note = f"Dropped {dropped.sum():,} of {len(table):,} rows, for missing {listing(gaps)}."
        return table.take(~dropped).noting(RowsNote(note, missing=gaps))

    def _subgroup(self, table: Table) -> Table:
        given = self.estimand.given
        treatments = self.estimand.treatments
        if given is None:
            return table
        affected = self.graph.descendants(treatments or self.outcome) | self.graph.latent
        if given.intervened or affected.intersection(given.variables):
            raise Refused(
                f"The subgroup {given} is not defined by measured variables that precede the "
                "treatment, so this method cannot estimate the effect within it."
            )
        adjustment = self.adjustment
        held = {*adjustment.variables, *given.variables}
        if treatments and not adjustment.graph.is_adjustment_set(treatments, self.outcome, held):
            raise Refused(f"Selecting the subgroup {given} opens a non-causal path.")
        rows = np.asarray(table.evaluate(given), dtype=bool)
        if not rows.any():
            raise InputError(f"No row is in the subgroup {given}.")
        return table.take(rows)

    def fingerprint(self, *, as_read: bool) -> tuple[int | None, str] | None:
        """Return the number of rows, and a SHA-256 hash of the data that bear on the estimand.

        ``as_read`` adds any other columns that a method has asked for, such as its predictions.
        """
        if not isinstance(self.data, Data):
            digest = hashlib.sha256(repr(self.data).encode()).hexdigest()
            return None if self.data is None else (None, digest)
        named = [*self.estimand.variables, *(v for a in self.assumptions for v in a.variables)]
        nodes = self.graph.ancestors([*named, *(self.adjust or ())])
        nodes |= {name for table in self._tables.values() for name in table.columns if as_read}
        nodes |= {self.estimand.event.status} if self.estimand.event else set()
        table = self.data.table(sorted(nodes - self.graph.latent - self.graph.tagged("selected")))
        return len(table), table.digest()

    @property
    def notes(self) -> tuple[str, ...]:
        """What was done to the rows handed out so far."""
        return tuple(dict.fromkeys(note for table in self._tables.values() for note in table.notes))
