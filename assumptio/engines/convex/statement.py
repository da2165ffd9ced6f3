"""Write a plan's target and assumptions as the rows of a program."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from assumptio.engines.convex import layout
from assumptio.engines.convex.cells import Generated, Means, Outcomes
from assumptio.engines.convex.plan import Plan
from assumptio.engines.convex.quantities import NotLinear, convex_pieces, ratio_of
from assumptio.engines.convex.responses import Responses
from assumptio.engines.convex.structure import Names
from assumptio.engines.convex.units import Rows, Units
from assumptio.engines.convex.variables import Variable, variable
from assumptio.errors import InputError, Refused, listing
from assumptio.language.assumptions.base import Assumption
from assumptio.language.assumptions.shape import (
    MIV,
    MTR,
    MTS,
    Always,
    MeanIndependent,
    Monotone,
    Restrict,
)
from assumptio.language.estimands import Effect
from assumptio.language.terms import Node
from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.cell_programs import DIVISOR, FIRST_ROW, Form, Gate, Template

MOST_ODDS = 1e6  # the solver cannot hold 1 / Lambda beyond it
_MOST_SLACK = 1e9  # in a row's own units; a row with more is dropped, which only widens the set
_UNITS = {"means": Means, "outcomes": Outcomes, "generated": Generated, "types": Responses}


@dataclass(frozen=True)
class Curved:
    """``excess <= slack``, not linear in the E and P terms that ``columns`` hold."""

    excess: Node
    columns: dict[Node, int]
    slack: int | None


class Statement:
    """A plan's program, as a ``template``. ``blocks`` names what each range of its rows says."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.units: Units = _UNITS[plan.kind](plan)  # type: ignore[abstract]
        self.tally = self.units.tally
        self.blocks: list[tuple[str, range]] = []
        self.curved: list[Curved] = []
        self._forms: list[Form] = []
        self._equal: list[bool] = []
        self._gates: list[Gate] = []
        self._free = [self.units.free] * self.units.size
        for rows in self.units.data():
            self._add("the data", rows)
        self._state_graph()
        for rule, position in plan.rules.items():
            self._state(rule, None if position is None else position + 1)
        for node, value in plan.known:
            top, bottom = ratio_of(self.units, Node("-", (node, Node("const", (value,)))))
            self._add(f"{node} = {value:g}", Rows(top, 1, True))
        try:
            top, bottom = ratio_of(self.units, plan.target)
        except NotLinear:
            raise Refused(
                f"{plan.target} is neither linear in the E and P terms nor a ratio of two that are."
            ) from None
        if bottom is not None and self.curved:
            raise Refused("A Restrict that is not linear needs an estimand that is not a ratio.")
        forms = [top, *([] if bottom is None else [bottom.shifted(DIVISOR)]), *self._forms]
        self.template = Template(
            Form.sum(forms), np.array(self._equal), np.array(self._free), bottom is not None,
            tuple(self._gates), self.units.choices,
        )  # fmt: skip
        self.tally.close()
        self._values = self.tally.values()
        self.first_statistic = 1 + len(plan.problem.parameters)
        used = np.flatnonzero(np.bincount(self.template.plain_factors.ravel(), minlength=1))
        self.statistics = used[used >= self.first_statistic]
        if absent := self.tally.undetermined(self.statistics):
            raise Refused(f"This needs {listing(absent, 4)}; add to the Moments what gives them.")

    def values(self, point: Floats) -> Floats:
        """Return every factor's value at a point."""
        values = self._values.copy()
        values[1 : self.first_statistic] = point
        return values

    def _add(self, label: object, rows: Rows, slack: int | None = None) -> range:
        """Add rows, scaled to coefficients near 1, and loosened by the factor ``slack``."""
        added, form = range(len(self._equal), len(self._equal) + rows.count), rows.form
        largest = np.abs(form.coefficient[form.column >= 0]).max(initial=0.0) or 1.0
        scale = 2.0 ** round(math.log2(largest))
        if slack is not None:
            form += Form.of(np.arange(rows.count), -1, 1.0, slack)
            self._gates.append(Gate(added, slack, 0.0, max(_MOST_SLACK * scale, 1.0)))
        self._forms.append((form * (1 / scale)).shifted(FIRST_ROW + added.start))
        self._equal += [rows.equal] * rows.count
        self.blocks.append((str(label), added))
        return added

    def _columns(self, count: int, free: bool = False) -> Integers:
        self._free += [free] * count
        return np.arange(len(self._free) - count, len(self._free))

    def _pairs(
        self, given: Names, varying: Names, every: bool = False
    ) -> tuple[Integers, Integers]:
        """Return the groups that are neighbours, or all pairs, within each level of ``given``."""
        keys, _ = self.tally.seen((*given, *varying))
        within = keys // math.prod(len(self.plan.variables[name]) for name in varying)
        steps = range(1, int(np.unique(within, return_counts=True)[1].max()) if every else 2)
        lower = [np.flatnonzero(within[step:] == within[:-step]) for step in steps]
        upper = [each + step for each, step in zip(lower, steps, strict=True)]
        return np.concatenate([keys[:0], *lower]), np.concatenate([keys[:0], *upper])

    def _steps(self, given: Names, varying: Names, every: bool = False) -> Rows:
        """Return the rise in each potential outcome's mean from one group to another."""
        lower, upper = self._pairs(given, varying, every)
        means = [self.units.mean(node, by=(*given, *varying)) for node in self.units.potential()]
        rises = [
            (m.picked(upper) - m.picked(lower)).shifted(t * len(lower)) for t, m in enumerate(means)
        ]
        return Rows(Form.sum(rises), len(lower) * len(means))

    def _laws(self, given: Names, varying: Names) -> tuple[Form, Form, int]:
        """Return the potential outcomes' joint law in each group, and in the next one."""
        outcome, potential = self.plan.variables[self.plan.outcome], self.units.potential()
        by, levels = (*given, *varying), outcome.labels
        tests = [Node("==", (node, Node("const", (y,)))) for node in potential for y in levels]
        slots = self.units.slots(tests, by)
        kinds, kind = len(levels) ** len(potential), np.zeros(len(slots.column), np.int64)
        for start in range(0, len(tests), len(levels)):
            kind = kind * len(levels) + np.argmax(slots.values[start : start + len(levels)], axis=0)
        law = self.units.form(slots, 1.0, by, kind, kinds)
        lower, upper = (
            (each[:, None] * kinds + np.arange(kinds)).ravel()
            for each in self._pairs(given, varying)
        )
        return law.picked(lower), law.picked(upper), len(lower)

    def _independent(self, label: str, given: Names, varying: Names) -> None:
        if self.plan.kind == "means":
            steps = self._steps(given, varying)
            self._add(label, Rows(steps.form, steps.count, True))
        else:
            lower, upper, count = self._laws(given, varying)
            self._add(label, Rows(upper - lower, count, True))

    def _state_graph(self) -> None:
        plan = self.plan
        if plan.odds is not None:
            self._limit_odds(plan.odds + 1)
        elif plan.exchangeable is not None:
            self._independent("no confounding", plan.exchangeable, (plan.treatment,))
        if plan.kind != "types" and plan.outcome not in plan.graph.descendants(plan.treatment):
            for rule in (MTR(), MTR(decreasing=True)):  # with no path, a unit has one outcome
                self._state(rule, None)
        if plan.instruments and plan.kind in ("means", "outcomes"):
            loose = tuple(z for z, _ in layout.doubted(plan))
            if firm := tuple(z for z in plan.instruments if z not in loose):
                self._independent("the instrument", (*plan.instrument_strata, *loose), firm)

    def _limit_odds(self, odds: int) -> None:
        plan, tally = self.plan, self.tally
        given = plan.exchangeable or ()
        control, treated, count = self._laws(given, (plan.treatment,))
        for one, other in ((control, treated), (treated, control)):
            rows = self._add("the MSM", Rows(one - other.times(~odds), count))
            self._gates.append(Gate(rows, odds, 1.0, MOST_ODDS))
        # What is left of any finite limit: an outcome that one arm never shows, the other lacks.
        outcome, forms = plan.variables[plan.outcome], []
        for arm, node in enumerate(self.units.potential()):
            slots = self.units.slots(
                [Node("==", (node, Node("const", (y,)))) for y in outcome.labels], given
            )
            codes = {
                **slots.codes,
                plan.treatment: arm,
                plan.outcome: np.argmax(slots.values, axis=0),
            }
            shown = tally.probability([plan.outcome], (*given, plan.treatment), codes)
            forms.append(
                Form.of(0, slots.column, -1.0 * ((shown >= 0) & (tally.values()[shown] == 0)))
            )
        rows = self._add("the MSM", Rows(Form.sum(forms), 1))
        self._gates.append(Gate(rows, odds, np.nextafter(MOST_ODDS, np.inf), sys.float_info.max))

    def _state(self, rule: Assumption, slack: int | None) -> None:
        plan, pair = self.plan, layout.edge(self.plan, rule)
        if isinstance(rule, MTS | MIV | MeanIndependent):
            self._state_means(rule, slack)
        elif isinstance(rule, Restrict):
            self._restrict(rule, slack)
        elif isinstance(rule, Always):
            self._limit_share(rule, [Node("~", (rule.event,))], slack)
        elif pair is not None:
            if isinstance(rule, MTR | Monotone):
                plan.variables[pair[0]].check_order()
                in_means = plan.kind == "means" or isinstance(plan.problem.estimand, Effect)
                if in_means and pair[1] == plan.outcome:
                    self._check_outcome_rises_with_numbers(rule)
            if plan.kind != "means":
                self._limit_share(rule, self._breaches(rule, *pair), slack)
            elif isinstance(rule, MTR | Monotone):
                self._respond_in_means(rule, slack)
            else:
                assert slack is not None
                self._exclude_in_means(rule, pair[0], slack)

    def _check_outcome_rises_with_numbers(self, rule: Assumption) -> None:
        plan = self.plan
        if plan.outcome in plan.variables:
            plan.variables[plan.outcome].check_rises_with_numbers(rule)
        elif plan.table is not None:  # a program on means lists no levels of the outcome
            Variable.of(plan.table[plan.outcome]).check_rises_with_numbers(rule)

    def _state_means(self, rule: MTS | MIV | MeanIndependent, slack: int | None) -> None:
        varying = self.plan.treatment if isinstance(rule, MTS) else rule.variable
        if varying == self.plan.outcome or self.plan.outcome in self.plan.given(rule):
            raise InputError(f"{rule!r} cannot name the outcome.")
        level = isinstance(rule, MeanIndependent)
        steps = self._steps(self.plan.given(rule), (varying,), every=level and slack is not None)
        if not isinstance(rule, MeanIndependent):
            self.plan.variables[varying].check_order()
            self._add(rule, Rows(steps.form * (-1 if rule.decreasing else 1), steps.count), slack)
        elif slack is None:
            self._add(rule, Rows(steps.form, steps.count, True))
        else:
            for sign in (1, -1):
                self._add(rule, Rows(steps.form * sign, steps.count), slack)

    def _breaches(self, rule: Assumption, cause: str, effect: str) -> list[Node]:
        """Return the events by any of which a unit breaks a rule on how ``effect`` responds."""
        structure, variables, others = self.plan.structure, self.plan.variables, tuple[str, ...]()
        if structure is not None:
            path = structure.between(cause, effect)
            if not path:
                raise InputError(f"{rule!r} says nothing: {cause!r} does not affect {effect!r}.")
            if cause in structure.parents[effect] and not isinstance(rule, MTR):
                path = {effect}
            varied = {p for v in path for p in structure.inputs(v)} - path - {cause}
            # A unit keeps its own covariates, whether or not the layout makes them strata.
            own = (
                varied if isinstance(rule, MTR) else set(structure.settled) - {self.plan.treatment}
            )
            varied -= own - {z for z, _ in layout.doubted(self.plan)}
            others = structure.ordered(varied)
        op = (">" if rule.decreasing else "<") if isinstance(rule, MTR | Monotone) else "!="
        found = []
        for setting in product(*(variables[name].labels for name in others)):
            held = dict(zip(others, setting, strict=True))
            responses = [
                variable(effect, held | {cause: level}) for level in variables[cause].labels
            ]
            found += [Node(op, (after, before)) for before, after in pairwise(responses)]
        return found

    def _limit_share(self, rule: Assumption, breaches: list[Node], slack: int | None) -> None:
        slots = self.units.slots(breaches)
        broken = np.any(np.broadcast_arrays(0 * slots.column, *slots.values), axis=0)
        if slack is None and not slots.factors:
            self._add(rule, Rows(Form.of(0, np.unique(slots.column[broken]), -1.0), 1))
        else:
            self._add(rule, Rows(self.units.form(slots, -1.0 * broken), 1), slack)

    def _reach(self, rule: Assumption, rows: Rows, shares: Integers, slack: int) -> None:
        """Add rows on means, each loosened by a share of units times the outcome's range."""
        lo, hi = self.plan.support
        if math.isinf(hi - lo):  # the least share of units can then move a mean anywhere
            self._gates.append(Gate(self._add(rule, rows), slack, 0.0, 0.0))
        else:
            self._add(
                rule, Rows(rows.form + Form.of(np.arange(rows.count), shares, hi - lo), rows.count)
            )

    def _respond_in_means(self, rule: MTR | Monotone, slack: int | None) -> None:
        units = self.units
        assert isinstance(units, Means)
        pairs = np.triu_indices(units.arms, 1)
        if slack is None:
            pairs = np.arange(units.arms - 1), np.arange(1, units.arms)
        before, after = (units.columns[:, each].ravel() for each in pairs)
        row, sign = np.arange(len(before)), -1 if rule.decreasing else 1
        rises = Rows(
            (Form.of(row, after) - Form.of(row, before)) * (sign * self.tally.scale), len(row)
        )
        if slack is None:
            self._add(rule, rises)
            return
        shares = self._columns(units.cells)
        self._reach(rule, rises, shares[before // units.arms], slack)
        self._add(rule, Rows(Form.of(0, shares, -1.0, units.stratum), 1), slack)
        self.plan.doubts.append(
            f"The units that break {rule!r} may move by the outcome's whole range."
        )

    def _exclude_in_means(self, rule: Assumption, instrument: str, slack: int) -> None:
        plan, tally = self.plan, self.tally
        given = (*plan.instrument_strata, *(z for z in plan.instruments if z != instrument))
        steps, (lower, _) = (
            self._steps(given, (instrument,), True),
            self._pairs(given, (instrument,), True),
        )
        keys, strata = tally.seen(plan.instrument_strata)
        groups = tally.seen((*given, instrument))[1]
        stratum = np.searchsorted(
            keys, tally.key(plan.instrument_strata, groups) + 0 * groups[instrument]
        )
        shares = self._columns(len(keys))
        for sign in (1, -1):
            rows = Rows(steps.form * sign, steps.count)
            self._reach(rule, rows, np.resize(shares[stratum[lower]], steps.count), slack)
        weights = tally.probability(plan.instrument_strata, (), strata)
        self._add(rule, Rows(Form.of(0, shares, -1.0, weights), 1), slack)

    def _restrict(self, rule: Restrict, slack: int | None) -> None:
        excess = Node("-", (rule.inequality.smaller, rule.inequality.larger))
        try:
            top, bottom = ratio_of(self.units, excess, positive=True)
        except NotLinear:
            self._restrict_convex(rule, excess, slack)
            return
        if bottom is None or slack is None:
            self._add(rule, Rows(top * -1, 1), slack)
        else:
            rows = self._add(rule, Rows(bottom.times(slack) - top, 1))
            self._gates.append(Gate(rows, slack, 0.0, _MOST_SLACK))

    def _restrict_convex(self, rule: Restrict, excess: Node, slack: int | None) -> None:
        try:
            parts = convex_pieces(self.units, excess)
        except NotLinear:
            from assumptio.engines.convex.stated import check_convex

            measures = list(dict.fromkeys(n for n in excess.walk() if n.op in ("E", "P")))
            columns = dict(
                zip(measures, self._columns(len(measures), free=True).tolist(), strict=True)
            )
            for node, column in columns.items():
                top, bottom = ratio_of(self.units, node)
                if bottom is not None:
                    raise Refused(
                        f"In {rule!r}, {node} is a ratio; compare it with a number alone."
                    ) from None
                self._add(rule, Rows(top - Form.of(0, column), 1, True))
            self.curved.append(check_convex(Curved(excess, columns, slack), rule))
        else:
            stacked = Form.sum([part.shifted(row) for row, part in enumerate(parts)])
            self._add(rule, Rows(stacked * -1, len(parts)), slack)
