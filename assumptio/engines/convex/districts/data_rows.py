"""The rows that tie each district's responses to the cells, and those of its inner independences.

**Cells.** Take a group of districts, and set the parents outside it. The chance that its measured
variables then take given levels is the product of their probabilities given their Markov pillows (Tian
and Pearl 2002). On the other side of the row, any latent variables are summed over.

**Selection.** Let s be the selected node, a its parents, and p the distribution in the sample. If s has
no hidden cause, the population has P(v) = p(v | a) P(a), and P(a) P(s = 1 | a) = p(a) P(s = 1). Otherwise
P(v, s = 1) = p(v) P(s = 1). The first form takes far less search. P(a) and P(s = 1) are further unknowns.

**Independence.** Each part of a district that shares no hidden cause with the others gets a distribution
of its own. The district's distribution of those parts' responses is then the product of theirs.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from assumptio.engines.convex.cell_statistics import UNSEEN, CellStatistics
from assumptio.engines.convex.districts.conjunctions import Conjunctions
from assumptio.engines.convex.districts.hidden_causes import independent_parts, is_nested
from assumptio.engines.convex.districts.limits import check_count
from assumptio.engines.convex.structure import Names
from assumptio.engines.convex.unknowns import ConstraintRows
from assumptio_solvers.arrays import Integers
from assumptio_solvers.cell_programs import AffineForms

_MOST_TYPES = 256  # rows that make whole response tables independent
_MOST_PATHS = 1_024  # rows that make single responses independent
_SHARE_SELECTED = ("\0share selected",)
_CAUSES_OF_SELECTION = ("\0causes of selection",)
Read = list[tuple[Integers, Integers]]


def _stacked(parts: Sequence[ConstraintRows]) -> ConstraintRows:
    starts = np.cumsum([0, *(part.count for part in parts)])
    forms = [part.form.shifted(start) for part, start in zip(parts, starts, strict=False)]
    return ConstraintRows(
        AffineForms.sum([AffineForms.of(0, -1, 0.0), *forms]), int(starts[-1]), True
    )


class DataRows:
    """Writes those rows. ``inexact`` then lists the districts whose independence they do not exhaust."""

    def __init__(self, statistics: CellStatistics, conjunctions: Conjunctions) -> None:
        self.statistics = statistics
        self.conjunctions = conjunctions
        self.mechanisms = mechanisms = conjunctions.mechanisms
        self.structure = structure = mechanisms.structure
        self.inexact: list[Names] = []
        self.causes: Names = ()
        self.by_weights = False
        if (selected := mechanisms.selected) is not None:
            causes = structure.parents[selected]
            alone = len(mechanisms.district(selected)) == 1
            self.by_weights = alone and structure.latent.isdisjoint(causes)
            self.causes = causes if self.by_weights else ()
            self._share_entry = conjunctions.new_entry(2)
            self._causes_entry = conjunctions.new_entry(self._combinations(self.causes))

    def stated(self) -> list[ConstraintRows]:
        """Return the rows of the cells, and then all others."""
        cells = [rows for group in self.mechanisms.groups for rows in self._of_group(group)]
        others = list(self._of_selection())
        parts: dict[Names, Names] = {}
        for district in self.mechanisms.blocks:
            others += self._independences(district, district, parts)
        others += (rows for part, whole in parts.items() for rows in self._of_part(part, whole))
        if not self.mechanisms.blocks:  # a solver needs one unknown, so give it the number 1
            literal = np.array(self.conjunctions.new_entry(1)), np.array(0)
            one = AffineForms.of(0, self.conjunctions.columns(1, {("\0one",): [literal]}))
            others.append(ConstraintRows(one - AffineForms.of(0, -1), 1, True))
        return [_stacked(cells), _stacked(others)]

    def share_selected(self, count: int = 1) -> Integers:
        """Return columns that stand for P(s = 1)."""
        literal = np.array(self._share_entry), np.array(1)
        return self.conjunctions.columns(count, {_SHARE_SELECTED: [literal]})

    def _combinations(self, names: Names) -> int:
        return math.prod(self.mechanisms.sizes[name] for name in names)

    def _grid(self, names: Names) -> tuple[int, dict[str, Integers]]:
        """Return the number of combinations of levels, and each variable's level in each."""
        check_count(count := self._combinations(names))
        levels = np.indices([self.mechanisms.sizes[name] for name in names]).reshape(-1, count)
        return count, dict(zip(names, levels, strict=True))

    def _with_parents(self, names: Names) -> Names:
        return self.structure.ordered(
            {*names, *(p for v in names for p in self.structure.parents[v])}
        )

    def _path(self, names: Names, levels: Mapping[str, Integers]) -> Read:
        return [(self.mechanisms.entry(name, levels), levels[name]) for name in names]

    def _pillows(self, names: Names, levels: Mapping[str, Integers]) -> list[Integers]:
        pillows = self.mechanisms.pillows
        return [self.statistics.probability([name], pillows[name], levels) for name in names]

    def _of_group(self, group: Names) -> Iterator[ConstraintRows]:
        """Yield the whole group's rows. Its first variables get their own if those can say more."""
        mechanisms = self.mechanisms
        measured = [name for name in group if name in mechanisms.pillows]
        if not measured:
            return
        stops = [group.index(name) + 1 for name in measured]
        if mechanisms.selected in group:
            first = group.index(mechanisms.before_selection[-1]) + 1
            stops = [first, *(stop for stop in stops if stop > first)]
        rows, complete = self._of_cells(group[: stops[-1]])
        yield rows
        if not complete or mechanisms.latent.intersection(group):
            yield from (self._of_cells(group[:stop])[0] for stop in stops[:-1])

    def _of_cells(self, members: Names) -> tuple[ConstraintRows, bool]:
        """Return the rows of some variables' cells, and whether the data define every one."""
        mechanisms = self.mechanisms
        selected = mechanisms.selected if mechanisms.selected in members else None
        names = tuple(name for name in self._with_parents(members) if name != selected)
        shown = tuple(name for name in names if name in mechanisms.pillows)
        count, levels = self._grid(names)
        if selected is not None:
            levels[selected] = np.full(count, self.statistics.variables[selected].code(1))
        read: dict[Names, Read] = {}
        for name in members:
            if name != selected or not self.by_weights:
                read.setdefault(mechanisms.district(name), []).extend(self._path((name,), levels))
        model = AffineForms.of(
            mechanisms.setting(shown, levels), self.conjunctions.columns(count, read)
        )

        cells, levels = self._grid(shown)
        observed = tuple(name for name in members if name in shown)
        column: Integers | int = -1
        if selected is None:
            factors = self._pillows(observed, levels)
        else:
            early = [name for name in observed if name in mechanisms.before_selection]
            factors = self._pillows(tuple(name for name in observed if name not in early), levels)
            factors.append(self._given_causes(early, levels) + np.zeros(cells, np.int64))
            column = self._causes(cells, levels) if self.by_weights else self.share_selected(cells)
        defined = np.flatnonzero(np.all(np.not_equal(factors, UNSEEN), axis=0))
        form = (model - AffineForms.of(np.arange(cells), column, 1.0, *factors)).picked(defined)
        return ConstraintRows(form, len(defined), True), len(defined) == cells

    def _given_causes(self, early: list[str], levels: Mapping[str, Integers]) -> Integers:
        others = [name for name in early if name not in self.causes]
        return self.statistics.probability(others, self.causes, levels)  # type: ignore[no-any-return]

    def _causes(self, count: int, levels: Mapping[str, Integers]) -> Integers:
        """Return columns that stand for the population's P(a)."""
        literal = np.array(self._causes_entry), self.mechanisms.setting(self.causes, levels)
        return self.conjunctions.columns(count, {_CAUSES_OF_SELECTION: [literal]})

    def _of_selection(self) -> Iterator[ConstraintRows]:
        """Yield the rows that define P(a), and that tie it to the chances of selection."""
        mechanisms = self.mechanisms
        if (selected := mechanisms.selected) is None or not self.by_weights:
            return
        early = tuple(name for name in mechanisms.before_selection if name != selected)
        count, levels = self._grid(early)
        read: dict[Names, Read] = {}
        for name in early:
            read.setdefault(mechanisms.district(name), []).extend(self._path((name,), levels))
        row = mechanisms.setting(self.causes, levels)
        margin = AffineForms.of(row, self.conjunctions.columns(count, read))

        count, levels = self._grid(self.causes)
        row = np.arange(count)
        yield ConstraintRows(margin - AffineForms.of(row, self._causes(count, levels)), count, True)
        levels[selected] = np.full(count, self.statistics.variables[selected].code(1))
        both: dict[Names, Read] = {
            _CAUSES_OF_SELECTION: [(np.array(self._causes_entry), row)],
            (selected,): self._path((selected,), levels),
        }
        shares = self.statistics.probability(self.causes, (), levels)
        form = AffineForms.of(row, self.conjunctions.columns(count, both))
        form -= AffineForms.of(row, self.share_selected(count), 1.0, shares)
        yield ConstraintRows(form, count, True)

    def _log_types(self, part: Names) -> float:
        mechanisms = self.mechanisms
        return sum(mechanisms.settings(name) * math.log(mechanisms.sizes[name]) for name in part)

    def _whole_tables(self, part: Names) -> Read:
        """Return every joint value of all entries of some variables' tables."""
        first = self.mechanisms.first_entries
        entries = [
            first[name] + at for name in part for at in range(self.mechanisms.settings(name))
        ]
        sizes = [self.conjunctions.entry_sizes[entry] for entry in entries]
        values = np.indices(sizes).reshape(len(entries), -1)
        return [(np.full(len(own), entry), own) for entry, own in zip(entries, values, strict=True)]

    def _independences(
        self, block: Names, district: Names, seen: dict[Names, Names]
    ) -> Iterator[ConstraintRows]:
        """Yield the rows that make a block's parts independent, and then those of each part."""
        exact = is_nested(self.structure, block)
        for parts in independent_parts(self.structure, block):
            whole = sum(map(self._log_types, parts)) <= math.log(_MOST_TYPES) + 1e-9
            exact = exact and whole
            paths = math.prod(self._combinations(self._with_parents(part)) for part in parts)
            if not whole and paths > _MOST_PATHS:
                continue
            yield self._product(block, parts, whole)
            for part in parts:
                if part not in seen:
                    seen[part] = district
                    yield from self._independences(part, district, seen)
        if not exact and district not in self.inexact:
            self.inexact.append(district)

    def _product(self, block: Names, parts: list[Names], whole: bool) -> ConstraintRows:
        """Return the rows that give a block the product of its parts' distributions."""
        events = [
            self._whole_tables(part)
            if whole
            else self._path(part, self._grid(self._with_parents(part))[1])
            for part in parts
        ]
        picks = np.indices([len(each[0][1]) for each in events]).reshape(len(parts), -1)
        count = picks.shape[1]
        apart = {
            part: [(np.broadcast_to(entry, len(value))[pick], value[pick]) for entry, value in each]
            for part, each, pick in zip(parts, events, picks, strict=True)
        }
        together = {block: [literal for each in apart.values() for literal in each]}
        form = AffineForms.of(np.arange(count), self.conjunctions.columns(count, together))
        form -= AffineForms.of(np.arange(count), self.conjunctions.columns(count, apart))
        return ConstraintRows(form, count, True)

    def _of_part(self, part: Names, district: Names) -> Iterator[ConstraintRows]:
        """Yield what the cells say of a part by itself. It follows from other rows, but not linearly.

        They show the variables that have all their parents within the district inside the part too.
        """
        mechanisms = self.mechanisms
        if district not in mechanisms.groups or mechanisms.latent.intersection(district):
            return
        closed: list[str] = []
        for name in part:
            if set(district).intersection(self.structure.parents[name]) <= set(closed):
                closed.append(name)
        if not closed:
            return
        members = district[: district.index(closed[-1]) + 1]
        summed = tuple(name for name in members if name not in closed)
        held = tuple(name for name in self._with_parents(members) if name not in summed)
        _, levels = self._grid((*held, *summed))
        factors = self._pillows(members, levels)
        total = AffineForms.of(mechanisms.setting(held, levels), -1, 1.0, *factors)
        count, levels = self._grid(held)
        columns = self.conjunctions.columns(count, {part: self._path(tuple(closed), levels)})
        seen = np.not_equal(factors, UNSEEN).reshape(len(factors), count, -1)
        defined = np.flatnonzero(seen.all(axis=(0, 2)))
        form = (AffineForms.of(np.arange(count), columns) - total).picked(defined)
        yield ConstraintRows(form, len(defined), True)
