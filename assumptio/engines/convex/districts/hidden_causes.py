"""What the hidden causes within one district imply.

One joint distribution of a district's responses is exact if a single hidden cause reaches all of it.
Otherwise, sets of variables that share no hidden cause respond independently. Adding just that is exact
if the district is *nested*: some variables receive every hidden cause, and the rest fall apart into
nested parts. Those variables can read all the others' responses off the hidden causes, so nothing else
restricts theirs. Other districts obey further inequalities, as a chain of four obeys Bell's (Evans 2018).
"""

from __future__ import annotations

from collections.abc import Collection
from itertools import combinations

from assumptio.engines.convex.structure import Names, Structure

_MOST_SPLIT = 8  # variables in a district whose every subset is looked at


def hidden_causes(structure: Structure, names: Names) -> list[Names]:
    """Return the sets of these variables that one hidden cause reaches, less those within another."""
    sources = {source for name in names for source in structure.sources[name]}
    reached = {
        tuple(name for name in names if source in structure.sources[name]) for source in sources
    }
    largest = [each for each in reached if not any(set(each) < set(other) for other in reached)]
    return sorted(
        (each for each in largest if len(each) > 1), key=lambda each: [*map(names.index, each)]
    )


def parts_of(structure: Structure, names: Names) -> list[Names]:
    """Split variables into the most parts that share no hidden cause."""
    parts = [{name} for name in names]
    for reached in hidden_causes(structure, names):
        joined = set(reached).union(*(part for part in parts if not part.isdisjoint(reached)))
        parts = [*(part for part in parts if part.isdisjoint(reached)), joined]
    return sorted(map(structure.ordered, parts), key=lambda part: names.index(part[0]))


def independent_parts(structure: Structure, district: Names) -> list[list[Names]]:
    """Return each largest subset of a district that falls apart, as its parts."""
    splits: list[list[Names]] = []
    if len(district) > _MOST_SPLIT or len(hidden_causes(structure, district)) < 2:
        return splits
    for size in range(len(district) - 1, 1, -1):
        for subset in combinations(district, size):
            within = any(set(subset) <= {v for part in split for v in part} for split in splits)
            if not within and len(parts := parts_of(structure, subset)) > 1:
                splits.append(parts)
    return splits


def is_nested(structure: Structure, district: Names) -> bool:
    """Whether the independence of its parts is all that restricts a district's responses."""
    causes = hidden_causes(structure, district)
    if len(causes) < 2:
        return True
    rest = tuple(name for name in district if not all(name in reached for reached in causes))
    parts = parts_of(structure, rest)
    splits = len(parts) > 1 and len(district) <= _MOST_SPLIT
    return splits and all(is_nested(structure, part) for part in parts)


def disjoint_causes(structure: Structure, district: Names, first: Collection[str]) -> list[Names]:
    """Choose hidden causes that reach no variable twice, preferring those that reach the ``first``."""
    chosen: list[Names] = []
    causes = hidden_causes(structure, district)[::-1]
    for reached in sorted(causes, key=lambda each: -len(set(each).intersection(first))):
        if not any(set(reached) & set(other) for other in chosen):
            chosen.append(reached)
    return chosen
