"""What the graph's searches return. "None exists" and "none is needed" never look alike."""

from collections.abc import Iterator

from assumptio.graph.separation import Nodes


class AdjustmentSet(frozenset[str]):
    """A valid set of covariates to adjust for."""

    def __repr__(self) -> str:
        if not self:
            return "no adjustment needed"
        return "{" + ", ".join(map(repr, sorted(self))) + "}"


class AdjustmentSets(Iterator[AdjustmentSet]):
    """Minimal adjustment sets, found as they are asked for.

    It is false when no set exists, and ``reason`` then says why. ``cut_short`` turns true when
    a limit ends the list before the sets do.
    """

    _SHOWN = 10

    def __init__(self, source: Iterator[Nodes], limit: int | None, reason: str) -> None:
        self._source = source
        self._limit = limit
        self._found = list[AdjustmentSet]()
        self._position = 0
        self.reason = reason

    def _has(self, count: int) -> bool:
        while len(self._found) < count and (nodes := next(self._source, None)) is not None:
            self._found.append(AdjustmentSet(nodes))
        return len(self._found) >= count

    @property
    def cut_short(self) -> bool:
        return self._limit is not None and self._has(self._limit + 1)

    def __next__(self) -> AdjustmentSet:
        if self._position == self._limit or not self._has(self._position + 1):
            raise StopIteration
        self._position += 1
        return self._found[self._position - 1]

    def __bool__(self) -> bool:
        return self._has(1)

    def __repr__(self) -> str:
        if not self:
            return f"no adjustment set exists: {self.reason}"
        shown = min(self._SHOWN, self._limit or self._SHOWN)
        more = [f"... cut short after {shown}; more sets exist"] if self._has(shown + 1) else []
        note = [f"({self.reason})"] if self.reason else []
        return "\n".join([*map(repr, self._found[:shown]), *more, *note])


class Instruments(dict[str, Nodes]):
    """Each instrument found, with covariates given which it is one."""

    def __repr__(self) -> str:
        lines = [
            f"{z!r} given {AdjustmentSet(given)!r}" if given else repr(z)
            for z, given in self.items()
        ]
        return "\n".join(lines) or "no instrument exists"
