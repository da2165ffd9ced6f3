"""Bounds under every subset of a list of assumptions. A subset is a bit mask."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from assumptio import work
from assumptio.errors import InputError
from assumptio.language.assumptions.base import Assumption
from assumptio.results.lattice import Lattice, LatticeEntry

MAX_ASSUMPTIONS = 14
Solver = Callable[[frozenset[Assumption]], LatticeEntry]


def _solve_all(solve: Solver, subsets: Sequence[frozenset[Assumption]]) -> list[LatticeEntry]:
    return [solve(subset) for subset in subsets]


def _inferred(
    mask: int, known: dict[int, LatticeEntry], groups: dict[object, list[int]]
) -> LatticeEntry | None:
    """Return what nesting alone says of a subset, given sharp answers grouped by their sets."""
    for key, masks in groups.items():
        below = next((other for other in masks if other & mask == other), None)
        # More assumptions keep an empty set empty, and a set between two equal ones equals them.
        if below is not None and (key == () or any(other & mask == mask for other in masks)):
            return known[below]
    return None


def lattice(
    assumptions: Sequence[Assumption],
    implications: Iterable[tuple[Assumption, Assumption]],
    solve: Solver,
    *,
    label: str,
    null: float | None,
    prune: bool,
    n_jobs: int | None,
) -> Lattice:
    """Solve the subsets from both ends inward, skipping those that the others settle."""
    count = len(assumptions)
    if count > MAX_ASSUMPTIONS:
        raise InputError(
            f"A lattice may range over {MAX_ASSUMPTIONS} assumptions and this study has {count}; "
            "name those to vary, with lattice([...])."
        )
    bit = {assumption: 1 << at for at, assumption in enumerate(assumptions)}
    subsets = [frozenset(a for a in assumptions if mask & bit[a]) for mask in range(1 << count)]
    plain = np.arange(len(subsets))
    for stronger, weaker in implications:
        if stronger in bit and weaker in bit:
            plain = np.where(plain & bit[stronger], plain & ~bit[weaker], plain)
    known: dict[int, LatticeEntry] = {}
    groups: dict[object, list[int]] = {}
    solved: set[int] = set()
    with work.progress("Solving subsets", len(subsets)) as advance:
        for size in sorted(range(count + 1), key=lambda k: (min(k, count - k), k)):
            layer = [m for m, subset in enumerate(subsets) if len(subset) == size and plain[m] == m]
            settled = {mask: _inferred(mask, known, groups) for mask in layer}
            todo = [mask for mask in layer if settled[mask] is None or not prune]
            advance(len(layer) - len(todo))
            chunks = [todo[start : start + 8] for start in range(0, len(todo), 8)]
            tasks = [[subsets[mask] for mask in chunk] for chunk in chunks]
            for chunk, entries in zip(
                chunks, work.results(partial(_solve_all, solve), tasks, n_jobs), strict=True
            ):
                known.update(zip(chunk, entries, strict=True))
                advance(len(chunk))
            solved.update(todo)
            for mask in layer:
                if (entry := settled[mask]) is not None and (
                    mask not in known or known[mask].sharpness != "sharp"
                ):
                    known[mask] = entry
                elif known[mask].sharpness == "sharp" or not known[mask].pieces:
                    key = tuple(
                        tuple(float(f"{end:.11g}") for end in piece) for piece in known[mask].pieces
                    )
                    groups.setdefault(key, []).append(mask)
    refuted: dict[object, list[int]] = {(): groups.get((), [])}
    entries = [
        _inferred(mask, known, refuted) or known[plain[mask]] for mask in range(len(subsets))
    ]  # type: ignore[arg-type]
    order = sorted(range(len(subsets)), key=lambda mask: len(subsets[mask]))
    return Lattice(
        tuple(assumptions), {subsets[m]: entries[m] for m in order}, len(solved), label, null
    )
