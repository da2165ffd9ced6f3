"""The data as cells, and the probabilities and means that a program takes from them.

Each such statistic is a *factor*, known by its number. The tally gives its estimate, its exact
value, its sampling error, confidence limits, and the quantity that names it in a formula.
"""

from __future__ import annotations

import copy
import math
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse, special

from assumptio.engines.convex.cell_noise import CellRows, covariance_root, in_name_free_order
from assumptio.engines.convex.plan import Plan
from assumptio.engines.convex.structure import Names
from assumptio.engines.convex.variables import Coded, Variable, evaluate, variable
from assumptio.errors import InputError, Refused
from assumptio.inference.design import Arm, SamplingDesign
from assumptio.language.terms import Node, Quantity
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.intersection_bounds import Noise
from assumptio_solvers.rational import fraction

MAX_CELLS = 1_000_000
UNSEEN = -1
_WIDEST = 1e4  # a Support this many times the data's spread is no scale to compute in


@dataclass(frozen=True, eq=False)
class _Family:
    """Statistics of one form. Cell i counts towards ``member[i]``, which is out of ``group[i]``."""

    start: int
    names: Names
    given: Names
    keys: Integers
    first: Integers
    member: Integers
    group: Integers
    tops: Floats
    bottoms: Floats
    mean: bool = False
    event: Node | None = None


