"""Rows that a step of the chain has rewritten: other values, other weights, or units in pieces.

A unit that is split keeps one cluster code for all its pieces, so their influence values are added
before they are squared. The weight of a piece may be negative.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from assumptio.data.sources import Data
from assumptio.data.table import Table
from assumptio.errors import Refused
from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.sampling import Sampling

MAX_SPLIT_UNITS = 2_000_000


class RewrittenData(Data):
    """Some rows of a ``source``, each perhaps several times.

    Parameters
    ----------
    source : Data
    whole : Table
        Any table of the source, for how its rows were sampled.
    places : array of int
        For each new row, the row of that table that it comes from.
    values : mapping
        New values of some columns, in the source's coding.
    weights : array
        What multiplies each row's weight. Rows with none are dropped.

    Attributes
    ----------
    split : bool
        Whether some unit is in pieces.
    conflicts : tuple
        Why no population fits the values that the steps were given.
    incomplete : Data or None
        The source, if these are only its rows with an outcome, reweighted as if missing at random.
    """

    split: bool
    conflicts: tuple[Any, ...]
    incomplete: Data | None

    def __init__(
        self,
        source: Data,
        whole: Table,
        places: Integers,
        values: Mapping[str, Floats],
        weights: Floats,
    ) -> None:
        self.__dict__.update(source.__dict__)
        self.exact = source.exact
        self.conflicts = getattr(source, "conflicts", ())
        self.incomplete = None
        self._unwritten = source
        self._recent = {}

        kept = np.flatnonzero(weights)
        places = places[kept]
        splits = len(np.unique(places)) < len(places)
        self.split = splits or getattr(source, "split", False)
        sampling = whole.sampling
        units = places
        if splits and sampling.counts is not None and sampling.cluster is None:
            pieces, units = _written_out(sampling, places)
            kept = kept[pieces]
            places = places[pieces]
            sampling = replace(sampling, counts=None)

        sampling = sampling.take(places)
        scaled = weights[kept] * (1.0 if sampling.weights is None else sampling.weights)
        self._sampling = replace(sampling, weights=scaled)
        if splits and sampling.cluster is None and not sampling.exact:
            self._sampling = replace(self._sampling, cluster=units)
        self._places = places
        self._values = {name: column[kept] for name, column in values.items()}

    def table(self, names: Sequence[str]) -> Table:
        if (table := self._recent.get(key := tuple(names))) is None:
            table = self._unwritten.table(names).take(self._places)
            columns = dict(table.columns)
            for name in self._values.keys() & columns.keys():
                columns[name] = replace(columns[name], values=self._values[name])
            origin = np.arange(len(table))
            table = replace(table, columns=columns, sampling=self._sampling, origin=origin)
            self._recent = {**self._recent, key: table}
        return table


def _written_out(sampling: Sampling, places: Integers) -> tuple[Integers, Integers]:
    """Repeat each piece for every unit that its row counts; return the pieces and their units."""
    assert sampling.counts is not None
    if sampling.units > MAX_SPLIT_UNITS:
        raise Refused(
            f"The counts add up to {sampling.units:,.0f} units, and this model can correct at most "
            f"{MAX_SPLIT_UNITS:,} one by one. Drop estimator=, or give the table as a Population."
        )
    counts = sampling.counts.astype(np.int64)
    repeats = counts[places]
    pieces = np.repeat(np.arange(len(places)), repeats)
    within = np.arange(len(pieces)) - np.repeat(np.cumsum(repeats) - repeats, repeats)
    return pieces, (np.cumsum(counts) - counts)[places][pieces] + within
