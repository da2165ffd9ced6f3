"""Programs whose unknowns describe the potential outcomes within cells of strata by treatment."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from assumptio.engines.convex.plan import Plan
from assumptio.engines.convex.structure import Names
from assumptio.engines.convex.tally import Tally
from assumptio.engines.convex.units import Rows, Slots, Units, with_probability
from assumptio.engines.convex.variables import Coded, evaluate
from assumptio.language.terms import Node
from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.cell_programs import Form
from assumptio_solvers.linear_programs import Solver


class _Cells(Units):
    def __init__(self, plan: Plan, others: Names) -> None:
        super().__init__(plan)
        self.tally = Tally(plan, plan.strata, others)
        self.arms = len(plan.variables[plan.treatment])

    def _arm(self, node: Node, codes: dict[str, Integers]) -> Any:
        """Return the level of the treatment under which a tree takes the outcome."""
        treatment = self.plan.treatment
        if not node.children:
            return codes[treatment]
        return self.plan.variables[treatment].code(node.children[0].args[0])


class Means(_Cells):
    """Unknowns E[Y(t); cell | stratum], in the tally's units (Manski and Pepper 2000)."""

    name = "E[Y(t); treatment | stratum], scaled"

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan, (plan.treatment,))
        tally = self.tally
        self.free = not tally.bounded
        # A cell with no one may hold some in the population, but is of use only if Y is bounded.
        self.names = tuple(tally.codes)
        stratum = np.broadcast_to(tally.key(plan.strata, tally.codes), tally.size)
        occurs = np.isin(stratum, tally.seen(plan.strata)[0])
        kept = np.flatnonzero((tally.mass > 0) | (tally.bounded & occurs))
        self.codes = {name: codes[kept] for name, codes in tally.codes.items()}
        self.cells, self.size = len(kept), len(kept) * self.arms
        self.columns = np.arange(self.size).reshape(self.cells, self.arms)
        self.share = tally.probability(set(self.names) - set(plan.strata), plan.strata, self.codes)
        self.stratum = tally.probability(plan.strata, (), self.codes)

    def slots(self, terms: Sequence[Node], names: Names = ()) -> Slots:
        """A class for each unknown holds a term's slope, and one for each cell its intercept."""
        cell, arm = np.divmod(np.arange(self.cells * (self.arms + 1)), self.arms + 1)
        codes, fixed = {name: each[cell] for name, each in self.codes.items()}, arm == self.arms

        def value(term: Node, own: float, other: float) -> Any:
            def lookup(node: Node) -> Any:
                if (name := node.args[0]) != self.plan.outcome:
                    return Coded(self.plan.variables[name], codes[name])
                return np.where(arm == self._arm(node, codes), own, other)

            return evaluate(term, lookup)

        centre, scale = self.tally.centre, self.tally.scale
        values = [
            np.where(fixed, value(t, centre, centre), scale * (value(t, 1, 0) - value(t, 0, 0)))
            for t in terms
        ]
        column = np.where(fixed, -1, cell * self.arms + arm)
        return Slots(
            column, self.plan.strata, codes, values, [np.where(fixed, self.share[cell], 0)]
        )

    def data(self) -> list[Rows]:
        tally, plan = self.tally, self.plan
        seen = np.flatnonzero(self.codes.get(tally.recorded, np.ones(self.cells)))
        row, own = np.arange(len(seen)), self.columns[seen, self.codes[plan.treatment][seen]]
        mean = tally.mean(self.names, self.codes)[seen]
        found = [
            Rows(Form.of(row, own) - Form.of(row, -1, 1, self.share[seen], mean), len(seen), True)
        ]
        others = np.setdiff1d(self.columns, own)
        row, share = np.arange(len(others)), self.share[others // self.arms]
        for end, sign in zip(plan.support, (1, -1), strict=True):
            if math.isfinite(end) and (self.free or sign < 0):
                ends = (
                    Form.of(row, -1, each / tally.scale, share) for each in (end, -tally.centre)
                )
                found.append(Rows((Form.of(row, others) - Form.sum(list(ends))) * sign, len(row)))
        return found

    def frame(self, x: Floats, solver: Solver | None) -> pd.DataFrame:
        values = self.tally.values()
        share = values[self.share]
        means = x[self.columns] / np.where(share > 0, share, 1)[:, None]
        means = self.tally.centre + self.tally.scale * means
        named = {f"E({node})": each for node, each in zip(self.potential(), means.T, strict=True)}
        return with_probability(self._labels(self.codes) | named, share * values[self.stratum])


class Outcomes(_Cells):
    """Unknowns P(treatment, Y(0), Y(1), ... | stratum)."""

    name = "P(treatment, potential outcomes | stratum)"

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan, (plan.treatment, plan.outcome))
        self.levels = len(plan.variables[plan.outcome])
        self.kinds = self.levels**self.arms
        self._lay_out()

    def _lay_out(self) -> None:
        self.context = self.plan.strata
        keys, strata = self.tally.seen(self.context)
        self.size = len(keys) * self.arms * self.kinds
        self.cell, self.kind = np.divmod(np.arange(self.size), self.kinds)
        self.codes = {name: codes[self.cell // self.arms] for name, codes in strata.items()}
        self.codes[self.plan.treatment] = self.cell % self.arms

    def _under(self, arm: Any, kind: Integers) -> Integers:
        return kind // self.levels**arm % self.levels

    def slots(self, terms: Sequence[Node], names: Names = ()) -> Slots:
        def lookup(node: Node) -> Coded:
            name = node.args[0]
            if name != self.plan.outcome:
                return Coded(self.plan.variables[name], self.codes[name])
            return Coded(
                self.plan.variables[name], self._under(self._arm(node, self.codes), self.kind)
            )

        values = [evaluate(term, lookup) for term in terms]
        return Slots(np.arange(self.size), self.context, self.codes, values)

    def _observed(self, strata: Names) -> Rows:
        """Return minus P(treatment, outcome | strata), for each cell of the strata seen."""
        plan, (keys, seen) = self.plan, self.tally.seen(strata)
        stratum, arm, y = np.indices((len(keys), self.arms, self.levels)).reshape(3, -1)
        codes = {name: each[stratum] for name, each in seen.items()} | {
            plan.treatment: arm,
            plan.outcome: y,
        }
        shares = self.tally.probability((plan.treatment, plan.outcome), strata, codes)
        return Rows(Form.of(np.arange(len(y)), -1, -1.0, shares), len(y), True)

    def data(self) -> list[Rows]:
        observed = self._observed(self.context)
        row = self.cell * self.levels + self._under(self.cell % self.arms, self.kind)
        fitted = observed.form + Form.of(row, np.arange(self.size))
        return [self.whole(self.arms * self.kinds), Rows(fitted, observed.count, True)]

    def _outcomes(self, kind: Integers) -> dict[str, Any]:
        return {
            str(node): self._labelled(self.plan.outcome, self._under(arm, kind))
            for arm, node in enumerate(self.potential())
        }

    def frame(self, x: Floats, solver: Solver | None) -> pd.DataFrame:
        share = self.tally.values()[self.tally.probability(self.context, (), self.codes)]
        natural = {self.plan.outcome: self._under(self.cell % self.arms, self.kind)}
        columns = self._labels(self.codes | natural) | self._outcomes(self.kind)
        return with_probability(columns, share * x[: self.size])


class Generated(Outcomes):
    """Unknowns P(Y(0), Y(1), ... | stratum); each stands for every response to the instruments."""

    name = "P(potential outcomes | stratum)"

    def _lay_out(self) -> None:
        tally, self.context = self.tally, self.plan.instrument_strata
        keys, strata = tally.seen(self.context)
        self.size = len(keys) * self.kinds
        self.cell, self.kind = np.divmod(np.arange(self.size), self.kinds)
        self.codes = {name: codes[self.cell] for name, codes in strata.items()}
        self.blocks = (*self.context, *self.plan.instruments)
        blocks, self.settings = tally.seen(self.blocks)
        count = len(blocks)
        owner = np.broadcast_to(
            np.searchsorted(keys, tally.key(self.context, self.settings)), count
        )
        self.block = np.full((len(keys), np.bincount(owner).max()), -1)
        self.block[owner, np.arange(count) - np.searchsorted(owner, owner)] = np.arange(count)
        block, arm = self.block[self.cell][:, :, None], np.arange(self.arms)
        rows = (block * self.arms + arm) * self.levels + self._under(arm, self.kind[:, None, None])
        self.choices = np.where(block < 0, -1, rows)

    def data(self) -> list[Rows]:
        return [self.whole(self.kinds), self._observed(self.blocks)]

    def frame(self, x: Floats, solver: Solver | None) -> pd.DataFrame:
        assert solver is not None
        owners, picks, masses = solver.chosen()
        masses = masses * x[: self.size].sum() / masses.sum()  # a ratio's columns are rescaled
        block = self.block[self.cell[owners]]
        unit, place = np.nonzero((block >= 0) & (masses > 0)[:, None])
        codes = {name: each[block[unit, place]] for name, each in self.settings.items()}
        share = self.tally.values()[self.tally.probability(self.blocks, (), codes)]
        arm, kind = picks[unit, place], self.kind[owners[unit]]
        codes |= {self.plan.treatment: arm, self.plan.outcome: self._under(arm, kind)}
        return with_probability(self._labels(codes) | self._outcomes(kind), share * masses[unit])
