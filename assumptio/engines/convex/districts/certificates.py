"""The proof behind ends that a search found: exact if a linear program reaches them, else trusted."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from assumptio.display.tables import number
from assumptio.engines.convex.districts.search import MEETS
from assumptio.engines.convex.proofs import Certificate
from assumptio.errors import Refused
from assumptio.results.answer import Answer
from assumptio.results.protocols import Proofs
from assumptio.results.surface import Surface
from assumptio_solvers.arrays import Floats

_SAME = 1e-8


@dataclass(frozen=True, repr=False, eq=False)
class TrustedBounds(Answer):
    """Ends that a ``method`` proved in floating point, which cannot be checked afterwards.

    ``wider`` is an exact certificate of a set that holds them, if there is one.
    """

    lower: float
    upper: float
    method: str
    wider: Certificate | None = None
    exact = False

    @property
    def empty(self) -> bool:
        return math.isnan(self.lower)

    def verify(self) -> bool:
        """Return False, since there is nothing to check in exact arithmetic."""
        return False

    def headline(self) -> str:
        claim = f"the effect lies in [{number(self.lower)}, {number(self.upper)}]"
        lines = [
            f"That {'the set is empty' if self.empty else claim} rests on {self.method}, in floating "
            "point. It is not exact, and verify() does not vouch for it."
        ]
        return "\n".join(lines + ([f"In .wider: {self.wider.headline()}"] if self.wider else []))

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame({"lower": [self.lower], "upper": [self.upper], "method": [self.method]})


def same_ends(one: Surface, other: Surface, point: Floats) -> bool:
    """Whether two surfaces have the same set at a point."""
    ends = [(sets.lower, sets.upper) for sets in (one.sets(point[None]), other.sets(point[None]))]
    return bool(np.allclose(ends[0], ends[1], rtol=_SAME, atol=_SAME, equal_nan=True))


def graded(surface: Surface, point: Floats, outer: Iterable[Surface], method: str) -> Any:
    """Return the first exact certificate of a surface's ends among those of some ``outer`` ones."""
    wider = None
    for each in outer:
        try:
            proof = each.part(Proofs).certificate(point)
        except Refused:
            continue
        if not proof.exact:
            wider = proof.wider or wider
            continue
        sets = surface.sets(point[None])
        if same_ends(surface, each, point) and proof.empty == math.isnan(sets.lower[0]):
            return proof
        wider = wider if proof.empty else proof
    sets = surface.sets(point[None])
    return TrustedBounds(float(sets.lower[0]), float(sets.upper[0]), method, wider)


def witness_of_point(program: Surface, point: Floats, end: str, value: float) -> Any:
    """Return a program's witness, if the program too finds that the effect is the one ``value``."""
    witness = program.part(Proofs).witness(point, end)
    sets = program.sets(point[None])
    # In a sample the program has its own fit, and so its own point.
    if min(abs(witness.value - value), sets.upper[0] - sets.lower[0]) > MEETS:
        raise Refused("No program here holds the whole graph, so the point has no witness.")
    return witness
