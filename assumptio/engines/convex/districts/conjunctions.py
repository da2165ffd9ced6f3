"""Number the products of conjunctions that a program asks for, and give them unknowns.

A *block* is a district, or a part of one that has a distribution of its own. Only once every constraint
is stated is it known which conjunctions each block must tell apart. Its unknowns are then flows.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from assumptio.engines.convex.districts.limits import (
    MAX_CONJUNCTIONS,
    TooLargeByDistrict,
    check_count,
)
from assumptio.engines.convex.districts.mechanisms import Mechanisms
from assumptio.engines.convex.structure import Names
from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.polynomial_programs import NO_FACTOR, Monomials, distinct_products
from assumptio_solvers.response_flows import ResponseFlows, TooManyFlows

#: For each block, pairs of arrays: an entry of each class of units, and its value.
Literals = Mapping[Names, Sequence[tuple[Integers, Integers]]]


@dataclass(frozen=True, eq=False)
class BlockFlows:
    """Each block's ``flows``, which lie end to end in x, and the ``monomials`` in them."""

    flows: Mapping[Names, ResponseFlows]
    monomials: Monomials

    def split(self, x: Floats) -> dict[Names, Floats]:
        ends = np.cumsum([len(each.arcs) for each in self.flows.values()])
        return dict(zip(self.flows, np.split(x, ends), strict=False))

    def balance(self) -> tuple[sparse.coo_array, Floats]:
        """Return A and b such that x is a distribution in each block if A x = b."""
        balances = [each.balance for each in self.flows.values()] or [sparse.csr_array((0, 0))]
        supply = [
            np.bincount(each.roots, None, each.balance.shape[0]) for each in self.flows.values()
        ]
        return sparse.coo_array(sparse.block_diag(balances)), np.concatenate([np.empty(0), *supply])

    def random(self, rng: np.random.Generator) -> Floats:
        """Return a distribution in each block, drawn at random."""
        drawn = [each.spread(rng.exponential(size=len(each.arcs))) for each in self.flows.values()]
        return np.concatenate([np.empty(0), *drawn])


class Conjunctions:
    """Keeps each class's conjunctions until it is known which classes the program uses."""

    def __init__(self, mechanisms: Mechanisms) -> None:
        self.mechanisms = mechanisms
        self.entry_sizes: list[int] = []
        for name in mechanisms.first_entries:
            check_count(len(self.entry_sizes) + mechanisms.settings(name))
            self.entry_sizes += [mechanisms.sizes[name]] * mechanisms.settings(name)
        self._batches: list[tuple[int, int, Literals]] = []
        self._count = 0

    def new_entry(self, size: int) -> int:
        """Return an entry that belongs to no variable's table."""
        self.entry_sizes.append(size)
        return len(self.entry_sizes) - 1

    def columns(self, count: int, literals: Literals) -> Integers:
        """Return a new column for each of so many classes."""
        self._batches.append((self._count, count, literals))
        self._count += count
        return np.arange(self._count - count, self._count)

    def _of_block(self, block: Names, used: Integers, width: int) -> tuple[Integers, Integers]:
        """Return the columns that read a block, and their literals as entry * width + value."""
        batches = [batch for batch in self._batches if block in batch[2]]
        longest = max(len(literals[block]) for _, _, literals in batches)
        places = []
        codes = []
        for start, count, literals in batches:
            place = np.flatnonzero((used >= start) & (used < start + count))
            factors_of_block = np.full((len(place), longest), NO_FACTOR)
            for position, (entry, value) in enumerate(literals[block]):
                factors_of_block[:, position] = np.broadcast_to(entry * width + value, count)[
                    used[place] - start
                ]
            factors_of_block.sort(axis=1)
            factors_of_block[:, 1:][factors_of_block[:, 1:] == factors_of_block[:, :-1]] = (
                NO_FACTOR  # two worlds read one entry
            )
            places.append(place)
            codes.append(factors_of_block)
        return np.concatenate(places), np.vstack(codes)

    def compiled(self, used: Integers, most_flows: int) -> tuple[BlockFlows, Integers]:
        """Return flows for the ``used`` columns, and the monomial that each of those is."""
        width = max(self.entry_sizes, default=1)
        asked = dict.fromkeys(block for _, _, literals in self._batches for block in literals)
        blocks = [
            block for block in dict.fromkeys([*self.mechanisms.blocks, *asked]) if block in asked
        ]
        factors = np.full((len(used), max(len(blocks), 1)), NO_FACTOR)
        flows: dict[Names, ResponseFlows] = {}
        forms = arcs = 0
        for position, block in enumerate(blocks):
            places, codes = self._of_block(block, used, width)
            if not len(places):
                continue
            distinct, which = distinct_products(codes)
            factors[places, position] = forms + which
            if (forms := forms + len(distinct)) > MAX_CONJUNCTIONS:
                raise TooLargeByDistrict(
                    f"at least {forms:,} counterfactual events", MAX_CONJUNCTIONS
                )
            events = [tuple(divmod(c, width) for c in row if c >= 0) for row in distinct.tolist()]
            try:
                flows[block] = ResponseFlows.of(events, self.entry_sizes, most_flows - arcs)
            except TooManyFlows:
                size = f"over {most_flows:,} unknowns for {forms:,} counterfactual events,"
                raise TooLargeByDistrict(size, most_flows) from None
            arcs += len(flows[block].arcs)
        products, monomial = distinct_products(factors)
        matrix = sparse.block_diag(
            [each.forms for each in flows.values()] or [sparse.csr_array((0, 0))]
        )
        return BlockFlows(flows, Monomials(sparse.csr_array(matrix), products)), monomial
