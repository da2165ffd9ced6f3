"""The proof behind ends that a search found: exact if a linear program reaches them, else trusted."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from assumptio.engines.convex.districts.search import MEETS
from assumptio.errors import Refused
from assumptio.results.proofs import Certificate, TrustedBounds, Witness
from assumptio.results.protocols import Proofs
from assumptio.results.sets import magnitude
from assumptio.results.surface import Surface
from assumptio_solvers.arrays import Floats

_SAME = 1e-8


def same_ends(one: Surface, other: Surface, point: Floats) -> bool:
    """Whether two surfaces have the same set at a point."""
    ends = [(sets.lower, sets.upper) for sets in (one.sets(point[None]), other.sets(point[None]))]
    return bool(np.allclose(ends[0], ends[1], 0, _SAME * magnitude(ends), equal_nan=True))


def graded(
    surface: Surface, point: Floats, outer: Iterable[Surface], method: str
) -> Certificate | TrustedBounds:
    """Return the first exact certificate of a surface's ends among those of some ``outer`` ones."""
    wider: Certificate | None = None
    for each in outer:
        try:
            proof = each.part(Proofs).certificate(point)
        except Refused:
            continue
        if isinstance(proof, TrustedBounds):
            wider = proof.wider or wider
            continue
        sets = surface.sets(point[None])
        if same_ends(surface, each, point) and proof.empty == math.isnan(sets.lower[0]):
            return proof
        wider = wider if proof.empty else proof
    sets = surface.sets(point[None])
    return TrustedBounds(float(sets.lower[0]), float(sets.upper[0]), method, wider)


def witness_of_point(program: Surface, point: Floats, end: str, value: float) -> Witness:
    """Return a program's witness, if the program too finds that the effect is the one ``value``."""
    witness = program.part(Proofs).witness(point, end)
    sets = program.sets(point[None])
    # In a sample the program has its own fit, and so its own point.
    near = MEETS * magnitude(sets.lower, sets.upper)
    if min(abs(witness.value - value), sets.upper[0] - sets.lower[0]) > near:
        raise Refused("No program here holds the whole graph, so the point has no witness.")
    return witness