class Tally:
    """Cells are the ``strata`` seen, by every level of the ``others``.

    In a program on means the outcome is not among them: each cell has its total instead, measured
    from ``centre`` in units of ``scale``, and ``recorded`` may name a variable that marks gaps.
    """

    def __init__(self, plan: Plan, strata: Names, others: Names) -> None:
        self.plan, self.variables, table = plan, dict(plan.variables), plan.table
        self.on_means, self.recorded = plan.kind == "means", ""
        self.centre, self.scale, self.bounded = 0.0, 1.0, all(map(math.isfinite, plan.support))
        rows: dict[str, Integers] = {}
        if table is None:
            strata, others, count = (), (*strata, *others), 1
        else:
            rows = {v: self.variables[v].codes(table[v].values) for v in (*strata, *others)}
            if self.on_means and table[plan.outcome].missing.any():
                self.recorded = f"{plan.outcome} recorded"
                self.variables[self.recorded] = Variable.listed(self.recorded, (0, 1))
                rows[self.recorded] = (~table[plan.outcome].missing).astype(np.int64)
                others = (*others, self.recorded)
            stratum, first = table.strata(strata)
            count = len(first)
        shape = (count, *(len(self.variables[name]) for name in others))
        self.size = math.prod(shape)
        every = math.prod(len(self.variables[name]) for name in (*strata, *others))
        if self.size > MAX_CELLS or every > 2**62:
            size = self.size if self.size > MAX_CELLS else every
            raise Refused(
                f"The table has {size:,} cells and the limit is {MAX_CELLS:,}; merge levels."
            )
        grid = np.indices(shape).reshape(len(shape), -1)
        self.codes = {name: rows[name][first][grid[0]] for name in strata}
        self.codes |= dict(zip(others, grid[1:], strict=True))
        self._order = (*plan.ordered(plan.graph.order), self.recorded)
        self._families: dict[object, _Family] = {}
        self._groups: dict[Names, tuple[Integers, Integers, Integers]] = {}
        self.count = 1 + len(plan.problem.parameters)
        self._unknown: Floats | None = None
        if table is None:
            from assumptio.engines.convex.moments import fill

            self._choose_units(
                np.array([end for end in plan.support if math.isfinite(end)] or [0.0])
            )
            self.mass, self.totals, self._unknown = fill(self)
            return
        self._cell = np.ravel_multi_index((stratum, *(rows[name] for name in others)), shape)
        self.mass = np.bincount(self._cell, table.sampling.mass, self.size).astype(float)
        self._y = np.zeros(len(table))
        if self.on_means:
            y = table[plan.outcome].numbers()
            self._choose_units(y[~np.isnan(y)])
            self._y = np.nan_to_num((y - self.centre) / self.scale)
        self.totals = np.bincount(self._cell, table.sampling.mass * self._y, self.size).astype(
            float
        )

    def _choose_units(self, y: Floats) -> None:
        (lo, hi), spread = self.plan.support, float(np.ptp(y)) if len(y) else 0.0
        self.bounded = self.bounded and (not spread or hi - lo <= _WIDEST * spread)
        self.centre, spread = (lo, hi - lo) if self.bounded else (float(y.min()), spread or 1.0)
        self.scale = 2.0 ** math.ceil(math.log2(spread or 1.0))  # dividing by it is exact

    def key(self, names: Names, codes: Mapping[str, Any]) -> Any:
        """Number combinations of levels, in order."""
        return reduce(lambda key, v: key * len(self.variables[v]) + codes[v], names, np.int64(0))

    def _numbered(self, names: Names) -> tuple[Integers, Integers, Integers]:
        if names not in self._groups:
            keys = self.key(names, self.codes) + np.zeros(self.size, np.int64)
            self._groups[names] = np.unique(keys, return_index=True, return_inverse=True)
        return self._groups[names]

    def seen(self, names: Names) -> tuple[Integers, dict[str, Integers]]:
        """Return the keys of the combinations that occur, in order, and their levels."""
        keys, first, member = self._numbered(names)
        occurs = np.bincount(member, self.mass) > 0
        return keys[occurs], {name: self.codes[name][first[occurs]] for name in names}

    def _ordered(self, names: Any) -> Names:
        return tuple(v for v in self._order if v in names)

    def _family(self, names: Names, given: Names, mean: bool = False) -> _Family:
        if (tag := (names, given, mean)) not in self._families:
            keys, first, member = self._numbered((*given, *names))
            group = self._numbered(given)[2]
            tops = np.bincount(member, self.totals if mean else self.mass).astype(float)
            bottoms = np.bincount(group, self.mass)[group[first]].astype(float)
            self._families[tag] = _Family(
                self.count, names, given, keys, first, member, group, tops, bottoms, mean
            )
            self.count += len(keys)
        return self._families[tag]

    def _find(self, family: _Family, codes: Mapping[str, Any]) -> Any:
        keys = self.key((*family.given, *family.names), codes)
        at = np.minimum(np.searchsorted(family.keys, keys), len(family.keys) - 1)
        defined = (family.keys[at] == keys) & (family.mean | (family.bottoms[at] > 0))
        return np.where(defined, family.start + at, UNSEEN)

    def probability(self, names: Any, given: Any, codes: Mapping[str, Any]) -> Any:
        """Return the factors P(names | given) at these levels; UNSEEN where nothing is given so."""
        return (
            self._find(self._family(self._ordered(names), self._ordered(given)), codes)
            if names
            else 0
        )

    def mean(self, given: Names, codes: Mapping[str, Any]) -> Any:
        """Return the factors E(outcome | given), in the tally's units; 0 in a cell with no one."""
        return self._find(self._family((), self._ordered(given), mean=True), codes)

    def holds(self, event: Node) -> Mask:
        found = evaluate(event, lambda v: Coded(self.variables[v.args[0]], self.codes[v.args[0]]))
        return np.broadcast_to(found > 0, self.size)

    def event(self, event: Node) -> int:
        """Return the factor that is the probability of an observed event."""
        if event not in self._families:
            inside, zeros = self.holds(event), np.zeros(self.size, np.int64)
            if not (top := self.mass[inside].sum()):
                raise InputError(f"No row is in the subgroup {event}.")
            self._families[event] = _Family(
                self.count, (), (), zeros[:1], zeros[:1], inside - 1, zeros, np.array([top]),
                np.array([self.mass.sum()]), event=event,
            )  # fmt: skip
            self.count += 1
        return self._families[event].start

    def for_display(self) -> Tally:
        """Return a twin that can gain factors, so that a formula leaves a shared model as it was."""
        twin = copy.copy(self)
        twin._families = dict(self._families)
        return twin

    def close(self) -> None:
        """Mark the factors so far as the program's. Later ones, for display, have no noise."""
        self._stated = list(self._families.values())

    def values(self) -> Floats:
        """Return every factor's estimate, with the parameters at 0."""
        head = np.append(1.0, np.zeros(len(self.plan.problem.parameters)))
        parts = (f.tops / np.where(f.bottoms > 0, f.bottoms, 1) for f in self._families.values())
        return np.concatenate([head, *parts])

    def _locate(self, factor: int) -> tuple[_Family, int]:
        families = list(self._families.values())
        family = families[bisect_right(families, factor, key=lambda each: each.start) - 1]
        return family, factor - family.start

    def siblings(self, factor: int) -> list[int]:
        """Return the probabilities that add up to 1 with this one, itself among them."""
        family, at = self._locate(factor)
        groups = family.group[family.first]
        return (
            (family.start + np.flatnonzero(groups == groups[at])).tolist() if family.names else []
        )

    def exact_values(self) -> list[Fraction]:
        """Return :meth:`values` as fractions of the cells' masses, with no rounding."""
        found = [Fraction(1), *[Fraction(0)] * len(self.plan.problem.parameters)]
        mass, totals = (np.array([*map(fraction, a.tolist())]) for a in (self.mass, self.totals))
        for family in self._families.values():
            tops, bottoms = np.zeros(len(family.keys) + 1, object), np.zeros(self.size, object)
            np.add.at(tops, family.member, totals if family.mean else mass)
            np.add.at(bottoms, family.group, mass)
            pairs = zip(tops[:-1], bottoms[family.group[family.first]], strict=True)
            found += [Fraction(top) / (bottom or 1) for top, bottom in pairs]
        return found

    def condition(self, names: Names, codes: Mapping[str, Any]) -> tuple[Node, ...]:
        """Return the event that the variables have these levels, or nothing if there are none."""
        labels = ((v, self.variables[v].labels[codes[v]]) for v in self._ordered(names))
        parts = [Node("==", (variable(v), Node("const", (label,)))) for v, label in labels]
        return (reduce(lambda a, b: Node("&", (a, b)), parts),) if parts else ()

    def quantity(self, factor: int) -> Quantity:
        """Return what a factor stands for. A mean's factor is that, less centre, over scale."""
        family, at = self._locate(factor)
        if family.event is not None:
            return Quantity(Node("P", (family.event,)))
        codes = {name: levels[family.first[at]] for name, levels in self.codes.items()}
        what = (
            (variable(self.plan.outcome),) if family.mean else self.condition(family.names, codes)
        )
        return Quantity(
            Node("E" if family.mean else "P", (*what, *self.condition(family.given, codes)))
        )

    @cached_property
    def _arm(self) -> Integers:
        """Each row's level of what was assigned: the instruments, or else a conditioning treatment.

        The statistics are shares within those levels, so a small one limits the degrees of freedom.
        """
        plan = self.plan
        assert plan.table is not None
        given = {name for family in self._stated for name in family.given}
        treatment = [plan.treatment] * (plan.exchangeable is not None or plan.treatment in given)
        return plan.table.strata(
            [name for name in plan.instruments or treatment if name in plan.table.columns]
        )[0]

    @cached_property
    def _design(self) -> SamplingDesign:
        assert self.plan.table is not None
        problem = self.plan.problem
        table = self.plan.table
        two = self._arm.max() == 1
        arms = tuple(Arm(self._arm == level, " of one arm") for level in (0, 1) if two)
        return SamplingDesign(table.sampling, problem.errors, arms)

    def _noise(self, root: sparse.csr_array, units: float, dof: float) -> Noise:
        head, every, values = (
            1 + len(self.plan.problem.parameters),
            np.arange(self.size),
            self.values(),
        )
        direct, through = [sparse.csr_array((head, 2 * self.size))], [sparse.csr_array((head, 0))]
        totals = [sparse.csr_array((0, 2 * self.size))]
        for family in self._stated:
            count, inside = len(family.keys), family.member >= 0
            inverse = 1 / np.where(family.bottoms > 0, family.bottoms, np.inf)
            where = family.member[inside], every[inside] + self.size * family.mean
            direct.append(sparse.csr_array((inverse[where[0]], where), (count, 2 * self.size)))
            groups = int(family.group.max()) + 1
            shares = values[family.start : family.start + count] * inverse
            through.append(
                sparse.csr_array(
                    (shares, (np.arange(count), family.group[family.first])), (count, groups)
                )
            )
            totals.append(
                sparse.csr_array(
                    (np.ones(self.size), (family.group, every)), (groups, 2 * self.size)
                )
            )
        return Noise(
            sparse.vstack(direct, format="csr"), sparse.block_diag(through, format="csr"),
            sparse.vstack(totals, format="csr"), root, units, dof, self.plan.problem.random_state,
        )  # fmt: skip

    @cached_property
    def noise(self) -> Noise | None:
        """The factors' sampling error, or None if they have none."""
        table = self.plan.table
        if table is None or table.sampling.exact:
            return None
        shares = np.bincount(self._arm, table.sampling.share)
        dof = self._design.dof(1 / shares[self._arm])
        rows = CellRows(self._cell, self._y if self.on_means else None, self.size)
        binary = self.plan.support == (0, 1) and set(np.unique(self._y)) <= {0, 1}
        root = covariance_root(self._design, rows, self._arm, binary=binary)
        root = in_name_free_order(root, self.mass, list(self.codes.values()))
        return self._noise(root, table.sampling.units, dof)

    def undetermined(self, factors: Integers) -> list[Quantity]:
        """Return the statistics among these that the given moments leave open."""
        if self._unknown is None or not self._unknown.size:
            return []
        moves = self._noise(sparse.csr_array(self._unknown), np.inf, np.inf).draws
        return [self.quantity(k) for k in factors.tolist() if np.abs(moves[k]).max() > 1e-7]

    @property
    def guaranteed(self) -> bool:
        """Whether :meth:`box` can give limits that hold in any sample size."""
        assert self.plan.table is not None
        sampling = self.plan.table.sampling
        return (
            sampling.weights is None
            and sampling.cluster is None
            and (self.bounded or not self.on_means)
        )

    def box(self, factors: Integers, tail: float, guaranteed: bool) -> tuple[Floats, Floats]:
        """Return limits on ``factors`` that all hold, but for a chance of twice ``tail``.

        Counts get the limits of Clopper and Pearson (1934). A bounded mean gets Maurer and
        Pontil's (2009) if ``guaranteed``; all else gets normal limits.
        """
        noise, table, values = self.noise, self.plan.table, self.values()
        assert noise is not None
        assert table is not None
        tail /= max(len(factors), 1)
        least, most = values.copy(), values.copy()
        reach = -special.stdtrit(min(noise.dof, 1e9), tail) * noise.draws.std(axis=1)
        counted = table.sampling.weights is None and table.sampling.cluster is None
        top = (self.plan.support[1] - self.centre) / self.scale
        for family in self._stated:
            part, k, n = (
                slice(family.start, family.start + len(family.keys)),
                family.tops,
                family.bottoms,
            )
            if counted and (
                not family.mean or (top == 1 and self.bounded and set(np.unique(self._y)) <= {0, 1})
            ):
                low = np.where(k > 0, special.betaincinv(np.maximum(k, 1), n - k + 1, tail), 0.0)
                high = np.where(
                    k < n, special.betaincinv(k + 1, np.maximum(n - k, 1), 1 - tail), 1.0
                )
            else:
                margin = reach[part]
                if guaranteed:
                    member = family.member[self._cell]
                    squares = table.sampling.mass * (self._y - values[part][member]) ** 2
                    dof, log = np.maximum(n - 1, 1), np.log(2 / tail)
                    margin = np.sqrt(
                        2 * np.bincount(member, squares, len(n)) / dof * log / np.maximum(n, 1)
                    )
                    margin = margin + 7 * top * log / (3 * dof)
                low, high = values[part] - margin, values[part] + margin
                if not family.mean:
                    low, high = np.maximum(low, values[part] / 1000), np.minimum(high, 1)
                elif self.bounded:
                    low, high = np.maximum(low, 0), np.where(n > 0, np.minimum(high, top), top)
            least[part], most[part] = low, high
        return least, most
