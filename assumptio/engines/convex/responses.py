"""The program whose unknowns are the shares of response types (Balke and Pearl 1994).

A type gives each typed variable a table from its parents' levels to its own, so that every
counterfactual follows by looking up. The tables are the digits of the type's number.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from assumptio.engines.convex.cell_statistics import UNSEEN, CellStatistics
from assumptio.engines.convex.layout import Layout
from assumptio.engines.convex.structure import Copy, Names
from assumptio.engines.convex.unknowns import (
    ConstraintRows,
    UnitClasses,
    Unknowns,
    with_probability,
)
from assumptio.engines.convex.variables import Coded, evaluate, variable
from assumptio.errors import Refused
from assumptio.language.terms import Node
from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.cell_programs import AffineForms
from assumptio_solvers.linear_programs import Solver

MAX_CLASSES = 10_000_000
_MOST_SPLIT = 2_000  # unknowns; splitting into blocks takes about as many rows


def _check_classes(count: int) -> None:
    if count > MAX_CLASSES:
        raise Refused(
            f"The program must follow {count:,} classes of units and the limit is "
            f"{MAX_CLASSES:,}; merge levels, or leave out variables."
        )


class Responses(Unknowns):
    """Unknowns P(type | stratum)."""

    name = "P(response type | stratum)"

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        assert layout.structure is not None
        self.structure = structure = layout.structure
        self.sizes = {name: len(layout.variables[name]) for name in structure.parents}
        others = set(structure.parents) - structure.latent - set(structure.strata)
        self.statistics = CellStatistics(layout, structure.strata, structure.ordered(others))
        self.strides = {}
        self.tables = {}
        self.types = 1
        for name in structure.typed:
            settings = math.prod(self.sizes[p] for p in structure.inputs(name))
            self.strides[name] = self.types
            self.tables[name] = self.sizes[name] ** settings
            self.types *= self.tables[name]
        self.keys, self.strata = self.statistics.seen(structure.strata)
        self.size = len(self.keys) * self.types
        self.blocks = structure.blocks() if self.size <= _MOST_SPLIT else [structure.typed]

    def _response(self, name: str, column: Integers, inputs: Mapping[str, Any]) -> Integers:
        setting = self.statistics.key(self.structure.inputs(name), inputs)
        return (
            column
            % self.types
            // (self.strides[name] * self.sizes[name] ** setting)
            % self.sizes[name]
        )

    def classes(self, terms: Sequence[Node], names: Names = ()) -> UnitClasses:
        structure = self.structure
        statistics = self.statistics
        variables = self.layout.variables
        natural = [variable(name) for name in names]
        copies = structure.copies([*terms, *natural])
        own = {copy[1] for copy in copies if copy[0] == "own"}
        context = structure.ordered({*structure.strata, *own.intersection(structure.settled)})
        keys, seen = statistics.seen(context)
        _check_classes(len(keys) * self.types)
        place, kind = np.divmod(np.arange(len(keys) * self.types), self.types)
        codes = {name: each[place] for name, each in seen.items()}
        column = (
            np.searchsorted(self.keys, statistics.key(structure.strata, codes)) * self.types + kind
        )
        state: dict[Copy, Any] = {}
        factors: list[Integers] = []

        def lookup(node: Node) -> Coded:
            return Coded(variables[node.args[0]], state[structure.copy(node, {})])

        for copy in copies:
            how, name, *inputs = copy
            if how == "set":
                state[copy] = np.broadcast_to(
                    variables[name].set_to(inputs[0], lookup), len(column)
                )
                continue
            if name in context:
                state[copy] = codes[name]
                continue
            if name in structure.typed:
                state[copy] = self._response(name, column, {p[1]: state[p] for p in inputs})
                continue
            _check_classes(len(column) * self.sizes[name])
            again, drawn = np.divmod(np.arange(len(column) * self.sizes[name]), self.sizes[name])
            column = column[again]
            factors = [each[again] for each in factors]
            codes = {key: each[again] for key, each in codes.items()}
            state.update({key: each[again] for key, each in state.items()} | {copy: drawn})
            levels = codes | {p[1]: state[p] for p in inputs} | {name: drawn}
            factors.append(statistics.probability([name], structure.conditions(name), levels))
            if (factors[-1] == UNSEEN).any():
                raise Refused(f"The data do not show {name!r} at every level of its causes.")
        codes |= {node.args[0]: lookup(node).codes for node in natural}
        return UnitClasses(
            column, context, codes, [evaluate(term, lookup) for term in terms], factors
        )

    def observes(self, event: Node) -> bool:
        structure = self.structure
        names = set(event.variables)
        fixed = {*structure.strata, *structure.settled}
        firsts = [structure.factors(block)[0] for block in self.blocks if structure.factors(block)]
        exact = [fixed, *({*own, *given} for own, given in firsts if fixed >= set(given))]
        return not event.intervened and any(names <= each for each in exact)

    def _fitted(self, block: Names, factors: list[tuple[Names, Names]]) -> ConstraintRows:
        """Tie a block's types to the product of these conditional probabilities.

        Blocks are independent, so this holds among the units of each type of the other blocks.
        That is the part of their independence that is linear (Sherali and Adams 1990).
        """
        structure = self.structure
        statistics = self.statistics
        shown = tuple(name for own, _ in factors for name in own)
        outside = tuple(v for v in factors[-1][1] if v not in (*shown, *structure.strata))
        shape = (len(self.keys), *(self.sizes[name] for name in (*outside, *shown)))
        stratum, *levels = np.indices(shape).reshape(len(shape), -1)
        codes = {name: each[stratum] for name, each in self.strata.items()}
        codes |= dict(zip((*outside, *shown), levels, strict=True))
        shares = [statistics.probability(own, given, codes) for own, given in factors]
        _check_classes(self.size * math.prod(self.sizes[name] for name in outside))
        grid = (self.size, *shape[1 : 1 + len(outside)])
        column, *levels = np.indices(grid).reshape(len(grid), -1)
        state = dict(zip(outside, levels, strict=True))
        for name in block[: block.index(shown[-1]) + 1]:
            state[name] = self._response(name, column, state)
        row = np.ravel_multi_index(
            (column // self.types, *(state[v] for v in (*outside, *shown))), shape
        )
        defined = np.flatnonzero(np.all(np.not_equal(shares, UNSEEN), axis=0))
        others = [name for name in structure.typed if name not in block]
        if not others:
            form = AffineForms.of(row, column) - AffineForms.of(
                np.arange(len(stratum)), -1, 1.0, *shares
            )
            kept = form if len(defined) == len(stratum) else form.picked(defined)
            return ConstraintRows(kept, len(defined), True)
        kinds = 1
        kind = np.zeros(self.size, np.int64)
        for name in others:
            kind += kinds * (np.arange(self.size) // self.strides[name] % self.tables[name])
            kinds *= self.tables[name]
        _check_classes(len(stratum) * self.types)
        cell, within = np.divmod(np.arange(len(stratum) * self.types), self.types)
        every = stratum[cell] * self.types + within
        whole = AffineForms.of(
            cell * kinds + kind[every], every, 1.0, *(each[cell] for each in shares)
        )
        form = AffineForms.of(row * kinds + kind[column], column) - whole
        last = math.prod(self.sizes[name] for name in factors[-1][0])
        defined = defined[
            defined % last < last - 1
        ]  # each distribution's last cell follows from the others
        rows = (defined[:, None] * kinds + np.arange(kinds)).ravel()
        return ConstraintRows(form.picked(rows), len(rows), True)

    def data(self) -> list[ConstraintRows]:
        forms = [self.whole(self.types)]
        for block in self.blocks:
            factors = self.structure.factors(block)
            forms += [self._fitted(block, factors[:stop]) for stop in range(1, len(factors) + 1)]
        return forms

    def frame(self, x: Floats, solver: Solver | None) -> pd.DataFrame:
        structure = self.structure
        classes = self.classes([], tuple(structure.parents))
        factors = [
            self.statistics.probability(classes.context, (), classes.codes),
            *classes.factors,
        ]
        values = self.statistics.values()
        share = math.prod((values[each] for each in factors), start=x[classes.column])
        kept = share > 0
        columns = self._labels({name: classes.codes[name][kept] for name in structure.parents})
        for name in structure.typed:
            inputs = structure.inputs(name)
            for setting in product(*(range(self.sizes[p]) for p in inputs)) if inputs else ():
                levels = dict(zip(inputs, setting, strict=True))
                node = variable(
                    name, {p: self.layout.variables[p].labels[at] for p, at in levels.items()}
                )
                columns[str(node)] = self._labelled(
                    name, self._response(name, classes.column[kept], levels)
                )
        return with_probability(columns, share[kept])
